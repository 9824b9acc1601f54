//! The table of layers. The queue, the checker and a rollback all read and write these rows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::{replace, take};
use std::sync::Arc;

use laminate_merge::layer::{Fault, Layer, Request};
use laminate_model::{ObjectId, Place, Problem, Reason};

use super::attempt::Attempt;
use super::refusal::{LISTED, NAMED, Refusal, Rejection};
use super::row::{Accepted, Reach, Role, Row, Version};
use crate::digest::{Digest, DigestKey};
use crate::status::RefusedLayer;

#[derive(Debug, Default)]
pub(crate) struct Table {
    pub key: DigestKey,
    pub rows: BTreeMap<ObjectId, Row>,
}

impl Table {
    pub fn version(&self, layer: Layer) -> Arc<Version> {
        Arc::new(Version { digest: self.key.of_layer(&layer), layer })
    }

    /// Adds a layer that the app ran before this table was made.
    pub fn insert(&mut self, accepted: Accepted) {
        let (id, passed) = (accepted.status.id.clone(), accepted.version.clone());
        self.rows.insert(id, Row { passed, accepted: Some(accepted), ..Row::default() });
    }

    /// Takes in the layers as they are now: those that can be read, and the `faults` of those that cannot.
    pub(super) fn update(&mut self, layers: Vec<Layer>, faults: &[Fault], request: Request) -> Reach {
        let (mut earlier, mut reach) = (take(&mut self.rows), Reach::Nothing);
        for fault in faults {
            let mut row = earlier.remove(&fault.id).unwrap_or_default();
            reach = reach.max(row.set_unreadable(fault));
            self.rows.insert(fault.id.clone(), row);
        }
        let roles = roles(&layers, request);
        for (layer, role) in layers.into_iter().zip(roles) {
            let id = layer.id().clone();
            if !self.rows.contains_key(&id) {
                let mut row = earlier.remove(&id).unwrap_or_default();
                let known = row.latest.clone().filter(|known| known.layer == layer);
                reach = reach.max(row.set_latest(known.unwrap_or_else(|| self.version(layer)), role));
                self.rows.insert(id, row);
            }
        }
        for (id, row) in earlier {
            reach = reach.max(match row.role {
                Role::Deleted => Reach::Nothing,
                _ if row.is_essential() => Reach::Essential,
                _ if row.passed.is_some() => Reach::Deletion,
                _ => Reach::Edit,
            });
            self.rows.extend(
                row.accepted.map(|accepted| (id, Row { accepted: Some(accepted), ..Row::default() })),
            );
        }
        // The policy that a layer was to give way to may be gone again.
        self.rows.values_mut().for_each(|row| row.is_expendable &= reach != Reach::Essential);
        reach
    }

    pub(super) fn rows_of<'a>(&'a self, layers: &'a [ObjectId]) -> impl Iterator<Item = &'a Row> {
        layers.iter().filter_map(|id| self.rows.get(id))
    }

    /// The set of the candidates of `batch`, and of the versions in force of the other layers that `stay`.
    pub(super) fn attempt(&self, batch: Vec<ObjectId>, stay: impl Fn(&Row) -> bool) -> Attempt {
        let (members, mut attempt) = (BTreeSet::from_iter(&batch), Attempt::default());
        for (id, row) in &self.rows {
            let version =
                if members.contains(id) { row.candidate() } else { row.in_force().filter(|_| stay(row)) };
            let Some(version) = version else { continue };
            attempt.held += if row.is_latest(version) { 0 } else { version.bytes() };
            attempt.versions.insert(id.clone(), Arc::clone(version));
        }
        attempt.needs_check =
            !attempt.versions.is_empty() || self.rows.values().all(|row| row.role != Role::Isolable);
        Attempt { batch, ..attempt }
    }

