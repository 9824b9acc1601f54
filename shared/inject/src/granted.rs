//! What a pod asks the publisher to grant its service account.

use laminate_model::kubernetes::Template;
use laminate_model::kubernetes::json::set;
use laminate_publication::grants::Account;
use laminate_publication::machine::Fact;
use laminate_sidecar::grant::Ask;
use serde_json::Value;

use super::existing;

/// Only the agents' arguments count, since those cannot be edited. Labels and annotations can, and a variable may
/// carry one into an argument. They are dropped, so that the right to patch a pod gives no right to read a Secret.
pub fn asked_by(mut pod: Value) -> Fact {
    for editable in ["labels", "annotations"] {
        pod.get_mut("metadata").into_iter().for_each(|metadata| set(metadata, editable, Value::Null));
    }
    let template = Template::of_pod(&pod);
    let namespace = template.namespace().unwrap_or_default();
    let mut agents = existing::agents(&template).unwrap_or_default();
    agents.retain(|agent| {
        agent.spec.granted && agent.spec.namespace.as_deref().is_none_or(|read| read == namespace)
    });
    let has_ended = pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
    Fact::Pod {
        account: Account { namespace: namespace.to_owned(), name: template.service_account().to_owned() },
        name: template.name().to_owned(),
        asks: (!agents.is_empty() && !has_ended)
            .then(|| agents.iter().flat_map(|agent| Ask::all_of(&agent.spec)).collect()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn asks(args: &str, phase: &str) -> Option<String> {
        let args = Vec::from_iter(["agent", "--out=/out"].into_iter().chain(args.split(' ')));
        let field = json!({"fieldRef": {"fieldPath": "metadata.annotations['more']"}});
        let agent = json!({"name": "laminate", "args": args, "env": [{"name": "MORE", "valueFrom": field}]});
        let annotations =
            json!({"more": "other", "laminate.dev/stack": "other", "laminate.dev/secrets": "other"});
        let pod = json!({
            "metadata": {"name": "p", "namespace": "shop", "annotations": annotations},
            "spec": {"initContainers": [agent]},
            "status": {"phase": phase},
        });
        let Fact::Pod { asks, .. } = asked_by(pod) else { return None };
        Some(Vec::from_iter(asks?.iter().map(|ask| format!("{ask:?}").replace('"', ""))).join(" "))
    }

    #[test]
    fn a_pod_asks_for_what_its_arguments_say_and_nothing_else() {
        for (args, wanted) in [
            ("--granted --stack=web", Some("Stack(web) SecretLayers(web)")),
            ("--granted --stack=web,$(MORE)", Some("Stack(web) SecretLayers(web)")),
            ("--granted --stack=web --secrets=none", Some("Stack(web)")),
            ("--granted --stack=web --secrets=all", Some("Stack(web)")),
            ("--granted --stack=web --selector=team", Some("Stack(web)")),
            ("--granted --stack=web --secrets=a", Some("Stack(web) Secret(a)")),
            ("--granted --adopt=secret/a,configmap/b --values=a.yaml:b:\tc/d", Some("Secret(a) Secret(c)")),
            ("--granted --adopt=configmap/b", Some("")),
            ("--granted --stack=web --secrets=$(MORE)", None),
            ("--granted --stack=web --namespace=other", None),
            ("--stack=web", None),
        ] {
            assert_eq!(asks(args, "Pending").as_deref(), wanted, "{args}");
        }
        assert_eq!(asks("--granted --stack=web", "Failed"), None);
    }
}
