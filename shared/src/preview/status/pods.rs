//! Whether each pod has the layers that the cluster has, and has told its app.

use crate::preview::index::LayerIndex;
use std::collections::BTreeMap;

use super::{Answers, Focus, PodRow, State, errors};
use crate::model::{Escaped, Kind, Lookup, ObjectId, Phase, Reason};
use crate::preview::pick::listed;
use crate::preview::{AgentId, ClusterState, Consumer, PodState, short};
use crate::sidecar::status::AgentStatus;

/// For each layer, how many agents have its current version, and how many should.
pub(super) type Uptake = BTreeMap<ObjectId, (usize, usize)>;

pub(super) fn rows(cluster: &ClusterState, focus: &Focus, answers: &Answers) -> (Vec<PodRow>, Uptake) {
    let index = LayerIndex::of(&cluster.snapshot);
    let (mut rows, mut uptake) = (Vec::new(), Uptake::new());
    for workload in &cluster.workloads {
        let Some(pod) = workload.pod.as_ref().filter(|pod| !pod.finished) else { continue };
        if !workload.findings.is_empty() {
            let reasons = errors(workload.findings.iter().map(|finding| &*finding.problem));
            let state = State {
                phase: Some(Phase::Invalid),
                created: pod.created.clone(),
                reasons,
                ..State::default()
            };
            rows.push(PodRow {
                id: AgentId { workload: workload.id.clone(), agent: None },
                once: false,
                state,
            });
        }
        for consumer in focus.agents(workload) {
            let mut state = match (consumer.port, answers.get(&consumer.id)) {
                (None, _) => State {
                    settled: true,
                    reasons: vec![
                        "it takes its files once, at start; replace it to bring it up to date".to_owned(),
                    ],
                    ..State::default()
                },
                (_, Some(Ok(status))) => answered(cluster, &index, consumer, status, &mut uptake),
                (_, failure) => {
                    silent(&index, consumer, pod, failure.and_then(|own| own.as_ref().err()), &mut uptake)
                }
            };
            state.created.clone_from(&pod.created);
            state.reasons.extend((pod.terminating && !state.settled).then(|| "it is terminating".to_owned()));
            rows.push(PodRow { id: consumer.id.clone(), once: consumer.port.is_none(), state });
        }
    }
    rows.sort_by(|a, b| a.id.cmp(&b.id));
    (rows, uptake)
}

fn answered(
    cluster: &ClusterState,
    index: &LayerIndex<'_>,
    consumer: &Consumer,
    status: &AgentStatus,
    uptake: &mut Uptake,
) -> State {
    let selection = index.select(consumer);
    let mut has: BTreeMap<&ObjectId, &str> =
        status.layers.iter().map(|own| (&own.id, own.resource_version.as_str())).collect();
    let mut lacks = Vec::new();
    for layer in &selection.layers {
        let current = has.remove(layer.id()) == Some(&layer.object.version);
        let (ready, total) = uptake.entry(layer.id().clone()).or_default();
        (*ready, *total) = (*ready + usize::from(current), *total + 1);
        lacks.extend((!current).then(|| short(layer.id())));
    }
    let visible = |id: &&ObjectId| {
        id.kind != Kind::Folder && !matches!(cluster.snapshot.get(id), Lookup::Unreadable(_))
    };
    let keeps: Vec<String> = has.into_keys().filter(visible).map(short).collect();

    // The agent's own problems come first. Ours are shown only until the agent has seen the change.
    let mut reasons = errors(&status.problems);
    if reasons.is_empty() {
        reasons = errors(selection.problems.iter().filter(|problem| problem.reason != Reason::Unreadable));
    }
    if reasons.is_empty() {
        reasons.extend((!lacks.is_empty()).then(|| format!("it lacks the current {}", listed(&lacks))));
        reasons.extend((!keeps.is_empty()).then(|| format!("it still has {}", listed(&keeps))));
    }
    let owed = status.owed.iter();
    reasons.extend(owed.map(|owed| {
        format!("its app has yet to be told of a {} change: {}", owed.level, Escaped(&owed.action))
    }));

    let phase =
        if status.phase == Phase::Ready && !reasons.is_empty() { Phase::Applying } else { status.phase };
    // These files are current, and yet the app may not be able to open them.
    let shut_out = status.problems.iter().filter(|problem| problem.reason == Reason::ShutOut);
    reasons.extend(shut_out.map(|problem| format!("warning: {problem}")));
    let total = selection.layers.len();
    State {
        phase: Some(phase),
        ready: total - lacks.len(),
        total,
        settled: phase == Phase::Ready,
        created: None,
        reasons,
    }
}

fn silent(
    index: &LayerIndex<'_>,
    consumer: &Consumer,
    pod: &PodState,
    failure: Option<&String>,
    uptake: &mut Uptake,
) -> State {
    let layers = index.select(consumer).layers;
    layers.iter().for_each(|layer| uptake.entry(layer.id().clone()).or_default().1 += 1);
    let waiting = pod.waiting.iter().find(|(container, _)| consumer.containers.first() == Some(container));
    let reason = match (waiting, failure) {
        (Some((_, reason)), _) => format!("its agent is not running: {}", Escaped(reason)),
        (None, Some(failure)) => format!("its agent cannot be asked: {failure}"),
        (None, None) => "it has not started".to_owned(),
    };
    State { total: layers.len(), reasons: vec![reason], ..State::default() }
}
