//! The admission queue: which set of versions to try next.
//!
//! The queue first looks for any set that passes with the latest bases and policies. To that set it then adds the
//! layers that have changed. A batch that passes is admitted, a batch that fails is split in two, and a single layer
//! that fails keeps its earlier version.

use std::collections::{BTreeSet, VecDeque};
use std::mem::take;

use laminate_merge::layer::{Fault, Layer, Request};
use laminate_model::{ObjectId, Place, Problem, Reason};

use super::attempt::{Attempt, Outcome};
use super::refusal::{NAMED, Refusal, Rejection};
use super::row::{Reach, Row};
use super::table::Table;
use crate::digest::Digest;

type Batch = Vec<ObjectId>;

#[derive(Debug, Default)]
pub(crate) struct Queue {
    pub table: Table,
    state: State,
    /// Whether a layer has changed since the queue began to look for a set to start from.
    is_outdated: bool,
    /// The halves of batches that have failed. A waiting layer that is in none of them has just changed.
    batches: VecDeque<Batch>,
    /// Whether the last try was of layers that had just changed. They take turns with `batches`, so neither starves.
    was_change_last: bool,
    /// Refused layers that get another try when no layer is waiting.
    retries: VecDeque<Batch>,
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

/// The isolable layers to try the bases and policies with, in order.
#[derive(Debug, Clone, Copy)]
enum Start {
    WithChanges,
    WithThoseInForce,
    Alone,
    /// A base may need a team's file. So all layers are tried, less one of the [`PARTS`].
    Without(usize),
}

/// Nothing, then each half, each quarter and each eighth.
const PARTS: usize = 1 + 2 + 4 + 8;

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
        if reach == Reach::Essential || reach == Reach::Deletion && matches!(self.state, State::Admitting) {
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
        let has_retries =
            matches!(self.state, State::Admitting) && self.table.rows.values().any(Row::is_due_again);
        !self.is_deciding() && !has_retries
    }

