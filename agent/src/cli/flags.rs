//! The flags that the commands share, spelt as kubectl spells them.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use laminate_model::kubernetes::selector::read_labels_file;
use laminate_model::kubernetes::{WorkloadKind, WorkloadName, resources};
use laminate_model::{Escaped, contract, text};
use laminate_preview::Choice;
use laminate_publication::{Config, Rules};

use super::input::bounded;
use crate::io::api::{Api, Cluster};

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct Connection {
    /// The kubeconfig file, if not KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context, if not the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// How long to wait for each answer of the API server
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = text::duration)]
    request_timeout: Duration,
}

impl Connection {
    pub(super) fn api(&self) -> Api {
        // To kubectl, zero is no limit.
        let deadline =
            if self.request_timeout.is_zero() { Duration::from_secs(86_400) } else { self.request_timeout };
        Api::new(Cluster {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            ..Cluster::default()
        })
        .with_deadline(deadline)
        .with_retries()
    }
}

/// Which workload a command is about.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Workload")]
pub(super) struct Subject {
    /// The namespace; also that of manifests which name none
    #[arg(long, short, value_name = "NAME", value_parser = namespace)]
    pub(super) namespace: Option<String>,

    /// A pod
    #[arg(long, value_name = "NAME", value_parser = pod, group = "named")]
    pod: Option<WorkloadName>,

    /// A workload, such as deployment/web
    #[arg(long, value_name = "KIND/NAME", group = "named")]
    workload: Option<WorkloadName>,

    /// Any pod that takes these stacks
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = stack, group = "named")]
    stack: Vec<String>,

    /// With --stack: that pod's labels, one KEY=VALUE a line
    #[arg(long, value_name = "FILE", requires = "stack", conflicts_with_all = ["pod", "workload"])]
    pub(super) pod_labels: Option<PathBuf>,

    /// The memory limit to assume for layers whose workload is not known, if not the default agent's
    #[arg(long, value_name = "QUANTITY", value_parser = resources::bytes)]
    pub(super) memory_limit: Option<u64>,

    /// Where a pod has several agents: the one that serves this container
    #[arg(long, short, value_name = "NAME", conflicts_with = "stack")]
    container: Option<String>,
}

impl Subject {
    pub(super) fn choice(&self) -> Result<Choice> {
        let labels = |path: &PathBuf| {
            read_labels_file(&read_text(path)?).map_err(|message| anyhow!("--pod-labels: {message}"))
        };
        Ok(Choice {
            namespace: self.namespace.clone(),
            workload: self.pod.clone().or(self.workload.clone()),
            container: self.container.clone(),
            stacks: Vec::from_iter(self.stack.iter().cloned().collect::<BTreeSet<String>>()),
            labels: self.pod_labels.as_ref().map(labels).transpose()?,
        })
    }
}

/// The publisher's flags. In a cluster they are read from its Deployment unless given.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Publisher")]
pub(super) struct Publishing {
    /// The namespaces that may publish; with -f, all of them unless this is given
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = namespace)]
    source_namespace: Vec<String>,

    /// The publisher's rules file
    #[arg(long, value_name = "FILE")]
    pub(super) rules: Option<PathBuf>,

    /// Which publisher, where a cluster has several
    #[arg(long, value_name = "NAME")]
    pub(super) instance: Option<String>,

    /// Where the publisher keeps the records of its rollouts
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    pub(super) rollout_namespace: Option<String>,
}

impl Publishing {
    pub(super) fn names_sources(&self) -> bool {
        !self.source_namespace.is_empty()
    }

    /// `config`, with what was given in place of its own settings.
    pub(super) fn over(&self, config: Config) -> Result<Config> {
        let rules = |path: &PathBuf| read_text(path)?.parse::<Rules>().context("--rules");
        let sources = self.names_sources().then(|| self.source_namespace.iter().cloned().collect());
        Ok(Config {
            instance: self.instance.clone().unwrap_or(config.instance),
            source_namespaces: sources.or(config.source_namespaces),
            rules: self.rules.as_ref().map(rules).transpose()?.unwrap_or(config.rules),
            ..config
        })
    }
}

fn read_text(path: &Path) -> Result<String> {
    let name = path.to_string_lossy();
    let bytes =
        File::open(path).and_then(bounded).with_context(|| format!("cannot read {}", Escaped(&name)))?;
    String::from_utf8(bytes).map_err(|_| anyhow!("{} is not UTF-8 text", Escaped(&name)))
}

pub(super) fn namespace(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned())
        .filter(|name| contract::is_namespace_name(name))
        .ok_or("this is not a namespace's name")
}

fn stack(text: &str) -> Result<String, &'static str> {
    let valid = |name: &String| !name.is_empty() && contract::is_label_value(name);
    Some(text.trim().to_owned()).filter(valid).ok_or("this is not a stack's name")
}

/// Also takes `pod/NAME`, as `kubectl get -o name` prints it.
fn pod(text: &str) -> Result<WorkloadName, String> {
    format!("{}/{}", WorkloadKind::POD.name, text.trim().trim_start_matches("pod/")).parse()
}
