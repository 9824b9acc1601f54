//! An agent with `check`, `rollback` and `isolate` in every mix, while teams and a policy make mistakes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use laminate_merge::generation::Generation;
use laminate_model::kubernetes::Update;
use laminate_model::{Kind, Object, ObjectId, Phase, Problem, Reason, annotation, label};
use laminate_sidecar::access::Writer;
use laminate_sidecar::check::Verdict;
use laminate_sidecar::impact::PendingChanges;
use laminate_sidecar::machine::{AgentMachine, Effect, Event, Local, OpenFolder, Start, Stored};
use laminate_sidecar::record::Record;
use laminate_sidecar::spec::AgentSpec;

const TEAMS: [&str; 4] = ["a", "b", "c", "d"];

/// What outlasts a restart of the agent.
#[derive(Default)]
struct Pod {
    disk: BTreeMap<u64, String>,
    kept: u64,
    state: Option<Vec<u8>>,
    record: Option<Vec<u8>>,
    /// The files that the checker's container ended on.
    fatal: Vec<String>,
}

struct Simulation<'a> {
    spec: &'a AgentSpec,
    machine: AgentMachine<'a>,
    pod: Pod,
    rng: Rng,
    now: Instant,
    /// The answers that are on their way.
    answers: Vec<(Instant, Event)>,
    layers: BTreeMap<&'static str, Object>,
    is_calm: bool,
}

fn text(files: &Generation) -> String {
    files
        .files
        .get("app.yaml")
        .map(|file| String::from_utf8_lossy(file.content.expose()).into_owned())
        .unwrap_or_default()
}

fn start<'a>(spec: &'a AgentSpec, pod: &Pod, now: Instant) -> AgentMachine<'a> {
    let found = |number: u64| {
        Some(Generation::found([("app.yaml".to_owned(), pod.disk.get(&number)?.as_str().into(), 0o644)]))
    };
    let number = pod.disk.keys().next_back().copied().unwrap_or(0);
    let state = pod
        .state
        .as_ref()
        .map_or(Stored::Absent, |bytes| Stored::Found(PendingChanges::decode(bytes).unwrap(), None));
    let record = pod
        .record
        .as_ref()
        .map(|bytes| Record::decode(bytes).unwrap())
        .map(|record| (found(record.generation), record));
    let start = Start {
        local: Local::default(),
        output: Some(OpenFolder { number, files: found(number), access: None }),
        state,
        record: record.map(|(files, record)| (record, files)),
        writer: Writer { uid: 0, shares_group: false },
        key: [7; 16],
        seed: 1,
    };
    AgentMachine::new(spec, start, now)
}

