//! The memory and open files of one process over time, and whether they are flat.

use laminate_tests::Process;

use crate::journal::{Check, Journal};

pub struct Usage {
    private_kib: Vec<u64>,
    open_files: Vec<u64>,
    /// How much of each it may gain.
    margins: (u64, u64),
}

impl Usage {
    /// Besides its watches, it may have a connection for an Event and one to the app.
    pub const OF_AGENT: Self = Self::with_margins(256, 4);
    /// A leader may keep a connection for each of its 16 concurrent writes, and a standby keeps none.
    pub const OF_PUBLISHER: Self = Self::with_margins(1024, 24);

    const fn with_margins(kib: u64, files: u64) -> Self {
        Self { private_kib: Vec::new(), open_files: Vec::new(), margins: (kib, files) }
    }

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
        if memory.1 > memory.0 + self.margins.0 {
            journal.fail(Check::FlatMemory, name, &summary);
        }
        if files.1 > files.0 + self.margins.1 {
            journal.fail(Check::FlatOpenFiles, name, &summary);
        }
    }
}

/// The first quarter is the warm-up. The second's upper quartile is compared with the last's lower one:
/// a leak lifts every sample, while a burst lifts only some, and a cut lowers only some.
fn early_and_late(samples: &[u64]) -> (u64, u64) {
    let quarter = samples.len() / 4;
    let ranked = |samples: &[u64], rank: usize| *samples.to_vec().select_nth_unstable(rank).1;
    (ranked(&samples[quarter..2 * quarter], quarter * 3 / 4), ranked(&samples[3 * quarter..], quarter / 4))
}
