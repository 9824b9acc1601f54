//! Says when files or folders may have changed.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::{Notify, watch};

use super::trace::Trace;
use crate::io::sleep_until;

/// An editor saves in several steps. Wait for this much quiet, but no longer than `LONGEST_WAIT` in all.
const SETTLE: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_secs(1);

/// Follows paths through link swaps, replacement and absence. A folder is followed with all that is in it.
///
/// On Linux it takes one inotify instance, of which a node has few for each user; with none to be had, it polls.
pub struct Follower {
    paths: Vec<PathBuf>,
    /// The watcher's thread reads it, to pass over events that do not matter.
    trace: watch::Sender<Trace>,
    events: Arc<Notify>,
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
        let (trace, current) = watch::channel(Trace::default());
        let events = Arc::new(Notify::new());
        let sender = Arc::clone(&events);
        let on_event = move |event: notify::Result<Event>| {
            let matters = |event: Event| {
                event.need_rescan() || event.paths.iter().any(|path| current.borrow().concerns(path))
            };
            if event.map_or(true, matters) {
                sender.notify_one();
            }
        };
        // The default mask also reports every open, and so each of the app's reads.
        let watcher =
            RecommendedWatcher::new(on_event, Config::default().with_event_kinds(EventKindMask::CORE));
        let watcher = watcher.inspect_err(warn_of_polling).ok();
        let mut follower =
            Self { paths, trace, events, watcher, watched: Vec::new(), fingerprint: 0, due: None };
        follower.arm();
        follower
    }

    /// Follows these paths instead. A change is reported soon after, to cover the time in between.
    pub fn follow(&mut self, paths: Vec<PathBuf>) {
        self.paths = paths;
        self.fingerprint = 0;
        self.look_soon();
    }

    /// Waits until something may have changed. Safe to cancel.
    pub async fn changed(&mut self) {
        loop {
            tokio::select! {
                () = self.events.notified() => self.look_soon(),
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

    fn look_soon(&mut self) {
        let now = Instant::now();
        let latest = self.due.map_or(now + LONGEST_WAIT, |(_, latest)| latest);
        self.due = Some((latest.min(now + SETTLE), latest));
    }

    /// Watches afresh, since a folder of the same name may be another folder by now.
    fn arm(&mut self) {
        self.trace.send_replace(Trace::of(&self.paths));
        self.due = None;
        if let Err(error) = self.watch() {
            warn_of_polling(&error);
            self.watcher = None;
        }
        if self.watcher.is_none() {
            let next_poll = Instant::now() + POLL;
            (self.fingerprint, self.due) = (self.trace.borrow().fingerprint(), Some((next_poll, next_poll)));
        } else if Trace::of(&self.paths) != *self.trace.borrow() {
            // The links moved while nothing watched them.
            self.look_soon();
        }
    }

    /// Watches the trace's folders, and those above them, any of which may be replaced.
    fn watch(&mut self) -> notify::Result<()> {
        let Some(watcher) = &mut self.watcher else { return Ok(()) };
        // A folder that has gone has taken its watch with it.
        self.watched.drain(..).for_each(|folder| drop(watcher.unwatch(&folder)));
        let trace = self.trace.borrow();
        let needed = trace.watched();
        for folder in needed.iter().flat_map(|folder| folder.ancestors()).collect::<BTreeSet<&Path>>() {
            match watcher.watch(folder, RecursiveMode::NonRecursive) {
                Ok(()) => self.watched.push(folder.to_owned()),
                // A folder above may let us through, and not let us read it.
                Err(_) if !needed.contains(folder) || !folder.is_dir() => {}
                Err(error) if matches!(error.kind, notify::ErrorKind::PathNotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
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

    #[tokio::test]
    async fn every_kind_of_change_is_seen_and_no_watch_outlasts_its_folder() {
        type Act = fn(&Path) -> std::io::Result<()>;
        let acts: [Act; 4] = [
            |file| fs::write(file, "b"),
            |file| fs::set_permissions(file, fs::metadata(file)?.permissions()),
            |file| fs::rename(file, file.with_extension("other")),
            |file| fs::remove_dir_all(file.parent().unwrap()),
        ];
        for act in acts {
            let root = tempfile::tempdir().unwrap();
            let file = root.path().canonicalize().unwrap().join("folder/file");
            fs::create_dir(file.parent().unwrap()).and_then(|()| fs::write(&file, "a")).unwrap();
            let mut follower = Follower::new(vec![file.clone()]);
            act(&file).unwrap();
            tokio::time::timeout(Duration::from_secs(30), follower.changed()).await.unwrap();
            let watches = follower.watcher.unwrap().watched_paths().unwrap().len();
            assert_eq!(watches, file.ancestors().filter(|path| path.is_dir()).count());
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
