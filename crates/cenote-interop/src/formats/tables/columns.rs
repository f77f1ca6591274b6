//! Declares a table's columns, as `--type` and the dataset would have them.

use std::collections::HashMap;

use cenote_arrow::distinct;
use cenote_format::{Classes, Column, Content, DType, Kind, Result, Setting, suggest};

use cenote_tables::engine::{check_columns, nested};

use crate::import::{Input, Sink, Slot, Type};

const SPLIT: &str = "split";

/// The columns of one import so far.
pub(crate) struct Columns<'a> {
    pub(super) input: &'a Input,
    types: HashMap<&'a str, Type>,
    declared: HashMap<String, (Column, Slot)>,
}

impl<'a> Columns<'a> {
    pub(crate) fn new(input: &'a Input) -> Result<Self> {
        let parse = |(name, given): &'a (String, String)| Ok((&**name, Type::parse(given)?));
        let types = input.options.table.types.iter().map(parse).collect::<Result<_>>()?;
        Ok(Self { input, types, declared: HashMap::new() })
    }

    /// What `--type` says of a column.
    pub(crate) fn given(&self, name: &str) -> Option<Type> {
        self.types.get(name).copied()
    }

    /// The columns that `--type` makes labels.
    pub(crate) fn labels(&self) -> impl Iterator<Item = String> {
        self.types.keys().filter(|name| self.keeps_names(name)).map(|name| (*name).to_owned())
    }

    /// The columns whose text is a name: given as text, the key, or the dataset's classes.
    pub(super) fn verbatim(&self) -> impl Iterator<Item = String> {
        let given = self.types.keys().copied().filter(|name| self.is_given_text(name));
        let labels =
            self.input.schema.columns().iter().filter(|column| column.kind() == Kind::Label);
        given
            .chain(labels.map(Column::name))
            .chain(self.input.options.key.as_deref())
            .map(str::to_owned)
    }

    /// Whether `--type` makes a column of strings one of text or of classes.
    pub(crate) fn is_given_text(&self, name: &str) -> bool {
        matches!(self.given(name), Some(Type::Kind(Kind::Text | Kind::Json | Kind::Label)))
    }

    /// Whether nothing says that a column of strings is one of bytes.
    pub(crate) fn may_be_text(&self, name: &str) -> bool {
        self.given(name).is_none() && self.earlier(name).is_none_or(|own| own.kind() != Kind::Bytes)
    }

    /// Refuses more columns than the limit.
    pub(crate) fn check_count(&self, count: usize) -> Result<()> {
        check_columns(count, self.input.options.table.max_columns)
    }

    /// The kind for a column of bytes that look like `found`, unless something says otherwise.
    pub(crate) fn kind_of_files(&self, name: &str, found: Option<Kind>, sink: &mut Sink) -> Kind {
        let takes_files = |kind: &Kind| matches!(kind.content(), Content::Bytes | Content::Media);
        let known = self.earlier(name).map(Column::kind).filter(takes_files);
        match (self.given(name), known, found) {
            (None, Some(kind), _) => kind,
            (None, None, Some(kind)) => {
                let as_bytes =
                    self.input.spell(&Setting::new("type").set_to(format!("{name}=bytes")));
                sink.warn(&format!(
                    "the bytes in column {name:?} were read as {kind}; {as_bytes} keeps them as \
                     they are"
                ));
                kind
            }
            _ => Kind::Bytes,
        }
    }

    /// Declares a column that has a type in its file. `--type` may say what its values mean.
    pub(crate) fn declare(&mut self, column: Column, sink: &mut Sink) -> Result<Slot> {
        self.declare_as_it_is(self.retyped(column)?, sink)
    }

    /// Such a column as `--type` would have it.
    pub(crate) fn retyped(&self, column: Column) -> Result<Column> {
        match self.given(column.name()) {
            Some(given) => retype(&column, given),
            None => Ok(column),
        }
    }

