//! The agents that a pod template has, or asks for.

use serde_json::Value;

use super::existing::{self, Agent};
use super::fit::Stage;
use super::plan;
use super::sidecar::Sidecar;
use crate::kubernetes::json::containers;
use crate::kubernetes::{Resources, Template};
use crate::model::{Problem, Reason, label, text};
use crate::sidecar::spec::AgentSpec;

impl Template<'_> {
    /// Whether an agent is among its containers, injected or pasted.
    pub fn has_agent(&self) -> bool {
        containers(self.spec()).any(existing::is_agent)
    }

    /// The agents in its containers or, if there is none, those that injection would add.
    pub fn agents(&self) -> Result<Vec<Agent>, Vec<Problem>> {
        self.agents_given(&Resources::default())
    }

    /// The same, where the injector gives an agent these resources unless the template names others.
    pub(crate) fn agents_given(&self, default: &Resources) -> Result<Vec<Agent>, Vec<Problem>> {
        if self.has_agent() {
            return existing::agents(self);
        }
        if !self.is_labelled().map_err(|problem| vec![*problem])? {
            return Ok(Vec::new());
        }
        let agent = |planned: Sidecar| {
            let memory_limit = planned.resources.as_ref().unwrap_or(default).memory_limit();
            Agent {
                container: planned.name,
                serves: planned.serves,
                spec: AgentSpec { memory_limit, ..planned.spec },
            }
        };
        Ok(plan::plan(Stage::Preview, self, self.spec())?.agents.into_iter().map(agent).collect())
    }

    pub(super) fn is_labelled(&self) -> Result<bool, Box<Problem>> {
        let switch = match &self.metadata()["labels"][label::INJECT] {
            Value::Null => Ok(false),
            Value::String(value) => text::switch(value),
            _ => Err("its value is not in quotes".to_owned()),
        };
        switch.map_err(|message| {
            let message = format!("label {}: {message}", label::INJECT);
            Box::new(self.problem(Reason::BadAnnotation, message, "write \"true\" or \"false\""))
        })
    }
}
