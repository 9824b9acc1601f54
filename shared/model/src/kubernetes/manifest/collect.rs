//! Documents as a snapshot, with a way back from each object to its lines.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::check::{FieldValidator, data_fields};
use super::{Document, Finding, Item, Location};
use crate::contract::{self, PREFIX};
use crate::keys::unknown_keys;
use crate::kubernetes::template::Template;
use crate::kubernetes::wire::{Metadata, Wire};
use crate::{
    Kind, Namespace, Need, Object, ObjectId, Place, Problem, Reason, Snapshot, annotation, label, text,
};

#[derive(Debug, Clone, Default)]
pub struct Manifests {
    /// The ConfigMaps, the Secrets and the declared namespaces.
    pub snapshot: Snapshot,
    /// Objects of every other kind.
    pub others: Vec<Item>,
    /// With an error among these, the snapshot lacks an object and must not be merged.
    pub findings: Vec<Finding>,
    origins: BTreeMap<ObjectId, Item>,
    /// By kind, namespace and name.
    workloads: BTreeMap<[String; 3], Item>,
}

impl Manifests {
    /// An object that names no namespace gets `namespace`.
    pub fn collect(documents: &[Arc<Document>], namespace: &str) -> Self {
        let mut manifests = Self::default();
        for item in documents.iter().flat_map(Item::all) {
            let core = !item.api_version.contains('/');
            let findings = match item.kind.to_ascii_lowercase().as_str() {
                "configmap" if core => manifests.add_object(&item, Kind::ConfigMap, namespace),
                "secret" if core => manifests.add_object(&item, Kind::Secret, namespace),
                "namespace" if core => manifests.add_namespace(&item),
                "" => {
                    let message = "this has no kind, so it is not a Kubernetes object";
                    let problem =
                        Problem::error(Reason::BadManifest, message, "add one, or leave the file out");
                    let problem = if mentions_us(item.value()) { problem } else { problem.into_warning() };
                    vec![Finding::new(problem, item.locate(&[]))]
                }
                _ => Vec::from_iter(manifests.add_other(item, namespace)),
            };
            manifests.findings.extend(findings);
        }
        manifests
    }

    /// The line that `place` refers to, if its object is in the manifests.
    pub fn locate(&self, place: &Place) -> Option<Location> {
        self.origins.get(&place.object).map(|item| locate(item, place))
    }

    /// A field at the top of the manifest of `id`. It is null if there is none.
    pub fn field(&self, id: &ObjectId, name: &str) -> &Value {
        self.origins.get(id).map_or(&Value::Null, |item| &item.value()[name])
    }

    fn add_object(&mut self, item: &Item, kind: Kind, namespace: &str) -> Vec<Finding> {
        let namespace = item.text("/metadata/namespace").unwrap_or(namespace);
        let id = ObjectId::new(kind, namespace, item.text("/metadata/name").unwrap_or_default());
        let mut checker = FieldValidator::new(item, Some(&id).filter(|id| !id.name.is_empty()));
        let object = object(item, &id, &mut checker);
        let mut findings = checker.findings;
        findings.extend(object.iter().flat_map(|object| near_misses(item, object)));

        let mut ours = mentions_us(item.value());
        match object.map(|object| (self.snapshot.objects.get(&id), object)) {
            Some((None, object)) => {
                self.snapshot.insert(object);
                self.origins.insert(id, item.clone());
            }
            Some((Some(first), object))
                if **first
                    != (Object { other_annotations: first.other_annotations.clone(), ..object.clone() }) =>
            {
                let message = "it is defined twice, with different content";
                let problem = Problem::error(Reason::BadManifest, message, "keep one definition");
                let mut finding = Finding::new(problem.at(Place::of(&id)), item.locate(&[]));
                finding.locations.extend(self.locate(&Place::of(&id)));
                findings.push(finding);
                ours |= first.labels.keys().any(|key| contract::is_ours(key));
            }
            _ => {}
        }
        // A fault in a ConfigMap or Secret that Laminate does not read is only a warning.
        let soften =
            |finding: Finding| Finding { problem: Box::new(finding.problem.into_warning()), ..finding };
        if ours { findings } else { findings.into_iter().map(soften).collect() }
    }

    /// A workload counts once. Of two that differ, only the order of applying would decide which one runs.
    fn add_other(&mut self, item: Item, namespace: &str) -> Option<Finding> {
        let object = item.to_object();
        if let Some(name) = item.text("/metadata/name").filter(|_| Template::of(&object).is_some()) {
            let namespace = item.text("/metadata/namespace").unwrap_or(namespace);
            let id = [item.kind.as_str(), namespace, name].map(str::to_owned);
            if let Some(first) = self.workloads.get(&id) {
                let what = format!("{} {namespace}/{name}", item.kind);
                let message = format!("{} is defined twice, with different content", text::Escaped(&what));
                let problem = Problem::error(Reason::BadManifest, message, "keep one definition");
                let ours = mentions_us(&object) || mentions_us(first.value());
                let problem = if ours { problem } else { problem.into_warning() };
                let mut finding = Finding::new(problem, item.locate(&[]));
                finding.locations.push(first.locate(&[]));
                return (first.to_object() != object).then_some(finding);
            }
            self.workloads.insert(id, item.clone());
        }
        let finding = unread_layer(&item);
        self.others.push(item);
        finding
    }

