//! The one tree that every format parses to and emits from.
//!
//! Nodes borrow from the layer's text and from an arena, so they are `Copy`: an alias, or a part of a
//! layer that the merge leaves alone, is shared and not copied. Nothing here is `Debug`, since any
//! node may hold a Secret's value.

mod compare;
mod dialect;
mod path;
mod scalar;

use laminate_model::Position;
pub(crate) use path::{Path, duplicates};
pub(crate) use scalar::{looks_typed, quote};

pub(crate) use self::dialect::{Dialect, FlatKeys, ListRule, NESTS, NewEntry};

/// A value, with the key that it stands under if it is in a map.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub key: Key<'a>,
    pub value: Value<'a>,
    /// The value as its layer spelt it. Empty for a collection that must be laid out anew.
    pub written: &'a str,
    pub style: Style,
    /// A tagged node is one value, whatever is in it.
    pub tag: Option<&'a &'a str>,
    pub notes: &'a Notes<'a>,
    /// Which of the file's layers it is from, counting from the weakest.
    pub layer: u16,
    pub position: Position,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Key<'a> {
    pub name: &'a str,
    pub written: &'a str,
}

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    /// A string to every reader, however it is quoted.
    Text(&'a str),
    /// A number, a boolean, a date, or anything else that some reader would not take for a string.
    Typed(&'a str),
    /// A value of a format that has no types.
    Untyped(&'a str),
    Null(&'a str),
    /// A key with nothing after it.
    Bare,
    /// A file that is not parsed.
    Bytes(&'a [u8]),
    List(&'a [Node<'a>]),
    Map(&'a [Node<'a>]),
}

/// How a value is laid out. It never makes two values differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// Unquoted, or a collection with a line for each member.
    Plain,
    Quoted,
    /// YAML's `|`.
    Literal,
    /// YAML's `>`.
    Folded,
    /// A collection in brackets.
    Inline,
    /// A TOML table that is made by dotted keys.
    Dotted,
    /// A TOML table that has no header of its own.
    Implied,
    /// A scalar that is also a list of one, as an INI key is.
    Repeatable,
    /// The lines of a key that is given several times, of which the app takes only the first, or only the last.
    FirstCounts,
    LastCounts,
    /// A collection that is written as keys with indexes, such as `x[0].name`.
    Indexed,
}

/// What surrounds an entry. It stays with the key when the value is replaced.
#[derive(Clone, Copy)]
pub(crate) struct Notes<'a> {
    /// The comments and blank lines above it.
    pub before: &'a str,
    /// The comment on its line or, for a document, the lines that end it.
    pub after: &'a str,
    /// What stands between key and value, in the formats that give a choice.
    pub separator: &'a str,
    /// The comments above a collection's closing bracket.
    pub closing: &'a str,
    /// Set in the formats whose lines need not be in the order of the tree.
    pub line: Option<&'a Line<'a>>,
}

impl Notes<'_> {
    pub(crate) const NONE: &'static Notes<'static> =
        &Notes { before: "", after: "", separator: "", closing: "", line: None };
}

/// Where an entry stood in its layer.
#[derive(Clone, Copy, Default)]
pub(crate) struct Line<'a> {
    pub rank: Rank,
    pub indent: &'a str,
    /// Its key as written, which an item of a list has nowhere else.
    pub key: &'a str,
    /// The header above it, if that opens its section for a second time.
    pub reopened: Option<&'a Node<'a>>,
}

/// Sorts lines as a merged file has them: those of weaker layers first, and each layer's in its own order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub layer: u16,
    pub line: u32,
}

impl<'a> Node<'a> {
    pub(crate) fn new(value: Value<'a>, layer: u16, position: Position) -> Self {
        let (key, style, notes) = (Key::default(), Style::Plain, Notes::NONE);
        Self { key, value, written: "", style, tag: None, notes, layer, position }
    }

    /// The members of a list or a map.
    pub(crate) fn children(&self) -> &'a [Node<'a>] {
        match self.value {
            Value::List(children) | Value::Map(children) => children,
            _ => &[],
        }
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub(crate) fn is_collection(&self) -> bool {
        matches!(self.value, Value::List(_) | Value::Map(_))
    }

    /// The text of a scalar that is not null.
    pub(crate) fn scalar(&self) -> Option<&'a str> {
        match self.value {
            Value::Text(text) | Value::Typed(text) | Value::Untyped(text) => Some(text),
            _ => None,
        }
    }

    /// Its key's name, without the heading that this has where sections do not count.
    pub(crate) fn key_alone(&self) -> &'a str {
        let has_heading =
            self.notes.line.is_some_and(|line| !line.key.is_empty() && line.key.len() < self.key.name.len());
        if has_heading { self.key.written } else { self.key.name }
    }

    /// Whether all readers of lines agree on where its key and its value end.
    pub(crate) fn is_plain_line(&self) -> bool {
        fn is_one_line(node: &Node<'_>) -> bool {
            let breaks = |c: char| c.is_control() && c != '\t' || matches!(c, '\u{2028}' | '\u{2029}');
            node.is_map() || !node.written.contains(breaks) && node.children().iter().all(is_one_line)
        }
        let is_plain =
            |c: char| c.is_ascii_alphanumeric() || "_-./@ ".contains(c) || c == ':' && self.is_map();
        self.key_alone().chars().all(is_plain) && is_one_line(self)
    }

    pub(crate) fn rank(&self) -> Option<Rank> {
        self.notes.line.map(|line| line.rank)
    }

    /// Whether it is a key alone, as each line of pasted base64 is, with or without its padding.
    pub(crate) fn has_no_value(&self) -> bool {
        match self.value {
            Value::Bare => true,
            Value::Untyped(_) => self.written.bytes().all(|byte| byte == b'='),
            Value::List(lines) => !lines.is_empty() && lines.iter().all(Self::has_no_value),
            _ => false,
        }
    }

    /// What is shown in place of a key that is all that a Secret's line holds.
    pub(crate) fn hidden_key(&self) -> String {
        format!("hidden-key-{}", self.position.line)
    }

    /// Whether replacing it loses nothing.
    pub(crate) fn is_placeholder(&self) -> bool {
        matches!(self.value, Value::Null(_) | Value::Bare | Value::List([]) | Value::Map([]))
    }
}
