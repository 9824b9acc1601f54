//! Whether the app can be expected to read the files.

use std::path::Path;

use laminate_merge::generation::Generation;
use laminate_model::{Problem, Reason};

/// The image's user. An agent has it only where it could not take the app's.
const IMAGE_USER: u32 = 65_532;

/// The process that the files belong to.
#[derive(Debug, Clone, Copy)]
pub struct Writer {
    pub uid: u32,
    /// Whether it has a further group, such as the pod's `fsGroup`, which the app then has too.
    pub shares_group: bool,
}

/// The folder that the files are in.
#[derive(Debug, Clone, Copy)]
pub struct Folder {
    pub owner: u32,
    pub mode: u32,
    /// The kernel's `fs.protected_symlinks`. Where that cannot be read, it is taken to be on, as it usually is.
    pub protects_links: bool,
}

impl Writer {
    /// Warns if other users cannot open the files in `folder`, which the app knows as `path`.
    pub fn shuts_out_of(self, folder: Folder, path: &Path) -> Option<Problem> {
        const STICKY_AND_WORLD_WRITABLE: u32 = 0o1002;
        let (uid, path) = (self.uid, path.display());
        let is_sticky = folder.mode & STICKY_AND_WORLD_WRITABLE == STICKY_AND_WORLD_WRITABLE;
        let (message, remedy) = if folder.protects_links && is_sticky && folder.owner != uid {
            (
                format!(
                    "{path} is sticky and world-writable, so the kernel lets only user {uid} open its files"
                ),
                "run `laminate inject` again, or make --out a sub-folder of the volume \
                 and mount that by subPath, in no container that starts before the agent",
            )
        } else if uid == IMAGE_USER && folder.mode & if self.shares_group { 0o011 } else { 0o001 } == 0 {
            (
                format!("with the mode {:04o}, other users cannot enter {path}", folder.mode & 0o7777),
                "pass --mount-path, and let the agent make the folder",
            )
        } else {
            return None;
        };
        Some(Problem::warning(Reason::ShutOut, message, remedy))
    }

    /// Warns of the first file that an app of another user could not read.
    pub fn shuts_out(self, generation: &Generation) -> Option<Problem> {
        let readable = if self.shares_group { 0o044 } else { 0o004 };
        let mut files = generation.files.iter().filter(|_| self.uid == IMAGE_USER);
        let (path, file) = files.find(|(_, file)| file.mode & readable == 0)?;
        let message = format!("with the mode {:04o}, only root and user {IMAGE_USER} can read it", file.mode);
        let remedy = "if the app is neither, set its runAsUser, which the agent then takes";
        Some(Problem::warning(Reason::ShutOut, message, remedy).file(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_warned_of_only_where_the_kernel_or_its_mode_shuts_other_users_out() {
        for (uid, owner, mode, protects_links, warned) in [
            (IMAGE_USER, 0, 0o1777, true, true),
            (1000, 0, 0o3777, true, true),
            (IMAGE_USER, 0, 0o1777, false, false),
            // Anyone may follow a link that belongs to the folder's owner.
            (0, 0, 0o1777, true, false),
            (IMAGE_USER, 0, 0o777, true, false),
            (IMAGE_USER, IMAGE_USER, 0o755, true, false),
            (IMAGE_USER, IMAGE_USER, 0o750, true, true),
            (1000, 1000, 0o700, true, false),
        ] {
            let (writer, folder) =
                (Writer { uid, shares_group: false }, Folder { owner, mode, protects_links });
            assert_eq!(writer.shuts_out_of(folder, Path::new("/a")).is_some(), warned, "{uid} {folder:?}");
        }
    }
}
