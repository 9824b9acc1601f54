//! Tells the app by HTTP.

use std::time::Duration;

use http::header::{CONNECTION, CONTENT_TYPE, HOST};
use http::{Request, StatusCode};
use kube::client::Body;
use laminate_shared::model::{Problem, Reason};
use laminate_shared::sidecar::impact::Endpoint;
use laminate_shared::sidecar::machine::Event;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::io::http::exchange;
use crate::io::root_cause;

const TO_CONNECT: Duration = Duration::from_secs(5);
/// Some apps answer only once they have reloaded.
const TO_ANSWER: Duration = Duration::from_secs(30);

/// Any 2xx is an acknowledgement. The answer's body is never read: an app's complaint may quote its config.
pub async fn post(endpoint: &Endpoint, body: Vec<u8>) -> Event {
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
    let failed = |cause, remedy| Event::ActionFinished(Err(Box::new(problem(cause, remedy))));
    let stream = match stream {
        Ok(stream) => stream,
        Err(error) => return failed(error.to_string(), "check that the app listens there"),
    };
    let remedy = "see the app's log";
    match timeout(TO_ANSWER, send(stream, endpoint, body)).await {
        Ok(Ok(status)) if status.is_success() => Event::ActionFinished(Ok(())),
        Ok(Ok(status)) => Event::ActionAnswered(
            status.as_u16(),
            Box::new(problem(format!("the app answered {status}"), remedy)),
        ),
        Ok(Err(error)) => failed(root_cause(error.as_ref()), remedy),
        Err(_) => failed(format!("no answer in {} s", TO_ANSWER.as_secs()), remedy),
    }
}

async fn send(stream: TcpStream, endpoint: &Endpoint, body: Vec<u8>) -> anyhow::Result<StatusCode> {
    let request = Request::post(&endpoint.path)
        .header(HOST, format!("{}:{}", endpoint.host, endpoint.port))
        .header(CONTENT_TYPE, "application/json")
        .header(CONNECTION, "close")
        .body(Body::from(body))?;
    exchange(stream, request, async |response| Ok(response.status())).await
}
