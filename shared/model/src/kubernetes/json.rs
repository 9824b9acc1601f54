//! Reads and edits a pod's JSON without trusting its shape.

use serde_json::Value;

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(value: &Value) -> &str {
    string(&value["name"])
}

/// Init containers first, as they start.
pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["initContainers"]).iter().chain(items(&spec["containers"]))
}

pub fn containers_mut(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = spec.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(key, _)| ["initContainers", "containers"].contains(&key.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

pub fn set(map: &mut Value, key: &str, value: impl Into<Value>) {
    if let Some(map) = map.as_object_mut() {
        map.insert(key.to_owned(), value.into());
    }
}

/// Edits the list under `key`. A list that the edit creates or leaves with no items is left out.
pub fn edit_list(map: &mut Value, key: &str, edit: impl FnOnce(&mut Vec<Value>)) {
    let before = items(&map[key]);
    let mut list = before.to_vec();
    edit(&mut list);
    if !list.is_empty() {
        set(map, key, list);
    } else if !before.is_empty() {
        map.as_object_mut().map(|map| map.shift_remove(key));
    }
}

/// Names the first field of a pod's spec that injection edits and that has the wrong type.
pub fn misshapen(spec: &Value) -> Option<&'static str> {
    let is_list = |list: &Value| {
        list.is_null() || list.as_array().is_some_and(|list| list.iter().all(Value::is_object))
    };
    let lists = ["containers", "initContainers", "volumes", "imagePullSecrets"];
    (items(&spec["containers"]).is_empty().then_some("containers"))
        .or_else(|| lists.into_iter().find(|key| !is_list(&spec[key])))
        .or_else(|| containers(spec).any(|each| !is_list(&each["volumeMounts"])).then_some("volumeMounts"))
}
