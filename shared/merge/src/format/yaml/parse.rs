//! Builds the tree from YAML events, resolving anchors and `<<` on the way.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Marker, ScanError, Span, StructureStyle, Tag};
use laminate_model::{Position, Reason, limit};
use laminate_yaml::Events;

use super::comments::Comments;
use super::emit::key_text;
use super::scalar::{self, position};
use super::variables;
use crate::budget::Cost;
use crate::format::reader::{Flaw, NODE, Positions, Reader, slice};
use crate::tree::{Key, Node, Notes, Style, Value};

pub(in crate::format) fn parse<'a>(
    text: &'a str,
    reader: &mut Reader<'a, '_>,
) -> Result<Vec<Node<'a>>, Flaw> {
    // Some parsers end a line at these characters, so text in a comment could become a key and undo a policy.
    if let Some(offset) =
        ["\u{85}", "\u{2028}", "\u{2029}"].iter().filter(|_| !text.is_ascii()).find_map(|c| text.find(c))
    {
        let message = "a Unicode line separator ends the line in YAML 1.1, but not in 1.2";
        let remedy = "remove it, or write it as an escape within double quotes";
        reader.flaws.push(Flaw::ambiguous(Positions::new(text).at(offset), message, remedy));
    }
    let flaws = reader.flaws.len();
    match build(text, None, reader) {
        Err(flaw) if flaw.reason == Reason::Syntax => {
            reader.flaws.truncate(flaws);
            let masked = variables::mask(text).ok_or(flaw)?;
            build(text, Some(reader.copy(&masked)), reader)
        }
        built => built,
    }
}

fn build<'a>(
    text: &'a str,
    masked: Option<&'a str>,
    reader: &mut Reader<'a, '_>,
) -> Result<Vec<Node<'a>>, Flaw> {
    let events = Events::new(masked.unwrap_or(text));
    let (comments, anchors) = (Comments::new(text), HashMap::new());
    let mut builder = Builder {
        text,
        is_masked: masked.is_some(),
        events,
        reader,
        comments,
        anchors,
        open: Vec::new(),
        lines: 0,
        deepest: 0,
        brackets: 0,
    };
    let mut documents: Vec<Node<'a>> = Vec::new();
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(documents),
            (Event::DocumentStart(explicit, _), span) => documents.extend(builder.document(explicit, &span)?),
            _ => {}
        }
    }
}

/// Its entries in our table and in the parser's.
const ANCHOR: usize = 600;
/// Comparing or printing a value writes it out on one line, with escapes.
const ESCAPED: usize = 4;

/// An anchored node, with what each alias of it adds to the file.
#[derive(Clone, Copy)]
struct Anchored<'a> {
    node: Node<'a>,
    bytes: usize,
    lines: usize,
    height: usize,
}

struct Builder<'a, 'b, 'r> {
    text: &'a str,
    /// Whether the events are of a text whose variables are masked.
    is_masked: bool,
    events: Events<'a>,
    reader: &'r mut Reader<'a, 'b>,
    comments: Comments<'a>,
    anchors: HashMap<usize, Anchored<'a>>,
    /// The members so far of every collection that is still open.
    open: Vec<Node<'a>>,
    /// How many values there have been, counting those in aliases.
    lines: usize,
    /// The greatest depth reached within the current node.
    deepest: usize,
    /// How many flow collections are open.
    brackets: usize,
}

type Spanned<'a> = (Event<'a>, Span);

fn offset(marker: &Marker) -> usize {
    marker.byte_offset().unwrap_or(0)
}

