//! Writes the tree as TOML, with each layer's lines and tables in the order that it has them.

use crate::format::out::{Order, Out};
use crate::tree::{Node, Rank, Style, Value};

pub(in crate::format) fn emit(root: &Node<'_>, out: &mut Out) {
    values(root, &mut Vec::new(), Order::default(), out);
    let mut tables = Tables { out, path: Vec::new(), count: 0 };
    tables.below(root, Parent { rank: Rank::default(), scope: Scope::File }, &mut Rank::default());
    out.sort();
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
fn values<'a>(table: &Node<'a>, path: &mut Vec<&'a str>, order: Order, out: &mut Out) {
    let mut last = order.line;
    for entry in table.children() {
        path.push(entry.key.written);
        // A stronger layer's dotted key follows the others that begin as it does.
        let written = entry.rank().filter(|rank| path.len() == 1 || rank.layer == order.line.layer);
        let order = Order { line: written.unwrap_or(last), ..order };
        last = last.max(order.line);
        match form(entry) {
            Form::Value => {
                out.begin(order);
                out.lines(entry.notes.before);
                keys(path, out);
                out.push(" = ");
                inline(entry, out);
                out.end_line(entry.notes.after);
            }
            Form::DottedKeys => values(entry, path, order, out),
            Form::Table | Form::Tables => {}
        }
        path.pop();
    }
}

/// The table that a header is below, and its place.
#[derive(Clone, Copy)]
struct Parent {
    rank: Rank,
    scope: Scope,
}

/// A header below `[[x]]` belongs to the last `[[x]]` above it, so there a table cannot go to the end of the file.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    File,
    Item,
    /// An item that does not stand where its layer has it. All that is in it follows it.
    MovedItem,
}

impl Parent {
    /// The place of a table that its layer has at `written`. `last` is the furthest so far in its item.
    fn place(self, written: Rank, last: Rank) -> Rank {
        match self.scope {
            Scope::File | Scope::Item if written.layer == self.rank.layer => written,
            Scope::File => written.max(self.rank),
            Scope::Item | Scope::MovedItem => last,
        }
    }
}

struct Tables<'a, 'o> {
    out: &'o mut Out,
    /// The keys from the root to the table at hand.
    path: Vec<&'a str>,
    count: u32,
}

impl<'a> Tables<'a, '_> {
    /// Writes what needs a header below `table`.
    fn below(&mut self, table: &Node<'a>, parent: Parent, last: &mut Rank) {
        for entry in table.children() {
            self.path.push(entry.key.written);
            let is_header = |node| matches!(form(node), Form::Table | Form::Tables);
            let is_implied = entry.style == Style::Implied
                && !entry.children().is_empty()
                && entry.children().iter().all(is_header);
            let table = Parent { rank: parent.place(entry.rank().unwrap_or(*last), *last), ..parent };
            match form(entry) {
                Form::Value => {}
                Form::Table if !is_implied => self.section(entry, ["[", "]"], table, last),
                Form::Table | Form::DottedKeys => self.below(entry, table, last),
                Form::Tables => *last = self.items(entry, table).max(*last),
            }
            self.path.pop();
        }
    }

    /// Returns the furthest place that the items take.
    fn items(&mut self, list: &Node<'a>, at: Parent) -> Rank {
        // A layer whose items come first takes the list's place.
        let (mut last, first) =
            (at.rank, list.children().first().and_then(Node::rank).map(|first| first.layer));
        for item in list.children() {
            let written = item.rank().filter(|rank| rank.layer == at.rank.layer || Some(rank.layer) != first);
            let rank = written.map_or(last, |written| at.place(written, last).max(last));
            let scope = if Some(rank) == written { Scope::Item } else { Scope::MovedItem };
            self.section(item, ["[[", "]]"], Parent { rank, scope }, &mut last);
        }
        last
    }

    fn section(&mut self, table: &Node<'a>, [open, close]: [&str; 2], at: Parent, last: &mut Rank) {
        (self.count, *last) = (self.count + 1, at.rank.max(*last));
        let order = Order { table: at.rank, count: self.count, line: Rank::default() };
        self.out.begin(order);
        self.out.lines(table.notes.before);
        self.out.push(open);
        keys(&self.path, self.out);
        self.out.push(close);
        self.out.end_line(table.notes.after);
        values(table, &mut Vec::new(), order, self.out);
        self.below(table, at, last);
    }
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
