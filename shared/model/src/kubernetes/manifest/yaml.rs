//! One YAML document as the JSON that kubectl would send, with an outline of where it all stood.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use granit_parser::{ErrorKind, Event, Marker, ScalarStyle, Span, Tag};
use laminate_yaml::Events;
use serde_json::{Map, Value};

use super::outline::Outline;
use super::scalar;
use crate::{Position, Problem, Reason, limit};

/// About what a node takes in memory besides its text.
const NODE_BYTES: usize = 64;

pub(super) type Failure = (Box<Problem>, Position);

#[derive(Clone)]
pub(super) struct Node {
    pub(super) value: Value,
    pub(super) outline: Outline,
    bytes: usize,
    height: usize,
    /// Whether it is a `<<` with no quotes.
    merges: bool,
}

/// Reads `text`, which begins on line `line` of its file. `copied` counts what that file's aliases have cost.
pub(super) fn parse(text: &str, line: usize, copied: &mut usize) -> Result<Node, Failure> {
    let events = Events::new(text);
    let mut reader = Reader { events, lines_before: line - 1, anchors: BTreeMap::new(), copied };
    let mut root = None;
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => break,
            (event, span) if event.is_node() && root.is_none() => root = Some(reader.node(event, span, 0)?),
            (event, span) if event.is_node() => {
                return Err(syntax("a second document begins without ---", reader.position(&span.start)));
            }
            _ => {}
        }
    }
    Ok(root.unwrap_or_else(|| Node::new(Value::Null, Position::new(line, 1))))
}

fn syntax(message: &str, at: Position) -> Failure {
    (Box::new(Problem::error(Reason::Syntax, message, "correct the manifest")), at)
}

fn past_limit(message: String, at: Position) -> Failure {
    (Box::new(Problem::error(Reason::Limit, message, "simplify the manifest")), at)
}

impl Node {
    fn new(value: Value, at: Position) -> Self {
        let bytes = NODE_BYTES + value.as_str().map_or(0, str::len);
        Self { value, outline: Outline::new(at), bytes, height: 0, merges: false }
    }

    fn count(&mut self, child: &Self) {
        self.bytes = self.bytes.saturating_add(child.bytes);
        self.height = self.height.max(child.height + 1);
    }
}

struct Reader<'a> {
    events: Events<'a>,
    lines_before: usize,
    anchors: BTreeMap<usize, Node>,
    copied: &'a mut usize,
}

