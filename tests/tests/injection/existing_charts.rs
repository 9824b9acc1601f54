//! The manual's recipes for other people's charts, which get Laminate through their values alone.
//!
//! They run on small charts of the same shapes, or on the real ones in the folder that `LAMINATE_TEST_CHARTS` names.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use laminate_tests::http::{Client, Request};
use laminate_tests::*;

use crate::support::{Release, deployed, objects, rbac, text, wait_for_injection};

/// bcrypt of `hunter2`.
const HASH: &str = "$2b$04$Dymprg63SgP8dweNlUHqEO73SdstJlSoVT0DB9cr8t8/0.d4vfLuS";

/// The chart of this name with the manual's values, and with those that it needs to run here.
fn chart(namespace: &Namespace, name: &str, values: &Value) -> String {
    let own = repository().join("tests/tests/injection/charts");
    let folder = std::env::var_os("LAMINATE_TEST_CHARTS").map_or(own, PathBuf::from).join(name);
    let manuals = repository().join(format!("deploy/examples/charts/{name}.values.yaml"));
    let mut helm = tool("helm");
    helm.args(["template", name, "--skip-tests", "--kube-version=1.30.0", "-n", namespace.name()])
        .arg(folder);
    helm.arg("--values")
        .arg(manuals)
        .args(["--values", "-"])
        .run_with_input(values.to_string())
        .success()
        .stdout
}

fn install(namespace: &Namespace, manifests: &str) {
    namespace
        .cluster()
        .kubectl()
        .args(["apply", "-n", namespace.name(), "-f", "-"])
        .run_with_input(manifests)
        .success();
}

fn image(name: &str) -> Value {
    let (repository, tag) = name.rsplit_once(':').unwrap();
    json!({"repository": repository, "tag": tag})
}

fn laminate_in(namespace: &Namespace, platform: &Namespace, words: &str, input: &str) -> String {
    let mut command = namespace.cluster().laminate();
    command.args(words.split(' ')).args([
        "-n",
        namespace.name(),
        "--source-namespace",
        platform.name(),
        "--request-timeout=90s",
    ]);
    command.run_with_input(input).success().stdout
}

fn injected_pod(namespace: &Namespace) -> Pod<'_> {
    namespace.ready_pods("laminate.dev/inject", 1).remove(0)
}

#[test]
fn alertmanager_takes_a_policy_and_a_secrets_value_with_no_role_of_its_own() {
    let cluster = node!();
    let (platform, ns) = (cluster.namespace(), cluster.namespace());
    let release = Release::install(
        &platform,
        &[&ns],
        json!({"publisher": {"replicas": 1}, "webhook": {"enabled": true, "replicas": 1}}),
    );
    let policy = |wait: &str| {
        platform.put(
            layer("paging", "alertmanager")
                .weight(-10)
                .file("alertmanager.yml", format!("route: {{group_wait: {wait}}}"))
                .publish(ns.name()),
        )
    };
    policy("11s");
    ns.create(secret("pager").file("key", "hunter2"));
    wait_for_injection(&ns);
    // Debian's build has no page at `/`.
    let probe = json!({"httpGet": {"path": "/-/ready", "port": 9093}});
    let values = json!({
        "image": image(&cluster.image_of("alertmanager")), "persistence": {"enabled": false},
        "extraArgs": {"cluster.listen-address": ""}, "livenessProbe": probe, "readinessProbe": probe,
    });
    install(&ns, &chart(&ns, "alertmanager", &values));

    let pod = injected_pod(&ns);
    let config = || text(&pod.get(9093, "/api/v2/status").unwrap().json()["config"]["original"]).to_owned();
    assert!(
        config().contains("group_wait: 11s") && config().contains("routing_key: <secret>"),
        "{}",
        config()
    );
    policy("12s");
    eventually("the policy's change", || config().contains("group_wait: 12s"));
    let hash = || {
        pod.get(9093, "/metrics")
            .unwrap()
            .text()
            .lines()
            .find(|line| line.starts_with("alertmanager_config_hash"))
            .unwrap()
            .to_owned()
    };
    let before = hash();
    ns.put(secret("pager").file("key", "hunter3: #"));
    eventually("the new key to be loaded", || hash() != before);
    assert!(
        pod.read("alertmanager", "/etc/alertmanager/alertmanager.yml")
            .unwrap()
            .contains("routing_key: \"hunter3: #\"")
    );

    let status = laminate_in(&ns, &platform, "status --wait", "");
    let explained = laminate_in(&ns, &platform, "explain alertmanager.yml", "");
    assert!(
        status.contains("pager")
            && explained.contains("pager")
            && explained.contains("paging")
            && !explained.contains("hunter"),
        "{status}{explained}"
    );
    let rotation = secret("pager").file("key", "hunter4").to_string();
    let diff = laminate_in(&ns, &platform, &format!("diff -f - --instance {}", release.name), &rotation);
    assert!(diff.contains("POST http://127.0.0.1:9093/-/reload") && !diff.contains("hunter"), "{diff}");
    assert_eq!(pod.container_status("alertmanager")["restartCount"], 0);
}

