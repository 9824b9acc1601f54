//! The ways of telling an app.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::model::Escaped;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// POST the list of changes.
    Http(Endpoint),
    /// Signal the process of that name.
    Signal { signal: Signal, process: String },
    /// Replace the pod.
    Evict,
}

impl Action {
    /// `http`, `signal` or `evict`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Http(_) => "http",
            Self::Signal { .. } => "signal",
            Self::Evict => "evict",
        }
    }

    /// Reads `SIGNAL:PROCESS`.
    pub(crate) fn signal_shorthand(text: &str) -> Result<Self, String> {
        let (name, process) =
            text.split_once(':').ok_or(format!("{text:?} is not SIGNAL:PROCESS, as in HUP:nginx"))?;
        Self::signal(name, process)
    }

    pub(crate) fn signal(name: &str, process: &str) -> Result<Self, String> {
        let process = process.trim();
        if process.is_empty() {
            return Err("the name of the process to signal is empty".to_owned());
        }
        Ok(Self::Signal { signal: name.parse()?, process: process.to_owned() })
    }
}

impl Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(endpoint) => write!(f, "POST {endpoint}"),
            Self::Signal { signal, process } => write!(f, "send {signal} to {}", Escaped(process)),
            Self::Evict => f.write_str("evict the pod"),
        }
    }
}

/// A plain-HTTP URL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    /// An IPv6 address keeps its brackets.
    pub host: String,
    pub port: u16,
    /// With its query.
    pub path: String,
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str = "as in http://127.0.0.1:9090/-/reload";
        let uri: http::Uri = text.trim().parse().map_err(|_| format!("this is not a URL, {EXAMPLE}"))?;
        let Some(authority) = uri.authority().filter(|_| uri.scheme() == Some(&http::uri::Scheme::HTTP))
        else {
            return Err(format!("the URL must begin with http://, {EXAMPLE}"));
        };
        let port = match authority.as_str().strip_prefix(authority.host()) {
            _ if authority.as_str().contains('@') => {
                return Err("the URL must not hold a user or password: a pod's spec is not secret".to_owned());
            }
            Some("") => Some(80),
            _ => authority.port_u16(),
        };
        let port = port.filter(|port| *port > 0 && !authority.host().is_empty());
        let port =
            port.ok_or_else(|| format!("the URL needs a host, and a port from 1 to 65535, {EXAMPLE}"))?;
        let path =
            uri.query().map_or_else(|| uri.path().to_owned(), |query| format!("{}?{query}", uri.path()));
        Ok(Self { host: authority.host().to_owned(), port, path })
    }
}

/// Leaves out the query, where some apps take a token.
impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "http://{}:{}{}", self.host, self.port, self.path.split('?').next().unwrap_or_default())
    }
}

/// The signals that programs take as "reload" or "restart".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Hup,
    Int,
    Quit,
    Term,
    Usr1,
    Usr2,
    Winch,
}

impl FromStr for Signal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_uppercase();
        [Self::Hup, Self::Int, Self::Quit, Self::Term, Self::Usr1, Self::Usr2, Self::Winch]
            .into_iter()
            .find(|signal| signal.to_string() == name.strip_prefix("SIG").unwrap_or(&name))
            .ok_or_else(|| {
                format!("the signal {text:?} is none of HUP, INT, QUIT, TERM, USR1, USR2 and WINCH")
            })
    }
}

impl Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_ascii_uppercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_shown_without_its_query() {
        let endpoint: Endpoint = " HTTP://[::1]:8080/reload?token=x ".parse().unwrap();
        assert_eq!(
            (&*endpoint.path, &*endpoint.to_string()),
            ("/reload?token=x", "http://[::1]:8080/reload")
        );
        assert_eq!("http://localhost".parse::<Endpoint>().unwrap().to_string(), "http://localhost:80/");
    }

    #[test]
    fn a_url_that_cannot_work_is_refused_without_being_quoted() {
        for url in [
            "localhost:80/x",
            "https://a/",
            "http://u:hunter2@a/",
            "http://a:99999/",
            "http://:80/",
            "http://a/ b",
        ] {
            assert!(!url.parse::<Endpoint>().unwrap_err().contains("hunter2"), "{url}");
        }
    }

    #[test]
    fn a_signal_is_named_in_any_case_with_or_without_sig() {
        assert_eq!(["HUP", "sighup", " Hup"].map(|name| name.parse()), [const { Ok(Signal::Hup) }; 3]);
        assert!("KILL".parse::<Signal>().is_err());
    }
}
