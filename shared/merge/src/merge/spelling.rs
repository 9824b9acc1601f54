//! Keeps a policy's setting where the app looks for it.
//!
//! The weakest layer that has a setting decides whether it is dotted or nested. Left at that, a weighted layer could
//! move a policy's setting out of the app's sight: by spelling it first, or by deleting the base's and spelling it anew.
//! So a policy's setting has the base's spelling if the base has it, and is otherwise never flatter than the policy's own.

use std::collections::HashMap;
use std::iter::successors;

use foldhash::fast::RandomState;
use laminate_model::{Problem, Reason, Weight};

use super::remove::Removal;
use super::slots::Slot;
use super::writes::{Role, Write};
use super::{Merge, NameId, SLOT, SlotId, WriteId};
use crate::budget::Cost;
use crate::tree::{FlatKeys, NESTS};

/// The slots that the base made for each name, removed or not.
pub(super) type OfBase<'a> = HashMap<NameId<'a>, Vec<SlotId<'a>>, RandomState>;

impl<'a> Merge<'a> {
    /// Before a policy's writes, which stop at `end`: brings the base's slots for them back, and drops those that would hide them.
    pub(super) fn reclaim_spellings(&mut self, end: WriteId<'a>) -> OfBase<'a> {
        let mut of_base = OfBase::default();
        if !self.round.guards_spelling {
            return of_base;
        }
        let budget = self.context.budget;
        for slot in
            self.slots.ids().skip(1).take_while(|slot| self.weight(self.slots[*slot].creator) == Weight::Base)
        {
            budget.spend(Cost::new(100, 40));
            of_base.entry(self.writes[self.slots[slot].creator].name).or_default().push(slot);
        }
        for id in self.round.start.until(end).take_while(|_| !budget.is_spent()) {
            if self.is_placed_by_key(id) {
                self.reclaim(id, &of_base);
            }
        }
        budget.release(100 * of_base.len());
        of_base
    }

    fn is_placed_by_key(&self, id: WriteId<'a>) -> bool {
        let write = &self.writes[id];
        write.is_setting() && write.item.is_none() && !matches!(write.role, Role::Bare | Role::Map)
    }

    fn reclaim(&mut self, id: WriteId<'a>, of_base: &OfBase<'a>) {
        let Write { name, role, .. } = self.writes[id];
        if self
            .spellings(self.names[name].values)
            .any(|slot| self.weight(self.slots[slot].winner).is_policy())
        {
            return;
        }
        let way: Vec<_> = successors(Some(id), |id| self.writes[*id].parent).collect();
        let mut restored = Vec::new();
        for write in way.into_iter().rev() {
            for slot in of_base.get(&self.writes[write].name).into_iter().flatten() {
                self.step();
                if self.is_map(self.slots[*slot].creator) == (write != id) {
                    restored.extend(self.revive(*slot).filter(|_| write == id));
                }
            }
        }
        self.round.reclaimed.extend(restored.first().map(|_| id));
        let hides = |merge: &Self, slot: SlotId<'a>| {
            merge.is_weighted(slot)
                && if restored.is_empty() {
                    !merge.keeps_nesting(id, slot)
                } else {
                    !restored.contains(&slot)
                }
        };
        let hiding: Vec<_> =
            self.spellings(self.names[name].values).filter(|slot| hides(self, *slot)).collect();
        for slot in hiding {
            if role.is_list() {
                let message =
                    "a policy adds to this list, and the weaker layer spells it where the app may not look";
                let problem = Problem::error(
                    Reason::PolicyBypass,
                    message,
                    "nest its keys as the base and the policy do",
                );
                self.report(problem, id, &[self.slots[slot].spelling, id]);
            }
            self.drop_with_empty_maps(slot);
        }
        if self.names[name].former.is_some_and(|(slot, _)| hides(self, slot)) {
            self.names[name].former = None;
        }
    }

