//! Sorts the changes of one write into levels, within a budget, and records them.

use std::collections::{BTreeMap, BTreeSet};

use laminate_merge::budget::{Budget, Cost};
use laminate_merge::generation::{Change, Generation, changed_files};

use super::pending::{OF_A_FILE, PendingChanges};
use super::rules::{Level, OnChange};

/// So many changes of one write are logged.
const LISTED: usize = 100;

/// The changes of one write, for the log and the counters.
#[derive(Debug, Default)]
pub struct Changes {
    /// The first of them. A value is cut off one byte after [`Self::LONGEST_VALUE`].
    pub listed: Vec<(Change, Level)>,
    /// How many there are in all.
    pub counts: BTreeMap<Level, usize>,
}

impl Changes {
    pub const LONGEST_VALUE: usize = 200;

    /// Compares two generations, at a cost of at most `allowed`, and adds the changes to `pending`.
    pub fn record(
        old: &Generation,
        new: &Generation,
        rules: &OnChange,
        mut allowed: Cost,
        pending: &mut PendingChanges,
    ) -> Self {
        let mut all = Self::default();
        for file in changed_files(old, new) {
            let (levels, budget) = (rules.for_file(file.path), Budget::new(allowed));
            let (mut first, mut counts) = (Vec::new(), BTreeMap::<Level, usize>::new());
            let mut whole = BTreeSet::new();
            file.visit(&budget, &mut |setting, change| {
                let level = levels.level(setting, &budget);
                let change = (first.len() <= OF_A_FILE).then(change);
                // Each change of a secret key is one of the whole file.
                if change.as_ref().is_none_or(|change| change.setting != "$" || whole.insert(level)) {
                    *counts.entry(level).or_default() += 1;
                    first.extend(change.map(|change| (change, level)));
                }
            });
            allowed.steps = budget.left().steps;
            if budget.is_spent() {
                // Any setting may have changed, and a needless action is better than a missing one.
                counts = levels.possible().into_iter().map(|level| (level, 1)).collect();
                first = Vec::from_iter(counts.keys().last().map(|level| (file.whole(), *level)));
            }
            if budget.is_spent() || first.len() > OF_A_FILE {
                pending.record_file(&file.whole(), &counts, rules);
            } else {
                first.iter().for_each(|(change, level)| pending.record(change, *level, rules));
            }
            counts.into_iter().for_each(|(level, count)| *all.counts.entry(level).or_default() += count);
            let room = LISTED - all.listed.len();
            all.listed.extend(first.into_iter().take(room).map(|(change, level)| (shortened(change), level)));
        }
        all
    }

    pub fn unlisted(&self) -> usize {
        self.counts.values().sum::<usize>().saturating_sub(self.listed.len())
    }
}

fn shortened(mut change: Change) -> Change {
    for value in [&mut change.old, &mut change.new].into_iter().flatten() {
        if let Some(start) = value.text.expose().get(..=Changes::LONGEST_VALUE) {
            value.text = start.to_vec().into();
        }
    }
    change
}
