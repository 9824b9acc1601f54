//! The ledger's file in `--state-dir`.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use laminate_shared::model::contract::limit;
use laminate_shared::sidecar::impact::PendingChanges;
use ring::rand::{SecureRandom, SystemRandom};

use crate::io::files::{at, read_capped};

const FILE: &str = "state.json";

pub fn fresh(generation: u64) -> PendingChanges {
    let mut key = [0; 16];
    if SystemRandom::new().fill(&mut key).is_err() {
        fastrand::fill(&mut key);
    }
    PendingChanges::new(key, generation)
}

/// `None` if no earlier run has left one.
pub fn load(folder: &Path) -> Result<Option<PendingChanges>, String> {
    let path = folder.join(FILE);
    match read_capped(&path, limit::GENERATION_BYTES) {
        Ok(stored) => {
            PendingChanges::decode(&stored).map(Some).map_err(|cause| format!("{}: {cause}", path.display()))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

pub fn save(folder: &Path, ledger: &PendingChanges) -> io::Result<()> {
    let new = folder.join("state.new");
    let write = || {
        fs::create_dir_all(folder)?;
        fs::File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&new)?
            .write_all(&ledger.encode())?;
        fs::rename(&new, folder.join(FILE))
    };
    write().map_err(at(folder))
}
