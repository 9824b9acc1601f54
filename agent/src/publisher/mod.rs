//! `laminate publisher`: copies sources into namespaces, repairs the copies and prunes them, and keeps accounts' Roles.
//!
//! [`laminate_publication::machine`] decides, and the [`driver`] carries that out.

mod driver;
mod feed;
mod flags;
mod grant;
mod lease;
mod metrics;
mod report;
mod rollout;
mod rules;
mod write;

use std::process::ExitCode;
use std::sync::Arc;

pub use flags::Flags;
use tokio::sync::{Notify, watch};

use self::driver::Signals;
use crate::io::api::{Api, Cluster};
use crate::io::http::Server;
use crate::io::shutdown::Shutdown;
use crate::io::{telemetry, thread};

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let shutdown = Shutdown::listen()?;
    let mut settings = flags.validate()?;
    telemetry::start_logging(settings.logging);
    let (rules_file, rules) = rules::RulesFile::open(settings.rules.clone())?;
    settings.machine.config.rules = rules;

    let api = Api::new(Cluster::of_process());
    let own_namespace = api.own_namespace().await?;
    if settings.machine.rollout_namespace.is_empty() {
        settings.machine.rollout_namespace.clone_from(&own_namespace);
    }
    let lease_namespace = settings.lease_namespace.as_ref().unwrap_or(&own_namespace);
    // With connections of its own, since a connection works only while its runtime does.
    let lease_api = Api::new(Cluster::of_process());
    let mut elector = lease::Elector::new(
        &lease_api,
        lease_namespace,
        &settings.machine.config.instance,
        settings.lease_duration,
    );
    let server = Server::bind(settings.listen)?;
    let reporter = report::Reporter::new(&api);
    let pages = reporter.pages();

    // The Lease and the pages have a thread to themselves, so that checking a costly source holds up neither.
    let (lease, signals) = (watch::Sender::default(), Arc::new(Signals::default()));
    let driver = driver::Driver::new(&api, settings, reporter, lease.subscribe(), Arc::clone(&signals));
    let theirs = Arc::clone(&signals);
    let mut ended = thread::aside("lease", async move || {
        let released = Notify::new();
        let hold = async {
            let campaign = async {
                theirs.campaign.notified().await;
                elector.campaign(&lease).await
            };
            tokio::select! {
                () = theirs.stopped.notified() => {}
                () = theirs.stuck() => tracing::error!("the main loop is stuck, so another copy should lead"),
                never = campaign => match never {},
            }
            if lease.borrow().contact.is_some() {
                elector.release().await;
            }
            released.notify_one();
        };
        tokio::join!(hold, server.serve(None, pages, released.notified()));
    })?;
    tokio::select! {
        biased;
        _ = &mut ended => anyhow::bail!("the Lease was given up"),
        () = driver.run(rules_file, shutdown) => signals.stopped.notify_one(),
    }
    let _ = ended.await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}