impl Simulation<'_> {
    fn on_disk(&self) -> &str {
        self.pod.disk.values().next_back().map_or("", String::as_str)
    }

    fn put(&mut self, name: &'static str, content: &str) {
        let object = Object::new(ObjectId::new(Kind::ConfigMap, "", name)).with_label(label::STACK, "s");
        let object = object.with_annotation(annotation::WEIGHT, if name == "policy" { "-1" } else { "1" });
        self.layers.insert(
            name,
            Object { version: self.rng.u64(..).to_string(), ..object.with_file("app.yaml", content) },
        );
        self.list();
    }

    fn list(&mut self) {
        let meter = Arc::clone(&self.machine.watches().meter);
        self.feed(Event::Watched(
            0,
            Update::Listed(self.layers.values().map(|object| meter.hold(object.clone())).collect()),
        ));
        self.feed(Event::Tick);
    }

    fn feed(&mut self, event: Event) {
        let mut events = vec![event];
        while let Some(event) = events.pop() {
            for effect in self.machine.step(event, self.now) {
                events.extend(self.perform(effect));
            }
        }
    }

    fn perform(&mut self, effect: Effect<'_>) -> Option<Event> {
        let (soon, is_unlucky) =
            (self.now + Duration::from_millis(self.rng.u64(..700)), !self.is_calm && self.rng.u8(..10) == 0);
        match effect {
            Effect::Write { new, .. } => {
                let (text, number) = (text(&new), self.pod.disk.keys().next_back().unwrap_or(&0) + 1);
                assert!(text.contains("policy: "), "the policy was left out: {text}");
                assert!(
                    self.spec.check.is_none() || !text.contains("bad") && !text.contains("fatal"),
                    "unchecked files: {text}"
                );
                self.pod.disk.retain(|own, _| *own == self.pod.kept || own + 1 == number);
                self.pod.disk.insert(number, text);
                return Some(Event::Written(Ok(number)));
            }
            Effect::Check(files) => {
                let text = text(&files);
                assert!(text.contains("policy: "), "a subset without the policy: {text}");
                assert!(!self.pod.fatal.contains(&text), "a fatal candidate ran again: {text}");
                let verdict = match () {
                    () if is_unlucky => self
                        .rng
                        .choice([Verdict::TimedOut, Verdict::CannotRun(String::new()), Verdict::Rejected(1)])
                        .unwrap(),
                    () if text.contains("fatal") => {
                        self.pod.fatal.push(text);
                        return Some(Event::Checked(Verdict::KilledContainer));
                    }
                    () if text.contains("bad") => Verdict::Rejected(1),
                    () => Verdict::Accepted,
                };
                self.answers.push((soon, Event::Checked(verdict)));
            }
            Effect::Run { .. } => {
                let problem = Box::new(Problem::error(Reason::ActionFailed, "", ""));
                let answer = match self.on_disk().contains("bad") {
                    _ if is_unlucky => Event::ActionAnswered(503, problem),
                    true => Event::ActionAnswered(500, problem),
                    false => Event::ActionFinished(Ok(())),
                };
                self.answers.push((soon, answer));
            }
            Effect::Verify(_) => return Some(Event::Verified { intact: true }),
            Effect::Keep(number) => self.pod.kept = number,
            Effect::Save(bytes) => self.pod.state = Some(bytes),
            Effect::Remember(bytes) => self.pod.record = Some(bytes),
            _ => {}
        }
        None
    }

    fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        for _ in 0..20_000 {
            self.answers.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
            let (deadline, answer) =
                (self.machine.deadline(self.now), self.answers.last().map(|(at, _)| *at));
            let Some(next) = deadline.into_iter().chain(answer).min().filter(|next| *next <= end) else {
                return self.now = end;
            };
            self.now = self.now.max(next);
            let event = self.answers.pop_if(|(at, _)| *at <= next).map_or(Event::Tick, |(_, event)| event);
            self.feed(event);
        }
        panic!("the agent spins");
    }

    fn misbehave(&mut self, step: usize) {
        let name = if self.rng.u8(..6) == 0 { "policy" } else { TEAMS[self.rng.usize(..4)] };
        match self.rng.u8(..16) {
            0 => {
                (self.machine, self.answers) = (start(self.spec, &self.pod, self.now), Vec::new());
                self.list();
            }
            1 if name != "policy" => {
                self.layers.remove(name);
                self.list();
            }
            2 => self.put(name, "[\n"),
            3 => self.put(name, &format!("{name}: 1\nshared: {name}\n")),
            4 if self.spec.check.is_some() => self.put(name, &format!("{name}: fatal{step}\n")),
            5..8 => self.put(name, &format!("{name}: bad{step}\n")),
            _ => self.put(name, &format!("{name}: v{step}\n")),
        }
        let pause = self.rng.choice([10, 300, 2_000, 9_000]).unwrap();
        self.run_for(Duration::from_millis(pause));
    }

    /// Gives the layer this value, and lets everything settle.
    fn settle(&mut self, name: &'static str, value: &str) {
        self.put(name, &format!("{name}: {value}\n"));
        self.run_for(Duration::from_secs(700));
    }
}

#[test]
fn the_app_is_never_left_with_files_that_it_rejects_and_no_policy_is_left_out() {
    let mixes = [
        "--check=x",
        "--rollback",
        "--check=x --isolate",
        "--rollback --isolate",
        "--check=x --rollback --isolate",
    ];
    crate::each_seed(|seed| {
        let flags = format!(
            "--stack=s --secrets=none --out=/out --state-dir=/state --reload-url=http://app/ {}",
            mixes[seed as usize % 5]
        );
        let spec =
            AgentSpec::from_args(&Vec::from_iter(flags.split(' ').map(String::from)), &BTreeMap::new())
                .unwrap();
        let (now, pod) = (Instant::now(), Pod::default());
        let (machine, answers, layers) = (start(&spec, &pod, now), Vec::new(), BTreeMap::new());
        let mut run = Simulation {
            spec: &spec,
            machine,
            pod,
            rng: Rng::with_seed(seed),
            now,
            answers,
            layers,
            is_calm: true,
        };
        run.settle("policy", "first");
        run.is_calm = false;
        (0..25).for_each(|step| run.misbehave(step));
        run.is_calm = true;
        run.run_for(Duration::from_secs(60));
        assert!(!run.on_disk().contains("bad"), "{}", run.on_disk());

        if spec.isolate {
            run.settle("policy", "second");
            run.settle("a", "bad");
            run.settle("b", "fine");
            assert!(
                ["policy: second", "b: fine"].iter().all(|line| run.on_disk().contains(line))
                    && !run.on_disk().contains("bad"),
                "{}",
                run.on_disk()
            );
        }
        run.settle("policy", "last");
        TEAMS.into_iter().for_each(|name| run.settle(name, "last"));
        let status = run.machine.status(run.now);
        assert_eq!(run.on_disk(), "a: last\nb: last\nc: last\nd: last\npolicy: last\n");
        assert_eq!(
            (status.phase, &status.problems, &status.refused, run.machine.deadline(run.now)),
            (Phase::Ready, &vec![], &vec![], None)
        );
    });
}
