//! Images, masks and clips at another height and width.

use cenote_format::{Column, DType, Error, Kind, Result, Tensor, Value};
use cenote_media::{Filter, Recipe, Rect, Renderer};

use super::{
    Function,
    call::{Call, call, decoded},
    exactly, lanes, literal,
};
use crate::types::{self, Typed};

pub(super) const FUNCTIONS: &[Function] = &[Function("resize", 2..=3, bind)];

/// A resize keeps a table with an entry for each row and column.
const MAX_SIDE: i64 = 1 << 20;

fn bind(name: &'static str, mut args: Vec<Typed>) -> Result<Typed> {
    if args.len() == 3 {
        let sides = args.split_off(1);
        args.push(literal::bind(name, sides)?);
    }
    let [image, size] = exactly(args)?;
    lanes::numeric(&image)?;
    if !size.has_items() || !size.dtype().is_some_and(DType::is_integer) {
        return Err(not_a_size());
    }
    let written = size.as_constant().map(|size| sides(&size)).transpose()?;
    let returns =
        if image.is_null() { image.column.clone() } else { resized(&image.column, written)? };
    Ok(call(name, vec![image, size], returns, |args, call: &Call| {
        let kind = call.args[0].kind();
        resize(&decoded(&args[0], kind)?, kind, sides(&args[1])?)
    }))
}

fn not_a_size() -> Error {
    Error::invalid("the size is a height and a width from 1 to 2^20, as in RESIZE(image, 224, 224)")
}

fn sides(size: &Value) -> Result<[usize; 2]> {
    match lanes::ints(&types::stacked(size, DType::I64)?)?[..] {
        [height @ 1..=MAX_SIDE, width @ 1..=MAX_SIDE] => Ok([height as usize, width as usize]),
        _ => Err(not_a_size()),
    }
}

/// The axis of the height. The width's is the next.
fn height_axis(kind: Kind, rank: usize) -> Result<usize> {
    match (kind, rank) {
        (Kind::InstanceMasks, 3) | (Kind::Video | Kind::Tensor, 4) => Ok(1),
        (Kind::Image | Kind::Mask | Kind::Tensor, 2 | 3) => Ok(0),
        _ => Err(Error::invalid(format!(
            "it takes an image, masks, a video or a tensor of 2 to 4 axes, not {kind} of {rank}"
        ))),
    }
}

fn resized(column: &Column, sides: Option<[usize; 2]>) -> Result<Column> {
    if column.nesting() > 0 && column.kind() != Kind::Polygons {
        return Ok(resized(&types::item_of(column), sides)?.into_sequence());
    }
    let mut axes = types::axes(column);
    let at = height_axis(column.kind(), axes.as_ref().map_or(3, Vec::len))?;
    if let Some(axes) = &mut axes {
        axes[at..at + 2].copy_from_slice(&sides.map_or([None; 2], |sides| sides.map(Some)));
    }
    Ok(types::reshaped(column, axes))
}

fn resize(value: &Value, kind: Kind, sides: [usize; 2]) -> Result<Value> {
    let tensor = match value {
        Value::Tensor(tensor) => tensor,
        Value::Sequence(items) => {
            let items = items.iter().map(|item| resize(item, kind, sides));
            return items.collect::<Result<_>>().map(Value::Sequence);
        }
        other => return Ok(other.clone()),
    };
    let (dtype, at) = (tensor.dtype(), height_axis(kind, tensor.shape().len())?);
    let (mut shape, old) = (tensor.shape().to_vec(), &tensor.shape()[at..]);
    shape[at..at + 2].copy_from_slice(&sides);
    let mut data = vec![0; types::size::elements(&shape, dtype.size())? * dtype.size()];
    if shape.contains(&0) {
        return Tensor::new(dtype, shape, data).map(Value::Tensor);
    }
    if old.contains(&0) {
        let shape = tensor.shape();
        return Err(Error::invalid(format!("a tensor of shape {shape:?} has no pixels")));
    }
    let (crop, [height, width]) = (Rect { top: 0, left: 0, height: old[0], width: old[1] }, sides);
    let recipe = Recipe::new(crop, height, width);
    let (frames, mut renderer) = (if at == 0 { 1 } else { shape[0] }, Renderer::new());
    let (old_size, size) = (tensor.data().len() / frames, data.len() / frames);
    for (frame, out) in tensor.data().chunks(old_size).zip(data.chunks_mut(size)) {
        let frame = Tensor::new(dtype, old, tensor.data().slice_ref(frame))?;
        // As the loader resizes, so that both give a model the same pixels.
        match (kind, dtype, old) {
            (Kind::Mask, ..) => Recipe { filter: Filter::Nearest, ..recipe }.apply(&frame, out)?,
            (_, DType::U8, [_, _, 3]) => renderer.render(&frame.into(), &recipe, out)?,
            _ => recipe.apply(&frame, out)?,
        }
    }
    Tensor::new(dtype, shape, data).map(Value::Tensor)
}
