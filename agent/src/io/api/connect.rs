//! Finds a cluster's address and credentials, and makes a client of them.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use crate::io::root_cause;

/// By default, the cluster that kubectl would use: `KUBECONFIG`, `~/.kube/config`, or the pod's own.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cluster {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Cluster {
    pub(super) async fn connect(&self) -> Result<Client, String> {
        let config = self.config().await?;
        // An exec plugin's failure carries its output, which may hold a token.
        client(&config).map_err(|error| match error {
            kube::Error::Auth(_) => {
                "the credentials cannot be loaded; see whether kubectl can use them".to_owned()
            }
            other => format!("TLS cannot be set up: {}", root_cause(&other)),
        })
    }

    async fn config(&self) -> Result<Config, String> {
        let at_home = env::var_os("HOME").is_some_and(|home| Path::new(&home).join(".kube/config").exists());
        let named = env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None if named || at_home || self.context.is_some() => Kubeconfig::read(),
            None if env::var_os("KUBERNETES_SERVICE_HOST").is_none() => {
                return Err("no cluster is configured: set KUBECONFIG, or run in a pod".to_owned());
            }
            None => {
                let unmounted = |error| format!("the pod's service account is not mounted: {error}");
                return Config::incluster().map_err(unmounted);
            }
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(kubeconfig.map_err(describe)?, &options).await.map_err(describe)
    }
}

fn describe(error: KubeconfigError) -> String {
    match error {
        // Its message shows the lines around the fault, credentials included.
        KubeconfigError::Parse(_) => {
            "the kubeconfig does not parse; see whether kubectl can read it".to_owned()
        }
        other => format!("the kubeconfig cannot be used: {other}"),
    }
}

/// kube's own stack leaves Nagle's algorithm on, which stalls a new connection for 40 ms, sets no TCP keepalive,
/// and retries some refusals for minutes. This one is the same without those.
fn client(config: &Config) -> Result<Client, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(Duration::from_secs(30)));
    tcp.set_connect_timeout(Some(Duration::from_secs(5)));
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(64 << 10)
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace.clone()))
}
