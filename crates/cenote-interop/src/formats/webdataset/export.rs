//! Writes rows as the samples of one tar file, or of a folder of them.

use bytes::Bytes;
use cenote_format::{Column, Context, DType, Kind, Result, Value};
use cenote_media::npy;
use tar::{Builder, Header};

use super::{DESCRIPTION, KEY};
use crate::{
    export::{Output, names::safe_path},
    formats::tables::{
        description::Description,
        export::{Packed, SHARD_BYTES, data_url, is_one_file, names, refer_to_files, stems},
    },
    paths,
    table::{
        HIDDEN_AXES,
        file::{self, holds_files},
        hides_axes,
        json::{self, Labels},
    },
};

pub(crate) fn export(output: &Output) -> Result<()> {
    let (columns, names) = (output.schema().columns(), names(output)?);
    let stems = stems(output, |stem| {
        // Readers keep names with leading underscores for themselves, and ignore case.
        let stem = if stem.starts_with("__") { format!("x{stem}") } else { stem }.to_lowercase();
        let is_taken = |(at, _)| names.iter().any(|name| name.to_lowercase() == stem[..at]);
        if stem.match_indices('.').any(is_taken) { stem.replace('.', "_") } else { stem }
    });
    let description = Description::new(output, stems);
    let key_at = columns.iter().position(|own| own.name() == KEY && own.kind() == Kind::Text);
    let is_one_file = is_one_file(output, &["tar", "tgz"]);
    let mut rows = output.rows(&names).zip(0u64..).peekable();
    for shard in 0.. {
        let path = if is_one_file { String::new() } else { format!("shard-{shard:06}.tar") };
        let mut archive = Builder::new(Packed::create(output, &path)?);
        append(&mut archive, DESCRIPTION, &description.to_bytes())?;
        let (mut size, mut last_key) = (0, String::new());
        while (is_one_file || size < SHARD_BYTES)
            && let Some((row, position)) = rows.next()
        {
            let mut row = row?;
            let own_key = key_at.and_then(|at| Some((at, row[at].as_str()?.to_owned())));
            let has_others = row.iter().filter(|value| !value.is_null()).count() > 1;
            let key = match own_key.filter(|(_, key)| is_key(key) && *key != last_key) {
                Some((at, key)) => {
                    row[at] = if has_others { Value::Null } else { key.as_str().into() };
                    key
                }
                None => Some(format!("{position:09}"))
                    .filter(|key| *key != last_key)
                    .unwrap_or(format!("{position}_")),
            };
            if row.iter().all(Value::is_null) {
                output.leave_out(
                    "a row with only NULLs has no members",
                    format_args!("row {position}"),
                );
                continue;
            }
            for ((column, stem), value) in columns.iter().zip(&description.stems).zip(&row) {
                let place = || format!("column {:?}, row {position}", column.name());
                let Some((bytes, extension)) = member(column, value).within(place)? else {
                    continue;
                };
                if column.nesting() > 0 && has_hidden_axes(column, value) {
                    output.warn_at(HIDDEN_AXES, place());
                }
                let has_it = format!(".{stem}").ends_with(&format!(".{extension}"));
                let name = if has_it {
                    format!("{key}.{stem}")
                } else {
                    format!("{key}.{stem}.{extension}")
                };
                append(&mut archive, &name, &bytes)?;
                size += bytes.len() + 1024;
            }
            last_key = key;
        }
        archive.into_inner()?.finish()?;
        if rows.peek().is_none() {
            break;
        }
    }
    Ok(())
}

/// Whether a reader would find this key again in the names of its members.
fn is_key(key: &str) -> bool {
    !key.is_empty()
        && safe_path(key) == key
        && !key.starts_with("__")
        && !paths::file_name(key).contains('.')
}

fn has_hidden_axes(column: &Column, value: &Value) -> bool {
    match value {
        Value::Sequence(items) => items.iter().any(|item| has_hidden_axes(column, item)),
        Value::Tensor(tensor) => !holds_files(column) && hides_axes(column, tensor.shape()),
        _ => false,
    }
}

/// A cell as a file, with the extension by which `webdataset` decodes it.
fn member(column: &Column, value: &Value) -> Result<Option<(Bytes, &'static str)>> {
    let as_json = |value: &Value, extension| {
        let mut text = Vec::new();
        json::write(&mut text, column, value, Labels::Numbers).map(|()| (text.into(), extension))
    };
    let is_whole = column.is_scalar() && column.dtype().is_some_and(DType::is_integer);
    Ok(Some(match (value, column.kind()) {
        (Value::Null, _) => return Ok(None),
        (Value::Sequence(_), _) if holds_files(column) => {
            as_json(&refer_to_files(column, value, "file", &data_url)?, "json")?
        }
        (_, _) if holds_files(column) => file::encode(column, value)?,
        (Value::Text(text), kind) => {
            (text.clone().into(), if kind == Kind::Json { "json" } else { "txt" })
        }
        (Value::Bytes(bytes), _) => (bytes.clone(), "bin"),
        (_, kind) if is_whole && kind != Kind::Timestamp => as_json(value, "cls")?,
        (Value::Tensor(tensor), _) if !column.is_scalar() => (npy::encode(tensor)?, "npy"),
        _ => as_json(value, "json")?,
    }))
}

fn append(archive: &mut Builder<Packed>, name: &str, bytes: &[u8]) -> Result<()> {
    let mut header = Header::new_gnu();
    header.set_mode(0o644);
    header.set_size(bytes.len() as u64);
    Ok(archive.append_data(&mut header, name, bytes)?)
}
