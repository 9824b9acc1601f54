//! A file as its documents: YAML between `---` lines, or JSON objects one after another.

use std::fmt::{self, Debug};
use std::sync::Arc;

use serde_json::Value;

use super::outline::Outline;
use super::{Finding, Location, encoding, yaml};
use crate::{Position, Problem, Reason};

/// The most that one file, or standard input, may hold.
pub const MAX_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Yaml,
    Json,
}

pub struct Document {
    /// The file's name, as it is to be shown.
    pub path: Arc<str>,
    /// As written, with its comments and the `---` line before it, if there is one.
    /// The texts of a file's documents add up to the file.
    pub text: String,
    pub syntax: Syntax,
    /// Null if there are only comments.
    pub value: Value,
    pub(super) outline: Outline,
}

/// Leaves out the content, which may be a Secret's.
impl Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "document at {}, {}", self.path, self.outline.at)
    }
}

/// The documents of the file `path`, or the first error in each one that cannot be read.
pub fn read(path: &str, bytes: &[u8]) -> Result<Vec<Arc<Document>>, Vec<Finding>> {
    let finding = |problem, position| Finding::new(problem, Location { path: path.to_owned(), position });
    if bytes.len() > MAX_BYTES {
        let message = format!("the file is past the limit of {} MiB", MAX_BYTES >> 20);
        return Err(vec![finding(Problem::error(Reason::Limit, message, "split it"), Position::new(1, 1))]);
    }
    let text = encoding::decode(bytes).map_err(|line| {
        let problem = Problem::error(Reason::Syntax, "this is not UTF-8 or UTF-16 text", "save it as UTF-8");
        vec![finding(problem, Position::new(line, 1))]
    })?;

    let path: Arc<str> = path.into();
    let (mut documents, mut errors, mut line, mut copied) = (Vec::new(), Vec::new(), 1, 0);
    for (text, json) in sections(&text).into_iter().flat_map(json_objects) {
        let document = |syntax, value, outline| {
            Arc::new(Document { path: Arc::clone(&path), text: text.to_owned(), syntax, value, outline })
        };
        // JSON is YAML too, which is how it gets an outline.
        match (json, yaml::parse(text, line, &mut copied)) {
            (None, Ok(node)) => documents.push(document(Syntax::Yaml, node.value, node.outline)),
            (None, Err((mut problem, at))) => {
                let cause = likely_cause(text, (at.line as usize).saturating_sub(line));
                if let Some(remedy) = cause.filter(|_| problem.reason == Reason::Syntax) {
                    problem.remedy = remedy.into();
                }
                errors.push(finding(*problem, at));
            }
            (Some(value), node) => {
                let outline = node.map_or_else(|(_, at)| Outline::new(at), |node| node.outline);
                documents.push(document(Syntax::Json, value, outline));
            }
        }
        line += text.matches('\n').count();
    }
    if errors.is_empty() { Ok(documents) } else { Err(errors) }
}

/// The remedy for a cause that the parser's message does not name, at the line `index` of `text` or the one above.
fn likely_cause(text: &str, index: usize) -> Option<&'static str> {
    let near = || text.lines().take(index + 1).skip(index.saturating_sub(1));
    let causes = [
        ("\u{a0}", "replace the no-break space on this line, or the one above, with an ordinary one"),
        ("```", "remove the Markdown fence"),
        ("{{-", "if this is a template, render it first"),
    ];
    causes.into_iter().find(|(sign, _)| near().any(|line| line.contains(sign))).map(|(_, remedy)| remedy)
}

/// Cuts before each `---` line. YAML allows no such line inside a value.
fn sections(text: &str) -> Vec<&str> {
    let (mut sections, mut rest) = (Vec::new(), text);
    let separates = |after: &str| after.chars().next().is_none_or(char::is_whitespace);
    while let Some((section, tail)) = rest
        .match_indices("\n---")
        .find(|(at, found)| rest.get(at + found.len()..).is_some_and(separates))
        .and_then(|(at, _)| rest.split_at_checked(at + 1))
    {
        sections.push(section);
        rest = tail;
    }
    sections.push(rest);
    sections
}

/// The JSON objects that `section` consists of. What is not JSON is left to be read as YAML.
fn json_objects(section: &str) -> Vec<(&str, Option<Value>)> {
    let (mut parts, mut rest) = (Vec::new(), section);
    while rest.trim_start().starts_with('{') {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter();
        let Some(Ok(value)) = values.next() else { break };
        let after = rest.get(values.byte_offset()..).unwrap_or_default().trim_start();
        let Some((text, tail)) = rest.split_at_checked(rest.len() - after.len()) else { break };
        parts.push((text, Some(value)));
        rest = tail;
    }
    if !rest.is_empty() {
        parts.push((rest, None));
    }
    parts
}
