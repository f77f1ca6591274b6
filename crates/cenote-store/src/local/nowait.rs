//! Opens and reads that succeed only from the kernel's caches, and so need no other thread.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::path::Path;

/// Opens a file if its path is cached. `None` means that only an ordinary open can tell.
#[cfg(target_os = "linux")]
pub(super) fn open(path: &Path) -> io::Result<Option<File>> {
    use rustix::fs::{CWD, Mode, ResolveFlags, openat2};
    match openat2(CWD, path, super::read::OPEN_FLAGS, Mode::empty(), ResolveFlags::CACHED) {
        Ok(descriptor) => Ok(Some(descriptor.into())),
        Err(rustix::io::Errno::NOENT) => Err(io::ErrorKind::NotFound.into()),
        Err(_) => Ok(None),
    }
}

/// Reads `length` bytes at `offset` if all of them are in the page cache.
#[cfg(target_os = "linux")]
pub(super) fn read(file: &File, offset: u64, length: usize) -> Option<Vec<u8>> {
    use std::os::fd::AsRawFd;
    let offset = libc::off_t::try_from(offset).ok()?;
    let mut bytes = Vec::<u8>::with_capacity(length);
    let target = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
    // SAFETY: `target` describes `length` bytes that `bytes` owns, and `file` is open.
    let read = unsafe { libc::preadv2(file.as_raw_fd(), &target, 1, offset, libc::RWF_NOWAIT) };
    if usize::try_from(read) != Ok(length) {
        return None;
    }
    // SAFETY: the kernel has just written all `length` bytes.
    unsafe { bytes.set_len(length) };
    Some(bytes)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn open(_: &Path) -> io::Result<Option<File>> {
    Ok(None)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn read(_: &File, _: u64, _: usize) -> Option<Vec<u8>> {
    None
}
