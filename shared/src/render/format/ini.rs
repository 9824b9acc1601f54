//! INI files, by section and key. A value is all the text after its `=`, and a repeated key is a list.

use indexmap::IndexMap;

use super::Out;
use super::reader::{Flaw, Lines, NODE, Reader, rest_of_line, slice};
use crate::model::Position;
use crate::render::tree::{Key, Node, Notes, Style, Value};

const BLANK: [char; 2] = [' ', '\t'];
const TRIPLE_QUOTE: &str = "\"\"\"";

/// Each key of a section, with every line that sets it.
type Entries<'a> = IndexMap<&'a str, Vec<Node<'a>>>;

pub(super) fn parse<'a>(text: &'a str, reader: &mut Reader<'a, '_>) -> Result<Vec<Node<'a>>, Flaw> {
    let mut lines = Lines::new(text);
    let mut top = Entries::new();
    let mut sections: IndexMap<&str, (Node<'a>, Entries<'a>)> = IndexMap::new();
    let mut current = &mut top;
    while let Some(line) = lines.current() {
        let position = lines.position(indentation(line));
        if is_note(line) {
            lines.skip();
        } else if let Some(inside) = line.trim_matches(BLANK).strip_prefix('[') {
            reader.member(6 * NODE)?;
            let (key, comment) = header(inside, position)?;
            let notes = reader.notes(lines.notes(), comment, "");
            let section = Node { key, notes, ..reader.node(Value::Map(&[]), position) };
            current = &mut sections.entry(key.name).or_insert((section, Entries::new())).1;
            lines.take_through(lines.offset);
        } else {
            reader.member(4 * NODE)?;
            let entry = entry(line, &mut lines, reader)?;
            reader.check_key(entry.key.written, position);
            current.entry(entry.key.name).or_insert_with(|| Vec::with_capacity(1)).push(entry);
        }
    }
    let mut entries = gather(top, reader);
    entries.extend(sections.into_values().map(|(section, entries)| Node {
        value: Value::Map(reader.nodes(&gather(entries, reader))),
        ..section
    }));
    Ok(reader.document(&entries, lines.notes()).into_iter().collect())
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches(BLANK).len()
}

fn is_note(line: &str) -> bool {
    line.trim_start_matches(BLANK).chars().next().is_none_or(|c| matches!(c, ';' | '#'))
}

/// A section's name and the comment after it, from what follows the `[`.
fn header(inside: &str, position: Position) -> Result<(Key<'_>, &str), Flaw> {
    let parts = |(end, _): (usize, &str)| (slice(inside, 0, end), slice(inside, end + 1, inside.len()));
    match inside.match_indices(']').map(parts).find(|(_, rest)| is_note(rest)) {
        Some((written, comment)) => {
            Ok((Key { name: written.trim_matches(BLANK), written }, comment.trim_matches(BLANK)))
        }
        None => Err(Flaw::syntax(position, "invalid INI: a section's header does not end with its bracket")),
    }
}

/// Splits at the first `=`, or at a colon where that is the only sign or has a blank after it.
fn split(statement: &str) -> Option<(&str, &str)> {
    let colon = statement.find(": ").filter(|colon| !slice(statement, 0, *colon).contains('='));
    let sign = colon.or_else(|| statement.find('=')).or_else(|| statement.find(':'))?;
    let (key, value) = (slice(statement, 0, sign), slice(statement, sign + 1, statement.len()));
    Some((key.trim_end_matches(BLANK), value.trim_start_matches(BLANK)))
}

fn entry<'a>(line: &'a str, lines: &mut Lines<'a>, reader: &mut Reader<'a, '_>) -> Result<Node<'a>, Flaw> {
    let (statement, before) = (line.trim_start_matches(BLANK), lines.notes());
    let position = lines.position(indentation(line));
    let invalid =
        || Flaw::syntax(position, "invalid INI: a line is not a section, a KEY = VALUE or a comment");
    let Some((name, first)) = split(statement) else {
        // A switch such as `skip-networking`, or a directive such as `!includedir /etc/mysql`.
        let name = statement.trim_end_matches(BLANK);
        if name.contains(BLANK) && !name.starts_with('!') {
            return Err(invalid());
        }
        lines.take_through(lines.offset);
        let (key, notes) = (Key { name, written: name }, reader.notes(before, "", ""));
        return Ok(Node { key, notes, ..reader.node(Value::Bare, position) });
    };
    if name.is_empty() {
        return Err(invalid());
    }
    let start = lines.offset + line.len() - first.len();
    let end = value_end(lines.text, start, indentation(line), position, reader)?;
    lines.take_through(end);
    let written = slice(lines.text, start, end).trim_end_matches(BLANK);
    let notes = reader.notes(before, "", slice(statement, name.len(), statement.len() - first.len()));
    let node = reader.node(Value::Untyped(written), position);
    Ok(Node {
        key: Key { name: name.trim(), written: name },
        written,
        notes,
        style: Style::Repeatable,
        ..node
    })
}

