//! How much a merge would have to parse at once, known before it does.

use super::paths;
use crate::model::Problems;
use crate::render::budget::Budget;
use crate::render::format::Format;
use crate::render::layer::Layer;
use crate::render::memory::{NO_LIMIT, allowance};
use crate::render::rules::{Declarations, Part};

/// The parsed file whose layers hold the most bytes, and how many. What is wrong is left for the merge to say.
pub(crate) fn largest(layers: &[Layer]) -> Option<(String, u64)> {
    let mut layers: Vec<&Layer> = layers.iter().collect();
    layers.sort_by(|a, b| a.order().cmp(&b.order()));
    let (declarations, budget) = (Declarations::of(&layers), Budget::new(allowance(NO_LIMIT)));
    let parsed =
        paths::gather(&layers, &mut Problems::default()).into_iter().filter_map(|(path, sources)| {
            let parts: Vec<Part> = sources.iter().map(Part::from).collect();
            let format = declarations
                .for_file(&path, &budget, &mut |_, _| {})
                .format(&path, &parts, &mut Vec::new())
                .unwrap_or(Format::of(&path));
            (format != Format::Raw)
                .then(|| (path.into_owned(), parts.iter().map(|part| part.content.len() as u64).sum()))
        });
    parsed.max_by_key(|(_, bytes)| *bytes)
}
