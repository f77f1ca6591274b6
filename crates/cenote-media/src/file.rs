//! Samples that travel as files of their own.

use bytes::Bytes;
use cenote_format::{Codec, Column, Content, Error, Kind, Result, Value};

use crate::npy;

/// Whether a column's samples are written as files: media, and masks too large to spell out.
pub fn holds_files(column: &Column) -> bool {
    column.kind().content() == Content::Media || column.kind() == Kind::InstanceMasks
}

/// A sample as a file, with its extension. An array is PNG where that loses nothing, or else NPY.
pub fn encode(column: &Column, value: &Value) -> Result<(Bytes, &'static str)> {
    match value {
        Value::Media(media) => Ok((media.bytes().clone(), media.form().codec.extension())),
        Value::Tensor(tensor) => {
            let takes_png = matches!(column.kind(), Kind::Image | Kind::Mask)
                && column.codec().is_none_or(|codec| codec == Codec::Png);
            match takes_png.then(|| crate::encode(tensor, Codec::Png)) {
                Some(Ok(png)) => Ok((png.bytes().clone(), Codec::Png.extension())),
                _ => Ok((npy::encode(tensor)?, "npy")),
            }
        }
        _ => Err(Error::invalid(format!("the value is no {}", column.kind()))),
    }
}

/// The sample in a file. An encoded one stays as bytes, for the import to inspect.
pub fn decode(file: Bytes) -> Result<Value> {
    if file.starts_with(npy::MAGIC) { npy::decode(file) } else { Ok(Value::Bytes(file)) }
}
