//! The extension's allocator: the system's, with huge pages for large blocks, as NumPy requests them.
//!
//! Page faults and TLB misses otherwise take a seventh of a fit on millions of rows.

use std::alloc::{GlobalAlloc, Layout, System};

use rustix::mm::{Advice, madvise};
use rustix::param::page_size;

/// A smaller block may contain no aligned huge page.
const MIN_HUGE_BLOCK_BYTES: usize = 4 << 20;

struct HugePageAllocator;

#[global_allocator]
static ALLOCATOR: HugePageAllocator = HugePageAllocator;

/// Returns `block`, which is null or has `byte_count` bytes.
#[inline]
fn request_huge_pages(block: *mut u8, byte_count: usize) -> *mut u8 {
    if byte_count >= MIN_HUGE_BLOCK_BYTES && !block.is_null() {
        let offset = block.addr() % page_size();
        let start = block.wrapping_sub(offset).cast();
        // SAFETY: these pages are mapped, and the advice changes none of their contents. If it fails,
        // they keep their size.
        let _ = unsafe { madvise(start, offset + byte_count, Advice::LinuxHugepage) };
    }
    block
}

// SAFETY: each method passes its arguments to `System`, and returns its result.
unsafe impl GlobalAlloc for HugePageAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        request_huge_pages(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        request_huge_pages(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is the same.
        request_huge_pages(unsafe { System.realloc(block, layout, new_size) }, new_size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}
