//! Kubernetes' formats and rules: manifests, selectors, workloads and containers.

pub mod container;
pub mod disruption;
mod grants;
pub mod json;
pub mod manifest;
pub mod rbac;
pub mod resources;
pub mod secret;
pub mod selector;
pub mod template;
pub mod watch;
pub mod wire;
pub mod workload;
pub mod yaml;

pub use self::disruption::Budgets;
pub use self::grants::Grants;
pub use self::resources::Resources;
pub use self::selector::Selector;
pub use self::template::Template;
pub use self::watch::Update;
pub use self::wire::{Metadata, Wire};
pub use self::workload::{WorkloadKind, WorkloadName};
