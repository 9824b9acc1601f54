//! One complete set of files, made from layers, and the difference between two.

mod diff;
mod explain;
mod inputs;
pub(crate) mod parsed;
mod paths;
mod trees;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::diff::{Change, diff};
pub use self::explain::Explanation;
use self::inputs::FileInputs;
use crate::model::{Content, ObjectId, Problem, Reason, limit};
use crate::render::layer::Layer;
pub use crate::render::merge::{Claim, Setting, Value};
use crate::render::rules::{Declarations, Part};

/// What kubelet gives the files of a ConfigMap.
const DEFAULT_MODE: u32 = 0o644;

/// Cheap to copy: files are shared.
#[derive(Debug, Clone, Default)]
pub struct Generation {
    /// By relative path. No path leads out of the output, or has a part that begins with `..`.
    pub files: BTreeMap<String, Arc<File>>,
    pub warnings: Vec<Problem>,
}

/// It keeps no merged tree: [`File::explain`] and [`diff`] merge its inputs again.
#[derive(Debug, Clone)]
pub struct File {
    pub content: Content,
    pub mode: u32,
    /// The layers that have this file, weakest first.
    pub layers: Vec<ObjectId>,
    /// `None` for a file that was found on disk.
    inputs: Option<FileInputs>,
    warnings: Vec<Problem>,
}

impl Generation {
    /// The files that an earlier run left, each with its mode. Where they came from is not known.
    pub fn found(files: impl IntoIterator<Item = (String, Content, u32)>) -> Self {
        let file = |(path, content, mode)| {
            (path, Arc::new(File { content, mode, layers: Vec::new(), inputs: None, warnings: Vec::new() }))
        };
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
pub fn regenerate(layers: &[Layer], previous: &Generation) -> Result<Generation, Vec<Problem>> {
    if layers.len() > limit::LAYERS {
        return Err(vec![crate::render::layer::too_many(layers.len())]);
    }
    let mut layers: Vec<&Layer> = layers.iter().collect();
    layers.sort_by(|a, b| a.order().cmp(&b.order()));
    let declarations = Declarations::of(&layers);
    let (mut files, mut problems, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
    let mut kept: usize = previous.files.values().map(|file| file.kept_bytes()).sum();
    for (path, sources) in paths::gather(&layers, &mut problems) {
        let mode = sources
            .iter()
            .filter_map(|source| source.layer.mode)
            .reduce(|a, b| a & b)
            .unwrap_or(DEFAULT_MODE);
        let rules = declarations.for_file(&path);
        let is_current = |file: &&Arc<File>| {
            file.mode == mode && file.inputs.as_ref().is_some_and(|old| old.is_made_of(&sources, &rules))
        };
        let before = previous.files.get(&path);
        kept -= before.map_or(0, |file| file.kept_bytes());
        let file = match before.filter(is_current) {
            Some(file) => Ok(Arc::clone(file)),
            None => {
                let (parts, room) =
                    (sources.iter().map(Part::from).collect(), trees::KEPT_BYTES.saturating_sub(kept));
                File::make(&path, parts, rules, mode, before.map(Arc::as_ref), room).map(Arc::new)
            }
        };
        match file {
            Ok(file) => {
                kept += file.kept_bytes();
                bytes += file.content.len();
                problems.extend_from_slice(&file.warnings);
                files.insert(path, file);
            }
            Err(found) => problems.extend(found),
        }
        if bytes > limit::GENERATION_BYTES {
            let message =
                format!("the files are past the limit of {} MiB in all", limit::GENERATION_BYTES >> 20);
            problems.push(Problem::error(Reason::Limit, message, "give the pod fewer or smaller files"));
            break;
        }
    }
    if problems.iter().any(Problem::is_error) {
        Err(problems)
    } else {
        Ok(Generation { files, warnings: problems })
    }
}
