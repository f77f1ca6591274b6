//! What the detection formats share: images with boxes, masks and polygons.

mod mask;
mod polygon;
mod scene;
mod sidecar;

use cenote_format::{Column, Error, Kind, Result, Tensor, Value};

pub(super) use self::{
    mask::{Mask, Masks, Size, counts_from_text, counts_to_text},
    polygon::hull,
    scene::{Object, Scene, Scenes, Shapes},
    sidecar::{Sidecars, warn_of_orphans},
};
use crate::{
    import::{Row, Sink, Slot},
    source::Source,
};

pub(super) const OTHER_SIZE: &str = "an annotation states another size than its upright image has, \
    so its shapes may not line up; the image may have been resized, or have an EXIF orientation";

/// The columns that every detection format begins with.
#[derive(Clone, Copy)]
pub(super) struct ImageSlots {
    image: Slot,
    path: Slot,
}

impl ImageSlots {
    pub(super) fn declare(sink: &mut Sink) -> Result<Self> {
        let image = sink.column(Column::image("image"))?;
        Ok(Self { image, path: sink.column(Column::text("path"))? })
    }

    /// Begins a row with its image, and gives that image's upright size.
    pub(super) fn read(self, source: &Source, path: &str) -> Result<(Row, Size)> {
        let image = source.read_media(Kind::Image, path)?;
        let size = image.form().as_ref().map(Size::of).unwrap_or_default();
        let mut row = Row::new();
        row.set(self.image, image);
        row.set(self.path, path);
        Ok((row, size))
    }
}

/// Declares a column only if the source has anything for it.
pub(super) fn optional(sink: &mut Sink, is_present: bool, column: Column) -> Result<Option<Slot>> {
    is_present.then(|| sink.column(column)).transpose()
}

/// Warns of a box, given by its left, top, right and bottom, that is empty or leaves the frame.
pub(super) fn check_box(row: &mut Row, [left, top, right, bottom]: [f64; 4], frame: Size) {
    // Coordinates are rounded in the files, so a box on the edge often passes it by a hair.
    const SLACK: f64 = 0.05;
    if right <= left || bottom <= top {
        row.warn("a box with no area was kept as it is");
    } else if left.min(top) < -SLACK
        || right > frame.width as f64 + SLACK
        || bottom > frame.height as f64 + SLACK
    {
        row.warn("a box that reaches outside its image was kept as it is");
    }
}

/// Numbers as a `float32` tensor whose axes after the first are `item`.
pub(super) fn floats(count: usize, item: &[usize], numbers: &[f64]) -> Result<Value> {
    let elements = numbers.iter().map(|&number| number as f32).collect();
    Tensor::from_vec([&[count], item].concat(), elements).map(Value::Tensor)
}

/// An exporter keeps a few files open for each split.
pub(super) const MAX_SPLITS: usize = 100;

pub(super) fn too_many_splits() -> Error {
    Error::invalid(format!(
        "the column split has more than {MAX_SPLITS} values; leave it out with --query"
    ))
}
