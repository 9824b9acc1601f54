//! As much of a file's settings as a diff needs, packed so that a generation can keep it.

use std::fmt;

use laminate_model::Content;

use super::Merge;
use super::provenance::Value;
use super::walk::{SecretKeys, Visit, name};
use crate::budget::Cost;

#[derive(Default)]
pub(crate) struct Summaries {
    rows: Vec<Row>,
    /// For each row, its path and then its identity if that is another.
    names: String,
    values: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Row {
    /// Where each of its texts ends. The path begins where the row before has its `identity_end`.
    path_end: u32,
    identity_end: u32,
    value_end: u32,
    spelling: u32,
    layer: u16,
    /// Whether its value is secret; `None` if it was removed.
    secret: Option<bool>,
    has_secret_key: bool,
}

/// One setting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Summary<'a> {
    pub path: &'a str,
    /// Like `path`, but it stays the same when other items of its list move. It may hold a Secret's value.
    pub identity: &'a str,
    /// A hash of the keys that it stands under, as they are written.
    pub spelling: u32,
    /// `None` if it was removed.
    pub text: Option<&'a [u8]>,
    pub secret: bool,
    /// Whether `path` has a stand-in for its last key.
    pub has_secret_key: bool,
    /// The winner, as an index into the file's parts.
    pub layer: u16,
}

impl Summary<'_> {
    pub(crate) fn value(&self) -> Option<Value> {
        self.text.map(|text| Value { text: Content::copy_of(text), secret: self.secret })
    }
}

impl Summaries {
    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&*self.rows) + self.names.len() + self.values.len()
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Summary<'_> {
        let (before, row) =
            (index.checked_sub(1).map_or_else(Row::default, |before| self.rows[before]), self.rows[index]);
        let name = |start: u32, end: u32| self.names.get(start as usize..end as usize).unwrap_or_default();
        let (path, identity) =
            (name(before.identity_end, row.path_end), name(row.path_end, row.identity_end));
        Summary {
            path,
            identity: if identity.is_empty() { path } else { identity },
            spelling: row.spelling,
            text: row.secret.and_then(|_| self.values.get(before.value_end as usize..row.value_end as usize)),
            secret: row.secret == Some(true),
            has_secret_key: row.has_secret_key,
            layer: row.layer,
        }
    }

    pub(crate) fn push(&mut self, setting: Summary<'_>) {
        // The budget keeps each far below what 32 bits can count.
        let end = |length: usize| u32::try_from(length).unwrap_or(u32::MAX);
        self.names.push_str(setting.path);
        let path_end = end(self.names.len());
        self.names.push_str(if setting.identity == setting.path { "" } else { setting.identity });
        self.values.extend_from_slice(setting.text.unwrap_or_default());
        let (identity_end, value_end) = (end(self.names.len()), end(self.values.len()));
        let (Summary { spelling, layer, has_secret_key, .. }, secret) =
            (setting, setting.text.map(|_| setting.secret));
        self.rows.push(Row { path_end, identity_end, value_end, spelling, layer, secret, has_secret_key });
    }

    /// Those of the documents of one file.
    pub(crate) fn of(documents: &[Merge<'_>]) -> Self {
        let mut all = Self::default();
        for (index, merge) in documents.iter().enumerate() {
            merge.walk(None, SecretKeys::Hidden, &mut |Visit { trail, winner, value, .. }| {
                let before = all.bytes();
                all.push(Summary {
                    path: &name(trail.path.as_str(), index),
                    identity: &name(trail.identity.as_str(), index),
                    spelling: trail.spelling as u32,
                    text: value.as_ref().map(|(text, _)| &text[..]),
                    secret: value.as_ref().is_some_and(|(_, secret)| *secret),
                    has_secret_key: merge.has_secret_key(winner),
                    layer: merge.layer(winner),
                });
                let bytes = all.bytes() - before;
                merge.context.budget.spend(Cost::new(bytes, bytes / 4));
            });
        }
        all.rows.shrink_to_fit();
        all.names.shrink_to_fit();
        all.values.shrink_to_fit();
        all
    }
}

impl fmt::Debug for Summaries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}
