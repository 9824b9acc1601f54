//! What comes from the pod's own disk: `--layer-dir` folders and the `--pod-labels` file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use laminate_shared::contract::annotation;
use laminate_shared::layer::Weight;
use laminate_shared::problem::{Problem, Reason};
use laminate_shared::selector::{Labels, read_labels_file};
use laminate_shared::snapshot::{Gap, Kind, Object, ObjectId, Snapshot};
use laminate_shared::spec::{AgentSpec, LayerDir};

use crate::io::files::{read_capped, read_folder};

#[derive(Debug, Default, PartialEq)]
pub struct Local {
    folders: Vec<Result<Arc<Object>, Gap>>,
    labels: Option<Result<Labels, Box<Problem>>>,
}

impl Local {
    pub fn paths(spec: &AgentSpec) -> Vec<PathBuf> {
        spec.layer_dirs.iter().map(|dir| dir.path.clone()).chain(spec.pod_labels.clone()).collect()
    }

    pub fn read(spec: &AgentSpec) -> Self {
        Self {
            folders: spec.layer_dirs.iter().map(folder).collect(),
            labels: spec.pod_labels.as_deref().map(labels),
        }
    }

    pub fn add_to(&self, snapshot: &mut Snapshot) {
        for folder in &self.folders {
            match folder {
                Ok(object) => snapshot.insert(Arc::clone(object)),
                Err(gap) => snapshot.gaps.push(gap.clone()),
            }
        }
    }

    /// `None` where they are unknown, which is never the same as having none.
    pub fn labels(&self) -> Option<&Labels> {
        self.labels.as_ref()?.as_ref().ok()
    }

    pub fn bytes(&self) -> u64 {
        self.folders
            .iter()
            .flatten()
            .flat_map(|folder| folder.data.values())
            .map(|file| file.len() as u64)
            .sum()
    }

    pub fn problem(&self) -> Option<Problem> {
        self.labels.as_ref()?.as_ref().err().map(|problem| Problem::clone(problem))
    }
}

fn folder(dir: &LayerDir) -> Result<Arc<Object>, Gap> {
    let name = dir.path.display().to_string();
    let gap = |cause: String| Gap { kind: Kind::Folder, namespace: None, name: Some(name.clone()), cause };
    let data = read_folder(&dir.path).map_err(|error| gap(error.to_string()))?;
    let object = Object { data, ..Object::new(ObjectId::new(Kind::Folder, "", &name)) };
    Ok(Arc::new(match dir.weight {
        Weight::Ranked(weight) => object.with_annotation(annotation::WEIGHT, &weight.to_string()),
        Weight::Base => object,
    }))
}

/// A warning only: the selection makes an error of it if any layer needs the labels.
fn labels(path: &Path) -> Result<Labels, Box<Problem>> {
    let text = read_capped(path, 1 << 20).map_err(|error| error.to_string());
    let parse = |text: Vec<u8>| {
        read_labels_file(&String::from_utf8_lossy(&text))
            .map_err(|cause| format!("{}: {cause}", path.display()))
    };
    text.and_then(parse).map_err(|cause| {
        let remedy = "point --pod-labels at the downward API's file of metadata.labels";
        Box::new(Problem::warning(
            Reason::UnknownPodLabels,
            format!("cannot read the pod's labels: {cause}"),
            remedy,
        ))
    })
}
