//! The way to the API server fails, and the files neither suffer nor stay behind.

use std::net::Ipv6Addr;
use std::time::{Duration, Instant};

use laminate_tests::*;

use crate::rig::*;

#[test]
fn a_silent_watch_shows_as_stale_and_is_replaced() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    let agent = rig.start(&["--watch-timeout", "3s"]);

    rig.proxy.black_hole(|request| request.watches("configmaps"));
    rig.ns.put(base("a: 2\n"));

    let status = agent.wait_for_status("stale", |status| status["phase"] == "Stale");
    assert_eq!(status["streams"][0], json!({"name": "configmaps", "live": false}));
    rig.wait_for("app.yaml", "a: 2\n");
    agent.wait_for_phase("Ready");
}

#[test]
fn a_quiet_watch_is_renewed_on_its_connection_and_logs_nothing() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    let agent = rig.start(&["--watch-timeout", "3s", "--secrets", "none"]);
    let logs = agent.logs();

    eventually("three renewals", || rig.proxy.count(|request| request.watches("")) > 3);

    assert_eq!(agent.logs(), logs);
    assert_eq!((rig.proxy.connections(), rig.proxy.count(|request| request.lists(""))), (1, 1));
}

#[test]
fn a_watch_that_a_busy_server_takes_up_late_is_not_taken_for_dead() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    rig.proxy.inject(Fault::Delay(Duration::from_secs(4)), |request| request.watches(""));
    let _agent = rig.start(&["--watch-timeout", "1s", "--secrets", "none"]);

    eventually("two renewals", || rig.proxy.count(|request| request.watches("")) > 2);
    assert_eq!(rig.proxy.count(|request| request.lists("")), 1);
}

#[test]
fn what_was_deleted_and_added_in_a_gap_takes_effect_in_one_generation() {
    let rig = Rig::new(cluster!());
    rig.ns.create(layer("old", "web").file("old.txt", "old"));
    let agent = rig.start(&["--watch-timeout", "2s"]);

    rig.proxy.inject(Fault::Expired, |request| request.watches(""));
    rig.proxy.inject(Fault::Status(503), |request| request.lists(""));
    eventually("both relists", || {
        ["configmaps", "secrets"].iter().all(|kind| rig.proxy.count(|request| request.lists(kind)) > 1)
    });
    rig.ns.delete("ConfigMap", "old");
    rig.ns.create(secret_layer("new", "web").file("new.txt", "new"));
    let heal = || {
        rig.proxy.heal();
        agent.wait_for_phase("Ready");
    };
    while_checking(|| assert!(!rig.files().is_empty()), heal);

    assert_eq!((rig.files(), &agent.status()["generation"]), (vec!["new.txt".to_owned()], &json!(2)));
}

#[test]
fn nothing_is_written_from_a_partial_list() {
    let rig = Rig::new(cluster!());
    in_parallel(60, |index| {
        drop(rig.ns.create(layer(&format!("l{index}"), "web").file(&format!("{index}.txt"), "")))
    });
    rig.proxy.inject(Fault::Status(500), |request| request.query("continue").is_some());
    let agent = rig.command(&[]).start();

    agent.wait_for_problem("unreachable");
    let readyz = agent.get("/readyz");
    assert!(readyz.status == 503 && readyz.text().contains("list of configmaps"), "{}", readyz.text());
    assert!(rig.files().is_empty());

    rig.proxy.heal();
    agent.wait_for_phase("Ready");
    assert_eq!((rig.files().len(), &agent.status()["generation"]), (60, &json!(1)));
}

#[test]
fn a_missing_role_is_named_retried_ever_more_slowly_and_noticed_when_granted() {
    let rig = Rig::without_role(cluster!());
    rig.ns.create(base("a: 1\n"));
    let started = Instant::now();
    let agent = rig.command(&[]).start();

    agent.wait_for_log(&format!("cannot list configmaps in namespace {}", rig.ns.name()));
    eventually("five tries", || rig.proxy.count(|request| request.lists("secrets")) >= 5);
    assert!(started.elapsed() > Duration::from_secs(3), "the waits do not grow");
    assert_eq!(agent.logs().matches("cannot list secrets").count(), 1);

    // A 403 on Secrets is never taken for there being none.
    rig.account.grant(&[rule("list,watch", "configmaps")]);
    agent.wait_for_status("ConfigMaps", |status| status["streams"][0]["live"] == true);
    assert_eq!((agent.get("/readyz").status, rig.read("app.yaml")), (503, ABSENT.to_owned()));

    rig.account.grant(&[rule("list,watch", "secrets")]);
    rig.wait_for("app.yaml", "a: 1\n");
}

