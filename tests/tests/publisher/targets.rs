//! Which namespaces get a replica.

use laminate_model::{Phase, Reason};
use laminate_tests::*;

use crate::site::*;

#[test]
fn source_namespace_and_request_give_the_same_result_in_any_order() {
    let site = Site::new(cluster!());
    let publisher = site.start(&[]);
    let cluster = site.source.cluster();
    for order in ["snr", "srn", "nsr", "nrs", "rsn", "rns"] {
        let (name, mut asked, mut made) = (site.name(order), false, false);
        for step in order.chars() {
            // A request lives on its namespace, so one that comes first is part of the namespace's manifest.
            (asked, made) = (asked || step == 'r', made || step == 'n');
            if step == 's' {
                site.source.create(site.config_map(order, "1").setting("on-request", true));
                publisher.publication(order, |_| true);
            } else if made {
                let annotations = json!({"laminate.dev/request": if asked { order } else { "" }});
                let metadata = json!({"name": name, "annotations": annotations});
                cluster.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
            }
        }
        arrives(&cluster.within(&name), "ConfigMap", order, "1");
        publisher.ready(order, 1);
    }
    let replicas = cluster.select("ConfigMap", &format!("laminate.dev/publisher={}", site.instance));
    assert_eq!(replicas.len(), 6);
    for replica in replicas {
        cluster.delete("Namespace", replica["metadata"]["namespace"].as_str().unwrap());
    }
}

#[test]
fn a_name_matches_whole_a_typo_changes_nothing_and_empty_means_nobody() {
    let site = Site::new(cluster!());
    let (bar, longer) = (site.target("bar"), site.target(&format!("foo{}baz", site.name("bar"))));
    let publisher = site.start(&[]);
    site.source.put(site.config_map("x", "1").publish(bar.name()));
    publisher.ready("x", 1);
    let replica = arrives(&bar, "ConfigMap", "x", "1");
    assert_eq!(longer.get("ConfigMap", "x"), None);

    let quoted = format!("“{}”", bar.name());
    site.source.put(site.config_map("x", "2").publish(&quoted));
    assert!(publisher.phase("x", Phase::Invalid).problems[0].message.contains(&quoted));
    assert!(site.event("x", "BadAnnotation").contains(&quoted));
    stays(&bar, &replica);

    site.source.put(site.config_map("x", "2").publish(""));
    goes(&bar, "ConfigMap", "x");
    assert_eq!(publisher.ready("x", 0).targets, 0);
}

#[test]
fn a_source_outside_the_source_namespaces_is_never_even_read() {
    let site = Site::new(cluster!());
    let (tenant, victim) = (site.target("tenant"), site.target("victim"));
    tenant.create(site.secret("theirs", "1"));
    site.source.create(site.secret("ours", "1"));
    let publisher = site.start(&[]);
    publisher.ready("ours", 2);
    assert_eq!((victim.get("Secret", "theirs"), publisher.status().publications.len()), (None, 1));

    let reads = site.account.audit().resource("secrets").entries();
    let reads: Vec<_> = reads.iter().filter(|entry| entry.verb != "create").collect();
    assert!(reads.len() >= 2);
    for read in reads {
        let selector = if read.namespace == site.source.name() {
            "publish".to_owned()
        } else {
            format!("publisher%3D{}", site.instance)
        };
        assert!(read.uri.contains(&format!("labelSelector=laminate.dev%2F{selector}&")), "{read:?}");
    }
}

#[test]
fn a_selector_follows_the_labels_of_namespaces_old_and_new() {
    let site = Site::new(cluster!());
    let old = site.target("old");
    old.label("env", "dev");
    site.source.create(site.config_map("x", "1").setting("to-selector", "env in (dev, test)"));
    let publisher = site.start(&[]);
    arrives(&old, "ConfigMap", "x", "1");

    let new = site.target("new");
    old.label("env", "prod");
    goes(&old, "ConfigMap", "x");
    assert_eq!(new.get("ConfigMap", "x"), None);
    new.label("env", "test");
    arrives(&new, "ConfigMap", "x", "1");
    publisher.ready("x", 1);
}

#[test]
fn a_request_brings_what_exists_and_reports_the_rest() {
    let site = Site::new(cluster!());
    let (asking, outside) = (site.target("asking"), site.source.cluster().namespace());
    for name in ["a", "b", "c"] {
        site.source.create(
            site.secret(&format!("{name}-source"), name).setting("as", name).setting("on-request", true),
        );
    }
    let publisher = site.start(&[]);
    asking.annotate("laminate.dev/request", "a, b,,typo");
    outside.annotate("laminate.dev/request", "c");
    arrives(&asking, "Secret", "a", "a");
    arrives(&asking, "Secret", "b", "b");
    publisher.problem(Reason::UnmetRequest, &format!("{} requests \"typo\"", asking.name()));
    publisher.wait_for_log(&format!("{} requests \"c\"", outside.name()));
    assert_eq!((asking.get("Secret", "c"), outside.get("Secret", "c")), (None, None));
}

#[test]
fn with_fixed_targets_roles_are_enough_and_one_closed_namespace_stops_no_other() {
    let site = Site::without_cluster_role(cluster!());
    let (open, closed, unlisted) = (site.target("open"), site.target("closed"), site.target("unlisted"));
    site.account.grant(&[rule("list,watch", "configmaps,secrets")]);
    site.account.grant_in(open.name(), &[rule(WRITE_VERBS, "configmaps,secrets")]);
    site.source.create(site.secret("x", "1"));
    site.source.create(site.config_map("selective", "1").setting("to-selector", "!env"));
    let publisher = site.start(&["--target-namespace", &format!("{},{}", open.name(), closed.name())]);

    arrives(&open, "Secret", "x", "1");
    assert_eq!(publisher.publication("x", |own| own.ready == 1).failing[0].namespace, closed.name());
    assert!(publisher.phase("selective", Phase::Invalid).problems[0].message.contains("Roles-only"));
    site.account.grant_in(closed.name(), &[rule(WRITE_VERBS, "configmaps,secrets")]);
    publisher.ready("x", 2);
    site.source.delete("Secret", "x");
    goes(&open, "Secret", "x");
    for entry in site.account.audit().entries() {
        assert!(!entry.namespace.is_empty() && entry.namespace != unlisted.name(), "{entry:?}");
    }
}
