//! How much a change matters, and what the app is owed for it.

mod action;
mod changes;
mod pending;
mod rules;

pub use action::{Action, Endpoint, Signal};
pub use changes::Changes;
pub use pending::{Notice, PendingChanges};
pub use rules::{Level, OnChange, Owed};
