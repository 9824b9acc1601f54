//! The `laminate.dev/scope` annotation: the files and the settings that a layer may write.
//!
//! A setting's pattern is matched one key or item at a time, and not as one text. Otherwise a key with brackets in it,
//! or an item's label with dots, could pass for another setting.

use std::str::FromStr;
use std::sync::Arc;

use super::budget::Budget;
use super::tree::Path;

/// Each has one bit of an [`Allowed`].
const MAX_PATTERNS: usize = u64::BITS as usize;

/// The merge options of a replica that has a scope. The first release would ignore the scope, and refuses these.
pub const MARKER: &str = r#"{"*": {"scoped": true}}"#;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Scope(Vec<Pattern>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Pattern {
    file: String,
    /// From the root down. With none, it stands for the whole file.
    setting: Vec<Step>,
}

/// A glob for one key, or for one item's label.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Step {
    pub glob: String,
    pub is_item: bool,
}

/// What a scope allows in one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Allowed {
    scope: Arc<Scope>,
    patterns: u64,
}

impl Allowed {
    pub fn of(scope: &Arc<Scope>, path: &str, budget: &Budget) -> Self {
        let matching =
            scope.0.iter().enumerate().filter(|(_, pattern)| budget.glob(&pattern.file, path, &[]));
        Self { scope: Arc::clone(scope), patterns: matching.map(|(index, _)| 1 << index).sum() }
    }

    pub fn settings(&self) -> impl Iterator<Item = &[Step]> {
        let matching = self.scope.0.iter().enumerate().filter(|(index, _)| self.patterns >> index & 1 == 1);
        matching.map(|(_, pattern)| &pattern.setting[..])
    }

    pub fn is_nothing(&self) -> bool {
        self.patterns == 0
    }

    pub fn is_whole_file(&self) -> bool {
        self.settings().any(<[Step]>::is_empty)
    }
}

impl FromStr for Scope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The label of an item with several keys has commas.
        let mut is_in_label = false;
        let ends_pattern = |c: char| {
            is_in_label = c == '[' || is_in_label && !matches!(c, ']' | '\n');
            matches!(c, '\n' | '\r') || c == ',' && !is_in_label
        };
        let written = text.trim_start_matches('\u{feff}').split(ends_pattern).map(str::trim);
        let patterns: Vec<Pattern> = written
            .filter(|pattern| !pattern.is_empty())
            .take(MAX_PATTERNS + 1)
            .map(pattern)
            .collect::<Result<_, _>>()?;
        match patterns.len() {
            0 => Err("it is empty; leave it out to let the layer write anything".to_owned()),
            1..=MAX_PATTERNS => Ok(Self(patterns)),
            _ => Err(format!("it is past the limit of {MAX_PATTERNS} patterns; use globs")),
        }
    }
}

fn pattern(text: &str) -> Result<Pattern, String> {
    let (file, setting) = text.split_once(':').unwrap_or((text, Path::ROOT));
    let file =
        Some(file.trim().trim_start_matches("./")).filter(|file| !file.is_empty() && !file.starts_with('/'));
    let pattern =
        file.zip(steps(setting.trim())).map(|(file, setting)| Pattern { file: file.to_owned(), setting });
    pattern.ok_or_else(|| format!("{text:?} is not FILE or FILE:SETTING, such as app.yaml:jobs[team-a/*]"))
}

fn steps(setting: &str) -> Option<Vec<Step>> {
    let at_root = setting.strip_prefix(Path::ROOT).filter(|rest| rest.is_empty() || rest.starts_with('['));
    let (dotted, mut steps) = (format!(".{setting}"), Vec::new());
    let mut rest = at_root.unwrap_or(&dotted);
    while !rest.is_empty() {
        let is_item = rest.starts_with('[');
        let glob;
        (glob, rest) = if is_item {
            rest.get(1..)?.split_once(']')?
        } else {
            let key = rest.strip_prefix('.')?;
            key.split_at_checked(key.find(['.', '[']).unwrap_or(key.len()))?
        };
        steps.push(Step { glob: Some(glob).filter(|glob| !glob.is_empty())?.to_owned(), is_item });
    }
    Some(steps)
}
