//! Decodes and transforms one cell.

use cenote_format::{DType, Error, Kind, Result, RowId, Tensor, Value};
use cenote_media::{Decoding, Recipe, Rect, Renderer};
use cenote_order::engine::Purpose;

use crate::{
    Decode, SampleInfo,
    allocator::zeroed,
    column::{ColumnConfig, Motion},
    layout::{Layout, plane},
    transform::{
        Size,
        chain::Chain,
        coordinates::Coordinates,
        draws::{Draws, Key, random},
        execute::{Format, Source},
        fused::Fused,
        plan::Plan,
        sequence::Late,
        timing::Clip,
    },
};

/// What has been read of a cell.
#[derive(Clone)]
pub(crate) enum Payload {
    Whole(Value),
    Clip(Box<Clip>),
    Part(Box<Part>),
}

/// A rectangle of an image, made RGB.
#[derive(Clone)]
pub(crate) struct Part {
    pixels: Value,
    /// Its top and its left.
    origin: [usize; 2],
    /// The size of the image.
    whole: Size,
}

/// What decoding one sample needs.
pub(crate) struct Tools<'a> {
    pub(crate) renderer: &'a mut Renderer,
    pub(crate) id: RowId,
    /// Each use starts its stream afresh, so all that belongs to a row gets the same draws.
    pub(crate) key: Key,
    /// The size of the image that the sample moves with.
    pub(crate) canvas: Option<Size>,
}

/// Decodes once what several views of a column need of a cell. Each then takes a clone of the result.
pub(crate) fn decode_for(
    views: &[&ColumnConfig],
    read: Payload,
    tools: &mut Tools<'_>,
) -> Result<Payload> {
    let [first, _, ..] = views else { return Ok(read) };
    let kind = first.column.kind();
    let file = match read {
        Payload::Clip(clip) => return Ok(Payload::Clip(Box::new(Clip::Frames(clip.frames()?)))),
        Payload::Whole(Value::Media(file))
            if first.decode != Decode::Skip && kind != Kind::Audio =>
        {
            file
        }
        other => return Ok(other),
    };
    let Some(whole) = first.picture_size(file.form()) else {
        return Ok(Payload::Whole(cenote_media::decode(kind, &file)?.into()));
    };
    let plans = views.iter().map(|view| view.chain.draw(whole, &mut view.draws(tools.key)));
    let plans = plans.collect::<Result<Vec<_>>>()?;
    let Some(crop) = plans.iter().filter_map(Plan::needed).reduce(union) else {
        return Ok(Payload::Whole(Value::Media(file)));
    };
    let recipe =
        Recipe { decoding: first.chain.decoding, ..Recipe::new(crop, crop.height, crop.width) };
    let pixels = picture([crop.height, crop.width], |out| {
        tools.renderer.render(&Value::Media(file), &recipe, out)
    })?;
    Ok(Payload::Part(Box::new(Part { pixels, origin: [crop.top, crop.left], whole })))
}

fn union(a: Rect, b: Rect) -> Rect {
    let (top, left) = (a.top.min(b.top), a.left.min(b.left));
    let height = (a.top + a.height).max(b.top + b.height) - top;
    let width = (a.left + a.width).max(b.left + b.width) - left;
    Rect { top, left, height, width }
}

