//! The measurements that take minutes and next to no CPU.

use std::path::PathBuf;
use std::thread::{self, sleep};
use std::time::Duration;

use laminate_tests::*;

use crate::folder::Folders;
use crate::stage::{Stage, Write, cause_and_wait};
use crate::subject::{LAYER_BYTES, Subject, new_mark, yaml};
use crate::system::{cpu_time, sockets};
use crate::table::{Row, median, percentile, time};

/// The agent renews its watches once a minute, so the full period holds two renewals of each.
pub fn idle(stage: &Stage) -> Vec<Row> {
    let (subjects, period) = (Subject::agent_and_peer(stage), Duration::from_secs(stage.size(125, 62)));
    let running: Vec<_> = subjects.iter().map(Subject::start).collect();
    let pids: Vec<u32> = running.iter().map(|own| own.process.pid()).collect();
    let watches = subjects[0].layers.account.audit().verb("watch");
    eventually("both of the agent's watches", || watches.count() >= 2);
    // The agent tidies its folder a second after writing.
    sleep(Duration::from_secs(2));
    stage.now_waiting();

    let (renewals, sockets_before) = (watches.starting_now(), sockets(pids[0]));
    let before: Vec<_> = pids.iter().map(|&pid| cpu_time(pid)).collect();
    sleep(period);
    let minutes = period.as_secs_f64() / 60.0;
    let a_minute = |(&pid, before)| cpu_time(pid).saturating_sub(before).div_f64(minutes);
    let used: Vec<_> = pids.iter().zip(before).map(a_minute).collect();
    let (renewals, new) = (renewals.count(), sockets(pids[0]).difference(&sockets_before).count());
    vec![
        Row::new("Idle agent, CPU a minute", time(used[0]))
            .peer(used.get(1).copied().map(time))
            .target("60 ms, a millicore", used[0] <= Duration::from_millis(60)),
        Row::new("Idle agent, new connections", format!("{new} in {renewals} renewals of a watch"))
            .target("0", new == 0 && renewals > 0),
    ]
}

/// kubelet refreshes a volume when it next syncs the pod, 60 to 90 s after the last time. Each pod gives one
/// sample, and their edits are spread evenly over that cycle.
pub fn kubelet(stage: &Stage) -> Vec<Row> {
    const WHAT: &str = "API write to file in kubelet's ConfigMap volume";
    let Some(node) = stage.pid("node") else {
        stage.now_waiting();
        return vec![Row::new(WHAT, "").peer(Some("not measured: only root gets a node".to_owned()))];
    };
    let (namespace, pods, cycle) = (stage.namespace("kubelet"), stage.size(7, 1), stage.size(75, 0));
    let version = |name: &str, mark: &str| config_map(name).file("app.yaml", yaml(name, mark, LAYER_BYTES));
    let names: Vec<String> = (0..pods).map(|number| format!("pod-{number}")).collect();
    let create = |name: &String| {
        namespace.create(version(name, "first"));
        let mut pod = busybox_pod(name, "sleep 3600");
        pod["spec"]["volumes"] = json!([{"name": "config", "configMap": {"name": name}}]);
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "config", "mountPath": "/config"}]);
        let uid = namespace.create(pod)["metadata"]["uid"].as_str().expect("a UID").to_owned();
        PathBuf::from(format!(
            "/proc/{node}/root/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~configmap/config"
        ))
    };
    let volumes: Vec<PathBuf> = names.iter().map(create).collect();
    names.iter().for_each(|name| namespace.pod(name).wait_until_ready());
    // A pod's start sets off a few more syncs, which are not the cycle.
    sleep(Duration::from_secs(3));
    stage.now_waiting();

    let sample = |number: usize| {
        sleep(Duration::from_secs(cycle).mul_f64((number as f64 + 0.5) / pods as f64));
        let (folder, mark) = (Folders::follow([volumes[number].as_path()]), new_mark());
        let write = Write::update(namespace, version(&names[number], &mark));
        let (sent, seen) =
            cause_and_wait(|| write.send(namespace), || folder.until_file_has("app.yaml", &mark));
        seen[0] - sent
    };
    let samples: Vec<Duration> = thread::scope(|scope| {
        let threads: Vec<_> = (0..pods).map(|number| scope.spawn(move || sample(number))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a sample")).collect()
    });
    let [least, middle, most] =
        [percentile(&samples, 0), median(&samples), percentile(&samples, 100)].map(time);
    vec![
        Row::new(format!("{WHAT}, median of {pods}"), "").peer(Some(format!("{middle} ({least} to {most})"))),
    ]
}
