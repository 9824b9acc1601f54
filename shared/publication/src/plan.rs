//! The one decision: given who wants a slot and what is in it, what to do.

use std::collections::BTreeSet;
use std::sync::Arc;

use laminate_model::{Kind, Namespace, ObjectId, Place, Problem, Reason, Snapshot, label};

use super::catalog::Publications;
use super::entry::{Publication, State, unreadable};
use super::inventory::{Inventory, Occupant, Replica};
use super::payload::Payload;

/// A write, with the replica that it expects to find: it must fail if that has changed since.
#[derive(Debug, Clone)]
pub enum Write {
    Create(Arc<Payload>),
    Update(Arc<Payload>, Replica),
    /// Delete, then create: the replica is immutable, or a Secret of another type.
    Replace(Arc<Payload>, Replica),
    /// Due only once it has been the verdict for the whole grace period.
    Delete(Replica),
}

impl Write {
    pub fn payload(&self) -> Option<&Arc<Payload>> {
        match self {
            Self::Create(payload) | Self::Update(payload, _) | Self::Replace(payload, _) => Some(payload),
            Self::Delete(_) => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct SlotDecision<'a> {
    /// The publication that has the slot, if one does.
    pub winner: Option<&'a Publication>,
    pub write: Option<Write>,
    /// Why a slot that would need a write is left alone.
    pub blocked: Option<Problem>,
}

impl SlotDecision<'_> {
    const LEAVE: Self = Self { winner: None, write: None, blocked: None };
}

/// Decides one slot. It takes time only for the publications of that name.
pub fn decide<'a>(
    slot: &ObjectId,
    inventory: &Inventory,
    publications: &'a Publications,
) -> SlotDecision<'a> {
    let Some(namespace) =
        inventory.namespaces.get(&slot.namespace).filter(|namespace| !namespace.terminating)
    else {
        return SlotDecision::LEAVE;
    };
    let occupant = inventory.occupants.get(slot);
    let replica = occupant.and_then(Occupant::replica);
    let gap = inventory.gaps.iter().find(|gap| gap.covers(slot));
    let contenders = contenders(slot, namespace, publications);
    let mut valid = contenders.clone().filter(|publication| publication.payload().is_some());
    let winner = valid.next();

    // A version is taken back even while its source is invalid, and its `to` may be what is broken.
    let maker = replica.filter(|_| gap.is_none()).and_then(|replica| {
        let declared = publications
            .declared_on(replica.source.as_ref()?)
            .filter(|publication| publication.name().is_none());
        let maker = contenders.clone().find(|publication| publication.made(replica)).or(declared)?;
        Some((replica, maker))
            .filter(|_| maker.is_held() && winner.is_none_or(|winner| maker.rank <= winner.rank))
    });
    if let Some((replica, stable)) =
        maker.and_then(|(replica, publication)| Some((replica, publication.payload_in(&slot.namespace)?)))
    {
        return SlotDecision { write: repair(replica, stable), ..SlotDecision::LEAVE };
    }

    let Some(winner) = winner else {
        if let Some(write) =
            replica.filter(|_| gap.is_none()).and_then(|replica| mark_anew(replica, contenders.clone()))
        {
            return SlotDecision { write: Some(write), ..SlotDecision::LEAVE };
        }
        let unwanted = |replica: &&Replica| {
            gap.is_none() && contenders.count() == 0 && may_prune(slot, replica, publications)
        };
        return replica.filter(unwanted).map_or(SlotDecision::LEAVE, |replica| prune(slot, replica));
    };
    let blocked = |winner, problem| SlotDecision { winner, write: None, blocked: Some(problem) };
    if let Some(gap) = gap {
        return blocked(None, unreadable(slot, &gap.cause));
    }
    if let Some(rival) = valid.next().filter(|rival| rival.rank == winner.rank) {
        let message = format!("both want to be {slot}, which is left as it is");
        let problem =
            Problem::error(Reason::Conflict, message, "give one another name, so that both are published");
        return blocked(Some(winner), problem.at(winner.place()).at(rival.place()));
    }
    if let Some(source) = held_by(slot, replica, winner, contenders, publications) {
        let message = format!("it may have the better claim to {slot}, and is invalid or unreadable");
        let problem = Problem::error(Reason::Held, message, "repair or withdraw it");
        return blocked(Some(winner), problem.at(Place::of(source)));
    }
    let payload = winner.payload_in(&slot.namespace);
    let write = match occupant {
        None => payload.cloned().map(Write::Create),
        Some(Occupant::Ours(replica)) => payload.and_then(|payload| repair(replica, payload)),
        Some(Occupant::Foreign) => {
            let message = "this publisher did not make it, so it is left alone";
            let problem = Problem::error(Reason::Clash, message, "delete it, or publish under another name");
            return blocked(Some(winner), problem.at(Place::of(slot)));
        }
    };
    SlotDecision { winner: Some(winner), write, blocked: None }
}

