//! What `/proc` says of a process and of the machine.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use laminate_tests::Process;
use rustix::time::{ClockId, clock_gettime};

use crate::stage::Stage;

/// In bytes.
#[derive(Clone, Copy)]
pub struct Memory {
    pub resident: f64,
    pub private: f64,
    pub peak: f64,
}

impl Memory {
    pub fn of(process: &Process) -> Self {
        Self::from_status(
            &fs::read_to_string(format!("/proc/{}/status", process.pid())).expect("a running process"),
        )
    }

    /// From the text of `/proc/PID/status`.
    pub fn from_status(status: &str) -> Self {
        let kib = |field: &str| -> Option<f64> {
            status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())
        };
        let [resident, private, peak] = ["VmRSS:", "RssAnon:", "VmHWM:"]
            .map(|field| kib(field).unwrap_or_else(|| panic!("no {field} in {status}")) * 1024.0);
        Self { resident, private, peak }
    }
}

/// Of all its living threads. The scheduler counts nanoseconds, where `stat` has ticks of 10 ms.
pub fn cpu_time(pid: u32) -> Duration {
    let nanoseconds = |task: PathBuf| -> Option<u64> {
        fs::read_to_string(task.join("schedstat")).ok()?.split(' ').next()?.parse().ok()
    };
    let threads = entries(pid, "task").filter_map(nanoseconds);
    Duration::from_nanos(threads.reduce(|sum, own| sum + own).expect("a running process with a schedstat"))
}

/// Of the benchmark itself, with the threads that have ended.
pub fn own_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("a time since the start")
}

/// Its open sockets. Each has a number that no later one gets.
pub fn sockets(pid: u32) -> BTreeSet<PathBuf> {
    let targets = entries(pid, "fd").filter_map(|link| fs::read_link(link).ok());
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).collect()
}

fn entries(pid: u32, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(format!("/proc/{pid}/{folder}")).expect("a running process");
    entries.filter_map(|entry| Some(entry.ok()?.path()))
}

/// The hardware and the versions, as sentences.
pub fn describe(stage: &Stage) -> String {
    let read = |file: &str| fs::read_to_string(format!("/proc/{file}")).unwrap_or_default();
    let field = |file: &str, name: &str| {
        read(file)
            .lines()
            .find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
    };
    let kib = field("meminfo", "MemTotal").and_then(|text| text.trim_end_matches(" kB").parse::<f64>().ok());
    format!(
        "{} cores of {}, {:.0} GiB, Linux {}, Kubernetes {}. The load average at the start was {}.",
        std::thread::available_parallelism().map_or(1, usize::from),
        field("cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned()),
        kib.expect("the machine's memory") / 1024.0 / 1024.0,
        read("sys/kernel/osrelease").trim(),
        stage.cluster.request("GET", "/version", None).json()["gitVersion"].as_str().expect("a version"),
        read("loadavg").split(' ').next().unwrap_or_default(),
    )
}
