//! Writes CSV, JSON Lines and Parquet: one file, or a folder.

use std::io::{self, Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use cenote_format::{Cells, Column, Context, Error, ErrorPlace, Kind, Result, Value};
use flate2::{Compression, write::GzEncoder};

use super::description::{Description, TABLE};
use crate::{
    Format, TableWriter,
    export::{Batch, FileWriter, Output, names::safe_name},
    paths,
    table::{
        HIDDEN_AXES, distinct,
        file::{self, holds_files},
        hides_axes, may_hide_axes,
    },
};

/// Bytes of values in one shard of a folder.
pub(crate) const SHARD_BYTES: usize = 1 << 30;

/// A file of the target, which is gzipped if its name says so.
pub(crate) enum Packed {
    Plain(FileWriter),
    Gzip(Box<GzEncoder<FileWriter>>),
}

impl Packed {
    pub(crate) fn create(output: &Output, path: &str) -> Result<Self> {
        let file = output.target.create(path)?;
        Ok(match path.is_empty() && paths::has_extension(output.target.name(), &["gz", "tgz"]) {
            true => Self::Gzip(Box::new(GzEncoder::new(file, Compression::fast()))),
            false => Self::Plain(file),
        })
    }

    pub(crate) fn finish(self) -> Result<()> {
        match self {
            Self::Plain(file) => file.finish(),
            Self::Gzip(encoder) => encoder.finish()?.finish(),
        }
    }

    fn inner(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(file) => file,
            Self::Gzip(encoder) => encoder,
        }
    }
}

impl Write for Packed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner().flush()
    }
}

/// Whether the target is named as one file with one of these extensions, before any `.gz`.
pub(crate) fn is_one_file(output: &Output, extensions: &[&str]) -> bool {
    let name = output.target.name();
    let is_packed = paths::has_extension(name, &["gz"]);
    paths::has_extension(if is_packed { paths::stem(name) } else { name }, extensions)
}

/// The names of the columns, of which there must be one.
pub(crate) fn names(output: &Output) -> Result<Vec<&str>> {
    let names: Vec<_> = output.columns.iter().map(Column::name).collect();
    if names.is_empty() { Err(Error::invalid("there are no columns")) } else { Ok(names) }
}

/// A name for each column's files, which differs from the others' in any case.
pub(crate) fn stems(output: &Output, adapt: impl Fn(String) -> String) -> Vec<String> {
    let stem = |column: &Column| adapt(safe_name(column.name()));
    let stems: Vec<_> = output.columns.iter().map(stem).collect();
    let lower: Vec<_> = stems.iter().map(|stem| stem.to_lowercase()).collect();
    let unique =
        distinct(lower.iter().map(String::as_str)).into_iter().zip(lower.iter().zip(stems));
    unique.map(|(unique, (lower, own))| if unique == *lower { own } else { unique }).collect()
}

/// A value with text in place of each of its files: what `refer` gives for its place and bytes.
pub(crate) fn refer_to_files(
    column: &Column,
    value: &Value,
    stem: &str,
    refer: &impl Fn(String, Bytes) -> Result<String>,
) -> Result<Value> {
    match value {
        Value::Null => Ok(Value::Null),
        Value::Sequence(items) => {
            let item = |(at, item)| refer_to_files(column, item, &format!("{stem}-{at}"), refer);
            items.iter().enumerate().map(item).collect::<Result<_>>().map(Value::Sequence)
        }
        _ => {
            let (bytes, extension) = file::encode(column, value)?;
            refer(format!("{stem}.{extension}"), bytes).map(Value::Text)
        }
    }
}

