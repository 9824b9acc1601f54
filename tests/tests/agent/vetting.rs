//! `--check`, `--rollback` and `--isolate`, with a shell command for a checker.

use laminate_tests::*;

use crate::rig::*;

/// Rejects the word `bad`, hangs at `slow`, and counts its runs.
fn checker(rig: &Rig) -> String {
    let runs = rig.dir.path().join("runs");
    json!(["sh", "-c", format!("echo >>{}; grep -q slow * && sleep 600; ! grep bad *", runs.display())])
        .to_string()
}

fn runs(rig: &Rig) -> usize {
    read(&rig.dir.path().join("runs")).lines().count()
}

fn team(name: &str, text: &str) -> Object {
    layer(name, "web").weight(10).file("app.yaml", text)
}

/// An app that answers 500 while its file has the word `bad`.
fn picky_app(rig: &Rig) -> App {
    let (app, file) = (App::start(), rig.path("app.yaml"));
    app.answer_by(move || if read(&file).contains("bad") { 500 } else { 200 });
    app
}

fn version(object: &Value) -> &Value {
    &object["metadata"]["resourceVersion"]
}

#[test]
fn rejected_files_are_never_written_and_the_status_has_both_versions_and_no_output() {
    let rig = Rig::new(cluster!());
    rig.ns.create(policy("password: hunter2-bad\n"));
    let agent = rig.command(&["--check", &checker(&rig)]).start();
    agent.wait_for_problem("rejected");
    assert_eq!((rig.read("app.yaml").as_str(), agent.get("/readyz").status), (ABSENT, 503));

    let good = rig.ns.put(policy("password: hunter2\n"));
    agent.wait_for_version(&good);
    let bad = rig.ns.put(policy("password: hunter2-bad\n"));
    agent.wait_for_problem("rejected");
    rig.ns.create(team("innocent", "a: 1\n"));
    let status = agent.wait_for_status("both layers", |status| status["refused"][1].is_object());
    let refused = &status["refused"][0];
    assert_eq!((&refused["resourceVersion"], &refused["runningVersion"]), (version(&bad), version(&good)));
    assert_eq!(
        json!([refused["atFault"], status["refused"][1]["atFault"], status["phase"]]),
        json!([true, false, "Invalid"])
    );
    assert_eq!(rig.read("app.yaml"), "password: hunter2\n");
    let metrics = agent.get("/metrics").text();
    assert!(
        metrics.contains(&format!("refused_version={},running_version={}", version(&bad), version(&good))),
        "{metrics}"
    );
    let stored = read(&rig.dir.path().join("state/verdicts.json"));
    assert!(![agent.logs(), status.to_string(), metrics, stored].concat().contains("hunter2"));
}

#[test]
fn a_checker_that_cannot_run_or_hangs_has_not_accepted_and_is_retried() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    let program = rig.dir.path().join("checker");
    let agent = rig
        .command(&[
            "--check",
            &json!([program, "-c", "! grep -q slow app.yaml || sleep 600"]).to_string(),
            "--check-timeout",
            "3s",
        ])
        .start();
    agent.wait_for_problem("check-failed");
    std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
    rig.wait_for("app.yaml", "a: 1\n");
    rig.ns.put(base("a: slow\n"));
    assert!(agent.wait_for_problem("check-failed")["message"].as_str().unwrap().contains("in time"));
    assert_eq!((rig.read("app.yaml").as_str(), &agent.status()["phase"]), ("a: 1\n", &json!("Error")));
}

#[test]
fn once_writes_nothing_that_the_checker_rejects() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: bad\n"));
    let once = || rig.command(&["--once", "--isolate", "--check", &checker(&rig)]).run();
    assert!(once().stderr.contains("rejected") && rig.read("app.yaml") == ABSENT);
    rig.ns.put(base("a: 1\n"));
    rig.ns.create(team("team", "b: bad\n"));
    once().success();
    assert_eq!(rig.read("app.yaml"), "a: 1\n");
}

#[test]
fn one_bad_layer_among_two_hundred_takes_at_most_twenty_runs() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    in_parallel(200, |index| {
        _ = rig.ns.create(team(
            &format!("t{index}"),
            &format!("k{index}: {}\n", if index == 137 { "bad" } else { "ok" }),
        ))
    });
    let agent = rig.start(&["--isolate", "--check", &checker(&rig)]);
    let status = agent.status();
    assert_eq!(
        (status["layers"].as_array().unwrap().len(), &status["refused"][0]["name"]),
        (200, &json!("t137"))
    );
    assert!(runs(&rig) <= 20, "{}", runs(&rig));
}

