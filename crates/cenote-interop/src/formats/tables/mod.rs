//! What the formats of tables and archives share.

mod columns;
pub(super) mod description;
pub(super) mod export;
pub(super) mod fields;
mod masks;
pub(super) mod text;

pub(super) use cenote_arrow::column_name;
use cenote_format::{Kind, Result};
pub(super) use cenote_tables::engine::{BUFFER_BYTES, FINE_TIME, Stream, nested, unpacked};

pub(super) use self::columns::{Columns, classes};
use super::splits::split_of_name;
use crate::{
    OnError,
    import::{Input, Place, Sink},
    paths,
    source::Entry,
};

/// About the memory that a value takes beside its content.
pub(super) const CELL_BYTES: u64 = 192;

/// Whether the extension is one of these, before any `.gz` or `.zst`.
pub(super) fn has_extension(path: &str, extensions: &[&str]) -> bool {
    let is_packed = paths::has_extension(path, &["gz", "zst", "zstd"]);
    paths::has_extension(if is_packed { paths::stem(path) } else { path }, extensions)
}

/// How many rows a first pass has to look at.
pub(super) fn rows_to_survey(input: &Input) -> u64 {
    let options = &input.options;
    options.limit.filter(|_| options.on_error == OnError::Fail).unwrap_or(u64::MAX)
}

/// Runs `read` on each file. Its error gives up the rest of that file, and follows `--on-error`.
pub(super) fn each_file(
    files: &[Entry],
    sink: &mut Sink,
    mut read: impl FnMut(&Entry, &mut Sink) -> Result<()>,
) -> Result<()> {
    for file in files {
        if let Err(error) = read(file, sink) {
            sink.reject(Place::new(file.path.as_str()), error)?;
        }
    }
    Ok(())
}

/// The split that a file's name, or else its folder's, has as a word.
///
/// One file that was named by itself has none, unless it is one of several shards.
pub(super) fn split_of_file(input: &Input, path: &str) -> Option<&'static str> {
    let documents = input.documents();
    let is_one_of_many = documents.is_folder() || documents.files().iter().nth(1).is_some();
    if input.options.key.is_some() || !(is_one_of_many || path.contains("-of-")) {
        return None;
    }
    let words = |name: &str| name.split(|c: char| !c.is_alphanumeric()).find_map(split_of_name);
    path.rsplit('/').find_map(words)
}

/// The kind of media that a file's first bytes announce.
pub(super) fn kind_of_bytes(file: &[u8]) -> Option<Kind> {
    Some(match (file, file.get(4..8), file.get(8..12)) {
        ([0xFF, 0xD8, 0xFF, ..] | [0x89, b'P', b'N', b'G', ..], ..) => Kind::Image,
        ([b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..], ..) => Kind::Image,
        ([b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..], ..) => Kind::Image,
        ([b'R', b'I', b'F', b'F', ..], _, Some(b"WEBP")) => Kind::Image,
        ([b'R', b'I', b'F', b'F', ..], _, Some(b"WAVE")) => Kind::Audio,
        ([b'f', b'L', b'a', b'C', 0 | 0x80, ..] | [b'O', b'g', b'g', b'S', 0, ..], ..) => {
            Kind::Audio
        }
        ([b'I', b'D', b'3', 2..=4, 0, ..], ..) => Kind::Audio,
        (_, Some(b"ftyp"), Some(b"isom" | b"mp41" | b"mp42" | b"qt  ")) => Kind::Video,
        ([0x1A, 0x45, 0xDF, 0xA3, ..], ..) => Kind::Video,
        _ => return None,
    })
}
