//! Tells the app what it is owed: one action at a time, the highest level's first, each retried on its own.

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use laminate_shared::model::backoff::Backoff;
use laminate_shared::model::problem::{Problem, Reason};
use laminate_shared::model::snapshot::Labels;
use laminate_shared::render::generation::{self, Change, Generation, Value};
use laminate_shared::sidecar::debounce::Debounce;
use laminate_shared::sidecar::impact::{Action, Level, PendingChanges};
use laminate_shared::sidecar::spec::AgentSpec;
use laminate_shared::sidecar::status::OwedStatus;

use super::actions::{self, Outcome};
use super::output::Output;
use super::report::Counters;
use super::state;
use crate::io::api::Api;

pub struct Courier<'a> {
    spec: &'a AgentSpec,
    api: &'a Api,
    counters: Counters,
    ledger: PendingChanges,
    /// The record of what the app has was lost, so the next generation is owed whole.
    in_doubt: bool,
    routes: Vec<Route<'a>>,
    running: Option<Run<'a>>,
    unsaved: Option<(Problem, Instant)>,
}

/// One action, and how it has fared.
struct Route<'a> {
    action: &'a Action,
    backoff: Backoff,
    /// Two starts are always this far apart.
    rested: Instant,
    /// It has let a higher action go first, so the next turn is its own.
    waited: bool,
    failure: Option<(Problem, Instant)>,
}

struct Run<'a> {
    action: &'a Action,
    outcome: BoxFuture<'a, Outcome>,
}

const LONGEST_RETRY: Duration = Duration::from_secs(10);

impl<'a> Courier<'a> {
    /// Picks up where an earlier run left off, even if that was between a write and its record.
    pub fn resume(
        spec: &'a AgentSpec,
        api: &'a Api,
        counters: Counters,
        output: &Output<'_>,
        now: Instant,
    ) -> Self {
        let stored = spec.state_dir.as_deref().map_or(Ok(None), state::load);
        let stored = stored.inspect_err(|cause| {
            tracing::warn!("cannot use the state, so the app will be told again: {cause}")
        });
        let in_doubt = stored.is_err() && output.current().is_some();
        let ledger = stored.ok().flatten().unwrap_or_else(|| state::fresh(output.number()));
        let backoff = Backoff::new(Debounce::PERIOD, LONGEST_RETRY);
        let routes = spec
            .on_change
            .actions()
            .map(|action| Route { action, backoff, rested: now, waited: false, failure: None })
            .collect();
        let mut courier =
            Self { spec, api, counters, ledger, in_doubt, routes, running: None, unsaved: None };

        let recorded = courier.ledger.generation;
        if recorded != 0 && (recorded != output.number() || output.current().is_none()) {
            match output.earlier(recorded).zip(output.current()) {
                Some((before, found)) => courier.enter(&generation::diff(&before, found)),
                None => courier.in_doubt = true,
            }
        }
        courier.note(output, now);
        courier
    }

    /// Takes in a write. The first load is no change.
    pub fn written(&mut self, replaced: Option<&Generation>, output: &Output<'_>, now: Instant) {
        if let Some((old, new)) = replaced.zip(output.current()) {
            self.enter(&generation::diff(old, new));
        }
        // News is worth a prompt try, however the last one went.
        for (_, retry) in self.routes.iter_mut().filter_map(|route| route.failure.as_mut()) {
            *retry = now;
        }
        self.note(output, now);
    }

    fn enter(&mut self, changes: &[Change]) {
        for change in changes {
            let level = self.spec.on_change.level(&change.file, &change.setting);
            log(change, level);
            self.counters.change(level);
            self.ledger.record(change, level, &self.spec.on_change);
        }
    }

    /// Brings the ledger up to the generation on disk.
    fn note(&mut self, output: &Output<'_>, now: Instant) {
        let Some(current) = output.current() else { return };
        if std::mem::take(&mut self.in_doubt) {
            current.files.keys().for_each(|file| self.ledger.doubt(file, &self.spec.on_change));
        }
        self.ledger.generation = output.number();
        self.ledger.prune(&self.spec.on_change);
        self.save(now);
    }

    fn save(&mut self, now: Instant) {
        let error = self.spec.state_dir.as_deref().and_then(|folder| state::save(folder, &self.ledger).err());
        self.unsaved = error.map(|error| {
            let remedy = "give --state-dir a volume that the agent may write to; this is retried";
            (
                Problem::error(Reason::WriteFailed, format!("cannot save the state: {error}"), remedy),
                now + LONGEST_RETRY,
            )
        });
    }

