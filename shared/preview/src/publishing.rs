//! The publications that concern some namespaces, and how they stand there.

use std::collections::BTreeSet;

use laminate_merge::layer::Layer;
use laminate_model::{Object, ObjectId, Problem, Snapshot, annotation, label};
use laminate_publication::{
    Config, Inventory, Occupant, Publication, PublicationStatus, Publications, decide, statuses,
    unmet_requests,
};

pub(super) struct Publishing {
    pub(super) publications: Publications,
    /// Of the namespaces in question alone.
    pub(super) inventory: Inventory,
    /// In the order of the publications; `None` for one that does not concern them.
    statuses: Vec<Option<PublicationStatus>>,
}

impl Publishing {
    /// A publication from one of `namespaces` is judged wherever it goes; any other, only by its replicas in them.
    pub(super) fn read(snapshot: &Snapshot, config: &Config, namespaces: Option<&BTreeSet<String>>) -> Self {
        let within = |namespace: &String| namespaces.is_none_or(|all| all.contains(namespace));
        let publications = Publications::read(snapshot, config);
        let mut inventory = Inventory::of(snapshot, &config.instance);
        let everywhere = statuses(&inventory, &publications, |_| None);
        inventory.namespaces.retain(|name, _| within(name));
        let here = statuses(&inventory, &publications, |_| None);

        // A source whose `to` is invalid has no targets, but its replicas still exist.
        let local = snapshot.objects.values().filter(|object| within(&object.id.namespace));
        let copied: BTreeSet<ObjectId> = local.filter_map(|object| source_of(object)).collect();
        let concerning =
            |(everywhere, here): (PublicationStatus, PublicationStatus)| match &here.source.object {
                source if within(&source.namespace) => Some(everywhere),
                source => (here.targets + here.overridden > 0 || copied.contains(source)).then_some(here),
            };
        Self { statuses: everywhere.into_iter().zip(here).map(concerning).collect(), publications, inventory }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Publication, &PublicationStatus)> {
        self.publications
            .iter()
            .zip(&self.statuses)
            .filter_map(|(publication, status)| Some((publication, status.as_ref()?)))
    }

    /// Each policy with a foreign object in its replica's place, as that replica would be.
    pub(super) fn displaced_policies(&self) -> Vec<Layer> {
        let foreign = self.inventory.occupants.iter().filter(|(_, occupant)| **occupant == Occupant::Foreign);
        let policy = |(slot, _): (&ObjectId, _)| {
            let replica = decide(slot, &self.inventory, &self.publications).winner?.payload()?.replica(slot);
            Layer::read(&replica.into(), &mut Vec::new()).filter(|layer| layer.weight.is_policy())
        };
        foreign.filter_map(policy).collect()
    }

    /// All that a publisher would report of them.
    pub(super) fn problems(&self) -> BTreeSet<Problem> {
        let failing = self.iter().flat_map(|(_, status)| &status.failing).map(|target| &target.problem);
        let of_publications = self.iter().flat_map(|(_, status)| &status.problems);
        let all = of_publications.chain(failing).chain(&self.publications.warnings).cloned();
        all.chain(unmet_requests(&self.inventory, &self.publications)).collect()
    }
}

/// What `object` is a replica of, if it is one.
pub(super) fn source_of(object: &Object) -> Option<ObjectId> {
    let (namespace, name) = object.annotation(annotation::SOURCE)?.split_once('/')?;
    object.label(label::PUBLISHER).map(|_| ObjectId::new(object.id.kind, namespace, name))
}
