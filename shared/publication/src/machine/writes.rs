//! Turns verdicts into jobs, a bounded number at a time, and settles the race between a job's answer and the watch.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use laminate_model::{ObjectId, Reason};

use super::cache::{Cache, Touched};
use super::queue::Queue;
use super::{Effect, Job, Outcome, Settings, Task};
use crate::{Occupant, Write, decide};

/// All that only a leader has.
#[derive(Debug)]
pub(super) struct Writes {
    pub queue: Queue,
    grace: Duration,
    concurrency: usize,
    in_flight: HashMap<ObjectId, Meanwhile>,
    /// The API server has asked for a pause until then.
    paused_until: Option<Instant>,
    random: fastrand::Rng,
}

/// What the watch has told of a slot since its job started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Meanwhile {
    Nothing,
    Version(u64),
    /// A list, or a version that is no number. Either may be later than the job's answer.
    Unordered,
}

impl Writes {
    pub fn new(settings: &Settings, random: fastrand::Rng) -> Self {
        let Settings { grace, concurrency, .. } = *settings;
        Self {
            queue: Queue::default(),
            grace,
            concurrency,
            in_flight: HashMap::new(),
            paused_until: None,
            random,
        }
    }

    /// Decides again only the slots that an update touched, which keeps a wide change linear in the namespaces.
    pub fn touched(&mut self, touched: Touched, cache: &mut Cache, now: Instant) {
        match touched {
            Touched::Namespace(name) => {
                for slot in cache.inventory.slots(&cache.publications, Some(&name)) {
                    self.consider(&slot, true, cache, now);
                }
            }
            Touched::Slot(slot, version) => match self.in_flight.get_mut(&slot) {
                Some(meanwhile) => *meanwhile = version.map_or(Meanwhile::Unordered, Meanwhile::Version),
                None => self.consider(&slot, true, cache, now),
            },
            Touched::Relisted => {
                self.in_flight.values_mut().for_each(|meanwhile| *meanwhile = Meanwhile::Unordered)
            }
        }
    }

    pub fn consider_all(&mut self, cache: &mut Cache, now: Instant) {
        self.queue.tidy(now);
        for slot in cache.inventory.slots(&cache.publications, None) {
            self.consider(&slot, false, cache, now);
        }
    }

    fn consider(&mut self, slot: &ObjectId, urgent: bool, cache: &mut Cache, now: Instant) {
        if self.due(slot, cache, now).is_some() {
            self.queue.push(slot, urgent);
        }
    }

    /// What to do about `slot` now, if anything.
    fn due(&mut self, slot: &ObjectId, cache: &mut Cache, now: Instant) -> Option<Task> {
        if self.in_flight.contains_key(slot) {
            return None;
        }
        let verdict = decide(slot, &cache.inventory, &cache.publications);
        let clashes =
            verdict.blocked.is_some_and(|problem| problem.reason == Reason::Clash && problem.is_error());
        if verdict.write.is_none() && !clashes {
            self.queue.settle(slot);
            // No watch reports a foreign object's deletion, so one is remembered only while it is in the way.
            if cache.inventory.occupants.get(slot) == Some(&Occupant::Foreign) {
                cache.inventory.occupants.remove(slot);
            }
            return None;
        }
        let grace = matches!(verdict.write, Some(Write::Delete(_))).then_some(self.grace);
        let payload = verdict.write.as_ref().and_then(Write::payload);
        self.queue
            .admit(slot, payload, grace, now)
            .then(|| verdict.write.map(Box::new).map_or(Task::Look, Task::Write))
    }

    /// Starts as many jobs as there is room for.
    pub fn dispatch(&mut self, cache: &mut Cache, now: Instant, effects: &mut Vec<Effect>) {
        self.paused_until.take_if(|until| *until <= now);
        while self.paused_until.is_none() && self.in_flight.len() < self.concurrency {
            let Some(slot) = self.queue.pop(now) else { return };
            let Some(task) = self.due(&slot, cache, now) else { continue };
            self.in_flight.insert(slot.clone(), Meanwhile::Nothing);
            effects.push(Effect::Start(Job { slot, task }));
        }
    }

    /// When to dispatch again, should no job finish first.
    pub fn deadline(&self) -> Option<Instant> {
        self.paused_until.or(self.queue.next_timer().filter(|_| self.in_flight.len() < self.concurrency))
    }

    pub fn finish(&mut self, Job { slot, task }: Job, outcome: Outcome, cache: &mut Cache, now: Instant) {
        let Some(meanwhile) = self.in_flight.remove(&slot) else { return };
        let problem = match outcome {
            Outcome::Failed(problem, pause) => {
                self.paused_until = self.paused_until.max(pause.map(|pause| now + pause));
                Some(*problem)
            }
            Outcome::Done(seen) | Outcome::Found(seen) => {
                let is_latest = match meanwhile {
                    Meanwhile::Nothing => true,
                    Meanwhile::Version(watched) => {
                        seen.as_ref().is_some_and(|seen| Some(watched) <= seen.version)
                    }
                    Meanwhile::Unordered => false,
                };
                match seen {
                    _ if !is_latest => None,
                    Some(seen) => cache.inventory.occupants.insert(seen.slot, seen.occupant),
                    None => cache.inventory.occupants.remove(&slot),
                };
                // So that a clash backs off as a failure does.
                let clash = || decide(&slot, &cache.inventory, &cache.publications).blocked;
                matches!(task, Task::Look).then(clash).flatten()
            }
        };
        self.queue.attempted(&slot, task.write().and_then(Write::payload), problem, self.random.u8(..), now);
        self.consider(&slot, false, cache, now);
    }
}
