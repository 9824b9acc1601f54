//! Shows the publisher's status: the log, Events on the sources, and the pages.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use http::StatusCode;
use laminate_model::{ObjectId, Phase, Problem, Reason};
use laminate_publication::machine::{Job, Outcome};
use laminate_publication::{Publication, PublicationStatus, Publications, PublisherStatus, Write};
use tokio::sync::watch;

use super::metrics::Metrics;
use crate::io::api::Api;
use crate::io::events::{Events, Subject};
use crate::io::http::{Handler, json, metrics, pages, text};
use crate::io::telemetry::ProblemLog;

/// For one publication at one time. A hundred failing targets mostly have one cause.
const EVENTS_AT_ONCE: usize = 3;

#[derive(Debug)]
pub(super) struct Reporter {
    /// The status, and what `/readyz` is waiting for.
    page: watch::Sender<(PublisherStatus, Vec<String>)>,
    metrics: Metrics,
    events: Events,
    /// With an allowance of their own, so that hundreds of collected sources do not crowd a warning out.
    successes: Events,
    own_log: ProblemLog,
    publications_log: ProblemLog,
    /// The sources of which something was written since they were last announced as published.
    written: HashSet<ObjectId>,
}

impl Reporter {
    pub fn new(api: &Api) -> Self {
        Self {
            page: watch::Sender::new((PublisherStatus::default(), vec!["the start".to_owned()])),
            metrics: Metrics::default(),
            events: Events::start(api, "laminate-publisher"),
            successes: Events::start(api, "laminate-publisher"),
            own_log: ProblemLog::default(),
            publications_log: ProblemLog::default(),
            written: HashSet::new(),
        }
    }

    pub fn pages(&self) -> Handler {
        let (page, registry) = (self.page.subscribe(), Arc::new(self.metrics.registry()));
        pages(move |path| {
            let (status, awaited) = &*page.borrow();
            match path {
                "/healthz" => Some(text(StatusCode::OK, "ok\n")),
                "/readyz" if status.ready => Some(text(StatusCode::OK, "ok\n")),
                "/readyz" => Some(text(
                    StatusCode::SERVICE_UNAVAILABLE,
                    format!("waiting for {}\n", awaited.join(", ")),
                )),
                "/status" => Some(json(status)),
                "/metrics" => Some(metrics(&registry)),
                _ => None,
            }
        })
    }

    pub fn count(&mut self, Job { slot, task }: &Job, outcome: &Outcome) {
        let Some(write) = task.write() else { return };
        let verb = match write {
            Write::Create(_) => "create",
            Write::Update(..) => "update",
            Write::Replace(..) => "replace",
            Write::Delete(_) => "delete",
        };
        let result = match outcome {
            Outcome::Done(_) => "ok",
            Outcome::Found(_) => "conflict",
            Outcome::Failed(..) => "error",
        };
        self.metrics.writes(verb, result).inc();
        match (outcome, write.payload()) {
            (Outcome::Done(_), None) => tracing::info!(replica = %slot, "pruned"),
            _ => tracing::debug!(replica = %slot, verb, result, "write"),
        }
        if let (Outcome::Done(_), Some(payload)) = (outcome, write.payload()) {
            self.written.insert(payload.source().clone());
        }
    }

    /// Logs, and records as Events, what is new about the publications. `statuses` are theirs, in order.
    pub fn announce(&mut self, publications: &Publications, statuses: &[PublicationStatus]) {
        let all: BTreeSet<&Problem> = statuses.iter().flat_map(problems).collect();
        let all: Vec<Problem> = all.into_iter().cloned().collect();
        let new: BTreeSet<&Problem> = self.publications_log.update(&all).into_iter().collect();
        let mut still_owed = HashSet::new();
        for (publication, status) in publications.iter().zip(statuses) {
            let (subject, id) = (subject(publication), &status.source.object);
            // A lost watch says nothing about the source, and is mostly back before an Event could be sent.
            let newsworthy =
                |problem: &&Problem| new.contains(problem) && problem.reason != Reason::Unreadable;
            for problem in problems(status).filter(newsworthy).take(EVENTS_AT_ONCE) {
                subject.iter().for_each(|subject| self.events.problem(subject, problem));
            }
            if self.written.contains(id) && status.phase == Phase::Ready {
                tracing::info!(source = %status.source, namespaces = status.ready, "published");
                let message = format!("{0} of {0} replicas are current", status.ready);
                subject.iter().for_each(|subject| self.successes.normal(subject, "Published", &message));
            } else if self.written.contains(id) {
                still_owed.insert(id.clone());
            }
        }
        self.written = still_owed;
    }

    pub fn tell(&self, publication: &Publication, reason: &str, message: &str) {
        tracing::info!(source = %publication.source, "{message}");
        subject(publication).iter().for_each(|subject| self.events.normal(subject, reason, message));
    }

    pub fn show(&mut self, status: PublisherStatus, awaited: Vec<String>) {
        self.own_log.update(&status.problems);
        // A page is served under this lock, so no scrape sees the metrics half set.
        self.page.send_modify(|page| {
            self.metrics.show(&status);
            *page = (status, awaited);
        });
    }
}

/// Leaves out the targets that cannot be read: their watch's failure is logged once for them all.
fn problems(status: &PublicationStatus) -> impl Iterator<Item = &Problem> {
    let failing = status.failing.iter().map(|target| &target.problem);
    status.problems.iter().chain(failing.filter(|problem| problem.reason != Reason::Unreadable))
}

/// Nothing is written to another cluster, not even an Event.
fn subject(publication: &Publication) -> Option<Subject> {
    let object = publication.object.as_ref().filter(|_| publication.source.kubeconfig.is_none())?;
    let ObjectId { kind, namespace, name } = object.id.clone();
    Some(Subject { kind: kind.to_string(), namespace, name, uid: object.uid.clone() })
}
