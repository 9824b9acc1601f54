//! What the costliest inputs take, and how the commands and a restart grow.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use laminate_tests::costly::{Costly, lines};
use laminate_tests::*;

use crate::site::{Site, Targets};
use crate::stage::{Stage, in_parallel};
use crate::subject::{APART, STACK, agent_command};
use crate::system::{Memory, cpu_time};
use crate::table::{MIB, Row, bytes, count, time};

/// Asks for the status until `done`, and gives the slowest answer's time.
fn slowest_page(agent: &Process, done: impl Fn(&Value) -> bool) -> Duration {
    let mut slowest = Duration::ZERO;
    eventually("the agent", || {
        let began = Instant::now();
        let status = agent.get("/status").json();
        slowest = slowest.max(began.elapsed());
        done(&status)
    });
    slowest
}

pub fn layers(stage: &Stage) -> Vec<Row> {
    let (namespace, out, home) = (stage.namespace("cost"), temp_dir(), temp_dir());
    let (account, size) = (namespace.account("reader"), stage.size(990_000, 20_000));
    account.grant(&[rule("list,watch", "configmaps,secrets")]);
    namespace.create(layer("base", STACK).file("app.yaml", "z: 1").file("app.toml", "z = 1"));
    let start = || {
        let agent = agent_command(&account, namespace.name(), out.path(), home.path())
            .arg("--removal-delay=0")
            .start();
        slowest_page(&agent, |status| status["phase"] == "Ready");
        agent
    };
    let many = (0..size / 16)
        .fold(layer("empty-files", STACK), |layer, number| layer.file(&format!("{number:x}"), ""));
    let all = Costly::all(size)
        .into_iter()
        .map(|own| (own.name, own.layer().stack(STACK)))
        .chain([("empty-files", many)]);
    let mut rows = Vec::from_iter(all.map(|(name, costly)| {
        let agent = start();
        let before = cpu_time(agent.pid());
        namespace.create(costly);
        let page =
            slowest_page(&agent, |status| status["phase"] == "Invalid" || status["layers"][1].is_object());
        let (cpu, peak) = (cpu_time(agent.pid()) - before, Memory::of(&agent).peak);
        namespace.delete("ConfigMap", name);
        slowest_page(&agent, |status| status["phase"] == "Ready" && status["layers"][1].is_null());
        let figure = format!("{} of CPU, {} peak; slowest page {}", time(cpu), bytes(peak), time(page));
        let is_met = cpu.as_secs_f64() <= 2.0 && peak <= 128.0 * MIB && page.as_secs_f64() <= 1.0;
        Row::new(format!("Costly layer: {name}"), figure).target("2 s, 128 MiB; 1 s", is_met)
    }));

    let files = Vec::from_iter((0..8).map(|number| format!("large-{number}")));
    let put = |version: u8| {
        let text = lines(size, |key| format!("setting-{key}: value-of-version-{version}\n"));
        in_parallel(&files, |name| {
            drop(namespace.put(layer(name, STACK).weight(1).file(&format!("{name}.yaml"), &text)))
        });
    };
    namespace.put(
        files.iter().fold(layer("base", STACK), |base, name| base.file(&format!("{name}.yaml"), "z: 1")),
    );
    put(1);
    let agent = start();
    put(2);
    let has_all = || {
        files.iter().all(|name| {
            fs::read_to_string(out.path().join(format!("{name}.yaml")))
                .is_ok_and(|text| text.contains("version-2"))
        })
    };
    slowest_page(&agent, |status| has_all() && status["phase"] == "Ready");
    let peak = Memory::of(&agent).peak;
    rows.push(
        Row::new(format!("8 × {}, every value changed: peak memory", bytes(size as f64)), bytes(peak))
            .target("80 MiB", peak <= 80.0 * MIB),
    );
    rows
}

pub fn check(stage: &Stage) -> Vec<Row> {
    let (folder, sizes) = (temp_dir(), stage.size([500, 5_000], [5, 50]));
    let row = |by_selector: bool| {
        let [few, many] = sizes.map(|workloads| {
            let pair = |number: usize| {
                let name = format!("app-{number}");
                let stack = if by_selector { STACK } else { &name };
                let own = layer(&name, stack).setting(
                    "pods",
                    if by_selector { format!("tier=web,app={name}") } else { String::new() },
                );
                let mut pod = busybox_pod(&name, "true");
                pod["metadata"]["labels"] =
                    json!({"laminate.dev/inject": "true", "tier": "web", "app": name});
                pod["metadata"]["annotations"] =
                    json!({"laminate.dev/stack": stack, "laminate.dev/secrets": "none"});
                format!("---\n{}\n---\n{pod}\n", own.file("app.yaml", "a: 1"))
            };
            replace_file(folder.path().join("all.yaml"), String::from_iter((0..workloads).map(pair)));
            let run = |_| {
                let began = Instant::now();
                let check = laminate().args(["check", "-f"]).arg(folder.path()).output().expect("the binary");
                assert!(check.status.success(), "{check:?}");
                began.elapsed()
            };
            (0..3).map(run).min().unwrap_or_default()
        });
        let how = if by_selector { "`pods` selectors" } else { "a stack each" };
        let row = Row::new(format!("`check` of {} workloads, with {how}", count(sizes[1])), time(many));
        row.within(15.0, &format!("that of {}", sizes[0]), many.div_duration_f64(few))
    };
    [false, true].map(row).into()
}

/// The large replicas are in the first namespace, and so at the start of the list.
pub fn restart(stage: &Stage) -> Vec<Row> {
    let (mut targets, replicas) = (Targets::new(), stage.size(2_000, 8));
    targets.grow_to(stage, replicas);
    let site = Site::new(stage, &targets);
    for name in ["x", "y", "z"] {
        site.source.create(
            config_map(name).file("k", "x".repeat(stage.size(1_000_000, 1_000))).publish(&targets.names[0]),
        );
    }
    let first = site.start();
    eventually_within(DEADLINE * 4, "the replicas", || {
        sleep(APART);
        site.replicas(stage).len() == replicas + 3
    });
    first.process.terminate();
    let (audit, restarted) = (site.account.audit().starting_now(), site.start());
    restarted.until_current(replicas);
    restarted.process.terminate();
    let requests = audit.count();
    vec![
        Row::new(
            format!("A restart with {} replicas, three more of 1 MB: requests", count(replicas)),
            requests.to_string(),
        )
        .target("100", requests <= 100),
    ]
}
