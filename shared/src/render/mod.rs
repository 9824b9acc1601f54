//! From layers to files. [`pipeline`] is the way in; each module here uses only those before it in this list.
//!
//! 1. `tree`: the one tree that every file is parsed to.
//! 2. `format`: parses to that tree, and emits from it.
//! 3. [`options`], [`layer`], `rules`: a layer's annotations, and which merge options hold for a file.
//! 4. `merge`: one file's trees become one.
//! 5. [`generation`]: every file, with its explanation and its diff.
//! 6. [`footprint`]: whether all that fits in memory.

pub mod footprint;
mod format;
pub mod generation;
pub mod layer;
mod merge;
pub mod options;
pub mod pipeline;
mod rules;
mod tree;
