//! The admission queue: which set of versions to try next.
//!
//! The queue first looks for any set that passes with the latest bases and policies. To that set it then adds the
//! layers that have changed. A batch that passes is admitted, a batch that fails is split in two, and a single layer
//! that fails keeps its earlier version.

use std::mem::take;

use laminate_merge::layer::{Fault, Layer, Request};
use laminate_model::{ObjectId, Place, Problem, Reason};

use super::attempt::{Attempt, Outcome};
use super::batches::Batches;
use super::refusal::{NAMED, Rejection};
use super::row::{Reach, Row};
use super::start::Start;
use super::table::Table;
use crate::digest::Digest;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    pub table: Table,
    state: State,
    /// Whether a layer has changed since the queue began to look for a set to start from.
    is_outdated: bool,
    batches: Batches,
    /// The last set that failed. When one half of its batch passes, to add the other half is that set again.
    last_failure: Option<(Digest, Vec<Problem>)>,
    may_be_empty: bool,
}

#[derive(Debug)]
enum State {
    /// No set has passed with the latest bases and policies yet. The problems are those that they have by themselves.
    Starting(Start, Vec<Problem>),
    Admitting,
    /// No set passes with them, for these reasons.
    Held(Vec<Problem>),
}

impl Default for State {
    fn default() -> Self {
        Self::Starting(Start::WithChanges, Vec::new())
    }
}

impl Queue {
    /// Starts from the versions that `table` has as accepted.
    pub fn new(table: Table) -> Self {
        Self { table, ..Self::default() }
    }

    /// Takes in the layers as they are now. A waiting layer keeps its place, and only its latest version is tried.
    pub fn update(&mut self, layers: Vec<Layer>, faults: &[Fault], request: Request) {
        let reach = self.table.update(layers, faults, request);
        self.may_be_empty = request.query.allow_empty;
        if reach == Reach::Nothing {
            return;
        }
        (self.is_outdated, self.last_failure) = (true, None);
        self.table.retry(|refusal| reach >= Reach::Deletion || refusal.depends_on_others());
        // A team that keeps deleting layers must not keep a policy out by beginning the start anew.
        if reach == Reach::Essential || reach == Reach::Deletion && self.is_admitting() {
            self.restart();
        }
    }

    /// Takes no set for granted any longer.
    pub fn restart(&mut self) {
        (self.state, self.is_outdated, self.last_failure) = Default::default();
    }

    /// Takes in that the app has refused `set`, and goes back to the versions that it last accepted.
    pub fn reject(&mut self, set: &Attempt, cause: impl Fn(usize) -> Problem) {
        self.table.reject(set, cause);
        self.restart();
        // A team's next edit may be as bad as its last, and must not take a policy down with it again.
        self.state = State::Starting(Start::WithThoseInForce, Vec::new());
    }

    /// Gives another try to all that the checker has refused.
    pub fn ask_checker_again(&mut self) {
        self.table.retry(|refusal| is_from_checker(&refusal.fault.cause));
        (self.is_outdated, self.last_failure) = (true, None);
    }

    /// The checker's reason for a refusal that may pass with time. `check-failed` comes before `rejected`.
    pub fn checker_refusal(&self) -> Option<Reason> {
        let held = if let State::Held(problems) = &self.state { &problems[..] } else { &[] };
        let causes = self
            .table
            .refusals()
            .filter(|refusal| refusal.can_be_retried())
            .map(|refusal| &refusal.fault.cause);
        let reasons = causes.chain(held).filter(|cause| is_from_checker(cause)).map(|cause| cause.reason);
        reasons.max_by_key(|reason| *reason == Reason::CheckFailed)
    }

    pub fn is_admitting(&self) -> bool {
        matches!(self.state, State::Admitting)
    }

    pub fn is_held(&self) -> bool {
        matches!(self.state, State::Held(_))
    }

    /// Whether some version awaits its first verdict.
    pub fn is_deciding(&self) -> bool {
        match self.state {
            State::Starting(..) => true,
            State::Admitting => self.table.rows.values().any(Row::is_waiting),
            State::Held(_) => self.is_outdated,
        }
    }

    /// Whether there is nothing to try, not even again.
    pub fn is_idle(&self) -> bool {
        let has_retries = self.is_admitting() && self.table.rows.values().any(Row::is_due_again);
        !self.is_deciding() && !has_retries
    }

    /// The set that has been admitted so far, or why there is none. `None` while that set lacks a layer which the app
    /// has, and which may yet pass.
    pub fn admitted(&self) -> Option<Result<Attempt, Vec<Problem>>> {
        match &self.state {
            State::Starting(..) => None,
            State::Held(problems) => Some(Err(problems.clone())),
            State::Admitting if self.table.rows.values().any(Row::is_suspended) => None,
            State::Admitting => match self.table.attempt(Vec::new(), |_| true) {
                set if set.needs_check || self.may_be_empty => Some(Ok(set)),
                _ if !self.is_idle() => None,
                _ => {
                    let message = "every layer of this pod is set aside";
                    Some(Err(vec![Problem::error(Reason::MissingLayer, message, "mend one of them")]))
                }
            },
        }
    }

