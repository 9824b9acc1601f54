//! Terse builders for ConfigMaps, Secrets and layers.

use std::fmt::{self, Display};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

/// A manifest. The API client takes it as it is, and it displays as JSON, which is also YAML.
#[derive(Debug, Clone)]
pub struct Object(Value);

pub fn config_map(name: &str) -> Object {
    Object(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}))
}

pub fn secret(name: &str) -> Object {
    Object(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}))
}

/// A ConfigMap in a stack.
pub fn layer(name: &str, stack: &str) -> Object {
    config_map(name).stack(stack)
}

/// A Secret in a stack.
pub fn secret_layer(name: &str, stack: &str) -> Object {
    secret(name).stack(stack)
}

impl Object {
    pub fn file(mut self, key: &str, text: impl AsRef<str>) -> Self {
        if self.is_secret() {
            return self.binary(key, text.as_ref());
        }
        self.0["data"][key] = text.as_ref().into();
        self
    }

    /// In a ConfigMap, this goes under `binaryData`.
    pub fn binary(mut self, key: &str, bytes: impl AsRef<[u8]>) -> Self {
        let field = if self.is_secret() { "data" } else { "binaryData" };
        self.0[field][key] = STANDARD.encode(bytes).into();
        self
    }

    pub fn stack(self, stack: &str) -> Self {
        self.label("laminate.dev/stack", stack)
    }

    pub fn weight(self, weight: impl Display) -> Self {
        self.setting("weight", weight)
    }

    /// Marks it for publishing to these namespaces.
    pub fn publish(self, to: &str) -> Self {
        self.label("laminate.dev/publish", "true").setting("to", to)
    }

    /// The annotation `laminate.dev/NAME`.
    pub fn setting(self, name: &str, value: impl Display) -> Self {
        self.annotation(&format!("laminate.dev/{name}"), value)
    }

    pub fn annotation(mut self, key: &str, value: impl Display) -> Self {
        self.0["metadata"]["annotations"][key] = value.to_string().into();
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    pub fn namespace(mut self, namespace: &str) -> Self {
        self.0["metadata"]["namespace"] = namespace.into();
        self
    }

    /// Any top-level field, such as `type` or `immutable`.
    pub fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0[name] = value.into();
        self
    }

    fn is_secret(&self) -> bool {
        self.0["kind"] == "Secret"
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        object.0
    }
}

impl From<&Object> for Value {
    fn from(object: &Object) -> Self {
        object.0.clone()
    }
}

impl Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The text under a key of a ConfigMap or Secret from the API server.
pub fn data(object: &Value, key: &str) -> Option<String> {
    let decode = |text: &str| String::from_utf8_lossy(&STANDARD.decode(text).expect("base64")).into_owned();
    // An item of a list has no `kind`, but a stored Secret always has a `type`.
    let is_secret = object["kind"] == "Secret" || object["type"].is_string();
    match object["data"][key].as_str() {
        Some(text) if is_secret => Some(decode(text)),
        Some(text) => Some(text.to_owned()),
        None => object["binaryData"][key].as_str().map(decode),
    }
}
