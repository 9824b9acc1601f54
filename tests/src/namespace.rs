//! A namespace that lasts as long as its test.

use std::ops::Deref;
use std::process::Command;

use serde_json::{Value, json};

use crate::process::last_lines;
use crate::{Account, Api, Cluster};

/// A valid name for any object, which begins like `stem` and which no other test has.
pub fn unique_name(stem: &str) -> String {
    let stem: String = stem.chars().take(24).collect();
    let stem = stem.to_ascii_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(7).collect();
    format!("{}-{suffix}", stem.trim_matches('-'))
}

/// Dereferences to the administrator's [`Api`] within it. Deleted on drop; a failing test first shows its pods.
pub struct Namespace {
    name: String,
    api: Api,
    cluster: Cluster,
}

impl Namespace {
    pub(crate) fn make(cluster: &Cluster, name: &str) -> Self {
        cluster.create(json!({"kind": "Namespace", "apiVersion": "v1", "metadata": {"name": name}}));
        let api = cluster.within(name);
        // A pod is refused until this exists. A controller makes it too, but in its own time.
        api.try_create(
            json!({"kind": "ServiceAccount", "apiVersion": "v1", "metadata": {"name": "default"}}),
        );
        Self::adopt(cluster, name)
    }

    pub(crate) fn adopt(cluster: &Cluster, name: &str) -> Self {
        Self { name: name.to_owned(), api: cluster.within(name), cluster: cluster.clone() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn label(&self, key: &str, value: impl Into<Value>) {
        self.patch("Namespace", &self.name, json!({"metadata": {"labels": {key: value.into()}}}));
    }

    pub fn annotate(&self, key: &str, value: impl Into<Value>) {
        self.patch("Namespace", &self.name, json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    /// The service account of that name, made if it is absent. A new one may do nothing.
    pub fn account(&self, name: &str) -> Account {
        Account::new(self, name)
    }

    pub fn kubectl(&self) -> Command {
        let mut command = self.cluster.kubectl();
        command.args(["--namespace", &self.name]);
        command
    }

    pub fn helm(&self) -> Command {
        let mut command = self.cluster.helm();
        command.args(["--namespace", &self.name]);
        command
    }

    /// Runs while the test is already panicking, so nothing here may panic.
    fn show_pods(&self) -> Option<()> {
        let fetch = |target: String| self.try_request("GET", &target, None).ok();
        let items = |kind| {
            let list: Value = serde_json::from_slice(&fetch(self.path(kind, ""))?.body).ok()?;
            list["items"].as_array().cloned()
        };
        for event in items("Event")?.iter().filter(|event| event["type"] != "Normal") {
            eprintln!("--- event on {}: {}", event["involvedObject"]["name"], event["message"]);
        }
        for pod in items("Pod")? {
            let name = pod["metadata"]["name"].as_str()?;
            eprintln!("--- pod {}/{name}: {}", self.name, pod["status"]["phase"]);
            let lists =
                ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].as_array());
            for status in lists.into_iter().flatten().flatten() {
                let container = status["name"].as_str()?;
                let log = fetch(format!("{}/log?container={container}", self.path("Pod", name)))?.text();
                eprintln!("--- its container {container}: {}\n{}", status["state"], last_lines(&log, 40));
            }
        }
        Some(())
    }
}

impl Deref for Namespace {
    type Target = Api;
    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.show_pods();
        }
        // The test may have deleted the namespace, or stopped its cluster.
        let _ = self.try_request("DELETE", &self.path("Namespace", &self.name), None);
        let _ = self.try_request("DELETE", &format!("{}?gracePeriodSeconds=1", self.path("Pod", "")), None);
    }
}
