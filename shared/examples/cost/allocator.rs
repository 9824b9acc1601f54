//! An allocator that counts each thread's calls, and the peak of the memory that the kernel would charge for.
//!
//! A small block counts whole. A large one is mapped, so only its written pages count: vectors and arenas grow by
//! doubling, and may write anything from none of a block to all of it.

#![allow(unsafe_code, reason = "every call is handed on to the system's allocator as it is")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::RefCell;
use std::ffi::c_void;

const LARGE: usize = 128 << 10;
/// Any more large blocks count whole.
const MOST_LARGE: usize = 1024;

#[derive(Clone, Copy)]
pub struct Counts {
    pub peak: usize,
    pub calls: usize,
}

#[derive(Clone, Copy)]
struct Block {
    address: usize,
    size: usize,
    written: usize,
}

struct State {
    counts: Counts,
    /// The bytes of small blocks, and their peak since the large ones were last looked at.
    small: usize,
    small_peak: usize,
    large: [Block; MOST_LARGE],
    large_count: usize,
}

thread_local! {
    static STATE: RefCell<State> = const { RefCell::new(State::EMPTY) };
}

/// Forgets all that is allocated so far.
pub fn reset() {
    STATE.with_borrow_mut(|state| *state = State::EMPTY);
}

/// Counts memory that is not on the heap.
pub fn add(bytes: usize) {
    STATE.with_borrow_mut(|state| state.add_small(bytes));
}

pub fn counts() -> Counts {
    STATE.with_borrow_mut(|state| {
        state.update_peak();
        state.counts
    })
}

impl State {
    const EMPTY: Self = Self {
        counts: Counts { peak: 0, calls: 0 },
        small: 0,
        small_peak: 0,
        large: [Block { address: 0, size: 0, written: 0 }; MOST_LARGE],
        large_count: 0,
    };

    fn add_small(&mut self, bytes: usize) {
        self.small += bytes;
        self.small_peak = self.small_peak.max(self.small);
    }

    /// The first `kept` bytes of the block hold data already.
    fn take(&mut self, address: usize, size: usize, kept: usize) {
        self.counts.calls += 1;
        if size < LARGE || self.large_count == MOST_LARGE || address == 0 {
            return self.add_small(with_header(size));
        }
        self.update_peak();
        self.large[self.large_count] = Block { address, size, written: 0 };
        self.large_count += 1;
        discard(address + kept, size - kept);
    }

    fn free(&mut self, address: usize, size: usize) {
        let find = || self.large[..self.large_count].iter().position(|block| block.address == address);
        match (size >= LARGE).then(find).flatten() {
            Some(index) => {
                self.update_peak();
                self.large_count -= 1;
                self.large.swap(index, self.large_count);
            }
            None => self.small = self.small.saturating_sub(with_header(size)),
        }
    }

    /// A block's written pages only grow, so it is enough to look at them whenever a large block comes or goes.
    fn update_peak(&mut self) {
        let small = std::mem::replace(&mut self.small_peak, self.small);
        let large = &mut self.large[..self.large_count];
        if small + large.iter().map(|block| block.size).sum::<usize>() > self.counts.peak {
            for block in large.iter_mut().filter(|block| block.written < block.size) {
                block.written = block.size - unwritten(block.address, block.size);
            }
            let written: usize = large.iter().map(|block| block.written).sum();
            self.counts.peak = self.counts.peak.max(small + written);
        }
    }
}

fn with_header(size: usize) -> usize {
    (size + 8).next_multiple_of(16).max(32)
}

/// Where the pages begin that lie wholly in these bytes, how many they are, and the size of one.
fn pages(address: usize, size: usize) -> (usize, usize, usize) {
    let page = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096);
    let start = address.next_multiple_of(page);
    (start, (address + size).saturating_sub(start) / page, page)
}

/// Gives back the pages of bytes that hold no data yet, so that what an earlier block wrote there does not count.
fn discard(address: usize, size: usize) {
    let (start, count, page) = pages(address, size);
    #[cfg(target_os = "linux")]
    unsafe {
        libc::madvise(start as *mut c_void, count * page, libc::MADV_NOHUGEPAGE)
    };
    unsafe { libc::madvise(start as *mut c_void, count * page, libc::MADV_DONTNEED) };
}

fn unwritten(address: usize, size: usize) -> usize {
    const AT_ONCE: usize = 4096;
    let (start, count, page) = pages(address, size);
    let absent = |first: usize| {
        // If the kernel does not answer, every page counts as written.
        let (mut present, count) = ([1_u8; AT_ONCE], AT_ONCE.min(count - first));
        unsafe {
            libc::mincore((start + first * page) as *mut c_void, count * page, present.as_mut_ptr().cast())
        };
        present[..count].iter().filter(|flags| **flags & 1 == 0).count()
    };
    page * (0..count).step_by(AT_ONCE).map(absent).sum::<usize>()
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = unsafe { System.alloc(layout) };
        STATE.with_borrow_mut(|state| state.take(block as usize, layout.size(), 0));
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        STATE.with_borrow_mut(|state| {
            state.counts.calls += 1;
            state.free(block as usize, layout.size());
        });
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        STATE.with_borrow_mut(|state| state.free(block as usize, layout.size()));
        let block = unsafe { System.realloc(block, layout, size) };
        STATE.with_borrow_mut(|state| state.take(block as usize, size, layout.size().min(size)));
        block
    }
}
