//! `explain -A`: one setting in every workload, and the workloads that go without its policies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use laminate_merge::generation::{File, Generation};
use laminate_merge::layer::Layer;
use laminate_model::{Gap, Kind, Object, ObjectId, Problem, Reason, glob, label};
use laminate_publication::{Config, Publications};
use serde::Serialize;

use super::explain::is_asked_for;
use super::index::LayerIndex;
use super::{AgentId, ClusterState, Consumer, LayerName, Outcome, Partial, Shown, Workload, WorkloadId};

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditReport {
    pub file: String,
    pub setting: String,
    pub workloads: Vec<Row>,
    pub without_policy: Vec<WithoutPolicy>,
    pub partial: Partial,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(flatten)]
    pub id: AgentId,
    pub state: SettingState,
    /// `None` unless it is one setting that is set.
    pub value: Option<Shown>,
    /// The layers that set or deleted it, or what is in it.
    pub set_by: Vec<LayerName>,
    /// The policies whose schemas the file was held to.
    pub schemas: Vec<ObjectId>,
    /// What those say against this setting, also of a layer that is set aside for it, or why there are no files.
    pub problems: Vec<Problem>,
}

impl Row {
    pub fn breaks_a_schema(&self) -> bool {
        self.problems.iter().any(|problem| problem.reason == Reason::Schema)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SettingState {
    Set,
    /// It is a map or a list, with several settings in it.
    Several,
    Deleted,
    Unset,
    /// A layer that could decide it is out of sight.
    Unknown,
    /// The layers do not merge, so running pods have older files.
    Invalid,
}

#[derive(Debug, Clone, Serialize)]
pub struct WithoutPolicy {
    #[serde(flatten)]
    pub workload: WorkloadId,
    /// In the workload's namespace.
    pub policy: ObjectId,
    /// `no-agent`, `other-stack`, `secret-not-read`, `other-pods` or `not-arrived`.
    pub reason: &'static str,
}

pub fn report(
    cluster: &ClusterState,
    config: &Config,
    file: &str,
    setting: &str,
    reveal: bool,
) -> AuditReport {
    let mut report =
        AuditReport { file: file.to_owned(), setting: setting.to_owned(), ..AuditReport::default() };
    report.partial =
        cluster.partial.iter().cloned().chain(cluster.snapshot.gaps.iter().map(Gap::describe)).collect();
    let (index, policies) = (LayerIndex::of(&cluster.snapshot), policies(cluster, config, file));
    let others = cluster.workloads.iter().filter(|other| {
        !other.uses_laminate()
            && other.controller.is_none()
            && !other.pod.as_ref().is_some_and(|pod| pod.finished)
    });
    let mut last = Generation::default();
    for workload in cluster.distinct_workloads().chain(others) {
        let mut taken = BTreeSet::new();
        for consumer in &workload.consumers {
            let outcome = cluster.outcome_by(&index, consumer, &[], &last);
            let layers = &outcome.selection.layers;
            taken.extend(
                layers.iter().filter(|layer| layer.weight.is_policy()).map(|layer| layer.id().clone()),
            );
            if layers.iter().any(|layer| is_about(layer, file)) || !outcome.partial.is_empty() {
                report.workloads.push(row(consumer, &outcome, file, setting, reveal));
                report.partial.extend(outcome.partial);
            }
            last = outcome.generation.unwrap_or_default();
        }
        let here = policies.get(workload.id.namespace.as_str()).into_iter().flatten();
        let lacking = here.filter(|(id, _)| !taken.contains(*id));
        report.without_policy.extend(lacking.filter_map(|(id, policy)| {
            let reason = why_not(cluster, workload, id, policy)?;
            Some(WithoutPolicy { workload: workload.id.clone(), policy: id.clone(), reason })
        }));
    }
    report.workloads.sort_by(|a, b| a.id.cmp(&b.id));
    report.without_policy.sort_by(|a, b| a.workload.cmp(&b.workload));
    report
}

fn is_about(layer: &Layer, file: &str) -> bool {
    layer.object.data.keys().any(|key| layer.path(key) == file)
        || layer.values.iter().any(|value| value.source.file == file)
        || layer.schemas.entries.iter().any(|entry| glob::matches(&entry.file, file))
}

/// The policies for `file` that each namespace has, or should have.
fn policies(
    cluster: &ClusterState,
    config: &Config,
    file: &str,
) -> BTreeMap<String, BTreeMap<ObjectId, Layer>> {
    let policy = |object: &Arc<Object>| {
        object.label(label::STACK)?;
        Layer::read(object, &mut Vec::new()).filter(|layer| layer.weight.is_policy() && is_about(layer, file))
    };
    let mut all: BTreeMap<String, BTreeMap<ObjectId, Layer>> = BTreeMap::new();
    let mut add =
        |id: ObjectId, layer: &Layer| all.entry(id.namespace.clone()).or_default().insert(id, layer.clone());
    for publication in Publications::read(&cluster.snapshot, config).iter() {
        let (id, name) = (&publication.source.object, publication.name().unwrap_or_default());
        let Some(layer) = publication.payload().and_then(|payload| policy(&payload.replica(id).into()))
        else {
            continue;
        };
        for namespace in publication.targets_among(&cluster.snapshot.namespaces) {
            add(ObjectId::new(id.kind, namespace, name), &layer);
        }
    }
    for layer in cluster.snapshot.objects.values().filter(|object| !object.is_source()).filter_map(policy) {
        add(layer.id().clone(), &layer);
    }
    all
}

/// `None` if that cannot be seen.
fn why_not(
    cluster: &ClusterState,
    workload: &Workload,
    id: &ObjectId,
    policy: &Layer,
) -> Option<&'static str> {
    let stack = policy.object.label(label::STACK);
    let in_stack = || {
        let watches = |consumer: &&Consumer| {
            consumer.namespace == id.namespace
                && consumer.wants.stacks.iter().any(|consumer| Some(&**consumer) == stack)
        };
        workload.consumers.iter().filter(watches)
    };
    let reading =
        || in_stack().filter(|consumer| id.kind != Kind::Secret || consumer.wants.secrets.includes(&id.name));
    if workload.consumers.is_empty() {
        Some("no-agent")
    } else if in_stack().next().is_none() {
        Some("other-stack")
    } else if reading().next().is_none() {
        Some("secret-not-read")
    } else if reading()
        .all(|consumer| consumer.labels.as_ref().is_some_and(|labels| !policy.pods.matches(labels)))
    {
        Some("other-pods")
    } else {
        (!cluster.snapshot.gaps.iter().any(|gap| gap.covers(id))).then_some("not-arrived")
    }
}

fn row(consumer: &Consumer, outcome: &Outcome, path: &str, setting: &str, reveal: bool) -> Row {
    let (value, set_by, schemas, problems) = Default::default();
    let mut row =
        Row { id: consumer.id.clone(), state: SettingState::Unknown, value, set_by, schemas, problems };
    if !outcome.partial.is_empty() {
        return row;
    }
    let overlaps = |other: &str| {
        let is_in = |inner: &str, outer: &str| {
            outer == "$"
                || inner
                    .strip_prefix(outer)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        is_in(other, setting) || is_in(setting, other)
    };
    let is_about_it = |problem: &&Problem| {
        matches!(problem.reason, Reason::Schema | Reason::SetAside)
            && problem.file.as_deref() == Some(path)
            && problem.setting.as_deref().is_none_or(overlaps)
    };
    row.problems = outcome.problems.iter().filter(is_about_it).cloned().collect();
    let Some(generation) = &outcome.generation else {
        let first =
            outcome.problems.iter().find(|problem| problem.is_error()).filter(|_| row.problems.is_empty());
        row.problems.extend(first.cloned());
        return Row { state: SettingState::Invalid, ..row };
    };
    match generation.files.get(path) {
        Some(file) => describe(row, file, &outcome.selection.layers, setting, reveal),
        None => Row { state: SettingState::Unset, ..row },
    }
}

fn describe(mut row: Row, file: &File, layers: &[Layer], setting: &str, reveal: bool) -> Row {
    row.schemas = Vec::from_iter(file.schemas().cloned().collect::<BTreeSet<ObjectId>>());
    let Some(mut settings) = file.try_explain(reveal).map(|explanation| explanation.settings) else {
        return row;
    };
    settings.retain(|found| is_asked_for(file, found, setting));
    let authors: BTreeSet<&ObjectId> = settings
        .iter()
        .flat_map(|found| [&found.winner].into_iter().chain(found.losers.iter().filter(|_| found.combined)))
        .map(|claim| &claim.layer)
        .collect();
    row.set_by =
        layers.iter().rev().filter(|layer| authors.contains(layer.id())).map(LayerName::from).collect();
    row.state =
        match Vec::from_iter(settings.iter().filter_map(|found| Some((&found.path, found.value.as_ref()?))))
            .as_slice()
        {
            [] if settings.is_empty() => SettingState::Unset,
            [] => SettingState::Deleted,
            [(path, value)]
                if !path.strip_prefix(setting).is_some_and(|rest| rest.starts_with(['.', '['])) =>
            {
                row.value = Some(Shown::of(value, reveal));
                SettingState::Set
            }
            _ => SettingState::Several,
        };
    row
}
