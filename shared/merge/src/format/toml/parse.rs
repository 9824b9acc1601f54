//! Builds the tree from a parsed TOML document, taking each value's text from the source.

use std::ops::Range;

use laminate_model::{Position, limit};
use toml_edit::{Decor, Document, Item, RawString, Table, TableLike, TomlError};

use crate::format::reader::{Flaw, NODE, Positions, Reader, slice};
use crate::tree::{Key, Line, Node, Notes, Style, Value, quote};

pub(in crate::format) fn parse<'a>(
    text: &'a str,
    reader: &mut Reader<'a, '_>,
) -> Result<Vec<Node<'a>>, Flaw> {
    let masked = super::variables::mask(text);
    super::cost::charge(&masked, reader)?;
    let builder = Builder { text, positions: Positions::new(text), reader };
    let document = Document::parse(&*masked).map_err(|error| builder.flaw(&error))?;
    let entries = builder.entries(document.as_table(), 1)?;
    Ok(reader.document(&entries, builder.source(document.trailing().span())).into_iter().collect())
}

struct Builder<'a, 'r> {
    text: &'a str,
    positions: Positions<'a>,
    reader: &'r Reader<'a, 'r>,
}

impl<'a> Builder<'a, '_> {
    fn source(&self, span: Option<Range<usize>>) -> &'a str {
        span.map_or("", |span| slice(self.text, span.start, span.end))
    }

    fn position(&self, span: Option<Range<usize>>) -> Position {
        self.positions.at(span.map_or(0, |span| span.start))
    }

    /// The whole lines before something, and the comment after it.
    fn comments(&self, before: &Decor, after: &Decor) -> (&'a str, &'a str) {
        let source = |raw: Option<&RawString>| self.source(raw.and_then(RawString::span));
        (source(before.prefix()).trim_end_matches([' ', '\t']), source(after.suffix()).trim())
    }

    fn entries(&self, table: &dyn TableLike, depth: usize) -> Result<Vec<Node<'a>>, Flaw> {
        let mut entries = Vec::with_capacity(table.len());
        for (key, item) in table.iter().filter_map(|(name, _)| table.get_key_value(name)) {
            self.reader.member(NODE)?;
            let position = self.position(key.span());
            if depth > limit::DEPTH {
                return Err(Flaw::too_deep(Some(position)));
            } else if !self.source(key.span()).starts_with(['"', '\''])
                && self.source(key.span()).contains('$')
            {
                return Err(Flaw::syntax(position, "invalid TOML: a variable stands in a key"));
            }
            let node = match item {
                Item::None => continue,
                Item::Value(value) => {
                    let (before, after) = self.comments(key.leaf_decor(), value.decor());
                    Node { notes: self.notes(position, before, after), ..self.value(value, depth)? }
                }
                Item::Table(table) => self.table(table, depth)?,
                Item::ArrayOfTables(tables) => {
                    let item = |table| self.reader.member(NODE).and_then(|()| self.table(table, depth + 1));
                    let items: Result<Vec<_>, _> = tables.iter().map(item).collect();
                    let items = self.reader.nodes(&items?);
                    let notes = self.notes(items.first().map_or(position, |first| first.position), "", "");
                    Node { notes, ..self.reader.node(Value::List(items), position) }
                }
            };
            let written = match self.source(key.span()) {
                "" => self.reader.keep(quote(key.get())),
                written => written,
            };
            let name = if written == key.get() { written } else { self.reader.copy(key.get()) };
            entries.push(Node { key: Key { name, written }, position, ..node });
        }
        Ok(entries)
    }

    fn table(&self, table: &Table, depth: usize) -> Result<Node<'a>, Flaw> {
        let style = match table {
            _ if table.is_dotted() => Style::Dotted,
            _ if table.is_implicit() => Style::Implied,
            _ => Style::Plain,
        };
        let (before, after) = self.comments(table.decor(), table.decor());
        let (entries, position) =
            (self.reader.nodes(&self.entries(table, depth + 1)?), self.position(table.span()));
        // A table with no header stands where its first member does.
        let first = entries.iter().filter_map(Node::rank).min().filter(|_| style != Style::Plain);
        let notes = self.notes(
            first.map_or(position, |first| Position { line: first.line, column: 1 }),
            before,
            after,
        );
        Ok(Node { style, notes, ..self.reader.node(Value::Map(entries), position) })
    }

    fn notes(&self, position: Position, before: &'a str, after: &'a str) -> &'a Notes<'a> {
        self.reader.on_line(position, Notes { before, after, ..*Notes::NONE }, Line::default())
    }

    fn value(&self, value: &toml_edit::Value, depth: usize) -> Result<Node<'a>, Flaw> {
        let (mut written, position) = (self.source(value.span()), self.position(value.span()));
        let value = match value {
            toml_edit::Value::String(text) if written.starts_with(['"', '\'']) => {
                Value::Text(self.reader.copy(text.value()))
            }
            toml_edit::Value::Array(_) if depth >= limit::DEPTH => {
                return Err(Flaw::too_deep(Some(position)));
            }
            toml_edit::Value::Array(items) => {
                let item = |item| self.reader.member(NODE).and_then(|()| self.value(item, depth + 1));
                let items: Result<Vec<_>, _> = items.iter().map(item).collect();
                Value::List(self.reader.nodes(&items?))
            }
            toml_edit::Value::InlineTable(table) => {
                if table.is_dotted() {
                    written = "";
                }
                Value::Map(self.reader.nodes(&self.entries(table, depth + 1)?))
            }
            _ => Value::Typed(written),
        };
        Ok(Node { written, style: Style::Inline, ..self.reader.node(value, position) })
    }

    /// An error's `Display` quotes the line. Its `message` is fixed text.
    fn flaw(&self, error: &TomlError) -> Flaw {
        let position = self.position(error.span());
        if error.message().contains("recurs") {
            let message = "it is nested past the limit of 80 levels for TOML".into();
            return Flaw { message, ..Flaw::too_deep(Some(position)) };
        }
        Flaw::syntax(position, format!("invalid TOML: {}", error.message()))
    }
}
