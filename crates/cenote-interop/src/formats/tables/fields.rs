//! The columns of a table of text, and the loading of the files that its cells name.

use std::{collections::HashSet, sync::Arc};

use cenote_format::{Column, Content, Context, DType, ErrorKind, Kind, Result, Value};
use cenote_media::npy;

use super::{
    CELL_BYTES, Columns,
    description::Description,
    guess::Strings,
    nested,
    parse::{self, Parser},
    shown, split_of_file,
};
use crate::{
    import::{Input, Place, Row, Sink, Slot, Type},
    paths,
    source::{Entry, Source},
    table::file::{self, holds_files},
};

const PATH: &str = "path";

/// What a first pass found in one column.
pub(crate) struct Finding<'a> {
    pub(crate) column: Column,
    /// A warning that holds if nothing else says what the column is.
    pub(crate) remark: Option<String>,
    pub(crate) strings: &'a Strings,
}

/// One column of the file.
pub(crate) struct Field {
    pub(crate) parser: Parser,
    slot: Slot,
    /// Where the text that names a file is kept.
    path: Option<Slot>,
}

pub(crate) struct Fields {
    pub(crate) all: Vec<Field>,
    media: Source,
    split: Option<Slot>,
    has_files: bool,
    has_sequences: bool,
}

/// What the rows of one file have in common.
pub(crate) struct Origin {
    fields: Arc<Fields>,
    folder: String,
    split: Option<&'static str>,
}

/// A row whose files are not loaded yet.
#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) row: Row,
    references: Vec<(usize, Value)>,
}

/// The folder that the paths in a table start from.
pub(crate) fn folder_of<'a>(input: &Input, table: &'a str) -> &'a str {
    if input.annotations.is_some() { "" } else { paths::parent(table) }
}

impl Columns<'_> {
    /// Whether a first pass has to collect a column's different values.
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
    fn known(&self, finding: &Finding, description: &Description) -> Option<Parser> {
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
        if finding.strings.examples.iter().any(|path| path.as_ref().is_none_or(exists)) {
            return Some(nested(Column::new(name, kind), column.nesting()));
        }
        let first = finding.strings.examples.iter().flatten().next()?;
        sink.warn(&format!(
            "column {name:?} stays text, since its files, such as {}, were not found; to look in \
             another folder, import that with the table as --annotations",
            shown(first)
        ));
        None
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
        let has_sequences = all.iter().any(|field| field.parser.column.nesting() > 0);
        Ok(Arc::new(Self { all, media: input.source.clone(), split, has_files, has_sequences }))
    }

    pub(crate) fn origin(self: &Arc<Self>, input: &Input, path: &str) -> Arc<Origin> {
        let (folder, split) = (folder_of(input, path).to_owned(), split_of_file(input, path));
        Arc::new(Origin { fields: self.clone(), folder, split })
    }

    /// Sets the cell of a field to what `read` makes of it.
    pub(crate) fn set(
        &self,
        draft: &mut Draft,
        index: usize,
        read: impl FnOnce(&Parser, &mut Row) -> Result<Value>,
    ) -> Result<()> {
        let Field { parser, slot, .. } = &self.all[index];
        let value = read(parser, &mut draft.row);
        let value = value.within(|| format!("column {:?}", parser.column.name()))?;
        match holds_files(&parser.column) {
            true => draft.references.push((index, value)),
            false => draft.row.set(*slot, value),
        }
        Ok(())
    }
}

impl Origin {
    /// Adds the row that `parse` makes of a record of `size` bytes.
    pub(crate) fn push(
        self: &Arc<Self>,
        sink: &mut Sink,
        place: Place,
        size: usize,
        parse: impl FnOnce(&Fields) -> Result<Draft> + Send + 'static,
    ) -> Result<()> {
        let all = &self.fields.all;
        // An item of a sequence may be four bytes of text.
        let growth = if self.fields.has_sequences { CELL_BYTES / 4 } else { 4 };
        let (origin, size) = (self.clone(), growth * size as u64 + CELL_BYTES * all.len() as u64);
        if !self.fields.has_files {
            return sink.push(place, size, move || origin.load(parse(&origin.fields)?));
        }
        // The budget needs the files' sizes, so the record is parsed here and not by a worker.
        let draft = parse(&self.fields);
        let references = draft.iter().flat_map(|draft| &draft.references);
        let kind = |index: usize| all[index].parser.column.kind();
        let files: u64 = references.map(|(index, value)| self.size(kind(*index), value)).sum();
        sink.push_read(place, size + files, move || origin.load(draft?))
    }

    fn size(&self, kind: Kind, value: &Value) -> u64 {
        let media = &self.fields.media;
        match value {
            Value::Sequence(items) => items.iter().map(|item| self.size(kind, item)).sum(),
            Value::Text(text) if parse::data_url(text).is_none() => {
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

    fn load(&self, Draft { mut row, references }: Draft) -> Result<Row> {
        for (index, value) in references {
            let Field { parser, slot, path } = &self.fields.all[index];
            row.set(*path, slashed(&value));
            let read = |text: &str| {
                let path = paths::resolve(&self.folder, text);
                let file = match paths::has_extension(&path, &["npy"]) {
                    true => self.fields.media.read(&path).and_then(npy::decode),
                    false => self.fields.media.read_media(parser.column.kind(), &path),
                };
                file.within(|| format!("the file {path:?}"))
            };
            let value = load(value, &read).within(|| format!("column {:?}", parser.column.name()));
            row.set(*slot, value?);
        }
        row.set(self.fields.split, self.split);
        Ok(row)
    }
}

/// A value with the files in place of their data URLs, and of the paths that `read` takes.
pub(crate) fn load(value: Value, read: &impl Fn(&str) -> Result<Value>) -> Result<Value> {
    match value {
        Value::Text(text) => match parse::data_url(&text) {
            Some((_, data)) => file::decode(parse::base64(data)?),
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
        Value::Text(text) if parse::data_url(text).is_none() => text.replace('\\', "/").into(),
        Value::Sequence(items) => Value::Sequence(items.iter().map(slashed).collect()),
        _ => Value::Null,
    }
}
