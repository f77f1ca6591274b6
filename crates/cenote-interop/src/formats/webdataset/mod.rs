//! WebDataset: tar files in which neighbouring members with one key make a row.

mod export;
mod shard;
mod sniff;

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use bytes::Bytes;
use cenote_format::{Column, Content, Context, DType, Error, Kind, Result, Setting, Value};
use cenote_media::kind_of_name;
use cenote_media::npy;
use cenote_tables::engine::{Encoding as TextEncoding, Parser, checked, quote_floats};

use self::shard::Member;
pub(super) use self::{export::export, sniff::are_shards};
use super::tables::{
    self, CELL_BYTES, Columns, column_name, description::Description, fields, split_of_file,
};
use crate::{
    import::{Input, Place, Row, Sink, Slot},
    paths,
    source::Entry,
    table::file::holds_files,
};

const KEY: &str = "__key__";
/// A member that readers of WebDataset pass over.
const DESCRIPTION: &str = "__cenote__";
/// Keys of one shard that are remembered, to notice members that lie apart.
const MAX_KEYS: usize = 1 << 20;

pub(super) fn is_tar(path: &str) -> bool {
    tables::has_extension(path, &["tar", "tgz", "tzst"])
}

pub(super) fn import(input: &Input, sink: &mut Sink) -> Result<()> {
    let files = input.files("tar files", is_tar)?;
    let mut importer =
        Importer { input, columns: Columns::new(input)?, dtypes: HashMap::new(), rows: 0 };
    tables::each_file(&files, sink, |file, sink| importer.read(file, sink))?;
    if importer.rows == 0 { Ok(()) } else { importer.columns.finish() }
}

/// How the members with one suffix are read.
struct Field {
    slot: Slot,
    parser: Parser,
    text: TextEncoding,
    content: Encoding,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    File,
    Npy,
    Text,
    Json,
}

impl Encoding {
    fn of(suffix: &str) -> Self {
        match suffix.rsplit('.').next().unwrap_or_default() {
            "npy" => Self::Npy,
            "txt" | "text" | "transcript" | "cls" | "cls2" | "index" | "inx" => Self::Text,
            "json" | "jsn" => Self::Json,
            _ => Self::File,
        }
    }
}

struct Importer<'a> {
    input: &'a Input,
    columns: Columns<'a>,
    /// The column that the first array with each suffix gave.
    dtypes: HashMap<String, Column>,
    rows: u64,
}

/// The state within one tar file.
#[derive(Default)]
struct Shard {
    description: Option<Description>,
    fields: HashMap<String, Arc<Field>>,
    /// The slots of the key and of the split, once a sample has come.
    extras: Option<(Option<Slot>, Option<Slot>)>,
    key: String,
    members: Vec<(String, Bytes)>,
    seen: HashSet<u64>,
    hasher: RandomState,
}

