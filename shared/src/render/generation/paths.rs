//! Where each layer's files go, and whether they can all be there.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Content, Place, Problem, Reason};
use crate::render::layer::Layer;
use crate::render::rules::Part;

/// What Linux allows in one part of a path.
const LONGEST_NAME: usize = 255;
/// Leaves room within Linux's 4,096 bytes for the output folder.
const LONGEST_PATH: usize = 2_048;

/// One file of one layer.
pub(super) struct Source<'a> {
    pub layer: &'a Layer,
    pub key: &'a str,
    pub content: &'a Content,
}

impl Source<'_> {
    fn place(&self) -> Place {
        self.layer.place().key(self.key)
    }

    pub(super) fn is(&self, part: &Part) -> bool {
        (self.layer.id(), self.layer.weight, self.key, self.content)
            == (&part.layer, part.weight, &part.key, &part.content)
    }
}

impl From<&Source<'_>> for Part {
    fn from(source: &Source<'_>) -> Self {
        let Source { layer, key, content } = *source;
        Self {
            layer: layer.id().clone(),
            weight: layer.weight,
            key: key.to_owned(),
            content: content.clone(),
        }
    }
}

/// The sources of each path, in the order of `layers`.
pub(super) fn gather<'a>(
    layers: &[&'a Layer],
    problems: &mut Vec<Problem>,
) -> BTreeMap<String, Vec<Source<'a>>> {
    let mut files: BTreeMap<String, Vec<Source<'a>>> = BTreeMap::new();
    for layer in layers {
        for (key, content) in &layer.object.data {
            let (path, source) = (layer.path(key), Source { layer, key, content });
            if is_safe(&path) {
                files.entry(path).or_default().push(source);
            } else {
                let message =
                    "this is not a relative path, of parts that are short enough and do not begin with `..`";
                problems.push(Problem::error(Reason::BadPath, message, "rename the file").at(source.place()));
            }
        }
    }
    let mut reported = BTreeSet::new();
    for (path, source) in files.iter().filter_map(|(path, sources)| Some((path, sources.last()?))) {
        for folder in path.match_indices('/').filter_map(|(end, _)| path.get(..end)) {
            if let Some(file) = files.get(folder).and_then(|sources| sources.last())
                && reported.insert((folder, source.layer.id()))
            {
                let message = "one layer has a file at this path, and another needs a folder there";
                let conflict = Problem::error(Reason::Conflict, message, "rename one of them").file(folder);
                problems.push(conflict.at(file.place()).at(source.place()));
            }
        }
    }
    files
}

/// Neither a folder's keys nor a manifest's have been through an API server. Names that begin with `..`
/// are the output's own bookkeeping.
fn is_safe(path: &str) -> bool {
    let is_name =
        |part: &str| (1..=LONGEST_NAME).contains(&part.len()) && part != "." && !part.starts_with("..");
    path.len() <= LONGEST_PATH && !path.contains('\0') && path.split('/').all(is_name)
}
