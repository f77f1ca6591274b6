//! How boxes are written, which stays known in a plain tensor that is computed from them.
//!
//! One box, or the sum of two sets, is no column of boxes. Such a tensor says in its metadata what
//! its four numbers are, so that they are never read in another format.

use cenote_format::{BoxFormat, BoxUnit, Column, DType, Error, Kind, Result};
use serde_json::json;

pub(crate) type Style = (BoxFormat, BoxUnit);

const FORMAT: &str = "box_format";
const UNIT: &str = "box_unit";

/// That of a column of boxes, or of the boxes that a tensor came from.
pub(crate) fn of(column: &Column) -> Option<Style> {
    if let Kind::Boxes { format, unit } = column.kind() {
        return Some((format, unit));
    }
    let item = |key: &str| column.metadata().get(key).cloned();
    serde_json::from_value(item(FORMAT)?).ok().zip(serde_json::from_value(item(UNIT)?).ok())
}

/// The column with this style noted, if it is a plain tensor that could hold boxes.
pub(crate) fn noted(column: Column, style: Option<Style>) -> Column {
    let has_fours = column.shape().is_some_and(|axes| axes.last() == Some(&Some(4)));
    let may_be_boxes =
        has_fours && column.kind() == Kind::Tensor && column.dtype() != Some(DType::Bool);
    match style.filter(|_| may_be_boxes) {
        Some((format, unit)) => {
            column.with_metadata(FORMAT, json!(format)).with_metadata(UNIT, json!(unit))
        }
        None => column,
    }
}

/// The one style of those columns that have any.
pub(crate) fn shared<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Result<Option<Style>> {
    let mut styles = columns.into_iter().filter_map(of);
    let Some(first) = styles.next() else { return Ok(None) };
    let Some(other) = styles.find(|style| *style != first) else { return Ok(Some(first)) };
    let words = |(format, unit): Style| {
        [format!("{format:?}"), format!("{unit:?}")].map(|word| word.to_lowercase())
    };
    let ([format, unit], other) = (words(first), words(other).join(" "));
    Err(Error::invalid(format!(
        "boxes in {other} do not go with boxes in {format} {unit}; convert them with \
         TO_BOXES(boxes, '{format}', '{unit}')"
    )))
}
