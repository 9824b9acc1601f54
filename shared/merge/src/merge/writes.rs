//! Turns a layer's tree into writes, and gives each its name.

use std::borrow::Cow;
use std::iter::successors;

use super::table::{Id, Table};
use super::{Context, Merge, NAME, NameId, SlotId, WRITE, WriteId};
use crate::budget::Cost;
use crate::tree::{ListRule, Node, Path, Style, Value};

#[derive(Clone, Copy)]
pub(super) struct Write<'a> {
    pub node: &'a Node<'a>,
    pub role: Role<'a>,
    pub name: NameId<'a>,
    /// The map or list that its layer has it in.
    pub parent: Option<WriteId<'a>>,
    /// Set for an item of a list that is not replaced whole.
    pub item: Option<&'a Item<'a>>,
    /// The id after the last write inside it.
    pub end: WriteId<'a>,
    /// The previous write in its name's chain: `claims`, or for a map with members `map_writes`.
    pub earlier: Option<WriteId<'a>>,
    /// For a map or a list: the slot that its members go in, once that is known.
    pub slot: Option<SlotId<'a>>,
    /// Whether it is, or is in, a list or a map that replaces: those are one setting to a later document.
    pub is_whole: bool,
}

impl Write<'_> {
    /// Whether it gives its name a value. An empty map is one.
    pub(super) fn is_setting(&self) -> bool {
        !self.role.is_removal() && (self.role != Role::Map || self.node.children().is_empty())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role<'a> {
    /// Sets its name to its node, whole.
    Value,
    /// Adds its key if that is absent.
    Bare,
    Delete,
    Map,
    /// A list whose items merge as a map's entries do.
    Keyed,
    /// A list whose items are added to those of the weaker layers.
    Appended,
    /// A record that the given write removed this setting. No layer wrote it.
    RemovedBy(WriteId<'a>),
}

impl Role<'_> {
    pub(super) fn is_list(self) -> bool {
        matches!(self, Self::Keyed | Self::Appended)
    }

    pub(super) fn is_removal(self) -> bool {
        matches!(self, Self::Delete | Self::RemovedBy(_))
    }
}

pub(super) struct Item<'a> {
    pub index: usize,
    /// Whether it goes before the items of weaker layers.
    pub is_prepended: bool,
    /// What tells it from the other items. This is a value, and may be a Secret's.
    pub label: &'a str,
    /// The keys whose values make the label, in a list that is merged by those.
    pub keys: &'a [String],
}

/// A setting's identity. Each field that holds an id is the start of a chain.
#[derive(Default)]
pub(super) struct Name<'a> {
    /// All that sets or removes it, the latest first.
    pub claims: Option<WriteId<'a>>,
    /// The maps with members that were written under it, the latest first.
    pub map_writes: Option<WriteId<'a>>,
    /// The maps written before this have been removed.
    pub cleared: WriteId<'a>,
    /// Its slots that hold a value or a list, and those that hold a map.
    pub values: Option<SlotId<'a>>,
    pub maps: Option<SlotId<'a>>,
    /// The first slot that held a value of it and was removed, and the start of the last round to remove one.
    pub former: Option<(SlotId<'a>, WriteId<'a>)>,
    /// Whether its key, or an item's label, stands in a ConfigMap, and so may be shown.
    pub is_public: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Segment<'a> {
    pub text: &'a str,
    pub is_item: bool,
}

impl Segment<'_> {
    /// To look up the one at `index` of a key. Those far into one are seldom shared, and so not in the processor's cache.
    pub(super) fn steps(index: usize) -> usize {
        if index < 8 { 10 } else { 40 }
    }
}

impl<'a> Merge<'a> {
    /// Adds `node` and all that the merge looks at within it.
    pub(super) fn record(
        &mut self,
        node: &'a Node<'a>,
        parent: Option<WriteId<'a>>,
        item: Option<&'a Item<'a>>,
    ) {
        let (id, name) = (self.writes.next_id(), self.name_for(node, parent, item));
        let is_whole = item.is_some() || parent.is_some_and(|parent| self.writes[parent].is_whole);
        let write = Write {
            node,
            role: Role::Value,
            name,
            parent,
            item,
            end: id,
            earlier: None,
            slot: None,
            is_whole,
        };
        self.context.budget.spend(WRITE);
        self.writes.push(write);
        let is_opaque = node.tag.is_some() || self.is_appended_item(id);
        let mut rule = &ListRule::Replace;
        self.writes[id].role = match node.value {
            _ if is_opaque => Role::Value,
            Value::Bare => Role::Bare,
            Value::Null(_) if !self.round.is_weakest => Role::Delete,
            Value::Map(_) if item.is_some() && asks_for_deletion(node) => Role::Delete,
            Value::Map(_) => Role::Map,
            _ => {
                if matches!(node.value, Value::List(_)) || node.style == Style::Repeatable {
                    rule = self.list_rule(id);
                }
                match rule {
                    ListRule::Replace => Role::Value,
                    ListRule::By(_) => Role::Keyed,
                    ListRule::Append | ListRule::Prepend | ListRule::Concatenate => Role::Appended,
                }
            }
        };
        self.link(id);
        self.refuse_directives(id);
        match self.writes[id].role {
            Role::Delete => self.round.removals.push((id, None)),
            Role::Map => self.record_entries(id),
            Role::Keyed | Role::Appended => self.record_items(id, rule),
            _ => {}
        }
        self.writes[id].end = self.writes.next_id();
    }

