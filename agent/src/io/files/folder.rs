//! Reads all files of a folder, within the limits.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use laminate_model::{Content, limit};

use super::{DATA_LINK, at};

/// Files and folders. Links can make a small tree endless.
pub(super) const MOST_ENTRIES: usize = 100_000;

/// The files of a mounted volume or plain folder, by relative path. A volume's are all of one version.
pub fn read_folder(folder: &Path) -> io::Result<BTreeMap<String, Content>> {
    let version = || fs::read_link(folder.join(DATA_LINK)).ok();
    loop {
        let before = version();
        let files =
            read_all(&before.as_ref().map_or_else(|| folder.to_owned(), |target| folder.join(target)));
        // kubelet deletes the old version after the swap, so what was read across one may be a part.
        if version() == before {
            return files;
        }
    }
}

fn read_all(folder: &Path) -> io::Result<BTreeMap<String, Content>> {
    let files = walk(folder)?;
    if files.values().map(Metadata::len).fold(0, u64::saturating_add) > limit::GENERATION_BYTES as u64 {
        return Err(at(folder)(past_limit(limit::GENERATION_BYTES)));
    }
    let read = |name: String| Ok((name.clone(), read_capped(&folder.join(name), limit::FILE_BYTES)?.into()));
    files.into_keys().map(read).collect()
}

/// The regular files under `root`, through links, by relative path. Names that begin with `..` are bookkeeping.
pub fn walk(root: &Path) -> io::Result<BTreeMap<String, Metadata>> {
    let identity = |metadata: &Metadata| (metadata.dev(), metadata.ino());
    let (mut files, mut entries) = (BTreeMap::new(), 0);
    let mut folders = vec![(String::new(), vec![identity(&fs::metadata(root).map_err(at(root))?)])];
    while let Some((prefix, ancestors)) = folders.pop() {
        let folder: PathBuf = root.join(&prefix);
        for entry in fs::read_dir(&folder).map_err(at(&folder))? {
            let entry = entry.map_err(at(&folder))?;
            let path = entry.path();
            let refuse = |cause: String| at(&path)(io::Error::other(cause));
            let name =
                entry.file_name().into_string().map_err(|_| refuse("the name is not UTF-8".to_owned()))?;
            if name.starts_with("..") || name == "lost+found" {
                continue;
            }
            entries += 1;
            let metadata = fs::metadata(&path).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound if path.is_symlink() => refuse("the link leads nowhere".to_owned()),
                _ => at(&path)(error),
            })?;
            if entries > MOST_ENTRIES {
                return Err(refuse(format!("the folder is past the limit of {MOST_ENTRIES} entries")));
            } else if ancestors.contains(&identity(&metadata)) {
                return Err(refuse("the link leads back to a folder above it".to_owned()));
            } else if metadata.is_dir() {
                folders.push((format!("{prefix}{name}/"), [&ancestors[..], &[identity(&metadata)]].concat()));
            } else if metadata.is_file() {
                files.insert(format!("{prefix}{name}"), metadata);
            }
        }
    }
    Ok(files)
}

/// Reads a file of at most `limit` bytes. It never waits for a writer, should the file be a pipe.
pub fn read_capped(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let read = || {
        let non_blocking = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
        let file = fs::File::options().read(true).custom_flags(non_blocking).open(path)?;
        let size = usize::try_from(file.metadata()?.len()).ok().filter(|size| *size <= limit);
        let mut bytes = Vec::with_capacity(size.ok_or_else(|| past_limit(limit))?);
        file.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > limit { Err(past_limit(limit)) } else { Ok(bytes) }
    };
    read().map_err(at(path))
}

fn past_limit(limit: usize) -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is past the limit of {} MiB", limit >> 20))
}
