//! `laminate inject`: a filter that adds the agent to labelled workloads.

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use laminate_inject as inject;
use laminate_inject::{Options, Output};

use super::input::Files;
use super::output::{Style, remark};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  laminate inject -f web.yaml --image registry.example/laminate:0.1.0 --granted | kubectl apply -f -"
)]
pub(crate) struct Flags {
    #[command(flatten)]
    files: Files,

    /// The image that the agents run
    #[arg(long, env = "LAMINATE_IMAGE", value_parser = inject::image)]
    image: String,

    /// Have the agents work under the Role that the publisher keeps for their service account
    #[arg(long)]
    granted: bool,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    flags.files.require()?;
    let options = Options { granted: flags.granted, ..Options::new(&flags.image) };
    print(&inject::filter(&flags.files.read()?.complete()?, &options))
}

/// Prints all of the manifests or none: a part, piped to `kubectl apply --prune`, would delete the rest.
pub(super) fn print(output: &Output) -> Result<ExitCode> {
    let style = Style::of(&io::stderr());
    output.findings.iter().for_each(|finding| remark(style.finding(finding)));
    if output.findings.iter().any(|finding| finding.problem.is_error()) {
        return Ok(ExitCode::FAILURE);
    }
    super::output::print(output.text.as_bytes()).map(|()| ExitCode::SUCCESS)
}
