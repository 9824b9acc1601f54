//! Visits every setting of a merge, with its name and its value.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::mem::take;

use foldhash::quality::FixedState;

use super::writes::Role;
use super::{Merge, SlotId, WriteId};
use crate::tree::{Dialect, Node, Path};

/// The path from the root to a setting.
#[derive(Default)]
pub(super) struct Trail {
    pub path: Path,
    /// Like `path`, with every item under its own label, so that it stays the same when others move.
    /// It may hold a Secret's value.
    pub identity: Path,
    /// A hash of the keys on the way, as they are written.
    pub spelling: u64,
}

pub(super) struct Visit<'a, 'v> {
    pub trail: &'v Trail,
    pub winner: WriteId<'a>,
    /// Its text, and whether that is secret. `None` if it was removed.
    pub value: Option<(Vec<u8>, bool)>,
    pub line: Option<u32>,
}

/// Whether a key that is all of a Secret's line is shown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SecretKeys {
    Hidden,
    Shown,
}

/// The name of the setting at `path` in a document, which counts from zero.
pub(crate) fn name(path: &str, document: usize) -> Cow<'_, str> {
    if document == 0 { path.into() } else { format!("{path}[document {}]", document + 1).into() }
}

impl<'a> Merge<'a> {
    /// Visits the settings in the order that they are written, then those that were removed.
    pub(super) fn walk(
        &self,
        printed: Option<&Node<'_>>,
        keys: SecretKeys,
        visit: &mut dyn FnMut(Visit<'a, '_>),
    ) {
        if let Some(root) = self.root() {
            self.descend(root, &mut Trail::default(), printed, keys, visit);
        }
        let unset = self.names.ids().map(|name| &self.names[name]).filter(|name| name.values.is_none());
        for name in unset.take_while(|_| !self.is_spent()) {
            let is_removal = |claim: &WriteId<'a>| self.writes[*claim].role.is_removal();
            let Some(winner) = name.claims.filter(is_removal) else { continue };
            if !self.chain(Some(winner)).all(|claim| is_removal(&claim)) {
                let trail = Trail {
                    path: self.public_path(winner),
                    identity: self.private_path(winner),
                    spelling: 0,
                };
                visit(Visit { trail: &trail, winner, value: None, line: None });
            }
        }
    }

    fn descend(
        &self,
        id: SlotId<'a>,
        trail: &mut Trail,
        printed: Option<&Node<'_>>,
        keys: SecretKeys,
        visit: &mut dyn FnMut(Visit<'a, '_>),
    ) {
        let children =
            if matches!(self.role_of(id), Role::Map | Role::Keyed) { self.children(id) } else { Vec::new() };
        if children.is_empty() {
            let value = Some((self.build(id, false).0.text(), self.is_secret(id)));
            let line = printed.map(|node| node.position.line);
            return visit(Visit { trail, winner: self.slots[id].winner, value, line });
        }
        let members = printed.map_or(&[][..], Node::children);
        let dialect = self.context.dialect;
        let by_key: HashMap<Cow<'_, str>, &Node<'_>> =
            members.iter().map(|member| (key_in_file(dialect, member), member)).collect();
        let (path, identity, spelling) = (trail.path.len(), trail.identity.len(), trail.spelling);
        for (index, child) in children.into_iter().enumerate().take_while(|_| !self.is_spent()) {
            let write = &self.writes[self.slots[child].spelling];
            let printed = match write.item {
                Some(item) => {
                    let label =
                        if self.names[write.name].is_public { item.label } else { &index.to_string() };
                    trail.path = take(&mut trail.path).item(label);
                    trail.identity = take(&mut trail.identity).item(item.label);
                    members.get(index)
                }
                None => {
                    let (key, shown) =
                        (self.shown_key(child, false), self.shown_key(child, keys == SecretKeys::Hidden));
                    trail.path = take(&mut trail.path).key(shown.name);
                    let folded = |key| {
                        key_in_file(dialect, &Node { key, ..*self.writes[self.slots[child].winner].node })
                    };
                    trail.identity = take(&mut trail.identity).key(&folded(key));
                    trail.spelling = FixedState::with_seed(spelling).hash_one(key.written);
                    printed.and_then(|_| by_key.get(&folded(shown)).copied())
                }
            };
            self.descend(child, trail, printed, keys, visit);
            trail.path.truncate(path);
            trail.identity.truncate(identity);
            trail.spelling = spelling;
        }
    }
}

/// In php.ini a name has the header that the line is under, which a merge can change.
fn key_in_file<'a>(dialect: Dialect, entry: &Node<'a>) -> Cow<'a, str> {
    if dialect.is_line_based { dialect.key(entry) } else { entry.key.name.into() }
}
