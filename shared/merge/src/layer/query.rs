//! Which layers a pod asks for.

use std::fmt::{self, Display};
use std::str::FromStr;

use laminate_model::{Kind, Object, ObjectId, contract, text};

/// Which layers a pod takes, and which it cannot do without.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LayerQuery {
    /// Sorted. Each is a valid label value, and so is safe in a selector.
    pub stacks: Vec<String>,
    pub secrets: Secrets,
    pub require: Vec<Requirement>,
    pub allow_empty: bool,
}

impl LayerQuery {
    /// Reads a list of stack names.
    pub fn stacks(text: &str) -> Result<Vec<String>, String> {
        names(
            text,
            contract::is_label_value,
            "a stack's name: use up to 63 letters, digits, '-', '_' and '.'",
        )
    }

    pub fn has_stack_of(&self, object: &Object) -> bool {
        object
            .label(contract::label::STACK)
            .is_some_and(|stack| self.stacks.iter().any(|taken| taken == stack))
    }

    pub(super) fn requires(&self, id: &ObjectId) -> bool {
        id.kind == Kind::Secret && self.secrets.names().contains(&id.name)
            || self.require.iter().any(|required| required.names(id))
    }

    /// The label selector for the layers of these stacks.
    pub fn selector(&self) -> String {
        format!("{} in ({})", contract::label::STACK, self.stacks.join(","))
    }
}

fn names(text: &str, valid: fn(&str) -> bool, what: &str) -> Result<Vec<String>, String> {
    let check =
        |name: &str| valid(name).then(|| name.to_owned()).ok_or_else(|| format!("{name:?} is not {what}"));
    let mut names = text::list(text).map(check).collect::<Result<Vec<String>, String>>()?;
    names.sort();
    names.dedup();
    Ok(names)
}

/// Which Secrets an agent reads.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Secrets {
    /// Every one in its stacks.
    #[default]
    All,
    None,
    /// These, which must all be there.
    Named(Vec<String>),
}

impl Secrets {
    pub fn includes(&self, name: &str) -> bool {
        *self == Self::All || self.names().iter().any(|named| named == name)
    }

    pub fn names(&self) -> &[String] {
        if let Self::Named(names) = self { names } else { &[] }
    }
}

impl FromStr for Secrets {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words: Vec<String> = text::list(text).map(str::to_ascii_lowercase).collect();
        match words.as_slice() {
            [] => Err("it is empty; write all, none, or the names of Secrets".to_owned()),
            [word] if word == "all" => Ok(Self::All),
            [word] if word == "none" => Ok(Self::None),
            _ => names(text, contract::is_object_name, "a Secret's name").map(Self::Named),
        }
    }
}

/// A layer that must be present: `[KIND/]NAME`, or `policy/NAME`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Requirement {
    pub kind: Option<Kind>,
    pub name: String,
    /// Whether only a layer with a weight below zero will do.
    pub is_policy: bool,
}

impl Requirement {
    pub fn names(&self, id: &ObjectId) -> bool {
        self.name == id.name && self.kind.is_none_or(|kind| kind == id.kind)
    }

    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        text::list(text).map(str::parse).collect()
    }
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unreadable = || format!("{text:?} is not NAME, policy/NAME, configmap/NAME or secret/NAME");
        let is_policy =
            text.split_once('/').is_some_and(|(word, _)| word.trim().eq_ignore_ascii_case("policy"));
        let (kind, name) = match text.split_once('/') {
            Some((_, name)) if is_policy => (None, name.trim()),
            Some((kind, name)) => (Some(Kind::parse(kind).ok_or_else(unreadable)?), name.trim()),
            None => (None, text.trim()),
        };
        contract::is_object_name(name)
            .then(|| Self { kind, name: name.to_owned(), is_policy })
            .ok_or_else(unreadable)
    }
}

impl Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(f, "{kind}/"))?;
        f.write_str(if self.is_policy { "policy/" } else { "" })?;
        f.write_str(&self.name)
    }
}
