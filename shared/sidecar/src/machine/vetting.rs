//! `check`, `rollback` and `isolate` in a running agent: drives the admission queue, and tells it what the checker and
//! the app have said.
//!
//! An agent that uses none of the three has no [`Vetting`]. Files are accepted once they are written or, with
//! `rollback`, once the app has nothing more to be told over HTTP.

use std::sync::Arc;
use std::time::Instant;

use laminate_merge::generation::{Generation, Limits};
use laminate_merge::layer::{Fault, Layer};
use laminate_model::{Problem, Problems, Reason, Severity};

use super::output::Output;
use super::retry::Retries;
use super::rollback::{Finding, Rollback};
use super::{Effect, Entry};
use crate::admission::{Attempt, Hold, LISTED, Outcome, Queue};
use crate::check::CheckResult;
use crate::record::Record;
use crate::spec::AgentSpec;
use crate::status::{LayerStatus, RefusedLayer};

/// So many fatal candidates, and so many rejected sets of layers, are remembered.
const REMEMBERED: usize = 64;

#[derive(Debug)]
pub(super) struct Vetting<'a> {
    spec: &'a AgentSpec,
    record: Record,
    queue: Queue,
    rollback: Rollback,
    retries: Retries,
    checking: Option<Checking>,
    /// Whether the checker could not run at all. No other set would fare better, so nothing is tried for a while.
    is_checker_down: bool,
    /// Whether the files on disk may not be those of the admitted set.
    is_write_due: bool,
    /// The files of the last try, if it has passed.
    passed: Option<Arc<Generation>>,
    /// The set that is being written, and the set on disk that the app has yet to accept.
    writing: Option<Attempt>,
    on_trial: Option<Attempt>,
    hold: Option<Hold>,
}

/// The try that the checker has now.
#[derive(Debug)]
struct Checking {
    /// `None` after a rollback, since the result then says nothing of the table's versions.
    attempt: Option<Attempt>,
    files: Arc<Generation>,
}

/// What the agent is to do next.
#[derive(Debug)]
pub(super) enum Next {
    Write(Arc<Generation>, Vec<Layer>),
    Restore(Arc<Generation>, Vec<LayerStatus>),
    /// The files stay. These are the merge's errors, if any.
    Hold(Vec<Problem>),
}

/// What a merge needs of the agent.
#[derive(Clone, Copy)]
pub(super) struct Context<'c> {
    pub limits: Limits,
    pub on_disk: Option<&'c Generation>,
    pub now: Instant,
}

impl Context<'_> {
    fn merge(self, set: &Attempt) -> Result<Arc<Generation>, Vec<Problem>> {
        set.merge(self.limits, self.on_disk.unwrap_or(&Generation::default())).map(Arc::new)
    }
}

impl<'a> Vetting<'a> {
    pub fn new(
        spec: &'a AgentSpec,
        stored: Option<(Record, Option<Generation>)>,
        key: [u8; 16],
        output: &Output<'_>,
        random: fastrand::Rng,
    ) -> Option<Box<Self>> {
        (spec.check.is_some() || spec.rollback || spec.isolate).then_some(())?;
        let (mut record, replaced) = stored.unwrap_or_else(|| (Record::new(key), None));
        let is_on_disk = [0, output.number()].contains(&record.generation);
        let accepted = if is_on_disk { output.shared() } else { replaced.map(Arc::new) };
        let mut rollback = Rollback::default();
        rollback.accept(accepted.filter(|_| spec.rollback));
        Some(Box::new(Self {
            spec,
            queue: Queue::new(record.take_table(spec.request(None))),
            record,
            rollback,
            retries: Retries::new(random),
            checking: None,
            is_checker_down: false,
            is_write_due: false,
            passed: None,
            writing: None,
            on_trial: None,
            hold: None,
        }))
    }

    /// The layers of the files on disk, if those are the accepted ones.
    pub fn layers_on_disk(&self, output: &Output<'_>) -> Option<Vec<LayerStatus>> {
        (self.record.generation != 0 && self.record.generation == output.number())
            .then(|| self.accepted_layers())
    }

    fn accepted_layers(&self) -> Vec<LayerStatus> {
        self.queue.table.accepted().into_iter().map(|accepted| accepted.status.clone()).collect()
    }

    /// Whether the checker or the app has files whose verdict must come before anything else.
    pub fn is_blocked(&self, now: Instant) -> bool {
        self.checking.is_some() || self.rollback.waits_until().is_some_and(|until| now < until)
    }

    /// The layers can no longer be merged, for a reason that the selection gives.
    pub fn abandon(&mut self) {
        self.hold = None;
    }

    pub fn update(&mut self, layers: Vec<Layer>, faults: &[Fault]) {
        self.queue.update(layers, faults, self.spec.request(None));
        (self.is_write_due, self.is_checker_down, self.passed) = (true, false, None);
    }

