//! A bundle of PEM certificates, as a list.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use laminate_model::Position;

use super::Out;
use super::reader::{Flaw, NODE, Reader, without_mark};
use crate::tree::{Node, Value};

pub(super) fn parse<'a>(bytes: &'a [u8], reader: &mut Reader<'a, '_>) -> Result<Vec<Node<'a>>, Flaw> {
    // The text between certificates is free, in any encoding.
    let text = reader.unix_lines(reader.keep(String::from_utf8_lossy(without_mark(bytes)?)));
    let mut lines = text.lines().zip(1..).map(|(line, number)| {
        (line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'), Position::new(number, 1))
    });
    let (mut certificates, mut seen, mut stray) = (Vec::new(), HashSet::new(), None);
    while let Some((line, position)) = lines.next() {
        if line.contains("-----BEGIN") || line.contains("-----END") {
            let block = reader.keep(block(line, position, &mut lines.by_ref().map(|(line, _)| line))?);
            reader.member(2 * NODE)?;
            if seen.insert(block) {
                certificates.push(reader.node(Value::Untyped(block), position));
            }
        } else if !line.is_empty() && !line.starts_with('#') {
            stray = stray.or(Some(position));
        }
    }
    match (certificates.first(), stray) {
        (Some(first), _) => Ok(vec![reader.node(Value::List(reader.nodes(&certificates)), first.position)]),
        (None, None) => Ok(Vec::new()),
        (None, Some(position)) => {
            Err(invalid(position, "it holds no certificate").remedy("convert it to PEM"))
        }
    }
}

fn invalid(position: Position, message: &str) -> Flaw {
    Flaw::syntax(position, format!("invalid PEM: {message}")).remedy("copy the whole certificate again")
}

/// The block that `first` begins, wrapped at 64 columns so that equal certificates have equal text.
fn block<'a>(
    first: &str,
    position: Position,
    lines: &mut impl Iterator<Item = &'a str>,
) -> Result<String, Flaw> {
    let label = match first.strip_prefix("-----BEGIN ").and_then(|rest| rest.strip_suffix("-----")) {
        _ if first.contains("PRIVATE KEY") => {
            return Err(
                invalid(position, "it holds a private key").remedy("keep the key in a file of its own")
            );
        }
        Some(label @ ("CERTIFICATE" | "TRUSTED CERTIFICATE" | "X509 CERTIFICATE")) => label,
        Some(label) if !label.contains('-') => {
            return Err(
                invalid(position, "a block is not a certificate").remedy("keep it in a file of its own")
            );
        }
        _ => return Err(invalid(position, "a certificate must begin with a BEGIN line that stands alone")),
    };
    let (last, mut body) = (format!("-----END {label}-----"), String::new());
    loop {
        match lines.next() {
            Some(line) if line == last => break,
            Some(line) if !line.contains("-----") => body.extend(line.split_whitespace()),
            _ => return Err(invalid(position, "a certificate has no END line that stands alone")),
        }
    }
    if body.is_empty() || STANDARD.decode(&body).is_err() {
        return Err(invalid(position, "a certificate is not whole base64"));
    }
    let mut block = format!("{first}\n");
    for line in body.as_bytes().chunks(64) {
        block.extend(line.iter().copied().map(char::from).chain(['\n']));
    }
    Ok(block + &last + "\n")
}

pub(super) fn emit(root: &Node<'_>, out: &mut Out) {
    root.children().iter().filter_map(Node::scalar).for_each(|block| out.push(block));
}
