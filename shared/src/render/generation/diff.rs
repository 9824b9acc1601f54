//! The settings that differ between two generations.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};

use bumpalo::Bump;

use super::inputs::FileInputs;
use super::trees::Trees;
use super::{File, Generation, Setting, Value};
use crate::model::{Kind, ObjectId, Weight};
use crate::render::format::Format;
use crate::render::merge::Summary;
use crate::render::rules::{Part, Rules};
use crate::render::tree::Path;

/// One setting that differs between two generations.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub file: String,
    /// `$` for the whole file: it is not parsed, or its keys were reordered or spelt anew.
    pub setting: String,
    /// The layer that decides it now or, if none does, the one that did.
    pub layer: Option<ObjectId>,
    /// `None` if the setting is new.
    pub old: Option<Value>,
    /// `None` if the setting is gone.
    pub new: Option<Value>,
}

/// The settings that differ, by file. Comments, layout and needless quotes make no difference.
pub fn diff(old: &Generation, new: &Generation) -> Vec<Change> {
    let paths: BTreeSet<&String> = old.files.keys().chain(new.files.keys()).collect();
    let mut changes = Vec::new();
    for path in paths {
        let [old, new] = [old, new].map(|generation| generation.files.get(path).map(AsRef::as_ref));
        if old.map(|file| &file.content) != new.map(|file| &file.content) {
            changes.extend(diff_file(path, old, new));
        }
    }
    changes
}

fn diff_file(path: &str, old: Option<&File>, new: Option<&File>) -> Vec<Change> {
    let [old_known, new_known] = [old, new].map(|file| Some(summaries(file?.inputs.as_ref()?, file?, None)));
    let old_found =
        old.filter(|_| old_known.is_none()).map(|file| found(path, file, new, new_known.as_deref()));
    let new_found =
        new.filter(|_| new_known.is_none()).map(|file| found(path, file, old, old_known.as_deref()));
    let old = Side::new(old, old_known.or(old_found).unwrap_or_default());
    let new = Side::new(new, new_known.or(new_found).unwrap_or_default());

    let change = |setting: &str, layer, old, new| Change {
        file: path.to_owned(),
        setting: setting.to_owned(),
        layer,
        old,
        new,
    };
    let (mut changes, mut is_rearranged, mut last_index) = (Vec::new(), false, None);
    for (index, after) in new.present() {
        let counterpart = old.counterpart(&new, index);
        let before = counterpart.map(|index| &old.settings[index]);
        if let Some(before) = before {
            is_rearranged |= before.spelling != after.spelling || last_index > counterpart;
            last_index = counterpart;
        }
        let old_value = before.and_then(|before| before.value.as_ref());
        let is_same = old_value.map(|value| &value.text) == after.value.as_ref().map(|value| &value.text);
        if !is_same && (before.is_some() || !old.alone_fills(after, &new)) {
            let layer = new.layer(after).or_else(|| old.layer(before?));
            changes.push(change(&after.path, layer, old_value.cloned(), after.value.clone()));
        }
    }
    for (index, before) in old.present() {
        if new.counterpart(&old, index).is_none() && !new.alone_fills(before, &old) {
            let layer =
                new.removal(before).and_then(|removal| new.layer(removal)).or_else(|| old.layer(before));
            changes.push(change(&before.path, layer, before.value.clone(), None));
        }
    }
    // Some apps care for the order of keys, and most for whether they are dotted or nested.
    if is_rearranged || changes.is_empty() && old.file.is_some() != new.file.is_some() {
        let whole = |file: &File| {
            let secret = file.layers.is_empty() || file.layers.iter().any(|layer| layer.kind.is_secret());
            Value { text: file.content.clone(), secret }
        };
        let layer = [new.file, old.file].into_iter().find_map(|file| file?.layers.last().cloned());
        changes.push(change(Path::ROOT, layer, old.file.map(whole), new.file.map(whole)));
    }
    changes
}

/// One file's settings, for looking up.
struct Side<'a> {
    file: Option<&'a File>,
    settings: Vec<Summary>,
    /// Indexes into `settings`, by [`key`] and then in order: literal dots let several share an identity.
    sorted: Vec<usize>,
}

/// Whether it was removed, and its identity.
type Key<'a> = (bool, &'a str);

fn key(setting: &Summary) -> Key<'_> {
    (setting.value.is_none(), &setting.identity)
}

impl<'a> Side<'a> {
    fn new(file: Option<&'a File>, settings: Vec<Summary>) -> Self {
        let mut sorted: Vec<usize> = (0..settings.len()).collect();
        sorted.sort_by_key(|index| key(&settings[*index]));
        Self { file, settings, sorted }
    }

