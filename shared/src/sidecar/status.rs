//! What an agent says of itself at `/status`. Fields may be added; none changes or goes.

use serde::{Deserialize, Serialize};

use crate::model::{ObjectId, Phase, Problem, Weight};
use crate::render::layer::Layer;
use crate::sidecar::impact::Level;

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