/// The publications that want `slot`, the strongest first.
fn contenders<'a>(
    slot: &ObjectId,
    namespace: &Namespace,
    publications: &'a Publications,
) -> impl Iterator<Item = &'a Publication> + Clone {
    publications.named(&slot.name).filter(move |publication| {
        publication.source.object.kind == slot.kind
            && !matches!(publication.state, State::Absent)
            && publication.targets(&slot.namespace, namespace)
    })
}

/// A source that cannot be used now, but that `winner` might lose to. Passing over it would quietly put
/// weaker values in its place.
fn held_by<'a: 'b, 'b>(
    slot: &ObjectId,
    replica: Option<&'b Replica>,
    winner: &Publication,
    mut contenders: impl Iterator<Item = &'a Publication>,
    publications: &'a Publications,
) -> Option<&'b ObjectId> {
    let stronger = |other: &&Publication| other.is_held() && other.rank <= winner.rank;
    if let Some(replica) = replica.filter(|replica| winner.made(replica)) {
        // An invalid canary does not block a replica that it never wrote. But a source of one name in another cluster
        // cannot be told from the winner, and may be the one that made the replica.
        return contenders
            .find(|other| stronger(other) && other.made(replica))
            .map(|other| &other.source.object);
    }
    // The replica's source counts even if it no longer targets this namespace: its `to` may be what is broken.
    let origin = replica.and_then(|replica| replica.source.as_ref());
    let unseen = |source: &&ObjectId| publications.may_miss(source);
    let declared = origin.and_then(|source| publications.declared_on(source));
    let held = declared
        .filter(|publication| publication.may_reach(&slot.namespace))
        .filter(stronger)
        .or_else(|| contenders.find(stronger));
    held.map(|other| &other.source.object).or(origin.filter(unseen))
}

fn may_prune(slot: &ObjectId, replica: &Replica, publications: &Publications) -> bool {
    let declared = replica.source.as_ref().and_then(|source| publications.declared_on(source));
    let ruled =
        publications.named(&slot.name).filter(|publication| publication.by_rule && publication.made(replica));
    let keeps = |publication: &Publication| {
        publication.declaration.as_ref().is_some_and(|declaration| declaration.keep)
    };
    !replica.keep
        && !replica.terminating
        // Any source that could not be listed might want it.
        && !publications.gaps.iter().any(|gap| gap.kind == slot.kind)
        && !replica.source.as_ref().is_some_and(|source| publications.may_miss(source))
        && !declared.is_some_and(Publication::is_held)
        && !declared.into_iter().chain(ruled).any(keeps)
}

