//! Writes the tree as YAML, indented by two spaces.

use std::borrow::Cow;

use crate::format::{Out, spring};
use crate::tree::{Key, Node, Style, Value, quote};

/// YAML allows 1,024 characters in a key that has no `?`.
const LONGEST_KEY: usize = 1_000;

pub(in crate::format) fn emit(root: &Node<'_>, is_first: bool, out: &mut Out) {
    let mut emitter = Emitter { out, keeps_blank_lines: false };
    if is_first {
        for line in root.notes.before.lines().map(str::trim_end) {
            if line.starts_with("%YAML") {
                emitter.out.push_all(&[line, "\n"]);
            } else {
                emitter.comments(&format!("{line}\n"), 0);
            }
        }
    } else {
        emitter.comments(root.notes.before.trim_start(), 0);
    }
    let needs_marker = !is_first || !root.notes.before.is_empty();
    if root.tag.is_none() && root.is_collection() {
        emitter.out.push(if needs_marker { "---\n" } else { "" });
        if is_block(root) {
            emitter.members(root, 0, false);
        } else {
            emitter.out.push_all(&[&flow(root), "\n"]);
        }
    } else {
        // Readers disagree on how far a block scalar at the root is indented.
        let quoted = root.scalar().filter(|_| needs_indicator(root)).map(quote);
        let root = quoted.as_ref().map_or(*root, |written| Node { written, style: Style::Quoted, ..*root });
        emitter.out.push("---");
        emitter.value(&root, "", 0);
    }
    emitter.comments(root.notes.after, 0);
}

struct Emitter<'o> {
    out: &'o mut Out,
    /// Whether a blank line here would become part of the `|+` scalar above.
    keeps_blank_lines: bool,
}

impl Emitter<'_> {
    fn comments(&mut self, lines: &str, indent: usize) {
        for line in lines.lines().map(|line| line.trim_matches([' ', '\t'])) {
            if line.starts_with('#') {
                self.keeps_blank_lines = false;
                self.out.indent(indent);
                self.out.push_all(&[line, "\n"]);
            } else if line.is_empty() && !self.keeps_blank_lines {
                self.out.push("\n");
            }
        }
    }

    /// With `follows_dash`, the first member goes on the line that is already begun.
    fn members(&mut self, parent: &Node<'_>, indent: usize, follows_dash: bool) {
        for (index, member) in parent.children().iter().enumerate() {
            if parent.is_map() && is_indexed_list(member) {
                self.indexed(member, &mut member.key.name.to_owned(), indent, follows_dash && index == 0);
                continue;
            }
            if index > 0 || !follows_dash {
                self.comments_above(member, !parent.is_map(), indent);
                self.out.indent(indent);
            }
            self.keeps_blank_lines = false;
            let key = member.key.written;
            if !parent.is_map() && shares_dash(member) {
                self.out.push("- ");
                self.members(member, indent + 2, true);
                continue;
            } else if !parent.is_map() {
                self.out.push("-");
            } else if is_simple_key(key) {
                self.out.push_all(&[key, ":"]);
            } else {
                self.out.push_all(&["? ", key, "\n"]);
                self.out.indent(indent);
                self.out.push(":");
            }
            self.value(member, member.notes.after, indent);
        }
    }

    /// Writes each value in `node` under a key of its own, which begins with `key`.
    fn indexed(&mut self, node: &Node<'_>, key: &mut String, indent: usize, follows_dash: bool) {
        if node.style != Style::Indexed || node.children().is_empty() {
            let written = spring::spell(key);
            let entry = [Node { key: Key { name: key, written: &written }, ..*node }];
            return self.members(&Node { value: Value::Map(&entry), ..*node }, indent, follows_dash);
        }
        self.comments(if follows_dash { "" } else { node.notes.before }, indent);
        let length = key.len();
        for (index, member) in node.children().iter().enumerate() {
            match member.key.name {
                name if node.is_map() => key.extend([".", name]),
                "" => key.push_str(&format!("[{index}]")),
                own_index => key.extend(["[", own_index, "]"]),
            }
            self.indexed(member, key, indent, follows_dash && index == 0);
            key.truncate(length);
        }
    }

    /// The comments of every member that begins on one line go above that line.
    fn comments_above(&mut self, member: &Node<'_>, is_item: bool, indent: usize) {
        self.comments(member.notes.before, indent);
        if let Some(first) = member.children().first().filter(|_| is_item && shares_dash(member)) {
            self.comments_above(first, !member.is_map(), indent);
        }
    }

    /// Writes all that follows the `:` or `-` of a member at `indent`.
    fn value(&mut self, node: &Node<'_>, comment: &str, indent: usize) {
        if let Some(tag) = node.tag {
            self.out.push_all(&[" ", tag]);
        }
        match (node.value, node.style) {
            _ if is_block(node) => {
                self.out.end_line(comment);
                return self.members(node, indent + 2, false);
            }
            (Value::Text(text), Style::Literal | Style::Folded) => {
                return self.block_scalar(node, text, comment, indent + 2);
            }
            (Value::List(_) | Value::Map(_), _) => {
                self.out.push_all(&[" ", &flow(&Node { tag: None, ..*node })])
            }
            (Value::Bare, _) => {}
            _ => {
                let mut lines = node.written.split('\n');
                self.out.push_all(&[" ", lines.next().unwrap_or_default()]);
                for line in lines {
                    self.out.push("\n");
                    self.indented(line.trim_start_matches([' ', '\t']), indent + 2);
                }
            }
        }
        self.out.end_line(comment);
    }

    fn block_scalar(&mut self, node: &Node<'_>, text: &str, comment: &str, indent: usize) {
        let line_ends = text.len() - text.trim_end_matches('\n').len();
        self.out.push(if node.style == Style::Literal { " |" } else { " >" });
        self.out.push(if needs_indicator(node) { "2" } else { "" });
        self.out.push(["-", "", "+"][line_ends.min(2)]);
        self.out.end_line(comment);
        for line in node.written.split('\n') {
            self.indented(line, indent);
            self.out.push("\n");
        }
        self.out.push("\n".repeat(line_ends.saturating_sub(1)));
        self.keeps_blank_lines = line_ends > 1;
    }

    fn indented(&mut self, line: &str, indent: usize) {
        self.out.indent(if line.is_empty() { 0 } else { indent });
        self.out.push(line);
    }
}

