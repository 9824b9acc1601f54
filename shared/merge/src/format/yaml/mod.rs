//! YAML, read from the parser's events so that no scalar is ever retyped.

mod comments;
mod emit;
mod parse;
mod scalar;
mod variables;

pub(super) use emit::emit;
pub(super) use parse::parse;
