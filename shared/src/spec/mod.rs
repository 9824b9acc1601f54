//! What one agent is to do: the one definition behind its flags, its variables, pod annotations and RBAC.

mod flags;
mod listen;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::{Arg, Args, Command, FromArgMatches};
pub use flags::{AgentFlags, BadFlag, LogFormat, LogLevel, Logging};
pub use listen::Listen;

use crate::impact::OnChange;
use crate::layer::{Requirement, Weight};
use crate::{contract, text};

/// [`AgentFlags`], validated.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AgentSpec {
    pub wants: Wants,
    pub out: PathBuf,
    /// Where the app mounts `out`, if that is a sub-folder of the volume.
    pub mount_path: Option<PathBuf>,
    /// `None` is the pod's own.
    pub namespace: Option<String>,
    pub layer_dirs: Vec<LayerDir>,
    pub pod_labels: Option<PathBuf>,
    pub pod: Option<PodIdentity>,
    pub state_dir: Option<PathBuf>,
    pub once: bool,
    pub listen: Listen,
    pub on_change: OnChange,
    pub sync_timeout: Duration,
    pub watch_timeout: Duration,
    pub removal_delay: Duration,
    /// In bytes.
    pub memory_limit: Option<u64>,
    pub logging: Logging,
}

impl AgentSpec {
    /// The spec of an agent in a container with these variables, and these arguments after `agent`.
    ///
    /// This process's own environment plays no part.
    pub fn from_args(args: &[String], env: &BTreeMap<String, String>) -> Result<Self, BadFlag> {
        let from_env = |arg: Arg| {
            let value = arg.get_env().and_then(|name| env.get(name.to_str()?)).map(OsString::from);
            let arg = arg.env(None);
            if let Some(value) = value { arg.required(false).default_value(value) } else { arg }
        };
        let command = AgentFlags::augment_args(Command::new("agent").no_binary_name(true)).mut_args(from_env);
        let matches = command.try_get_matches_from(args)?;
        AgentFlags::from_arg_matches(&matches)?.validate()
    }
}

/// Which layers a pod takes, and which it cannot do without.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Wants {
    /// Sorted. Each is a valid label value, and so is safe in a selector.
    pub stacks: Vec<String>,
    pub secrets: Secrets,
    pub require: Vec<Requirement>,
    pub allow_empty: bool,
}

impl Wants {
    /// Reads a list of stack names.
    pub fn stacks(text: &str) -> Result<Vec<String>, String> {
        names(
            text,
            contract::is_label_value,
            "a stack's name: use up to 63 letters, digits, '-', '_' and '.'",
        )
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
        *self == Self::All || self.names().iter().any(|own| own == name)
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

/// A folder taken as a layer: `DIR[:WEIGHT]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LayerDir {
    pub path: PathBuf,
    pub weight: Weight,
}

impl FromStr for LayerDir {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A colon before the last slash belongs to the path.
        let (path, weight) = match text.rsplit_once(':').filter(|(_, weight)| !weight.contains('/')) {
            Some((path, "base")) => (path, Weight::Base),
            Some((path, weight)) => (path, weight.parse()?),
            None => (text, Weight::Base),
        };
        if path.is_empty() {
            return Err(format!("{text:?} names no folder"));
        }
        Ok(Self { path: path.into(), weight })
    }
}

/// The pod that the agent runs in, for Events and eviction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodIdentity {
    pub name: String,
    pub uid: String,
}

#[cfg(test)]
mod tests;
