//! Gives the app the last word: after two errors from it, the last accepted files go back, and its next answer decides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use laminate_merge::generation::Generation;

use crate::digest::Digest;

/// How long newer layers wait for the app's answer to the restored files.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Rollback {
    accepted: Option<Arc<Generation>>,
    stage: Stage,
}

#[derive(Debug, Default, Clone, Copy)]
enum Stage {
    #[default]
    Quiet,
    RefusedOnce,
    /// With the app's answer.
    MustRestore(u16),
    Restored {
        answer: u16,
        until: Instant,
    },
    /// The app refused the accepted files too, so these layers are not the cause.
    Cleared(Digest),
}

/// What the app's answer to the restored files shows.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Finding {
    /// With its answer to the change.
    ChangeAtFault(u16),
    AppAtFault,
}

impl Rollback {
    pub fn accept(&mut self, files: Option<Arc<Generation>>) {
        (self.accepted, self.stage) = (files, Stage::Quiet);
    }

    /// Takes in the app's answer to the files on disk, which it has yet to accept, or which are restored.
    /// `rejection` is `None` for a 2xx, and `change` is the set of layers in question.
    pub fn answered(
        &mut self,
        rejection: Option<u16>,
        change: Digest,
        on_disk: &Generation,
    ) -> Option<Finding> {
        let can_restore = self.accepted.as_ref().is_some_and(|accepted| !accepted.same_files(on_disk));
        let (stage, finding) = match (self.stage, rejection) {
            (Stage::Restored { answer, .. }, None) => (Stage::Quiet, Some(Finding::ChangeAtFault(answer))),
            (Stage::Restored { .. }, Some(_)) => (Stage::Cleared(change), Some(Finding::AppAtFault)),
            (Stage::Cleared(cleared), Some(_)) if cleared == change => return None,
            (Stage::RefusedOnce, Some(answer)) if can_restore => (Stage::MustRestore(answer), None),
            (_, Some(_)) => (Stage::RefusedOnce, None),
            (_, None) => (Stage::Quiet, None),
        };
        self.stage = stage;
        finding
    }

    /// The files to put back now, if it is time.
    pub fn take_restore(&mut self, now: Instant) -> Option<Arc<Generation>> {
        let Stage::MustRestore(answer) = self.stage else { return None };
        self.stage = Stage::Restored { answer, until: now + PATIENCE };
        self.accepted.clone()
    }

    /// Newer files have replaced the restored ones, or these could not be written.
    pub fn interrupt(&mut self) {
        if self.is_restored() {
            self.stage = Stage::Quiet;
        }
    }

    pub fn is_restored(&self) -> bool {
        self.waits_until().is_some()
    }

    pub fn waits_until(&self) -> Option<Instant> {
        if let Stage::Restored { until, .. } = self.stage { Some(until) } else { None }
    }
}
