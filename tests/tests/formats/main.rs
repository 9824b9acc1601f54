//! Merged files, read back by the parsers that apps use. None of this needs a cluster.

#![cfg(test)]

mod examples;
mod oracles;
mod suites;
mod support;
