//! Puts a Secret's value into one setting, as a layer of weight 0 would, but inside a list too.
//!
//! Each value has a round to itself, after the layers of that weight and before the policies. The pod names the place, so
//! a weighted layer must not draw the value elsewhere by a key or an item that merely reads like that name.

use std::collections::BTreeSet;

use laminate_model::{Problem, Reason};

use super::slots::Slot;
use super::writes::{Item, Role, field};
use super::{Merge, SlotId};
use crate::budget::{Account, Cost};
use crate::tree::{Node, Value};

/// For each slot.
const STEPS_TO_BUILD: usize = 60;

/// How far the merged tree has a setting.
struct Found<'a> {
    /// The way down from the root, by the index of each member.
    way: Vec<usize>,
    /// What is there.
    node: Node<'a>,
    /// The keys that are still missing below it.
    rest: &'a str,
    /// What a weighted layer has put on the way that the pod may not expect.
    doubt: Option<Problem>,
}

impl<'a> Merge<'a> {
    pub(super) fn put_value(&mut self, value: &'a Node<'a>, setting: &'a str) {
        let (budget, arena) = (self.context.budget, self.context.arena);
        budget.charge_to(Account::Part(value.layer.into()));
        // Each value finds its place in the merged tree, which is built anew for it.
        budget.steps(STEPS_TO_BUILD * self.slots.len());
        let in_use = || arena.allocated_bytes() - arena.chunk_capacity();
        let before = in_use();
        let outcome = self.try_put_value(value, setting);
        budget.bytes(in_use().saturating_sub(before));
        if let Err(problem) = outcome {
            self.report_value(*problem, value);
        }
    }

    fn report_value(&mut self, problem: Problem, value: &Node<'a>) {
        let part = &self.context.parts[usize::from(value.layer)];
        self.problems.push(problem.setting(part.setting.as_deref().unwrap_or_default()).at(part.place(None)));
    }

    /// A policy that gives a whole list takes out the values that were in it.
    pub(super) fn warn_of_lost_values(&mut self, roots: &[&'a Node<'a>]) {
        fn authors(node: &Node<'_>, all: &mut BTreeSet<u16>) {
            all.extend(node.scalar().map(|_| node.layer));
            node.children().iter().for_each(|child| authors(child, all));
        }
        let parts = self.context.parts;
        let values = || roots.iter().filter(|root| parts[usize::from(root.layer)].setting.is_some());
        let has_policy = roots.last().is_some_and(|root| parts[usize::from(root.layer)].weight.is_policy());
        if !has_policy || values().next().is_none() || self.problems.iter().any(Problem::is_error) {
            return;
        }
        let mut kept = BTreeSet::new();
        authors(&self.tree(false), &mut kept);
        for value in values().filter(|value| !kept.contains(&value.layer)) {
            let message =
                "a policy replaces this setting, or the list that it is in, so the value is not in the file";
            let remedy = "remove it from `values`, or have the policy merge that list by a key";
            self.report_value(Problem::warning(Reason::UnusedOption, message, remedy), value);
        }
    }

    fn try_put_value(&mut self, value: &'a Node<'a>, setting: &'a str) -> Result<(), Box<Problem>> {
        let root = self.tree(false);
        let Found { way, node, rest, doubt } =
            match self.find(root, setting.strip_prefix("$[").and(setting.get(1..)).unwrap_or(setting)) {
                Ok(found) if found.rest.is_empty() => found,
                // A later document changes only in what it has.
                _ if self.round.only_existing => return Ok(()),
                found => found?,
            };
        doubt.into_iter().for_each(|doubt| self.report_value(doubt, value));
        let (way, part) = (way.as_slice(), &self.context.parts[usize::from(node.layer)]);
        if !rest.is_empty() {
            let unspeakable = || {
                Problem::error(Reason::Syntax, "the file's format cannot have such a key", "correct `values`")
            };
            let entry = (self.context.new_entry)(rest, way.is_empty(), *value, self.context.arena)
                .ok_or_else(unspeakable)?;
            self.write_at(root, way, Change::Add(entry));
        } else if part.weight == self.context.parts[usize::from(value.layer)].weight
            && node.scalar().is_some_and(|text| Some(text) != value.scalar())
        {
            let message = "these have one weight, and give different values";
            return Err(Problem::error(Reason::Conflict, message, "keep one of them")
                .at(part.place(node.position))
                .into());
        } else {
            self.write_at(root, way, Change::Replace(Node { key: node.key, notes: node.notes, ..*value }));
        }
        self.apply_values(self.writes.next_id());
        Ok(())
    }

