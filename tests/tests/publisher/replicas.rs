//! What a replica carries, and which source it comes from.

use laminate_model::{Phase, Reason};
use laminate_tests::*;

use crate::site::*;

#[test]
fn a_replica_carries_the_data_and_the_layer_settings_and_nothing_else() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    let owner = site.source.create(config_map("owner"));
    let bytes: Vec<u8> = (0..=255).collect();
    let mut source = Value::from(
        (site.config_map("x", "1").binary("bytes", bytes).binary("ascii", "abc").file("empty", ""))
            .stack("web")
            .weight(-5)
            .setting("dir", "etc")
            .label("argocd.argoproj.io/instance", "platform")
            .label("kustomize.toolkit.fluxcd.io/name", "platform")
            .label("app.kubernetes.io/managed-by", "Helm")
            .annotation("argocd.argoproj.io/tracking-id", "platform:/ConfigMap:x")
            .annotation("meta.helm.sh/release-name", "platform")
            .annotation("kubectl.kubernetes.io/last-applied-configuration", "{}")
            .field("immutable", true),
    );
    source["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}]);
    let source = site.source.create(source);
    let publisher = site.start(&["--label", "team=platform"]);

    let replica = arrives(&target, "ConfigMap", "x", "1");
    assert_eq!((&replica["data"], &replica["binaryData"]), (&source["data"], &source["binaryData"]));
    let labels =
        json!({"laminate.dev/stack": "web", "laminate.dev/publisher": site.instance, "team": "platform"});
    assert_eq!(replica["metadata"]["labels"], labels);
    let annotations = json!({
        "laminate.dev/weight": "-5",
        "laminate.dev/dir": "etc",
        "laminate.dev/source": format!("{}/x", site.source.name()),
        "laminate.dev/source-version": source["metadata"]["resourceVersion"],
    });
    assert_eq!(replica["metadata"]["annotations"], annotations);
    assert!(replica["immutable"].is_null() && replica["metadata"]["ownerReferences"].is_null());

    assert_eq!(json!(publisher.ready("x", 1).weight), -5);
    assert_eq!(site.event("x", "Published"), "1 of 1 replicas are current");
    let (metrics, labels) = (
        publisher.get("/metrics").text(),
        format!("kind=\"ConfigMap\",source=\"{}/x\",replica=\"x\"", site.source.name()),
    );
    for line in [
        "laminate_publisher_leader 1".to_owned(),
        "laminate_publisher_writes_total{verb=\"create\",result=\"ok\"} 1".to_owned(),
        format!("laminate_publisher_publication_phase{{{labels},phase=\"Ready\"}} 1"),
        format!("laminate_publisher_targets{{{labels},state=\"ready\"}} 1"),
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line} is not in\n{metrics}");
    }
}

#[test]
fn one_key_of_a_tls_secret_makes_an_opaque_replica() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    let tls = |name| {
        let keys = secret(name).file("ca.crt", "ca").file("tls.crt", "crt").file("tls.key", "key");
        keys.field("type", "kubernetes.io/tls").publish(target.name())
    };
    site.source.create(tls("part").setting("keys", "ca.crt"));
    let source = site.source.create(tls("whole"));
    let publisher = site.start(&[]);
    publisher.ready("part", 1);
    publisher.ready("whole", 1);
    let [part, whole] = ["part", "whole"].map(|name| target.get("Secret", name).unwrap());
    assert_eq!((&part["type"], &part["data"]), (&json!("Opaque"), &json!({"ca.crt": "Y2E="})));
    assert_eq!((&whole["type"], &whole["data"]), (&source["type"], &source["data"]));
}

#[test]
fn tokens_of_the_cluster_are_refused_with_the_reason() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    let publisher = site.start(&[]);
    for (name, r#type) in
        [("account", "kubernetes.io/service-account-token"), ("bootstrap", "bootstrap.kubernetes.io/token")]
    {
        let token = site.secret(name, "1").field("type", r#type).setting("keys", "k");
        site.source.create(token.annotation("kubernetes.io/service-account.name", "default"));
        assert_eq!(publisher.phase(name, Phase::Invalid).problems[0].reason, Reason::Refused);
        assert!(site.event(name, "Refused").contains(r#type));
    }
    assert!(target.list("Secret").is_empty());
}

#[test]
fn a_canary_takes_over_in_place_and_a_tie_changes_nothing() {
    let site = Site::new(cluster!());
    let (early, late) = (site.target("early"), site.target("late"));
    let publisher = site.start(&[]);
    site.source.create(site.config_map("x", "stable").weight(10));
    let (first, other) =
        (arrives(&early, "ConfigMap", "x", "stable"), arrives(&late, "ConfigMap", "x", "stable"));
    let audit = site.account.audit().starting_now();
    let canary =
        |weight| site.config_map("canary", "canary").publish(early.name()).setting("as", "x").weight(weight);

    site.source.put(canary(5));
    let taken = arrives(&early, "ConfigMap", "x", "canary");
    assert_eq!(taken["metadata"]["uid"], first["metadata"]["uid"]);
    assert_eq!(publisher.ready("x", 1).overridden, 1);

    site.source.put(canary(10));
    for name in ["x", "canary"] {
        assert_eq!(publisher.phase(name, Phase::Conflict).failing[0].namespace, early.name());
        assert!(site.event(name, "Conflict").contains("/canary (weight 10)"));
    }
    stays(&early, &taken);

    site.source.delete("ConfigMap", "canary");
    assert_eq!(arrives(&early, "ConfigMap", "x", "stable")["metadata"]["uid"], first["metadata"]["uid"]);
    assert_eq!(late.get("ConfigMap", "x"), Some(other));
    assert_eq!(site.writes(&audit).len(), 2);
}

#[test]
fn a_layer_with_a_syntax_error_is_held_back_and_its_values_appear_nowhere() {
    let site = Site::new(cluster!());
    let target = site.target("a");
    let publisher = site.start(&["--log-level=trace"]);
    let policy = |version, yaml| site.secret("x", version).stack("web").file("app.yaml", yaml);
    site.source.put(policy("1", "password: hunter2\n"));
    let replica = arrives(&target, "Secret", "x", "1");

    site.source.put(policy("2", "a: 1\npassword: \"hunter2\n"));
    assert_eq!(publisher.phase("x", Phase::Invalid).problems[0].reason, Reason::Syntax);
    assert!(site.event("x", "Syntax").contains("key app.yaml, line "));
    stays(&target, &replica);
    let pages = ["/status", "/metrics"].map(|path| publisher.get(path).text()).concat();
    let told = format!("{pages}{}{:?}{}", publisher.logs(), site.source.list("Event"), replica["metadata"]);
    let encoded = replica["data"]["app.yaml"].as_str().unwrap();
    assert!(!told.contains("hunter2") && !told.contains(encoded), "{told}");

    site.source.put(policy("3", "password: hunter3\n"));
    arrives(&target, "Secret", "x", "3");
}
