//! Files as a table, with their columns in the types that TQL computes on.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch, StringArray},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Field, FieldRef},
    json::writer::{EncoderOptions, make_encoder},
};
use cenote_format::{Column, Context as _, Error, Kind, Result, Setting};
use cenote_tables::{File, Format, Options, Table};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc::{Sender, channel};

use super::{Feed, arguments, text};
use crate::{error::Plainly, plan::Context, syntax::Wanted, types};

/// Rows in one batch.
pub(super) const BATCH_ROWS: usize = 4096;
const MAX_COLUMNS: usize = 1 << 16;

/// The format that a path or a URL names by its extension.
pub(crate) fn format_of(location: &str) -> Option<Format> {
    let url = location.split_once('?').filter(|_| location.contains("://"));
    Format::of_name(url.map_or(location, |(path, _)| path))
}

/// The rows of a file or of a pattern's files, and the warnings about them.
pub(super) async fn open(
    context: &Context,
    wanted: &Wanted,
    format: Format,
) -> Result<(Feed, Vec<String>)> {
    let options = options(wanted, format)?;
    let stores = context.files(&wanted.name.value).await?;
    let mut opening = on_thread(move |out| {
        let files = stores.into_iter().map(File::of_store).collect::<Result<_>>()?;
        let table = Table::open_unless(files, format, &options, &|| out.is_closed());
        send(out, table.map_err(with_arguments)?)
    });
    let table = Arc::new(opening.try_next().await?.ok_or_else(reader_failed)?);
    let warnings = table.warnings().to_vec();
    let columns: Vec<_> = table.schema().fields().iter().map(column).collect();
    let all = columns.clone();
    let read = move |indexes: Vec<usize>| {
        let table = table.clone();
        let columns: Vec<_> = indexes.iter().map(|&at| all[at].clone()).collect();
        on_thread(move |out| {
            table.read(&indexes, |batch| send_batch(out, &batch, &columns)).map_err(with_arguments)
        })
    };
    Ok((Feed::new(columns, read), warnings))
}

fn options(wanted: &Wanted, format: Format) -> Result<Options> {
    if wanted.args.iter().any(|(name, _)| name.is_none()) {
        return Err(Error::invalid("a file has no versions, so it takes no AT"));
    }
    let names = ["encoding", "max_columns", "delimiter", "decimal", "header", "quoting"];
    let given = arguments(wanted, names)?;
    let taken = match format {
        Format::Csv => 6,
        Format::JsonLines => 2,
        _ => 0,
    };
    if let Some(at) = (taken..names.len()).find(|at| given[*at].is_some()) {
        return Err(Error::invalid(format!("a file of this format takes no {}", names[at])));
    }
    let number = |at: usize| {
        let wrong = || Error::invalid(format!("{} is a whole number, from 0", names[at]));
        let number = given[at].map(|value| value.as_i64().and_then(|int| int.try_into().ok()));
        number.map(|number: Option<u64>| number.ok_or_else(wrong)).transpose()
    };
    let character = |at: usize| {
        let wrong = |_| Error::invalid(format!("{} is one character", names[at]));
        let parse = |text: &str| if text == "tab" { Ok('\t') } else { text.parse().map_err(wrong) };
        text(given[at], names[at])?.map(parse).transpose()
    };
    let mut options = Options::default();
    options.encoding = text(given[0], names[0])?.map(str::to_owned);
    options.max_columns = number(1)?.map_or(MAX_COLUMNS, |most| most as usize);
    options.delimiter = character(2)?;
    options.decimal = character(3)?;
    options.header = number(4)?;
    options.quoting = text(given[5], names[5])?.map(str::to_owned);
    Ok(options)
}

/// The error with its options as a query gives them, whichever program shows it.
fn with_arguments(error: Error) -> Error {
    if error.settings().next().is_none() {
        return error;
    }
    let spell = |Setting { name, value, .. }: &Setting| match value {
        Some(number) if number.parse::<u64>().is_ok() => format!("({name} => {number})"),
        Some(text) => format!("({name} => '{text}')"),
        None => format!("({name} => …)"),
    };
    let message = error.cause_with(spell) + "; such an option follows the file's name";
    let places: Vec<_> = error.places().cloned().collect();
    places.into_iter().rfold(Error::new(error.kind(), message), Error::at)
}

/// What some blocking work sends, and then its error.
fn on_thread<T: Send + 'static>(
    work: impl FnOnce(&Sender<Result<T>>) -> Result<()> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let (out, mut results) = channel(2);
    let task = cenote_store::runtime().spawn_blocking(move || work(&out));
    let end = stream::once(task)
        .filter_map(|end| async { end.unwrap_or_else(|_| Err(reader_failed())).err().map(Err) });
    stream::poll_fn(move |context| results.poll_recv(context)).chain(end).boxed()
}

fn reader_failed() -> Error {
    Error::invalid("the file's reader failed on what it holds")
}

fn send<T>(out: &Sender<Result<T>>, item: T) -> Result<()> {
    out.blocking_send(Ok(item)).map_err(|_| Error::unavailable("the query was stopped"))
}

fn send_batch(
    out: &Sender<Result<(usize, Vec<ArrayRef>)>>,
    batch: &RecordBatch,
    columns: &[(Column, DataType)],
) -> Result<()> {
    let mut arrays = Vec::new();
    for (array, (column, to)) in batch.columns().iter().zip(columns) {
        arrays.push(converted(array, column, to).in_column(column.name())?);
    }
    for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
        let rows = BATCH_ROWS.min(batch.num_rows() - start);
        send(out, (rows, arrays.iter().map(|array| array.slice(start, rows)).collect()))?;
    }
    Ok(())
}

pub(super) fn column(field: &FieldRef) -> (Column, DataType) {
    let is_json = field.extension_type_name() == Some("arrow.json");
    match plain_type(field.data_type()).filter(|_| !is_json) {
        Some(data_type) => (types::column_of(&data_type).with_name(field.name()), data_type),
        None => (Column::new(field.name(), Kind::Json), DataType::Utf8),
    }
}

/// The one type that stands for a type and its like, unless it has members, and becomes JSON.
fn plain_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match data_type {
        Struct(_) | Map(..) | Union(..) => return None,
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item) => DataType::new_list(plain_type(item.data_type())?, true),
        Dictionary(_, values) => plain_type(values)?,
        Null | LargeUtf8 | Utf8View => Utf8,
        Binary | BinaryView | FixedSizeBinary(_) => LargeBinary,
        Float16 => Float32,
        Timestamp(..) | Date32 | Date64 => types::data_type(&Column::new("", Kind::Timestamp)),
        other => other.clone(),
    })
}

pub(super) fn converted(array: &ArrayRef, column: &Column, to: &DataType) -> Result<ArrayRef> {
    if column.kind() != Kind::Json || array.data_type() == to {
        return cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
            .plainly();
    }
    let field = Arc::new(Field::new("", array.data_type().clone(), true));
    let options = EncoderOptions::default();
    let mut encoder = make_encoder(&field, array, &options).plainly()?;
    let json = |row| {
        let mut bytes = Vec::new();
        (!encoder.is_null(row))
            .then(|| encoder.encode(row, &mut bytes))
            .map(|()| String::from_utf8_lossy(&bytes).into_owned())
    };
    let texts: Vec<Option<String>> = (0..array.len()).map(json).collect();
    types::check_text_size(texts.iter().flatten().map(String::len).sum())?;
    Ok(Arc::new(StringArray::from(texts)))
}
