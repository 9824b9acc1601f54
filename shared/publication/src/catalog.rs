//! Every publication that one publisher knows of, indexed for the plan.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use laminate_model::{Gap, Lookup, ObjectId, Problem, Reason, Snapshot};

use super::Config;
use super::collect::Collecting;
use super::entry::{Publication, State};
use super::inventory::{Inventory, Occupant};
use super::payload::{Payload, PayloadCache};
use super::search::{Found, Search};
use super::source::Source;
use super::stage::Stage;

/// What is known of each source that a rule names, in whichever cluster.
pub type Remotes = BTreeMap<Source, Snapshot>;

/// All that publications are read from.
pub(super) struct Sources<'a> {
    pub snapshot: &'a Snapshot,
    pub remotes: &'a Remotes,
    pub found: &'a BTreeMap<Arc<Search>, Found>,
    pub inventory: &'a Inventory,
    /// Whether a search takes a namespace whose labels are not known.
    pub admits_unknown: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Publications {
    all: Vec<Arc<Publication>>,
    /// Indexes into `all`, by the replica's name, the strongest first.
    by_name: HashMap<String, Vec<usize>>,
    /// Indexes into `all` of those declared on their source.
    by_source: HashMap<ObjectId, usize>,
    /// Where there may be sources that could not be read.
    pub(super) gaps: Vec<Gap>,
    /// The same, for the rules that collect.
    search_gaps: Vec<(Arc<Search>, Gap)>,
    /// About the configuration as a whole.
    pub warnings: Vec<Problem>,
    checker: PayloadCache,
}

impl Publications {
    /// None yet. A source that takes more than `memory` to check is copied unchecked, with a warning.
    pub(super) fn checked_within(memory: u64) -> Self {
        Self { checker: PayloadCache::new(memory), ..Self::default() }
    }

    /// Reads the publications in one snapshot. A rule's source in another cluster is unreadable, unless the
    /// snapshot has a manifest of that name to stand in for it.
    pub fn read(snapshot: &Snapshot, config: &Config) -> Self {
        Self::default().reread(snapshot, &Remotes::new(), config)
    }

    /// Reads them again. Content that has not changed is not checked twice, and keeps its `source-version`.
    pub fn reread(&self, snapshot: &Snapshot, remotes: &Remotes, config: &Config) -> Self {
        let found: BTreeMap<Arc<Search>, Found> = config
            .rules
            .searches()
            .map(|search| (Arc::clone(search), Found::in_snapshot(search, snapshot)))
            .collect();
        let inventory =
            if found.is_empty() { Inventory::default() } else { Inventory::of(snapshot, &config.instance) };
        // A command reads the labels of few namespaces, and leaves out what it finds in those that do not match.
        self.reread_from(
            &Sources { snapshot, remotes, found: &found, inventory: &inventory, admits_unknown: true },
            config,
        )
    }

