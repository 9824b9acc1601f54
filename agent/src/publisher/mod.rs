//! `laminate publisher`: copies sources into namespaces, repairs the copies and prunes them.
//!
//! [`laminate_shared::publication::machine`] decides, and the [`driver`] carries that out.

mod driver;
mod feed;
mod flags;
mod lease;
mod metrics;
mod report;
mod rules;
mod write;

use std::process::ExitCode;

pub use flags::Flags;
use tokio::sync::{Notify, watch};

use crate::io::api::{Api, Cluster};
use crate::io::http::Server;
use crate::io::shutdown::Shutdown;
use crate::io::telemetry;

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let shutdown = Shutdown::listen()?;
    let mut settings = flags.validate()?;
    telemetry::start_logging(settings.logging);
    let (rules_file, rules) = rules::RulesFile::open(settings.rules.clone())?;
    settings.machine.config.rules = rules;

    let api = Api::new(Cluster::own());
    let own_namespace = api.own_namespace().await?;
    let lease_namespace = settings.lease_namespace.as_ref().unwrap_or(&own_namespace);
    let mut elector = lease::Elector::new(
        &api,
        lease_namespace,
        &settings.machine.config.instance,
        settings.lease_duration,
    );
    let server = Server::bind(settings.listen)?;
    let reporter = report::Reporter::new(&api);
    let pages = reporter.pages();

    // None of these is spawned, so none can die, or hang the thread, while the others look healthy.
    let (synced, released) = (Notify::new(), Notify::new());
    let driver = driver::Driver::new(&api, settings, reporter, &synced);
    let publish = async {
        let lease = watch::Sender::default();
        let campaign = async {
            synced.notified().await;
            elector.campaign(&lease).await
        };
        tokio::select! {
            () = driver.run(rules_file, lease.subscribe(), shutdown) => {}
            never = campaign => match never {},
        }
        if lease.borrow().contact.is_some() {
            elector.release().await;
        }
        released.notify_one();
    };
    tokio::join!(publish, server.serve(None, pages, released.notified()));
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}
