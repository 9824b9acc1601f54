//! The chart's webhook in pods of its own, through renewal, replacement and absence.

use std::collections::BTreeSet;

use laminate_tests::http::Client;
use laminate_tests::{DEADLINE, Pod, Run, busybox_pod, eventually, eventually_within, json, layer, node};

use crate::support::{
    MUTATING, Release, ca_bundle, deployed, dry_run, has_agent, inject, labelled_pod, objects,
    pod_with_secrets, wait_for_injection,
};

const WEBHOOK: &str = "app.kubernetes.io/component=webhook";

#[test]
fn two_replicas_rotate_their_certificate_and_are_replaced_with_no_failed_admission() {
    let cluster = node!();
    let (platform, shop) = (cluster.namespace(), cluster.namespace());
    let webhook = json!({"enabled": true, "certificate": {"duration": "60s", "renewBefore": "30s"}});
    let release =
        Release::install(&platform, &[&shop], json!({"publisher": {"enabled": false}, "webhook": webhook}));
    let name = format!("{}-webhook", release.name);
    let host = format!("{name}.{}.svc", platform.name());
    let replicas = platform.ready_pods(WEBHOOK, 2);
    wait_for_injection(&shop);
    let admit = || assert!(has_agent(&dry_run(&shop, labelled_pod("web", "true")).unwrap()));

    let first = ca_bundle(cluster, MUTATING, &name);
    let first = first.split_inclusive("-----END CERTIFICATE-----").next().unwrap().to_owned();
    eventually_within(2 * DEADLINE, "the first CA to expire and be dropped", || {
        admit();
        // The API server keeps its connections, so each replica's handshake is tried as well.
        let bundle = ca_bundle(cluster, MUTATING, &name);
        for replica in &replicas {
            Client::tls(replica.address(9757), &host, &bundle).get("/").unwrap();
        }
        !bundle.contains(&first)
    });
    assert!(replicas.iter().all(|replica| replica.container_status("webhook")["restartCount"] == 0));

    let old: BTreeSet<&str> = replicas.iter().map(Pod::name).collect();
    platform.kubectl().args(["rollout", "restart", "deployment", &name]).run().success();
    eventually("both replicas to be replaced", || {
        admit();
        old.iter().all(|name| platform.get("Pod", name).is_none())
    });
}

#[test]
fn while_the_webhook_is_down_only_a_pod_that_still_needs_it_is_refused() {
    let cluster = node!();
    let (platform, shop, image) = (cluster.namespace(), cluster.namespace(), cluster.laminate_image());
    let values = json!({"publisher": {"enabled": false}, "webhook": {"enabled": true, "replicas": 0}});
    let release = Release::install(&platform, &[&shop], values);
    let asking = labelled_pod("asking", "sleep 9999");
    let refusal = eventually("a labelled pod to be refused", || dry_run(&shop, asking.clone()).err());
    assert!(refusal.contains("inject.laminate.dev"), "{refusal}");

    let _account = shop.account("web");
    objects(&deployed("snippet/role.yaml")).into_iter().for_each(|object| drop(shop.create(object)));
    shop.create(layer("base", "web").file("app.yaml", "a: 1\n"));
    let mut injected = pod_with_secrets("injected", "none", "sleep 9999");
    injected["spec"]["serviceAccountName"] = "web".into();
    let mut pasted = busybox_pod("pasted", "");
    pasted["spec"] = objects(&deployed("snippet/pod.yaml"))[0]["spec"].clone();
    pasted["spec"]["containers"][0]["image"] = injected["spec"]["containers"][0]["image"].clone();
    pasted["spec"]["initContainers"][0]["image"] = image.as_str().into();
    // As role.yaml says to, since there is no publisher.
    let pasted = objects(&pasted.to_string().replace("--granted", "--secrets=none")).remove(0);

    let pods = [
        busybox_pod("unlabelled", "sleep 9999"),
        objects(&inject(&injected.to_string(), &image)).remove(0),
        pasted,
    ];
    pods.into_iter().for_each(|pod| drop(shop.create(pod)));
    ["unlabelled", "injected", "pasted"].into_iter().for_each(|name| shop.pod(name).wait_until_ready());
    assert_eq!(shop.pod("pasted").read("web", "/etc/laminate/app.yaml").as_deref(), Some("a: 1\n"));

    // Its own pod is created while no replica answers.
    platform.patch("Deployment", &format!("{}-webhook", release.name), json!({"spec": {"replicas": 1}}));
    wait_for_injection(&shop);
}
