//! Puts a weight's values in: where the setting already is, or else under its author's keys.

use laminate_model::{Problem, Reason, limit};

use super::conflict::Conflict;
use super::remove::Removal;
use super::slots::Slot;
use super::writes::{Role, Segment, Write};
use super::{Merge, SlotId, WriteId};
use crate::tree::{FlatKeys, Style, Value};

impl<'a> Merge<'a> {
    /// Applies this round's writes, which stop at `end`.
    pub(super) fn apply_values(&mut self, end: WriteId<'a>) {
        for id in self.round.start.until(end) {
            self.round.cursor = id;
            self.keep_order(id);
            self.apply(id);
        }
        self.round.cursor = end;
        while let Some(id) = self.round.evicted.pop_first() {
            self.apply(id);
        }
    }

    fn apply(&mut self, id: WriteId<'a>) {
        let Write { node, role, name, is_whole, .. } = self.writes[id];
        self.step();
        match role {
            _ if self.is_spent() => {}
            Role::Value => self.set(id),
            // A map gets its slot only when a member needs it, so a map that holds only deletes adds no key.
            Role::Map if !node.children().is_empty() && !is_whole => {
                self.writes[id].slot = self.matching_map(id)
            }
            Role::Map | Role::Keyed | Role::Appended => _ = self.container(id),
            Role::Bare if self.names[name].values.is_none() && self.matching_map(id).is_none() => {
                _ = self.open(id)
            }
            Role::Bare | Role::Delete | Role::RemovedBy(_) => {}
        }
    }

    pub(super) fn is_prepended(&self, id: WriteId<'a>) -> bool {
        self.writes[id].item.is_some_and(|item| item.is_prepended)
    }

