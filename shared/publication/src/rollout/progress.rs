//! How far a rollout is. This is stored: fields may be added; none changes or goes.

use std::collections::{BTreeMap, HashSet};

use laminate_model::{Place, Problem, Reason};
use serde::{Deserialize, Serialize};

use super::health::{Baseline, Failure};
use super::pods::Audience;
use crate::source::Source;
use crate::stage::{RolloutState, RolloutStatus};
use crate::strategy::RolloutStrategy;

/// Of every object of a record.
pub const FORMAT: u32 = 1;
/// How many failures a message spells out.
const NAMED: usize = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    pub format: u32,
    pub source: Source,
    /// That of the replicas.
    pub name: String,
    /// The `resourceVersion` of the source that the publisher has last read, and whether that can be published.
    pub source_version: String,
    pub is_source_valid: bool,
    pub strategy: RolloutStrategy,
    /// The last version that finished. `None` while the replicas disagree on which that is.
    pub stable: Option<u64>,
    /// The latest version.
    pub version: u64,
    /// The number of the last command that was carried out.
    pub command: u64,
    /// `None` while the source has the stable version.
    pub attempt: Option<Attempt>,
    /// Tells the targets that the source last had with the stable content from any others.
    #[serde(default)]
    pub(super) aim: String,
    /// The first of the failures that the stable version's rollout put up with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerated: Vec<Failure>,
}

/// The latest version, on its way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    /// Tells its content from any other.
    pub(super) fingerprint: String,
    pub(super) audience: Option<Audience>,
    pub stop: Option<Stop>,
    /// The namespaces, and how many of them have the version after each wave. Both are empty until pods were looked for.
    pub order: Vec<String>,
    pub waves: Vec<usize>,
    /// How many waves have started.
    pub wave: usize,
    pub(super) baselines: BTreeMap<String, Baseline>,
    /// The namespaces that an abandoned attempt reached, each with how many of its pods were unwell before that.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) recovering: BTreeMap<String, usize>,
    pub failures: Vec<Failure>,
    /// How many of those someone has accepted, by resuming.
    pub(super) accepted: usize,
    pub counts: Counts,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    Paused,
    /// With what it waited for.
    PastDeadline(String),
    PausedOnFailure,
    RevertedOnFailure,
    Aborted,
}

/// Of the latest wave, at most a few seconds ago.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Counts {
    /// Namespaces.
    pub well: usize,
    pub waiting: usize,
    /// Pods that were unwell before it.
    pub left_out: usize,
    pub waiting_for: Option<String>,
}

/// What someone has asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub format: u32,
    /// Another than the last one's.
    pub number: u64,
    /// It means nothing for any other version.
    pub version: u64,
    pub verb: Verb,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Pause,
    Resume,
    Promote,
    Abort,
}

impl Attempt {
    /// The one that follows this, from the first wave. Pods that this one has harmed must not be left out of it as unwell.
    pub(super) fn followed_by(&self, fingerprint: String, audience: Option<Audience>) -> Self {
        let reached =
            self.baselines.iter().map(|(namespace, baseline)| (namespace.clone(), baseline.left_out()));
        Self {
            fingerprint,
            audience,
            recovering: reached.chain(self.recovering.clone()).collect(),
            ..Self::default()
        }
    }

    pub fn is_reverted(&self) -> bool {
        matches!(self.stop, Some(Stop::RevertedOnFailure | Stop::Aborted))
    }

    /// The namespaces of the waves from `first` up to `end`, both counted from zero.
    pub fn in_waves(&self, first: usize, end: usize) -> &[String] {
        let before =
            |wave: usize| wave.checked_sub(1).and_then(|last| self.waves.get(last)).copied().unwrap_or(0);
        self.order.get(before(first)..before(end)).unwrap_or_default()
    }

    pub(super) fn failed(&self) -> HashSet<&str> {
        self.failures.iter().map(|failure| failure.namespace.as_str()).collect()
    }

    fn first_failures(&self) -> String {
        let named: Vec<String> = self.failures.iter().take(NAMED).map(Failure::to_string).collect();
        let more = self.failures.len().checked_sub(NAMED).filter(|more| *more > 0);
        named.join(", and ") + &more.map(|more| format!(", and in {more} more")).unwrap_or_default()
    }
}

