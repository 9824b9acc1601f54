//! `[${X}]` is no YAML, since a brace ends a word between brackets. So the parser is shown a word of the same length.

use crate::format::variable;

/// Takes the two bytes of `${`. No config file has a use for the N'Ko taman sign.
const OPEN: char = '\u{7ff}';
const CLOSE: char = ')';

/// `None` if `text` has no variable to mask.
pub(super) fn mask(text: &str) -> Option<String> {
    let (mut masked, mut rest) = (String::new(), Some(text).filter(|text| !is_masked(text))?);
    while let Some((before, from)) = rest.find("${").map(|start| rest.split_at(start)) {
        masked.push_str(before);
        let length = variable::length(from);
        match length.and_then(|length| from.get(2..length - 1)) {
            Some(inside) => masked.extend([OPEN].into_iter().chain(inside.chars()).chain([CLOSE])),
            None => masked.push_str("${"),
        }
        rest = from.get(length.unwrap_or(2)..)?;
    }
    is_masked(&masked).then(|| masked + rest)
}

pub(super) fn is_masked(text: &str) -> bool {
    text.contains(OPEN)
}

pub(super) fn unmask(text: &str) -> String {
    let mut parts = text.split(OPEN);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + "${" + &part.replacen(CLOSE, "}", 1))
}
