//! The cluster as it would be after `kubectl apply`, and after the publisher had followed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use laminate_model::contract::is_ours;
use laminate_model::kubernetes::Grants;
use laminate_model::kubernetes::manifest::Manifests;
use laminate_model::{Namespace, Object, ObjectId, Place, Problem, Reason, Snapshot, annotation, label};
use laminate_publication::{Config, ignored, published};
use serde_json::Value;

use super::ClusterState;
use super::publishing::{Publishing, source_of};
use super::state::{self, refusal};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The names, never the values, that the last apply of an object set.
///
/// The next one removes only those. What `kubectl edit` or `patch` added stays, and so does a key that was
/// dropped from `stringData`, since the server keeps it under `data`.
#[derive(Debug, Clone, Default)]
pub struct LastApplied {
    labels: BTreeSet<String>,
    annotations: BTreeSet<String>,
    keys: BTreeSet<String>,
    /// Those at the top, such as `immutable`.
    fields: BTreeSet<String>,
    /// Helm 3 leaves no record of its own, and the server's lists a key of `stringData` under `data`.
    conflates_string_data: bool,
}

impl LastApplied {
    /// From kubectl's record or else, for Helm and server-side apply, from the server's. With neither, the
    /// object was never applied, and a first apply removes nothing.
    pub fn of(live: &Value) -> Self {
        let metadata = &live["metadata"];
        let recorded =
            metadata["annotations"][LAST_APPLIED].as_str().and_then(|text| serde_json::from_str(text).ok());
        let deploys_it = |entry: &&Value| {
            let applies = entry["operation"] == "Apply"
                || entry["manager"].as_str().is_some_and(|name| name.starts_with("helm"));
            // Others may apply too, as cert-manager does to the data. Ours is the one that marked it.
            applies && Self::read(&entry["fieldsV1"], "f:").labels.iter().any(|key| is_ours(key))
        };
        let managed = metadata["managedFields"].as_array().into_iter().flatten().find(deploys_it);
        match (recorded, managed) {
            (Some(applied), _) => Self::read(&applied, ""),
            (None, Some(entry)) => Self {
                conflates_string_data: entry["operation"] != "Apply",
                ..Self::read(&entry["fieldsV1"], "f:")
            },
            (None, None) => Self::default(),
        }
    }

    /// Every name in `fields` begins with `prefix`.
    fn read(fields: &Value, prefix: &str) -> Self {
        let names = |path: &[&str]| -> BTreeSet<String> {
            let map = path.iter().fold(fields, |value, step| &value[format!("{prefix}{step}")]).as_object();
            map.into_iter()
                .flatten()
                .filter_map(|(name, _)| name.strip_prefix(prefix))
                .map(str::to_owned)
                .collect()
        };
        Self {
            labels: names(&["metadata", "labels"]),
            annotations: names(&["metadata", "annotations"]),
            keys: &names(&["data"]) | &names(&["binaryData"]),
            fields: names(&[]),
            conflates_string_data: false,
        }
    }

    fn object(&self, live: &Object, manifest: &Object) -> Object {
        let kept_binary = live
            .binary_keys
            .iter()
            .filter(|key| !self.keys.contains(*key) && !manifest.data.contains_key(*key));
        Object {
            labels: patched(&live.labels, &self.labels, &manifest.labels),
            annotations: patched(&live.annotations, &self.annotations, &manifest.annotations),
            other_annotations: patched(
                &live.other_annotations,
                &self.annotations,
                &manifest.other_annotations,
            ),
            data: patched(&live.data, &self.keys, &manifest.data),
            binary_keys: kept_binary.chain(&manifest.binary_keys).cloned().collect(),
            ..live.clone()
        }
    }

    fn namespace(&self, live: &Namespace, manifest: &Namespace) -> Namespace {
        let kept = live.request.clone().filter(|_| !self.annotations.contains(annotation::REQUEST));
        let labels = patched(&live.labels, &self.labels, &manifest.labels);
        Namespace { labels, request: manifest.request.clone().or(kept), ..live.clone() }
    }
}

