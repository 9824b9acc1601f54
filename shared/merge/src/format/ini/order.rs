//! Puts a policy's line where it wins.
//!
//! Programs gain new names for their settings, so a weighted layer's line may be the policy's setting under a name
//! that no table here has. Such a line is harmless as long as the program reads the policy's line over it.

use std::ops::Range;

use super::mysql;
use super::rows::Row;
use super::syntax::{Sections, Syntax};
use crate::tree::{Node, Style, Value};

/// Other lines depend on these, so they stay where they are.
const DECLARATIONS: [&str; 2] = ["loadmodule ", "sentinel monitor "];

/// Moves the policies' lines past those of the `weighted` layers. They are not repeated, since a second `user` line stops
/// Redis, and a second `Subsystem` stops sshd.
pub(super) fn move_policies(rows: &mut [Row<'_>], syntax: &Syntax, weighted: &Range<u16>) {
    if !syntax.has_aliases || syntax.sections == Sections::Exact {
        return;
    }
    for section in rows.chunk_by_mut(has_same_header) {
        let is_weighted = |row: &Row<'_>| is_from(row, weighted);
        let is_policy = |row: &Row<'_>| overrides(row, syntax, weighted);
        if syntax.duplicates == Style::FirstCounts {
            let first = section.iter().position(is_weighted).unwrap_or(section.len());
            section[first..].sort_by_cached_key(|row| !is_policy(row));
        } else {
            let end = section.iter().rposition(is_weighted).map_or(0, |last| last + 1);
            section[..end].sort_by_cached_key(is_policy);
        }
    }
}

/// MySQL's server reads several sections as one. These are the policies' lines in them that a weighted layer's line
/// follows, which are given again at the end of the file.
pub(super) fn repeated<'a>(rows: &[Row<'a>], syntax: &Syntax, weighted: &Range<u16>) -> Vec<Row<'a>> {
    let for_server =
        |rows: &&[Row<'a>]| rows[0].header.is_some_and(|header| mysql::is_for_server(&mysql::fold(header)));
    let mut lines: Vec<Row<'a>> =
        rows.chunk_by(has_same_header).filter(for_server).flatten().copied().collect();
    lines.truncate(lines.iter().rposition(|row| is_from(row, weighted)).unwrap_or(0));
    lines.retain(|row| overrides(row, syntax, weighted));
    lines
}

fn has_same_header(a: &Row<'_>, b: &Row<'_>) -> bool {
    a.header.map(std::ptr::from_ref) == b.header.map(std::ptr::from_ref)
}

fn is_from(row: &Row<'_>, layers: &Range<u16>) -> bool {
    row.setting.is_some_and(|(_, value)| layers.contains(&value.layer))
}

/// Whether `row` is a policy's, and sets a key of which only one line counts.
fn overrides(row: &Row<'_>, syntax: &Syntax, weighted: &Range<u16>) -> bool {
    row.setting.is_some_and(|(entry, value): (&Node<'_>, &Node<'_>)| {
        let counts_once = |key: &str| {
            !syntax.repeats.contains(&key) && !DECLARATIONS.iter().any(|start| key.starts_with(start))
        };
        value.layer >= weighted.end
            && !matches!(value.value, Value::Bare)
            && counts_once(&(syntax.fold)(entry))
    })
}
