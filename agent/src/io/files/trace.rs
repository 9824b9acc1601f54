//! Works out where on disk a change to some paths could come from.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::folder::MOST_ENTRIES;

/// All paths here are absolute, and have no link above their last part.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Trace {
    /// Each link on the way, and where the way ends, whether or not anything is there.
    entries: BTreeSet<PathBuf>,
    /// Folders in which every entry counts, new ones too.
    folders: BTreeSet<PathBuf>,
}

impl Trace {
    pub fn of(paths: &[PathBuf]) -> Self {
        let mut trace = Self::default();
        let absolute = paths.iter().filter_map(|path| std::path::absolute(path).ok());
        let mut pending: Vec<(PathBuf, PathBuf)> = absolute.map(|path| (PathBuf::new(), path)).collect();
        while let Some((from, path)) = pending.pop().filter(|_| trace.entries.len() < MOST_ENTRIES) {
            let end = trace.resolve(from, path);
            if let Ok(children) = fs::read_dir(&end)
                && trace.folders.insert(end.clone())
            {
                pending.extend(children.flatten().map(|child| (end.clone(), child.file_name().into())));
            }
        }
        trace
    }

    /// Follows `path` from the folder `reached` as the kernel would, noting the links.
    fn resolve(&mut self, mut reached: PathBuf, mut path: PathBuf) -> PathBuf {
        const MOST_LINKS: usize = 40;
        'links: for _ in 0..MOST_LINKS {
            let mut parts = path.components();
            while let Some(part) = parts.next() {
                if part == Component::ParentDir {
                    reached.pop();
                    continue;
                }
                reached.push(part);
                match fs::read_link(&reached) {
                    Ok(target) => {
                        self.entries.insert(reached.clone());
                        reached.pop();
                        path = target.join(parts.as_path());
                        continue 'links;
                    }
                    Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => {}
                    Err(_) => break,
                }
            }
            break;
        }
        self.entries.insert(reached.clone());
        reached
    }

    /// The folders to watch, each without its sub-folders.
    pub fn watched(&self) -> BTreeSet<&Path> {
        let parents = self.entries.iter().filter_map(|entry| entry.parent());
        parents.chain(self.folders.iter().map(PathBuf::as_path)).collect()
    }

    /// Whether an event at `path` matters: it is an entry, or above one, or in one of the folders.
    pub fn concerns(&self, path: &Path) -> bool {
        let next = self.entries.range(path.to_owned()..).next();
        next.is_some_and(|entry| entry.starts_with(path))
            || path.parent().is_some_and(|at| self.folders.contains(at))
    }

    /// Differs once any entry has been written, replaced or removed.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for entry in &self.entries {
            let stat = fs::symlink_metadata(entry).ok();
            (entry, stat.map(|stat| (stat.ino(), stat.len(), stat.ctime(), stat.ctime_nsec())))
                .hash(&mut hasher);
        }
        hasher.finish()
    }
}
