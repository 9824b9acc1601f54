//! Charges for what toml_edit will allocate and move, before it does: it builds its whole document in one call.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use toml_parser::Source;
use toml_parser::lexer::TokenKind;
use toml_parser::parser::{Event, EventKind, RecursionGuard, parse_document};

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
/// Past these in one key, a table counts twice: the heap is slow to take back long chains of them.
const USUAL_DOTS: usize = 4;
/// The steps to move one member of a table.
const MOVE: usize = 10;
/// As deep as toml_edit follows values.
const DEPTH: u32 = 80;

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
        reader.budget.steps((tables + tables.saturating_sub(USUAL_DOTS)) * IMPLIED_TABLE);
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
    reader.budget.steps(moves(text).saturating_mul(MOVE));
    reader.scratch(0)
}

/// A header whose key is there already takes it out of its parent, which moves every later member. That goes on after
/// an error too, so this follows the parser's own events. It takes all tables of an array for one.
fn moves(text: &str) -> usize {
    const ROOT: usize = 0;
    // For each parent and name, the member's number and its place. For each number, how many places it has given out.
    let (mut members, mut places) =
        (HashMap::<(usize, Cow<'_, str>), [usize; 2], RandomState>::default(), vec![0]);
    let (source, mut header, mut last) = (Source::new(text), None, None);
    let (mut table, mut at, mut depth, mut moves) = (ROOT, ROOT, 0_usize, 0);
    let mut receive = |event: Event| match event.kind() {
        EventKind::StdTableOpen | EventKind::ArrayTableOpen => {
            (header, at, depth) = (Some(event.kind()), ROOT, 0)
        }
        EventKind::InlineTableOpen | EventKind::ArrayOpen => depth += 1,
        EventKind::InlineTableClose | EventKind::ArrayClose => depth = depth.saturating_sub(1),
        EventKind::SimpleKey if depth == 0 => {
            let mut name = Cow::Borrowed("");
            source.get(event).iter().for_each(|raw| raw.decode_key(&mut name, &mut ()));
            last = header.map(|_| (at, name.clone()));
            [at, _] = *members.entry((at, name)).or_insert_with(|| {
                places[at] += 1;
                places.push(0);
                [places.len() - 1, places[at]]
            });
        }
        EventKind::Newline if depth == 0 => {
            if let Some(key) = last.take().filter(|_| header == Some(EventKind::StdTableOpen))
                && let Some([_, place]) = members.get_mut(&key)
            {
                moves += places[key.0] - *place;
                places[key.0] += usize::from(*place < places[key.0]);
                *place = places[key.0];
            }
            table = header.take().map_or(table, |_| at);
            at = table;
        }
        _ => {}
    };
    parse_document(&source.lex().into_vec(), &mut RecursionGuard::new(&mut receive, DEPTH), &mut ());
    moves
}

#[cfg(test)]
mod tests {
    use super::moves;

    #[test]
    fn only_a_header_whose_key_is_there_moves_the_members_after_it() {
        for (text, expected) in [
            ("[a]\nx = {b = 1}\n[b]\n[b.c]\n[c.d]\n[c]\n", 0),
            ("[[l]]\nn = 1\n[l.a]\n[[l]]\nn = 2\n[l.a]\n", 0),
            ("[a.x]\n[b.x]\n[c.x]\n[a]\n", 2),
            ("[t]\na = [\n1]\nb.x = 1\nc = 1\n[ t . \"\\u0061\" ]\n", 2),
            ("a = 1\nb = 1\nc = 1\n['a'\n[b\n", 4),
        ] {
            assert_eq!(moves(text), expected, "{text}");
        }
    }
}
