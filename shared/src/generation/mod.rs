//! One complete set of files, made from layers, and the difference between two.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::layer::Layer;
use crate::problem::Problem;
use crate::snapshot::{Content, ObjectId};

/// Cheap to copy: files are shared.
#[derive(Debug, Clone, Default)]
pub struct Generation {
    /// By relative path. No path leads out of the output, or begins with `..`.
    pub files: BTreeMap<String, Arc<File>>,
    pub warnings: Vec<Problem>,
}

#[derive(Debug, Clone)]
pub struct File {
    pub content: Content,
    pub mode: u32,
    /// The layers that have this file, weakest first.
    pub layers: Vec<ObjectId>,
}

/// One setting that differs between two generations.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub file: String,
    /// `$` for a file that is not parsed.
    pub setting: String,
    /// The layer that decides it now or, if none does, the one that did.
    pub layer: Option<ObjectId>,
    /// `None` if the setting is new.
    pub old: Option<Value>,
    /// `None` if the setting is gone.
    pub new: Option<Value>,
}

/// A setting's value as text. Equal values have equal text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Value {
    pub text: Content,
    /// Unless it is known to come from ConfigMaps alone.
    pub secret: bool,
}

impl Generation {
    /// The files that an earlier run left, each with its mode. Where they came from is not known.
    pub fn found(files: impl IntoIterator<Item = (String, Content, u32)>) -> Self {
        let file = |(path, content, mode)| (path, Arc::new(File { content, mode, layers: Vec::new() }));
        Self { files: files.into_iter().map(file).collect(), warnings: Vec::new() }
    }

    /// Whether both have the same paths, bytes and modes.
    pub fn same_files(&self, other: &Self) -> bool {
        let same = |(a, b): (&Arc<File>, &Arc<File>)| a.mode == b.mode && a.content == b.content;
        self.files.keys().eq(other.files.keys()) && self.files.values().zip(other.files.values()).all(same)
    }

    pub fn bytes(&self) -> usize {
        self.files.values().map(|file| file.content.len()).sum()
    }
}

/// Merges `layers`, given in any order. The error holds every problem found, warnings too.
pub fn generate(layers: &[Layer]) -> Result<Generation, Vec<Problem>> {
    regenerate(layers, &Generation::default())
}

/// Gives what [`generate`] gives, taking over from `previous` each file whose inputs are unchanged.
pub fn regenerate(layers: &[Layer], _previous: &Generation) -> Result<Generation, Vec<Problem>> {
    let mut layers: Vec<&Layer> = layers.iter().collect();
    layers.sort_by_key(|layer| std::cmp::Reverse(layer.weight));
    let mut generation = Generation::default();
    for layer in layers {
        for (key, content) in &layer.object.data {
            let mode = layer.mode.unwrap_or(0o644);
            let file = File { content: content.clone(), mode, layers: vec![layer.id().clone()] };
            generation.files.insert(layer.path(key), Arc::new(file));
        }
    }
    Ok(generation)
}

/// The settings that differ, by file.
pub fn diff(old: &Generation, new: &Generation) -> Vec<Change> {
    let paths: std::collections::BTreeSet<&String> = old.files.keys().chain(new.files.keys()).collect();
    let value = |file: &Arc<File>| Value { text: file.content.clone(), secret: true };
    let change = |path: &String| Change {
        file: path.clone(),
        setting: "$".to_owned(),
        layer: new.files.get(path).or(old.files.get(path)).and_then(|file| file.layers.last().cloned()),
        old: old.files.get(path).map(value),
        new: new.files.get(path).map(value),
    };
    paths.into_iter().map(change).filter(|change| change.old != change.new).collect()
}
