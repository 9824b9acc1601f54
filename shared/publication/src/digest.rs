//! Reduces a replica to hashes, so that the publisher need not hold a copy of each.

use std::fmt::{self, Debug};

use laminate_model::{Labels, Object, annotation, label};
use ring::digest::{Context, SHA256};
use ring::hmac;

/// An unkeyed hash of what may be a Secret, so it never leaves memory: it cannot be printed or serialized.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Digest([u8; 32]);

impl Digest {
    /// Covers all that a replica carries, but for its other labels, its `source-version` and its owner's UID.
    pub fn of_content(object: &Object) -> Self {
        let mut hash = Hash::of_marks(object);
        hash.add("type", &[object.secret_type.as_deref().unwrap_or_default().as_bytes()]);
        for (key, value) in &object.data {
            let side = if object.binary_keys.contains(key) { "binary" } else { "data" };
            hash.add(side, &[key.as_bytes(), value.expose()]);
        }
        hash.finish()
    }

    /// The same, without its data and its type.
    pub fn of_marks(object: &Object) -> Self {
        Hash::of_marks(object).finish()
    }

    pub fn of_labels(labels: &Labels) -> Self {
        let mut hash = Hash(Context::new(&SHA256));
        labels.iter().for_each(|(key, value)| hash.add("label", &[key.as_bytes(), value.as_bytes()]));
        hash.finish()
    }
}

impl Digest {
    /// A text that tells this content from any other, and says nothing of it to whoever lacks `key`.
    pub fn keyed(&self, key: &str) -> String {
        hex(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), &self.0).as_ref())
    }
}

/// A short name for `parts`, which are no secret, and the same in every release.
pub(super) fn short_name(parts: &[&str], digits: usize) -> String {
    let mut name = hex(ring::digest::digest(&SHA256, parts.join("\0").as_bytes()).as_ref());
    name.truncate(digits);
    name
}

fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

impl Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

struct Hash(Context);

impl Hash {
    fn of_marks(object: &Object) -> Self {
        let mut hash = Self(Context::new(&SHA256));
        object.label(label::STACK).iter().for_each(|stack| hash.add("stack", &[stack.as_bytes()]));
        for (key, value) in super::copying::copied_labels(object) {
            hash.add("label", &[key.as_bytes(), value.as_bytes()]);
        }
        for (key, value) in object.annotations.iter().filter(|(key, _)| *key != annotation::SOURCE_VERSION) {
            hash.add("annotation", &[key.as_bytes(), value.as_bytes()]);
        }
        for owner in &object.owners {
            hash.add("owner", &[owner.api_version.as_bytes(), owner.kind.as_bytes(), owner.name.as_bytes()]);
        }
        hash
    }

    /// Every part goes in with its length, so that no two objects run together into the same bytes.
    fn add(&mut self, tag: &str, parts: &[&[u8]]) {
        for part in [tag.as_bytes()].iter().chain(parts) {
            self.0.update(&part.len().to_le_bytes());
            self.0.update(part);
        }
    }

    fn finish(self) -> Digest {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(self.0.finish().as_ref());
        Digest(bytes)
    }
}
