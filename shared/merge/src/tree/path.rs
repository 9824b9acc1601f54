//! The names of settings, such as `scrape_configs[node].scrape_interval`.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::Node;
use crate::budget::Budget;

/// Where a name is cut short. Without a bound, one huge key above many small ones would cost their product.
const LONGEST: usize = 1024;

/// A setting's name, built from the root down.
#[derive(Clone, Default)]
pub(crate) struct Path(String);

impl Path {
    /// The name of a whole file.
    pub(crate) const ROOT: &'static str = "$";

    pub(crate) fn key(self, key: &str) -> Self {
        let dot = if self.0.is_empty() { "" } else { "." };
        self.with([dot, if key.is_empty() && dot.is_empty() { "\"\"" } else { key }, ""])
    }

    pub(crate) fn item(self, label: &str) -> Self {
        let open = if self.0.is_empty() { "$[" } else { "[" };
        self.with([open, label, "]"])
    }

    /// A mark to [`Self::truncate`] to.
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Goes back up to where it was at `length`.
    pub(crate) fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    pub(crate) fn as_str(&self) -> &str {
        if self.0.is_empty() { Self::ROOT } else { &self.0 }
    }

    fn with(mut self, parts: [&str; 3]) -> Self {
        for part in parts {
            let Some(room) = LONGEST.checked_sub(self.0.len()) else { break };
            self.0.push_str(part.get(..part.floor_char_boundary(room)).unwrap_or_default());
            if part.len() > room {
                self.0.push_str("[...]");
            }
        }
        self
    }
}

/// Calls `found` with each key that a map under `root` has twice: its name, its first entry and the later one.
pub(crate) fn duplicates<'a>(
    root: &'a Node<'a>,
    is_secret: bool,
    budget: &Budget,
    found: &mut dyn FnMut(Path, &Node<'a>, &Node<'a>),
) {
    search(root, is_secret, &mut Vec::new(), budget, found);
}

/// `trail` holds the way down: each collection, and the index taken in it.
fn search<'a>(
    node: &'a Node<'a>,
    is_secret: bool,
    trail: &mut Vec<(&'a Node<'a>, usize)>,
    budget: &Budget,
    found: &mut dyn FnMut(Path, &Node<'a>, &Node<'a>),
) {
    /// Up to here, comparing every pair is quicker than hashing.
    const FEW: usize = 24;
    let children = node.children();
    let mut seen = HashMap::with_hasher(RandomState::default());
    for (index, child) in children.iter().enumerate().take_while(|_| !budget.is_spent()) {
        trail.push((node, index));
        if node.is_map() {
            let first = if children.len() <= FEW {
                children.iter().position(|other| other.key.name == child.key.name).unwrap_or(index)
            } else {
                *seen.entry(child.key.name).or_insert(index)
            };
            if first != index {
                let step = |path: Path, (parent, index): &(&Node<'_>, usize)| match &parent.children()[*index]
                {
                    _ if !parent.is_map() => path.item(&index.to_string()),
                    entry if is_secret && entry.has_no_value() => path.key(&entry.hidden_key()),
                    entry => path.key(entry.key.name),
                };
                budget.steps(30 * trail.len());
                found(trail.iter().fold(Path::default(), step), &children[first], child);
            }
        }
        if child.is_collection() {
            search(child, is_secret, trail, budget, found);
        }
        trail.pop();
    }
}
