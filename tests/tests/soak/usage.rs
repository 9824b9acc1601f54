//! The memory and open files of one process over time, and whether they are flat.

use laminate_tests::Process;

use crate::journal::{Check, Journal};

const MEMORY_MARGIN_KIB: u64 = 1024;
/// A leader may keep a connection for each of its 16 concurrent writes, and a standby keeps none.
const OPEN_FILES_MARGIN: u64 = 24;

#[derive(Default)]
pub struct Usage {
    private_kib: Vec<u64>,
    open_files: Vec<u64>,
}

impl Usage {
    pub fn sample(&mut self, process: &Process) {
        // Resident memory also counts the binary's pages, which come and go with the machine's page cache.
        self.private_kib.push(process.memory_kib("RssAnon"));
        self.open_files
            .push(std::fs::read_dir(format!("/proc/{}/fd", process.pid())).unwrap().count() as u64);
    }

    pub fn check_flat(&self, name: &str, journal: &Journal) {
        let (memory, files) = (early_and_late(&self.private_kib), early_and_late(&self.open_files));
        let summary =
            format!("{} to {} KiB private, {} to {} open files", memory.0, memory.1, files.0, files.1);
        journal.say(format_args!("{name}: {summary}"));
        if memory.1 > memory.0 + MEMORY_MARGIN_KIB {
            journal.fail(Check::FlatMemory, name, &summary);
        }
        if files.1 > files.0 + OPEN_FILES_MARGIN {
            journal.fail(Check::FlatOpenFiles, name, &summary);
        }
    }
}

/// The first quarter is the warm-up. The second's median is compared with the last's lower quartile:
/// a leak lifts every sample, and a burst only some.
fn early_and_late(samples: &[u64]) -> (u64, u64) {
    let quarter = samples.len() / 4;
    let ranked = |samples: &[u64], rank: usize| *samples.to_vec().select_nth_unstable(rank).1;
    (ranked(&samples[quarter..2 * quarter], quarter / 2), ranked(&samples[3 * quarter..], quarter / 4))
}
