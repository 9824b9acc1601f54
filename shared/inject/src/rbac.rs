//! The smallest Role that a workload's agents work under.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use laminate_model::kubernetes::Template;
use laminate_model::kubernetes::manifest::{Document, Item};
use laminate_model::kubernetes::yaml::to_yaml;
use laminate_model::{Kind, Problem, Reason};
use laminate_sidecar::spec::AgentSpec;
use serde_json::{Value, json};

use super::{Agent, Output, existing};

const API: &str = "rbac.authorization.k8s.io";

/// A Role and a RoleBinding, as YAML, for each workload in `documents` whose agents need one.
///
/// `namespace` is for a workload that names none. `events` lets agents report on their pod, which they work without.
pub fn roles(documents: &[Arc<Document>], namespace: Option<&str>, events: bool) -> Output {
    let mut output = Output::default();
    for item in documents.iter().flat_map(Item::all) {
        match Template::of(&item.to_object()).map(|template| grant(&template, namespace, events)) {
            None => {}
            Some(Err(problems)) => output.report(&item, problems),
            Some(Ok(grant)) => {
                output.report(&item, grant.warnings);
                output.text.extend(grant.objects.iter().map(|object| format!("---\n{}", to_yaml(object))));
            }
        }
    }
    output
}

struct Grant {
    /// A Role and its RoleBinding, for each namespace that an agent reads.
    objects: Vec<Value>,
    warnings: Vec<Problem>,
}

fn grant(template: &Template, namespace: Option<&str>, events: bool) -> Result<Grant, Vec<Problem>> {
    let home = template.namespace().or(namespace);
    let agents = crate::agents(template, &Default::default())?;
    let mut by_namespace: BTreeMap<Option<&str>, Vec<&AgentSpec>> = BTreeMap::from([(home, Vec::new())]);
    for agent in &agents {
        by_namespace.entry(agent.spec.namespace.as_deref().or(home)).or_default().push(&agent.spec);
    }
    if home.is_none() && by_namespace.keys().any(Option::is_some) {
        let message = "its agent reads a named namespace, and the workload's own is not known";
        return Err(vec![template.problem(Reason::BadTemplate, message, "pass --namespace")]);
    }

    let name = format!("laminate-{}-{}", template.kind().to_ascii_lowercase(), template.name());
    let mut subject = json!({"kind": "ServiceAccount", "name": template.service_account()});
    // Left out, it is the RoleBinding's own.
    home.into_iter().for_each(|home| subject["namespace"] = home.into());
    let mut grant = Grant { objects: Vec::new(), warnings: existing::unseen_settings(template) };
    for (namespace, specs) in by_namespace {
        let mut rules = rules_for_layers(&specs);
        if namespace == home {
            rules.extend(rules_for_pod(&agents, events));
        }
        if rules.is_empty() {
            continue;
        }
        let mut metadata = json!({"name": name});
        namespace.into_iter().for_each(|namespace| metadata["namespace"] = namespace.into());
        let (version, role) = (format!("{API}/v1"), json!({"apiGroup": API, "kind": "Role", "name": name}));
        grant.objects.extend([
            json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}),
            json!({"apiVersion": version, "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": [subject]}),
        ]);
    }
    if !grant.objects.is_empty() && template.service_account() == "default" {
        let message = "it runs as the default service account, so other pods get these permissions too";
        let remedy = "give it a serviceAccountName of its own";
        grant.warnings.push(template.problem(Reason::ExposedSecrets, message, remedy).into_warning());
    }
    Ok(grant)
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

fn rules_for_layers(specs: &[&AgentSpec]) -> Vec<Value> {
    let mut rules = Vec::new();
    for (kind, resource) in [(Kind::ConfigMap, "configmaps"), (Kind::Secret, "secrets")] {
        let lists =
            |spec: &&AgentSpec| if kind == Kind::Secret { spec.lists_secrets() } else { spec.lists_layers() };
        let named = specs.iter().flat_map(|spec| spec.named()).filter(|(named_kind, _)| *named_kind == kind);
        let (named, mut rule) =
            (BTreeSet::from_iter(named.map(|(_, name)| name)), rule("", resource, &["list", "watch"]));
        if specs.iter().any(lists) {
            rules.push(rule);
        } else if !named.is_empty() {
            rule["resourceNames"] = json!(named);
            rules.push(rule);
        }
    }
    rules
}

/// These belong in the pod's namespace, whichever one its agents watch.
fn rules_for_pod(agents: &[Agent], events: bool) -> Vec<Value> {
    let mut rules = Vec::new();
    if agents.iter().any(|agent| agent.spec.on_change.evicts()) {
        rules.push(rule("policy", "poddisruptionbudgets", &["list"]));
        rules.push(rule("", "pods/eviction", &["create"]));
    }
    if events && agents.iter().any(|agent| agent.spec.pod.is_some()) {
        rules.push(rule("", "events", &["create"]));
    }
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each rule as `resource:verbs[:names]`.
    fn granted(annotations: Value) -> Vec<String> {
        let pod = json!({
            "metadata": {"name": "p", "labels": {"laminate.dev/inject": "true"}, "annotations": annotations},
            "spec": {"containers": [{"name": "a"}, {"name": "b"}]},
        });
        let grant = grant(&Template::of_pod(&pod), None, false).unwrap();
        let words = |list: &Value| {
            serde_json::from_value::<Vec<String>>(list.clone()).ok().map(|list| list.join(","))
        };
        let line = |rule: &Value| {
            ["resources", "verbs", "resourceNames"]
                .iter()
                .filter_map(|key| words(&rule[key]))
                .collect::<Vec<_>>()
                .join(":")
        };
        grant.objects[0]["rules"].as_array().unwrap().iter().map(line).collect()
    }

    #[test]
    fn secrets_are_granted_only_as_far_as_they_are_read() {
        let with = |a: &str, b: &str| {
            granted(
                json!({"laminate.dev/stack": "s", "laminate.dev/secrets.a": a, "laminate.dev/secrets.b": b}),
            )
        };
        assert_eq!(with("none", "none"), ["configmaps:list,watch"]);
        assert_eq!(with("y,x", "x"), ["configmaps:list,watch", "secrets:list,watch:x,y"]);
        assert_eq!(with("x", "all"), ["configmaps:list,watch", "secrets:list,watch"]);
    }

    #[test]
    fn eviction_is_granted_only_to_an_agent_that_evicts() {
        let rules =
            granted(json!({"laminate.dev/stack": "s", "laminate.dev/on-change": "critical: {evict: true}"}));
        assert_eq!(rules[2..], ["poddisruptionbudgets:list", "pods/eviction:create"]);
    }
}
