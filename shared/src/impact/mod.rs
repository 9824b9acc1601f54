//! How much a change matters, and what the app is owed for it.

mod action;
mod rules;

pub use action::{Action, Endpoint, Signal};
pub use rules::{Level, OnChange};
