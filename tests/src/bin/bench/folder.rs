//! Sees files change, without polling.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use events::Events;

/// Any number of folders, on one inotify instance.
pub struct Folders {
    events: Events,
    paths: HashMap<i32, PathBuf>,
}

impl Folders {
    pub fn follow<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Self {
        let events = Events::new();
        let paths = folders.into_iter().map(|folder| (events.add(folder), folder.to_owned())).collect();
        Self { events, paths }
    }

    /// When each folder came to pass `test`, earliest first.
    ///
    /// The clock is read after the test, so a change is never dated before it could be read.
    pub fn until(&self, test: impl Fn(&Path) -> bool) -> Vec<Instant> {
        let (mut pending, mut times) = (self.paths.clone(), Vec::new());
        while !pending.is_empty() {
            for id in self.events.wait() {
                if pending.get(&id).is_some_and(|folder| test(folder)) {
                    times.push(Instant::now());
                    pending.remove(&id);
                }
            }
        }
        times
    }

    pub fn until_file_has(&self, file: &str, mark: &str) -> Vec<Instant> {
        self.until(|folder| fs::read_to_string(folder.join(file)).is_ok_and(|text| text.contains(mark)))
    }
}

#[cfg(target_os = "linux")]
mod events {
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::Path;

    use rustix::fs::inotify::{CreateFlags, Reader, WatchFlags, add_watch, init};

    pub struct Events(OwnedFd);

    impl Events {
        pub fn new() -> Self {
            Self(init(CreateFlags::CLOEXEC).expect("an inotify instance"))
        }

        /// A writer ends either by renaming something into the folder, or by closing a file in it.
        pub fn add(&self, folder: &Path) -> i32 {
            add_watch(&self.0, folder, WatchFlags::MOVED_TO | WatchFlags::CLOSE_WRITE).expect("a folder")
        }

        /// Blocks until some folders have changed.
        pub fn wait(&self) -> Vec<i32> {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let (mut reader, mut ids) = (Reader::new(&self.0, &mut buffer), Vec::new());
            while ids.is_empty() || !reader.is_buffer_empty() {
                ids.push(reader.next().expect("an inotify event").wd());
            }
            ids.dedup();
            ids
        }
    }
}

/// Lets the workspace build elsewhere. `tests/bench` does not run there.
#[cfg(not(target_os = "linux"))]
mod events {
    pub enum Events {}

    impl Events {
        pub fn new() -> Self {
            panic!("the benchmark needs Linux")
        }

        pub fn add(&self, _: &std::path::Path) -> i32 {
            match *self {}
        }

        pub fn wait(&self) -> Vec<i32> {
            match *self {}
        }
    }
}
