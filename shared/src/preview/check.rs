//! `check`: everything that a publisher or an agent would report, found before either does.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::publishing::source_of;
use super::world::unseen;
use super::{AgentId, Consumer, Partial, World};
use crate::contract::label;
use crate::generation::{self, Generation, generate};
use crate::inject;
use crate::layer::Layer;
use crate::manifest::Finding;
use crate::problem::Problem;
use crate::snapshot::ObjectId;
use crate::status::Phase;
use crate::text;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    pub errors: usize,
    pub warnings: usize,
    /// Errors first.
    pub problems: Vec<Entry>,
    pub workloads: Vec<Verdict>,
    /// How many were checked.
    pub layers: usize,
    pub publications: usize,
    pub partial: Partial,
}

/// A problem is given once, however many workloads meet it.
#[derive(Debug, Clone, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub finding: Finding,
    pub workloads: Vec<AgentId>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Verdict {
    #[serde(flatten)]
    pub id: AgentId,
    /// The one that its agent would be in.
    pub phase: Phase,
}

#[derive(Default)]
struct Checker {
    found: BTreeMap<Finding, BTreeSet<AgentId>>,
    /// The layers that some workload takes, and those whose files have been read on the way.
    taken: BTreeSet<ObjectId>,
    merged: BTreeSet<ObjectId>,
    last: Generation,
    report: Report,
}

/// Checks every workload, and then every layer that no workload has shown to be sound.
pub fn everything(world: &World) -> Report {
    let mut checker = Checker::default();
    for workload in world.distinct_workloads() {
        let id = AgentId { workload: workload.id.clone(), agent: None };
        if !workload.findings.is_empty() {
            workload.findings.iter().for_each(|finding| checker.add(finding.clone(), Some(&id)));
            checker.report.workloads.push(Verdict { id, phase: Phase::Invalid });
        }
        workload.consumers.iter().for_each(|consumer| checker.consumer(world, consumer));
    }
    for item in &world.manifests.others {
        let warnings = inject::warnings(item.value());
        warnings.into_iter().for_each(|warning| checker.add(Finding::new(warning, item.locate(&[])), None));
    }
    checker.other_layers(world);
    checker.report.partial.extend(world.snapshot.gaps.iter().map(unseen));
    checker.finish(world)
}

/// Checks these agents alone, and the publications on the way to them.
pub fn only(world: &World, consumers: &[Consumer]) -> Report {
    let mut checker = Checker::default();
    consumers.iter().for_each(|consumer| checker.consumer(world, consumer));
    checker.report.layers = checker.taken.len();
    checker.finish(world)
}

impl Checker {
    fn add(&mut self, finding: Finding, met_by: Option<&AgentId>) {
        self.found.entry(finding).or_default().extend(met_by.cloned());
    }

    fn consumer(&mut self, world: &World, consumer: &Consumer) {
        let outcome = world.outcome(consumer, &self.last);
        let ids = || outcome.selection.layers.iter().map(|layer| layer.id().clone());
        self.taken.extend(ids());
        if outcome.generation.is_some() || outcome.selection.is_usable() {
            self.merged.extend(ids());
        }
        let phase = Phase::of(&outcome.problems, true, true, false);
        self.report.workloads.push(Verdict { id: consumer.id.clone(), phase });
        self.report.partial.extend(outcome.partial);
        for problem in outcome.problems {
            let mut finding = world.locate(problem);
            // A missing layer has no line of its own.
            if finding.problem.places.is_empty() {
                let workload = world.workloads.iter().find(|workload| workload.id == consumer.id.workload);
                finding.locations.extend(workload.and_then(|workload| workload.location.clone()));
            }
            self.add(finding, Some(&consumer.id));
        }
        self.last = outcome.generation.unwrap_or_default();
    }

    /// Where no workload takes a stack, its layers for every pod are sure to meet, and are merged.
    /// Any other layer is checked alone: whether its selector ever meets another's is not known.
    fn other_layers(&mut self, world: &World) {
        let mut stacks: BTreeMap<(&str, &str), Vec<Layer>> = BTreeMap::new();
        let mut problems: Vec<Problem> = Vec::new();
        for object in world.snapshot.objects.values() {
            let Some(stack) = object.label(label::STACK) else { continue };
            let copied = source_of(object).is_some_and(|source| world.snapshot.objects.contains_key(&source));
            // A source is checked as a publication: its own namespace is not where it meets other layers.
            let source = object.label(label::PUBLISH).is_some_and(|value| text::switch(value) == Ok(true));
            self.report.layers += usize::from(!source);
            if source || self.merged.contains(&object.id) {
                continue;
            }
            match Layer::read(object, &mut problems) {
                Some(layer) if layer.pods.is_empty() && !self.taken.contains(&object.id) => {
                    stacks.entry((&object.id.namespace, stack)).or_default().push(layer);
                }
                Some(layer) if !copied => problems.extend(generation::check(&layer)),
                _ => {}
            }
        }
        problems.extend(stacks.values().flat_map(|layers| problems_of(layers)));
        problems.into_iter().for_each(|problem| self.add(world.locate(problem), None));
    }

    fn finish(mut self, world: &World) -> Report {
        world.findings.iter().for_each(|finding| self.add(finding.clone(), None));
        let entry = |(finding, workloads)| Entry { finding, workloads: Vec::from_iter(workloads) };
        let mut problems: Vec<Entry> = self.found.into_iter().map(entry).collect();
        problems
            .sort_by_cached_key(|entry| (entry.finding.problem.severity, entry.finding.locations.clone()));
        let errors = problems.iter().filter(|entry| entry.finding.problem.is_error()).count();
        self.report.partial.extend(world.partial.iter().cloned());
        self.report.workloads.sort_by(|a, b| a.id.cmp(&b.id));
        Report {
            errors,
            warnings: problems.len() - errors,
            problems,
            publications: world.publications,
            ..self.report
        }
    }
}

fn problems_of(layers: &[Layer]) -> Vec<Problem> {
    generate(layers).map_or_else(|problems| problems, |generation| generation.warnings)
}
