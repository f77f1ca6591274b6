//! The columns of a table of text, and the loading of the files that its cells name.

use std::{collections::HashSet, sync::Arc};

use bytes::Bytes;
use cenote_format::{
    Cells, Column, Content, Context, DType, ErrorKind, Kind, Result, Setting, Value,
};
use cenote_media::npy;

use cenote_tables::engine::{Finding, Parser, Part, Rows, base64, data_url, nested, shown};

use super::{CELL_BYTES, Columns, description::Description, split_of_file};
use crate::{
    import::{Batch, Input, Place, Row, Sink, Slot, Type},
    paths,
    source::{Entry, Source},
    table::file::{self, holds_files},
};

const PATH: &str = "path";

/// One column of the file.
struct Field {
    parser: Parser,
    slot: Slot,
    /// Where the text that names a file is kept.
    path: Option<Slot>,
}

pub(crate) struct Fields {
    all: Vec<Field>,
    media: Source,
    split: Option<Slot>,
    has_files: bool,
    has_key: bool,
}

/// What the rows of one file have in common.
pub(crate) struct Origin {
    fields: Arc<Fields>,
    place: Place,
    folder: String,
    split: Option<&'static str>,
}

/// The folder that the paths in a table start from.
pub(crate) fn folder_of<'a>(input: &Input, table: &'a str) -> &'a str {
    if input.annotations.is_some() { "" } else { paths::parent(table) }
}

impl Columns<'_> {
    /// Whether a column's values are to be the names of classes.
    pub(crate) fn keeps_names(&self, name: &str) -> bool {
        self.given(name) == Some(Type::Kind(Kind::Label))
    }

    /// Whether `--type`, the description or the dataset makes a column one of numbers, or not.
    pub(crate) fn takes_numbers(&self, name: &str, description: &Description) -> Option<bool> {
        if let Some(given) = self.given(name) {
            return Some(matches!(given, Type::Numbers(_)));
        }
        let known = description.column(name).or(self.input.schema.get(name))?;
        Some(known.kind() == Kind::Tensor)
    }

    /// The column as `--type`, the description or the dataset has it, in that order.
    pub(crate) fn known(&self, finding: &Finding, description: &Description) -> Option<Parser> {
        let (found, name) = (&finding.column, finding.column.name());
        let parser = |column: &Column, by_name| Some(Parser { column: column.clone(), by_name });
        if let Some(given) = self.given(name) {
            return parser(&typed(finding, given), true);
        }
        if let Some(column) = description.column(name) {
            return parser(column, false);
        }
        match self.input.schema.get(name)? {
            // Whole numbers stay numbers, which the driver takes only for classes of those names.
            own if own.kind() == Kind::Label && found.dtype().is_some_and(DType::is_integer) => {
                parser(found, true)
            }
            // Numbers are read in full, so that the driver sees which of them it would round.
            own if own.kind().content() == Content::Array
                && own.dtype().is_some_and(DType::is_float) =>
            {
                let whole = found
                    .dtype()
                    .filter(|dtype| dtype.is_integer() && found.kind() == Kind::Tensor);
                parser(&own.clone().with_dtype(whole.unwrap_or(DType::F64)), true)
            }
            own => parser(own, true),
        }
    }

    /// The column of the files that the cells name, if they name some that exist.
    fn of_files(&self, finding: &Finding, sink: &mut Sink) -> Option<Column> {
        let (column, name) = (&finding.column, finding.column.name());
        let kind = finding.strings.kind_of_files().filter(|_| column.kind() == Kind::Text)?;
        // A path that may not be read counts, so that its row's error says how to allow it.
        let exists = |path: &String| {
            !self.input.source.size(path).is_err_and(|error| error.kind() == ErrorKind::NotFound)
        };
        let resolve =
            |(table, path): &(String, String)| paths::resolve(folder_of(self.input, table), path);
        let examples: Vec<_> =
            finding.strings.examples.iter().map(|example| example.as_ref().map(resolve)).collect();
        if examples.iter().any(|path| path.as_ref().is_none_or(exists)) {
            return Some(nested(Column::new(name, kind), column.nesting()));
        }
        let first = examples.iter().flatten().next()?;
        sink.warn(&format!(
            "column {name:?} stays text, since its files, such as {}, were not found; to look in \
             another folder, import that with the table as {}",
            shown(first),
            self.input.spell(&Setting::new("annotations"))
        ));
        None
    }

    /// The first image that a column names, with its path.
    fn first_image(&self, finding: &Finding) -> Option<(String, Bytes)> {
        finding.strings.kind_of_files().filter(|kind| *kind == Kind::Image)?;
        let (table, path) = finding.strings.examples.first()?.as_ref()?;
        let file = self.input.source.read(&paths::resolve(folder_of(self.input, table), path));
        Some((path.clone(), file.ok()?))
    }

    /// The same column of files, as one of masks if its images are such.
    fn or_masks(
        &self,
        column: Column,
        finding: &Finding,
        all: &[Finding],
        sink: &mut Sink,
    ) -> Column {
        let Some((path, file)) = self.first_image(finding) else { return column };
        let row: Vec<_> = all.iter().filter_map(|other| self.first_image(other)).collect();
        let row = row.iter().map(|(_, file)| file);
        let kind = self.kind_of_images(column.name(), &path, &file, row, sink);
        nested(Column::new(column.name(), kind), column.nesting())
    }
}

