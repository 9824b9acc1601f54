//! The `laminate.dev/merge` annotation of one layer.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::document;
use crate::render::format::Format;
use crate::render::tree::ListRule;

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

/// By hand, so that `KEY` is asked for as a string: left to guess, YAML takes `n` or `on` for a boolean.
impl<'de> Deserialize<'de> for ListRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListRuleVisitor)
    }
}

struct ListRuleVisitor;

impl ListRuleVisitor {
    const CHOICES: &str = "`replace`, `append` or `{by: KEY}`";

    fn refusal<E: de::Error>() -> E {
        E::custom(format_args!("a list's rule is {}", Self::CHOICES))
    }
}

impl<'de> Visitor<'de> for ListRuleVisitor {
    type Value = ListRule;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::CHOICES)
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<ListRule, E> {
        match word {
            "replace" => Ok(ListRule::Replace),
            "append" => Ok(ListRule::Append),
            _ => Err(Self::refusal()),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<ListRule, A::Error> {
        match fields.next_entry::<String, Option<String>>()? {
            Some((field, Some(key)))
                if field == "by" && !key.is_empty() && fields.next_key::<String>()?.is_none() =>
            {
                Ok(ListRule::By(key))
            }
            _ => Err(Self::refusal()),
        }
    }
}

impl FromStr for Options {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let files: Option<BTreeMap<String, FileOptions>> =
            document::parse_annotation(text).map_err(|error| error.to_string())?;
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
