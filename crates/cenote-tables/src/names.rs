//! The names of columns, and a user's text in a message.

use cenote_format::{Error, Result};

const MAX_NAME_BYTES: usize = 64 << 10;

/// Refuses a name that is rather a damaged file, before it is copied into every list of columns.
pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the name {} is longer than {MAX_NAME_BYTES} bytes, the limit for a column's; check the \
         file's quotes and its format",
        shown(name)
    )))
}

/// The start of a user's text, quoted for a message.
pub fn shown(text: &str) -> String {
    let short = &text[..text.floor_char_boundary(60)];
    format!("{short:?}{}", if short.len() < text.len() { "…" } else { "" })
}
