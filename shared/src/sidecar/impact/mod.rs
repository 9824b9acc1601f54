//! How much a change matters, and what the app is owed for it.

mod action;
mod pending;
mod rules;

pub use action::{Action, Endpoint, Signal};
pub use pending::{Notice, PendingChanges};
pub use rules::{Level, OnChange, Owed};
