//! `laminate render`: writes the files that a workload gets, as its agent would.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use futures_util::stream::{self, LocalBoxStream};
use laminate_model::{Escaped, Kind, label};
use laminate_preview::render::{RenderReport, report};
use laminate_preview::{Consumer, Merged};
use laminate_sidecar::layout::Layout;

use super::checker::Check;
use super::load::Source;
use super::output::{Faults, Output, Style, count, paragraphs, remark};
use super::table::{Table, cell};
use crate::io::Usage;
use crate::io::api::Target;
use crate::io::files::Follower;
use crate::io::shutdown::Shutdown;
use crate::io::volume::Volume;
use crate::io::watch::watch;

/// How often a cluster is read again even if no layer changed: a pod's labels or template may have.
const RECHECK: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  laminate render -f deploy/examples/quickstart --workload deployment/web --out /tmp/web
  laminate render -n shop --pod web-7d4b9c6f5-x2x8p --out /tmp/web --watch")]
pub(crate) struct Flags {
    /// The folder to write the files to, with the values from Secrets in them
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// Keep running, and follow every change
    #[arg(long, short)]
    watch: bool,

    /// Write the files even if some layers cannot be seen, and so are left out
    #[arg(long)]
    allow_partial: bool,

    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    check: Check,
}

pub(super) async fn run(flags: &Flags) -> Result<ExitCode> {
    if flags.watch {
        follow(flags).await?;
    } else {
        let (consumer, merged) = merge(flags).await?;
        write(flags, &consumer, &merged, &mut None, true)?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn merge(flags: &Flags) -> Result<(Consumer, Merged)> {
    let (mut cluster, consumer) = flags.source.one_agent().await?;
    cluster.checker = flags.check.checker();
    let merged = cluster.merge(&consumer).map_err(Faults)?;
    if let Some(clause) = merged.partial.first().filter(|_| !flags.allow_partial) {
        bail!(
            "the files would be partial: {}; pass --allow-partial to write them all the same",
            Escaped(clause)
        );
    }
    Ok((consumer, merged))
}

/// The folder is opened only now, so that bad input leaves no trace. Unless `always`, no change prints nothing.
fn write(
    flags: &Flags,
    consumer: &Consumer,
    merged: &Merged,
    volume: &mut Option<Volume>,
    always: bool,
) -> Result<()> {
    let layout = Layout { has_real_folders: consumer.layout.has_real_folders, ..Layout::default() };
    let volume = match volume {
        Some(volume) => volume,
        None => volume.insert(
            Volume::open(&flags.out)
                .and_then(|volume| volume.laid_out(&layout))
                .context("cannot use --out")?,
        ),
    };
    let changed = !volume.holds(&merged.generation);
    if changed {
        let old = volume.read(volume.number());
        volume.write(&merged.generation, old.as_ref()).context("cannot write the files")?;
        volume.sweep();
    } else if !always {
        return Ok(());
    }
    let report = report(consumer, merged, changed);
    flags.output.print(&report, |style| text(&report, &flags.out.to_string_lossy(), style))
}

fn text(report: &RenderReport, out: &str, style: Style) -> Vec<String> {
    let mut table = Table::new(["FILE", "MODE", "LAYERS, WEAKEST FIRST"]);
    for file in &report.files {
        let layers: Vec<String> =
            file.layers.iter().map(|layer| format!("{layer} ({})", layer.weight)).collect();
        table.row([cell(Escaped(&file.path)), cell(&file.mode), cell(layers.join(", "))]);
    }
    let (files, workload, out) = (count(report.files.len(), "file"), &report.workload, Escaped(out));
    let summary = if report.changed {
        format!("Wrote {files} of {workload} to {out}.")
    } else {
        format!("{out} already holds the {files} of {workload}.")
    };
    let warnings = report.warnings.iter().map(|warning| style.finding(warning));
    paragraphs([
        table.lines(style),
        warnings.chain(style.partial(&report.partial)).chain([summary]).collect(),
    ])
}

/// Like an agent, it reports bad input and keeps the last good files.
async fn follow(flags: &Flags) -> Result<()> {
    let mut shutdown = Shutdown::listen()?;
    let following = async {
        let mut changes = changes(&flags.source).await?;
        let (mut volume, mut last_error, mut announce) = (None, String::new(), true);
        loop {
            match merge(flags)
                .await
                .and_then(|(consumer, merged)| write(flags, &consumer, &merged, &mut volume, announce))
            {
                Ok(()) => (announce, last_error) = (false, String::new()),
                Err(error) if error.is::<Usage>() && volume.is_none() => return Err(error),
                Err(error) => {
                    let text = super::describe(&error);
                    if text != last_error {
                        remark(&text);
                    }
                    (announce, last_error) = (true, text);
                }
            }
            changes.next().await;
        }
    };
    tokio::select! {
        result = following => result,
        () = shutdown.requested() => Ok(()),
    }
}

/// Yields whenever the answer may have changed.
async fn changes(source: &Source) -> Result<LocalBoxStream<'static, ()>> {
    if source.files.reads_stdin() {
        bail!(Usage("--watch cannot follow standard input; name files or folders".to_owned()));
    }
    if !source.is_live() {
        let paths =
            source.files.paths.iter().chain(&source.publishing.rules).chain(&source.subject.pod_labels);
        let next = async |mut follower: Follower| Some((follower.changed().await, follower));
        return Ok(stream::unfold(Follower::new(paths.cloned().collect()), next).boxed_local());
    }
    // This also ends the command at once if the cluster or the workload is not there.
    let (_, consumer) = source.one_agent().await?;
    let api = source.connection.api();
    let layers = [Kind::ConfigMap, Kind::Secret].map(|kind| {
        let label = if consumer.extra.is_empty() { label::STACK } else { "" };
        let target = Target::of(kind).within(&consumer.namespace).labelled(label).metadata_only();
        watch(&api, target, RECHECK, |_| Some(())).map(drop).boxed_local()
    });
    let ticks = stream::repeat(RECHECK).then(tokio::time::sleep).boxed_local();
    Ok(stream::select_all(layers.into_iter().chain([ticks])).ready_chunks(1_000).map(drop).boxed_local())
}
