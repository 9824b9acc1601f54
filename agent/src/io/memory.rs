//! The process's memory limit, and its heap: glibc would keep the peak of a large merge, or of a wide update, for good.

use std::time::{Duration, Instant};

/// With nothing due for longer than this, a loop is at rest.
const REST: Duration = Duration::from_secs(1);

/// Returns freed memory to the kernel, unless the next work is `due` soon.
pub fn release_at_rest(due: Option<Instant>) {
    if due.is_none_or(|due| Instant::now() + REST < due) {
        release();
    }
}

/// The container's limit in bytes, under either version of cgroups.
pub fn limit() -> Option<u64> {
    let files = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    // Version 1 writes "no limit" as a huge number.
    files
        .into_iter()
        .find_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok())
        .filter(|bytes| *bytes < 1 << 60)
}

/// That of a publisher or a webhook. With none, it holds itself to the chart's.
pub fn limit_of_server() -> u64 {
    limit().unwrap_or(256 << 20)
}

/// Has each large block go back to the kernel as soon as it is freed, so that memory in use is what the budget counts.
/// By default glibc stops doing so once it has freed one.
pub fn map_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::mallopt(glibc::M_MMAP_THRESHOLD, 1 << 20);
}

pub fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::malloc_trim(0);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::c_int;

    pub const M_MMAP_THRESHOLD: c_int = -3;

    #[allow(
        unsafe_code,
        reason = "glibc declares them so, and they take no pointer and may be called at any time"
    )]
    unsafe extern "C" {
        pub safe fn malloc_trim(pad: usize) -> c_int;
        pub safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
}
