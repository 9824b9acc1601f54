//! Java properties: flat keys, read as `java.util.Properties` reads them.

use indexmap::IndexMap;

use super::escape::unescape;
use super::indexed;
use super::out::{Order, Out};
use super::reader::{Flaw, Lines, NODE, Reader, rest_of_line, slice, without_mark};
use crate::tree::{Key, Line, Node, Notes, Rank, Value};

const BLANK: [char; 3] = [' ', '\t', '\u{c}'];

pub(super) fn parse<'a>(bytes: &'a [u8], reader: &mut Reader<'a, '_>) -> Result<Vec<Node<'a>>, Flaw> {
    let bytes = without_mark(bytes)?;
    let text = std::str::from_utf8(bytes).unwrap_or_else(|_| reader.keep(escape_latin1(bytes)));
    let mut lines = Lines::new(reader.unix_lines(text));
    let (mut documents, mut entries) = (Vec::new(), IndexMap::<&str, Node<'a>>::new());
    // The comments above a mark that has yet to prove one, and the sign of the last line if that is a comment.
    let (mut footer, mut comment): (Option<Lines<'a>>, Option<char>) = (None, None);
    while let Some(line) = lines.current() {
        let statement = line.trim_start_matches(BLANK);
        match statement.chars().next() {
            None => lines.skip(),
            // To Spring, these begin another document, unless a comment stands beside them.
            sign if matches!(line.trim_end_matches(BLANK), "#---" | "!---") && sign != comment => {
                footer = footer.or(Some(lines));
                lines.take_through(lines.offset);
            }
            sign @ Some('#' | '!') => {
                footer.take().into_iter().for_each(|before_mark| lines.keep_notes_of(&before_mark));
                comment = sign;
                lines.skip();
            }
            Some(_) => {
                if let Some(before_mark) = footer.take() {
                    documents.extend(document(std::mem::take(&mut entries), before_mark.notes(), reader)?);
                }
                comment = None;
                reader.member(6 * NODE)?;
                if let Some(entry) = entry(statement, &mut lines, reader)? {
                    reader.check_key(entry.key.written, entry.position);
                    let first = entries.entry(entry.key.name).or_insert(entry);
                    *first = Node { notes: first.notes, ..entry };
                }
            }
        }
    }
    documents.extend(document(entries, footer.unwrap_or(lines).notes(), reader)?);
    Ok(documents)
}

fn document<'a>(
    entries: IndexMap<&str, Node<'a>>,
    footer: &'a str,
    reader: &mut Reader<'a, '_>,
) -> Result<Option<Node<'a>>, Flaw> {
    reader.member(2 * NODE)?;
    let entries = indexed::gather(entries.into_values(), escape, reader)?;
    Ok(reader.document(&entries, footer))
}

/// Escapes mean the same whichever encoding the app reads, and so can share a file with UTF-8.
fn escape_latin1(bytes: &[u8]) -> String {
    let (mut text, mut is_escaped) = (String::new(), false);
    for byte in bytes {
        match byte {
            ..0x80 => text.push(char::from(*byte)),
            _ => text.push_str(&format!("{}u{byte:04x}", if is_escaped { "" } else { "\\" })),
        }
        is_escaped = *byte == b'\\' && !is_escaped;
    }
    text
}

/// Reads the entry that begins with `statement`. `None` if it is no more than a backslash.
fn entry<'a>(
    statement: &'a str,
    lines: &mut Lines<'a>,
    reader: &Reader<'a, '_>,
) -> Result<Option<Node<'a>>, Flaw> {
    let indent = lines.current().map_or(0, str::len) - statement.len();
    let (before, position, start) = (lines.notes(), lines.position(indent), lines.offset + indent);
    let (mut joined, mut end, mut line) = (String::new(), start + statement.len(), statement);
    while statement != "\\" && line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 {
        joined.push_str(slice(line, 0, line.len() - 1));
        let next = rest_of_line(lines.text, end + 1);
        (line, end) = (next.trim_start_matches(BLANK), end + 1 + next.len());
    }
    lines.take_through(end);
    if statement == "\\" {
        return Ok(None);
    }
    let logical = if joined.is_empty() { line } else { reader.keep(joined + line) };

    let (written_key, rest) = logical.split_at(key_length(logical));
    let signed = rest.trim_start_matches(BLANK);
    let value = signed.strip_prefix(['=', ':']).unwrap_or(signed).trim_start_matches(BLANK);
    let head = logical.len() - value.len();
    // The value keeps its line breaks, unless its last line is empty and would take in what follows it.
    let keeps_breaks = head < statement.len() && !line.is_empty();
    let written = if keeps_breaks { slice(lines.text, start + head, end) } else { value };

    let decode = |text: &'a str| match text.contains('\\') {
        true => unescape(text, false).map(|text| reader.keep(text)),
        false => Some(text),
    };
    let (Some(name), Some(text)) = (decode(written_key), decode(value)) else {
        let flaw = Flaw::syntax(position, "invalid properties: a Unicode escape lacks its four digits");
        return Err(flaw.remedy("write a backslash that is meant as one twice"));
    };
    let separator = slice(rest, 0, rest.len() - value.len());
    let notes = reader.on_line(position, Notes { before, separator, ..*Notes::NONE }, Line::default());
    let key = Key { name, written: written_key };
    Ok(Some(Node { key, written, notes, ..reader.node(Value::Untyped(text), position) }))
}

