//! The check of a batch against a schema, before any of it is written.

use bytes::Bytes;
use cenote_format::{
    Cells, Codec, Column, Content, Context, Error, ErrorPlace, Link, Result, Schema, Value,
    layout::CHUNK_UPPER,
};

use crate::sample::{Sample, Samples};

/// Rows that their columns have taken, ready to be written.
#[derive(Debug)]
pub struct Admitted {
    pub(crate) rows: usize,
    /// Each with its column's place in the schema.
    pub(crate) columns: Vec<(usize, Samples)>,
}

impl Admitted {
    /// Checks so many rows, given as columns. The error names the first bad row, and its column.
    ///
    /// They may be written under this schema, or one that has since gained columns and classes.
    pub fn new(
        schema: &Schema,
        rows: usize,
        columns: impl IntoIterator<Item = (impl AsRef<str>, Cells)>,
    ) -> Result<Self> {
        let (mut admitted, mut first_failure) = (Vec::new(), None::<Error>);
        for (name, cells) in columns {
            let place = schema.index_of(name.as_ref())?;
            let column = &schema.columns()[place];
            if cells.len() != rows {
                let cause = format!("it has {} values for {rows} rows", cells.len());
                return Err(Error::invalid(cause).in_column(column.name()));
            }
            match admit_cells(column, cells) {
                Ok(samples) => admitted.push((place, samples)),
                Err(error)
                    if first_failure.as_ref().is_none_or(|first| error.row() < first.row()) =>
                {
                    first_failure = Some(error);
                }
                Err(_) => {}
            }
        }
        if let Some(error) = first_failure {
            return Err(error);
        }
        admitted.sort_by_key(|(place, _)| *place);
        match admitted.array_windows().find(|[a, b]| a.0 == b.0) {
            Some([(place, _), _]) => Err(given_twice(schema.columns()[*place].name())),
            None => Ok(Self { rows, columns: admitted }),
        }
    }

    /// Checks a batch of one row.
    pub fn row(
        schema: &Schema,
        row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
    ) -> Result<Self> {
        let columns = row.into_iter().map(|(name, value)| (name, Cells::from(vec![value])));
        Self::new(schema, 1, columns).map_err(|error| error.map_row(|_| None))
    }

    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many columns it has cells of.
    pub fn width(&self) -> usize {
        self.columns.len()
    }
}

fn given_twice(name: &str) -> Error {
    Error::invalid(format!("column {name:?} is given twice"))
}

fn admit_cells(column: &Column, cells: Cells) -> Result<Samples> {
    if let Some(buffer) = cells.as_buffer().and_then(|buffer| column.admit_buffer(buffer)) {
        let table = buffer.table();
        let needs_tiles = |row| table.size_of(row) > CHUNK_UPPER;
        if table.size() <= CHUNK_UPPER || !(0..table.len()).any(needs_tiles) {
            return Ok(buffer.into());
        }
    }
    let mut samples = Vec::with_capacity(cells.len());
    for (row, value) in (0..).zip(cells.into_values().in_column(column.name())?) {
        let sample = admit_value(column, value)
            .and_then(|value| Sample::new(column, value).in_column(column.name()));
        samples.push(sample.at(|| ErrorPlace::Row(row))?);
    }
    Ok(samples.into())
}

fn admit_value(column: &Column, value: Value) -> Result<Value> {
    column.admit(as_media(column, value, column.nesting()).in_column(column.name())?)
}

/// A row's values as its columns take them, in the order of the columns.
pub fn admit_row(
    schema: &Schema,
    row: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
) -> Result<Vec<Option<Value>>> {
    let mut values = vec![None; schema.columns().len()];
    for (name, value) in row {
        let place = schema.index_of(name.as_ref())?;
        if values[place].replace(admit_value(&schema.columns()[place], value)?).is_some() {
            return Err(given_twice(name.as_ref()));
        }
    }
    Ok(values)
}

/// Takes bytes for a media column as a file, and encodes an array if the column has a codec.
fn as_media(column: &Column, value: Value, nesting: usize) -> Result<Value> {
    if column.kind().content() != Content::Media {
        return Ok(value);
    }
    let inspect = |file: &Bytes| cenote_media::inspect(column.kind(), file.clone());
    Ok(match (value, column.codec()) {
        (Value::Sequence(items), _) if nesting > 0 => {
            let item = |item| as_media(column, item, nesting - 1);
            Value::Sequence(items.into_iter().map(item).collect::<Result<_>>()?)
        }
        (Value::Bytes(file), _) => inspect(&file)?.into(),
        (Value::Link(link), _) => {
            let Value::Bytes(file) = link.sample() else { return Ok(Value::Link(link)) };
            let media = inspect(file).within(|| format!("{:?}", Link::shown(link.location())))?;
            let whole = Link::new(link.location(), media);
            link.offset().into_iter().fold(whole, Link::starting_at).into()
        }
        (Value::Tensor(array), Some(codec)) if codec != Codec::Raw => {
            inspect(cenote_media::encode(&array, codec)?.bytes())?.into()
        }
        (value, _) => value,
    })
}
