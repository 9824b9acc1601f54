//! The rule of `fs.protected_symlinks=1`, checked from inside an app, since the test node's kernel may not enforce it.

use serde_json::Value;

use crate::Pod;

/// Defines `followable FOLDER`, which fails if an ordinary node would refuse some user a link in that folder:
/// one in a sticky, world-writable folder that does not belong to the folder's owner.
pub const FOLLOWABLE: &str = r#"followable() {
  for link in $(find "$1" -type l); do
    folder=${link%/*}
    if [ "$(find "$folder" -maxdepth 0 -perm -1002)" ] && [ "$(stat -c %u "$link")" != "$(stat -c %u "$folder")" ]; then
      echo "an ordinary node lets only its owner follow $link" >&2
      return 1
    fi
  done
}
"#;

impl Pod<'_> {
    /// Checks each mount that a main container has of a volume that an agent writes to.
    pub fn check_links(&self) -> Result<(), String> {
        let pod = self.object();
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let agents =
            items(&pod["spec"]["initContainers"]).into_iter().filter(|each| each["args"][0] == "agent");
        let written: Vec<Value> = agents
            .flat_map(|agent| items(&agent["volumeMounts"]))
            .filter(|mount| mount["readOnly"] != true)
            .collect();
        for app in items(&pod["spec"]["containers"]) {
            let mounts = items(&app["volumeMounts"]);
            let shared = mounts.iter().filter(|mount| written.iter().any(|own| own["name"] == mount["name"]));
            for path in shared.filter_map(|mount| mount["mountPath"].as_str()) {
                let script = format!("{FOLLOWABLE}followable \"$0\"");
                let output =
                    self.exec(app["name"].as_str().unwrap_or_default(), &["sh", "-c", &script, path]);
                if output.code != Some(0) {
                    return Err(output.stderr);
                }
            }
        }
        Ok(())
    }
}
