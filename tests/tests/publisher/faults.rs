//! An API server that is slow, silent or refusing.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use laminate_model::{Phase, Reason};
use laminate_tests::*;

use crate::site::*;

fn is_write(request: &http::Request) -> bool {
    request.method != "GET" && request.path().contains("/secrets")
}

#[test]
fn a_silent_watch_is_shown_as_stale_and_then_replaced() {
    let site = Site::new(cluster!());
    let (target, proxy) = (site.target("a"), Proxy::start(site.source.cluster()));
    let publisher = site.start_through(&proxy, &["--watch-timeout=2s"]);
    proxy.black_hole(|request| request.path() == site.source.path("Secret", ""));
    site.source.create(site.secret("x", "1"));
    let name = format!("Secret sources in {}", site.source.name());
    eventually("the stream to show as stale", || {
        publisher.status().streams.iter().any(|own| own.name == name && !own.live)
    });
    arrives(&target, "Secret", "x", "1");
}

#[test]
fn writes_that_are_lost_refused_or_answered_with_nonsense_are_made_good() {
    let site = Site::new(cluster!());
    let (target, proxy) = (site.target("a"), Proxy::start(site.source.cluster()));
    let publisher = site.start_through(&proxy, &["--log-level=trace"]);
    let nonsense = Fault::Body(r#"{"metadata": "hunter2"}"#.to_owned());
    for (version, fault) in [Fault::LoseAnswer, Fault::Cut, Fault::Status(500), Fault::Status(409), nonsense]
        .into_iter()
        .enumerate()
    {
        proxy.inject_times(1, fault, is_write);
        site.source.put(site.secret("x", &version.to_string()));
        arrives(&target, "Secret", "x", &version.to_string());
    }
    publisher.ready("x", 1);
    assert!(!publisher.logs().contains("hunter2"));
}

#[test]
fn writes_are_bounded_and_a_429_pauses_them_all() {
    let site = Site::new(cluster!());
    let (targets, proxy) =
        (["a", "b", "c"].map(|name| site.target(name)), Proxy::start(site.source.cluster()));
    let publisher = site.start_through(&proxy, &["--concurrency=1"]);
    let sent = Arc::new(Mutex::new(Vec::new()));
    let note = Arc::clone(&sent);
    proxy.inject_times(3, Fault::Status(429), move |request| {
        note.lock().unwrap().extend(is_write(request).then(Instant::now));
        is_write(request)
    });
    site.source.create(site.secret("x", "1"));
    publisher.ready("x", targets.len());
    let sent = sent.lock().unwrap();
    assert!(sent.len() == 3 && sent.windows(2).all(|pair| (pair[1] - pair[0]).as_secs() >= 1), "{sent:?}");
}

#[test]
fn a_refusal_that_quotes_a_secret_is_reported_without_the_quote() {
    let site = Site::new(cluster!());
    let (target, cluster) = (site.target("a"), site.source.cluster());
    let version = "admissionregistration.k8s.io/v1";
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]});
    let there = json!({"matchLabels": {"kubernetes.io/metadata.name": target.name()}});
    cluster.create(json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": site.instance}, "spec": {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": there},
        "validations": [{"expression": "false", "messageExpression": "'saw ' + object.data.k"}],
    }}));
    cluster.create(json!({"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": site.instance}, "spec": {
        "policyName": site.instance, "validationActions": ["Deny"],
    }}));
    let encoded = site.source.create(site.secret("x", "hunter2"))["data"]["k"].as_str().unwrap().to_owned();
    eventually("the policy to quote what it refuses", || {
        let answer = target.try_create(secret(&unique_name("probe")).file("k", "hunter2"));
        !answer.is_success() && answer.text().contains(&encoded)
    });

    let publisher = site.start(&["--log-level=trace"]);
    assert_eq!(publisher.phase("x", Phase::Error).failing[0].problem.reason, Reason::WriteFailed);
    let told = [site.event("x", "WriteFailed"), publisher.get("/status").text(), publisher.logs()].concat();
    cluster.delete("ValidatingAdmissionPolicyBinding", &site.instance);
    cluster.delete("ValidatingAdmissionPolicy", &site.instance);
    assert!(!told.contains(&encoded) && !told.contains("hunter2"), "{told}");
    arrives(&target, "Secret", "x", "hunter2");
}

#[test]
fn with_the_api_server_away_it_stays_alive_says_so_and_stops_when_asked() {
    let site = Site::new(cluster!());
    let proxy = Proxy::start(site.source.cluster());
    proxy.refuse();
    let publisher = site.spawn(site.account.laminate_through(&proxy), &[]);
    publisher.problem(Reason::Unreachable, "cannot list namespaces");
    assert_eq!((publisher.get("/healthz").status, publisher.get("/readyz").status), (200, 503));
    assert_eq!(publisher.terminate(), Some(0));
}

#[test]
fn wrong_flags_are_named_and_exit_with_2() {
    for (flag, named) in [
        ("--source-namespace=", "--source-namespace"),
        ("--source-namespace=team-*", "\"team-*\""),
        ("--target-namespace=", "--target-namespace"),
        ("--instance=a,b", "--instance"),
        ("--label=laminate.dev/stack=web", "--label"),
        ("--label=team", "--label"),
        ("--grace=30", "--grace"),
        ("--lease-duration=0", "--lease-duration"),
        ("--concurrency=0", "--concurrency"),
    ] {
        let output =
            laminate().env("LAMINATE_SOURCE_NAMESPACE", "platform").args(["publisher", flag]).run().exits(2);
        assert!(output.stderr.contains(named), "{flag}: {}", output.stderr);
    }
}

#[test]
fn a_source_past_the_publishers_budget_is_copied_unchecked_and_does_not_cost_it_the_lease() {
    let site = Site::new(cluster!());
    let (target, publisher) = (site.target("a"), site.start(&[]));
    let costly = costly::Costly::all(990_000).remove(4);
    site.source.create(costly.layer().publish(target.name()));
    let status = publisher.publication(costly.name, |own| own.ready == 1);
    assert!(
        status.problems[0].reason == Reason::Limit && status.problems[0].message.starts_with("not checked")
    );
    assert_eq!(data(&target.get("ConfigMap", costly.name).unwrap(), costly.file).unwrap(), costly.text);
    assert!(!publisher.logs().contains("no longer leading"));
}
