//! The pod template of a workload, and the agents that it has or asks for.

use std::fmt::{self, Display};

use serde_json::Value;

use super::json::{containers, string};
use super::{existing, plan};
use crate::contract::{self, label};
use crate::problem::{Problem, Reason};
use crate::selector::Labels;
use crate::spec::AgentSpec;
use crate::text::{self, Inert};

/// By API group and kind, where the template is. A custom kind of the same name is not one of these.
const WORKLOADS: [(&str, &str, &str); 7] = [
    ("", "Pod", ""),
    ("apps", "Deployment", "/spec/template"),
    ("apps", "StatefulSet", "/spec/template"),
    ("apps", "DaemonSet", "/spec/template"),
    ("apps", "ReplicaSet", "/spec/template"),
    ("batch", "Job", "/spec/template"),
    ("batch", "CronJob", "/spec/jobTemplate/spec/template"),
];

/// A workload's pod template. A Pod is its own. It displays as `Deployment shop/web`.
#[derive(Debug, Clone, Copy)]
pub struct Template<'a> {
    object: &'a Value,
    pointer: &'static str,
    pod: &'a Value,
}

/// One agent of a pod.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Agent {
    /// The name of the container that it runs in.
    pub container: String,
    /// The containers that mount its files.
    pub serves: Vec<String>,
    /// Its port is `listen.port`. Its `pod` is a stand-in: a template has no name or UID yet.
    pub spec: AgentSpec,
}

impl<'a> Template<'a> {
    /// `None` unless `object` is a Pod or a workload, with its `apiVersion` and `kind`.
    pub fn of(object: &'a Value) -> Option<Self> {
        let group = string(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
        let (_, _, pointer) =
            WORKLOADS.iter().find(|(own, kind, _)| *own == group && object["kind"] == *kind)?;
        Some(Self { object, pointer, pod: object.pointer(pointer)? })
    }

    /// A Pod, whether or not it says so: the items of a list from the API server do not.
    pub fn of_pod(pod: &'a Value) -> Self {
        Self { object: pod, pointer: "", pod }
    }

    pub fn kind(&self) -> &'a str {
        self.object["kind"].as_str().unwrap_or("Pod")
    }

    /// The workload's name or, before it has one, the prefix of it.
    pub fn name(&self) -> &'a str {
        let metadata = &self.object["metadata"];
        let name = metadata["name"].as_str().filter(|name| !name.is_empty());
        name.unwrap_or_else(|| string(&metadata["generateName"]).trim_end_matches('-'))
    }

    pub fn namespace(&self) -> Option<&'a str> {
        self.object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty())
    }

    /// The labels that its pods get.
    pub fn labels(&self) -> Labels {
        let labels = self.metadata()["labels"].as_object().into_iter().flatten();
        let text = |value: &Value| match value {
            Value::String(_) | Value::Null => string(value).to_owned(),
            other => other.to_string(),
        };
        labels.map(|(key, value)| (key.clone(), text(value))).collect()
    }

    pub fn service_account(&self) -> &'a str {
        let names = ["serviceAccountName", "serviceAccount"].map(|key| string(&self.spec()[key]));
        names.into_iter().find(|name| !name.is_empty()).unwrap_or("default")
    }

    /// Whether an agent is among its containers, injected or pasted.
    pub fn has_agent(&self) -> bool {
        containers(self.spec()).any(existing::is_agent)
    }

    /// The agents in its containers or, if there is none, those that injection would add.
    pub fn agents(&self) -> Result<Vec<Agent>, Vec<Problem>> {
        if self.has_agent() {
            return existing::agents(self);
        }
        if !self.is_labelled().map_err(|problem| vec![*problem])? {
            return Ok(Vec::new());
        }
        let agents = plan::plan(plan::Stage::Preview, self, self.spec())?.agents.into_iter();
        Ok(agents
            .map(|agent| Agent { container: agent.name, serves: agent.serves, spec: agent.spec })
            .collect())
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

    pub(super) fn object(&self) -> &'a Value {
        self.object
    }

    pub(super) fn metadata(&self) -> &'a Value {
        &self.pod["metadata"]
    }

    pub(super) fn spec(&self) -> &'a Value {
        &self.pod["spec"]
    }

    /// Only the `laminate.dev/` ones.
    pub(super) fn annotations(&self) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
        let annotations = self.metadata()["annotations"].as_object().into_iter().flatten();
        annotations.map(|(key, value)| (key.as_str(), value)).filter(|(key, _)| contract::is_ours(key))
    }

    /// The whole workload, with another pod spec.
    pub(super) fn with_spec(&self, spec: Value) -> Value {
        let mut object = self.object.clone();
        if let Some(pod) = object.pointer_mut(self.pointer) {
            super::json::set(pod, "spec", spec);
        }
        object
    }

    /// An error that names this workload.
    pub(crate) fn problem(
        &self,
        reason: Reason,
        message: impl Display,
        remedy: impl Into<String>,
    ) -> Problem {
        Problem::error(reason, format!("{self}: {message}"), remedy)
    }
}

impl Display for Template<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.kind())?;
        self.namespace().iter().try_for_each(|namespace| write!(f, "{}/", Inert(namespace)))?;
        write!(f, "{}", Inert(self.name()))
    }
}
