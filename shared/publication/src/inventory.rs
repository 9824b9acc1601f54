//! What the target namespaces hold, with each replica reduced to digests.

use std::collections::BTreeMap;

use laminate_model::{Gap, Namespace, Object, ObjectId, Snapshot, annotation, label, text};

use super::digest::Digest;
use super::payload::Payload;
use super::search::bytes_of;

#[derive(Debug, Clone, Default)]
pub struct Inventory {
    /// The only namespaces that are ever written to.
    pub namespaces: BTreeMap<String, Namespace>,
    pub occupants: BTreeMap<ObjectId, Occupant>,
    /// Where `namespaces` or `occupants` may be wrong.
    pub gaps: Vec<Gap>,
}

/// What has a name that a replica could have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Occupant {
    Ours(Box<Replica>),
    /// Anything else, another instance's replica too.
    Foreign,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Replica {
    pub uid: String,
    /// Its `resourceVersion`.
    pub version: String,
    pub(super) source: Option<ObjectId>,
    pub(super) source_version: Option<String>,
    pub(super) content: Digest,
    pub(super) marks: Digest,
    pub(super) labels: Digest,
    /// Of its keys and values.
    pub(super) bytes: u64,
    pub(super) secret_type: Option<String>,
    pub(super) immutable: bool,
    /// Deleted, but held back by a finalizer.
    pub terminating: bool,
    /// Whether it is never pruned.
    pub(super) keep: bool,
    /// Whether it has a replica's label and annotation, though this instance is known never to have written it.
    pub(super) copied: bool,
}

impl Inventory {
    pub fn of(snapshot: &Snapshot, instance: &str) -> Self {
        let occupant = |object: &Object| (object.id.clone(), Occupant::of(object, instance, None));
        Self {
            namespaces: snapshot.namespaces.clone(),
            occupants: snapshot.objects.values().map(|object| occupant(object)).collect(),
            gaps: snapshot.gaps.clone(),
        }
    }
}

impl Occupant {
    /// A replica has three marks: the instance's label, the `source` annotation, and the API server's record
    /// that this instance wrote it (`written_by_us`, if that is known). Any two make it ours. So one that was
    /// stripped of its label is repaired, while a foreign object with one stray mark is never adopted.
    pub fn of(object: &Object, instance: &str, written_by_us: Option<bool>) -> Self {
        let publisher = object.label(label::PUBLISHER);
        let source = object.annotation(annotation::SOURCE);
        let marks = [publisher.is_some(), source.is_some(), written_by_us == Some(true)];
        if publisher.is_some_and(|name| name != instance) || marks.iter().filter(|mark| **mark).count() < 2 {
            return Self::Foreign;
        }
        let source = source.and_then(|source| source.split_once('/'));
        let kept = object.annotation(annotation::KEEP).is_some_and(|keep| text::switch(keep) == Ok(true));
        Self::Ours(Box::new(Replica {
            uid: object.uid.clone(),
            version: object.version.clone(),
            source: source.map(|(namespace, name)| ObjectId::new(object.id.kind, namespace, name)),
            source_version: object.annotation(annotation::SOURCE_VERSION).map(str::to_owned),
            content: Digest::of_content(object),
            marks: Digest::of_marks(object),
            labels: Digest::of_labels(&object.labels),
            bytes: bytes_of(object),
            secret_type: object.secret_type.clone(),
            immutable: object.immutable,
            terminating: object.terminating,
            // One that is marked for publishing is likely someone's new source, begun as a copy of a replica.
            keep: kept || object.labels.contains_key(label::PUBLISH),
            copied: written_by_us == Some(false),
        }))
    }

    /// What the API server made of a write of `payload`; `None` if admission changed it. Labels that were only
    /// added are accepted, since writing again would bring them back.
    pub fn written(object: &Object, instance: &str, payload: &Payload) -> Option<Self> {
        let Self::Ours(mut replica) = Self::of(object, instance, Some(true)) else { return None };
        let has_labels = payload.label_set().iter().all(|(key, value)| object.label(key) == Some(value));
        replica.labels = payload.labels;
        (has_labels && replica.content == payload.content).then_some(Self::Ours(replica))
    }

    pub fn replica(&self) -> Option<&Replica> {
        match self {
            Self::Ours(replica) => Some(replica),
            Self::Foreign => None,
        }
    }
}
