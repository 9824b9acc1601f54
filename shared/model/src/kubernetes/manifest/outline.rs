//! Where each part of a document was written.

use std::collections::BTreeMap;

use crate::Position;

/// Mirrors a value. A list's children are named by their index.
#[derive(Debug, Clone)]
pub(super) struct Outline {
    /// Of its key, where it has one.
    pub(super) at: Position,
    /// Of the first character of a `|` block: the one style whose lines are the file's lines.
    pub(super) block: Option<Position>,
    /// Whether its key is written twice in its map, so that the earlier value is lost.
    pub(super) repeated: bool,
    pub(super) children: BTreeMap<String, Outline>,
}

impl Outline {
    pub(super) fn new(at: Position) -> Self {
        Self { at, block: None, repeated: false, children: BTreeMap::new() }
    }

    /// The node at `path`, or the last one on the way there.
    pub(super) fn nearest<'a>(&self, path: impl IntoIterator<Item = &'a str>) -> &Self {
        let mut node = self;
        for step in path {
            let Some(child) = node.children.get(step) else { break };
            node = child;
        }
        node
    }

    /// Turns a position within this node's text into one in the file, as exactly as its style allows.
    pub(super) fn position(&self, within: Option<Position>) -> Position {
        let shift = |start: u32, by: u32| start.saturating_add(by.saturating_sub(1));
        self.block.zip(within).map_or(self.at, |(start, within)| Position {
            line: shift(start.line, within.line),
            column: shift(start.column, within.column),
        })
    }
}