    /// The live slot at the key of the base's `slot`, made anew if need be. Only another policy can keep it from that key.
    fn revive(&mut self, slot: SlotId<'a>) -> Option<SlotId<'a>> {
        let Slot { creator, parent, is_live, .. } = self.slots[slot];
        self.context.budget.steps(10);
        if is_live {
            return Some(slot);
        }
        let (name, is_item) = (self.writes[creator].name, self.writes[creator].item.is_some());
        // An item that a layer has removed stays so, and so does all that was in it.
        let parent = if is_item {
            Some(parent).filter(|list| self.slots[*list].is_live)
        } else {
            self.revive(parent)
        }?;
        match self.slot_at(parent, name) {
            Some(other) if self.is_map(self.slots[other].winner) == self.is_map(creator) => {
                return Some(other);
            }
            Some(other) if self.weight(self.slots[other].creator).is_policy() => return None,
            Some(other) => self.remove_slot(other, Removal::evicting(self.round.start)),
            None if is_item => return None,
            None => {}
        }
        Some(self.add_slot(creator, parent, Some(slot)))
    }

    fn drop_with_empty_maps(&mut self, mut slot: SlotId<'a>) {
        loop {
            self.drop_slot(slot);
            slot = self.slots[slot].parent;
            let Slot { spelling, last_child, .. } = self.slots[slot];
            let mut children = successors(last_child, |id| self.slots[*id].sibling).inspect(|_| self.step());
            let has_key = self.writes[spelling].parent.is_some() && self.writes[spelling].item.is_none();
            if !has_key || !self.is_weighted(slot) || children.any(|child| self.slots[child].is_live) {
                return;
            }
        }
    }

    /// Has a policy's keys come out in the policy's order, where a weighted layer has named a later one first.
    /// In a `.env` file or a map of rules, that order is part of what they mean.
    pub(super) fn keep_order(&mut self, id: WriteId<'a>) {
        let Write { parent, item, role, .. } = self.writes[id];
        let Some(parent) = parent
            .filter(|_| self.round.guards_order && item.is_none() && !role.is_removal() && !self.is_spent())
        else {
            return;
        };
        let order_of = |write| self.slot_at_written_key(write).map(|slot| self.slots[slot].order);
        let furthest =
            self.round.placed.get(&parent).and_then(|(before, furthest)| order_of(*before).max(*furthest));
        self.context.budget.spend(Cost::new(
            if self.round.placed.insert(parent, (id, furthest)).is_none() { 40 } else { 0 },
            20,
        ));
        let is_early =
            |slot: &SlotId<'a>| self.is_weighted(*slot) && Some(self.slots[*slot].order) < furthest;
        if let Some(slot) = self
            .slot_at_written_key(id)
            .filter(is_early)
            .filter(|slot| self.is_map(self.slots[*slot].winner) == self.is_map(id))
        {
            // A slot that is in no map, for its place alone.
            self.context.budget.spend(SLOT);
            let order = self.slots.push(Slot { is_live: false, ..self.slots[slot] });
            (self.slots[slot].order, self.slots[slot].spelling) = (order, id);
        }
    }

    /// To .NET a dot is part of a key. So a policy's dotted key is written as it is too, unless a base has the setting.
    pub(super) fn lacks_written_spelling(&self, id: WriteId<'a>) -> bool {
        let is_other = |slot| self.is_weighted(slot) && self.shape_of_slot(slot) != self.shape_of_write(id);
        self.round.guards_spelling
            && self.context.dialect.flat_keys == FlatKeys::WithColons
            && !self.round.reclaimed.contains(&id)
            && self.spellings(self.names[self.writes[id].name].values).all(is_other)
    }

    /// The map that the members of a policy's map `id` go in. `same_key` is the one with exactly its key.
    pub(super) fn map_for_policy(&self, id: WriteId<'a>, same_key: Option<SlotId<'a>>) -> Option<SlotId<'a>> {
        let is_others = |slot: &SlotId<'a>| self.layer(self.slots[*slot].creator) != self.layer(id);
        let others = || self.spellings(self.names[self.writes[id].name].maps).filter(is_others);
        let trusted = same_key.into_iter().chain(others()).find(|slot| !self.is_weighted(*slot));
        trusted.or(same_key).or_else(|| others().find(|slot| self.keeps_nesting(id, *slot)))
    }

