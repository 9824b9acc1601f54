//! An agent's requests and limits.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document;

/// Each suffix of a quantity, as a base and a power.
const SUFFIXES: [(&str, f64, i32); 15] = [
    ("Ki", 1024., 1),
    ("Mi", 1024., 2),
    ("Gi", 1024., 3),
    ("Ti", 1024., 4),
    ("Pi", 1024., 5),
    ("Ei", 1024., 6),
    ("n", 1000., -3),
    ("u", 1000., -2),
    ("m", 1000., -1),
    ("k", 1000., 1),
    ("M", 1000., 2),
    ("G", 1000., 3),
    ("T", 1000., 4),
    ("P", 1000., 5),
    ("E", 1000., 6),
];

/// No container starts with less. Such a limit is `128` or `128m`, written for `128Mi`.
const LEAST_MEMORY: f64 = 1e6;

/// A container's `resources`, as Kubernetes spells them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resources {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    requests: BTreeMap<Resource, Value>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    limits: BTreeMap<Resource, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Resource {
    Cpu,
    Memory,
    EphemeralStorage,
}

impl Default for Resources {
    /// No CPU limit: throttling would only delay a change.
    fn default() -> Self {
        Self {
            requests: [(Resource::Cpu, "5m".into()), (Resource::Memory, "16Mi".into())].into(),
            limits: [(Resource::Memory, "128Mi".into())].into(),
        }
    }
}

impl Resources {
    /// Of the container that runs an app's checker. `promtool` alone maps 128 MiB.
    pub fn of_checker() -> Self {
        Self { limits: [(Resource::Memory, "256Mi".into())].into(), ..Self::default() }
    }

    pub fn memory_limit(&self) -> Option<u64> {
        memory_limit(&serde_json::json!(self))
    }
}

impl FromStr for Resources {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut resources: Self = document::parse_annotation(text).map_err(|error| error.to_string())?;
        for value in resources.requests.values_mut().chain(resources.limits.values_mut()) {
            *value = value.as_str().map_or_else(|| value.to_string(), str::to_owned).into();
            amount(value)?;
        }
        for (resource, limit) in &resources.limits {
            let most = amount(limit)?;
            if *resource == Resource::Memory && most > 0.0 && most < LEAST_MEMORY {
                return Err(format!(
                    "the memory limit {limit} is under a megabyte; mebibytes are written as in 128Mi"
                ));
            }
            if let Some(request) = resources.requests.get(resource)
                && exceeds(amount(request)?, most)
            {
                return Err(format!("the request {request} is above its limit {limit}"));
            }
        }
        Ok(resources)
    }
}

/// Reads an amount of memory, such as `512Mi`.
pub fn bytes(text: &str) -> Result<u64, String> {
    let bytes = memory_limit(&serde_json::json!({"limits": {"memory": text.trim()}}));
    bytes.ok_or_else(|| format!("{text:?} is not an amount of memory, such as 512Mi"))
}

/// The bytes that a container's or a pod's `resources` limit it to.
pub fn memory_limit(resources: &Value) -> Option<u64> {
    amount(&resources["limits"]["memory"]).ok().filter(|bytes| *bytes > 0.0).map(|bytes| bytes as u64)
}

/// With a margin for one amount in two spellings, which may round apart.
pub fn exceeds(amount: f64, most: f64) -> bool {
    amount > most * (1.0 + 1e-12)
}

pub fn amount(quantity: &Value) -> Result<f64, String> {
    if let Some(number) = quantity.as_f64() {
        return Ok(number);
    }
    let text = quantity.as_str().unwrap_or_default();
    let scaled =
        |&(suffix, base, power): &(&str, f64, i32)| Some((text.strip_suffix(suffix)?, base.powi(power)));
    let (number, scale) = SUFFIXES.iter().find_map(scaled).unwrap_or((text, 1.0));
    let number = number.parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    number
        .map(|number| number * scale)
        .ok_or_else(|| format!("{text:?} is not a quantity, such as 10m or 64Mi"))
}
