//! Which layers count, and what happens when they are bad, missing or replaced.

use std::fs;

use laminate_tests::*;

use crate::rig::*;

#[test]
fn a_policy_is_merged_over_its_base_followed_and_withdrawn() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("log:\n  level: debug\nport: 80\n"));
    rig.ns.create(layer("extra", "logs").weight(5).file("app.yaml", "port: 81\n"));
    rig.ns.create(layer("foreign", "db").weight(-99).file("app.yaml", "port: 5432\n"));
    let _agent = rig.start(&["--stack", "logs"]);
    assert_eq!(rig.read("app.yaml"), "log:\n  level: debug\nport: 81\n");

    rig.ns.create(policy("log.level: warn\n"));
    rig.wait_for("app.yaml", "log:\n  level: warn\nport: 81\n");
    rig.ns.patch("Secret", "policy", json!({"metadata": {"labels": null}}));
    rig.wait_for("app.yaml", "log:\n  level: debug\nport: 81\n");
}

#[test]
fn a_bad_layer_is_named_and_holds_the_last_good_files() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n").weight(10));
    let agent = rig.start(&["--removal-delay", "0"]);
    let team = || layer("team", "web");
    let doubling = |n: usize| format!("a{n}: &a{n} [*a{m}, *a{m}, *a{m}, *a{m}]\n", m = n - 1);
    let bomb = format!("a0: &a0 {}\n{}", "x".repeat(100), (1..20).map(doubling).collect::<String>());

    for (bad, phase, reason, place) in [
        (team().file("app.yaml", "a: 1\nb: [\n"), "Invalid", "syntax", "key app.yaml, line"),
        (team().weight("ten"), "Invalid", "bad-annotation", "annotation laminate.dev/weight"),
        (
            team().weight(10).file("app.yaml", "a: 2\n"),
            "Conflict",
            "conflict",
            "/base (weight 10), key app.yaml, line 1",
        ),
        (team().setting("dir", "../x").file("f", ""), "Invalid", "bad-annotation", "\"../x\""),
        (
            team().setting("dir", rig.dir.path().display()).file("f", ""),
            "Invalid",
            "bad-annotation",
            "relative",
        ),
        (team().setting("dir", "app.yaml").file("f", ""), "Conflict", "conflict", "folder"),
        (team().file("app.yaml", &bomb), "Invalid", "limit", "16 MiB"),
        (team().setting("pods", "app=web"), "Invalid", "unknown-pod-labels", "--pod-labels"),
        (team().setting("require", "secret/tls"), "Waiting", "missing-layer", "Secret/tls"),
    ] {
        let seen = agent.logs().len();
        rig.ns.create(&bad);
        agent.wait_for_problem(reason);
        let logs = agent.logs().split_off(seen);
        assert!(logs.contains("/team") && logs.contains(place), "{logs}");
        assert_eq!((&agent.status()["phase"], agent.get("/readyz").status), (&json!(phase), 200));

        rig.ns.delete("ConfigMap", "team");
        agent.wait_for_phase("Ready");
    }
    assert_eq!((&agent.status()["generation"], &*rig.read("app.yaml")), (&json!(1), "a: 1\n"));
    assert_eq!(fs::read_dir(rig.dir.path()).unwrap().count(), 2, "only the output and the state");
}

#[test]
fn a_file_that_is_still_wanted_never_vanishes() {
    let rig = Rig::new(cluster!());
    rig.ns.create(layer("first", "web").file("kept", "same").file("before", ""));
    let agent = rig.start(&[]);

    let reshuffle = || {
        agent.wait_for_version(&rig.ns.put(layer("first", "web").binary("kept", "same").file("after", "")));
        assert_eq!(rig.files(), ["after", "kept"]);
        rig.ns.delete("ConfigMap", "first");
        agent.wait_for_version(&rig.ns.create(secret_layer("second", "web").file("kept", "same")));
    };
    while_checking(|| assert_eq!(rig.read("kept"), "same"), reshuffle);
    assert_eq!(rig.files(), ["kept"]);
}

