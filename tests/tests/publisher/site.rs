//! One installation of the publisher, with namespaces and an instance name that no other test has.

use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use laminate_model::{Phase, Problem, Reason};
use laminate_publication::{PublicationStatus, PublisherStatus};
use laminate_tests::*;

/// How long to watch for what must not happen, once the publisher is known to have seen its cause.
pub const A_WHILE: Duration = Duration::from_millis(700);
pub const WRITE_VERBS: &str = "get,list,watch,create,update,delete";

pub struct Site {
    pub instance: String,
    pub account: Account,
    pub source: Namespace,
    files: TempDir,
}

impl Site {
    pub fn new(cluster: &Cluster) -> Self {
        let site = Self::without_cluster_role(cluster);
        site.account
            .grant_cluster_wide(&[rule("list,watch", "namespaces"), rule(WRITE_VERBS, "configmaps,secrets")]);
        site
    }

    pub fn without_cluster_role(cluster: &Cluster) -> Self {
        let instance = unique_name("pub");
        let source = cluster.namespace_named(&format!("{instance}-source"));
        let account = source.account("publisher");
        account.grant(&[rule("get,create,update", "leases.coordination.k8s.io"), rule("create", "events")]);
        Self { instance, account, source, files: temp_dir() }
    }

    /// The full name of a target namespace, or a glob over them.
    pub fn name(&self, short: &str) -> String {
        format!("{}-to-{short}", self.instance)
    }

    pub fn target(&self, short: &str) -> Namespace {
        self.source.cluster().namespace_named(&self.name(short))
    }

    /// A ConfigMap for every target namespace, with `text` under the key `k`.
    pub fn config_map(&self, name: &str, text: &str) -> Object {
        config_map(name).file("k", text).publish(&self.name("*"))
    }

    pub fn secret(&self, name: &str, text: &str) -> Object {
        secret(name).file("k", text).publish(&self.name("*"))
    }

    /// Writes the rules file, and gives the flag that names it.
    pub fn rules(&self, rules: impl ToString) -> String {
        let path = self.files.path().join("rules.yaml");
        replace_file(&path, rules.to_string());
        format!("--rules={}", path.display())
    }

    /// With no grace period unless `flags` give one, so that a wrong deletion shows at once.
    pub fn spawn(&self, mut command: Command, flags: &[&str]) -> Publisher {
        command.env("LAMINATE_GRACE", "0").env("LAMINATE_SOURCE_NAMESPACE", self.source.name());
        command.args(["publisher", "--listen=127.0.0.1:0", "--instance", &self.instance]);
        Publisher(command.args(flags).start())
    }

    pub fn start(&self, flags: &[&str]) -> Publisher {
        self.spawn(self.account.laminate(), flags).leading()
    }

    pub fn start_through(&self, proxy: &Proxy, flags: &[&str]) -> Publisher {
        self.spawn(self.account.laminate_through(proxy), flags).leading()
    }

    /// Its attempts to change anything but its Lease and Events.
    pub fn writes(&self, audit: &Audit) -> Vec<AuditEntry> {
        let mut entries = audit.writes().entries();
        entries.retain(|entry| !["leases", "events"].contains(&entry.resource.as_str()));
        entries
    }

    /// Waits for an Event on the source `name`, and gives its message.
    #[track_caller]
    pub fn event(&self, name: &str, reason: &str) -> String {
        eventually(&format!("an Event {reason} on {name}"), || {
            let is_it = |event: &Value| event["involvedObject"]["name"] == name && event["reason"] == reason;
            self.source.list("Event").into_iter().find(is_it)?["message"].as_str().map(str::to_owned)
        })
    }
}

pub struct Publisher(Process);

impl std::ops::Deref for Publisher {
    type Target = Process;
    fn deref(&self) -> &Process {
        &self.0
    }
}

impl Publisher {
    pub fn status(&self) -> PublisherStatus {
        serde_json::from_value(self.get("/status").json()).expect("a status")
    }

    #[track_caller]
    pub fn leading(self) -> Self {
        eventually("the publisher to lead", || self.status().leader);
        self
    }

    /// Waits until the publication of the source `name` is as `wanted` says.
    #[track_caller]
    pub fn publication(&self, name: &str, wanted: impl Fn(&PublicationStatus) -> bool) -> PublicationStatus {
        eventually(&format!("the status of {name}"), || {
            let all = self.status().publications;
            let found = all.iter().find(|own| own.source.object.name == name && wanted(own));
            found.cloned().ok_or_else(|| format!("{all:?}"))
        })
    }

    #[track_caller]
    pub fn phase(&self, name: &str, phase: Phase) -> PublicationStatus {
        self.publication(name, |own| own.phase == phase)
    }

    #[track_caller]
    pub fn ready(&self, name: &str, count: usize) -> PublicationStatus {
        self.publication(name, |own| own.phase == Phase::Ready && own.ready == count)
    }

    /// Waits for a problem of the publisher as a whole that mentions `text`.
    #[track_caller]
    pub fn problem(&self, reason: Reason, text: &str) -> Problem {
        eventually(&format!("the problem {reason} about {text}"), || {
            self.status().problems.into_iter().find(|own| own.reason == reason && own.message.contains(text))
        })
    }
}

/// The text under the key `k`, if the object is there.
pub fn text(api: &Api, kind: &str, name: &str) -> Option<String> {
    data(&api.get(kind, name)?, "k")
}

/// Waits until the object has `wanted` under the key `k`, and gives it.
#[track_caller]
pub fn arrives(api: &Api, kind: &str, name: &str, wanted: &str) -> Value {
    eventually(&format!("{kind} {name} to hold {wanted:?}"), || match api.get(kind, name) {
        Some(object) if data(&object, "k").as_deref() == Some(wanted) => Ok(object),
        other => Err(format!("{other:?}")),
    })
}

#[track_caller]
pub fn goes(api: &Api, kind: &str, name: &str) {
    eventually(&format!("{kind} {name} to go"), || api.get(kind, name).is_none());
}

/// Checks for a while that the object is exactly as it was.
#[track_caller]
pub fn stays(api: &Api, object: &Value) {
    let [kind, name] =
        [&object["kind"], &object["metadata"]["name"]].map(|field| field.as_str().expect("an object"));
    throughout(A_WHILE, &format!("{kind} {name} is unchanged"), || {
        api.get(kind, name).as_ref() == Some(object)
    });
}

/// A second cluster, shared by the tests that need one at the same time.
pub fn second_cluster() -> Arc<PrivateCluster> {
    static CLUSTER: Mutex<Weak<PrivateCluster>> = Mutex::new(Weak::new());
    let mut shared = CLUSTER.lock().unwrap_or_else(PoisonError::into_inner);
    let cluster = shared.upgrade().unwrap_or_else(|| Arc::new(PrivateCluster::start()));
    *shared = Arc::downgrade(&cluster);
    cluster
}
