//! Every publication that one publisher knows of, indexed for the plan.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::Config;
use super::entry::{Publication, State};
use super::inventory::{Inventory, Occupant};
use super::payload::{Checker, Payload};
use super::source::Source;
use crate::model::{Gap, Lookup, ObjectId, Problem, Reason, Snapshot};

/// What is known of each source that a rule names, in whichever cluster.
pub type Remotes = BTreeMap<Source, Snapshot>;

#[derive(Debug, Clone, Default)]
pub struct Publications {
    all: Vec<Publication>,
    /// Indexes into `all`, by the replica's name, the strongest first.
    by_name: HashMap<String, Vec<usize>>,
    /// Indexes into `all` of those declared on their source.
    by_source: HashMap<ObjectId, usize>,
    /// Where there may be sources that could not be read.
    pub(super) gaps: Vec<Gap>,
    /// About the configuration as a whole.
    pub warnings: Vec<Problem>,
    checker: Checker,
}

impl Publications {
    /// None yet. A source that takes more than `memory` to check is copied unchecked, with a warning.
    pub(super) fn checked_within(memory: u64) -> Self {
        Self { checker: Checker::new(memory), ..Self::default() }
    }

    /// Reads the publications in one snapshot. A rule's source in another cluster is unreadable, unless the
    /// snapshot has a manifest of that name to stand in for it.
    pub fn read(snapshot: &Snapshot, config: &Config) -> Self {
        Self::default().reread(snapshot, &Remotes::new(), config)
    }

    /// Reads them again. Content that has not changed is not checked twice, and keeps its `source-version`.
    pub fn reread(&self, snapshot: &Snapshot, remotes: &Remotes, config: &Config) -> Self {
        let mut checker = self.checker.next(self.all.iter().filter_map(Publication::payload));
        let read = |gap: &&Gap| gap.namespace.as_deref().is_none_or(|namespace| config.reads(namespace));
        let mut next = Self { gaps: snapshot.gaps.iter().filter(read).cloned().collect(), ..Self::default() };

        for object in snapshot.objects.values().filter(|object| config.reads(&object.id.namespace)) {
            let gap = next.gaps.iter().find(|gap| gap.covers(&object.id));
            if let Some(publication) = Publication::of_object(object, gap, config, &mut checker) {
                next.by_source.insert(object.id.clone(), next.all.len());
                next.all.push(publication);
            }
        }
        for rule in &config.rules.publications {
            let Source { object: id, kubeconfig } = &rule.source;
            let cause = "it is in another cluster".to_owned();
            let elsewhere = Gap { kind: id.kind, namespace: None, name: None, cause };
            let found = match (remotes.get(&rule.source), snapshot.get(id)) {
                (Some(remote), _) => remote.gaps.first().map_or_else(|| remote.get(id), Lookup::Unreadable),
                (None, found) if kubeconfig.is_none() => found,
                (None, Lookup::Present(manifest)) if manifest.uid.is_empty() => Lookup::Present(manifest),
                (None, _) => Lookup::Unreadable(&elsewhere),
            };
            next.all.push(Publication::of_rule(rule, found, config, &mut checker));
        }

        let mut ranked: Vec<(usize, &Publication)> = next.all.iter().enumerate().collect();
        ranked.sort_by_key(|(_, publication)| publication.rank);
        for (index, name) in ranked.into_iter().filter_map(|(index, own)| Some((index, own.name()?))) {
            next.by_name.entry(name.to_owned()).or_default().push(index);
        }
        for namespace in config.rules.bounds.keys().filter(|namespace| !config.reads(namespace)) {
            let message = format!("the rules bound {namespace}, which is not a source namespace");
            let remedy = "check its spelling: a source namespace without an entry has no bounds";
            next.warnings.push(Problem::warning(Reason::BadRules, message, remedy));
        }
        checker.finish();
        Self { checker, ..next }
    }

    /// Takes each `source-version` over from a replica with the same content. A source does not say when its
    /// content last changed, so after a restart only the replicas know.
    pub fn recall_versions(&mut self, inventory: &Inventory) {
        let replicas = inventory.occupants.values().filter_map(Occupant::replica);
        let versions: HashMap<_, u64> = replicas
            .filter_map(|replica| Some((replica.content, replica.source_version.as_ref()?.parse().ok()?)))
            .collect();
        for publication in &mut self.all {
            let State::Valid(payload) = &mut publication.state else { continue };
            let earlier = |version: &&u64| payload.version.parse().is_ok_and(|own: u64| **version < own);
            if let Some(version) = versions.get(&payload.content).filter(earlier) {
                Arc::<Payload>::make_mut(payload).version = version.to_string();
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Publication> {
        self.all.iter()
    }

    /// Those whose replicas have this name, the strongest first.
    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = &Publication> + Clone {
        self.by_name.get(name).into_iter().flatten().filter_map(|index| self.all.get(*index))
    }

    /// The one that `source` declares on itself.
    pub(super) fn declared_on(&self, source: &ObjectId) -> Option<&Publication> {
        self.all.get(*self.by_source.get(source)?)
    }
}
