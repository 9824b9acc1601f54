//! The flags for logging, which every long-running command has.

use clap::{Args, ValueEnum};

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
