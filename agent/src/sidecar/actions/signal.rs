//! Tells the app by a signal, through the pod's shared process namespace.

use std::fs;

use laminate_model::{Problem, Reason};
use laminate_sidecar::impact::Signal;
use rustix::process::{self, Pid};

use super::Outcome;
use crate::sidecar::process::is_of_checker;

/// The kernel keeps this many bytes of a process's name.
const COMM_LENGTH: usize = 15;

struct Process {
    pid: Pid,
    parent: Option<Pid>,
    /// The signals that it catches, or blocks in order to wait for them; bit 0 is signal 1.
    handled: u64,
}

/// Signals each process of that name whose parent has another, so nginx's master and not its workers,
/// nor a checker's `nginx -t`.
pub fn send(signal: Signal, name: &str) -> Outcome {
    let problem = |cause: &str, remedy: &str| {
        Problem::error(
            Reason::ActionFailed,
            format!("cannot send {signal} to {name:?}: {cause}"),
            format!("{remedy}; this is retried"),
        )
    };
    let named: Vec<Process> = find(name);
    let is_first = |process: &&Process| !named.iter().any(|other| Some(other.pid) == process.parent);
    let targets: Vec<&Process> =
        named.iter().filter(is_first).filter(|process| !is_of_checker(process.pid)).collect();
    if targets.is_empty() {
        let remedy = "check the name against /proc/PID/comm, and that the pod has shareProcessNamespace";
        return Err(Box::new(problem("no process has that name", remedy)));
    }

    let (number, asks_for_reload) = match signal {
        Signal::Hup => (process::Signal::HUP, true),
        Signal::Usr1 => (process::Signal::USR1, true),
        Signal::Usr2 => (process::Signal::USR2, true),
        Signal::Winch => (process::Signal::WINCH, true),
        Signal::Int => (process::Signal::INT, false),
        Signal::Quit => (process::Signal::QUIT, false),
        Signal::Term => (process::Signal::TERM, false),
    };
    // An app that is still starting has no handler yet, and would die of the signal.
    if asks_for_reload && targets.iter().any(|target| target.handled & (1 << (number.as_raw() - 1)) == 0) {
        return Err(Box::new(problem(
            "it has no handler for that signal",
            "check which signal reloads the app",
        )));
    }
    targets
        .iter()
        .try_for_each(|target| process::kill_process(target.pid, number))
        .map_err(|error| Box::new(problem(&error.to_string(), "run the agent with the app's runAsUser")))
}

fn find(name: &str) -> Vec<Process> {
    let comm = name.as_bytes().get(..COMM_LENGTH).unwrap_or(name.as_bytes());
    let read = |entry: fs::DirEntry| {
        let pid = parse_pid(entry.file_name().to_str()?).filter(|pid| *pid != process::getpid())?;
        fs::read(entry.path().join("comm")).ok().filter(|found| found.strip_suffix(b"\n") == Some(comm))?;
        let status = String::from_utf8_lossy(&fs::read(entry.path().join("status")).ok()?).into_owned();
        let field = |label: &str| status.lines().find_map(|line| line.strip_prefix(label)).map(str::trim);
        let mask = |label: &str| u64::from_str_radix(field(label)?, 16).ok();
        field("State:").filter(|state| !state.starts_with('Z'))?;
        Some(Process {
            pid,
            parent: parse_pid(field("PPid:")?),
            handled: mask("SigCgt:")? | mask("SigBlk:")?,
        })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse::<i32>().ok().filter(|pid| *pid > 0).and_then(Pid::from_raw)
}
