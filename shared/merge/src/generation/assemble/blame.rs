//! Says which layer is the cause, when a generation does not fit in its budget.

use std::collections::BTreeMap;

use laminate_model::{Need, ObjectId, Place, Problem, Reason};

use super::{Assembly, names_of};
use crate::budget::{Account, Budget, Cost};
use crate::generation::File;
use crate::generation::inputs::FileInputs;
use crate::layer::Layer;
use crate::memory::{self, ENTRY, PATH_BYTE};
use crate::schema::MAX_DEPTH;

impl Assembly<'_> {
    /// Says which layer has taken most of what ran out. `failed` is the file that was being merged, if one was.
    pub(super) fn blame(&self, failed: Option<(&str, &FileInputs, &Budget)>) -> Box<Problem> {
        let is_steps = failed.map_or(self.budget.left().steps == 0, |(.., work)| !work.is_out_of_memory());
        let measure: fn(&Cost) -> usize = if is_steps { |cost| cost.steps } else { |cost| cost.bytes };
        // For each layer, all that it has taken, and the file in which it has taken most.
        let mut shares: BTreeMap<&ObjectId, (usize, (usize, Option<&str>))> = BTreeMap::new();
        let mut add = |layer, file, share: usize| {
            let (all, most) = shares.entry(layer).or_default();
            (*all, *most) = (*all + share, (*most).max((share, file)));
        };
        if is_steps {
            self.matching.iter().for_each(|(layer, steps)| add(layer, None, *steps));
        } else {
            self.layers.iter().for_each(|layer| add(layer.id(), None, lasting_bytes(layer)));
        }
        for (path, file) in &self.files {
            let share = if is_steps { file.work.0.steps } else { file.content_bytes() };
            file.inputs
                .iter()
                .flat_map(|inputs| inputs.layer(file.work.1))
                .for_each(|layer| add(layer, Some(path), share));
        }
        if let Some((path, inputs, work)) = failed {
            let layer = inputs.layer(work.costliest(measure)).or(inputs.layer(Account::Part(0)));
            layer.into_iter().for_each(|layer| add(layer, Some(path), measure(&work.peak())));
        }
        let mib = self.limits.memory >> 20;
        let (message, remedy) = if is_steps {
            let message = format!(
                "merging the layers takes more work than a memory limit of {mib} MiB allows, this one most of all"
            );
            (
                message,
                "use fewer aliases, globs, repeated keys, or settings under a schema or beside `values` in it, open a \
                 TOML table before its children, or raise the agent's memory limit",
            )
        } else {
            let message = format!(
                "merging the layers needs more memory than the limit of {mib} MiB, this one most of all"
            );
            (
                message,
                "give it fewer settings or files, raise the agent's memory limit, or declare `format: raw` for a file \
                 that no other layer has",
            )
        };
        let costliest = shares.into_iter().max_by_key(|(_, (all, _))| *all);
        let place = |id: &ObjectId| {
            self.layers.iter().find(|layer| layer.id() == id).map_or(Place::of(id), |layer| layer.place())
        };
        Box::new(Problem {
            file: costliest.and_then(|(_, (_, (_, file)))| file.map(str::to_owned)),
            places: Vec::from_iter(costliest.map(|(layer, _)| place(layer))),
            ..Problem::error(Reason::Limit, message, remedy).needing(Need::Memory)
        })
    }
}

pub(super) fn too_deep(inputs: &FileInputs) -> Problem {
    let message =
        format!("a schema leads through more than {MAX_DEPTH} subschemas to one setting of this file");
    let problem = Problem::error(Reason::Limit, message, "nest the settings or the schema less deeply");
    inputs.schemas.iter().map(|schema| Place::of(&schema.layer)).fold(problem, Problem::at)
}

/// About what `layer` takes for as long as it is selected, with the entries of its files and folders, and its schemas.
fn lasting_bytes(layer: &Layer) -> usize {
    let folders = layer.dir.as_ref().map_or(0, |dir| dir.split('/').count() * File::entry_bytes(dir, []));
    usize::try_from(memory::of_layer(&layer.object)).unwrap_or(usize::MAX)
        + names_of(layer, ENTRY, PATH_BYTE)
        + folders
        + layer
            .schemas
            .entries
            .iter()
            .filter_map(|entry| layer.object.data.get(&entry.key))
            .map(|text| 100 * text.len())
            .sum::<usize>()
}
