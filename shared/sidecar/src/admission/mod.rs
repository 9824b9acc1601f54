//! Which version of each layer the files are made of, when some versions are at fault.
//!
//! The `table` has a row for each layer. The `queue` names one set of versions to try at a time, and writes the outcome
//! into the rows. Neither merges nor runs a checker, so a running agent can do other work between two tries, and
//! [`preview`] can drive the same queue in a loop.

mod attempt;
mod batches;
pub mod preview;
mod queue;
mod refusal;
mod row;
mod start;
mod table;

pub(crate) use self::attempt::{Attempt, Outcome};
pub(crate) use self::queue::Queue;
pub(crate) use self::refusal::{LISTED, Refusal, Rejection};
pub(crate) use self::row::Accepted;
pub(crate) use self::table::{Hold, Table};
