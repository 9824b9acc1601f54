//! The settings that differ between two generations.

use std::collections::{BTreeSet, HashMap, HashSet};

use bumpalo::Bump;

use super::recipe::Recipe;
use super::{File, Generation, Setting, Value};
use crate::format::Format;
use crate::layer::Weight;
use crate::merge::{Part, Rules};
use crate::snapshot::{Kind, ObjectId};
use crate::tree::Path;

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

fn diff_file(path: &str, old_file: Option<&File>, new_file: Option<&File>) -> Vec<Change> {
    let [old_known, new_known] = [old_file, new_file].map(|file| file.and_then(known_settings));
    let old_found = old_file
        .filter(|_| old_known.is_none())
        .map(|file| found_settings(path, file, new_file, new_known.as_deref()));
    let new_found = new_file
        .filter(|_| new_known.is_none())
        .map(|file| found_settings(path, file, old_file, old_known.as_deref()));
    let (old, new) =
        (old_known.or(old_found).unwrap_or_default(), new_known.or(new_found).unwrap_or_default());

    let layer =
        |file: Option<&File>, setting: &Setting| file?.recipe.as_ref().map(|_| setting.winner.layer.clone());
    let change = |setting: &str, layer, old, new| Change {
        file: path.to_owned(),
        setting: setting.to_owned(),
        layer,
        old,
        new,
    };
    let (old_side, new_side) = (Side::of(&old), Side::of(&new));
    let (mut changes, mut is_rearranged, mut last_rank) = (Vec::new(), false, None);
    for (key, after) in &new_side.present {
        let before = old_side.by_key.get(key).map(|rank| (*rank, old_side.present[*rank].1));
        if let Some((rank, before)) = before {
            is_rearranged |= before.spelling != after.spelling || last_rank.replace(rank) > Some(rank);
        }
        let old_value = before.and_then(|(_, before)| before.value.clone());
        let is_same =
            old_value.as_ref().map(|value| &value.text) == after.value.as_ref().map(|value| &value.text);
        if !is_same && (before.is_some() || !old_side.fills(after)) {
            let decider = layer(new_file, after).or_else(|| layer(old_file, before?.1));
            changes.push(change(&after.path, decider, old_value, after.value.clone()));
        }
    }
    for (key, before) in &old_side.present {
        if !new_side.by_key.contains_key(key) && !new_side.fills(before) {
            let remover = new_side.removed.get(key.0).copied();
            let decider =
                remover.and_then(|remover| layer(new_file, remover)).or_else(|| layer(old_file, before));
            changes.push(change(&before.path, decider, before.value.clone(), None));
        }
    }
    // Some apps care for the order of keys, and most for whether they are dotted or nested.
    if is_rearranged || changes.is_empty() && old_file.is_some() != new_file.is_some() {
        let whole = |file: &File| {
            let secret = file.layers.is_empty() || file.layers.iter().any(|layer| layer.kind.is_secret());
            Value { text: file.content.clone(), secret }
        };
        let decider = [new_file, old_file].into_iter().find_map(|file| file?.layers.last().cloned());
        changes.push(change(Path::ROOT, decider, old_file.map(whole), new_file.map(whole)));
    }
    changes
}

/// A setting's identity, and how many before it have the same: literal dots let two share one.
type Key<'a> = (&'a [u8], usize);

/// One file's settings, for looking up.
#[derive(Default)]
struct Side<'a> {
    present: Vec<(Key<'a>, &'a Setting)>,
    by_key: HashMap<Key<'a>, usize>,
    removed: HashMap<&'a [u8], &'a Setting>,
    /// Sorted on first use.
    identities: std::cell::OnceCell<Vec<&'a [u8]>>,
}

impl<'a> Side<'a> {
    fn of(settings: &'a [Setting]) -> Self {
        let (mut side, mut counts) = (Self::default(), HashMap::new());
        for setting in settings {
            let identity = setting.identity.expose();
            if setting.value.is_none() {
                side.removed.insert(identity, setting);
                continue;
            }
            let key = (identity, *counts.entry(identity).and_modify(|count| *count += 1).or_insert(0));
            side.by_key.insert(key, side.present.len());
            side.present.push((key, setting));
        }
        side
    }

    /// Whether `other` is an empty map or list that has members here. Those then are all the change.
    fn fills(&self, other: &Setting) -> bool {
        let sign = match other.value.as_ref().map(|value| value.text.expose()) {
            Some(b"{}") => b".",
            Some(b"[]") => b"[",
            _ => return false,
        };
        let identities = self.identities.get_or_init(|| {
            let mut identities: Vec<_> = self.present.iter().map(|((identity, _), _)| *identity).collect();
            identities.sort_unstable();
            identities
        });
        let prefix = match other.identity.expose() {
            b"$" if sign == b"." => Vec::new(),
            identity => [identity, sign].concat(),
        };
        let next = identities.get(identities.partition_point(|identity| *identity < prefix.as_slice()));
        next.is_some_and(|identity| identity.starts_with(&prefix))
    }
}

fn known_settings(file: &File) -> Option<Vec<Setting>> {
    file.recipe.as_ref().map(|recipe| settings(recipe, file, None))
}

/// Reads a file that was found on disk as the file that it is compared with is read.
fn found_settings(path: &str, file: &File, other: Option<&File>, theirs: Option<&[Setting]>) -> Vec<Setting> {
    // As a folder, all that is in it counts as secret.
    let layer = ObjectId::new(Kind::Folder, "", "");
    let parts =
        vec![Part { layer, weight: Weight::Base, key: path.to_owned(), content: file.content.clone() }];
    let recipe = match other.and_then(|other| other.recipe.as_ref()) {
        Some(model) => Recipe { parts, rules: model.rules.clone(), format: model.format },
        None => Recipe { parts, rules: Rules::default(), format: Format::of(path) },
    };
    // A keyed list is one setting there if a policy replaced it, and so it has to be here.
    let is_list = |value: &Value| value.text.expose().starts_with(b"[") && value.text.len() > 2;
    let lists = theirs.into_iter().flatten().filter(|setting| setting.value.as_ref().is_some_and(is_list));
    let whole =
        lists.map(|setting| String::from_utf8_lossy(setting.identity.expose()).into_owned()).collect();
    let mut settings = settings(&recipe, file, Some(&whole));
    // Only a side with layers knows which labels of items may be shown.
    let paths: HashMap<&[u8], &String> =
        theirs.into_iter().flatten().map(|known| (known.identity.expose(), &known.path)).collect();
    for setting in &mut settings {
        if let Some(path) = paths.get(setting.identity.expose()) {
            setting.path.clone_from(path);
        }
    }
    settings
}

fn settings(recipe: &Recipe, file: &File, whole_lists: Option<&HashSet<String>>) -> Vec<Setting> {
    match recipe.merge_by_setting(&Bump::new(), whole_lists) {
        Some(merged) => merged.settings(&[]),
        None => recipe.as_one_setting(&file.content).into_iter().collect(),
    }
}
