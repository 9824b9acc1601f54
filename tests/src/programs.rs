//! Finds the built binary and the tools, and runs a command to its end.

use std::env;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::Process;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is inside the workspace")
}

/// The `laminate` under test: the one that `LAMINATE_TEST_BINARY` names, or else one built now.
pub fn binary() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("LAMINATE_TEST_BINARY") {
        Some(path) => path.into(),
        None => Command::new(repository().join("tests/scripts/build")).run().success().stdout.trim().into(),
    });
    &PATH
}

/// The binary as a command, cut off from the developer's own cluster and settings.
pub fn laminate() -> Command {
    let mut command = tool(binary());
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("LAMINATE_") || ["NO_COLOR", "RUST_LOG"].contains(&&*text) {
            command.env_remove(name);
        }
    }
    command
}

/// A program from the `PATH` or one that `tests/run` has installed. It knows of no cluster.
pub fn tool(program: impl AsRef<OsStr>) -> Command {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let script = r#"source "$PWD/tests/scripts/common.sh" && printf %s "$PATH""#;
        Command::new("bash").args(["-c", script]).current_dir(repository()).run().success().stdout
    });
    let mut command = Command::new(program);
    command.env("PATH", &*PATH).env("KUBECONFIG", "/nonexistent/kubeconfig");
    for name in [
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "NO_PROXY",
        "http_proxy",
        "https_proxy",
        "no_proxy",
        "KUBERNETES_SERVICE_HOST",
    ] {
        command.env_remove(name);
    }
    command
}

/// Says that the current test cannot run, and why. In CI that is a failure.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(!env::var("CI").is_ok_and(|value| value == "true"), "this test must run in CI: {reason}");
    let line = format!("SKIPPED {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    // Not `eprintln!`, which the test runner hides when a test passes.
    std::io::stderr().write_all(line.as_bytes()).expect("stderr is open");
}

/// What a command left behind.
#[derive(Debug, Clone)]
pub struct Output {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, wanted: i32) -> Self {
        let Self { command, code, stdout, stderr } = &self;
        assert!(*code == Some(wanted), "{command} ended with {code:?}, not {wanted}\n{stdout}\n{stderr}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}

/// Ways to run any [`Command`].
pub trait Run {
    /// Runs it to its end.
    fn run(&mut self) -> Output;
    /// Runs it to its end with this on its standard input.
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Output;
    /// Leaves it running.
    fn start(&mut self) -> Process;
}

impl Run for Command {
    fn run(&mut self) -> Output {
        finish(self.stdin(Stdio::null()))
    }

    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Output {
        let mut file = tempfile::tempfile().expect("a temporary file");
        file.write_all(input.as_ref()).and_then(|()| file.rewind()).expect("room for the input");
        finish(self.stdin(file))
    }

    fn start(&mut self) -> Process {
        Process::spawn(self)
    }
}

pub(crate) fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    format!("`{}`", words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" "))
}

fn finish(command: &mut Command) -> Output {
    let name = describe(command);
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {name}: {error}"));
    Output {
        command: name,
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}
