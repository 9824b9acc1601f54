//! Gathers `x[0]`, `x[1].name` and their like into one list `x`, as Spring reads them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use laminate_model::limit;

use super::reader::{Flaw, NODE, Reader, slice};
use crate::tree::{Key, Line, Node, Notes, Style, Value};

/// A property, with the part of its key that is still to be read.
type Pending<'a> = (&'a str, Node<'a>);

/// Writes a part of a key, in the manner of the whole.
type Spell = fn(&str, Key<'_>) -> String;

pub(super) fn has_index(key: &str) -> bool {
    !split(key).1.is_empty()
}

pub(super) fn gather<'a>(
    properties: impl Iterator<Item = Node<'a>>,
    spell: Spell,
    reader: &mut Reader<'a, '_>,
) -> Result<Vec<Node<'a>>, Flaw> {
    entries(properties.map(|property| (property.key.name, property)).collect(), 1, spell, reader)
}

/// The index that `text` begins with, and what follows it: nothing, another index, or a dot and a key.
fn index(text: &str) -> Option<(u32, &str)> {
    let inside = text.strip_prefix('[')?;
    let rest = inside.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = slice(inside, 0, inside.len() - rest.len());
    let rest = rest.strip_prefix(']').filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
    (digits == "0" || !digits.starts_with('0')).then_some((digits.parse().ok()?, rest))
}

/// Splits a key before its first index.
fn split(key: &str) -> (&str, &str) {
    let is_index = |start: &usize| *start > 0 && index(slice(key, *start, key.len())).is_some();
    key.split_at(key.match_indices('[').map(|(start, _)| start).find(is_index).unwrap_or(key.len()))
}

fn entries<'a>(
    properties: Vec<Pending<'a>>,
    depth: usize,
    spell: Spell,
    reader: &mut Reader<'a, '_>,
) -> Result<Vec<Node<'a>>, Flaw> {
    let mut groups: IndexMap<&str, Vec<Pending<'a>>> = IndexMap::new();
    for (key, property) in properties {
        let (name, rest) = split(key);
        groups.entry(name).or_insert_with(|| Vec::with_capacity(1)).push((rest, property));
    }
    let mut entries = Vec::with_capacity(groups.len());
    for (name, group) in groups {
        let Some((_, Node { key: whole, .. })) = group.first().copied() else { continue };
        let written = if whole.name == name { whole.written } else { reader.keep(spell(name, whole)) };
        entries.extend(
            value(group, depth, spell, reader)?.map(|value| Node { key: Key { name, written }, ..value }),
        );
    }
    Ok(entries)
}

/// Builds one value from the properties whose keys share the part that has been read.
fn value<'a>(
    group: Vec<Pending<'a>>,
    depth: usize,
    spell: Spell,
    reader: &mut Reader<'a, '_>,
) -> Result<Option<Node<'a>>, Flaw> {
    let Some((first_rest, first)) = group.first().copied() else { return Ok(None) };
    let is_alike = |rest: &str| rest.chars().next() == first_rest.chars().next();
    let odd =
        group.iter().find(|(rest, _)| !is_alike(rest) || rest.starts_with('[') && index(rest).is_none());
    if let Some((_, odd)) = odd {
        let message = "one key is used in two ways: as a value, as a list or as a map";
        reader.flaws.push(Flaw::ambiguous(odd.position, message, "keep one of them"));
        return Ok(Some(first));
    } else if first_rest.is_empty() {
        return Ok(Some(first));
    } else if depth >= limit::DEPTH {
        return Err(Flaw::too_deep(Some(first.position)));
    }
    // Each level of a key sorts its properties into groups once more.
    reader.budget.steps(60 * group.len());
    reader.member(NODE)?;
    let value = if first_rest.starts_with('.') {
        let below = group.into_iter().map(|(rest, property)| (slice(rest, 1, rest.len()), property));
        let entries = entries(below.collect(), depth + 1, spell, reader)?;
        Value::Map(reader.nodes(&entries))
    } else {
        let items = items(group, depth + 1, spell, reader)?;
        Value::List(reader.nodes(&items))
    };
    let notes = reader.on_line(first.position, *Notes::NONE, Line::default());
    Ok(Some(Node { style: Style::Indexed, notes, ..reader.node(value, first.position) }))
}

fn items<'a>(
    group: Vec<Pending<'a>>,
    depth: usize,
    spell: Spell,
    reader: &mut Reader<'a, '_>,
) -> Result<Vec<Node<'a>>, Flaw> {
    let mut by_index: BTreeMap<u32, Vec<Pending<'a>>> = BTreeMap::new();
    for (index, rest, property) in
        group.into_iter().filter_map(|(key, node)| index(key).map(|(i, rest)| (i, rest, node)))
    {
        by_index.entry(index).or_insert_with(|| Vec::with_capacity(1)).push((rest, property));
    }
    let mut items = Vec::with_capacity(by_index.len());
    for (expected, (index, group)) in (0..).zip(by_index) {
        // After a gap, an item keeps the index that it was given.
        let name = if index == expected { "" } else { reader.keep(index.to_string()) };
        items.extend(
            value(group, depth, spell, reader)?.map(|item| Node { key: Key { name, written: name }, ..item }),
        );
    }
    Ok(items)
}