fn key_length(line: &str) -> usize {
    let mut is_escaped = false;
    let ends_key = |c: char| {
        let ends = !is_escaped && (c == '=' || c == ':' || BLANK.contains(&c));
        is_escaped = c == '\\' && !is_escaped;
        ends
    };
    line.find(ends_key).unwrap_or(line.len())
}

pub(super) fn escape(key: &str, whole: Key<'_>) -> String {
    let (mut out, to_ascii) = (String::new(), whole.written.is_ascii());
    for c in key.chars() {
        match c {
            '\\' | '=' | ':' | ' ' | '#' | '!' => out.extend(['\\', c]),
            _ if c.is_control() || to_ascii && !c.is_ascii() => {
                out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            }
            _ => out.push(c),
        }
    }
    out
}

/// A comment beside a document's mark would undo the mark, so there is none.
pub(super) fn emit(root: &Node<'_>, is_first: bool, is_last: bool, out: &mut Out) {
    out.push(if is_first { "" } else { "#---\n" });
    let start = out.len();
    emit_members(root, &mut String::new(), &mut Rank::default(), out);
    out.sort();
    if !is_first {
        out.drop_lines_at(start, |line| matches!(line.trim_ascii_start(), [] | [b'#' | b'!', ..]));
    }
    if is_last {
        emit_comments(root.notes.after, out);
    }
}

/// While it looks for a document's mark, Spring undoes escapes in a comment. `#\` then swallows the next line.
pub(super) fn has_escape_for_spring(comment: &str) -> bool {
    let after_sign = comment.trim_start_matches(BLANK).get(1..).unwrap_or_default();
    let after_mark = after_sign.strip_prefix("---").map(|rest| rest.trim_start_matches(BLANK));
    after_mark.unwrap_or(after_sign.trim_start_matches('-')).starts_with('\\')
}

fn emit_comments(comments: &str, out: &mut Out) {
    for line in comments.lines() {
        // A space after the sign ends Spring's search.
        match line.trim_start_matches(BLANK).split_at_checked(1).filter(|_| has_escape_for_spring(line)) {
            Some((sign, rest)) => out.push_all(&[sign, " ", rest, "\n"]),
            None => out.push_all(&[line, "\n"]),
        }
    }
}

/// `key` is the part of each key that leads to `parent`, and `line` the place of the last line.
fn emit_members(parent: &Node<'_>, key: &mut String, line: &mut Rank, out: &mut Out) {
    let length = key.len();
    for (index, member) in parent.children().iter().enumerate() {
        match member.key.written {
            written if parent.is_map() => key.extend([if length == 0 { "" } else { "." }, written]),
            "" => key.push_str(&format!("[{index}]")),
            own_index => key.extend(["[", own_index, "]"]),
        }
        // Another layer's items stand where the list does.
        *line = member.rank().filter(|rank| length == 0 || rank.layer == line.layer).unwrap_or(*line);
        out.begin(Order { line: *line, ..Order::default() });
        emit_comments(member.notes.before, out);
        if member.is_collection() {
            emit_members(member, key, line, out);
        } else {
            let separator = member.notes.separator;
            let needs_sign = separator.is_empty() || member.written.starts_with(['=', ':', '\\']);
            let sign = if needs_sign && !separator.contains(['=', ':']) { "=" } else { "" };
            out.push_all(&[key, separator, sign, member.written, "\n"]);
        }
        key.truncate(length);
    }
}
