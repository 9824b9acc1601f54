//! TOML. Its own keys decide what nests, and `[[x]]` is a list.

mod cost;
mod emit;
mod moves;
mod parse;
mod variables;

pub(super) use emit::emit;
pub(super) use parse::parse;
