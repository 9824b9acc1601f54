//! Takes settings out: for a delete, for a map that is replaced whole, and for a key that changes shape.

use std::collections::{HashMap, HashSet};

use laminate_model::{Problem, Reason, Weight};

use super::writes::{Role, Write};
use super::{Merge, NameId, SlotId, WRITE, WriteId};
use crate::budget::Cost;

#[derive(Clone, Copy)]
pub(super) struct Removal<'a> {
    by: WriteId<'a>,
    /// The weight of the layer whose `replace` option asks for this. A stronger policy's settings are not removed.
    asked_at: Option<Weight>,
    /// Whether only the key is needed, for another shape. This round's settings under it are then applied again.
    evicts: bool,
}

impl<'a> Removal<'a> {
    pub(super) fn whole(by: WriteId<'a>) -> Self {
        Self { by, asked_at: None, evicts: false }
    }

    pub(super) fn evicting(by: WriteId<'a>) -> Self {
        Self { evicts: true, ..Self::whole(by) }
    }
}

impl<'a> Merge<'a> {
    /// Applies this round's deletes and replacements, before any of its values.
    pub(super) fn apply_removals(&mut self) {
        let removals = std::mem::take(&mut self.round.removals);
        if removals.is_empty() {
            return;
        }
        let setters = self.round.start.until(self.writes.next_id()).map(|id| &self.writes[id]);
        let setters = setters.filter(|write| write.is_setting());
        self.round.sets = setters.map(|write| (write.name, write.node.layer)).collect();

        // Many layers may remove one map. Each visits only the members that the earlier ones did not remove.
        let mut standing = HashMap::new();
        let budget = self.context.budget;
        for &(by, asked_at) in removals.iter().take_while(|_| !budget.is_spent()) {
            let name = self.writes[by].name;
            let members = standing.entry((name, asked_at)).or_insert_with(|| self.written_inside(name));
            self.remove(Removal { by, asked_at, evicts: false }, members);
        }
        for (by, asked_at) in removals {
            if !self.is_protected(by, Removal { by, asked_at, evicts: false }) {
                self.names[self.writes[by].name].cleared = self.round.start;
            }
        }
    }

