//! The containers that run the app's checker: one that prepares its folders, and one from the app's image.
//!
//! A checker runs on tenants' text, and `nginx -t` can load code. So it gets the app's user and environment, and nothing
//! through which to reach further: no token, no mount that it can write and another container can read, no added privilege.

use std::path::Path;

use laminate_merge::layer::relative_path;
use laminate_model::kubernetes::Resources;
use laminate_model::kubernetes::container::escape;
use laminate_model::kubernetes::json::{edit_list, items, name, set, string};
use laminate_sidecar::check::{CANDIDATE, CONTROL, single_file};
use laminate_sidecar::spec::AgentSpec;
use serde_json::{Value, json};

use super::mounts;
use super::names::{self, AGENT, FILES, TOKEN_DIR};

/// Within the volume of files.
pub(super) const FOLDER: &str = "check";

/// The names of the two containers and their two volumes, before any suffix.
const PREPARE: &str = "laminate-init";
const RUN: &str = "laminate-check";
const TOOLS: &str = "laminate-tools";
const SCRATCH: &str = "laminate-scratch";

const TOOLS_DIR: &str = "/var/run/laminate/tools";
/// For a checker that has to write, in an image whose root is read-only.
const SCRATCH_DIR: &str = "/var/run/laminate/scratch";
const CONTROL_DIR: &str = "/var/run/laminate/control";
/// Within the tools: empty files with the names of a token's.
const NO_TOKEN: &str = "token";

#[derive(Debug, Clone)]
pub(super) struct CheckerContainer {
    pub(super) prepare: String,
    pub(super) run: String,
    tools: String,
    scratch: String,
    pub(super) resources: Option<Resources>,
    /// The annotation that sets them.
    pub(super) resources_key: String,
}

/// The agent that a checker is for.
pub(super) struct Checked<'a> {
    /// The container whose image has the checker.
    pub(super) app: &'a Value,
    /// Its volume of files, and where the app has those.
    pub(super) files: &'a str,
    pub(super) mount_path: &'a str,
    pub(super) spec: &'a AgentSpec,
}

pub(super) fn container_name(owner: Option<&str>) -> String {
    names::suffixed(RUN, owner)
}

/// Whether injection added this container for a checker.
pub(super) fn is_ours(container: &Value) -> bool {
    name(container).starts_with(AGENT) && container["args"][0] == "checker"
}

/// The volumes that injection added for it.
pub(super) fn own_volumes(container: &Value) -> impl Iterator<Item = &str> {
    items(&container["volumeMounts"])
        .iter()
        .map(name)
        .filter(|volume| volume.starts_with(TOOLS) || volume.starts_with(SCRATCH))
}

impl CheckerContainer {
    pub(super) fn new(owner: Option<&str>, resources: Option<Resources>, resources_key: String) -> Self {
        let [prepare, run, tools, scratch] =
            [PREPARE, RUN, TOOLS, SCRATCH].map(|base| names::suffixed(base, owner));
        Self { prepare, run, tools, scratch, resources, resources_key }
    }

