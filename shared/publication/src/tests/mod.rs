//! Tests of publishing, on snapshots.

mod collecting;
mod contests;
mod copying;
mod grants;
mod properties;
mod rules;
mod sources;

use laminate_model::{Gap, Kind, Namespace, ObjectId, label};

use super::*;

/// A ConfigMap in `platform` that is marked for publishing, with these `laminate.dev/` annotations.
fn source(name: &str, settings: &[(&str, &str)]) -> Object {
    let object = Object::new(ObjectId::new(Kind::ConfigMap, "platform", name));
    annotated(object.with_label(label::PUBLISH, "true").with_file("from", name), settings)
}

fn annotated(object: Object, settings: &[(&str, &str)]) -> Object {
    settings
        .iter()
        .fold(object, |object, (key, value)| object.with_annotation(&format!("laminate.dev/{key}"), value))
}

/// These objects, and the namespaces `a`, `b` and `platform`.
fn cluster(objects: impl IntoIterator<Item = Object>) -> Snapshot {
    let namespaces = ["a", "b", "platform"].map(|name| (name.to_owned(), Namespace::default())).into();
    Snapshot { namespaces, ..objects.into_iter().collect() }
}

fn settle(snapshot: &Snapshot) -> Snapshot {
    published(snapshot, &Config::default())
}

fn with_rules(text: &str) -> Config {
    Config { rules: text.parse().unwrap(), ..Config::default() }
}

fn gap(kind: Kind, namespace: &str) -> Gap {
    Gap { kind, namespace: Some(namespace.to_owned()), name: None, cause: "403".to_owned() }
}

/// Each replica, as `NAMESPACE/NAME<SOURCE`.
fn replicas(snapshot: &Snapshot) -> Vec<String> {
    let describe = |object: &Arc<Object>| {
        let (_, source) = object.annotation("laminate.dev/source")?.split_once('/')?;
        Some(format!("{}/{}<{source}", object.id.namespace, object.id.name))
    };
    snapshot.objects.values().filter_map(describe).collect()
}

fn plan_of(snapshot: &Snapshot, config: &Config) -> Plan {
    plan(&Inventory::of(snapshot, &config.instance), &Publications::read(snapshot, config))
}

fn statuses_of(snapshot: &Snapshot, config: &Config) -> Vec<PublicationStatus> {
    statuses(&Inventory::of(snapshot, &config.instance), &Publications::read(snapshot, config), |_| None)
}
