//! The record batches of a file in Arrow's IPC format, as a stream or with a footer.
//!
//! Arrow's own readers allocate whatever a header claims, so each message is checked here first.

use std::{
    io::{BufRead, Read, Seek, SeekFrom},
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    vec,
};

use arrow::{
    array::RecordBatch,
    buffer::{Buffer, MutableBuffer},
    datatypes::SchemaRef,
    ipc::{
        self, Block, MessageHeader, convert::fb_to_schema, reader::FileDecoder, root_as_footer,
        root_as_message,
    },
};
use cenote_format::{Error, Result};
use cenote_tables::{File, engine::Reader};

use crate::import::Input;

const MAGIC: &[u8] = b"ARROW1";
/// It comes before a message's length, except in the oldest files.
const CONTINUATION: [u8; 4] = [0xFF; 4];

pub(super) struct IpcFile<'a> {
    pub(super) schema: SchemaRef,
    messages: Messages<'a>,
    decoder: FileDecoder,
}

struct Messages<'a> {
    input: &'a Input,
    reader: Reader,
    size: u64,
    /// Where they start, if a footer says so.
    starts: Option<vec::IntoIter<u64>>,
}

/// A message with its length, its header and its body.
struct Message {
    bytes: Buffer,
    block: Block,
    header_start: usize,
    kind: MessageHeader,
}

impl<'a> IpcFile<'a> {
    pub(super) fn open(input: &'a Input, file: &File) -> Result<Self> {
        let mut messages =
            Messages { input, reader: file.reader()?, size: file.size(), starts: None };
        let (schema, version) = match messages.reader.fill_buf()? {
            [] => return Err(Error::invalid("the file is empty")),
            [b'F', b'E', b'A', b'1', ..] => {
                return Err(Error::unsupported(
                    "it is in Feather's version 1; write it as version 2",
                ));
            }
            start if start.starts_with(b"version https://git-lfs") => {
                return Err(Error::invalid("it is a Git LFS pointer"));
            }
            start if start.starts_with(MAGIC) => {
                let footer = read_footer(input, file)?;
                let footer = root_as_footer(&footer).map_err(damaged)?;
                let blocks = [footer.dictionaries(), footer.recordBatches()];
                let starts =
                    blocks.into_iter().flatten().flatten().map(|block| block.offset() as u64);
                messages.starts = Some(starts.collect::<Vec<_>>().into_iter());
                (schema_of(footer.schema())?, footer.version())
            }
            _ => {
                let first = messages.next()?.ok_or_else(|| damaged("it has no schema"))?;
                let header =
                    root_as_message(&first.bytes[first.header_start..]).map_err(damaged)?;
                (schema_of(header.header_as_schema())?, header.version())
            }
        };
        Ok(Self { decoder: FileDecoder::new(schema.clone(), version), schema, messages })
    }

    pub(super) fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(Message { bytes, block, kind, .. }) = self.messages.next()? {
            if kind != MessageHeader::DictionaryBatch {
                let batch = decode(|| self.decoder.read_record_batch(&block, &bytes))?;
                return batch.map(Some).ok_or_else(|| damaged("a message is empty"));
            }
            decode(|| self.decoder.read_dictionary(&block, &bytes))?;
        }
        Ok(None)
    }
}

fn read_footer(input: &Input, file: &File) -> Result<Vec<u8>> {
    let end = file.size().saturating_sub(4 + MAGIC.len() as u64);
    let tail = file.read_range(end..file.size())?;
    let Some((length, MAGIC)) = tail.split_first_chunk() else { return Err(cut_short()) };
    let length = u32::from_le_bytes(*length).into();
    input.check_row_size("its footer", length)?;
    Ok(file.read_range(end.checked_sub(length).ok_or_else(cut_short)?..end)?.into())
}

fn schema_of(schema: Option<ipc::Schema>) -> Result<SchemaRef> {
    let schema = schema.ok_or_else(|| damaged("it has no schema"))?;
    decode(|| Ok::<_, String>(Arc::new(fb_to_schema(schema))))
}

impl Messages<'_> {
    fn next(&mut self) -> Result<Option<Message>> {
        if let Some(starts) = &mut self.starts {
            let Some(start) = starts.next() else { return Ok(None) };
            self.reader.seek(SeekFrom::Start(start.min(self.size)))?;
        } else if self.reader.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut bytes = MutableBuffer::new(0);
        if self.read(4, &mut bytes)? == CONTINUATION {
            self.read(4, &mut bytes)?;
        }
        let header_start = bytes.len();
        let length = bytes.last_chunk().map_or(0, |length| u32::from_le_bytes(*length));
        if length == 0 && self.starts.is_none() {
            return Ok(None);
        }
        let header = root_as_message(self.read(length.into(), &mut bytes)?).map_err(damaged)?;
        let (kind, body_length) = (header.header_type(), header.bodyLength());
        let body_start = bytes.len();
        self.read(body_length as u64, &mut bytes)?;
        let header = root_as_message(&bytes[header_start..body_start]).map_err(damaged)?;
        self.input.check_row_size("a batch", unpacked_size(header, &bytes[body_start..]))?;
        let block = Block::new(0, body_start as i32, body_length);
        Ok(Some(Message { bytes: bytes.into(), block, header_start, kind }))
    }

    /// Adds the file's next bytes to a buffer, and gives those.
    fn read<'b>(&mut self, count: u64, buffer: &'b mut MutableBuffer) -> Result<&'b [u8]> {
        if count > self.size - self.reader.stream_position()? {
            return Err(cut_short());
        }
        self.input.check_row_size("a batch", count)?;
        let start = buffer.len();
        buffer.resize(start + count as usize, 0);
        self.reader.read_exact(&mut buffer[start..])?;
        Ok(&buffer[start..])
    }
}

/// The bytes that a message's buffers claim to unpack to, or its longest array's length if that is
/// more: an array of nulls has no buffer.
fn unpacked_size(header: ipc::Message, body: &[u8]) -> u64 {
    let of_dictionary = || header.header_as_dictionary_batch()?.data();
    let Some(batch) = header.header_as_record_batch().or_else(of_dictionary) else { return 0 };
    let claim = |buffer: &ipc::Buffer| {
        let start = body.get(buffer.offset() as usize..).filter(|_| buffer.length() > 0)?;
        u64::try_from(i64::from_le_bytes(*start.first_chunk()?)).ok()
    };
    let packed = batch.buffers().filter(|_| batch.compression().is_some());
    let bytes = packed.into_iter().flatten().filter_map(claim).fold(0, u64::saturating_add);
    let lengths = batch.nodes().into_iter().flatten().map(|node| node.length());
    lengths.chain([batch.length()]).map(|length| length as u64).fold(bytes, u64::max)
}

/// Runs the decoder, for which a panic means damage that it did not foresee.
fn decode<T, E: ToString>(run: impl FnOnce() -> Result<T, E>) -> Result<T> {
    match panic::catch_unwind(AssertUnwindSafe(run)) {
        Ok(decoded) => decoded.map_err(damaged),
        Err(_) => Err(damaged("its decoder gave up")),
    }
}

fn damaged(cause: impl ToString) -> Error {
    let cause = cause.to_string();
    let cause = cause.lines().next().unwrap_or_default();
    Error::invalid(format!("it is damaged, or no Arrow file: {cause}"))
}

fn cut_short() -> Error {
    Error::invalid("it is cut short, or no Arrow file")
}
