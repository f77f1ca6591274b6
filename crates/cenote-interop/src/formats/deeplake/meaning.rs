//! Deep Lake's htypes as columns, and their samples as values.

use bytes::{Buf, Bytes};
use cenote_format::{BoxFormat, BoxUnit, Column, DType, Error, Kind, Result, Tensor, Value};
use cenote_media::npy;
use cenote_tables::engine::quote_floats;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{
    encoding::unpack,
    samples::{Piece, Stored},
};
use crate::{
    formats::tables::{self, classes},
    import::{Input, Row, Sink},
};

/// A tensor's `tensor_meta.json`.
#[derive(Deserialize)]
pub(super) struct Meta {
    htype: String,
    dtype: Option<String>,
    typestr: Option<String>,
    sample_compression: Option<String>,
    pub(super) chunk_compression: Option<String>,
    min_shape: Vec<usize>,
    pub(super) max_shape: Vec<usize>,
    pub(super) length: u64,
    #[serde(default)]
    pub(super) is_sequence: bool,
    #[serde(default)]
    is_link: bool,
}

/// What a sample's bytes are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Payload {
    Array,
    /// An array of one element, read as a number.
    Number,
    /// Height × width × n.
    Masks,
    Polygons,
    File,
    Text,
    Json,
    /// A JSON list of text.
    Tags,
}

pub(super) struct Meaning {
    pub(super) column: Column,
    payload: Payload,
    pub(super) dtype: DType,
    /// Whether each sample is packed with LZ4.
    is_packed: bool,
    /// The bytes of each sample, if all have one shape and lie end to end.
    pub(super) fixed_size: Option<u64>,
}

impl Meaning {
    pub(super) fn new(name: &str, meta: &Meta, info: &Json, sink: &mut Sink) -> Result<Self> {
        let refuse =
            |what: String| Err(Error::unsupported(format!("{what}, which cannot be imported")));
        let (htype, compression) = (meta.htype.as_str(), meta.sample_compression.as_deref());
        if meta.is_link {
            return Err(Error::unsupported("it holds links; copy the dataset with unlink=True"));
        } else if let Some(other) = meta.chunk_compression.as_ref().filter(|own| *own != "lz4") {
            return refuse(format!("each of its chunks is one {other} image"));
        }
        let is_text = matches!(htype, "text" | "json" | "list" | "tag");
        let dtype = match meta.dtype.as_deref().filter(|_| !is_text).map(str::parse) {
            _ if meta.typestr.as_ref().is_some_and(|own| own.starts_with('>')) => {
                return refuse("it is big-endian".into());
            }
            Some(Ok(dtype)) => dtype,
            Some(Err(_)) => {
                return refuse(format!(
                    "its dtype is {}",
                    meta.dtype.as_deref().unwrap_or_default()
                ));
            }
            None if is_text => DType::U8,
            None => DType::F32,
        };
        let names = info["class_names"].as_array().filter(|names| !names.is_empty());
        let named = |column: Column, sink: &mut Sink| match names {
            Some(names) => column.with_classes(classes(name, names, sink)),
            None => column,
        };
        let (mut column, payload) = match compression.filter(|own| *own != "lz4") {
            None => of_arrays(name, meta, dtype, info, sink),
            Some(codec) => match cenote_media::kind_of_name(&format!("a.{codec}")) {
                Some(Kind::Image)
                    if htype == "segment_mask"
                        && codec == "png"
                        && meta.max_shape.get(2).is_none_or(|own| *own == 1) =>
                {
                    (Column::new(name, Kind::Mask), Payload::File)
                }
                // Deep Lake shows the pixels as they are stored, and boxes refer to those.
                Some(Kind::Image) => (Column::image(name).ignoring_exif(), Payload::File),
                Some(kind) => (Column::new(name, kind), Payload::File),
                None => return refuse(format!("its samples are {codec} files")),
            },
        };
        if matches!(column.kind(), Kind::Label | Kind::Mask) {
            column = named(column, sink);
        } else if column.kind() == Kind::Tensor && htype != "generic" {
            column =
                column.with_metadata("deeplake", serde_json::json!({"htype": htype, "info": info}));
        }
        let is_array = matches!(payload, Payload::Array | Payload::Number | Payload::Masks);
        let size = meta
            .max_shape
            .iter()
            .try_fold(dtype.size() as u64, |all, &own| all.checked_mul(own as u64));
        let is_fixed = is_array
            && compression.is_none()
            && meta.min_shape == meta.max_shape
            && !meta.max_shape.is_empty();
        let column = tables::nested(column, usize::from(meta.is_sequence));
        let (is_packed, fixed_size) = (compression == Some("lz4"), size.filter(|_| is_fixed));
        Ok(Self { column, payload, dtype, is_packed, fixed_size })
    }

