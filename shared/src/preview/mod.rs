//! What the commands for people decide.
//!
//! A [`World`] is what is known of manifests or of a cluster. Each command asks it a question through the same
//! plan, selection and merge that the publisher and the agent run, and gets a report. A report's JSON is the
//! command's `-o json`: fields may be added; none changes or goes.

pub mod apply;
mod budget;
pub mod check;
pub mod diff;
pub mod explain;
mod pick;
pub mod publisher;
mod publishing;
pub mod render;
mod shown;
pub mod status;
mod workload;
mod world;

pub use budget::Budgets;
pub use pick::{Choice, Unpicked, did_you_mean};
pub use shown::{LayerName, Shown, short};
pub use workload::{AgentId, Consumer, PodState, Workload, WorkloadId, WorkloadKind, WorkloadName};
pub use world::{Merged, Outcome, Partial, World};

#[cfg(test)]
mod tests;
