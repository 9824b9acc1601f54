//! `laminate probe`: the agent's startup probe, as a command, since a mesh may rewrite or block an HTTP one.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use http::Request;
use http_body_util::BodyExt;
use kube::client::Body;
use laminate_model::{port, text};
use laminate_sidecar::spec::Listen;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::io::http::exchange;

const PAUSE: Duration = Duration::from_millis(25);

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  laminate probe --listen :9754")]
pub struct Flags {
    /// Where the agent listens
    #[arg(long, env = "LAMINATE_LISTEN", value_name = "[IP]:PORT", default_value = format!(":{}", port::AGENT))]
    listen: Listen,

    /// How long to wait before printing what the agent waits for, and exiting with 1
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = text::duration)]
    wait: Duration,
}

pub async fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    let ip = flags.listen.ip.filter(|ip| !ip.is_unspecified()).unwrap_or(Ipv4Addr::LOCALHOST.into());
    let address = SocketAddr::new(ip, flags.listen.port);
    let mut awaited = format!("the agent at {address} does not answer");
    let start = Instant::now();
    let ready = async {
        loop {
            awaited = match awaited_by(address).await {
                Ok(None) => return,
                Ok(Some(awaited)) => awaited,
                Err(error) => format!("the agent at {address} does not answer: {error}"),
            };
            // An agent that is not ready at once may wait for hours, and asking costs CPU.
            sleep(PAUSE.max(start.elapsed() / 8)).await;
        }
    };
    // Even with `--wait 0`, leave time for one request.
    if timeout(flags.wait.max(20 * PAUSE), ready).await.is_ok() {
        return Ok(ExitCode::SUCCESS);
    }
    // kubelet puts this in the pod's Events.
    let _ = writeln!(std::io::stdout(), "{}", awaited.trim_end());
    Ok(ExitCode::FAILURE)
}

/// What the agent waits for; `None` once it is ready.
async fn awaited_by(address: SocketAddr) -> anyhow::Result<Option<String>> {
    let request =
        Request::get("/readyz").header(http::header::HOST, address.to_string()).body(Body::empty())?;
    exchange(Box::new(TcpStream::connect(address).await?), request, async |response| {
        let (head, body) = response.into_parts();
        let text = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
        Ok((!head.status.is_success()).then_some(text))
    })
    .await
}
