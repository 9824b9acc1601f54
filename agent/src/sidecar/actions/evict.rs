//! Replaces the agent's pod, at the pace that its PodDisruptionBudget sets.

use laminate_model::kubernetes::Budgets;
use laminate_model::{Labels, Problem, Reason};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Outcome, Pod};
use crate::io::api::{Api, ApiError, Target};

pub(super) async fn own_pod(api: &Api, pod: Option<&Pod>, labels: Labels) -> Outcome {
    let held = |cause: String, remedy: &str| {
        Box::new(Problem::error(
            Reason::EvictionHeld,
            format!("this pod should be replaced, but {cause}"),
            remedy,
        ))
    };
    let refused = |error: ApiError| held(format!("the agent {error}"), &error.problem().remedy);
    let Some(Pod { namespace, name, uid }) = pod else {
        return Err(held("its name is not known".to_owned(), "pass --pod-name and --pod-uid"));
    };

    let (target, mut budgets) =
        (Target::new("policy/v1", "poddisruptionbudgets").within(namespace), Budgets::default());
    let listed: Vec<Value> =
        api.list(&target, &|json| serde_json::from_str(json).ok()).await.map_err(refused)?;
    listed.iter().for_each(|budget| budgets.insert(budget, namespace));
    let budget = match budgets.sole_cover(namespace, &labels) {
        Ok(budget) => budget,
        Err(covering) if covering.is_empty() => {
            let cause = "no PodDisruptionBudget covers it, so every replica would go at once";
            return Err(held(cause.to_owned(), "add one, or restart the workload yourself"));
        }
        Err(several) => {
            let cause = format!("the PodDisruptionBudgets {} all cover it", several.join(", "));
            return Err(held(cause, "leave exactly one: Kubernetes evicts no pod that has more"));
        }
    };

    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace},
        // A StatefulSet's next pod has the same name.
        "deleteOptions": {"preconditions": {"uid": uid}},
    });
    let target = Target::new("v1", "pods").within(namespace).named(name).subresource("eviction");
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
