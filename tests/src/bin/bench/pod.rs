//! How long the agent and its startup probe hold a pod back.

use std::thread::sleep;
use std::time::{Duration, Instant};

use laminate_tests::*;

use crate::stage::Stage;
use crate::table::{Row, median, time};

pub const NO_NODE: &str = "not measured: only root gets a node";

pub fn start(stage: &Stage) -> Vec<Row> {
    const WHAT: &str = "Pod created to Ready";
    if stage.pid("node").is_none() {
        return vec![Row::new(WHAT, NO_NODE)];
    }
    let namespace = stage.namespace("pod");
    let account = namespace.account("default");
    account.grant(&[rule("list,watch", "configmaps,secrets")]);
    namespace.create(layer("base", "web").file("app.yaml", "a: 1\n"));

    let bare = labelled("web");
    let injected = inject(stage, &bare);
    let mut by_http = injected.clone();
    by_http["spec"]["initContainers"][0]["startupProbe"] =
        json!({"httpGet": {"path": "/readyz", "port": 9754}, "periodSeconds": 1, "failureThreshold": 999});

    let rounds = stage.size(11, 1);
    let [floor, ours, by_http] = times_to_ready(namespace, [&bare, &injected, &by_http], rounds).map(time);
    vec![
        Row::new(format!("{WHAT}, median of {rounds}"), ours).floor(floor),
        Row::new(format!("{WHAT}, with an HTTP probe in place of the command"), by_http),
    ]
}

/// A pod that asks for an agent, and has none yet.
pub fn labelled(stack: &str) -> Value {
    let mut pod = busybox_pod("web", "sleep 3600");
    pod["metadata"]["labels"] = json!({"laminate.dev/inject": "true"});
    pod["metadata"]["annotations"] = json!({"laminate.dev/stack": stack});
    pod
}

pub fn inject(stage: &Stage, pod: &Value) -> Value {
    let mut inject = laminate();
    inject.args(["inject", "-f", "-", "--image", &stage.cluster.laminate_image()]);
    inject.run_with_input(pod.to_string()).success().json()
}

/// The median for each of the pods, which take turns.
pub fn times_to_ready<const N: usize>(
    namespace: &Namespace,
    pods: [&Value; N],
    rounds: usize,
) -> [Duration; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (pod, samples) in pods.into_iter().zip(&mut samples) {
            // kubelet looks at its containers once a second, so a pod's place in that second counts.
            sleep(Duration::from_millis(fastrand::u64(..1_000)));
            let (mut pod, name) = (pod.clone(), unique_name("web"));
            pod["metadata"]["name"] = name.as_str().into();
            let began = Instant::now();
            namespace.create(pod);
            while !namespace.pod(&name).is_ready() {
                sleep(Duration::from_millis(20));
            }
            samples.push(began.elapsed());
        }
    }
    delete_all(namespace);
    samples.map(|samples| median(&samples))
}

pub fn delete_all(namespace: &Namespace) {
    namespace.request("DELETE", &namespace.path("Pod", ""), None);
    eventually("the pods to go", || namespace.list("Pod").is_empty());
}
