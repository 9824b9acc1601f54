//! One run of an app's checker.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use laminate_sidecar::check::Verdict;
use rustix::process::{Pid, Signal, kill_process_group};

use super::files::at;

/// Blocks until `words` have ended, or `is_wanted` says no. Whatever is left of their process group is then killed.
///
/// `set_up` says where they run, and where their output goes.
pub fn check(
    words: &[String],
    timeout: Duration,
    is_wanted: &dyn Fn() -> bool,
    set_up: impl FnOnce(&mut Command),
) -> Verdict {
    let Some((program, arguments)) = words.split_first() else {
        return Verdict::CannotRun("there is no command".to_owned());
    };
    let mut command = Command::new(program);
    set_up(command.args(arguments).stdin(Stdio::null()).process_group(0));
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return Verdict::CannotRun(format!("{program}: {error}")),
    };
    let start = Instant::now();
    let verdict = loop {
        match child.try_wait().map(|status| status.map(|status| (status.code(), status.signal()))) {
            Ok(Some((Some(0), _))) => break Verdict::Accepted,
            Ok(Some((Some(code), _))) => break Verdict::Rejected(code),
            Ok(Some((None, signal))) => break Verdict::Signalled(signal.unwrap_or_default()),
            Ok(None) if start.elapsed() >= timeout => break Verdict::TimedOut,
            Ok(None) if !is_wanted() => break Verdict::CannotRun("it was stopped".to_owned()),
            Ok(None) => std::thread::sleep(
                (start.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(50)),
            ),
            Err(error) => break Verdict::CannotRun(error.to_string()),
        }
    };
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let _ = child.kill().and_then(|()| child.wait());
    verdict
}

/// `words` with their program's path made absolute, since a checker outside a pod runs in the candidate's folder.
/// A relative path would otherwise name a file of a layer.
pub fn anchored(words: &[String]) -> Vec<String> {
    let mut words = words.to_vec();
    if let Some(program) = words.first_mut().filter(|program| program.contains('/')) {
        std::path::absolute(&*program)
            .into_iter()
            .for_each(|path| *program = path.to_string_lossy().into_owned());
    }
    words
}

/// A folder that only this user can enter, and that goes when this is dropped.
#[derive(Debug)]
pub struct PrivateFolder(PathBuf);

impl PrivateFolder {
    pub fn new() -> io::Result<Self> {
        let path = std::env::temp_dir().join(format!("laminate-check-{:016x}", fastrand::u64(..)));
        std::fs::DirBuilder::new().mode(0o700).create(&path).map_err(at(&path))?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
