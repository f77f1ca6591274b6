//! Tells a column of masks, whose palette indexes are classes, from one of pictures.

use bytes::Bytes;
use cenote_format::{Codec, Form, Kind, Setting};
use cenote_media::inspect;

use super::Columns;
use crate::import::Sink;

/// A word of a name that starts like one of these says that its images are masks.
const BEGINNINGS: [&str; 9] =
    ["annot", "groundtruth", "instance", "label", "mask", "parsing", "seg", "semantic", "trimap"];
const WORDS: [&str; 5] = ["ann", "gt", "panoptic", "target", "truth"];

impl Columns<'_> {
    /// The kind for a column of image files, from its first `file`, that one's `path` and the files
    /// of its `row`. It is `mask` if that file has a palette, and either a name says so or the row
    /// has a picture of its size.
    pub(crate) fn kind_of_images<'b>(
        &self,
        name: &str,
        path: &str,
        file: &Bytes,
        mut row: impl Iterator<Item = &'b Bytes>,
        sink: &mut Sink,
    ) -> Kind {
        match self.earlier(name) {
            _ if self.given(name).is_some() => return Kind::Image,
            Some(column) if column.kind() == Kind::Mask => return Kind::Mask,
            Some(_) => return Kind::Image,
            None => {}
        }
        let Some(form) = form_with_palette(file) else { return Kind::Image };
        if names_masks(name) || names_masks(path) {
            return Kind::Mask;
        }
        let is_its_picture = |other: &Bytes| {
            let picture = inspect(Kind::Image, other.clone());
            picture.is_ok_and(|picture| picture.form().shape.starts_with(&form.shape))
                && form_with_palette(other).is_none()
        };
        // Every GIF has a palette.
        if form.codec == Codec::Gif || !row.any(is_its_picture) {
            return Kind::Image;
        }
        let as_image = self.input.spell(&Setting::new("type").set_to(format!("{name}=image")));
        sink.warn(&format!(
            "column {name:?} was read as masks, with the indexes of its palettes; {as_image} gives \
             their colours"
        ));
        Kind::Mask
    }
}

/// A file's form as a mask, if it would have colours as an image.
fn form_with_palette(file: &Bytes) -> Option<Form> {
    let mask = inspect(Kind::Mask, file.clone()).ok()?;
    let image = inspect(Kind::Image, file.clone()).ok()?;
    (image.form().shape.last() != Some(&1)).then(|| mask.form().clone())
}

fn names_masks(name: &str) -> bool {
    name.to_ascii_lowercase().split(|c: char| !c.is_ascii_alphabetic()).any(|word| {
        WORDS.contains(&word)
            || word.ends_with("mask")
            || BEGINNINGS.iter().any(|beginning| word.starts_with(beginning))
    })
}
