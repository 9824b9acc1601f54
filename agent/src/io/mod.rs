//! The I/O that the sidecar, the publisher, the webhook and the commands have in common.

pub mod api;
pub mod command;
pub mod events;
pub mod files;
pub mod http;
pub mod memory;
pub mod shutdown;
pub mod telemetry;
pub mod thread;
pub mod volume;
pub mod watch;

use std::time::Instant;

/// An error in how a command was called, which makes the exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Sleeps until `deadline`, or for ever if there is none.
pub async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}

/// The last cause of `error`, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
