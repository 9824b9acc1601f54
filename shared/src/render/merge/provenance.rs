//! Who won and who lost each setting.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::writes::Role;
use super::{Merge, SlotId, WriteId};
use crate::model::{Content, ObjectId, Position, Weight};
use crate::render::tree::{Node, Path};

/// A setting's value as text. Equal values have equal text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Value {
    pub text: Content,
    /// Unless it is known to come from ConfigMaps alone.
    pub secret: bool,
}

/// What one layer says of one setting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    pub layer: ObjectId,
    pub weight: Weight,
    /// The key of the layer's data that holds the file.
    pub key: String,
    /// `None` in a file that is not parsed.
    pub position: Option<Position>,
    /// `None` if the layer removes the setting.
    pub value: Option<Value>,
}

/// One value at one path of a merged file, with how it came to be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    /// Its keys joined with dots, however they are spelt, or `$` for a whole file. It never holds a
    /// Secret's value. In a file's second document it ends in `[document 2]`, and so on.
    pub path: String,
    /// Its line in the merged file, if it has one.
    pub line: Option<u32>,
    /// `None` if the winner removed it.
    pub value: Option<Value>,
    pub winner: Claim,
    /// Every other layer that has it, strongest first. Those of the winner's weight agree with it.
    pub losers: Vec<Claim>,
    /// Whether the other layers' items are in the value too, as in an appended list.
    pub combined: bool,
}

impl Setting {
    /// Whether it is the setting that `path` names, or is in the map or list that `path` names.
    pub fn is_within(&self, path: &str) -> bool {
        let rest = self.path.strip_prefix(path);
        path == Path::ROOT || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }
}

/// As much of a [`Setting`] as a diff needs. A large file has two sets of these in memory at once.
pub(crate) struct Summary {
    pub path: Rc<str>,
    /// Like `path`, with every item under its own label, so that it stays the same when others move.
    /// It may hold a Secret's value.
    pub identity: Rc<str>,
    /// A hash of the keys that it stands under, as they are written.
    pub spelling: u64,
    pub value: Option<Value>,
    /// The winner, as an index into the file's parts.
    pub layer: u16,
}

/// The path from the root to a setting.
#[derive(Clone, Default)]
struct Trail {
    path: Path,
    identity: Path,
    spelling: DefaultHasher,
}

/// A setting, as the walk comes to it.
struct Visit<'a> {
    trail: Trail,
    winner: WriteId<'a>,
    value: Option<Value>,
    line: Option<u32>,
}

fn name(path: &Path, document: usize) -> String {
    match document {
        0 => path.as_str().to_owned(),
        _ => format!("{}[document {}]", path.as_str(), document + 1),
    }
}

impl<'a> Merge<'a> {
    /// `document` counts from zero. `printed` is the result, emitted and parsed again, for its lines.
    pub(crate) fn settings(&self, document: usize, printed: Option<&Node<'_>>, settings: &mut Vec<Setting>) {
        self.walk(printed, &mut |Visit { trail, winner, value, line }| {
            let others = self.chain(self.names[self.writes[winner].name].claims);
            let mut losers: Vec<_> =
                others.filter(|claim| self.layer(*claim) != self.layer(winner)).collect();
            // A stronger `key:` with no value only asks that the key exist, so it is not a loser.
            losers.retain(|claim| self.part(*claim).weight >= self.part(winner).weight);
            losers.dedup_by_key(|claim| self.layer(*claim));
            settings.push(Setting {
                path: name(&trail.path, document),
                line,
                value,
                winner: self.claim(winner),
                losers: losers.into_iter().map(|claim| self.claim(claim)).collect(),
                combined: self.writes[winner].role == Role::Appended,
            });
        });
    }

    pub(crate) fn summaries(&self, document: usize, summaries: &mut Vec<Summary>) {
        self.walk(None, &mut |Visit { trail, winner, value, .. }| {
            let path: Rc<str> = name(&trail.path, document).into();
            let is_public = trail.identity.as_str() == trail.path.as_str();
            let identity = if is_public { Rc::clone(&path) } else { name(&trail.identity, document).into() };
            summaries.push(Summary {
                path,
                identity,
                spelling: trail.spelling.finish(),
                value,
                layer: self.layer(winner),
            });
        });
    }

    /// Visits the settings in the order that they are written, then those that were removed.
    fn walk(&self, printed: Option<&Node<'_>>, visit: &mut dyn FnMut(Visit<'a>)) {
        if let Some(root) = self.root() {
            self.descend(root, Trail::default(), printed, visit);
        }
        for name in self.names.ids().map(|name| &self.names[name]).filter(|name| name.values.is_none()) {
            let is_removal = |claim: &WriteId<'a>| self.writes[*claim].role.is_removal();
            let Some(winner) = name.claims.filter(is_removal) else { continue };
            if !self.chain(Some(winner)).all(|claim| is_removal(&claim)) {
                let trail = Trail {
                    path: self.public_path(winner),
                    identity: self.private_path(winner),
                    ..Trail::default()
                };
                visit(Visit { trail, winner, value: None, line: None });
            }
        }
    }

    fn descend(
        &self,
        id: SlotId<'a>,
        trail: Trail,
        printed: Option<&Node<'_>>,
        visit: &mut dyn FnMut(Visit<'a>),
    ) {
        let children =
            if matches!(self.role_of(id), Role::Map | Role::Keyed) { self.children(id) } else { Vec::new() };
        if children.is_empty() {
            let value = Value { text: self.build(id, false).0.text().into(), secret: self.is_secret(id) };
            let line = printed.map(|node| node.position.line);
            return visit(Visit { trail, winner: self.slots[id].winner, value: Some(value), line });
        }
        let members = printed.map_or(&[][..], Node::children);
        let by_key: HashMap<&str, &Node<'_>> =
            members.iter().map(|member| (member.key.name, member)).collect();
        for (index, child) in children.into_iter().enumerate() {
            let write = &self.writes[self.slots[child].spelling];
            let Trail { path, identity, mut spelling } = trail.clone();
            let (path, identity, printed) = match write.item {
                Some(item) => {
                    let label =
                        if self.names[write.name].is_public { item.label } else { &index.to_string() };
                    (path.item(label), identity.item(item.label), members.get(index))
                }
                None => {
                    let key = write.node.key;
                    key.written.hash(&mut spelling);
                    (path.key(key.name), identity.key(key.name), by_key.get(key.name).copied())
                }
            };
            self.descend(child, Trail { path, identity, spelling }, printed, visit);
        }
    }

    fn claim(&self, id: WriteId<'a>) -> Claim {
        let (part, write) = (self.part(id), &self.writes[id]);
        let text = match write.role {
            Role::Delete | Role::RemovedBy(_) => None,
            // What a map or a keyed list holds are settings of their own.
            Role::Map => Some("{}".into()),
            Role::Keyed => Some(if write.node.children().is_empty() { "[]" } else { "[...]" }.into()),
            _ => Some(write.node.text().into()),
        };
        Claim {
            layer: part.layer.clone(),
            weight: part.weight,
            key: part.key.clone(),
            position: Some(self.writes[self.author(id)].node.position),
            value: text.map(|text| Value { text, secret: part.layer.kind.is_secret() }),
        }
    }
}
