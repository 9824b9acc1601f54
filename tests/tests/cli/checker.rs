//! What the commands say of `check`, `isolate` and `--strict`.

use laminate_tests::*;

use crate::support::*;

fn team(name: &str, text: &str) -> Object {
    layer(name, "web").weight(10).file("app.yaml", text)
}

fn web(settings: &[(&str, &str)]) -> Value {
    deployment("web", &[&[("stack", "web")], settings].concat())
}

#[test]
fn only_the_checker_on_the_command_line_runs_and_a_secrets_output_is_withheld() {
    let (folder, base) = (temp_dir(), secret_layer("base", "web").file("app.yaml", "a: hunter2\n"));
    let mark = folder.path().join("mark");
    let input = stream(&[&web(&[("check", &format!("touch {}", mark.display()))]), &base]);
    offline("check -f -").run_with_input(&input).success();
    assert!(!mark.exists());

    let check = |words: &str| {
        offline(words).args(["--check", "[sh, -c, '! grep hunter2 app.yaml']"]).run_with_input(&input)
    };
    let refused = check("check -f -");
    assert!(
        refused.code == Some(1) && refused.stdout.contains("rejected") && !refused.stderr.contains("hunter2")
    );
    assert!(check("check -f - --show-check-output").stderr.contains("hunter2"));
    assert!(check(&format!("render -f - --out {}", mark.display())).code == Some(1) && !mark.exists());
}

#[test]
fn check_names_each_layer_that_a_new_pod_would_set_aside_and_fails() {
    let layers = [
        team("a", "a: 1\n"),
        team("b", "a: 2\n"),
        team("c", "c: [\n"),
        team("d", "d: bad\n"),
        team("e", "e: 1\n"),
    ];
    let input = stream(&[&web(&[("isolate", "true")])]) + &layers.map(|layer| stream(&[&layer])).concat();
    let checked = offline("check -f - -o json")
        .args(["--check", "[sh, -c, '! grep -q bad app.yaml']"])
        .run_with_input(input);
    let report = checked.json();
    let brief = |problem: &Value| json!([problem["reason"], problem["places"][0]["object"]["name"]]);
    let problems: Value = report["problems"].as_array().unwrap().iter().map(brief).collect();
    assert_eq!(
        (checked.code, problems),
        (Some(1), json!([["set-aside", "b"], ["set-aside", "c"], ["set-aside", "d"]]))
    );
    assert_eq!(report["workloads"][0]["phase"], "Ready");
}

#[test]
fn diff_keeps_what_is_in_force_and_promises_no_eviction_that_the_role_forbids() {
    let ns = cluster!().namespace();
    let workload = web(&[("isolate", "true"), ("on-change", "medium: {evict: true}")]);
    ns.create(workload.clone());
    ns.create(json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": {"selector": {}, "maxUnavailable": 1}}));
    ns.create(team("a", "a: 1\n"));
    ns.create(team("b", "b: 1\n"));
    let diff = |input: String| live(&ns, "diff -f - --workload deployment/web -o json").run_with_input(input);

    let conflict = diff(stream(&[&team("a", "b: 2\n")]));
    let reach = &conflict.json()["workloads"][0];
    assert_eq!(
        (conflict.code, &reach["changes"], &reach["problems"][0]["places"][0]["object"]["name"]),
        (Some(1), &json!([]), &json!("a"))
    );

    let edit = stream(&[&team("a", "a: 2\n")]);
    let forbidden = diff(edit.clone()).success().json();
    assert_eq!(
        json!([forbidden["workloads"][0]["effect"], forbidden["workloads"][0]["problems"][0]["reason"]]),
        json!(["Changed", "eviction-held"])
    );
    let role = laminate()
        .args(["rbac", "-f", "-", "--granted", "--namespace", ns.name()])
        .run_with_input(workload.to_string())
        .success()
        .stdout;
    assert_eq!(diff(format!("{role}\n{edit}")).success().json()["workloads"][0]["effect"], "Replaced");
}

#[test]
fn strict_fails_on_a_warning() {
    let input = stream(&[&team("a", "a: 1\n").annotation("laminate.io/weight", "1")]);
    assert_eq!(
        ["check -f -", "check -f - --strict"].map(|words| offline(words).run_with_input(&input).code),
        [Some(0), Some(1)]
    );
}

#[test]
fn a_team_with_many_rejected_layers_does_not_use_up_the_checker_s_runs() {
    let replica = |team: &str, number: usize, text: &str| {
        let name = format!("{team}.{number}");
        format!(
            "---\n{}\n",
            layer(&name, "web").weight(10).setting("source", format!("{team}/x")).file(&name, text)
        )
    };
    let mut input = stream(&[
        &deployment("web", &[("stack", "web"), ("isolate", "true")]),
        &layer("base", "web").file("base", ""),
    ]);
    input.extend(
        (0..30)
            .map(|number| replica("a", number, "typo"))
            .chain(["x", "y", "z"].map(|team| replica(team, 0, "fine"))),
    );
    let out = temp_dir();
    let check = "[sh, -c, '! cat * | grep -q typo']";
    offline("render -f - --out").arg(out.path()).args(["--check", check]).run_with_input(input).success();
    assert_eq!(
        ["a.0", "x.0", "y.0", "z.0"].map(|file| out.path().join(file).exists()),
        [false, true, true, true]
    );
}

#[test]
fn a_layer_that_makes_the_checker_time_out_is_named_and_left_out() {
    let input = stream(&[&web(&[("isolate", "true")]), &team("a", "a: 1\n"), &team("b", "b: slow\n")]);
    let flags = ["--check", "[sh, -c, '! grep -q slow app.yaml || sleep 600']", "--check-timeout", "3s"];
    let report = offline("check -f - -o json").args(flags).run_with_input(&input).json();
    assert_eq!(report["problems"][0]["places"][0]["object"]["name"], "b");
    let out = temp_dir();
    offline("render -f - --out").arg(out.path()).args(flags).run_with_input(input).success();
    assert_eq!(std::fs::read_to_string(out.path().join("app.yaml")).unwrap(), "a: 1\n");
}
