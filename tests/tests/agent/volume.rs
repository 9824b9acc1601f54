//! What a reader of the folder sees.

use std::fs;
use std::os::unix::fs::MetadataExt;

use laminate_tests::*;

use crate::rig::*;

#[test]
fn bytes_and_modes_arrive_unchanged() {
    let rig = Rig::new(cluster!());
    let every_byte: Vec<u8> = (0..=255).collect();
    let large = every_byte.repeat(4_000);
    rig.ns
        .create(layer("small", "web").binary("bytes", &every_byte).file("empty", "").file("empty.yaml", ""));
    // Three, so that they overflow one page of a list.
    for name in ["a", "b", "c"] {
        rig.ns.create(
            secret_layer(name, "web").setting("dir", "tls/keys").setting("mode", "0400").binary(name, &large),
        );
    }
    let _agent = rig.start(&[]);

    for (file, bytes, mode) in [
        ("bytes", &every_byte, 0o644),
        ("empty", &vec![], 0o644),
        ("empty.yaml", &vec![], 0o644),
        ("tls/keys/c", &large, 0o400),
    ] {
        assert!(fs::read(rig.path(file)).unwrap() == *bytes, "{file}");
        assert_eq!(fs::metadata(rig.path(file)).unwrap().mode() & 0o777, mode, "{file}");
    }
}

#[test]
fn a_restart_removes_what_was_deleted_meanwhile_and_leaves_the_apps_files() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    rig.ns.create(layer("extra", "web").setting("dir", "conf.d").file("extra", ""));
    rig.start(&[]).kill();
    fs::write(rig.path("app.pid"), "7").unwrap();
    rig.ns.delete("ConfigMap", "extra");

    let _agent = rig.start(&[]);
    assert_eq!(rig.files(), ["app.pid", "app.yaml"]);
    eventually("the old generation to go", || !rig.path("..gen-1").exists());
}

#[test]
fn every_read_is_whole_through_updates_and_kills() {
    let rig = Rig::new(cluster!());
    let version = |number: usize| layer("base", "web").file("data", format!("{number:05}").repeat(4_000));
    rig.ns.create(version(0));
    let flags = ["--removal-delay", "0"];
    let mut agent = rig.start(&flags);

    let whole = || {
        let text = rig.read("data");
        assert!(text.len() == 20_000 && text == text[..5].repeat(4_000), "{text:.40}");
    };
    let reads = while_checking(whole, || {
        for number in 1..=2_000 {
            let written = rig.ns.put(version(number));
            if number % 50 == 0 {
                agent.kill();
                agent = rig.command(&flags).start();
            }
            if number % 200 == 0 {
                agent.wait_for_version(&written);
            }
        }
    });
    assert!(reads > 100 && rig.read("data").starts_with("02000"));
    assert!(agent.status()["generation"].as_u64().unwrap() > 10);
}

#[test]
fn a_file_that_someone_changed_is_restored_or_reported() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    let app = App::start();
    let agent = rig.start(&["--reload-url", &app.url("/")]);
    let file = rig.path("app.yaml");

    fs::write(&file, "a: 2\n").unwrap();
    rig.wait_for("app.yaml", "a: 1\n");
    agent.wait_for_log("output-changed");
    fs::remove_file(&file).unwrap();
    rig.wait_for("app.yaml", "a: 1\n");
    replace_file(&file, "a: 3\n");
    rig.wait_for("app.yaml", "a: 1\n");

    eventually("a folder in its place", || {
        fs::remove_file(&file).and_then(|()| fs::create_dir(&file)).is_ok()
    });
    assert!(agent.wait_for_problem("write-failed")["message"].as_str().unwrap().contains("app.yaml"));
    fs::remove_dir(&file).unwrap();
    agent.wait_for_phase("Ready");
    assert_eq!((&*rig.read("app.yaml"), app.requests().len()), ("a: 1\n", 0));
}

#[test]
fn what_changes_no_byte_writes_nothing_and_tells_nobody() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    rig.ns.create(policy("a: 9\n"));
    let app = App::start();
    let agent = rig.start(&["--reload-url", &app.url("/")]);
    let stamp =
        || fs::metadata(rig.path("app.yaml")).map(|file| (file.ino(), file.modified().unwrap())).unwrap();
    let before = stamp();

    eventually("both watches", || rig.proxy.open_watches().len() == 2);
    rig.proxy.cut();
    eventually("a relist", || rig.proxy.count(|request| request.lists("")) >= 4);
    agent.wait_for_version(&rig.ns.put(base("a: 1\n").annotation("note", "hello")));
    agent.wait_for_version(&rig.ns.put(base("a: 2\n")));

    assert_eq!((stamp(), &agent.status()["generation"], app.requests().len()), (before, &json!(1), 0));
}

#[test]
fn a_strangers_file_is_reported_and_not_replaced() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    fs::create_dir(rig.path("")).unwrap();
    fs::write(rig.path("app.yaml"), "mine").unwrap();
    let agent = rig.command(&[]).start();

    agent.wait_for_problem("write-failed");
    assert_eq!((&*rig.read("app.yaml"), agent.get("/readyz").status), ("mine", 503));
    fs::remove_file(rig.path("app.yaml")).unwrap();
    rig.wait_for("app.yaml", "a: 1\n");
}

#[test]
fn a_failed_write_is_still_retried_after_damage_has_come_and_gone() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("a: 1\n"));
    let agent = rig.start(&[]);
    let file = rig.path("app.yaml");
    fs::write(rig.path("extra"), "mine").unwrap();
    eventually("a folder in its place", || {
        fs::remove_file(&file).and_then(|()| fs::create_dir(&file)).is_ok()
    });
    agent.wait_for_problem("write-failed");
    rig.ns.put(base("a: 1\n").file("extra", "new"));
    agent.wait_for_status("the write to fail", |status| status["problems"].to_string().contains("out/extra"));

    fs::remove_dir(&file).unwrap();
    // A repair may get there first.
    let _ = std::os::unix::fs::symlink("..data/app.yaml", &file);
    agent.wait_for_status("whole files", |status| status["ready"] == true);
    fs::remove_file(rig.path("extra")).unwrap();
    rig.wait_for("extra", "new");
}
