//! A walk over a DICOM file's elements that keeps those of its pixels and their place.
//!
//! `dicom-object` is not used because it allocates whatever length an element claims and recurses
//! as deep as sequences nest, and neither can be caught as a panic can.

use std::collections::HashMap;

use cenote_format::{Codec, Result};

use crate::{cursor::Cursor, guard::damaged};

const STORAGE_CLASS: u32 = 0x0002_0002;
const DIRECTORY_CLASS: &str = "1.2.840.10008.1.3.10";
const TRANSFER_SYNTAX: u32 = 0x0002_0010;
/// The groups that describe the acquisition, the position and the pixels.
const KEPT_GROUPS: [u32; 3] = [0x0018, 0x0020, 0x0028];
const DELIMITER_GROUP: u32 = 0xfffe;
const ITEM: u32 = 0xfffe_e000;
const SEQUENCE_END: u32 = 0xfffe_e0dd;
pub(super) const FLOAT_PIXELS: u32 = 0x7fe0_0008;
pub(super) const DOUBLE_PIXELS: u32 = 0x7fe0_0009;
const PIXELS: u32 = 0x7fe0_0010;

/// A DICOM file from its first element on, or `None` for another kind of file. Old files lack the
/// preamble, and start with an element of group 2 or 8.
pub(super) fn elements(file: &[u8]) -> Option<&[u8]> {
    let marked = file.get(128..).and_then(|rest| rest.strip_prefix(b"DICM"));
    marked.or(matches!(file, [2 | 8, 0, _, 0, ..]).then_some(file))
}

/// Whether a file that starts with these bytes, of which 512 are enough, is DICOM. A `DICOMDIR`
/// only lists other files, and does not count.
pub fn is_dicom(start: &[u8]) -> bool {
    let Some(elements) = elements(start) else { return false };
    let (mut cursor, mut tags) = (Cursor::little(elements), Vec::new());
    while let Ok(Header { tag, length: Some(length), .. }) = header(&mut cursor, true)
        && let Ok(value) = cursor.take(length)
    {
        if tag == STORAGE_CLASS && text(value) == DIRECTORY_CLASS {
            return false;
        }
        tags.push(tag);
    }
    // Without the preamble's mark, the sign is a run of elements in the order of their tags.
    let is_early = |tag: &u32| matches!(tag >> 16, 0x0002 | 0x0008 | 0x0010);
    elements.len() < start.len()
        || tags
            .get(..3)
            .is_some_and(|tags| tags.iter().all(is_early) && tags.is_sorted_by(|a, b| a < b))
}

struct Header<'a> {
    tag: u32,
    /// The two letters of its type, where they are written.
    kind: &'a [u8],
    /// `None` if a delimiter ends it.
    length: Option<u64>,
}

fn has_kind(element: &[u8]) -> bool {
    element.get(4..6).is_some_and(|kind| kind.iter().all(u8::is_ascii_uppercase))
}

/// Even in an explicit file, a sequence of unknown type has implicit elements.
fn header<'a>(cursor: &mut Cursor<'a>, explicit: bool) -> Result<Header<'a>> {
    let explicit = explicit && has_kind(cursor.rest);
    let tag = (cursor.uint(2)? << 16 | cursor.uint(2)?) as u32;
    let kind = if explicit && tag >> 16 != DELIMITER_GROUP { cursor.take(2)? } else { &[] };
    let length = match kind {
        [] => cursor.uint(4)?,
        [b'O', _] | b"SQ" | b"SV" | b"UC" | b"UN" | b"UR" | b"UT" | b"UV" => {
            cursor.take(2)?;
            cursor.uint(4)?
        }
        _ => cursor.uint(2)?,
    };
    Ok(Header { tag, kind, length: Some(length).filter(|&length| length != 0xffff_ffff) })
}

/// Text without its padding.
pub(super) fn text(value: &[u8]) -> &str {
    str::from_utf8(value).unwrap_or_default().trim_matches([' ', '\0'])
}

/// The transfer syntax, and the data set that follows the file's own elements.
pub(super) fn split(elements: &[u8]) -> Result<(&str, &[u8])> {
    let (mut cursor, mut syntax) = (Cursor::little(elements), "");
    while cursor.rest.starts_with(&[2, 0]) {
        let Header { tag, length, .. } = header(&mut cursor, true)?;
        let value = cursor.take(length.unwrap_or(u64::MAX))?;
        if tag == TRANSFER_SYNTAX {
            syntax = text(value);
        }
    }
    Ok((syntax, cursor.rest))
}

/// The element that holds the pixels.
pub(super) struct Pixels<'a> {
    pub(super) tag: u32,
    /// It is made of 16-bit words, even if the pixels are bytes.
    pub(super) in_words: bool,
    /// One for plain pixels.
    pub(super) fragments: Vec<&'a [u8]>,
    pub(super) encapsulated: bool,
}

pub(super) type Attributes<'a> = HashMap<u32, &'a [u8]>;

/// Gathers the attributes of the image at the top level, even if it then fails, and gives its
/// pixels if it has any. An icon inside a sequence has the same tags, and is passed over.
pub(super) fn walk<'a>(
    mut cursor: Cursor<'a>,
    attributes: &mut Attributes<'a>,
) -> Result<Option<Pixels<'a>>> {
    // As in pydicom, the first element decides, since some files misstate their syntax.
    let explicit = has_kind(cursor.rest);
    let mut depth = 0usize;
    while !cursor.rest.is_empty() {
        let Header { tag, kind, length } = header(&mut cursor, explicit)?;
        if depth == 0 && matches!(tag, PIXELS | FLOAT_PIXELS | DOUBLE_PIXELS) {
            let fragments = match length {
                Some(length) => vec![cursor.take(length)?],
                None => fragments(cursor)?,
            };
            let (in_words, encapsulated) = (kind == b"OW", length.is_none());
            return Ok(Some(Pixels { tag, in_words, fragments, encapsulated }));
        }
        let is_kept = depth == 0 && KEPT_GROUPS.contains(&(tag >> 16));
        let mut value = &[][..];
        match length {
            Some(_) if tag == SEQUENCE_END => depth = depth.saturating_sub(1),
            Some(length) => value = cursor.take(length)?,
            None => depth += usize::from(tag != ITEM),
        }
        if is_kept {
            attributes.insert(tag, value);
        }
    }
    Ok(None)
}

/// The items of compressed pixels, without the table of offsets that comes first.
fn fragments(mut cursor: Cursor<'_>) -> Result<Vec<&[u8]>> {
    let mut items = Vec::new();
    loop {
        match header(&mut cursor, false)? {
            Header { tag: ITEM, length: Some(length), .. } => items.push(cursor.take(length)?),
            Header { tag: SEQUENCE_END, .. } => return Ok(items.into_iter().skip(1).collect()),
            _ => return Err(damaged(Codec::Dicom, "its compressed pixels are not a list")),
        }
    }
}
