//! The one way from a snapshot to files.
//!
//! [`build`] is [`Request::select`] and then [`merge`]. A running agent calls the two halves itself, because it
//! waits between them for a burst to end or a removed layer to come back.

use super::footprint;
use super::generation::{Generation, regenerate};
use super::layer::{Layer, LayerQuery, Selection, select};
use crate::model::{Kind, Labels, Object, Problem, Reason, Snapshot, label};

/// What one agent asks for.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub namespace: &'a str,
    pub query: &'a LayerQuery,
    /// `None` where the pod's labels are not known.
    pub labels: Option<&'a Labels>,
}

/// The memory that a merge has to fit in.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits<'a> {
    /// The agent's limit in bytes, if it has one.
    pub memory: Option<u64>,
    /// The bytes of all layers that it holds, selected or not.
    pub held: u64,
    /// The generation on the volume, which stays there until the new one is written.
    pub replaces: Option<&'a Generation>,
}

#[derive(Debug, Clone, Default)]
pub struct Built {
    pub selection: Selection,
    /// Of the layers that could be read; `None` if there is any other error among the problems.
    pub generation: Option<Generation>,
    /// Of the selection and of the merge.
    pub problems: Vec<Problem>,
}

/// The files that an agent with this memory limit makes of `snapshot`. `previous` only saves work.
pub fn build(snapshot: &Snapshot, request: Request, memory: Option<u64>, previous: &Generation) -> Built {
    let selection = request.select(snapshot);
    let (held, budget) = (request.watched_bytes(snapshot), footprint::layer_budget(memory));
    let mut problems = selection.problems.clone();
    problems.extend((held > budget).then(|| footprint::over_budget(held, budget)));
    let stops = |problem: &Problem| problem.is_error() && problem.reason != Reason::Unreadable;
    let merged = (!problems.iter().any(stops))
        .then(|| merge(&selection.layers, Limits { memory, held, replaces: None }, previous));
    let generation = merged.and_then(|merged| merged.map_err(|found| problems.extend(found)).ok());
    problems.extend(generation.iter().flat_map(|generation| generation.warnings.clone()));
    Built { selection, generation, problems }
}

impl Request<'_> {
    pub fn select(&self, snapshot: &Snapshot) -> Selection {
        select(snapshot, self.namespace, self.query, self.labels)
    }

    /// The bytes that the agent's watches bring, other pods' layers included.
    fn watched_bytes(&self, snapshot: &Snapshot) -> u64 {
        let is_watched = |object: &Object| {
            let in_stack = object
                .label(label::STACK)
                .is_some_and(|stack| self.query.stacks.iter().any(|own| own == stack));
            in_stack && (object.id.kind == Kind::ConfigMap || self.query.secrets.includes(&object.id.name))
        };
        let objects =
            [Kind::ConfigMap, Kind::Secret].into_iter().flat_map(|kind| snapshot.list(kind, self.namespace));
        objects.filter(|object| is_watched(object)).map(|object| object.bytes()).sum()
    }
}

/// Merges `layers` if that fits in `limits`. Files whose inputs are unchanged are taken from `previous`.
pub fn merge(layers: &[Layer], limits: Limits, previous: &Generation) -> Result<Generation, Vec<Problem>> {
    let refuse = |problem: Option<Problem>| problem.map_or(Ok(()), |problem| Err(vec![problem]));
    refuse(limits.memory.and_then(|memory| footprint::check_parsing(layers, limits.held, memory)))?;
    let new = regenerate(layers, previous)?;
    refuse(limits.memory.and_then(|memory| footprint::check(&new, limits.replaces, limits.held, memory)))?;
    Ok(new)
}

/// The errors and warnings of merging `layers`, for whoever does not know which agent will.
pub fn problems(layers: &[Layer]) -> Vec<Problem> {
    merge(layers, Limits::default(), &Generation::default())
        .map_or_else(|all| all, |generation| generation.warnings)
}

/// Checks the files of one layer alone. What would only stop one from merging with others is a warning.
pub fn check(layer: &Layer) -> Vec<Problem> {
    problems(std::slice::from_ref(layer))
}
