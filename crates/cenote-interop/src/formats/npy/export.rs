//! Writes each column as one array: an NPY file, a member of an NPZ archive, or a file in a folder.

use std::io::Write;

use cenote_format::{Codec, Column, Content, Context, DType, Error, Form, Kind, Result, Value};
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

pub(crate) fn export(output: &Output) -> Result<()> {
    let is_named = |extension| paths::has_extension(output.target.name(), &[extension]);
    if is_named("npy") && names(output)?.len() > 1 {
        return Err(Error::invalid(
            "an NPY file holds one column; select one with --query, or export to .npz or a folder",
        ));
    }
    names(output)?;
    let plan = |column| Plan::new(output, column).within(|| format!("column {:?}", column.name()));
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
    Error::invalid(format!("{cause}; leave it out or change it with --query, or export parquet"))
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
        for (position, row) in output.rows(&[self.column.name()]).enumerate() {
            let place = || format!("column {:?}, row {position}", self.column.name());
            row?.into_iter().try_for_each(|value| self.write_value(value, out)).within(place)?;
        }
        Ok(())
    }

    fn write_value(&self, value: Value, out: &mut impl Write) -> Result<()> {
        match (&self.element, value) {
            (_, Value::Media(media)) => {
                self.write_value(cenote_media::decode(self.column.kind(), &media)?.into(), out)?;
            }
            (Element::Number(dtype), Value::Tensor(tensor)) => {
                out.write_all(tensor.cast(*dtype)?.data())?
            }
            (Element::Time, value) => {
                out.write_all(&value.as_i64().unwrap_or(NOT_A_TIME).to_le_bytes())?
            }
            (Element::Text(width), Value::Text(text)) => {
                let points = text.chars().map(u32::from).chain(std::iter::repeat(0)).take(*width);
                out.write_all(&points.flat_map(u32::to_le_bytes).collect::<Vec<_>>())?;
            }
            _ => return Err(Error::invalid("the value does not fit the array")),
        }
        Ok(())
    }
}

/// The characters in a column's longest text.
fn longest(output: &Output, column: &str) -> Result<usize> {
    let mut longest = 1;
    for row in output.rows(&[column]) {
        for text in row?.iter().filter_map(Value::as_str) {
            longest = longest.max(text.chars().count());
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
