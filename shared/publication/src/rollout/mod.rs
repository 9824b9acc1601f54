//! Rolls a published change out in waves, and takes it back.
//!
//! A rollout's whole state is its [`record`] in the cluster. `decide` is one function of that record, the `observations`
//! of a running leader, and the time. It gives the next write to the record, and never one to a replica: the plan follows
//! the stored record, so a new leader finds every replica where it expects it.
//!
//! | Module | Knows |
//! |---|---|
//! | [`pods`] | what is read from one pod and from its agent |
//! | `health` | whether a namespace is well, has failed, or cannot be told yet |
//! | [`progress`] | how far a rollout is |
//! | `versions`, `waves` | the two halves of `decide`: which version is to go out, and whether its next wave may |

mod decision;
mod health;
mod observations;
pub mod pods;
pub mod progress;
pub mod record;
#[cfg(test)]
mod tests;
mod versions;
mod waves;

pub use self::decision::{Ask, Change};
pub(super) use self::decision::{Decision, Facts, Target};
pub use self::health::{Cause, Failure};
pub(super) use self::observations::Observations;
pub(super) use self::versions::decide;