impl Importer<'_> {
    fn read(&mut self, file: &Entry, sink: &mut Sink) -> Result<()> {
        let (mut shard, path) = (Shard::default(), &file.path);
        shard::read(self.input, path, |member| {
            match member {
                Member::Data { key, suffix, bytes } => {
                    if key != shard.key {
                        self.flush(&mut shard, path, sink)?;
                        shard.key = key;
                    }
                    shard.members.push((suffix, bytes));
                    self.columns.check_count(shard.members.len())?;
                    let size = shard.members.iter().map(|(_, bytes)| bytes.len() as u64).sum();
                    self.input.check_row_size("a sample", size)?;
                }
                Member::Description(bytes) => {
                    let description = Description::parse(&bytes).within(|| DESCRIPTION)?;
                    description.declare_metadata(sink)?;
                    for column in &description.columns {
                        self.columns.declare(column.clone(), sink)?;
                    }
                    shard.description = Some(description);
                }
                Member::Link(name) => {
                    let cause =
                        "it is a link; make the archive with tar --dereference --hard-dereference";
                    sink.reject(Place::new(format!("{path}, {name}")), Error::invalid(cause))?;
                }
                Member::Other(name) => sink.ignore(&format!("{path}/{name}")),
            }
            Ok(())
        })?;
        self.flush(&mut shard, path, sink)?;
        if shard.extras.is_none() && shard.description.is_none() {
            sink.warn_at("a tar file has no member with an extension, and gave no row", path);
        }
        Ok(())
    }

    /// Adds the sample so far as a row.
    fn flush(&mut self, shard: &mut Shard, path: &str, sink: &mut Sink) -> Result<()> {
        let (members, key) = (std::mem::take(&mut shard.members), std::mem::take(&mut shard.key));
        if members.is_empty() {
            return Ok(());
        }
        let place = Place::new(format!("{path}, key {key}"));
        if shard.seen.len() < MAX_KEYS && !shard.seen.insert(shard.hasher.hash_one(&key)) {
            let text =
                "members with one key lie apart, so they are several rows; use tar --sort=name";
            sink.warn_at(text, &place);
        }
        let split = split_of_file(self.input, path).filter(|_| shard.description.is_none());
        let (key_slot, split_slot) = match shard.extras {
            Some(extras) => extras,
            None => {
                let own = shard.description.as_ref().map(|own| own.column(KEY).cloned());
                let column = own.unwrap_or_else(|| Some(Column::text(KEY)));
                let column = column.filter(|column| column.kind() == Kind::Text);
                let key = column.map(|column| self.columns.declare(column, sink)).transpose()?;
                let suffixes = members.iter().map(|(suffix, _)| suffix.as_str());
                *shard.extras.insert((key, self.columns.split(split, suffixes, sink)?))
            }
        };
        let mut cells: Vec<(Arc<Field>, Bytes)> = Vec::new();
        for (suffix, bytes) in &members {
            let field = match self.field(shard, suffix, bytes, &members, sink)? {
                Ok(field) => field,
                Err(error) => return sink.reject(place, error.within(suffix)),
            };
            if cells.iter().any(|(own, _)| own.slot == field.slot) {
                return sink
                    .reject(place, Error::invalid(format!("it has two members {suffix:?}")));
            }
            cells.push((field, bytes.clone()));
        }
        self.rows += 1;
        let size = cells.iter().map(|(_, bytes)| bytes.len() as u64 + CELL_BYTES).sum();
        sink.push(place, size, move || {
            let mut row = Row::new();
            let has_own_key = cells.iter().any(|(field, _)| Some(field.slot) == key_slot);
            row.set(key_slot.filter(|_| !has_own_key), key);
            row.set(split_slot, split);
            for (field, bytes) in cells {
                let value = field.value(bytes, &mut row).within(|| field.parser.column.name())?;
                row.set(field.slot, value);
            }
            Ok(row)
        })
    }

    /// The field for a suffix, or the fault of this member if it gives no column.
    fn field(
        &mut self,
        shard: &mut Shard,
        suffix: &str,
        bytes: &Bytes,
        sample: &[(String, Bytes)],
        sink: &mut Sink,
    ) -> Result<Result<Arc<Field>>> {
        if let Some(field) = shard.fields.get(suffix) {
            return Ok(Ok(field.clone()));
        }
        let stems = [suffix, paths::stem(suffix), paths::stem(paths::stem(suffix))];
        let described =
            shard.description.iter().flat_map(|own| stems.map(|stem| own.column_of_stem(stem)));
        let (name, content) = (column_name(suffix, 0), Encoding::of(suffix));
        let column = match (described.flatten().next(), content) {
            (Some(column), _) => column.clone(),
            (_, Encoding::Npy) => match npy::decode(bytes.clone()) {
                Ok(value) => {
                    let form = value.form().ok_or_else(|| Error::invalid("it has no array"))?;
                    let column =
                        Column::tensor(&name, form.dtype).with_shape(vec![None; form.shape.len()]);
                    self.dtypes.entry(name).or_insert(column).clone()
                }
                Err(error) => return Ok(Err(error)),
            },
            (_, Encoding::Json) => Column::new(name, Kind::Json),
            (_, Encoding::Text) => {
                let is_text = ["txt", "text", "transcript"].iter().any(|own| suffix.ends_with(own));
                let is_named = self.columns.is_given_text(&name);
                if is_text || is_named {
                    Column::text(name)
                } else {
                    Column::scalar(name, DType::I64)
                }
            }
            _ => {
                let mut kind = kind_of_name(&format!("a.{suffix}")).unwrap_or(Kind::Bytes);
                if kind == Kind::Image {
                    let row = sample.iter().map(|(_, bytes)| bytes);
                    kind = self.columns.kind_of_images(&name, "", bytes, row, sink);
                }
                Column::new(name, kind)
            }
        };
        let slot = self.columns.declare(column.clone(), sink)?;
        let by_name = self.columns.keeps_names(column.name());
        let text = self.input.documents().encoding();
        let field = Arc::new(Field { slot, parser: Parser { column, by_name }, text, content });
        shard.fields.insert(suffix.to_owned(), field.clone());
        Ok(Ok(field))
    }
}

impl Field {
    fn value(&self, bytes: Bytes, row: &mut Row) -> Result<Value> {
        let column = &self.parser.column;
        if self.content == Encoding::File {
            return Ok(bytes.into());
        } else if self.content == Encoding::Npy {
            let value = npy::decode(bytes)?;
            let dtypes = value.form().map(|form| form.dtype).zip(column.dtype().map(npy::widened));
            return match dtypes {
                Some((own, first)) if own != first => {
                    Err(Error::invalid(format!("it is {own}, and those before it are {first}")))
                }
                _ => Ok(value),
            };
        }
        let text = self.text.decode(&bytes)?.into_owned();
        let is_text = column.nesting() == 0 && column.kind().content() == Content::Text;
        match (is_text, column.kind()) {
            (true, Kind::Json) => {
                let json = quote_floats(&text, row);
                Ok((*json).into())
            }
            (true, _) if self.parser.by_name => {
                if text.trim().parse::<i64>().is_ok() {
                    row.warn("a number became a class's name; classes are numbered as they come");
                }
                Ok(text.trim().into())
            }
            (true, _) => Ok(text.into()),
            (false, _) if self.content == Encoding::Text && column.kind() != Kind::Label => {
                self.parser.text(text.trim(), row).map_err(|error| {
                    let as_label = Setting::new("type").set_to(format!("{}=label", column.name()));
                    error.and_text("; ").and_setting(as_label).and_text(" takes names")
                })
            }
            (false, _) => match self.parser.json(checked(&text)?, row)? {
                value if holds_files(column) => {
                    fields::load(value, &|_| Err(Error::invalid("a file must be a data URL")))
                }
                value => Ok(value),
            },
        }
    }
}
