//! A Secret's value appears in the files and nowhere else.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use laminate_tests::*;

use crate::rig::*;

const MARK: &str = "Xq7hunter2Zv9Kp4Lm";

/// The mark as it stands in plain text, in a byte dump, and at each of the three offsets within base64.
fn spellings() -> Vec<String> {
    let encoded = (0..3).map(|skipped| BASE64_STANDARD.encode(&MARK[skipped..skipped + 15]));
    let dumped = format!("{:?}", MARK.as_bytes()).trim_matches(['[', ']']).to_owned();
    encoded.chain([MARK.to_owned(), dumped]).collect()
}

/// What agents show when the API server's answers hold the mark where it does not belong.
fn undecodable_answers(rig: &Rig, flags: &[&str]) -> String {
    let item = json!({"metadata": {"name": "policy", "resourceVersion": "1"}, "data": MARK});
    let answers = [
        (json!({"metadata": {"resourceVersion": "1"}, "items": [item]}), false),
        (json!(MARK), false),
        (json!({"type": "ADDED", "object": item}), true),
        (json!({"type": "ERROR", "object": {"code": 500, "message": MARK}}), true),
    ];
    let show = |(body, on_watch): (Value, bool)| {
        rig.proxy.heal();
        rig.proxy.inject(Fault::Body(format!("{body}\n")), move |request| {
            if on_watch { request.watches("secrets") } else { request.lists("secrets") }
        });
        let agent = rig.command(flags).start();
        agent.wait_for_problem("unreachable").to_string() + &agent.logs()
    };
    answers.into_iter().map(show).collect()
}

#[test]
fn no_failure_at_any_log_level_shows_a_secret() {
    let rig = Rig::new(cluster!());
    rig.account.grant(&[rule("create", "events")]);
    rig.ns.create(base("password: public\njobs: [{name: a}]\n"));
    let good = |suffix: &str| {
        let applied = json!({"stringData": {"app.yaml": MARK}});
        policy(&format!("password: {MARK}{suffix}\n"))
            .annotation("kubectl.kubernetes.io/last-applied-configuration", applied)
    };
    rig.ns.create(good(""));
    let app = App::start();
    let url = app.url("/");
    let flags = [
        "--log-level",
        "trace",
        "--pod-name",
        "p",
        "--pod-uid",
        "u",
        "--reload-url",
        &url,
        "--removal-delay",
        "0",
    ];
    let agent = rig.start(&flags);
    let mut shown = String::new();
    let mut look = || shown.extend(["/status", "/metrics", "/readyz"].map(|page| agent.get(page).text()));

    let bad = || secret_layer("bad", "web").weight(-10);
    for object in [
        bad().file("app.yaml", format!("password: \"{MARK}\n")),
        bad().file("app.yaml", format!("password: *{MARK}\n")),
        bad().file("app.yaml", format!("password: other-{MARK}\n")),
        bad().file("app.yaml", format!("x: {MARK}\nx: {MARK}2\n")),
        bad().file("a.json", format!("{{\"password\": {MARK}}}")),
        bad().file("a.toml", format!("password = {MARK}\n")),
        bad().file("a.env", format!("PASSWORD=\"{MARK}\n")),
        bad().file("a.ini", format!("[{MARK}\n")),
        bad().file("a.properties", format!("password=\\u{MARK}\n")),
        bad()
            .file("ca.crt", format!("-----BEGIN PRIVATE KEY-----\n{MARK}\n"))
            .setting("merge", "ca.crt: {format: pem}"),
        bad()
            .file("app.yaml", format!("jobs: [{{token: {MARK}}}]\n"))
            .setting("merge", "app.yaml: {lists: {jobs: {by: name}}}"),
    ] {
        rig.ns.create(&object);
        agent.wait_for_status("a fault", |status| {
            status["phase"] == "Invalid" || status["phase"] == "Conflict"
        });
        look();
        rig.ns.delete("Secret", "bad");
        agent.wait_for_phase("Ready");
    }

    let keyed = bad().file("app.yaml", format!("jobs: [{{name: {MARK}, x: 1}}]\n"));
    agent.wait_for_version(&rig.ns.create(keyed.setting("merge", "app.yaml: {lists: {jobs: {by: name}}}")));

    app.answer(500);
    rig.ns.put(good("-rotated"));
    agent.wait_for_problem("action-failed");
    look();
    assert!(rig.read("app.yaml").contains(MARK));
    fs::write(rig.path("app.yaml"), MARK).unwrap();
    agent.wait_for_log("output-changed");
    eventually("Events", || json!(rig.ns.list("Event")).to_string().contains("Syntax"));

    agent.kill();
    shown += &undecodable_answers(&rig, &flags);
    shown += &(agent.logs()
        + &json!(rig.ns.list("Event")).to_string()
        + &read(&rig.dir.path().join("state/state.json")));
    shown.extend(app.requests().iter().map(http::Request::text));
    assert!(shown.contains("TRACE") && shown.contains(r#""setting":"password""#));
    for spelling in spellings() {
        assert_eq!(shown.lines().find(|line| line.contains(&spelling)), None);
    }
}

#[test]
fn a_kubeconfig_that_does_not_parse_is_not_quoted() {
    let dir = temp_dir();
    fs::write(dir.path().join("config"), format!("users:\n- user: {{token: \"{MARK}\n")).unwrap();
    let mut command = laminate();
    command
        .args(["agent", "--stack", "web", "--out", "out"])
        .env("KUBECONFIG", "config")
        .current_dir(dir.path());
    let error = command.run().exits(1).stderr;
    assert!(error.contains("kubeconfig does not parse") && !error.contains(MARK), "{error}");
}
