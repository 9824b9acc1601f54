//! Charges for what toml_edit will allocate, before it does: it builds its whole document in one call.

use std::collections::HashSet;
use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use crate::render::format::reader::{Flaw, Reader, slice};

/// A token, and the event that it becomes.
const TOKEN: usize = 56;
/// A key with its value.
const ENTRY: usize = 400;
const ITEM: usize = 220;
/// A table or an array, with room for its first members.
const COLLECTION: usize = 1_100;
/// The steps for a table that a dotted key makes, which takes only two bytes of text.
const IMPLIED_TABLE: usize = 250;

pub(super) fn charge(text: &str, reader: &Reader<'_, '_>) -> Result<(), Flaw> {
    // A dotted key makes a table for each of its beginnings that is new, which are told apart by a hash.
    let (hasher, mut known) = (RandomState::default(), HashSet::<u64, RandomState>::default());
    let (mut scope, mut key, mut beginnings, mut depth) = (0_u64, 0, Vec::new(), 0_usize);
    let (mut at_line_start, mut in_header) = (true, false);
    for token in Source::new(text).lex() {
        let (kind, span) = (token.kind(), token.span());
        let ends_key = kind == TokenKind::Equals || kind == TokenKind::RightSquareBracket && in_header;
        let tables =
            if ends_key { beginnings.drain(..).filter(|hash| known.insert(*hash)).count() } else { 0 };
        let own = match kind {
            TokenKind::Equals => ENTRY,
            TokenKind::Comma => ITEM,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => COLLECTION,
            // Each part of a key is decoded on its own, even if the file turns out to be invalid.
            TokenKind::Dot => ITEM / 2,
            _ => 0,
        };
        reader.budget.steps(tables * IMPLIED_TABLE);
        reader.scratch(TOKEN + own + tables * (COLLECTION + ENTRY))?;
        match kind {
            TokenKind::Whitespace => continue,
            TokenKind::Dot => beginnings.push(key),
            TokenKind::Atom | TokenKind::BasicString | TokenKind::LiteralString => {
                key = hasher.hash_one((key, slice(text, span.start(), span.end())));
            }
            _ => {
                match kind {
                    TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                        in_header |= at_line_start && depth == 0;
                        (depth, scope) = (depth + 1, scope + 1);
                    }
                    TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                        // What follows a header or an inline table is in another table than what was inside it.
                        (depth, scope, in_header) = (depth.saturating_sub(1), scope + 1, false);
                    }
                    _ => {}
                }
                key = scope;
                beginnings.clear();
            }
        }
        at_line_start = kind == TokenKind::Newline;
    }
    Ok(())
}
