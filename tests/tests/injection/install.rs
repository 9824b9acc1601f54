//! From nothing to a pod that reads the merge: by the plain manifests, and by Helm.

use laminate_tests::{Namespace, Pod, Run, Value, eventually, eventually_eq, json, node, unique_name};

use crate::support::{
    Created, Release, apply, deployed, inject, objects, quickstart, rbac, wait_for_injection,
};

fn merged(level: &str, tls: &str) -> Value {
    json!({"server": {"port": 8080, "workers": 8}, "log": {"level": level}, "tls": {"min_version": tls}})
}

#[track_caller]
fn wait_for_file(web: &Pod, wanted: Value) {
    let read = || objects(&web.read("web", "/etc/laminate/app.yaml").unwrap_or_default());
    eventually_eq("the app to read the merge", [wanted], read);
}

fn set_policy(platform: &Namespace, policy: &str) {
    platform.patch("Secret", "web-policy", json!({"stringData": {"app.yaml": policy}}));
}

#[track_caller]
fn assert_undisturbed(shop: &Namespace, web: &Pod) {
    assert_eq!(shop.pods("app=web").iter().map(Pod::name).collect::<Vec<_>>(), [web.name()]);
    assert!(web.is_ready());
    for container in ["web", "laminate"] {
        assert_eq!(web.container_status(container)["restartCount"], 0, "{container}");
    }
}

#[test]
fn the_app_starts_once_its_file_exists_and_sees_the_policy_changed_and_withdrawn() {
    let cluster = node!();
    let (platform, shop, image) = (cluster.namespace(), cluster.namespace(), cluster.laminate_image());
    let audit = cluster.audit().user(&format!("system:serviceaccount:{}:web", shop.name()));

    // Other tests share the cluster, so the publisher gets names of its own, and a short grace.
    let instance = unique_name("laminate");
    let publisher = deployed("manifests/publisher/generated.yaml")
        .replace("platform", platform.name())
        .replace("laminate-publisher", &format!("{instance}-publisher"))
        .replace("--instance=laminate", &format!("--instance={instance}"))
        .replace("--grace=30s", "--grace=1s")
        .replace(concat!("registry.invalid/laminate:", env!("CARGO_PKG_VERSION")), &image);
    let _publisher = Created::new(cluster, objects(&publisher));

    let example = quickstart(&platform, &shop);
    let is_layer = |object: &Value| object["metadata"]["labels"]["laminate.dev/stack"].is_string();
    let (layers, app): (Vec<Value>, Vec<Value>) =
        objects(&inject(&example, &image)).into_iter().partition(is_layer);
    apply(&shop, &rbac(&example, &[]));
    app.into_iter().for_each(|object| drop(shop.create(object)));

    let web = eventually("the pod", || shop.pods("app=web").pop());
    eventually("the agent to say what it waits for", || {
        web.logs("laminate").contains("has no layer for this pod")
    });
    eventually("the app to be held back", || web.container_status("web")["state"]["waiting"].is_object());

    layers.into_iter().for_each(|object| drop(shop.create(object)));
    web.wait_until_ready();
    wait_for_file(&web, merged("warn", "1.3"));
    set_policy(&platform, "log: {level: error}");
    wait_for_file(&web, merged("error", "1.2"));
    platform.delete("Secret", "web-policy");
    wait_for_file(&web, merged("debug", "1.2"));

    assert_undisturbed(&shop, &web);
    let requests = audit.entries();
    assert!(
        !requests.is_empty() && requests.iter().all(|request| request.namespace == shop.name()),
        "{requests:#?}"
    );
}

#[test]
fn one_helm_install_serves_a_labelled_deployment_and_neither_upgrade_nor_uninstall_disturbs_it() {
    let cluster = node!();
    let (platform, shop) = (cluster.namespace(), cluster.namespace());
    let values = json!({
        "webhook": {"enabled": true, "replicas": 1},
        "guard": {"enabled": true},
        "workloads": {"namespaces": [shop.name()]},
    });
    let release = Release::install(&platform, &[&shop], values);
    wait_for_injection(&shop);
    apply(&shop, &quickstart(&platform, &shop));
    let web = shop.ready_pods("app=web", 1).remove(0);
    wait_for_file(&web, merged("warn", "1.3"));

    let certificates =
        || platform.get("Secret", &format!("{}-webhook", release.name)).unwrap()["data"].take();
    let (replica, certificate) = (shop.get("Secret", "web-policy"), certificates());
    release.upgrade("logging.format=json");
    assert_eq!((shop.get("Secret", "web-policy"), certificates()), (replica, certificate));
    wait_for_injection(&shop);
    set_policy(&platform, "log: {level: error}");
    wait_for_file(&web, merged("error", "1.2"));
    assert_undisturbed(&shop, &web);

    let instance = format!("laminate.dev/publisher={}", release.name);
    drop(release);
    eventually("Laminate's pods to go", || platform.list("Pod").is_empty());
    wait_for_file(&web, merged("error", "1.2"));
    assert_undisturbed(&shop, &web);

    let remove = ["delete", "configmaps,secrets", "--all-namespaces", "--selector", &instance];
    assert!(cluster.kubectl().args(remove).run().success().stdout.contains("web-policy"));
}
