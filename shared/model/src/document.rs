//! Reads Laminate's YAML settings, such as `--on-change`, into a type.
//!
//! An error here may quote its input, so this is never for a layer's files.

use serde::de::DeserializeOwned;

use crate::problem::Position;
use crate::text::markdown_fence;

/// Why a settings document could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", position.map(|position| format!("{position}: ")).unwrap_or_default())]
pub struct Unreadable {
    pub position: Option<Position>,
    pub message: String,
}

impl Unreadable {
    /// A no-break space in `text` cannot be seen, and is the likeliest cause of any error.
    pub fn blame_no_break_space(self, text: &str) -> Self {
        let column = |line: &str| line.split('#').next()?.chars().position(|c| c == '\u{a0}');
        match text.lines().zip(1..).find_map(|(line, number)| Some(Position::new(number, column(line)? + 1)))
        {
            Some(position) if self.position != Some(position) || !self.message.contains("no-break") => {
                let message =
                    format!("replace this no-break space with an ordinary one; with it, {}", self.message);
                Self { position: Some(position), message }
            }
            _ => self,
        }
    }
}

/// Parses one YAML or JSON document.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    parse_with(text, serde_saphyr::Options::default())
}

/// Like [`parse`], for text that a tenant writes: aliases may make it only so much larger.
pub fn parse_annotation<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    parse_with(text, bounded(text))
}

/// Like [`parse_annotation`], where `n`, `on` and their like are words, and no booleans.
pub fn parse_with_plain_words<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    let mut options = bounded(text);
    options.strict_booleans = true;
    parse_with(text, options)
}

fn bounded(text: &str) -> serde_saphyr::Options {
    let (nodes, bytes) = (100 + 2 * text.len().min(100_000), 64 * text.len());
    let budget = serde_saphyr::budget! {
        max_nodes: nodes, max_recorded_anchor_events: 2 * nodes, max_total_scalar_bytes: bytes + 100, max_recorded_anchor_bytes: bytes
    };
    serde_saphyr::options! { budget: budget }
}

fn parse_with<T: DeserializeOwned>(text: &str, options: serde_saphyr::Options) -> Result<T, Unreadable> {
    if let Some(line) = markdown_fence(text.as_bytes()) {
        let message = "remove this Markdown fence, and the other one too".to_owned();
        return Err(Unreadable { position: Some(Position::new(line, 1)), message });
    }
    serde_saphyr::from_str_with_options(text.trim_start_matches('\u{feff}'), options).map_err(|error| {
        let error = error.without_snippet();
        let position = error.location().map(|at| Position::new(at.line() as usize, at.column() as usize));
        let mut message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        if let Some(end) = message.rfind(" at line ") {
            message.truncate(end);
        }
        Unreadable { position, message }.blame_no_break_space(text)
    })
}

#[cfg(test)]
mod tests {
    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Settings {
        size: u8,
    }

    #[test]
    fn an_error_is_one_line_with_its_place() {
        assert_eq!(super::parse::<Settings>("\u{feff}size: 1\r\n").unwrap().size, 1);
        let error = super::parse::<Settings>("size: 1\nsise: 2\n").unwrap_err().to_string();
        assert!(
            error.starts_with("line 2, column 1: ") && error.contains("sise") && !error.contains('\n'),
            "{error}"
        );
    }
}