    fn find(&self, root: Node<'a>, setting: &'a str) -> Result<Found<'a>, Box<Problem>> {
        let (mut found, mut slot) =
            (Found { way: Vec::new(), node: root, rest: setting, doubt: None }, self.root());
        while !found.rest.is_empty() {
            let Found { node, rest, .. } = found;
            self.context.budget.steps(10 * node.children().len());
            let slots = slot
                .filter(|slot| self.has_members(*slot))
                .map(|slot| self.children(slot))
                .unwrap_or_default();
            let step = match (node.value, rest.strip_prefix('[').and_then(|rest| rest.split_once(']'))) {
                (Value::Map(_), _) => self.entry_for(&mut found, &slots),
                (Value::List(items), Some((wanted, rest))) => {
                    self.item_for(items, &slots, wanted)?.map(|index| (index, rest))
                }
                _ => None,
            };
            let Some((index, rest)) = step else { break };
            let is_list_of_base = !node.is_map() && slot.is_some() && !self.is_teams(&node, slot);
            if is_list_of_base && self.is_teams(&node.children()[index], slots.get(index).copied()) {
                let message = "the value goes into an item that this layer has put in another's list";
                let remedy = "if that is not meant, take the list out of the layer, or give it a scope";
                found.doubt =
                    Some(self.warning(Reason::BadListItem, message, remedy, &node.children()[index]));
            }
            found.way.push(index);
            (found.node, found.rest) = (node.children()[index], rest.strip_prefix('.').unwrap_or(rest));
            slot = slots.get(index).copied();
        }
        if found.rest.contains('[') || !found.rest.is_empty() && !found.node.is_map() {
            let known =
                setting.get(..setting.len() - found.rest.len()).unwrap_or_default().trim_end_matches('.');
            let message = match known {
                "" => "no layer of weight 0 or more has this list item".to_owned(),
                known => format!("no layer of weight 0 or more has this list item; they have only {known}"),
            };
            let remedy = "add the item to the base, or name it as [INDEX] or [KEY=VALUE] in `values`";
            return Err(Problem::error(Reason::BadListItem, message, remedy).into());
        }
        Ok(found)
    }

    /// Whether a layer above weight zero was the first to write `node`.
    fn is_teams(&self, node: &Node<'a>, slot: Option<SlotId<'a>>) -> bool {
        let layer = slot.map_or(node.layer, |slot| self.layer(self.slots[slot].spelling));
        self.context.parts[usize::from(layer)].weight.is_above_zero()
    }

    fn warning(&self, reason: Reason, message: &str, remedy: &str, node: &Node<'a>) -> Problem {
        Problem::warning(reason, message, remedy)
            .at(self.context.parts[usize::from(node.layer)].place(node.position))
    }

    /// The entry of `found` that its rest begins with, and what is left then. The longest key wins, but a weighted layer's
    /// comes last, and counts only if the app takes it for that setting.
    fn entry_for(&self, found: &mut Found<'a>, slots: &[SlotId<'a>]) -> Option<(usize, &'a str)> {
        let (entries, name, is_top) = (found.node.children(), found.rest, found.way.is_empty());
        let rest_after = |entry: &Node<'a>| {
            let rest = name.strip_prefix(entry.key.name).or_else(|| name.strip_prefix(entry.key_alone()))?;
            let goes_on = match (entry.value, rest.strip_prefix('.')) {
                // `[auth.github]` is not in `[auth]`.
                (Value::Map(inner), Some(key)) if self.context.dialect.is_line_based && key.contains('.') => {
                    inner
                        .iter()
                        .any(|member| key.starts_with(member.key.name) && member.key.name.contains('.'))
                }
                (Value::Map(_), key) => key.is_some(),
                (Value::List(_), _) => rest.starts_with(['[', '.']),
                _ => false,
            };
            (rest.is_empty() || goes_on).then_some(rest)
        };
        let is_as_added = |key: &str, entry: &Node<'a>| {
            let name = name.split('[').next().unwrap_or_default();
            (self.context.new_entry)(name, is_top, *entry, self.context.arena)
                .is_some_and(|spelt| spelt.key.name == key)
        };
        let mut fitting: Vec<(bool, usize, &'a str)> = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let Some(rest) = rest_after(entry) else { continue };
            let key = name.strip_suffix(rest).unwrap_or_default();
            let is_one_setting = self.joins_dots && !key.contains('[');
            let is_doubtful = !is_one_setting && self.is_teams(entry, slots.get(index).copied());
            if is_doubtful && key.contains(['.', '[']) && !is_as_added(key, entry) {
                let message =
                    "this layer's key reads like the setting, but is another, and does not get the value";
                found.doubt = Some(self.warning(
                    Reason::DottedKey,
                    message,
                    "if it should, put that key in the base",
                    entry,
                ));
            } else {
                fitting.push((is_doubtful, index, rest));
            }
        }
        let best = fitting.into_iter().min_by_key(|(is_doubtful, _, rest)| (*is_doubtful, rest.len()));
        best.map(|(_, index, rest)| (index, rest))
    }

    /// `wanted` is an index, `KEY=VALUE`, or else an item's label. Its form alone says which, whatever items there are.
    fn item_for(
        &self,
        items: &'a [Node<'a>],
        slots: &[SlotId<'a>],
        wanted: &str,
    ) -> Result<Option<usize>, Box<Problem>> {
        let has_label = |slot: &SlotId<'a>| {
            self.writes[self.slots[*slot].spelling]
                .item
                .is_some_and(|item| !item.keys.is_empty() && item.label == wanted)
        };
        let Some((key, text)) = wanted.split_once('=') else {
            return Ok(match wanted.trim().parse::<usize>() {
                Ok(index) => (index < items.len()).then_some(index),
                Err(_) => slots.iter().position(has_label),
            });
        };
        let fits = |(_, item): &(usize, &'a Node<'a>)| {
            self.context.budget.steps(5 * item.children().len());
            field(item, key.trim()).and_then(Node::scalar) == Some(text.trim())
        };
        match items.iter().enumerate().filter(fits).take(2).collect::<Vec<_>>().as_slice() {
            [first, second] => {
                let place =
                    |item: &Node<'_>| self.context.parts[usize::from(item.layer)].place(item.position);
                let problem = Problem::error(
                    Reason::BadListItem,
                    "two items of the list fit this name",
                    "tell them apart",
                );
                Err(problem.at(place(second.1)).at(place(first.1)).into())
            }
            fitting => Ok(fitting.first().map(|(index, _)| *index)),
        }
    }

    fn has_members(&self, slot: SlotId<'a>) -> bool {
        matches!(self.role_of(slot), Role::Map | Role::Keyed | Role::Appended)
    }

    /// Records the write that makes `change` at the end of `way`. Whatever is one setting to the merge is written whole.
    fn write_at(&mut self, root: Node<'a>, mut way: &[usize], change: Change<'a>) {
        let (arena, mut node) = (self.context.arena, root);
        let Some(mut slot) = self.root() else {
            return self.record(arena.alloc(self.changed(root, way, change)), None, None);
        };
        while let Some((index, rest)) = way.split_first().filter(|_| self.has_members(slot)) {
            let Some((child, member)) =
                self.children(slot).get(*index).copied().zip(node.children().get(*index))
            else {
                return;
            };
            if self.role_of(slot) == Role::Appended {
                return self.replace_item(slot, node, child, self.changed(*member, rest, change));
            }
            (slot, node, way) = (child, *member, rest);
        }
        match change {
            Change::Add(entry) if way.is_empty() && self.role_of(slot) == Role::Map => {
                self.record_in(slot, entry, None)
            }
            _ => self.record_over(slot, self.changed(node, way, change)),
        }
    }

    fn record_in(&mut self, parent: SlotId<'a>, node: Node<'a>, item: Option<&'a Item<'a>>) {
        let write = (parent != Slot::ABOVE_ROOT).then(|| self.slots[parent].winner);
        write.into_iter().for_each(|write| self.writes[write].slot = Some(parent));
        self.record(self.context.arena.alloc(node), write, item);
    }

    fn record_over(&mut self, slot: SlotId<'a>, node: Node<'a>) {
        let Slot { parent, winner, .. } = self.slots[slot];
        self.record_in(parent, node, self.writes[winner].item);
    }

    /// An appended item is named by its value, so the changed one is another, which takes its place.
    fn replace_item(&mut self, list: SlotId<'a>, node: Node<'a>, old: SlotId<'a>, new: Node<'a>) {
        // With this claim on the list, it counts as secret.
        self.record_over(list, Node { value: Value::List(&[]), written: "", layer: new.layer, ..node });
        self.apply_values(self.writes.next_id());
        let (arena, id, creator) = (self.context.arena, self.writes.next_id(), self.slots[old].creator);
        let Some(item) = self.writes[creator].item else { return };
        self.record_in(
            list,
            new,
            Some(arena.alloc(Item { label: arena.alloc_str(&new.fingerprint()), ..*item })),
        );
        self.drop_slot(old);
        self.add_slot(id, list, Some(old));
        self.round.start = self.writes.next_id();
    }

    /// `node` with `change` made at the end of `way`. All on that way is now the Secret's.
    fn changed(&self, node: Node<'a>, way: &[usize], change: Change<'a>) -> Node<'a> {
        // A list is copied whole, however long it is, and then once more into the arena.
        let (budget, copies) = (self.context.budget, 2 * size_of_val(node.children()));
        budget.spend(Cost::new(copies, copies / 16));
        if budget.is_spent() {
            return node;
        }
        let changed = self.with_change(node, way, change);
        budget.release(copies);
        changed
    }

    fn with_change(&self, node: Node<'a>, way: &[usize], change: Change<'a>) -> Node<'a> {
        let mut members = node.children().to_vec();
        let layer = match (way.split_first(), change) {
            (None, Change::Replace(value)) => return value,
            (None, Change::Add(entry)) => {
                members.retain(|member| member.key.name != entry.key.name);
                members.push(entry);
                entry.layer
            }
            (Some((index, way)), _) => {
                let Some(member) = members.get_mut(*index) else { return node };
                *member = self.changed(*member, way, change);
                member.layer
            }
        };
        let members = self.context.arena.alloc_slice_copy(&members);
        Node {
            value: if node.is_map() { Value::Map(members) } else { Value::List(members) },
            written: "",
            layer,
            ..node
        }
    }
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Replace(Node<'a>),
    /// An entry, to a map.
    Add(Node<'a>),
}
