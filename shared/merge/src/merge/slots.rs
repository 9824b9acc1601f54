//! The result as it grows: a tree of slots, each found by its name or by its place.

use std::iter::successors;

use super::table::Id;
use super::writes::{Role, Write};
use super::{Merge, NameId, SLOT, SlotId, WriteId};

/// One written key of the result, or one item of a list that is merged.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a> {
    /// The write that gave it its spelling and its comments.
    pub spelling: WriteId<'a>,
    /// The write that decided its shape: a map, or a value.
    pub creator: WriteId<'a>,
    /// The write whose value it has.
    pub winner: WriteId<'a>,
    pub parent: SlotId<'a>,
    /// Its rank among its siblings: its own id, or that of the slot whose place it took.
    pub order: SlotId<'a>,
    pub last_child: Option<SlotId<'a>>,
    pub sibling: Option<SlotId<'a>>,
    /// Another slot of its name and kind, spelt differently.
    pub next_spelling: Option<SlotId<'a>>,
    pub depth: u8,
    pub is_live: bool,
}

impl<'a> Slot<'a> {
    /// The slot that the root is in, so that the root can be replaced like any other.
    pub(super) const ABOVE_ROOT: SlotId<'a> = Id::FIRST;

    pub(super) fn above_root() -> Self {
        Self::new(Id::FIRST, Self::ABOVE_ROOT, Self::ABOVE_ROOT, 0)
    }

    fn new(write: WriteId<'a>, parent: SlotId<'a>, order: SlotId<'a>, depth: u8) -> Self {
        let (spelling, creator, winner) = (write, write, write);
        Self {
            spelling,
            creator,
            winner,
            parent,
            order,
            last_child: None,
            sibling: None,
            next_spelling: None,
            depth,
            is_live: true,
        }
    }
}

impl<'a> Merge<'a> {
    /// Adds a slot for `write` at the end of `parent`, or in the place and spelling of `successor_of`.
    pub(super) fn add_slot(
        &mut self,
        write: WriteId<'a>,
        parent: SlotId<'a>,
        successor_of: Option<SlotId<'a>>,
    ) -> SlotId<'a> {
        self.context.budget.spend(SLOT);
        let id = self.slots.next_id();
        let mut slot = Slot::new(write, parent, id, self.slots[parent].depth.saturating_add(1));
        if let Some(old) = successor_of {
            (slot.spelling, slot.order) = (self.slots[old].spelling, self.slots[old].order);
        }
        slot.sibling = self.slots[parent].last_child.replace(id);
        self.slots.push(slot);
        self.index_slot(id);
        id
    }

    /// The first slot of a name stays at the head of its chain.
    fn index_slot(&mut self, id: SlotId<'a>) {
        match *self.chain_head(id) {
            None => *self.chain_head(id) = Some(id),
            Some(first) => {
                self.slots[id].next_spelling = self.slots[first].next_spelling.replace(id);
                self.other_spellings.insert((self.slots[id].parent, self.name_of(id)), id);
            }
        }
    }

    pub(super) fn reindex_slots(&mut self) {
        self.other_spellings.clear();
        for id in self.slots.ids().skip(1) {
            self.slots[id].next_spelling = None;
            if self.slots[id].is_live {
                self.index_slot(id);
            }
        }
    }

    /// Takes a slot out of the result. The head of a chain is always live.
    pub(super) fn drop_slot(&mut self, id: SlotId<'a>) {
        self.slots[id].is_live = false;
        let head = *self.chain_head(id);
        let first_live = self.spellings(head).next();
        *self.chain_head(id) = first_live;
        if self.role_of(id) != Role::Map {
            let name = self.name_of(id);
            let first = self.names[name].former.map_or(id, |(first, _)| first);
            self.names[name].former = Some((first, self.round.start));
        }
    }

    /// Puts a setting that a weaker layer removed back under its first spelling, if that key is free.
    ///
    /// Otherwise a layer could respell a policy's setting by deleting it, and so hide it from the app.
    pub(super) fn restore(&mut self, write: WriteId<'a>) -> Option<SlotId<'a>> {
        let Write { name, role, item, .. } = self.writes[write];
        let (former, removed_in) = self.names[name].former?;
        let is_absent = self.names[name].values.is_none() && removed_in < self.round.start;
        if !is_absent || role == Role::Map || item.is_some() || self.round.only_existing {
            return None;
        }
        let parent = self.restore_map(self.slots[former].parent)?;
        self.slot_at(parent, name).is_none().then(|| self.add_slot(write, parent, Some(former)))
    }

    /// The live map at the key of `map`, made anew if need be.
    fn restore_map(&mut self, map: SlotId<'a>) -> Option<SlotId<'a>> {
        let Slot { creator, parent, is_live, .. } = self.slots[map];
        self.context.budget.steps(10);
        if is_live {
            return Some(map);
        } else if self.writes[creator].item.is_some() {
            return None;
        }
        let parent = self.restore_map(parent)?;
        match self.slot_at(parent, self.name_of(map)) {
            Some(other) => (self.role_of(other) == Role::Map).then_some(other),
            None => Some(self.add_slot(creator, parent, Some(map))),
        }
    }

    fn chain_head(&mut self, id: SlotId<'a>) -> &mut Option<SlotId<'a>> {
        let (is_map, name) = (self.role_of(id) == Role::Map, self.name_of(id));
        if is_map { &mut self.names[name].maps } else { &mut self.names[name].values }
    }

    pub(super) fn name_of(&self, id: SlotId<'a>) -> NameId<'a> {
        self.writes[self.slots[id].winner].name
    }

    pub(super) fn role_of(&self, id: SlotId<'a>) -> Role<'a> {
        self.writes[self.slots[id].winner].role
    }

    /// The slot of `name` that is a direct child of `parent`.
    pub(super) fn slot_at(&self, parent: SlotId<'a>, name: NameId<'a>) -> Option<SlotId<'a>> {
        let fits = |id: &SlotId<'a>| self.slots[*id].is_live && self.slots[*id].parent == parent;
        let heads = [self.names[name].values, self.names[name].maps];
        heads
            .into_iter()
            .flatten()
            .find(fits)
            .or_else(|| self.other_spellings.get(&(parent, name)).copied().filter(fits))
    }

    /// The live slots of the chain that begins with `first`.
    pub(super) fn spellings(&self, first: Option<SlotId<'a>>) -> impl Iterator<Item = SlotId<'a>> {
        successors(first, |id| self.slots[*id].next_spelling)
            .inspect(|_| self.step())
            .filter(|id| self.slots[*id].is_live)
    }

    /// The live slots in `parent`, in the order that they are written.
    pub(super) fn children(&self, parent: SlotId<'a>) -> Vec<SlotId<'a>> {
        let all =
            successors(self.slots[parent].last_child, |id| self.slots[*id].sibling).inspect(|_| self.step());
        let mut children: Vec<_> = all.filter(|id| self.slots[*id].is_live).collect();
        children.sort_unstable_by_key(|id| self.slots[*id].order);
        if children.iter().any(|id| self.is_prepended(self.slots[*id].creator)) {
            // The strongest weight that prepends comes first.
            let weight = |write: WriteId<'a>| self.is_prepended(write).then(|| self.weight(write));
            children.sort_by_key(|id| {
                weight(self.slots[*id].creator).map_or((true, None), |weight| (false, Some(weight)))
            });
        }
        children
    }
}
