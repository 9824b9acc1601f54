//! Fluent Bit's classic format. `[SERVICE]` is a map, and each other kind of section is a list of maps.

use std::borrow::Cow;

use indexmap::IndexMap;
use laminate_model::Position;

use super::out::{Order, Out};
use super::reader::{Flaw, Lines, NODE, Reader, slice};
use crate::tree::{Key, Line, Node, Notes, Rank, Style, Value};

const BLANK: [char; 2] = [' ', '\t'];
const SERVICE: &str = "SERVICE";
/// Fluent Bit takes any beginning of one of these names for the name, so no other header is let through.
const SECTIONS: [&str; 11] = [
    SERVICE,
    "INPUT",
    "FILTER",
    "OUTPUT",
    "CUSTOM",
    "PARSER",
    "MULTILINE_PARSER",
    "PLUGINS",
    "STREAM_TASK",
    "UPSTREAM",
    "NODE",
];

/// Each key, folded, with every line that sets it.
type Entries<'a> = IndexMap<Cow<'a, str>, Vec<Node<'a>>>;

/// Case counts only in a command, which names a file or a variable.
pub(super) fn fold<'a>(entry: &Node<'a>) -> Cow<'a, str> {
    if entry.key.name.starts_with('@') {
        entry.key.name.into()
    } else {
        entry.key.name.to_ascii_lowercase().into()
    }
}

/// The file or glob that `line` includes.
pub(crate) fn included(line: &str) -> Option<&str> {
    let (command, target) = line.split_once(BLANK)?;
    command.eq_ignore_ascii_case("@include").then(|| target.trim())
}

pub(super) fn parse<'a>(text: &'a str, reader: &mut Reader<'a, '_>) -> Result<Vec<Node<'a>>, Flaw> {
    let (mut lines, mut commands) = (Lines::new(text), Entries::new());
    let mut sections: IndexMap<&str, Vec<(Node<'a>, Entries<'a>)>> = IndexMap::new();
    let mut current: Option<&str> = None;
    while let Some(line) = lines.current() {
        let statement = line.trim_matches(BLANK);
        if statement.is_empty() || statement.starts_with('#') {
            lines.skip();
            continue;
        }
        reader.member(8 * NODE + statement.len())?;
        let position = lines.position(line.len() - line.trim_start_matches(BLANK).len());
        let invalid = |what: &str| Flaw::syntax(position, format!("invalid Fluent Bit config: {what}"));
        let notes = Notes { before: lines.notes(), ..*Notes::NONE };
        if let Some(inside) = statement.strip_prefix('[') {
            let written = inside.strip_suffix(']').filter(|_| position.column == 1).unwrap_or_default();
            let name =
                (SECTIONS.into_iter().find(|name| name.eq_ignore_ascii_case(written))).ok_or_else(|| {
                    invalid("a header must stand alone, at the margin, and name a kind of section")
                })?;
            let notes = reader.on_line(position, notes, Line { key: written, ..Line::default() });
            let header = Node { key: Key { name, written }, notes, ..reader.node(Value::Map(&[]), position) };
            let of_kind = sections.entry(name).or_default();
            if name != SERVICE || of_kind.is_empty() {
                of_kind.push((header, Entries::new()));
            }
            current = Some(name);
        } else {
            let entry = entry(statement, position, notes, reader).map_err(invalid)?;
            reader.check_key(entry.key.written, position);
            let section = current.and_then(|name| sections.get_mut(name)?.last_mut());
            let entries = match section {
                _ if statement.starts_with('@') => &mut commands,
                Some((_, entries)) => entries,
                None => return Err(invalid("a key is in no section")),
            };
            entries.entry(fold(&entry)).or_insert_with(|| Vec::with_capacity(1)).push(entry);
        }
        lines.take_through(lines.offset);
    }
    let mut members = gather(commands, reader);
    members.extend(sections.into_values().filter_map(|of_kind| gather_sections(of_kind, reader)));
    Ok(reader.document(&members, lines.notes()).into_iter().collect())
}

