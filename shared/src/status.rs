//! What an agent says of itself at `/status`. Fields may be added; none changes or goes.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::impact::Level;
use crate::layer::{Layer, Weight};
use crate::problem::{Problem, Reason};
use crate::snapshot::ObjectId;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// The first sync is under way, or a required layer is not there.
    #[default]
    Waiting,
    /// The files are current, and the app has been told.
    Ready,
    /// A change is about to be written, or the app is being told of one.
    Applying,
    /// The layers cannot be read now, so the files may be out of date.
    Stale,
    /// A layer cannot be used.
    Invalid,
    /// Layers of equal weight disagree.
    Conflict,
    /// The files cannot be written, or the app cannot be told.
    Error,
}

impl Phase {
    pub const ALL: [Self; 7] =
        [Self::Waiting, Self::Ready, Self::Applying, Self::Stale, Self::Invalid, Self::Conflict, Self::Error];

    /// The phase of an agent with these problems. `ready` says that a generation is on disk,
    /// `synced` that the layers have been read in full, and `busy` that a write or an action is due.
    pub fn of<'a>(
        problems: impl IntoIterator<Item = &'a Problem>,
        ready: bool,
        synced: bool,
        busy: bool,
    ) -> Self {
        let unsynced = if ready { Self::Stale } else { Self::Waiting };
        let of_problem = |problem: &Problem| match problem.reason {
            Reason::WriteFailed | Reason::ActionFailed | Reason::EvictionHeld => Self::Error,
            Reason::Forbidden | Reason::Unreachable | Reason::Unreadable | Reason::SyncTimeout => unsynced,
            Reason::MissingLayer => Self::Waiting,
            Reason::Conflict => Self::Conflict,
            _ => Self::Invalid,
        };
        // A failed action comes last: a bad layer or a lost connection is the likelier cause of it.
        let by_urgency = [Self::Stale, Self::Invalid, Self::Conflict, Self::Waiting, Self::Error];
        let found: Vec<Self> =
            problems.into_iter().filter(|problem| problem.is_error()).map(of_problem).collect();
        match by_urgency.into_iter().find(|phase| found.contains(phase)) {
            Some(phase) => phase,
            None if !synced => unsynced,
            None if busy || !ready => Self::Applying,
            None => Self::Ready,
        }
    }
}

impl Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentStatus {
    /// The release of Laminate.
    pub version: String,
    pub phase: Phase,
    /// Whether a complete generation is on disk.
    pub ready: bool,
    pub namespace: String,
    pub stacks: Vec<String>,
    /// The number of the generation on disk; 0 if there is none.
    pub generation: u64,
    pub files: Vec<String>,
    /// Their size, rounded up to 4 KiB.
    pub bytes: usize,
    /// The layers that the files on disk are known to be the merge of, weakest first.
    pub layers: Vec<LayerStatus>,
    pub streams: Vec<StreamStatus>,
    /// What the app has yet to be told, the highest level first.
    pub owed: Vec<OwedStatus>,
    pub problems: Vec<Problem>,
}

impl AgentStatus {
    /// What stands between the agent and its next generation, one thing a line.
    pub fn waiting_for(&self) -> Vec<String> {
        let unlisted = self.streams.iter().filter(|stream| !stream.live);
        let unlisted = unlisted.map(|stream| format!("waiting for the list of {}", stream.name));
        let errors = self.problems.iter().filter(|problem| problem.is_error()).map(ToString::to_string);
        let lines: Vec<String> = unlisted.chain(errors).collect();
        if lines.is_empty() { vec!["waiting for the files to be written".to_owned()] } else { lines }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LayerStatus {
    #[serde(flatten)]
    pub id: ObjectId,
    pub weight: Weight,
    /// Empty for a folder.
    pub resource_version: String,
}

impl From<&Layer> for LayerStatus {
    fn from(layer: &Layer) -> Self {
        Self { id: layer.id().clone(), weight: layer.weight, resource_version: layer.object.version.clone() }
    }
}

/// One watch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamStatus {
    /// `configmaps`, `secrets` or `secrets/NAME`.
    pub name: String,
    /// Whether it has listed, and has not failed or fallen silent since.
    pub live: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwedStatus {
    pub level: Level,
    pub action: String,
    pub changes: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_phase_names_what_to_look_at_first() {
        let phase = |reasons: &[Reason], ready| {
            let problems: Vec<Problem> =
                reasons.iter().map(|reason| Problem::error(*reason, "", "")).collect();
            Phase::of(&problems, ready, true, false)
        };
        assert_eq!(phase(&[], true), Phase::Ready);
        assert_eq!(phase(&[Reason::Forbidden], false), Phase::Waiting);
        assert_eq!(phase(&[Reason::Conflict, Reason::Unreachable], true), Phase::Stale);
        assert_eq!(phase(&[Reason::EvictionHeld, Reason::Syntax], true), Phase::Invalid);
        assert_eq!(phase(&[Reason::ActionFailed], true), Phase::Error);
        assert_eq!(
            Phase::of(&[Problem::warning(Reason::Conflict, "", "")], true, true, true),
            Phase::Applying
        );
        assert_eq!(Phase::of(&[], true, false, false), Phase::Stale);
    }
}
