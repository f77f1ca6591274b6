//! Reads a Parquet file's batches in bounded memory, on a disk or in a bucket.

use std::{
    io::{self, Read},
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit},
};
use bytes::Bytes;
use cenote_format::{Error, Result};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
    },
    basic::{CompressionCodec, Encoding, Type},
    column::page::{Page, PageReader},
    file::{
        metadata::{ColumnChunkMetaData, RowGroupMetaData},
        reader::{ChunkReader, Length},
        serialized_reader::SerializedPageReader,
    },
};

use crate::{
    import::Input,
    source::{Entry, Source},
};

/// A row group up to this size is one read. A larger one is read page by page.
const WHOLE_GROUP_BYTES: u64 = 64 << 20;
const BATCH_BYTES: u64 = 8 << 20;
const BATCH_ROWS: u64 = 4096;
/// Enough for most footers, and for any page's header.
const PEEK_BYTES: u64 = 64 << 10;
const OUTAGE: &str = "the source failed: ";
const LARGE_PAGE: &str = "a page would take ";

pub(super) struct File {
    chunks: Chunks,
    /// Reads Parquet's own types, which are few.
    metadata: ArrowReaderMetadata,
    /// The types and the metadata that Arrow had when it wrote the file.
    pub(super) annotated: SchemaRef,
}

impl File {
    pub(super) fn open(input: &Input, entry: &Entry) -> Result<Self> {
        let (source, path, size) = (input.documents().clone(), entry.path.clone(), entry.size);
        let start = size.saturating_sub(PEEK_BYTES);
        let tail = source.read_range(&path, start..size)?;
        let Some([.., a, b, c, d, b'P', b'A', b'R', b'1']) = tail.get(..) else {
            return Err(Error::invalid(match &tail[..] {
                [] => "the file is empty",
                [.., b'P', b'A', b'R', b'E'] => "it is encrypted; decrypt it first",
                text if text.starts_with(b"version https://git-lfs") => "it is a Git LFS pointer",
                _ => {
                    "it does not end as a Parquet file does, so it is cut short or of another format"
                }
            }));
        };
        input.check_row_size("its footer", u32::from_le_bytes([*a, *b, *c, *d]).into())?;
        let chunks = Chunks { source, path, size, held: (start, tail), limit: input.size_limit() };
        contain(|| {
            let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let metadata = ArrowReaderMetadata::load(&chunks, plain).map_err(damaged)?;
            let with = |options| ArrowReaderMetadata::try_new(metadata.metadata().clone(), options);
            let annotated = with(ArrowReaderOptions::new()).map_err(damaged)?.schema().clone();
            let columns = metadata.parquet_schema().columns();
            if columns.iter().all(|column| column.physical_type() != Type::INT96) {
                return Ok(Self { chunks, metadata, annotated });
            }
            // As nanoseconds, Spark's times past the year 2262 would wrap around.
            let mut types = columns.iter().map(|column| column.physical_type());
            let fields = metadata.schema().fields().iter().map(|field| coarse(field, &mut types));
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            let metadata = with(ArrowReaderOptions::new().with_schema(schema)).map_err(damaged)?;
            Ok(Self { chunks, metadata, annotated })
        })
    }

    /// The types that its batches have.
    pub(super) fn schema(&self) -> &Schema {
        self.metadata.schema()
    }

