//! Finds the layers to go on with, when some are at fault.
//!
//! The search asks for one set of layers to be tried at a time, and is worked out anew from the answers so far. So a
//! running agent can wait for its checker in between, and a command can run the same search in a loop.
//!
//! 1. Try all layers. Where the merge's errors name one that fails by itself, or failing that layers in conflict, take
//!    out that one or the later ones, and try again.
//! 2. Otherwise start from what is in force, or failing that from the layers that are never set aside. If the checker
//!    or a schema rejects those alone, they may need a suspect's files: leave out one part of the suspects at a time.
//! 3. Add the suspects, halving each group that fails. Those in force come first, and then the older.
//!
//! The tries are bounded, and one team must not use them up. So the replicas from one namespace are a unit at first, and
//! such a unit that keeps failing is taken apart only once all others have had their turn.

mod conflicts;
mod halving;
mod set_aside;
mod suspect;

use std::collections::{BTreeMap, BTreeSet};

use laminate_model::{Kind, ObjectId, Problem, Reason, annotation};

use self::conflicts::Conflicts;
pub use self::set_aside::SetAside;
use self::suspect::Choice;
pub use self::suspect::{Isolable, Standing};
use super::generation::Limits;
use super::layer::{Fault, Layer, Request};

/// What the tries of one search may cost in all. Past that, every suspect is set aside.
pub const BOUND: usize = 64;

/// How many of one team's layers are taken out before the rest of its changes have to wait.
const STRIKES: usize = 3;

#[derive(Debug)]
pub struct Search {
    /// Those that are never set aside.
    fixed: Vec<Layer>,
    suspects: Vec<Isolable>,
    may_be_empty: bool,
    has_checker: bool,
    tried: BTreeMap<Attempt, Result<(), Vec<Problem>>>,
    spent: usize,
}

/// One set of layers to merge.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt {
    choices: Vec<Choice>,
    /// Whether the checker has to see the files too.
    pub needs_check: bool,
}

#[derive(Debug)]
pub struct Decision {
    /// The attempt that passed, or why none can.
    pub outcome: Result<Attempt, Vec<Problem>>,
    pub set_aside: Vec<SetAside>,
}

/// The choices so far, and why each layer is not at its current version.
struct Progress {
    choices: Vec<Choice>,
    causes: Vec<Option<Problem>>,
}

/// `None` if the search is past its bound.
type Tested = Option<Result<(), Vec<Problem>>>;

impl Search {
    /// `recall` says what is known of each layer that may be set aside.
    pub fn new(
        layers: Vec<Layer>,
        faults: &[Fault],
        request: Request,
        has_checker: bool,
        recall: &mut dyn FnMut(&mut Isolable),
    ) -> Self {
        let faulty: BTreeSet<&ObjectId> = faults.iter().map(|fault| &fault.id).collect();
        let layers = layers.into_iter().filter(|layer| !faulty.contains(layer.id()));
        let (mut others, mut fixed): (Vec<Layer>, Vec<Layer>) =
            layers.partition(|layer| request.isolable(&layer.object).is_some());
        // What such a layer requires is required by the pod.
        let mut checked = 0;
        while checked < fixed.len() {
            let required: BTreeSet<(String, Option<Kind>)> = fixed[checked..]
                .iter()
                .flat_map(|layer| &layer.require)
                .map(|own| (own.name.clone(), own.kind))
                .collect();
            let is_required = |id: &ObjectId| {
                [None, Some(id.kind)].into_iter().any(|kind| required.contains(&(id.name.clone(), kind)))
            };
            checked = fixed.len();
            fixed.extend(others.extract_if(.., |layer| is_required(layer.id())));
        }
        let isolable =
            |id: &ObjectId, weight, version: &String, current: Result<Layer, Box<Problem>>| Isolable {
                team: current.as_ref().ok().and_then(|layer| {
                    Some(layer.object.annotation(annotation::SOURCE)?.split_once('/')?.0.to_owned())
                }),
                id: id.clone(),
                weight,
                version: version.clone(),
                current,
                previous: None,
                standing: Standing::New,
            };
        others.sort_by(|a, b| (&a.object.created, a.id()).cmp(&(&b.object.created, b.id())));
        let sound = others
            .iter()
            .map(|layer| isolable(layer.id(), layer.weight, &layer.object.version, Ok(layer.clone())));
        let unsound = faults
            .iter()
            .map(|own| isolable(&own.id, own.weight, &own.version, Err(Box::new(own.cause.clone()))));
        let mut suspects: Vec<Isolable> = sound.chain(unsound).collect();
        suspects.iter_mut().for_each(recall);
        suspects.sort_by_key(|suspect| suspect.standing);
        Self {
            fixed,
            suspects,
            may_be_empty: request.query.allow_empty,
            has_checker,
            tried: BTreeMap::new(),
            spent: 0,
        }
    }

