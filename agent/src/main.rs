//! The `laminate` binary: all of the I/O. The decisions are in the crates of `shared/`.

mod cli;
mod io;
mod publisher;
mod sidecar;
mod webhook;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// One merged, always-current set of config files for a Kubernetes workload
#[derive(Debug, Parser)]
#[command(name = "laminate", version)]
struct Laminate {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    ForPeople(cli::Command),
    /// Copy ConfigMaps and Secrets into the namespaces that they name
    Publisher(Box<publisher::Flags>),
    /// Keep a folder equal to the merge of a namespace's layers, and tell the app
    #[command(after_help = sidecar::EXAMPLE)]
    Agent(Box<laminate_sidecar::spec::AgentFlags>),
    /// Wait a moment for an agent to have its files, or print what it waits for
    Probe(sidecar::probe::Flags),
    /// Run an app's checker for an agent; injection sets this up
    #[command(subcommand, after_help = sidecar::runner::EXAMPLE)]
    Checker(sidecar::runner::Command),
    /// Add the agent to the labelled workloads in manifests
    Inject(cli::inject::Flags),
    /// Print the smallest Role and RoleBinding for each workload in manifests
    Rbac(cli::rbac::Flags),
    /// Serve the admission webhook, which injects pods and checks layers
    Webhook(Box<webhook::Flags>),
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::ForPeople(command) => command.run(Laminate::command).await,
        Command::Publisher(flags) => publisher::run(*flags).await,
        Command::Agent(flags) => sidecar::run(&flags).await,
        Command::Probe(flags) => sidecar::probe::run(&flags).await,
        Command::Checker(command) => sidecar::runner::run(command).await,
        Command::Inject(flags) => cli::inject::run(&flags),
        Command::Rbac(flags) => cli::rbac::run(&flags),
        Command::Webhook(flags) => webhook::run(*flags).await,
    }
}

/// Exits with 0 if all is well, 1 if the input or the cluster is at fault, and 2 on wrong usage.
fn main() -> ExitCode {
    let Laminate { command } = Laminate::parse();
    io::memory::map_large_blocks();
    // One thread is enough for work that mostly waits, and each further one costs every pod memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(command));
        // Dropping it would wait for a name lookup that hangs.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::from(if error.is::<io::Usage>() { 2 } else { 1 })
    })
}
