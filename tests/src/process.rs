//! A running child, usually `laminate`: its log, its port, its memory and its end.

use std::fs;
use std::net::SocketAddr;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::http::{Client, Response};
use crate::programs::describe;
use crate::{eventually, lock};

/// Killed on drop. If the test is failing by then, its log is shown.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: NamedTempFile,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        let name = describe(command);
        let log = NamedTempFile::new().expect("a log file");
        let sink = || log.as_file().try_clone().expect("a file descriptor");
        let child = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, child: Mutex::new(child), log }
    }

    pub fn pid(&self) -> u32 {
        lock(&self.child).id()
    }

    /// All that it has written to stdout and stderr.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// Waits for a line that contains `text`, and returns it.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        let line = eventually(&format!("{text:?} in the log of {}", self.name), || {
            let ended = !self.is_running();
            let logs = self.logs();
            let line = logs.split_inclusive('\n').find(|line| line.contains(text) && line.ends_with('\n'));
            (line.is_some() || ended).then(|| line.map(|line| line.trim_end().to_owned()))
        });
        line.unwrap_or_else(|| panic!("{} ended without logging {text:?}", self.name))
    }

    /// Where it listens, by its first `listening` line. Start it with `--listen 127.0.0.1:0`.
    #[track_caller]
    pub fn address(&self) -> SocketAddr {
        let line = self.wait_for_log("listening");
        ["address=", "\"address\":"]
            .iter()
            .find_map(|key| {
                line.split_once(key)?.1.trim_start_matches('"').split(['"', ' ']).next()?.parse().ok()
            })
            .unwrap_or_else(|| panic!("no address in {line:?}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        let response = Client::plain(self.address()).get(path);
        response.unwrap_or_else(|error| panic!("GET {path} from {}: {error}", self.name))
    }

    /// Waits until `/readyz` answers 200.
    #[track_caller]
    pub fn wait_until_ready(&self) {
        eventually(&format!("{} to be ready", self.name), || match self.get("/readyz") {
            response if response.status == 200 => Ok(()),
            response => Err(response.text()),
        });
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        assert!(self.is_running(), "{} has already ended", self.name);
        kill_process(Pid::from_child(&lock(&self.child)), signal).expect("a child can be signalled");
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    /// Waits for its end and returns the exit code, or `None` if a signal ended it.
    #[track_caller]
    pub fn wait(&self) -> Option<i32> {
        eventually(&format!("{} to end", self.name), || self.status()).code()
    }

    /// Sends SIGTERM, then waits.
    #[track_caller]
    pub fn terminate(&self) -> Option<i32> {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Sends SIGKILL, then waits.
    pub fn kill(&self) {
        let mut child = lock(&self.child);
        // Either fails only if it has already ended.
        let _ = child.kill();
        let _ = child.wait();
    }

    pub fn resident_kib(&self) -> u64 {
        self.memory_kib("VmRSS")
    }

    /// A line of `/proc/PID/status`, such as `RssAnon` (private) or `VmHWM` (peak).
    pub fn memory_kib(&self, field: &str) -> u64 {
        self.proc("status")
            .lines()
            .find_map(|line| {
                line.strip_prefix(field)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok()
            })
            .unwrap_or_else(|| panic!("{} has no {field}", self.name))
    }

    /// The CPU time that it has used, in clock ticks of 10 ms.
    pub fn cpu_ticks(&self) -> u64 {
        let stat = self.proc("stat");
        let (_, after_name) = stat.rsplit_once(')').expect("a process name in brackets");
        after_name.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<u64>().expect("ticks")).sum()
    }

    fn proc(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.pid())).expect("a running process, on Linux")
    }

    fn status(&self) -> Option<ExitStatus> {
        lock(&self.child).try_wait().expect("a child can be waited for")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.status().map_or("still running".to_owned(), |status| status.to_string());
            eprintln!("--- {} ({state})\n{}", self.name, last_lines(&self.logs(), 150));
        }
        self.kill();
    }
}

pub(crate) fn last_lines(text: &str, count: usize) -> &str {
    text.rmatch_indices('\n').nth(count).map_or(text, |(at, _)| &text[at + 1..])
}