    /// The memory for a sample's value, once it is known to be within the limit.
    pub(super) fn size(&self, input: &Input, stored: &Stored) -> Result<u64> {
        let size = match stored {
            Stored::Whole(piece) if self.payload == Payload::File => {
                return Ok(piece.bytes.len() as u64);
            }
            Stored::Sequence(items) if self.payload == Payload::File => {
                return items.iter().map(|item| self.size(input, item)).sum();
            }
            _ => stored.size(self.dtype.size()),
        };
        input.check_row_size("the sample", size).map(|()| size)
    }

    pub(super) fn value(&self, input: &Input, stored: Stored, row: &mut Row) -> Result<Value> {
        let Piece { bytes, shape } = match stored {
            Stored::Absent => return Ok(Value::Null),
            Stored::Sequence(items) => {
                let item = |item| self.value(input, item, row);
                return items.into_iter().map(item).collect::<Result<_>>().map(Value::Sequence);
            }
            Stored::Tiled { shape, tile_shape, tiles } => {
                if self.payload == Payload::File {
                    row.warn("an image that was stored as tiles is an array, and no longer a file");
                }
                return self.array(self.join(input, &shape, &tile_shape, tiles)?);
            }
            Stored::Whole(piece) => piece,
        };
        let bytes = if self.is_packed { unpack(input, &bytes)? } else { bytes };
        let text = || str::from_utf8(&bytes).map_err(|_| Error::invalid("the text is not UTF-8"));
        // Deep Lake stores `None` as an array with no length on any axis, which is also `[]`.
        let is_none = bytes.is_empty() && shape.iter().all(|length| *length == 0);
        let is_vector = shape.len() == 1
            && self.payload == Payload::Array
            && self.column.kind() != Kind::Embedding;
        match self.payload {
            Payload::Text => Ok(text()?.into()),
            _ if is_none && !is_vector => Ok(Value::Null),
            Payload::File if bytes.is_empty() => Ok(Value::Null),
            Payload::File => Ok(bytes.into()),
            Payload::Json => Ok((*quote_floats(text()?, row)).into()),
            Payload::Tags => {
                let tags = serde_json::from_str::<Vec<Option<String>>>(text()?);
                let tags = tags.map_err(|_| Error::invalid("the tags are not a list of text"))?;
                Ok(Value::Sequence(tags.into_iter().map(Value::from).collect()))
            }
            Payload::Polygons => self.polygons(bytes, shape.last().copied().unwrap_or(2)),
            _ => self.array(Tensor::new(self.dtype, shape, bytes)?),
        }
    }

    fn array(&self, tensor: Tensor) -> Result<Value> {
        Ok(Value::Tensor(match (self.payload, self.column.kind(), tensor.shape()) {
            (Payload::Number, ..) => Tensor::new(tensor.dtype(), [], tensor.data().clone())?,
            (Payload::Masks, ..) => npy::permute(&tensor, &[2, 0, 1])?,
            (_, Kind::Mask, &[height, width, 1]) => {
                Tensor::new(tensor.dtype(), [height, width], tensor.data().clone())?
            }
            _ => tensor,
        }))
    }

    /// A count, each polygon's number of points, and then all the points.
    fn polygons(&self, mut bytes: Bytes, axes: usize) -> Result<Value> {
        let damaged = || Error::invalid("the polygons are damaged");
        let mut number = || bytes.try_get_u16_le().map(usize::from).map_err(|_| damaged());
        let lengths = (0..number().unwrap_or(0)).map(|_| number()).collect::<Result<Vec<_>>>()?;
        let polygon = |points: usize| {
            let size = Some(points * axes * self.dtype.size()).filter(|size| *size <= bytes.len());
            Tensor::new(self.dtype, [points, axes], bytes.split_to(size.ok_or_else(damaged)?))
                .map(Value::Tensor)
        };
        lengths.into_iter().map(polygon).collect::<Result<_>>().map(Value::Sequence)
    }