fn patched<T: Clone>(
    live: &BTreeMap<String, T>,
    applied: &BTreeSet<String>,
    new: &BTreeMap<String, T>,
) -> BTreeMap<String, T> {
    let kept = live.iter().filter(|(name, _)| !applied.contains(*name));
    kept.chain(new).map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// What the last apply set, for the objects and the namespaces of the manifests.
#[derive(Debug, Clone, Default)]
pub struct History {
    pub objects: BTreeMap<ObjectId, LastApplied>,
    pub namespaces: BTreeMap<String, LastApplied>,
}

/// `live` with `manifests` applied. Its findings are those that the manifests bring about.
pub fn applied(
    live: &ClusterState,
    manifests: Manifests,
    history: &History,
    namespace: &str,
    config: &Config,
) -> ClusterState {
    let mut snapshot = live.snapshot.clone();
    let (mut refusals, mut partial) = (Vec::new(), live.partial.clone());
    for (id, manifest) in &manifests.snapshot.objects {
        let mut object = Arc::clone(manifest);
        if let Some((live, last)) = live.snapshot.objects.get(id).zip(history.objects.get(id)) {
            let mut last = last.clone();
            let has_entries =
                |field| manifests.field(id, field).as_object().is_some_and(|map| !map.is_empty());
            // The chart is taken to write its keys where it did before.
            if last.conflates_string_data && has_entries("stringData") {
                let drops_keys =
                    std::mem::take(&mut last.keys).iter().any(|key| !manifest.data.contains_key(key));
                let clause =
                    format!("{id} keeps the keys that it had in stringData, and loses those in data");
                partial.extend((drops_keys && has_entries("data")).then_some(clause));
            }
            object = last.object(live, manifest).into();
            let decides = |field: &str| last.fields.contains(field) || !manifests.field(id, field).is_null();
            refusals.extend(immutable_change(live, manifest, &object, decides));
        }
        refusals.extend(refusal(&object));
        snapshot.insert(object);
    }
    for (name, manifest) in &manifests.snapshot.namespaces {
        let last = history.namespaces.get(name).cloned().unwrap_or_default();
        let namespace = snapshot.namespaces.entry(name.clone()).or_default();
        *namespace = last.namespace(namespace, manifest);
        state::label_by_name(name, namespace);
    }

    let declared = live.workloads_of(&manifests, namespace);
    let replaced: BTreeSet<_> = declared.iter().map(|workload| workload.id.clone()).collect();
    let mut workloads = live.workloads.clone();
    workloads.retain(|workload| {
        !replaced.contains(&workload.id)
            && !workload.controller.as_ref().is_some_and(|id| replaced.contains(id))
    });
    workloads.extend(declared);

    let known: BTreeSet<Problem> = problems(&live.snapshot, config).collect();
    let touched = |problem: &Problem| {
        problem.places.iter().any(|at| manifests.snapshot.objects.contains_key(&at.object))
    };
    let ignored = manifests.snapshot.objects.values().filter_map(|object| ignored(object, config));
    let brought: Vec<Problem> = problems(&snapshot, config)
        .filter(|problem| touched(problem) || !known.contains(problem))
        .chain(ignored)
        .chain(refusals)
        .collect();

    let mut budgets = live.budgets.clone();
    for item in manifests.others.iter().filter(|item| item.kind == "PodDisruptionBudget") {
        budgets.iter_mut().for_each(|budgets| budgets.insert(item.value(), namespace));
    }

    let mut grants = live.grants.clone();
    for item in manifests.others.iter().filter(|item| Grants::KINDS.contains(&&*item.kind)) {
        grants.iter_mut().for_each(|grants| grants.insert(&item.kind, item.value(), namespace));
    }

    let mut after = ClusterState {
        grants,
        snapshot: followed(&live.snapshot, snapshot, config),
        workloads,
        findings: manifests.findings.clone(),
        partial,
        publications: 0,
        budgets,
        manifests,
        ..live.clone()
    };
    let brought: Vec<_> = brought.into_iter().map(|problem| after.locate(problem)).collect();
    after.excuse_selected();
    after.findings.extend(brought);
    after.partial.extend(unfollowed(&live.snapshot, &after.snapshot, config));
    after
}

/// `decides` says whether the apply sets a field, or removes it. If not, the field stays as it is.
fn immutable_change(
    live: &Object,
    manifest: &Object,
    applied: &Object,
    decides: impl Fn(&str) -> bool,
) -> Option<Problem> {
    let message = if manifest.secret_type != live.secret_type && decides("type") {
        "a Secret's type cannot be changed"
    } else if live.immutable && live.data != applied.data {
        "it is immutable, so its data cannot be changed"
    } else if live.immutable && !manifest.immutable && decides("immutable") {
        "it is immutable, and cannot be made mutable again"
    } else {
        return None;
    };
    let remedy = "delete it first, or give the new one another name";
    Some(Problem::error(Reason::BadManifest, message, remedy).at(Place::of(&live.id)))
}

fn problems(snapshot: &Snapshot, config: &Config) -> impl Iterator<Item = Problem> {
    let problems = Publishing::read(snapshot, config, None).problems();
    problems.into_iter().filter(|problem| problem.reason != Reason::Unreadable)
}

/// Whether an agent could tell the two apart.
pub(super) fn same(a: Option<&Arc<Object>>, b: Option<&Arc<Object>>) -> bool {
    let essence = |object: &Arc<Object>| {
        let mut annotations = object.annotations.clone();
        annotations.remove(annotation::SOURCE_VERSION);
        (object.labels.clone(), annotations, object.data.clone())
    };
    a.map(essence) == b.map(essence)
}

/// Takes only what the publisher would do *because of* the manifests. What it would do anyway is a backlog,
/// or shows that `config` is not the real publisher's; neither is an effect of applying them.
fn followed(live: &Snapshot, mut applied: Snapshot, config: &Config) -> Snapshot {
    let (anyway, then) = (published(live, config), published(&applied, config));
    let ids: BTreeSet<ObjectId> =
        [&anyway, &then, &applied].into_iter().flat_map(|all| all.objects.keys().cloned()).collect();
    for id in ids {
        let edited = !same(live.objects.get(&id), applied.objects.get(&id));
        if edited || !same(anyway.objects.get(&id), then.objects.get(&id)) {
            applied.objects.remove(&id);
            then.objects.get(&id).into_iter().for_each(|object| applied.insert(Arc::clone(object)));
        }
    }
    applied
}

/// A statement for each changed source whose replicas `config` does not account for.
fn unfollowed(live: &Snapshot, after: &Snapshot, config: &Config) -> Vec<String> {
    let planned = published(live, config);
    let unaccounted = live.objects.values().filter(|replica| {
        !planned.objects.contains_key(&replica.id)
            || replica.label(label::PUBLISHER) != Some(&config.instance)
    });
    let sources = unaccounted.filter_map(|replica| source_of(replica));
    let changed = sources.filter(|id| !same(live.objects.get(id), after.objects.get(id)));
    changed
        .map(|id| format!("{id} has replicas from a publisher whose --instance or --rules are not known"))
        .collect()
}