    /// Warns of each dotted key of this round that came out nested on a weighted layer's word alone.
    pub(super) fn warn_of_nested_keys(&mut self, end: WriteId<'a>, of_base: &OfBase<'a>) {
        if !self.round.guards_spelling || self.context.dialect.flat_keys == FlatKeys::WithDots {
            return;
        }
        for id in self.round.start.until(end) {
            let name = self.writes[id].name;
            let is_map = |slot: &SlotId<'a>| self.is_map(self.slots[*slot].creator);
            if self.is_spent()
                || !self.is_placed_by_key(id)
                || of_base.get(&name).is_some_and(|slots| !slots.iter().all(is_map))
            {
                continue;
            }
            let write_shape = self.shape_of_write(id);
            // The weighted layer's map that ends where the policy has a dot.
            let nesting = |slot: SlotId<'a>| {
                let mut maps = self.ancestors(slot).skip(1).filter(|map| self.is_weighted(*map));
                maps.find(|map| write_shape.as_bytes().get(self.shape_of_slot(*map).len()) == Some(&b'.'))
            };
            let maps: Option<Vec<_>> = write_shape
                .contains('.')
                .then(|| self.spellings(self.names[name].values).map(nesting).collect())
                .flatten();
            if let Some(map) = maps.and_then(|maps| maps.first().copied()) {
                let message = "this policy's dotted key comes out nested because a weaker layer nests it, and no base has the setting";
                let remedy = "if the app reads it nested, write it so; if it reads the dots as they are, give the policy the merge option `dots: literal`";
                self.report(
                    Problem::warning(Reason::DottedKey, message, remedy),
                    id,
                    &[id, self.slots[map].spelling],
                );
            }
        }
    }

    /// The write whose key a slot is written with. A policy's key replaces a weighted layer's, whose quotes
    /// or sign could make it another key to the app.
    pub(super) fn key_of(&self, id: SlotId<'a>) -> WriteId<'a> {
        let Slot { spelling, winner, .. } = self.slots[id];
        let (write, dialect) = (&self.writes[spelling], self.context.dialect);
        if dialect.winner_spells && !self.is_map(winner) && write.item.is_none() {
            return winner;
        } else if !self.is_weighted(id) || write.parent.is_none() || write.item.is_some() {
            return spelling;
        }
        let name = &self.names[write.name];
        let latest = if self.is_map(winner) { name.map_writes } else { name.claims };
        let separators = dialect.separators(self.joins_dots);
        let is_same_key = |policy: &WriteId<'a>| {
            dialect
                .key(self.writes[*policy].node)
                .split(separators)
                .eq(dialect.key(write.node).split(separators))
        };
        latest
            .filter(|latest| self.weight(*latest).is_policy() && self.writes[*latest].role != Role::Bare)
            .filter(is_same_key)
            .unwrap_or(spelling)
    }

    fn is_weighted(&self, slot: SlotId<'a>) -> bool {
        self.weight(self.slots[slot].spelling).is_weighted()
    }

    fn is_map(&self, id: WriteId<'a>) -> bool {
        self.writes[id].role == Role::Map
    }

    /// Whether `slot`, which has the name of `id`, is nested wherever `id` is.
    fn keeps_nesting(&self, id: WriteId<'a>, slot: SlotId<'a>) -> bool {
        let (ours, other) = (self.shape_of_write(id), self.shape_of_slot(slot));
        ours.chars().zip(other.chars()).all(|(ours, other)| ours != NESTS || other == NESTS)
    }

    fn ancestors(&self, slot: SlotId<'a>) -> impl Iterator<Item = SlotId<'a>> {
        successors(Some(slot), |slot| Some(self.slots[*slot].parent))
            .take_while(|slot| *slot != Slot::ABOVE_ROOT)
    }

    fn shape_of_write(&self, id: WriteId<'a>) -> String {
        self.shape(successors(Some(id), |id| self.writes[*id].parent))
    }

    fn shape_of_slot(&self, slot: SlotId<'a>) -> String {
        self.shape(self.ancestors(slot).map(|slot| self.slots[slot].spelling))
    }

    /// What stands between the segments of a name, from the root down: a dot, or [`NESTS`].
    fn shape(&self, upwards: impl Iterator<Item = WriteId<'a>>) -> String {
        let (dialect, mut shape) = (self.context.dialect, Vec::new());
        for write in upwards.map(|id| &self.writes[id]).filter(|write| write.parent.is_some()) {
            let key = if write.item.is_some() { "".into() } else { dialect.key(write.node) };
            self.context.budget.steps(30 + 3 * key.len());
            shape.extend(
                key.chars().rev().filter(|c| dialect.separators(self.joins_dots).contains(c)).chain([NESTS]),
            );
        }
        shape.into_iter().rev().collect()
    }
}
