//! Files of `KEY = VALUE` lines: INI, and the dialects that are each a row of [`Syntax`].
//!
//! A section is a map, and a key that is given several times is a list of its lines.

mod emit;
pub(crate) mod mysql;
mod parse;
mod syntax;
mod value;

pub(super) use emit::emit;
pub(crate) use emit::{Row, rows};
pub(super) use parse::parse;
pub(crate) use syntax::{CONFIGPARSER, INI, MYSQL, PHP, POSTGRESQL, REDIS, SSHD, Syntax};

const BLANK: [char; 2] = [' ', '\t'];
