//! Replicas are repaired when they differ, and only then.

use laminate_tests::*;

use crate::site::*;

#[test]
fn each_kind_of_drift_is_repaired_with_one_write() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    site.source.create(site.config_map("x", "1").stack("web"));
    let _publisher = site.start(&[]);
    let essence = |object: Value| {
        let metadata = &object["metadata"];
        json!([object["data"], object["immutable"], metadata["labels"], metadata["annotations"]])
    };
    let wanted = essence(arrives(&target, "ConfigMap", "x", "1"));
    let audit = site.account.audit().starting_now();

    for patch in [
        json!({"data": {"k": "edited", "more": "1"}}),
        json!({"metadata": {"labels": {"laminate.dev/publisher": null}}}),
        json!({"metadata": {"labels": {"laminate.dev/stack": "other", "extra": "1"}}}),
        json!({"metadata": {"annotations": {"laminate.dev/source": null, "laminate.dev/weight": "-1"}}}),
        json!({"immutable": true, "data": {"k": "frozen"}}),
        Value::Null,
    ] {
        if patch.is_null() {
            target.delete("ConfigMap", "x");
        } else {
            target.patch("ConfigMap", "x", patch.clone());
        }
        eventually_eq(&format!("the repair of {patch}"), Some(wanted.clone()), || {
            target.get("ConfigMap", "x").map(essence)
        });
    }
    stays(&target, &target.get("ConfigMap", "x").unwrap());
    let done = site.writes(&audit).into_iter().filter(|entry| entry.status < Some(300));
    let verbs: Vec<String> = done.map(|entry| entry.verb).collect();
    assert_eq!(verbs, ["update", "update", "update", "update", "delete", "create", "create"]);
}

#[test]
fn a_fight_over_a_replica_slows_down_and_new_content_still_arrives() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    site.source.create(site.config_map("x", "1"));
    let _publisher = site.start(&[]);
    arrives(&target, "ConfigMap", "x", "1");
    let audit = site.account.audit().starting_now();
    throughout(A_WHILE * 4, "the replica can be edited", || {
        target.try_patch("ConfigMap", "x", json!({"data": {"k": "mine"}})).is_success()
    });
    let repairs = site.writes(&audit).len();
    assert!((1..=12).contains(&repairs), "{repairs} repairs");
    site.source.put(site.config_map("x", "2"));
    arrives(&target, "ConfigMap", "x", "2");
}

#[test]
fn a_restart_a_relist_a_resync_and_a_metadata_edit_write_nothing() {
    let site = Site::new(cluster!());
    let (target, proxy) = (site.target("a"), Proxy::start(site.source.cluster()));
    site.source.create(site.config_map("x", "1").stack("web").binary("b", [0, 255]));
    site.source.create(site.secret("y", "1"));
    let first = site.start(&[]);
    for name in ["x", "y"] {
        site.event(name, "Published");
    }
    let audit = site.account.audit().starting_now();
    let edit = |value: &str| json!({"metadata": {"labels": {"edit": value}, "annotations": {"edit": value}}});
    site.source.patch("ConfigMap", "x", edit("1"));
    assert_eq!(first.terminate(), Some(0));

    let second = site.start_through(&proxy, &["--resync=1s"]);
    second.ready("x", 1);
    site.source.patch("Secret", "y", edit("2"));
    let lists = || proxy.count(|request| request.lists("secrets"));
    let before = lists();
    proxy.cut();
    eventually("a relist", || {
        lists() >= before + 2 && second.status().streams.iter().all(|stream| stream.live)
    });
    throughout(A_WHILE * 3, "nothing is written", || site.writes(&audit).is_empty());
    assert_eq!(audit.resource("events").count(), 0);

    let late = site.target("late");
    for (kind, name) in [("ConfigMap", "x"), ("Secret", "y")] {
        let annotations = |api: &Api| arrives(api, kind, name, "1")["metadata"]["annotations"].clone();
        assert_eq!(annotations(&late), annotations(&target), "the source-version is that of the content");
    }
}