    pub fn fixed(&self) -> &[Layer] {
        &self.fixed
    }

    pub fn layers(&self, attempt: &Attempt) -> Vec<Layer> {
        let mut layers: Vec<Layer> = self.chosen(&attempt.choices).cloned().collect();
        layers.sort_by(|a, b| a.order().cmp(&b.order()));
        layers
    }

    /// Takes in how `attempt` went. A failure costs at least `cost` of the [`BOUND`], and one past the budget 2.
    pub fn record(&mut self, attempt: Attempt, mut outcome: Result<(), Vec<Problem>>, cost: usize) {
        let is_costly =
            outcome.as_ref().is_err_and(|problems| problems.iter().any(|own| own.reason == Reason::Limit));
        self.spent += cost.max(if is_costly { 2 } else { 1 });
        // Conflicts are the largest problems, and must not pile up once the tries no longer fit beside them.
        if is_costly && let Err(problems) = &mut outcome {
            problems.retain(|problem| problem.reason != Reason::Conflict);
        }
        self.tried.insert(attempt, outcome);
    }

    /// What `attempt` has to fit in. Only one with a change leaves room for the problems of the tries so far, so that
    /// the suspects cannot make the other layers fail.
    pub fn within(&self, attempt: &Attempt, limits: Limits) -> Limits {
        if !self.suspects.iter().zip(&attempt.choices).any(|(suspect, choice)| suspect.is_changed_at(*choice))
        {
            return limits;
        }
        let problems = self.tried.values().filter_map(|outcome| outcome.as_ref().err()).flatten();
        Limits {
            held: limits.held.saturating_add(problems.map(Problem::bytes).sum::<usize>() as u64),
            ..limits
        }
    }

    /// Once there is a decision, so that its merge has no less room than when it passed.
    pub fn forget_tries(&mut self) {
        self.tried.clear();
    }

    /// The decision, or the attempt that has to be made first.
    pub fn decide(&self) -> Result<Decision, Attempt> {
        let best =
            |suspect: &Isolable| if suspect.current.is_ok() { Choice::Current } else { suspect.fallback() };
        let causes = self
            .suspects
            .iter()
            .map(|suspect| suspect.current.as_ref().err().map(|cause| Problem::clone(cause)));
        let mut wanted =
            Progress { choices: self.suspects.iter().map(best).collect(), causes: causes.collect() };
        let (hoped, mut strikes, mut last) = (wanted.choices.clone(), BTreeMap::new(), Vec::new());
        let (mut outcome, mut conflicts) = (self.test(&wanted.choices, true)?, Conflicts::new(self));
        // A layer that fails by itself must not first win its conflicts.
        let is_no_conflict = |problem: &&Problem| {
            problem.reason != Reason::Conflict
                || problem.places.windows(2).all(|two| two[0].object == two[1].object)
        };
        while let Some(Err(problems)) = &outcome
            && (self.drop_named(&mut wanted, problems.iter().filter(is_no_conflict), &mut strikes)?
                || conflicts.learn(&mut wanted)
                || self.drop_named(&mut wanted, conflicts.of_one_suspect(problems), &mut strikes)?)
        {
            for team in conflicts.settle(&mut wanted, &last) {
                *strikes.entry(team).or_default() += 1;
            }
            for (index, suspect) in
                self.suspects.iter().enumerate().filter(|(_, own)| own.standing != Standing::InForce)
            {
                let has_to_wait = suspect
                    .team
                    .as_ref()
                    .and_then(|team| strikes.get(team))
                    .is_some_and(|count| *count >= STRIKES);
                if has_to_wait && wanted.choices[index] == Choice::Current {
                    wanted.choices[index] = suspect.fallback();
                    last.push(index);
                }
            }
            outcome = self.test(&wanted.choices, false)?;
        }
        let add_rest = |good: &mut Progress| {
            self.add(good, &last, &hoped)?;
            conflicts.add_rest(good, &hoped)?;
            let has_returned =
                conflicts.held_back().chain(&last).any(|own| good.choices[*own] == Choice::Current);
            self.add_again(good, (0..self.suspects.len()).filter(|_| has_returned), &hoped)
        };
        if outcome == Some(Ok(())) {
            add_rest(&mut wanted)?;
            return Ok(self.decision(wanted));
        }

        let in_force = |(suspect, choice): (&Isolable, &Choice)| {
            if suspect.is_changed_at(*choice) { suspect.fallback() } else { *choice }
        };
        let mut good = Progress {
            choices: self.suspects.iter().zip(&wanted.choices).map(in_force).collect(),
            causes: wanted.causes,
        };
        if self.test(&good.choices, true)? != Some(Ok(())) {
            good.choices.fill(Choice::Out);
            if let Some(Err(problems)) = self.test(&good.choices, true)? {
                let is_rejected = problems
                    .iter()
                    .any(|problem| matches!(problem.reason, Reason::Rejected | Reason::Schema));
                match if is_rejected { self.without_a_part(&wanted.choices)? } else { None } {
                    Some(choices) => good.choices = choices,
                    None => return Ok(Decision { outcome: Err(problems), set_aside: Vec::new() }),
                }
            }
        }
        let left: Vec<usize> =
            (0..self.suspects.len()).filter(|index| good.choices[*index] != wanted.choices[*index]).collect();
        let mut failed = Vec::new();
        self.add_teams(&mut good, &self.by_team(&left), &wanted.choices, &mut failed)?;
        for team in failed {
            self.add(&mut good, &team, &wanted.choices)?;
        }
        add_rest(&mut good)?;
        self.add_again(&mut good, left, &wanted.choices)?;
        Ok(self.decision(good))
    }

