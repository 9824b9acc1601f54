//! `laminate webhook`: injects pods as they are created, and checks layers as they are applied.

mod admit;
mod flags;
mod issue;
mod metrics;
mod rotate;
mod tls;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use flags::Flags;
use flags::Source;
use http::StatusCode;

use crate::io::api::{Api, Cluster};
use crate::io::http::{Handler, Server, pages, text};
use crate::io::shutdown::Shutdown;
use crate::io::telemetry;

pub(crate) async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let mut shutdown = Shutdown::listen()?;
    let source = flags.source()?;
    telemetry::start_logging(flags.logging);
    let (probes, admissions) = (Server::bind(flags.listen)?, Server::bind(flags.listen_tls)?);

    let api = Api::new(Cluster::of_process());
    let metrics = Arc::new(metrics::Metrics::new());
    let serving = Arc::new(tls::Serving::default());
    let stopping = Arc::new(AtomicBool::new(false));
    let admitter = admit::Admitter::new(
        flags.options(),
        flags.publisher(),
        flags.warn_conflicts.then_some(&api),
        &metrics,
    );

    let stop = async {
        shutdown.requested().await;
        // The API server goes on sending here until it has seen the Service's endpoints change.
        stopping.store(true, Ordering::Relaxed);
        tracing::info!("stopping");
        tokio::select! {
            () = tokio::time::sleep(flags.shutdown_delay) => {}
            () = shutdown.requested() => {}
        }
    };
    let keep_certificate = async {
        match source {
            Source::Mounted(folder) => tls::follow(&folder, &serving, &metrics).await,
            Source::SelfIssued(objects) => rotate::keep(&api, &objects, &serving, &metrics).await,
        }
    };
    let pages = probe_pages(Arc::clone(&serving), Arc::clone(&stopping), Arc::clone(&metrics));
    tokio::select! {
        () = admissions.serve(Some(serving.acceptor()?), admitter.into_handler(), stop) => {}
        () = probes.serve(None, pages, std::future::pending()) => {}
        never = keep_certificate => match never {},
    }
    Ok(ExitCode::SUCCESS)
}

fn probe_pages(
    serving: Arc<tls::Serving>,
    stopping: Arc<AtomicBool>,
    metrics: Arc<metrics::Metrics>,
) -> Handler {
    pages(move |path| match path {
        "/readyz" if stopping.load(Ordering::Relaxed) => {
            Some(text(StatusCode::SERVICE_UNAVAILABLE, "stopping\n"))
        }
        "/readyz" if !serving.is_ready() => {
            Some(text(StatusCode::SERVICE_UNAVAILABLE, "waiting for a certificate\n"))
        }
        "/readyz" | "/healthz" => Some(text(StatusCode::OK, "ok\n")),
        "/metrics" => Some(metrics.page()),
        _ => None,
    })
}
