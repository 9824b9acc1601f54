//! The publisher's one loop. It feeds events to the state machine, and carries out the effects that come back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::{self, AbortHandle, BoxStream, FuturesUnordered, SelectAll};
use futures_util::{FutureExt, StreamExt};
use laminate_publication::machine::{Effect, Event, Feed, Job, LeaseState, Outcome, PublisherMachine, Role};
use tokio::sync::{Notify, watch};

use super::feed;
use super::flags::Settings;
use super::report::Reporter;
use super::rollout::RolloutClient;
use super::rules::RulesFile;
use super::write::Writer;
use crate::io::api::Api;
use crate::io::shutdown::Shutdown;
use crate::io::{memory, sleep_until};

/// How long the writes in flight get to finish at shutdown.
const DRAIN: Duration = Duration::from_secs(5);
/// How many updates are taken in before the writes get their turn.
const BATCH: usize = 256;

/// Between the driver and the thread that holds the Lease.
#[derive(Default)]
pub(super) struct Signals {
    /// This copy should compete for the Lease.
    pub campaign: Notify,
    pub stopped: Notify,
    /// Counts the beginnings and ends of steps, so it is odd during one.
    steps: AtomicUsize,
}

impl Signals {
    /// Waits until one step has taken minutes. The Lease and `/healthz` must not outlive a loop that hangs.
    pub async fn stuck(&self) {
        let mut before = 0;
        loop {
            tokio::time::sleep(Duration::from_mins(5)).await;
            let now = self.steps.load(Relaxed);
            if std::mem::replace(&mut before, now) == now && now % 2 == 1 {
                return;
            }
        }
    }
}

pub(super) struct Driver {
    machine: PublisherMachine,
    writer: Writer,
    watch_timeout: Duration,
    reporter: Reporter,
    lease: watch::Receiver<LeaseState>,
    signals: Arc<Signals>,
    watches: SelectAll<BoxStream<'static, Event>>,
    stops: BTreeMap<Feed, AbortHandle>,
    jobs: FuturesUnordered<LocalBoxFuture<'static, (Job, Outcome)>>,
    rollouts: RolloutClient,
    /// Those of rollouts and of grants.
    other_jobs: FuturesUnordered<LocalBoxFuture<'static, Event>>,
}

impl Driver {
    pub fn new(
        api: &Api,
        settings: Settings,
        reporter: Reporter,
        lease: watch::Receiver<LeaseState>,
        signals: Arc<Signals>,
    ) -> Self {
        Self {
            writer: Writer { api: api.clone(), instance: settings.machine.config.instance.clone() },
            machine: PublisherMachine::new(settings.machine, fastrand::u64(..), Instant::now()),
            watch_timeout: settings.watch_timeout,
            reporter,
            lease,
            signals,
            watches: SelectAll::new(),
            stops: BTreeMap::new(),
            jobs: FuturesUnordered::new(),
            rollouts: RolloutClient::new(api),
            other_jobs: FuturesUnordered::new(),
        }
    }

    /// Runs until `shutdown`, and then until its writes are done.
    pub async fn run(mut self, mut rules: RulesFile, mut shutdown: Shutdown) {
        loop {
            let now = self.feed(Event::Tick);
            let deadline = Some(self.machine.deadline(now));
            if self.jobs.is_empty() && self.other_jobs.is_empty() {
                memory::release_at_rest(deadline);
            }
            let event = tokio::select! {
                // In this order, so that no write goes on once the term is over.
                biased;
                () = shutdown.requested() => break,
                Ok(()) = self.lease.changed() => {
                    self.lease.mark_changed();
                    None
                }
                () = sleep_until(self.machine.term()) => None,
                read = rules.changed() => Some(Event::Rules(read.map_err(Box::new))),
                Some(event) = self.other_jobs.next() => Some(event),
                Some(first) = self.jobs.next() => {
                    self.finish_all(first);
                    None
                }
                Some(event) = self.watches.next() => Some(event),
                () = sleep_until(deadline) => None,
            };
            if let Some(event) = event {
                self.feed(event);
            }
            for _ in 0..BATCH {
                let Some(event) = self.watches.next().now_or_never().flatten() else { break };
                self.feed(event);
            }
        }
        tracing::info!("stopping");
        let deadline = self.machine.term().map(|term| term.min(Instant::now() + DRAIN));
        while !self.jobs.is_empty() {
            tokio::select! {
                biased;
                () = sleep_until(deadline) => break,
                Some((job, outcome)) = self.jobs.next() => self.reporter.count(&job, &outcome),
            }
        }
    }

