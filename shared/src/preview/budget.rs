//! PodDisruptionBudgets, which decide whether an agent may replace its pod.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::Consumer;
use crate::problem::{Problem, Reason};
use crate::selector::Selector;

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

    /// Why `consumer` would not evict its pod: it does so only under exactly one budget.
    pub(super) fn hold(&self, consumer: &Consumer) -> Option<Problem> {
        let labels = consumer.labels.as_ref()?;
        let near = self.0.iter().filter(|((namespace, _), _)| *namespace == consumer.namespace);
        let covering =
            near.filter(|(_, selector)| selector.as_ref().is_some_and(|own| own.matches(labels))).count();
        let message =
            format!("{} should be replaced, but {covering} PodDisruptionBudgets cover its pods", consumer.id);
        (covering != 1).then(|| {
            Problem::warning(Reason::EvictionHeld, message, "have exactly one, or restart it yourself")
        })
    }
}