    /// Makes the queue's next try, as far as that needs no checker.
    pub fn try_next(&mut self, context: Context<'_>, effects: &mut Vec<Effect<'a>>) {
        if self.retries.take_due(context.now) {
            self.is_checker_down = false;
            self.queue.ask_checker_again();
        }
        if self.is_paused() {
            return;
        }
        self.is_write_due |= self.queue.is_deciding();
        let Some(attempt) = self.queue.pop() else { return self.plan_retry(context.now) };
        self.passed = None;
        let files = match context.merge(&attempt) {
            Ok(files) => files,
            Err(problems) => return self.finish(attempt, Outcome::Failed(problems), context.now),
        };
        let digest =
            (self.spec.check.is_some() && attempt.needs_check).then(|| self.queue.table.key.of_files(&files));
        match digest {
            Some(digest) if self.record.fatal.contains(&digest) => {
                self.judge(attempt, files, &CheckResult::KilledContainer, context.now, effects)
            }
            Some(digest) if self.record.checked != Some(digest) => {
                effects.push(Effect::Check(Arc::clone(&files)));
                self.checking = Some(Checking { attempt: Some(attempt), files });
            }
            _ => self.judge(attempt, files, &CheckResult::Accepted, context.now, effects),
        }
    }

    /// Once the app has refused a change, it answers for each set of files before a team's next change joins them.
    fn is_paused(&self) -> bool {
        let is_wary = || !self.record.rejected.is_empty() || self.queue.table.has_rejected_layers();
        self.is_checker_down || self.on_trial.is_some() && self.queue.is_admitting() && is_wary()
    }

    pub fn checked(&mut self, result: CheckResult, now: Instant, effects: &mut Vec<Effect<'a>>) {
        let Some(Checking { attempt, files }) = self.checking.take() else { return };
        match result {
            CheckResult::Accepted => self.record.checked = Some(self.queue.table.key.of_files(&files)),
            CheckResult::KilledContainer => {
                remember(&mut self.record.fatal, self.queue.table.key.of_files(&files))
            }
            _ => {}
        }
        attempt
            .into_iter()
            .for_each(|attempt| self.judge(attempt, Arc::clone(&files), &result, now, effects));
        effects.push(Effect::Log(Entry::Checked(result)));
    }

    fn judge(
        &mut self,
        attempt: Attempt,
        files: Arc<Generation>,
        result: &CheckResult,
        now: Instant,
        effects: &mut Vec<Effect<'a>>,
    ) {
        match (result, result.problem(&self.where_output())) {
            (_, None) => {
                (self.passed, self.is_write_due) = (Some(files), true);
                self.finish(attempt, Outcome::Passed, now);
            }
            (CheckResult::CannotRun(_), Some(problem)) => {
                (self.hold, self.is_checker_down) = (Some(self.queue.table.blame(problem)), true);
                self.queue.restart();
                self.retries.plan(Some(Reason::CheckFailed), now);
            }
            (CheckResult::KilledContainer, Some(problem)) => {
                self.finish(attempt, Outcome::Fatal(Box::new(problem)), now);
                effects.push(self.save());
            }
            (_, Some(problem)) => self.finish(attempt, Outcome::Failed(vec![problem]), now),
        }
    }

    fn finish(&mut self, attempt: Attempt, outcome: Outcome, now: Instant) {
        self.queue.record(attempt, outcome);
        self.plan_retry(now);
    }

    fn plan_retry(&mut self, now: Instant) {
        if self.queue.is_idle() {
            self.retries.plan(self.queue.checker_refusal(), now);
        }
    }

    fn where_output(&self) -> String {
        let namespace = self.spec.namespace.as_deref().unwrap_or("NAMESPACE");
        let pod = self.spec.pod.as_ref().map_or("POD", |pod| &pod.name);
        match &self.spec.checker {
            Some(container) => format!(
                "see its output with `kubectl logs --namespace {namespace} {pod} --container {container}`"
            ),
            None => "to see its output, give `laminate check` the same layers and `--check`".to_owned(),
        }
    }

    /// The accepted files, if it is time to put them back.
    pub fn restore(&mut self, now: Instant) -> Option<Next> {
        let files = self.rollback.take_restore(now)?;
        (self.writing, self.is_write_due) = (None, false);
        Some(Next::Restore(files, self.accepted_layers()))
    }

    /// What has been admitted so far, if it is time to write that or to say why there is nothing to write.
    ///
    /// An app should not start with only some of its layers. So its first files wait for the whole queue, unless they
    /// are `overdue`.
    pub fn conclude(
        &mut self,
        context: Context<'_>,
        overdue: bool,
        effects: &mut Vec<Effect<'a>>,
    ) -> Option<Next> {
        let is_time = match !self.spec.once && (self.record.generation != 0 || overdue) {
            true => self.passed.is_some() || !self.queue.is_deciding() || self.queue.is_held(),
            false => self.queue.is_idle(),
        };
        let admitted = (self.is_write_due && is_time).then(|| self.queue.admitted())??;
        (self.is_write_due, self.hold) = (false, None);
        let set = match admitted {
            Ok(set) => set,
            Err(mut problems) => {
                let refusal =
                    problems.pop_if(|last| matches!(last.reason, Reason::Rejected | Reason::CheckFailed));
                self.hold = refusal.map(|problem| self.queue.table.blame(problem));
                return Some(Next::Hold(problems));
            }
        };
        let digest = set.digest();
        if let Some(&(_, answer)) = self.record.rejected.iter().find(|(rejected, _)| *rejected == digest) {
            self.queue.table.clear_unproven_suspects();
            self.hold = Some(self.queue.table.blame(refused_by_app(answer, 1)));
            if self.queue.table.give_up_lost_texts() {
                self.record.rejected.clear();
                self.queue.restart();
            }
            effects.push(self.save());
            return Some(Next::Hold(Vec::new()));
        }
        let Some(files) = self.passed.take().or_else(|| context.merge(&set).ok()) else {
            // The set has passed, but other layers have since taken the memory that it needs.
            self.queue.restart();
            return None;
        };
        let layers = set.layers();
        self.writing = Some(set);
        Some(Next::Write(files, layers))
    }