    fn record_entries(&mut self, id: WriteId<'a>) {
        let Context { rules, used, budget, .. } = self.context;
        budget.steps(2 * rules.len());
        if rules.has_replace_rules()
            && let Some(weight) = rules.replaces(self.private_path(id).as_str(), used, budget)
        {
            self.round.removals.push((id, Some(weight)));
            self.writes[id].is_whole = true;
        }
        for entry in self.writes[id].node.children().iter().take_while(|_| !budget.is_spent()) {
            self.record(entry, Some(id), None);
        }
    }

    fn name_for(
        &mut self,
        node: &Node<'a>,
        parent: Option<WriteId<'a>>,
        item: Option<&Item<'a>>,
    ) -> NameId<'a> {
        let Some(parent) = parent else { return Id::FIRST };
        let mut name = self.writes[parent].name;
        let (budget, key) = (self.context.budget, if item.is_some() { "" } else { self.folded(node) });
        let separators = self.context.dialect.separators(self.joins_dots);
        let is_flat = key.bytes().any(|byte| separators.contains(&byte.into()));
        self.has_flat_keys |= is_flat;
        let mut step = |text: &'a str, is_item, index| {
            budget.steps(Segment::steps(index) + text.len() / 8);
            name = *self.name_index.entry((name, Segment { text, is_item })).or_insert_with(|| {
                budget.spend(NAME);
                self.names.push(Name::default())
            });
        };
        match item {
            Some(item) => step(item.label, true, 0),
            // Two keys have the same segments exactly when they are the same text once joined with dots.
            None if is_flat => key
                .split(separators)
                .take_while(|_| !budget.is_spent())
                .zip(0..)
                .for_each(|(text, index)| step(text, false, index)),
            None => step(key, false, 0),
        }
        self.names[name].is_public |= !self.context.parts[usize::from(node.layer)].layer.kind.is_secret();
        name
    }

    /// The key of `entry`, as the app compares it.
    fn folded(&self, entry: &Node<'a>) -> &'a str {
        match self.context.dialect.key(entry) {
            Cow::Borrowed(key) => key,
            Cow::Owned(key) => {
                self.context.budget.spend(Cost::new(key.len(), 30 + 2 * key.len()));
                self.context.arena.alloc_str(&key)
            }
        }
    }

    /// Puts a write at the head of its name's chain.
    pub(super) fn link(&mut self, id: WriteId<'a>) {
        let Write { node, role, name, .. } = self.writes[id];
        if !self.is_appended_item(id) {
            let name = &mut self.names[name];
            let has_members = role == Role::Map && !node.children().is_empty();
            self.writes[id].earlier =
                if has_members { &mut name.map_writes } else { &mut name.claims }.replace(id);
        }
    }

    /// Recomputes all names, once keys compare in another way. A weaker layer's `dots: literal` does not apply to a policy.
    pub(super) fn rename(&mut self) {
        self.names = Table::starting_with(Name::default());
        self.name_index.clear();
        for id in self.writes.ids() {
            let Write { node, parent, item, .. } = self.writes[id];
            self.writes[id].name = self.name_for(node, parent, item);
            self.link(id);
        }
        self.reindex_slots();
    }

    /// `first`, and the writes before it on its name.
    pub(super) fn chain(&self, first: Option<WriteId<'a>>) -> impl Iterator<Item = WriteId<'a>> {
        successors(first, |id| self.writes[*id].earlier).inspect(|_| self.step())
    }

    /// The write that a layer really made: `id` itself, or the one that removed it.
    pub(super) fn author(&self, id: WriteId<'a>) -> WriteId<'a> {
        if let Role::RemovedBy(remover) = self.writes[id].role { remover } else { id }
    }

    pub(super) fn is_appended_item(&self, id: WriteId<'a>) -> bool {
        self.writes[id].parent.is_some_and(|parent| self.writes[parent].role == Role::Appended)
    }

    /// Whether it is a key with no value that only Secrets have. Such a key may be a line of a pasted private key.
    pub(super) fn has_secret_key(&self, id: WriteId<'a>) -> bool {
        let Write { node, name, parent, item, .. } = self.writes[id];
        !self.names[name].is_public && parent.is_some() && item.is_none() && node.has_no_value()
    }

    /// The setting's name for people: an item whose label is only in Secrets goes by its index, and such a key by its line.
    pub(super) fn public_path(&self, id: WriteId<'a>) -> Path {
        self.path(id, false)
    }

    /// The setting's name for matching options against. It is never shown.
    pub(super) fn private_path(&self, id: WriteId<'a>) -> Path {
        self.path(id, true)
    }

    fn path(&self, id: WriteId<'a>, reveals: bool) -> Path {
        let write = &self.writes[id];
        let Some(above) = write.parent.map(|parent| self.path(parent, reveals)) else {
            return Path::default();
        };
        self.context.budget.steps(20 + above.len() / 16);
        match write.item {
            Some(item) if reveals || self.names[write.name].is_public => above.item(item.label),
            Some(item) => above.item(&item.index.to_string()),
            None if !reveals && self.has_secret_key(id) => above.key(&write.node.hidden_key()),
            None => above.key(write.node.key.name),
        }
    }
}

/// The entry of a list's item at `path`, in either spelling.
pub(super) fn field<'a>(map: &'a Node<'a>, path: &str) -> Option<&'a Node<'a>> {
    let entries = if map.is_map() { map.children() } else { &[] };
    entries.iter().find_map(|entry| match path.strip_prefix(entry.key.name)? {
        "" => Some(entry),
        rest => field(entry, rest.strip_prefix('.')?),
    })
}

pub(super) const PATCH: &str = "$patch";

/// Whether the item of a keyed list has `$patch: delete`.
fn asks_for_deletion(item: &Node<'_>) -> bool {
    let is_deletion = |value: &str| value.trim().eq_ignore_ascii_case("delete");
    item.children().iter().any(|entry| entry.key.name == PATCH && entry.scalar().is_some_and(is_deletion))
}