impl<'a> Reader<'a> {
    fn position(&self, marker: &Marker) -> Position {
        Position::new(self.lines_before + marker.line(), marker.col() + 1)
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Failure> {
        let event = self.events.next().unwrap_or(Ok((Event::StreamEnd, Span::default())));
        event.map_err(|error| {
            let at = self.position(error.marker());
            match error.kind() {
                // The parser's message for this error quotes the input.
                ErrorKind::UnexpectedCharacter { .. } => syntax("a value that begins so must be quoted", at),
                kind => syntax(&format!("this is not YAML: {kind}"), at),
            }
        })
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node, Failure> {
        let at = self.position(&span.start);
        let too_deep = || past_limit(format!("nesting is past the limit of {} levels", limit::DEPTH), at);
        let anchor = event.anchor_id();
        let node = match event {
            _ if depth > limit::DEPTH => return Err(too_deep()),
            Event::Scalar(text, style, _, tag) => scalar(&text, style, tag.as_deref(), at)?,
            Event::SequenceStart(..) => self.list(at, depth)?,
            Event::MappingStart(..) => self.map(at, depth)?,
            Event::Alias(id) => {
                self.charge(self.anchors.get(&id).map_or(0, |node| node.bytes), at)?;
                self.anchors.get(&id).cloned().ok_or_else(|| syntax("an anchor contains itself", at))?
            }
            _ => return Err(syntax("a value is missing", at)),
        };
        if depth + node.height > limit::DEPTH {
            return Err(too_deep());
        }
        if let Some(id) = anchor {
            self.charge(node.bytes, at)?;
            self.anchors.insert(id, node.clone());
        }
        Ok(node)
    }

    fn charge(&mut self, bytes: usize, at: Position) -> Result<(), Failure> {
        *self.copied = self.copied.saturating_add(bytes);
        if *self.copied > limit::FILE_BYTES {
            let message = format!("aliases expand past the limit of {} MiB a file", limit::FILE_BYTES >> 20);
            return Err(past_limit(message, at));
        }
        Ok(())
    }

    /// The next node of a collection at `depth`, or `None` at its end.
    fn child(&mut self, depth: usize) -> Result<Option<Node>, Failure> {
        match self.next()? {
            (Event::SequenceEnd | Event::MappingEnd, _) => Ok(None),
            (event, span) => self.node(event, span, depth + 1).map(Some),
        }
    }

    fn list(&mut self, at: Position, depth: usize) -> Result<Node, Failure> {
        let (mut list, mut items) = (Node::new(Value::Null, at), Vec::new());
        while let Some(item) = self.child(depth)? {
            list.count(&item);
            list.outline.children.insert(items.len().to_string(), item.outline);
            items.push(item.value);
        }
        Ok(Node { value: Value::Array(items), ..list })
    }

    fn map(&mut self, at: Position, depth: usize) -> Result<Node, Failure> {
        let (mut map, mut entries, mut written) = (Node::new(Value::Null, at), Map::new(), BTreeSet::new());
        while let Some(key) = self.child(depth)? {
            let at = key.outline.at;
            let child = self.child(depth)?.ok_or_else(|| syntax("a value is missing", at))?;
            map.count(&key);
            map.count(&child);
            let name = match key.value {
                Value::String(name) => name,
                value @ (Value::Bool(_) | Value::Number(_)) => value.to_string(),
                _ => return Err(syntax("a key is not text; if this is a template, render it first", at)),
            };
            if key.merges {
                merge(child, &mut entries, &mut map.outline)?;
            } else {
                let repeated = !written.insert(name.clone());
                map.outline.children.insert(name.clone(), Outline { at, repeated, ..child.outline });
                entries.insert(name, child.value);
            }
        }
        Ok(Node { value: Value::Object(entries), ..map })
    }
}

/// Unlike the YAML specification, kubectl lets `<<` override the keys written above it.
fn merge(from: Node, entries: &mut Map<String, Value>, outline: &mut Outline) -> Result<(), Failure> {
    let Node { value, outline: mut source, .. } = from;
    let at = source.at;
    let maps = match value {
        Value::Array(maps) => {
            let outlined = |(index, map): (usize, Value)| {
                (map, source.children.remove(&index.to_string()).unwrap_or_else(|| Outline::new(at)))
            };
            maps.into_iter().enumerate().rev().map(outlined).collect()
        }
        map => vec![(map, source)],
    };
    for (map, source) in maps {
        let Value::Object(map) = map else { return Err(syntax("<< takes a map or a list of maps", at)) };
        entries.extend(map);
        outline.children.extend(source.children);
    }
    Ok(())
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, at: Position) -> Result<Node, Failure> {
    let is = |name: &str| {
        tag.is_some_and(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:") == Some(name.into()))
    };
    let value = if is("binary") {
        let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
        String::from_utf8_lossy(&bytes.map_err(|_| syntax("!!binary is not base64", at))?).into()
    } else if ["int", "float", "bool", "null"].into_iter().any(is)
        || tag.is_none() && style == ScalarStyle::Plain
    {
        scalar::resolve(text)
    } else {
        text.into()
    };
    let mut node = Node { merges: text == "<<" && style == ScalarStyle::Plain, ..Node::new(value, at) };
    if style == ScalarStyle::Literal {
        // The parser marks the block's first character that is not a line end.
        let blank_lines = text.bytes().take_while(|byte| *byte == b'\n').count();
        let line = (at.line as usize).saturating_sub(blank_lines);
        node.outline.block = Some(Position::new(line, at.column as usize));
    }
    Ok(node)
}