    /// The binary is on disk, where it counts against no memory limit. What a checker writes may be a Secret's, so it is not.
    pub(super) fn volumes(&self) -> [Value; 2] {
        [
            json!({"name": self.tools, "emptyDir": {}}),
            json!({"name": self.scratch, "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}}),
        ]
    }

    /// Those that go before the `agent_container`.
    pub(super) fn containers(&self, spec: &Value, agent: &Checked, agent_container: &Value) -> [Value; 2] {
        let in_volume = |folder: &str| format!("{}/{folder}", mounts::VOLUME_DIR);
        let points =
            agent.spec.layout.mount_points.iter().map(|point| escape(&format!("--mount-point={point}")));
        let single_files = Some(agent.spec.extra.sub_paths.len())
            .filter(|count| *count > 0)
            .map(|count| format!("--single-files={count}"));
        let mut prepare = json!({
            "name": self.prepare,
            "image": agent_container["image"],
            "args": ["checker", "prepare", format!("--tools={TOOLS_DIR}"), format!("--out={}", in_volume(mounts::SUB_FOLDER)), format!("--check-dir={}", in_volume(FOLDER))],
            "volumeMounts": [{"name": agent.files, "mountPath": mounts::VOLUME_DIR}, {"name": self.tools, "mountPath": TOOLS_DIR}],
            "resources": agent_container["resources"],
            "securityContext": agent_container["securityContext"],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });

        edit_list(&mut prepare, "args", |args| args.extend(points.chain(single_files).map(Value::from)));

        let (app, resources) = (agent.app, self.resources.clone().unwrap_or_else(Resources::of_checker));
        let flags = [
            format!("--control={CONTROL_DIR}"),
            format!("--mount-path={}", agent.mount_path),
            format!("--timeout={}ms", agent.spec.check_timeout.as_millis().max(1)),
        ];
        let flags =
            flags.into_iter().chain(resources.memory_limit().map(|bytes| format!("--memory-limit={bytes}")));
        let command = agent.spec.check.iter().flat_map(|command| command.0.clone());
        let words = ["checker", "run"]
            .map(str::to_owned)
            .into_iter()
            .chain(flags)
            .chain(["--".to_owned()])
            .chain(command);
        // It has no probe, so that it never holds the agent back. Its log is no termination message, since it may quote a Secret.
        let mut run = json!({
            "name": self.run,
            "image": app["image"],
            "restartPolicy": "Always",
            "command": [format!("{TOOLS_DIR}/laminate")],
            "args": words.map(|word| escape(&word)).collect::<Vec<String>>(),
            "volumeMounts": self.mounts(spec, agent),
            "resources": resources,
            "securityContext": security_context(app),
        });
        for field in ["imagePullPolicy", "workingDir", "envFrom", "env"]
            .into_iter()
            .filter(|field| !app[field].is_null())
        {
            set(&mut run, field, app[field].clone());
        }
        [prepare, run]
    }

    fn mounts(&self, spec: &Value, agent: &Checked) -> Vec<Value> {
        let read_only = |volume: &str, path: &str, inner: String| json!({"name": volume, "mountPath": path, "subPath": inner, "readOnly": true});
        let candidate = |path: &str| read_only(agent.files, path, format!("{FOLDER}/{CANDIDATE}"));
        let no_token = |path: &str| read_only(&self.tools, path, NO_TOKEN.to_owned());
        let inherited = |(index, mount): (usize, &Value)| {
            let (path, is_part) = (string(&mount["mountPath"]), mounts::sub_path(mount).is_some());
            let volume = items(&spec["volumes"])
                .iter()
                .find(|volume| name(volume) == name(mount))
                .unwrap_or(&Value::Null);
            let has_token = items(&volume["projected"]["sources"])
                .iter()
                .any(|source| !source["serviceAccountToken"].is_null());
            let file = mounts::sub_path(mount)
                .filter(|_| name(mount) == agent.files)
                .and_then(|(_, file)| relative_path(file).ok());
            let single =
                agent.spec.extra.sub_paths.iter().position(|sub_path| Some(sub_path) == file.as_ref());
            // kubelet would make a folder of a part that is not there yet.
            if let Some(index) = single {
                Some(read_only(agent.files, path, format!("{FOLDER}/{}", single_file(index))))
            } else if Path::new(path) == Path::new(agent.mount_path)
                || path.trim_end_matches('/') == TOKEN_DIR
                || path.starts_with(&format!("{TOKEN_DIR}/"))
                || is_part && (has_token || name(mount).starts_with(FILES))
            {
                None
            } else if has_token {
                Some(no_token(path))
            } else if name(mount).starts_with(FILES) {
                (name(mount) == agent.files).then(|| candidate(path))
            } else if (!volume["emptyDir"].is_null() || !volume["ephemeral"].is_null())
                && mount["readOnly"] != true
            {
                Some(json!({"name": self.scratch, "mountPath": path, "subPath": index.to_string()}))
            } else {
                let mut mount = mount.clone();
                set(&mut mount, "readOnly", true);
                mount.as_object_mut().map(|mount| mount.shift_remove("mountPropagation"));
                Some(mount)
            }
        };
        let checker_mounts = [
            candidate(agent.mount_path),
            read_only(agent.files, CONTROL_DIR, format!("{FOLDER}/{CONTROL}")),
            json!({"name": self.tools, "mountPath": TOOLS_DIR, "readOnly": true}),
            // A mount here also keeps Kubernetes from adding the real one.
            no_token(TOKEN_DIR),
            json!({"name": self.scratch, "mountPath": SCRATCH_DIR, "subPath": "own"}),
        ];
        checker_mounts
            .into_iter()
            .chain(items(&agent.app["volumeMounts"]).iter().enumerate().filter_map(inherited))
            .collect()
    }
}

/// The app's, with no added privilege beyond binding a port and giving a folder away, both of which `nginx -t` does.
fn security_context(app: &Value) -> Value {
    let mut context =
        Some(app["securityContext"].clone()).filter(Value::is_object).unwrap_or_else(|| json!({}));
    context
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|field, _| field != "privileged" && field != "procMount"));
    set(&mut context, "allowPrivilegeEscalation", false);
    if let Some(added) = context.pointer_mut("/capabilities/add").and_then(Value::as_array_mut) {
        added.retain(|capability| ["NET_BIND_SERVICE", "CHOWN"].contains(&string(capability)));
    }
    context
}