    pub(super) fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(0) as u64
    }

    /// Whether the statistics leave room for a null, or an empty list, in one of its leaves.
    pub(super) fn may_have_nulls(&self, leaf: usize) -> bool {
        let count =
            |group: &RowGroupMetaData| group.columns().get(leaf)?.statistics()?.null_count_opt();
        self.metadata.metadata().row_groups().iter().any(|group| count(group) != Some(0))
    }

    /// Shows `visit` each batch of the top-level fields `roots`, until it returns `false`.
    pub(super) fn read(
        &self,
        input: &Input,
        roots: &[usize],
        mut visit: impl FnMut(RecordBatch) -> Result<bool>,
    ) -> Result<()> {
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), roots.iter().copied());
        for (index, group) in self.metadata.metadata().row_groups().iter().enumerate() {
            let wanted =
                group.columns().iter().enumerate().filter(|(at, _)| mask.leaf_included(*at));
            let wanted: Vec<_> = wanted.map(|(_, column)| column).collect();
            if wanted.iter().any(|column| column.compression_codec() == CompressionCodec::BROTLI) {
                return Err(Error::unsupported("it is packed with Brotli; write it with zstd"));
            }
            let bytes =
                wanted.iter().map(|column| unpacked_size(column)).fold(0, u64::saturating_add);
            let row_bytes = bytes / group.num_rows().max(1) as u64;
            input.check_row_size("a row", row_bytes)?;
            let mut batches = contain(|| {
                let chunks =
                    self.chunks.holding(wanted.iter().map(|column| column.byte_range()))?;
                let mut row_bytes = row_bytes.max(1);
                for column in &wanted {
                    let values = column.num_values().max(0) as u64 / group.num_rows().max(1) as u64;
                    let longest = longest_repeated(&chunks, column).map_err(damaged)?;
                    row_bytes = row_bytes.saturating_add(longest.saturating_mul(values));
                }
                ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, self.metadata.clone())
                    .with_row_groups(vec![index])
                    .with_projection(mask.clone())
                    .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, BATCH_ROWS) as usize)
                    .build()
                    .map_err(damaged)
            })?;
            let mut rows = 0;
            while let Some(batch) = contain(|| batches.next().transpose().map_err(damaged))? {
                rows += batch.num_rows() as i64;
                if !visit(batch)? {
                    return Ok(());
                }
            }
            if rows != group.num_rows() {
                let claimed = group.num_rows();
                return Err(damaged(format!("a row group has {rows} of its {claimed} rows")));
            }
        }
        Ok(())
    }
}

