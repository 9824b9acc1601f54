//! Which one agent a command is about.

use std::collections::BTreeSet;
use std::fmt::Display;

use laminate_model::kubernetes::WorkloadName;
use laminate_model::kubernetes::manifest::Finding;
use laminate_model::{Escaped, Labels, label, text};

use super::{ClusterState, Consumer, Workload};

/// How many candidates an error spells out.
const LISTED: usize = 5;

/// What the user said of it. Where only one agent fits, that can be nothing.
#[derive(Debug, Clone, Default)]
pub struct Choice {
    pub namespace: Option<String>,
    pub workload: Option<WorkloadName>,
    pub container: Option<String>,
    /// These stand in for a workload.
    pub stacks: Vec<String>,
    pub labels: Option<Labels>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unpicked {
    /// Several fit, so the command must say more.
    Ambiguous(String),
    Unknown(String),
    Invalid(Vec<Finding>),
}

impl Choice {
    /// Whether it names anything but a namespace.
    pub fn is_specific(&self) -> bool {
        self.workload.is_some() || !self.stacks.is_empty()
    }

    /// The one agent that fits.
    pub fn pick(&self, cluster: &ClusterState) -> Result<Consumer, Unpicked> {
        <[Consumer; 1]>::try_from(self.agents(cluster)?).map(|[one]| one).map_err(|several| {
            let agents =
                listed(several.iter().filter_map(|consumer| consumer.id.agent.as_deref()).map(Escaped));
            Unpicked::Ambiguous(format!("the pod has several agents ({agents}); pick one with --container"))
        })
    }

    /// The agents of the one workload that fits: all of them, unless a container is named.
    pub fn agents(&self, cluster: &ClusterState) -> Result<Vec<Consumer>, Unpicked> {
        let all = self.all_agents(cluster)?;
        let Some(name) = &self.container else { return Ok(all) };
        let serving: Vec<Consumer> =
            all.iter().filter(|consumer| consumer.containers.contains(name)).cloned().collect();
        if serving.is_empty() {
            let hint =
                did_you_mean(name, all.iter().flat_map(|consumer| &consumer.containers).map(String::as_str));
            return Err(Unpicked::Unknown(format!(
                "no agent serves a container named {}{hint}",
                Escaped(name)
            )));
        }
        Ok(serving)
    }

    fn all_agents(&self, cluster: &ClusterState) -> Result<Vec<Consumer>, Unpicked> {
        if !self.stacks.is_empty() {
            let namespace = self.namespace.as_deref().or_else(|| self.home(cluster)).unwrap_or("default");
            return Ok(vec![Consumer::of_stacks(namespace, self.stacks.clone(), self.labels.clone())]);
        }
        let within = |workload: &&Workload| self.admits(&workload.id.namespace);
        let fitting: Vec<&Workload> = match &self.workload {
            Some(name) => {
                cluster.workloads.iter().filter(within).filter(|workload| workload.is(name)).collect()
            }
            None => cluster.distinct_workloads().filter(within).collect(),
        };
        match (fitting.as_slice(), &self.workload) {
            ([], Some(name)) => Err(self.unknown(name, cluster)),
            ([], None) => self.only_stack(cluster).map(|consumer| vec![consumer]),
            ([one], _) if !one.findings.is_empty() => Err(Unpicked::Invalid(one.findings.clone())),
            ([one], _) if one.consumers.is_empty() => Err(Unpicked::Unknown(format!(
                "{} has no agent; label its pods {}: \"true\", or name a --stack",
                one.id,
                label::INJECT
            ))),
            ([one], _) => Ok(one.consumers.clone()),
            (several, name) => {
                let flag = if name.is_some() { "--namespace" } else { "--workload KIND/NAME" };
                let names = listed(several.iter().map(|workload| &workload.id));
                Err(Unpicked::Ambiguous(format!("several workloads fit ({names}); pick one with {flag}")))
            }
        }
    }

    fn admits(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|chosen| chosen == namespace)
    }

    fn place(&self) -> String {
        self.namespace.as_ref().map(|name| format!(" in namespace {name}")).unwrap_or_default()
    }

    fn unknown(&self, name: &WorkloadName, cluster: &ClusterState) -> Unpicked {
        let ids = || cluster.workloads.iter().map(|workload| &workload.id);
        let of_kind = ids().filter(|id| id.kind == name.kind.name && self.admits(&id.namespace));
        let hint = match ids().find(|id| id.name == name.name) {
            Some(namesake) => format!("; did you mean {namesake}?"),
            None => did_you_mean(&name.name, of_kind.map(|id| id.name.as_str())),
        };
        Unpicked::Unknown(format!("there is no {} {}{}{hint}", name.kind.name, name.name, self.place()))
    }

    /// The namespace and the stack of each layer, sources aside.
    fn stacks_in<'a>(&self, cluster: &'a ClusterState) -> BTreeSet<(&'a str, &'a str)> {
        let objects = cluster.snapshot.objects.values();
        let layers = objects.filter(|object| self.admits(&object.id.namespace) && !object.is_source());
        layers
            .filter_map(|object| Some((object.id.namespace.as_str(), object.label(label::STACK)?)))
            .collect()
    }

    /// The namespace that has layers of the named stacks, if there is only one.
    fn home<'a>(&self, cluster: &'a ClusterState) -> Option<&'a str> {
        let named =
            |(namespace, stack)| self.stacks.iter().any(|chosen| chosen == stack).then_some(namespace);
        let mut namespaces: BTreeSet<&str> = self.stacks_in(cluster).into_iter().filter_map(named).collect();
        namespaces.pop_first().filter(|_| namespaces.is_empty())
    }

    /// If there is no workload and all layers are of one stack, that stack is meant.
    fn only_stack(&self, cluster: &ClusterState) -> Result<Consumer, Unpicked> {
        match Vec::from_iter(self.stacks_in(cluster)).as_slice() {
            [(namespace, stack)] => {
                Ok(Consumer::of_stacks(namespace, vec![(*stack).to_owned()], self.labels.clone()))
            }
            [] => Err(Unpicked::Unknown(format!(
                "no workload{} uses Laminate; name a --namespace and a --stack",
                self.place()
            ))),
            several => {
                let names =
                    listed(several.iter().map(|(namespace, stack)| format!("{stack} in {namespace}")));
                Err(Unpicked::Ambiguous(format!(
                    "several stacks fit ({names}); pick with --namespace and --stack"
                )))
            }
        }
    }
}

/// A clause that suggests the nearest candidate, or nothing. A pod's name is often given without its random end.
pub fn did_you_mean<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    let longer = || candidates.iter().copied().find(|name| name.starts_with(word) || name.ends_with(word));
    let near = text::nearest(word, candidates.iter().copied()).or_else(longer);
    near.map(|near| format!("; did you mean {}?", Escaped(near))).unwrap_or_default()
}

/// The first few, and how many more there are.
pub(super) fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(LISTED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