    fn add_namespace(&mut self, item: &Item) -> Vec<Finding> {
        let mut checker = FieldValidator::new(item, None);
        checker.metadata("Namespace", contract::is_namespace_name);
        let metadata = decode::<Metadata>(item, "/metadata", &mut checker);
        if let Some(metadata) = metadata {
            let name = metadata.name.clone();
            let namespace = Namespace::from(metadata);
            if *self.snapshot.namespaces.entry(name.clone()).or_insert(namespace.clone()) != namespace {
                let message = format!("Namespace {name} is defined twice, with different labels or requests");
                checker.refuse(&[], message, "keep one definition");
            }
        }
        checker.findings
    }
}

fn object(item: &Item, id: &ObjectId, checker: &mut FieldValidator<'_>) -> Option<Object> {
    checker.object(id.kind);
    let mut wire: Wire = decode(item, "", checker)?;
    wire.metadata.namespace.clone_from(&id.namespace);
    match wire.into_object(id.kind) {
        Ok(object) => {
            checker.size(&object);
            checker.passed().then_some(object)
        }
        Err(problem) => {
            let locations = problem.places.iter().map(|place| locate(item, place)).collect();
            checker.findings.push(Finding { problem, locations });
            None
        }
    }
}

/// Decodes the part of `item` at `pointer`, unless it has been refused already.
fn decode<T: DeserializeOwned>(item: &Item, pointer: &str, checker: &mut FieldValidator<'_>) -> Option<T> {
    let mut value = checker.passed().then(|| item.value().clone())?;
    // An API server reads a label with nothing after its colon as empty.
    let labels = value.pointer_mut("/metadata/labels").and_then(Value::as_object_mut);
    labels
        .into_iter()
        .flatten()
        .filter(|(_, label)| label.is_null())
        .for_each(|(_, label)| *label = "".into());
    // serde's error quotes the value.
    let decoded = T::deserialize(value.pointer(pointer)?).ok();
    if decoded.is_none() {
        checker.refuse(&[], "a field has the wrong type", "kubectl apply --dry-run=server names it");
    }
    decoded
}

fn locate(item: &Item, place: &Place) -> Location {
    let has = |field: &&str, key: &str| item.value().get(field).is_some_and(|map| map.get(key).is_some());
    match (&place.key, &place.annotation) {
        (Some(key), _) => {
            let [plain, encoded] = data_fields(place.object.kind);
            if has(&plain, key) {
                item.locate_within(&[plain, key], place.position)
            } else {
                item.locate(&[encoded, key])
            }
        }
        (None, Some(name)) => item.locate_within(&["metadata", "annotations", name], place.position),
        (None, None) => item.locate(&[]),
    }
}

/// Whether any key of `value` is one of ours. Its depth is bounded by the reader.
fn mentions_us(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.iter().any(|(key, value)| contract::is_ours(key) || mentions_us(value)),
        Value::Array(items) => items.iter().any(mentions_us),
        Value::String(text) => text.starts_with(PREFIX),
        _ => false,
    }
}

/// An object of another kind that is labelled as a layer, or that makes one, as a SealedSecret does.
fn unread_layer(item: &Item) -> Option<Finding> {
    fn labels_a_layer(value: &Value) -> bool {
        value["labels"].get(label::STACK).or(value["labels"].get(label::PUBLISH)).is_some()
            || value.as_object().is_some_and(|map| map.values().any(labels_a_layer))
    }
    let (value, kind) = (item.value(), &item.kind);
    let has_files = ["data", "stringData", "binaryData"].iter().any(|field| value.get(field).is_some());
    let problem = if has_files && labels_a_layer(value) {
        let message = "it is labelled as a layer or a publication, and is not a v1 ConfigMap or Secret";
        Problem::error(Reason::BadManifest, message, "correct its kind or its apiVersion")
    } else if labels_a_layer(&value["spec"]) && Template::of(value).is_none() {
        let message = format!("this {kind} may make a layer, which cannot be read from its manifest");
        Problem::warning(
            Reason::BadManifest,
            message,
            "add the ConfigMap or Secret that it makes, or ask the cluster",
        )
    } else {
        return None;
    };
    Some(Finding::new(problem, item.locate(&["kind"])))
}

/// Warnings for an object that was meant to be a layer or a publication, and that no watch would ever see.
fn near_misses(item: &Item, object: &Object) -> Vec<Finding> {
    let mut problems = unknown_keys(object);
    let mut warn = |message: String, remedy: String, need: Option<Need>| {
        problems.push(Problem {
            need,
            ..Problem::warning(Reason::UnknownKey, message, remedy).at(Place::of(&object.id))
        });
    };
    let is_reported = |key: &str| contract::is_ours(key) || contract::has_wrong_domain(key);
    for key in object.labels.keys().filter(|key| !is_reported(key) && key.contains("amin")) {
        if let Some(near) = text::nearest(key, label::OF_OBJECT) {
            warn(format!("the label {key} means nothing"), format!("did you mean {near}?"), None);
        }
    }
    for (needed, annotations) in [
        (label::STACK, &annotation::OF_LAYER[..]),
        (label::PUBLISH, &annotation::OF_PUBLICATION),
        (label::PUBLISH, &annotation::OF_ROLLOUT),
        (label::PUBLISH, &annotation::OF_COPYING),
    ] {
        let idle = annotations.iter().find(|name| object.annotation(name).is_some());
        if let Some(idle) = idle.filter(|_| object.label(needed).or(object.annotation(needed)).is_none()) {
            let need = (needed == label::STACK).then_some(Need::StackLabel);
            warn(
                format!("{idle} has no effect without the label {needed}"),
                "add that label".to_owned(),
                need,
            );
        }
    }
    problems.into_iter().map(|problem| Finding::new(problem, item.locate(&[]))).collect()
}
