//! A YAML scalar or tag, in a form that can be written at any indentation.

use std::borrow::Cow;

use granit_parser::{ScalarStyle, Span, Tag};
use laminate_model::Position;

use crate::format::reader::Reader;
use crate::tree::{Node, Style, Value, looks_typed, quote};

const CORE_TAGS: &str = "tag:yaml.org,2002:";

pub(super) fn position(span: &Span) -> Position {
    Position::new(span.start.line(), span.start.col() + 1)
}

/// `source` is what `span` covers.
pub(super) fn scalar<'a>(
    text: Cow<'a, str>,
    style: ScalarStyle,
    source: &'a str,
    span: &Span,
    reader: &Reader<'a, '_>,
) -> Node<'a> {
    let text = if text == source { source } else { reader.keep(text) };
    let quoted = || (Value::Text(text), Style::Quoted, reader.keep(quote(text)));
    let (value, style, written) = match style {
        // The parser gives a missing value as `~`.
        ScalarStyle::Plain if text.is_empty() || text == "~" && source != "~" => {
            (Value::Bare, Style::Plain, "")
        }
        ScalarStyle::Plain => match text {
            "~" | "null" | "Null" | "NULL" => (Value::Null(text), Style::Plain, text),
            _ if looks_typed(text) => (Value::Typed(text), Style::Plain, text),
            _ if cannot_move(text) => quoted(),
            _ => (Value::Text(text), Style::Plain, source),
        },
        ScalarStyle::Literal | ScalarStyle::Folded if text.trim().is_empty() => quoted(),
        ScalarStyle::Literal => (Value::Text(text), Style::Literal, text.trim_end_matches('\n')),
        ScalarStyle::Folded => {
            let lines = folded_lines(text, source, span.indent.unwrap_or(0));
            (Value::Text(text), Style::Folded, reader.keep(lines))
        }
        _ => (Value::Text(text), Style::Quoted, source),
    };
    Node { style, written, ..reader.node(value, position(span)) }
}

/// Whether a block scalar at the end of a file stops within a line. The parser adds a line end there, and apps' parsers do not.
pub(super) fn lacks_line_end(style: ScalarStyle, source: &str) -> bool {
    matches!(style, ScalarStyle::Literal | ScalarStyle::Folded)
        && !source.trim_end_matches(' ').ends_with('\n')
}

/// Whether unquoted `text` is a string only in some places, such as between brackets or away from the margin.
fn cannot_move(text: &str) -> bool {
    match text.as_bytes() {
        [b'-' | b'?', rest @ ..] | [b'.', b'.', b'.', rest @ ..]
            if rest.first().is_none_or(u8::is_ascii_whitespace) =>
        {
            true
        }
        [b'-', b'-', b'-', rest @ ..] if rest.first().is_none_or(u8::is_ascii_whitespace) => true,
        [.., b':'] | [b'|' | b'>' | b'%', ..] | [0xef, 0xbb, 0xbf, ..] => true,
        _ => false,
    }
}

/// The lines of a `>` scalar as they were broken, without their indentation. `source` begins at the first word.
fn folded_lines(text: &str, source: &str, indent: usize) -> String {
    let mut lines: String = text.chars().take_while(|c| *c == '\n').collect();
    for (index, line) in source.split_inclusive('\n').enumerate() {
        let margin =
            if index == 0 { 0 } else { line.bytes().take(indent).take_while(|byte| *byte == b' ').count() };
        lines.push_str(line.get(margin..).unwrap_or_default());
    }
    lines.truncate(lines.trim_end_matches('\n').len());
    lines
}

/// A tag, spelt so that it needs no `%TAG` directive.
pub(super) fn tag(tag: &Tag) -> String {
    let uri = format!("{}{}", tag.handle(), tag.suffix());
    let (open, name, close, allowed) = match (uri.strip_prefix(CORE_TAGS), uri.strip_prefix('!')) {
        (Some(name), _) if !name.is_empty() => ("!!", name, "", ""),
        (_, Some(name)) => ("!", name, "", ""),
        _ => ("!<", uri.as_str(), ">", ",[]!"),
    };
    let mut out = open.to_owned();
    for byte in name.bytes() {
        let c = char::from(byte);
        if c.is_ascii_alphanumeric() || "-#;/?:@&=+$_.~*'()".contains(c) || allowed.contains(c) {
            out.push(c);
        } else {
            out.push_str(&format!("%{byte:02X}"));
        }
    }
    out + close
}
