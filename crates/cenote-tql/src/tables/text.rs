//! A CSV or JSON Lines file, which is read once for the types of its columns and again for its rows.

use std::{
    io::{self, BufRead, Read},
    sync::Arc,
};

use arrow::{
    array::{AsArray, RecordBatch},
    csv,
    datatypes::{DataType, Field, Schema, SchemaRef},
    error::ArrowError,
    json,
};
use bytes::{Buf, Bytes};
use cenote_format::{Error, Result};
use cenote_store::Store;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::mpsc::{Sender, channel};

use super::files::{BATCH_ROWS, File, unreadable};

/// Bytes that are asked for at once.
const READ_BYTES: u64 = 4 << 20;

type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + 'a>;

#[derive(Clone)]
pub(super) struct Text {
    store: Store,
    size: u64,
    /// That of a CSV file.
    delimiter: Option<u8>,
    schema: SchemaRef,
}

pub(super) async fn open(store: Store, size: u64, delimiter: Option<u8>) -> Result<Text> {
    let file = Text { store, size, delimiter, schema: Arc::new(Schema::empty()) };
    let found = file.clone().on_thread(|file, out| drop(out.blocking_send(Ok(file.infer(out)))));
    let schema = found.try_collect::<Vec<_>>().await?.pop().transpose().map_err(unreadable)?;
    let schema = schema.filter(|schema| !schema.fields().is_empty());
    Ok(Text {
        schema: Arc::new(schema.ok_or_else(|| Error::invalid("it has no columns"))?),
        ..file
    })
}

impl File for Text {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn read(&self, columns: Vec<usize>) -> BoxStream<'static, Result<RecordBatch>> {
        self.clone().on_thread(|file, out| {
            let batches = file.batches(file.schema.clone(), columns, out);
            let mut batches = batches.unwrap_or_else(|error| Box::new([Err(error)].into_iter()));
            batches.all(|batch| {
                let is_good = batch.is_ok();
                out.blocking_send(batch.map_err(unreadable)).is_ok() && is_good
            });
        })
    }
}

impl Text {
    /// What some blocking work sends. If it panics, the stream ends with an error.
    fn on_thread<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self, &Sender<Result<T>>) + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let (out, mut results) = channel(2);
        let task = cenote_store::runtime().spawn_blocking(move || work(&self, &out));
        let end = stream::once(task).filter_map(|end| async {
            end.err().map(|_| Err(Error::invalid("its reader failed on what it holds")))
        });
        stream::poll_fn(move |context| results.poll_recv(context)).chain(end).boxed()
    }

    /// The file from its start, for as long as `out` is listened to.
    fn bytes<'a, T>(&'a self, out: &'a Sender<T>) -> impl BufRead + 'a {
        Reader { file: self, next: 0, held: Bytes::new(), is_dropped: || out.is_closed() }
    }

    fn batches<'a, T>(
        &'a self,
        schema: SchemaRef,
        columns: Vec<usize>,
        out: &'a Sender<T>,
    ) -> Result<Batches<'a>, ArrowError> {
        Ok(match self.delimiter {
            Some(delimiter) => Box::new(
                csv::ReaderBuilder::new(schema)
                    .with_header(true)
                    .with_delimiter(delimiter)
                    .with_projection(columns)
                    .with_batch_size(BATCH_ROWS)
                    .build_buffered(self.bytes(out))?,
            ),
            None => Box::new(
                json::ReaderBuilder::new(Arc::new(schema.project(&columns)?))
                    .with_coerce_primitive(true)
                    .with_batch_size(BATCH_ROWS)
                    .build(self.bytes(out))?,
            ),
        })
    }

    fn infer<T>(&self, out: &Sender<T>) -> Result<Schema, ArrowError> {
        let Some(delimiter) = self.delimiter else {
            return json::reader::infer_json_schema(self.bytes(out), None)
                .map(|(schema, _)| schema);
        };
        let format = csv::reader::Format::default().with_header(true).with_delimiter(delimiter);
        let (header, _) = format.infer_schema(self.bytes(out), Some(0))?;
        let typed = |types: Vec<Option<DataType>>| {
            let fields = header.fields().iter().zip(types);
            let fields = fields
                .map(|(field, own)| Field::new(field.name(), own.unwrap_or(DataType::Utf8), true));
            Schema::new(fields.collect::<Vec<_>>())
        };
        let mut types = vec![None; header.fields().len()];
        for batch in
            self.batches(Arc::new(typed(types.clone())), (0..types.len()).collect(), out)?
        {
            for (own, texts) in types.iter_mut().zip(batch?.columns()) {
                *own = texts.as_string::<i32>().iter().flatten().fold(own.take(), widened);
            }
        }
        Ok(typed(types))
    }
}

/// The type of a CSV column that also holds this text. `007` and `+49` are no numbers, and neither
/// are digits too many for an integer.
fn widened(so_far: Option<DataType>, text: &str) -> Option<DataType> {
    use DataType::*;
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let own = match digits {
        _ if so_far == Some(Utf8) => Utf8,
        _ if ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) => Boolean,
        [b'0', b'0'..=b'9', ..] | [b'+', ..] => Utf8,
        _ if text.parse::<i64>().is_ok() => Int64,
        _ if text.parse::<f64>().is_ok() && !digits.iter().all(u8::is_ascii_digit) => Float64,
        _ => Utf8,
    };
    Some(match (so_far, own) {
        (Some(Int64), Float64) | (Some(Float64), Int64) => Float64,
        (Some(so_far), own) if so_far != own => Utf8,
        (_, own) => own,
    })
}

struct Reader<'a, F> {
    file: &'a Text,
    next: u64,
    held: Bytes,
    is_dropped: F,
}

impl<F: Fn() -> bool> BufRead for Reader<'_, F> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.held.is_empty() && self.next < self.file.size {
            if (self.is_dropped)() {
                return Err(io::Error::other("the query was stopped"));
            }
            let range = self.next..self.file.size.min(self.next + READ_BYTES);
            self.held =
                cenote_store::runtime().block_on(self.file.store.get_range("", range.clone()))?;
            if range.start == 0 && self.held.starts_with("\u{feff}".as_bytes()) {
                self.held.advance(3);
            }
            self.next = range.end;
        }
        Ok(&self.held)
    }

    fn consume(&mut self, count: usize) {
        self.held.advance(count);
    }
}

impl<F: Fn() -> bool> Read for Reader<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
