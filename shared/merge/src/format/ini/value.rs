//! Where a line's key and value begin and end.

use laminate_model::Position;

use super::syntax::{Sign, Syntax, ValueEnd};
use super::{BLANK, TRIPLE_QUOTE};
use crate::format::reader::{Flaw, Reader, rest_of_line, slice};

/// The key and what there is of the value on its line. `None` for a key alone.
pub(super) fn split(statement: &str, sign: Sign) -> Option<(&str, &str)> {
    let at = match sign {
        Sign::Likeliest => {
            let colon = statement.find(": ").filter(|colon| !slice(statement, 0, *colon).contains('='));
            colon.or_else(|| statement.find('=')).or_else(|| statement.find(':'))?
        }
        Sign::EqualsOrColon => statement.find(['=', ':'])?,
        Sign::Equals | Sign::EqualsOrSwitch | Sign::EqualsAlways => statement.find('=')?,
        Sign::Blanks { words, or_equals } => {
            let ends_word = |c: char| BLANK.contains(&c) || or_equals && c == '=';
            let (first, rest) = statement.split_at(statement.find(ends_word).unwrap_or(statement.len()));
            let mut rest = rest.trim_start_matches(BLANK);
            let mut key = first;
            rest = rest.strip_prefix('=').filter(|_| or_equals).unwrap_or(rest).trim_start_matches(BLANK);
            for _ in 1..words(first, rest) {
                rest = rest.trim_start_matches(|c| !BLANK.contains(&c));
                key = slice(statement, 0, statement.len() - rest.len()).trim_end_matches(BLANK);
                rest = rest.trim_start_matches(BLANK);
            }
            return Some((key, rest));
        }
    };
    let (key, value) = (slice(statement, 0, at), slice(statement, at + 1, statement.len()));
    Some((key.trim_end_matches(BLANK), value.trim_start_matches(BLANK)))
}

/// `statement` up to the comment on its line, where the program has such comments.
pub(super) fn without_comment(statement: &str, end: ValueEnd) -> &str {
    let quotes = match end {
        ValueEnd::Hash(quotes) => quotes,
        ValueEnd::HashWord => "'\"",
        // A comment after a value is found with the value's end.
        ValueEnd::Semicolon => {
            let comment = statement.find([';', '=']).filter(|at| statement.as_bytes()[*at] == b';');
            return slice(statement, 0, comment.unwrap_or(statement.len()));
        }
        _ => return statement,
    };
    let (mut open, mut is_escaped) = (None, false);
    for (at, c) in statement.char_indices() {
        let before = slice(statement, 0, at);
        match open {
            None if c == '#' && (end != ValueEnd::HashWord || before.ends_with(BLANK)) => return before,
            None if quotes.contains(c) => open = Some(c),
            Some(quote) if c == quote && !is_escaped => open = None,
            _ => {}
        }
        is_escaped = open.is_some() && c == '\\' && !is_escaped;
    }
    statement
}

/// Whether a `#` after `value` would not begin a comment.
pub(super) fn is_open(value: &str, end: ValueEnd) -> bool {
    matches!(end, ValueEnd::Hash(_) | ValueEnd::HashWord)
        && without_comment(&format!("{value} #"), end).ends_with('#')
}

/// The length of the PHP value that `text` begins with. `None` if a quote is not closed.
pub(super) fn php_length(text: &str) -> Option<usize> {
    let (bytes, mut at, mut open) = (text.as_bytes(), 0, None);
    loop {
        match (bytes.get(at..).unwrap_or_default(), open) {
            ([] | [b';' | b'\n', ..], None) => return Some(at.min(text.len())),
            ([], Some(_)) => return None,
            ([quote @ (b'"' | b'\''), ..], None) => open = Some(*quote),
            // For Windows' paths, a quote that ends its line is not escaped.
            ([b'\\', b'"'] | [b'\\', b'"', b'\n', ..], Some(b'"')) => {}
            ([b'\\', ..], Some(b'"')) => at += 1,
            ([byte, ..], Some(quote)) if *byte == quote => open = None,
            _ => {}
        }
        at += 1;
    }
}

pub(super) fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches(BLANK).len()
}

/// A value runs on through triple quotes, and through lines that are indented further than its key.
pub(super) fn continued_end(
    syntax: &Syntax,
    text: &str,
    start: usize,
    indent: usize,
    position: Position,
    reader: &mut Reader<'_, '_>,
) -> Result<usize, Flaw> {
    let first = rest_of_line(text, start);
    let mut end = start + first.len();
    let is_any_ini = syntax.end != ValueEnd::Indentation;
    if is_any_ini && first.strip_prefix(TRIPLE_QUOTE).is_some_and(|rest| !rest.contains(TRIPLE_QUOTE)) {
        let close = slice(text, end, text.len()).find(TRIPLE_QUOTE);
        end += close.ok_or_else(|| Flaw::syntax(position, "invalid INI: a triple quote is not closed"))?;
        end += rest_of_line(text, end).len();
    }
    let (mut next, mut is_doubtful) = (end + 1, false);
    while next < text.len() {
        let line = rest_of_line(text, next);
        next += line.len() + 1;
        if syntax.is_note(line) {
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
    if is_doubtful && is_any_ini {
        let message =
            "a line below this key is indented further, so some readers take it for more of the value";
        reader.flaws.push(Flaw::ambiguous(position, message, "indent the keys of a section alike"));
    }
    let is_unquoted_line =
        end == start + first.len() && !first.starts_with(['"', '`']) && !first.ends_with('\\');
    let comment = first.match_indices(['#', ';']).find(|(at, _)| slice(first, 0, *at).ends_with(BLANK));
    Ok(comment
        .filter(|_| syntax.end == ValueEnd::CommentOrTripleQuote && is_unquoted_line)
        .map_or(end, |(at, _)| start + at))
}
