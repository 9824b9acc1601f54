//! The kinds of object that have pods.

use std::str::FromStr;

use crate::contract::is_object_name;
use crate::text;

/// A kind of object that has pods.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WorkloadKind {
    pub name: &'static str,
    pub api_version: &'static str,
    pub resource: &'static str,
    short: &'static str,
    /// Where its pod template is, as a JSON pointer.
    pub(super) template: &'static str,
}

impl WorkloadKind {
    pub const POD: Self = Self { template: "", ..Self::new("Pod", "v1", "pods", "po") };
    pub const ALL: [Self; 7] = [
        Self::new("Deployment", "apps/v1", "deployments", "deploy"),
        Self::new("StatefulSet", "apps/v1", "statefulsets", "sts"),
        Self::new("DaemonSet", "apps/v1", "daemonsets", "ds"),
        Self::new("ReplicaSet", "apps/v1", "replicasets", "rs"),
        Self {
            template: "/spec/jobTemplate/spec/template",
            ..Self::new("CronJob", "batch/v1", "cronjobs", "cj")
        },
        Self::new("Job", "batch/v1", "jobs", "job"),
        Self::POD,
    ];

    const fn new(
        name: &'static str,
        api_version: &'static str,
        resource: &'static str,
        short: &'static str,
    ) -> Self {
        Self { name, api_version, resource, short, template: "/spec/template" }
    }

    /// In any version of its API group. A custom kind of the same name is not one of these.
    pub(super) fn of(api_version: &str, kind: &str) -> Option<Self> {
        let group = |api_version: &str| api_version.split_once('/').unwrap_or_default().0.to_owned();
        Self::ALL
            .into_iter()
            .find(|known| known.name == kind && group(known.api_version) == group(api_version))
    }
}

/// `KIND/NAME`, with the kind in any of the ways that kubectl takes or prints it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkloadName {
    pub kind: WorkloadKind,
    pub name: String,
}

impl FromStr for WorkloadName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.trim().split_once('/').ok_or("write KIND/NAME, as in deployment/web")?;
        let word = kind.split('.').next().unwrap_or_default();
        let is_named = |kind: &WorkloadKind| {
            [kind.name, kind.resource, kind.short].iter().any(|name| name.eq_ignore_ascii_case(word))
        };
        let names = WorkloadKind::ALL.map(|kind| kind.name);
        let kind =
            WorkloadKind::ALL.into_iter().find(is_named).ok_or_else(|| match text::nearest(word, names) {
                Some(near) => format!("there is no such kind; did you mean {}?", near.to_lowercase()),
                None => format!("the kind is none of {}; name one of its pods instead", names.join(", ")),
            })?;
        let name = name.to_owned();
        is_object_name(&name)
            .then_some(Self { kind, name })
            .ok_or_else(|| "this is not a valid name".to_owned())
    }
}