/// The column of the type that was given, with the axes that were found.
fn typed(Finding { column: found, strings, .. }: &Finding, given: Type) -> Column {
    let name = found.name();
    let is_list = found.nesting() > 0 || found.shape().is_some_and(|axes| !axes.is_empty());
    match given {
        Type::Numbers(dtype) if found.kind() == Kind::Tensor => found.clone().with_dtype(dtype),
        Type::Numbers(dtype) if found.kind() == Kind::Json => Column::tensor(name, dtype),
        Type::Numbers(dtype) => Column::scalar(name, dtype),
        Type::Kind(Kind::Label) => {
            let mut names: Vec<_> = strings.names.iter().flatten().collect();
            if names.iter().all(|name| name.parse::<i64>().is_ok()) {
                names.sort_by_key(|name| name.parse::<i64>().ok());
            }
            if is_list { Column::labels(name, names) } else { Column::label(name, names) }
        }
        Type::Kind(kind) if found.kind() == Kind::Text && kind != Kind::Json => {
            nested(Column::new(name, kind), found.nesting())
        }
        Type::Kind(kind) => Column::new(name, kind),
    }
}

impl Fields {
    pub(crate) fn declare(
        mut columns: Columns,
        findings: &[Finding],
        description: &Description,
        files: &[Entry],
        sink: &mut Sink,
    ) -> Result<Arc<Self>> {
        let input = columns.input;
        let mut taken: HashSet<_> =
            findings.iter().map(|own| own.column.name().to_owned()).collect();
        let mut all = Vec::new();
        for finding in findings {
            let name = finding.column.name();
            let known = columns.known(finding, description);
            // The names of files are kept beside them, unless they are an export's own.
            let adds = input.options.key.is_none() && description.column(name).is_none();
            let has_paths = finding.strings.examples.iter().any(Option::is_some);
            // Under the name `path` the text stays, and the files take their kind's name.
            let is_path = name == PATH && columns.given(name).is_none() && adds;
            let moved = is_path.then(|| columns.of_files(finding, sink)).flatten();
            let moved = moved.filter(|column| taken.insert(column.kind().name().to_owned()));
            let (column, by_name, path) = match (moved, known) {
                (Some(column), _) => {
                    (column.clone().with_name(column.kind().name()), true, Some(PATH.to_owned()))
                }
                (None, Some(Parser { column, by_name })) => (column, by_name, None),
                (None, None) => {
                    finding.remark.iter().for_each(|remark| sink.warn(remark));
                    let files = (!is_path).then(|| columns.of_files(finding, sink)).flatten();
                    let files = files.map(|files| columns.or_masks(files, finding, findings, sink));
                    (files.unwrap_or_else(|| finding.column.clone()), true, None)
                }
            };
            let keeps_path = adds && has_paths && column.kind().content() == Content::Media;
            let free =
                [PATH.to_owned(), format!("{name}_{PATH}")].into_iter().filter(|_| keeps_path);
            let path = path.or_else(|| free.into_iter().find(|own| taken.insert(own.clone())));
            let path = path.map(|path| nested(Column::text(path), column.nesting()));
            let slot = columns.declare_as_it_is(column.clone(), sink)?;
            let path = path.map(|path| columns.declare_as_it_is(path, sink)).transpose()?;
            all.push(Field { parser: Parser { column, by_name }, slot, path });
        }
        let split = files.iter().find_map(|file| split_of_file(input, &file.path));
        let split = columns.split(split, taken.iter().map(String::as_str), sink)?;
        columns.finish()?;
        let has_files = all.iter().any(|field| holds_files(&field.parser.column));
        let has_key = input.options.key.is_some();
        Ok(Arc::new(Self { all, media: input.source.clone(), split, has_files, has_key }))
    }

    pub(crate) fn origin(self: &Arc<Self>, input: &Input, path: &str) -> Arc<Origin> {
        let (folder, split) = (folder_of(input, path).to_owned(), split_of_file(input, path));
        Arc::new(Origin { fields: self.clone(), place: Place::new(path), folder, split })
    }

    /// How each of the findings' columns is to be read.
    pub(crate) fn parsers(&self) -> Vec<Option<Parser>> {
        self.all.iter().map(|field| Some(field.parser.clone())).collect()
    }
}

