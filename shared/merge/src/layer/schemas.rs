//! The annotations with which a policy brings JSON Schemas.

use std::str::FromStr;

use laminate_model::{contract, text};

const MAX_SCHEMAS: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Schemas {
    pub entries: Vec<SchemaEntry>,
    pub(crate) action: SchemaAction,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchemaEntry {
    /// A path in the output, or a glob.
    pub file: String,
    /// The key of the layer's data that holds the schema.
    pub key: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum SchemaAction {
    #[default]
    Enforce,
    Warn,
    /// The schema is only compiled, since the layers that it is about are not at hand.
    Skip,
}

impl Schemas {
    /// Whether `key` holds a schema, and so is no file.
    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.entries.iter().any(|entry| entry.key == key)
    }

    pub fn is_enforced(&self) -> bool {
        !self.entries.is_empty() && self.action == SchemaAction::Enforce
    }

    pub fn skipped(&self) -> Self {
        Self { action: SchemaAction::Skip, ..self.clone() }
    }
}

pub(super) fn entries(text: &str) -> Result<Vec<SchemaEntry>, String> {
    let entry = |item: &str| {
        let pair =
            item.rsplit_once('=').map(|(file, key)| (file.trim().trim_start_matches("./"), key.trim()));
        pair.filter(|(file, key)| !file.is_empty() && !file.starts_with('/') && contract::is_data_key(key))
            .map(|(file, key)| SchemaEntry { file: file.to_owned(), key: key.to_owned() })
            .ok_or_else(|| format!("{item:?} is not FILE=KEY, such as app.yaml=app.schema.json"))
    };
    let items = text::list(text.trim_start_matches('\u{feff}')).take(MAX_SCHEMAS + 1);
    let entries: Vec<SchemaEntry> = items.map(entry).collect::<Result<_, _>>()?;
    match entries.len() {
        0 => Err("it is empty; write FILE=KEY, or leave it out".to_owned()),
        1..=MAX_SCHEMAS => Ok(entries),
        _ => Err(format!("it is past the limit of {MAX_SCHEMAS} schemas; use globs")),
    }
}

impl FromStr for SchemaAction {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "enforce" => Ok(Self::Enforce),
            "warn" => Ok(Self::Warn),
            _ => Err(format!("{text:?} is neither \"enforce\" nor \"warn\"")),
        }
    }
}
