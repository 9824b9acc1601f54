//! Reading and following files that others write, kubelet above all.

mod folder;
mod follow;
mod trace;

use std::io;
use std::path::Path;

pub use folder::{read_capped, read_folder, walk};
pub use follow::Follower;

/// The link through which kubelet, and we, switch all files of a folder at once.
pub const DATA_LINK: &str = "..data";

/// Puts the path in an error, which the standard library does not.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
