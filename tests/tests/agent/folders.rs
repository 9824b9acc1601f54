//! Layers and labels that come from the disk.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use laminate_tests::*;

use crate::rig::*;

/// Updates a volume as kubelet does.
fn project(volume: &Path, version: &str, file: &str, text: &str) {
    let old = fs::read_link(volume.join("..data"));
    fs::create_dir_all(volume.join(version)).unwrap();
    fs::write(volume.join(version).join(file), text).unwrap();
    symlink(version, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
    match old {
        Ok(old) => fs::remove_dir_all(volume.join(old)).unwrap(),
        Err(_) => symlink(Path::new("..data").join(file), volume.join(file)).unwrap(),
    }
}

fn follows_folders(mut command: Command) -> String {
    let dir = temp_dir();
    let at = |path: &str| dir.path().join(path);
    fs::create_dir(at("plain")).unwrap();
    fs::write(at("plain/app.yaml"), "a: 1\nb: 1\n").unwrap();
    let args = ["agent", "--layer-dir", "plain,mounted:-1", "--out", "out", "--listen", "127.0.0.1:0"];
    let agent = command.args(args).current_dir(dir.path()).start();
    let wait_for = |path: &str, text: &str| eventually_eq(path, text, || read(&at(path)));

    // A folder that is not there is not an empty one.
    assert!(agent.wait_for_problem("unreadable")["message"].as_str().unwrap().contains("mounted"));
    assert_eq!(read(&at("out/app.yaml")), ABSENT);
    project(&at("mounted"), "..1", "app.yaml", "a: 2\n");
    wait_for("out/app.yaml", "a: 2\nb: 1\n");
    project(&at("mounted"), "..2", "app.yaml", "a: 3\n");
    wait_for("out/app.yaml", "a: 3\nb: 1\n");
    fs::write(at("plain/app.yaml"), "a: 1\nb: 2\n").unwrap();
    wait_for("out/app.yaml", "a: 3\nb: 2\n");
    fs::create_dir(at("plain/sub")).unwrap();
    fs::write(at("plain/sub/new"), "new").unwrap();
    wait_for("out/sub/new", "new");
    fs::remove_file(at("out/app.yaml")).unwrap();
    wait_for("out/app.yaml", "a: 3\nb: 2\n");

    symlink("..", at("plain/sub/loop")).unwrap();
    assert!(agent.wait_for_problem("unreadable")["message"].as_str().unwrap().contains("loop"));
    fs::remove_file(at("plain/sub/loop")).and_then(|()| symlink("gone", at("plain/.#app.yaml"))).unwrap();
    agent.wait_for_log(".#app.yaml: the link leads nowhere");
    assert_eq!(agent.terminate(), Some(0));
    agent.logs()
}

#[test]
fn folders_are_followed_with_no_api_server() {
    assert!(!follows_folders(laminate()).contains("polling"));
}

#[test]
fn folders_are_followed_when_inotify_is_used_up() {
    for limit in ["instances", "watches"] {
        // The limit is that of a user namespace of our own, not the machine's.
        let script = format!(r#"echo 0 >/proc/sys/user/max_inotify_{limit} && exec "$0" "$@""#);
        let limited = |program: &Path| {
            let mut command = tool("unshare");
            command.args(["--user", "--map-root-user", "sh", "-c", &script]).arg(program);
            command
        };
        if !limited(Path::new("true")).status().is_ok_and(|status| status.success()) {
            return skip("it needs user namespaces");
        }
        assert!(follows_folders(limited(binary())).contains("polling"));
    }
}

#[test]
fn a_folder_merges_with_the_clusters_layers_and_the_labels_file_selects_among_those() {
    let rig = Rig::new(cluster!());
    let (folder, volume) = (rig.dir.path().join("defaults"), rig.dir.path().join("labels"));
    project(&folder, "..1", "app.yaml", "track: stable\nport: 80\n");
    project(&volume, "..1", "labels", "app=\"web\"");
    rig.ns.create(
        layer("canary", "web").weight(1).setting("pods", "track=canary").file("app.yaml", "track: canary\n"),
    );
    let labels = volume.join("labels");
    let agent =
        rig.start(&["--layer-dir", folder.to_str().unwrap(), "--pod-labels", labels.to_str().unwrap()]);
    assert_eq!(rig.read("app.yaml"), "track: stable\nport: 80\n");

    project(&volume, "..2", "labels", "app=\"web\"\ntrack=\"canary\"");
    rig.wait_for("app.yaml", "track: canary\nport: 80\n");

    project(&volume, "..3", "labels", "nonsense");
    agent.wait_for_phase("Invalid");
    assert_eq!(rig.read("app.yaml"), "track: canary\nport: 80\n");
}

#[test]
fn a_folder_that_the_agent_would_write_into_is_refused_however_it_is_spelt() {
    let dir = temp_dir();
    fs::create_dir(dir.path().join("layer")).unwrap();
    symlink("layer", dir.path().join("link")).unwrap();
    for (layer, out, state, flag) in [
        (".", "out", "", "--out"),
        ("layer", "link/new/out", "", "--out"),
        ("link/sub", "layer", "", "--out"),
        ("layer", "out", "./layer/state", "--state-dir"),
    ] {
        let mut command = laminate();
        command.args(["agent", "--once", "--layer-dir", layer, "--out", out, "--state-dir", state]);
        let error = command.current_dir(dir.path()).run().exits(2).stderr;
        assert!(error.contains(&format!("apart from {flag}")), "{error}");
    }
}

#[test]
fn an_unreadable_folder_is_tried_again_although_no_file_event_says_to() {
    let rig = Rig::new(cluster!());
    let folder = rig.dir.path().join("late");
    // `--once` follows no files at all.
    let agent = rig.command(&["--once", "--layer-dir", folder.to_str().unwrap()]).start();
    agent.wait_for_log("unreadable");
    project(&rig.dir.path().join("staged"), "..1", "app.yaml", "a: 1\n");
    fs::rename(rig.dir.path().join("staged"), &folder).unwrap();
    rig.wait_for("app.yaml", "a: 1\n");
}

#[test]
fn a_file_that_could_not_be_parsed_within_the_memory_limit_is_refused() {
    let dir = temp_dir();
    project(&dir.path().join("layer"), "..1", "app.yaml", &"- 1\n".repeat(100_000));
    let mut command = laminate();
    command.args(["agent", "--once", "--layer-dir", "layer", "--out", "out", "--memory-limit", "20000000"]);
    let error = command.current_dir(dir.path()).run().exits(1).stderr;
    assert!(error.contains("app.yaml") && error.contains("format: raw"), "{error}");
}
