//! Settles conflicts from the merge's errors alone. Halving would merge a costly layer many times over.
//!
//! Each try shows some pairs that disagree. The losers are worked out anew from all pairs so far, earliest suspect
//! first, since a layer that has lost beats no other. A conflict that a third suspect's merge options may have caused
//! says nothing about the pair, and is left to halving.

use std::collections::{BTreeMap, BTreeSet};

use laminate_model::{ObjectId, Place, Problem, Reason, glob};

use super::{Attempt, Choice, Progress, Search, Standing};
use crate::options::Options;

/// A try may show only one loser of each conflict. After this many, the rest of its layers wait for all others.
const PATIENCE: usize = 16;

pub(super) struct Conflicts<'a> {
    search: &'a Search,
    /// `None` for a layer that is never set aside.
    indexes: BTreeMap<&'a ObjectId, Option<usize>>,
    known: BTreeMap<Pair, Evidence<'a>>,
    /// Each loser, with its winner.
    lost: BTreeMap<usize, Option<usize>>,
    ever_lost: BTreeSet<usize>,
    waiting: BTreeSet<usize>,
    tries: usize,
}

/// Two layers that disagree, by index. The earlier one wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    loser: usize,
    winner: Option<usize>,
}

struct Evidence<'a> {
    problem: &'a Problem,
    places: [&'a Place; 2],
}

impl Evidence<'_> {
    /// With these two places only, since the loser may agree with the others.
    fn cause(&self) -> Problem {
        let Problem { reason, file, setting, message, remedy, .. } = self.problem;
        Problem {
            file: file.clone(),
            setting: setting.clone(),
            places: self.places.map(Place::clone).into(),
            ..Problem::error(*reason, message, remedy)
        }
    }
}

impl<'a> Conflicts<'a> {
    pub(super) fn new(search: &'a Search) -> Self {
        let fixed = search.fixed.iter().map(|layer| (layer.id(), None));
        let suspects = search.suspects.iter().enumerate().map(|(index, suspect)| (&suspect.id, Some(index)));
        Self {
            search,
            indexes: fixed.chain(suspects).collect(),
            known: BTreeMap::new(),
            lost: BTreeMap::new(),
            ever_lost: BTreeSet::new(),
            waiting: BTreeSet::new(),
            tries: 0,
        }
    }

    /// Takes in the conflicts of the try of `wanted`. Says whether any has a loser.
    pub(super) fn learn(&mut self, wanted: &mut Progress) -> bool {
        let problems = self.search.problems_of(&wanted.choices).iter();
        let (before, mut unsettled) = (self.known.len(), Vec::<usize>::new());
        let declared = self.declared(wanted);
        for problem in problems.filter(|problem| problem.reason == Reason::Conflict && problem.is_error()) {
            let [first, others @ ..] = &*problem.places else { continue };
            let may_apply = |(options, has_glob): &(&&Options, &bool)| {
                problem.file.as_ref().is_some_and(|file| **has_glob || options.0.contains_key(file))
            };
            // A pair has two sets of options, so a third is enough to know.
            let options: Vec<&Options> =
                declared.iter().filter(may_apply).map(|(options, _)| *options).take(3).collect();
            let are_own = |pair: &Pair| {
                let own = [pair.winner, Some(pair.loser)].map(|index| self.options(index?));
                options.iter().all(|options| own.contains(&Some(options)))
            };
            let pairs = others
                .iter()
                .filter_map(|other| Some((other, self.pair(first, other, wanted).filter(are_own)?)));
            let mut named = BTreeSet::new();
            for (other, pair) in Vec::from_iter(pairs) {
                self.known.insert(pair, Evidence { problem, places: [first, other] });
                named.extend([pair.winner, Some(pair.loser)]);
            }
            if named.len() > 2 {
                unsettled.extend(named.into_iter().skip(1).flatten());
            }
        }
        if self.known.len() == before {
            return false;
        }
        self.tries += 1;
        for index in unsettled.into_iter().filter(|_| self.tries > PATIENCE) {
            let suspect = &self.search.suspects[index];
            if suspect.standing != Standing::InForce {
                wanted.choices[index] = suspect.fallback();
                self.waiting.insert(index);
            }
        }
        true
    }

