//! The dtype and shape that a column's samples are delivered in, known before they are read.

use std::fmt;

use cenote_dataset::Cell;
use cenote_format::{Codec, Content, DType, Error, Form, Kind, Result, Shape, Tensor};

use crate::{
    Decode,
    column::{ColumnConfig, Motion},
    transform::{Size, coordinates::Coordinates, draws::Key, sequence::Late},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layout {
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
}

/// What a sample's layout depends on, beside its form.
#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    /// With none, a length that is drawn is given as 0.
    pub(crate) key: Option<Key>,
    /// The size of the image that the sample moves with, if there is one.
    pub(crate) canvas: Option<Size>,
}

impl Layout {
    pub(crate) fn picture([height, width]: Size) -> Self {
        Self { dtype: DType::U8, shape: Shape::from_slice(&[height, width, 3]) }
    }

    pub(crate) fn of(array: &Tensor) -> Self {
        Self { dtype: array.dtype(), shape: Shape::from_slice(array.shape()) }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.shape.iter().fold(self.dtype.size(), |size, &axis| size.saturating_mul(axis))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Form::new(Codec::Raw, self.dtype, &self.shape).fmt(f)
    }
}

/// The height and width of a sample whose height is this axis.
pub(crate) fn plane(shape: &[usize], axis: usize) -> Result<Size> {
    let size = shape.get(axis..).and_then(<[usize]>::first_chunk).copied();
    size.ok_or_else(|| Error::invalid(format!("the shape {shape:?} has no height and width")))
}

impl ColumnConfig {
    /// The height and width of a sample that is made RGB.
    pub(crate) fn picture_size(&self, form: &Form) -> Option<Size> {
        match form.shape[..] {
            _ if self.decode != Decode::Rgb => None,
            [height, width] | [height, width, 1 | 3 | 4] => Some([height, width]),
            // In a file they are grey and alpha. In an array they may be anything, such as red and
            // green from a slice, so they are left alone.
            [height, width, 2] if form.codec != Codec::Raw => Some([height, width]),
            _ => None,
        }
    }

    pub(crate) fn layout(&self, form: &Form, row: Row) -> Result<Layout> {
        let kind = self.column.kind();
        let layout = match self.picture_size(form) {
            Some(size) => Layout::picture(self.moved_size(size, row.key)?),
            None => {
                let mut layout = self.timing.layout(form)?;
                match self.motion {
                    Motion::None if kind == Kind::Label => layout.dtype = DType::I64,
                    Motion::None => {}
                    Motion::Coordinates(_) => layout.dtype = Coordinates::dtype(layout.dtype),
                    Motion::Pixels(axis, _) => {
                        let stored = plane(&layout.shape, axis)?;
                        let size = self.moved_size(row.canvas.unwrap_or(stored), row.key)?;
                        layout.shape[axis..axis + 2].copy_from_slice(&size);
                    }
                }
                layout
            }
        };
        let steps = self.finish.iter().filter_map(Late::as_finish);
        Ok(steps.fold(layout, |layout, step| step.layout(kind, layout)))
    }

    fn moved_size(&self, image: Size, key: Option<Key>) -> Result<Size> {
        let known = self.chain.known_size(image);
        match key {
            Some(key) if known.contains(&0) && !self.chain.is_empty() => {
                Ok(self.chain.draw(image, &mut self.draws(key))?.size())
            }
            _ => Ok(known),
        }
    }

    /// Bytes that a cell takes in a batch.
    pub(crate) fn delivered_bytes(&self, cell: &Cell, row: Row) -> u64 {
        let form =
            cell.form().filter(|_| self.decode != Decode::Skip && self.column.nesting() == 0);
        let layout = form.and_then(|form| self.layout(form, row).ok());
        match (layout, self.column.kind().content()) {
            (Some(layout), Content::Array | Content::Media) => layout.bytes() as u64,
            _ => cell.size(),
        }
    }

    /// For a batch with no samples: the column's shape, with 0 for each length that varies.
    pub(crate) fn empty_layout(&self) -> Result<Layout> {
        let kind = self.column.kind();
        if self.decode == Decode::Skip || matches!(kind.content(), Content::Text | Content::Bytes) {
            return Ok(Layout { dtype: DType::U8, shape: Shape::from_slice(&[0]) });
        }
        let axes = self.column.shape().unwrap_or_default();
        let mut shape: Shape = axes.iter().map(|axis| axis.unwrap_or(0)).collect();
        if let Some(channels @ 0) = shape.last_mut()
            && (self.decode == Decode::Rgb || kind == Kind::Video)
        {
            *channels = 3;
        }
        let form = Form::new(Codec::Raw, self.column.dtype().unwrap_or(DType::U8), shape);
        self.layout(&form, Row::default())
    }
}
