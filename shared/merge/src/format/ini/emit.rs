//! Writes the lines of a merged file.

use std::ops::Range;

use super::rows::{Row, rows};
use super::syntax::{Sections, Sign, Syntax};
use super::value::is_open;
use super::{BLANK, order};
use crate::format::Out;
use crate::tree::{Node, Notes, Value};

pub(in crate::format) fn emit<'a>(root: &'a Node<'a>, syntax: &Syntax, weighted: Range<u16>, out: &mut Out) {
    let mut rows = rows(root);
    order::move_policies(&mut rows, syntax, &weighted);
    for (index, row) in rows.iter().enumerate() {
        emit_notes(row.notes.before, syntax, out);
        emit_row(row, syntax, out);
        // Some readers join a line that ends in a backslash to the next. A blank line keeps them from swallowing
        // another layer's setting or a section's header, and means nothing to the others.
        if let Some((_, value)) = row.setting.filter(|_| syntax.continues_lines()) {
            let last = if matches!(value.value, Value::Bare) { row.spelling().0 } else { value.written };
            let next = rows.get(index + 1).and_then(|next| next.setting);
            if last.trim_end().ends_with('\\') && next.is_none_or(|(_, next)| next.layer != value.layer) {
                out.push("\n");
            }
        }
    }
    emit_notes(root.notes.after, syntax, out);
    if matches!(syntax.sign, Sign::EqualsOrSwitch) {
        let mut header = None;
        for row in order::repeated(&rows, syntax, &weighted) {
            if std::mem::replace(&mut header, row.header.map(std::ptr::from_ref)) != header {
                emit_row(&Row { setting: None, notes: Notes::NONE, ..row }, syntax, out);
            }
            emit_row(&row, syntax, out);
        }
    }
}

/// Where indentation continues a value, nothing is indented.
fn emit_notes(notes: &str, syntax: &Syntax, out: &mut Out) {
    let margin: &[char] = if syntax.continues_lines() { &BLANK } else { &[] };
    notes.lines().for_each(|line| out.push_all(&[line.trim_start_matches(margin), "\n"]));
}

fn emit_row(row: &Row<'_>, syntax: &Syntax, out: &mut Out) {
    out.push(row.notes.line.map_or("", |line| line.indent));
    match (row.setting, row.header) {
        (Some((_, value)), _) => {
            let (key, separator) = row.spelling();
            let is_switch = matches!(syntax.sign, Sign::EqualsOrSwitch)
                && value.written.is_empty()
                && !separator.contains('=');
            let separator = match syntax.sign {
                _ if is_switch || matches!(value.value, Value::Bare) => "",
                Sign::Blanks { or_equals: true, .. } if value.written.starts_with('=') => " = ",
                Sign::Blanks { .. } if separator.is_empty() && !value.written.is_empty() => " ",
                Sign::Blanks { .. } => separator,
                _ if separator.contains('=') => separator,
                // A colon is a safe separator only with a blank after it.
                _ if separator.contains(':') => ": ",
                _ => " = ",
            };
            out.push_all(&[key, separator, value.written]);
            // Another layer's comment would become a part of a value that leaves a quote open.
            if !row.notes.after.is_empty() && is_open(value.written, syntax.end) {
                return out.push("\n");
            }
        }
        (None, Some(header)) if syntax.sections == Sections::Match => out.push(header.key.written),
        (None, Some(header)) => out.push_all(&["[", header.key.written, "]"]),
        (None, None) => {}
    }
    let gap = if row.notes.after.is_empty() || row.notes.after.starts_with(BLANK) { "" } else { " " };
    out.push_all(&[gap, row.notes.after, "\n"]);
}