impl Progress {
    /// The namespaces that are to have the latest version. One that has failed is without it until the last wave.
    pub(super) fn ahead(&self) -> HashSet<String> {
        let Some(attempt) = self.attempt.as_ref().filter(|attempt| !attempt.is_reverted()) else {
            return HashSet::new();
        };
        let (failed, keeps_it) =
            (attempt.failed(), self.strategy.pauses || attempt.wave == attempt.waves.len());
        attempt
            .in_waves(0, attempt.wave)
            .iter()
            .filter(|name| keeps_it || !failed.contains(name.as_str()))
            .cloned()
            .collect()
    }

    pub fn status(&self) -> RolloutStatus {
        let state = match &self.attempt {
            _ if self.stable.is_none() => RolloutState::Held,
            None => RolloutState::Stable,
            Some(attempt) if attempt.is_reverted() => RolloutState::Reverted,
            Some(Attempt { stop: Some(_), .. }) => RolloutState::Paused,
            Some(_) => RolloutState::Rolling,
        };
        let (wave, waves, failed) = self.attempt.as_ref().map_or((0, 0, self.tolerated.len()), |attempt| {
            (attempt.wave, attempt.waves.len(), attempt.failures.len())
        });
        RolloutStatus { state, version: self.version, stable: self.stable, wave, waves, failed }
    }

    /// Why it does not go on, or else a warning of the failures that are tolerated.
    pub fn problem(&self) -> Option<Problem> {
        let (attempt, version) = (self.attempt.as_ref()?, self.version);
        let (kind, id) = (self.source.object.kind.to_string().to_lowercase(), &self.source.object);
        let run = |verb: &str| format!("`laminate rollout {verb} {kind}/{} -n {}`", id.name, id.namespace);
        let (failed, held) = (Reason::RolloutFailed, Reason::RolloutHeld);
        let (reason, message, remedy) = match &attempt.stop {
            _ if self.stable.is_none() => (
                held,
                "it has no record of a stable version, and its replicas disagree".to_owned(),
                format!(
                    "see that the source has what all should get, and send version {version} with {}",
                    run("promote")
                ),
            ),
            None if attempt.failures.is_empty() => return None,
            None => {
                let message =
                    format!("version {version} goes on, although it has failed {}", attempt.first_failures());
                let problem = Problem::warning(
                    failed,
                    message,
                    "mend those namespaces, which get it with the last wave",
                );
                return Some(problem.at(Place::of(id)));
            }
            Some(Stop::Paused) => (
                held,
                format!("version {version} is paused on request"),
                format!("go on with {}", run("resume")),
            ),
            Some(Stop::PastDeadline(why)) => (
                held,
                format!("version {version} is paused, since a wave has missed its deadline: {why}"),
                format!("mend that, and go on with {}", run("resume")),
            ),
            Some(Stop::PausedOnFailure) => (
                failed,
                format!("version {version} is paused, since it has failed {}", attempt.first_failures()),
                format!("change the source, or accept that with {}", run("resume")),
            ),
            Some(Stop::RevertedOnFailure) => (
                failed,
                format!("version {version} was taken back, since it has failed {}", attempt.first_failures()),
                format!("change the source, or try again with {}", run("resume")),
            ),
            Some(Stop::Aborted) => (
                failed,
                format!("version {version} was taken back on request"),
                format!("change the source, or try again with {}", run("resume")),
            ),
        };
        Some(Problem::error(reason, message, remedy).at(Place::of(id)))
    }

    /// The reason and the message of an Event, if a wave has started or the version has finished since `before`.
    pub(crate) fn news(&self, before: Option<&Self>) -> Option<(&'static str, String)> {
        let (version, old) = (self.version, before?.attempt.as_ref()?);
        match &self.attempt {
            Some(new) if new.wave > old.wave => {
                let (count, wave, waves) =
                    (new.in_waves(new.wave - 1, new.wave).len(), new.wave, new.waves.len());
                Some((
                    "WaveStarted",
                    format!(
                        "version {version}: wave {wave} of {waves} goes to {count} of {} namespaces",
                        new.order.len()
                    ),
                ))
            }
            Some(_) => None,
            None if self.stable == Some(version) => {
                Some(("RolledOut", format!("version {version} is now the stable one")))
            }
            None => Some((
                "RolloutEnded",
                format!("version {version} is withdrawn, since the source has the stable content again"),
            )),
        }
    }
}
