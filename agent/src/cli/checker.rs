//! `--check`: runs an app's checker on the files that a command has worked out.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use laminate_merge::generation::Generation;
use laminate_merge::pipeline::Checker;
use laminate_model::{Problem, text};
use laminate_sidecar::check::{CheckCommand, Verdict};

use crate::io::command::{self, PrivateFolder};
use crate::io::volume::Volume;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Checker")]
pub(super) struct Check {
    /// Run this in a folder with the files, and take any exit status but 0 for a rejection. Words, or a YAML list
    #[arg(long, value_name = "COMMAND")]
    check: Option<CheckCommand>,

    /// How long one run may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = text::duration, requires = "check")]
    check_timeout: Duration,

    /// Show the checker's output even if the files have a Secret's values, which it may quote
    #[arg(long, requires = "check")]
    show_check_output: bool,
}

impl Check {
    pub(super) fn checker(&self) -> Option<Checker> {
        let (words, flags) = (command::anchored(&self.check.as_ref()?.0), self.clone());
        Some(Checker(Arc::new(move |files| flags.run(&words, files))))
    }

    fn run(&self, words: &[String], files: &Generation) -> Result<(), Box<Problem>> {
        let has_secret =
            files.files.values().flat_map(|file| &file.layers).any(|layer| layer.kind.is_secret());
        let is_shown = self.show_check_output || !has_secret;
        let run = || -> io::Result<Verdict> {
            let folder = PrivateFolder::new()?;
            Volume::open(folder.path())?.write(files, None)?;
            // Standard output is the command's own report.
            let output = || if is_shown { Stdio::from(io::stderr()) } else { Stdio::null() };
            Ok(command::check(words, self.check_timeout, &|| true, |command| {
                _ = command.current_dir(folder.path()).stdout(output()).stderr(output())
            }))
        };
        let output = if is_shown {
            "see its output on standard error"
        } else {
            "see its output, which may quote a Secret, with --show-check-output"
        };
        run()
            .unwrap_or_else(|error| Verdict::CannotRun(error.to_string()))
            .problem(output)
            .map_or(Ok(()), |problem| Err(Box::new(problem)))
    }
}
