//! Tests of publishing, on snapshots.
