//! Several copies, of which one writes.

use std::time::Duration;

use laminate_tests::*;

use crate::site::*;

fn standby(site: &Site, flags: &[&str]) -> Publisher {
    let standby = site.spawn(site.account.laminate(), flags);
    standby.wait_until_ready();
    assert!(!standby.status().leader);
    standby
}

fn lease(site: &Site) -> Value {
    site.source.get("Lease", &format!("{}-publisher", site.instance)).expect("a Lease")["spec"].take()
}

#[test]
fn on_sigterm_the_leader_finishes_its_write_and_hands_over_without_the_lease_running_out() {
    let site = Site::new(cluster!());
    let (target, proxy) = (site.target("a"), Proxy::start(site.source.cluster()));
    // Longer than any test may wait, so only a release can explain the hand-over.
    let flags = ["--lease-duration=10m"];
    let leader = site.start_through(&proxy, &flags);
    let standby = standby(&site, &flags);
    let creates =
        |request: &http::Request| request.method == "POST" && request.path().ends_with("/configmaps");
    proxy.inject(Fault::Delay(A_WHILE), creates);
    site.source.create(site.config_map("x", "1"));
    eventually("the write to be sent", || proxy.count(creates) == 1);

    let audit = site.account.audit().starting_now();
    assert_eq!(leader.terminate(), Some(0));
    assert_eq!(text(&target, "ConfigMap", "x").as_deref(), Some("1"));
    eventually_within(Duration::from_secs(10), "the hand-over", || standby.status().leader);
    standby.ready("x", 1);
    stays(&target, &target.get("ConfigMap", "x").unwrap());
    let written: Vec<String> = audit.writes().entries().into_iter().map(|entry| entry.resource).collect();
    assert!(written.iter().skip_while(|own| *own != "leases").all(|own| own == "leases"), "{written:?}");
    assert_eq!(lease(&site)["leaseTransitions"], 1);
}

#[test]
fn a_killed_leader_is_replaced_once_its_lease_has_run_out() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    let leader = site.start(&["--lease-duration=5s"]);
    let standby = standby(&site, &[]);
    let holder = lease(&site)["holderIdentity"].take();
    leader.kill();
    site.source.create(site.config_map("x", "1"));
    eventually_within(Duration::from_secs(20), "the take-over", || standby.status().leader);
    arrives(&target, "ConfigMap", "x", "1");
    assert_ne!(lease(&site)["holderIdentity"], holder);
}

#[test]
fn a_leader_cut_off_from_its_lease_stops_writing_before_another_starts() {
    let site = Site::new(cluster!());
    let (target, proxy) = (site.target("a"), Proxy::start(site.source.cluster()));
    let leader = site.start_through(&proxy, &["--lease-duration=6s"]);
    let standby = standby(&site, &[]);
    // Only the Lease is cut off: a leader that could reach nothing would write nothing anyway.
    proxy.inject(Fault::Hang, |request| request.path().contains("/leases"));
    let writes = || proxy.count(|request| request.method != "GET" && request.path().contains("/configmaps"));

    let mut version = 0;
    let before = eventually("the take-over", || {
        version += 1;
        site.source.put(site.config_map("x", &version.to_string()));
        standby.logs().contains("leading").then(writes)
    });
    assert!(before > 0 && leader.logs().contains("no longer leading"));
    site.source.put(site.config_map("x", "last"));
    arrives(&target, "ConfigMap", "x", "last");
    assert_eq!((writes(), leader.get("/readyz").status), (before, 503));

    proxy.heal();
    leader.wait_until_ready();
    assert!(!leader.status().leader);
}

#[test]
fn a_new_leader_whose_watch_had_fallen_silent_does_not_bring_back_old_content() {
    let site = Site::new(cluster!());
    let (target, proxy) = (site.target("a"), Proxy::start(site.source.cluster()));
    site.source.create(site.config_map("x", "old"));
    let leader = site.start(&[]);
    let standby = site.spawn(site.account.laminate_through(&proxy), &[]);
    standby.wait_for_log("standing by");
    proxy.black_hole(|request| request.path() == site.source.path("ConfigMap", ""));
    site.source.put(site.config_map("x", "new"));
    let replica = arrives(&target, "ConfigMap", "x", "new");
    assert_eq!(leader.terminate(), Some(0));
    let standby = standby.leading();
    standby.ready("x", 1);
    stays(&target, &replica);
}