impl Origin {
    /// Adds some of the file's rows.
    pub(crate) fn push(self: &Arc<Self>, part: Part, sink: &mut Sink) -> Result<()> {
        let place = self.place.at("line", part.line);
        let (origin, size) = (self.clone(), part.size);
        if !self.fields.has_files && !self.fields.has_key {
            return sink
                .push_columns(place, part.rows, size, move || Ok(origin.batch(part.read()?)));
        }
        // The budget needs the files' sizes. And with a key, a cell that one row lacks stays as it was.
        let rows = part.read()?;
        let is_ragged = rows.columns.iter().flatten().any(|column| column.present.is_some());
        if self.fields.has_files || is_ragged {
            return self.push_each(rows, sink);
        }
        sink.push_columns(place, rows.lines.len(), size, move || Ok(origin.batch(rows)))
    }

    fn batch(&self, Rows { columns, lines, faults, warnings }: Rows) -> Batch {
        let mut batch = Batch::new(lines.len());
        for (field, column) in self.fields.all.iter().zip(columns) {
            if let Some(column) = column {
                batch.set(field.slot, column.cells);
            }
        }
        if let Some(slot) = self.fields.split {
            let split: Cells = [self.split].into_iter().collect();
            let split = split.to_buffer().map_or(split.clone(), |one| one.into_owned().into());
            batch.set(slot, split.take(&vec![0; lines.len()]));
        }
        faults.into_iter().for_each(|(row, error)| batch.fail(row, error));
        warnings.into_iter().for_each(|(row, text)| batch.warn(row, text));
        batch.set_numbers(lines);
        batch
    }

    fn push_each(self: &Arc<Self>, rows: Rows, sink: &mut Sink) -> Result<()> {
        let mut drafts: Vec<_> = rows.lines.iter().map(|_| Ok(Row::new())).collect();
        for (at, text) in rows.warnings {
            drafts[at].iter_mut().for_each(|row| row.warn(text.clone()));
        }
        for (at, error) in rows.faults.into_iter().rev() {
            drafts[at] = Err(error);
        }
        for (at, (draft, line)) in drafts.into_iter().zip(rows.lines).enumerate() {
            let mut cells = Vec::new();
            let mut size = 0;
            for (index, column) in rows.columns.iter().enumerate() {
                let Some(column) = column else { continue };
                if column.present.as_ref().is_none_or(|present| present[at]) {
                    let value = column.cells.get(at)?;
                    let field = &self.fields.all[index].parser.column;
                    size += CELL_BYTES + 2 * value.size() as u64;
                    size += if holds_files(field) { self.size(field.kind(), &value) } else { 0 };
                    cells.push((index, value));
                }
            }
            let (origin, place) = (self.clone(), self.place.at("line", line));
            let job = move || origin.load(draft?, cells);
            if self.fields.has_files {
                sink.push_read(place, size, job)?;
            } else {
                sink.push(place, size, job)?;
            }
        }
        Ok(())
    }

    fn size(&self, kind: Kind, value: &Value) -> u64 {
        let media = &self.fields.media;
        match value {
            Value::Sequence(items) => items.iter().map(|item| self.size(kind, item)).sum(),
            Value::Text(text) if data_url(text).is_none() => {
                let path = paths::resolve(&self.folder, text);
                // To ask a bucket would cost a request for each row, one after another.
                if media.is_remote() && media.files().get(&path).is_none() {
                    return if kind == Kind::Image { 1 << 20 } else { 8 << 20 };
                }
                media.size(&path).unwrap_or(0)
            }
            _ => 0,
        }
    }

    /// The row with these cells, each after its field's index, and with the files that they name.
    fn load(&self, mut row: Row, cells: Vec<(usize, Value)>) -> Result<Row> {
        for (index, value) in cells {
            let Field { parser, slot, path } = &self.fields.all[index];
            if !holds_files(&parser.column) {
                row.set(*slot, value);
                continue;
            }
            row.set(*path, slashed(&value));
            let read = |text: &str| {
                let path = paths::resolve(&self.folder, text);
                let file = match paths::has_extension(&path, &["npy"]) {
                    true => self.fields.media.read(&path).and_then(npy::decode),
                    false => self.fields.media.read_media(parser.column.kind(), &path),
                };
                file.within(|| format!("the file {path:?}"))
            };
            row.set(*slot, load(value, &read).in_column(parser.column.name())?);
        }
        row.set(self.fields.split, self.split);
        Ok(row)
    }
}

/// A value with the files in place of their data URLs, and of the paths that `read` takes.
pub(crate) fn load(value: Value, read: &impl Fn(&str) -> Result<Value>) -> Result<Value> {
    match value {
        Value::Text(text) => match data_url(&text) {
            Some((_, data)) => file::decode(base64(data)?),
            None => read(&text),
        },
        Value::Sequence(items) => items
            .into_iter()
            .map(|item| load(item, read))
            .collect::<Result<_>>()
            .map(Value::Sequence),
        value => Ok(value),
    }
}

/// The paths in a value, with `/`.
fn slashed(value: &Value) -> Value {
    match value {
        Value::Text(text) if data_url(text).is_none() => text.replace('\\', "/").into(),
        Value::Sequence(items) => Value::Sequence(items.iter().map(slashed).collect()),
        _ => Value::Null,
    }
}
