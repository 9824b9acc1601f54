//! Many teams, collected into one agent's file.

use std::thread::sleep;
use std::time::{Duration, Instant};

use laminate_tests::*;

use crate::folder::Folders;
use crate::site::{Site, Targets};
use crate::stage::{Stage, Write, cause_and_wait, in_parallel};
use crate::subject::{APART, STACK, agent_command, new_mark};
use crate::system::Memory;
use crate::table::{Row, bytes, median, time};

const FILE: &str = "prometheus.yml";

fn job(team: &str, mark: &str) -> Object {
    let config = format!(
        "scrape_configs:\n- job_name: {team}/api\n  metrics_path: /{mark}\n  static_configs:\n  - targets: ['api.{team}:8080']\n"
    );
    config_map("scrape").file(FILE, config)
}

/// The floor is the two writes that an edit takes, each until a watch has told of it, with nothing done in between.
pub fn teams(stage: &Stage) -> Vec<Row> {
    let (mut teams, size, rounds) = (Targets::new(), stage.size(500, 3), stage.size(41, 2));
    teams.grow_to(stage, size);
    let (site, app, bare) =
        (Site::new(stage, &Targets::new()), stage.namespace("app"), stage.namespace("bare"));
    let offer = |team: &str, mark: &str| job(team, mark).label("for", &site.instance);
    in_parallel(&teams.names, |team| {
        Write::create(&stage.cluster.within(team), offer(team, "first")).send(stage.cluster)
    });
    let options = format!("{FILE}: {{lists: {{scrape_configs: {{by: job_name}}}}}}");
    app.create(layer("base", STACK).setting("merge", options).file(FILE, "scrape_configs: []"));

    let [out, home, files] = [temp_dir(), temp_dir(), temp_dir()];
    let source = json!({"kind": "ConfigMap", "namespaces": [teams.glob()], "selector": format!("for={}", site.instance)});
    let scope = format!("{FILE}:scrape_configs[{{namespace}}/*]");
    let collects = json!({"source": source, "to": app.name(), "stack": STACK, "weight": 10, "scope": scope});
    let rules = files.path().join("rules.yaml");
    replace_file(&rules, json!({"version": 1, "publications": [collects]}).to_string());
    let publisher = site.start_with(&[&format!("--rules={}", rules.display())]);
    eventually("every team's replica", || app.select("ConfigMap", "laminate.dev/publisher").len() == size);
    let reader = app.account("reader");
    reader.grant(&[rule("list,watch", "configmaps,secrets")]);
    let agent = agent_command(&reader, app.name(), out.path(), home.path()).arg("--isolate").start();
    agent.wait_until_ready();

    let (folders, api) = (Folders::follow([out.path()]), site.account.api());
    bare.create(job("bare", "first").label("for", "floor"));
    let mut watch = bare.watch("ConfigMap", "for=floor");
    let mut round = |team: &String| -> (Duration, Duration) {
        let mark = new_mark();
        let edit = Write::update(&stage.cluster.within(team), offer(team, &mark));
        sleep(APART);
        let (sent, seen) = cause_and_wait(|| edit.send(&api), || folders.until_file_has(FILE, &mark));
        let write = |_| {
            let mark = new_mark();
            let write = Write::update(bare, job(team, &mark).label("for", "floor"));
            let (sent, heard) = cause_and_wait(
                || write.send(&api),
                || {
                    while !data(&watch.event()["object"], FILE).is_some_and(|text| text.contains(&mark)) {}
                    Instant::now()
                },
            );
            heard - sent
        };
        sleep(APART);
        (seen[0] - sent, (0..2).map(write).sum())
    };
    stage.settle();
    let (ours, floor): (Vec<Duration>, Vec<Duration>) =
        teams.names.iter().cycle().step_by(7).take(rounds).map(&mut round).unzip();
    let (ours, floor) = (median(&ours), median(&floor));
    let [of_publisher, of_agent] =
        [&publisher.process, &agent].map(|process| bytes(Memory::of(process).peak));
    vec![
        Row::new(format!("{size} teams collected: one's edit to file, median of {rounds}"), time(ours))
            .floor(time(floor))
            .within(3.0, "the floor", ours.div_duration_f64(floor)),
        Row::new(
            format!("{size} teams collected: peak memory"),
            format!("publisher {of_publisher}, agent {of_agent}"),
        ),
    ]
}
