//! The agent's process: who it is, and what others may see of it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use laminate_sidecar::access::{Folder, Writer};
use rustix::process::Pid;

/// An app with the agent's uid in a shared process namespace could otherwise read its token through `/proc/PID/root`.
pub fn hide_from_neighbours() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
    {
        tracing::warn!("cannot hide this process from others of its uid: {error}");
    }
}

/// Who the files will belong to.
pub fn writer() -> Writer {
    let own_group = rustix::process::getegid();
    let shares_group =
        rustix::process::getgroups().is_ok_and(|groups| groups.iter().any(|group| *group != own_group));
    Writer { uid: rustix::process::geteuid().as_raw(), shares_group }
}

pub fn folder(path: &Path) -> Option<Folder> {
    let metadata = fs::metadata(path).ok()?;
    let is_off =
        || fs::read("/proc/sys/fs/protected_symlinks").is_ok_and(|setting| setting.starts_with(b"0"));
    let protects_links = cfg!(target_os = "linux") && !is_off();
    Some(Folder { owner: metadata.uid(), mode: metadata.mode(), protects_links })
}

/// Has whatever a checker leaves running become this process's child, even in a shared process namespace.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

pub fn children() -> Vec<Pid> {
    let pid = |entry: fs::DirEntry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
    let all = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(pid);
    all.filter(|pid| {
        name_and_parent(*pid).is_some_and(|(_, parent)| parent == Some(rustix::process::getpid()))
    })
    .collect()
}

/// Whether a process of ours has started `pid`, as it does an app's checker.
pub fn is_of_checker(pid: Pid) -> bool {
    let this_process = name_and_parent(rustix::process::getpid()).map(|(name, _)| name);
    let ancestors = std::iter::successors(name_and_parent(pid), |(_, parent)| name_and_parent((*parent)?));
    ancestors.skip(1).take(1_000).any(|(name, _)| name == "laminate" || Some(name) == this_process)
}

fn name_and_parent(pid: Pid) -> Option<(String, Option<Pid>)> {
    let status = fs::read(format!("/proc/{}/status", pid.as_raw_nonzero())).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |label: &str| status.lines().find_map(|line| line.strip_prefix(label)).map(str::trim);
    Some((field("Name:")?.to_owned(), Pid::from_raw(field("PPid:")?.parse().ok()?)))
}
