//! What the commands say of rollouts: how one stands, what may be asked of it, and which waves a change would take.

use std::cell::LazyCell;
use std::cmp::Ordering;
use std::collections::BTreeSet;

use laminate_model::{ObjectId, Problem, Snapshot, annotation};
use laminate_publication::rollout::Failure;
use laminate_publication::rollout::progress::{Command, Counts, FORMAT, Progress, Stop, Verb};
use laminate_publication::{Config, Publications, RolloutState, RolloutStatus, Source};
use serde::Serialize;

use super::ClusterState;
use super::apply::same;
use super::index::LayerIndex;

/// How a rollout stands for whoever waits for the source's current content.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Standing {
    Done,
    /// With what it is at.
    UnderWay(String),
    /// With why no wait would help.
    Stopped(String),
}

/// `source` is the `resourceVersion` that the source has now, if that is known.
pub fn standing(progress: &Progress, source: Option<&str>) -> Standing {
    let (version, problem) = (progress.version, progress.problem());
    let Some(attempt) = progress.attempt.as_ref().filter(|_| has_seen(progress, source)) else {
        return match (has_seen(progress, source), progress.is_source_valid) {
            (false, _) => {
                Standing::UnderWay("the publisher has yet to take up the source's latest change".to_owned())
            }
            (true, false) => {
                Standing::Stopped("the source is invalid; see `kubectl describe` on it".to_owned())
            }
            (true, true) => Standing::Done,
        };
    };
    match problem
        .filter(|problem| problem.is_error())
        .map(|problem| format!("{}; {}", problem.message, problem.remedy))
    {
        Some(text) if attempt.stop == Some(Stop::Paused) => Standing::UnderWay(text),
        Some(text) => Standing::Stopped(text),
        None if !progress.is_source_valid => {
            Standing::Stopped(format!("version {version} does not go on, since the source is invalid"))
        }
        None => {
            let doing = attempt
                .counts
                .waiting_for
                .as_ref()
                .map_or("baking".to_owned(), |why| format!("waiting: {why}"));
            Standing::UnderWay(match (attempt.wave, attempt.waves.len()) {
                (0, _) => format!("version {version} is about to start"),
                (wave, waves) => {
                    let (well, all) = (attempt.counts.well, attempt.counts.well + attempt.counts.waiting);
                    format!(
                        "version {version}, wave {wave} of {waves}: {well} of {all} namespaces are well; {doing}"
                    )
                }
            })
        }
    }
}

/// Whether any publication may have a rollout.
pub fn is_in_use(snapshot: &Snapshot, config: &Config) -> bool {
    config.rules.has_rollouts()
        || snapshot.objects.values().any(|object| object.annotation(annotation::ROLLOUT).is_some())
}

pub fn has_seen(progress: &Progress, source: Option<&str>) -> bool {
    source.is_none_or(|version| version == progress.source_version)
}

/// The command to store after `last`, or why `verb` makes no sense now. `revision` is the version that the user means.
pub fn command(
    progress: &Progress,
    last: Option<Command>,
    verb: Verb,
    revision: Option<u64>,
) -> Result<Command, String> {
    let (version, state) = (progress.version, progress.status().state);
    match (verb, state) {
        _ if revision.is_some_and(|revision| revision != version) => {
            Err(format!("the latest version is {version}"))
        }
        (_, RolloutState::Stable) => {
            Err(format!("no rollout is under way: version {} is stable", progress.stable.unwrap_or(version)))
        }
        (Verb::Promote, _) if !progress.is_source_valid => {
            Err("the source is invalid, so there is nothing to promote".to_owned())
        }
        (Verb::Pause | Verb::Resume | Verb::Abort, RolloutState::Held) => {
            Err("it has no stable version, so it can only be promoted".to_owned())
        }
        (Verb::Pause, RolloutState::Reverted) => Err(format!("version {version} has been taken back")),
        _ => {
            let number = last.map_or(0, |last| last.number).max(progress.command).wrapping_add(1);
            Ok(Command { format: FORMAT, number, version, verb })
        }
    }
}

/// What `rollout status` shows.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub source: Source,
    #[serde(flatten)]
    pub status: RolloutStatus,
    pub wave_list: Vec<Wave>,
    pub counts: Counts,
    pub failures: Vec<Failure>,
    pub problem: Option<Problem>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Wave {
    /// `passed`, `current`, `pending` or `taken back`.
    pub state: &'static str,
    pub namespaces: Vec<String>,
    pub failed: usize,
}

impl Report {
    pub fn of(progress: &Progress) -> Self {
        let attempt = progress.attempt.clone().unwrap_or_default();
        let failed: BTreeSet<&String> = attempt.failures.iter().map(|failure| &failure.namespace).collect();
        let wave = |index: usize| {
            let state = match (index + 1).cmp(&attempt.wave) {
                Ordering::Greater => "pending",
                _ if attempt.is_reverted() => "taken back",
                Ordering::Equal => "current",
                Ordering::Less => "passed",
            };
            let namespaces = attempt.in_waves(index, index + 1).to_vec();
            Wave { state, failed: namespaces.iter().filter(|name| failed.contains(name)).count(), namespaces }
        };
        let wave_list = (0..attempt.waves.len()).map(wave).collect();
        let failures = if progress.attempt.is_some() { attempt.failures } else { progress.tolerated.clone() };
        let (source, status, problem) = (progress.source.clone(), progress.status(), progress.problem());
        Self { source, status, wave_list, counts: attempt.counts, failures, problem }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedRollout {
    pub source: Source,
    /// The namespaces that each wave adds.
    pub waves: Vec<Vec<String>>,
    pub bake_seconds: u64,
}

/// The rollouts that going from `before` to `after` would start. Workloads stand in for the pods that would decide the order.
pub fn planned(before: &ClusterState, after: &ClusterState, config: &Config) -> Vec<PlannedRollout> {
    if !is_in_use(&after.snapshot, config) {
        return Vec::new();
    }
    let (publications, mut all) = (Publications::read(&after.snapshot, config), Vec::new());
    let taken = LazyCell::new(|| {
        let index = LayerIndex::of(&after.snapshot);
        let following = after.consumers().filter(|consumer| consumer.port.is_some());
        following
            .flat_map(|consumer| index.select(consumer).layers)
            .map(|layer| layer.id().clone())
            .collect::<BTreeSet<ObjectId>>()
    });
    for publication in publications.iter().filter(|publication| publication.payload().is_some()) {
        let Some((strategy, name)) = publication.strategy().zip(publication.name()) else { continue };
        let slot = |namespace: &str| ObjectId::new(publication.source.object.kind, namespace, name);
        let targets: Vec<&String> = publication.targets_among(&after.snapshot.namespaces).collect();
        let is_replaced = |namespace: &&String| {
            let [old, new] = [before, after].map(|cluster| cluster.snapshot.objects.get(&slot(namespace)));
            old.is_some() && !same(old, new)
        };
        if !targets.iter().any(is_replaced) {
            continue;
        }
        let namespaces = targets.into_iter().filter_map(|name| after.snapshot.namespaces.get_key_value(name));
        let mut order = strategy.order(
            namespaces.map(|(name, namespace)| (name, &namespace.labels, taken.contains(&slot(name)))),
        );
        let mut waves: Vec<Vec<String>> = strategy
            .waves_of(order.len())
            .into_iter()
            .rev()
            .skip(1)
            .chain([0])
            .map(|start| order.split_off(start))
            .collect();
        waves.reverse();
        all.push(PlannedRollout {
            source: publication.source.clone(),
            waves,
            bake_seconds: strategy.bake.as_secs(),
        });
    }
    all
}
