//! Which layers one pod takes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Layer, LayerQuery, Requirement, Secrets};
use crate::kubernetes::Selector;
use crate::model::{
    Gap, Kind, Labels, Object, ObjectId, Place, Problem, Reason, Snapshot, annotation, label, limit, template,
};

#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// In the order that they apply: weakest first, then by name and kind.
    pub layers: Vec<Layer>,
    pub passed_over: Vec<PassedOver>,
    /// With an error among these, `layers` is incomplete and must not be merged.
    pub problems: Vec<Problem>,
}

/// A layer of the namespace that this pod does not take.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PassedOver {
    pub id: ObjectId,
    pub why: Why,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Why {
    OtherStack,
    /// `--secrets` leaves it out.
    SecretNotRead,
    /// Its `pods` selector does not match.
    OtherPods,
}

impl Selection {
    pub fn is_usable(&self) -> bool {
        !self.problems.iter().any(Problem::is_error)
    }
}

/// Selects among the folders of `snapshot` and its objects in `namespace`. `pod` is `None` where the labels are unknown.
pub fn select(snapshot: &Snapshot, namespace: &str, query: &LayerQuery, pod: Option<&Labels>) -> Selection {
    let mut selection = Selection::default();
    let gaps = snapshot.gaps.iter().filter(|gap| hides_layers(gap, namespace, query));
    selection.problems.extend(gaps.map(unreadable));
    let complete = selection.problems.is_empty();

    let stacked = [Kind::ConfigMap, Kind::Secret].map(|kind| snapshot.list(kind, namespace));
    let stacked = stacked.into_iter().flatten().filter(|object| object.label(label::STACK).is_some());
    let mut taken: Vec<&Arc<Object>> = Vec::new();
    for object in stacked.chain(snapshot.list(Kind::Folder, "")) {
        match why_not(object, query, pod) {
            Some(why) => selection.passed_over.push(PassedOver { id: object.id.clone(), why }),
            None => taken.push(object),
        }
    }
    if taken.len() > limit::LAYERS {
        selection.problems.push(super::too_many(taken.len()));
        return selection;
    }

    selection.layers =
        taken.iter().filter_map(|object| Layer::read(object, &mut selection.problems)).collect();
    selection.layers.sort_by(|a, b| a.order().cmp(&b.order()));
    if pod.is_none() {
        let selective = selection.layers.iter().filter(|layer| !layer.pods.is_empty());
        selection.problems.extend(selective.map(unknown_pod_labels));
    }
    if complete {
        let missing = missing(&selection, &taken, namespace, query, pod);
        selection.problems.extend(missing);
    }
    selection
}

fn hides_layers(gap: &Gap, namespace: &str, query: &LayerQuery) -> bool {
    let read = gap.kind != Kind::Secret
        || gap.name.as_ref().map_or(query.secrets != Secrets::None, |name| query.secrets.includes(name));
    gap.kind == Kind::Folder || read && !query.stacks.is_empty() && gap.touches(gap.kind, namespace)
}

fn why_not(object: &Object, query: &LayerQuery, pod: Option<&Labels>) -> Option<Why> {
    // A layer whose selector cannot be read is selected, so that it is reported as invalid and not skipped.
    let pods = object.annotation(annotation::PODS).and_then(|text| text.parse::<Selector>().ok());
    if object.label(label::STACK).is_some_and(|stack| !query.stacks.iter().any(|own| own == stack)) {
        Some(Why::OtherStack)
    } else if object.id.kind == Kind::Secret && !query.secrets.includes(&object.id.name) {
        Some(Why::SecretNotRead)
    } else {
        pods.zip(pod).and_then(|(selector, labels)| (!selector.matches(labels)).then_some(Why::OtherPods))
    }
}

fn missing(
    selection: &Selection,
    taken: &[&Arc<Object>],
    namespace: &str,
    query: &LayerQuery,
    pod: Option<&Labels>,
) -> Vec<Problem> {
    let is_injected = pod.is_some_and(|labels| labels.contains_key(label::INJECT));
    let (secrets, allow_empty) = if is_injected {
        (template::SECRETS, format!("annotate the pod template {}: \"true\"", template::ALLOW_EMPTY))
    } else {
        ("--secrets", "pass --allow-empty".to_owned())
    };
    let present: BTreeSet<(&str, Kind)> =
        taken.iter().map(|object| (&*object.id.name, object.id.kind)).collect();
    let unmet = |required: &&Requirement| {
        let kinds = required.kind.map_or([Kind::ConfigMap, Kind::Secret], |kind| [kind; 2]);
        !kinds.iter().any(|kind| present.contains(&(&*required.name, *kind)))
    };
    let stacks = format!("{}: {}", label::STACK, query.stacks.join(" or "));
    let remedy = format!("create or publish it in namespace {namespace} with the label {stacks}");
    let absent = |required: &Requirement| {
        let passed_over = selection.passed_over.iter().find(|other| {
            other.id.name == required.name && required.kind.is_none_or(|kind| kind == other.id.kind)
        });
        let (state, remedy) = match passed_over.map(|other| other.why) {
            None => ("is not there", remedy.clone()),
            Some(Why::OtherStack) => ("is in another stack", format!("label it {stacks}")),
            Some(Why::SecretNotRead) => ("is a Secret that is not read", format!("name it in {secrets}")),
            Some(Why::OtherPods) => ("does not select this pod", format!("widen its {}", annotation::PODS)),
        };
        Problem::error(Reason::MissingLayer, format!("the required layer {required} {state}"), remedy)
    };

    let mut problems: Vec<Problem> = query.require.iter().filter(unmet).map(absent).collect();
    for name in query.secrets.names() {
        // A named Secret must be there, but may be meant for other pods.
        let for_others = PassedOver { id: ObjectId::new(Kind::Secret, namespace, name), why: Why::OtherPods };
        let required = Requirement { kind: Some(Kind::Secret), name: name.clone() };
        if unmet(&&required)
            && !selection.passed_over.contains(&for_others)
            && !query.require.contains(&required)
        {
            problems.push(absent(&required));
        }
    }
    for layer in &selection.layers {
        let place = || layer.place().annotation(annotation::REQUIRE);
        problems.extend(layer.require.iter().filter(unmet).map(|required| absent(required).at(place())));
    }
    if taken.is_empty() && problems.is_empty() && !query.allow_empty {
        let message = format!("namespace {namespace} has no layer for this pod");
        let remedy = format!("label a ConfigMap or Secret {stacks}, or {allow_empty}");
        problems.push(Problem::error(Reason::MissingLayer, message, remedy));
    }
    problems
}

fn unreadable(gap: &Gap) -> Problem {
    Problem::error(Reason::Unreadable, gap.describe(), "make it readable")
}

fn unknown_pod_labels(layer: &Layer) -> Problem {
    let message = "it selects pods by label, and this pod's labels are not known";
    Problem::error(Reason::UnknownPodLabels, message, "pass --pod-labels, or name the pod or workload")
        .at(Place::annotation(layer.place(), annotation::PODS))
}
