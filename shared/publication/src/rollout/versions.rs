//! The one decision of a rollout. This half says which version is stable, which is to go out, and what people have asked.

use std::time::{Duration, Instant};

use laminate_model::{Object, ObjectId, annotation};

use super::decision::{Ask, Change, Decision, Facts};
use super::observations::Observations;
use super::pods::Audience;
use super::progress::{Attempt, FORMAT, Progress, Stop, Verb};
use super::record::{Record, Stable};
use super::waves::{Outcome, Waves};
use crate::digest::Digest;
use crate::payload::Payload;

/// The least time between two writes that only bring the counts up to date.
const COUNTS_APART: Duration = Duration::from_secs(2);

/// So many tolerated failures are kept once a version is stable.
const TOLERATED: usize = 100;

struct Versions<'a> {
    record: &'a Record,
    facts: &'a Facts<'a>,
    seen: &'a Observations,
    /// As it should be stored.
    progress: Progress,
    decision: Decision,
}

/// Whether the progress may be stored, or has to wait for the decision's other steps.
#[derive(PartialEq)]
enum Step {
    Store,
    Wait,
}

pub(crate) fn decide<'a>(
    record: &'a Record,
    facts: &'a Facts<'a>,
    seen: &'a Observations,
    now: Instant,
) -> Decision {
    let Some(progress) = updated(record, facts).filter(|_| record.unreadable().is_none()) else {
        return Decision::default();
    };
    let stable = progress.stable.and_then(|version| record.stables.get(&version));
    let mut versions = Versions { record, facts, seen, progress, decision: Decision::default() };
    let step = match (stable, facts.publication.payload()) {
        (Some(stable), source) => versions.go_on(stable, source.map(AsRef::as_ref), now),
        (None, Some(source)) => versions.find_stable(source),
        (None, None) => Step::Wait,
    };
    if step == Step::Store {
        versions.store(now);
    }
    versions.decision
}

/// The stored progress, or a first one, with what the source says now.
fn updated(record: &Record, facts: &Facts<'_>) -> Option<Progress> {
    let publication = facts.publication;
    let stored = record.progress.clone();
    let strategy = publication.strategy().or(stored.as_ref().map(|progress| &progress.strategy))?.clone();
    // If only the progress is lost, the stable content is still the way back.
    let left = record.stables.keys().max().copied();
    let mut progress = stored.unwrap_or_else(|| Progress {
        format: FORMAT,
        source: publication.source.clone(),
        name: String::new(),
        source_version: String::new(),
        is_source_valid: false,
        strategy: strategy.clone(),
        stable: left,
        version: left.unwrap_or(0),
        command: record.command.map_or(0, |command| command.number),
        attempt: None,
        aim: String::new(),
        tolerated: Vec::new(),
    });
    (progress.strategy, progress.is_source_valid) = (strategy, publication.payload().is_some());
    publication.name().into_iter().for_each(|name| name.clone_into(&mut progress.name));
    publication.object.iter().for_each(|object| progress.source_version.clone_from(&object.version));
    Some(progress)
}

