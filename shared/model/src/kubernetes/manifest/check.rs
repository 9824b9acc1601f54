//! What an API server would refuse in a ConfigMap, a Secret or a Namespace.
//!
//! A preview must not accept an object that could never be stored.

use serde_json::{Map, Value};

use super::{Finding, Item};
use crate::contract::{is_data_key, is_label_key, is_label_value, is_namespace_name, is_object_name};
use crate::{Kind, Object, ObjectId, Place, Problem, Reason, text};

const DATA_BYTES: usize = 1 << 20;
const ANNOTATION_BYTES: usize = 256 << 10;

const METADATA: [&str; 15] = [
    "name",
    "namespace",
    "labels",
    "annotations",
    "generateName",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "finalizers",
    "managedFields",
    "selfLink",
];

/// The fields that hold files. Where a key is in both, the first one counts.
pub(super) fn data_fields(kind: Kind) -> [&'static str; 2] {
    if kind == Kind::Secret { ["stringData", "data"] } else { ["data", "binaryData"] }
}

pub(super) struct FieldValidator<'a> {
    item: &'a Item,
    id: Option<&'a ObjectId>,
    pub(super) findings: Vec<Finding>,
}

impl<'a> FieldValidator<'a> {
    pub(super) fn new(item: &'a Item, id: Option<&'a ObjectId>) -> Self {
        Self { item, id, findings: Vec::new() }
    }

    pub(super) fn passed(&self) -> bool {
        !self.findings.iter().any(|finding| finding.problem.is_error())
    }

    pub(super) fn refuse(&mut self, path: &[&str], message: impl Into<String>, remedy: &str) {
        self.report(path, Problem::error(Reason::BadManifest, message, remedy));
    }

    fn report(&mut self, path: &[&str], mut problem: Problem) {
        problem.places.extend(self.id.map(Place::of));
        self.findings.push(Finding::new(problem, self.item.locate(path)));
    }

    pub(super) fn object(&mut self, kind: Kind) {
        let [first, second] = data_fields(kind);
        let mut fields = vec!["apiVersion", "kind", "metadata", "immutable", first, second];
        fields.extend((kind == Kind::Secret).then_some("type"));
        self.fields(&[], &fields);
        self.metadata(&kind.to_string(), is_object_name);

        let [firsts, seconds] = [first, second].map(|field| self.strings(&[field]));
        for (field, entries) in [(first, &firsts), (second, &seconds)] {
            for (key, _) in entries.iter().filter(|(key, _)| !is_data_key(key)) {
                let remedy = "use letters, digits, '-', '_' and '.'; for a folder, use laminate.dev/dir";
                self.refuse(&[field, key], format!("this key of {field} is not a valid file name"), remedy);
            }
        }
        let binary = self.map(&["binaryData"]);
        for (key, _) in firsts.iter().filter(|(key, _)| binary.is_some_and(|map| map.contains_key(*key))) {
            self.refuse(&[second, key], format!("this key is in both {first} and {second}"), "keep one");
        }
    }

    pub(super) fn size(&mut self, object: &Object) {
        if object.data.values().map(|content| content.len()).sum::<usize>() > DATA_BYTES {
            self.refuse(&[], "its data is past Kubernetes' limit of 1 MiB", "split it into several layers");
        }
    }