    /// The next set to try. The caller gives it to [`Self::record`] before any other change, or calls [`Self::restart`].
    pub fn pop(&mut self) -> Option<Attempt> {
        if self.is_outdated && self.is_held() {
            self.restart();
        }
        loop {
            let mut attempt = match self.state {
                State::Starting(start, _) => start.attempt(&self.table, &self.batches),
                State::Admitting => {
                    self.batches.pop(&mut self.table).map(|batch| self.table.attempt(batch, |_| true))?
                }
                State::Held(_) => return None,
            };
            match self.known_failure(&attempt) {
                Some(problems) => self.record(attempt, Outcome::Failed(problems)),
                None => {
                    // Only a change has to fit beside the errors, so that they cannot push out a layer that runs.
                    if !self.table.rows_of(&attempt.batch).all(Row::is_suspended) {
                        let causes = self.table.refusals().map(|refusal| &refusal.fault.cause);
                        let errors =
                            causes.chain(self.last_failure.iter().flat_map(|(_, problems)| problems));
                        attempt.held += errors.map(Problem::bytes).sum::<usize>() as u64;
                    }
                    return Some(attempt);
                }
            }
        }
    }

    /// Why `attempt` is sure to fail: it needs a layer that is refused, or it is the set that failed last.
    fn known_failure(&self, attempt: &Attempt) -> Option<Vec<Problem>> {
        let refused =
            self.table.rows.values().filter(|row| row.is_essential()).find_map(|row| row.refusal.as_ref());
        let repeated = self.last_failure.as_ref().filter(|(set, _)| *set == attempt.digest());
        refused
            .map(|refusal| vec![refusal.fault.cause.clone()])
            .or(repeated.map(|(_, problems)| problems.clone()))
    }

    pub fn record(&mut self, attempt: Attempt, outcome: Outcome) {
        let problems = match outcome {
            Outcome::Passed => return self.admit(&attempt),
            Outcome::Fatal(cause) if self.refuse_for_good(&attempt, &cause) => return,
            Outcome::Fatal(cause) => vec![*cause],
            Outcome::Failed(problems) => problems,
        };
        let set = attempt.digest();
        match take(&mut self.state) {
            State::Starting(start, earlier) => self.fail_start(start, earlier, &problems),
            state => {
                self.state = state;
                self.fail_batch(attempt, &problems);
            }
        }
        self.last_failure = Some((set, problems));
    }

    fn admit(&mut self, attempt: &Attempt) {
        let mut may_mend_others = false;
        for (id, row) in &mut self.table.rows {
            let version = attempt.versions.get(id);
            may_mend_others |=
                version.zip(row.passed.as_ref()).is_some_and(|(new, old)| new.may_mend_others(old));
            row.pass(version);
        }
        self.table.retry(|refusal| may_mend_others || refusal.depends_on_others());
        self.state = State::Admitting;
    }

    fn fail_start(&mut self, failed: Start, earlier: Vec<Problem>, problems: &[Problem]) {
        let of_essentials = if failed == Start::Alone { problems.to_vec() } else { earlier };
        self.state = match failed.next(problems) {
            Some(next) => State::Starting(next, of_essentials),
            None if self.table.give_up_lost_texts() => State::default(),
            None => {
                self.batches = Batches::default();
                State::Held(of_essentials)
            }
        };
    }

    fn fail_batch(&mut self, Attempt { batch, versions, .. }: Attempt, problems: &[Problem]) {
        let [id] = &batch[..] else {
            // The layers of a retry are each tried by themselves anyway.
            if self.table.rows_of(&batch).any(Row::is_waiting) {
                self.batches.split(batch);
            }
            return;
        };
        let changed = self.table.changed_essentials();
        let Some((row, version)) = self.table.rows.get_mut(id).zip(versions.get(id)) else { return };
        let mut cause = cause(id, problems);
        // A checker names no layer, so the bases and policies that came with its refusal are named.
        if cause.reason == Reason::Rejected {
            let earlier = row.refusal.take_if(|earlier| {
                earlier.fault.cause.reason == Reason::Rejected && earlier.digest == Some(version.digest)
            });
            cause.places = earlier.map_or(changed, |earlier| earlier.fault.cause.places);
        }
        row.fail(version, cause);
        self.batches.end_turn(id, &self.table);
    }

    /// Sets aside each new version in the batch, for as long as it is the latest. Returns whether there were any.
    fn refuse_for_good(&mut self, attempt: &Attempt, cause: &Problem) -> bool {
        let mut has_refused = false;
        for id in &attempt.batch {
            let Some((row, version)) = self.table.rows.get_mut(id).zip(attempt.versions.get(id)) else {
                continue;
            };
            if !row.has_accepted(version) {
                has_refused = true;
                row.fail(version, cause.clone())
                    .into_iter()
                    .for_each(|refusal| refusal.rejection = Some(Rejection::default()));
            }
        }
        has_refused
    }
}

fn is_from_checker(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::Rejected | Reason::CheckFailed)
}

/// The first error that names the layer `id`, or else the first. A conflict can name every layer, so it is cut short.
fn cause(id: &ObjectId, problems: &[Problem]) -> Problem {
    let is_its = |place: &Place| place.object == *id;
    let errors = problems.iter().filter(|problem| problem.is_error());
    let first = errors.min_by_key(|problem| !problem.places.iter().any(is_its));
    let mut cause =
        first.cloned().unwrap_or_else(|| Problem::error(Reason::Limit, "it cannot be merged", "change it"));
    cause.places.sort_by_key(|place| !is_its(place));
    cause.places.truncate(NAMED);
    cause.places.shrink_to_fit();
    cause
}
