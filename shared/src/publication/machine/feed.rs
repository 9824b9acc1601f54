//! The publisher's watches: what each one covers, and what is kept of the objects that it brings.

use std::fmt::{self, Display};

use crate::model::{Gap, Kind, Namespace, Object, ObjectId};
use crate::publication::inventory::Occupant;
use crate::publication::source::Source;

/// Each selects by label or by name, so no Secret is ever listed that is neither a source nor a replica.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    Namespaces,
    /// Those marked for publishing, in one namespace.
    Sources(Kind, String),
    /// This instance's, in one namespace or in all.
    Replicas(Kind, Option<String>),
    /// A rule's source.
    Named(Source),
}

#[derive(Debug)]
pub enum Item {
    Namespace(String, Namespace),
    Source(Box<Object>),
    Replica(ObservedReplica),
}

/// What was in a slot at one `resourceVersion`.
#[derive(Debug)]
pub struct ObservedReplica {
    pub slot: ObjectId,
    pub version: Option<u64>,
    pub occupant: Occupant,
}

impl Feed {
    /// Whether to wait for its first list before any write. The others concern one namespace or one rule,
    /// which wait by themselves.
    pub(super) fn is_essential(&self) -> bool {
        matches!(self, Self::Namespaces | Self::Sources(..) | Self::Replicas(_, None))
    }

    /// What cannot be relied on while this feed is down.
    pub(super) fn gaps(&self, cause: &str) -> Vec<Gap> {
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

impl ObservedReplica {
    pub fn of(object: Object, occupant: Occupant) -> Self {
        Self { version: object.version.parse().ok(), slot: object.id, occupant }
    }
}
