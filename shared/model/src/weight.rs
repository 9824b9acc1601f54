//! A layer's rank in the merge.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::snapshot::Kind;

/// The lower weight wins, and sorts first. In JSON it is a number, or `"base"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Json", into = "Json")]
pub enum Weight {
    Ranked(i32),
    /// Loses to every number.
    Base,
}

impl Weight {
    pub fn default_for(kind: Kind) -> Self {
        if kind == Kind::Secret { Self::Ranked(0) } else { Self::Base }
    }

    /// Whether it is in the platform's range, below zero.
    pub fn is_policy(self) -> bool {
        self < Self::Ranked(0)
    }

    /// Whether it is neither the base's nor a policy's.
    pub fn is_weighted(self) -> bool {
        matches!(self, Self::Ranked(0..))
    }

    /// The same, but for zero, which a Secret has by default.
    pub fn is_above_zero(self) -> bool {
        matches!(self, Self::Ranked(1..))
    }
}

impl FromStr for Weight {
    type Err = String;

    /// Each number has one spelling, so that an admission policy that reads the text cannot disagree with us.
    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<i32>().ok().filter(|number| number.to_string() == text).map(Self::Ranked).ok_or_else(|| {
            format!("{text:?} is not a 32-bit whole number like \"10\" or \"-5\", with no space, plus or leading zero")
        })
    }
}

impl Display for Weight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ranked(number) => number.fmt(f),
            Self::Base => f.pad("base"),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Json {
    Base,
    #[serde(untagged)]
    Ranked(i32),
}

impl From<Json> for Weight {
    fn from(json: Json) -> Self {
        match json {
            Json::Ranked(number) => Self::Ranked(number),
            Json::Base => Self::Base,
        }
    }
}

impl From<Weight> for Json {
    fn from(weight: Weight) -> Self {
        match weight {
            Weight::Ranked(number) => Self::Ranked(number),
            Weight::Base => Self::Base,
        }
    }
}
