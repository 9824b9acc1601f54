//! Tells the app by HTTP.

use std::time::Duration;

use http::header::{CONNECTION, CONTENT_TYPE, HOST};
use http::{Request, StatusCode};
use kube::client::Body;
use laminate_shared::model::{Problem, Reason};
use laminate_shared::sidecar::impact::Endpoint;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Outcome;
use crate::io::http::exchange;
use crate::io::root_cause;

const TO_CONNECT: Duration = Duration::from_secs(5);
/// Some apps answer only once they have reloaded.
const TO_ANSWER: Duration = Duration::from_secs(30);

/// Any 2xx is an acknowledgement. The answer's body is never read: an app's complaint may quote its config.
pub async fn post(endpoint: &Endpoint, body: Vec<u8>) -> Outcome {
    let problem = |cause: String, remedy: &str| {
        Problem::error(
            Reason::ActionFailed,
            format!("cannot POST {endpoint}: {cause}"),
            format!("{remedy}; this is retried"),
        )
    };
    let address = (endpoint.host.trim_matches(['[', ']']), endpoint.port);
    let stream =
        timeout(TO_CONNECT, TcpStream::connect(address)).await.unwrap_or_else(|late| Err(late.into()));
    let stream =
        stream.map_err(|error| Box::new(problem(error.to_string(), "check that the app listens there")))?;

    let cause = match timeout(TO_ANSWER, send(stream, endpoint, body)).await {
        Ok(Ok(status)) if status.is_success() => return Ok(()),
        Ok(Ok(status)) => format!("the app answered {status}"),
        Ok(Err(error)) => root_cause(error.as_ref()),
        Err(_) => format!("no answer in {} s", TO_ANSWER.as_secs()),
    };
    Err(Box::new(problem(cause, "see the app's log")))
}

async fn send(stream: TcpStream, endpoint: &Endpoint, body: Vec<u8>) -> anyhow::Result<StatusCode> {
    let request = Request::post(&endpoint.path)
        .header(HOST, format!("{}:{}", endpoint.host, endpoint.port))
        .header(CONTENT_TYPE, "application/json")
        .header(CONNECTION, "close")
        .body(Body::from(body))?;
    exchange(stream, request, async |response| Ok(response.status())).await
}
