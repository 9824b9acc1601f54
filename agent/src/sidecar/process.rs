//! The agent's own process: who it is, and what others may see of it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use laminate_shared::sidecar::access::{Folder, Writer};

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
