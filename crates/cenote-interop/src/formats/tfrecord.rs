//! TFRecord files of `tf.train.Example`. A first pass finds which features are single values.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, ErrorKind, Read},
    sync::Arc,
};

use bytes::Bytes;
use cenote_format::{Column, DType, Error, Kind, Result, Value};
use flate2::bufread::ZlibDecoder;
use prost::Message;

use super::tables::{
    self, BUFFER_BYTES, CELL_BYTES, Columns, Stream, column_name, kind_of_bytes, split_of_file,
};
use crate::{
    import::{Input, Place, Row, Sink, Slot},
    paths,
    table::distinct,
};

/// `tensorflow/core/example/example.proto`, with what a `SequenceExample` has beside.
#[derive(Message)]
struct Example {
    #[prost(message, optional, tag = "1")]
    features: Option<Features>,
    #[prost(bytes = "bytes", tag = "2")]
    feature_lists: Bytes,
}

#[derive(Message)]
struct Features {
    #[prost(btree_map = "string, message", tag = "1")]
    feature: BTreeMap<String, Feature>,
}

#[derive(Clone, PartialEq, Message)]
struct Feature {
    #[prost(oneof = "List", tags = "1, 2, 3")]
    list: Option<List>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
enum List {
    #[prost(message, tag = "1")]
    Bytes(BytesList),
    #[prost(message, tag = "2")]
    Floats(FloatList),
    #[prost(message, tag = "3")]
    Integers(Int64List),
}

#[derive(Clone, PartialEq, Message)]
struct BytesList {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    value: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
struct FloatList {
    #[prost(float, repeated, tag = "1")]
    value: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
struct Int64List {
    #[prost(int64, repeated, tag = "1")]
    value: Vec<i64>,
}

impl List {
    /// Its dtype, which bytes lack, and its length.
    fn form(&self) -> (Option<DType>, usize) {
        match self {
            Self::Bytes(list) => (None, list.value.len()),
            Self::Floats(list) => (Some(DType::F32), list.value.len()),
            Self::Integers(list) => (Some(DType::I64), list.value.len()),
        }
    }
}

/// Also `train.tfrecord-00000-of-00016`, and `train-00000-of-01024` with no extension.
pub(super) fn is_tfrecord(path: &str) -> bool {
    let name = paths::file_name(path).to_ascii_lowercase();
    let is_bare_shard = !name.contains('.') && name.contains("-of-");
    let is_own = |part: &str| {
        ["tfrecord", "tfrecords", "tfrec", "tfr", "record"]
            .contains(&part.split('-').next().unwrap_or(part))
    };
    let mut parts = name.rsplit('.').skip_while(|part| matches!(*part, "gz" | "zlib" | "zst"));
    is_bare_shard || (parts.next().is_some_and(is_own) && parts.next().is_some())
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let files = input.files("TFRecord files", is_tfrecord)?;
    let mut columns = Columns::new(input)?;
    let (mut surveys, mut rows) = (BTreeMap::<String, Survey>::new(), 0);
    let mut left = files.iter();
    while let Some(file) = left.next().filter(|_| rows < tables::rows_to_survey(input)) {
        // The second pass reports what cannot be read. An outage would leave the survey short.
        let is_outage = |error: &Error| error.kind() == cenote_format::ErrorKind::Unavailable;
        let surveyed = read(input, &file.path, |_, record| {
            rows += 1;
            for (name, list) in record.and_then(features).into_iter().flatten() {
                surveys.entry(name).or_insert_with(|| Survey::new(&list)).add(&list);
            }
            Ok(rows < tables::rows_to_survey(input) && columns.check_count(surveys.len()).is_ok())
        });
        if let Some(error) = surveyed.err().filter(is_outage) {
            return Err(error.within(&file.path));
        }
        columns.check_count(surveys.len())?;
    }
    let names: Vec<_> = surveys.keys().zip(0..).map(|(name, at)| column_name(name, at)).collect();
    let mut fields = BTreeMap::new();
    for ((feature, survey), name) in
        surveys.into_iter().zip(distinct(names.iter().map(|own| &**own)))
    {
        fields.insert(feature, survey.declare(input, &name, &mut columns, sink)?);
    }
    let any_split = files.iter().find_map(|file| split_of_file(input, &file.path));
    let split = columns.split(any_split, fields.keys().map(String::as_str), sink)?;
    sink.expect(rows)?;
    // An integer, or a string's header, may be one byte of a record.
    let has_lists = fields.values().any(|own| !own.is_single && own.dtype != Some(DType::F32));
    let (growth, cells) = (if has_lists { 16 } else { 2 }, CELL_BYTES * fields.len() as u64);
    let fields = Arc::new(fields);
    tables::each_file(&files, sink, |file, sink| {
        let (place, own_split) = (Place::new(&*file.path), split_of_file(input, &file.path));
        read(input, &file.path, |number, record| {
            let (fields, size) = (
                fields.clone(),
                record.as_ref().map_or(0, |own| growth * own.len() as u64) + cells,
            );
            let job = move || {
                let mut row = Row::new();
                for (name, list) in features(record?)? {
                    let field =
                        fields.get(&name).ok_or_else(|| Error::invalid("the file has changed"))?;
                    row.set(field.slot, field.value(list).map_err(|error| error.within(&name))?);
                }
                row.set(split, own_split);
                Ok(row)
            };
            sink.push(place.at("record", number), size, job).map(|()| true)
        })
    })?;
    if rows == 0 { Ok(()) } else { columns.finish() }
}

fn features(record: Bytes) -> Result<impl Iterator<Item = (String, List)>> {
    let example = Example::decode(record)
        .map_err(|error| Error::invalid(format!("it is not a tf.train.Example: {error}")))?;
    if !example.feature_lists.is_empty() {
        return Err(Error::unsupported("it is a SequenceExample; only tf.train.Example is read"));
    }
    let features =
        example.features.ok_or_else(|| Error::invalid("it is not a tf.train.Example"))?;
    Ok(features.feature.into_iter().filter_map(|(name, feature)| Some((name, feature.list?))))
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes()
}

/// Shows `visit` each record with its number from 1, until it returns `false`.
fn read(
    input: &Input,
    path: &str,
    mut visit: impl FnMut(u64, Result<Bytes>) -> Result<bool>,
) -> Result<()> {
    let mut file = input.documents().reader(path)?;
    // A length may begin like gzip, so its checksum decides.
    let mut stream: Stream = match file.fill_buf()? {
        [] => return Err(Error::invalid("the file is empty")),
        start if start.len() >= 12 && checksum(&start[..8]) == start[8..12] => Box::new(file),
        [0x78, ..] => Box::new(BufReader::with_capacity(BUFFER_BYTES, ZlibDecoder::new(file))),
        _ => tables::unpacked(file)?,
    };
    for number in 1.. {
        let fault = |cause: &str| Error::invalid(format!("record {number}: {cause}"));
        let failed = |error: std::io::Error| match error.kind() {
            ErrorKind::UnexpectedEof => fault("the file is cut short"),
            _ => Error::from(error).within(format!("record {number}")),
        };
        if stream.fill_buf().map_err(failed)?.is_empty() {
            break;
        }
        let (mut length, mut sum) = ([0; 8], [0; 4]);
        stream
            .read_exact(&mut length)
            .and_then(|()| stream.read_exact(&mut sum))
            .map_err(failed)?;
        if checksum(&length) != sum {
            return Err(fault(
                "its length fails its checksum, so the file is damaged or no TFRecord",
            ));
        }
        let length = u64::from_le_bytes(length);
        input.check_row_size(&format!("record {number}"), length)?;
        let mut data = Vec::with_capacity(length.min(64 << 20) as usize);
        stream.by_ref().take(length).read_to_end(&mut data).map_err(failed)?;
        stream.read_exact(&mut sum).map_err(failed)?;
        let record = (checksum(&data) == sum).then(|| Bytes::from(data));
        if !visit(number, record.ok_or_else(|| Error::invalid("it fails its checksum")))? {
            break;
        }
    }
    Ok(())
}

/// What one feature's lists have in common.
struct Survey {
    dtype: Option<DType>,
    is_single: bool,
    is_text: bool,
    /// How many strings are not empty, and how many of those look like the first kind of media.
    strings: u64,
    media: Option<(Kind, u64)>,
}

struct Field {
    slot: Slot,
    dtype: Option<DType>,
    kind: Kind,
    is_single: bool,
}

impl Survey {
    fn new(first: &List) -> Self {
        Self { dtype: first.form().0, is_single: true, is_text: true, strings: 0, media: None }
    }

