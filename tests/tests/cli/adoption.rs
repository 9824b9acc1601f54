//! What `check` and `diff` say of a workload that adopts a volume.

use laminate_tests::*;

use crate::support::*;

fn adopting(on_change: &str) -> Value {
    let mut web = deployment("web", &[("adopt", "config"), ("on-change", on_change)]);
    let spec = &mut web["spec"]["template"]["spec"];
    spec["volumes"] = json!([{"name": "config", "configMap": {"name": "chart"}}]);
    spec["containers"][0]["volumeMounts"] = json!([
        {"name": "config", "mountPath": "/etc/app"}, {"name": "config", "mountPath": "/etc/app.ini", "subPath": "app.ini"},
    ]);
    web
}

#[test]
fn check_warns_of_a_login_or_a_ca_that_a_reload_would_not_find() {
    let ns = cluster!().namespace();
    ns.create(adopting("medium: {http: {url: 'https://a', ca-file: /etc/app/ca.crt, login: {user: u, password: {secret: login/p}}}}"));
    let chart = || config_map("chart").file("app.ini", "");
    ns.create(chart());
    let said = || live(&ns, "check").run().success().stdout;
    let lacks = || {
        ["needs the key p of the Secret login", "needs the ca-file ca.crt"].map(|what| said().contains(what))
    };
    assert_eq!(lacks(), [true, true]);
    ns.create(secret("login").file("other", "hunter2"));
    ns.put(chart().file("ca.crt", ""));
    assert_eq!(lacks(), [true, false]);
    ns.put(secret("login").file("p", "hunter2"));
    assert_eq!(lacks(), [false, false]);
}

#[test]
fn diff_warns_that_a_file_by_sub_path_does_not_reach_running_containers() {
    let ns = cluster!().namespace();
    ns.create(adopting("medium: {http: {url: 'http://a'}}"));
    let chart = |ini: &str, other: &str| config_map("chart").file("app.ini", ini).file("other", other);
    ns.create(chart("a = 1", "1"));
    for (edit, is_warned) in [(chart("a = 2", "1"), true), (chart("a = 1", "2"), false)] {
        let said = live(&ns, "diff -f - --workload deployment/web")
            .run_with_input(edit.to_string())
            .success()
            .stdout;
        assert!(said.contains("Changed") && said.contains("keep the old file") == is_warned, "{said}");
    }
}
