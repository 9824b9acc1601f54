//! The types that every other folder uses: names, objects, weights, phases and problems.

pub mod backoff;
pub mod contract;
pub mod document;
pub mod glob;
pub mod keys;
pub mod phase;
pub mod problem;
pub mod snapshot;
pub mod text;
pub mod weight;
