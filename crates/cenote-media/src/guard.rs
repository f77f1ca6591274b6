//! What stands between a bad file and the process: a size limit, and a net for decoders' panics.

use std::{
    env,
    fmt::Display,
    panic::{self, AssertUnwindSafe},
};

use bytesize::ByteSize;
use cenote_format::{Codec, Error, ErrorKind, Form, Result};

const LIMIT_SETTING: &str = "CENOTE_MAX_DECODED_BYTES";
const DEFAULT_LIMIT: u64 = 1 << 30;

/// Bytes that one decoded sample may have: 1 GiB, or what `CENOTE_MAX_DECODED_BYTES` says.
///
/// It is read each time, so a program can raise it.
pub fn size_limit() -> Result<u64> {
    let Some(text) = env::var_os(LIMIT_SETTING).filter(|text| !text.is_empty()) else {
        return Ok(DEFAULT_LIMIT);
    };
    let size = text.to_str().and_then(|text| text.trim().parse::<ByteSize>().ok());
    size.map(|size| size.as_u64()).ok_or_else(|| {
        Error::invalid(format!("{LIMIT_SETTING} is {text:?}, not a size such as 4GiB"))
    })
}

/// Refuses a sample that would decode to more than [`size_limit`].
pub(crate) fn check_size(form: &Form) -> Result<()> {
    check_bytes(form.decoded_size(), format_args!("the header says {form}, which"))
}

/// Refuses `what` if it would decode to more than [`size_limit`].
pub(crate) fn check_bytes(size: usize, what: impl Display) -> Result<()> {
    let (size, limit) = (size as u64, size_limit()?);
    if size <= limit {
        return Ok(());
    }
    let (size, limit) = (ByteSize(size), ByteSize(limit));
    Err(Error::invalid(format!(
        "{what} decodes to {size}, over the limit of {limit}; raise it with {LIMIT_SETTING}"
    )))
}

/// Runs another crate's decoder, for which a panic means damage that it did not foresee.
pub(crate) fn contain<T>(codec: Codec, decoder: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(decoder))
        .unwrap_or_else(|_| Err(damaged(codec, "its decoder gave up")))
}

/// For a file that is not stored yet, whose damage is a fault of the input.
pub(crate) fn as_input(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Corrupt => Error::invalid(error.to_string()),
        _ => error,
    }
}

pub(crate) fn damaged(codec: Codec, cause: impl Display) -> Error {
    Error::corrupt(format!("the {codec} file is damaged: {cause}"))
}

pub(crate) fn truncated(codec: Codec, file: &[u8]) -> Error {
    let length = file.len();
    Error::corrupt(format!("the {codec} file is truncated: it ends early, after {length} bytes"))
}

pub(crate) fn undecodable(codec: Codec, feature: impl Display) -> Error {
    Error::unsupported(format!("a {codec} file with {feature} cannot be decoded; convert it first"))
}
