//! One Kubernetes object in a document: the document itself, or a member of its `List`.

use std::sync::Arc;

use serde_json::Value;

use super::outline::Outline;
use super::{Document, Location};
use crate::Position;

#[derive(Debug, Clone)]
pub struct Item {
    document: Arc<Document>,
    /// From the document's root: `items` and an index, for each list that it is in.
    path: Vec<String>,
    /// Empty if it has none. The members of a typed list, such as `SecretList`, take theirs from it.
    pub kind: String,
    pub api_version: String,
}

impl Item {
    /// The objects of `document` in order, with lists opened.
    pub fn all(document: &Arc<Document>) -> Vec<Self> {
        let (path, kind, api_version) = Default::default();
        let mut pending = vec![Self { document: Arc::clone(document), path, kind, api_version }];
        let mut items = Vec::new();
        while let Some(mut item) = pending.pop() {
            item.kind = item.text("/kind").unwrap_or(&item.kind).to_owned();
            item.api_version = item.text("/apiVersion").unwrap_or(&item.api_version).to_owned();
            match item.kind.strip_suffix("List").zip(item.value().get("items")) {
                Some((kind, members)) => {
                    let indices = 0..members.as_array().map_or(0, Vec::len);
                    pending.extend(indices.rev().map(|index| {
                        let path = [&item.path[..], &["items".to_owned(), index.to_string()]].concat();
                        Self { path, kind: kind.to_owned(), ..item.clone() }
                    }));
                }
                None if item.value().is_null() => {}
                None => items.push(item),
            }
        }
        items
    }

    /// Where it is in its document's value, as a JSON pointer.
    pub fn pointer(&self) -> String {
        self.path.iter().flat_map(|step| ["/", step]).collect()
    }

    pub fn value(&self) -> &Value {
        self.document.value.pointer(&self.pointer()).unwrap_or(&Value::Null)
    }

    /// Its value with its kind in it, which a member of a typed list leaves out.
    pub fn to_object(&self) -> Value {
        let mut value = self.value().clone();
        if let Some(fields) = value.as_object_mut() {
            fields.insert("kind".to_owned(), self.kind.as_str().into());
            fields.insert("apiVersion".to_owned(), self.api_version.as_str().into());
        }
        value
    }

    /// The text at a JSON pointer, unless it is empty.
    pub(crate) fn text(&self, pointer: &str) -> Option<&str> {
        self.value().pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    /// Where the field at `path` was written or, if it was not, its nearest parent.
    pub fn locate(&self, path: &[&str]) -> Location {
        self.locate_within(path, None)
    }

    /// Like [`Self::locate`], for a position inside that field's text.
    pub(crate) fn locate_within(&self, path: &[&str], within: Option<Position>) -> Location {
        Location { path: self.document.path.to_string(), position: self.outline(path).position(within) }
    }

    pub(super) fn outline(&self, path: &[&str]) -> &Outline {
        self.document.outline.nearest(self.path.iter().map(String::as_str).chain(path.iter().copied()))
    }
}
