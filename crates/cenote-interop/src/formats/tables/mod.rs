//! What the formats of tables and archives share.

mod columns;
pub(super) mod description;
pub(super) mod export;
pub(super) mod fields;
pub(super) mod guess;
pub(super) mod parse;

use std::io::{BufRead, BufReader, Read};

use cenote_format::{Column, Error, Kind, Result};
use encoding_rs::WINDOWS_1252;
use flate2::bufread::MultiGzDecoder;

pub(super) use self::columns::{Columns, check_columns, check_name, classes, column_name};
use super::splits::split_of_name;
use crate::{
    OnError,
    import::{Input, Place, Sink},
    paths,
    source::Entry,
    text,
};

pub(super) const BUFFER_BYTES: usize = 128 << 10;
/// About the memory that a value takes beside its content.
pub(super) const CELL_BYTES: u64 = 192;
/// A record of text takes up to this many times its length while it is parsed.
const TEXT_GROWTH: u64 = 16;
/// The same for each cell of a record or item of a sequence, which may be one byte of text.
const ITEM_GROWTH: u64 = 1024;

pub(super) const NOT_UTF8: &str = "text that is not UTF-8 was read as Windows-1252";
pub(super) const NO_ZONE: &str = "a time with no zone was taken as UTC";
pub(super) const FINE_TIME: &str = "a time was rounded down to the microsecond";

pub(super) type Stream = Box<dyn BufRead + Send>;

/// Whether the extension is one of these, before any `.gz` or `.zst`.
pub(super) fn has_extension(path: &str, extensions: &[&str]) -> bool {
    let is_packed = paths::has_extension(path, &["gz", "zst", "zstd"]);
    paths::has_extension(if is_packed { paths::stem(path) } else { path }, extensions)
}

/// A file's content, unpacked if its first bytes say gzip or zstd.
pub(super) fn unpacked(mut file: impl BufRead + Send + 'static) -> Result<Stream> {
    let content: Box<dyn Read + Send> = match file.fill_buf()? {
        [0x1F, 0x8B, 8, ..] => Box::new(MultiGzDecoder::new(file)),
        [0x28, 0xB5, 0x2F, 0xFD, ..] => Box::new(zstd::Decoder::with_buffer(file)?),
        _ => return Ok(Box::new(file)),
    };
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, content)))
}

/// A text file's content, unpacked, with UTF-16 made UTF-8.
pub(super) fn open_text(input: &Input, path: &str) -> Result<Stream> {
    let mut file = unpacked(input.documents().reader(path)?)?;
    let other = match file.fill_buf()? {
        [b'P', b'K', 3, 4, ..] => "a ZIP archive or a workbook; unpack it or save it as CSV",
        [0xD0, 0xCF, 0x11, 0xE0, ..] => "an Excel workbook; save it as CSV",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "Parquet; give --format parquet",
        start if start.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer; pull the file"
        }
        _ => return Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, text::stream(file)?))),
    };
    Err(Error::invalid(format!("it is not a table of text but {other}")))
}

/// Text that is not UTF-8, as Excel saves it in the West.
pub(super) fn decode_legacy(bytes: &[u8]) -> Result<String> {
    // Other scripts' encodings fill whole words with such bytes.
    if bytes.windows(4).any(|run| run.iter().all(|byte| !byte.is_ascii())) {
        return Err(Error::invalid(
            "the text is not UTF-8, UTF-16 or Windows-1252; save the file as UTF-8",
        ));
    }
    Ok(WINDOWS_1252.decode_without_bom_handling(bytes).0.into())
}

/// How long a record of text may be.
pub(super) fn max_record_size(input: &Input) -> usize {
    (input.size_limit() / TEXT_GROWTH) as usize
}

/// The error for a record of text that passes [`max_record_size`].
pub(super) fn record_too_long(line: u64, limit: usize) -> Error {
    Error::invalid(format!(
        "line {line}: the record is longer than {limit} bytes, the limit for text; \
         look for an unclosed quote, or raise CENOTE_MAX_DECODED_BYTES, which is {TEXT_GROWTH} times that"
    ))
}

/// Refuses so many cells in a record, or items in a sequence.
pub(super) fn check_items(count: usize, holder: &str) -> Result<()> {
    // Reading the setting takes longer than a usual record does.
    if count <= 4096 {
        return Ok(());
    }
    let limit = cenote_media::size_limit()? / ITEM_GROWTH;
    if count as u64 <= limit {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{holder} has more than {limit} items; raise CENOTE_MAX_DECODED_BYTES, which is \
         {ITEM_GROWTH} times that"
    )))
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

/// A column of `nesting` levels of sequence around this one's cells.
pub(super) fn nested(column: Column, nesting: usize) -> Column {
    (0..nesting).fold(column, |column, _| column.into_sequence())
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

/// The start of a user's text, quoted for a message.
pub(super) fn shown(text: &str) -> String {
    let short = &text[..text.floor_char_boundary(60)];
    format!("{short:?}{}", if short.len() < text.len() { "…" } else { "" })
}
