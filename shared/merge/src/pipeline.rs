//! The two ways in: [`generate`] makes the files of some layers, and [`check`] says only what is wrong with them.

use laminate_model::{Problem, Reason};

use crate::generation::{Generation, Limits, Refusal, assemble};
use crate::layer::Layer;
use crate::memory;

/// Merges `layers`, given in any order, if that fits in `limits`. The error has the warnings too.
///
/// `previous` only saves work: a file whose inputs are unchanged is taken from it.
pub fn generate(layers: &[Layer], limits: Limits, previous: &Generation) -> Result<Generation, Vec<Problem>> {
    assemble(layers, limits, previous).map_err(|Refusal { problems, over_budget }| {
        over_budget.map(|problem| *problem).into_iter().chain(problems.into_vec()).collect()
    })
}

/// How much of a pod's layers is being checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    WholeStack,
    /// What a scope allows, what a schema finds and what an option matches all depend on layers that are not here.
    Part,
}

/// The errors and warnings of merging `layers`, for whoever does not know which agent will.
///
/// That agent may have a higher limit than `memory`. So to be past the budget is only a warning, with the reason `limit`.
pub fn check(layers: &[Layer], extent: Extent, memory: u64) -> Vec<Problem> {
    let unbound = |layer: &Layer| Layer { scope: None, schemas: layer.schemas.skipped(), ..layer.clone() };
    let layers = if extent == Extent::Part { &Vec::from_iter(layers.iter().map(unbound)) } else { layers };
    let held = layers.iter().map(|layer| memory::of_layer(&layer.object)).sum();
    let unchecked = |problem: Box<Problem>| Problem {
        message: format!("not checked: {}", problem.message),
        ..problem.into_warning()
    };
    let mut problems = match assemble(layers, Limits { held, ..Limits::of(memory) }, &Generation::default()) {
        Ok(generation) => generation.warnings,
        Err(Refusal { problems, over_budget }) => {
            over_budget.map(unchecked).into_iter().chain(problems.into_vec()).collect()
        }
    };
    problems.retain(|problem| extent == Extent::WholeStack || problem.reason != Reason::UnusedOption);
    problems
}

/// Whether this problem, from [`check`], says that the layers were not checked.
pub fn is_unchecked(problem: &Problem) -> bool {
    problem.reason == Reason::Limit && !problem.is_error()
}
