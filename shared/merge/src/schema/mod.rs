//! Holds a merged file to the JSON Schemas that policies bring.
//!
//! The `jsonschema` crate judges JSON, and an app reads text. So [`instance`] turns the merged tree into JSON once for
//! each way in which apps read it, and all of those must pass. On the way it follows the schema ([`subschemas`]), which
//! says how a key is to be nested and what type a value should have, and what the crate's work will cost.

mod compile;
mod draft;
mod instance;
mod pattern;
mod scalar;
mod spelling;
mod subschemas;
mod violation;

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::Validator;
use laminate_model::{Content, ObjectId, Place, Problem, Weight};
use serde_json::Value as Json;

use self::instance::{Reader, Reading};
use self::spelling::Spellings;
pub(crate) use self::subschemas::MAX_DEPTH;
use self::violation::Blame;
use super::budget::Budget;
use super::format::Format;
use super::layer::SchemaAction;
use super::merge::{Documents, Merge};
use super::rules::Part;
use super::tree::Node;

/// Of one file and one schema.
const MOST_VIOLATIONS: usize = 25;

/// One schema of one policy, as a file's content depends on it.
#[derive(Debug, PartialEq)]
pub(crate) struct Origin {
    pub layer: ObjectId,
    pub weight: Weight,
    pub key: String,
    pub action: SchemaAction,
    content: Content,
}

/// It lasts for one generation's merge, so that an agent at rest holds only the schema's text.
pub(crate) struct Schema {
    pub origin: Arc<Origin>,
    root: Json,
    validator: Validator,
    /// Each key of a `patternProperties`, to match a name against.
    patterns: HashMap<String, Validator>,
    /// Every property that it names, anywhere.
    names: Vec<String>,
}

/// A merged file.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'s, 'a> {
    pub format: Format,
    pub parts: &'s [Part],
    pub layers: &'s [Documents<'a>],
    pub documents: &'s [Merge<'a>],
    /// The merged tree of each document. All schemas share them, since the arena never takes one back.
    pub trees: &'s [Node<'a>],
}

impl Origin {
    /// Whether `part` stands for this schema among a file's parts.
    pub(crate) fn is(&self, part: &Part) -> bool {
        (&self.layer, &self.key) == (&part.layer, &part.key)
    }

    pub(crate) fn place(&self) -> Place {
        Place::of(&self.layer).weight(self.weight).key(&self.key)
    }
}

impl Schema {
    /// `error`, at this schema's place too, and as a warning unless the schema is enforced.
    pub(crate) fn breach(&self, error: Problem) -> Problem {
        let error = error.at(self.origin.place());
        if self.origin.action == SchemaAction::Enforce { error } else { error.into_warning() }
    }

    /// The violations in `subject`. They mean nothing once the budget is spent.
    pub(crate) fn check(&self, subject: Subject<'_, '_>, budget: &Budget) -> Vec<Problem> {
        let (held, mut problems) = (budget.held().bytes, Vec::new());
        let spellings = Spellings::of(self, subject, budget);
        let documents = subject.documents.iter().zip(subject.trees).enumerate();
        for (index, (merge, root)) in documents.take_while(|_| !budget.is_spent()) {
            let blame = Blame::new(self, subject.parts, merge, root, index, budget);
            let (mut readings, mut before) = (vec![Reading::default()], Vec::new());
            while let Some(reading) = readings.pop() {
                let held = budget.held().bytes;
                let instance = Reader::read(root, self, subject, &spellings, reading, budget);
                if reading == Reading::default() {
                    readings = instance.other_readings();
                }
                if !budget.is_spent() && !self.validator.is_valid(&instance.json) {
                    budget.spend(instance.cost_of_errors);
                    let errors = (!budget.is_spent()).then(|| self.validator.iter_errors(&instance.json));
                    let errors = errors.into_iter().flatten().take(MOST_VIOLATIONS);
                    for problem in errors.flat_map(|error| blame.of_error(&error, &instance.origin)) {
                        if !before.contains(&problem) {
                            problems.push(reading.explain(problem.clone()));
                            before.push(problem);
                        }
                    }
                }
                problems.extend(instance.doubts.iter().map(|doubt| blame.of_doubt(doubt)));
                budget.release(budget.held().bytes.saturating_sub(held));
            }
            problems.truncate(MOST_VIOLATIONS);
        }
        budget.release(budget.held().bytes.saturating_sub(held));
        problems.into_iter().map(|problem| self.breach(problem)).collect()
    }
}
