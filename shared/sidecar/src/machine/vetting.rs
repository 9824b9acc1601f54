//! `check`, `rollback` and `isolate`: which files may be written, and which count as accepted.
//!
//! An agent that uses none of them has no [`Vetting`]. Files are accepted once they are written or, with `rollback`,
//! once the app has nothing more to be told over HTTP.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use laminate_merge::generation::{Generation, Limits};
use laminate_merge::isolation::{Isolable, Search, SetAside, Standing};
use laminate_merge::layer::{Fault, Layer, Request};
use laminate_merge::memory;
use laminate_model::{ObjectId, Problem, Problems, Reason, Severity};

use super::accepted::{Accepted, Digests, LISTED};
use super::output::Output;
use super::retry::Retries;
use super::rollback::{Finding, Rollback};
use super::round::{Context, Round, Step};
use super::{Effect, Entry};
use crate::check::Verdict;
use crate::record::{self, Digest, Record, Refusal};
use crate::spec::AgentSpec;
use crate::status::{LayerStatus, RefusedLayer};

/// So many fatal candidates, and so many rejected sets of layers, are remembered.
const REMEMBERED: usize = 64;

#[derive(Debug)]
pub(super) struct Vetting<'a> {
    spec: &'a AgentSpec,
    record: Record,
    digests: Digests,
    /// With `isolate`, the layers of the accepted files. After a restart, only those that the record has kept.
    in_force: BTreeMap<ObjectId, Layer>,
    /// Those of the files that are being written, and those of the files that the app has yet to accept.
    writing: Option<Vec<(Layer, Digest)>>,
    on_trial: Option<Vec<(Layer, Digest)>>,
    rollback: Rollback,

    round: Option<Round>,
    /// The files that the checker has now.
    checking: Option<Digest>,
    verdicts: BTreeMap<Digest, Verdict>,
    set_aside: Vec<(Option<Digest>, SetAside)>,
    /// Why the files stay as they are, if a checker or the app is the reason.
    held: Option<(Problem, Vec<RefusedLayer>)>,
    /// The layers that had changed at the last rejection, until files are accepted again.
    blamed: Vec<RefusedLayer>,
    retries: Retries,
}

