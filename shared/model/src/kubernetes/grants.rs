//! Roles and their bindings, as far as they say whether an agent may evict its pod.

use std::collections::BTreeMap;

use serde_json::Value;

use super::json::{items, string};

/// The objects by kind, namespace and name.
#[derive(Debug, Clone, Default)]
pub struct Grants {
    objects: BTreeMap<(String, String, String), Value>,
    /// Why some could not be read.
    pub unseen: Option<String>,
}

impl Grants {
    pub const KINDS: [&str; 4] = ["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"];

    /// Adds `object`, in place of one of its name. Unless it names its own, it is in `namespace`.
    pub fn insert(&mut self, kind: &str, object: &Value, namespace: &str) {
        let object_namespace = Some(string(&object["metadata"]["namespace"]))
            .filter(|written| !written.is_empty())
            .unwrap_or(namespace);
        let key = (
            kind.to_owned(),
            if kind.starts_with("Cluster") { "" } else { object_namespace }.to_owned(),
            string(&object["metadata"]["name"]).to_owned(),
        );
        self.objects.insert(key, object.clone());
    }

    /// The first of an eviction's permissions that the service `account` of `namespace` lacks.
    pub fn lacks_for_eviction(&self, namespace: &str, account: &str) -> Option<&'static str> {
        let needed = [
            ("", "pods/eviction", "create", "create pods/eviction"),
            ("policy", "poddisruptionbudgets", "list", "list poddisruptionbudgets"),
        ];
        let allows = |rule: &Value, group: &str, resource: &str, verb: &str| {
            let has =
                |list: &str, word: &str| items(&rule[list]).iter().any(|item| item == word || item == "*");
            let has_resource = has("resources", resource)
                || resource.ends_with("/eviction") && has("resources", "*/eviction");
            has("apiGroups", group) && has_resource && has("verbs", verb)
        };
        let lacking = needed.into_iter().find(|(group, resource, verb, _)| {
            !self.rules(namespace, account).any(|rule| allows(rule, group, resource, verb))
        });
        lacking.map(|(.., permission)| permission)
    }

    fn rules<'a>(&'a self, namespace: &'a str, account: &'a str) -> impl Iterator<Item = &'a Value> {
        let is_for = move |subject: &Value, own_namespace: &str| match (
            string(&subject["kind"]),
            string(&subject["name"]),
        ) {
            ("ServiceAccount", name) => {
                name == account && subject["namespace"].as_str().unwrap_or(own_namespace) == namespace
            }
            ("User", name) => name == format!("system:serviceaccount:{namespace}:{account}"),
            (_, name) => [
                "system:authenticated",
                "system:serviceaccounts",
                &format!("system:serviceaccounts:{namespace}"),
            ]
            .contains(&name),
        };
        let bindings = self.objects.iter().filter(move |((kind, binding_namespace, _), binding)| {
            kind.ends_with("Binding")
                && ["", namespace].contains(&binding_namespace.as_str())
                && items(&binding["subjects"]).iter().any(|subject| is_for(subject, binding_namespace))
        });
        let roles = bindings.filter_map(move |(_, binding)| {
            let (kind, name) = (string(&binding["roleRef"]["kind"]), string(&binding["roleRef"]["name"]));
            self.objects.get(&(
                kind.to_owned(),
                if kind == "Role" { namespace } else { "" }.to_owned(),
                name.to_owned(),
            ))
        });
        roles.flat_map(|role| items(&role["rules"]))
    }
}
