//! How an agent, a layer or a publication stands, in one word.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::problem::{Problem, Reason};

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
    /// The files cannot be checked or written, or the app cannot be told.
    Error,
}

/// What a phase depends on, beside problems.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// A generation is on disk.
    pub ready: bool,
    /// The layers have been read in full.
    pub synced: bool,
    /// A write or an action is due.
    pub busy: bool,
}

impl Progress {
    pub const DONE: Self = Self { ready: true, synced: true, busy: false };
}

impl Phase {
    pub const ALL: [Self; 7] =
        [Self::Waiting, Self::Ready, Self::Applying, Self::Stale, Self::Invalid, Self::Conflict, Self::Error];

    /// The phase of an agent with these problems, which has got this far.
    pub fn given<'a>(problems: impl IntoIterator<Item = &'a Problem>, progress: Progress) -> Self {
        let Progress { ready, synced, busy } = progress;
        let unsynced = if ready { Self::Stale } else { Self::Waiting };
        let of_problem = |problem: &Problem| match problem.reason {
            Reason::WriteFailed | Reason::ActionFailed | Reason::EvictionHeld | Reason::CheckFailed => {
                Self::Error
            }
            Reason::Forbidden
            | Reason::NotGranted
            | Reason::Unreachable
            | Reason::Unreadable
            | Reason::SyncTimeout => unsynced,
            Reason::MissingLayer | Reason::MissingPolicy => Self::Waiting,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_phase_names_what_to_look_at_first() {
        let phase = |reasons: &[Reason], ready| {
            let problems: Vec<Problem> =
                reasons.iter().map(|reason| Problem::error(*reason, "", "")).collect();
            Phase::given(&problems, Progress { ready, ..Progress::DONE })
        };
        assert_eq!(phase(&[], true), Phase::Ready);
        assert_eq!(phase(&[Reason::Forbidden], false), Phase::Waiting);
        assert_eq!(phase(&[Reason::Conflict, Reason::Unreachable], true), Phase::Stale);
        assert_eq!(phase(&[Reason::EvictionHeld, Reason::Syntax], true), Phase::Invalid);
        assert_eq!(phase(&[Reason::ActionFailed], true), Phase::Error);
        assert_eq!(
            Phase::given(
                &[Problem::warning(Reason::Conflict, "", "")],
                Progress { busy: true, ..Progress::DONE }
            ),
            Phase::Applying
        );
        assert_eq!(Phase::given(&[], Progress { synced: false, ..Progress::DONE }), Phase::Stale);
    }
}
