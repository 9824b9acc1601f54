//! The sets to start from, when a base or a policy has changed, or a layer has gone. The first that passes is taken.

use laminate_model::{Problem, Reason};

use super::attempt::Attempt;
use super::batches::{Batch, Batches};
use super::row::Row;
use super::table::Table;

/// The isolable layers that the latest bases and policies are tried with, in order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Start {
    WithChanges,
    WithThoseInForce,
    Alone,
    /// A base may need a team's file. So all layers are tried, less one of the [`PARTS`].
    Without(usize),
}

/// Nothing, then each half, each quarter and each eighth.
const PARTS: usize = 1 + 2 + 4 + 8;

impl Start {
    pub fn attempt(self, table: &Table, batches: &Batches) -> Attempt {
        let essential = |row: &Row| row.is_essential();
        match self {
            Self::WithChanges => table.attempt(batches.outside(table, Row::is_new_change), |_| true),
            Self::WithThoseInForce => table.attempt(Batch::new(), |_| true),
            Self::Alone => table.attempt(Batch::new(), essential),
            Self::Without(part) => {
                let mut batch = table.by_seniority(|_, row| !row.is_essential() && row.candidate().is_some());
                // Parts 1 and 2 are the halves, 3 to 6 the quarters, and so on, each from the newest layers.
                let count = 1 << (part + 1).ilog2();
                let size = if part == 0 { 0 } else { batch.len().div_ceil(count) };
                let end = batch.len().saturating_sub((part + 1 - count) * size);
                batch.drain(end.saturating_sub(size)..end);
                table.attempt(batch, essential)
            }
        }
    }

    /// What to try once this set has failed with `problems`.
    pub fn next(self, problems: &[Problem]) -> Option<Self> {
        let may_lack_a_layer =
            |problem: &Problem| matches!(problem.reason, Reason::Rejected | Reason::Schema);
        match self {
            Self::WithChanges => Some(Self::WithThoseInForce),
            Self::WithThoseInForce => Some(Self::Alone),
            Self::Alone => problems.iter().any(may_lack_a_layer).then_some(Self::Without(0)),
            Self::Without(part) => (part + 1 < PARTS).then_some(Self::Without(part + 1)),
        }
    }
}
