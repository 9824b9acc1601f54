//! A cluster that is away, a permission that is missing, a name that is wrong.

use laminate_tests::*;

use crate::support::*;

const COMMANDS: [&str; 5] =
    ["explain app.yaml --stack web", "render --stack web --out OUT", "check", "diff -f shop.yaml", "status"];

/// Each command that reads a cluster, with the one line that it fails with.
fn refusals(mut laminate: impl FnMut() -> std::process::Command) -> [String; 5] {
    let out = temp_dir();
    COMMANDS.map(|words| {
        let words = words.replace("OUT", out.path().to_str().unwrap());
        refusal(patient(laminate(), &words).current_dir(repository().join("tests/tests/cli/fixtures")), 1)
    })
}

#[test]
fn with_no_cluster_each_command_fails_with_one_line() {
    for line in refusals(|| {
        let mut command = laminate();
        command.env("KUBECONFIG", "absent");
        command
    }) {
        assert!(line.contains("kubeconfig"), "{line}");
    }
}

#[test]
fn a_cluster_that_refuses_or_is_silent_gives_one_line() {
    let ns = cluster!().namespace();
    let (user, proxy) = (ns.account("user"), Proxy::start(ns.cluster()));
    proxy.inject(Fault::Hang, |_| true);
    let silent = refusal(user.laminate_through(&proxy).args(["status", "--request-timeout", "200ms"]), 1);
    assert!(silent.ends_with("the API server did not answer in time"), "{silent}");
    proxy.refuse();
    for line in refusals(|| user.laminate_through(&proxy)) {
        assert!(line.contains("the connection to the API server failed"), "{line}");
    }
}

#[test]
fn a_missing_permission_is_named() {
    let ns = cluster!().namespace();
    let user = ns.account("user");
    for line in refusals(|| user.laminate()) {
        assert!(line.starts_with("error: cannot list ") && line.contains("403"), "{line}");
    }
}

#[test]
fn a_user_who_may_not_read_secrets_is_told_that_the_answer_is_partial() {
    let (ns, out) = (cluster!().namespace(), temp_dir());
    ns.create(layer("base", "web").file("app.yaml", "a: 1"));
    ns.create(secret_layer("policy", "web").file("app.yaml", "a: 2").file("token", "x"));
    ns.create(deployment("web", &[("stack", "web"), ("require", "policy")]));
    ns.create(deployment("named", &[("stack", "web"), ("secrets", "policy")]));
    ns.create(deployment("none", &[("stack", "web"), ("secrets", "none")]));
    let user = ns.account("user");
    let mut by_name = rule("get", "secrets");
    by_name["resourceNames"] = json!(["policy"]);
    user.grant(&[rule("get,list", "configmaps,pods,deployments.apps"), by_name]);
    let run = |words: &str| {
        let input = layer("base", "web").file("app.yaml", "a: 3").to_string();
        patient(user.laminate(), words).args(["-n", ns.name()]).run_with_input(input)
    };

    let statement = format!("cannot read Secrets: you may not list secrets in namespace {}", ns.name());
    for words in [
        "explain app.yaml --workload deploy/web",
        "check",
        "status",
        "diff -f -",
        "diff -f - --workload deploy/web",
    ] {
        let text = run(words).success().stdout;
        assert!(text.contains(&format!("This answer is partial: {statement}.")), "{words}: {text}");
        assert!(
            run(&format!("{words} -o json")).json()["partial"]
                .as_array()
                .unwrap()
                .contains(&json!(statement))
        );
    }
    assert!(run("explain token --workload deploy/web").exits(1).stderr.contains(&statement));
    let render = run(&format!("render --workload deploy/web --out {}", out.path().display())).exits(1);
    assert!(render.stderr.contains(&statement) && !out.path().join("app.yaml").exists());

    // What an agent with named Secrets, or none, merges can be seen in full.
    for (name, winner) in [("named", "policy"), ("none", "base")] {
        let report = run(&format!("explain app.yaml:a --workload deploy/{name} -o json")).success().json();
        assert_eq!(
            (&report["settings"][0]["winner"]["layer"]["name"], &report["partial"]),
            (&json!(winner), &json!([]))
        );
    }
}

#[test]
fn an_unknown_pod_or_namespace_gets_the_nearest_name() {
    let ns = cluster!().namespace();
    let mut pod = busybox_pod("web-7d4b9c6f5-x2x8p", "");
    pod["spec"]["nodeSelector"] = json!({"never": "scheduled"});
    ns.create(pod);
    for name in ["web-7d4b9c6f5-x2x8q", "web"] {
        let line = refusal(&mut live(&ns, &format!("explain app.yaml --pod {name}")), 1);
        assert_eq!(
            line,
            format!(
                "error: there is no Pod {name} in namespace {}; did you mean web-7d4b9c6f5-x2x8p?",
                ns.name()
            )
        );
    }
    assert!(refusal(&mut live(&ns, "status --pod pod/web-7d4b9c6f5-x2x8p"), 1).contains("has no agent"));
    for words in ["check", "status", "explain app.yaml --pod web"] {
        let line = refusal(patient(ns.cluster().laminate(), words).args(["-n", "kube-systme"]), 1);
        assert_eq!(line, "error: there is no namespace kube-systme; did you mean kube-system?");
    }
}

#[test]
fn the_kubeconfig_and_its_context_give_the_cluster_and_the_namespace() {
    let (ns, folder) = (cluster!().namespace(), temp_dir());
    ns.create(layer("base", "web").file("motd", "hello"));
    let file = folder.path().join("config");
    let kubectl = |args: &[&str]| {
        tool("kubectl").arg("--kubeconfig").arg(&file).arg("config").args(args).run().success().stdout
    };
    replace_file(
        &file,
        ns.cluster().kubectl().args(["config", "view", "--flatten", "--minify"]).run().success().stdout,
    );
    kubectl(&["set-context", "--current", "--namespace", ns.name()]);
    kubectl(&["rename-context", kubectl(&["current-context"]).trim(), "shop"]);
    kubectl(&["unset", "current-context"]);

    let explain = |context: &str| {
        patient(laminate(), "explain motd").args(["--context", context, "--kubeconfig"]).arg(&file).run()
    };
    assert!(explain("shop").success().stdout.contains("hello"));
    assert!(explain("shpo").exits(1).stderr.contains("shpo"));
}