/// A value runs on through triple quotes, and through lines that are indented further than its key.
fn value_end(
    text: &str,
    start: usize,
    indent: usize,
    position: Position,
    reader: &mut Reader<'_, '_>,
) -> Result<usize, Flaw> {
    let first = rest_of_line(text, start);
    let mut end = start + first.len();
    if first.strip_prefix(TRIPLE_QUOTE).is_some_and(|rest| !rest.contains(TRIPLE_QUOTE)) {
        let close = slice(text, end, text.len()).find(TRIPLE_QUOTE);
        end += close.ok_or_else(|| Flaw::syntax(position, "invalid INI: a triple quote is not closed"))?;
        end += rest_of_line(text, end).len();
    }
    let (mut next, mut is_doubtful) = (end + 1, false);
    while next < text.len() {
        let line = rest_of_line(text, next);
        next += line.len() + 1;
        if is_note(line) {
            continue;
        } else if indentation(line) <= indent {
            break;
        }
        let statement = line.trim_matches(BLANK);
        let is_key = statement.split_once('=').is_some_and(|(key, _)| !key.trim_end().contains(BLANK));
        let is_header = statement.starts_with('[') && statement.ends_with(']');
        let is_expected = first.is_empty() || slice(text, start, end).ends_with('\\');
        is_doubtful |= (is_key || is_header) && !is_expected;
        end = next - 1;
    }
    if is_doubtful {
        let message =
            "a line below this key is indented further, so some readers take it for more of the value";
        reader.flaws.push(Flaw::ambiguous(position, message, "indent the keys of a section alike"));
    }
    Ok(end)
}

fn gather<'a>(entries: Entries<'a>, reader: &Reader<'a, '_>) -> Vec<Node<'a>> {
    let one_entry = |mut lines: Vec<Node<'a>>| {
        let first = *lines.first()?;
        if lines.len() == 1 {
            return Some(first);
        }
        lines.iter_mut().for_each(|line| line.key = Key::default());
        lines.first_mut()?.notes = Notes::NONE;
        Some(Node { value: Value::List(reader.nodes(&lines)), written: "", style: Style::Plain, ..first })
    };
    entries.into_values().filter_map(one_entry).collect()
}

pub(super) fn emit(root: &Node<'_>, out: &mut Out) {
    emit_entries(root.children().iter().filter(|entry| !entry.is_map()), out);
    for section in root.children().iter().filter(|entry| entry.is_map()) {
        emit_notes(section.notes.before, out);
        out.push_all(&["[", section.key.written, "]"]);
        out.end_line(section.notes.after);
        emit_entries(section.children().iter(), out);
    }
    emit_notes(root.notes.after, out);
}

/// Nothing is indented, so that no line can be taken for more of the value above it.
fn emit_notes(notes: &str, out: &mut Out) {
    notes.lines().for_each(|line| out.push_all(&[line.trim_start_matches(BLANK), "\n"]));
}

/// Some readers join a line that ends in a backslash to the next. A blank line keeps them from swallowing another
/// layer's setting or a section's header, and means nothing to the others.
fn emit_entries<'a>(entries: impl Iterator<Item = &'a Node<'a>>, out: &mut Out) {
    let lines_of = |entry: &'a Node<'a>| {
        let values = if entry.is_collection() { entry.children() } else { std::slice::from_ref(entry) };
        values.iter().enumerate().map(move |(index, value)| (entry, index, value))
    };
    let mut lines = entries.flat_map(lines_of).peekable();
    while let Some((entry, index, value)) = lines.next() {
        if index == 0 && entry.is_collection() {
            emit_notes(entry.notes.before, out);
        }
        emit_notes(value.notes.before, out);
        emit_line(entry, value, out);
        let last = if matches!(value.value, Value::Bare) { entry.key.written } else { value.written };
        if last.ends_with('\\') && lines.peek().is_none_or(|(.., next)| next.layer != value.layer) {
            out.push_all(&["\n"]);
        }
    }
}

fn emit_line(entry: &Node<'_>, value: &Node<'_>, out: &mut Out) {
    let separator = match entry.notes.separator {
        _ if matches!(value.value, Value::Bare) => "",
        separator if separator.contains('=') => separator,
        // A colon is a safe separator only with a blank after it.
        separator if separator.contains(':') => ": ",
        _ => " = ",
    };
    out.push_all(&[entry.key.written, separator, value.written, "\n"]);
}
