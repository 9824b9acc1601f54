//! Says when files or folders may have changed.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::{Config, ErrorKind, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::{Notify, watch};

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
    trace: watch::Sender<Trace>,
    stirred: Arc<Notify>,
    /// `None` while polling.
    watcher: Option<RecommendedWatcher>,
    watched: Vec<PathBuf>,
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
        let (trace, concerns) = watch::channel(Trace::default());
        let stirred = Arc::new(Notify::new());
        let stir = Arc::clone(&stirred);
        let on_event = move |event: notify::Result<Event>| {
            let matters = |event: Event| {
                event.need_rescan() || event.paths.iter().any(|path| concerns.borrow().concerns(path))
            };
            if event.map_or(true, matters) {
                stir.notify_one();
            }
        };
        // The default mask also reports every open, and so each of the app's reads.
        let watcher =
            RecommendedWatcher::new(on_event, Config::default().with_event_kinds(EventKindMask::CORE));
        let watcher = watcher.inspect_err(warn_of_polling).ok();
        let mut follower =
            Self { paths, trace, stirred, watcher, watched: Vec::new(), fingerprint: 0, due: None };
        follower.arm();
        follower
    }

    /// Follows these paths instead. A change is reported soon after, to cover the time in between.
    pub fn follow(&mut self, paths: Vec<PathBuf>) {
        self.paths = paths;
        self.fingerprint = 0;
        self.stirred.notify_one();
    }

    /// Waits until something may have changed. Safe to cancel.
    pub async fn changed(&mut self) {
        loop {
            tokio::select! {
                () = self.stirred.notified() => {
                    let now = Instant::now();
                    let latest = self.due.map_or(now + LONGEST_WAIT, |(_, latest)| latest);
                    self.due = Some((latest.min(now + SETTLE), latest));
                }
                () = sleep_until(self.due.map(|(next, _)| next)) => {
                    let before = self.fingerprint;
                    self.arm();
                    if self.watcher.is_some() || self.fingerprint != before {
                        return;
                    }
                }
            }
        }
    }

    /// Watches afresh, since a folder of the same name may be another folder by now.
    fn arm(&mut self) {
        self.trace.send_replace(Trace::of(&self.paths));
        let wanted: Vec<PathBuf> = self.trace.borrow().watched().into_iter().map(PathBuf::from).collect();
        let before = std::mem::replace(&mut self.watched, wanted);
        if let Some(watcher) = &mut self.watcher {
            before.iter().for_each(|folder| drop(watcher.unwatch(folder)));
            let results =
                self.watched.iter().map(|folder| watcher.watch(folder, RecursiveMode::NonRecursive));
            let mut errors = results.filter_map(Result::err);
            if let Some(error) = errors.find(|error| !matches!(error.kind, ErrorKind::PathNotFound)) {
                warn_of_polling(&error);
                self.watcher = None;
            }
        }
        if self.watcher.is_none() {
            self.fingerprint = self.trace.borrow().fingerprint();
        } else if Trace::of(&self.paths) != *self.trace.borrow() {
            // The links moved while nothing watched them.
            self.stirred.notify_one();
        }
        let next_poll = Instant::now() + POLL;
        self.due = self.watcher.is_none().then_some((next_poll, next_poll));
    }
}

fn warn_of_polling(error: &notify::Error) {
    tracing::warn!("cannot get file events ({error}); polling every second instead");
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
                follower.watcher = None;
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
}
