//! Feedback on a layer or a publication as it is applied.

use std::collections::BTreeMap;
use std::sync::Arc;

use laminate_merge::layer::Layer;
use laminate_merge::{Extent, is_unchecked};
use laminate_model::kubernetes::Wire;
use laminate_model::{Kind, Object, Problem, Reason, annotation, label};
use laminate_publication as publication;
use laminate_publication::Config;
use serde_json::value::RawValue;

use super::{Request, Review};

/// How many different `pods` selectors a layer is tried against. Each costs a merge.
const MAX_AUDIENCES: usize = 16;

/// A valid layer that is about to be stored.
#[derive(Debug)]
pub struct Candidate(Layer);

/// Denies what an agent or a publisher would find invalid. A layer that passes is returned too.
///
/// A layer that takes more than `memory` to check passes with a warning, as does a source that the `publisher` would
/// never see.
pub fn validate(request: &Request, memory: u64, publisher: &Config) -> (Review, Option<Candidate>) {
    let Some(kind) =
        [Kind::ConfigMap, Kind::Secret].into_iter().find(|kind| request.is_about(&kind.to_string()))
    else {
        return Default::default();
    };
    let read =
        |json: Option<&RawValue>| serde_json::from_str::<Wire>(json?.get()).ok()?.into_object(kind).ok();
    let Some(object) = read(request.object).map(Arc::new) else { return Default::default() };
    // What is stored already must not keep a finalizer from being removed, or someone else's label from being set.
    if read(request.old_object).is_some_and(|old| means_the_same(&old, &object)) {
        return Default::default();
    }

    let mut problems = publication::check(&object, memory);
    problems.extend(publication::ignored(&object, publisher));
    let mut layer = None;
    if object.label(label::STACK).is_some() && !problems.iter().any(Problem::is_error) {
        layer = Layer::read(&object, &mut problems);
    }
    // A source's files are checked under the names that its replicas have, and it is merged elsewhere.
    let layer = layer.filter(|_| !object.is_source());
    if let Some(layer) = &layer {
        problems.extend(laminate_merge::check(std::slice::from_ref(layer), Extent::Part, memory));
    }
    problems.sort();
    problems.dedup();
    let verdict = Review::from(problems);
    let candidate =
        layer.filter(|_| verdict.allows() && !verdict.problems.iter().any(is_unchecked)).map(Candidate);
    (verdict, candidate)
}

fn means_the_same(old: &Object, new: &Object) -> bool {
    let same_labels = label::OF_OBJECT.iter().all(|key| old.label(key) == new.label(key));
    same_labels && old.annotations == new.annotations && old.data == new.data
}

impl Candidate {
    pub fn namespace(&self) -> &str {
        &self.0.id().namespace
    }

    /// The label selector for the other layers of its stack.
    pub fn selector(&self) -> String {
        format!("{}={}", label::STACK, self.0.object.label(label::STACK).unwrap_or_default())
    }

    /// Warnings for where it disagrees with those of `stack` that are sure to meet it in a pod.
    /// Each merge takes at most `memory`, and merging goes on for as long as `has_time`.
    pub fn conflicts(&self, stack: Vec<Object>, memory: u64, has_time: &dyn Fn() -> bool) -> Vec<Problem> {
        let applied = &self.0;
        let others = stack.into_iter().filter(|object| object.id != *applied.id());
        let others = others.filter_map(|object| Layer::read(&Arc::new(object), &mut Vec::new()));
        let (mut always, mut selective) = (vec![applied.clone()], BTreeMap::<String, Vec<Layer>>::new());
        for other in others {
            if other.pods.is_empty() || other.pods == applied.pods {
                always.push(other);
            } else if applied.pods.is_empty() && other.weight == applied.weight {
                let audience = other.object.annotation(annotation::PODS).unwrap_or_default().to_owned();
                selective.entry(audience).or_default().push(other);
            }
        }
        let audiences = [Vec::new()].into_iter().chain(selective.into_values().take(MAX_AUDIENCES));
        let problems = audiences
            .take_while(|_| has_time())
            .flat_map(|layers| laminate_merge::check(&[&always[..], &layers].concat(), Extent::Part, memory));
        let involves_it =
            |problem: &Problem| problem.places.iter().any(|place| place.object == *applied.id());
        let conflicts = problems.filter(|problem| {
            problem.reason == Reason::Conflict && involves_it(problem) || is_unchecked(problem)
        });
        let mut warnings: Vec<Problem> = conflicts.map(Problem::into_warning).collect();
        warnings.sort();
        warnings.dedup();
        warnings
    }
}
