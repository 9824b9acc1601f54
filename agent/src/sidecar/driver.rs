//! The agent's one loop. Whatever wakes it, it works out the whole wanted state and acts on the difference.

use std::time::Instant;

use laminate_shared::model::phase::Phase;
use laminate_shared::model::problem::{Problem, Reason};
use laminate_shared::model::snapshot::Snapshot;
use laminate_shared::render::footprint;
use laminate_shared::render::generation::{self, Generation};
use laminate_shared::render::layer::{self, Layer};
use laminate_shared::sidecar::debounce::Debounce;
use laminate_shared::sidecar::removals::{Removals, Verdict};
use laminate_shared::sidecar::spec::AgentSpec;
use laminate_shared::sidecar::status::{AgentStatus, LayerStatus};

use super::courier::Courier;
use super::local::Local;
use super::output::{Output, Put};
use super::process;
use super::report::Report;
use super::streams::Streams;
use crate::io::api::Api;
use crate::io::files::Follower;
use crate::io::http::Handler;
use crate::io::{heap, sleep_until, telemetry};

pub struct Driver<'a> {
    spec: &'a AgentSpec,
    streams: Streams<'a>,
    local: Local,
    read_at: Instant,
    /// `None` with `--once`.
    follower: Option<Follower>,
    output: Output<'a>,
    courier: Courier<'a>,
    report: Report,

    burst: Debounce,
    removals: Removals,
    /// When a write that is held back for a removal may go ahead.
    held_until: Option<Instant>,
    /// Whether the layers have ever been known in full.
    synced: bool,
    /// When they could first be merged.
    first_selected: Option<Instant>,
    sync_deadline: Instant,

    /// Whether the layers are known in full, and none is invalid or missing.
    selected: bool,
    selection_problems: Vec<Problem>,
    merge_problems: Vec<Problem>,
    /// What the files on disk are the merge of; `None` until a merge has succeeded.
    applied: Option<Vec<LayerStatus>>,
}

impl<'a> Driver<'a> {
    pub fn new(spec: &'a AgentSpec, api: &'a Api) -> Self {
        let now = Instant::now();
        let (output, report) = (Output::open(spec), Report::new(spec, api));
        let stacks = spec.wants.stacks.join(",");
        tracing::info!(version = %telemetry::VERSION, namespace = spec.namespace, stacks, "waiting for the layers");
        let mut driver = Self {
            spec,
            streams: Streams::new(spec, api),
            follower: (!spec.once).then(|| Follower::new(Local::paths(spec))),
            local: Local::read(spec),
            read_at: now,
            courier: Courier::resume(spec, api, report.counters.clone(), &output, now),
            output,
            report,
            burst: Debounce::default(),
            removals: Removals::new(spec.removal_delay),
            held_until: None,
            synced: false,
            first_selected: None,
            sync_deadline: now + spec.sync_timeout,
            selected: false,
            selection_problems: Vec::new(),
            merge_problems: Vec::new(),
            applied: None,
        };
        driver.select(now);
        driver
    }

    pub fn pages(&self) -> Handler {
        self.report.pages()
    }

    /// Returns only with `--once`.
    pub async fn run(&mut self) -> anyhow::Result<()> {
        loop {
            let now = Instant::now();
            let deadline = self.act(now);
            let status = self.status(now);
            let outcome = self.spec.once.then(|| self.outcome_of_once(&status, now)).flatten();
            self.report.publish(status);
            if let Some(outcome) = outcome {
                self.output.finish();
                return outcome;
            }
            heap::release_at_rest(deadline);
            tokio::select! {
                () = self.streams.changed() => self.select(Instant::now()),
                () = stirred(&mut self.follower) => self.reread(Instant::now()),
                () = self.courier.finished() => {}
                () = sleep_until(deadline) => {}
            }
        }
    }

    /// Does all that is due, and says when more will be.
    fn act(&mut self, now: Instant) -> Option<Instant> {
        if self.local.retry(self.read_at).is_some_and(|retry| retry <= now) {
            self.reread(now);
        }
        let retry = self.output.is_retry_due(now);
        if retry {
            self.repair(now);
        }
        let due = self.burst.take(now) | self.held_until.take_if(|until| *until <= now).is_some() | retry;
        if due && self.selected {
            self.converge(now);
        }
        self.output.forget_failure(now);
        self.output.sweep(now);

        let evictable = self.local.labels().filter(|_| self.is_current());
        let first_sync =
            Some(self.sync_deadline).filter(|deadline| self.applied.is_none() && now < *deadline);
        let deadlines = [
            self.courier.dispatch(evictable, now),
            self.burst.due(),
            self.held_until,
            self.output.deadline(),
            self.local.retry(self.read_at),
            first_sync,
        ];
        deadlines.into_iter().flatten().min()
    }

    fn reread(&mut self, now: Instant) {
        let local = Local::read(self.spec);
        self.read_at = now;
        if local != self.local {
            self.local = local;
            self.select(now);
        }
        self.repair(now);
    }

    fn select(&mut self, now: Instant) {
        let mut snapshot = Snapshot::default();
        self.local.add_to(&mut snapshot);
        // One stream's news is not merged with another's past.
        self.selected = self.streams.add_to(&mut snapshot);
        if !self.selected {
            return;
        }
        self.synced = true;
        let namespace = self.spec.namespace.as_deref().unwrap_or_default();
        let selection = layer::select(&snapshot, namespace, &self.spec.wants, self.local.labels());
        self.selected = selection.is_usable();
        self.selection_problems = selection.problems;
        if self.selected {
            self.first_selected.get_or_insert(now);
            self.removals.observe(selection.layers, now);
            self.burst.changed(now);
        } else {
            self.removals.observe_faults(&self.selection_problems);
            self.merge_problems.clear();
        }
    }