/// A key and its value, or a command. An `@INCLUDE` is a key alone, so that every layer's includes stay.
fn entry<'a>(
    statement: &'a str,
    position: Position,
    notes: Notes<'a>,
    reader: &Reader<'a, '_>,
) -> Result<Node<'a>, &'static str> {
    let (word, rest) = statement.split_once(BLANK).ok_or("a key has no value")?;
    let (key, written) = match statement.split_once('=') {
        _ if !word.starts_with('@') => (word, rest.trim_start_matches(BLANK)),
        _ if position.column > 1 => return Err("a command must stand at the margin"),
        _ if included(statement).is_some() => (statement, ""),
        Some(assignment) if word.eq_ignore_ascii_case("@set") => assignment,
        _ => return Err("a command is `@INCLUDE FILE` or `@SET NAME=VALUE`"),
    };
    let separator = slice(statement, key.len(), statement.len() - written.len());
    let (value, style) = if separator.is_empty() {
        (Value::Bare, Style::Plain)
    } else {
        (Value::Untyped(written), Style::Repeatable)
    };
    let notes = reader.on_line(position, Notes { separator, ..notes }, Line::default());
    Ok(Node { key: Key { name: key, written: key }, written, style, notes, ..reader.node(value, position) })
}

/// A key that is given several times, as `Rule` and `Add` are, is a list of its lines.
fn gather<'a>(entries: Entries<'a>, reader: &Reader<'a, '_>) -> Vec<Node<'a>> {
    let one_entry = |lines: Vec<Node<'a>>| match lines[..] {
        [first, _, ..] if !matches!(first.value, Value::Bare) => list(lines, reader),
        _ => lines.first().copied(),
    };
    entries.into_values().filter_map(one_entry).collect()
}

fn gather_sections<'a>(of_kind: Vec<(Node<'a>, Entries<'a>)>, reader: &Reader<'a, '_>) -> Option<Node<'a>> {
    let section = |(header, entries): (Node<'a>, Entries<'a>)| Node {
        value: Value::Map(reader.nodes(&gather(entries, reader))),
        ..header
    };
    let sections: Vec<Node<'a>> = of_kind.into_iter().map(section).collect();
    if sections.first()?.key.name == SERVICE { sections.first().copied() } else { list(sections, reader) }
}

/// The list stands under the key of its first item, in that item's place. The comments stay with the items.
fn list<'a>(mut items: Vec<Node<'a>>, reader: &Reader<'a, '_>) -> Option<Node<'a>> {
    let first = *items.first()?;
    items.iter_mut().for_each(|item| item.key = Key::default());
    let notes = reader.store(Notes { before: "", ..*first.notes });
    Some(Node { value: Value::List(reader.nodes(&items)), written: "", style: Style::Plain, notes, ..first })
}

/// Filters run in the order of the file, includes among them, so every section and command keeps its place.
pub(super) fn emit(root: &Node<'_>, out: &mut Out) {
    let mut count = 0;
    for member in root.children() {
        for (rank, item) in placed(member) {
            count += 1;
            let order = Order { table: rank, count, line: Rank::default() };
            out.begin(order);
            out.lines(item.notes.before);
            if !item.is_map() {
                let sign = if matches!(item.value, Value::Bare) { "" } else { "=" };
                out.push_all(&[member.key.written, sign, item.written, "\n"]);
                continue;
            }
            out.push_all(&["[", member.key.written, "]\n"]);
            for entry in item.children() {
                for (line, value) in placed(entry) {
                    out.begin(Order { line, ..order });
                    out.lines(value.notes.before);
                    // Only a space ends a key, and all keys of a file must be indented alike.
                    let gap = Some(value.notes.separator).filter(|gap| gap.starts_with(' ')).unwrap_or(" ");
                    out.push_all(&["    ", entry.key.written, gap, value.written, "\n"]);
                }
            }
        }
    }
    out.sort();
    out.lines(root.notes.after);
}

/// The items of `entry`, or else the entry, each with its place. Another layer's item follows the item before it.
fn placed<'n, 'a>(entry: &'n Node<'a>) -> impl Iterator<Item = (Rank, &'n Node<'a>)> {
    let items = if let Value::List(items) = entry.value { items } else { std::slice::from_ref(entry) };
    items.iter().scan(entry.rank().unwrap_or_default(), |place, item| {
        *place = item.rank().filter(|rank| rank.layer == place.layer && *rank > *place).unwrap_or(*place);
        Some((*place, item))
    })
}
