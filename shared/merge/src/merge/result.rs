//! Reads the merged tree out of the slots.

use laminate_model::Position;

use super::slots::Slot;
use super::writes::Role;
use super::{Merge, SlotId};
use crate::tree::{Key, Line, Node, Notes, Style, Value};

/// A string in every format.
const MASK: &str = "\"<hidden>\"";

impl<'a> Merge<'a> {
    /// The merged document. With `masked`, it holds no value or comment from a Secret.
    pub(crate) fn tree(&self, masked: bool) -> Node<'a> {
        let nothing = || Node::new(Value::Map(&[]), 0, Position::new(1, 1));
        self.root().map_or_else(nothing, |root| self.build(root, masked).0)
    }

    pub(super) fn root(&self) -> Option<SlotId<'a>> {
        self.children(Slot::ABOVE_ROOT).pop()
    }

    /// The node of a slot, and whether that is still all that its layer wrote there.
    pub(super) fn build(&self, id: SlotId<'a>, masked: bool) -> (Node<'a>, bool) {
        let slot = &self.slots[id];
        let spelling = self.writes[slot.spelling].node;
        let (mut node, mut is_untouched) = match self.role_of(id) {
            Role::Map | Role::Keyed | Role::Appended => self.build_members(id, masked),
            _ if masked && self.is_secret(id) => {
                let hidden =
                    Node::new(Value::Text(MASK.trim_matches('"')), spelling.layer, spelling.position);
                (Node { written: MASK, style: Style::Quoted, ..hidden }, false)
            }
            _ => (*self.writes[slot.winner].node, slot.winner == slot.spelling),
        };
        (node.key, node.notes) = (self.shown_key(id, masked), spelling.notes);
        let (arena, speller) = (self.context.arena, self.key_of(id));
        let is_secret = |write| masked && self.part(write).layer.kind.is_secret();
        if speller != slot.spelling && self.context.dialect.is_line_based {
            // Where the sign and the comment are on the key's line, they too can change how it is read.
            let Notes { separator, after, .. } = *self.writes[speller].node.notes;
            let keeps_comment =
                self.context.dialect.winner_spells && !self.weight(slot.spelling).is_weighted();
            let after = if keeps_comment {
                spelling.notes.after
            } else if is_secret(speller) {
                ""
            } else {
                after
            };
            self.context.budget.bytes(size_of::<Notes<'_>>());
            node.notes = arena.alloc(Notes { separator, after, ..*spelling.notes });
        }
        if is_secret(slot.spelling) {
            let line = spelling.rank().map(|rank| &*arena.alloc(Line { rank, ..Line::default() }));
            node.notes = arena.alloc(Notes { line, ..*Notes::NONE });
        }
        is_untouched &= speller == slot.spelling && !is_secret(slot.spelling);
        (node, is_untouched)
    }

    pub(super) fn shown_key(&self, id: SlotId<'a>, masked: bool) -> Key<'a> {
        let winner = self.slots[id].winner;
        if masked && self.has_secret_key(winner) {
            let name = self.context.arena.alloc_str(&self.writes[winner].node.hidden_key());
            return Key { name, written: name };
        }
        let (written, spelt) =
            (self.writes[self.key_of(id)].node.key, self.writes[self.slots[id].spelling].node.key);
        if self.context.dialect.joins_dots || self.context.dialect.winner_spells {
            written
        } else {
            Key { written: written.written, ..spelt }
        }
    }

    fn build_members(&self, id: SlotId<'a>, masked: bool) -> (Node<'a>, bool) {
        let slot = &self.slots[id];
        let (original, children) = (self.writes[slot.creator].node, self.children(id));
        let is_own = |(child, written): (&SlotId<'a>, &Node<'a>)| {
            std::ptr::eq(self.writes[self.slots[*child].spelling].node, written)
        };
        let mut is_untouched = slot.creator == slot.spelling
            && !(masked && self.part(slot.creator).layer.kind.is_secret())
            && children.len() == original.children().len()
            && children.iter().zip(original.children()).all(is_own);
        let mut members = Vec::with_capacity(children.len());
        for child in children {
            let (member, is_as_written) = self.build(child, masked);
            is_untouched &= is_as_written;
            // The items of a merged list are numbered anew.
            members.push(if original.is_map() { member } else { Node { key: Key::default(), ..member } });
        }
        if is_untouched {
            return (*original, true);
        }
        let members = self.context.arena.alloc_slice_copy(&members);
        let value = if original.is_map() { Value::Map(members) } else { Value::List(members) };
        (Node { value, written: "", ..*original }, false)
    }

    /// Whether a Secret has a part in the slot's value: as its winner, by agreeing with that, or by adding to it.
    pub(super) fn is_secret(&self, id: SlotId<'a>) -> bool {
        let winner = self.slots[id].winner;
        let is_combined = self.role_of(id) == Role::Appended;
        let claims = self.chain(self.names[self.name_of(id)].claims);
        let contributors =
            claims.take_while(|claim| is_combined || self.part(*claim).weight <= self.part(winner).weight);
        contributors.chain([winner]).any(|claim| self.part(claim).layer.kind.is_secret())
    }
}