/// Whether a block scalar's first line would be taken for its indentation.
fn needs_indicator(node: &Node<'_>) -> bool {
    matches!(node.style, Style::Literal | Style::Folded)
        && node.written.trim_start_matches('\n').starts_with([' ', '\t'])
}

fn is_indexed_list(node: &Node<'_>) -> bool {
    node.style == Style::Indexed && matches!(node.value, Value::List([_, ..]))
}

fn is_simple_key(key: &str) -> bool {
    (1..=LONGEST_KEY).contains(&key.len())
}

fn shares_dash(item: &Node<'_>) -> bool {
    item.tag.is_none() && is_block(item)
}

fn is_block(node: &Node<'_>) -> bool {
    !node.children().is_empty() && !fits_brackets(node)
}

/// Whether it was written in brackets, and all that is in it now can stand there as it was spelt.
fn fits_brackets(node: &Node<'_>) -> bool {
    let member_fits = |member: &Node<'_>| {
        let key = member.key.written;
        let key_fits = is_simple_key(key) && (key.starts_with(['"', '\'']) || is_plain_in_brackets(key));
        (key_fits || !node.is_map())
            && member.notes.before.is_empty()
            && member.notes.after.is_empty()
            && fits_brackets(member)
    };
    match (node.value, node.style) {
        (Value::List(members) | Value::Map(members), style) => {
            members.is_empty() || style == Style::Inline && members.iter().all(member_fits)
        }
        (_, Style::Quoted) => !node.written.contains('\n'),
        // An unquoted `${X}` that stood in brackets.
        (_, Style::Inline) => true,
        (_, Style::Plain) => is_plain_in_brackets(node.written),
        _ => false,
    }
}

fn is_plain_in_brackets(text: &str) -> bool {
    !text.is_empty()
        && !text.contains([',', '[', ']', '{', '}', '?', '\n'])
        && !text.starts_with(':')
        && !text.ends_with(" -")
}

/// Any node on one line, with quotes added where a string needs them there.
fn flow(node: &Node<'_>) -> String {
    let mut out = String::new();
    write_flow(node, &mut out);
    out
}

fn write_flow(node: &Node<'_>, out: &mut String) {
    if let Some(tag) = node.tag {
        out.extend([tag, " "]);
    }
    match node.value {
        Value::List(members) | Value::Map(members) => {
            out.push(if node.is_map() { '{' } else { '[' });
            for (index, member) in members.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { ", " });
                if node.is_map() {
                    let key = member.key.written;
                    let needs_quotes =
                        key.starts_with(|c| !"\"'[{!".contains(c)) && !is_plain_in_brackets(key);
                    out.push_str(if is_simple_key(key) { "" } else { "? " });
                    out.push_str(&if needs_quotes { quote(key).into() } else { Cow::from(key) });
                    out.push_str(": ");
                } else if matches!(member.value, Value::Bare) && member.tag.is_none() {
                    out.push('~');
                }
                write_flow(member, out);
            }
            out.push(if node.is_map() { '}' } else { ']' });
        }
        Value::Text(text) if !fits_brackets(node) => out.push_str(&quote(text)),
        _ => out.push_str(node.written),
    }
}

/// A node as a key, on one line.
pub(super) fn key_text<'a>(key: &Node<'a>) -> Cow<'a, str> {
    let is_one_line = matches!(key.style, Style::Plain | Style::Quoted) && !key.written.contains('\n');
    if is_one_line && key.tag.is_none() && !key.is_collection() {
        key.written.into()
    } else {
        flow(key).into()
    }
}