/// A file as text.
pub(crate) fn data_url(name: String, bytes: Bytes) -> Result<String> {
    let extension = name.split_once('.').map_or("", |(_, extension)| extension);
    let media_type = match (cenote_media::kind_of_name(&name), extension) {
        (_, "jpg") => "image/jpeg".to_owned(),
        (_, "tif") => "image/tiff".to_owned(),
        (_, "mp3") => "audio/mpeg".to_owned(),
        (_, "mov") => "video/quicktime".to_owned(),
        (_, "mkv") => "video/x-matroska".to_owned(),
        (Some(kind @ (Kind::Image | Kind::Audio | Kind::Video)), _) => {
            format!("{kind}/{extension}")
        }
        _ => format!("application/x-{extension}"),
    };
    Ok(format!("data:{media_type};base64,{}", STANDARD.encode(bytes)))
}

pub(crate) fn parquet(output: &Output) -> Result<()> {
    let mut batches = output.batches(&names(output)?).peekable();
    if paths::has_extension(output.target.name(), &["parquet", "pq"]) {
        return write(output, "", &mut batches, usize::MAX);
    }
    for shard in 0.. {
        write(output, &format!("part-{shard:05}.parquet"), &mut batches, SHARD_BYTES)?;
        if batches.peek().is_none() {
            break;
        }
    }
    Ok(())
}

/// CSV or JSON Lines.
pub(crate) fn text(output: &Output) -> Result<()> {
    let (format, columns) = (output.options.format, &output.columns);
    let extensions =
        if format == Format::Csv { &["csv"][..] } else { &["jsonl", "ndjson", "json"] };
    let is_one_file = is_one_file(output, extensions);
    let stems = stems(output, |stem| stem.replace('.', "_"));
    if is_one_file && columns.iter().any(holds_files) {
        output.warn("media are in the table as data URLs; export to a folder to get them as files");
    }
    if is_one_file && format == Format::Jsonl && columns.iter().any(|own| own.kind() == Kind::Label)
    {
        output.warn("labels are numbers without their names; export to a folder to keep those");
    }
    let refer = |name: String, bytes: Bytes| {
        if is_one_file {
            data_url(name, bytes)
        } else {
            output.target.put(&name, bytes).map(|()| name)
        }
    };
    let mut batches = output.batches(&names(output)?).map(|batch| {
        let (positions, mut batch) = batch?;
        for ((column, stem), cells) in columns.iter().zip(&stems).zip(&mut batch) {
            if holds_files(column) {
                let refer = |(value, position): (Value, u64)| {
                    refer_to_files(column, &value, &format!("media/{stem}/{position:09}"), &refer)
                        .in_column(column.name())
                        .at(|| ErrorPlace::Row(position))
                };
                let values =
                    std::mem::take(cells).into_values()?.into_iter().zip(positions.clone());
                *cells = values.map(refer).collect::<Result<_>>()?;
            } else if may_hide_axes(column, cells) {
                for (value, position) in cells.clone().into_values()?.iter().zip(positions.clone())
                {
                    if value.as_tensor().is_some_and(|array| hides_axes(column, array.shape())) {
                        output.warn_at(
                            HIDDEN_AXES,
                            format_args!("column {:?}, row {position}", column.name()),
                        );
                    }
                }
            }
        }
        Ok((positions, batch))
    });
    if is_one_file {
        return write(output, "", &mut batches, usize::MAX);
    }
    write(output, &format!("{TABLE}.{format}"), &mut batches, usize::MAX)?;
    Description::new(output, stems.clone()).save(output)
}

/// Writes one file with the next batches, until their cells have `limit` bytes.
fn write(
    output: &Output,
    path: &str,
    batches: &mut impl Iterator<Item = Result<Batch>>,
    limit: usize,
) -> Result<()> {
    let (schema, options) = (output.schema(), &output.options);
    let mut file = Packed::create(output, path)?;
    let (columns, out) = (&output.columns, Box::new(&mut file));
    let mut writer =
        TableWriter::with_metadata(options.format, columns, schema.metadata(), out, options.exact)?;
    let mut written = 0;
    while written < limit
        && let Some(batch) = batches.next()
    {
        let (_, cells) = batch?;
        written += cells.iter().map(Cells::size).sum::<u64>() as usize;
        writer.write_cells(cells)?;
    }
    writer.finish_with(options.spelling)?.iter().for_each(|warning| output.warn(warning));
    file.finish()
}
