//! Fits computed values to the column that they are written to.

use arrow::compute::kernels::cast_utils::string_to_datetime;
use cenote_format::{
    Cells, Column, Content, Context, DType, Error, ErrorPlace, Kind, Result, Tensor, Value,
};

use crate::{functions::class_names, types};

/// Converts where nothing is lost but a float's last digits. The error names the row.
pub(super) fn conform(cells: Cells, from: &Column, to: &Column) -> Result<Cells> {
    if matches!(to.kind(), Kind::Boxes { .. }) {
        types::style::shared([to, from]).in_column(to.name()).at(|| ErrorPlace::Row(0))?;
    }
    let is_named = from.kind() == Kind::Label
        && (to.kind() == Kind::Label || to.kind().content() == Content::Text);
    let keeps_classes = to.kind() == Kind::Label && from.classes() == to.classes();
    if (!is_named || keeps_classes)
        && let Some(buffer) = cells.as_buffer().and_then(|buffer| to.admit_buffer(buffer))
    {
        return Ok(buffer.into());
    }
    let conform_one = |value: Value| {
        let value = if is_named { class_names(&value, from.classes())? } else { value };
        let value = converted(value, to, to.nesting()).in_column(to.name())?;
        // A transaction inspects files, and encodes arrays, before it checks them.
        if to.kind().content() == Content::Media { Ok(value) } else { to.admit(value) }
    };
    let values = cells.into_values()?.into_iter().zip(0..);
    values.map(|(value, row)| conform_one(value).at(|| ErrorPlace::Row(row))).collect()
}

fn converted(value: Value, to: &Column, nesting: usize) -> Result<Value> {
    let holds_arrays = matches!(to.kind().content(), Content::Array | Content::Media);
    Ok(match value {
        Value::Null => value,
        _ if nesting > 0 => {
            let items =
                types::rows_of(&value)?.into_iter().map(|item| converted(item, to, nesting - 1));
            Value::Sequence(items.collect::<Result<_>>()?)
        }
        Value::Text(text) if to.kind() == Kind::Timestamp => {
            let utc: arrow::array::timezone::Tz =
                "+00:00".parse().map_err(|_| Error::unsupported("UTC is unknown"))?;
            let time = string_to_datetime(&utc, &text).map_err(|_| {
                Error::invalid(format!("{text:?} is no time such as '2024-05-01 12:00:00'"))
            })?;
            time.timestamp_micros().into()
        }
        Value::Sequence(ref items)
            if holds_arrays && !items.iter().any(|item| item.as_str().is_some()) =>
        {
            fitted(types::stacked(&value, to.dtype().unwrap_or(DType::U8))?, to)?.into()
        }
        Value::Tensor(tensor) if holds_arrays => fitted(tensor, to)?.into(),
        other => other,
    })
}

fn fitted(tensor: Tensor, to: &Column) -> Result<Tensor> {
    // Integer arithmetic gives `int64`, which no image has.
    let is_widened_image = to.kind() == Kind::Image && tensor.dtype() == DType::I64;
    let dtype = to.dtype().unwrap_or(if is_widened_image { DType::U8 } else { tensor.dtype() });
    match to.shape() {
        // `[]` is the empty value of any rank.
        Some(axes) if tensor.shape() == [0] && axes.contains(&None) => Tensor::new(
            dtype,
            axes.iter().map(|axis| axis.unwrap_or(0)).collect::<Vec<_>>(),
            Vec::new(),
        ),
        _ => types::size::cast(&tensor, dtype),
    }
}
