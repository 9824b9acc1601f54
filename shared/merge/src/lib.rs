//! From layers to files. [`generate`] and [`check`] are the ways in; each module here uses only those before it in this list.
//!
//! 1. [`budget`], [`memory`]: what merging may take, and what it has taken.
//! 2. `tree`: the one tree that every file is parsed to.
//! 3. `format`: parses to that tree, and emits from it.
//! 4. [`options`], [`scope`], [`layer`], `rules`: a layer's annotations, and which merge options hold for a file.
//! 5. `merge`: one file's trees become one.
//! 6. `guard`: refuses a merged tree in which a weaker layer could undo a policy.
//! 7. `schema`: refuses a merged tree that breaks a policy's bounds.
//! 8. [`generation`]: every file, with its explanation and its diff.

pub mod budget;
mod format;
pub mod generation;
mod guard;
pub mod layer;
pub mod memory;
mod merge;
pub mod options;
mod pipeline;
mod rules;
mod schema;
pub mod scope;
mod tree;

pub use self::pipeline::{Extent, check, generate, is_unchecked};
