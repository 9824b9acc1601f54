//! The `laminate.dev/merge` annotation of one layer.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use serde::Deserialize;

use crate::document;
use crate::format::Format;

/// How files are to be merged, by their final path or a glob.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Options(pub(super) BTreeMap<String, Arc<FileOptions>>);

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FileOptions {
    pub format: Option<Format>,
    pub dots: Option<Dots>,
    pub documents: Option<Documents>,
    pub lists: BTreeMap<String, ListRule>,
    pub replace: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Dots {
    Literal,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Documents {
    All,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(crate) enum ListRule {
    Replace,
    /// Adds the items that the list does not have yet.
    Append,
    /// Adds every item. No annotation can ask for this.
    Concatenate,
    /// Items with the same value under this key merge as maps do.
    By(String),
}

impl TryFrom<serde_json::Value> for ListRule {
    type Error = &'static str;

    fn try_from(written: serde_json::Value) -> Result<Self, Self::Error> {
        let key = written
            .as_object()
            .filter(|fields| fields.len() == 1)
            .and_then(|fields| fields.get("by")?.as_str());
        match (written.as_str(), key) {
            (Some("replace"), _) => Ok(Self::Replace),
            (Some("append"), _) => Ok(Self::Append),
            (_, Some(key)) if !key.is_empty() => Ok(Self::By(key.to_owned())),
            _ => Err("a list's rule is `replace`, `append` or `{by: KEY}`"),
        }
    }
}

impl FromStr for Options {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let files: Option<BTreeMap<String, FileOptions>> =
            document::parse(text).map_err(|error| error.to_string())?;
        let mut options = Self::default();
        for (written, file) in files.unwrap_or_default() {
            let pattern = written.trim().trim_start_matches("./");
            if pattern.is_empty() || pattern.starts_with('/') {
                return Err(format!("{written:?} is not a file's path within the output, or a glob of them"));
            } else if options.0.insert(pattern.to_owned(), Arc::new(file)).is_some() {
                return Err(format!("{pattern:?} is given twice"));
            }
        }
        Ok(options)
    }
}
