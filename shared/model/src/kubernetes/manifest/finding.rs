//! A problem together with the lines of the manifests that it concerns.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::{Escaped, Position, Problem};

/// A spot in a manifest, shown as editors and CI systems recognise it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
    pub path: String,
    #[serde(flatten)]
    pub position: Position,
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", Escaped(&self.path), self.position.line, self.position.column)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub problem: Box<Problem>,
    /// Empty for what comes from a cluster.
    pub locations: Vec<Location>,
}

impl Finding {
    pub fn new(problem: Problem, location: Location) -> Self {
        Self { problem: Box::new(problem), locations: vec![location] }
    }
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        Self { problem: Box::new(problem), locations: Vec::new() }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.locations.iter().take(1).try_for_each(|location| write!(f, "{location}: "))?;
        write!(f, "{}", self.problem)?;
        self.locations.iter().skip(1).try_for_each(|location| write!(f, " (also {location})"))
    }
}

impl std::error::Error for Finding {}
