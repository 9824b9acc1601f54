//! All that a command knows, and what one agent would make of it.

use std::collections::{BTreeMap, BTreeSet};

use super::publishing::{Publishing, ignored, source_of};
use super::{Budgets, Consumer, Workload};

use crate::generation::{Generation, regenerate};
use crate::layer::{Selection, select};
use crate::manifest::{Finding, Item, Location, Manifests};
use crate::problem::{Place, Problem, Reason};
use crate::publication::{self, Config};
use crate::snapshot::{Gap, Namespace, ObjectId, Snapshot};
use crate::spec::Wants;
use crate::text::Inert;

/// What could not be seen, each as a clause. While there is any, an answer is partial.
pub type Partial = BTreeSet<String>;

#[derive(Debug, Clone, Default)]
pub struct World {
    /// As agents see it: with replicas.
    pub snapshot: Snapshot,
    pub workloads: Vec<Workload>,
    /// What is wrong with the manifests and the publications.
    pub findings: Vec<Finding>,
    pub partial: Partial,
    /// How many publications there are.
    pub publications: usize,
    /// `None` unless they were read.
    pub budgets: Option<Budgets>,
    pub(super) manifests: Manifests,
}

/// What one agent would do.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub selection: Selection,
    /// `None` if there is an error among the problems.
    pub generation: Option<Generation>,
    pub problems: Vec<Problem>,
    pub partial: Partial,
}

/// An [`Outcome`] with no error in it, nor in the way to it.
#[derive(Debug, Clone)]
pub struct Merged {
    pub selection: Selection,
    pub generation: Generation,
    pub warnings: Vec<Finding>,
    pub partial: Partial,
}

impl World {
    /// The cluster that `manifests` would make, once a publisher had finished. `namespace` is the default one.
    pub fn of_manifests(manifests: Manifests, namespace: &str, config: &Config) -> Self {
        let declared = Self::declared(&manifests, namespace);
        let mut world = Self { findings: manifests.findings.clone(), manifests, ..declared };
        label_by_name(namespace, world.snapshot.namespaces.entry(namespace.to_owned()).or_default());
        let ignored = world.snapshot.objects.values().filter_map(|object| ignored(object, config));
        let ignored: Vec<Finding> = ignored.map(|problem| world.locate(problem)).collect();
        world.findings.extend(ignored);
        world.check_publications(config, None);
        world.snapshot = publication::published(&world.snapshot, config);
        world
    }

    /// The objects and workloads of `manifests` as written. Every namespace that they use is taken to exist.
    pub fn declared(manifests: &Manifests, namespace: &str) -> Self {
        let read = |item: &Item| Workload::read(&item.to_object(), namespace, Some(item.locate(&[])));
        let workloads = manifests.others.iter().filter_map(read).collect();
        let mut world = Self { snapshot: manifests.snapshot.clone(), workloads, ..Self::default() };
        let used = world.snapshot.objects.keys().map(|id| &id.namespace);
        let used = used.chain(world.workloads.iter().map(|workload| &workload.id.namespace));
        let used: BTreeSet<String> =
            used.chain(world.consumers().map(|own| &own.namespace)).cloned().collect();
        for name in used {
            world.snapshot.namespaces.entry(name).or_default();
        }
        world.snapshot.namespaces.iter_mut().for_each(|(name, namespace)| label_by_name(name, namespace));
        world
    }

