//! Injection beside what a real cluster has: QoS classes, pod-level resources, other webhooks and meshes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use laminate_tests::*;

use crate::support::{Created, MUTATING, apply, dry_run, has_agent, items, labelled_pod, objects, only};
use crate::webhook::registered;

/// The injected pod, and what `inject` said.
fn injected(pod: &Value) -> (Value, String) {
    let output =
        laminate().args(["inject", "-f", "-", "--image=i"]).run_with_input(pod.to_string()).success();
    (objects(&output.stdout).remove(0), output.stderr)
}

fn quiet_pod() -> Value {
    let mut pod = labelled_pod("web", "true");
    pod["spec"]["automountServiceAccountToken"] = false.into();
    pod
}

#[test]
fn a_guaranteed_pod_is_told_of_the_resources_that_keep_its_class() {
    let namespace = cluster!().namespace();
    let _webhook = registered(&namespace, json!({}));
    let mut pod = quiet_pod();
    pod["spec"]["containers"][0]["resources"] =
        json!({"limits": {"cpu": 1, "memory": "1Gi"}, "requests": {"cpu": "1000m"}});
    let create = |pod: &Value| {
        let args = ["create", "--dry-run=server", "-o", "jsonpath={.status.qosClass}", "-f", "-"];
        let output = namespace.kubectl().args(args).run_with_input(pod.to_string()).success();
        (output.stdout, output.stderr)
    };
    let (by_command, said) = injected(&pod);
    assert_eq!(by_command["spec"]["initContainers"][0]["resources"]["limits"].get("cpu"), None);
    let (class, warned) = create(&pod);
    let advice = |text: &str| {
        text.split_once("laminate.dev/resources: \"").unwrap().1.split('"').next().unwrap().to_owned()
    };
    assert_eq!((&*class, advice(&warned)), ("Burstable", advice(&said)));

    pod["metadata"]["annotations"]["laminate.dev/resources"] = advice(&said).into();
    assert_eq!((create(&pod), injected(&pod).1), (("Guaranteed".to_owned(), String::new()), String::new()));
}

#[test]
fn a_pod_that_fills_its_pod_level_resources_is_admitted_with_them_and_its_class_unchanged() {
    let (namespace, plain) = (cluster!().namespace(), cluster!().namespace());
    let _webhook = registered(&namespace, json!({}));
    let (all, small) = (json!({"cpu": "1", "memory": "256Mi"}), json!({"cpu": "1", "memory": "64Mi"}));
    for (pods, apps) in [
        (json!({"requests": all, "limits": all}), json!({"requests": all})),
        (json!({"requests": all}), json!({"limits": all})),
        (json!({"limits": all}), json!({"requests": all})),
        (json!({"limits": small}), json!({})),
    ] {
        let mut pod = quiet_pod();
        (pod["spec"]["resources"], pod["spec"]["containers"][0]["resources"]) = (pods, apps);
        let outline = |pod: Value| (pod["spec"]["resources"].clone(), pod["status"]["qosClass"].clone());
        let before = outline(dry_run(&plain, pod.clone()).unwrap());
        let by_command = injected(&pod).0;
        assert_eq!(injected(&by_command).0, by_command);
        for after in [dry_run(&plain, by_command).unwrap(), dry_run(&namespace, pod).unwrap()] {
            assert!(has_agent(&after));
            assert_eq!(outline(after), before);
        }
    }

    let mut pod = quiet_pod();
    pod["spec"]["resources"] = json!({"requests": all});
    pod["spec"]["containers"][0]["resources"] = json!({"requests": all});
    pod["metadata"]["annotations"]["laminate.dev/resources"] = "requests: {memory: 32Mi}".into();
    assert!(dry_run(&namespace, pod).unwrap_err().contains("raise memory in spec.resources"));
}

