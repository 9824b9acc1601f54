//! From nothing to a pod that reads the merge: by the plain manifests, and by Helm.

use laminate_tests::{
    AuditEntry, Namespace, Pod, Run, Value, eventually, eventually_eq, json, layer, node, unique_name,
};

use crate::support::{
    Created, Release, apply, deployed, dry_run, inject_granted, may_read, objects, quickstart,
    wait_for_injection,
};

pub fn merged(level: &str, tls: &str) -> Value {
    json!({"server": {"port": 8080, "workers": 8}, "log": {"level": level}, "tls": {"min_version": tls}})
}

#[track_caller]
pub fn wait_for_file(web: &Pod, wanted: Value) {
    let read = || objects(&web.read("web", "/etc/laminate/app.yaml").unwrap_or_default());
    eventually_eq("the app to read the merge", [wanted], read);
}

pub fn set_policy(platform: &Namespace, policy: &str) {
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
        .replace(
            "- --grants",
            &format!(
                "- --grants\n            - --grants-selector=kubernetes.io/metadata.name={}",
                shop.name()
            ),
        )
        .replace(concat!("registry.invalid/laminate:", env!("CARGO_PKG_VERSION")), &image);
    let _publisher = Created::new(cluster, objects(&publisher));

    let example = quickstart(&platform, &shop);
    let is_layer = |object: &Value| object["metadata"]["labels"]["laminate.dev/stack"].is_string();
    let (layers, app): (Vec<Value>, Vec<Value>) =
        objects(&inject_granted(&example, &image)).into_iter().partition(is_layer);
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
    let is_local =
        |request: &AuditEntry| request.namespace == shop.name() || request.resource == "selfsubjectreviews";
    assert!(!requests.is_empty() && requests.iter().all(is_local), "{requests:#?}");
}

#[test]
fn one_helm_install_serves_a_labelled_deployment_and_neither_upgrade_nor_uninstall_disturbs_it() {
    let cluster = node!();
    let (platform, shop) = (cluster.namespace(), cluster.namespace());
    let release = Release::install(&platform, &[&shop], json!({"webhook": {"replicas": 1}}));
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

/// The agents of the last release have no `--granted`, and its chart had the guard off and gave a listed namespace all Secrets.
#[test]
fn the_upgrade_steps_lead_from_a_wide_role_to_grants_and_the_app_follows_throughout() {
    let cluster = node!();
    let (platform, shop) = (cluster.namespace(), cluster.namespace());
    let values = json!({
        "publisher": {"replicas": 1, "grants": false},
        "webhook": {"replicas": 1},
        "guard": {"enabled": false},
        "workloads": {"namespaces": [{"name": shop.name(), "secrets": "all"}]},
    });
    let release = Release::install(&platform, &[&shop], values);
    wait_for_injection(&shop);
    apply(&shop, &quickstart(&platform, &shop));
    shop.create(layer("local", "web").weight(-5).file("local.txt", "kept"));
    let old = shop.ready_pods("app=web", 1).remove(0);

    let defaults = "publisher.grants=true,guard.enabled=true";
    release.upgrade(defaults);
    set_policy(&platform, "log: {level: error}");
    wait_for_file(&old, merged("error", "1.2"));
    assert_undisturbed(&shop, &old);
    eventually("the guard", || dry_run(&shop, layer("other", "web").weight(-5)).is_err());
    assert_eq!(old.read("web", "/etc/laminate/local.txt").as_deref(), Some("kept"));
    shop.put(layer("local", "web").weight(0).file("local.txt", "moved"));

    eventually("the old webhook to go", || {
        platform.select("Pod", "app.kubernetes.io/component=webhook").len() == 1
    });
    shop.delete("Pod", old.name());
    let new = shop.ready_pods("app=web", 1).remove(0);
    release.upgrade(&format!("{defaults},workloads.namespaces=null"));
    eventually("the wide Role to go", || !may_read(&shop, "web", "unrelated"));
    set_policy(&platform, "log: {level: info}");
    wait_for_file(&new, merged("info", "1.2"));
    assert_eq!(new.read("web", "/etc/laminate/local.txt").as_deref(), Some("moved"));
}
