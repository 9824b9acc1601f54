//! Finds what `tests/scripts/install readers` has unpacked.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use laminate_tests::{Run, repository, tool};

static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = r#"source "$PWD/tests/scripts/common.sh" && printf %s "$readers""#;
    tool("bash").args(["-c", script]).current_dir(repository()).run().success().stdout.into()
});

/// A part of `pattern` may have one `*`, for a version or an architecture.
pub fn find(pattern: &str) -> Option<PathBuf> {
    let paths = pattern.split('/').fold(vec![ROOT.clone()], |folders, part| {
        folders.iter().flat_map(|folder| entries(folder, part)).collect()
    });
    paths.into_iter().min()
}

fn entries(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let matches = |name: &str| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == pattern,
    };
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(|entry| matches(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect()
}

/// The program has none of the developer's variables, which could point it at a real server.
pub fn command(pattern: &str) -> Command {
    let mut command = Command::new(find(pattern).unwrap_or_else(|| panic!("{pattern} is not installed")));
    command.env_clear();
    if pattern.starts_with("debian/") {
        command.envs(find("debian/usr/lib/*-linux-gnu").map(|libraries| ("LD_LIBRARY_PATH", libraries)));
    }
    command
}
