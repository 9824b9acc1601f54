//! Other mounts below the merged files, and the app's files that the agent needs itself.

use std::collections::BTreeSet;
use std::path::Path;

use laminate_merge::layer::relative_path;
use laminate_model::kubernetes::json::{containers, items, name, set, string};
use laminate_sidecar::layout::MountPoint;
use serde_json::Value;

use super::mounts;
use super::names::{TOKEN_DIR, VOLUME_PREFIX};
use super::sidecar::Sidecar;

/// Those that `agent` has to make for `container`, since the runtime cannot make one in a read-only mount.
pub(super) fn mount_points(
    spec: &Value,
    container: &Value,
    agent: &Sidecar,
    agents: &[Sidecar],
) -> BTreeSet<MountPoint> {
    let serving = || agents.iter().filter(|agent| agent.serves(name(container)));
    let mut all: Vec<(&str, bool)> =
        serving().filter(|agent| agent.adopts().is_none()).map(|agent| (&*agent.mount_path, true)).collect();
    all.extend(
        items(&container["volumeMounts"])
            .iter()
            .map(|mount| (string(&mount["mountPath"]), is_folder(spec, mount))),
    );
    all.extend(
        items(&container["volumeDevices"]).iter().map(|device| (string(&device["devicePath"]), false)),
    );

    let below =
        |folder: &str, path: &str| relative_path(Path::new(path).strip_prefix(folder).ok()?.to_str()?).ok();
    let mut points = BTreeSet::new();
    for folder in agent.folders_in(container) {
        let inside =
            || all.iter().filter_map(|(path, is_folder)| Some((*path, below(folder, path)?, *is_folder)));
        // A mount that is below another of them has its mount point in that one.
        let nearest = inside().filter(|(path, ..)| !inside().any(|(other, ..)| below(other, path).is_some()));
        points.extend(nearest.map(|(_, path, is_folder)| MountPoint { path, is_folder }));
    }
    points
}

/// A part of a ConfigMap or its like is a file, unless `items` put files below it. A part of any other volume is taken
/// for a folder, which is what kubelet makes of one that is not there.
fn is_folder(spec: &Value, mount: &Value) -> bool {
    fn has_path_below(value: &Value, folder: &str) -> bool {
        match value {
            Value::Array(all) => all.iter().any(|item| has_path_below(item, folder)),
            Value::Object(fields) => {
                string(&value["path"]).starts_with(folder)
                    || fields.values().any(|field| has_path_below(field, folder))
            }
            _ => false,
        }
    }
    let volume =
        items(&spec["volumes"]).iter().find(|volume| name(volume) == name(mount)).unwrap_or(&Value::Null);
    let has_keys = name(mount).starts_with(VOLUME_PREFIX) && volume.is_null()
        || ["configMap", "secret", "projected", "downwardAPI", "csi"]
            .iter()
            .any(|kind| !volume[kind].is_null());
    match mounts::sub_path(mount) {
        Some((_, part)) => !has_keys || has_path_below(volume, &format!("{}/", part.trim_end_matches('/'))),
        None => !["File", "FileOrCreate", "Socket", "CharDevice", "BlockDevice"]
            .contains(&string(&volume["hostPath"]["type"])),
    }
}

/// The app's mount that holds the CA `file`, for the agent to have too. `None` if the agent has that file anyway.
pub(super) fn mount_for_ca(spec: &Value, agent: &Sidecar, file: &Path) -> Result<Option<Value>, String> {
    let apps = containers(spec).filter(|container| agent.serves(name(container)));
    let holding = apps
        .flat_map(|app| items(&app["volumeMounts"]))
        .filter(|mount| file.starts_with(string(&mount["mountPath"])));
    let mount = holding.max_by_key(|mount| string(&mount["mountPath"]).len());
    let mount =
        mount.filter(|mount| !name(mount).starts_with(VOLUME_PREFIX) && Some(name(mount)) != agent.adopts());
    let is_nearer = |mount: &&Value| {
        !file.starts_with(&agent.mount_path)
            || Path::new(string(&mount["mountPath"])).starts_with(&agent.mount_path)
    };
    match mount.filter(is_nearer).cloned() {
        _ if file.starts_with(TOKEN_DIR) => Ok(None),
        Some(mut mount) => {
            set(&mut mount, "readOnly", true);
            mount.as_object_mut().map(|mount| mount.shift_remove("mountPropagation"));
            Ok(Some(mount))
        }
        None if file.starts_with(&agent.mount_path) => Ok(None),
        None => Err(format!("the ca-file {} is in none of the app's mounts", file.display())),
    }
}
