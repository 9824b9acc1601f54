//! A proxy in front of the real API server, which sees each request and fails in chosen ways.

mod fault;
mod relay;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

pub use fault::Fault;
use rustls::ServerConfig;
use serde_json::{Value, json};
use tempfile::TempDir;

use self::relay::OpenWatch;
use crate::http::{Client, Listener, Request};
use crate::{Cluster, Identity, eventually, lock, replace_file, temp_dir};

/// Point a process at it with [`Account::laminate_through`](crate::Account::laminate_through).
pub struct Proxy {
    listener: Listener,
    state: Arc<Mutex<State>>,
    files: TempDir,
}

struct State {
    tls: Arc<ServerConfig>,
    rules: Vec<Rule>,
    watches: Vec<Weak<OpenWatch>>,
    connections: usize,
    requests: Vec<Request>,
}

struct Rule {
    matches: Box<dyn Fn(&Request) -> bool + Send>,
    fault: Fault,
    times_left: usize,
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        Self::start_on(cluster, Ipv4Addr::LOCALHOST.into())
    }

    /// Listens on `::1`, or on [`Cluster::node_address`] for pods.
    pub fn start_on(cluster: &Cluster, ip: IpAddr) -> Self {
        // With the API server's own certificate, a pod trusts the proxy as it is.
        let identity = cluster.identity();
        let upstream = Client::tls(cluster.address(), "127.0.0.1", &identity.ca);
        let state = Arc::new(Mutex::new(State {
            tls: identity.server_config(),
            rules: Vec::new(),
            watches: Vec::new(),
            connections: 0,
            requests: Vec::new(),
        }));
        let shared = state.clone();
        let listener = Listener::new(ip, move |socket| relay::serve(socket, &upstream, &shared));
        listener.open();
        let proxy = Self { listener, state, files: temp_dir() };
        replace_file(proxy.ca_file(), identity.ca);
        proxy
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address())
    }

    pub fn ca_file(&self) -> PathBuf {
        self.files.path().join("ca.crt")
    }

    /// A container's `env` that sends its in-cluster requests here.
    pub fn container_env(&self) -> Value {
        json!([
            {"name": "KUBERNETES_SERVICE_HOST", "value": self.address().ip().to_string()},
            {"name": "KUBERNETES_SERVICE_PORT", "value": self.address().port().to_string()},
        ])
    }

    /// Applies a fault to each matching request until [`Proxy::heal`]. The earliest rule that matches wins.
    pub fn inject(&self, fault: Fault, matches: impl Fn(&Request) -> bool + Send + 'static) {
        self.inject_times(usize::MAX, fault, matches);
    }

    /// Applies a fault to the next `times` matching requests.
    pub fn inject_times(
        &self,
        times: usize,
        fault: Fault,
        matches: impl Fn(&Request) -> bool + Send + 'static,
    ) {
        lock(&self.state).rules.push(Rule { matches: Box::new(matches), fault, times_left: times });
    }

    /// Waits for a matching watch to be open, then forwards nothing more on any such, with their sockets left
    /// open. Later watches work. Returns how many it silenced.
    #[track_caller]
    pub fn black_hole(&self, matches: impl Fn(&Request) -> bool) -> usize {
        let watches = eventually("a matching watch to be open", || {
            let mut watches = self.live_watches();
            watches.retain(|watch| matches(&watch.request));
            (!watches.is_empty()).then_some(watches)
        });
        watches.iter().for_each(|watch| watch.silence());
        watches.len()
    }

    /// Like [`Proxy::black_hole`], for whichever watches are open now, if any.
    pub fn black_hole_all(&self) {
        self.live_watches().iter().for_each(|watch| watch.silence());
    }

    /// Cuts every open connection. New ones are served.
    pub fn cut(&self) {
        self.listener.cut();
    }

    /// Cuts every open connection, and refuses new ones until [`Proxy::accept`] or [`Proxy::heal`].
    pub fn refuse(&self) {
        self.listener.close();
    }

    /// Takes connections again, with the injected faults still in force.
    pub fn accept(&self) {
        self.listener.open();
    }

    /// Drops every injected fault and takes connections again. What was silenced stays silent.
    pub fn heal(&self) {
        lock(&self.state).rules.clear();
        self.accept();
    }

    /// Serves new connections under a new CA, which replaces the one in [`Proxy::ca_file`].
    pub fn rotate_ca(&self) {
        self.serve_as(&Identity::new(&[&self.address().ip().to_string()]));
    }

    pub fn serve_as(&self, identity: &Identity) {
        lock(&self.state).tls = identity.server_config();
        replace_file(self.ca_file(), &identity.ca);
    }

    /// How many connections it has taken in all.
    pub fn connections(&self) -> usize {
        lock(&self.state).connections
    }

    pub fn open_connections(&self) -> usize {
        self.listener.open_connections()
    }

    /// Every request so far, whatever became of it.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.state).requests.clone()
    }

    pub fn count(&self, matches: impl Fn(&Request) -> bool) -> usize {
        lock(&self.state).requests.iter().filter(|request| matches(request)).count()
    }

    /// The watches that it is forwarding now.
    pub fn open_watches(&self) -> Vec<Request> {
        self.live_watches().iter().map(|watch| watch.request.clone()).collect()
    }

    fn live_watches(&self) -> Vec<Arc<OpenWatch>> {
        let mut state = lock(&self.state);
        state.watches.retain(|watch| watch.strong_count() > 0);
        state.watches.iter().filter_map(Weak::upgrade).filter(|watch| !watch.is_silenced()).collect()
    }
}

impl State {
    /// Records the request and finds its fault, if any.
    fn admit(&mut self, request: &Request) -> Option<Fault> {
        self.requests.push(request.clone());
        let rule = self.rules.iter_mut().find(|rule| rule.times_left > 0 && (rule.matches)(request))?;
        rule.times_left -= 1;
        Some(rule.fault.clone())
    }
}