#[test]
fn a_role_without_watch_is_named() {
    let rig = Rig::without_role(cluster!());
    rig.account.grant(&[rule("list", "configmaps")]);
    rig.command(&["--secrets", "none"]).start().wait_for_log("cannot watch configmaps");
}

#[test]
fn a_new_token_and_a_new_ca_are_followed() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    let _agent = rig.start(&["--watch-timeout", "2s"]);

    rig.account.swap_token();
    let bearer = format!("Bearer {}", rig.account.token());
    eventually("the new token", || {
        rig.proxy.count(|request| request.header("authorization") == Some(&bearer)) > 0
    });
    rig.ns.put(base("a: 2\n"));
    rig.wait_for("app.yaml", "a: 2\n");

    rig.proxy.rotate_ca();
    rig.proxy.cut();
    rig.ns.put(base("a: 3\n"));
    rig.wait_for("app.yaml", "a: 3\n");
}

#[test]
fn a_restart_while_the_api_server_is_away_keeps_the_files_and_is_ready() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    rig.start(&[]).kill();
    rig.proxy.refuse();

    let agent = rig.command(&["--sync-timeout", "1s"]).start();
    assert_eq!([agent.get("/healthz").status, agent.get("/readyz").status], [200, 200]);
    agent.wait_for_problem("sync-timeout");
    assert_eq!((&agent.status()["phase"], &*rig.read("app.yaml")), (&json!("Stale"), "a: 1\n"));

    rig.proxy.heal();
    agent.wait_for_phase("Ready");
    assert_eq!(agent.status()["generation"], 1);
}

#[test]
fn sigterm_during_back_off_ends_it_cleanly() {
    let rig = Rig::new(cluster!());
    rig.proxy.inject(Fault::Hang, |request| request.lists("secrets"));
    rig.proxy.inject(Fault::Status(429), |request| request.lists("configmaps"));
    let agent = rig.command(&[]).start();
    agent.wait_for_problem("unreachable");

    let asked = Instant::now();
    assert_eq!(agent.terminate(), Some(0));
    assert!(asked.elapsed() < Duration::from_secs(10) && agent.logs().trim_end().ends_with("stopping"));
}

#[test]
fn it_works_over_ipv6_alone() {
    let cluster = cluster!();
    let rig = Rig { proxy: Proxy::start_on(cluster, Ipv6Addr::LOCALHOST.into()), ..Rig::new(cluster) };
    rig.ns.create(base("a: 1\n"));
    let app = std::net::TcpListener::bind("[::1]:0").unwrap();
    app.set_nonblocking(true).unwrap();
    let agent = rig.start(&[
        "--listen",
        "[::1]:0",
        "--reload-url",
        &format!("http://{}/", app.local_addr().unwrap()),
    ]);

    rig.ns.put(base("a: 2\n"));
    eventually("the reload", || app.accept().is_ok());
    assert!(agent.address().is_ipv6() && rig.read("app.yaml") == "a: 2\n");
}

#[test]
fn it_only_lists_and_watches_and_only_in_its_namespace() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    let _agent = rig.start(&[]);
    eventually("both watches", || rig.proxy.open_watches().len() == 2);
    rig.ns.create(policy("a: 2\n"));
    rig.wait_for("app.yaml", "a: 2\n");

    let requests = rig.account.audit().entries();
    assert_eq!(requests.len(), 4);
    for request in requests {
        assert!(
            request.namespace == rig.ns.name() && ["list", "watch"].contains(&&*request.verb),
            "{request:?}"
        );
    }
}

#[test]
fn memory_stays_flat_among_unrelated_secrets_and_endless_updates() {
    let rig = Rig::new(cluster!());
    let update = |index: usize| {
        let text = format!("n{}: {index}\nfill{}: {}\n", index % 8, index % 8, "x".repeat(2_000));
        let object: Value = layer(&format!("l{}", index % 8), "web").file("app.yaml", text).into();
        rig.ns.put(object)
    };
    in_parallel(8, |index| drop(update(index)));
    let agent = rig.start(&[]);
    in_parallel(500, |index| drop(update(index)));
    let before = agent.memory_kib("RssAnon");

    in_parallel(5_000, |index| {
        drop(rig.ns.create(secret(&format!("s{index}")).file("k", "x".repeat(1_000))))
    });
    rig.proxy.cut();
    in_parallel(10_000, |index| drop(update(index)));
    agent.wait_for_version(&update(0));

    // Keeping the Secrets would take 5 MB, and keeping the updates 20.
    let after = agent.memory_kib("RssAnon");
    assert!(after < before + 3_000, "from {before} KiB to {after} KiB");
}
