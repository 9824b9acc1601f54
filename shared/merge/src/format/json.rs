//! JSON, with every number and string kept as it was written, and its dialects with comments.

use std::borrow::Cow;

use laminate_model::limit;

use super::Out;
use super::reader::{Flaw, NODE, Positions, Reader, rest_of_line, slice};
use crate::tree::{Key, NESTS, Node, Notes, Style, Value};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grammar {
    Strict,
    /// With comments and trailing commas.
    Commented,
}

/// To .NET, case does not count, and a colon nests.
pub(super) fn fold_for_dotnet<'a>(entry: &Node<'a>) -> Cow<'a, str> {
    let fold = |c: char| match (c, c.to_uppercase()) {
        (':', _) => NESTS,
        // It takes neither the long s nor the dotless i for a letter of ASCII.
        ('ſ' | 'ı', _) => c,
        (_, mut upper) if upper.len() == 1 => upper.next().unwrap_or(c),
        _ => c,
    };
    entry.key.name.chars().map(fold).collect()
}

pub(super) fn parse<'a>(
    text: &'a str,
    grammar: Grammar,
    reader: &mut Reader<'a, '_>,
) -> Result<Vec<Node<'a>>, Flaw> {
    let mut parser =
        Parser { text, grammar, offset: 0, positions: Positions::new(text), reader, open: Vec::new() };
    if parser.peek().is_none() {
        return Ok(Vec::new());
    }
    let before = parser.comments_since(0);
    let (root, end) = (parser.value(0)?, parser.offset);
    match parser.peek() {
        None => Ok(vec![parser.with_comments(root, before, parser.comments_since(end))]),
        Some(_) => Err(parser.unexpected("more follows the end of the value")),
    }
}

struct Parser<'a, 'r> {
    text: &'a str,
    grammar: Grammar,
    offset: usize,
    positions: Positions<'a>,
    reader: &'r Reader<'a, 'r>,
    /// The members so far of every collection that is still open.
    open: Vec<Node<'a>>,
}

