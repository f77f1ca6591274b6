//! Safe wrappers around `shim.cpp`.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr::null_mut,
};

use cenote_format::{Error, Result};
use cenote_loader::HeapBuffer;
use tch::Tensor;
use torch_sys::C_tensor;

use crate::transfer::Transfer;

type Failure = *const c_char;
type Out = *mut *mut C_tensor;

unsafe extern "C" {
    fn cenote_adopt(
        data: *mut u8,
        len: i64,
        owner: *mut HeapOwner,
        release: unsafe extern "C" fn(*mut HeapOwner),
        out: Out,
    ) -> Failure;
    fn cenote_pinned(len: i64, device: c_int, out: Out) -> Failure;
    fn cenote_stream_new(device: c_int, out: *mut *mut c_void) -> Failure;
    fn cenote_stream_free(stream: *mut c_void);
    fn cenote_upload(stream: *const c_void, host: *const C_tensor, out: Out) -> Failure;
    fn cenote_receive(
        stream: *const c_void,
        tensors: *const *const C_tensor,
        count: usize,
    ) -> Failure;
}

/// A `HeapBuffer`, which C++ never looks into.
type HeapOwner = c_void;

/// # Safety
/// `failure` is what a function of the shim has just returned on this thread.
unsafe fn check(failure: Failure) -> Result<()> {
    if failure.is_null() {
        return Ok(());
    }
    // SAFETY: the message lasts until this thread's next call to the shim.
    let message = unsafe { CStr::from_ptr(failure) }.to_string_lossy();
    Err(Error::unavailable(format!("libtorch: {message}")))
}

/// # Safety
/// `call` is a function of the shim, which on success writes a tensor made with `new`.
unsafe fn new_tensor(call: impl FnOnce(Out) -> Failure) -> Result<Tensor> {
    let mut tensor = null_mut();
    // SAFETY: by this function's contract. `tch` frees a tensor with `delete`.
    unsafe { check(call(&mut tensor)).map(|()| Tensor::from_ptr(tensor)) }
}

/// A `uint8` tensor that owns the buffer, and drops it with the last view of its storage.
pub(crate) fn adopt(mut buffer: HeapBuffer) -> Result<Tensor> {
    unsafe extern "C" fn release(owner: *mut HeapOwner) {
        // SAFETY: libtorch calls this once, with the box below. A `HeapBuffer` is `Send`.
        drop(unsafe { Box::from_raw(owner.cast::<HeapBuffer>()) });
    }
    let (len, data) = (buffer.as_ref().len() as i64, buffer.as_mut().as_mut_ptr());
    let owner = Box::into_raw(Box::new(buffer)).cast();
    // SAFETY: the bytes are on the heap, where they stay, untouched by Rust, until `release`.
    unsafe { new_tensor(|out| cenote_adopt(data, len, owner, release, out)) }
}

/// Page-locked memory from libtorch's cache, of which no other handle exists.
pub(crate) struct Pinned {
    tensor: Tensor,
    len: usize,
}

impl Pinned {
    pub(crate) fn new(len: usize, device: c_int) -> Result<Self> {
        // One byte at least, so that the pointer is never null.
        let allocated = i64::try_from(len.max(1)).unwrap_or(i64::MAX);
        // SAFETY: it takes plain numbers.
        let tensor = unsafe { new_tensor(|out| cenote_pinned(allocated, device, out)) }?;
        Ok(Self { tensor, len })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the tensor has `len` contiguous bytes of host memory, and only we can reach it.
        unsafe { std::slice::from_raw_parts(self.tensor.data_ptr().cast(), self.len) }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`. libtorch hands out no memory that a copy is still reading.
        unsafe { std::slice::from_raw_parts_mut(self.tensor.data_ptr().cast(), self.len) }
    }

    pub(crate) fn into_tensor(self) -> Result<Tensor> {
        self.tensor.f_narrow(0, 0, self.len as i64).map_err(crate::library::error)
    }
}

/// A CUDA stream on which copies overlap the kernels of the caller's stream.
pub(crate) struct CopyStream(*mut c_void);

// SAFETY: a `c10::Stream` is an immutable pair of a device and an id.
unsafe impl Send for CopyStream {}
// SAFETY: as above, and CUDA lets any thread queue work on a stream.
unsafe impl Sync for CopyStream {}

impl CopyStream {
    pub(crate) fn new(device: c_int) -> Result<Self> {
        let mut stream = null_mut();
        // SAFETY: it takes a plain number, and on success writes a stream that we then own.
        unsafe { check(cenote_stream_new(device, &mut stream)) }.map(|()| Self(stream))
    }
}

impl Transfer for CopyStream {
    fn upload(&self, host: Tensor) -> Result<Tensor> {
        // SAFETY: both pointers are live for the call.
        unsafe { new_tensor(|out| cenote_upload(self.0, host.as_ptr(), out)) }
    }

    fn receive(&self, tensors: &[&Tensor]) -> Result<()> {
        let tensors: Vec<_> = tensors.iter().map(|tensor| tensor.as_ptr()).collect();
        // SAFETY: the stream and the tensors are live for the call.
        unsafe { check(cenote_receive(self.0, tensors.as_ptr(), tensors.len())) }
    }
}

impl Drop for CopyStream {
    fn drop(&mut self) {
        // SAFETY: it came from `cenote_stream_new`. The CUDA stream itself stays in libtorch's pool.
        unsafe { cenote_stream_free(self.0) }
    }
}
