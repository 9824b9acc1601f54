//! One set of versions to try, and what came of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use laminate_merge::generation::{Generation, Limits};
use laminate_merge::layer::{Layer, Requirement};
use laminate_model::{ObjectId, Problem, Reason, annotation};

use super::row::Version;
use crate::digest::Digest;

#[derive(Debug, Default)]
pub(crate) struct Attempt {
    pub versions: BTreeMap<ObjectId, Arc<Version>>,
    /// The layers that the outcome is a verdict on, the oldest first.
    pub(super) batch: Vec<ObjectId>,
    /// The memory of earlier versions and of errors, which the watches do not count.
    pub(super) held: u64,
    /// False if every layer is left out. No checker takes an empty folder, and that says nothing against any layer.
    pub needs_check: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Outcome {
    Passed,
    Failed(Vec<Problem>),
    /// The checker's container ended. That makes the pod unready, so no part of the batch is tried again.
    Fatal(Box<Problem>),
}

impl Attempt {
    /// Weakest first.
    pub fn layers(&self) -> Vec<Layer> {
        let mut layers: Vec<Layer> = self.versions.values().map(|version| version.layer.clone()).collect();
        layers.sort_by(|a, b| a.order().cmp(&b.order()));
        layers
    }

    pub fn digest(&self) -> Digest {
        self.versions.values().fold(0, |all, version| all ^ version.digest)
    }

    pub fn merge(&self, limits: Limits, previous: &Generation) -> Result<Generation, Vec<Problem>> {
        let layers = self.layers();
        match unmet_requirement(&layers) {
            Some(problem) => Err(vec![problem]),
            None => laminate_merge::generate(
                &layers,
                Limits { held: limits.held + self.held, ..limits },
                previous,
            ),
        }
    }
}

/// For a layer above weight zero that lacks a layer which it requires. The selection has checked the other layers.
fn unmet_requirement(layers: &[Layer]) -> Option<Problem> {
    let asking = Vec::from_iter(
        layers.iter().filter(|layer| !layer.require.is_empty() && layer.weight.is_above_zero()),
    );
    let mut by_name: BTreeMap<&str, Vec<&Layer>> = BTreeMap::new();
    for layer in layers.iter().filter(|_| !asking.is_empty()) {
        by_name.entry(&layer.id().name).or_default().push(layer);
    }
    let is_met = |required: &Requirement| {
        let mut named = by_name.get(&*required.name).into_iter().flatten();
        named.any(|layer| required.names(layer.id()) && (layer.weight.is_policy() || !required.is_policy))
    };
    asking.into_iter().find_map(|layer| {
        let required = layer.require.iter().find(|required| !is_met(required))?;
        let message = format!("the required layer {required} is not there, or is set aside");
        let problem = Problem::error(Reason::MissingLayer, message, "create it, or mend it");
        Some(problem.at(layer.place().annotation(annotation::REQUIRE)))
    })
}
