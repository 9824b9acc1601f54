//! Charges for what toml_edit will allocate and move, before it does: it builds its whole document in one call.
//!
//! It goes on building after an error, so this follows the events that its parser gives it, and not the grammar.

use std::cell::Cell;
use std::collections::HashSet;
use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use toml_parser::parser::{Event, EventKind, RecursionGuard, parse_document};
use toml_parser::{ParseError, Source};

use super::moves::Tables;
use crate::format::reader::{Flaw, Reader, slice};

const TOKEN: usize = 24;
const EVENT: usize = 32;
/// Each part of a key is decoded on its own.
const KEY: usize = 180;
const VALUE: usize = 220;
/// A table or an array, with room for its first members.
const COLLECTION: usize = VALUE + 1_100;
/// The steps for a table that a dot or a brace makes, which takes only a few bytes of text.
const SHORT_TABLE: usize = 250;
/// Past this many in one key or one value, a table counts twice: the heap is slow to take back long chains of them.
const USUAL_DEPTH: usize = 4;
/// The steps to move one member of a table.
const MOVE: usize = 10;
/// As deep as toml_edit follows values.
const DEPTH: u32 = 80;

pub(super) fn charge(text: &str, reader: &Reader<'_, '_>) -> Result<(), Flaw> {
    let (source, has_error, mut tables) = (Source::new(text), Cell::new(false), Tables::default());
    reader.scratch(TOKEN * source.lex().count())?;
    // A dotted key makes a table for each of its beginnings that is new, which are told apart by a hash.
    let (hasher, mut known) = (RandomState::default(), HashSet::<u64, RandomState>::default());
    let (mut scope, mut key, mut dots, mut depth) = (0_u64, 0, 0, 0_usize);
    let mut receive = |event: Event| {
        use EventKind::*;
        let (kind, span) = (event.kind(), event.span());
        depth = if matches!(kind, StdTableOpen | ArrayTableOpen) { 0 } else { depth };
        let (bytes, nesting) = match kind {
            _ if reader.budget.is_spent() => return,
            SimpleKey => (KEY, None),
            KeySep if known.insert(key) => (KEY + COLLECTION, Some(dots)),
            Scalar => (VALUE, None),
            InlineTableOpen => (COLLECTION, Some(depth)),
            StdTableOpen | ArrayTableOpen | ArrayOpen => (COLLECTION, None),
            _ => (0, None),
        };
        let made = nesting.map_or(0, |nesting| 1 + usize::from(nesting >= USUAL_DEPTH));
        let moves = if depth == 0 { tables.follow(event, source, has_error.get()) } else { 0 };
        reader.budget.steps(made * SHORT_TABLE + moves * MOVE);
        // The budget stays spent, and that is reported below.
        let _ = reader.scratch(EVENT + bytes);
        match kind {
            SimpleKey | KeySep => {
                key = hasher.hash_one((key, slice(text, span.start(), span.end())));
                dots += usize::from(kind == KeySep);
            }
            KeyValSep => (key, dots) = (scope, 0),
            // What follows a header or an inline table is in another table than what was inside it.
            StdTableOpen | StdTableClose | ArrayTableOpen | ArrayTableClose | InlineTableOpen
            | InlineTableClose => {
                (scope, key, dots) = (scope + 1, scope + 1, 0);
            }
            _ => {}
        }
        depth += usize::from(matches!(kind, InlineTableOpen | ArrayOpen));
        depth = depth.saturating_sub(matches!(kind, InlineTableClose | ArrayClose).into());
    };
    let (tokens, mut receiver) = (source.lex().into_vec(), RecursionGuard::new(&mut receive, DEPTH));
    parse_document(&tokens, &mut receiver, &mut |_: ParseError| has_error.set(true));
    reader.scratch(0)
}
