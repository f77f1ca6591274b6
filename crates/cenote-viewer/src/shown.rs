//! A cell as the page gets it.

use cenote_dataset::Cell;
use cenote_format::{
    BoxFormat, BoxUnit, Column, Content, DType, Error, Kind, Number, Tensor, Value,
};
use chrono::{DateTime, SecondsFormat};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::samples::{Layout, picture_size};

/// JavaScript's numbers hold every integer below this.
const EXACT: u128 = 1 << 53;
const FIRST_ITEMS: usize = 16;

/// How much of a cell is read and sent.
#[derive(Clone, Copy)]
pub(crate) struct Detail {
    /// Bytes of the largest cell to read.
    pub(crate) bytes: u64,
    /// The same for a plain array, whose values say little at a glance.
    array_bytes: u64,
    letters: usize,
    values: usize,
}

impl Detail {
    pub(crate) const BRIEF: Self =
        Self { bytes: 256 << 10, array_bytes: 256, letters: 1000, values: 16 };
    pub(crate) const FULL: Self =
        Self { bytes: 16 << 20, array_bytes: 16 << 20, letters: 1 << 20, values: 4096 };
}

#[derive(Serialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(crate) enum Shown {
    Error { message: String },
    Number { value: Json },
    Text { text: String, cut: bool },
    Labels { classes: Vec<i64> },
    Boxes { boxes: Vec<f32>, fractions: bool },
    Polygons { polygons: Vec<Vec<f32>>, objects: Vec<usize> },
    Keypoints { objects: Vec<Vec<f32>> },
    Points { points: Vec<f32> },
    Array { dtype: DType, shape: Vec<usize>, values: Vec<Json>, cut: bool },
    Media(Json),
    Sequence { length: usize, items: Vec<Option<Shown>> },
    Large { bytes: u64 },
}

impl From<Error> for Shown {
    fn from(error: Error) -> Self {
        Self::Error { message: error.to_string() }
    }
}

/// Whether a column's samples have routes of their own, and are never sent as values.
fn is_heavy(column: &Column) -> bool {
    matches!(column.kind().content(), Content::Media | Content::Bytes)
        || column.kind() == Kind::InstanceMasks
}

/// Shows the cells of one column, below `depth` levels of sequence.
#[derive(Clone, Copy)]
pub(crate) struct Showing<'a> {
    pub(crate) column: &'a Column,
    pub(crate) depth: usize,
    pub(crate) detail: Detail,
}

impl Showing<'_> {
    /// Whether a cell's payload is worth reading.
    pub(crate) fn reads(self, cell: &Cell) -> bool {
        let is_array = matches!(self.column.kind(), Kind::Tensor | Kind::Embedding | Kind::Boxes3d);
        let most = if is_array { self.detail.array_bytes } else { self.detail.bytes };
        !is_heavy(self.column) && cell.size() <= most
    }

    /// What is known of a cell without its payload.
    pub(crate) fn unread(self, cell: &Cell) -> Option<Shown> {
        let (form, kind) = (cell.form()?, self.column.kind());
        Some(match kind {
            _ if self.depth > 0 => {
                Shown::Sequence { length: *form.shape.first()?, items: Vec::new() }
            }
            _ if is_heavy(self.column) => {
                let (height, width) = picture_size(kind, form).unzip();
                let mut media = json!({
                    "codec": form.codec,
                    "dtype": form.dtype,
                    "shape": form.shape[..],
                    "bytes": cell.size(),
                    "width": width,
                    "height": height,
                    "rate": form.rate.map(|rate| rate.per_second()),
                    "tiled": cell.is_tiled(),
                });
                if let Some(layout) = Layout::of(form).filter(|_| kind == Kind::Volume) {
                    media["slices"] = json!({"counts": layout.counts, "axis": layout.axis});
                }
                Shown::Media(media)
            }
            Kind::Tensor | Kind::Embedding | Kind::Boxes3d => {
                let shape = form.shape.to_vec();
                Shown::Array { dtype: form.dtype, shape, values: Vec::new(), cut: true }
            }
            _ => Shown::Large { bytes: cell.size() },
        })
    }

    pub(crate) fn value(self, value: &Value) -> Option<Shown> {
        match value {
            Value::Sequence(items) if self.depth > 0 => {
                let inner = Self { depth: self.depth - 1, ..self };
                let first = items.iter().take(FIRST_ITEMS).map(|item| inner.value(item));
                Some(Shown::Sequence { length: items.len(), items: first.collect() })
            }
            Value::Sequence(objects) => Some(polygons(objects)),
            Value::Text(text) => {
                let end = text.char_indices().nth(self.detail.letters).map(|(at, _)| at);
                let text = text[..end.unwrap_or(text.len())].to_owned();
                Some(Shown::Text { text, cut: end.is_some() })
            }
            Value::Tensor(tensor) => Some(self.tensor(tensor)),
            other => self.unread(&other.clone().into()),
        }
    }

    fn tensor(self, tensor: &Tensor) -> Shown {
        let integers = || tensor.numbers().filter_map(|number| number.as_int()?.try_into().ok());
        let time = || DateTime::from_timestamp_micros(integers().next()?);
        match (self.column.kind(), tensor.shape()) {
            (Kind::Label, _) => Shown::Labels { classes: integers().collect() },
            (Kind::Timestamp, []) if let Some(time) = time() => {
                Shown::Text { text: time.to_rfc3339_opts(SecondsFormat::AutoSi, true), cut: false }
            }
            (Kind::Boxes { format, unit }, [.., 4]) => {
                let boxes = floats(tensor);
                let boxes = boxes.as_chunks().0.iter().flat_map(|own| as_ltwh(*own, format));
                Shown::Boxes { boxes: boxes.collect(), fractions: unit == BoxUnit::Fractions }
            }
            (Kind::Keypoints, &[count, points, 3]) if points > 0 || count == 0 => {
                let all = floats(tensor);
                Shown::Keypoints { objects: all.chunks(points.max(1) * 3).map(Vec::from).collect() }
            }
            (Kind::Points, &[_, axes @ (2 | 3)]) => {
                let all = floats(tensor);
                let points = all.chunks(axes).flat_map(|point| [point[0], point[1]]);
                Shown::Points { points: points.collect() }
            }
            (_, []) if let Some(only) = tensor.numbers().next() => {
                Shown::Number { value: number(only, tensor.dtype()) }
            }
            (_, shape) => {
                let (dtype, most) = (tensor.dtype(), self.detail.values);
                let values = tensor.numbers().take(most).map(|own| match number(own, dtype) {
                    Json::Bool(truth) => u8::from(truth).into(),
                    other => other,
                });
                let cut = tensor.numbers().len() > most;
                Shown::Array { dtype, shape: shape.to_vec(), values: values.collect(), cut }
            }
        }
    }
}

