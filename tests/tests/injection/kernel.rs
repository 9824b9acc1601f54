//! The injected layout on an ordinary node's kernel, which protects links and enforces memory limits.

use laminate_tests::{Value, on_stock_kernel};

use crate::support::{inject, items, labelled_pod, objects, text};

const PRELUDE: &str = r#"
mkdir /layers && echo 'a: 1' >/layers/app.yaml
read_as() { for user in u0 u1000; do su $user -c "cat $1/app.yaml" 2>&1 || true; done; }
ready() { /laminate probe --wait 120s; }
"#;

/// Shell lines that do for `pod` what kubelet would, with `/layers` in place of the cluster's layers.
/// The agent has the image's user, the strictest umask, and a volume from which nothing can be executed.
fn start(pod: &Value, limit: &str) -> String {
    let agent = &pod["spec"]["initContainers"][0];
    let files = |container: &Value| {
        items(&container["volumeMounts"])
            .iter()
            .rfind(|mount| mount["name"] == "laminate-files")
            .cloned()
            .unwrap()
    };
    let (own, apps) = (files(agent), files(&pod["spec"]["containers"][0]));
    let (volume, path, sub_path) =
        (text(&own["mountPath"]), text(&apps["mountPath"]), text(&apps["subPath"]));
    let args = items(&agent["args"]).iter().map(text).filter(|arg| !arg.starts_with("--stack"));
    let args = args.collect::<Vec<_>>().join(" ");
    format!(
        "mkdir -p {volume} {path} /sys/fs/cgroup/agent && mount -t tmpfs -o noexec,nosuid,nodev,mode=1777 none {volume}
        echo {limit} >/sys/fs/cgroup/agent/memory.max
        unshare -m sh -ec 'echo $$ >/sys/fs/cgroup/agent/cgroup.procs; mount --bind /sys/fs/cgroup/agent /sys/fs/cgroup
          umask 077; exec su u65532 -c \"/laminate {args} --layer-dir=/layers\"' >/log 2>&1 &
        ready && mount --bind {volume}/{sub_path} {path}\n"
    )
}

#[test]
fn root_and_another_user_open_the_files_and_follow_an_edit_and_the_memory_limit_is_heeded() {
    let pod = objects(&inject(&labelled_pod("web", "true").to_string(), "laminate")).remove(0);
    let steps = r#"
        read_as /etc/laminate
        echo 'a: 2' >/layers/app.yaml
        until grep -q 'a: 2' /etc/laminate/app.yaml; do sleep 0.1; done
        read_as /etc/laminate
        grep -c shut-out /log || true
        for part in 1 2 3; do head -c 5000000 /dev/zero >/part$part; done; mv /part? /layers
        until grep -q 'limit: ' /log; do sleep 0.1; done
        ready && grep 'oom_kill ' /sys/fs/cgroup/agent/memory.events"#;
    let Some(printed) = on_stock_kernel(&[PRELUDE, &start(&pod, "48M"), steps].concat()) else { return };
    assert_eq!(printed, "a: 1\na: 1\na: 2\na: 2\n0\noom_kill 0\n");
}

#[test]
fn the_layout_of_the_first_release_shuts_other_users_out_and_the_agent_says_so() {
    let pod = objects(include_str!("fixtures/injected-v1.yaml")).remove(0);
    let steps = "read_as /etc/app; su u65532 -c 'cat /etc/app/app.yaml'; grep shut-out /log";
    let Some(printed) = on_stock_kernel(&[PRELUDE, &start(&pod, "128M"), steps].concat()) else { return };
    assert_eq!(printed.matches("Permission denied").count(), 2, "{printed}");
    for wanted in ["\na: 1\n", "/etc/app is sticky and world-writable", "run `laminate inject` again"] {
        assert!(printed.contains(wanted), "{printed}");
    }
}
