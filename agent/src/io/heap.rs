//! glibc would keep the peak of a large merge, or of a wide update, for good.

use std::time::{Duration, Instant};

/// With nothing due for longer than this, a loop is at rest.
const REST: Duration = Duration::from_secs(1);

/// Returns freed memory to the kernel, unless the next work is `due` soon.
pub fn release_at_rest(due: Option<Instant>) {
    if due.is_none_or(|due| Instant::now() + REST < due) {
        release();
    }
}

fn release() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        #[allow(
            unsafe_code,
            reason = "glibc declares it so, and it takes no pointer and may be called at any time"
        )]
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
