//! Writes each column as one array: an NPY file, a member of an NPZ archive, or a file in a folder.

use std::{borrow::Cow, io::Write};

use cenote_format::{
    Cells, Codec, Column, Content, Context, DType, Error, ErrorPlace, Form, Kind, Result, Setting,
    Value, layout::CellBuffer,
};
use cenote_media::npy::{self, NOT_A_TIME};
use zip::{CompressionMethod, ZipWriter, result::ZipError, write::SimpleFileOptions};

use crate::{
    export::Output,
    formats::tables::{
        description::Description,
        export::{names, stems},
    },
    paths,
};

/// What each element of a column's array is.
enum Element {
    Number(DType),
    /// Of this many characters.
    Text(usize),
    Time,
}

struct Plan<'a> {
    column: &'a Column,
    element: Element,
    /// With the rows first.
    shape: Vec<usize>,
}

pub(crate) fn export<'a>(output: &'a Output) -> Result<()> {
    let is_named = |extension| paths::has_extension(output.target.name(), &[extension]);
    if is_named("npy") && names(output)?.len() > 1 {
        return Err(Error::invalid("an NPY file holds one column; select one with ")
            .and_setting(Setting::new("query"))
            .and_text(", or export to .npz or a folder"));
    }
    names(output)?;
    let plan = |column: &'a Column| Plan::new(output, column).in_column(column.name());
    let plans = output.schema().columns().iter().map(plan).collect::<Result<Vec<_>>>()?;
    let stems = stems(output, |stem| stem);
    let is_folder = !is_named("npy") && !is_named("npz");
    if !is_folder && plans.iter().any(|plan| plan.column.kind() == Kind::Label) {
        output.warn("labels are numbers without their names; export to a folder to keep those");
    }
    if is_named("npz") {
        let failed = |error: ZipError| Error::from(std::io::Error::from(error));
        let mut archive = ZipWriter::new_stream(output.target.create("")?);
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::STORE);
        for plan in &plans {
            // A name with slashes keeps its group, unless it could lead out of a folder.
            let name = crate::export::names::safe_path(plan.column.name());
            archive.start_file(format!("{name}.npy"), options.large_file(true)).map_err(failed)?;
            plan.write(output, &mut archive)?;
        }
        return archive.finish().map_err(failed)?.into_inner().finish();
    }
    for (plan, stem) in plans.iter().zip(&stems) {
        let mut file =
            output.target.create(&if is_folder { format!("{stem}.npy") } else { String::new() })?;
        plan.write(output, &mut file)?;
        file.finish()?;
    }
    if is_folder { Description::new(output, stems).save(output) } else { Ok(()) }
}

fn refuse(cause: String) -> Error {
    Error::invalid(format!("{cause}; leave it out or change it with "))
        .and_setting(Setting::new("query"))
        .and_text(", or export parquet")
}

impl<'a> Plan<'a> {
    fn new(output: &Output, column: &'a Column) -> Result<Self> {
        let (name, content) = (column.name(), column.kind().content());
        if column.nesting() > 0 || content == Content::Bytes {
            return Err(refuse(format!("an array cannot hold {}", column.type_name())));
        }
        let (mut first, mut row, mut is_encoded) = (None::<Form>, 0, false);
        output.forms(name, |form| {
            match (form, &first) {
                (None, _) if column.kind() == Kind::Timestamp => {}
                (None, _) => {
                    return Err(refuse(format!("row {row} is NULL, which an array cannot hold")));
                }
                (Some(form), None) => first = Some(form.clone()),
                (Some(form), Some(first))
                    if (form.dtype, &form.shape) != (first.dtype, &first.shape) =>
                {
                    return Err(refuse(format!(
                        "row 0 is {first} and row {row} is {form}, so they are no array"
                    )));
                }
                _ => {}
            }
            is_encoded |= form.is_some_and(|form| form.codec != Codec::Raw);
            row += 1;
            Ok(())
        })?;
        if is_encoded {
            output.warn(&format!(
                "the files of column {name:?} were decoded, since NPY holds only arrays"
            ));
        }
        let dtype = first.as_ref().map(|form| form.dtype).or(column.dtype()).unwrap_or(DType::U8);
        let element = match (content, column.kind()) {
            (_, Kind::Timestamp) => Element::Time,
            (Content::Text, _) => Element::Text(longest(output, name)?),
            _ => Element::Number(npy::widened(dtype)),
        };
        let declared =
            || column.shape().unwrap_or_default().iter().map(|axis| axis.unwrap_or(0)).collect();
        let axes = first.map_or_else(declared, |form| form.shape);
        Ok(Self { column, element, shape: [&[output.len() as usize], &axes[..]].concat() })
    }

