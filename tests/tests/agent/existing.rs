//! An app that has its own ConfigMap, a plain Secret, and a login on its reload.

use laminate_tests::*;

use crate::rig::*;

#[test]
fn the_base_and_a_value_are_followed_under_a_role_that_names_them() {
    let rig = Rig::without_role(cluster!());
    let mut command = rig.account.laminate();
    command.args([
        "agent",
        "--listen=127.0.0.1:0",
        "--adopt=configmap/chart",
        "--values=app.yaml:db[0].password: db/password",
        "-n",
        rig.ns.name(),
    ]);
    let agent = command.arg("--out").arg(rig.path("")).start();
    let remedy = agent.wait_for_problem("forbidden")["remedy"].to_string();
    assert!(remedy.contains("laminate rbac") && remedy.contains("--granted"), "{remedy}");
    let named = |resource: &str, name: &str| {
        let mut rule = rule("list,watch", resource);
        rule["resourceNames"] = json!([name]);
        rule
    };
    rig.account.grant(&[named("configmaps", "chart"), named("secrets", "db")]);
    rig.ns.create(config_map("chart").file("app.yaml", "db: [{host: a}]"));
    agent.wait_for_problem("missing-layer");
    assert_eq!(rig.read("app.yaml"), ABSENT);

    rig.ns.create(secret("db").file("password", "hunter2"));
    rig.wait_for("app.yaml", "db: [{host: a, password: \"hunter2\"}]\n");
    rig.ns.put(config_map("chart").file("app.yaml", "db: [{host: b}]"));
    agent.wait_for_version(&rig.ns.put(secret("db").file("password", "hunter3")));
    rig.wait_for("app.yaml", "db: [{host: b, password: \"hunter3\"}]\n");
    rig.ns.put(secret("db").file("other", "hunter4"));
    agent.wait_for_problem("missing-layer");
    assert!(rig.read("app.yaml").contains("hunter3"));
    assert!(!(agent.logs() + &agent.status().to_string() + &agent.get("/metrics").text()).contains("hunter"));
}

#[test]
fn an_object_that_two_watches_bring_is_one_layer() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1").label("board", "1"));
    rig.ns.create(secret("x").label("board", "1").file("d.json", "{}"));
    let agent = rig.start(&["--selector=board", "--dir-per-layer", "--layout=folders"]);
    let layers = agent.status()["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| json!([own["name"], own["weight"]]))
        .collect::<Value>();
    assert_eq!(layers, json!([["base", "base"], ["x", 100]]));
    assert!(!rig.path("x").is_symlink() && rig.read("x/d.json") == "{}");
    rig.ns.put(secret("x").file("d.json", "{}"));
    eventually_eq("the files", vec!["app.yaml".to_owned()], || rig.files());
}

#[test]
fn a_reload_goes_over_tls_with_the_login_that_the_secret_has_now() {
    let (rig, identity) = (Rig::new(cluster!()), Identity::new(&["web.shop.svc"]));
    let (app, ca) = (App::start_as(&identity), rig.dir.path().join("ca.crt"));
    std::fs::write(&ca, Identity::new(&["web.shop.svc"]).ca).unwrap();
    rig.ns.create(base("a: 0"));
    let http = json!({
        "url": app.url("/refresh").replace("http:", "https:"), "ca-file": ca, "server-name": "web.shop.svc", "method": "put", "body": "none",
        "login": {"user": "u", "password": {"secret": "login/password"}}, "headers": {"X-Token": {"secret": "login/password", "prefix": "T "}},
    });
    let agent = rig.start(&["--on-change", &json!({"medium": {"http": http}}).to_string()]);
    let fails_for =
        |cause: &str| agent.wait_for_status(cause, |status| status["problems"].to_string().contains(cause));
    rig.ns.put(base("a: 1"));
    fails_for("the key password of the Secret login is not there");
    rig.ns.create(secret("login").file("password", "hunter2"));
    fails_for("check `ca-file`");
    assert!(app.requests().is_empty());

    std::fs::write(&ca, &identity.ca).unwrap();
    let first = app.wait_for(1).remove(0);
    assert_eq!(
        (&*first.method, first.header("authorization"), &*first.text()),
        ("PUT", Some("Basic dTpodW50ZXIy"), "")
    );
    rig.ns.put(secret("login").file("password", "hunter3"));
    rig.ns.put(base("a: 2"));
    assert_eq!(app.wait_for(2)[1].header("x-token"), Some("T hunter3"));
    assert!(!(agent.logs() + &agent.status().to_string()).contains("hunter"));
}