impl Versions<'_> {
    /// With no record, the stable version is what the replicas agree on.
    fn find_stable(&mut self, source: &Payload) -> Step {
        let targets = (self.facts.targets)();
        if !self.facts.has_rights || targets.values().any(|target| !target.is_known) {
            let namespace = targets.keys().next().filter(|_| !self.facts.has_rights);
            self.decision.asks.extend(namespace.map(|name| Ask::Rights((*name).clone())));
            return Step::Wait;
        }
        let mut replicas = targets.iter().filter_map(|(name, target)| Some((*name, target.replica?)));
        let (first, next) = (replicas.next(), self.progress.version + 1);
        match first {
            Some((_, first)) if replicas.any(|(_, other)| other.content != first.content) => {
                self.hold_for_promotion(source)
            }
            // One namespace's object is not to be copied to those that never had it.
            Some((_, first))
                if first.content != source.content
                    && (first.copied || targets.values().any(|target| target.replica.is_none())) =>
            {
                self.hold_for_promotion(source)
            }
            Some((namespace, first)) if first.content != source.content => {
                let Some(replica) =
                    self.seen.replica.as_ref().filter(|replica| Digest::of_content(replica) == first.content)
                else {
                    self.decision.asks.push(Ask::Replica(ObjectId::new(
                        source.source().kind,
                        namespace,
                        &self.progress.name,
                    )));
                    return Step::Wait;
                };
                let version = replica.annotation(annotation::SOURCE_VERSION).unwrap_or_default().to_owned();
                let adopted = Payload::of(Object { id: source.source().clone(), ..replica.clone() }, version);
                // The source has yet to be compared with it.
                self.progress.source_version.clear();
                self.finish(next, &adopted)
            }
            _ => self.finish(next, source),
        }
    }

    /// With no stable object there is no key for a fingerprint, so the source's version stands in.
    fn hold_for_promotion(&mut self, source: &Payload) -> Step {
        self.progress.stable = None;
        self.take_up(format!("source version {}", source.version), source);
        match self.command() {
            Some(Verb::Promote) => self.finish(self.progress.version, source),
            _ => Step::Store,
        }
    }

    /// Starts on a new version, unless this is the one that is under way.
    fn take_up(&mut self, fingerprint: String, source: &Payload) {
        if self.progress.attempt.as_ref().is_none_or(|attempt| attempt.fingerprint != fingerprint) {
            self.progress.version += 1;
            let last = self.progress.attempt.take().unwrap_or_default();
            self.progress.attempt = Some(last.followed_by(fingerprint, Audience::of(source.object())));
        }
    }

    /// The command that has yet to be carried out, if it is for the latest version.
    fn command(&mut self) -> Option<Verb> {
        let command = self.record.command.filter(|command| command.number != self.progress.command)?;
        self.progress.command = command.number;
        (command.version == self.progress.version).then_some(command.verb)
    }

    fn go_on(&mut self, stable: &Stable, source: Option<&Payload>, now: Instant) -> Step {
        match source {
            Some(source) if source.content == stable.payload.content => {
                (self.progress.attempt, self.progress.aim) = (None, self.facts.publication.aim());
            }
            // It went everywhere while the source had no `rollout`, and this record is from before that.
            Some(source) if self.progress.attempt.is_none() && self.is_everywhere(source) => {
                return self.finish(self.progress.version + 1, source);
            }
            Some(source) => self.take_up(stable.fingerprint(&source.content), source),
            None => {}
        }
        let (verb, is_new) = (
            self.command(),
            self.record.progress.as_ref().is_none_or(|old| old.version != self.progress.version),
        );
        let Some(attempt) = self.progress.attempt.as_mut().filter(|_| !is_new) else { return Step::Store };
        match (verb, source) {
            (Some(Verb::Promote), Some(source)) => return self.finish(self.progress.version, source),
            (Some(verb), _) => obey(verb, attempt),
            (None, _) => {
                let waves =
                    Waves { stable, facts: self.facts, seen: self.seen, decision: &mut self.decision, now };
                if let (Outcome::Finished, Some(source)) = (waves.advance(&mut self.progress), source) {
                    return self.finish(self.progress.version, source);
                }
            }
        }
        Step::Store
    }

    fn is_everywhere(&self, source: &Payload) -> bool {
        let targets = (self.facts.targets)();
        !targets.is_empty()
            && targets.values().all(|target| {
                target.is_known && target.replica.is_some_and(|replica| replica.content == source.content)
            })
    }

    /// Makes `payload` the stable version. Its content is stored first, so the progress never names what is not there.
    fn finish(&mut self, version: u64, payload: &Payload) -> Step {
        if self.record.stables.get(&version).is_some_and(|stable| stable.payload.content == payload.content) {
            let failures = self.progress.attempt.take().into_iter().flat_map(|attempt| attempt.failures);
            (self.progress.stable, self.progress.version) = (Some(version), version);
            (self.progress.tolerated, self.progress.aim) =
                (failures.take(TOLERATED).collect(), self.facts.publication.aim());
            return Step::Store;
        }
        let id = self.facts.name.stable(payload.source().kind, version);
        self.decision.change = Some(match self.record.objects.get(&id) {
            Some(leftover) => Change::Delete(id, leftover.uid.clone()),
            None => Change::Put(Box::new(self.facts.name.holding_stable(version, payload))),
        });
        Step::Wait
    }

    fn store(&mut self, now: Instant) {
        let (name, objects, old) = (self.facts.name, &self.record.objects, self.record.progress.as_ref());
        // The record grows with the namespaces, and so does the time between such writes.
        let size = self.progress.attempt.as_ref().map_or(0, |attempt| attempt.order.len());
        let not_before = self.seen.stored + COUNTS_APART + Duration::from_millis(size as u64);
        if let Some((new, old)) = self.progress.attempt.as_mut().zip(old.and_then(|old| old.attempt.as_ref()))
            && now < not_before
            && (new.wave, &new.stop, &new.fingerprint) == (old.wave, &old.stop, &old.fingerprint)
            && new.counts != old.counts
        {
            new.counts.clone_from(&old.counts);
            self.decision.again = Some(self.decision.again.map_or(not_before, |again| again.min(not_before)));
        }
        let kept = [
            name.progress(),
            name.commands(),
            name.stable(self.progress.source.object.kind, self.progress.stable.unwrap_or(0)),
        ];
        self.decision.change = if old != Some(&self.progress) {
            let version =
                objects.get(&name.progress()).map(|stored| stored.version.clone()).unwrap_or_default();
            Some(Change::Put(Box::new(Object { version, ..name.holding_progress(&self.progress) })))
        } else if !objects.contains_key(&name.commands()) {
            Some(Change::Put(Box::new(name.empty(name.commands()))))
        } else {
            objects
                .iter()
                .find(|(id, _)| !kept.contains(id))
                .map(|(id, stored)| Change::Delete(id.clone(), stored.uid.clone()))
        };
    }
}

fn obey(verb: Verb, attempt: &mut Attempt) {
    match verb {
        Verb::Pause => drop(attempt.stop.get_or_insert(Stop::Paused)),
        Verb::Abort if !attempt.is_reverted() => attempt.stop = Some(Stop::Aborted),
        Verb::Resume if attempt.is_reverted() => {
            *attempt = attempt.followed_by(attempt.fingerprint.clone(), attempt.audience.clone());
        }
        Verb::Resume => match attempt.stop.take() {
            Some(Stop::PausedOnFailure) => attempt.accepted = attempt.failures.len(),
            Some(Stop::PastDeadline(_)) => attempt.recovering.clear(),
            _ => {}
        },
        // An invalid source has no content to promote.
        Verb::Abort | Verb::Promote => {}
    }
}
