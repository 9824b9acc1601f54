//! Who won and who lost each setting.

use std::collections::HashMap;

use super::writes::Role;
use super::{Merge, SlotId, WriteId};
use crate::layer::Weight;
use crate::problem::Position;
use crate::snapshot::{Content, ObjectId};
use crate::tree::{Node, Path};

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
    /// Like `path`, with every item under its own label, so that it stays the same when others move.
    pub(crate) identity: Content,
    /// The keys that it stands under, as they are written.
    pub(crate) spelling: Content,
}

impl Setting {
    /// Whether it is the setting that `path` names, or is in the map or list that `path` names.
    pub fn is_within(&self, path: &str) -> bool {
        let rest = self.path.strip_prefix(path);
        path == Path::ROOT || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }
}

/// The way down to a slot.
#[derive(Clone, Default)]
struct Trail {
    path: Path,
    identity: Path,
    spelling: Path,
}

impl<'a> Merge<'a> {
    /// The settings in the order that they are written, then those that were removed.
    ///
    /// `printed` is the result, emitted and parsed again, for the settings' lines.
    pub(crate) fn settings(&self, printed: Option<&Node<'_>>) -> Vec<Setting> {
        let mut settings = Vec::new();
        if let Some(root) = self.root() {
            self.collect(root, Trail::default(), printed, &mut settings);
        }
        for name in self.names.ids().map(|name| &self.names[name]).filter(|name| name.values.is_none()) {
            let is_removal = |claim: &WriteId<'a>| self.writes[*claim].role.is_removal();
            let Some(removal) = name.claims.filter(is_removal) else { continue };
            if !self.chain(Some(removal)).all(|claim| is_removal(&claim)) {
                let (path, identity) = (self.public_path(removal), self.private_path(removal));
                settings.push(self.setting(removal, &Trail { path, identity, spelling: Path::default() }));
            }
        }
        settings
    }

    fn collect(&self, id: SlotId<'a>, trail: Trail, printed: Option<&Node<'_>>, settings: &mut Vec<Setting>) {
        let role = self.role_of(id);
        let children = if matches!(role, Role::Map | Role::Keyed) { self.children(id) } else { Vec::new() };
        if children.is_empty() {
            let value = Value { text: self.build(id, false).0.text().into(), secret: self.is_secret(id) };
            let (line, combined) = (printed.map(|node| node.position.line), role == Role::Appended);
            return settings.push(Setting {
                line,
                value: Some(value),
                combined,
                ..self.setting(self.slots[id].holder, &trail)
            });
        }
        let members = printed.map_or(&[][..], Node::children);
        let by_key: HashMap<&str, &Node<'_>> =
            members.iter().map(|member| (member.key.name, member)).collect();
        for (index, child) in children.into_iter().enumerate() {
            let write = &self.writes[self.slots[child].spelling];
            let Trail { path, identity, spelling } = trail.clone();
            let (trail, printed) = match write.item {
                Some(item) => {
                    let label =
                        if self.names[write.name].is_public { item.label } else { &index.to_string() };
                    (
                        Trail { path: path.item(label), identity: identity.item(item.label), spelling },
                        members.get(index),
                    )
                }
                None => {
                    let key = write.node.key;
                    let trail = Trail {
                        path: path.key(key.name),
                        identity: identity.key(key.name),
                        spelling: spelling.item(key.written),
                    };
                    (trail, by_key.get(key.name).copied())
                }
            };
            self.collect(child, trail, printed, settings);
        }
    }

    /// The setting that `winner` decides, without its value or line.
    fn setting(&self, winner: WriteId<'a>, trail: &Trail) -> Setting {
        let others = self.chain(self.names[self.writes[winner].name].claims);
        let mut losers: Vec<_> = others.filter(|claim| self.layer(*claim) != self.layer(winner)).collect();
        // A map may share its name with a value, and a stronger bare key does not lose: it asks for nothing.
        losers.retain(|claim| self.part(*claim).weight >= self.part(winner).weight);
        losers.dedup_by_key(|claim| self.layer(*claim));
        Setting {
            path: trail.path.as_str().to_owned(),
            line: None,
            value: None,
            winner: self.claim(winner),
            losers: losers.into_iter().map(|claim| self.claim(claim)).collect(),
            combined: false,
            identity: trail.identity.as_str().into(),
            spelling: trail.spelling.as_str().into(),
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
