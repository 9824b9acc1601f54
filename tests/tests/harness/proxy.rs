//! The fault proxy, as real clients see it.

use std::time::{Duration, Instant};

use laminate_tests::http::{Client, Request};
use laminate_tests::*;

fn client(proxy: &Proxy) -> Client {
    Client::tls(proxy.address(), "127.0.0.1", &std::fs::read_to_string(proxy.ca_file()).unwrap())
}

#[test]
fn a_black_holed_watch_stays_open_and_silent_while_another_works() {
    let ns = cluster!().namespace();
    let (account, proxy) = (ns.account("reader"), Proxy::start(ns.cluster()));
    account.grant(&[rule("watch", "configmaps,secrets")]);
    let [config_maps, secrets] = ["ConfigMap", "Secret"].map(|kind| {
        let mut kubectl = ns.cluster().kubectl();
        kubectl.env("KUBECONFIG", account.kubeconfig_through(&proxy));
        kubectl.args(["get", "--raw", &format!("{}?watch=true", ns.path(kind, ""))]).start()
    });
    ns.create(config_map("before"));
    config_maps.wait_for_log("before");

    assert_eq!(proxy.black_hole(|request| request.watches("configmaps")), 1);
    ns.create(config_map("after"));
    ns.create(secret("after"));
    secrets.wait_for_log("after");
    throughout(Duration::from_secs(1), "silence", || {
        config_maps.is_running() && !config_maps.logs().contains("after")
    });

    proxy.cut();
    assert_ne!(config_maps.wait(), Some(0));
    eventually("no watch to be left", || proxy.open_watches().is_empty());
}

#[test]
fn faults_hit_only_the_matching_requests_and_only_as_often_as_asked() {
    let proxy = Proxy::start(cluster!());
    let client = client(&proxy);
    let version = |request: &Request| request.path() == "/version";
    proxy.inject_times(1, Fault::Status(429), version);
    proxy.inject_times(1, Fault::Expired, version);
    proxy.inject_times(1, Fault::Delay(Duration::from_millis(300)), version);
    proxy.inject(Fault::Body("{".into()), version);

    assert_eq!(client.get("/livez").unwrap().text(), "ok");
    assert_eq!(client.get("/version").unwrap().json()["reason"], "TooManyRequests");
    assert_eq!(client.get("/version").unwrap().json()["object"]["code"], 410);
    let start = Instant::now();
    assert_eq!(client.get("/version").unwrap().json()["major"], "1");
    assert!(start.elapsed() >= Duration::from_millis(290));
    assert_eq!(client.get("/version").unwrap().text(), "{");
    proxy.heal();
    assert_eq!(client.get("/version").unwrap().json()["major"], "1");
    assert_eq!((proxy.connections(), proxy.count(version)), (1, 5));
}

#[test]
fn a_write_whose_answer_is_lost_still_happens_and_a_cut_one_does_not() {
    let ns = cluster!().namespace();
    let (account, proxy) = (ns.account("writer"), Proxy::start(ns.cluster()));
    account.grant(&[rule("create", "configmaps")]);
    for (name, fault, stored) in [("cut", Fault::Cut, false), ("lost", Fault::LoseAnswer, true)] {
        proxy.inject_times(1, fault, |_| true);
        let request = Request::new("POST", &ns.path("ConfigMap", ""))
            .with_header("Authorization", &format!("Bearer {}", account.token()))
            .with_body("application/json", config_map(name).to_string());
        assert!(client(&proxy).send(request).is_err());
        assert_eq!(ns.get("ConfigMap", name).is_some(), stored);
    }
}

#[test]
fn after_an_outage_and_a_rotation_only_the_new_ca_is_good() {
    let proxy = Proxy::start(cluster!());
    let old = client(&proxy);
    assert!(old.get("/livez").is_ok());
    proxy.refuse();
    assert_eq!(old.get("/livez").unwrap_err().kind(), std::io::ErrorKind::ConnectionRefused);
    proxy.rotate_ca();
    proxy.heal();
    assert!(old.get("/livez").unwrap_err().to_string().contains("UnknownIssuer"));
    assert_eq!(client(&proxy).get("/livez").unwrap().status, 200);
}
