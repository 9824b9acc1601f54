//! `debug = ${DEBUG}` is no TOML. So the parser is shown a string of the same length.

use std::borrow::Cow;

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use crate::format::reader::slice;
use crate::format::variable;

pub(super) fn mask(text: &str) -> Cow<'_, str> {
    if !text.contains("${") {
        return text.into();
    }
    // `word` is where the unquoted word begins, which a dot does not end.
    let (mut masked, mut word) = (String::new(), 0);
    for token in Source::new(text).lex() {
        let span = token.span();
        if !matches!(token.kind(), TokenKind::Atom | TokenKind::Dot) {
            word = span.end();
        } else if word >= masked.len() && variable::length(slice(text, span.end() - 1, text.len())).is_some()
        {
            let length = word_length(slice(text, word, text.len()));
            if word + length > span.end() {
                masked.extend([slice(text, masked.len(), word), "'", &" ".repeat(length - 2), "'"]);
            } else {
                word = span.end();
            }
        }
    }
    let rest = slice(text, masked.len(), text.len());
    (masked + rest).into()
}

/// Of the variables, digits and letters that `text` begins with.
fn word_length(text: &str) -> usize {
    let mut length = 0;
    loop {
        let rest = slice(text, length, text.len());
        match variable::length(rest) {
            Some(variable) => length += variable,
            None if rest.starts_with(|c: char| c.is_ascii_alphanumeric() || "_-+.:".contains(c)) => {
                length += 1
            }
            None => return length,
        }
    }
}
