//! The settings that differ between two generations.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Weak};

use bumpalo::Bump;
use laminate_model::{Kind, ObjectId, Weight};

use super::compare::{Difference, Side, compare};
use super::inputs::FileInputs;
use super::trees::Trees;
use super::{File, Generation, Setting, Value};
use crate::budget::Budget;
use crate::format::Format;
use crate::memory;
use crate::merge::{Summaries, Summary};
use crate::rules::{Part, Rules, Used};
use crate::tree::Path;

/// One setting that differs between two generations.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub file: String,
    /// `$` for the whole file: it is not parsed, its keys were reordered or spelt anew, or it is too costly to compare.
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
    let mut changes = Vec::new();
    for file in changed_files(old, new) {
        let limit = file.new.or(file.old).map_or(memory::NO_LIMIT, |file| file.memory_limit);
        let budget = Budget::new(memory::allowance(limit.saturating_mul(2)));
        let (start, mut has_whole) = (changes.len(), false);
        file.visit(&budget, &mut |_, change| {
            let change = change();
            if change.setting == Path::ROOT && std::mem::replace(&mut has_whole, true) {
                return;
            }
            let values = [&change.old, &change.new].into_iter().flatten().map(|value| value.text.len());
            budget.bytes(
                4 * size_of::<Change>() + change.file.len() + change.setting.len() + values.sum::<usize>(),
            );
            changes.push(change);
        });
        if budget.is_spent() {
            changes.splice(start.., [file.whole()]);
        }
    }
    changes
}

/// A file whose content differs. It is in at least one of the two generations.
#[derive(Debug, Clone, Copy)]
pub struct ChangedFile<'a> {
    pub path: &'a str,
    old: Option<&'a File>,
    new: Option<&'a File>,
}

pub fn changed_files<'a>(old: &'a Generation, new: &'a Generation) -> impl Iterator<Item = ChangedFile<'a>> {
    let paths: BTreeSet<&String> = old.files.keys().chain(new.files.keys()).collect();
    paths.into_iter().filter_map(move |path| {
        let [old, new] = [old, new].map(|generation| generation.files.get(path).map(AsRef::as_ref));
        (old.map(|file| &file.content) != new.map(|file| &file.content)).then_some(ChangedFile {
            path,
            old,
            new,
        })
    })
}

