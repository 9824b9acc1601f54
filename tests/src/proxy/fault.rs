//! The ways in which the proxy can fail a request.

use std::time::Duration;

use serde_json::{Value, json};

use crate::http::Response;

#[derive(Debug, Clone)]
pub enum Fault {
    /// Forwards it after a pause.
    Delay(Duration),
    /// Answers with this code and a `Status`, as the API server does. A 429 has `Retry-After: 1`.
    Status(u16),
    /// Answers a watch as the API server does once its version is too old: 200, then an error event with 410.
    Expired,
    /// Answers 200 with this body. For a watch, end it with a line break.
    Body(String),
    /// Never answers, and keeps the socket open.
    Hang,
    /// Closes the connection without forwarding it.
    Cut,
    /// Forwards it, then closes the connection in place of the answer.
    LoseAnswer,
}

pub(super) fn refusal(code: u16) -> Response {
    let mut response = answer(code, status(code).to_string());
    if code == 429 {
        response.headers.push(("Retry-After".to_owned(), "1".to_owned()));
    }
    response
}

pub(super) fn expiry() -> Response {
    answer(200, format!("{}\n", json!({"type": "ERROR", "object": status(410)})))
}

pub(super) fn answer(status: u16, body: String) -> Response {
    Response {
        status,
        headers: vec![("Content-Type".to_owned(), "application/json".to_owned())],
        body: body.into(),
    }
}

fn status(code: u16) -> Value {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    json!({
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": format!("the proxy answered {code}"),
        "reason": reason,
        "code": code,
    })
}
