//! Who won and who lost each setting.

use laminate_model::{Content, ObjectId, Position, Weight};

use super::walk::{SecretKeys, Visit, name};
use super::writes::Role;
use super::{Merge, SlotId, WriteId};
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
}

impl Setting {
    /// Whether it is the setting that `path` names, or is in the map or list that `path` names.
    pub fn is_within(&self, path: &str) -> bool {
        let rest = self.path.strip_prefix(path);
        path == Path::ROOT || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }
}

impl<'a> Merge<'a> {
    /// `document` counts from zero. `printed` is the result, emitted and parsed again, for its lines.
    pub(crate) fn settings(
        &self,
        document: usize,
        printed: Option<&Node<'_>>,
        keys: SecretKeys,
        settings: &mut Vec<Setting>,
    ) {
        self.walk(printed, keys, &mut |Visit { trail, winner, value, line }| {
            let others = self.chain(self.names[self.writes[winner].name].claims);
            let mut losers: Vec<_> =
                others.filter(|claim| self.layer(*claim) != self.layer(winner)).collect();
            // A stronger `key:` with no value only asks that the key exist, so it is not a loser.
            losers.retain(|claim| self.part(*claim).weight >= self.part(winner).weight);
            losers.dedup_by_key(|claim| self.layer(*claim));
            let setting = Setting {
                path: name(trail.path.as_str(), document).into_owned(),
                line,
                value: value.map(|(text, secret)| Value { text: text.into(), secret }),
                winner: self.claim(winner),
                losers: losers.into_iter().map(|claim| self.claim(claim)).collect(),
                combined: self.writes[winner].role == Role::Appended,
            };
            self.context.budget.bytes(size_of::<Setting>() + setting.path.len());
            settings.push(setting);
        });
    }

    /// The name of the node that `indexes` lead to from `root`, which is this merge's tree.
    pub(crate) fn path_to(&self, root: &Node<'_>, indexes: &[usize]) -> Path {
        let (mut path, mut node, mut slot) = (Path::default(), root, self.root());
        for index in indexes {
            let Some(member) = node.children().get(*index) else { break };
            let is_merged = |slot: &SlotId<'a>| matches!(self.role_of(*slot), Role::Map | Role::Keyed);
            slot = slot.filter(is_merged).and_then(|slot| self.children(slot).get(*index).copied());
            let write = slot.map(|slot| &self.writes[self.slots[slot].spelling]);
            path = match write.filter(|write| self.names[write.name].is_public).and_then(|write| write.item) {
                Some(item) => path.item(item.label),
                None if node.is_map() => path.key(member.key.name),
                None => path.item(&index.to_string()),
            };
            node = member;
        }
        path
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
        let bytes = 2 * text.as_ref().map_or(0, Content::len) + part.layer.name.len() + part.key.len();
        self.context.budget.bytes(size_of::<Claim>() + bytes);
        Claim {
            layer: part.layer.clone(),
            weight: part.weight,
            key: part.key.clone(),
            position: Some(self.writes[self.author(id)].node.position),
            value: text.map(|text| Value { text, secret: part.layer.kind.is_secret() }),
        }
    }
}
