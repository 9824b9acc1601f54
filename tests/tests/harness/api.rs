//! Objects, namespaces, accounts, the audit log and private clusters.

use laminate_tests::*;

#[test]
fn a_watch_sees_an_object_created_replaced_patched_and_deleted() {
    let ns = cluster!().namespace();
    let mut watch = ns.watch("Secret", "laminate.dev/stack=web");
    for text in ["one", "two"] {
        ns.put(secret_layer("policy", "web").file("a", text));
    }
    ns.patch("Secret", "policy", json!({"stringData": {"a": "three"}}));
    assert_eq!(data(&ns.list("Secret")[0], "a").unwrap(), "three");
    assert_eq!(ns.try_create(secret("policy")).status, 409);
    ns.delete("Secret", "policy");

    for (change, text) in [("ADDED", "one"), ("MODIFIED", "two"), ("MODIFIED", "three"), ("DELETED", "three")]
    {
        let event = watch.event();
        assert_eq!((&event["type"], data(&event["object"], "a")), (&json!(change), Some(text.into())));
    }
    assert_eq!(ns.get("Secret", "policy"), None);
}

#[test]
fn a_dropped_namespace_goes_away() {
    let cluster = cluster!();
    let name = cluster.namespace().name().to_owned();
    eventually("the namespace to go", || cluster.get("Namespace", &name).is_none());
}

#[test]
fn an_account_may_do_only_what_it_is_granted_and_the_audit_log_has_every_attempt() {
    let ns = cluster!().namespace();
    let account = ns.account("writer");
    let create = |name| account.api().try_create(config_map(name)).status;
    assert_eq!(create("early"), 403);

    let later = account.audit().starting_now();
    account.grant(&[rule("create", "configmaps")]);
    assert_eq!(create("granted"), 201);
    account.revoke();
    assert_eq!(create("late"), 403);

    let writes = later.writes().resource("configmaps").namespace(ns.name()).entries();
    assert_eq!(writes.iter().map(|entry| entry.status).collect::<Vec<_>>(), [Some(201), Some(403)]);
    assert_eq!(writes[0].name, "granted");
    assert_eq!((account.audit().count(), account.audit().verb("delete").count()), (3, 0));
}

#[test]
fn a_swapped_token_voids_the_old_one() {
    let ns = cluster!().namespace();
    let account = ns.account("reader");
    account.grant(&[rule("list", "configmaps")]);
    let old = account.api();
    account.swap_token();
    eventually_eq("a refusal", 401, || old.request("GET", &ns.path("ConfigMap", ""), None).status);
    let mut kubectl = ns.kubectl();
    kubectl.env("KUBECONFIG", account.kubeconfig()).args(["get", "configmaps"]).run().success();
}

#[test]
fn a_private_cluster_keeps_its_objects_but_not_their_history_across_compaction_and_a_restart() {
    let shared = cluster!();
    let private = PrivateCluster::start();
    let ns = private.namespace();
    assert_eq!(shared.get("Namespace", ns.name()), None);
    let first = ns.put(config_map("kept").file("a", "1"));
    ns.put(config_map("kept").file("a", "2"));

    private.compact();
    private.stop_api();
    assert!(ns.try_request("GET", "/version", None).is_err());
    private.start_api();

    assert_eq!(data(&ns.get("ConfigMap", "kept").unwrap(), "a").unwrap(), "2");
    let version = first["metadata"]["resourceVersion"].as_str().unwrap();
    let history =
        format!("{}?resourceVersion={version}&resourceVersionMatch=Exact", ns.path("ConfigMap", ""));
    assert_eq!(ns.request("GET", &history, None).status, 410);
}
