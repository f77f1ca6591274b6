//! Decodes and transforms one cell.

use cenote_format::{DType, Error, Kind, Result, RowId, Tensor, Value};
use cenote_media::Renderer;
use cenote_order::engine::{Purpose, Random};

use crate::{
    Decode, SampleInfo,
    allocator::zeroed,
    column::{ColumnConfig, Motion},
    layout::plane,
    transform::{Size, coordinates::Coordinates, fused::Fused, timing::Clip},
};

/// What has been read of a cell.
pub(crate) enum Payload {
    Whole(Value),
    Clip(Box<Clip>),
}

/// What decoding one sample needs.
pub(crate) struct Tools<'a> {
    pub(crate) renderer: &'a mut Renderer,
    pub(crate) id: RowId,
    /// The seed, the epoch and the position. Each use starts its stream afresh, so all that belongs
    /// to a row gets the same draws.
    pub(crate) key: [u64; 3],
    /// The size of the image that the sample moves with.
    pub(crate) canvas: Option<Size>,
}

impl Tools<'_> {
    fn random(&self, purpose: Purpose) -> Random {
        Random::new(purpose, &self.key)
    }
}

impl ColumnConfig {
    /// Decodes a sample into its slot of a stacked batch.
    pub(crate) fn write(&self, read: Payload, mut tools: Tools<'_>, slot: &mut [u8]) -> Result<()> {
        match &read {
            _ if !self.finish.is_empty() => {}
            Payload::Whole(Value::Tensor(classes))
                if self.column.kind() == Kind::Label
                    && (classes.dtype(), classes.data().len() * 2) == (DType::I32, slot.len()) =>
            {
                widen(classes.data(), slot);
                return Ok(());
            }
            Payload::Whole(value) => {
                if let Some(size) = value.form().and_then(|form| self.picture_size(&form)) {
                    return self.render(value, size, &mut tools, slot);
                }
            }
            Payload::Clip(_) => {}
        }
        let value = self.unfinished(read, &mut tools)?;
        if let Some(fused) = Fused::of(self.column.kind(), &value, &self.finish)
            && (fused.steps, fused.layout.bytes()) == (self.finish.len(), slot.len())
        {
            fused.write(slot);
            return Ok(());
        }
        match self.finished(value, &tools)? {
            Value::Tensor(array) if array.data().len() == slot.len() => {
                slot.copy_from_slice(array.data());
                Ok(())
            }
            _ => Err(Error::corrupt("the sample does not have its recorded shape")),
        }
    }

    /// Decodes a sample into memory of its own.
    pub(crate) fn produce(&self, read: Payload, mut tools: Tools<'_>) -> Result<Value> {
        let value = self.unfinished(read, &mut tools)?;
        self.finished(value, &tools)
    }

    fn unfinished(&self, read: Payload, tools: &mut Tools<'_>) -> Result<Value> {
        match read {
            Payload::Whole(value) if self.decode == Decode::Skip => Ok(value),
            Payload::Whole(value) => self.decoded(value, tools),
            Payload::Clip(clip) => {
                self.moved(self.timing.decode_clip(*clip)?, tools).map(Value::Tensor)
            }
        }
    }

    fn finished(&self, mut value: Value, tools: &Tools<'_>) -> Result<Value> {
        let kind = self.column.kind();
        let mut steps = &self.finish[..];
        while let [step, rest @ ..] = steps {
            if let Some(fused) = Fused::of(kind, &value, steps) {
                steps = &steps[fused.steps..];
                value = fused.into_value()?;
            } else {
                let info = SampleInfo { id: tools.id, seed: tools.random(Purpose::Closure).bits() };
                value = step.apply(kind, value, info)?;
                steps = rest;
            }
        }
        Ok(value)
    }

    fn render(
        &self,
        image: &Value,
        size: Size,
        tools: &mut Tools<'_>,
        out: &mut [u8],
    ) -> Result<()> {
        if out.is_empty() && self.chain.is_empty() {
            return Ok(());
        }
        let frame = self.chain.frame(size, &mut tools.random(Purpose::Transform))?;
        self.chain.render(tools.renderer, (image, &frame), out)
    }

    fn decoded(&self, value: Value, tools: &mut Tools<'_>) -> Result<Value> {
        let form = match value {
            Value::Sequence(items) => {
                let items = items.into_iter().map(|item| self.decoded(item, tools));
                return items.collect::<Result<_>>().map(Value::Sequence);
            }
            Value::Tensor(_) | Value::Media(_) if let Some(form) = value.form() => form,
            _ => return Ok(value),
        };
        if let Some(size) = self.picture_size(&form) {
            let layout = self.picture_layout(size);
            let mut pixels = zeroed(layout.bytes())?;
            self.render(&value, size, tools, &mut pixels)?;
            return Tensor::new(layout.dtype, layout.shape, pixels).map(Value::Tensor);
        }
        let array = match value {
            _ if self.timing.changes_audio() => {
                self.timing.audio(&value, &form, &mut tools.random(Purpose::Time))?
            }
            Value::Media(media) => cenote_media::decode(self.column.kind(), &media)?,
            Value::Tensor(classes) if self.column.kind() == Kind::Label => {
                classes.cast(DType::I64)?
            }
            Value::Tensor(array) => array,
            other => return Ok(other),
        };
        self.moved(array, tools).map(Value::Tensor)
    }

    fn moved(&self, array: Tensor, tools: &mut Tools<'_>) -> Result<Tensor> {
        let key = tools.key;
        let frame = |size| self.chain.frame(size, &mut Random::new(Purpose::Transform, &key));
        match (&self.motion, tools.canvas) {
            (Motion::None, _) => Ok(array),
            (Motion::Coordinates(_), None) => array.cast(Coordinates::dtype(array.dtype())),
            (Motion::Coordinates(coordinates), Some(size)) => {
                coordinates.moved(&array, size, &frame(size)?)
            }
            (&Motion::Pixels(axis, filter), canvas) => {
                let stored = plane(array.shape(), axis)?;
                let size = canvas.unwrap_or(stored);
                if size != stored && !array.shape()[..axis].contains(&0) {
                    return Err(Error::invalid(format!(
                        "the mask is {}×{} and its image {}×{}, so they cannot move together; let \
                         it follow no image, or give it transforms of its own",
                        stored[0], stored[1], size[0], size[1]
                    )));
                }
                self.chain.warp(tools.renderer, (&array, &frame(size)?), (axis, filter))
            }
        }
    }
}

/// Writes `int32` class numbers as `int64`.
#[inline]
pub(crate) fn widen(classes: &[u8], slot: &mut [u8]) {
    for (wide, &class) in slot.as_chunks_mut().0.iter_mut().zip(classes.as_chunks().0) {
        *wide = i64::from(i32::from_le_bytes(class)).to_le_bytes();
    }
}
