//! When a replica is deleted, and when it is not.

use laminate_model::Reason;
use laminate_tests::*;

use crate::site::*;

#[test]
fn a_source_deleted_during_an_outage_is_pruned_after_the_grace_period_and_only_on_a_complete_list() {
    let site = Site::new(cluster!());
    let (target, proxy) = (site.target("a"), Proxy::start(site.source.cluster()));
    site.source.create(site.secret("x", "1"));
    let publisher = site.start(&[]);
    let replica = arrives(&target, "Secret", "x", "1");
    assert_eq!(publisher.terminate(), Some(0));
    site.source.delete("Secret", "x");

    let sources = site.source.path("Secret", "");
    proxy.inject(Fault::Status(403), move |request| request.path() == sources);
    let publisher = site.start_through(&proxy, &["--sync-timeout=1s"]);
    let missing = format!("Secret sources in {}", site.source.name());
    publisher.problem(Reason::SyncTimeout, &missing);
    let readiness = publisher.get("/readyz");
    assert!(readiness.status == 503 && readiness.text().contains(&missing), "{readiness:?}");
    stays(&target, &replica);
    assert_eq!(publisher.terminate(), Some(0));

    let start = std::time::Instant::now();
    let _publisher = site.start(&["--grace=2s"]);
    goes(&target, "Secret", "x");
    assert!(start.elapsed().as_secs() >= 2);
}

#[test]
fn a_source_recreated_within_the_grace_period_keeps_its_replicas_or_replaces_them_with_its_new_type() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    site.source.create(site.secret("x", "1"));
    let publisher = site.start(&["--grace=10m"]);
    let replica = arrives(&target, "Secret", "x", "1");
    let recreate = |source: Object| {
        site.source.delete("Secret", "x");
        eventually("the deletion to be seen", || publisher.status().publications.is_empty());
        site.source.create(source);
        publisher.ready("x", 1);
    };
    recreate(site.secret("x", "1"));
    assert_eq!(target.get("Secret", "x"), Some(replica));
    recreate(site.secret("x", "2").field("type", "example.com/other"));
    assert_eq!(arrives(&target, "Secret", "x", "2")["type"], "example.com/other");
}

#[test]
fn a_kept_replica_outlives_its_source_and_a_restart() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    site.source.create(site.config_map("kept", "1").setting("keep", true));
    site.source.create(site.config_map("other", "1"));
    let publisher = site.start(&[]);
    let kept = arrives(&target, "ConfigMap", "kept", "1");
    arrives(&target, "ConfigMap", "other", "1");
    assert_eq!(publisher.terminate(), Some(0));
    site.source.delete("ConfigMap", "kept");
    site.source.delete("ConfigMap", "other");
    let _publisher = site.start(&[]);
    goes(&target, "ConfigMap", "other");
    stays(&target, &kept);
}

#[test]
fn an_object_that_takes_a_replicas_place_while_its_deletion_is_under_way_survives() {
    let site = Site::new(cluster!());
    let (target, proxy) = (site.target("a"), Proxy::start(site.source.cluster()));
    site.source.create(site.config_map("x", "1"));
    let _publisher = site.start_through(&proxy, &[]);
    arrives(&target, "ConfigMap", "x", "1");
    proxy.inject(Fault::Delay(A_WHILE * 4), |request| request.method == "DELETE");
    site.source.delete("ConfigMap", "x");
    eventually("the deletion to be sent", || proxy.count(|request| request.method == "DELETE") == 1);
    target.delete("ConfigMap", "x");
    let theirs = target.create(config_map("x"));
    let deletion =
        eventually("the deletion to arrive", || site.account.audit().verb("delete").entries().pop());
    assert_eq!((deletion.status, target.get("ConfigMap", "x")), (Some(409), Some(theirs)));
}
