//! Files of `KEY = VALUE` lines: INI, and the dialects that are each a row of [`Syntax`].
//!
//! A section is a map, and a key that is given several times is a list of its lines.

mod emit;
pub(crate) mod mysql;
mod order;
mod parse;
mod rows;
mod syntax;
mod value;

pub(super) use emit::emit;
pub(super) use parse::parse;
pub(crate) use rows::{Row, rows};
pub(crate) use syntax::{CONFIGPARSER, GRAFANA, INI, MYSQL, PHP, POSTGRESQL, RABBITMQ, REDIS, SSHD, Syntax};

pub(super) const TRIPLE_QUOTE: &str = "\"\"\"";
const BLANK: [char; 2] = [' ', '\t'];