    fn add(&mut self, list: &List) {
        self.is_single &= list.form().1 == 1;
        let List::Bytes(list) = list else { return };
        for bytes in list.value.iter().filter(|bytes| !bytes.is_empty()) {
            self.strings += 1;
            self.is_text = self.is_text && !bytes.contains(&0) && str::from_utf8(bytes).is_ok();
            if let Some(kind) = kind_of_bytes(bytes) {
                let (first, count) = self.media.get_or_insert((kind, 0));
                *count += u64::from(*first == kind);
            }
        }
    }

    fn declare(
        &self,
        input: &Input,
        name: &str,
        columns: &mut Columns,
        sink: &mut Sink,
    ) -> Result<Field> {
        let known = input.schema.get(name);
        let is_list = |own: &Column| {
            own.nesting() > 0
                || (self.dtype.is_some() && own.shape().is_some_and(|axes| axes.len() == 1))
        };
        let is_single = self.is_single && !known.is_some_and(is_list);
        let column = match self.dtype {
            Some(dtype) => Column::tensor(name, dtype).with_shape((!is_single).then_some(None)),
            None => {
                let media =
                    self.media.filter(|(_, count)| !self.is_text && 2 * count > self.strings);
                let kind = match columns.kind_of_files(name, media.map(|own| own.0), sink) {
                    _ if columns.is_given_text(name) => Kind::Text,
                    Kind::Bytes if self.is_text && columns.may_be_text(name) => Kind::Text,
                    kind => kind,
                };
                tables::nested(Column::new(name, kind), usize::from(!is_single))
            }
        };
        let kind = column.kind();
        Ok(Field { slot: columns.declare(column, sink)?, dtype: self.dtype, kind, is_single })
    }
}

impl Field {
    fn value(&self, list: List) -> Result<Value> {
        let string = |bytes: Bytes| match self.kind {
            Kind::Text => String::from_utf8(bytes.into())
                .map(Value::Text)
                .map_err(|_| Error::invalid("it is not UTF-8")),
            Kind::Bytes => Ok(bytes.into()),
            // An `Example` has no null, so writers leave the string empty.
            _ => Ok((!bytes.is_empty()).then_some(bytes).into()),
        };
        match list {
            _ if list.form().0 != self.dtype => {
                Err(Error::invalid("its type differs from earlier records'"))
            }
            List::Floats(list) if self.is_single => Ok(list.value.first().copied().into()),
            List::Integers(list) if self.is_single => Ok(list.value.first().copied().into()),
            List::Floats(list) => Ok(list.value.into()),
            List::Integers(list) => Ok(list.value.into()),
            List::Bytes(mut list) if self.is_single => {
                list.value.pop().map_or(Ok(Value::Null), string)
            }
            List::Bytes(list) => {
                list.value.into_iter().map(string).collect::<Result<_>>().map(Value::Sequence)
            }
        }
    }
}
