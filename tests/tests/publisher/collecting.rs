//! Rules whose source is a search.

use laminate_model::{Phase, Reason};
use laminate_tests::*;

use crate::site::*;

fn rule_of(site: &Site, namespaces: &[&str], more: Value) -> String {
    let source =
        json!({"kind": "ConfigMap", "namespaces": namespaces, "selector": format!("for={}", site.instance)});
    let mut rule = json!({"source": source, "to": site.name("app"), "stack": "web", "weight": 10});
    for (field, value) in more.as_object().unwrap() {
        let holder = if field == "namespace-selector" { &mut rule["source"] } else { &mut rule };
        holder[field] = value.clone();
    }
    site.rules(json!({"version": 1, "publications": [rule]}))
}

fn offer(site: &Site, name: &str, text: &str) -> Object {
    config_map(name).label("for", &site.instance).file("k", text)
}

fn replica_name(team: &Namespace, name: &str) -> String {
    format!("{}.{name}", team.name())
}

fn searches(publisher: &Publisher) -> usize {
    publisher.status().streams.iter().filter(|stream| stream.name.contains("with for=")).count()
}

#[test]
fn one_watch_brings_every_matching_namespace_and_follows_its_labels() {
    let site = Site::new(cluster!());
    let (app, a, other) = (site.target("app"), site.target("team-a"), site.target("other"));
    let publisher =
        site.start(&[&rule_of(&site, &[&site.name("team-*")], json!({"namespace-selector": "tier!=off"}))]);
    other.create(offer(&site, "x", "no"));
    a.create(offer(&site, "copy", "no").label("laminate.dev/publisher", "elsewhere"));
    a.create(offer(&site, "x", "1").stack("theirs").weight(-100));
    let replica = arrives(&app, "ConfigMap", &replica_name(&a, "x"), "1");
    assert_eq!(replica["metadata"]["labels"]["laminate.dev/stack"], "web");
    assert_eq!(replica["metadata"]["annotations"]["laminate.dev/weight"], "10");

    let b = site.target("team-b");
    b.create(offer(&site, "x", "2"));
    arrives(&app, "ConfigMap", &replica_name(&b, "x"), "2");
    assert_eq!((searches(&publisher), app.select("ConfigMap", "laminate.dev/stack").len()), (1, 2));
    a.label("tier", "off");
    goes(&app, "ConfigMap", &replica_name(&a, "x"));
}

#[test]
fn an_invalid_source_is_told_and_keeps_its_data_under_the_current_rule_across_a_restart() {
    let site = Site::new(cluster!());
    let (app, a) = (site.target("app"), site.target("team-a"));
    site.account.grant_in(a.name(), &[rule("create", "events")]);
    let publisher = site.start(&[&rule_of(&site, &[a.name()], json!({}))]);
    a.create(offer(&site, "x", "good"));
    arrives(&app, "ConfigMap", &replica_name(&a, "x"), "good");
    a.put(offer(&site, "x", "bad").file("a.yaml", "a: ["));
    eventually("an Event on the source", || a.list("Event").iter().any(|event| event["reason"] == "Syntax"));

    publisher.terminate();
    let publisher =
        site.start(&[&rule_of(&site, &[a.name()], json!({"weight": 20, "scope": "{namespace}.*"}))]);
    let replica = eventually("the new weight", || {
        app.get("ConfigMap", &replica_name(&a, "x"))
            .filter(|own| own["metadata"]["annotations"]["laminate.dev/weight"] == "20")
    });
    assert_eq!(replica["metadata"]["annotations"]["laminate.dev/scope"], format!("{}.*", a.name()));
    assert_eq!(replica["data"], json!({"k": "good"}));
    publisher.phase("x", Phase::Invalid);
    stays(&app, &replica);
}

#[test]
fn a_namespace_past_its_share_is_held_alone_and_comes_back_whole() {
    let site = Site::new(cluster!());
    let (app, a, b) = (site.target("app"), site.target("team-a"), site.target("team-b"));
    ["p", "q", "r", "s"].into_iter().for_each(|name| drop(a.create(offer(&site, name, name))));
    b.create(offer(&site, "x", "1"));
    let publisher =
        site.start(&[&rule_of(&site, &[&site.name("team-*")], json!({"per-namespace": {"layers": 2}}))]);
    arrives(&app, "ConfigMap", &replica_name(&b, "x"), "1");
    assert_eq!(publisher.phase("s", Phase::Invalid).problems[0].reason, Reason::Limit);
    assert_eq!(app.select("ConfigMap", "laminate.dev/stack").len(), 1);

    // The data of the two that stay was dropped as it came.
    ["p", "q"].into_iter().for_each(|name| a.delete("ConfigMap", name));
    ["r", "s"].into_iter().for_each(|name| drop(arrives(&app, "ConfigMap", &replica_name(&a, name), name)));
    eventually_eq("the second list to end", 1, || searches(&publisher));
}

#[test]
fn roles_only_mode_watches_each_named_namespace_and_one_that_it_may_not_read_keeps_its_replicas() {
    let site = Site::without_cluster_role(cluster!());
    let (app, a, b) = (site.target("app"), site.target("team-a"), site.target("team-b"));
    site.account.grant(&[rule("list,watch", "configmaps,secrets")]);
    site.account.grant_in(app.name(), &[rule(WRITE_VERBS, "configmaps,secrets")]);
    site.account.grant_in(a.name(), &[rule("list,watch", "configmaps")]);
    b.create(offer(&site, "x", "1"));
    let flags = [&*rule_of(&site, &[a.name(), b.name()], json!({})), "--target-namespace", app.name()];
    let administrator = site.spawn(site.source.cluster().laminate(), &flags);
    let replica = arrives(&app, "ConfigMap", &replica_name(&b, "x"), "1");
    administrator.terminate();

    let publisher = site.start(&flags);
    publisher.problem(Reason::Forbidden, b.name());
    a.create(offer(&site, "x", "2"));
    arrives(&app, "ConfigMap", &replica_name(&a, "x"), "2");
    stays(&app, &replica);
    assert_eq!(searches(&publisher), 2);
}
