//! The publisher's watches: what each one covers, and what is kept of the objects that it brings.

use std::fmt::{self, Display};
use std::time::Duration;

use futures_util::stream::BoxStream;
use laminate_shared::model::contract::label;
use laminate_shared::model::snapshot::{Gap, Kind, Namespace, Object, ObjectId};
use laminate_shared::publication::{Occupant, Source};
use serde::Deserialize;

use crate::io::api::{Api, Cluster, Target, read_metadata, read_object};
use crate::io::watch::{Update, watch};

/// Each selects by label or by name, so no Secret is ever listed that is neither a source nor a replica.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Feed {
    Namespaces,
    /// Those marked for publishing, in one namespace.
    Sources(Kind, String),
    /// This instance's, in one namespace or in all.
    Replicas(Kind, Option<String>),
    /// A rule's source.
    Named(Source),
}

#[derive(Debug)]
pub(super) enum Item {
    Namespace(String, Namespace),
    Source(Box<Object>),
    Replica(Sighting),
}

/// What was in a slot at one `resourceVersion`.
#[derive(Debug)]
pub(super) struct Sighting {
    pub slot: ObjectId,
    pub version: Option<u64>,
    pub occupant: Occupant,
}

impl Feed {
    pub fn open(&self, api: &Api, instance: &str, timeout: Duration) -> BoxStream<'static, Update<Item>> {
        let source = |kind| move |json: &str| Some(Item::Source(Box::new(read_object(kind, json)?)));
        match self {
            Self::Namespaces => {
                watch(api, Target::new("v1", "namespaces").metadata_only(), timeout, |json| {
                    read_metadata(json)
                        .map(|metadata| Item::Namespace(metadata.name.clone(), metadata.into()))
                })
            }
            Self::Sources(kind, namespace) => {
                // By the key alone, so that a misspelt value is an error and not a withdrawal.
                watch(
                    api,
                    Target::of(*kind).within(namespace).labelled(label::PUBLISH),
                    timeout,
                    source(*kind),
                )
            }
            Self::Replicas(kind, namespace) => {
                let all = Target::of(*kind).labelled(&format!("{}={instance}", label::PUBLISHER));
                let target = namespace.iter().fold(all, |all, namespace| all.within(namespace));
                let (kind, instance) = (*kind, instance.to_owned());
                watch(api, target, timeout, move |json| {
                    Sighting::read(kind, json, &instance).map(Item::Replica)
                })
            }
            Self::Named(Source { object, kubeconfig }) => {
                let remote =
                    |path: &String| Api::new(Cluster { kubeconfig: Some(path.into()), ..Cluster::default() });
                let api = kubeconfig.as_ref().map_or_else(|| api.clone(), remote);
                watch(&api, Target::object(object), timeout, source(object.kind))
            }
        }
    }

    /// Whether to wait for its first list before any write. The others concern one namespace or one rule,
    /// which wait by themselves.
    pub fn is_essential(&self) -> bool {
        matches!(self, Self::Namespaces | Self::Sources(..) | Self::Replicas(_, None))
    }

    /// What cannot be relied on while this feed is down.
    pub fn gaps(&self, cause: &str) -> Vec<Gap> {
        let gap = |kind, namespace: Option<&String>| Gap {
            kind,
            namespace: namespace.cloned(),
            name: None,
            cause: cause.to_owned(),
        };
        match self {
            Self::Namespaces => vec![gap(Kind::ConfigMap, None), gap(Kind::Secret, None)],
            Self::Sources(kind, namespace) => vec![gap(*kind, Some(namespace))],
            Self::Replicas(kind, namespace) => vec![gap(*kind, namespace.as_ref())],
            Self::Named(source) => vec![gap(source.object.kind, None)],
        }
    }
}

impl Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespaces => f.write_str("namespaces"),
            Self::Sources(kind, namespace) => write!(f, "{kind} sources in {namespace}"),
            Self::Replicas(kind, Some(namespace)) => write!(f, "{kind} replicas in {namespace}"),
            Self::Replicas(kind, None) => write!(f, "{kind} replicas"),
            Self::Named(source) => source.fmt(f),
        }
    }
}

impl Sighting {
    pub fn read(kind: Kind, json: &str, instance: &str) -> Option<Self> {
        let object = read_object(kind, json)?;
        let occupant = Occupant::of(&object, instance, Some(was_written_by(json, instance)));
        Some(Self::of(object, occupant))
    }

    pub fn of(object: Object, occupant: Occupant) -> Self {
        Self { version: object.version.parse().ok(), slot: object.id, occupant }
    }
}

/// The name under which the API server records an instance's writes in `managedFields`.
pub(super) fn field_manager(instance: &str) -> String {
    format!("laminate-publisher/{instance}")
}

fn was_written_by(json: &str, instance: &str) -> bool {
    #[derive(Deserialize)]
    struct Managed {
        metadata: Fields,
    }
    #[derive(Deserialize)]
    struct Fields {
        #[serde(rename = "managedFields")]
        entries: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        manager: Option<String>,
    }
    let manager = Some(field_manager(instance));
    let ours = |entry: &Entry| entry.manager == manager;
    serde_json::from_str::<Managed>(json).is_ok_and(|object| object.metadata.entries.iter().any(ours))
}