impl<'a> Parser<'a, '_> {
    fn rest(&self) -> &'a str {
        slice(self.text, self.offset, self.text.len())
    }

    /// Moves to the next token, and gives its first byte.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.offset +=
                self.rest().bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n')).count();
            match self.text.as_bytes().get(self.offset).copied() {
                Some(b'/') if let Some(length) = self.comment_length(self.rest()) => self.offset += length,
                next => return next,
            }
        }
    }

    /// Of the comment that `text` begins with. Readers disagree on whether a Unicode line separator ends one.
    fn comment_length(&self, text: &str) -> Option<usize> {
        match text.strip_prefix("/*") {
            _ if self.grammar == Grammar::Strict => None,
            Some(inside) => inside.find("*/").map(|end| end + 4),
            None => text
                .starts_with("//")
                .then(|| text.find(['\n', '\u{2028}', '\u{2029}']).unwrap_or(text.len())),
        }
    }

    /// The comments between `start` and the next token.
    fn comments_since(&self, start: usize) -> &'a str {
        if self.grammar == Grammar::Strict { "" } else { slice(self.text, start, self.offset).trim() }
    }

    /// Takes the comments that end the current line.
    fn comments_beside(&mut self) -> &'a str {
        let start = self.offset;
        while let Some(length) = self.comment_length(self.rest().trim_start_matches([' ', '\t'])) {
            let end = self.text.len() - self.rest().trim_start_matches([' ', '\t']).len() + length;
            if rest_of_line(slice(self.text, self.offset, end), 0).len() < end - self.offset {
                break;
            }
            self.offset = end;
        }
        self.comments_since(start)
    }

    fn with_comments(&self, node: Node<'a>, before: &'a str, after: &'a str) -> Node<'a> {
        match (before, after) {
            ("", "") => node,
            _ => Node { notes: self.reader.store(Notes { before, after, ..*node.notes }), ..node },
        }
    }

    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.offset += usize::from(found);
        found
    }

    fn error(&self, message: &str) -> Flaw {
        Flaw::syntax(self.positions.at(self.offset), format!("invalid JSON: {message}"))
    }

    /// Names the habits that people bring from other formats, where one is the cause.
    fn unexpected(&self, otherwise: &str) -> Flaw {
        self.error(match self.rest().as_bytes() {
            [] => "it ends too early",
            [b'/', b'*', ..] if self.grammar == Grammar::Commented => "a comment is not closed",
            [b'/', b'/' | b'*', ..] => "it has a comment, which needs the merge option `format: jsonc`",
            [b'#', ..] => "it has a comment, which JSON does not allow",
            [b'\'', ..] => "a string needs double quotes",
            _ => otherwise,
        })
    }

    fn value(&mut self, depth: usize) -> Result<Node<'a>, Flaw> {
        let (first, start) = (self.peek(), self.offset);
        let position = self.positions.at(start);
        let mut closing = "";
        let value = match first {
            Some(b'{' | b'[') if depth >= limit::DEPTH => return Err(Flaw::too_deep(Some(position))),
            Some(b'{') => Value::Map(self.members(b'}', depth + 1, &mut closing)?),
            Some(b'[') => Value::List(self.members(b']', depth + 1, &mut closing)?),
            Some(b'"') => Value::Text(self.string()?),
            _ => self.word()?,
        };
        let style = if first == Some(b'"') { Style::Quoted } else { Style::Plain };
        let notes = if closing.is_empty() {
            Notes::NONE
        } else {
            self.reader.store(Notes { closing, ..*Notes::NONE })
        };
        Ok(Node {
            style,
            notes,
            written: slice(self.text, start, self.offset),
            ..self.reader.node(value, position)
        })
    }

    fn members(&mut self, close: u8, depth: usize, closing: &mut &'a str) -> Result<&'a [Node<'a>], Flaw> {
        self.offset += 1;
        let (first, mut has_comma) = (self.open.len(), false);
        loop {
            let (start, next) = (self.offset, self.peek());
            let before = self.comments_since(start);
            if next == Some(close) && has_comma && self.grammar == Grammar::Strict {
                return Err(
                    self.error("it has a trailing comma, which needs the merge option `format: jsonc`")
                );
            } else if next == Some(close) {
                (*closing, self.offset) = (before, self.offset + 1);
                break;
            } else if self.open.len() > first && !has_comma {
                return Err(self.unexpected("a comma or a closing bracket is missing"));
            }
            let member = if close == b'}' { self.entry(depth)? } else { self.value(depth)? };
            let end = self.offset;
            has_comma = self.take(b',');
            self.offset = if has_comma { self.offset } else { end };
            let after = self.comments_beside();
            self.reader.member(NODE)?;
            self.open.push(self.with_comments(member, before, after));
        }
        let members = self.reader.nodes(&self.open[first..]);
        self.open.truncate(first);
        Ok(members)
    }

    fn entry(&mut self, depth: usize) -> Result<Node<'a>, Flaw> {
        if self.peek() != Some(b'"') {
            return Err(self.unexpected("a key in double quotes is missing"));
        }
        let start = self.offset;
        let key = Key { name: self.string()?, written: slice(self.text, start, self.offset) };
        if !self.take(b':') {
            return Err(self.unexpected("a colon is missing"));
        }
        Ok(Node { key, position: self.positions.at(start), ..self.value(depth)? })
    }

    fn word(&mut self) -> Result<Value<'a>, Flaw> {
        let length =
            self.rest().bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte));
        let word = slice(self.rest(), 0, length.count());
        if !matches!(word, "null" | "true" | "false") && !is_number(word) {
            return Err(self.unexpected("this is not a value"));
        }
        self.offset += word.len();
        Ok(if word == "null" { Value::Null(word) } else { Value::Typed(word) })
    }

    fn string(&mut self) -> Result<&'a str, Flaw> {
        let (start, mut has_escapes) = (self.offset + 1, false);
        self.offset = start;
        loop {
            self.offset += match self.text.as_bytes().get(self.offset..).unwrap_or_default() {
                [b'"', ..] => break,
                [] | [b'\n', ..] => return Err(self.error("a string is not closed on its line")),
                [0..0x20, ..] => {
                    return Err(self.error("a tab or control character in a string must be escaped"));
                }
                [b'\\', escape @ ..] => {
                    has_escapes = true;
                    match escape {
                        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                        [b'u', a, b, c, d, ..]
                            if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) =>
                        {
                            6
                        }
                        _ => return Err(self.error("a backslash begins no known escape")),
                    }
                }
                _ => 1,
            };
        }
        let inner = slice(self.text, start, self.offset);
        self.offset += 1;
        Ok(if has_escapes {
            self.reader.keep(super::escape::unescape(inner, true).unwrap_or_default())
        } else {
            inner
        })
    }
}

fn is_number(word: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    is_digits(whole)
        && (whole == "0" || !whole.starts_with('0'))
        && is_digits(fraction)
        && is_digits(exponent.strip_prefix(['-', '+']).unwrap_or(exponent))
}

pub(super) fn emit(root: &Node<'_>, out: &mut Out) {
    emit_comments(root.notes.before, 0, out);
    emit_value(root, 0, out);
    out.push("\n");
    emit_comments(root.notes.after, 0, out);
}

fn emit_comments(comments: &str, indent: usize, out: &mut Out) {
    for line in comments.lines().map(str::trim) {
        out.indent(if line.is_empty() { 0 } else { indent + usize::from(line.starts_with('*')) });
        out.push_all(&[line, "\n"]);
    }
}

fn emit_value(node: &Node<'_>, indent: usize, out: &mut Out) {
    if !node.written.is_empty() && !node.written.contains('\n') {
        return out.push(node.written);
    }
    let (members, [open, close]) = (node.children(), if node.is_map() { ["{", "}"] } else { ["[", "]"] });
    if members.is_empty() && node.notes.closing.is_empty() {
        return out.push_all(&[open, close]);
    }
    out.push_all(&[open, "\n"]);
    for (index, member) in members.iter().enumerate() {
        emit_comments(member.notes.before, indent + 2, out);
        out.indent(indent + 2);
        if node.is_map() {
            out.push_all(&[member.key.written, ": "]);
        }
        emit_value(member, indent + 2, out);
        out.push(if index + 1 < members.len() { "," } else { "" });
        out.end_line(member.notes.after);
    }
    emit_comments(node.notes.closing, indent + 2, out);
    out.indent(indent);
    out.push(close);
}
