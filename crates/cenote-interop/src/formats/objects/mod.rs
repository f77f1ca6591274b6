//! What the detection formats share: images with boxes, masks and polygons.

mod canvas;
mod mask;
mod names;
mod polygon;
mod scene;
mod sidecar;

use std::io::Read;

use cenote_format::{Column, DType, Error, Form, Kind, Result, Tensor, Value};

pub(super) use self::{
    canvas::Canvas,
    mask::{Mask, Masks, Size, counts_from_text, counts_to_text},
    names::Images,
    polygon::hull,
    scene::{Object, Scene, Scenes, Shapes},
    sidecar::{Sidecars, is_in_folder},
};
use crate::{
    import::{Input, Row, Sink, Slot},
    source::{Entry, Source},
};

/// The item of a column of `ltrb` boxes that is 1 if they name their first and last pixels counting
/// from 1, as in Pascal VOC, and 0 if they give the distances of their edges, as all others do.
pub(super) const FIRST_PIXEL: &str = "first_pixel";
pub(super) const SNIFFED_BYTES: u64 = 256 << 10;

/// Where a pixel starts that is counted from 1. Some tools write 0 for a box at the image's edge.
pub(super) fn pixel_start(pixel: f64) -> f64 {
    if (0.0..1.0).contains(&pixel) { 0.0 } else { pixel - 1.0 }
}

/// The start of a text file, to tell its format by its ASCII.
///
/// It is lossy: a file in an unnamed encoding must be known for what it is, and then refused.
pub(super) fn sniff(source: &Source, file: &Entry) -> String {
    let start = source.read_range(&file.path, 0..file.size.min(SNIFFED_BYTES)).unwrap_or_default();
    let mut text = Vec::new();
    // Neither a slice nor its decoder can fail.
    _ = source.encoding().stream(&start[..]).read_to_end(&mut text);
    String::from_utf8_lossy(&text).replace('\0', "").replace('\r', "\n")
}

/// The columns that every detection format begins with.
#[derive(Clone, Copy)]
pub(super) struct ImageSlots {
    image: Slot,
    path: Slot,
    applies_exif: bool,
}

impl ImageSlots {
    pub(super) fn declare(input: &Input, sink: &mut Sink) -> Result<Self> {
        Ok(Self {
            image: sink.column(Column::image("image"))?,
            path: sink.column(Column::text("path"))?,
            applies_exif: applies_exif(input),
        })
    }

    /// Begins a row with its image, and gives that image's form as the dataset will decode it.
    pub(super) fn read(self, source: &Source, path: &str) -> Result<(Row, Form)> {
        let image = source.read_media(Kind::Image, path)?;
        let form = image.form().ok_or_else(|| Error::invalid("it is no image"))?;
        let mut row = Row::new();
        row.set(self.image, image);
        row.set(self.path, path);
        Ok((row, as_decoded(form, self.applies_exif)))
    }
}

/// Whether the dataset will decode the column `image` upright.
pub(super) fn applies_exif(input: &Input) -> bool {
    input.schema.get("image").is_none_or(Column::applies_exif)
}

/// An image's form as its column decodes it.
pub(super) fn as_decoded(mut form: Form, applies_exif: bool) -> Form {
    if !applies_exif && std::mem::take(&mut form.orientation) >= 5 {
        form.shape.swap(0, 1);
    }
    form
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

/// Whether a keypoint's third number is a model's confidence, and not a visibility.
pub(super) fn is_confidence(number: f64) -> bool {
    0.0 < number && number < 1.0
}

/// The column of a confidence for each keypoint.
pub(super) fn keypoint_scores() -> Column {
    Column::tensor("keypoint_scores", DType::F32).with_shape([None, None])
}

/// Takes the confidences out of one object's keypoints, and leaves visibilities in their place.
///
/// They are NaN for an object that has visibilities already.
pub(super) fn take_confidences(keypoints: &mut [f64]) -> Vec<f64> {
    let points = keypoints.as_chunks_mut::<3>().0;
    if points.iter().any(|point| !(0.0..=1.0).contains(&point[2])) {
        return vec![f64::NAN; points.len()];
    }
    let take = |[x, y, third]: &mut [f64; 3]| {
        let visibility = match *third {
            _ if (*x, *y) == (0.0, 0.0) => 0.0,
            0.5.. => 2.0,
            _ => 1.0,
        };
        std::mem::replace(third, visibility)
    };
    points.iter_mut().map(take).collect()
}

/// An exporter keeps a few files open for each split.
pub(super) const MAX_SPLITS: usize = 100;

pub(super) fn too_many_splits() -> Error {
    Error::invalid(format!(
        "the column split has more than {MAX_SPLITS} values; leave it out with --query"
    ))
}
