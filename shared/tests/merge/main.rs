//! The merge, through the functions that the agent and the commands call.

#![cfg(test)]

mod cases;
mod defaults;
mod dialects;
mod extra;
mod formats;
mod isolation;
mod layers;
mod limits;
mod lists;
mod names;
mod options;
mod policy;
mod properties;
mod provenance;
mod remedies;
mod rules;
mod schema;
mod scope;
mod siblings;
mod slips;
mod support;
mod untouched;

#[path = "../../examples/fuzz/checks.rs"]
mod checks;
#[path = "../../examples/fuzz/files.rs"]
mod files;
#[path = "../../examples/fuzz/stacks.rs"]
#[expect(dead_code, reason = "each check has a test of its own here, so their list is not used")]
mod stacks;
