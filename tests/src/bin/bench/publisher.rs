//! The publisher: wide updates, restarts, hand-overs, and the whole way to the files.

use std::thread::sleep;
use std::time::{Duration, Instant};

use laminate_tests::*;

use crate::folder::Folders;
use crate::site::{BARE, PUBLISHED, Site, Targets};
use crate::stage::{Stage, cause_and_wait, in_parallel};
use crate::subject::{APART, agent_command, new_mark};
use crate::system::{Memory, cpu_time, own_cpu_time};
use crate::table::{MIB, Row, bytes, count, growth, median, percentile, time};

pub fn scale(stage: &Stage) -> Vec<Row> {
    let (mut targets, mut rows) = (Targets::new(), Vec::new());
    let site = Site::new(stage, &targets);
    let sizes = stage.size([(100, 9), (1_000, 31), (5_000, 3)], [(5, 1), (10, 1), (30, 1)]);
    let points = sizes.map(|(namespaces, rounds)| {
        targets.grow_to(stage, namespaces);
        let Wide { ours, floor, spread, peak, restart_peak, restart_writes } =
            Wide::measure(stage, &site, &targets, rounds);
        let what = format!("{} namespaces", count(namespaces));
        let row = |name: &str, figure: fn(&Cost) -> Duration| {
            Row::new(format!("{what}: {name}"), time(figure(&ours))).floor(time(figure(&floor)))
        };
        let mut update = row(&format!("one update, median of {rounds}"), |cost| cost.took);
        let peaks = format!("{}; {} after a restart", bytes(peak), bytes(restart_peak));
        let (mut memory, peak) =
            (Row::new(format!("{what}: publisher's peak memory"), peaks), peak.max(restart_peak));
        if namespaces == sizes[1].0 {
            update = update.within(1.2, "the floor", ours.took.div_duration_f64(floor.took));
            memory = memory.target("20 MiB", peak <= 20.0 * MIB);
        }
        rows.extend([
            update,
            Row::new(
                format!("{what}: the middle half of the rounds"),
                format!("{:.2}× to {:.2}×", spread[0], spread[1]),
            ),
            row("the writer's CPU for that update", |cost| cost.writer),
            row("the API server's and etcd's", |cost| cost.servers),
            memory,
            Row::new(format!("{what}: replicas written by a restart"), restart_writes.to_string())
                .target("0", restart_writes == 0),
        ]);
        (namespaces, ours.took.as_secs_f64(), peak)
    });
    let milliseconds = |seconds: f64| format!("{:.2} ms", seconds * 1e3);
    rows.push(growth(
        "Time for each further namespace",
        points.map(|(size, took, _)| (size, took)),
        milliseconds,
    ));
    rows.push(growth(
        "Peak memory for each further namespace",
        points.map(|(size, _, peak)| (size, peak)),
        bytes,
    ));
    rows
}

/// An update's time, and the CPU that went into it.
struct Cost {
    took: Duration,
    writer: Duration,
    servers: Duration,
}

impl Cost {
    fn of(stage: &Stage, writer: impl Fn() -> Duration, update: impl FnOnce() -> Duration) -> Self {
        let servers = || stage.api_server_cpu() + cpu_time(stage.pid("etcd").expect("etcd"));
        stage.settle();
        let (writer_before, servers_before, took) = (writer(), servers(), update());
        Self {
            took,
            writer: writer().saturating_sub(writer_before),
            servers: servers().saturating_sub(servers_before),
        }
    }

    fn median(all: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> Duration| median(&Vec::from_iter(all.iter().map(figure)));
        Self { took: of(|cost| cost.took), writer: of(|cost| cost.writer), servers: of(|cost| cost.servers) }
    }
}

struct Wide {
    ours: Cost,
    floor: Cost,
    /// The quartiles of the rounds' own ratios.
    spread: [f64; 2],
    peak: f64,
    restart_peak: f64,
    restart_writes: usize,
}

impl Wide {
    /// Each size gets a new process, which first makes the replicas that are missing.
    fn measure(stage: &Stage, site: &Site, targets: &Targets, rounds: usize) -> Self {
        let replicas = targets.names.len();
        let (publisher, api) = (site.start(), site.account.api());
        publisher.until_current(replicas);
        let (mut ours, mut floor, mut mark) = (Vec::new(), Vec::new(), String::new());
        for round in 0..rounds {
            mark = new_mark();
            let (writes, edit) = (targets.bare_writes(stage, &mark), site.edit(&mark));
            let mut bare = || {
                floor.push(Cost::of(stage, own_cpu_time, || {
                    let began = Instant::now();
                    in_parallel(&writes, |write| write.send(&api));
                    began.elapsed()
                }));
            };
            let mut published = || {
                let update = || publisher.time_update(replicas, || edit.send(stage.cluster));
                ours.push(Cost::of(stage, || cpu_time(publisher.process.pid()), update));
            };
            // In no fixed order, or the servers' periodic work could keep falling on one side.
            let mut turns: [&mut dyn FnMut(); 2] = [&mut bare, &mut published];
            fastrand::Rng::with_seed(round as u64).shuffle(&mut turns);
            turns.into_iter().for_each(|turn| turn());
        }
        publisher.until_current(replicas);
        let peak = Memory::of(&publisher.process).peak;
        publisher.process.terminate();
        let is_current = |replica: &&Value| data(replica, PUBLISHED).is_some_and(|text| text.contains(&mark));
        assert_eq!(
            site.replicas(stage).iter().filter(is_current).count(),
            replicas,
            "the counter has misled"
        );

        let (writes, restarted) =
            (site.account.audit().starting_now().writes().resource("configmaps"), site.start());
        restarted.until_current(replicas);
        stage.settle();
        let restart_peak = Memory::of(&restarted.process).peak;
        // Its end drains whatever it had begun to write.
        restarted.process.terminate();
        let mut ratios: Vec<f64> =
            ours.iter().zip(&floor).map(|(ours, floor)| ours.took.div_duration_f64(floor.took)).collect();
        ratios.sort_by(f64::total_cmp);
        let spread = [1, 3].map(|quartile| ratios[rounds * quartile / 4]);
        let [ours, floor] = [ours, floor].map(|samples| Cost::median(&samples));
        Self { ours, floor, spread, peak, restart_peak, restart_writes: writes.count() }
    }
}

