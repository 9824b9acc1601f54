//! Kubernetes manifests, read as kubectl reads them and checked as an API server would.
//!
//! Manifests hold Secrets, so nothing here quotes its input: a [`Finding`] points at a line instead.

mod check;
mod collect;
mod encoding;
mod finding;
mod item;
mod outline;
mod scalar;
mod stream;
mod yaml;

pub use collect::Manifests;
pub use finding::{Finding, Location};
pub use item::Item;
pub use stream::{Document, MAX_BYTES, Syntax, read};

#[cfg(test)]
mod tests;