    fn present(&self) -> impl Iterator<Item = (usize, &Summary)> {
        self.settings.iter().enumerate().filter(|(_, setting)| setting.value.is_some())
    }

    /// The indexes of the settings from `first` on.
    fn starting_at(&self, first: Key<'_>) -> &[usize] {
        &self.sorted[self.sorted.partition_point(|index| key(&self.settings[*index]) < first)..]
    }

    /// The index here of the setting that has `index` on the other side.
    fn counterpart(&self, other: &Self, index: usize) -> Option<usize> {
        let wanted = key(&other.settings[index]);
        let rank = other
            .starting_at(wanted)
            .partition_point(|own| (key(&other.settings[*own]), *own) < (wanted, index));
        self.starting_at(wanted).get(rank).copied().filter(|own| key(&self.settings[*own]) == wanted)
    }

    fn removal(&self, of: &Summary) -> Option<&Summary> {
        let wanted = (true, &*of.identity);
        self.starting_at(wanted)
            .first()
            .map(|index| &self.settings[*index])
            .filter(|found| key(found) == wanted)
    }

    fn layer(&self, setting: &Summary) -> Option<ObjectId> {
        self.file?.layers.get(usize::from(setting.layer)).cloned()
    }

    /// Whether the other side's `empty` map or list has members on this side. Only the members count as changed.
    fn alone_fills(&self, empty: &Summary, other: &Self) -> bool {
        let prefix = match empty.value.as_ref().map(|value| value.text.expose()) {
            Some(b"{}") if &*empty.identity == Path::ROOT => return self.present().next().is_some(),
            Some(b"{}") => format!("{}.", empty.identity),
            Some(b"[]") => format!("{}[", empty.identity),
            _ => return false,
        };
        let fills = |side: &Self| {
            let next = side.starting_at((false, &prefix)).first().map(|index| key(&side.settings[*index]));
            next.is_some_and(|(is_removed, identity)| !is_removed && identity.starts_with(&prefix))
        };
        fills(self) && !fills(other)
    }
}

/// Reads a file that was found on disk as the file that it is compared with is read.
fn found(path: &str, file: &File, other: Option<&File>, theirs: Option<&[Summary]>) -> Vec<Summary> {
    // As a folder, all that is in it counts as secret.
    let layer = ObjectId::new(Kind::Folder, "", "");
    let parts =
        vec![Part { layer, weight: Weight::Base, key: path.to_owned(), content: file.content.clone() }];
    let (rules, format) = match other.and_then(|other| other.inputs.as_ref()) {
        Some(model) => (model.rules.clone(), model.format),
        None => (Rules::default(), Format::of(path)),
    };
    let inputs = FileInputs { parts, rules, format, trees: Trees::default() };
    let theirs = theirs.unwrap_or_default();
    // If a policy replaced a keyed list, it is one setting in the other file. Read it as one here too.
    let is_list = |value: &Value| value.text.expose().starts_with(b"[") && value.text.len() > 2;
    let lists = theirs.iter().filter(|setting| setting.value.as_ref().is_some_and(is_list));
    let mut settings = summaries(&inputs, file, Some(&lists.map(|list| list.identity.to_string()).collect()));
    // An item's label may come from a Secret, which only the file with known layers can tell.
    let items = theirs.iter().filter(|known| known.identity.contains('['));
    let paths: HashMap<_, _> = items.map(|known| (&known.identity, &known.path)).collect();
    for setting in &mut settings {
        if let Some(path) = paths.get(&setting.identity) {
            setting.path.clone_from(path);
        }
    }
    settings
}

fn summaries(inputs: &FileInputs, file: &File, whole_lists: Option<&HashSet<String>>) -> Vec<Summary> {
    let mut all = Vec::new();
    if let Some(merged) = inputs.merge_by_setting(&Bump::new(), whole_lists) {
        for (index, document) in merged.documents.iter().enumerate() {
            document.summaries(index, &mut all);
        }
    } else if let Some(Setting { path, value, winner, .. }) = inputs.as_one_setting(&file.content) {
        let layer = (0..=u16::MAX).zip(&inputs.parts).find(|(_, part)| part.layer == winner.layer);
        let layer = layer.map_or(0, |(index, _)| index);
        all.push(Summary {
            path: path.as_str().into(),
            identity: path.into(),
            spelling: DefaultHasher::new().finish(),
            value,
            layer,
        });
    }
    all
}