#[test]
fn prometheus_takes_them_and_is_reloaded_behind_its_login() {
    let cluster = node!();
    let (platform, ns) = (cluster.namespace(), cluster.namespace());
    let _release = Release::install(
        &platform,
        &[&ns],
        json!({"publisher": {"replicas": 1}, "webhook": {"enabled": true, "replicas": 1}}),
    );
    let policy = |interval: &str| {
        platform.put(
            layer("pace", "prometheus")
                .weight(-10)
                .file("prometheus.yml", format!("global: {{scrape_interval: {interval}}}"))
                .publish(ns.name()),
        )
    };
    policy("41s");
    ns.create(secret("upload").file("password", "hunter3"));
    ns.create(
        secret("prometheus-web")
            .file("password", "hunter2")
            .file("web.yml", format!("basic_auth_users: {{admin: '{HASH}'}}")),
    );
    wait_for_injection(&ns);
    let off = json!({"enabled": false});
    let server = json!({
        "image": image(&cluster.image_of("prometheus")), "persistentVolume": off, "readinessProbeInitialDelay": 0,
        "remoteWrite": [{"url": "http://127.0.0.1:1/write", "basic_auth": {"username": "shop"}}],
    });
    // Debian's build has no service discovery, which the chart's own jobs use.
    let values = json!({
        "server": server, "scrapeConfigs": null, "rbac": {"create": false}, "alertmanager": off,
        "kube-state-metrics": off, "prometheus-node-exporter": off, "prometheus-pushgateway": off,
    });
    let manifests = chart(&ns, "prometheus", &values);
    assert_eq!(rbac(&manifests, &["--granted", "-n", ns.name()]), "");
    install(&ns, &manifests);

    let pod = injected_pod(&ns);
    let login = format!("Basic {}", BASE64_STANDARD.encode("admin:hunter2"));
    let request = || Request::new("GET", "/api/v1/status/config").with_header("Authorization", &login);
    let config = || Client::plain(pod.address(9090)).send(request()).unwrap().text();
    assert_eq!(pod.get(9090, "/-/ready").unwrap().status, 401);
    eventually("the policy", || {
        config().contains("scrape_interval: 41s") && config().contains("password: \\u003csecret")
    });
    assert!(
        pod.read("prometheus-server", "/etc/config/prometheus.yml")
            .unwrap()
            .contains("password: \"hunter3\"")
    );
    policy("42s");
    eventually("the policy's change", || config().contains("scrape_interval: 42s"));
    laminate_in(&ns, &platform, "status --wait", "");
    assert!(!pod.logs("laminate").contains("hunter"));
    assert_eq!(pod.container_status("prometheus-server")["restartCount"], 0);
}

/// Grafana is not run. A shell stands in for it, which walks as it does and notes each request.
#[test]
fn grafanas_pod_gets_the_dashboards_of_three_namespaces() {
    let cluster = node!();
    let (platform, ns, prefix) = (cluster.namespace(), cluster.namespace(), unique_name("team"));
    let rules = deployed("examples/charts/grafana.rules.yaml")
        .replace("team-", &format!("{prefix}-"))
        .replace("monitoring", ns.name());
    let values = json!({"publisher": {"replicas": 1, "rules": objects(&rules)[0]}, "webhook": {"enabled": true, "replicas": 1}});
    let _release = Release::install(&platform, &[&ns], values);
    wait_for_injection(&ns);
    let script = r#"cd /var/lib/grafana; printf '%s\n' '#!/bin/sh' 'while read -r line && [ ${#line} -gt 1 ]; do echo "$line"; done >>requests' \
        'printf "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"' >serve; chmod +x serve; trap exit TERM; while true; do nc -l -p 3000 -e ./serve & wait; done"#;
    let (registry, rest) = BUSYBOX.split_once('/').unwrap();
    let mut values = json!({"image": image(rest), "command": ["sh", "-c", script], "adminPassword": "hunter2", "readinessProbe": null, "livenessProbe": null, "rbac": {"create": false}});
    values["image"]["registry"] = registry.into();
    let manifests = chart(&ns, "grafana", &values);
    install(&ns, &manifests);
    let pod = injected_pod(&ns);

    let teams = ["a", "b", "c"].map(|name| cluster.namespace_named(&format!("{prefix}-{name}")));
    let board = |name: &str, json: &str| {
        config_map(name).label("grafana_dashboard", "1").file("dashboard.json", json)
    };
    teams[0].create(board("broken", "{"));
    teams.iter().for_each(|team| _ = team.create(board("web", &json!({"title": team.name()}).to_string())));
    let walk =
        ["sh", "-c", "find /etc/dashboards -name '.*' -prune -o -name '*.json' -print | sort | xargs -r cat"];
    let titles = |teams: &[Namespace]| {
        String::from_iter(teams.iter().map(|team| json!({"title": team.name()}).to_string()))
    };
    eventually_eq("the dashboards", titles(&teams), || pod.exec("grafana", &walk).stdout);
    eventually("the team to be told", || {
        teams[0]
            .list("Event")
            .iter()
            .any(|event| event["involvedObject"]["name"] == "broken" && event["type"] == "Warning")
    });
    teams[2].delete("ConfigMap", "web");
    eventually_eq("those that are left", titles(&teams[..2]), || pod.exec("grafana", &walk).stdout);
    let wanted = [
        "POST /api/admin/provisioning/dashboards/reload ".to_owned(),
        format!("Basic {}", BASE64_STANDARD.encode("admin:hunter2")),
    ];
    eventually("the reload", || {
        pod.read("grafana", "/var/lib/grafana/requests")
            .is_some_and(|all| wanted.iter().all(|part| all.contains(part)))
    });
    assert!(
        pod.read("grafana", "/etc/grafana/provisioning/dashboards/laminate.yaml")
            .unwrap()
            .contains("/etc/dashboards")
    );
}
