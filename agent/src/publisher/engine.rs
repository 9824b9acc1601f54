//! The one loop: take in what has changed, decide, and start the writes that are due.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use laminate_shared::model::problem::{Problem, Reason};
use laminate_shared::publication::{PublisherStatus, Rules, statuses, unmet_requests, unpruned_copies};
use tokio::sync::{Notify, watch};

use super::feed::Feed;
use super::flags::Settings;
use super::lease::Standing;
use super::report::Reporter;
use super::rules::RulesFile;
use super::view::{News, View};
use super::work::{Finished, Work};
use crate::io::api::Api;
use crate::io::shutdown::Shutdown;
use crate::io::telemetry::VERSION;
use crate::io::{heap, sleep_until};

/// How long the writes in flight get to finish at shutdown.
const DRAIN: Duration = Duration::from_secs(5);
/// How many updates are taken in before the writes get their turn.
const BATCH: usize = 256;

pub(super) struct Engine {
    api: Api,
    settings: Settings,
    view: View,
    reporter: Reporter,
    /// `Some` while this copy leads.
    work: Option<Work>,
    standing: Standing,
    /// Whether another copy may have led since the first lists.
    has_stood_by: bool,
    bad_rules: Option<Problem>,
    sync_deadline: Instant,
    next_resync: Instant,
    replan: Chore,
    report: Chore,
}

/// A pass over every slot. It rests in proportion to how long it took, so that however large the cluster and
/// however busy the sources, most of the time is left for writing.
struct Chore {
    wanted: bool,
    not_before: Instant,
}

impl Chore {
    fn due(&self) -> Option<Instant> {
        self.wanted.then_some(self.not_before)
    }

    fn is_due(&self, now: Instant) -> bool {
        self.due().is_some_and(|due| due <= now)
    }

    fn done(&mut self, began: Instant, rest_factor: u32, least_rest: Duration) {
        *self = Self {
            wanted: false,
            not_before: Instant::now() + least_rest.max(began.elapsed() * rest_factor),
        };
    }
}

impl Engine {
    pub fn new(api: &Api, settings: Settings, reporter: Reporter) -> Self {
        let now = Instant::now();
        Self {
            api: api.clone(),
            view: View::new(api, &settings),
            reporter,
            work: None,
            standing: Standing::default(),
            has_stood_by: false,
            bad_rules: None,
            sync_deadline: now + settings.sync_timeout,
            next_resync: now + settings.resync,
            replan: Chore { wanted: true, not_before: now },
            report: Chore { wanted: true, not_before: now },
            settings,
        }
    }

    /// Runs until `shutdown`, and then until its writes are done. `synced` is told once it is fit to lead.
    pub async fn run(
        mut self,
        mut rules: RulesFile,
        mut standing: watch::Receiver<Standing>,
        synced: &Notify,
        mut shutdown: Shutdown,
    ) {
        let mut may_lead = false;
        loop {
            let wake = self.step();
            if !may_lead
                && (self.sync_deadline <= Instant::now() || !self.view.unsynced().any(Feed::is_essential))
            {
                may_lead = true;
                synced.notify_one();
            }
            if self.work.as_ref().is_none_or(Work::is_idle) {
                heap::release_at_rest(Some(wake));
            }
            let term = self.work.as_ref().and(self.standing.term);
            tokio::select! {
                // In this order, so that no write goes on once the term is over.
                biased;
                () = shutdown.requested() => break,
                Ok(()) = standing.changed() => self.standing = standing.borrow_and_update().clone(),
                () = sleep_until(term) => {}
                read = rules.changed() => self.take_rules(read),
                Some(finished) = next_finished(&mut self.work) => self.finish_all(finished),
                news = self.view.next() => self.hear(news),
                () = sleep_until(Some(wake)) => {}
            }
            // Whatever else has arrived counts before the next write is decided.
            for _ in 0..BATCH {
                let Some(news) = self.view.next().now_or_never() else { break };
                self.hear(news);
            }
            self.report.wanted = true;
        }
        tracing::info!("stopping");
        let deadline = self.standing.term.map(|term| term.min(Instant::now() + DRAIN));
        loop {
            tokio::select! {
                biased;
                () = sleep_until(deadline) => break,
                finished = next_finished(&mut self.work) => match finished {
                    Some(finished) => self.reporter.count(&finished),
                    None => break,
                },
            }
        }
    }

    fn hear(&mut self, news: Option<News>) {
        if let (Some(work), Some(news)) = (&mut self.work, news) {
            work.hear(news, &mut self.view);
        }
    }

