//! A service account with chosen permissions, and the kubeconfig by which a process acts as it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api::accepted;
use crate::{
    Api, Audit, Cluster, Namespace, Proxy, eventually, laminate, lock, replace_file, temp_dir, unique_name,
};

const RBAC: &str = "rbac.authorization.k8s.io";

/// One rule of a Role, from lists with commas: `rule("get,update", "leases.coordination.k8s.io")`.
/// Add `resourceNames` to the result where they are wanted.
pub fn rule(verbs: &str, resources: &str) -> Value {
    let (resources, mut groups): (Vec<_>, Vec<_>) =
        resources.split(',').map(|resource| resource.split_once('.').unwrap_or((resource, ""))).unzip();
    groups.dedup();
    json!({"verbs": verbs.split(',').collect::<Vec<_>>(), "apiGroups": groups, "resources": resources})
}

/// Its grants are withdrawn and its files removed on drop, so keep it while its process runs.
pub struct Account {
    name: String,
    namespace: String,
    cluster: Cluster,
    files: TempDir,
    grants: Mutex<Vec<Grant>>,
}

struct Grant {
    /// `None` for the whole cluster.
    namespace: Option<String>,
    /// Of the role and its binding.
    paths: [String; 2],
    rules: Vec<Value>,
}

impl Account {
    pub(crate) fn new(namespace: &Namespace, name: &str) -> Self {
        let account = Self {
            name: name.to_owned(),
            namespace: namespace.name().to_owned(),
            cluster: namespace.cluster().clone(),
            files: temp_dir(),
            grants: Mutex::default(),
        };
        account.issue_token();
        account
    }

    /// The name by which the API server knows it.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    /// Grants a Role in its own namespace, and waits until that is in force.
    pub fn grant(&self, rules: &[Value]) {
        self.bind(Some(&self.namespace), rules);
    }

    pub fn grant_in(&self, namespace: &str, rules: &[Value]) {
        self.bind(Some(namespace), rules);
    }

    pub fn grant_cluster_wide(&self, rules: &[Value]) {
        self.bind(None, rules);
    }

    /// Withdraws every grant, and waits until that is in force. Watches that are already open carry on.
    pub fn revoke(&self) {
        for grant in self.withdraw() {
            eventually("the Role to be withdrawn", || !self.has(&grant));
        }
    }

    pub fn token(&self) -> String {
        std::fs::read_to_string(self.token_file()).expect("the token file")
    }

    pub fn token_file(&self) -> PathBuf {
        self.files.path().join("token")
    }

    /// Puts a new token in the file and voids the old one, which the API server may honour for 10 s more.
    pub fn swap_token(&self) {
        self.cluster.within(&self.namespace).delete("ServiceAccount", &self.name);
        self.issue_token();
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.write_kubeconfig(
            &format!("https://{}", self.cluster.address()),
            &self.cluster.state().join("ca.crt"),
        )
    }

    pub fn kubeconfig_through(&self, proxy: &Proxy) -> PathBuf {
        self.write_kubeconfig(&proxy.url(), &proxy.ca_file())
    }

    /// `laminate`, acting as this account.
    pub fn laminate(&self) -> Command {
        let mut command = laminate();
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    pub fn laminate_through(&self, proxy: &Proxy) -> Command {
        let mut command = laminate();
        command.env("KUBECONFIG", self.kubeconfig_through(proxy));
        command
    }

    /// The API as this account sees it, within its namespace.
    pub fn api(&self) -> Api {
        self.cluster.within(&self.namespace).with_token(&self.token())
    }

    /// Its requests.
    pub fn audit(&self) -> Audit {
        self.cluster.audit().user(&self.user())
    }

    fn issue_token(&self) {
        let api = self.cluster.within(&self.namespace);
        api.try_create(
            json!({"kind": "ServiceAccount", "apiVersion": "v1", "metadata": {"name": self.name}}),
        );
        let target = format!("{}/token", api.path("ServiceAccount", &self.name));
        let issued =
            accepted(api.request("POST", &target, Some(&json!({"spec": {"expirationSeconds": 86_400}}))));
        replace_file(self.token_file(), issued["status"]["token"].as_str().expect("a token"));
    }

    fn write_kubeconfig(&self, server: &str, ca: &Path) -> PathBuf {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": self.namespace}}],
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": ca}}],
            "users": [{"name": "test", "user": {"tokenFile": self.token_file()}}],
        });
        let path = self.files.path().join(unique_name("kubeconfig"));
        replace_file(&path, config.to_string());
        path
    }

    fn bind(&self, namespace: Option<&str>, rules: &[Value]) {
        let (api, role, binding) = match namespace {
            Some(namespace) => (self.cluster.within(namespace), "Role", "RoleBinding"),
            None => (Api::clone(&self.cluster), "ClusterRole", "ClusterRoleBinding"),
        };
        let (name, version) = (unique_name(&self.name), format!("{RBAC}/v1"));
        api.create(json!({"apiVersion": version, "kind": role, "metadata": {"name": name}, "rules": rules}));
        api.create(json!({
            "apiVersion": version,
            "kind": binding,
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": role, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
        }));
        let paths = [role, binding].map(|kind| api.path(kind, &name));
        let grant = Grant { namespace: namespace.map(str::to_owned), paths, rules: rules.to_vec() };
        eventually("the Role to be in force", || grant.rules.is_empty() || self.has(&grant));
        lock(&self.grants).push(grant);
    }

    /// Whether the authorizer, which lags behind the stored Roles, allows a sample of each rule.
    fn has(&self, grant: &Grant) -> bool {
        let allows = |rule: &Value| {
            let resource = rule["resources"][0].as_str().expect("a rule for resources");
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let review = self.cluster.create(json!({
                "apiVersion": "authorization.k8s.io/v1",
                "kind": "SubjectAccessReview",
                "spec": {"user": self.user(), "resourceAttributes": {
                    "namespace": grant.namespace,
                    "verb": rule["verbs"][0],
                    "group": rule["apiGroups"][0],
                    "resource": resource,
                    "subresource": subresource,
                    "name": rule["resourceNames"][0],
                }},
            }));
            review["status"]["allowed"] == true
        };
        !grant.rules.is_empty() && grant.rules.iter().all(allows)
    }

    fn withdraw(&self) -> Vec<Grant> {
        let grants = std::mem::take(&mut *lock(&self.grants));
        for path in grants.iter().flat_map(|grant| &grant.paths) {
            // On drop, the namespace or the cluster may be gone already.
            let _ = self.cluster.try_request("DELETE", path, None);
        }
        grants
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.withdraw();
    }
}