/// RGB pixels in memory of their own.
fn picture(size: Size, draw: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Value> {
    let layout = Layout::picture(size);
    let mut pixels = zeroed(layout.bytes())?;
    draw(&mut pixels)?;
    Tensor::new(layout.dtype, layout.shape, pixels).map(Value::Tensor)
}

/// Changes a value, or each item of a sequence with the same draws.
fn each(
    value: Value,
    draws: &mut Draws,
    change: &mut impl FnMut(Value, &mut Draws) -> Result<Value>,
) -> Result<Value> {
    let Value::Sequence(items) = value else { return change(value, draws) };
    let start = draws.clone();
    let items = items.into_iter().map(|item| {
        *draws = start.clone();
        each(item, draws, change)
    });
    items.collect::<Result<_>>().map(Value::Sequence)
}

impl ColumnConfig {
    pub(crate) fn draws(&self, key: Key) -> Draws {
        Draws::new(key, self.stream)
    }

    /// Decodes a sample into its slot of a stacked batch.
    pub(crate) fn write(&self, read: Payload, mut tools: Tools<'_>, slot: &mut [u8]) -> Result<()> {
        let draws = &mut self.draws(tools.key);
        match &read {
            _ if !self.finish.is_empty() => {}
            Payload::Whole(Value::Tensor(classes))
                if self.column.kind() == Kind::Label
                    && (classes.dtype(), classes.data().len() * 2) == (DType::I32, slot.len()) =>
            {
                widen(classes.data(), slot);
                return Ok(());
            }
            _ if let Some((source, size)) = self.as_picture(&read) => {
                if slot.is_empty() && self.chain.is_empty() {
                    return Ok(());
                }
                return self.chain.draw(size, draws)?.run(
                    tools.renderer,
                    source,
                    Format::RGB,
                    slot,
                );
            }
            _ => {}
        }
        let value = self.unfinished(read, &mut tools, draws)?;
        let steps = || self.finish.iter().filter_map(Late::as_finish);
        if let Some(fused) = Fused::of(self.column.kind(), &value, steps())
            && (fused.steps, fused.layout.bytes()) == (steps().count(), slot.len())
            && self.erases_nothing_late(&value, draws.clone())
        {
            fused.write(slot);
            return Ok(());
        }
        match self.finished(value, &mut tools, draws)? {
            Value::Tensor(array) if array.data().len() == slot.len() => {
                slot.copy_from_slice(array.data());
                Ok(())
            }
            _ => Err(Error::corrupt("the sample does not have its recorded shape")),
        }
    }

    /// Decodes a sample into memory of its own.
    pub(crate) fn produce(&self, read: Payload, mut tools: Tools<'_>) -> Result<Value> {
        let draws = &mut self.draws(tools.key);
        let value = self.unfinished(read, &mut tools, draws)?;
        self.finished(value, &mut tools, draws)
    }

    /// A sample that is made RGB, and the size of its image.
    fn as_picture<'a>(&self, read: &'a Payload) -> Option<(Source<'a>, Size)> {
        match read {
            Payload::Whole(image @ (Value::Tensor(_) | Value::Media(_))) => {
                let size = self.picture_size(&image.form()?)?;
                Some((Source { image, origin: [0, 0], decoding: self.chain.decoding }, size))
            }
            Payload::Part(part) => {
                let decoding = Decoding::default();
                Some((Source { image: &part.pixels, origin: part.origin, decoding }, part.whole))
            }
            _ => None,
        }
    }

    /// Takes the steps in time, and the chain.
    pub(crate) fn unfinished(
        &self,
        read: Payload,
        tools: &mut Tools<'_>,
        draws: &mut Draws,
    ) -> Result<Value> {
        if let Some((source, size)) = self.as_picture(&read) {
            if size.contains(&0) && self.chain.is_empty() {
                return picture(size, |_| Ok(()));
            }
            let plan = self.chain.draw(size, draws)?;
            return picture(plan.size(), |out| plan.run(tools.renderer, source, Format::RGB, out));
        }
        let array = match read {
            Payload::Clip(clip) => self.timing.decode_clip(*clip)?,
            Payload::Part(part) => return Ok(part.pixels),
            Payload::Whole(value) => match value {
                _ if self.decode == Decode::Skip => return Ok(value),
                Value::Sequence(_) => {
                    return each(value, draws, &mut |item, draws| {
                        self.unfinished(Payload::Whole(item), tools, draws)
                    });
                }
                Value::Tensor(_) | Value::Media(_)
                    if self.timing.changes_audio()
                        && let Some(form) = value.form() =>
                {
                    let mut random = random(Purpose::Time, tools.key, self.stream);
                    self.timing.audio(&value, &form, &mut random)?
                }
                Value::Media(media) => cenote_media::decode(self.column.kind(), &media)?,
                Value::Tensor(classes) if self.column.kind() == Kind::Label => {
                    classes.cast(DType::I64)?
                }
                Value::Tensor(array) => array,
                other => return Ok(other),
            },
        };
        self.motion.apply(&self.chain, array, tools, draws).map(Value::Tensor)
    }

    pub(crate) fn finished(
        &self,
        mut value: Value,
        tools: &mut Tools<'_>,
        draws: &mut Draws,
    ) -> Result<Value> {
        let kind = self.column.kind();
        let mut steps = &self.finish[..];
        while let [step, rest @ ..] = steps {
            if let Some(fused) = Fused::of(kind, &value, steps.iter().map_while(Late::as_finish)) {
                steps = &steps[fused.steps..];
                value = fused.into_value()?;
                continue;
            }
            value = match step {
                Late::Finish(step) => {
                    let seed = random(Purpose::Closure, tools.key, self.stream).bits();
                    step.apply(kind, value, SampleInfo { id: tools.id, seed })?
                }
                Late::Pixels(chain) => each(value, draws, &mut |item, draws| match item {
                    Value::Null => Ok(item),
                    Value::Tensor(array) => Motion::of(&self.column)
                        .apply(chain, array, tools, draws)
                        .map(Value::Tensor),
                    _ => Err(Error::invalid(
                        "a closure must give an array to the transforms after it",
                    )),
                })?,
            };
            steps = rest;
        }
        Ok(value)
    }

    /// Most samples are not erased, and their last steps then take one pass.
    fn erases_nothing_late(&self, value: &Value, mut draws: Draws) -> bool {
        let axis = usize::from(self.column.kind() == Kind::Video);
        let Some(Ok(size)) = value.as_tensor().map(|array| plane(array.shape(), axis)) else {
            return false;
        };
        let mut chains = self.finish.iter().filter_map(Late::as_chain);
        chains.all(|chain| chain.draw(size, &mut draws).is_ok_and(|plan| plan.changes_nothing()))
    }
}

impl Motion {
    fn apply(
        &self,
        chain: &Chain,
        array: Tensor,
        tools: &mut Tools<'_>,
        draws: &mut Draws,
    ) -> Result<Tensor> {
        match (self, tools.canvas) {
            (Self::None, _) => Ok(array),
            (Self::Coordinates(_), None) => array.cast(Coordinates::dtype(array.dtype())),
            (Self::Coordinates(coordinates), Some(size)) => {
                coordinates.moved(&array, &chain.draw(size, draws)?)
            }
            (&Self::Pixels(axis, role), canvas) => {
                let stored = plane(array.shape(), axis)?;
                let size = canvas.unwrap_or(stored);
                if size != stored && !array.shape()[..axis].contains(&0) {
                    return Err(Error::invalid(format!(
                        "the mask is {}×{} and its image {}×{}, so they cannot move together; let \
                         it follow no image, or give it transforms of its own",
                        stored[0], stored[1], size[0], size[1]
                    )));
                }
                let channels = array.shape()[axis + 2..].iter().product();
                let format = Format { role, dtype: array.dtype(), channels };
                chain.check(format)?;
                chain.draw(size, draws)?.run_planes(tools.renderer, array, axis, format)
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
