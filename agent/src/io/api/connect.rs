//! Finds a cluster's address and credentials, and makes a client of them.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use http::{Request, Uri};
use hyper_rustls::MaybeHttpsStream;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use jiff::{SignedDuration, Timestamp};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::error::explain_tls;
use super::kubeconfig::{self, Context};
use super::proxy;
use crate::io::root_cause;

/// By default, the cluster that kubectl would use: `KUBECONFIG`, `~/.kube/config`, or the pod's own.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cluster {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Whether to pass over `HTTPS_PROXY`. A pod's service account always does.
    pub ignores_proxy_variables: bool,
}

fn is_in_pod() -> bool {
    env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

impl Cluster {
    /// That of an agent, a publisher or a webhook. Platforms give every pod a proxy for the way out of the
    /// cluster, so in a pod only a kubeconfig's `proxy-url` counts.
    pub fn of_process() -> Self {
        Self { ignores_proxy_variables: is_in_pod(), ..Self::default() }
    }

    /// This runs a kubeconfig's login command, which may wait for a person. So it must be given no deadline.
    pub(super) async fn connect(&self) -> Result<Client, String> {
        let Some(Context { config, proxy_url, has_copied_token }) = self.context().await? else {
            let unmounted = |error| format!("the pod's service account is not mounted: {error}");
            return client(Config::incluster().map_err(unmounted)?, None);
        };
        let server = &config.cluster_url;
        if !matches!(server.scheme_str(), Some("https" | "http")) || server.host().is_none_or(str::is_empty) {
            return Err("the kubeconfig's server is not a URL; write https://HOST:PORT".to_owned());
        }
        let proxy = match proxy_url {
            Some(url) => Some(proxy::named(&url, server)?),
            None if self.ignores_proxy_variables => None,
            None => proxy::from_variables(server)?,
        };
        let client = if config.auth_info.exec.is_some() || config.auth_info.auth_provider.is_some() {
            tokio::task::spawn_blocking(|| client(config, proxy)).await.map_err(|error| error.to_string())?
        } else {
            client(config, proxy)
        };
        // As often as kube reads a token's file.
        let expiry = Timestamp::now().checked_add(SignedDuration::from_mins(1)).ok();
        Ok(client?.with_valid_until(expiry.filter(|_| has_copied_token)))
    }

    /// `None` stands for the pod's service account.
    async fn context(&self) -> Result<Option<Context>, String> {
        let listed = kubeconfig::listed_paths();
        let at_home = env::var_os("HOME").filter(|_| listed.is_empty());
        let at_home = at_home.map(|home| PathBuf::from(home).join(".kube/config"));
        let present = listed.iter().cloned().chain(at_home).filter(|path| !kubeconfig::is_missing(path));
        let paths = match (&self.kubeconfig, Vec::from_iter(present)) {
            (Some(path), _) => vec![path.clone()],
            (None, present) if !present.is_empty() => present,
            _ if is_in_pod() && self.context.is_none() => return Ok(None),
            _ if listed.is_empty() => {
                return Err("no cluster is configured: set KUBECONFIG, or run in a pod".to_owned());
            }
            // The error then names the first.
            _ => listed,
        };
        kubeconfig::load(&paths, self.context.clone()).await.map(Some)
    }
}

/// kube's stack leaves Nagle's algorithm on, which stalls a new connection for 40 ms, sets no TCP keepalive,
/// and retries some refusals for minutes. This one is the same without those. A `Duration` among a
/// request's extensions bounds the wait for its headers.
fn client(mut config: Config, proxy: Option<Intercept>) -> Result<Client, String> {
    let build = || {
        let authorization = config.auth_layer()?;
        if authorization.is_some() {
            // It has its token. kube would log in again, to look for a client certificate.
            (config.auth_info.exec, config.auth_info.auth_provider) = (None, None);
        }
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .http1_max_buf_size(64 << 10)
            .build(config.rustls_https_connector_with_connector(transport(&config, proxy)?)?);
        // Below the authorization, so that the time that a token's renewal takes does not count.
        let http = tower::service_fn(move |request: Request<Body>| {
            let patience = request.extensions().get::<Duration>().copied().unwrap_or(Duration::MAX);
            let response = timeout(patience, http.request(request));
            async { Ok::<_, BoxError>(response.await??) }
        });
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(authorization)
            .layer(config.extra_headers_layer()?)
            .service(http);
        Ok(Client::new(service, config.default_namespace))
    };
    build().map_err(|error| match error {
        // An exec plugin's failure carries its output, which may hold a token.
        kube::Error::Auth(_) => {
            "the credentials cannot be loaded; see whether kubectl can use them".to_owned()
        }
        other => {
            format!("TLS cannot be set up: {}", explain_tls(&root_cause(&other), "the client certificate"))
        }
    })
}

/// Opens a stream to the API server, for TLS to run over.
type Transport = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

fn transport(config: &Config, proxy: Option<Intercept>) -> Result<Transport, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    tcp.set_connect_timeout(Some(Duration::from_secs(5)));
    let Some(proxy) = proxy else {
        return Ok(Transport::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };

    let address = proxy.uri().clone();
    let failed = move |cause: String| BoxError::from(format!("the proxy {address} failed: {cause}"));
    if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        let socks = socks.map_response(MaybeHttpsStream::Http);
        return Ok(Transport::new(socks.map_err(move |error| failed(root_cause(&error)))));
    }
    // As in kubectl, an https:// proxy is trusted by the cluster's CA.
    let mut trust = config.clone();
    (trust.auth_info, trust.tls_server_name) = Default::default();
    let mut tunnel = Tunnel::new(proxy.uri().clone(), trust.rustls_https_connector_with_connector(tcp)?);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(Transport::new(tunnel.map_err(move |error| failed(root_cause(&error)))))
}
