//! Replaces the agent's own pod, at the pace that its PodDisruptionBudget sets.

use laminate_shared::kubernetes::selector::Selector;
use laminate_shared::kubernetes::wire::Metadata;
use laminate_shared::model::problem::{Problem, Reason};
use laminate_shared::model::snapshot::Labels;
use laminate_shared::sidecar::spec::AgentSpec;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Outcome;
use crate::io::api::{Api, ApiError, Target};

#[derive(Deserialize)]
struct Budget {
    metadata: Metadata,
    spec: BudgetSpec,
}

#[derive(Deserialize)]
struct BudgetSpec {
    /// With none it covers no pod, and with an empty one every pod.
    selector: Option<Selector>,
}

pub async fn own_pod(api: &Api, spec: &AgentSpec, labels: Labels) -> Outcome {
    let held = |cause: String, remedy: &str| {
        Box::new(Problem::error(
            Reason::EvictionHeld,
            format!("this pod should be replaced, but {cause}"),
            remedy,
        ))
    };
    let refused = |error: ApiError| held(format!("the agent {error}"), &error.problem().remedy);
    let Some((namespace, pod)) = spec.namespace.as_deref().zip(spec.pod.as_ref()) else {
        return Err(held("its name is not known".to_owned(), "pass --pod-name and --pod-uid"));
    };

    let budgets = Target::new("policy/v1", "poddisruptionbudgets").within(namespace);
    let budgets: Vec<Budget> =
        api.list(&budgets, &|json| serde_json::from_str(json).ok()).await.map_err(refused)?;
    let covers =
        |budget: &&Budget| budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(&labels));
    let covering: Vec<&str> =
        budgets.iter().filter(covers).map(|budget| budget.metadata.name.as_str()).collect();
    let budget = match covering.as_slice() {
        [budget] => budget,
        [] => {
            let cause = "no PodDisruptionBudget covers it, so every replica would go at once";
            return Err(held(cause.to_owned(), "add one, or restart the workload yourself"));
        }
        several => {
            let cause = format!("the PodDisruptionBudgets {} all cover it", several.join(", "));
            return Err(held(cause, "leave exactly one: Kubernetes evicts no pod that has more"));
        }
    };

    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": namespace},
        // A StatefulSet's next pod has the same name.
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    });
    let target = Target::new("v1", "pods").within(namespace).named(&pod.name).subresource("eviction");
    match api.create::<IgnoredAny>(&target, &eviction).await {
        Ok(_) => Ok(()),
        Err(error) if error.code() == Some(429) => {
            let waiting =
                held(format!("the PodDisruptionBudget {budget} does not allow it yet"), "this is retried");
            Err(Box::new(waiting.into_warning()))
        }
        Err(error) => Err(refused(error)),
    }
}