    /// Takes out each layer that `problems` name and that fails with no other suspect. Says whether there was one.
    fn drop_named<'a, 'p>(
        &'a self,
        wanted: &mut Progress,
        problems: impl Iterator<Item = &'p Problem>,
        strikes: &mut BTreeMap<&'a String, usize>,
    ) -> Result<bool, Attempt> {
        let errors = problems.filter(|problem| problem.is_error());
        let named: BTreeMap<&ObjectId, &Problem> =
            errors.flat_map(|own| own.places.iter().map(move |place| (&place.object, own))).collect();
        let (none, mut has_dropped) = (vec![Choice::Out; self.suspects.len()], false);
        let is_changed =
            |index: usize, wanted: &Progress| self.suspects[index].is_changed_at(wanted.choices[index]);
        let has_changes = (0..self.suspects.len()).any(|index| is_changed(index, wanted));
        for (index, suspect) in self.suspects.iter().enumerate() {
            let is_waiting = suspect
                .team
                .as_ref()
                .and_then(|team| strikes.get(team))
                .is_some_and(|count| *count >= STRIKES);
            let Some(problem) = named.get(&suspect.id).filter(|_| wanted.choices[index] != Choice::Out)
            else {
                continue;
            };
            // These errors name the layer at fault and no other suspect. One in force may fail for another's change, though.
            let is_plain = matches!(problem.reason, Reason::OutOfScope | Reason::Schema)
                && problem.places.iter().all(|place| {
                    place.object == suspect.id || self.fixed.iter().any(|own| *own.id() == place.object)
                })
                && (is_changed(index, wanted) || !has_changes);
            let mut alone = none.clone();
            alone[index] = wanted.choices[index];
            let cause = match problem.reason {
                Reason::MissingLayer => Some(Problem::clone(problem)),
                _ if self.merge(none.clone(), false, false)? != Some(Ok(())) => return Ok(has_dropped),
                _ if is_plain => Some(Problem::clone(problem)),
                _ if is_waiting && is_changed(index, wanted) => continue,
                _ => self.merge(alone, false, false)?.and_then(|outcome| suspect.cause(outcome.err()?)),
            };
            if let Some(cause) = cause {
                let count = if cause.reason == Reason::Limit { STRIKES } else { 1 };
                suspect.team.iter().for_each(|team| *strikes.entry(team).or_default() += count);
                wanted.causes[index].get_or_insert(cause);
                wanted.choices[index] =
                    if wanted.choices[index] == Choice::Current { suspect.fallback() } else { Choice::Out };
                has_dropped = true;
            }
        }
        Ok(has_dropped)
    }

