//! Where there is no inotify, a follower polls.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

pub(super) enum Inotify {}

impl Inotify {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn watch(&mut self, _: &BTreeSet<&Path>) -> io::Result<()> {
        match *self {}
    }

    pub async fn read(&self, _: impl Fn(&Path) -> bool) -> io::Result<bool> {
        match *self {}
    }
}
