//! The Prometheus and nginx examples, with the real programs.

use std::thread;

use laminate_tests::http::Client;
use laminate_tests::{Identity, Namespace, Pod, eventually, eventually_eq, json, layer, node, secret};

use crate::support::{Release, apply, example, inject_granted, items, objects, restrict, text};

/// Installs the publisher in Roles-only mode, and the example by `laminate inject`.
pub fn deploy<'a>(platform: &'a Namespace, tenant: &Namespace, example: &str) -> Release<'a> {
    restrict(tenant);
    let release = Release::install(
        platform,
        &[],
        json!({"publisher": {"replicas": 1, "targetNamespaces": [tenant.name()]}}),
    );
    apply(tenant, &inject_granted(example, &platform.cluster().laminate_image()));
    release
}

/// The configuration that Prometheus says it runs with.
pub fn running(prometheus: &Pod) -> (Vec<String>, String) {
    let answer = prometheus.get(9090, "/api/v1/status/config").unwrap().json();
    let config = objects(text(&answer["data"]["yaml"])).remove(0);
    let jobs = items(&config["scrape_configs"]).iter().map(|job| text(&job["job_name"]).to_owned());
    (jobs.collect(), text(&config["global"]["scrape_interval"]).to_owned())
}

#[test]
fn prometheus_runs_the_merged_jobs_and_follows_changes_with_no_restart() {
    let cluster = node!();
    let (platform, monitoring, image) =
        (cluster.namespace(), cluster.namespace(), cluster.image_of("prometheus"));
    let names = [
        ("platform", platform.name()),
        ("monitoring", monitoring.name()),
        ("prom/prometheus:v2.53.0", &image),
    ];
    let _release = deploy(&platform, &monitoring, &example("prometheus", &names));
    let prometheus = monitoring.ready_pods("app=prometheus", 1).remove(0);
    let wanted =
        |jobs: &str, interval: &str| (jobs.split(' ').map(str::to_owned).collect(), interval.to_owned());
    assert_eq!(running(&prometheus), wanted("prometheus checkout search", "30s"));

    monitoring.put(
        layer("scrape-search", "prometheus")
            .weight(10)
            .file("prometheus.yml", "scrape_configs: [{job_name: index}]"),
    );
    platform.patch(
        "Secret",
        "prometheus-policy",
        json!({"stringData": {"prometheus.yml": "global: {scrape_interval: 45s}"}}),
    );
    eventually_eq("the reload", wanted("prometheus checkout index", "45s"), || running(&prometheus));
    assert_eq!(prometheus.container_status("prometheus")["restartCount"], 0);
}

#[test]
fn nginx_serves_the_rotated_certificate_with_no_failed_request() {
    let cluster = node!();
    let (platform, edge, image) = (cluster.namespace(), cluster.namespace(), cluster.image_of("nginx"));
    let (old, new) = (Identity::new(&["shop.example"]), Identity::new(&["shop.example"]));
    let tls = secret("edge-tls").field("type", "kubernetes.io/tls");
    platform.create(tls.file("tls.crt", &old.certificate).file("tls.key", &old.key));
    let names = [("platform", platform.name()), ("edge", edge.name()), ("nginx:1.28", &image)];
    let _release = deploy(&platform, &edge, &example("nginx", &names));
    let nginx = edge.ready_pods("app=nginx", 1).remove(0);
    let address = nginx.address(8443);
    // A new connection each time, so that each request has a handshake.
    let get = |ca: &str| Client::tls(address, "shop.example", ca).get("/").map(|response| response.text());
    assert!(get(&old.ca).is_ok() && get(&new.ca).is_err());

    let either = format!("{}{}", old.ca, new.ca);
    thread::scope(|scope| {
        let rotation = scope.spawn(|| {
            platform.patch(
                "Secret",
                "edge-tls",
                json!({"stringData": {"tls.crt": new.certificate, "tls.key": new.key}}),
            );
            eventually("the new certificate alone to be served", || {
                get(&new.ca).is_ok() && get(&old.ca).is_err()
            });
        });
        while !rotation.is_finished() {
            assert_eq!(get(&either).unwrap(), "hello\n");
        }
    });
    assert_eq!(nginx.container_status("nginx")["restartCount"], 0);
}
