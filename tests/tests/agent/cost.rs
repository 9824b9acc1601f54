//! No layer takes an agent down, and no change makes a report of any length.

use std::fs;

use laminate_tests::costly::{Costly, lines};
use laminate_tests::*;

use crate::rig::*;

#[test]
fn a_costly_layer_is_named_and_the_files_stay_until_it_is_withdrawn() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base("z: 1\n").file("app.toml", "z = 1\n"));
    let agent = rig.start(&["--memory-limit=20000000", "--removal-delay=0"]);
    let files =
        (0..3_000).fold(layer("many-files", "web"), |layer, number| layer.file(&format!("f{number}"), ""));
    for (name, costly) in
        Costly::all(100_000).iter().map(|own| (own.name, own.layer())).chain([("many-files", files)])
    {
        rig.ns.create(costly);
        assert_eq!(agent.wait_for_problem("limit")["places"][0]["object"]["name"], name);
        assert_eq!([rig.read("app.yaml"), rig.read("app.toml")], ["z: 1\n", "z = 1\n"]);
        rig.ns.delete("ConfigMap", name);
        agent.wait_for_phase("Ready");
    }
}

#[test]
fn a_flood_of_problems_is_cut_short() {
    let rig = Rig::new(cluster!());
    rig.ns.create(base(&"a: 1\n".repeat(1_001)));
    let agent = rig.start(&[]);
    let problems = agent.status()["problems"].take();
    assert_eq!((problems.as_array().unwrap().len(), &problems[25]["message"]), (26, &json!("and 975 more")));
}

#[test]
fn a_change_of_very_many_settings_is_one_of_its_file_and_every_level_is_told() {
    let (rig, app) = (Rig::new(cluster!()), App::closed());
    let version = |value: u8| base(&lines(30_000, |key| format!("{key}: {value}\n")));
    rig.ns.create(version(1));
    let rules = json!({"high": {"match": ["app.yaml:kff"], "http": {"url": app.url("/high")}}, "medium": {"http": {"url": app.url("/medium")}}});
    let agent = rig.start(&["--on-change", &rules.to_string()]);
    rig.ns.put(version(2));
    agent.wait_for_problem("action-failed");
    assert!(fs::metadata(rig.dir.path().join("state/state.json")).unwrap().len() < 1_000);
    let settings = rig.read("app.yaml").lines().count();
    assert_eq!(agent.logs().matches(" changed ").count(), 100);
    assert!(agent.logs().contains(&format!("and {} more changes", settings - 100)));

    agent.terminate();
    app.up();
    let _agent = rig.start(&["--on-change", &rules.to_string()]);
    let [high, medium] = ["/high", "/medium"]
        .map(|path| app.accepted().into_iter().find(|own| own.path() == path).unwrap().json());
    assert_eq!((high["changes"].as_array().unwrap().len(), &high["changes"][0]["setting"]), (1, &json!("$")));
    assert_eq!(medium["more"], settings - 1);
}

#[test]
fn a_few_large_layers_do_not_leave_the_rest_to_be_listed_one_by_one() {
    let rig = Rig::new(cluster!());
    in_parallel(300, |number| {
        let size = if number < 3 { 1_000_000 } else { 10 };
        rig.ns.create(layer(&format!("l{number:03}"), "web").file(&format!("f{number}"), "x".repeat(size)));
    });
    let agent = rig.start(&["--secrets=none"]);
    assert_eq!(agent.status()["layers"].as_array().unwrap().len(), 300);
    let lists = rig.proxy.count(|request| request.lists("configmaps"));
    assert!(lists <= 20, "{lists} requests");
}
