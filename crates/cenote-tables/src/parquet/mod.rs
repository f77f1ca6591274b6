//! Reads a Parquet file's batches in bounded memory.

mod chunks;

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    compute::concat_batches,
    datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit},
};
use cenote_arrow::misfit;
use cenote_format::{Error, Result};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{
            ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
            ParquetRecordBatchReaderBuilder,
        },
    },
    basic::{Encoding, Type},
    column::page::{Page, PageReader},
    file::{
        metadata::{ColumnChunkMetaData, RowGroupMetaData},
        serialized_reader::SerializedPageReader,
    },
};

use self::chunks::{Chunks, PEEK_BYTES, damaged};
use crate::File;

/// A row group up to this size is one read. A larger one is read page by page.
const WHOLE_GROUP_BYTES: u64 = 64 << 20;
const BATCH_BYTES: u64 = 8 << 20;
const BATCH_ROWS: u64 = 32 << 10;
/// Rows that are decoded at once where a few of them could hold most of a large row group.
const WARY_ROWS: u64 = 64;

/// A Parquet file whose footer has been read.
pub struct Parquet {
    chunks: Chunks,
    /// Reads Parquet's own types, which are few.
    metadata: ArrowReaderMetadata,
    annotated: SchemaRef,
}

impl Parquet {
    /// Reads the footer.
    pub fn open(file: File) -> Result<Self> {
        let tail = file.read_range(file.size().saturating_sub(PEEK_BYTES)..file.size())?;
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
        let limit = cenote_media::size_limit()?;
        check_size("its footer", u32::from_le_bytes([*a, *b, *c, *d]).into(), limit)?;
        let chunks = Chunks::new(file, tail, limit);
        let (metadata, annotated) = chunks.decode(|| load(&chunks))?;
        Ok(Self { chunks, metadata, annotated })
    }

    /// The types that its batches have.
    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// The types and the metadata that Arrow had when it wrote the file.
    pub fn annotated(&self) -> &SchemaRef {
        &self.annotated
    }

    /// How many rows its footer claims.
    pub fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(0) as u64
    }

    /// Whether the statistics leave room for a null, or an empty list, in one of its leaves.
    pub fn may_have_nulls(&self, leaf: usize) -> bool {
        let count =
            |group: &RowGroupMetaData| group.columns().get(leaf)?.statistics()?.null_count_opt();
        self.metadata.metadata().row_groups().iter().any(|group| count(group) != Some(0))
    }

    /// Shows `visit` each batch of the top-level fields `roots`, until it returns `false`.
    pub fn read(
        &self,
        roots: &[usize],
        mut visit: impl FnMut(RecordBatch) -> Result<bool>,
    ) -> Result<()> {
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), roots.iter().copied());
        for (index, group) in self.metadata.metadata().row_groups().iter().enumerate() {
            let (chunks, mut decoder) = self.start(index, &mask)?;
            let mut rows = 0;
            while let Some(batch) = next_batch(&chunks, &mut decoder)? {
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

    /// The decoder of one row group.
    fn start(
        &self,
        index: usize,
        mask: &ProjectionMask,
    ) -> Result<(Chunks, ParquetRecordBatchReader)> {
        let group = self.metadata.metadata().row_group(index);
        let rows = group.num_rows().max(1) as u64;
        let wanted = group.columns().iter().enumerate().filter(|(at, _)| mask.leaf_included(*at));
        let wanted: Vec<_> = wanted.map(|(_, column)| column).collect();
        let mut row_bytes = total(wanted.iter().map(|column| unpacked_size(column))) / rows;
        check_size("a row", row_bytes, self.chunks.limit)?;

        let mut ranges = Vec::new();
        for column in &wanted {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            let (Ok(start), Ok(length)) =
                (u64::try_from(start), u64::try_from(column.compressed_size()))
            else {
                return Err(damaged("a column has a negative start or length"));
            };
            ranges.push(start..start + length);
        }
        if total(ranges.iter().map(|range| range.end - range.start)) > WHOLE_GROUP_BYTES {
            ranges.clear();
        }
        let chunks = self.chunks.holding(ranges)?;
        for column in &wanted {
            let values = column.num_values().max(0) as u64 / rows;
            let longest = chunks.decode(|| longest_repeated(&chunks, column))?;
            row_bytes = row_bytes.saturating_add(longest.saturating_mul(values));
        }

        // The footer tells only the mean size of strings and lists.
        let uneven = wanted.iter().filter(|column| {
            column.column_type() == Type::BYTE_ARRAY || column.column_descr().max_rep_level() > 0
        });
        let is_large = total(uneven.map(|column| unpacked_size(column))) > WHOLE_GROUP_BYTES;
        let most_rows = if is_large { WARY_ROWS } else { BATCH_ROWS };
        let decoder = chunks.decode(|| {
            ParquetRecordBatchReaderBuilder::new_with_metadata(
                chunks.clone(),
                self.metadata.clone(),
            )
            .with_row_groups(vec![index])
            .with_projection(mask.clone())
            .with_batch_size((BATCH_BYTES / row_bytes.max(1)).clamp(1, most_rows) as usize)
            .build()
        })?;
        Ok((chunks, decoder))
    }
}

/// The footer, and the schema as Arrow wrote it.
fn load(chunks: &Chunks) -> parquet::errors::Result<(ArrowReaderMetadata, SchemaRef)> {
    let plain = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let metadata = ArrowReaderMetadata::load(chunks, plain)?;
    let with = |options| ArrowReaderMetadata::try_new(metadata.metadata().clone(), options);
    let annotated = with(ArrowReaderOptions::new())?.schema().clone();
    let columns = metadata.parquet_schema().columns();
    if columns.iter().all(|column| column.physical_type() != Type::INT96) {
        return Ok((metadata, annotated));
    }
    // As nanoseconds, Spark's times past the year 2262 would wrap around.
    let mut types = columns.iter().map(|column| column.physical_type());
    let fields = metadata.schema().fields().iter().map(|field| coarse(field, &mut types));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    Ok((with(ArrowReaderOptions::new().with_schema(schema))?, annotated))
}

/// The decoder's next batch, joined to those after it while it is small.
fn next_batch(
    chunks: &Chunks,
    decoder: &mut ParquetRecordBatchReader,
) -> Result<Option<RecordBatch>> {
    let mut parts = Vec::new();
    let (mut rows, mut bytes) = (0, 0);
    while 2 * rows < BATCH_ROWS
        && 2 * bytes < BATCH_BYTES
        && let Some(part) = chunks.decode(|| decoder.next().transpose())?
    {
        rows += part.num_rows() as u64;
        bytes += part.get_array_memory_size() as u64;
        parts.push(part);
    }
    match &parts[..] {
        [first, _, ..] => concat_batches(first.schema_ref(), &parts).map(Some).map_err(misfit),
        _ => Ok(parts.pop()),
    }
}

fn total(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}

fn check_size(what: &str, bytes: u64, limit: u64) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{what} would take {bytes} bytes, over the limit of {limit}; raise it with \
         CENOTE_MAX_DECODED_BYTES"
    )))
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
    let is_indexed =
        |encoding| matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY);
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
