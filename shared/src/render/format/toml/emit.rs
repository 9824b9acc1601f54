//! Writes the tree as TOML: each table's own values, then the tables below it.

use crate::render::format::Out;
use crate::render::tree::{Node, Style, Value};

pub(in crate::render::format) fn emit(root: &Node<'_>, out: &mut Out) {
    values(root, &mut Vec::new(), out);
    tables(root, &mut Vec::new(), out);
    out.lines(root.notes.after);
}

/// How an entry of a table is written.
#[derive(PartialEq)]
enum Form {
    Value,
    DottedKeys,
    Table,
    Tables,
}

fn form(node: &Node<'_>) -> Form {
    match (node.value, node.style) {
        (_, Style::Inline) => Form::Value,
        (Value::Map(entries), Style::Dotted) if !entries.is_empty() => Form::DottedKeys,
        (Value::Map(_), _) => Form::Table,
        (Value::List(items), _) if !items.is_empty() && items.iter().all(Node::is_map) => Form::Tables,
        _ => Form::Value,
    }
}

fn keys(path: &[&str], out: &mut Out) {
    for (index, key) in path.iter().enumerate() {
        out.push_all(&[if index == 0 { "" } else { "." }, key]);
    }
}

/// Writes the `key = value` lines of `table`. `path` holds the dotted keys that lead to it.
fn values<'a>(table: &Node<'a>, path: &mut Vec<&'a str>, out: &mut Out) {
    for entry in table.children() {
        path.push(entry.key.written);
        match form(entry) {
            Form::Value => {
                out.lines(entry.notes.before);
                keys(path, out);
                out.push(" = ");
                inline(entry, out);
                out.end_line(entry.notes.after);
            }
            Form::DottedKeys => values(entry, path, out),
            Form::Table | Form::Tables => {}
        }
        path.pop();
    }
}

/// Writes what needs a header below `table`, which `path` leads to from the root.
fn tables<'a>(table: &Node<'a>, path: &mut Vec<&'a str>, out: &mut Out) {
    for entry in table.children() {
        path.push(entry.key.written);
        let is_header = |node| matches!(form(node), Form::Table | Form::Tables);
        let is_implied = entry.style == Style::Implied
            && !entry.children().is_empty()
            && entry.children().iter().all(is_header);
        match form(entry) {
            Form::Value => {}
            Form::Table if !is_implied => section(entry, ["[", "]"], path, out),
            Form::Table | Form::DottedKeys => tables(entry, path, out),
            Form::Tables => entry.children().iter().for_each(|item| section(item, ["[[", "]]"], path, out)),
        }
        path.pop();
    }
}

fn section<'a>(table: &Node<'a>, [open, close]: [&str; 2], path: &mut Vec<&'a str>, out: &mut Out) {
    out.lines(table.notes.before);
    out.push(open);
    keys(path, out);
    out.push(close);
    out.end_line(table.notes.after);
    values(table, &mut Vec::new(), out);
    tables(table, path, out);
}

fn inline(node: &Node<'_>, out: &mut Out) {
    if !node.written.is_empty() {
        return out.push(node.written);
    }
    out.push(if node.is_map() { "{" } else { "[" });
    for (index, member) in node.children().iter().enumerate() {
        out.push(if index == 0 { "" } else { ", " });
        if node.is_map() {
            out.push_all(&[member.key.written, " = "]);
        }
        inline(member, out);
    }
    out.push(if node.is_map() { "}" } else { "]" });
}
