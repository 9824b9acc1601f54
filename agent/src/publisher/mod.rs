//! `laminate publisher`: copies sources into namespaces, repairs the copies and prunes them.
//!
//! A [`view`] of the cluster is kept by watches. The [`engine`] has [`work`] decide each slot that a change
//! touches, and a [`queue`] orders the resulting [`write`]s. All that is decided is in
//! [`laminate_shared::publication`].

mod engine;
mod feed;
mod flags;
mod lease;
mod metrics;
mod queue;
mod report;
mod rules;
mod view;
mod work;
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
    settings.config.rules = rules;

    let api = Api::new(Cluster::own());
    let own_namespace = api.own_namespace().await?;
    let lease_namespace = settings.lease_namespace.as_ref().unwrap_or(&own_namespace);
    let mut elector =
        lease::Elector::new(&api, lease_namespace, &settings.config.instance, settings.lease_duration);
    let server = Server::bind(settings.listen)?;
    let reporter = report::Reporter::new(&api);
    let pages = reporter.pages();
    let engine = engine::Engine::new(&api, settings, reporter);

    // None of these is spawned, so none can die, or hang the thread, while the others look healthy.
    let (synced, released) = (Notify::new(), Notify::new());
    let publish = async {
        let standing = watch::Sender::default();
        // A copy that cannot list must not take the Lease from under one that can.
        let campaign = async {
            synced.notified().await;
            elector.campaign(&standing).await
        };
        tokio::select! {
            () = engine.run(rules_file, standing.subscribe(), &synced, shutdown) => {}
            never = campaign => match never {},
        }
        if standing.borrow().contact.is_some() {
            elector.release().await;
        }
        released.notify_one();
    };
    tokio::join!(publish, server.serve(None, pages, released.notified()));
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}
