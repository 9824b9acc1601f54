//! The cluster that all tests share, and private ones for tests that must disturb theirs.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::{env, fs};

use tempfile::TempDir;

use crate::audit::AuditLog;
use crate::http::Client;
use crate::{Api, Audit, Identity, Namespace, Run, laminate, repository, skip, temp_dir, tool, unique_name};

/// A cluster that `tests/cluster` started. It dereferences to the administrator's [`Api`].
#[derive(Clone)]
pub struct Cluster {
    state: PathBuf,
    address: SocketAddr,
    api: Api,
    audit: Arc<AuditLog>,
}

impl Cluster {
    /// What [`cluster!`](crate::cluster!) calls.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: LazyLock<Option<Cluster>> =
            LazyLock::new(|| env::var_os("LAMINATE_TEST_CLUSTER").map(|state| Cluster::open(state.into())));
        if SHARED.is_none() {
            skip("it needs a cluster; run `tests/run` in place of `cargo test`");
        }
        SHARED.as_ref()
    }

    /// What [`node!`](crate::node!) calls.
    pub fn shared_with_node() -> Option<&'static Self> {
        let cluster = Self::shared()?;
        if !cluster.has_node() {
            skip("it needs a node for its pods; run `tests/run` on Linux as root");
        }
        cluster.has_node().then_some(cluster)
    }

    fn open(state: PathBuf) -> Self {
        if let Ok(network) = fs::read_to_string(state.join("network")) {
            assert!(
                fs::read_link("/proc/self/ns/net").is_ok_and(|ours| ours == Path::new(network.trim())),
                "the cluster has a network of its own: use `tests/run`, or `tests/cluster run {} …`",
                state.display()
            );
        }
        let address =
            SocketAddr::from((Ipv4Addr::LOCALHOST, read(&state, "port").trim().parse().expect("a port")));
        let api =
            Api::new(Client::tls(address, "127.0.0.1", &read(&state, "ca.crt")), &read(&state, "token"));
        let audit = Arc::new(AuditLog::from_its_end(&state.join("logs/audit")));
        Self { state, address, api, audit }
    }

    /// A new namespace, named after the test.
    pub fn namespace(&self) -> Namespace {
        let thread = std::thread::current();
        self.namespace_named(&unique_name(
            thread.name().and_then(|name| name.rsplit(':').next()).unwrap_or("test"),
        ))
    }

    /// A new namespace. Other tests share the cluster, so build the name on [`unique_name`].
    pub fn namespace_named(&self, name: &str) -> Namespace {
        Namespace::make(self, name)
    }

    /// A namespace that something else has made. It is deleted on drop all the same.
    pub fn adopt_namespace(&self, name: &str) -> Namespace {
        Namespace::adopt(self, name)
    }

    /// The requests that service accounts have made since this process first used the cluster.
    pub fn audit(&self) -> Audit {
        Audit::new(self.audit.clone())
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address at which pods reach a server that the test runs.
    pub fn node_address(&self) -> IpAddr {
        let node = self.get("Node", "node").expect("a cluster with a node");
        let addresses = node["status"]["addresses"].as_array().into_iter().flatten();
        addresses
            .filter_map(|entry| entry["address"].as_str()?.parse().ok())
            .next()
            .expect("the node's address")
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.state.join("kubeconfig")
    }

    /// `laminate`, as the administrator, whom the audit log leaves out.
    pub fn laminate(&self) -> Command {
        let mut command = laminate();
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    pub fn kubectl(&self) -> Command {
        self.client("kubectl")
    }

    pub fn helm(&self) -> Command {
        self.client("helm")
    }

    fn client(&self, program: &str) -> Command {
        let mut command = tool(program);
        command.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.state.join("kubectl-cache"));
        command.current_dir(repository());
        command
    }

    pub(crate) fn identity(&self) -> Identity {
        let [ca, certificate, key] =
            ["ca.crt", "server.crt", "server.key"].map(|file| read(&self.state, file));
        Identity { ca, certificate, key }
    }

    pub(crate) fn state(&self) -> &Path {
        &self.state
    }

    fn has_node(&self) -> bool {
        self.state.join("network").exists()
    }
}

impl Deref for Cluster {
    type Target = Api;
    fn deref(&self) -> &Api {
        &self.api
    }
}

/// A control plane of the test's own, with no node. Starting one costs seconds of CPU.
pub struct PrivateCluster {
    cluster: Cluster,
    _folder: TempDir,
}

impl PrivateCluster {
    pub fn start() -> Self {
        let folder = temp_dir();
        let state = folder.path().join("cluster");
        script("up", &state).args(["--no-node", "--owner", &std::process::id().to_string()]).run().success();
        Self { cluster: Cluster::open(state), _folder: folder }
    }

    /// Kills the API server.
    pub fn stop_api(&self) {
        script("stop-api", self.state()).run().success();
    }

    /// Starts it again on the same port, and waits until it is ready.
    pub fn start_api(&self) {
        script("start-api", self.state()).run().success();
    }

    /// Makes etcd forget its history. The API server's cache keeps its own until it is restarted.
    pub fn compact(&self) {
        script("compact", self.state()).run().success();
    }
}

impl Deref for PrivateCluster {
    type Target = Cluster;
    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Drop for PrivateCluster {
    fn drop(&mut self) {
        script("down", self.state()).run();
    }
}

pub(crate) fn script(verb: &str, state: &Path) -> Command {
    let mut command = Command::new(repository().join("tests/cluster"));
    command.arg(verb).arg(state);
    command
}

fn read(state: &Path, file: &str) -> String {
    fs::read_to_string(state.join(file))
        .unwrap_or_else(|error| panic!("{} holds no cluster: {file}: {error}", state.display()))
}
