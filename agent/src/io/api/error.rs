//! Why a request failed, in words that are safe to log.

use std::fmt::{self, Display};
use std::time::Duration;

use laminate_model::{Escaped, Need, Problem, Reason};
use serde::Deserialize;

use super::Target;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("cannot {request}: {cause}")]
pub struct ApiError {
    /// A verb and its target.
    pub request: String,
    pub cause: Cause,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Refused(Refusal),
    #[error("{}", Escaped(.0))]
    Unreachable(String),
    #[error("the API server did not answer in time")]
    Silent,
    /// serde's message is dropped: it quotes the value that it stumbled on.
    #[error("the API server's answer cannot be decoded")]
    Undecodable,
    #[error("the API server's answer is larger than any object can be")]
    TooLarge,
}

/// An answer that is not a success.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub code: u16,
    /// Empty where it might quote a Secret.
    pub message: String,
    /// The kinds of its causes, such as `NamespaceTerminating`.
    pub causes: Vec<String>,
    pub retry_after: Option<Duration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    causes: Vec<StatusCause>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusCause {
    reason: String,
}

impl Refusal {
    /// Reads a `Status`. One that ends a watch has no `code` but its own.
    pub fn read(target: &Target, code: Option<u16>, body: &[u8]) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let causes: Vec<String> = status.details.causes.into_iter().map(|cause| cause.reason).collect();
        // Validation and admission webhooks may echo what they were sent, so of a Secret only known phrases pass.
        let message = if body.starts_with(b"Client sent an HTTP request to an HTTPS server") {
            "the server expects TLS: begin the kubeconfig's server with https://".to_owned()
        } else if target.is_secret() {
            const KNOWN: [&str; 6] = [
                "exceeded quota",
                "being terminated",
                "already exists",
                "field is immutable",
                "ValidatingAdmissionPolicy",
                "admission webhook",
            ];
            KNOWN.into_iter().find(|phrase| status.message.contains(phrase)).unwrap_or_default().to_owned()
        } else {
            status.message.chars().take(400).collect()
        };
        Self { code: code.unwrap_or(status.code), message, causes, retry_after: None }
    }
}

/// Puts what rustls cannot accept, and kubectl can, into words with a remedy. `subject` is the certificate in hand.
pub fn explain_tls(cause: &str, subject: &str) -> String {
    if cause.contains("UnsupportedCertVersion") {
        format!(
            "{subject} is X.509 version 1, as MicroK8s issues them, and only version 3 is supported; \
             issue it again with any extension, such as extendedKeyUsage, or log in with a token"
        )
    } else if cause.contains("CaUsedAsEndEntity") {
        format!(
            "{subject} is self-signed and marked as a CA, which is not supported; \
             give the server a certificate that a separate CA has signed, or one with CA:FALSE"
        )
    } else if cause.contains("UnknownIssuer") || cause.contains("No CA certificates") {
        "no trusted CA has signed the server's certificate; put its CA in the kubeconfig's certificate-authority"
            .to_owned()
    } else {
        cause.to_owned()
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = http::StatusCode::from_u16(self.code).ok().and_then(|code| code.canonical_reason());
        write!(f, "{} {}", self.code, name.unwrap_or("Error"))?;
        if self.message.is_empty() { Ok(()) } else { write!(f, " ({})", Escaped(&self.message)) }
    }
}

impl ApiError {
    pub fn new(verb: &str, target: &Target, cause: Cause) -> Self {
        Self { request: format!("{verb} {target}"), cause }
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        if let Cause::Refused(refusal) = &self.cause { Some(refusal) } else { None }
    }

    /// The HTTP status, if the server answered with one.
    pub fn code(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.code)
    }

    /// How long the server asked us to stay away.
    pub fn retry_after(&self) -> Option<Duration> {
        self.refusal()?.retry_after
    }

    pub fn problem(&self) -> Problem {
        let (reason, remedy) = match self.code() {
            Some(403) => (Reason::Forbidden, "grant that in a Role; this is retried"),
            Some(401) => (Reason::Forbidden, "check the service account's token; this is retried"),
            _ => (Reason::Unreachable, "check the API server and the way to it; this is retried"),
        };
        let need = (self.code() == Some(403)).then_some(Need::Permission);
        Problem { need, ..Problem::error(reason, self.to_string(), remedy) }
    }
}
