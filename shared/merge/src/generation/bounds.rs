//! The schemas of all layers, and which of them hold for a file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use laminate_model::{Content, ObjectId, Problem, Problems, Reason, glob};

use super::paths::Source;
use crate::budget::{Budget, Cost};
use crate::layer::{Layer, SchemaAction, SchemaEntry};
use crate::schema::Schema;

/// A file keeps each of its schemas, and each begins its check anew.
const FOR_A_FILE: Cost = Cost::new(32, 100);

static NOTHING: LazyLock<Content> = LazyLock::new(Content::default);

#[derive(Default)]
pub(super) struct Bounds<'a>(Vec<(&'a Layer, &'a SchemaEntry, Schema)>);

impl<'a> Bounds<'a> {
    /// Adds to `spent`, for each layer, the steps that its schemas take to compile.
    pub fn of(
        layers: &[&'a Layer],
        budget: &Budget,
        spent: &mut BTreeMap<ObjectId, usize>,
        problems: &mut Problems,
    ) -> Self {
        let mut all = Vec::new();
        for layer in layers {
            for entry in layer.schemas.entries.iter().take_while(|_| !budget.is_spent()) {
                let before = budget.held().steps;
                let schema = Schema::compile(layer, &entry.key, budget, problems);
                *spent.entry(layer.id().clone()).or_default() += budget.held().steps - before;
                all.extend(
                    schema
                        .filter(|schema| schema.origin.action != SchemaAction::Skip)
                        .map(|schema| (*layer, entry, schema)),
                );
            }
        }
        Self(all)
    }

    /// The schemas of the file at `path`. An enforced one makes it a file that a policy has, with all that this protects
    /// it from, so that policy joins `sources` with no settings.
    pub fn for_file(&self, path: &str, sources: &mut Vec<Source<'a>>, budget: &Budget) -> Vec<&Schema> {
        let matching = self.0.iter().filter(|(_, entry, _)| budget.glob(&entry.file, path, &[]));
        let join = |(layer, entry, _): &&(&'a Layer, &'a SchemaEntry, Schema)| {
            budget.spend(FOR_A_FILE);
            if layer.schemas.is_enforced() && sources.last().is_some_and(|last| !last.weight().is_policy()) {
                sources.push(Source::of(layer, &entry.key, &NOTHING));
            }
        };
        matching.inspect(join).map(|(.., schema)| schema).collect()
    }

    /// A problem for each schema whose file is not there. A glob may match none.
    pub fn missing_files(&self, exists: impl Fn(&str) -> bool) -> impl Iterator<Item = Problem> {
        let missing =
            self.0.iter().filter(move |(_, entry, _)| !glob::is_glob(&entry.file) && !exists(&entry.file));
        missing.map(|(_, entry, schema)| {
            let remedy = "add the file, or correct its name in the policy";
            schema.breach(
                Problem::error(Reason::Schema, "no layer has the file that this schema is for", remedy)
                    .file(&entry.file),
            )
        })
    }
}
