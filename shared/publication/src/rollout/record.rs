//! A rollout's three objects, in the publisher's namespace.
//!
//! | Object | Holds | Written by |
//! |---|---|---|
//! | `NAME-stable-VERSION`, of the source's kind | the stable version's data, with the rest of it in an annotation | the publisher, once |
//! | the ConfigMap `NAME` | the [`Progress`] | the publisher |
//! | the ConfigMap `NAME-commands` | the last [`Command`] | people. The publisher makes it empty, so that they need no right to create |

use std::collections::BTreeMap;
use std::sync::Arc;

use laminate_model::{Kind, Object, ObjectId, Owner, Place, Problem, Reason, annotation, label};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::progress::{Command, FORMAT, Progress};
use crate::copying::copied_labels;
use crate::digest::{Digest, short_name};
use crate::payload::Payload;
use crate::source::Source;
use crate::stage::Stage;
use crate::{Config, Publication};

const PROGRESS: &str = "progress.json";
pub const COMMAND: &str = "command.json";
const REPLICA: &str = "laminate.dev/replica";
const DIGITS: usize = 16;

/// What is stored of one rollout.
#[derive(Debug, Default)]
pub(crate) struct Record {
    pub progress: Option<Progress>,
    pub command: Option<Command>,
    pub(super) stables: BTreeMap<u64, Stable>,
    /// Each object that there is, without its data.
    pub objects: BTreeMap<ObjectId, Stored>,
}

#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub uid: String,
    pub version: String,
    is_unreadable: bool,
}

#[derive(Debug)]
pub(super) struct Stable {
    pub payload: Arc<Payload>,
    /// Its object's UID, which is random, and which only those can read who can read the content.
    key: String,
}

/// All of a version but its data.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replica {
    format: u32,
    source: ObjectId,
    source_version: String,
    stack: Option<String>,
    /// Those from its source or its rule.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    secret_type: Option<String>,
    owners: Vec<Owner>,
}

/// Where one rollout's objects are.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordName {
    instance: String,
    namespace: String,
    name: String,
}

impl RecordName {
    /// `rule` is, for a rule's publication, its replicas' name and how many rules before it have that source and name.
    pub(crate) fn of(source: &Source, rule: Option<(&str, usize)>, instance: &str, namespace: &str) -> Self {
        let (ObjectId { kind, namespace: home, name }, cluster) =
            (&source.object, source.kubeconfig.as_deref());
        let rule = rule.map(|(name, before)| format!("{name} {before}")).unwrap_or_default();
        let hash = short_name(&[&kind.to_string(), home, name, cluster.unwrap_or_default(), &rule], DIGITS);
        Self {
            instance: instance.to_owned(),
            namespace: namespace.to_owned(),
            name: format!("{instance}-rollout-{hash}"),
        }
    }

    /// That of the record which `id` is an object of.
    pub fn around(id: &ObjectId, instance: &str) -> Option<Self> {
        let hash = id.name.strip_prefix(instance)?.strip_prefix("-rollout-")?.get(..DIGITS)?;
        Some(Self {
            instance: instance.to_owned(),
            namespace: id.namespace.clone(),
            name: format!("{instance}-rollout-{hash}"),
        })
    }

    pub fn progress(&self) -> ObjectId {
        ObjectId::new(Kind::ConfigMap, &self.namespace, &self.name)
    }

    pub fn commands(&self) -> ObjectId {
        ObjectId::new(Kind::ConfigMap, &self.namespace, &format!("{}-commands", self.name))
    }

    pub(super) fn stable(&self, kind: Kind, version: u64) -> ObjectId {
        ObjectId::new(kind, &self.namespace, &format!("{}-stable-{version}", self.name))
    }

    fn version_of(&self, id: &ObjectId) -> Option<u64> {
        id.name.strip_prefix(&self.name)?.strip_prefix("-stable-")?.parse().ok()
    }

    pub(super) fn empty(&self, id: ObjectId) -> Object {
        Object::new(id).with_label(label::ROLLOUT_RECORD, &self.instance)
    }

    pub(super) fn holding_progress(&self, progress: &Progress) -> Object {
        self.empty(self.progress()).with_file(PROGRESS, serde_json::to_string(progress).unwrap_or_default())
    }

    /// It has no `stack` label, so no agent takes it for a layer.
    pub(super) fn holding_stable(&self, version: u64, payload: &Payload) -> Object {
        let Object { id, data, binary_keys, mut annotations, secret_type, owners, labels, .. } =
            payload.object().clone();
        annotations.remove(annotation::SOURCE_VERSION);
        let (object, stack) = (self.empty(self.stable(id.kind, version)), labels.get(label::STACK).cloned());
        let rest = Replica {
            format: FORMAT,
            source: id,
            source_version: payload.version.clone(),
            stack,
            labels: copied_labels(payload.object()),
            annotations,
            secret_type,
            owners,
        };
        Object { data, binary_keys, immutable: true, ..object }
            .with_annotation(REPLICA, &serde_json::to_string(&rest).unwrap_or_default())
    }
}