    /// With `must`, the bound does not apply.
    fn test(&self, choices: &[Choice], must: bool) -> Result<Tested, Attempt> {
        let unmet = self.unmet(choices);
        if !unmet.is_empty() {
            return Ok(Some(Err(unmet)));
        }
        // No checker takes an empty folder, and that says nothing against any layer.
        let is_empty = !self.suspects.is_empty() && self.chosen(choices).next().is_none();
        self.merge(choices.to_vec(), self.has_checker && !is_empty, must)
    }

    fn merge(&self, choices: Vec<Choice>, needs_check: bool, must: bool) -> Result<Tested, Attempt> {
        let attempt = Attempt { choices, needs_check };
        match self.tried.get(&attempt) {
            None if must || self.spent < BOUND => Err(attempt),
            known => Ok(known.cloned()),
        }
    }

    /// Why a merge of `choices` has failed, if one has.
    fn problems_of(&self, choices: &[Choice]) -> &[Problem] {
        let mut tries = self.tried.iter().filter(|(attempt, _)| attempt.choices == choices);
        tries.find_map(|(_, outcome)| outcome.as_ref().err()).map_or(&[], Vec::as_slice)
    }

    fn chosen<'a>(&'a self, choices: &'a [Choice]) -> impl Iterator<Item = &'a Layer> {
        let chosen = |(suspect, choice): (&'a Isolable, &Choice)| match choice {
            Choice::Current => suspect.current.as_ref().ok(),
            Choice::Previous => suspect.previous.as_ref(),
            Choice::Out => None,
        };
        self.fixed.iter().chain(self.suspects.iter().zip(choices).filter_map(chosen))
    }

    /// A problem for each layer above weight zero that lacks one that it requires. The selection has checked the others.
    fn unmet(&self, choices: &[Choice]) -> Vec<Problem> {
        let asking =
            || self.chosen(choices).filter(|layer| !layer.require.is_empty() && layer.weight.is_above_zero());
        let mut by_name: BTreeMap<&str, Vec<&Layer>> = BTreeMap::new();
        for layer in asking().next().into_iter().flat_map(|_| self.chosen(choices)) {
            by_name.entry(&layer.id().name).or_default().push(layer);
        }
        let unmet = |layer: &Layer| {
            let required = layer.require.iter().find(|required| {
                let mut named = by_name.get(&*required.name).into_iter().flatten();
                !named.any(|other| {
                    required.names(other.id()) && (other.weight.is_policy() || !required.is_policy)
                })
            })?;
            let message = format!("the required layer {required} is not there, or is set aside");
            Some(
                Problem::error(Reason::MissingLayer, message, "create it, or mend it")
                    .at(layer.place().annotation(annotation::REQUIRE)),
            )
        };
        asking().filter_map(unmet).collect()
    }

    fn decision(&self, Progress { choices, causes }: Progress) -> Decision {
        let untried = || {
            let message = "so many tries have failed that it was not tried by itself";
            Problem::error(
                Reason::Limit,
                message,
                "mend the other layers that are set aside; this is retried",
            )
        };
        let aside = self
            .suspects
            .iter()
            .zip(&choices)
            .zip(causes)
            .filter(|((_, choice), _)| **choice != Choice::Current);
        let set_aside: Vec<SetAside> = aside
            .map(|((Isolable { id, weight, version, previous, .. }, choice), cause)| SetAside {
                kept: previous
                    .as_ref()
                    .filter(|_| *choice == Choice::Previous)
                    .map(|kept| kept.object.version.clone()),
                is_untried: cause.is_none(),
                fault: Fault {
                    id: id.clone(),
                    weight: *weight,
                    version: version.clone(),
                    cause: cause.unwrap_or_else(untried),
                },
            })
            .collect();
        let is_empty = !self.suspects.is_empty() && self.chosen(&choices).next().is_none();
        let outcome = if is_empty && !self.may_be_empty {
            Err(vec![Problem::error(
                Reason::MissingLayer,
                "every layer of this pod is set aside",
                "mend one of them",
            )])
        } else {
            Ok(Attempt { choices, needs_check: self.has_checker && !is_empty })
        };
        Decision { outcome, set_aside }
    }
}
