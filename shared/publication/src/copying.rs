//! The labels and annotations that a replica takes from its source or its rule, so that other tools find it.
//!
//! A replica lists their keys in annotations of ours. So they are part of its content, and one that others add is not.

use laminate_model::contract::{self, is_label_key, is_label_value};
use laminate_model::{Labels, Object, annotation, glob, text};

/// Of keys and values together.
const MOST_BYTES: usize = 8 << 10;
const MOST_PATTERNS: usize = 32;

/// How a tool knows the objects that it manages. It would take a copy for its own, and prune or rewrite it.
const TRACKING: [&str; 22] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/*",
    "argocd.argoproj.io/compare-options",
    "argocd.argoproj.io/hook*",
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/sync-*",
    "argocd.argoproj.io/tracking-id",
    "config.k8s.io/*",
    "config.kubernetes.io/*",
    "helm.sh/*",
    "heritage",
    "kapp.k14s.io/*",
    "kubectl.kubernetes.io/*",
    "meta.helm.sh/*",
    "objectset.rio.cattle.io/*",
    "reconcile.external-secrets.io/*",
    "reflector.v1.k8s.emberstack.com/*",
    "replicator.v1.mittwald.de/*",
    "sealedsecrets.bitnami.com/*",
    "*.toolkit.fluxcd.io/*",
];

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Copying {
    /// Keys and globs.
    labels: Vec<String>,
    annotations: Vec<String>,
    /// A rule's labels.
    fixed: Labels,
}

impl Copying {
    /// Of what [`patterns`] has read.
    pub fn new([labels, annotations]: [Vec<String>; 2]) -> Self {
        Self { labels, annotations, fixed: Labels::new() }
    }

    pub fn with_labels(self, fixed: Labels) -> Result<Self, String> {
        match fixed
            .iter()
            .find(|(key, value)| !is_label_key(key) || contract::is_ours(key) || !is_label_value(value))
        {
            Some((key, value)) => {
                Err(format!("labels: {key:?}: {value:?} is not a label that a rule may set"))
            }
            None => Ok(Self { fixed, ..self }),
        }
    }

    pub fn takes_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    /// `source` with none of its labels and annotations but those that are copied. Past the limit, only enough is left to tell so.
    pub fn trim(&self, source: Object) -> Object {
        let (labels, other_annotations) =
            (taken(&self.labels, &source.labels), taken(&self.annotations, &source.other_annotations));
        Object { labels, other_annotations, annotations: Labels::new(), owners: Vec::new(), ..source }
    }

    /// Gives `replica` what it takes from `source`, but for the labels that it has already.
    pub fn apply(&self, source: &Object, replica: &mut Object) -> Result<(), String> {
        let (mut labels, annotations) =
            (taken(&self.labels, &source.labels), taken(&self.annotations, &source.other_annotations));
        if bytes(&labels) + bytes(&annotations) > MOST_BYTES {
            return Err(format!(
                "the labels and annotations to copy are past the limit of {} KiB",
                MOST_BYTES >> 10
            ));
        }
        labels.extend(self.fixed.clone());
        labels.retain(|key, _| !replica.labels.contains_key(key));
        for (name, copied) in
            [(annotation::COPIED_LABELS, &labels), (annotation::COPIED_ANNOTATIONS, &annotations)]
        {
            let keys = Vec::from_iter(copied.keys().map(String::as_str)).join(",");
            replica.annotations.extend((!keys.is_empty()).then(|| (name.to_owned(), keys)));
        }
        replica.labels.extend(labels);
        replica.annotations.extend(annotations);
        Ok(())
    }
}

/// The labels that `replica` has from its source or its rule.
pub(super) fn copied_labels(replica: &Object) -> Labels {
    let keys = text::list(replica.annotation(annotation::COPIED_LABELS).unwrap_or_default());
    keys.filter_map(|key| Some((key.to_owned(), replica.label(key)?.to_owned()))).collect()
}

pub(super) fn patterns(text: &str) -> Result<Vec<String>, String> {
    let read = |item: &str| match item {
        _ if contract::is_ours(item) => Err(format!("{item} is Laminate's own, and is never copied")),
        _ if contract::holds_object(item) => {
            Err(format!("{item} holds the whole source, and is never copied"))
        }
        _ if !is_label_key(&item.replace(['*', '?'], "x")) => {
            Err(format!("{item:?} is neither a key nor a glob such as example.com/*"))
        }
        _ => Ok(item.to_owned()),
    };
    match text::list(text).map(read).take(MOST_PATTERNS + 1).collect::<Result<Vec<String>, String>>()? {
        all if all.len() > MOST_PATTERNS => {
            Err(format!("it is past the limit of {MOST_PATTERNS} keys and globs"))
        }
        all => Ok(all),
    }
}

fn taken(patterns: &[String], all: &Labels) -> Labels {
    let is_taken = |key: &String| {
        let by_glob = || {
            patterns.iter().any(|pattern| glob::matches(pattern, key))
                && !TRACKING.iter().any(|pattern| glob::matches(pattern, key))
        };
        !contract::is_ours(key) && (patterns.contains(key) || by_glob())
    };
    let (mut taken, mut room) = (Labels::new(), Some(MOST_BYTES));
    for (key, value) in all.iter().take_while(|_| !patterns.is_empty()).filter(|(key, _)| is_taken(key)) {
        let Some(left) = room else { break };
        room = left.checked_sub(key.len() + value.len());
        taken.insert(key.clone(), value.chars().take(MOST_BYTES).collect());
    }
    taken
}

fn bytes(all: &Labels) -> usize {
    all.iter().map(|(key, value)| key.len() + value.len()).sum()
}