/// `kubectl get -o yaml` copies a replica's label and annotation into a user's object.
fn prune(slot: &ObjectId, replica: &Replica) -> SlotDecision<'static> {
    if !replica.copied {
        return SlotDecision { write: Some(Write::Delete(replica.clone())), ..SlotDecision::LEAVE };
    }
    let message = "it is marked as a replica, but this publisher never wrote it, so it is not pruned";
    let remedy = format!("delete it, or remove its label {}", label::PUBLISHER);
    let problem = Problem::warning(Reason::Clash, message, remedy).at(Place::of(slot));
    SlotDecision { blocked: Some(problem), ..SlotDecision::LEAVE }
}

/// A collected source's author must not be able to keep an old weight or scope by keeping the source invalid.
fn mark_anew<'a>(replica: &Replica, mut held: impl Iterator<Item = &'a Publication>) -> Option<Write> {
    let marks =
        Arc::clone(held.find(|publication| publication.made(replica))?.collected.as_ref()?.marks.as_ref()?);
    let write = if replica.immutable { Write::Replace } else { Write::Update };
    (replica.marks != marks.content || replica.labels != marks.labels).then(|| write(marks, replica.clone()))
}

fn repair(replica: &Replica, payload: &Arc<Payload>) -> Option<Write> {
    if replica.immutable || replica.secret_type.as_deref() != payload.secret_type() {
        return Some(Write::Replace(Arc::clone(payload), replica.clone()));
    }
    // The value of `source-version` is not compared: a metadata edit moves the source's version too.
    let current = replica.content == payload.content && replica.labels == payload.labels;
    (!current || replica.source_version.is_none())
        .then(|| Write::Update(Arc::clone(payload), replica.clone()))
}

impl Inventory {
    /// Every slot that is wanted or occupied, in one namespace or in all.
    pub fn slots(&self, publications: &Publications, only: Option<&str>) -> BTreeSet<ObjectId> {
        let slot = |publication: &Publication, namespace: &str| {
            Some(ObjectId::new(publication.source.object.kind, namespace, publication.name()?))
        };
        let Some(only) = only else {
            let wanted = publications.iter().flat_map(|publication| {
                publication.targets_among(&self.namespaces).filter_map(move |name| slot(publication, name))
            });
            let occupied = self.occupants.keys().filter(|slot| self.namespaces.contains_key(&slot.namespace));
            return wanted.chain(occupied.cloned()).collect();
        };
        let Some(namespace) = self.namespaces.get(only) else { return BTreeSet::new() };
        let wanted = publications
            .iter()
            .filter(|publication| publication.targets(only, namespace))
            .filter_map(|publication| slot(publication, only));
        let occupied = [Kind::ConfigMap, Kind::Secret].into_iter().flat_map(|kind| {
            let from = self.occupants.range(ObjectId::new(kind, only, "")..).map(|(slot, _)| slot);
            from.take_while(move |slot| slot.kind == kind && slot.namespace == only)
        });
        wanted.chain(occupied.cloned()).collect()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// Why slots that would need a write are left alone. A source's problems are with its [`Publication`].
    pub blocked: Vec<Problem>,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub slot: ObjectId,
    pub write: Write,
}

/// Decides every slot.
pub fn plan(inventory: &Inventory, publications: &Publications) -> Plan {
    let mut plan = Plan::default();
    for slot in inventory.slots(publications, None) {
        let SlotDecision { write, blocked, .. } = decide(&slot, inventory, publications);
        plan.blocked.extend(blocked);
        plan.steps.extend(write.map(|write| Step { slot, write }));
    }
    plan
}

impl Plan {
    /// Does to `snapshot` what the publisher would do to the cluster.
    pub fn apply(&self, snapshot: &mut Snapshot) {
        for Step { slot, write } in &self.steps {
            match write.payload() {
                Some(payload)
                    if let Some(old) = snapshot.objects.get(slot).filter(|_| payload.keeps_data()) =>
                {
                    snapshot.insert(payload.with_data_of(old).replica(slot))
                }
                Some(payload) => snapshot.insert(payload.replica(slot)),
                None => drop(snapshot.objects.remove(slot)),
            }
        }
    }
}
