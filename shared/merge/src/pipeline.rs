//! The one way from a snapshot to files.
//!
//! [`build`] is [`Request::select`] and then [`merge`]. A running agent calls the two halves itself, because it
//! waits between them for a burst to end or a removed layer to come back.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use laminate_model::{Gap, ObjectId, Place, Problem, Reason, Severity, Snapshot};

use super::generation::{Generation, Limits, Refusal, assemble};
use super::isolation::{Isolable, Search};
use super::layer::{Candidate, Fault, Layer, Request, Selection};
use super::memory;

#[derive(Debug, Clone, Default)]
pub struct Built {
    pub selection: Selection,
    /// Of the layers that could be read; `None` if there is any other error among the problems, but for `set-aside`.
    pub generation: Option<Generation>,
    /// Of the selection and of the merge.
    pub problems: Vec<Problem>,
}

/// The files that an agent with this memory limit makes of `snapshot`. `previous` only saves work.
pub fn build(snapshot: &Snapshot, request: Request, memory: Option<u64>, previous: &Generation) -> Built {
    build_for(snapshot, request, Agent { memory, ..Agent::default() }, previous)
}

/// What else decides an agent's files.
#[derive(Debug, Clone, Copy, Default)]
pub struct Agent<'a> {
    pub memory: Option<u64>,
    /// As in [`Limits`].
    pub copies: usize,
    /// The layers that it runs with. A new pod has none.
    pub in_force: &'a [Layer],
    pub checker: Option<&'a Checker>,
}

/// Says whether an app would take these files.
#[derive(Clone)]
pub struct Checker(pub Arc<Check>);

type Check = dyn Fn(&Generation) -> Result<(), Box<Problem>> + Send + Sync;

impl fmt::Debug for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Checker")
    }
}

pub fn build_for(snapshot: &Snapshot, request: Request, agent: Agent, previous: &Generation) -> Built {
    let candidates = Candidate::all(snapshot, request);
    let watched =
        candidates.iter().filter(|own| request.watches(&own.object)).map(|own| (own.bytes, &own.object.id));
    build_from(&candidates, &snapshot.gaps, Held::of(watched), request, agent, previous)
}

/// The memory that an agent's layers take, and the largest of them with its own.
#[derive(Debug, Clone, Copy, Default)]
pub struct Held<'a> {
    pub bytes: u64,
    pub largest: Option<(u64, &'a ObjectId)>,
}

impl<'a> Held<'a> {
    pub fn of(layers: impl IntoIterator<Item = (u64, &'a ObjectId)>) -> Self {
        layers
            .into_iter()
            .fold(Self::default(), |all, layer| all.and(Self { bytes: layer.0, largest: Some(layer) }))
    }

    pub fn and(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, largest: self.largest.max(other.largest) }
    }

    /// The problem of holding them, if they do not fit in `budget` bytes.
    pub fn beyond(self, budget: u64) -> Option<Problem> {
        let (_, largest) = self.largest.filter(|_| self.bytes > budget)?;
        let problem = memory::over_budget(self.bytes, budget).at(Place::of(largest));
        Some(Problem { message: format!("{}, and this is the largest", problem.message), ..problem })
    }
}

/// [`build`], for whoever has narrowed the candidates down, and knows what the agent holds.
pub fn build_from<'a>(
    candidates: impl IntoIterator<Item = &'a Candidate>,
    gaps: &[Gap],
    mut held: Held,
    request: Request,
    agent: Agent,
    previous: &Generation,
) -> Built {
    let (mut candidates, budget) = (Vec::from_iter(candidates), memory::layer_budget(agent.memory));
    let dropped = make_room(&mut candidates, &mut held, request, budget);
    if let Some(problem) = held.beyond(budget) {
        return Built { problems: vec![problem], ..Built::default() };
    }
    let mut selection = request.select(candidates, gaps);
    selection.faults.extend(dropped);
    let mut problems = selection.problems.clone();
    let stops = |problem: &Problem| problem.is_error() && problem.reason != Reason::Unreadable;
    let limits = Limits {
        held: held.bytes,
        copies: agent.copies,
        ..Limits::of(agent.memory.unwrap_or(memory::NO_LIMIT))
    };
    let merged = (!problems.iter().any(stops)).then(|| match request.isolate || agent.checker.is_some() {
        true => search(&mut selection, request, agent, limits, previous, &mut problems),
        false => merge(&selection.layers, limits, previous),
    });
    let generation = merged.and_then(|merged| merged.map_err(|found| problems.extend(found)).ok());
    problems.extend(generation.iter().flat_map(|generation| generation.warnings.clone()));
    Built { selection, generation, problems }
}

/// Takes out the largest of the layers that may be set aside, until the rest fit in their share of `budget`.
fn make_room(candidates: &mut Vec<&Candidate>, held: &mut Held, request: Request, budget: u64) -> Vec<Fault> {
    let (mut faults, room, bytes) = (Vec::new(), memory::share_of_isolable(budget), held.bytes);
    if request.isolate && bytes > room {
        candidates.sort_by_key(|own| std::cmp::Reverse(own.bytes));
        candidates.retain(|own| {
            let Some(weight) = request.isolable(&own.object).filter(|_| held.bytes > room) else {
                return true;
            };
            held.bytes = held.bytes.saturating_sub(own.bytes);
            faults.push(Fault::of(&own.object, weight, memory::over_budget(bytes, room)));
            false
        });
    }
    faults
}