impl ChangedFile<'_> {
    /// Calls `visit` with the name of each changed setting, and a way to make its change.
    /// If the budget is spent afterwards, some were left out.
    pub fn visit(&self, budget: &Budget, visit: &mut dyn FnMut(&str, &dyn Fn() -> Change)) {
        let known = |file: &File| Some(summaries(file.inputs.as_ref()?, file, None, budget));
        let [old_known, new_known] = [self.old, self.new].map(|file| file.and_then(known));
        let side =
            |file: Option<&File>, known: &Option<Arc<Summaries>>, other, theirs: &Option<Arc<Summaries>>| {
                known
                    .clone()
                    .or_else(|| Some(self.found(file?, other, theirs.as_deref(), budget)))
                    .unwrap_or_default()
            };
        let old = side(self.old, &old_known, self.new, &new_known);
        let new = side(self.new, &new_known, self.old, &old_known);
        let [old_layer, new_layer] = [self.old, self.new]
            .map(|file| move |setting: &Summary<'_>| file?.layers.get(usize::from(setting.layer)));
        let mut has_changes = false;
        let is_rearranged =
            compare(&Side::new(&old), &Side::new(&new), budget, &mut |Difference { before, after }| {
                // An item's label may come from a Secret, which only a file with known layers can tell.
                let named = if new_known.is_some() { after.or(before) } else { before.or(after) };
                let shown =
                    named.into_iter().chain(before).chain(after).find(|setting| !setting.has_secret_key);
                has_changes = true;
                let Some(setting) = shown.map(|setting| setting.path) else {
                    // The key is all that changed, and it is secret. Its name decides the level, and is shown nowhere.
                    return visit(named.map_or(Path::ROOT, |setting| setting.identity), &|| self.whole());
                };
                visit(setting, &|| Change {
                    file: self.path.to_owned(),
                    setting: setting.to_owned(),
                    layer: after
                        .as_ref()
                        .and_then(new_layer)
                        .or_else(|| old_layer(before.as_ref()?))
                        .cloned(),
                    old: before.as_ref().and_then(Summary::value),
                    new: after.as_ref().and_then(Summary::value),
                });
            });
        // Some apps care for the order of keys, and most for whether they are dotted or nested.
        if is_rearranged || !has_changes && self.old.is_some() != self.new.is_some() {
            visit(Path::ROOT, &|| self.whole());
        }
    }

    /// The change as one of the setting `$`.
    pub fn whole(&self) -> Change {
        let value = |file: &File| {
            let secret = file.layers.is_empty() || file.layers.iter().any(|layer| layer.kind.is_secret());
            Value { text: file.content.clone(), secret }
        };
        let layer = [self.new, self.old].into_iter().find_map(|file| file?.layers.last().cloned());
        let (old, new) = (self.old.map(value), self.new.map(value));
        Change { file: self.path.to_owned(), setting: Path::ROOT.to_owned(), layer, old, new }
    }

    /// Reads a file that was found on disk in the same way as the `other`, whose settings are `theirs`.
    fn found(
        &self,
        file: &File,
        other: Option<&File>,
        theirs: Option<&Summaries>,
        budget: &Budget,
    ) -> Arc<Summaries> {
        // As a folder, all that is in it counts as secret.
        let layer = ObjectId::new(Kind::Folder, "", "");
        let parts = vec![Part {
            object: Weak::new(),
            layer,
            weight: Weight::Base,
            key: self.path.to_owned(),
            content: file.content.clone(),
            scope: None,
            setting: None,
        }];
        let (rules, format) = match other.and_then(|other| other.inputs.as_ref()) {
            Some(model) => (model.rules.clone(), model.format),
            None => (Rules::default(), Format::of(self.path)),
        };
        // If a policy replaced a keyed list, it is one setting in the other file. Read it as one here too.
        let theirs = theirs.into_iter().flat_map(|all| (0..all.len()).map(|index| all.get(index)));
        let lists = theirs
            .filter(|setting| setting.text.is_some_and(|text| text.starts_with(b"[") && text.len() > 2));
        let lists = lists
            .map(|list| list.identity.to_owned())
            .inspect(|name| budget.bytes(100 + name.len()))
            .collect();
        summaries(
            &FileInputs { parts, rules, schemas: Vec::new(), format, trees: Trees::default() },
            file,
            Some(&lists),
            budget,
        )
    }
}

fn summaries(
    inputs: &FileInputs,
    file: &File,
    whole_lists: Option<&HashSet<String>>,
    budget: &Budget,
) -> Arc<Summaries> {
    if let Some(kept) = &file.summaries {
        return Arc::clone(kept);
    }
    let (before, mut all) = (budget.held().bytes, Summaries::default());
    if let Some(merged) = inputs.merge_by_setting(&Bump::new(), &Used::default(), whole_lists, budget) {
        all = Summaries::of(&merged.documents);
    } else if let Some(Setting { path, value: Some(value), winner, .. }) =
        inputs.as_one_setting(&file.content)
    {
        let layer = (0..=u16::MAX).zip(&inputs.parts).find(|(_, part)| part.layer == winner.layer);
        let (layer, text) = (layer.map_or(0, |(index, _)| index), Some(value.text.expose()));
        // The copy here, and the one in its change.
        budget.bytes(2 * value.text.len());
        if !budget.is_spent() {
            all.push(Summary {
                path: &path,
                identity: &path,
                spelling: 0,
                text,
                secret: value.secret,
                has_secret_key: false,
                layer,
            });
        }
    }
    budget.release((budget.held().bytes - before).saturating_sub(2 * all.bytes()));
    Arc::new(all)
}
