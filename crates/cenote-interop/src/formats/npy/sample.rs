//! A NumPy file that is one sample.

use cenote_format::{Context, Error, Result, Value};

use super::array::Array;
use crate::{
    import::Input,
    source::{Entry, Source},
};

/// The arrays of an NPZ file by their names, or that of an NPY file with no name.
pub(crate) fn arrays_of(
    input: &Input,
    source: &Source,
    path: &str,
) -> Result<Vec<(String, Value)>> {
    if crate::paths::has_extension(path, &["npy"]) {
        input.check_row_size("it", source.size(path)?)?;
        return Ok(vec![(String::new(), cenote_media::npy::decode(source.read(path)?)?)]);
    }
    let (arrays, _) =
        Array::all_in(source, &Entry { path: path.to_owned(), size: source.size(path)? })?;
    if arrays.is_empty() {
        return Err(Error::invalid("it has no arrays"));
    }
    let cost = |array: &Array| array.header.cost(&array.header.shape);
    input.check_row_size("it", arrays.iter().map(cost).fold(0, u64::saturating_add))?;
    let read = |array: Array| {
        let value =
            array.file(source).and_then(cenote_media::npy::decode).within(|| &array.name)?;
        Ok((array.name, value))
    };
    arrays.into_iter().map(read).collect()
}
