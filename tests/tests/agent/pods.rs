//! The agent as a sidecar in real pods.

use laminate_tests::*;

use crate::rig::*;

/// A pod in which an app runs `script` behind an agent with these further arguments, both as one user.
pub fn pod_with_agent(ns: &Namespace, script: &str, args: &[&str]) -> Value {
    let field =
        |name: &str, path: &str| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let mount = |name: &str| json!({"name": name, "mountPath": format!("/{name}")});
    let memory = |name: &str| json!({"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}});
    let labels = json!({"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]});
    let files = json!({"name": "volume", "mountPath": "/out", "subPath": "out"});
    let fixed = [
        "agent",
        "--stack=web",
        "--out=/volume/out",
        "--mount-path=/out",
        "--state-dir=/state",
        "--pod-labels=/pod/labels",
    ];
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "web", "labels": {"app": "web"}},
        "spec": {
            "serviceAccountName": "app",
            "terminationGracePeriodSeconds": 1,
            "shareProcessNamespace": true,
            "securityContext": {"runAsUser": 1000, "runAsGroup": 1000},
            "initContainers": [{
                "name": "laminate",
                "image": ns.cluster().laminate_image(),
                "restartPolicy": "Always",
                "args": ([&fixed, args].concat()),
                "env": [field("LAMINATE_POD_NAME", "metadata.name"), field("LAMINATE_POD_UID", "metadata.uid")],
                "startupProbe": {"httpGet": {"path": "/readyz", "port": 9754}, "periodSeconds": 1, "failureThreshold": 999},
                "volumeMounts": (["volume", "state", "pod"].map(mount)),
            }],
            "containers": [{"name": "app", "image": BUSYBOX, "command": ["sh", "-c", script], "volumeMounts": [files]}],
            "volumes": [memory("volume"), memory("state"), {"name": "pod", "downwardAPI": labels}],
        },
    })
}

#[test]
fn a_relabel_is_followed_the_app_is_signalled_and_trouble_becomes_an_event() {
    let rig = Rig::new(node!());
    rig.account.grant(&[rule("create", "events")]);
    rig.ns.create(base("track: stable\n"));
    rig.ns.create(
        layer("canary", "web").weight(1).setting("pods", "canary").file("app.yaml", "track: canary\n"),
    );
    let script = "trap 'cat /out/app.yaml' HUP; while :; do sleep 1; done";
    let pod = rig.ns.run_pod(pod_with_agent(&rig.ns, script, &["--reload-signal=HUP:sh"]));

    rig.ns.patch("Pod", "web", json!({"metadata": {"labels": {"canary": "yes"}}}));
    eventually_eq("the reload", "track: canary\n", || pod.logs("app"));

    rig.ns.put(base("track: [\n"));
    let event =
        eventually("an Event", || rig.ns.list("Event").into_iter().find(|event| event["reason"] == "Syntax"));
    assert_eq!(event["involvedObject"]["uid"], pod.object()["metadata"]["uid"]);
}

#[test]
fn an_app_of_another_user_reads_through_the_pods_group_and_a_tighter_mode_is_warned_of() {
    let rig = Rig::new(node!());
    rig.ns.create(policy("a: 1\n").setting("mode", "0640").setting("dir", "conf"));
    let mut spec = pod_with_agent(&rig.ns, "cat /out/conf/app.yaml; exec sleep 600", &[]);
    spec["spec"]["securityContext"] = json!({"fsGroup": 2000});
    spec["spec"]["containers"][0]["securityContext"] = json!({"runAsUser": 1000, "runAsGroup": 1000});
    let pod = rig.ns.run_pod(spec);
    eventually_eq("the app to read it", "a: 1\n", || pod.logs("app"));
    assert_eq!(pod.status()["problems"], json!([]));

    rig.ns.put(policy("a: 1\n").setting("mode", "0600").setting("dir", "conf"));
    assert_eq!(pod.wait_for_problem("shut-out")["file"], "conf/app.yaml");
}

#[test]
fn an_app_with_the_agents_uid_cannot_read_its_token() {
    let rig = Rig::new(node!());
    rig.ns.create(base("a: 1\n"));
    let pod = rig.ns.run_pod(pod_with_agent(&rig.ns, "exec tail -f /dev/null", &[]));
    let token_of = |process: &str| {
        let token = "root/var/run/secrets/kubernetes.io/serviceaccount/token";
        pod.exec("app", &["sh", "-c", &format!("cd /proc/$(pidof {process}) && wc -c {token} environ")])
    };
    // The same way into an ordinary process is open.
    token_of("tail").success();
    let refused = token_of("laminate");
    assert_eq!(refused.stderr.matches("Permission denied").count(), 2, "{}", refused.stderr);
}

#[test]
fn the_pod_is_ready_again_after_the_agent_restarts_with_the_api_server_away() {
    let cluster = node!();
    let rig = Rig { proxy: Proxy::start_on(cluster, cluster.node_address()), ..Rig::new(cluster) };
    rig.ns.create(base("a: 1\n"));
    let mut spec = pod_with_agent(&rig.ns, "exec sleep 600", &[]);
    let env = spec["spec"]["initContainers"][0]["env"].as_array_mut().unwrap();
    env.extend(rig.proxy.container_env().as_array().unwrap().clone());
    let pod = rig.ns.run_pod(spec);

    rig.proxy.refuse();
    pod.wait_for_phase("Stale");
    assert!(pod.is_ready());
    pod.exec("app", &["sh", "-c", "kill -9 $(pidof laminate)"]).success();
    pod.wait_until("the agent to be back", |pod| {
        let agent = &pod["status"]["initContainerStatuses"][0];
        agent["restartCount"] == 1 && agent["ready"] == true
    });
    pod.wait_until_ready();

    assert_eq!(
        (&pod.status()["phase"], &pod.container_status("app")["restartCount"]),
        (&json!("Stale"), &json!(0))
    );
    assert_eq!(pod.read("app", "/out/app.yaml").unwrap(), "a: 1\n");
}

#[test]
fn a_full_volume_keeps_the_old_file_whole_until_there_is_room() {
    let rig = Rig::new(node!());
    let version = |letter: &str| layer("base", "web").file("data", letter.repeat(200_000));
    rig.ns.create(version("a"));
    let pod = rig.ns.run_pod(pod_with_agent(&rig.ns, "exec sleep 600", &[]));
    pod.exec("app", &["dd", "if=/dev/zero", "of=/out/ballast", "bs=1024", "count=700"]).success();

    rig.ns.put(version("b"));
    let problem = pod.wait_for_problem("write-failed");
    assert!(problem["remedy"].as_str().unwrap().contains("make room"));
    assert!(problem["message"].as_str().unwrap().contains(": /out/data: "), "{problem}");
    assert!(pod.read("app", "/out/data").unwrap() == "a".repeat(200_000));

    pod.exec("app", &["rm", "/out/ballast"]).success();
    pod.wait_for_phase("Ready");
    assert!(pod.read("app", "/out/data").unwrap() == "b".repeat(200_000));
}

#[test]
fn as_process_1_it_exits_0_on_sigterm_during_back_off() {
    let rig = Rig::without_role(node!());
    // When the app ends, kubelet stops the sidecar.
    let script = "until wget -qO- http://127.0.0.1:9754/status | grep -q forbidden; do sleep 0.2; done";
    let mut spec = pod_with_agent(&rig.ns, script, &[]);
    spec["spec"]["shareProcessNamespace"] = json!(false);
    spec["spec"]["restartPolicy"] = json!("Never");
    spec["spec"]["terminationGracePeriodSeconds"] = json!(20);
    spec["spec"]["initContainers"][0]["startupProbe"] = Value::Null;
    rig.ns.create(spec);

    let pod = rig.ns.pod("web");
    pod.wait_until("its end", |pod| {
        pod["status"]["initContainerStatuses"][0]["state"]["terminated"].is_object()
    });
    assert_eq!(pod.container_status("laminate")["state"]["terminated"]["exitCode"], 0);
    assert!(pod.logs("laminate").trim_end().ends_with("stopping"));
}

#[test]
fn two_agents_and_an_app_on_8080_share_a_pod() {
    let rig = Rig::new(node!());
    rig.ns.create(base("a: 1\n"));
    rig.ns.create(layer("other", "logs").file("app.yaml", "b: 1\n"));
    let mut spec = pod_with_agent(&rig.ns, "exec httpd -f -p 8080 -h /out", &[]);
    let mut second = spec["spec"]["initContainers"][0].clone();
    second["name"] = json!("second");
    second["args"] = json!(["agent", "--stack=logs", "--out=/volume/out/logs", "--listen=:9756"]);
    second["startupProbe"]["httpGet"]["port"] = json!(9756);
    spec["spec"]["initContainers"].as_array_mut().unwrap().push(second);
    let pod = rig.ns.run_pod(spec);

    for (path, text) in [("/app.yaml", "a: 1\n"), ("/logs/app.yaml", "b: 1\n")] {
        eventually_eq(path, Some(text.to_owned()), || {
            pod.get(8080, path).ok().map(|response| response.text())
        });
    }
}
