//! What is not ours is never touched.

use laminate_model::{Phase, Reason};
use laminate_tests::*;

use crate::site::*;

/// The writes that the API server carried out on ConfigMaps and Secrets in one namespace.
fn changes(site: &Site, namespace: &Namespace) -> Vec<AuditEntry> {
    let mut writes = site.writes(&site.account.audit().namespace(namespace.name()));
    // A create is how a clash is found. The API server refuses it, whatever is there.
    writes.retain(|entry| (entry.verb.as_str(), entry.status) != ("create", Some(409)));
    writes
}

#[test]
fn a_strangers_object_is_untouched_through_publish_update_and_unpublish() {
    let site = Site::new(cluster!());
    let (taken, free) = (site.target("taken"), site.target("free"));
    let theirs = |name| secret(name).file("k", "theirs");
    let strangers = [
        taken.create(theirs("plain")),
        taken.create(theirs("labelled").label("laminate.dev/publisher", &site.instance)),
        taken.create(theirs("annotated").setting("source", format!("{}/annotated", site.source.name()))),
    ];
    let publisher = site.start(&[]);
    for name in ["plain", "labelled", "annotated"] {
        for version in ["1", "2"] {
            site.source.put(site.secret(name, version));
            arrives(&free, "Secret", name, version);
        }
        let failing = publisher.phase(name, Phase::Conflict).failing.remove(0);
        assert_eq!((failing.namespace.as_str(), failing.problem.reason), (taken.name(), Reason::Clash));
        assert!(site.event(name, "Clash").contains(taken.name()));
        site.source.delete("Secret", name);
        goes(&free, "Secret", name);
    }
    strangers.iter().for_each(|stranger| stays(&taken, stranger));
    assert_eq!(changes(&site, &taken), []);
}

#[test]
fn what_someone_makes_of_a_replica_under_another_name_is_not_pruned() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    site.source.create(site.secret("x", "1"));
    let publisher = site.start(&[]);
    let mut copy = arrives(&target, "Secret", "x", "1");
    let old = copy["metadata"].take();
    copy["metadata"] = json!({"name": "mine", "labels": old["labels"], "annotations": old["annotations"]});
    let copy = target.create(copy);
    publisher.problem(Reason::Clash, "never wrote it");
    site.source.delete("Secret", "x");
    goes(&target, "Secret", "x");
    stays(&target, &copy);
}

#[test]
fn the_replica_comes_once_the_stranger_has_gone() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    target.create(config_map("x"));
    site.source.create(site.config_map("x", "1"));
    let publisher = site.start(&[]);
    publisher.phase("x", Phase::Conflict);
    target.delete("ConfigMap", "x");
    arrives(&target, "ConfigMap", "x", "1");
    assert_eq!(site.writes(&site.account.audit()).len(), 2, "it waits by looking, not by writing");
}

#[test]
fn a_source_among_its_own_targets_is_never_written_or_deleted() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    let publisher = site.start(&[]);
    site.source.put(site.config_map("x", "1").publish(&format!("{}-*", site.instance)));
    publisher.ready("x", 1);
    let source = site.source.put(site.config_map("x", "2"));
    arrives(&target, "ConfigMap", "x", "2");
    stays(&site.source, &source);
    assert_eq!(site.writes(&site.account.audit().namespace(site.source.name())), []);
}

#[test]
fn two_instances_leave_each_others_replicas_alone_even_without_their_label() {
    let (one, two) = (Site::new(cluster!()), Site::new(cluster!()));
    let target = one.target("a");
    let first = one.start(&[]);
    one.source.create(one.config_map("x", "one"));
    arrives(&target, "ConfigMap", "x", "one");
    let second = two.start(&[]);
    two.source.create(one.config_map("y", "two"));
    let theirs = arrives(&target, "ConfigMap", "y", "two");
    stays(&target, &theirs);

    assert_eq!(first.terminate(), Some(0));
    let bare = target.patch("ConfigMap", "x", json!({"metadata": {"labels": null}}));
    two.source.create(one.config_map("x", "two"));
    second.phase("x", Phase::Conflict);
    stays(&target, &bare);
    assert_eq!(changes(&two, &target).len(), 1);

    let _first = one.start(&[]);
    eventually("the label to be back", || {
        target.get("ConfigMap", "x").unwrap()["metadata"]["labels"].is_object()
    });
}

#[test]
fn replicas_outlive_an_uninstall_hold_up_no_namespace_and_are_recognised_again() {
    cluster!();
    // On the shared cluster, a namespace's deletion queues behind those of all the other tests.
    let cluster = second_cluster();
    let site = Site::new(&cluster);
    let (lasting, doomed) = (site.target("lasting"), site.target("doomed"));
    site.source.create(site.secret("x", "1"));
    let publisher = site.start(&[]);
    publisher.ready("x", 2);
    let replica = arrives(&lasting, "Secret", "x", "1");
    assert_eq!(publisher.terminate(), Some(0));
    site.source.delete("Lease", &format!("{}-publisher", site.instance));

    doomed.delete("Namespace", doomed.name());
    goes(&doomed, "Namespace", doomed.name());
    site.start(&[]).ready("x", 1);
    assert_eq!(lasting.get("Secret", "x"), Some(replica));
}
