//! How long the agent and its startup probe hold a pod back.

use std::thread::sleep;
use std::time::{Duration, Instant};

use laminate_tests::*;

use crate::stage::Stage;
use crate::table::{Row, median, time};

pub fn start(stage: &Stage) -> Vec<Row> {
    const WHAT: &str = "Pod created to Ready";
    if stage.pid("node").is_none() {
        return vec![Row::new(WHAT, "not measured: only root gets a node")];
    }
    let namespace = stage.namespace("pod");
    let account = namespace.account("default");
    account.grant(&[rule("list,watch", "configmaps,secrets")]);
    namespace.create(layer("base", "web").file("app.yaml", "a: 1\n"));

    let mut bare = busybox_pod("web", "sleep 3600");
    bare["metadata"]["labels"] = json!({"laminate.dev/inject": "true"});
    bare["metadata"]["annotations"] = json!({"laminate.dev/stack": "web"});
    let mut inject = laminate();
    inject.args(["inject", "-f", "-", "--image", &stage.cluster.laminate_image()]);
    let injected = inject.run_with_input(bare.to_string()).success().json();
    let mut by_http = injected.clone();
    by_http["spec"]["initContainers"][0]["startupProbe"] =
        json!({"httpGet": {"path": "/readyz", "port": 9754}, "periodSeconds": 1, "failureThreshold": 999});

    let (rounds, mut samples) = (stage.size(11, 1), [const { Vec::new() }; 3]);
    for _ in 0..rounds {
        for (pod, samples) in [&bare, &injected, &by_http].into_iter().zip(&mut samples) {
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
    namespace.request("DELETE", &namespace.path("Pod", ""), None);
    eventually("the pods to go", || namespace.list("Pod").is_empty());
    let [floor, ours, by_http] = samples.map(|samples| time(median(&samples)));
    vec![
        Row::new(format!("{WHAT}, median of {rounds}"), ours).floor(floor),
        Row::new(format!("{WHAT}, with an HTTP probe in place of the command"), by_http),
    ]
}