    /// Starts the action that is due, if any, and says when to be asked again.
    ///
    /// `evictable` has the pod's labels while a new pod would start with these very files.
    pub fn dispatch(&mut self, evictable: Option<&Labels>, now: Instant) -> Option<Instant> {
        if self.unsaved.as_ref().is_some_and(|(_, retry)| *retry <= now) {
            self.save(now);
        }
        let mut next = self.unsaved.as_ref().map(|(_, retry)| *retry);
        let owed = self.ledger.owed(&self.spec.on_change);
        for route in
            self.routes.iter_mut().filter(|route| !owed.iter().any(|owed| owed.action == route.action))
        {
            (route.failure, route.waited) = (None, false);
            route.backoff.reset();
        }
        let runnable = owed
            .iter()
            .map(|owed| owed.action)
            .filter(|action| **action != Action::Evict || evictable.is_some());
        let mut queue: Vec<&'a Action> = runnable.take_while(|_| self.running.is_none()).collect();
        // A slow action that is owed again whenever it ends must not starve those below it.
        queue.sort_by_key(|action| !self.routes.iter().any(|route| route.action == *action && route.waited));
        for action in queue {
            let Some(route) = self.routes.iter_mut().find(|route| route.action == action) else { continue };
            let due = route.failure.as_ref().map_or(route.rested, |(_, retry)| route.rested.max(*retry));
            if due <= now {
                route.rested = now + Debounce::PERIOD;
                let lower = owed.iter().map(|owed| owed.action).skip_while(|owed| *owed != action);
                for route in &mut self.routes {
                    route.waited |= lower.clone().any(|lower| lower == route.action);
                    route.waited &= route.action != action;
                }
                let notice = self.ledger.begin(action, &self.spec.on_change);
                let outcome = actions::run(action, &notice, self.spec, self.api, evictable);
                self.running = Some(Run { action, outcome });
                return self.unsaved.as_ref().map(|(_, retry)| *retry);
            }
            next = Some(next.map_or(due, |next| next.min(due)));
            // A lower level may pass one that is failing, but not one that is merely resting.
            if route.failure.is_none() {
                break;
            }
        }
        next
    }

    /// Waits for the running action, and takes in how it went. Safe to cancel.
    pub async fn finished(&mut self) {
        let Some(run) = &mut self.running else { return std::future::pending().await };
        let outcome = run.outcome.as_mut().await;
        let Some(Run { action, .. }) = self.running.take() else { return };
        let now = Instant::now();
        self.counters.action(action, outcome.is_ok());
        if outcome.is_ok() {
            self.ledger.acknowledge(action, &self.spec.on_change);
            self.save(now);
            tracing::info!(action = action.to_string(), "told the app");
        }
        if let Some(route) = self.routes.iter_mut().find(|route| route.action == action) {
            route.failure =
                outcome.err().map(|problem| (*problem, now + route.backoff.next(fastrand::u8(..))));
        }
    }

    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        let failures = self.routes.iter().filter_map(|route| route.failure.as_ref());
        failures.chain(&self.unsaved).map(|(problem, _)| problem.clone())
    }

    pub fn status(&self) -> Vec<OwedStatus> {
        let owed = self.ledger.owed(&self.spec.on_change).into_iter();
        owed.map(|owed| OwedStatus {
            level: owed.level,
            action: owed.action.to_string(),
            changes: owed.changes,
        })
        .collect()
    }
}

fn log(change: &Change, level: Level) {
    const LONGEST_VALUE: usize = 200;
    let public = [&change.old, &change.new].into_iter().flatten().all(|value| !value.secret);
    let show = |value: &Option<Value>| {
        let bytes = value.as_ref().filter(|_| public)?.text.expose();
        let cut = if bytes.len() > LONGEST_VALUE { "..." } else { "" };
        Some(format!("{}{cut}", String::from_utf8_lossy(bytes.get(..LONGEST_VALUE).unwrap_or(bytes))))
    };
    let (layer, old, new) =
        (change.layer.as_ref().map(ToString::to_string), show(&change.old), show(&change.new));
    tracing::info!(file = change.file, setting = change.setting, layer, impact = %level, old, new, "changed");
}
