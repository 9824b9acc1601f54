//! The ledger's file in `--state-dir`.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use laminate_shared::contract::limit;
use laminate_shared::impact::Ledger;
use ring::rand::{SecureRandom, SystemRandom};

use crate::io::files::{at, read_capped};

const FILE: &str = "state.json";

pub fn fresh(generation: u64) -> Ledger {
    let mut key = [0; 16];
    if SystemRandom::new().fill(&mut key).is_err() {
        fastrand::fill(&mut key);
    }
    Ledger::new(key, generation)
}

/// `None` if no earlier run has left one.
pub fn load(folder: &Path) -> Result<Option<Ledger>, String> {
    let path = folder.join(FILE);
    match read_capped(&path, limit::GENERATION_BYTES) {
        Ok(stored) => {
            Ledger::decode(&stored).map(Some).map_err(|cause| format!("{}: {cause}", path.display()))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

pub fn save(folder: &Path, ledger: &Ledger) -> io::Result<()> {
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