    fn set(&mut self, id: WriteId<'a>) {
        let Some(first) = self.names[self.writes[id].name].values else {
            self.open(id);
            return;
        };
        let Slot { creator, winner, parent, .. } = self.slots[first];
        if self.is_appended_item(id) {
            // The layer that created the list may repeat an item. Stronger layers add only new items.
            if self.writes[id].parent == Some(self.slots[parent].creator) {
                self.add_slot(id, parent, None);
            } else if self.is_prepended(id) && creator < self.round.start {
                self.spellings(Some(first))
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|slot| self.drop_slot(slot));
                self.add_slot(id, parent, None);
            }
        } else if winner < self.round.start || self.writes[winner].role == Role::Bare {
            self.warn_of_dropped_items(id, winner);
            if !self.writes[id].node.same_value(self.writes[winner].node) {
                self.refuse_stray_text([id, winner]);
            }
            let mut next = Some(first);
            while let Some(slot) = next {
                self.step();
                next = self.slots[slot].next_spelling;
                self.remove_members(slot, Removal::whole(id));
                self.slots[slot].winner = id;
            }
            if self.lacks_written_spelling(id) {
                self.open(id);
            }
        } else if self.layer(creator) == self.layer(id) {
            // A layer that spells a setting twice keeps both.
            self.open(id);
        }
    }

    /// The slot that the members of a map or list go in, made if need be.
    fn container(&mut self, id: WriteId<'a>) -> Option<SlotId<'a>> {
        let Write { role, slot, .. } = self.writes[id];
        if slot.is_some_and(|slot| self.slots[slot].is_live) {
            return slot;
        }
        let existing = if role == Role::Map {
            self.matching_map(id).or_else(|| self.fill_bare_key(id))
        } else {
            self.matching_list(id)
        };
        self.writes[id].slot = existing.or_else(|| self.open(id));
        self.writes[id].slot
    }

    /// The map with exactly the key of `id`, or else that map as another layer spells it.
    fn matching_map(&self, id: WriteId<'a>) -> Option<SlotId<'a>> {
        let first = self.names[self.writes[id].name].maps?;
        let same_key = self.slot_at_written_key(id).filter(|slot| self.role_of(*slot) == Role::Map);
        if self.round.guards_spelling && self.writes[id].role == Role::Map {
            return self.map_for_policy(id, same_key);
        }
        same_key.or_else(|| (self.layer(self.slots[first].creator) != self.layer(id)).then_some(first))
    }

    pub(super) fn slot_at_written_key(&self, id: WriteId<'a>) -> Option<SlotId<'a>> {
        let parent =
            self.writes[id].parent.map_or(Some(Slot::ABOVE_ROOT), |parent| self.writes[parent].slot)?;
        self.slot_at(parent, self.writes[id].name)
    }

    /// Replaces a `key:` that has no value by the map `id`, in the same place.
    fn fill_bare_key(&mut self, id: WriteId<'a>) -> Option<SlotId<'a>> {
        let is_bare = |slot: &SlotId<'a>| self.role_of(*slot) == Role::Bare && !self.round.only_existing;
        let bare = self.names[self.writes[id].name].values.filter(is_bare)?;
        self.drop_slot(bare);
        Some(self.add_slot(id, self.slots[bare].parent, Some(bare)))
    }

    /// Items have names of their own, so a list that is merged can stand under one spelling only.
    fn matching_list(&mut self, id: WriteId<'a>) -> Option<SlotId<'a>> {
        let first = self.names[self.writes[id].name].values?;
        let list = self.slot_at_written_key(id).filter(|slot| self.role_of(*slot).is_list()).unwrap_or(first);
        for other in self.spellings(Some(first)).filter(|slot| *slot != list).collect::<Vec<_>>() {
            self.remove_slot(other, Removal::whole(id));
        }
        if self.role_of(list) != self.writes[id].role {
            self.remove_members(list, Removal::whole(id));
            self.slots[list].creator = id;
        }
        self.slots[list].winner = id;
        Some(list)
    }

    /// Makes a slot for `id`: where its setting once stood, or under its author's key. `None` if it is not to have one.
    fn open(&mut self, id: WriteId<'a>) -> Option<SlotId<'a>> {
        if let Some(slot) = self.restore(id) {
            return Some(slot);
        }
        let Write { role, name, parent: written_in, .. } = self.writes[id];
        let parent = written_in.map_or(Some(Slot::ABOVE_ROOT), |map| self.container(map))?;
        let occupant = self.slot_at(parent, name);
        if self.round.only_existing {
            let is_new_ground = self.slots[parent].creator >= self.round.start;
            let has_key = occupant.is_some_and(|occupant| self.role_of(occupant) != Role::Bare);
            if !written_in.is_some_and(|map| {
                self.writes[map].is_whole || self.writes[map].role.is_list() || is_new_ground || has_key
            }) {
                return None;
            }
        }
        let Some(occupant) = occupant else { return self.open_new(id, parent) };
        if (role == Role::Map) == (self.role_of(occupant) == Role::Map) || role == Role::Bare {
            return Some(occupant);
        }
        // One layer has a value under this key, and another has a map.
        let Slot { creator, winner, .. } = self.slots[occupant];
        if creator < self.round.start {
            if !self.writes[winner].node.is_placeholder() || self.slots[occupant].last_child.is_some() {
                self.report_replacement(id, winner);
            }
            self.remove_slot(occupant, Removal::evicting(id));
            Some(self.add_slot(id, parent, Some(occupant)))
        } else if role == Role::Map {
            // Within one weight the map always stays, so that the layers' order decides nothing.
            self.remove_slot(occupant, Removal::whole(winner));
            let map = self.add_slot(id, parent, Some(occupant));
            if self.writes[winner].role != Role::Bare {
                self.conflicts.push(Conflict::over_key(winner, id, map));
            }
            Some(map)
        } else {
            self.conflicts.push(Conflict::over_key(id, winner, occupant));
            None
        }
    }

    fn open_new(&mut self, id: WriteId<'a>, parent: SlotId<'a>) -> Option<SlotId<'a>> {
        if usize::from(self.slots[parent].depth) > limit::DEPTH {
            let message =
                format!("the merged file would be nested past the limit of {} levels", limit::DEPTH);
            self.report(Problem::error(Reason::Limit, message, "flatten it"), id, &[id]);
            return None;
        }
        if let Some(map) = self.map_beside_dotted_key(id, parent) {
            let message = "this new dotted key is written beside the map that it begins with, \
                           where an app that reads only nested keys will miss it";
            self.report(
                Problem::warning(Reason::DottedKey, message, "write it nested"),
                id,
                &[id, self.slots[map].creator],
            );
        }
        Some(self.add_slot(id, parent, None))
    }

    /// Another layer's map in `parent` whose key is the beginning of the dotted key of `id`.
    fn map_beside_dotted_key(&self, id: WriteId<'a>, parent: SlotId<'a>) -> Option<SlotId<'a>> {
        let write = &self.writes[id];
        let (dialect, is_key) = (self.context.dialect, self.joins_dots && write.item.is_none());
        let key = (is_key && write.node.key.name.contains('.')).then(|| dialect.key(write.node))?;
        let (prefix, _) = key.rsplit_once('.').filter(|_| dialect.flat_keys != FlatKeys::WithDots)?;
        let mut name = self.writes[write.parent?].name;
        for (index, text) in prefix.split(dialect.separators(true)).enumerate() {
            self.context.budget.steps(5 + Segment::steps(index));
            name = *self.name_index.get(&(name, Segment { text, is_item: false }))?;
            let is_others_map = |slot: &SlotId<'a>| {
                self.role_of(*slot) == Role::Map && self.layer(self.slots[*slot].creator) != self.layer(id)
            };
            if let Some(map) = self.slot_at(parent, name).filter(is_others_map) {
                return Some(map);
            }
        }
        None
    }

    /// `level:warn` and `port=1` are valid YAML: a file of one string. Such a file is never meant to replace another, or
    /// to be replaced. Returns whether one of `writes` is such a file.
    fn refuse_stray_text(&mut self, writes: [WriteId<'a>; 2]) -> bool {
        let is_stray_text = |id: &WriteId<'a>| {
            let Write { node, parent, .. } = self.writes[*id];
            parent.is_none() && node.style == Style::Plain && matches!(node.value, Value::Text(_))
        };
        let Some(text) = writes.into_iter().find(is_stray_text) else { return false };
        let message =
            "the whole file reads as one unquoted string, so it cannot be merged with another layer's";
        let remedy = "put an ordinary space after each colon, declare the file's `format` if it is no YAML, or quote the string";
        self.report(Problem::error(Reason::Ambiguous, message, remedy), text, &[text]);
        true
    }

    fn report_replacement(&mut self, stronger: WriteId<'a>, weaker: WriteId<'a>) {
        if self.refuse_stray_text([stronger, weaker]) {
            return;
        }
        let message = match self.writes[stronger].role {
            Role::Map => "a map replaces the value that a weaker layer has at the same key",
            _ => "a value replaces the whole map that a weaker layer has at the same key",
        };
        let remedy = "to keep both, write the map's settings as dotted keys";
        self.report(Problem::warning(Reason::ShapeChanged, message, remedy), stronger, &[stronger, weaker]);
    }
}