    /// Answers come in bursts, and one turn of the loop serves a whole burst.
    fn finish_all(&mut self, first: Finished) {
        let (Some(work), mut next) = (&mut self.work, Some(first)) else { return };
        while let Some(finished) = next {
            self.reporter.count(&finished);
            work.finish(finished, &mut self.view);
            next = work.next().now_or_never().flatten();
        }
    }

    fn take_rules(&mut self, read: Result<Rules, Problem>) {
        self.bad_rules = read.as_ref().err().cloned();
        if let Some(rules) = read.ok().filter(|rules| *rules != self.settings.config.rules) {
            tracing::info!("the rules have changed");
            self.settings.config.rules = rules;
            self.view.follow_rules(&self.settings.config);
        }
    }

    /// Does all that is due. Returns when more will be, should nothing happen first.
    fn step(&mut self) -> Instant {
        self.follow_lease();
        self.replan.wanted |= self.view.catch_up(&self.settings.config);
        let now = Instant::now();
        if self.next_resync <= now {
            (self.next_resync, self.replan.wanted) = (now + self.settings.resync, true);
        }
        if self.replan.is_due(now) {
            self.work.iter_mut().for_each(|work| work.consider_all(&mut self.view));
            self.replan.done(now, 3, Duration::ZERO);
        }
        let more_work = self.work.as_mut().and_then(|work| work.dispatch(&mut self.view, Instant::now()));
        let now = Instant::now();
        if self.report.is_due(now) {
            self.publish_status(now);
            self.report.done(now, 50, Duration::from_millis(100));
        }
        let deadline = Some(self.sync_deadline).filter(|deadline| now < *deadline);
        [more_work, deadline, self.replan.due(), self.report.due()]
            .into_iter()
            .flatten()
            .fold(self.next_resync, Instant::min)
    }

    fn follow_lease(&mut self) {
        let leading = self.standing.term.is_some_and(|term| Instant::now() < term);
        if leading && self.work.is_none() {
            tracing::info!("leading");
            if self.has_stood_by {
                self.view.distrust(&self.settings.config);
            }
            (self.work, self.replan.wanted) = (Some(Work::new(&self.api, &self.settings)), true);
        } else if !leading && self.work.take().is_some() {
            tracing::warn!("no longer leading: the Lease was not renewed in time, or was taken");
        } else if !leading && !self.has_stood_by && self.standing.contact == Some(Ok(())) {
            tracing::info!("standing by");
        }
        self.has_stood_by |= !leading && self.standing.contact.is_some();
    }

    fn publish_status(&mut self, now: Instant) {
        let View { inventory, publications, .. } = &self.view;
        let queue = self.work.as_ref().map(|work| &work.queue);
        let publication_statuses = statuses(inventory, publications, |slot| queue?.failure(slot));
        // What a list that is under way leaves unknown is nothing to tell anyone about.
        let steady = self.view.listing().next().is_none();
        if steady && queue.is_some() {
            self.reporter.announce(publications, &publication_statuses);
        }

        let mut problems: Vec<Problem> = self.view.problems().chain(self.bad_rules.clone()).collect();
        problems.extend(self.standing.contact.clone().and_then(Result::err));
        problems.extend(publications.warnings.iter().cloned());
        problems.extend(queue.iter().flat_map(|queue| queue.failed_deletions()));
        if !self.view.unsynced().any(Feed::is_essential) {
            problems.extend(unmet_requests(inventory, publications));
            problems.extend(unpruned_copies(inventory, publications));
        }
        let unsynced = || self.view.unsynced().filter(|feed| !matches!(feed, Feed::Named(_)));
        if self.sync_deadline <= now && unsynced().next().is_some() {
            let names: Vec<String> = unsynced().map(Feed::to_string).collect();
            let message = format!("these have not synced: {}", names.join(", "));
            problems.push(Problem::error(
                Reason::SyncTimeout,
                message,
                "all that does not depend on them goes ahead",
            ));
        }

        let mut awaited: Vec<String> =
            unsynced().filter(|feed| feed.is_essential()).map(Feed::to_string).collect();
        awaited.extend((self.standing.contact != Some(Ok(()))).then(|| "the Lease".to_owned()));
        let status = PublisherStatus {
            version: VERSION.to_owned(),
            instance: self.settings.config.instance.clone(),
            leader: queue.is_some(),
            ready: awaited.is_empty(),
            publications: publication_statuses,
            streams: self.view.streams(),
            problems,
        };
        self.reporter.show(status, awaited);
    }
}

async fn next_finished(work: &mut Option<Work>) -> Option<Finished> {
    work.as_mut()?.next().await
}