#[test]
fn a_policy_that_is_replaced_never_lets_the_weaker_value_show() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("tls: off\n"));
    rig.ns.create(policy("tls: on\n"));
    let flags = ["--removal-delay", "60s"];
    let agent = rig.start(&flags);

    rig.ns.delete("Secret", "policy");
    agent.wait_for_phase("Applying");
    // Nor does a restart in the gap, although the new process never saw the policy.
    agent.kill();
    let agent = rig.command(&flags).start();
    agent.wait_for_phase("Applying");
    agent.wait_for_version(&rig.ns.create(policy("tls: on\n")));

    assert_eq!((&agent.status()["generation"], &*rig.read("app.yaml")), (&json!(1), "tls: on\n"));
}

#[test]
fn an_invalid_policy_that_is_replaced_never_lets_the_weaker_value_show() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("tls: off\n"));
    rig.ns.create(policy("tls: on\n").weight("x"));
    let agent = rig.command(&["--removal-delay", "60s"]).start();
    agent.wait_for_phase("Invalid");

    rig.ns.delete("Secret", "policy");
    agent.wait_for_phase("Applying");
    agent.wait_for_version(&rig.ns.create(policy("tls: on\n")));
    assert_eq!((&agent.status()["generation"], &*rig.read("app.yaml")), (&json!(1), "tls: on\n"));
}

#[test]
fn without_a_required_layer_nothing_is_written() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("tls: off\n"));
    let agent = rig.command(&["--require", "secret/policy", "--removal-delay", "0"]).start();
    agent.wait_for_problem("missing-layer");
    assert!(agent.get("/readyz").text().contains("Secret/policy") && rig.files().is_empty());

    agent.wait_for_version(&rig.ns.create(policy("tls: on\n")));
    rig.ns.delete("Secret", "policy");
    agent.wait_for_problem("missing-layer");
    agent.wait_for_version(&rig.ns.create(policy("tls: on\n")));
    assert_eq!((&agent.status()["generation"], &*rig.read("app.yaml")), (&json!(1), "tls: on\n"));
}

#[test]
fn an_empty_stack_waits_unless_that_is_allowed() {
    let rig = Rig::new(cluster!());
    let agent = rig.command(&[]).start();
    assert!(agent.wait_for_problem("missing-layer")["remedy"].as_str().unwrap().contains("--allow-empty"));
    assert_eq!(agent.get("/readyz").status, 503);
    agent.kill();
    assert_eq!(rig.start(&["--allow-empty"]).get("/readyz").status, 200);
}

#[test]
fn named_secrets_work_under_a_role_limited_to_them() {
    let rig = Rig::without_role(cluster!());
    let mut named = rule("list,watch", "secrets");
    named["resourceNames"] = json!(["policy", "tls"]);
    rig.account.grant(&[rule("list,watch", "configmaps"), named]);
    rig.ns.create(policy("a: 1\n"));
    rig.ns.create(secret_layer("other", "web").file("other", ""));
    rig.ns.create(secret_layer("tls", "db").file("tls.key", "k"));
    let agent = rig.command(&["--secrets", "policy,tls"]).start();

    assert!(
        agent.wait_for_problem("missing-layer")["message"]
            .as_str()
            .unwrap()
            .contains("tls is in another stack")
    );
    agent.wait_for_version(&rig.ns.put(secret_layer("tls", "web").file("tls.key", "k")));
    assert_eq!(rig.files(), ["app.yaml", "tls.key"]);
}

#[test]
fn with_no_secrets_it_asks_for_none() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    rig.ns.create(policy("a: 2\n"));
    let _agent = rig.start(&["--secrets", "none"]);
    assert_eq!((&*rig.read("app.yaml"), rig.account.audit().resource("secrets").count()), ("a: 1\n", 0));
}

#[test]
fn layers_that_would_not_fit_in_memory_are_refused_until_they_do() {
    let rig = Rig::new(cluster!());
    let big = |name: &str| layer(name, "web").binary(name, vec![7; 900 << 10]);
    rig.ns.create(big("a"));
    let agent = rig.start(&["--memory-limit", &(20 << 20).to_string(), "--removal-delay", "0"]);

    agent.wait_for_version(&rig.ns.create(big("b")));
    rig.ns.create(big("c"));
    assert!(agent.wait_for_problem("limit")["message"].as_str().unwrap().contains("2048 KiB"));
    assert_eq!(rig.files(), ["a", "b"]);

    rig.ns.delete("ConfigMap", "a");
    eventually_eq("the files", ["b", "c"], || rig.files());
    agent.wait_for_phase("Ready");
    assert_eq!(fs::read(rig.path("c")).unwrap().len(), 900 << 10);
}