/// The body of the request that stores one of a record's objects. With a `version`, it replaces that one.
pub fn manifest(object: &Object) -> Value {
    let replaces = Some(object.version.as_str()).filter(|version| !version.is_empty());
    let mut manifest = Payload::of(object.clone(), String::new()).manifest(&object.id, replaces, None);
    manifest["metadata"]["annotations"] = serde_json::json!(object.annotations);
    manifest["immutable"] = object.immutable.into();
    manifest
}

/// `None` if it is of another format, or no JSON at all.
fn read<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    serde_json::from_slice::<Versioned>(json).ok().filter(|record| record.format == FORMAT)?;
    serde_json::from_slice(json).ok()
}

pub fn progress_in(object: &Object) -> Option<Progress> {
    read(object.data.get(PROGRESS)?.expose())
}

pub fn command_in(object: &Object) -> Option<Command> {
    read(object.data.get(COMMAND)?.expose())
}

impl Stable {
    fn read(object: &Object, config: &Config) -> Option<Self> {
        let Replica {
            source,
            source_version,
            stack,
            labels: mut copied,
            annotations,
            secret_type,
            owners,
            ..
        } = read(object.annotation(REPLICA)?.as_bytes())?;
        copied.extend(config.labels.clone());
        let (data, binary_keys, labels) = (object.data.clone(), object.binary_keys.clone(), copied);
        let mut replica =
            Object { data, binary_keys, labels, annotations, secret_type, owners, ..Object::new(source) };
        replica.labels.insert(label::PUBLISHER.to_owned(), config.instance.clone());
        replica.labels.extend(stack.map(|stack| (label::STACK.to_owned(), stack)));
        Some(Self { payload: Arc::new(Payload::of(replica, source_version)), key: object.uid.clone() })
    }

    pub fn fingerprint(&self, content: &Digest) -> String {
        content.keyed(&self.key)
    }
}

impl Record {
    pub fn put(&mut self, name: &RecordName, object: &Object, config: &Config) {
        self.remove(name, &object.id);
        let is_read = if object.id == name.progress() {
            self.progress = progress_in(object);
            self.progress.is_some()
        } else if let Some(version) = name.version_of(&object.id) {
            Stable::read(object, config).map(|stable| self.stables.insert(version, stable)).is_some()
        } else {
            // Whoever may pause must not be able to do more by writing nonsense.
            self.command = command_in(object).filter(|_| object.id == name.commands());
            true
        };
        let stored =
            Stored { uid: object.uid.clone(), version: object.version.clone(), is_unreadable: !is_read };
        self.objects.insert(object.id.clone(), stored);
    }

    pub fn remove(&mut self, name: &RecordName, id: &ObjectId) {
        self.objects.remove(id);
        self.progress.take_if(|_| *id == name.progress());
        self.command.take_if(|_| *id == name.commands());
        name.version_of(id).and_then(|version| self.stables.remove(&version));
    }

    /// While there is one, nothing is written or deleted.
    pub fn unreadable(&self) -> Option<Problem> {
        let (id, _) = self.objects.iter().find(|(_, stored)| stored.is_unreadable)?;
        let message = format!("this part of its rollout's record is not of format {FORMAT}");
        Some(
            Problem::error(Reason::RolloutHeld, message, "run the release that wrote it, or delete it")
                .at(Place::of(id)),
        )
    }

    pub(super) fn stable(&self) -> Option<&Stable> {
        self.stables.get(&self.progress.as_ref()?.stable?)
    }

    /// What the replicas of `publication` are to be.
    pub fn stage(&self, publication: &Publication) -> Stage {
        let source = publication.payload();
        let Some(progress) = self.progress.as_ref().filter(|_| self.unreadable().is_none()) else {
            return Stage { problems: Vec::from_iter(self.unreadable()), ..Stage::default() };
        };
        let (stable, content) = (self.stable(), source.map(|source| &source.content));
        let fingerprint = progress.attempt.as_ref().map(|attempt| &attempt.fingerprint);
        let is_stable = stable.is_some_and(|stable| Some(&stable.payload.content) == content);
        let has_source = stable.zip(content).is_some_and(|(stable, content)| {
            fingerprint.is_some_and(|known| *known == stable.fingerprint(content))
        });
        // New targets get the stable version, and with it keys that were never meant for them.
        let drops_keys = |(stable, source): (&Stable, &Arc<Payload>)| {
            source.source().kind == Kind::Secret
                && stable.payload.object().data.keys().any(|key| !source.object().data.contains_key(key))
        };
        if stable.zip(source).is_some_and(drops_keys) && progress.aim != publication.aim() {
            let message = "its targets have changed while it drops a key, and new ones would get that key with the stable version";
            let remedy = "put the targets back until this version is stable, or send it to all with `laminate rollout promote`";
            let problem = Problem::error(Reason::RolloutHeld, message, remedy).at(publication.place());
            return Stage { status: progress.status(), problems: vec![problem], ..Stage::default() };
        }
        Stage {
            stable: stable.map(|stable| Arc::clone(&stable.payload)),
            ahead: if is_stable || stable.is_none() { Default::default() } else { progress.ahead() },
            has_source,
            status: progress.status(),
            problems: Vec::from_iter(progress.problem()),
        }
    }
}