impl<'a> Builder<'a, '_, '_> {
    fn next(&mut self) -> Result<Spanned<'a>, Flaw> {
        self.events.next().unwrap_or(Ok((Event::StreamEnd, Span::default()))).map_err(|error| flaw(&error))
    }

    /// `None` if it is empty.
    fn document(&mut self, explicit: bool, start: &Span) -> Result<Option<Node<'a>>, Flaw> {
        self.reader.member(2 * NODE)?;
        let mut before = "";
        if explicit {
            before = self.reader.keep(format!("{}---\n", self.comments.above(offset(&start.start))));
            self.comments.pass(offset(&start.end));
        }
        let first = self.next()?;
        let root = self.node(first, 0)?;
        let (_, end) = self.next()?;
        let after = self.comments.above(offset(&end.start));
        let is_empty = matches!(root.value, Value::Bare) && root.tag.is_none();
        Ok((!is_empty).then(|| Node { notes: self.reader.notes(before, after, ""), ..root }))
    }

    /// `depth` is the number of collections around it.
    fn node(&mut self, (event, span): Spanned<'a>, depth: usize) -> Result<Node<'a>, Flaw> {
        let (start, size, lines) = (offset(&span.start), self.reader.size, self.lines);
        let deepest_outside = std::mem::replace(&mut self.deepest, depth);
        self.lines += 1;
        let (mut node, anchor, tag) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let source = slice(self.text, start, offset(&span.end));
                let has_variable = self.is_masked && variables::is_masked(&text);
                let mut text = if has_variable { variables::unmask(&text).into() } else { text };
                if offset(&span.end) == self.text.len()
                    && scalar::lacks_line_end(style, source)
                    && text.ends_with('\n')
                {
                    text.to_mut().pop();
                }
                let mut node = scalar::scalar(text, style, source, &span, self.reader);
                if has_variable && self.brackets > 0 && node.style == Style::Plain && !source.contains('\n') {
                    node.style = Style::Inline;
                }
                if !matches!(node.value, Value::Bare) {
                    self.comments.pass(start + source.trim_end().len());
                }
                (node, anchor, tag)
            }
            Event::SequenceStart(style, anchor, tag) => {
                (self.collection(false, style, &span, depth + 1)?, anchor, unless_core(tag, "seq"))
            }
            Event::MappingStart(style, anchor, tag) => {
                (self.collection(true, style, &span, depth + 1)?, anchor, unless_core(tag, "map"))
            }
            Event::Alias(anchor) => (self.alias(anchor, &span, depth)?, 0, None),
            _ => return Err(Flaw::syntax(position(&span), "invalid YAML: a value is missing")),
        };
        if let Some(tag) = tag {
            let tag = self.reader.keep(scalar::tag(&tag));
            // A `%TAG` directive can make each one far longer than it is written.
            self.reader.budget.spend(Cost::new(16 + ESCAPED * tag.len(), 20 * tag.len()));
            node.tag = Some(self.reader.arena.alloc(tag));
        }
        if anchor != 0 {
            self.reader.scratch(ANCHOR)?;
            let comment_bytes =
                self.comments.cursor().saturating_sub(start) + node.tag.map_or(0, |tag| tag.len());
            let (bytes, lines) = (comment_bytes + self.reader.size - size, self.lines - lines);
            self.anchors.insert(anchor, Anchored { node, bytes, lines, height: self.deepest - depth });
        }
        self.deepest = self.deepest.max(deepest_outside);
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, span: &Span, depth: usize) -> Result<Node<'a>, Flaw> {
        let position = position(span);
        self.comments.pass(offset(&span.end));
        let Some(anchored) = self.anchors.get(&anchor) else {
            let message = "an alias refers to the value that it is in";
            self.reader.flaws.push(Flaw::ambiguous(position, message, "write the value out"));
            return Ok(self.reader.node(Value::Null("~"), position));
        };
        self.reader.size += anchored.bytes + anchored.lines * 2 * depth;
        self.lines += anchored.lines;
        self.deepest = depth + anchored.height;
        if self.reader.size > limit::FILE_BYTES {
            Err(Flaw::too_large(Some(position)))
        } else if self.deepest > limit::DEPTH {
            Err(Flaw::too_deep(Some(position)))
        } else {
            // An alias shares its anchor's nodes, but all that walks the tree visits them once more.
            let steps = anchored.bytes * 2 + anchored.lines * (80 + 8 * self.deepest);
            self.reader.budget.spend(Cost::new(ESCAPED * anchored.bytes, steps));
            Ok(Node { position, ..anchored.node })
        }
    }

    fn collection(
        &mut self,
        is_map: bool,
        style: StructureStyle,
        span: &Span,
        depth: usize,
    ) -> Result<Node<'a>, Flaw> {
        if depth > limit::DEPTH {
            return Err(Flaw::too_deep(Some(position(span))));
        }
        let (first, is_flow) = (self.open.len(), style == StructureStyle::Flow);
        let size = self.reader.size;
        self.deepest = depth;
        self.brackets += usize::from(is_flow);
        let end = loop {
            let member = match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, end) => break end,
                key if is_map => self.entry(key, depth)?,
                item => self.item(item, depth)?,
            };
            self.reader.member(NODE)?;
            self.open.push(member);
        };
        self.brackets -= usize::from(is_flow);
        if is_flow {
            self.comments.pass(offset(&end.end));
        }
        if is_map && self.open[first..].iter().any(is_merge_key) {
            self.reader.scratch(NODE * (self.open.len() - first))?;
            let entries = self.open.split_off(first);
            self.resolve_merge_keys(&entries)?;
        }
        let members = self.reader.nodes(&self.open[first..]);
        self.open.truncate(first);
        let value = if is_map { Value::Map(members) } else { Value::List(members) };
        let style =
            if is_flow && span.start.line() == end.start.line() { Style::Inline } else { Style::Plain };
        // YAML reads `{{ x }}` as a map whose key is a map. Whatever expands it later needs the very text.
        let source = slice(self.text, offset(&span.start), offset(&end.end));
        let has_alias = self.reader.size != size;
        let is_lone_key = matches!(members, [Node { value: Value::Bare, .. }]) && style == Style::Inline;
        if is_lone_key && source.starts_with("{{") && source.ends_with("}}") && !has_alias {
            return Ok(Node { written: source, ..self.reader.node(Value::Typed(source), position(span)) });
        }
        Ok(Node { style, ..self.reader.node(value, position(span)) })
    }

    fn item(&mut self, first: Spanned<'a>, depth: usize) -> Result<Node<'a>, Flaw> {
        let before = self.comments.above(offset(&first.1.start));
        let item = self.node(first, depth)?;
        Ok(Node { notes: self.reader.notes(before, self.comment_after(&item), ""), ..item })
    }

    fn entry(&mut self, first: Spanned<'a>, depth: usize) -> Result<Node<'a>, Flaw> {
        let before = self.comments.above(offset(&first.1.start));
        let key = self.node(first, depth)?;
        let key_end = self.comments.cursor();
        let next = self.next()?;
        let value = self.node(next, depth)?;
        let is_below = value.position.line > key.position.line || matches!(value.value, Value::Bare);
        let after = match self.comment_after(&value) {
            "" if is_below && self.brackets == 0 && key.scalar().is_some() => {
                self.comments.beside_key(key_end)
            }
            after => after,
        };
        let written = self.reader.keep(key_text(&key));
        // A collection that is a key is written out again for each key that it is in.
        self.reader.budget.steps(if key.is_collection() { 10 * written.len() } else { 0 });
        let name = key.scalar().unwrap_or(written);
        let notes = self.reader.notes(before, after, "");
        Ok(Node { key: Key { name, written }, notes, position: key.position, ..value })
    }

    /// The comment after a collection of several lines belongs to its last member.
    fn comment_after(&self, node: &Node<'a>) -> &'a str {
        let ends_line = match node.value {
            Value::Bare => false,
            Value::List(_) | Value::Map(_) => node.style == Style::Inline,
            _ => true,
        };
        if ends_line { self.comments.beside() } else { "" }
    }

    /// Puts `entries` back with each `<<` replaced by what it brings. A map's own keys win, then the earlier source.
    fn resolve_merge_keys(&mut self, entries: &[Node<'a>]) -> Result<(), Flaw> {
        let direct = entries.iter().filter(|entry| !is_merge_key(entry));
        let mut taken: HashSet<&str> = direct.map(|entry| entry.key.name).collect();
        let mut seen_one = false;
        for entry in entries {
            if !is_merge_key(entry) {
                self.open.push(*entry);
                continue;
            }
            let sources =
                if let Value::List(sources) = entry.value { sources } else { std::slice::from_ref(entry) };
            if std::mem::replace(&mut seen_one, true) || !sources.iter().all(Node::is_map) {
                let message = "a map can have one `<<`, which takes a map or a list of maps";
                self.reader.flaws.push(Flaw::ambiguous(
                    entry.position,
                    message,
                    "write `<<: [*first, *second]`",
                ));
                continue;
            }
            let brought =
                sources.iter().flat_map(Node::children).filter(|brought| taken.insert(brought.key.name));
            for brought in brought {
                self.reader.member(NODE)?;
                self.open.push(Node { notes: Notes::NONE, ..*brought });
            }
        }
        Ok(())
    }
}

fn is_merge_key(entry: &Node<'_>) -> bool {
    entry.key.name == "<<" && (entry.key.written == "<<" || entry.key.written.starts_with("!!merge "))
}

/// The tag `!` says only that a collection is what it looks like.
fn unless_core<'a>(tag: Option<Cow<'a, Tag>>, name: &str) -> Option<Cow<'a, Tag>> {
    tag.filter(|tag| !tag.is_yaml_core_schema_tag(name) && scalar::tag(tag) != "!")
}

fn flaw(error: &ScanError) -> Flaw {
    let position = Position::new(error.marker().line(), error.marker().col() + 1);
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Flaw::too_deep(Some(position)),
        // The parser's message for these errors quotes a character of the file.
        ErrorKind::UnexpectedCharacter { .. } => {
            Flaw::syntax(position, "invalid YAML: this character cannot stand here")
        }
        ErrorKind::MismatchedFlowCollectionEnd { .. } => {
            Flaw::syntax(position, "invalid YAML: mismatched brackets")
        }
        kind => Flaw::syntax(position, format!("invalid YAML: {kind}")),
    }
}
