//! Turns verdicts into writes, a bounded number at a time.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use laminate_shared::model::problem::Reason;
use laminate_shared::model::snapshot::ObjectId;
use laminate_shared::publication::{Occupant, Write, decide};

use super::flags::Settings;
use super::queue::Queue;
use super::view::{News, View};
use super::write::{Outcome, Writer};
use crate::io::api::Api;

/// All that only a leader has. Dropping it abandons the writes in flight.
pub(super) struct Work {
    pub queue: Queue,
    writer: Writer,
    grace: Duration,
    concurrency: usize,
    jobs: FuturesUnordered<LocalBoxFuture<'static, Finished>>,
    /// The slots in flight, each with the latest version that a watch has told of meanwhile.
    busy: HashMap<ObjectId, Option<u64>>,
    /// The API server has asked for a rest until then.
    paused_until: Option<Instant>,
}

#[derive(Debug)]
pub(super) struct Finished {
    pub slot: ObjectId,
    /// `None` if it only looked.
    pub write: Option<Write>,
    pub outcome: Outcome,
}

impl Work {
    pub fn new(api: &Api, settings: &Settings) -> Self {
        Self {
            queue: Queue::default(),
            writer: Writer { api: api.clone(), instance: settings.config.instance.clone() },
            grace: settings.grace,
            concurrency: settings.concurrency,
            jobs: FuturesUnordered::new(),
            busy: HashMap::new(),
            paused_until: None,
        }
    }

    /// Decides again only what `news` can have changed, which keeps an update linear in the namespaces.
    pub fn hear(&mut self, news: News, view: &mut View) {
        match news {
            News::Namespace(name) => {
                for slot in view.inventory.slots(&view.publications, Some(&name)) {
                    self.consider(&slot, true, view);
                }
            }
            News::Slot(slot, version) => match self.busy.get_mut(&slot) {
                Some(heard) => *heard = version.or(Some(u64::MAX)),
                None => self.consider(&slot, true, view),
            },
            News::Relisted => self.busy.values_mut().for_each(|heard| *heard = Some(u64::MAX)),
        }
    }

    pub fn consider_all(&mut self, view: &mut View) {
        self.queue.tidy(Instant::now());
        for slot in view.inventory.slots(&view.publications, None) {
            self.consider(&slot, false, view);
        }
    }

    fn consider(&mut self, slot: &ObjectId, urgent: bool, view: &mut View) {
        if self.due(slot, view).is_some() {
            self.queue.push(slot, urgent);
        }
    }

    /// What to do about `slot` now, if anything: a write, or else a look at the stranger in it.
    fn due(&mut self, slot: &ObjectId, view: &mut View) -> Option<Option<Write>> {
        if self.busy.contains_key(slot) {
            return None;
        }
        let verdict = decide(slot, &view.inventory, &view.publications);
        let clashes =
            verdict.blocked.is_some_and(|problem| problem.reason == Reason::Clash && problem.is_error());
        if verdict.write.is_none() && !clashes {
            self.queue.settle(slot);
            // Nothing would tell us of its going, so it is not remembered for longer than it matters.
            if view.inventory.occupants.get(slot) == Some(&Occupant::Foreign) {
                view.inventory.occupants.remove(slot);
            }
            return None;
        }
        let grace = matches!(verdict.write, Some(Write::Delete(_))).then_some(self.grace);
        let payload = verdict.write.as_ref().and_then(Write::payload);
        self.queue.admit(slot, payload, grace, Instant::now()).then_some(verdict.write)
    }

    /// Starts as many jobs as there is room for. Returns when to call again, should no job finish first.
    pub fn dispatch(&mut self, view: &mut View, now: Instant) -> Option<Instant> {
        if let Some(until) = self.paused_until.filter(|until| now < *until) {
            return Some(until);
        }
        while self.jobs.len() < self.concurrency {
            let Some(slot) = self.queue.pop(now) else { return self.queue.next_timer() };
            let Some(write) = self.due(&slot, view) else { continue };
            self.busy.insert(slot.clone(), None);
            let writer = self.writer.clone();
            let job =
                async move { Finished { outcome: writer.perform(&slot, write.as_ref()).await, slot, write } };
            self.jobs.push(job.boxed_local());
        }
        None
    }

    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Waits for a job to finish; `None` if there is none. Safe to cancel.
    pub async fn next(&mut self) -> Option<Finished> {
        self.jobs.next().await
    }

    pub fn finish(&mut self, Finished { slot, write, outcome }: Finished, view: &mut View) {
        let (now, heard) = (Instant::now(), self.busy.remove(&slot).flatten());
        let problem = match outcome {
            Outcome::Failed(problem, pause) => {
                self.paused_until = self.paused_until.max(pause.map(|pause| now + pause));
                Some(*problem)
            }
            Outcome::Done(seen) | Outcome::Found(seen) => {
                // The watch may have overtaken the answer, and then it knows better.
                match seen {
                    Some(seen) if heard <= seen.version => {
                        view.inventory.occupants.insert(seen.slot, seen.occupant)
                    }
                    None if heard.is_none() => view.inventory.occupants.remove(&slot),
                    _ => None,
                };
                // So that a clash backs off as a failure does.
                write.is_none().then(|| decide(&slot, &view.inventory, &view.publications).blocked).flatten()
            }
        };
        self.queue.attempted(&slot, write.as_ref().and_then(Write::payload), problem, now);
        self.consider(&slot, false, view);
    }
}
