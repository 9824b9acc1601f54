//! What comes along when a file is copied from a web page or a chat, and may parse although nobody meant it.

use laminate_model::{Position, text};

use super::reader::Flaw;
use crate::tree::{Node, Style, Value};

pub(super) fn refuse_fence(bytes: &[u8]) -> Result<(), Flaw> {
    text::markdown_fence(bytes).map_or(Ok(()), |line| {
        let message = "this line is a Markdown fence, and no part of the file";
        Err(Flaw::syntax(Position::new(line, 1), message).remedy("remove it, and the other fence too"))
    })
}

/// To a parser, a no-break space is the first letter of a key, so the line is not nested where it seems to be.
pub(super) fn refuse_no_break_indentation(bytes: &[u8], documents: &[Node<'_>]) -> Result<(), Flaw> {
    let slip = if bytes.is_ascii() { None } else { documents.iter().find_map(indented_wrongly) };
    slip.map_or(Ok(()), |position| {
        let message = "this is indented with a no-break space, which the app takes for a part of the text";
        Err(Flaw::ambiguous(position, message, "indent it with ordinary spaces, or quote the text"))
    })
}

fn indented_wrongly(node: &Node<'_>) -> Option<Position> {
    let begins_wrongly = |line: &str| {
        line.trim_ascii_start()
            .starts_with(|c: char| matches!(c, '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}'))
    };
    // In YAML, the item of a list that is indented so is unquoted text.
    let is_unquoted_text = node.style == Style::Plain && matches!(node.value, Value::Text(_));
    if begins_wrongly(node.key.written) || is_unquoted_text && node.written.lines().any(begins_wrongly) {
        return Some(node.position);
    }
    node.children().iter().find_map(indented_wrongly)
}