    /// The set that has been admitted so far, or why there is none. `None` while that set lacks a layer which the app
    /// has, and which may yet pass.
    pub fn admitted(&self) -> Option<Result<Attempt, Vec<Problem>>> {
        match &self.state {
            State::Starting(..) => None,
            State::Held(problems) => Some(Err(problems.clone())),
            State::Admitting if self.table.rows.values().any(|row| row.is_suspended) => None,
            State::Admitting => match self.table.attempt(|_, row| row.in_force()) {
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
                State::Starting(start, _) => self.start(start),
                State::Admitting => self.next_batch().map(|batch| self.with(batch))?,
                State::Held(_) => return None,
            };
            match self.known_failure(&attempt) {
                Some(problems) => self.record(attempt, Outcome::Failed(problems)),
                None => {
                    // Only a change has to fit beside the errors, so that they cannot push out a layer that runs.
                    if self.rows(&attempt.batch).any(|row| !row.is_suspended) {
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

    fn known_failure(&self, attempt: &Attempt) -> Option<Vec<Problem>> {
        let refused =
            self.table.rows.values().filter(|row| row.is_essential()).find_map(|row| row.refusal.as_ref());
        let repeated = self.last_failure.as_ref().filter(|(set, _)| *set == attempt.digest());
        refused
            .map(|refusal| vec![refusal.fault.cause.clone()])
            .or(repeated.map(|(_, problems)| problems.clone()))
    }

    fn rows<'a>(&'a self, batch: &'a [ObjectId]) -> impl Iterator<Item = &'a Row> {
        batch.iter().filter_map(|id| self.table.rows.get(id))
    }

    /// The set in force, with the candidates of `batch`.
    fn with(&self, batch: Batch) -> Attempt {
        let members = BTreeSet::from_iter(&batch);
        let attempt =
            self.table.attempt(|id, row| if members.contains(id) { row.candidate() } else { row.in_force() });
        Attempt { batch, ..attempt }
    }

    fn start(&self, start: Start) -> Attempt {
        let mut batch = Batch::new();
        match start {
            Start::WithChanges => return self.with(self.unbatched(Row::is_waiting)),
            Start::WithThoseInForce => return self.with(batch),
            Start::Alone => {}
            Start::Without(part) => {
                batch = self.table.by_seniority(|_, row| !row.is_essential() && row.candidate().is_some());
                // Parts 1 and 2 are the halves, 3 to 6 the quarters, and so on, each from the newest layers.
                let count = 1 << (part + 1).ilog2();
                let size = if part == 0 { 0 } else { batch.len().div_ceil(count) };
                let end = batch.len().saturating_sub((part + 1 - count) * size);
                batch.drain(end.saturating_sub(size)..end);
            }
        }
        let members = BTreeSet::from_iter(&batch);
        let attempt = self.table.attempt(|id, row| match members.contains(id) {
            true => row.candidate(),
            false => row.in_force().filter(|_| row.is_essential()),
        });
        Attempt { batch, ..attempt }
    }

    fn unbatched(&self, test: fn(&Row) -> bool) -> Batch {
        let batched = BTreeSet::from_iter(self.batches.iter().flatten());
        self.table.by_seniority(|id, row| test(row) && !batched.contains(id))
    }

    fn next_batch(&mut self) -> Option<Batch> {
        prune(&mut self.batches, &self.table, Row::is_waiting);
        prune(&mut self.retries, &self.table, Row::is_due_again);
        // Nothing can be written while a layer is suspended, so those go first.
        let has_suspended = |batch: &Batch| self.rows(batch).any(|row| row.is_suspended);
        if let Some(index) = self.batches.iter().position(has_suspended) {
            return self.batches.remove(index);
        }
        let suspended = self.unbatched(|row| row.is_suspended);
        if !suspended.is_empty() {
            return Some(suspended);
        }
        let changed = self.unbatched(Row::is_waiting);
        self.was_change_last = !changed.is_empty() && (!self.was_change_last || self.batches.is_empty());
        if self.was_change_last {
            return Some(changed);
        }
        if self.batches.is_empty() && self.retries.is_empty() {
            self.plan_retries();
        }
        self.batches.pop_front().or_else(|| self.retries.pop_front())
    }

    /// Two teams that change a shared setting are refused one after the other, and pass only together. So refused layers
    /// are tried all at once, then each with those that its error names, and then each by itself.
    fn plan_retries(&mut self) {
        let due = self.table.by_seniority(|_, row| row.is_due_again());
        let named = |id: &ObjectId| -> Batch {
            let refusal = self.table.rows.get(id).and_then(|row| row.refusal.as_ref());
            let places = refusal.into_iter().flat_map(|refusal| &refusal.fault.cause.places);
            BTreeSet::from_iter(places.map(|place| &place.object).chain([id])).into_iter().cloned().collect()
        };
        let is_refused = |row: &Row| row.refusal.as_ref().is_some_and(Refusal::can_be_retried);
        let all = self.table.by_seniority(|_, row| {
            is_refused(row) && row.refusal.as_ref().is_some_and(Refusal::depends_on_others)
        });
        let mut groups: VecDeque<Batch> = [all].into_iter().chain(due.iter().map(named)).collect();
        prune(&mut groups, &self.table, is_refused);
        groups.retain(|group| group.len() > 1 && !due.is_empty());
        let members = BTreeSet::from_iter(groups.iter().flatten());
        self.table.retry(|refusal| members.contains(&refusal.fault.id));
        let singles = self.table.by_seniority(|_, row| row.is_due_again()).into_iter().map(|id| vec![id]);
        self.retries = groups.into_iter().chain(singles).collect();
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
            State::Starting(start, earlier) => self.next_start(start, earlier, &problems),
            state => {
                self.state = state;
                self.split(attempt, &problems);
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

    fn next_start(&mut self, failed: Start, earlier: Vec<Problem>, problems: &[Problem]) {
        let may_need_a_layer =
            problems.iter().any(|problem| matches!(problem.reason, Reason::Rejected | Reason::Schema));
        self.state = match failed {
            Start::WithChanges => State::Starting(Start::WithThoseInForce, earlier),
            Start::WithThoseInForce => State::Starting(Start::Alone, earlier),
            Start::Alone if may_need_a_layer => State::Starting(Start::Without(0), problems.to_vec()),
            Start::Without(part) if part + 1 < PARTS => State::Starting(Start::Without(part + 1), earlier),
            _ if self.table.give_up_lost_texts() => State::default(),
            Start::Alone => State::Held(problems.to_vec()),
            Start::Without(_) => State::Held(earlier),
        };
        if self.is_held() {
            self.batches.clear();
        }
    }

    fn split(&mut self, Attempt { mut batch, versions, .. }: Attempt, problems: &[Problem]) {
        let [id] = &batch[..] else {
            // The layers of a retry are each tried by themselves anyway.
            if self.rows(&batch).any(Row::is_waiting) {
                self.batches.push_front(batch.split_off(batch.len() / 2));
                self.batches.push_front(batch);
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
        self.end_turn(id);
    }

    /// Sends the namespace of the layer that has failed to the back, so that one team's faults delay no other team.
    fn end_turn(&mut self, failed: &ObjectId) {
        let namespace = |id: &ObjectId| self.table.rows.get(id).and_then(Row::source_namespace);
        let its_layers =
            |batch: &mut Batch| batch.extract_if(.., |id| namespace(id) == namespace(failed)).collect();
        let moved: Vec<Batch> = self.batches.iter_mut().map(its_layers).collect();
        self.batches.extend(moved);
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

/// Keeps in `batches` the layers whose rows meet `test`.
fn prune(batches: &mut VecDeque<Batch>, table: &Table, test: impl Fn(&Row) -> bool) {
    batches.retain_mut(|batch| {
        batch.retain(|id| table.rows.get(id).is_some_and(&test));
        !batch.is_empty()
    });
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
