//! What counts as a fault, besides a hang: a panic, an overflow, or an allocation out of proportion.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    backtrace::Backtrace,
    env, panic, process,
    sync::atomic::{AtomicBool, Ordering},
};

/// The limit on one decoded sample, lowered so that no input has a reason to take much memory.
const MAX_DECODED: &str = "1MiB";
const MAX_ALLOCATION: usize = 64 << 20;

/// Makes every fault end the process. Call it before any thread starts.
pub fn watch() {
    // SAFETY: no other thread reads the environment yet.
    unsafe { env::set_var("CENOTE_MAX_DECODED_BYTES", MAX_DECODED) };
    // Another crate's panic is a fault only if Cenote lets it out, and then libFuzzer sees it.
    panic::set_hook(Box::new(|info| {
        let file = info.location().map_or("", |location| location.file());
        eprintln!("{info}");
        if !file.contains("registry") {
            abort();
        }
    }));
}

fn abort() -> ! {
    eprintln!("{}", Backtrace::force_capture());
    process::abort()
}

/// libFuzzer's own `-malloc_limit_mb` needs a sanitizer, which stable Rust lacks.
struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

fn check(size: usize) {
    static REPORTING: AtomicBool = AtomicBool::new(false);
    if size > MAX_ALLOCATION && !REPORTING.swap(true, Ordering::Relaxed) {
        eprintln!("an allocation of {size} bytes");
        abort();
    }
}

// SAFETY: each method passes its arguments on to `System`, whose contract is the same.
#[allow(unsafe_op_in_unsafe_fn)]
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        check(layout.size());
        System.alloc(layout)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        check(layout.size());
        System.alloc_zeroed(layout)
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        check(size);
        System.realloc(block, layout, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        System.dealloc(block, layout)
    }
}
