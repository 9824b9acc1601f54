//! Finds comments in the gaps between tokens.
//!
//! The parser can report them itself, but then refuses a file with a long run of them.

use crate::format::reader::{rest_of_line, slice};

pub(super) struct Comments<'a> {
    text: &'a str,
    /// The end of the last token.
    cursor: usize,
}

impl<'a> Comments<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, cursor: 0 }
    }

    pub(super) fn cursor(&self) -> usize {
        self.cursor
    }

    pub(super) fn pass(&mut self, token_end: usize) {
        self.cursor = self.cursor.max(token_end);
    }

    /// Takes the whole lines between the last token and `offset`. They can hold indicators too.
    pub(super) fn above(&mut self, offset: usize) -> &'a str {
        let mut gap = slice(self.text, self.cursor, offset);
        if self.cursor > 0 {
            gap = gap.split_once('\n').map_or("", |(_, below)| below);
        }
        self.pass(offset);
        if offset == self.text.len() { gap } else { slice(gap, 0, gap.rfind('\n').map_or(0, |end| end + 1)) }
    }

    /// The comment that follows the last token on its line.
    pub(super) fn beside(&self) -> &'a str {
        let rest = slice(self.text, self.cursor, self.text.len()).trim_start_matches([' ', '\t', ',']);
        if rest.starts_with('#') { rest_of_line(rest, 0).trim_end() } else { "" }
    }

    /// The comment after a key whose value is not on its line. An anchor, a tag or a `|` may come between.
    pub(super) fn beside_key(&self, key_end: usize) -> &'a str {
        let rest = rest_of_line(self.text, key_end);
        let start = rest.find(" #").or_else(|| rest.find("\t#"));
        start.map_or("", |start| slice(rest, start + 1, rest.len()).trim_end())
    }
}