    /// The files of the last [`Next`] are on disk.
    pub fn switched(&mut self) {
        if let Some(set) = self.writing.take() {
            self.on_trial = Some(set);
            self.rollback.interrupt();
        }
    }

    pub fn is_restoring(&self) -> bool {
        self.rollback.is_restored() && self.writing.is_none()
    }

    /// Takes in the app's answer to the files on disk. Returns whether the layers have to be merged again.
    pub fn answered(
        &mut self,
        rejection: Option<u16>,
        output: &Output<'_>,
        effects: &mut Vec<Effect<'a>>,
    ) -> bool {
        let Some((set, on_disk)) =
            self.on_trial.as_ref().zip(output.current()).filter(|_| self.spec.rollback)
        else {
            return false;
        };
        if output.is_failing() {
            self.rollback.interrupt();
        }
        let Some(finding) = self.rollback.answered(rejection, set.digest(), on_disk) else { return false };
        if let (Finding::ChangeAtFault(answer), Some(set)) = (finding, self.on_trial.take()) {
            self.queue.reject(&set, |suspects| refused_by_app(answer, suspects));
            self.checking.iter_mut().for_each(|checking| checking.attempt = None);
            remember(&mut self.record.rejected, (set.digest(), answer));
            self.record.generation = output.number();
            effects.extend([self.save(), Effect::Keep(output.number())]);
        }
        true
    }

    /// Accepts the files on disk, unless the app `may_object` still.
    pub fn settle(&mut self, may_object: bool, output: &Output<'_>, effects: &mut Vec<Effect<'a>>) {
        let Some(set) = self.on_trial.take_if(|_| !may_object && !self.rollback.is_restored()) else {
            return;
        };
        self.queue.table.accept(&set);
        self.record.generation = output.number();
        self.record.rejected.clear();
        effects.push(self.save());
        if self.spec.rollback {
            self.rollback.accept(output.shared());
            effects.push(Effect::Keep(output.number()));
        }
    }

    fn save(&self) -> Effect<'a> {
        Effect::Remember(self.record.encode(&self.queue.table, self.spec.request(None)))
    }

    /// Whether the files on disk may be about to change.
    pub fn is_deciding(&self) -> bool {
        !self.is_checker_down && (self.is_write_due || self.queue.is_deciding())
    }

    pub fn is_awaiting_verdict(&self) -> bool {
        self.checking.is_some() || self.rollback.is_restored()
    }

    /// Whether a new pod would take a layer that has brought down the app or its checker here.
    pub fn endangers_new_pod(&self) -> bool {
        self.queue.table.refusals().any(|refusal| refusal.rejection.is_some())
    }

    pub fn is_holding(&self) -> bool {
        self.hold.is_some()
    }

    /// When there is next something to try.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        match self.is_blocked(now) {
            true => self.rollback.waits_until().filter(|until| now < *until),
            false if !self.is_paused() && !self.queue.is_idle() => Some(now),
            false => self.retries.deadline(),
        }
    }

    pub fn problems(&self) -> Vec<Problem> {
        let mut problems: Problems = self.hold.iter().map(|hold| hold.problem.clone()).collect();
        self.queue
            .table
            .problems()
            .for_each(|make| problems.push_with(Severity::Warning, Reason::SetAside, make));
        problems.into_vec()
    }

    pub fn refused(&self) -> Vec<RefusedLayer> {
        let held = self.hold.iter().flat_map(|hold| hold.refused.iter().cloned());
        self.queue.table.refused().chain(held).take(LISTED).collect()
    }
}

fn refused_by_app(answer: u16, suspects: usize) -> Problem {
    let message = format!("the app answered the change with {answer}, and took the last accepted files back");
    if suspects == 1 {
        return Problem::error(Reason::Rejected, message, "see the app's log, and change the layer");
    }
    let message = format!("{message}; any of the {suspects} layers in that change may be the cause");
    Problem::error(
        Reason::Rejected,
        message,
        "see the app's log, and change one: the others are then tried again",
    )
}

fn remember<T>(list: &mut Vec<T>, item: T) {
    list.drain(..list.len().saturating_sub(REMEMBERED - 1));
    list.push(item);
}