    /// Answers come in bursts, and one turn of the loop serves a whole burst.
    fn finish_all(&mut self, first: (Job, Outcome)) {
        let mut next = Some(first);
        while let Some((job, outcome)) = next {
            self.reporter.count(&job, &outcome);
            self.feed(Event::Finished(job, outcome));
            next = self.jobs.next().now_or_never().flatten();
        }
    }

    /// Steps with `event`, and again after each pass. Returns the time of the last step.
    fn feed(&mut self, mut event: Event) -> Instant {
        loop {
            let now = Instant::now();
            // A long step may have outlasted the term that the machine knows of, while the Lease was renewed.
            if self.lease.has_changed().unwrap_or_default() {
                let lease = Event::Lease(self.lease.borrow_and_update().clone());
                self.machine.step(lease, now).into_iter().for_each(|effect| self.perform(effect, now));
            }
            self.signals.steps.fetch_add(1, Relaxed);
            let effects = self.machine.step(event, now);
            self.signals.steps.fetch_add(1, Relaxed);
            let has_pass = effects.iter().any(|effect| matches!(effect, Effect::Planned | Effect::Report));
            effects.into_iter().for_each(|effect| self.perform(effect, now));
            if !has_pass {
                return now;
            }
            event = Event::PassDone;
        }
    }

    fn perform(&mut self, effect: Effect, now: Instant) {
        match effect {
            Effect::Watch(feed) => {
                let Writer { api, instance } = &self.writer;
                let (updates, stop) = stream::abortable(feed::open(&feed, api, instance, self.watch_timeout));
                self.stops.insert(feed.clone(), stop).iter().for_each(AbortHandle::abort);
                self.watches.push(updates.map(move |update| Event::Watched(feed.clone(), update)).boxed());
            }
            Effect::Unwatch(feed) => self.stops.remove(&feed).iter().for_each(AbortHandle::abort),
            Effect::Campaign => self.signals.campaign.notify_one(),
            Effect::Start(job) => {
                let writer = self.writer.clone();
                self.jobs.push(Box::pin(async move {
                    let outcome = writer.perform(&job.slot, job.task.write()).await;
                    (job, outcome)
                }));
            }
            Effect::Rollout(job) => {
                let job = *job;
                let client = self.rollouts.clone();
                self.other_jobs.push(Box::pin(async move {
                    let answer = client.perform(&job.task).await;
                    Event::RolloutFinished(job, answer)
                }));
            }
            Effect::Grant(account, grant) => {
                let writer = self.writer.clone();
                self.other_jobs.push(Box::pin(async move {
                    let outcome = writer.grant(&account, &grant).await;
                    Event::Granted(account, outcome)
                }));
            }
            Effect::Announce(publication, reason, message) => {
                self.reporter.tell(&publication, reason, &message)
            }
            Effect::Become(Role::Leader) => tracing::info!("leading"),
            Effect::Become(Role::Standby) => tracing::info!("standing by"),
            Effect::Become(Role::Deposed) => {
                self.jobs.clear();
                self.other_jobs.clear();
                tracing::warn!("no longer leading: the Lease was not renewed in time, or was taken");
            }
            Effect::Planned => {}
            Effect::Report => {
                let status = self.machine.status(now);
                if let Some(publications) = self.machine.to_announce() {
                    self.reporter.announce(publications, &status.publications);
                }
                self.reporter.show(status, self.machine.waiting_for());
            }
            Effect::RulesChanged => tracing::info!("the rules have changed"),
        }
    }
}