/// Leaves in `selection` the layers that the files are of. A layer that is set aside is an error here, since its author has to act.
fn search(
    selection: &mut Selection,
    request: Request,
    agent: Agent,
    limits: Limits,
    previous: &Generation,
    problems: &mut Vec<Problem>,
) -> Result<Generation, Vec<Problem>> {
    let in_force: BTreeMap<&ObjectId, &Layer> =
        agent.in_force.iter().map(|layer| (layer.id(), layer)).collect();
    let mut recall =
        |suspect: &mut Isolable| in_force.get(&suspect.id).into_iter().for_each(|layer| suspect.was(layer));
    let mut search = Search::new(
        selection.layers.clone(),
        &selection.faults,
        request,
        agent.checker.is_some(),
        &mut recall,
    );
    let mut last = previous.clone();
    let decision = loop {
        let attempt = match search.decide() {
            Ok(decision) => break decision,
            Err(attempt) => attempt,
        };
        let (checker, mut cost) = (agent.checker.filter(|_| attempt.needs_check), 1);
        let outcome =
            merge(&search.layers(&attempt), search.within(&attempt, limits), &last).and_then(|merged| {
                (last, cost) = (merged, 1 + usize::from(checker.is_some()));
                checker.map_or(Ok(()), |checker| checker.0(&last)).map_err(|problem| vec![*problem])
            });
        if let Err(problems) = &outcome
            && problems.iter().any(|problem| problem.reason == Reason::CheckFailed)
        {
            return Err(problems.clone());
        }
        search.record(attempt, outcome, cost);
    };
    search.forget_tries();
    problems.extend(
        decision.set_aside.iter().map(|aside| Problem { severity: Severity::Error, ..aside.problem() }),
    );
    selection.layers = search.layers(&decision.outcome?);
    selection.faults = decision.set_aside.into_iter().map(|aside| aside.fault).collect();
    merge(&selection.layers, limits, &last)
}

/// Merges `layers` if that fits in `limits`. Files whose inputs are unchanged are taken from `previous`.
pub fn merge(layers: &[Layer], limits: Limits, previous: &Generation) -> Result<Generation, Vec<Problem>> {
    let all = |Refusal { problems, over_budget }| {
        over_budget.map(|problem| *problem).into_iter().chain(problems.into_vec()).collect()
    };
    assemble(layers, limits, previous).map_err(all)
}

/// Merges `layers`, given in any order, with no memory limit. The error holds the problems found, warnings too.
pub fn generate(layers: &[Layer]) -> Result<Generation, Vec<Problem>> {
    regenerate(layers, &Generation::default())
}

/// Gives what [`generate`] gives, taking over from `previous` each file whose inputs are unchanged.
pub fn regenerate(layers: &[Layer], previous: &Generation) -> Result<Generation, Vec<Problem>> {
    merge(layers, Limits::of(memory::NO_LIMIT), previous)
}

/// The errors and warnings of merging `layers`, for whoever does not know which agent will.
///
/// That agent may have a higher limit than `memory`. So to be past the budget is only a warning, with the reason `limit`.
pub fn problems(layers: &[Layer], memory: u64) -> Vec<Problem> {
    // What a scope allows, and what a schema finds, depend on layers that are not here.
    let layers: Vec<Layer> = layers
        .iter()
        .map(|layer| Layer { scope: None, schemas: layer.schemas.skipped(), ..layer.clone() })
        .collect();
    // Likewise, an option may be for a file or a setting of such a layer.
    let mut problems = problems_of_stack(&layers, memory);
    problems.retain(|problem| problem.reason != Reason::UnusedOption);
    problems
}

/// The same, for all the layers of a stack.
pub fn problems_of_stack(layers: &[Layer], memory: u64) -> Vec<Problem> {
    let held = layers.iter().map(|layer| memory::of_layer(&layer.object)).sum();
    match assemble(layers, Limits { held, ..Limits::of(memory) }, &Generation::default()) {
        Ok(generation) => generation.warnings,
        Err(Refusal { problems, over_budget }) => {
            let unchecked = |problem: Box<Problem>| Problem {
                message: format!("not checked: {}", problem.message),
                ..problem.into_warning()
            };
            over_budget.map(unchecked).into_iter().chain(problems.into_vec()).collect()
        }
    }
}

/// Whether `problems`, from [`problems`], say that the layers were not checked.
pub fn is_unchecked(problems: &[Problem]) -> bool {
    problems.iter().any(|problem| problem.reason == Reason::Limit && !problem.is_error())
}

/// Checks the files of one layer alone. What would only stop one from merging with others is a warning.
pub fn check(layer: &Layer) -> Vec<Problem> {
    problems(std::slice::from_ref(layer), memory::DEFAULT_LIMIT)
}