/// Another webhook, which is called after Laminate's and makes this patch to every pod named `late`.
fn later_webhook(namespace: &Namespace, patch: Value) -> (Webhook, Created) {
    let server = Webhook::start(patch);
    let client = json!({"url": server.url(), "caBundle": BASE64_STANDARD.encode(server.ca())});
    let webhook = json!({
        "name": "later.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": client,
        "namespaceSelector": only(&[namespace]),
        "matchConditions": [{"name": "late", "expression": "object.metadata.name == 'late'"}],
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": MUTATING,
        "metadata": {"name": unique_name("zz")},
        "webhooks": [webhook],
    });
    (server, Created::new(namespace.cluster(), [configuration]))
}

#[test]
fn a_container_that_a_later_webhook_adds_gets_the_files() {
    let namespace = cluster!().namespace();
    let _webhook = registered(&namespace, json!({}));
    let add =
        json!([{"op": "add", "path": "/spec/containers/-", "value": {"name": "added", "image": BUSYBOX}}]);
    let _later = later_webhook(&namespace, add);
    let pod = eventually("the later webhook to be called", || {
        dry_run(&namespace, labelled_pod("late", "true"))
            .ok()
            .filter(|pod| items(&pod["spec"]["containers"]).len() == 2)
    });
    let files = |index: usize| {
        let mounts = items(&pod["spec"]["containers"][index]["volumeMounts"]).iter();
        mounts.filter(|mount| mount["name"] == "laminate-files").collect::<Vec<_>>()
    };
    assert_eq!((files(1).len(), files(1)), (1, files(0)));
}

#[test]
fn status_flags_a_pod_that_a_later_webhook_labels() {
    let namespace = cluster!().namespace();
    let _webhook = registered(&namespace, json!({}));
    let label = json!([{"op": "add", "path": "/metadata/labels", "value": {"laminate.dev/inject": "true"}}]);
    let _later = later_webhook(&namespace, label);
    let mut pod = labelled_pod("late", "true");
    (pod["metadata"]["labels"], pod["spec"]["schedulerName"]) = (json!({}), json!("none"));
    eventually("the label", || {
        dry_run(&namespace, pod.clone()).is_ok_and(|pod| pod["metadata"]["labels"].is_object())
    });
    assert!(!has_agent(&namespace.create(pod)));

    let mut status = namespace.cluster().laminate();
    let shown =
        status.args(["status", "-n", namespace.name(), "--request-timeout=90s"]).run().success().stdout;
    assert!(shown.contains("Invalid") && shown.contains("not added later"), "{shown}");
}

#[test]
fn the_commands_work_on_a_template_that_follows_a_mesh_proxy_and_has_no_user_yet() {
    let namespace = cluster!().namespace();
    let mut template = quiet_pod();
    template["metadata"]["annotations"]["laminate.dev/after"] = "istio-proxy".into();
    template["metadata"]["annotations"]["laminate.dev/reload-signal"] = "HUP:sh".into();
    let mut workload = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web", "namespace": namespace.name()},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": template["metadata"]["labels"]},
            "template": {"metadata": template["metadata"], "spec": template["spec"]},
        },
    });
    workload["spec"]["template"]["metadata"]["annotations"]["laminate.dev/secrets"] = "all".into();
    let base =
        |text: &str| layer("base", "web").namespace(namespace.name()).file("app.yaml", text).to_string();
    let manifests = format!("---\n{workload}\n---\n{}", base("a: 1"));
    apply(&namespace, &manifests);

    let out = temp_dir();
    let live = format!("-n {0} --source-namespace {0} --request-timeout 90s", namespace.name());
    for (words, input, wanted) in [
        ("rbac -f -".to_owned(), &manifests, "kind: Role"),
        ("check -f -".to_owned(), &manifests, "1 warning"),
        (format!("render -f - --out {}", out.path().display()), &manifests, "app.yaml"),
        (format!("status --workload deployment/web {live}"), &manifests, "configmap/base"),
        (format!("diff -f - {live}"), &base("a: 2"), "Deployment"),
    ] {
        let output = namespace.cluster().laminate().args(words.split(' ')).run_with_input(input).success();
        assert!(output.stdout.contains(wanted), "{output:?}");
    }
}