    /// Adds to the findings what the publisher would report of the publications from or to these namespaces.
    pub fn check_publications(&mut self, config: &Config, namespaces: Option<&BTreeSet<String>>) {
        let publishing = Publishing::read(&self.snapshot, config, namespaces);
        self.publications = publishing.iter().count();
        for problem in publishing.problems() {
            if problem.reason == Reason::Unreadable {
                let objects = problem.places.iter().map(|place| format!("{}: ", place.object));
                self.partial.insert(objects.chain([problem.message]).collect());
            } else {
                self.findings.push(self.locate(problem));
            }
        }
    }

    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        self.workloads.iter().flat_map(|workload| &workload.consumers)
    }

    /// The workloads that use Laminate, without the pods and Jobs that their controller speaks for.
    ///
    /// A pod that takes other layers than its controller's template, as a relabelled canary does, counts itself.
    pub(super) fn distinct_workloads(&self) -> impl Iterator<Item = &Workload> {
        let by_id: BTreeMap<_, _> = self.workloads.iter().map(|own| (&own.id, own)).collect();
        let takes = |workload: &Workload| -> Vec<Vec<ObjectId>> {
            let ids =
                |consumer| self.select(consumer).layers.iter().map(|layer| layer.id().clone()).collect();
            workload.consumers.iter().map(ids).collect()
        };
        self.workloads.iter().filter(move |workload| {
            let controller = workload.controller.as_ref().and_then(|id| by_id.get(id));
            let finished = workload.pod.as_ref().is_some_and(|pod| pod.finished);
            workload.uses_laminate()
                && !finished
                && controller.is_none_or(|own| takes(own) != takes(workload))
        })
    }

    pub(super) fn select(&self, consumer: &Consumer) -> Selection {
        // Its folders are layers too, so it is never left with none.
        let allow_empty = consumer.wants.allow_empty || !consumer.folders.is_empty();
        let wants = Wants { allow_empty, ..consumer.wants.clone() };
        select(&self.snapshot, &consumer.namespace, &wants, consumer.labels.as_ref())
    }

    /// Merges the layers that can be seen. `like` saves merging again the files that it has in common.
    pub fn outcome(&self, consumer: &Consumer, like: &Generation) -> Outcome {
        let selection = self.select(consumer);
        let (unseen, mut problems): (Vec<Problem>, Vec<Problem>) =
            selection.problems.iter().cloned().partition(|problem| problem.reason == Reason::Unreadable);
        let folders = consumer.folders.iter().map(|folder| {
            format!(
                "{} also merges the folder {}, which only its pods see",
                consumer.id,
                Inert(&folder.to_string_lossy())
            )
        });
        let partial = unseen.into_iter().map(|problem| problem.message).chain(folders).collect();

        let merged = (!problems.iter().any(Problem::is_error)).then(|| regenerate(&selection.layers, like));
        let generation = merged.and_then(|merged| merged.map_err(|all| problems.extend(all)).ok());
        problems.extend(generation.iter().flat_map(|generation| generation.warnings.clone()));
        Outcome { selection, generation, problems, partial }
    }

    /// The files that `consumer` gets, or else every error in the way.
    ///
    /// A fault in any manifest or publication counts: it may be the policy that is missing from the result.
    pub fn merge(&self, consumer: &Consumer) -> Result<Merged, Vec<Finding>> {
        self.ensure_sound()?;
        let Outcome { selection, generation, problems, mut partial } =
            self.outcome(consumer, &Generation::default());
        let found =
            problems.into_iter().map(|problem| self.locate(problem)).chain(self.findings.iter().cloned());
        let found: BTreeSet<Finding> = found.collect();
        partial.extend(self.partial.iter().cloned());
        match generation {
            Some(generation) => {
                Ok(Merged { selection, generation, warnings: Vec::from_iter(found), partial })
            }
            // A warning may well be the cause: a mislabelled layer is a missing one.
            None => {
                let caveat = |clause| {
                    Problem::warning(Reason::Unreadable, clause, "what was not seen may settle this")
                };
                Err(found
                    .into_iter()
                    .chain(partial.into_iter().map(|clause| caveat(clause).into()))
                    .collect())
            }
        }
    }

    pub fn ensure_sound(&self) -> Result<(), Vec<Finding>> {
        let errors: Vec<Finding> =
            self.findings.iter().filter(|own| own.problem.is_error()).cloned().collect();
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    pub fn locate(&self, problem: Problem) -> Finding {
        let locations = problem.places.iter().filter_map(|place| self.location(place)).collect();
        Finding { problem: Box::new(problem), locations }
    }

    /// The line in the manifests that `place` comes from: for a replica, its source's.
    pub(super) fn location(&self, place: &Place) -> Option<Location> {
        let traced = || {
            let replica = self.snapshot.objects.get(&place.object)?;
            let source = self.snapshot.objects.get(&source_of(replica)?)?;
            // `keys` can rename a file on the way.
            let content = place.key.as_ref().and_then(|key| replica.data.get(key));
            let mut same = source.data.iter().filter(|(_, own)| Some(*own) == content).map(|(key, _)| key);
            let key = same.clone().find(|key| Some(*key) == place.key.as_ref()).or_else(|| same.next());
            self.manifests.locate(&Place { object: source.id.clone(), key: key.cloned(), ..place.clone() })
        };
        traced().or_else(|| self.manifests.locate(place))
    }
}

/// An API server adds this label to every namespace, and selectors lean on it.
pub(super) fn label_by_name(name: &str, namespace: &mut Namespace) {
    namespace.labels.insert("kubernetes.io/metadata.name".to_owned(), name.to_owned());
}

/// The words that [`select`] has for a gap, so that it is stated once however it is met.
pub(super) fn unseen(gap: &Gap) -> String {
    let what = gap.name.as_ref().map_or(format!("{}s", gap.kind), |name| format!("{} {name}", gap.kind));
    format!("cannot read {what}: {}", gap.cause)
}
