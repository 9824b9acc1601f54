//! Whether the app can be expected to read the files.

use crate::generation::Generation;
use crate::problem::{Problem, Reason};

/// The image's own user. An agent has it only where it could not take the app's.
const IMAGE_USER: u32 = 65_532;

/// The process that the files belong to.
#[derive(Debug, Clone, Copy)]
pub struct Writer {
    pub uid: u32,
    /// Whether it has a further group, such as the pod's `fsGroup`, which the app then has too.
    pub shares_group: bool,
}

impl Writer {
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
