//! Files that are not looked into: `raw`, taken whole, and `concat`, joined.

use laminate_model::Position;

use super::Out;
use super::reader::{Flaw, Reader, without_mark};
use crate::tree::{Node, Value};

/// Even an empty file is a value: it may be there to blank out a weaker one.
pub(super) fn parse_whole<'a>(bytes: &'a [u8], reader: &Reader<'a, '_>) -> Vec<Node<'a>> {
    vec![reader.node(Value::Bytes(bytes), Position::new(1, 1))]
}

/// A list of one part. A byte-order mark goes, since it would end up in the middle of the file.
pub(super) fn parse_part<'a>(bytes: &'a [u8], reader: &Reader<'a, '_>) -> Result<Vec<Node<'a>>, Flaw> {
    let bytes = without_mark(bytes)?;
    let list = reader.node(Value::List(reader.nodes(&parse_whole(bytes, reader))), Position::new(1, 1));
    Ok(if bytes.is_empty() { Vec::new() } else { vec![list] })
}

pub(super) fn emit(node: &Node<'_>, out: &mut Out) {
    if let Value::Bytes(bytes) = node.value {
        if !out.is_at_line_start() {
            out.push("\n");
        }
        out.push(bytes);
    }
    node.children().iter().for_each(|part| emit(part, out));
}