    /// One array of its tiles, which come in row-major order. A tile with no bytes is zeros.
    fn join(
        &self,
        input: &Input,
        shape: &[usize],
        tile_shape: &[usize],
        tiles: Vec<Piece>,
    ) -> Result<Tensor> {
        let misfit = || Error::invalid("its tiles do not fit together");
        if shape.is_empty() || shape.contains(&0) || tile_shape.contains(&0) {
            return Err(misfit());
        }
        let grid: Vec<_> =
            shape.iter().zip(tile_shape).map(|(all, own)| all.div_ceil(*own)).collect();
        if grid.iter().product::<usize>() != tiles.len() {
            return Err(misfit());
        }
        let size = self.dtype.size();
        let mut data = vec![0; shape.iter().product::<usize>() * size];
        for (number, Piece { bytes, .. }) in
            tiles.into_iter().enumerate().filter(|own| !own.1.bytes.is_empty())
        {
            let bytes = match (self.payload, self.column.kind()) {
                (Payload::File, kind) => {
                    let file = cenote_media::inspect(kind, bytes)?;
                    cenote_media::decode(kind, &file)?.cast(self.dtype)?.data().clone()
                }
                _ if self.is_packed => unpack(input, &bytes)?,
                _ => bytes,
            };
            let start: Vec<_> =
                index(number, &grid).iter().zip(tile_shape).map(|(at, own)| at * own).collect();
            let own = |axis: usize| tile_shape[axis].min(shape[axis] - start[axis]);
            let own: Vec<_> = (0..shape.len()).map(own).collect();
            if own.iter().product::<usize>() * size != bytes.len() {
                return Err(misfit());
            }
            let length = own[own.len() - 1];
            for (line, run) in bytes.chunks_exact(length * size).enumerate() {
                let within = index(line * length, &own);
                let at = (0..shape.len())
                    .fold(0, |at, axis| at * shape[axis] + start[axis] + within[axis]);
                data[at * size..][..run.len()].copy_from_slice(run);
            }
        }
        Tensor::new(self.dtype, shape, data)
    }
}

/// The place on each axis of the element with this number in row-major order.
fn index(mut number: usize, shape: &[usize]) -> Vec<usize> {
    let mut places = vec![0; shape.len()];
    for (place, length) in places.iter_mut().zip(shape).rev() {
        (*place, number) = (number % length, number / length);
    }
    places
}

/// The column for samples that are no files. An htype whose shapes are not its kind's is a tensor.
fn of_arrays(
    name: &str,
    meta: &Meta,
    dtype: DType,
    info: &Json,
    sink: &mut Sink,
) -> (Column, Payload) {
    let of_kind = |kind| Column::new(name, kind);
    let has_names = info["class_names"].as_array().is_some_and(|names| !names.is_empty());
    let (htype, shape) = (meta.htype.as_str(), &meta.max_shape[..]);
    match (htype, shape) {
        ("text", _) => return (of_kind(Kind::Text), Payload::Text),
        ("json" | "list", _) => return (of_kind(Kind::Json), Payload::Json),
        ("tag", _) => return (of_kind(Kind::Text).into_sequence(), Payload::Tags),
        ("polygon", [] | [.., 2]) => {
            return (of_kind(Kind::Polygons).with_dtype(dtype), Payload::Polygons);
        }
        ("polygon", _) => {
            return (
                Column::tensor(name, dtype).with_shape([None, None]).into_sequence(),
                Payload::Polygons,
            );
        }
        ("class_label", [] | [1]) if has_names => return (of_kind(Kind::Label), Payload::Number),
        ("binary_mask", [_, _, _]) if dtype == DType::Bool => {
            return (of_kind(Kind::InstanceMasks), Payload::Masks);
        }
        (_, [1]) => return (Column::scalar(name, dtype), Payload::Number),
        _ => {}
    }
    let word = |key: &str| info["coords"][key].as_str().map(str::to_lowercase);
    let format =
        word("mode").and_then(|mode| serde_json::from_value::<BoxFormat>(mode.into()).ok());
    let unit = word("type").and_then(|unit| match &*unit {
        "pixel" => Some(BoxUnit::Pixels),
        "fractional" => Some(BoxUnit::Fractions),
        _ => None,
    });
    let fixed =
        shape.iter().zip(&meta.min_shape).map(|(most, least)| (most == least).then_some(*most));
    let column = match (htype, shape, format.zip(unit)) {
        ("class_label", [_], _) if has_names => of_kind(Kind::Label).with_shape([None]),
        ("bbox", [_, 4], Some((format, unit))) => {
            Column::boxes(name, format, unit).with_dtype(dtype)
        }
        ("image" | "image.rgb" | "image.gray", [_, _] | [_, _, _], _) => of_kind(Kind::Image),
        ("segment_mask", [_, _], _) if dtype.is_integer() => of_kind(Kind::Mask),
        ("embedding", [_], _) if dtype != DType::Bool => {
            of_kind(Kind::Embedding).with_dtype(dtype).with_shape(fixed)
        }
        (_, [], _) => Column::tensor(name, dtype),
        _ => Column::tensor(name, dtype).with_shape(fixed),
    };
    if htype == "bbox" && column.kind() == Kind::Tensor {
        sink.warn(&format!(
            "column {name:?} is a plain tensor, since it does not say how its boxes are laid out"
        ));
    }
    (column, Payload::Array)
}
