//! The agent's flags as typed, and their validation. The doc comments are its `--help` and its reference page.

use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum};

use super::{AgentSpec, LayerDir, PodIdentity, Secrets, Wants};
use crate::impact::{Action, Level, OnChange};
use crate::layer::Requirement;
use crate::snapshot::Kind;
use crate::{contract, text};

#[derive(Debug, Clone, Args)]
pub struct AgentFlags {
    /// The stacks whose layers to merge
    #[arg(long, env = "LAMINATE_STACK", value_name = "NAME,...")]
    stack: Vec<String>,

    /// The folder to write the files to
    #[arg(long, env = "LAMINATE_OUT", value_name = "DIR")]
    out: String,

    /// Where the app mounts that folder; messages then name this path, and the folder is made for any user
    #[arg(long, env = "LAMINATE_MOUNT_PATH", value_name = "DIR")]
    mount_path: Option<String>,

    /// The one namespace to watch, if not the pod's own
    #[arg(long, short, env = "LAMINATE_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,

    /// Which Secrets to read: all, none, or those named, which must then be present
    #[arg(long, env = "LAMINATE_SECRETS", value_name = "all|none|NAME,...", default_value = "all")]
    secrets: String,

    /// Layers that must be present
    #[arg(long, env = "LAMINATE_REQUIRE", value_name = "[KIND/]NAME,...")]
    require: Vec<String>,

    /// Write an empty folder when there is no layer, instead of waiting for one
    #[arg(long, env = "LAMINATE_ALLOW_EMPTY", value_parser = BoolishValueParser::new())]
    allow_empty: bool,

    /// Folders to take as layers, followed live; base unless a weight is given
    #[arg(long, env = "LAMINATE_LAYER_DIR", value_name = "DIR[:WEIGHT],...")]
    layer_dir: Vec<String>,

    /// The downward API's labels file, followed live
    #[arg(long, env = "LAMINATE_POD_LABELS", value_name = "FILE")]
    pod_labels: Option<String>,

    /// This pod's name, for Events and eviction
    #[arg(long, env = "LAMINATE_POD_NAME", value_name = "NAME")]
    pod_name: Option<String>,

    /// This pod's UID, for Events and eviction
    #[arg(long, env = "LAMINATE_POD_UID", value_name = "UID")]
    pod_uid: Option<String>,

    /// Where to remember what the app was told; without it, the files found at start count as told
    #[arg(long, env = "LAMINATE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<String>,

    /// Write the files and exit, with 0 only if all is written
    #[arg(long, env = "LAMINATE_ONCE", value_parser = BoolishValueParser::new())]
    once: bool,

    /// How long the first sync may take before it is reported or, with --once, fails
    #[arg(long, env = "LAMINATE_SYNC_TIMEOUT", value_name = "DURATION", default_value = "60s")]
    sync_timeout: String,

    /// Where to serve /healthz, /readyz, /status and /metrics
    #[arg(long, env = "LAMINATE_LISTEN", value_name = "[IP]:PORT", default_value_t = format!(":{}", contract::port::AGENT))]
    listen: String,

    /// Which changes matter how much, and how to tell the app of each
    #[arg(long, env = "LAMINATE_ON_CHANGE", value_name = "YAML", hide_env_values = true)]
    on_change: Option<String>,

    /// POST to this URL on a change; short for the medium level's http action
    #[arg(long, env = "LAMINATE_RELOAD_URL", value_name = "URL", hide_env_values = true)]
    reload_url: Option<String>,

    /// Signal this process on a change; short for the medium level's signal action
    #[arg(long, env = "LAMINATE_RELOAD_SIGNAL", value_name = "SIGNAL:PROCESS")]
    reload_signal: Option<String>,

    /// How often each watch is renewed, which bounds how long a silent one goes unnoticed
    #[arg(long, env = "LAMINATE_WATCH_TIMEOUT", value_name = "DURATION", default_value = "60s")]
    watch_timeout: String,

    /// How long to wait after a layer goes, in case it is being replaced
    #[arg(long, env = "LAMINATE_REMOVAL_DELAY", value_name = "DURATION", default_value = "2s")]
    removal_delay: String,

    /// The container's memory limit, if not its cgroup's; files that would not fit in it are refused
    #[arg(long, env = "LAMINATE_MEMORY_LIMIT", value_name = "BYTES")]
    memory_limit: Option<String>,

    #[command(flatten)]
    logging: Logging,
}

/// How a long-running command logs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Args)]
pub struct Logging {
    /// The least severe messages to log
    #[arg(
        long,
        env = "LAMINATE_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info",
        ignore_case = true
    )]
    pub log_level: LogLevel,

    /// Log lines as text or as JSON
    #[arg(
        long,
        env = "LAMINATE_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub log_format: LogFormat,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
    Trace,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Why the flags make no spec.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", flag.map(|flag| format!("--{flag}: ")).unwrap_or_default())]
pub struct BadFlag {
    /// Without its dashes, which is also the name of its pod annotation.
    pub flag: Option<&'static str>,
    pub message: String,
}

impl From<clap::Error> for BadFlag {
    fn from(error: clap::Error) -> Self {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Self { flag: None, message: cause.split_whitespace().collect::<Vec<&str>>().join(" ") }
    }
}

fn bad(flag: &'static str) -> impl Fn(String) -> BadFlag {
    move |message| BadFlag { flag: Some(flag), message }
}

fn ensure(holds: bool, flag: &'static str, message: &str) -> Result<(), BadFlag> {
    holds.then_some(()).ok_or_else(|| bad(flag)(message.to_owned()))
}