    fn converge(&mut self, now: Instant) {
        let layers: Vec<Layer>;
        (layers, self.held_until) = match self.removals.verdict(now) {
            Verdict::Hold(until) => return self.held_until = Some(until),
            Verdict::Merge { layers, again } => (layers, again),
        };
        let new = match self.merge(&layers) {
            Ok(new) => new,
            Err(problems) => return self.merge_problems = problems,
        };
        self.merge_problems.clone_from(&new.warnings);
        self.merge_problems.extend(process::writer().shuts_out(&new));
        if let Some(until) = self.restart_pause(&new).filter(|until| now < *until) {
            return self.held_until = Some(until);
        }
        let first = self.applied.is_none();
        match self.output.put(new, now) {
            Put::Failed => return,
            Put::Unchanged if !first => {}
            Put::Unchanged => {
                tracing::info!(
                    generation = self.output.number(),
                    layers = layers.len(),
                    "the files on disk are current"
                );
                self.repair(now);
                self.follow();
            }
            Put::Written { replaced } => {
                tracing::info!(generation = self.output.number(), layers = layers.len(), "wrote the files");
                self.report.counters.generation();
                self.courier.written(replaced.as_ref(), &self.output, now);
                self.follow();
            }
        }
        self.applied = Some(layers.iter().map(LayerStatus::from).collect());
    }

    fn merge(&self, layers: &[Layer]) -> Result<Generation, Vec<Problem>> {
        let old = self.output.current();
        let held = self.streams.bytes() + self.local.bytes();
        if let Some(problem) =
            self.spec.memory_limit.and_then(|limit| footprint::check_parsing(layers, held, limit))
        {
            return Err(vec![problem]);
        }
        let new = generation::regenerate(layers, old.unwrap_or(&Generation::default()))?;
        let too_large = self.spec.memory_limit.and_then(|limit| footprint::check(&new, old, held, limit));
        too_large.map_or(Ok(new), |problem| Err(vec![problem]))
    }

    /// After a restart it is not known which layers the files came from, so any difference might be a removal.
    fn restart_pause(&self, new: &Generation) -> Option<Instant> {
        self.output.inherited().filter(|found| !self.spec.once && !found.same_files(new))?;
        Some(self.first_selected? + self.spec.removal_delay)
    }

    fn repair(&mut self, now: Instant) {
        if self.output.repair(now) {
            let remedy = "change a layer instead, and mount the volume read-only in the app";
            let problem = Problem::warning(
                Reason::OutputChanged,
                "someone else changed the files, which are now restored",
                remedy,
            );
            self.report.mention(&problem);
            self.courier.written(None, &self.output, now);
            self.follow();
        }
    }

    fn follow(&mut self) {
        if let Some(follower) = &mut self.follower {
            follower.follow([Local::paths(self.spec), self.output.paths()].concat());
        }
    }

    /// Whether the files on disk are the clean merge of the layers as they are now.
    fn is_current(&self) -> bool {
        let failing = self.merge_problems.iter().any(Problem::is_error) || self.output.problem().is_some();
        self.selected && self.applied.is_some() && !failing && !self.is_write_due()
    }

    fn is_write_due(&self) -> bool {
        self.burst.due().or(self.held_until).is_some()
    }

    fn status(&self, now: Instant) -> AgentStatus {
        let late = !self.synced && !self.streams.is_listed() && self.sync_deadline <= now;
        let late = late.then(|| {
            let message = format!("the layers are not known after {:?}", self.spec.sync_timeout);
            Problem::error(Reason::SyncTimeout, message, "check the Role and the way to the API server")
        });
        let mut problems: Vec<Problem> = [&self.selection_problems[..], &self.merge_problems].concat();
        problems.extend(self.streams.problems().chain(self.local.problem()).chain(late));
        problems.extend(
            self.output.problem().into_iter().chain(self.output.warning()).chain(self.courier.problems()),
        );

        let (ready, owed, current) = (self.output.is_ready(), self.courier.status(), self.output.current());
        let busy = self.is_write_due() || !owed.is_empty();
        AgentStatus {
            version: telemetry::VERSION.to_owned(),
            phase: Phase::of(&problems, ready, self.streams.is_listed(), busy),
            ready,
            namespace: self.spec.namespace.clone().unwrap_or_default(),
            stacks: self.spec.wants.stacks.clone(),
            generation: self.output.number(),
            files: current.iter().flat_map(|current| current.files.keys().cloned()).collect(),
            // Rounded, since the exact size of a lone Secret's file says something about its value.
            bytes: current.map_or(0, Generation::bytes).next_multiple_of(4096),
            layers: self.applied.clone().unwrap_or_default(),
            streams: self.streams.status(),
            owed,
            problems,
        }
    }

    /// Waits for what may yet come by itself, such as a Role or a replica, and for nothing that needs an edit.
    fn outcome_of_once(&self, status: &AgentStatus, now: Instant) -> Option<anyhow::Result<()>> {
        if self.is_current() {
            return Some(Ok(()));
        }
        let may_arrive = matches!(status.phase, Phase::Waiting | Phase::Stale) && !status.streams.is_empty();
        let over = self.sync_deadline <= now || !may_arrive && status.phase != Phase::Applying;
        over.then(|| Err(anyhow::anyhow!("the files were not written: {}", status.waiting_for().join("; "))))
    }
}

async fn stirred(follower: &mut Option<Follower>) {
    match follower {
        Some(follower) => follower.changed().await,
        None => std::future::pending().await,
    }
}
