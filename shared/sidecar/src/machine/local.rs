//! What an agent has read from its pod's disk: `--layer-dir` folders and the `--pod-labels` file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use laminate_merge::layer::Candidate;
use laminate_merge::memory;
use laminate_model::{Gap, Labels, Object, Problem};

const RETRY: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Local {
    pub folders: Vec<Result<Arc<Object>, Gap>>,
    pub labels: Option<Result<Labels, Box<Problem>>>,
}

impl Local {
    /// When to read again what could not be read. A mount, or the end of an I/O error, makes no file event.
    pub(super) fn retry(&self, read_at: Instant) -> Option<Instant> {
        let failed = self.folders.iter().any(Result::is_err) || matches!(self.labels, Some(Err(_)));
        failed.then(|| read_at + RETRY)
    }

    pub(super) fn candidates(&self) -> Vec<Candidate> {
        // A folder that is named twice is one layer.
        let by_id: BTreeMap<_, _> =
            self.folders.iter().flatten().map(|folder| (&folder.id, folder)).collect();
        by_id.into_values().cloned().map(Candidate::new).collect()
    }

    pub(super) fn gaps(&self) -> Vec<Gap> {
        self.folders.iter().filter_map(|folder| folder.as_ref().err()).cloned().collect()
    }

    /// `None` where they are unknown, which is never the same as having none.
    pub(super) fn labels(&self) -> Option<&Labels> {
        self.labels.as_ref()?.as_ref().ok()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.folders.iter().flatten().map(|folder| memory::of_layer(folder)).sum()
    }

    pub(super) fn problem(&self) -> Option<Problem> {
        self.labels.as_ref()?.as_ref().err().map(|problem| Problem::clone(problem))
    }
}
