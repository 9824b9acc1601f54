//! How much a change matters, and what the app is owed for it.

mod action;
mod ledger;
mod rules;

pub use action::{Action, Endpoint, Signal};
pub use ledger::{Ledger, Notice, Owed};
pub use rules::{Level, OnChange};
