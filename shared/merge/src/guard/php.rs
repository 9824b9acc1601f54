//! PHP stops reading php.ini at its first syntax error, and starts all the same. So one bad line undoes every policy below it.
//!
//! These accept a plain part of its grammar, which has all that people write.

const BLANK: [char; 2] = [' ', '\t'];

fn is_reserved(word: &str) -> bool {
    ["true", "on", "yes", "false", "off", "no", "none", "null"]
        .iter()
        .any(|reserved| reserved.eq_ignore_ascii_case(word))
}

fn is_word(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

pub(super) fn is_key(key: &str, has_value: bool) -> bool {
    let indexed = key.strip_suffix(']').and_then(|key| key.split_once('[')).filter(|_| has_value);
    let (name, index) = indexed.unwrap_or((key, ""));
    !name.is_empty() && is_word(name) && is_word(index) && !is_reserved(name)
}

pub(super) fn is_section(name: &str) -> bool {
    !name.contains(|c: char| c.is_control() || "\"'$;]\\".contains(c))
}

/// A comment, a blank line or a header. To PHP, a line that begins with `#` is a key.
pub(super) fn is_note(line: &str) -> bool {
    let line = line.split(';').next().unwrap_or_default().trim_matches(BLANK);
    match line.strip_prefix('[') {
        Some(inside) => inside.strip_suffix(']').is_some_and(is_section),
        None => !line.contains(|c: char| c.is_control() || "=&|^$~(){}!\"[".contains(c)),
    }
}

/// Words, strings and variables, joined by the operators of bits.
pub(super) fn is_value(value: &str) -> bool {
    if value.is_empty() || value == "''" || is_reserved(value) {
        return true;
    }
    #[derive(PartialEq)]
    enum After {
        Operator,
        Text,
        Bracket,
    }
    let (mut rest, mut after, mut depth) = (value, After::Operator, 0_u32);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '&' | '|' | '^' if after != After::Operator => {
                after = After::Operator;
                1
            }
            '~' | '!' if after == After::Operator => 1,
            '(' if after == After::Operator && depth < 50 => {
                depth += 1;
                1
            }
            ')' if after != After::Operator && depth > 0 => {
                (depth, after) = (depth - 1, After::Bracket);
                1
            }
            _ => match text_length(rest).filter(|_| after != After::Bracket) {
                Some(length) => {
                    after = After::Text;
                    length
                }
                None => return false,
            },
        };
        rest = rest.get(length..).unwrap_or_default().trim_start_matches(BLANK);
    }
    depth == 0 && after != After::Operator && value.matches(['~', '!']).count() < 1_000
}

/// Of the word, string or variable that `text` begins with.
fn text_length(text: &str) -> Option<usize> {
    match text.as_bytes() {
        [b'\'', inside @ ..] => {
            inside.iter().position(|byte| *byte == b'\'').filter(|end| *end > 0).map(|end| end + 2)
        }
        [b'"', ..] => {
            let mut at = 1;
            loop {
                at += match text.as_bytes().get(at..)? {
                    [b'"', ..] => return Some(at + 1),
                    [] | [b'\\', b'"', b'\n', ..] => return None,
                    [b'\\', ..] => 2,
                    [b'$', b'{', ..] => text_length(text.get(at..)?)?,
                    _ => 1,
                };
            }
        }
        [b'$', b'{', ..] => text
            .get(2..)?
            .split_once('}')
            .filter(|(name, _)| !name.is_empty() && name.split([':', '/']).all(is_word))
            .map(|(name, _)| name.len() + 3),
        _ => {
            let start =
                usize::from(matches!(text.as_bytes(), [b'$', next, ..] if next.is_ascii_alphanumeric()));
            let rest = text
                .get(start..)?
                .trim_start_matches(|c: char| !c.is_control() && !"$= ;&|^~()!\"'".contains(c));
            text.get(..text.len() - rest.len())
                .filter(|word| !word.is_empty() && !is_reserved(word))
                .map(str::len)
        }
    }
}
