//! Which version of a publication each namespace is to have, as its rollout stands.

use std::collections::HashSet;
use std::sync::Arc;

use laminate_model::Problem;
use serde::{Deserialize, Serialize};

use super::payload::Payload;

/// It follows from the record as it is stored, so no replica is ever ahead of what a new leader would find.
#[derive(Debug, Clone, Default)]
pub(super) struct Stage {
    /// `None` leaves every replica as it is.
    pub stable: Option<Arc<Payload>>,
    /// The namespaces that the waves have reached.
    pub ahead: HashSet<String>,
    /// Whether the source has the version that the record is about. If not, those namespaces stay as they are.
    pub has_source: bool,
    pub status: RolloutStatus,
    pub problems: Vec<Problem>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStatus {
    pub state: RolloutState,
    /// The latest version, and the last one that finished.
    pub version: u64,
    pub stable: Option<u64>,
    /// How many waves have started, and how many there are.
    pub wave: usize,
    pub waves: usize,
    /// How many namespaces have failed.
    pub failed: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RolloutState {
    /// It has no record that can be used, or no stable version.
    #[default]
    Held,
    Stable,
    Rolling,
    Paused,
    Reverted,
}

impl RolloutState {
    pub const ALL: [Self; 5] = [Self::Held, Self::Stable, Self::Rolling, Self::Paused, Self::Reverted];
}

impl Stage {
    /// `source` is `None` while that is invalid. Then only a version that is under way is taken back.
    pub fn payload_in<'a>(
        &'a self,
        namespace: &str,
        source: Option<&'a Arc<Payload>>,
    ) -> Option<&'a Arc<Payload>> {
        if self.ahead.contains(namespace) {
            return source.filter(|_| self.has_source);
        }
        self.stable.as_ref().filter(|_| source.is_some() || self.status.state != RolloutState::Stable)
    }

    /// Whether both give every namespace the same.
    pub fn sends_as(&self, other: &Self) -> bool {
        let essence = |stage: &Self| {
            (stage.stable.as_ref().map(|stable| stable.content), stage.has_source, stage.status.state)
        };
        essence(self) == essence(other) && self.ahead == other.ahead
    }
}
