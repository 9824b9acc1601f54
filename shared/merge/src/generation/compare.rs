//! Pairs the settings of two versions of one file, and finds those that differ.

use std::cell::OnceCell;

use crate::budget::Budget;
use crate::merge::{Summaries, Summary};
use crate::tree::Path;

/// A setting that differs. `after` has no text if a layer removed the setting.
pub(super) struct Difference<'a> {
    pub before: Option<Summary<'a>>,
    pub after: Option<Summary<'a>>,
}

/// Calls `found` with each difference, until the budget is spent. Returns whether keys were reordered or spelt anew.
pub(super) fn compare<'a>(
    old: &Side<'a>,
    new: &Side<'a>,
    budget: &Budget,
    found: &mut dyn FnMut(Difference<'a>),
) -> bool {
    let pairing = Pairing::of(old, new);
    let (mut is_rearranged, mut last_index) = (false, None);
    for (index, after) in new.present().take_while(|_| !budget.is_spent()) {
        let counterpart = pairing.counterpart(index, new, old);
        let before = counterpart.map(|index| old.settings.get(index));
        if let Some(before) = before {
            is_rearranged |= before.spelling != after.spelling || last_index > counterpart;
            last_index = counterpart;
        }
        if before.map_or_else(|| !old.alone_fills(&after, new), |before| before.text != after.text) {
            found(Difference { before, after: Some(after) });
        }
    }
    let unpaired =
        (pairing.head..old.settings.len() - pairing.tail).map(|index| (index, old.settings.get(index)));
    for (index, before) in
        unpaired.filter(|(_, before)| before.text.is_some()).take_while(|_| !budget.is_spent())
    {
        if pairing.counterpart(index, old, new).is_none() && !new.alone_fills(&before, old) {
            found(Difference { before: Some(before), after: new.removal(&before) });
        }
    }
    is_rearranged
}

/// How many settings at each end are the same ones on both sides. After most edits that is all of them.
struct Pairing {
    head: usize,
    tail: usize,
}

impl Pairing {
    fn of(old: &Side<'_>, new: &Side<'_>) -> Self {
        let lengths = [old, new].map(|side| side.settings.len());
        let shorter = lengths[0].min(lengths[1]);
        let head = (0..shorter).take_while(|index| old.key(*index) == new.key(*index)).count();
        let tail = (1..=shorter - head)
            .take_while(|back| old.key(lengths[0] - back) == new.key(lengths[1] - back))
            .count();
        Self { head, tail }
    }

    /// The index on the `other` side of the setting that has `index` on this `side`.
    fn counterpart(&self, index: usize, side: &Side<'_>, other: &Side<'_>) -> Option<usize> {
        let from_end = side.settings.len() - index;
        if index < self.head {
            return Some(index);
        } else if from_end <= self.tail {
            return Some(other.settings.len() - from_end);
        }
        // Literal dots let several settings share an identity. Those are paired in order.
        let wanted = side.key(index);
        let rank = side.starting_at(wanted).partition_point(|at| (side.key(*at), *at) < (wanted, index));
        let found = other.starting_at(wanted).get(rank).copied();
        found.filter(|at| other.key(*at) == wanted && *at < other.settings.len() - self.tail)
    }
}

/// One version's settings, for looking up.
pub(super) struct Side<'a> {
    settings: &'a Summaries,
    /// Indexes into `settings`, by key and then in order.
    sorted: OnceCell<Vec<usize>>,
}

/// Whether a setting was removed, and its identity.
type Key<'a> = (bool, &'a str);

impl<'a> Side<'a> {
    pub fn new(settings: &'a Summaries) -> Self {
        Self { settings, sorted: OnceCell::new() }
    }

    fn key(&self, index: usize) -> Key<'a> {
        let setting = self.settings.get(index);
        (setting.text.is_none(), setting.identity)
    }

    fn present(&self) -> impl Iterator<Item = (usize, Summary<'a>)> {
        (0..self.settings.len())
            .map(|index| (index, self.settings.get(index)))
            .filter(|(_, setting)| setting.text.is_some())
    }

    /// The indexes of the settings from `first` on.
    fn starting_at(&self, first: Key<'_>) -> &[usize] {
        let sorted = self.sorted.get_or_init(|| {
            let mut sorted: Vec<usize> = (0..self.settings.len()).collect();
            sorted.sort_by_cached_key(|index| self.key(*index));
            sorted
        });
        &sorted[sorted.partition_point(|index| self.key(*index) < first)..]
    }

    fn removal(&self, of: &Summary<'_>) -> Option<Summary<'a>> {
        let wanted = (true, of.identity);
        self.starting_at(wanted)
            .first()
            .filter(|index| self.key(**index) == wanted)
            .map(|index| self.settings.get(*index))
    }

    /// Whether the other side's `empty` map or list has members on this side. Only the members count as changed.
    fn alone_fills(&self, empty: &Summary<'_>, other: &Self) -> bool {
        let prefix = match empty.text {
            Some(b"{}") if empty.identity == Path::ROOT => return self.present().next().is_some(),
            Some(b"{}") => format!("{}.", empty.identity),
            Some(b"[]") => format!("{}[", empty.identity),
            _ => return false,
        };
        let fills = |side: &Self| {
            let next = side.starting_at((false, &prefix)).first().map(|index| side.key(*index));
            next.is_some_and(|(is_removed, identity)| !is_removed && identity.starts_with(&prefix))
        };
        fills(self) && !fills(other)
    }
}
