//! Laminate's decisions, as plain functions with no I/O.
//!
//! The sidecar, the publisher and every preview command compose one pipeline:
//! a [`snapshot::Snapshot`] is planned into replicas, [`layer::select`] picks a workload's layers,
//! [`generation::generate`] merges them into files, and [`generation::diff`] says what changed,
//! which [`impact`] turns into actions.

pub mod access;
pub mod admission;
pub mod contract;
pub mod document;
pub mod footprint;
mod format;
pub mod generation;
pub mod glob;
pub mod impact;
pub mod inject;
pub mod layer;
pub mod manifest;
mod merge;
pub mod pace;
pub mod preview;
pub mod problem;
pub mod publication;
pub mod rbac;
pub mod selector;
pub mod snapshot;
pub mod spec;
pub mod status;
pub mod text;
mod tree;
