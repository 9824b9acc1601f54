//! When two values are equal, and a text that equal values share.

use super::{Node, Style, Value, looks_typed, quote};

impl Node<'_> {
    /// Lists are compared item by item, and maps key by key in any order.
    pub(crate) fn same_value(&self, other: &Node<'_>) -> bool {
        let same = |(a, b): (&Node<'_>, &Node<'_>)| a.key.name == b.key.name && a.same_value(b);
        self.tag == other.tag
            && match (self.as_read().value, other.as_read().value) {
                (Value::Text(a), Value::Text(b))
                | (Value::Typed(a), Value::Typed(b))
                | (Value::Untyped(a), Value::Untyped(b))
                | (Value::Null(a), Value::Null(b)) => a == b,
                (Value::Bare, Value::Bare) => true,
                (Value::Bytes(a), Value::Bytes(b)) => a == b,
                (Value::List(a), Value::List(b)) => a.len() == b.len() && a.iter().zip(b).all(same),
                (Value::Map(a), Value::Map(b)) => a.len() == b.len() && by_key(a).zip(by_key(b)).all(same),
                _ => false,
            }
    }

    /// Of a key's several lines, the one that the app takes.
    pub(crate) fn as_read(&self) -> &Self {
        match (self.value, self.style) {
            (Value::List([line, ..]), Style::FirstCounts) | (Value::List([.., line]), Style::LastCounts) => {
                line
            }
            _ => self,
        }
    }

    /// The value for people to read: like [`Self::fingerprint`], without quotes that say nothing.
    pub(crate) fn text(&self) -> Vec<u8> {
        match self.as_read().value {
            Value::Bytes(bytes) => bytes.to_vec(),
            Value::Untyped(text) => text.into(),
            Value::Text(text) if self.tag.is_none() && reads_as_text(text) => text.into(),
            _ => self.fingerprint().into_bytes(),
        }
    }

    /// One line that equal values share, and no others.
    pub(crate) fn fingerprint(&self) -> String {
        let mut out = String::new();
        self.write_fingerprint(&mut out);
        out
    }

    fn write_fingerprint(&self, out: &mut String) {
        if let Some(tag) = self.tag {
            out.extend([tag, " "]);
        }
        match self.value {
            Value::Text(text) | Value::Untyped(text) => out.push_str(&quote(text)),
            Value::Typed(text) | Value::Null(text) => out.push_str(text),
            Value::Bare => out.push_str("(no value)"),
            Value::Bytes(bytes) => out.extend(bytes.escape_ascii().map(char::from)),
            Value::List(items) => write_members(items.iter(), ['[', ']'], out),
            Value::Map(entries) => write_members(by_key(entries), ['{', '}'], out),
        }
    }
}

fn write_members<'a>(
    members: impl Iterator<Item = &'a Node<'a>>,
    [open, close]: [char; 2],
    out: &mut String,
) {
    out.push(open);
    for (index, member) in members.enumerate() {
        out.push_str(if index == 0 { "" } else { ", " });
        // An item has a key only where its format lets it choose its own index.
        let name = member.key.name;
        if open == '{' || !name.is_empty() {
            let is_word = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
            if is_word && (member.key.written == name || !looks_typed(name)) {
                out.push_str(name);
            } else {
                out.push_str(&quote(name));
            }
            out.push_str(": ");
        }
        member.write_fingerprint(out);
    }
    out.push(close);
}

fn by_key<'a>(entries: &'a [Node<'a>]) -> impl Iterator<Item = &'a Node<'a>> {
    let mut sorted: Vec<_> = entries.iter().collect();
    sorted.sort_by_key(|entry| entry.key.name);
    sorted.into_iter()
}

/// Whether `text` without quotes could be taken for nothing else, in any format.
fn reads_as_text(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphanumeric() || c == '/')
        && !text.ends_with(' ')
        && !text.contains(char::is_control)
        && !looks_typed(text)
        && !matches!(text, "inf" | "nan")
}
