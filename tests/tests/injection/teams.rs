//! The manual's walkthrough: teams share one Prometheus and one Alertmanager.

use laminate_tests::*;

use crate::examples::running;
use crate::support::{Release, apply, deployed, example, inject_granted, items, objects, restrict, text};

const FOR: &str = "monitoring.example.com/for";

fn scrape(team: &Namespace, job: &str, more: &str) {
    let config = format!("scrape_configs:\n- job_name: {}/{job}\n{more}", team.name());
    team.put(config_map("scrape").label(FOR, "prometheus").file("prometheus.yml", config));
}

/// The receivers of the routes that Alertmanager says it runs with.
fn routed(alertmanager: &Pod) -> Vec<String> {
    let answer = alertmanager.get(9093, "/api/v2/status").unwrap().json();
    let config = objects(text(&answer["config"]["original"])).remove(0);
    items(&config["route"]["routes"]).iter().map(|route| text(&route["receiver"]).to_owned()).collect()
}

#[track_caller]
fn wait_until_set_aside(pod: &Pod, replica: &str, cause: &str) {
    eventually(&format!("{replica} to be set aside for {cause}"), || {
        let status = pod.get(9754, "/status").unwrap().json();
        let is_it = |own: &Value| {
            own["reason"] == "set-aside"
                && own["places"][0]["object"]["name"] == replica
                && own.to_string().contains(cause)
        };
        items(&status["problems"]).iter().any(is_it).then_some(()).ok_or(status["problems"].to_string())
    });
}

#[test]
fn teams_join_by_themselves_and_each_mistake_stops_only_its_team() {
    let cluster = node!();
    let (platform, monitoring, prefix) = (cluster.namespace(), cluster.namespace(), unique_name("team"));
    let team = |name: &str| cluster.namespace_named(&format!("{prefix}-{name}"));
    let (cart, pay, search) = (team("cart"), team("pay"), team("search"));
    let images = ["prometheus", "alertmanager"].map(|program| cluster.image_of(program));
    let names = [
        ("monitoring", monitoring.name()),
        ("prom/prometheus:v2.53.0", &images[0]),
        ("prom/alertmanager:v0.27.0", &images[1]),
    ];
    let ours = |text: &str| text.replace("team-", &format!("{prefix}-"));
    let manifests = ours(&example("teams", &names))
        .replace("namespace: platform", &format!("namespace: {}", platform.name()));
    let rules = ours(&deployed("examples/teams.rules.yaml"))
        .replace("to: monitoring", &format!("to: {}", monitoring.name()));

    restrict(&monitoring);
    let _release = Release::install(
        &platform,
        &[&monitoring],
        json!({"publisher": {"replicas": 1, "grace": "1s", "rules": objects(&rules)[0]}, "webhook": {"enabled": false}}),
    );
    apply(&monitoring, &inject_granted(&manifests, &cluster.laminate_image()));
    let [prometheus, alertmanager] =
        ["prometheus", "alertmanager"].map(|app| monitoring.ready_pods(&format!("app={app}"), 1).remove(0));
    let of_teams = |names: &str| Vec::from_iter(names.split(' ').map(|name| format!("{prefix}-{name}")));
    let jobs = || running(&prometheus).0.split_off(1);
    eventually_eq("three teams' jobs", of_teams("cart/api pay/api search/api"), jobs);
    eventually_eq("their routes", of_teams("cart/chat pay/chat search/chat"), || routed(&alertmanager));
    assert_eq!(items(&prometheus.get(9090, "/api/v1/rules").unwrap().json()["data"]["groups"]).len(), 3);

    let web = team("web");
    scrape(&web, "0", "");
    eventually_eq("the fourth team's job", of_teams("cart/api pay/api search/api web/0"), jobs);

    let replica = format!("{}.scrape", cart.name());
    let mistakes = [
        ("global: {scrape_interval: 1s}\n".to_owned(), "out-of-scope"),
        (format!("- {{job_name: {}/api, metrics_path: /dev/null}}\n", pay.name()), "out-of-scope"),
        ("  authorization: {credentials_file: /etc/passwd}\n".to_owned(), "credentials_file"),
        ("  scrape_interval: 1s\n".to_owned(), "`enum"),
        ("  static_config: []\n".to_owned(), "rejected"),
    ];
    for (round, (mistake, cause)) in (1..).zip(mistakes) {
        scrape(&cart, "new", &mistake);
        wait_until_set_aside(&prometheus, &replica, cause);
        scrape(&web, &round.to_string(), "");
        eventually_eq(
            "the others' change",
            of_teams(&format!("cart/api pay/api search/api web/{round}")),
            jobs,
        );
    }

    let route =
        format!("route:\n  routes: [{{receiver: {0}/chat}}]\nreceivers: [{{name: {0}/chat}}]", pay.name());
    pay.put(config_map("routes").label(FOR, "alertmanager").file("alertmanager.yml", route));
    wait_until_set_aside(&alertmanager, &format!("alerts.{}.routes", pay.name()), "continue: true");
    search.delete("ConfigMap", "routes");
    eventually_eq("the others' change", of_teams("cart/chat pay/chat"), || routed(&alertmanager));

    // Three of these are past the share, and two would not be.
    for name in ["a", "b", "c"] {
        let file = format!("{}.{name}.rules.yml", search.name());
        search.create(
            config_map(name)
                .label(FOR, "prometheus")
                .file(&file, format!("groups: []\n#{}", "x".repeat(750_000))),
        );
    }
    eventually("the flood to be told of", || {
        search.list("Event").iter().any(|event| event["reason"] == "Limit")
    });
    scrape(&search, "held", "");
    scrape(&cart, "mended", "");
    eventually_eq("the mended job", of_teams("cart/mended pay/api search/api web/5"), jobs);
    ["a", "b", "c"].into_iter().for_each(|name| search.delete("ConfigMap", name));
    eventually_eq("the held change", of_teams("cart/mended pay/api search/held web/5"), jobs);
    for (pod, app) in [(prometheus, "prometheus"), (alertmanager, "alertmanager")] {
        assert_eq!(pod.container_status(app)["restartCount"], 0);
    }
}
