//! A row's media as a file.

use cenote_format::{Codec, Column, Error, Kind, Media, Result, Value};

use super::names::safe_path;
use crate::paths;

/// The file in a media cell, or `None` for NULL. An image that is an array is encoded without loss.
pub(crate) fn file_of(column: &Column, value: &Value) -> Result<Option<Media>> {
    match (value, column.kind()) {
        (Value::Null, _) => Ok(None),
        (Value::Media(media), _) => Ok(Some(media.clone())),
        (Value::Tensor(pixels), Kind::Image | Kind::Mask) => {
            let encode = |codec| cenote_media::encode(pixels, codec);
            encode(Codec::Png).or_else(|_| encode(Codec::Tiff)).map(Some)
        }
        _ => Err(Error::unsupported(format!(
            "column {:?} holds arrays, not {} files; export it as npy or parquet",
            column.name(),
            column.kind()
        ))),
    }
}

/// A safe path for a row's file, from its `path` or else its position: the stem and the ending.
///
/// The ending has its dot. It stays as it was if an import would know the kind by it, unless `file`
/// was encoded from an array in `cell`.
pub(crate) fn name_of(
    path: &Value,
    position: u64,
    kind: Kind,
    cell: &Value,
    file: &Media,
) -> (String, String) {
    let path = safe_path(path.as_str().unwrap_or_default());
    let own_ending = format!(".{}", file.form().codec.extension());
    if path.is_empty() {
        return (format!("{position:09}"), own_ending);
    }
    if cenote_media::kind_of_name(&path) != Some(kind) {
        return (path, own_ending);
    }
    let stem = paths::stem(&path);
    let stem = if paths::has_extension(&path, &["gz"]) { paths::stem(stem) } else { stem };
    let ending = if cell.as_media().is_some() { path[stem.len()..].to_owned() } else { own_ending };
    (stem.to_owned(), ending)
}
