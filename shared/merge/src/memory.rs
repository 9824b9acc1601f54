//! What a memory limit allows, and what layers and files take of it for as long as they are held.
//!
//! Refusing them beats being killed for them. Every price here is checked by the `cost` fuzzer.

use laminate_model::{Need, Object, ObjectId, Place, Problem, Reason, limit};

use super::budget::Cost;

/// The memory limit of an injected agent, unless its template names another.
pub const DEFAULT_LIMIT: u64 = 128 << 20;
/// What a process that has no memory limit holds itself to.
pub const NO_LIMIT: u64 = 1 << 30;

/// What a process takes with no layers, with room for a page of a list.
const BASE: u64 = 12 << 20;
/// Each byte of a layer can be there four times: in two versions of the layer, and on the volume in two generations.
const COPIES: u64 = 4;
/// For each 4 bytes of memory. Under the default limit, that comes to half a second.
const STEPS: usize = 5;

/// A memory-backed volume's pages, inodes and names are charged to whoever wrote them.
pub(super) const PAGE: usize = 4096;
/// One file or folder on the volume, and all that an agent keeps of it.
pub(super) const ENTRY: usize = 4096;
/// For each byte of its path.
pub(super) const PATH_BYTE: usize = 16;
/// One layer's part in a file.
pub(super) const PART: usize = 400;
/// The pending changes, the problems and the state file, each of which is cut short.
pub(super) const REPORTS: usize = 768 << 10;

/// What layers, files and merging may take in all.
pub fn allowance(memory_limit: u64) -> Cost {
    // Under a limit too tight even for the base, small configs are still merged.
    let bytes = usize::try_from(memory_limit.saturating_sub(BASE).max(4 << 20)).unwrap_or(usize::MAX);
    Cost::new(bytes, (bytes / 4).saturating_mul(STEPS))
}

/// How much memory layers may take, given the container's memory limit.
pub fn layer_budget(memory_limit: Option<u64>) -> u64 {
    let most = 2 * limit::GENERATION_BYTES as u64;
    memory_limit.map_or(most, |limit| (limit.saturating_sub(BASE) / COPIES).clamp(1 << 20, most))
}

/// How much of a [`layer_budget`] the layers that may be set aside can take, when the others take `essential` bytes.
/// A quarter is always kept for the next policy.
pub fn room_for_isolable(budget: u64, essential: u64) -> u64 {
    (budget / 4 * 3).min(budget.saturating_sub(essential))
}

/// The problem of holding more layers than [`layer_budget`] allows.
pub fn over_budget(bytes: u64, budget: u64) -> Problem {
    let (bytes, budget) = (bytes.div_ceil(1024), budget / 1024);
    let message = format!(
        "the layers hold {bytes} KiB, past the limit of {budget} KiB that fits in the agent's memory"
    );
    Problem::error(Reason::Limit, message, "raise the agent's memory limit, or make the layers smaller")
        .needing(Need::Memory)
}

/// The memory that `object` takes as a layer: its files, their names, and its annotations once they are read.
pub fn of_layer(object: &Object) -> u64 {
    let files = object.data.iter().map(|(key, content)| 150 + key.len() + content.len());
    let names = object.binary_keys.iter().map(|key| 80 + key.len());
    let labels = object.labels.iter().map(|(key, value)| 150 + key.len() + value.len());
    let annotations = object.annotations.iter().map(|(key, text)| {
        let items = 2 + text.bytes().filter(|byte| b",:\n".contains(byte)).count();
        // YAML's aliases can repeat an anchor, as far as `document::parse_annotation` lets them.
        key.len()
            + (250 + object.id.text_bytes()) * items
            + text.len() * if text.contains('&') { 300 } else { 4 }
    });
    (1_500 + 400 * object.owners.len() + files.chain(names).chain(labels).chain(annotations).sum::<usize>())
        as u64
}

/// The memory that an agent's layers take, and the largest of them with its size.
#[derive(Debug, Clone, Copy, Default)]
pub struct LayerMemory<'a> {
    pub bytes: u64,
    pub largest: Option<(u64, &'a ObjectId)>,
}

impl<'a> LayerMemory<'a> {
    pub fn of(layers: impl IntoIterator<Item = (u64, &'a ObjectId)>) -> Self {
        layers
            .into_iter()
            .fold(Self::default(), |all, layer| all.and(Self { bytes: layer.0, largest: Some(layer) }))
    }

    pub fn and(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, largest: self.largest.max(other.largest) }
    }

    /// The problem of holding them, if they do not fit in `budget` bytes.
    pub fn beyond(self, budget: u64) -> Option<Problem> {
        let (_, largest) = self.largest.filter(|_| self.bytes > budget)?;
        let problem = over_budget(self.bytes, budget).at(Place::of(largest));
        Some(Problem { message: format!("{}, and this is the largest", problem.message), ..problem })
    }
}