impl Shown {
    pub(crate) fn has_fractions(&self) -> bool {
        matches!(self, Self::Boxes { fractions: true, .. })
    }

    /// Turns boxes in fractions into pixels of the picture that they are over.
    pub(crate) fn scale(&mut self, (height, width): (usize, usize)) {
        if let Self::Boxes { boxes, fractions: fractions @ true } = self {
            let sides = [width as f32, height as f32].into_iter().cycle();
            boxes.iter_mut().zip(sides).for_each(|(number, side)| *number *= side);
            *fractions = false;
        }
    }

    /// The height and width of its picture.
    pub(crate) fn size(&self) -> Option<(usize, usize)> {
        let Self::Media(media) = self else { return None };
        Some((media["height"].as_u64()? as usize, media["width"].as_u64()? as usize))
    }
}

pub(crate) fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.to_vec().unwrap_or_else(|_| tensor.numbers().map(|own| own.as_f64() as f32).collect())
}

fn as_ltwh(numbers: [f32; 4], format: BoxFormat) -> [f32; 4] {
    format.convert(numbers.map(f64::from), BoxFormat::Ltwh).map(|number| number as f32)
}

/// Each object is one polygon, or a sequence of them.
fn polygons(all: &[Value]) -> Shown {
    let parts = all.iter().enumerate().flat_map(|(number, object)| {
        let parts = match object {
            Value::Sequence(parts) => parts,
            one => std::slice::from_ref(one),
        };
        parts.iter().filter_map(move |part| Some((floats(part.as_tensor()?), number)))
    });
    let (polygons, objects) = parts.unzip();
    Shown::Polygons { polygons, objects }
}

/// The float with the fewest digits that is this one in its dtype.
pub(crate) fn shortest(float: f64, dtype: DType) -> f64 {
    match dtype {
        DType::F64 => float,
        _ => (float as f32).to_string().parse().unwrap_or(float),
    }
}

/// As text where JSON or JavaScript would lose it.
fn number(number: Number, dtype: DType) -> Json {
    match number {
        Number::Int(int) if dtype == DType::Bool => (int != 0).into(),
        Number::Int(int) if int.unsigned_abs() < EXACT => (int as i64).into(),
        Number::Int(int) => int.to_string().into(),
        Number::Float(float) if float.is_finite() => shortest(float, dtype).into(),
        Number::Float(float) if float.is_nan() => "NaN".into(),
        Number::Float(float) => if float > 0.0 { "Infinity" } else { "-Infinity" }.into(),
    }
}
