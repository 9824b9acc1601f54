//! A stand-in for an app's reload endpoint, which records what it is told.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::http::{Connection, Listener, Request, Response};
use crate::{Identity, eventually, lock};

type Hook = Arc<dyn Fn(&Request) + Send + Sync>;

pub struct App {
    listener: Listener,
    state: Arc<Mutex<State>>,
}

struct State {
    status: u16,
    judge: Option<Box<dyn Fn() -> u16 + Send>>,
    hook: Option<Hook>,
    requests: Vec<(Request, u16)>,
}

impl App {
    /// An app that answers 200 to everything.
    pub fn start() -> Self {
        let app = Self::closed();
        app.up();
        app
    }

    /// An app that has its port but refuses connections until [`App::up`].
    pub fn closed() -> Self {
        Self::with(None)
    }

    /// An app that speaks only TLS.
    pub fn start_as(identity: &Identity) -> Self {
        let app = Self::with(Some(identity.server_config()));
        app.up();
        app
    }

    fn with(tls: Option<Arc<ServerConfig>>) -> Self {
        let state =
            Arc::new(Mutex::new(State { status: 200, judge: None, hook: None, requests: Vec::new() }));
        let shared = state.clone();
        let listener = Listener::new(Ipv4Addr::LOCALHOST.into(), move |socket| {
            let mut connection =
                match tls.clone().map(ServerConnection::new).transpose().map_err(std::io::Error::other)? {
                    Some(session) => Connection::new(socket, |socket| StreamOwned::new(session, socket))?,
                    None => Connection::new(socket, |socket| socket)?,
                };
            loop {
                let request = connection.read_request()?;
                let hook = lock(&shared).hook.clone();
                hook.inspect(|hook| hook(&request));
                let judged = lock(&shared).judge.as_ref().map(|judge| judge());
                let status = judged.unwrap_or_else(|| lock(&shared).status);
                lock(&shared).requests.push((request, status));
                connection.write_response(&Response { status, headers: Vec::new(), body: Vec::new() })?;
            }
        });
        Self { listener, state }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address())
    }

    pub fn up(&self) {
        self.listener.open();
    }

    pub fn down(&self) {
        self.listener.close();
    }

    pub fn answer(&self, status: u16) {
        lock(&self.state).status = status;
    }

    /// Answers each request with the status that `judge` gives then.
    pub fn answer_by(&self, judge: impl Fn() -> u16 + Send + 'static) {
        lock(&self.state).judge = Some(Box::new(judge));
    }

    /// Runs `hook` before each request is recorded and answered: to read the files then, or to be slow.
    pub fn on_request(&self, hook: impl Fn(&Request) + Send + Sync + 'static) {
        lock(&self.state).hook = Some(Arc::new(hook));
    }

    /// Every request so far, whatever the answer was.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.state).requests.iter().map(|(request, _)| request.clone()).collect()
    }

    /// The requests that were answered with success.
    pub fn accepted(&self) -> Vec<Request> {
        let state = lock(&self.state);
        state
            .requests
            .iter()
            .filter(|(_, status)| *status < 300)
            .map(|(request, _)| request.clone())
            .collect()
    }

    /// Waits until there have been at least `count` requests, and returns them all.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Request> {
        eventually(&format!("{count} requests to the app"), || match self.requests() {
            requests if requests.len() >= count => Ok(requests),
            requests => Err(requests.len()),
        })
    }
}
