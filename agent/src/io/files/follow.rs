//! Says when files or folders may have changed.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::inotify::Inotify;
use super::trace::Trace;
use crate::io::sleep_until;

/// An editor saves in several steps. Wait for this much quiet, but no longer than `LONGEST_WAIT` in all.
const SETTLE: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_secs(1);

/// Follows paths through link swaps, replacement and absence. A folder is followed with all that is in it.
///
/// It takes one inotify instance, of which a node has few for each user; with none to be had, it polls.
pub struct Follower {
    paths: Vec<PathBuf>,
    trace: Trace,
    /// `None` while polling.
    inotify: Option<Inotify>,
    fingerprint: u64,
    /// When to look next, and when at the latest.
    due: Option<(Instant, Instant)>,
}

impl fmt::Debug for Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.paths.fmt(f)
    }
}

impl Follower {
    /// Make it before the first read of `paths`, so that no change falls in between.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let inotify = Inotify::new().inspect_err(warn_of_polling).ok();
        let mut follower = Self { paths, trace: Trace::default(), inotify, fingerprint: 0, due: None };
        follower.arm();
        follower
    }

    /// Follows these paths instead. A change is reported soon after, to cover the time in between.
    pub fn follow(&mut self, paths: Vec<PathBuf>) {
        self.paths = paths;
        self.fingerprint = 0;
        self.stir();
    }

    /// Waits until something may have changed. Safe to cancel.
    pub async fn changed(&mut self) {
        loop {
            tokio::select! {
                heard = self.hear() => match heard {
                    Ok(false) => {}
                    Ok(true) => self.stir(),
                    Err(error) => self.poll_instead(&error),
                },
                () = sleep_until(self.due.map(|(next, _)| next)) => {
                    let before = self.fingerprint;
                    self.arm();
                    if self.inotify.is_some() || self.fingerprint != before {
                        return;
                    }
                }
            }
        }
    }

    async fn hear(&self) -> io::Result<bool> {
        let Some(inotify) = &self.inotify else { return std::future::pending().await };
        inotify.read(|path| self.trace.concerns(path)).await
    }

    fn stir(&mut self) {
        let now = Instant::now();
        let latest = self.due.map_or(now + LONGEST_WAIT, |(_, latest)| latest);
        self.due = Some((latest.min(now + SETTLE), latest));
    }

    fn poll_instead(&mut self, error: &io::Error) {
        warn_of_polling(error);
        self.inotify = None;
        self.stir();
    }

    /// Watches afresh, since a folder of the same name may be another folder by now.
    fn arm(&mut self) {
        (self.trace, self.due) = (Trace::of(&self.paths), None);
        if let Some(Err(error)) = self.inotify.as_mut().map(|inotify| inotify.watch(&self.trace.watched())) {
            self.poll_instead(&error);
        }
        if self.inotify.is_none() {
            let next_poll = Instant::now() + POLL;
            (self.fingerprint, self.due) = (self.trace.fingerprint(), Some((next_poll, next_poll)));
        } else if Trace::of(&self.paths) != self.trace {
            // The links moved while nothing watched them.
            self.stir();
        }
    }
}

fn warn_of_polling(error: &io::Error) {
    if error.kind() != io::ErrorKind::Unsupported {
        tracing::warn!("cannot get file events from inotify ({error}); polling every second instead");
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    async fn sees(follower: &mut Follower, path: &std::path::Path, text: &str) {
        let seen = async {
            follower.changed().await;
            while fs::read_to_string(path).ok().as_deref() != Some(text) {
                follower.changed().await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), seen).await.expect(text);
    }

    #[tokio::test]
    async fn a_file_is_followed_through_absence_swaps_and_edits_with_events_and_without() {
        for polling in [false, true] {
            let root = tempfile::tempdir().unwrap();
            let (volume, file) = (root.path().join("volume"), root.path().join("volume/labels"));
            let mut follower = Follower::new(vec![file.clone()]);
            if polling {
                follower.inotify = None;
                follower.arm();
            }
            for version in ["..1", "..2"] {
                fs::create_dir_all(volume.join(version)).unwrap();
                fs::write(volume.join(version).join("labels"), version).unwrap();
                symlink(version, volume.join("..new")).unwrap();
                fs::rename(volume.join("..new"), volume.join("..data")).unwrap();
                let _ = symlink("..data/labels", &file);
                sees(&mut follower, &file, version).await;
            }
            fs::write(&file, "edited").unwrap();
            sees(&mut follower, &file, "edited").await;
        }
    }

    #[tokio::test]
    async fn a_file_is_followed_when_a_folder_far_above_it_is_replaced() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        for top in ["top", "new"] {
            fs::create_dir_all(at(top).join("a/b")).unwrap();
            fs::write(at(top).join("a/b/file"), top).unwrap();
        }
        let mut follower = Follower::new(vec![at("top/a/b/file")]);
        fs::rename(at("top"), at("old")).and_then(|()| fs::rename(at("new"), at("top"))).unwrap();
        sees(&mut follower, &at("top/a/b/file"), "new").await;
    }
}