    pub(crate) fn declare_as_it_is(&mut self, column: Column, sink: &mut Sink) -> Result<Slot> {
        match self.declared.get(column.name()) {
            Some((earlier, slot)) if *earlier == column => Ok(*slot),
            Some(_) => sink.column(column),
            None => {
                self.check_count(self.declared.len() + 1)?;
                let (name, schema) = (column.name(), &self.input.schema);
                let mut others = schema.columns().iter().map(Column::name);
                if let Some(other) = others.find(|own| own.eq_ignore_ascii_case(name))
                    && schema.get(name).is_none()
                {
                    sink.warn(&format!("{name:?} is a new column beside the dataset's {other:?}"));
                }
                let slot = sink.column(column.clone())?;
                self.declared.insert(column.name().to_owned(), (column, slot));
                Ok(slot)
            }
        }
    }

    /// Declares the column for a file's split, unless it has none or has its own such column.
    pub(crate) fn split<'n>(
        &mut self,
        split: Option<&str>,
        mut own: impl Iterator<Item = &'n str>,
        sink: &mut Sink,
    ) -> Result<Option<Slot>> {
        let is_needed = split.is_some() && own.all(|name| name != SPLIT);
        is_needed.then(|| self.declare(Column::text(SPLIT), sink)).transpose()
    }

    /// Refuses a `--type` for a column that never came.
    pub(crate) fn finish(&self) -> Result<()> {
        let mut given = self.input.options.table.types.iter().map(|(name, _)| name);
        let Some(name) = given.find(|name| !self.declared.contains_key(*name)) else {
            return Ok(());
        };
        let nearest = suggest(name, self.declared.keys().map(String::as_str));
        Err(Type::error(&format!("the source has no column {name:?}{nearest}")))
    }

    pub(super) fn earlier(&self, name: &str) -> Option<&Column> {
        self.input.schema.get(name).or(self.declared.get(name).map(|(column, _)| column))
    }
}

/// The column that the same values make when they are of the given type.
fn retype(column: &Column, given: Type) -> Result<Column> {
    let (name, mut nesting) = (column.name(), column.nesting());
    let is_file = |kind: Kind| matches!(kind.content(), Content::Bytes | Content::Media);
    let bare = match (column.kind(), given) {
        (own, Type::Kind(kind)) if own == kind => return Ok(column.clone()),
        (Kind::Tensor | Kind::Embedding, Type::Numbers(dtype)) => {
            return Ok(column.clone().with_dtype(dtype));
        }
        (Kind::Tensor, Type::Kind(Kind::Embedding))
            if column.shape().is_some_and(|s| s.len() == 1) =>
        {
            let shape = column.shape().unwrap_or_default().iter().copied();
            let dtype = column.dtype().unwrap_or(DType::F32);
            Column::new(name, Kind::Embedding).with_dtype(dtype).with_shape(shape)
        }
        (Kind::Tensor, Type::Kind(kind)) if kind.content() == Content::Media => {
            Column::new(name, kind)
        }
        (own, Type::Kind(kind)) if is_file(own) && is_file(kind) => Column::new(name, kind),
        (Kind::Text, Type::Kind(Kind::Label)) if nesting > 0 => {
            nesting -= 1;
            Column::labels(name, [""; 0])
        }
        (Kind::Text | Kind::Json, Type::Kind(kind @ (Kind::Text | Kind::Json | Kind::Label))) => {
            Column::new(name, kind)
        }
        _ => {
            return Err(Type::error(&format!(
                "column {name:?} is {}, which cannot be read as that",
                column.type_name()
            )));
        }
    };
    Ok(nested(bare, nesting))
}

/// Classes that keep their numbers, even where two have one name.
pub(crate) fn classes(column: &str, names: &[serde_json::Value], sink: &mut Sink) -> Classes {
    let text = |name: &serde_json::Value| name.as_str().map_or(name.to_string(), str::to_owned);
    let names: Vec<_> = names.iter().map(text).collect();
    let unique = distinct(names.iter().map(String::as_str));
    for (_, renamed) in names.iter().zip(&unique).filter(|(name, own)| name != own) {
        let text =
            format!("classes of column {column:?} share a name, so a number was put after it");
        sink.warn_at(&text, renamed);
    }
    unique.iter().collect()
}
