//! `.env` files. Readers disagree about quotes, so a value is all the text after its `=`, untouched.

use std::collections::HashMap;

use laminate_model::Position;

use super::Out;
use super::reader::{Flaw, Lines, NODE, Reader, rest_of_line, slice};
use crate::tree::{Key, Line, Node, Notes, Value};

const BLANK: [char; 2] = [' ', '\t'];

pub(super) fn parse<'a>(text: &'a str, reader: &mut Reader<'a, '_>) -> Result<Vec<Node<'a>>, Flaw> {
    let mut lines = Lines::new(text);
    let mut entries: Vec<Node<'a>> = Vec::new();
    let mut by_name: HashMap<&str, usize> = HashMap::new();
    while let Some(line) = lines.current() {
        let statement = line.trim_start_matches(BLANK);
        if statement.is_empty() || statement.starts_with('#') {
            lines.skip();
            continue;
        }
        let position = lines.position(line.len() - statement.len());
        reader.member(2 * NODE)?;
        let (key, after_key) = key(statement, position)?;
        let (mut entry, mut end) = (reader.node(Value::Bare, position), lines.offset);
        let mut separator = "";
        if let Some(after_sign) = after_key.trim_start_matches(BLANK).strip_prefix('=') {
            // Before a `#`, the blank is what makes it a comment.
            let first = Some(after_sign.trim_start_matches(BLANK)).filter(|value| !value.starts_with('#'));
            let first = first.unwrap_or(after_sign);
            separator =
                if first.is_empty() { "=" } else { slice(after_key, 0, after_key.len() - first.len()) };
            let start = lines.offset + line.len() - first.len();
            entry.written = value(slice(text, start, text.len()), position, reader)?;
            entry.value = Value::Untyped(without_stray_blanks(entry.written));
            end = start + entry.written.len();
        }
        match by_name.get(key.name) {
            // `export NAME`, below the line that sets it.
            Some(index) if separator.is_empty() && key.written != key.name => entries[*index].key = key,
            _ => {
                by_name.insert(key.name, entries.len());
                let notes = Notes { before: lines.notes(), separator, ..*Notes::NONE };
                entries.push(Node { key, notes: reader.on_line(position, notes, Line::default()), ..entry });
            }
        }
        lines.take_through(end);
    }
    Ok(reader.document(&entries, lines.notes()).into_iter().collect())
}

/// The name, spelt with its `export`, and the rest of the line.
fn key(statement: &str, position: Position) -> Result<(Key<'_>, &str), Flaw> {
    let exported = statement.strip_prefix("export").filter(|rest| rest.starts_with(BLANK));
    let exported = exported.map(|rest| rest.trim_start_matches(BLANK));
    let named = exported.filter(|rest| !rest.is_empty() && !rest.starts_with('=')).unwrap_or(statement);
    let rest = named.trim_start_matches(|c: char| c.is_alphanumeric() || "_.-".contains(c));
    let name = slice(named, 0, named.len() - rest.len());
    if name.is_empty() || rest.trim_start_matches(BLANK).starts_with(|c| c != '=') {
        return Err(Flaw::syntax(position, "invalid .env: a line is neither NAME=VALUE nor a comment"));
    }
    Ok((Key { name, written: slice(statement, 0, statement.len() - rest.len()) }, rest))
}

/// The value that `text` begins with: to the end of its line, or of the line where its quotes close.
fn value<'a>(text: &'a str, position: Position, reader: &mut Reader<'a, '_>) -> Result<&'a str, Flaw> {
    let mut quoted = 0;
    if text.starts_with(['"', '\'']) {
        let (mut bytes, mut open) = (text.bytes().enumerate(), None);
        quoted = loop {
            match (bytes.next(), open) {
                (None, Some(_)) => return Err(Flaw::syntax(position, "invalid .env: a quote is not closed")),
                (None, None) => break text.len(),
                (Some((index, b' ' | b'\t' | b'\n')), None) => break index,
                (Some((_, b'\\')), None | Some(b'"')) => _ = bytes.next(),
                (Some((_, mark @ (b'"' | b'\''))), None) => open = Some(mark),
                (Some((_, byte)), Some(mark)) if byte == mark => open = None,
                _ => {}
            }
        };
    }
    let value = slice(text, 0, quoted + rest_of_line(text, quoted).len());
    if ends_in_escape(value) {
        let message = "a value ends in a backslash, which joins the next line to it for some readers only";
        reader.flaws.push(Flaw::ambiguous(position, message, "put the value in quotes"));
    }
    Ok(value)
}

fn ends_in_escape(text: &str) -> bool {
    text.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

fn without_stray_blanks(value: &str) -> &str {
    Some(value.trim_end_matches(BLANK)).filter(|trimmed| !ends_in_escape(trimmed)).unwrap_or(value)
}

pub(super) fn emit(root: &Node<'_>, out: &mut Out) {
    for entry in root.children() {
        let separator = match (entry.value, entry.notes.separator) {
            (Value::Bare, _) => "",
            (_, "") => "=",
            // A blank before a `#` would turn the value into a comment.
            (_, separator) if entry.written.starts_with(['#', ' ', '\t']) => separator.trim_end(),
            (_, separator) => separator,
        };
        out.lines(entry.notes.before);
        out.push_all(&[entry.key.written, separator, entry.written, "\n"]);
    }
    out.lines(root.notes.after);
}
