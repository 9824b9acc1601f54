//! What an agent has read from its pod's own disk: `--layer-dir` folders and the `--pod-labels` file.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::{Gap, Labels, Object, Problem, Snapshot};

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

    pub(super) fn add_to(&self, snapshot: &mut Snapshot) {
        for folder in &self.folders {
            match folder {
                Ok(object) => snapshot.insert(Arc::clone(object)),
                Err(gap) => snapshot.gaps.push(gap.clone()),
            }
        }
    }

    /// `None` where they are unknown, which is never the same as having none.
    pub(super) fn labels(&self) -> Option<&Labels> {
        self.labels.as_ref()?.as_ref().ok()
    }

    pub(super) fn bytes(&self) -> u64 {
        self.folders.iter().flatten().map(|folder| folder.bytes()).sum()
    }

    pub(super) fn problem(&self) -> Option<Problem> {
        self.labels.as_ref()?.as_ref().err().map(|problem| Problem::clone(problem))
    }
}