    pub(super) fn reread_from(&self, sources: &Sources<'_>, config: &Config) -> Self {
        let Sources { snapshot, remotes, .. } = *sources;
        let mut checker = self.checker.next(self.iter().filter_map(Publication::payload));
        let read = |gap: &&Gap| gap.namespace.as_deref().is_none_or(|namespace| config.reads(namespace));
        let mut next = Self { gaps: snapshot.gaps.iter().filter(read).cloned().collect(), ..Self::default() };

        for object in snapshot.objects.values().filter(|object| config.reads(&object.id.namespace)) {
            let gap = next.gaps.iter().find(|gap| gap.covers(&object.id));
            if let Some(publication) = Publication::of_object(object, gap, config, &mut checker) {
                next.by_source.insert(object.id.clone(), next.all.len());
                next.all.push(Arc::new(publication));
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
            next.all.push(Arc::new(Publication::of_rule(rule, found, config, &mut checker)));
        }
        next.collect(self, sources, config, &mut checker);

        let mut ranked: Vec<(usize, &Publication)> = next.all.iter().map(Arc::as_ref).enumerate().collect();
        ranked.sort_by_key(|(_, publication)| publication.rank);
        for (index, name) in
            ranked.into_iter().filter_map(|(index, publication)| Some((index, publication.name()?)))
        {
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

    fn collect(&mut self, before: &Self, sources: &Sources<'_>, config: &Config, checker: &mut PayloadCache) {
        for collector in &config.rules.collectors {
            let (search, inventory) = (&collector.search, sources.inventory);
            let Some(found) = sources.found.get(search) else { continue };
            self.search_gaps.extend(found.gaps.iter().map(|gap| (Arc::clone(search), gap.clone())));
            if config.roles_only && (search.has_globs() || search.reads_namespace_labels()) {
                let message = format!(
                    "the rule that collects {search} has a glob or a `namespace-selector`, and Roles-only mode cannot read namespaces"
                );
                self.warnings.push(Problem::error(
                    Reason::Refused,
                    message,
                    "name each namespace in `namespaces` alone",
                ));
            }
            let admits = |name: &str| match inventory.namespaces.get(name).filter(|_| !config.roles_only) {
                Some(namespace) => search.admits(namespace),
                None => !search.reads_namespace_labels() || sources.admits_unknown && !config.roles_only,
            };
            let is_its = |publication: &&Arc<Publication>| {
                publication.collected.as_ref().is_some_and(|collected| Arc::ptr_eq(&collected.by, collector))
            };
            let before = before
                .all
                .iter()
                .filter(is_its)
                .map(|publication| (&publication.source.object, publication))
                .collect();
            self.all.extend(
                Collecting { collector, found, inventory, before, config }.publications(admits, checker),
            );
        }
    }

    /// Whether `source` may be a source, although it is not known as one.
    pub(super) fn may_miss(&self, source: &ObjectId) -> bool {
        let hides = |(search, gap): &(Arc<Search>, Gap)| {
            gap.covers(source) && search.namespaces.matches(&source.namespace)
        };
        self.gaps.iter().any(|gap| gap.covers(source)) || self.search_gaps.iter().any(hides)
    }

    pub(super) fn has_gaps(&self) -> bool {
        !self.gaps.is_empty() || !self.search_gaps.is_empty()
    }

    pub(super) fn get(&self, index: usize) -> Option<&Publication> {
        self.all.get(index).map(Arc::as_ref)
    }

    /// Returns whether that changes what any namespace is to have.
    pub(super) fn set_stage(&mut self, index: usize, stage: Option<Stage>) -> bool {
        let Some(publication) =
            self.all.get_mut(index).filter(|publication| publication.stage.is_some() || stage.is_some())
        else {
            return false;
        };
        let is_same =
            publication.stage.as_ref().zip(stage.as_ref()).is_some_and(|(old, new)| old.sends_as(new));
        Arc::make_mut(publication).stage = stage.map(Arc::new);
        !is_same
    }

    /// Whether the removal of a replica could bring a namespace back within its share.
    pub(super) fn has_refusals(&self) -> bool {
        self.iter().any(|publication| {
            publication.collected.as_ref().is_some_and(|collected| collected.hold.is_some())
        })
    }

    /// Takes each `source-version` over from a replica with the same content. A source does not say when its
    /// content last changed, so after a restart only the replicas know.
    pub fn recall_versions(&mut self, inventory: &Inventory) {
        let replicas = inventory.occupants.values().filter_map(Occupant::replica);
        let versions: HashMap<_, u64> = replicas
            .filter_map(|replica| Some((replica.content, replica.source_version.as_ref()?.parse().ok()?)))
            .collect();
        for publication in &mut self.all {
            let Some(payload) = publication.payload() else { continue };
            let earlier =
                |version: &&u64| payload.version.parse().is_ok_and(|current: u64| **version < current);
            if let Some(version) = versions.get(&payload.content).filter(earlier)
                && let State::Valid(payload) = &mut Arc::make_mut(publication).state
            {
                Arc::<Payload>::make_mut(payload).version = version.to_string();
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Publication> {
        self.all.iter().map(Arc::as_ref)
    }

    /// Those whose replicas have this name, the strongest first.
    pub(super) fn named(&self, name: &str) -> impl Iterator<Item = &Publication> + Clone {
        self.by_name.get(name).into_iter().flatten().filter_map(|index| self.all.get(*index).map(Arc::as_ref))
    }

    /// The one that `source` declares on itself.
    pub(super) fn declared_on(&self, source: &ObjectId) -> Option<&Publication> {
        self.all.get(*self.by_source.get(source)?).map(Arc::as_ref)
    }
}
