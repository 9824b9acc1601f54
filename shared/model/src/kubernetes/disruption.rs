//! PodDisruptionBudgets, which decide whether an agent may replace its pod.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::Labels;
use crate::kubernetes::selector::Selector;

/// By namespace and name. One with no selector covers no pod.
#[derive(Debug, Clone, Default)]
pub struct Budgets(BTreeMap<(String, String), Option<Selector>>);

impl Budgets {
    /// Adds `budget`, in place of one of its name. It is in `namespace` unless it names its own.
    pub fn insert(&mut self, budget: &Value, namespace: &str) {
        let text = |field: &str| budget["metadata"][field].as_str().filter(|text| !text.is_empty());
        let name =
            (text("namespace").unwrap_or(namespace).to_owned(), text("name").unwrap_or_default().to_owned());
        self.0.insert(name, Option::deserialize(&budget["spec"]["selector"]).unwrap_or_default());
    }

    /// The one budget that covers a pod, or else all that do. Kubernetes evicts no pod under several,
    /// and under none every replica would go at once.
    pub fn sole_cover(&self, namespace: &str, labels: &Labels) -> Result<&str, Vec<&str>> {
        let covering = self.0.iter().filter(|((budget_namespace, _), selector)| {
            budget_namespace == namespace
                && selector.as_ref().is_some_and(|selector| selector.matches(labels))
        });
        let names: Vec<&str> = covering.map(|((_, name), _)| name.as_str()).collect();
        <[&str; 1]>::try_from(names).map(|[name]| name)
    }
}
