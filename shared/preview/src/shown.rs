//! Values and layers as reports give them. This is the only place where a command shows a value.

use std::fmt::{self, Display};

use laminate_merge::generation::Value;
use laminate_merge::layer::Layer;
use laminate_model::{Escaped, ObjectId, Weight};
use serde::Serialize;

use super::publishing::source_of;

/// How many characters of a value fit in a table.
const WIDTH: usize = 48;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Shown {
    Text(String),
    /// The size of what is not text.
    Bytes(usize),
    /// Always true: it makes `{"hidden": true}`. Not even the size is given away.
    Hidden(bool),
}

impl Shown {
    pub(super) fn of(value: &Value, reveal: bool) -> Self {
        match str::from_utf8(value.text.expose()) {
            _ if value.secret && !reveal => Self::Hidden(true),
            Ok(text) => Self::Text(text.to_owned()),
            Err(_) => Self::Bytes(value.text.len()),
        }
    }
}

/// One line, cut short if need be.
impl Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) if text.chars().nth(WIDTH).is_none() => {
                write!(f, "{}", Escaped(text))
            }
            Self::Text(text) => write!(f, "{}…", Escaped(&text.chars().take(WIDTH - 1).collect::<String>())),
            Self::Bytes(size) => write!(f, "<{size} bytes>"),
            Self::Hidden(_) => f.write_str("<hidden>"),
        }
    }
}

/// A layer within its namespace. It displays as kubectl takes it: `configmap/web-base`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LayerName {
    #[serde(flatten)]
    pub id: ObjectId,
    pub weight: Weight,
    /// `NAMESPACE/NAME` of what it is a replica of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl From<&Layer> for LayerName {
    fn from(layer: &Layer) -> Self {
        let source = source_of(&layer.object).map(|id| format!("{}/{}", id.namespace, id.name));
        Self { id: layer.id().clone(), weight: layer.weight, source }
    }
}

impl Display for LayerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&short(&self.id))
    }
}

/// `configmap/web-base`.
pub fn short(id: &ObjectId) -> String {
    format!("{}/{}", id.kind.to_string().to_lowercase(), Escaped(&id.name))
}