/// More namespaces than the publisher writes to at once, so that its peak is what it would be with any number.
pub fn large(stage: &Stage) -> Vec<Row> {
    let (mut targets, namespaces, size) = (Targets::new(), stage.size(40, 2), stage.size(1_040_000, 20_000));
    targets.grow_to(stage, namespaces);
    let site = Site::new(stage, &targets);
    let publisher = site.start();
    publisher.until_current(namespaces);
    let edit = site.edit_of_size(&new_mark(), size);
    publisher.time_update(namespaces, || edit.send(stage.cluster));
    stage.settle();
    sleep(Duration::from_secs(stage.size(3, 0)));
    let Memory { peak, resident, .. } = Memory::of(&publisher.process);
    let what = format!("{} to {namespaces} namespaces: publisher's memory", bytes(size as f64));
    vec![Row::new(what, format!("{} peak, {} resident afterwards", bytes(peak), bytes(resident)))]
}

/// The edit is made once the leader has gone, so only its successor can have carried it out.
pub fn handover(stage: &Stage) -> Vec<Row> {
    let mut targets = Targets::new();
    targets.grow_to(stage, 1);
    let (site, rounds) = (Site::new(stage, &targets), stage.size(10, 2));
    let mut leader = site.start();
    leader.until_current(1);
    let mut replicas = stage.cluster.within(&targets.names[0]).watch("ConfigMap", "laminate.dev/publisher");
    let mut samples = Vec::new();
    for round in 0..rounds {
        let (standby, mark) = (site.start(), new_mark());
        standby.process.wait_for_log("standing by");
        // A standby looks at the Lease twice a second. The rounds cover that period evenly.
        sleep(Duration::from_millis(500) * round / rounds);
        let began = Instant::now();
        leader.process.terminate();
        site.edit(&mark).send(stage.cluster);
        while !data(&replicas.event()["object"], PUBLISHED).is_some_and(|text| text.contains(&mark)) {}
        samples.push(began.elapsed());
        leader = standby;
    }
    let slowest = percentile(&samples, 100);
    let figure = format!("median {}, slowest {}", time(median(&samples)), time(slowest));
    let row = Row::new(format!("SIGTERM to the next leader's first write, {rounds} times"), figure);
    vec![row.target("2 s", slowest <= Duration::from_secs(2))]
}

/// One agent in each namespace. In the floor, the bare writers take the publisher's place.
pub fn fleet(stage: &Stage) -> Vec<Row> {
    let (mut targets, size, rounds) = (Targets::new(), stage.size(200, 4), stage.size(9, 2));
    targets.grow_to(stage, size);
    let site = Site::new(stage, &targets);
    let (publisher, api, reader) = (site.start(), site.account.api(), site.source.account("reader"));
    reader.grant_cluster_wide(&[rule("list,watch", "configmaps,secrets")]);
    publisher.until_current(size);

    let homes: Vec<_> = targets.names.iter().map(|_| [temp_dir(), temp_dir()]).collect();
    let folders = Folders::follow(homes.iter().map(|[out, _]| out.path()));
    let start = |(namespace, [out, home]): (&String, &[TempDir; 2])| {
        let agent = agent_command(&reader, namespace, out.path(), home.path()).start();
        agent.wait_until_ready();
        agent
    };
    let _agents: Vec<Process> = targets.names.iter().zip(&homes).map(start).collect();

    let arrivals = |file: &str, mark: &str, cause: &(dyn Fn() + Sync)| {
        sleep(APART);
        stage.settle();
        let (sent, seen) = cause_and_wait(cause, || folders.until_file_has(file, mark));
        let times: Vec<Duration> = seen.into_iter().map(|seen| seen - sent).collect();
        [median(&times), percentile(&times, 100)]
    };
    let round = |_| {
        let mark = new_mark();
        let (writes, edit) = (targets.bare_writes(stage, &mark), site.edit(&mark));
        let floor = arrivals(BARE, &mark, &|| in_parallel(&writes, |write| write.send(&api)));
        (floor, arrivals(PUBLISHED, &mark, &|| edit.send(stage.cluster)))
    };
    let (floor, ours): (Vec<_>, Vec<_>) = (0..rounds).map(round).unzip();
    let row = |(index, which): (usize, &str)| {
        let figure =
            |rounds: &[[Duration; 2]]| time(median(&Vec::from_iter(rounds.iter().map(|own| own[index]))));
        Row::new(format!("Source edit to file, {which} of {size} agents"), figure(&ours))
            .floor(figure(&floor))
    };
    ["median", "last"].into_iter().enumerate().map(row).collect()
}