/// What the agent is to do next.
#[derive(Debug)]
pub(super) enum Next {
    Write(Arc<Generation>, Vec<Layer>),
    Restore(Arc<Generation>, Vec<LayerStatus>),
    /// The files stay. These are the merge's errors, if any.
    Hold(Vec<Problem>),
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
        let (record, replaced) = stored.unwrap_or_else(|| (Record::new(key), None));
        let mut rollback = Rollback::default();
        let is_on_disk = [0, output.number()].contains(&record.generation);
        rollback.accept(
            if is_on_disk { output.shared() } else { replaced.map(Arc::new) }.filter(|_| spec.rollback),
        );
        Some(Box::new(Self {
            spec,
            in_force: record.kept().map(|layer| (layer.id().clone(), request(spec).placed(layer))).collect(),
            record,
            digests: Digests::default(),
            writing: None,
            on_trial: None,
            rollback,
            round: None,
            checking: None,
            verdicts: BTreeMap::new(),
            set_aside: Vec::new(),
            held: None,
            blamed: Vec::new(),
            retries: Retries::new(random),
        }))
    }

    /// The layers of the files on disk, if those are the accepted ones.
    pub fn layers_on_disk(&self, output: &Output<'_>) -> Option<Vec<LayerStatus>> {
        (self.record.generation != 0 && self.record.generation == output.number())
            .then(|| self.accepted_layers())
    }

    fn accepted_layers(&self) -> Vec<LayerStatus> {
        self.record.accepted.iter().map(|(layer, _)| layer.clone()).collect()
    }

    /// Whether a new round has to wait. A retry that is under way is given up for it.
    pub fn defers(&mut self, now: Instant) -> bool {
        self.round.take_if(|round| round.is_retry);
        self.round.is_some()
            || self.checking.is_some()
            || self.rollback.waits_until().is_some_and(|until| now < until)
    }

    /// The layers are no longer known in full.
    pub fn interrupt(&mut self) {
        self.round = None;
    }

    /// The layers can no longer be merged, for a reason of their own.
    pub fn abandon(&mut self) {
        (self.round, self.held) = (None, None);
    }

    fn is_free(&self) -> bool {
        self.round.is_none() && self.checking.is_none() && !self.rollback.is_restored()
    }

    /// Whether it is time to give refused files another chance.
    pub fn take_retry(&mut self, now: Instant) -> bool {
        let Some(retry) = self.is_free().then(|| self.retries.take_due(now)).flatten() else { return false };
        self.verdicts.retain(|_, verdict| !retry.asks_again || *verdict == Verdict::Accepted);
        true
    }

    pub fn begin(&mut self, layers: Vec<Layer>, faults: &[Fault], is_retry: bool) {
        let known = self.digests.of(layers.clone(), &self.record);
        let digests: BTreeMap<&ObjectId, Digest> =
            known.iter().map(|(layer, digest)| (layer.id(), *digest)).collect();
        self.record.refused.retain(|own| digests.get(&own.layer) == Some(&own.digest));
        let aside: BTreeMap<Digest, &SetAside> =
            self.set_aside.iter().filter_map(|(digest, own)| Some(((*digest)?, own))).collect();
        let (accepted, mut skips) = (Accepted::of(&self.record), false);
        let mut recall = |suspect: &mut Isolable| {
            self.in_force.get(&suspect.id).into_iter().for_each(|layer| suspect.was(layer));
            let Some(&digest) = digests.get(&suspect.id).filter(|_| suspect.current.is_ok()) else { return };
            if let Some(refusal) = self.record.refused.iter().find(|own| own.digest == digest) {
                suspect.current = Err(Box::new(refusal.cause.clone()));
            } else if let Some(SetAside { fault, .. }) = aside.get(&digest).filter(|own| !own.is_untried) {
                let is_slow =
                    matches!(fault.cause.reason, Reason::Rejected | Reason::CheckFailed | Reason::Limit);
                suspect.standing = Standing::RefusedBefore;
                if is_slow && !is_retry {
                    (suspect.current, skips) = (Err(Box::new(fault.cause.clone())), true);
                }
            } else if accepted.has(&suspect.id, digest) {
                suspect.standing = Standing::InForce;
            }
        };
        let search = Search::new(layers, faults, request(self.spec), self.spec.check.is_some(), &mut recall);
        self.round = Some(Round::new(search, known, is_retry, skips));
    }

    /// Does what can be done with no verdict.
    pub fn advance(
        &mut self,
        mut limits: Limits,
        output: &Output<'_>,
        now: Instant,
        effects: &mut Vec<Effect<'a>>,
    ) -> Option<Next> {
        if let Some(files) = self.rollback.take_restore(now) {
            (self.round, self.writing) = (None, None);
            return Some(Next::Restore(files, self.accepted_layers()));
        }
        let (where_output, empty) = (self.where_output(), Generation::default());
        let round = self.round.as_mut().filter(|_| self.checking.is_none())?;
        let kept = self.set_aside.iter().filter_map(|(_, own)| self.in_force.get(&own.fault.id));
        limits.held += kept.map(|layer| memory::of_layer(&layer.object)).sum::<u64>();
        let on_disk = output.current().unwrap_or(&empty);
        match round.advance(Context {
            limits,
            on_disk,
            record: &self.record,
            verdicts: &self.verdicts,
            output: &where_output,
        }) {
            Step::Check(digest, files) => {
                self.checking = Some(digest);
                effects.push(Effect::Check(files));
                None
            }
            Step::Done(outcome, set_aside) => {
                let round = self.round.take()?;
                self.verdicts.retain(|digest, verdict| {
                    round.seen.contains(digest) || round.skips && *verdict != Verdict::Accepted
                });
                let next = self.finish(&round, outcome, set_aside, effects);
                self.schedule(&round, now);
                Some(next)
            }
        }
    }

    fn finish(
        &mut self,
        round: &Round,
        outcome: Result<(Arc<Generation>, Vec<Layer>), Vec<Problem>>,
        set_aside: Vec<SetAside>,
        effects: &mut Vec<Effect<'a>>,
    ) -> Next {
        self.held = None;
        let (files, layers) = match outcome {
            Ok((files, layers)) => (files, self.digests.of(layers, &self.record)),
            Err(mut problems) => {
                self.note(round, set_aside);
                let refusal =
                    problems.pop_if(|last| matches!(last.reason, Reason::Rejected | Reason::CheckFailed));
                refusal.into_iter().for_each(|problem| self.hold(problem, round));
                return Next::Hold(problems);
            }
        };
        if let Some((_, answer)) =
            self.record.rejected.iter().find(|(set, _)| *set == record::of_set(&layers))
        {
            // The app refuses the files without the layers that were set aside for it, too.
            self.hold(rejection(*answer, 1), round);
            self.record.refused.retain(|own| !own.is_unproven);
            self.set_aside.clear();
            effects.push(Effect::Remember(self.record.encode()));
            return Next::Hold(Vec::new());
        }
        self.note(round, set_aside);
        if round.has_killed {
            self.refuse_fatal(effects);
        }
        self.record.checked = self.spec.check.as_ref().map(|_| self.record.of_files(&files));
        let merged = layers.iter().map(|(layer, _)| layer.clone()).collect();
        self.writing = Some(layers);
        Next::Write(files, merged)
    }

    fn hold(&mut self, problem: Problem, round: &Round) {
        let is_rejection = problem.reason == Reason::Rejected;
        let (problem, refused) = Accepted::of(&self.record).blame(problem, &round.layers, &self.blamed);
        if is_rejection {
            self.blamed.clone_from(&refused);
        }
        self.held = Some((problem, refused));
    }

    /// Takes note of what is set aside. Where a checker is the cause, the other layers that changed with it are named too.
    fn note(&mut self, round: &Round, set_aside: Vec<SetAside>) {
        let digests: BTreeMap<&ObjectId, Digest> =
            round.layers.iter().map(|(layer, digest)| (layer.id(), *digest)).collect();
        let accepted = Accepted::of(&self.record);
        let has_changed = |layer: &&Layer| {
            !self.record.accepted.is_empty()
                && digests.get(layer.id()).is_some_and(|own| !accepted.has(layer.id(), *own))
        };
        let changed: Vec<_> =
            round.search.fixed().iter().filter(has_changed).take(10).map(Layer::place).collect();
        let before: BTreeMap<Digest, SetAside> =
            self.set_aside.drain(..).filter_map(|(digest, own)| Some((digest?, own))).collect();
        for mut own in set_aside {
            let digest = digests.get(&own.fault.id).copied();
            if own.fault.cause.reason == Reason::Rejected && own.fault.cause.places.is_empty() {
                let earlier = digest
                    .and_then(|digest| before.get(&digest))
                    .filter(|earlier| earlier.fault.cause.reason == Reason::Rejected);
                own.fault.cause.places =
                    earlier.map_or(&changed, |earlier| &earlier.fault.cause.places).clone();
            }
            self.set_aside.push((digest, own));
        }
    }

    /// The suspects of a run that killed the checker's container are not tried again, in any company.
    fn refuse_fatal(&mut self, effects: &mut Vec<Effect<'a>>) {
        let Some(cause) = Verdict::KilledContainer.problem(&self.where_output()) else { return };
        for (digest, own) in &mut self.set_aside {
            let is_new = |digest: &Digest| self.record.accepted.iter().all(|known| known.1 != *digest);
            if let Some(digest) = digest.filter(is_new).filter(|_| own.is_untried || own.fault.cause == cause)
            {
                own.fault.cause = cause.clone();
                self.record.refused.retain(|other| other.digest != digest);
                self.record.refused.push(Refusal {
                    layer: own.fault.id.clone(),
                    digest,
                    cause: cause.clone(),
                    is_unproven: false,
                    change: None,
                });
            }
        }
        effects.push(Effect::Remember(self.record.encode()));
    }

    fn schedule(&mut self, round: &Round, now: Instant) {
        if round.skips {
            return self.retries.at_once(now);
        }
        let has_untried = self.set_aside.iter().any(|(_, own)| own.is_untried) && !round.has_killed;
        self.retries.after_round(self.verdicts.values(), has_untried, now);
    }

    pub fn checked(&mut self, verdict: Verdict, now: Instant, effects: &mut Vec<Effect<'a>>) {
        let Some(digest) = self.checking.take() else { return };
        effects.push(Effect::Log(Entry::Checked(verdict.clone())));
        match verdict {
            // No other files would fare better.
            Verdict::CannotRun(_) => {
                self.held = None;
                if let Some((round, problem)) = self.round.take().zip(verdict.problem(&self.where_output())) {
                    self.hold(problem, &round);
                }
                self.retries.after_outage(now);
            }
            Verdict::KilledContainer => {
                remember(&mut self.record.fatal, digest);
                effects.push(Effect::Remember(self.record.encode()));
            }
            _ => drop(self.verdicts.insert(digest, verdict)),
        }
    }

    fn where_output(&self) -> String {
        let (namespace, pod) = (
            self.spec.namespace.as_deref().unwrap_or("NAMESPACE"),
            self.spec.pod.as_ref().map_or("POD", |pod| &pod.name),
        );
        match &self.spec.checker {
            Some(container) => format!(
                "see its output with `kubectl logs --namespace {namespace} {pod} --container {container}`"
            ),
            None => "to see its output, give `laminate check` the same layers and `--check`".to_owned(),
        }
    }

    /// The files of the last [`Next`] are on disk.
    pub fn switched(&mut self) {
        if let Some(layers) = self.writing.take() {
            self.on_trial = Some(layers);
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
        let Some((layers, on_disk)) =
            self.on_trial.as_ref().zip(output.current()).filter(|_| self.spec.rollback)
        else {
            return false;
        };
        if output.is_failing() {
            self.rollback.interrupt();
        }
        let set = record::of_set(layers);
        let Some(finding) = self.rollback.answered(rejection, set, on_disk) else { return false };
        let layers = self.on_trial.take().unwrap_or_default();
        if let Finding::ChangeAtFault(answer) = finding {
            // Subsets never go to the live app, so every suspect is set aside.
            let mut suspects = Accepted::of(&self.record).changed(&layers);
            suspects.retain(|(layer, _)| request(self.spec).isolable(&layer.object).is_some());
            self.record.refused.extend(suspects.iter().map(|(layer, digest)| Refusal {
                layer: layer.id().clone(),
                digest: *digest,
                cause: self::rejection(answer, suspects.len()),
                is_unproven: true,
                change: Some((set, suspects.len())),
            }));
            remember(&mut self.record.rejected, (set, answer));
            self.record.generation = output.number();
            effects.extend([Effect::Remember(self.record.encode()), Effect::Keep(output.number())]);
        }
        true
    }

    /// Accepts the files on disk, unless the app `may_object` still.
    pub fn settle(
        &mut self,
        may_object: bool,
        output: &Output<'_>,
        now: Instant,
        effects: &mut Vec<Effect<'a>>,
    ) {
        let Some(layers) = self.on_trial.take_if(|_| !may_object && !self.rollback.is_restored()) else {
            return;
        };
        self.record.accepted = layers.iter().map(|(layer, digest)| (layer.into(), *digest)).collect();
        self.record.generation = output.number();
        self.record.rejected.clear();
        self.blamed.clear();
        // They get their turn once the one that changed has had its own.
        if self.record.release_suspects() {
            self.retries.at_once(now);
        }
        self.record.refused.iter_mut().for_each(|own| own.is_unproven = false);
        let isolable = layers
            .into_iter()
            .map(|(layer, _)| layer)
            .filter(|layer| request(self.spec).isolable(&layer.object).is_some());
        self.in_force = isolable.map(|layer| (layer.id().clone(), layer)).collect();
        self.record.keep(self.set_aside.iter().filter_map(|(_, own)| self.in_force.get(&own.fault.id)));
        effects.push(Effect::Remember(self.record.encode()));
        if self.spec.rollback {
            self.rollback.accept(output.shared());
            effects.push(Effect::Keep(output.number()));
        }
    }

    /// Whether the files on disk may be about to change.
    pub fn is_deciding(&self) -> bool {
        self.round.as_ref().is_some_and(|round| !round.is_retry)
    }

    pub fn is_awaiting_verdict(&self) -> bool {
        self.round.is_some()
            || self.rollback.is_restored()
            || self.retries.next().is_some_and(|retry| !retry.asks_again)
    }

    /// Whether a new pod would take a layer that has brought down the app or its checker here.
    pub fn endangers_new_pod(&self) -> bool {
        !self.record.refused.is_empty()
    }

    pub fn is_holding(&self) -> bool {
        self.held.is_some()
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        self.retries
            .next()
            .filter(|_| self.is_free())
            .map(|retry| retry.at)
            .or(self.rollback.waits_until().filter(|until| now < *until))
    }

    pub fn problems(&self) -> Vec<Problem> {
        let mut problems: Problems = self.held.iter().map(|(problem, _)| problem.clone()).collect();
        self.set_aside
            .iter()
            .for_each(|(_, own)| problems.push_with(Severity::Warning, Reason::SetAside, || own.problem()));
        problems.into_vec()
    }

    pub fn refused(&self) -> Vec<RefusedLayer> {
        let held = self.held.iter().flat_map(|(_, refused)| refused.iter().cloned());
        self.set_aside.iter().map(|(_, own)| own.into()).chain(held).take(LISTED).collect()
    }
}

/// As far as it decides which layers may be set aside.
fn request(spec: &AgentSpec) -> Request<'_> {
    Request { namespace: "", query: &spec.wants, extra: &spec.extra, labels: None, isolate: spec.isolate }
}

fn rejection(answer: u16, suspects: usize) -> Problem {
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
