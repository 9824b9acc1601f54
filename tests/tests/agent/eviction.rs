//! A critical change replaces pods, and only when that is safe.

use std::collections::BTreeSet;

use laminate_tests::*;

use crate::pods::pod_with_agent;
use crate::rig::*;

fn budget(name: &str) -> Value {
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
}

#[test]
fn pods_are_replaced_one_at_a_time_under_exactly_one_budget_and_with_clean_layers() {
    let rig = Rig::new(node!());
    rig.account.grant(&[rule("list", "poddisruptionbudgets.policy"), rule("create", "pods/eviction")]);
    rig.ns.create(base("proxy: a\n"));
    let rules = r#"--on-change={critical: {match: ["app.yaml:proxy"], evict: true}}"#;
    let pod = pod_with_agent(&rig.ns, "exec sleep 600", &[rules]);
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod["spec"]});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": template});
    rig.ns.create(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}),
    );
    let old = rig.ns.ready_pods("app=web", 3);
    let evictions = || rig.account.audit().resource("pods/eviction").entries();

    rig.ns.put(base("proxy: b\n"));
    for pod in &old {
        assert!(
            pod.wait_for_problem("eviction-held")["message"]
                .as_str()
                .unwrap()
                .contains("no PodDisruptionBudget")
        );
    }

    rig.ns.create(layer("bad", "web").weight("x"));
    old.iter().for_each(|pod| pod.wait_for_phase("Invalid"));
    rig.ns.create(budget("first"));
    // Longer than the agents' wait, which has had little time to grow.
    throughout(std::time::Duration::from_secs(5), "no eviction", || evictions().is_empty());

    rig.ns.create(budget("second"));
    rig.ns.put(layer("bad", "web"));
    for pod in &old {
        pod.wait_for_status("two budgets", |status| status["problems"].to_string().contains("first, second"));
    }
    assert!(evictions().is_empty());

    let old: BTreeSet<String> = old.iter().map(|pod| pod.name().to_owned()).collect();
    rig.ns.delete("PodDisruptionBudget", "second");
    eventually_within(DEADLINE * 2, "three new pods", || {
        let pods = rig.ns.select("Pod", "app=web");
        let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        let serves = |pod: &&Value| {
            let conditions = pod["status"]["conditions"].as_array();
            pod["metadata"]["deletionTimestamp"].is_null()
                && conditions.is_some_and(|all| all.iter().any(is_ready))
        };
        let serving: Vec<&str> =
            pods.iter().filter(serves).map(|pod| pod["metadata"]["name"].as_str().unwrap()).collect();
        assert!(serving.len() >= 2, "only {serving:?} serve");
        serving.iter().filter(|name| !old.contains(**name)).count() == 3
    });
    let evicted =
        evictions().into_iter().filter(|eviction| eviction.status == Some(201)).map(|eviction| eviction.name);
    assert_eq!(evicted.collect::<BTreeSet<String>>(), old);
}

#[test]
fn the_budget_and_the_events_are_in_the_pods_namespace_and_not_that_of_the_layers() {
    let (rig, layers) = (Rig::without_role(cluster!()), cluster!().namespace());
    rig.account.grant(&[rule("list", "poddisruptionbudgets.policy"), rule("create", "events")]);
    rig.account.grant_in(layers.name(), &[rule("list,watch", "configmaps,secrets")]);
    layers.create(base("a: 1"));
    ["first", "second"].into_iter().for_each(|name| drop(rig.ns.create(budget(name))));
    replace_file(rig.dir.path().join("labels"), "app=\"web\"\n");
    let mut command = rig.account.laminate();
    command.args(["agent", "--stack=web", "--out=out", "--listen=127.0.0.1:0", "-n", layers.name()]);
    command.args([
        "--pod-name=web",
        "--pod-uid=1",
        "--pod-labels=labels",
        "--on-change={medium: {evict: true}}",
    ]);
    let agent = command.current_dir(&rig.dir).start();
    agent.wait_for_phase("Ready");
    layers.put(base("a: 2"));
    let is_held = |event: &Value| {
        event["reason"] == "EvictionHeld" && event["message"].to_string().contains("first, second")
    };
    eventually("the Event", || rig.ns.list("Event").iter().any(is_held));
}