    /// Every write inside a map of this name, innermost first. A setting of this round is listed only once.
    fn written_inside(&self, name: NameId<'a>) -> Vec<WriteId<'a>> {
        let maps = self.chain(self.names[name].map_writes).take_while(|map| *map >= self.names[name].cleared);
        let mut seen = HashSet::new();
        maps.flat_map(|map| map.until(self.writes[map].end).rev().filter(move |id| *id != map))
            .inspect(|_| self.context.budget.spend(Cost::new(8, 15)))
            .filter(|id| {
                *id < self.round.start || self.writes[*id].is_setting() && seen.insert(self.writes[*id].name)
            })
            .collect()
    }

    /// Removes `members`, under any spelling. Those that the removing layer sets itself stay in `members`.
    fn remove(&mut self, removal: Removal<'a>, members: &mut Vec<WriteId<'a>>) {
        let Write { name, role, parent, .. } = self.writes[removal.by];
        if role == Role::Delete && parent.is_none() {
            // Helm prints `null` for a value that was never set, so this is often an accident.
            let message = "the whole file is one null, which deletes every setting of the weaker layers";
            let warning = Problem::warning(Reason::ShapeChanged, message, "to add nothing, write `{}`");
            self.report(warning, removal.by, &[removal.by]);
        }
        let layer = self.layer(removal.by);
        self.context.budget.steps(10 * members.len());
        members.retain(|&member| {
            let stands =
                member >= self.round.start && self.round.sets.contains(&(self.writes[member].name, layer));
            if !stands && !self.is_spent() {
                self.remove_written(member, removal);
            }
            stands
        });
        let values = self.names[name].values.filter(|_| role == Role::Delete);
        for slot in self.spellings(self.names[name].maps).chain(self.spellings(values)).collect::<Vec<_>>() {
            if role == Role::Delete {
                self.remove_slot(slot, removal);
            } else {
                self.remove_members(slot, removal);
            }
        }
    }

    /// Removes the setting that `member` wrote. A map goes only once it is empty.
    fn remove_written(&mut self, member: WriteId<'a>, removal: Removal<'a>) {
        let Write { name, role, .. } = self.writes[member];
        if member >= self.round.start {
            if !self.is_protected(member, removal) {
                self.claim_removal(member, removal);
            }
        } else if role != Role::Delete {
            let first = if role == Role::Map { self.names[name].maps } else { self.names[name].values };
            for slot in self.spellings(first).collect::<Vec<_>>() {
                if role != Role::Map || self.children(slot).is_empty() {
                    self.remove_slot(slot, removal);
                }
            }
        }
    }

    /// Removes a slot with all that is in it, but for what is protected.
    pub(super) fn remove_slot(&mut self, slot: SlotId<'a>, removal: Removal<'a>) {
        self.context.budget.steps(6);
        if !self.slots[slot].is_live || self.is_spent() {
            return;
        }
        let winner = self.slots[slot].winner;
        let is_setting = self.writes[winner].is_setting();
        if removal.evicts {
            self.evict(slot);
        }
        let is_emptied = self.remove_members(slot, removal);
        if is_emptied && !(is_setting && self.is_protected(winner, removal)) {
            self.drop_slot(slot);
            if is_setting {
                self.check_removal(slot, removal.by, removal.evicts);
                self.claim_removal(winner, removal);
            }
        }
    }

    /// Removes what is in a slot, and says whether that left it empty.
    pub(super) fn remove_members(&mut self, slot: SlotId<'a>, removal: Removal<'a>) -> bool {
        // An item's key may be a weaker layer's, so a list that a policy has added to is protected whole.
        if self.role_of(slot).is_list() && self.is_protected(self.slots[slot].winner, removal) {
            return false;
        }
        let (mut next, mut is_emptied) = (self.slots[slot].last_child, true);
        while let Some(child) = next {
            self.remove_slot(child, removal);
            is_emptied &= !self.slots[child].is_live;
            next = self.slots[child].sibling;
        }
        if is_emptied {
            self.slots[slot].last_child = None;
        }
        is_emptied
    }

    fn is_protected(&self, write: WriteId<'a>, removal: Removal<'a>) -> bool {
        let weight = self.part(write).weight;
        removal.asked_at.is_some_and(|asked_at| weight.is_policy() && weight < asked_at)
    }

    /// Queues this round's writes to `slot`, to be applied again once it is gone.
    fn evict(&mut self, slot: SlotId<'a>) {
        let claims =
            self.chain(self.names[self.name_of(slot)].claims).take_while(|id| *id >= self.round.start);
        let applied = claims.filter(|id| *id < self.round.cursor);
        let again: Vec<_> = applied.flat_map(|id| id.until(self.writes[id].end)).collect();
        self.context.budget.steps(30 * again.len());
        self.round.evicted.extend(again);
    }

    /// Records who removed the setting that `removed` wrote, for conflicts and for provenance.
    fn claim_removal(&mut self, removed: WriteId<'a>, removal: Removal<'a>) {
        let write = self.writes[removed];
        let latest = self.names[write.name].claims.filter(|id| *id >= self.round.start);
        // Record nothing if the removing layer sets it again, or if this round has a record of it already.
        let is_said = self.round.sets.contains(&(write.name, self.layer(removal.by)))
            || latest.is_some_and(|id| {
                removal.evicts
                    || self.writes[removal.by].name == write.name
                    || self.writes[id].role.is_removal()
            });
        if !is_said && !self.is_appended_item(removed) {
            self.context.budget.spend(WRITE);
            let end = self.writes.next_id();
            let id = self.writes.push(Write { role: Role::RemovedBy(removal.by), end, slot: None, ..write });
            self.link(id);
        }
    }
}