    pub(super) fn metadata(&mut self, kind: &str, is_name: fn(&str) -> bool) {
        if self.item.kind != kind {
            self.refuse(&["kind"], "no such kind exists", &format!("write {kind}"));
        }
        if self.item.api_version != "v1" {
            self.refuse(&["apiVersion"], format!("a {kind}'s apiVersion is v1"), "write that");
        }
        self.fields(&["metadata"], &METADATA);
        let remedy = "use lower-case letters, digits and '-', in quotes if it looks like a number";
        if !self.item.text("/metadata/name").is_some_and(is_name) {
            self.refuse(&["metadata", "name"], format!("this {kind} has no valid name"), remedy);
        }
        let namespace = self.item.value().pointer("/metadata/namespace").filter(|name| !name.is_null());
        if namespace.is_some_and(|name| name != "" && !name.as_str().is_some_and(is_namespace_name)) {
            self.refuse(&["metadata", "namespace"], "this is not a namespace's name", remedy);
        }

        let remedy = "use up to 63 letters, digits, '-', '_' and '.', after a key's optional DOMAIN/";
        for (key, value) in self.strings(&["metadata", "labels"]) {
            if !is_label_key(key) || !is_label_value(value) {
                self.refuse(&["metadata", "labels", key], "this is not a valid label", remedy);
            }
        }
        let annotations = self.strings(&["metadata", "annotations"]);
        for (key, _) in annotations.iter().filter(|(key, _)| !is_label_key(&key.to_ascii_lowercase())) {
            self.refuse(&["metadata", "annotations", key], "this is not a valid annotation key", remedy);
        }
        if annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > ANNOTATION_BYTES {
            let message = "its annotations are past Kubernetes' limit of 256 KiB";
            self.refuse(&["metadata", "annotations"], message, "shorten them");
        }
    }

    fn get(&self, path: &[&str]) -> Option<&'a Value> {
        path.iter().try_fold(self.item.value(), |value, step| value.get(step))
    }

    fn map(&self, path: &[&str]) -> Option<&'a Map<String, Value>> {
        self.get(path)?.as_object()
    }

    /// The entries of the map at `path`, which may be left out or left empty.
    fn entries(&mut self, path: &[&str]) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
        if self.get(path).is_some_and(|value| !value.is_null() && !value.is_object()) {
            self.refuse(path, format!("{} is not a map", path.join(".")), "write one KEY: VALUE a line");
        }
        let map = self.map(path);
        for key in map.into_iter().flat_map(Map::keys) {
            let path = [path, &[key]].concat();
            if self.item.outline(&path).repeated {
                let message = "this key is written twice, and only the last value counts";
                self.report(
                    &path,
                    Problem::warning(Reason::BadManifest, message, "remove one, or add a ---"),
                );
            }
        }
        map.into_iter().flatten()
    }

    /// An unknown field is not named: a line of a Secret that lost its indentation becomes one.
    fn fields(&mut self, path: &[&str], known: &[&str]) {
        for (name, _) in self.entries(path).filter(|(name, _)| !known.contains(&name.as_str())) {
            let remedy = match text::nearest(name, known.iter().copied()) {
                _ if name == "sops" => "decrypt the file first".to_owned(),
                _ if path.is_empty() && METADATA.contains(&name.as_str()) => {
                    "move it under metadata".to_owned()
                }
                Some(near) => format!("did you mean {near}?"),
                None => "correct its name or its indentation".to_owned(),
            };
            self.refuse(
                &[path, &[name]].concat(),
                format!("a {} has no such field", self.item.kind),
                &remedy,
            );
        }
    }

    fn strings(&mut self, path: &[&str]) -> Vec<(&'a str, &'a str)> {
        let mut strings = Vec::new();
        for (key, value) in self.entries(path) {
            let (found, remedy) = match value {
                Value::String(_) | Value::Null => {
                    strings.push((key.as_str(), value.as_str().unwrap_or_default()));
                    continue;
                }
                Value::Number(_) => ("a number", "put it in quotes"),
                Value::Bool(_) => ("true or false", "put it in quotes"),
                Value::Array(_) | Value::Object(_) => {
                    ("a list or a map", "quote it, or write | after the colon")
                }
            };
            let name = if is_label_key(key) || is_data_key(key) { key } else { "a value" };
            let message = format!("{name} in {} must be text, and YAML reads it as {found}", path.join("."));
            self.refuse(&[path, &[key]].concat(), message, remedy);
        }
        strings
    }
}
