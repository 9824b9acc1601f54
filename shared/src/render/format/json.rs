//! JSON, with every number and string kept as it was written.

use super::Out;
use super::reader::{Flaw, NODE, Positions, Reader, slice};
use crate::model::limit;
use crate::render::tree::{Key, Node, Style, Value};

pub(super) fn parse<'a>(text: &'a str, reader: &mut Reader<'a, '_>) -> Result<Vec<Node<'a>>, Flaw> {
    let mut parser = Parser { text, offset: 0, positions: Positions::new(text), reader, open: Vec::new() };
    if parser.peek().is_none() {
        return Ok(Vec::new());
    }
    let root = parser.value(0)?;
    match parser.peek() {
        None => Ok(vec![root]),
        Some(_) => Err(parser.unexpected("more follows the end of the value")),
    }
}

struct Parser<'a, 'r> {
    text: &'a str,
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
        self.offset += self.rest().bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n')).count();
        self.text.as_bytes().get(self.offset).copied()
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
            [b'/', b'/' | b'*', ..] | [b'#', ..] => "it has a comment, which JSON does not allow",
            [b'\'', ..] => "a string needs double quotes",
            _ => otherwise,
        })
    }

    fn value(&mut self, depth: usize) -> Result<Node<'a>, Flaw> {
        let (first, start) = (self.peek(), self.offset);
        let position = self.positions.at(start);
        let value = match first {
            Some(b'{' | b'[') if depth >= limit::DEPTH => return Err(Flaw::too_deep(Some(position))),
            Some(b'{') => Value::Map(self.members(b'}', depth + 1)?),
            Some(b'[') => Value::List(self.members(b']', depth + 1)?),
            Some(b'"') => Value::Text(self.string()?),
            _ => self.word()?,
        };
        let style = if first == Some(b'"') { Style::Quoted } else { Style::Plain };
        Ok(Node { style, written: slice(self.text, start, self.offset), ..self.reader.node(value, position) })
    }

    fn members(&mut self, close: u8, depth: usize) -> Result<&'a [Node<'a>], Flaw> {
        self.offset += 1;
        let first = self.open.len();
        while !self.take(close) {
            if self.open.len() > first && !self.take(b',') {
                return Err(self.unexpected("a comma or a closing bracket is missing"));
            } else if self.peek() == Some(close) {
                return Err(self.error("it has a trailing comma, which JSON does not allow"));
            }
            let member = if close == b'}' { self.entry(depth)? } else { self.value(depth)? };
            self.reader.member(NODE)?;
            self.open.push(member);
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
    emit_value(root, 0, out);
    out.push("\n");
}

fn emit_value(node: &Node<'_>, indent: usize, out: &mut Out) {
    if !node.written.is_empty() && !node.written.contains('\n') {
        return out.push(node.written);
    }
    out.push(if node.is_map() { "{" } else { "[" });
    for (index, member) in node.children().iter().enumerate() {
        out.push(if index == 0 { "\n" } else { ",\n" });
        out.indent(indent + 2);
        if node.is_map() {
            out.push_all(&[member.key.written, ": "]);
        }
        emit_value(member, indent + 2, out);
    }
    if !node.children().is_empty() {
        out.push("\n");
        out.indent(indent);
    }
    out.push(if node.is_map() { "}" } else { "]" });
}
