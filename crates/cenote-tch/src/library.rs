//! The libtorch that this process has loaded: its CUDA half, and whether it is the right one.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use cenote_format::{Error, Result};
use tch::{Cuda, Device, Kind, TchError, Tensor};

/// Why libtorch's CUDA library did not load.
static CUDA_FAULT: OnceLock<String> = OnceLock::new();

/// The linker drops `libtorch_cuda`, since nothing names a symbol of it, and libtorch decides once,
/// when it is first asked, whether it has CUDA. A caller's `Device::cuda_if_available()` runs before
/// any function of ours, so the library has to be loaded before `main`.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static LOAD_CUDA: extern "C" fn() = {
    extern "C" fn load() {
        // SAFETY: the name ends in NUL, and `dlerror` gives a string after a failure. The loader
        // has run the initialisers of libtorch_cpu, on which that library depends, before ours.
        unsafe {
            let flags = libc::RTLD_NOW | libc::RTLD_GLOBAL;
            if libc::dlopen(c"libtorch_cuda.so".as_ptr(), flags).is_null() {
                let fault = std::ffi::CStr::from_ptr(libc::dlerror());
                CUDA_FAULT.get_or_init(|| fault.to_string_lossy().into_owned());
            }
        }
    }
    load
};

pub(crate) fn error(error: TchError) -> Error {
    // libtorch appends a C++ backtrace, which stays in the source.
    let message = error.to_string();
    let summary = message.lines().next().unwrap_or_default();
    Error::unavailable(format!("libtorch: {summary}")).with_source(error)
}

/// A program built for one libtorch can start with another, whose structs are laid out otherwise.
/// `from_blob` passes one from our headers into the library, and then loses the pointer.
pub(crate) fn check_version() -> Result<()> {
    let probe = [0u8; 8];
    // SAFETY: the tensor is never read or written, and ends before the bytes do.
    let seen = unsafe { Tensor::f_from_blob(probe.as_ptr(), &[8], &[], Kind::Uint8, Device::Cpu) }
        .map(|tensor| tensor.data_ptr().cast_const().cast());
    if seen.is_ok_and(|seen: *const u8| seen == probe.as_ptr()) {
        return Ok(());
    }
    Err(Error::unsupported(
        "this program was built for another version of libtorch than the one that it has loaded; \
         put that version first in LD_LIBRARY_PATH, or build again with LIBTORCH set to this one",
    ))
}

/// Refuses a GPU that is not there, and otherwise starts CUDA on it.
pub(crate) fn check_cuda(index: usize) -> Result<()> {
    let count = Cuda::device_count();
    let reason = match CUDA_FAULT.get() {
        _ if index < count as usize => {
            return Tensor::f_zeros([1], (Kind::Uint8, Device::Cuda(index)))
                .map(drop)
                .map_err(error);
        }
        _ if count > 0 => format!("there are {count} GPUs, counted from 0"),
        Some(fault) => format!("libtorch's CUDA library did not load ({fault})"),
        None => "libtorch finds no GPU".to_owned(),
    };
    Err(Error::unsupported(format!(
        "cannot use CUDA device {index}: {reason}; `Device::cuda_if_available()` falls back to the CPU"
    )))
}
