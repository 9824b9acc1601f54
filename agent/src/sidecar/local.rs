//! Reads what comes from the pod's disk: `--layer-dir` folders and the `--pod-labels` file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use laminate_model::kubernetes::selector::read_labels_file;
use laminate_model::{Gap, Kind, Labels, Object, ObjectId, Problem, Reason, Weight, annotation};
use laminate_sidecar::machine::Local;
use laminate_sidecar::spec::{AgentSpec, LayerDir};

use crate::io::Usage;
use crate::io::files::{read_capped, read_folder};

pub fn paths(spec: &AgentSpec) -> Vec<PathBuf> {
    spec.layer_dirs.iter().map(|dir| dir.path.clone()).chain(spec.pod_labels.clone()).collect()
}

pub fn read(spec: &AgentSpec) -> Local {
    Local {
        folders: spec.layer_dirs.iter().map(folder).collect(),
        labels: spec.pod_labels.as_deref().map(labels),
    }
}

/// An agent that read what it writes would never stop writing. Links can make two paths one, so this asks the disk.
pub fn check_apart(spec: &AgentSpec) -> Result<(), Usage> {
    let (out, state) = (resolve(&spec.out), spec.state_dir.as_deref().map(resolve));
    for dir in &spec.layer_dirs {
        let refuse =
            |flag| Err(Usage(format!("--layer-dir: {} must lie apart from {flag}", dir.path.display())));
        let layer = resolve(&dir.path);
        if out.starts_with(&layer) || layer.starts_with(&out) {
            return refuse("--out");
        } else if state.as_ref().is_some_and(|state| state.starts_with(&layer)) {
            return refuse("--state-dir");
        }
    }
    Ok(())
}

/// The absolute path, with no link or `..` in the part of it that exists.
fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let through = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(through).unwrap_or_else(|| path.clone())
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