/// A field with microseconds where its leaves, whose types come in order, are INT96.
fn coarse(field: &FieldRef, leaves: &mut dyn Iterator<Item = Type>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(coarse(item, leaves)),
        DataType::Map(entries, sorted) => DataType::Map(coarse(entries, leaves), *sorted),
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(|member| coarse(member, leaves)).collect())
        }
        _ if leaves.next() == Some(Type::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// About the memory that a column chunk takes in Arrow, where runs and dictionaries are spelt out.
fn unpacked_size(column: &ColumnChunkMetaData) -> u64 {
    let width = match column.column_type() {
        Type::INT64 | Type::DOUBLE => 8,
        Type::FIXED_LEN_BYTE_ARRAY => column.column_descr().type_length().into(),
        _ => 4,
    };
    let strings = column.unencoded_byte_array_data_bytes().unwrap_or(0);
    column.uncompressed_size().max(column.num_values().saturating_mul(width)).max(strings).max(0)
        as u64
}

/// The longest string that a dictionary may give to any number of rows. It is 0 where the footer
/// shows that repeats add little.
fn longest_repeated(chunks: &Chunks, column: &ColumnChunkMetaData) -> parquet::errors::Result<u64> {
    let is_indexed = |own| matches!(own, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
    let harmless = column.uncompressed_size().saturating_add(WHOLE_GROUP_BYTES as i64);
    if column.column_type() != Type::BYTE_ARRAY
        || !column.encodings().any(is_indexed)
        || column.unencoded_byte_array_data_bytes().is_some_and(|bytes| bytes <= harmless)
    {
        return Ok(0);
    }
    let mut pages = SerializedPageReader::new(Arc::new(chunks.clone()), column, 0, None)?;
    let Some(Page::DictionaryPage { buf, .. }) = pages.get_next_page()? else { return Ok(0) };
    let (mut rest, mut longest) = (&buf[..], 0);
    while let Some((length, later)) = rest.split_first_chunk() {
        let length = later.len().min(u32::from_le_bytes(*length) as usize);
        longest = longest.max(length);
        rest = &later[length..];
    }
    Ok(longest as u64)
}

/// The unpacked size in a page's header, which the decoder allocates unasked. In Thrift's compact
/// encoding it follows the page's type, and is doubled.
fn page_size(header: &[u8]) -> Option<u64> {
    let mut size = header.strip_prefix(&[0x15])?.get(1..)?.strip_prefix(&[0x15])?;
    prost::encoding::decode_varint(&mut size).ok().map(|doubled| doubled / 2)
}

/// Runs the decoder, for which a panic means damage that it did not foresee.
fn contain<T>(decoder: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(decoder))
        .unwrap_or_else(|_| Err(damaged("its decoder gave up")))
}

fn damaged(cause: impl ToString) -> Error {
    let cause = cause.to_string();
    // The decoder keeps only the text of an error of ours, and an outage must stay one.
    match (cause.split_once(OUTAGE), cause.find(LARGE_PAGE)) {
        (Some((_, own)), _) => Error::unavailable(own),
        (_, Some(start)) => Error::invalid(&cause[start..]),
        _ => {
            let detail = cause.rsplit("Parquet error: ").next().unwrap_or_default();
            Error::invalid(format!("it is damaged: {detail}; get another copy"))
        }
    }
}

/// A file, with one range of it in memory.
#[derive(Clone)]
struct Chunks {
    source: Source,
    path: String,
    size: u64,
    held: (u64, Bytes),
    /// The bytes that a page may unpack to.
    limit: u64,
}

impl Chunks {
    /// The same file, with all these starts and lengths in memory if they are small enough.
    fn holding(&self, ranges: impl Iterator<Item = (u64, u64)>) -> Result<Self> {
        let ranges = ranges.map(|(start, length)| start..start.saturating_add(length));
        let span = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        let mut chunks = self.clone();
        if span.end - span.start <= WHOLE_GROUP_BYTES {
            chunks.held = (span.start, self.read(span).map_err(damaged)?);
        }
        Ok(chunks)
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let (start, held) = &self.held;
        if range.start >= *start && range.end <= start + held.len() as u64 {
            return Ok(held.slice((range.start - start) as usize..(range.end - start) as usize));
        } else if range.end > self.size {
            return Err(io::Error::other("it points past its own end"));
        }
        let bytes = self.source.read_range(&self.path, range);
        bytes.map_err(|error| io::Error::other(format!("{OUTAGE}{error}")))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Chunks {
    type T = Tail;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Tail> {
        // The decoder comes here for each page's header.
        let mut tail = Tail { chunks: self.clone(), position: start, block: Bytes::new() };
        tail.fill()?;
        match page_size(&tail.block).filter(|size| *size > self.limit) {
            Some(size) => Err(parquet::errors::ParquetError::General(format!(
                "{LARGE_PAGE}{size} bytes, over the limit of {}; write smaller pages, or raise \
                 CENOTE_MAX_DECODED_BYTES",
                self.limit
            ))),
            None => Ok(tail),
        }
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.read(start..start.saturating_add(length as u64))?)
    }
}

/// A file from some position on.
struct Tail {
    chunks: Chunks,
    position: u64,
    block: Bytes,
}

impl Tail {
    fn fill(&mut self) -> io::Result<()> {
        if self.block.is_empty() && self.position < self.chunks.size {
            let held = self.chunks.held.0..self.chunks.held.0 + self.chunks.held.1.len() as u64;
            let end =
                if held.contains(&self.position) { held.end } else { self.position + PEEK_BYTES };
            self.block = self.chunks.read(self.position..end.min(self.chunks.size))?;
            self.position += self.block.len() as u64;
        }
        Ok(())
    }
}

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill()?;
        let count = buffer.len().min(self.block.len());
        buffer[..count].copy_from_slice(&self.block.split_to(count));
        Ok(count)
    }
}
