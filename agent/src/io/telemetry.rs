//! Logs, and what every `/metrics` page has in common.

use std::collections::BTreeSet;

use laminate_model::Problem;
use laminate_sidecar::spec::{LogFormat, LogLevel, Logging};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Logs to standard error, unbuffered, so that an exit loses nothing.
pub fn start_logging(logging: Logging) {
    let level = match logging.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Trace => Level::TRACE,
    };
    // Only our own messages, at any level: kube logs a reply that it cannot decode in full, Secrets included.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match logging.log_format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours));
}

/// A registry that has `laminate_build_info`.
pub fn registry() -> Registry {
    let mut registry = Registry::with_prefix("laminate");
    registry.register("build", "The release that is running", Info::new([("version", VERSION)]));
    registry
}

/// Logs each problem once when it appears and once when it goes, so that a lasting one is quiet.
#[derive(Debug, Default)]
pub struct ProblemLog {
    known: BTreeSet<Problem>,
}

impl ProblemLog {
    /// Takes all current problems, and returns the new ones.
    pub fn update<'a>(&mut self, problems: &'a [Problem]) -> Vec<&'a Problem> {
        let before = std::mem::replace(&mut self.known, problems.iter().cloned().collect());
        let new: Vec<&Problem> = problems.iter().filter(|problem| !before.contains(problem)).collect();
        for problem in &new {
            if problem.is_error() {
                tracing::error!(reason = %problem.reason, "{problem}");
            } else {
                tracing::warn!(reason = %problem.reason, "{problem}");
            }
        }
        let reasons = |problems: &BTreeSet<Problem>| -> BTreeSet<_> {
            problems.iter().filter(|problem| problem.is_error()).map(|problem| problem.reason).collect()
        };
        for reason in reasons(&before).difference(&reasons(&self.known)) {
            tracing::info!(%reason, "resolved");
        }
        new
    }
}
