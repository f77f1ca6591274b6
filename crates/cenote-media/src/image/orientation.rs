//! The orientation that an image's metadata ask for, by Pillow's rule.

use memchr::memmem;

use super::ifd::Directory;

const ORIENTATION: u16 = 274;

/// The tags of an EXIF block. A damaged block has none, as in viewers.
pub(super) fn exif_tags(block: &[u8]) -> Option<Directory<'_>> {
    Directory::first(block.strip_prefix(b"Exif\0\0").unwrap_or(block))
}

/// From 2 to 8, or 0 for none. XMP counts only where the tags have no orientation at all.
pub(super) fn choose(tags: Option<Directory<'_>>, xmp: Option<&[u8]>) -> u8 {
    let stated = tags.and_then(|tags| tags.values(ORIENTATION).next()).or_else(|| of_xmp(xmp?));
    stated.filter(|value| (2..=8).contains(value)).unwrap_or(0) as u8
}

/// XMP gives a property as an attribute or as an element.
fn of_xmp(xmp: &[u8]) -> Option<usize> {
    const NAME: &[u8] = b"tiff:Orientation";
    memmem::find_iter(xmp, NAME).find_map(|at| match xmp[at + NAME.len()..] {
        [b'=', b'"', digit @ b'0'..=b'9', ..] | [b'>', digit @ b'0'..=b'9', ..] => {
            Some(usize::from(digit - b'0'))
        }
        _ => None,
    })
}