    fn write(&self, output: &Output, out: &mut impl Write) -> Result<()> {
        let code = match self.element {
            Element::Number(dtype) => npy::code(dtype).unwrap_or_default(),
            Element::Text(width) => format!("<U{width}"),
            Element::Time => "<M8[us]".to_owned(),
        };
        out.write_all(&npy::header(&code, &self.shape))?;
        let name = self.column.name();
        for batch in output.batches(&[name]) {
            let (positions, mut batch) = batch?;
            let cells = batch.remove(0);
            if let Some(buffer) = cells.as_buffer() {
                self.write_buffer(buffer, out).in_column(name)?;
                continue;
            }
            for (value, position) in cells.into_values()?.into_iter().zip(positions) {
                self.write_value(value, out).in_column(name).at(|| ErrorPlace::Row(position))?;
            }
        }
        Ok(())
    }

    fn write_buffer(&self, cells: &CellBuffer, out: &mut impl Write) -> Result<()> {
        match self.element {
            Element::Number(dtype) => out.write_all(cells.cast(dtype)?.data())?,
            Element::Time if cells.table().null_count() == 0 => out.write_all(cells.data())?,
            Element::Time => {
                let null = NOT_A_TIME.to_le_bytes();
                cells
                    .iter()
                    .try_for_each(|cell| out.write_all(cell.map_or(&null, |(_, time)| time)))?;
            }
            Element::Text(width) => {
                let mut points = vec![[0; 4]; width];
                for text in texts(cells)? {
                    points.fill([0; 4]);
                    for (point, letter) in points.iter_mut().zip(text.chars()) {
                        *point = u32::from(letter).to_le_bytes();
                    }
                    out.write_all(points.as_flattened())?;
                }
            }
        }
        Ok(())
    }

    fn write_value(&self, value: Value, out: &mut impl Write) -> Result<()> {
        let value = match value {
            Value::Media(media) => cenote_media::decode(self.column.kind(), &media)?.into(),
            value => value,
        };
        match (&self.element, &value) {
            (Element::Number(dtype), Value::Tensor(array)) => {
                Ok(out.write_all(array.cast(*dtype)?.data())?)
            }
            _ => self.write_buffer(&*buffer_of(&vec![value].into())?, out),
        }
    }
}

fn buffer_of(cells: &Cells) -> Result<Cow<'_, CellBuffer>> {
    cells.to_buffer().ok_or_else(|| Error::invalid("the value does not fit the array"))
}

fn texts(cells: &CellBuffer) -> Result<impl Iterator<Item = &str>> {
    let (all, table) = (cells.as_text()?, cells.table());
    Ok((0..cells.len())
        .map(move |row| &all[table.start(row) as usize..table.start(row + 1) as usize]))
}

/// The characters in a column's longest text.
fn longest(output: &Output, column: &str) -> Result<usize> {
    let mut longest = 1;
    for batch in output.batches(&[column]) {
        let (_, batch) = batch?;
        for text in texts(&*buffer_of(&batch[0])?)? {
            if text.len() > longest {
                longest = longest.max(text.chars().count());
            }
            if text.ends_with('\0') {
                output.warn_at(
                    "NumPy drops the NULs at the end of a text",
                    format_args!("column {column:?}"),
                );
            }
        }
    }
    Ok(longest)
}