    /// The conflicts among `problems` that a single suspect has with layers that are never set aside.
    pub(super) fn of_one_suspect<'p>(&self, problems: &'p [Problem]) -> impl Iterator<Item = &'p Problem> {
        problems.iter().filter(|problem| {
            let suspects = problem.places.iter().filter_map(|place| *self.indexes.get(&place.object)?);
            problem.reason == Reason::Conflict && suspects.count() == 1
        })
    }

    /// The merge options of the changed suspects that may yet stay, and whether they are for any glob.
    fn declared(&self, wanted: &Progress) -> BTreeMap<&'a Options, bool> {
        let may_stay = |index: &usize| {
            self.search.suspects[*index].standing != Standing::InForce
                && (wanted.causes[*index].is_none() || self.lost.contains_key(index))
        };
        (0..self.search.suspects.len())
            .filter(may_stay)
            .filter_map(|index| self.options(index))
            .map(|options| (options, options.0.keys().any(|pattern| glob::is_glob(pattern))))
            .collect()
    }

    fn options(&self, index: usize) -> Option<&'a Options> {
        Some(&self.search.suspects[index].current.as_ref().ok()?.merge)
    }

    fn pair(&self, first: &Place, other: &Place, wanted: &Progress) -> Option<Pair> {
        let (first, other) = (*self.indexes.get(&first.object)?, *self.indexes.get(&other.object)?);
        let (winner, loser) = (first.min(other), first.max(other)?);
        let are_current =
            [first, other].iter().flatten().all(|index| wanted.choices[*index] == Choice::Current);
        // A layer in force is in conflict only because of a change to another, which this does not show.
        let is_changed = self.search.suspects[loser].standing != Standing::InForce;
        (first != other && are_current && is_changed).then_some(Pair { loser, winner })
    }

    /// Takes the losers out of `wanted`, and puts back those whose winners have gone. A layer that is in `last` may
    /// still come. Returns the teams that have a new loser.
    pub(super) fn settle(&mut self, wanted: &mut Progress, last: &[usize]) -> BTreeSet<&'a String> {
        let coming: BTreeSet<usize> = last.iter().chain(&self.waiting).copied().collect();
        let mut lost: BTreeMap<usize, Option<usize>> = BTreeMap::new();
        let is_wanted =
            |index: usize| wanted.choices[index] == Choice::Current || self.lost.contains_key(&index);
        for &Pair { loser, winner } in self.known.keys() {
            let stays =
                |index: usize| !lost.contains_key(&index) && (is_wanted(index) || coming.contains(&index));
            if is_wanted(loser) && winner.is_none_or(stays) {
                lost.entry(loser).or_insert(winner);
            }
        }
        for index in self.lost.keys().filter(|index| !lost.contains_key(index)) {
            (wanted.choices[*index], wanted.causes[*index]) = (Choice::Current, None);
        }
        let mut teams = BTreeSet::new();
        for (&loser, &winner) in lost.iter().filter(|(loser, winner)| self.lost.get(loser) != Some(winner)) {
            wanted.causes[loser] = self.known.get(&Pair { loser, winner }).map(Evidence::cause);
            if !self.lost.contains_key(&loser) {
                let suspect = &self.search.suspects[loser];
                wanted.choices[loser] = suspect.fallback();
                teams.extend(&suspect.team);
            }
        }
        self.ever_lost.extend(lost.keys());
        self.lost = lost;
        teams
    }

    /// Those that were out of some try for a conflict.
    pub(super) fn held_back(&self) -> impl Iterator<Item = &usize> {
        self.ever_lost.iter().chain(&self.waiting)
    }

    /// Tries those that have waited, and each loser whose winner has been set aside since.
    pub(super) fn add_rest(&self, good: &mut Progress, wanted: &[Choice]) -> Result<(), Attempt> {
        self.search.add(good, &Vec::from_iter(self.waiting.iter().copied()), wanted)?;
        let is_gone = |winner: usize| good.choices[winner] != Choice::Current;
        let losers: Vec<usize> = self
            .lost
            .iter()
            .filter(|(_, winner)| winner.is_some_and(is_gone))
            .map(|(loser, _)| *loser)
            .collect();
        losers.iter().for_each(|index| good.causes[*index] = None);
        self.search.add(good, &losers, wanted)
    }
}
