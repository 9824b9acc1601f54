//! Keeps a layer that has a scope inside it.
//!
//! A write is inside the scope if a pattern names it or something above it. The maps and merged lists on the way to
//! what a pattern names may be written too. Wherever it writes, such a layer takes nothing of another's away.

use std::iter::successors;

use laminate_model::{Problem, Reason};

use super::writes::{Role, Write};
use super::{Merge, SlotId, WriteId};
use crate::scope::Step;
use crate::tree::{FlatKeys, Value};

impl<'a> Merge<'a> {
    /// Checks the writes of one layer, which are recorded and not yet applied.
    pub(super) fn check_scope(&mut self, root: WriteId<'a>) {
        let Some(allowed) = &self.part(root).scope else { return };
        self.check_way(root, &Vec::from_iter(allowed.settings()));
        let (budget, is_whole_file) = (self.context.budget, allowed.is_whole_file());
        for id in root.until(self.writes[root].end).take_while(|_| !budget.is_spent()) {
            budget.steps(60 + 4 * self.writes[id].node.key.name.len());
            if self.replaces_list(id) {
                let remedy = "have the base declare how this list is merged, and write only your own items";
                self.refuse(id, "a layer with a scope may not replace another layer's list, nor put one in place of its value", remedy);
            } else if !is_whole_file && self.may_be_misread(id) {
                let remedy = "give it a plain key, and a value on one line with no tag";
                self.refuse(
                    id,
                    "some readers take this for another setting, which may be outside the layer's scope",
                    remedy,
                );
            }
        }
    }

    /// `rests` are what is left, below `id`, of the patterns that lead through it.
    fn check_way(&mut self, id: WriteId<'a>, rests: &[&[Step]]) {
        let write = self.writes[id];
        let leads_to =
            |is_item| rests.iter().filter_map(|rest| rest.first()).any(|step| step.is_item == is_item);
        let is_way = match write.role {
            Role::Map => leads_to(false),
            Role::Keyed | Role::Appended => leads_to(true),
            Role::Bare => !self.context.dialect.is_line_based,
            _ => false,
        };
        if rests.iter().any(|rest| rest.is_empty()) || self.is_spent() || self.is_label(id) {
            return;
        } else if rests.is_empty() || !is_way {
            let is_list =
                leads_to(true) && matches!(write.node.value, Value::List(_)) && write.node.tag.is_none();
            let remedy = if is_list {
                "the scope allows only some of its items, so have the base declare how this list is merged"
            } else {
                "remove it, or ask for a wider scope"
            };
            return self.refuse(id, "this is outside the layer's scope", remedy);
        } else if self.joins_dots
            && self.context.dialect.flat_keys == FlatKeys::Unknown
            && write.node.key.name.contains('.')
        {
            return self.refuse(
                id,
                "other layers' settings would go under this dotted key too",
                "write it nested",
            );
        }
        let first = id.until(write.end).nth(1);
        let members =
            successors(first, |member| Some(self.writes[*member].end).filter(|next| *next < write.end));
        for member in members.collect::<Vec<_>>() {
            self.check_way(member, &self.rests_below(member, rests));
        }
    }

    fn rests_below<'s>(&self, id: WriteId<'a>, rests: &[&'s [Step]]) -> Vec<&'s [Step]> {
        let (Write { node, item, .. }, budget) = (self.writes[id], self.context.budget);
        let separators: &[char] = match self.context.dialect.flat_keys {
            _ if item.is_some() => &[],
            FlatKeys::WithColons => &['.', ':'],
            _ => &['.'],
        };
        let name = match item {
            Some(_) if self.is_appended_item(id) => node.scalar().unwrap_or_default(),
            Some(item) => item.label,
            None => node.key_alone(),
        };
        let below = |rest: &&'s [Step]| {
            budget.steps(10 + name.len() / 8);
            // Where dots do not nest, `auth.anonymous` is not in `auth`.
            let is_open = self.joins_dots || rest.last().is_some_and(|last| last.glob.ends_with('*'));
            if !is_open && name.split(separators).nth(rest.len()).is_some() {
                return None;
            }
            name.split(separators).take(rest.len()).try_fold(*rest, |rest, text| {
                let (step, below) = rest.split_first()?;
                (step.is_item == item.is_some() && budget.glob(&step.glob, text, &[])).then_some(below)
            })
        };
        rests.iter().filter_map(below).collect()
    }

    /// Whether it only says which item it is in.
    fn is_label(&self, id: WriteId<'a>) -> bool {
        let Write { node, parent, .. } = self.writes[id];
        let item = parent.and_then(|parent| self.writes[parent].item);
        node.scalar().is_some() && item.is_some_and(|item| item.keys.iter().any(|key| key == node.key.name))
    }

    fn replaces_list(&self, id: WriteId<'a>) -> bool {
        let Write { role, name, .. } = self.writes[id];
        self.names[name].values.is_some_and(|slot| {
            let Write { node: old, role: old_role, .. } = self.writes[self.slots[slot].winner];
            let was_list = matches!(old.value, Value::List(_));
            match role {
                Role::Value => was_list && !self.is_appended_item(id),
                _ => role.is_list() && role != old_role && (was_list || !old.is_placeholder()),
            }
        })
    }

    /// Readers of lines disagree on where a key and a value end. A tag, or a key in another case, can give an item another label.
    fn may_be_misread(&self, id: WriteId<'a>) -> bool {
        let Write { node, parent, .. } = self.writes[id];
        let keys = parent.and_then(|parent| self.writes[parent].item).map_or(&[][..], |item| item.keys);
        node.tag.is_some()
            || keys.iter().any(|key| {
                key != node.key.name
                    && key.chars().flat_map(char::to_uppercase).eq(node
                        .key
                        .name
                        .chars()
                        .flat_map(char::to_uppercase))
            })
            || self.context.dialect.is_line_based && !node.is_plain_line()
    }

    /// Refuses the removal of `slot` if it holds another layer's setting. A placeholder may give way to a map.
    pub(super) fn check_removal(&mut self, slot: SlotId<'a>, by: WriteId<'a>, evicts: bool) {
        let winner = self.slots[slot].winner;
        let is_loss =
            self.layer(winner) != self.layer(by) && !(evicts && self.writes[winner].node.is_placeholder());
        if self.part(by).scope.is_some() && is_loss && self.round.refused_removal.replace(by) != Some(by) {
            self.refuse(
                by,
                "a layer with a scope may not remove what another layer has",
                "leave it as it is",
            );
        }
    }

    fn refuse(&mut self, id: WriteId<'a>, message: &'static str, remedy: &'static str) {
        self.report(Problem::error(Reason::OutOfScope, message, remedy), id, &[id]);
    }
}