/// A variable that a template left empty counts as unset.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|text| !text.trim().is_empty())
}

impl AgentFlags {
    pub fn validate(&self) -> Result<AgentSpec, BadFlag> {
        let layer_dirs =
            text::list(&self.layer_dir.join(",")).map(str::parse).collect::<Result<Vec<LayerDir>, _>>();
        let bytes =
            |text: &str| text.trim().parse().map_err(|_| format!("{text:?} is not a number of bytes"));
        let spec = AgentSpec {
            wants: self.wants()?,
            out: self.out.clone().into(),
            mount_path: given(&self.mount_path).map(Into::into),
            namespace: given(&self.namespace).map(|name| name.trim().to_owned()),
            layer_dirs: layer_dirs.map_err(bad("layer-dir"))?,
            pod_labels: given(&self.pod_labels).map(Into::into),
            pod: self.pod()?,
            state_dir: given(&self.state_dir).map(Into::into),
            once: self.once,
            listen: self.listen.parse().map_err(bad("listen"))?,
            on_change: self.on_change()?,
            sync_timeout: text::duration(&self.sync_timeout).map_err(bad("sync-timeout"))?,
            watch_timeout: text::duration(&self.watch_timeout).map_err(bad("watch-timeout"))?,
            removal_delay: text::duration(&self.removal_delay).map_err(bad("removal-delay"))?,
            memory_limit: given(&self.memory_limit).map(bytes).transpose().map_err(bad("memory-limit"))?,
            logging: self.logging,
        };
        check_together(&spec)?;
        Ok(spec)
    }

    fn wants(&self) -> Result<Wants, BadFlag> {
        let wants = Wants {
            stacks: Wants::stacks(&self.stack.join(",")).map_err(bad("stack"))?,
            secrets: self.secrets.parse().map_err(bad("secrets"))?,
            require: Requirement::list(&self.require.join(",")).map_err(bad("require"))?,
            allow_empty: self.allow_empty,
        };
        for Requirement { kind, name } in &wants.require {
            let readable = *kind != Some(Kind::Secret) || wants.secrets.includes(name);
            ensure(
                readable,
                "require",
                &format!("the Secret {name} can never arrive: --secrets leaves it out"),
            )?;
        }
        Ok(wants)
    }

    fn pod(&self) -> Result<Option<PodIdentity>, BadFlag> {
        let (name, uid) = (given(&self.pod_name).map(str::trim), given(&self.pod_uid).map(str::trim));
        ensure(name.is_some() == uid.is_some(), "pod-name", "give it together with --pod-uid")?;
        ensure(name.is_none_or(contract::is_object_name), "pod-name", "this is not a pod's name")?;
        Ok(name.zip(uid).map(|(name, uid)| PodIdentity { name: name.to_owned(), uid: uid.to_owned() }))
    }

    fn on_change(&self) -> Result<OnChange, BadFlag> {
        let written = given(&self.on_change).map(str::parse::<OnChange>).transpose();
        let mut rules = written.map_err(bad("on-change"))?.unwrap_or_default();
        let signal = |text: &str| match text.split_once(':') {
            Some((name, process)) => Action::signal(name, process),
            None => Err(format!("{text:?} is not SIGNAL:PROCESS, as in HUP:nginx")),
        };
        let shorthands = [
            ("reload-url", given(&self.reload_url).map(|url| url.parse().map(Action::Http))),
            ("reload-signal", given(&self.reload_signal).map(signal)),
        ];
        for (flag, action) in shorthands {
            if let Some(action) = action {
                action.and_then(|action| rules.set_action(Level::Medium, action)).map_err(bad(flag))?;
            }
        }
        Ok(rules)
    }
}

fn check_together(spec: &AgentSpec) -> Result<(), BadFlag> {
    let stacked = !spec.wants.stacks.is_empty();
    let names_objects = !spec.wants.require.is_empty() || matches!(spec.wants.secrets, Secrets::Named(_));
    let knows_pod = spec.pod.is_some() && spec.pod_labels.is_some();
    let apart = |path: &std::path::Path| !path.starts_with(&spec.out) && !spec.out.starts_with(path);
    let namespace = spec.namespace.as_deref();

    ensure(!spec.out.as_os_str().is_empty(), "out", "name a folder")?;
    ensure(stacked || !spec.layer_dirs.is_empty(), "stack", "name at least one stack, or a --layer-dir")?;
    ensure(stacked || !names_objects, "stack", "name the stack that the required layers and Secrets are in")?;
    ensure(namespace.is_none_or(contract::is_namespace_name), "namespace", "name exactly one namespace")?;
    ensure(spec.layer_dirs.iter().all(|dir| apart(&dir.path)), "layer-dir", "it must lie apart from --out")?;
    let repeated = |dir: &LayerDir| spec.layer_dirs.iter().filter(|other| other.path == dir.path).count() > 1;
    ensure(!spec.layer_dirs.iter().any(repeated), "layer-dir", "a folder is named twice")?;
    ensure(spec.watch_timeout >= Duration::from_secs(1), "watch-timeout", "it must be at least 1s")?;
    ensure(!spec.sync_timeout.is_zero(), "sync-timeout", "it must be more than 0")?;
    let acts = spec.on_change.actions().next().is_some();
    ensure(
        !(spec.once && acts),
        "once",
        "an agent that exits sees no change; drop this or the reload action",
    )?;
    ensure(
        !spec.on_change.evicts() || knows_pod,
        "on-change",
        "evict needs --pod-name, --pod-uid and --pod-labels",
    )
}
