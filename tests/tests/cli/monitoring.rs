//! The chart's alert rules and dashboard.

use std::fs;

use laminate_model::kubernetes::manifest;
use laminate_tests::*;

use crate::support::*;

fn documents(text: &str) -> Vec<Value> {
    manifest::read("test", text.as_bytes()).unwrap().iter().map(|document| document.value.clone()).collect()
}

fn file(name: &str) -> Value {
    documents(&fs::read_to_string(repository().join("deploy/chart/files").join(name)).unwrap()).remove(0)
}

/// Every value under the key `wanted`, at any depth.
fn all(value: &Value, wanted: &str) -> Vec<String> {
    match value {
        Value::Object(map) => {
            let own = map.get(wanted).and_then(Value::as_str).map(str::to_owned);
            own.into_iter().chain(map.values().flat_map(|value| all(value, wanted))).collect()
        }
        Value::Array(items) => items.iter().flat_map(|item| all(item, wanted)).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn promtool_accepts_the_rules_and_passes_a_test_of_each() {
    let promtool =
        |words: &str| tool("promtool").args(words.split(' ')).current_dir(repository()).run().success();
    promtool("check rules deploy/chart/files/alerts.yaml");
    promtool("test rules tests/tests/cli/alerts.test.yaml");
    let tested = all(&documents(include_str!("alerts.test.yaml"))[0], "alertname");
    assert!(all(&file("alerts.yaml"), "alert").iter().all(|name| tested.contains(name)));
}

#[test]
fn the_dashboard_s_queries_parse() {
    let queries = all(&file("dashboard.json"), "expr");
    let rules = queries.iter().enumerate().map(|(index, query)| {
        json!({"record": format!("panel{index}"), "expr": query.replace("$__rate_interval", "5m")})
    });
    let folder = temp_dir();
    let path = folder.path().join("rules.yaml");
    fs::write(
        &path,
        json!({"groups": [{"name": "dashboard", "rules": Value::from_iter(rules)}]}).to_string(),
    )
    .unwrap();
    let checked = tool("promtool").args(["check", "rules"]).arg(path).run().success().stdout;
    assert!(checked.contains(&format!("{} rules found", queries.len())) && !queries.is_empty(), "{checked}");
}

#[test]
fn the_chart_ships_both_unchanged_and_only_on_request() {
    let rendered = |values: &str| {
        let mut helm = tool("helm");
        helm.args(["template", "deploy/chart", "--set", &format!("image.repository=laminate{values}")]);
        documents(&helm.current_dir(repository()).run().success().stdout)
    };
    let of = |all: &[Value], component: &str| {
        all.iter()
            .find(|object| object["metadata"]["labels"]["app.kubernetes.io/component"] == component)
            .cloned()
    };
    let (off, on) =
        (rendered(""), rendered(",alerts.enabled=true,alerts.labels.release=metrics,dashboard.enabled=true"));
    assert_eq!((of(&off, "alerts"), of(&off, "dashboard")), (None, None));

    let (alerts, dashboard) = (of(&on, "alerts").unwrap(), of(&on, "dashboard").unwrap());
    assert_eq!(
        (&alerts["spec"], &alerts["metadata"]["labels"]["release"]),
        (&file("alerts.yaml"), &json!("metrics"))
    );
    assert_eq!(documents(dashboard["data"]["laminate.json"].as_str().unwrap()), [file("dashboard.json")]);
    assert_eq!(dashboard["metadata"]["labels"]["grafana_dashboard"], "1");
}

#[test]
fn every_metric_and_label_that_they_use_is_in_a_real_scrape() {
    let (ns, out, app) = (cluster!().namespace(), temp_dir(), App::closed());
    ns.create(config_map("source").publish(ns.name()).setting("as", "copy").setting("rollout", "1"));
    ns.create(layer("base", "web").file("a", "1"));
    let publisher = start_publisher(&ns);
    let flags = format!(
        "agent --stack web -n {} --isolate --listen 127.0.0.1:0 --reload-url {} --out",
        ns.name(),
        app.url("/")
    );
    let agent = ns.cluster().laminate().args(flags.split(' ')).arg(out.path()).start();
    agent.wait_until_ready();
    ns.put(layer("base", "web").file("a", "2"));
    ns.create(layer("team", "web").weight(10).file("b.yaml", "["));
    let scrape = eventually("a failed action and a publication", || {
        let scrape = format!("{}{}", agent.get("/metrics").text(), publisher.get("/metrics").text());
        ["action-failed", "set-aside", "laminate_publisher_rollout_state{"]
            .iter()
            .all(|part| scrape.contains(part))
            .then_some(scrape)
    });

    let dashboard = file("dashboard.json");
    let queries =
        [all(&file("alerts.yaml"), "expr"), all(&dashboard, "expr"), all(&dashboard, "query")].concat();
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let series = |name: &str| -> String {
        let lines = scrape
            .lines()
            .filter(|line| line.strip_prefix(name).is_some_and(|rest| !rest.starts_with(is_word)));
        lines.collect()
    };
    for query in queries.iter().filter(|query| *query != "prometheus") {
        let names: Vec<&str> =
            query.split(|c| !is_word(c)).filter(|word| word.starts_with("laminate_")).collect();
        assert!(!names.is_empty() && names.iter().all(|name| !series(name).is_empty()), "{query}\n{scrape}");

        // The labels that it groups by. Prometheus adds those of the target.
        let found: String = names.into_iter().map(series).collect();
        let groups = query.split(" by (").skip(1).filter_map(|rest| rest.split(')').next());
        for label in groups
            .flat_map(|group| group.split(", "))
            .filter(|label| !["namespace", "pod", "job"].contains(label))
        {
            assert!(found.contains(&format!("{label}=\"")), "{label} in {query}");
        }
    }
}
