//! The file in `--state-dir` that holds the changes which the app has not been told of.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use laminate_shared::model::limit;
use laminate_shared::sidecar::impact::PendingChanges;
use laminate_shared::sidecar::machine::Stored;
use ring::rand::{SecureRandom, SystemRandom};

use crate::io::files::{at, read_capped};
use crate::io::volume::Volume;

const FILE: &str = "state.json";

pub fn new_key() -> [u8; 16] {
    let mut key = [0; 16];
    if SystemRandom::new().fill(&mut key).is_err() {
        fastrand::fill(&mut key);
    }
    key
}

pub fn load(folder: &Path, volume: Option<&Volume>) -> Stored {
    let path = folder.join(FILE);
    let pending = match read_capped(&path, limit::GENERATION_BYTES) {
        Ok(stored) => PendingChanges::decode(&stored).map_err(|cause| format!("{}: {cause}", path.display())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Stored::Absent,
        Err(error) => Err(error.to_string()),
    };
    let pending = pending
        .inspect_err(|cause| tracing::warn!("cannot use the state, so the app will be told again: {cause}"));
    let Ok(pending) = pending else { return Stored::Damaged };
    let moved_on = volume.filter(|volume| volume.number() != pending.generation);
    let saved_for = moved_on.and_then(|volume| volume.read(pending.generation));
    Stored::Found(pending, saved_for)
}

pub fn save(folder: &Path, state: &[u8]) -> io::Result<()> {
    let new = folder.join("state.new");
    let write = || {
        fs::create_dir_all(folder)?;
        fs::File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&new)?
            .write_all(state)?;
        fs::rename(&new, folder.join(FILE))
    };
    write().map_err(at(folder))
}
