//! How each publication stands, and what a publisher says at `/status`. Fields may be added; none changes or goes.

use laminate_model::{ObjectId, Phase, Problem, Reason, Weight, annotation, text};
use laminate_sidecar::status::StreamStatus;
use serde::{Deserialize, Serialize};

use super::catalog::Publications;
use super::entry::Publication;
use super::inventory::{Inventory, Occupant};
use super::plan::decide;
use super::source::Source;
use super::stage::{RolloutState, RolloutStatus};

/// How many failing targets, unmet requests or unpruned copies are spelt out. One cause tends to hit them all.
const LISTED: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PublisherStatus {
    /// The release of Laminate.
    pub version: String,
    pub instance: String,
    /// Whether this copy holds the Lease. Only the leader knows of failed writes.
    pub leader: bool,
    /// Whether the first lists are in, and the Lease can be reached.
    pub ready: bool,
    pub publications: Vec<PublicationStatus>,
    pub streams: Vec<StreamStatus>,
    /// Those of no one publication.
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PublicationStatus {
    pub source: Source,
    /// The replicas' name. `None`, like `weight`, if it cannot be read.
    pub name: Option<String>,
    pub weight: Option<Weight>,
    pub phase: Phase,
    /// The namespaces that it should be in, not counting those `overridden`.
    pub targets: usize,
    /// Those whose replica has the current content.
    pub ready: usize,
    /// Those where a publication of lower weight has the replica.
    pub overridden: usize,
    /// Those where it cannot be written.
    pub failed: usize,
    /// The first hundred of those.
    pub failing: Vec<FailingTarget>,
    pub problems: Vec<Problem>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutStatus>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailingTarget {
    pub namespace: String,
    pub problem: Problem,
}

/// One status for each publication, in their order. `failure` says why the last write to a slot failed,
/// which only a running publisher knows.
pub fn statuses(
    inventory: &Inventory,
    publications: &Publications,
    failure: impl Fn(&ObjectId) -> Option<Problem>,
) -> Vec<PublicationStatus> {
    publications.iter().map(|publication| status(publication, inventory, publications, &failure)).collect()
}

fn status(
    publication: &Publication,
    inventory: &Inventory,
    publications: &Publications,
    failure: &impl Fn(&ObjectId) -> Option<Problem>,
) -> PublicationStatus {
    let mut status = PublicationStatus {
        source: publication.source.clone(),
        name: publication.name().map(str::to_owned),
        weight: publication.weight,
        phase: Phase::Ready,
        targets: 0,
        ready: 0,
        overridden: 0,
        failed: 0,
        failing: Vec::new(),
        problems: publication
            .problems
            .iter()
            .chain(publication.stage.iter().flat_map(|stage| &stage.problems))
            .cloned()
            .collect(),
        rollout: publication.stage.as_ref().map(|stage| stage.status.clone()),
    };
    for name in publication.targets_among(&inventory.namespaces) {
        let slot =
            ObjectId::new(publication.source.object.kind, name, publication.name().unwrap_or_default());
        let verdict = decide(&slot, inventory, publications);
        if verdict.winner.is_some_and(|winner| winner.rank < publication.rank) {
            status.overridden += 1;
            continue;
        }
        status.targets += 1;
        let Some(payload) = publication.payload() else { continue };
        let replica = inventory.occupants.get(&slot).and_then(Occupant::replica);
        if let Some(problem) = verdict.blocked.or_else(|| verdict.write.and_then(|_| failure(&slot))) {
            status.failed += 1;
            status.failing.extend(
                (status.failed <= LISTED).then(|| FailingTarget { namespace: name.clone(), problem }),
            );
        } else if replica.is_some_and(|replica| replica.content == payload.content) {
            // By content alone, so that a command need not know the publisher's `--label`s.
            status.ready += 1;
        }
    }
    status.phase = phase(&status);
    status
}

fn phase(status: &PublicationStatus) -> Phase {
    let of_source = |problem: &Problem| match problem.reason {
        Reason::Unreadable => Phase::Stale,
        Reason::MissingSource | Reason::RolloutHeld => Phase::Waiting,
        _ => Phase::Invalid,
    };
    let of_target = |target: &FailingTarget| match target.problem.reason {
        Reason::Unreadable => Phase::Stale,
        Reason::Conflict | Reason::Clash => Phase::Conflict,
        Reason::Held | Reason::MissingOwner => Phase::Waiting,
        _ => Phase::Error,
    };
    let errors = status.problems.iter().filter(|problem| problem.is_error());
    let found: Vec<Phase> = errors.map(of_source).chain(status.failing.iter().map(of_target)).collect();
    let by_urgency = [Phase::Stale, Phase::Invalid, Phase::Conflict, Phase::Error, Phase::Waiting];
    let is_rolling = status.rollout.as_ref().is_some_and(|rollout| rollout.state != RolloutState::Stable);
    let otherwise = if status.ready < status.targets || is_rolling { Phase::Applying } else { Phase::Ready };
    by_urgency.into_iter().find(|phase| found.contains(phase)).unwrap_or(otherwise)
}

/// A warning for each copy of a replica that nothing wants and that is not ours to prune; at most a hundred.
pub fn unpruned_copies(inventory: &Inventory, publications: &Publications) -> Vec<Problem> {
    let copies = inventory
        .occupants
        .iter()
        .filter(|(_, occupant)| occupant.replica().is_some_and(|replica| replica.copied));
    let blocked = copies.filter_map(|(slot, _)| decide(slot, inventory, publications).blocked);
    blocked.filter(|problem| problem.reason == Reason::Clash).take(LISTED).collect()
}

/// A warning for each name that a namespace requests and nothing publishes to it; at most a hundred.
pub fn unmet_requests(inventory: &Inventory, publications: &Publications) -> Vec<Problem> {
    let live = inventory.namespaces.iter().filter(|(_, namespace)| !namespace.terminating);
    let requests = live.flat_map(|(name, namespace)| {
        let wanted = text::list(namespace.request.as_deref().unwrap_or_default());
        let unmet = move |wanted: &&str| {
            !publications.named(wanted).any(|publication| publication.targets(name, namespace))
        };
        // Half the list at most, so that one namespace cannot crowd out the rest.
        wanted.filter(unmet).take(LISTED / 2).map(move |wanted| (name, wanted))
    });
    let warning = |(namespace, wanted): (&String, &str)| {
        let remedy = match text::nearest(wanted, publications.iter().filter_map(Publication::name)) {
            Some(near) if near == wanted => "have its publisher include this namespace".to_owned(),
            Some(near) => format!("did you mean {near}?"),
            None => format!("correct its annotation {}", annotation::REQUEST),
        };
        let message = format!("the namespace {namespace} requests {wanted:?}, which nothing publishes to it");
        Problem::warning(Reason::UnmetRequest, message, remedy)
    };
    requests.take(LISTED).map(warning).collect()
}