    /// The layers that meet `test`: those whose content is in force first, and then the older objects.
    pub(super) fn by_seniority(&self, test: impl Fn(&ObjectId, &Row) -> bool) -> Vec<ObjectId> {
        let mut rows = Vec::from_iter(self.rows.iter().filter(|(id, row)| test(id, row)));
        rows.sort_by_key(|(_, row)| {
            let is_in_force =
                row.candidate().zip(row.passed.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b));
            (!is_in_force, row.candidate().map(|version| &version.layer.object.created))
        });
        rows.into_iter().map(|(id, _)| id.clone()).collect()
    }

    /// The layers of the files that the app last accepted, weakest first.
    pub fn accepted(&self) -> Vec<&Accepted> {
        let mut layers = Vec::from_iter(self.rows.values().filter_map(|row| row.accepted.as_ref()));
        layers.sort_by_key(|accepted| (Reverse(accepted.status.weight), &accepted.status.id.name));
        layers
    }

    pub fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.rows.values().filter_map(|row| row.refusal.as_ref())
    }

    /// Gives another try to each refused version that may have one, and that meets `test`.
    pub(super) fn retry(&mut self, test: impl Fn(&Refusal) -> bool) {
        for refusal in self.rows.values_mut().filter_map(|row| row.refusal.as_mut()) {
            refusal.is_due |= refusal.can_be_retried() && test(refusal);
        }
    }

    /// The bases and policies that have changed since the app last accepted any files.
    pub(super) fn changed_essentials(&self) -> Vec<Place> {
        let has_history = self.rows.values().any(|row| row.accepted.is_some());
        let essential = self.rows.values().filter(|row| has_history && row.role == Role::Essential);
        essential.filter_map(Row::unaccepted).take(NAMED).map(|version| version.layer.place()).collect()
    }

    /// Lets the layers that have lost their text be set aside after all, if they may be keeping a policy out. Returns
    /// whether there were any.
    pub fn give_up_lost_texts(&mut self) -> bool {
        let is_policy_waiting = !self.changed_essentials().is_empty();
        let lost = self.rows.values_mut().filter(|row| is_policy_waiting && row.has_lost_its_text());
        lost.map(|row| replace(&mut row.is_expendable, true)).filter(|was_expendable| !was_expendable).count()
            > 0
    }

    /// Takes in that the app runs well on these versions.
    pub fn accept(&mut self, set: &Attempt) {
        // Once one suspect of a refused change has been edited and accepted, the others get their turn.
        let mut suspects: BTreeMap<Digest, usize> = BTreeMap::new();
        for (change, _) in self.refusals().filter_map(|refusal| refusal.rejection?.change) {
            *suspects.entry(change).or_default() += 1;
        }
        let is_cleared = |(change, all): (Digest, usize)| suspects.get(&change) < Some(&all);
        for id in set.versions.keys() {
            self.rows.entry(id.clone()).or_default();
        }
        self.rows.retain(|id, row| {
            if set.versions.get(id).is_some_and(|version| !row.has_accepted(version)) {
                row.rejections = 0;
            }
            (row.accepted, row.is_blamed) = (set.versions.get(id).map(Accepted::from), false);
            row.refusal.take_if(|refusal| {
                refusal.rejection.and_then(|rejection| rejection.change).is_some_and(is_cleared)
            });
            row.refusal
                .iter_mut()
                .flat_map(|refusal| &mut refusal.rejection)
                .for_each(|rejection| rejection.is_unproven = false);
            row.role != Role::Deleted || row.accepted.is_some()
        });
    }

    /// Takes in that the app has refused `set`, and sets aside each layer that changed in it. `cause` is given their number.
    pub(super) fn reject(&mut self, set: &Attempt, cause: impl Fn(usize) -> Problem) {
        self.rows.values_mut().for_each(Row::go_back);
        let is_suspect = |row: &Row, version: &Version| {
            row.role == Role::Isolable && !row.is_essential() && !row.has_accepted(version)
        };
        let rows = self.rows.iter_mut().filter_map(|(id, row)| Some((row, set.versions.get(id)?)));
        let suspects = Vec::from_iter(rows.filter(|(row, version)| is_suspect(row, version)));
        let count = suspects.len();
        let rejection = Rejection { is_unproven: true, change: Some((set.digest(), count)) };
        for (row, version) in suspects {
            row.rejections = row.rejections.saturating_add(1);
            row.fail(version, cause(count))
                .into_iter()
                .for_each(|refusal| refusal.rejection = Some(rejection));
        }
    }

    pub fn has_rejected_layers(&self) -> bool {
        self.rows.values().any(|row| row.rejections > 0)
    }

    /// For an app that refuses the files without the suspects too.
    pub fn clear_unproven_suspects(&mut self) {
        for row in self.rows.values_mut() {
            row.refusal.take_if(|refusal| refusal.rejection.is_some_and(|rejection| rejection.is_unproven));
        }
    }

    /// Each refusal of a layer that is set aside, with the `resourceVersion` that runs instead.
    fn set_aside(&self) -> impl Iterator<Item = (&Refusal, Option<&str>)> {
        self.rows.values().filter(|row| !row.is_essential()).filter_map(|row| {
            Some((row.refusal.as_ref()?, row.passed.as_ref().map(|kept| kept.layer.object.version.as_str())))
        })
    }

    /// A warning for each layer that is set aside.
    pub fn problems(&self) -> impl Iterator<Item = impl FnOnce() -> Problem> {
        self.set_aside().map(|(refusal, kept)| move || refusal.problem(kept))
    }

    pub fn refused(&self) -> impl Iterator<Item = RefusedLayer> {
        self.set_aside().map(|(refusal, kept)| refusal.status(kept))
    }

    /// Adds to `problem`, which holds all files, the layers that have changed since the app last accepted any.
    pub fn blame(&mut self, mut problem: Problem) -> Hold {
        let has_history = self.rows.values().any(|row| row.accepted.is_some());
        let has_changed =
            |row: &Row| row.unaccepted().is_some() && (row.is_essential() || row.refusal.is_none());
        let mut changed = Vec::from_iter(self.rows.values_mut().filter(|row| has_changed(row)));
        // What changes behind a refused layer is not the cause, and a new pod cannot tell which of many layers is.
        let is_known = problem.reason == Reason::Rejected && (has_history || changed.len() == 1);
        if is_known && !changed.iter().any(|row| row.is_blamed) {
            changed.iter_mut().for_each(|row| row.is_blamed = true);
        }
        changed.sort_by_key(|row| !row.is_blamed);
        let status = |row: &&mut Row| {
            Some(RefusedLayer {
                layer: (&row.latest.as_ref()?.layer).into(),
                running_version: row
                    .accepted
                    .as_ref()
                    .map(|accepted| accepted.status.resource_version.clone()),
                reason: problem.reason,
                at_fault: is_known && row.is_blamed,
            })
        };
        let refused: Vec<RefusedLayer> = changed.iter().filter_map(status).take(LISTED).collect();

        let deleted = self
            .rows
            .iter()
            .filter(|(_, row)| row.role == Role::Deleted)
            .map(|(id, _)| format!("{id} (gone)"));
        let mut names = refused.iter().map(ToString::to_string).chain(deleted);
        let mut named = Vec::from_iter(names.by_ref().take(NAMED));
        named.extend(names.next().map(|_| "more".to_owned()));
        if has_history && !named.is_empty() {
            problem.message += &format!("; changed since the last accepted files: {}", named.join(", "));
        }
        let at_fault = refused.iter().filter(|refused| refused.at_fault).take(NAMED);
        problem.places =
            at_fault.map(|refused| Place::of(&refused.layer.id).weight(refused.layer.weight)).collect();
        Hold { problem, refused }
    }
}

/// Why all files stay as they are, where the checker or the app is the reason.
#[derive(Debug)]
pub(crate) struct Hold {
    pub problem: Problem,
    pub refused: Vec<RefusedLayer>,
}

/// The role of each of `layers`. What an essential layer requires is essential too.
fn roles(layers: &[Layer], request: Request) -> Vec<Role> {
    let role = |layer: &Layer| request.isolable(&layer.object).map_or(Role::Essential, |_| Role::Isolable);
    let mut roles: Vec<Role> = layers.iter().map(role).collect();
    let by_name: BTreeSet<(&str, usize)> =
        layers.iter().map(|layer| layer.id().name.as_str()).zip(0..).collect();
    let mut pending = Vec::from_iter((0..layers.len()).filter(|index| roles[*index] == Role::Essential));
    while let Some(index) = pending.pop() {
        for required in &layers[index].require {
            for &(_, other) in by_name.range((&*required.name, 0)..=(&*required.name, usize::MAX)) {
                if roles[other] == Role::Isolable && required.names(layers[other].id()) {
                    roles[other] = Role::Essential;
                    pending.push(other);
                }
            }
        }
    }
    roles
}
