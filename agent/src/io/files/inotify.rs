//! Linux's file events, read by the task that waits for them.
//!
//! The `notify` crate reads them on a thread of its own. The agent's own writes wake that thread, which then
//! takes a core from the app just as there is a new file to read.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

const GONE: WatchFlags = WatchFlags::MOVE_SELF.union(WatchFlags::DELETE_SELF);
/// All but opens, reads and closes, which an app causes all the time.
const CHANGES: WatchFlags = GONE
    .union(WatchFlags::CREATE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::DELETE);

pub(super) struct Inotify {
    queue: AsyncFd<OwnedFd>,
    /// By watch descriptor. A folder that is mounted twice has one, and two paths.
    folders: HashMap<i32, Vec<PathBuf>>,
}

impl Inotify {
    pub fn new() -> io::Result<Self> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        #[allow(
            unsafe_code,
            reason = "an `OwnedFd` stays open while it is held, and this one is never replaced"
        )]
        let queue = unsafe { AsyncFd::register_with_interest(queue, Interest::READABLE) }?;
        Ok(Self { queue, folders: HashMap::new() })
    }

    /// Watches whatever is at these paths now, without its sub-folders, and for the going of a folder above one.
    pub fn watch(&mut self, folders: &BTreeSet<&Path>) -> io::Result<()> {
        let before = std::mem::take(&mut self.folders);
        let above: BTreeSet<&Path> = folders.iter().flat_map(|folder| folder.ancestors()).collect();
        // Those come first, since a folder that is both keeps the flags that it got last.
        let above = above.difference(folders).map(|folder| (folder, GONE));
        for (folder, flags) in above.chain(folders.iter().map(|folder| (folder, CHANGES))) {
            match inotify::add_watch(&self.queue, *folder, flags) {
                Ok(id) => self.folders.entry(id).or_default().push(folder.to_path_buf()),
                Err(Errno::NOENT | Errno::NOTDIR) => {}
                // A folder may let us through, and not let us read it.
                Err(Errno::ACCESS) if flags == GONE => {}
                Err(error) => return Err(error.into()),
            }
        }
        for id in before.into_keys().filter(|id| !self.folders.contains_key(id)) {
            // It has gone by itself if its folder has.
            let _ = inotify::remove_watch(&self.queue, id);
        }
        Ok(())
    }

    /// Waits for events, and says whether any was at a path that `matters`, or was lost. Safe to cancel.
    pub async fn read(&self, matters: impl Fn(&Path) -> bool) -> io::Result<bool> {
        let read = |queue: &OwnedFd| {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let (mut events, mut found) = (Reader::new(queue, &mut buffer), false);
            loop {
                let event = events.next()?;
                let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
                let mut folders = self.folders.get(&event.wd()).into_iter().flatten();
                found |= event.events().contains(ReadFlags::QUEUE_OVERFLOW)
                    || folders.any(|folder| {
                        matters(&name.map_or_else(|| folder.clone(), |name| folder.join(name)))
                    });
                if events.is_buffer_empty() {
                    return Ok(found);
                }
            }
        };
        self.queue.async_io(Interest::READABLE, read).await
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::fd::AsRawFd;

    use super::*;

    /// Ends by making a file, and says whether anything before that was news.
    async fn is_news(inotify: &Inotify, folder: &Path, matters: impl Fn(&Path) -> bool) -> bool {
        let (end, ended, mut news) = (folder.join("end"), std::cell::Cell::new(false), false);
        fs::write(&end, "").unwrap();
        while !news && !ended.get() {
            let matters = |path: &Path| {
                ended.set(ended.get() || path == end);
                matters(path)
            };
            news = tokio::time::timeout(std::time::Duration::from_secs(30), inotify.read(matters))
                .await
                .unwrap()
                .unwrap();
        }
        news
    }

    #[tokio::test]
    async fn a_read_is_no_news_and_every_kind_of_change_is() {
        type Act = fn(&Path) -> io::Result<()>;
        let acts: [(Act, bool); 6] = [
            (|file| fs::read(file).map(drop), false),
            (|file| fs::write(file.with_extension("other"), "b"), false),
            (|file| fs::write(file, "b"), true),
            (|file| fs::set_permissions(file, fs::metadata(file)?.permissions()), true),
            (|file| fs::rename(file, file.with_extension("other")), true),
            (|file| fs::remove_file(file), true),
        ];
        for (index, (act, expected)) in acts.into_iter().enumerate() {
            let (root, mut inotify) = (tempfile::tempdir().unwrap(), Inotify::new().unwrap());
            let file = root.path().join("file");
            fs::write(&file, "a").unwrap();
            inotify.watch(&[root.path()].into()).unwrap();
            act(&file).unwrap();
            assert_eq!(is_news(&inotify, root.path(), |path| path == file).await, expected, "{index}");
        }
    }

    #[tokio::test]
    async fn events_that_the_kernel_had_no_room_for_are_news() {
        let (root, mut inotify) = (tempfile::tempdir().unwrap(), Inotify::new().unwrap());
        let room = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        // Two files, since the kernel folds an event into an equal one before it.
        let files = ["a", "b"].map(|name| fs::File::create(root.path().join(name)).unwrap());
        inotify.watch(&[root.path()].into()).unwrap();
        files.iter().cycle().take(room.trim().parse().unwrap()).for_each(|file| file.set_len(1).unwrap());
        assert!(is_news(&inotify, root.path(), |_| false).await);
    }

    #[tokio::test]
    async fn a_folder_that_is_no_longer_wanted_or_was_replaced_holds_no_watch() {
        let (root, mut inotify) = (tempfile::tempdir().unwrap(), Inotify::new().unwrap());
        let [kept, dropped, moved] = ["kept", "dropped", "moved"].map(|name| root.path().join(name));
        [&kept, &dropped].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        inotify.watch(&[&*kept, &*dropped, &*moved].into()).unwrap();
        fs::rename(&kept, &moved).and_then(|()| fs::create_dir(&kept)).unwrap();
        inotify.watch(&[&*kept].into()).unwrap();
        let watches = fs::read_to_string(format!("/proc/self/fdinfo/{}", inotify.queue.as_raw_fd())).unwrap();
        assert_eq!(watches.matches("inotify wd:").count(), kept.ancestors().count(), "{watches}");
    }
}
