//! `laminate inject`: a filter that adds the agent to labelled workloads.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use laminate_shared::inject::{self, Options, Output};

use super::input::Files;
use crate::io::Usage;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  laminate inject -f web.yaml --image registry.example/laminate:0.1.0 | kubectl apply -f -"
)]
pub(crate) struct Flags {
    #[command(flatten)]
    files: Files,

    /// The image that the agents run
    #[arg(long, env = "LAMINATE_IMAGE", value_parser = inject::image)]
    image: String,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    require_files(&flags.files)?;
    print(&inject::filter(&flags.files.read()?.complete()?, &Options::new(&flags.image)))
}

pub(super) fn require_files(files: &Files) -> Result<(), Usage> {
    let usage = || Usage("name the manifests with -f, or pass -f - for standard input".to_owned());
    (!files.paths.is_empty()).then_some(()).ok_or_else(usage)
}

/// Prints all of the manifests or none: a part, piped to `kubectl apply --prune`, would delete the rest.
pub(super) fn print(output: &Output) -> Result<ExitCode> {
    for finding in &output.findings {
        let severity = if finding.problem.is_error() { "error" } else { "warning" };
        let _ = writeln!(io::stderr(), "{severity}: {finding}");
    }
    if output.findings.iter().any(|finding| finding.problem.is_error()) {
        return Ok(ExitCode::FAILURE);
    }
    match io::stdout().write_all(output.text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the manifests")
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}
