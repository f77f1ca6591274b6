//! Files as Arrow's record batches.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array},
    compute::cast,
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use cenote_arrow::{column_name, distinct, file_type, misfit, to_array};
use cenote_format::{Column, Context, Error, ErrorPlace, Kind, Result};

use crate::{
    File, Format, Options,
    parallel::map_in_order,
    parquet::Parquet,
    text::{
        blocks::at_line,
        parse::Parser,
        parts::{Part, Surveyed},
        survey::{Hints, Survey},
    },
};

/// The rows of some files of one format, one file after another.
///
/// Columns are matched by name, and one that a file lacks is null there. A column of JSON is text
/// with the extension type `arrow.json`.
pub struct Table {
    schema: SchemaRef,
    files: Vec<File>,
    content: Content,
    warnings: Vec<String>,
}

enum Content {
    Text(Surveyed),
    /// Each file, with the table's column for each of its fields.
    Parquet(Vec<(Parquet, Vec<usize>)>),
}

impl Table {
    /// Finds the columns. For that it reads all of a text, and the footer of Parquet.
    pub fn open(files: Vec<File>, format: Format, options: &Options) -> Result<Self> {
        Self::open_unless(files, format, options, &|| false)
    }

    /// Like [`open`](Self::open), but it gives up soon after `is_stopped` says so.
    pub fn open_unless(
        files: Vec<File>,
        format: Format,
        options: &Options,
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<Self> {
        if format == Format::Parquet {
            return Self::of_parquet(files);
        }
        let mut survey = Survey::new(format, options, Hints::default())?;
        let mut remarks: Vec<(String, String)> = Vec::new();
        let mut warn = |text: &str, place: String| {
            if remarks.iter().all(|(known, _)| known != text) {
                remarks.push((text.to_owned(), place));
            }
        };
        for file in &files {
            survey.add(file.clone(), &mut warn, is_stopped).at(|| place_of(file))?;
        }
        let surveyed = survey.finish(|_| None, &mut warn)?;
        let mut warnings: Vec<_> =
            remarks.iter().map(|(text, place)| format!("{text} ({place})")).collect();
        warnings.extend(surveyed.findings.iter().filter_map(|found| found.remark.clone()));
        let fields: Vec<_> = surveyed.findings.iter().map(|found| field(&found.column)).collect();
        let schema = Arc::new(Schema::new(fields));
        Ok(Self { schema, files, content: Content::Text(surveyed), warnings })
    }

    fn of_parquet(files: Vec<File>) -> Result<Self> {
        let mut fields: Vec<Field> = Vec::new();
        let mut indexes = HashMap::new();
        let mut add = |file: &File| {
            let parquet = Parquet::open(file.clone())?;
            let mut columns = Vec::new();
            for field in parquet_fields(&parquet) {
                let index = *indexes.entry(field.name().clone()).or_insert(fields.len());
                match fields.get(index).map(Field::data_type) {
                    None => fields.push(field),
                    Some(DataType::Null) => fields[index] = field,
                    Some(known) if known.equals_datatype(field.data_type()) => {}
                    Some(_) if field.data_type().is_null() => {}
                    Some(known) => {
                        let here = field.data_type();
                        let message = format!("it is {here} here, and {known} in an earlier file");
                        return Err(Error::invalid(message).in_column(field.name()));
                    }
                }
                columns.push(index);
            }
            Ok((parquet, columns))
        };
        let opened = files.iter().map(|file| add(file).at(|| place_of(file)));
        let content = Content::Parquet(opened.collect::<Result<_>>()?);
        Ok(Self { schema: Arc::new(Schema::new(fields)), files, content, warnings: Vec::new() })
    }

    /// Its columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// What was left out of the text, and why a column's type is looser than one might expect.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Shows `visit` each batch of these columns, in order. An error of `visit` ends the read.
    pub fn read(
        &self,
        columns: &[usize],
        mut visit: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let schema = Arc::new(self.schema.project(columns).map_err(misfit)?);
        for (index, file) in self.files.iter().enumerate() {
            let read = match &self.content {
                Content::Text(text) => read_text(text, index, columns, &schema, &mut visit),
                Content::Parquet(files) => {
                    let (parquet, fields) = &files[index];
                    read_parquet(parquet, fields, columns, &schema, &mut visit)
                }
            };
            read.at(|| place_of(file))?;
        }
        Ok(())
    }
}

fn place_of(file: &File) -> ErrorPlace {
    ErrorPlace::Object(file.name().to_owned())
}

fn field(column: &Column) -> Field {
    let json = (column.kind() == Kind::Json).then_some(("ARROW:extension:name", "arrow.json"));
    let metadata = json.into_iter().map(|(key, name)| (key.to_owned(), name.to_owned()));
    Field::new(column.name(), file_type(column), true).with_metadata(metadata.collect())
}

fn parquet_fields(parquet: &Parquet) -> Vec<Field> {
    let pairs = parquet.schema().fields().iter().zip(parquet.annotated().fields());
    let names: Vec<_> =
        pairs.clone().zip(0..).map(|((field, _), at)| column_name(field.name(), at)).collect();
    let mut fields = Vec::new();
    for ((plain, annotated), name) in pairs.zip(distinct(names.iter().map(String::as_str))) {
        // Parquet has no type for some of Arrow's times, and stores them as plain integers.
        let is_time = plain.data_type().is_integer()
            && annotated.data_type().is_temporal()
            && !matches!(annotated.data_type(), DataType::Duration(_));
        let field = if is_time { annotated } else { plain };
        fields.push(Field::clone(field).with_name(name).with_nullable(true));
    }
    fields
}

fn read_text(
    surveyed: &Surveyed,
    file: usize,
    columns: &[usize],
    schema: &SchemaRef,
    visit: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut parsers = vec![None; surveyed.findings.len()];
    for &index in columns {
        let column = surveyed.findings[index].column.clone();
        parsers[index] = Some(Parser { column, by_name: true });
    }
    let convert = |part: Part| {
        let rows = part.read()?;
        if let Some((row, error)) = rows.faults.iter().min_by_key(|(row, _)| *row) {
            return Err(at_line(error.clone(), rows.lines[*row]));
        }
        let mut arrays = Vec::new();
        for (&index, field) in columns.iter().zip(schema.fields()) {
            let column = &surveyed.findings[index].column;
            arrays.push(match &rows.columns[index] {
                Some(read) => to_array(&read.cells, column, field.data_type())?,
                None => new_null_array(field.data_type(), rows.lines.len()),
            });
        }
        batch(schema, arrays, rows.lines.len())
    };
    map_in_order(surveyed.parts(file, &parsers)?, convert, visit)
}

/// `fields` has the table's column for each of the file's fields.
fn read_parquet(
    parquet: &Parquet,
    fields: &[usize],
    columns: &[usize],
    schema: &SchemaRef,
    mut visit: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let root_of: HashMap<usize, usize> = fields.iter().copied().zip(0..).collect();
    let mut roots: Vec<_> = columns.iter().filter_map(|at| root_of.get(at).copied()).collect();
    roots.sort_unstable();
    roots.dedup();
    parquet.read(&roots, |read| {
        let mut arrays = Vec::new();
        for (column, field) in columns.iter().zip(schema.fields()) {
            arrays.push(
                match root_of.get(column).and_then(|root| roots.binary_search(root).ok()) {
                    Some(at) => cast(read.column(at), field.data_type()).map_err(misfit)?,
                    None => new_null_array(field.data_type(), read.num_rows()),
                },
            );
        }
        visit(batch(schema, arrays, read.num_rows())?).map(|()| true)
    })
}

fn batch(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema.clone(), arrays, &options).map_err(misfit)
}