#[test]
fn a_layer_that_is_set_aside_keeps_its_last_good_version_while_the_others_go_on() {
    let rig = Rig::new(cluster!());
    rig.ns.create(policy("p: 0\n"));
    rig.ns.create(team("a", "a: 1\n"));
    let agent = rig.start(&["--isolate", "--check", &checker(&rig)]);
    let faults = [
        team("a", "a: bad\n"),
        team("a", "a: [\n"),
        team("a", "a: 2\n").annotation("laminate.dev/mode", "x"),
        team("a", "a: 2\n").annotation("laminate.dev/require", "nothing"),
        team("a", "b: other\n"),
    ];
    for (round, fault) in faults.into_iter().enumerate() {
        let refused = rig.ns.put(fault);
        agent.wait_for_status("the refusal", |status| {
            status["refused"][0]["resourceVersion"] == *version(&refused)
        });
        rig.ns.put(team("b", &format!("b: 1\nround: {round}\n")));
        rig.ns.put(policy(&format!("p: {round}\n")));
        rig.wait_for("app.yaml", &format!("a: 1\nb: 1\nround: {round}\np: {round}\n"));
    }
    rig.ns.delete("ConfigMap", "a");
    rig.wait_for("app.yaml", "b: 1\nround: 4\np: 4\n");

    // A policy is never set aside, and holds everything.
    rig.ns.put(policy("p: bad\n"));
    agent.wait_for_problem("rejected");
    assert_eq!(rig.read("app.yaml"), "b: 1\nround: 4\np: 4\n");
}

#[test]
fn a_flood_of_a_teams_layers_keeps_no_policy_out() {
    let rig = Rig::new(cluster!());
    rig.ns.create(policy("p: 0\n"));
    let agent = rig.start(&["--isolate", "--memory-limit", &(24 << 20).to_string()]);
    for index in 0..5 {
        rig.ns.create(
            layer(&format!("large{index}"), "web")
                .weight(10)
                .file(&format!("{index}.bin"), "x".repeat(900_000)),
        );
    }
    assert!(agent.wait_for_problem("set-aside")["message"].as_str().unwrap().contains("limit"));
    rig.ns.put(policy("p: 1\n"));
    rig.wait_for("app.yaml", "p: 1\n");
    (0..4).for_each(|index| rig.ns.delete("ConfigMap", &format!("large{index}")));
    eventually_eq("the files", ["4.bin", "app.yaml"].map(String::from).to_vec(), || rig.files());
}

#[test]
fn a_change_that_the_app_refuses_is_rolled_back_and_stays_so_through_a_restart() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    let app = picky_app(&rig);
    let flags = ["--rollback", "--reload-url", &app.url("/"), "--removal-delay", "0"];
    let agent = rig.start(&flags);
    rig.ns.put(base("a: bad\n"));
    agent.wait_for_problem("rejected");
    assert_eq!((rig.read("app.yaml").as_str(), app.requests().len(), app.accepted().len()), ("a: 1\n", 3, 1));

    agent.kill();
    let agent = rig.command(&flags).start();
    agent.wait_for_problem("rejected");
    assert_eq!((rig.read("app.yaml").as_str(), app.requests().len()), ("a: 1\n", 3));
    agent.wait_for_version(&rig.ns.put(base("a: 2\n")));
}

#[test]
fn the_accepted_files_outlive_an_agent_that_dies_before_the_app_answers() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    let app = picky_app(&rig);
    let flags = ["--rollback", "--reload-url", &app.url("/"), "--removal-delay", "0"];
    let agent = rig.start(&flags);
    app.down();
    for text in ["a: 2\n", "a: 3\n", "a: bad\n"] {
        rig.ns.put(base(text));
        rig.wait_for("app.yaml", text);
    }
    agent.wait_for_problem("action-failed");
    agent.kill();
    app.up();
    rig.command(&flags).start().wait_for_problem("rejected");
    assert_eq!(rig.read("app.yaml"), "a: 1\n");
}

#[test]
fn an_app_that_refuses_the_old_files_too_gets_the_new_ones_back_and_a_busy_one_is_no_judge() {
    for (answer, rollbacks) in [(500, 1), (503, 0)] {
        let rig = Rig::new(cluster!());
        rig.ns.create(base("a: 1\n"));
        let app = App::start();
        let agent = rig.start(&["--rollback", "--reload-url", &app.url("/")]);
        app.answer(answer);
        let change = rig.ns.put(base("a: 2\n"));
        app.wait_for(3 + 2 * rollbacks);
        assert_eq!(rig.read("app.yaml"), "a: 2\n");
        assert!(agent.get("/metrics").text().contains(&format!("rollbacks_total {rollbacks}")));
        app.answer(200);
        agent.wait_for_version(&change);
    }
}

#[test]
fn with_no_checker_the_layers_that_changed_are_set_aside_and_the_next_policy_arrives() {
    let rig = Rig::new(cluster!());
    rig.ns.create(policy("p: 0\n"));
    rig.ns.create(team("a", "a: 1\n"));
    let app = picky_app(&rig);
    let agent = rig.start(&["--rollback", "--isolate", "--reload-url", &app.url("/")]);
    rig.ns.put(team("a", "a: bad\n"));
    agent.wait_for_problem("set-aside");
    agent.wait_for_version(&rig.ns.put(policy("p: 1\n")));
    assert_eq!(
        (rig.read("app.yaml").as_str(), app.requests().len() - app.accepted().len()),
        ("a: 1\np: 1\n", 2)
    );
    agent.wait_for_version(&rig.ns.put(team("a", "a: 2\n")));
    assert!(agent.status()["refused"].is_null());
}
