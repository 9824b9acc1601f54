//! How a cluster's publisher is set up, read from its Deployment.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use crate::contract::label;
use crate::publication::{Config, DEFAULT_INSTANCE};
use crate::snapshot::{Kind, ObjectId, Snapshot};
use crate::text;

/// Selects the Deployments of publishers.
pub const SELECTOR: &str = "app.kubernetes.io/name=laminate,app.kubernetes.io/component=publisher";

#[derive(Debug, Clone)]
pub struct Deployed {
    /// Without its rules.
    pub config: Config,
    pub rules: RulesFile,
    /// The only namespaces that it writes to, if it names any.
    pub targets: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RulesFile {
    None,
    /// This key of this ConfigMap.
    Mounted(ObjectId, String),
    /// Somewhere that only its pods see.
    Elsewhere,
}

impl Deployed {
    pub fn read(deployment: &Value) -> Option<Self> {
        let pod = &deployment["spec"]["template"]["spec"];
        let container =
            items(&pod["containers"]).find(|container| words(container).any(|word| word == "publisher"))?;
        let rules = match flag(container, "rules").pop() {
            None => RulesFile::None,
            Some(path) => mounted(deployment, container, Path::new(path)).unwrap_or(RulesFile::Elsewhere),
        };
        let names =
            |name| flag(container, name).into_iter().flat_map(text::list).map(str::to_owned).collect();
        let targets: BTreeSet<String> = names("target-namespace");
        let config = Config {
            instance: flag(container, "instance").pop().unwrap_or(DEFAULT_INSTANCE).to_owned(),
            source_namespaces: Some(names("source-namespace")),
            roles_only: !targets.is_empty(),
            ..Config::default()
        };
        Some(Self { config, rules, targets })
    }
}

/// The publisher that made the replicas in `snapshot`, if they are all from one.
pub fn sole_instance(snapshot: &Snapshot) -> Option<&str> {
    let mut names = snapshot.objects.values().filter_map(|object| object.label(label::PUBLISHER));
    names.next().filter(|first| names.all(|name| name == *first))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn words(container: &Value) -> impl Iterator<Item = &str> {
    items(&container["command"]).chain(items(&container["args"])).filter_map(Value::as_str)
}

/// The values of `--name`, or else of its variable.
fn flag<'a>(container: &'a Value, name: &str) -> Vec<&'a str> {
    let mut values = Vec::new();
    let mut words = words(container);
    while let Some(word) = words.next() {
        match word.strip_prefix("--").and_then(|word| word.strip_prefix(name)) {
            Some("") => values.extend(words.next()),
            Some(rest) => values.extend(rest.strip_prefix('=')),
            None => {}
        }
    }
    if values.is_empty() {
        let variable = format!("LAMINATE_{}", name.to_uppercase().replace('-', "_"));
        let set = items(&container["env"]).filter(|entry| entry["name"] == variable);
        values.extend(set.filter_map(|entry| entry["value"].as_str()));
    }
    values
}

fn mounted(deployment: &Value, container: &Value, path: &Path) -> Option<RulesFile> {
    let mount = items(&container["volumeMounts"])
        .find(|mount| mount["mountPath"].as_str().map(Path::new) == path.parent())?;
    let volume = items(&deployment["spec"]["template"]["spec"]["volumes"])
        .find(|volume| volume["name"] == mount["name"])?;
    let id = ObjectId::new(
        Kind::ConfigMap,
        deployment["metadata"]["namespace"].as_str()?,
        volume["configMap"]["name"].as_str()?,
    );
    let file = path.file_name()?.to_str()?;
    let renamed = items(&volume["configMap"]["items"]).find(|item| item["path"] == file);
    Some(RulesFile::Mounted(id, renamed.and_then(|item| item["key"].as_str()).unwrap_or(file).to_owned()))
}
