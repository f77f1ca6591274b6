//! Reads the few columns that a format has a place for, by their roles.

use cenote_format::{Column, Kind, Result, Value};

use super::Output;

/// The columns that an exporter has picked.
pub(crate) struct Picks<'a> {
    output: &'a Output,
    columns: Vec<&'a Column>,
}

/// A column that was looked for, and may be absent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pick<'a>(Option<(usize, &'a Column)>);

/// One row of the picked columns.
pub(crate) struct Record {
    pub(crate) position: u64,
    values: Vec<Value>,
}

impl<'a> Picks<'a> {
    pub(crate) fn new(output: &'a Output) -> Self {
        Self { output, columns: Vec::new() }
    }

    /// The column of this name, if it `fits`.
    pub(crate) fn named(&mut self, name: &str, fits: impl Fn(&Column) -> bool) -> Pick<'a> {
        self.pick(self.output.schema().get(name).filter(|column| fits(column)))
    }

    /// Like [`named`](Self::named), or else the first column that `fits` and is not picked yet.
    pub(crate) fn any(&mut self, name: &str, fits: impl Fn(&Column) -> bool) -> Pick<'a> {
        let schema = self.output.schema();
        let is_free = |column: &Column| self.columns.iter().all(|own| own.name() != column.name());
        let mut columns = schema.get(name).into_iter().chain(schema.columns());
        self.pick(columns.find(|column| fits(column) && is_free(column)))
    }

    /// The column of this name, if it has one text or one class a row.
    pub(crate) fn name(&mut self, name: &str) -> Pick<'a> {
        self.named(name, |column| match column.kind() {
            Kind::Text => column.nesting() == 0,
            kind => kind == Kind::Label && column.is_scalar(),
        })
    }

    fn pick(&mut self, column: Option<&'a Column>) -> Pick<'a> {
        self.columns.extend(column);
        Pick(column.map(|column| (self.columns.len() - 1, column)))
    }

    /// Warns of the columns that were not picked, and reads the others.
    pub(crate) fn records(self) -> impl Iterator<Item = Result<Record>> + 'a {
        let names: Vec<_> = self.columns.iter().map(|column| column.name()).collect();
        self.output.warn_of_columns_beside(&names);
        let record = |(position, row): (u64, Result<_>)| Ok(Record { position, values: row? });
        (0..).zip(self.output.rows(&names)).map(record)
    }
}

impl<'a> Pick<'a> {
    pub(crate) fn column(self) -> Option<&'a Column> {
        self.0.map(|(_, column)| column)
    }

    pub(crate) fn exists(self) -> bool {
        self.0.is_some()
    }
}

impl Record {
    /// The cell, which is NULL if the column is absent.
    pub(crate) fn get(&self, pick: Pick<'_>) -> &Value {
        static NULL: Value = Value::Null;
        pick.0.map_or(&NULL, |(index, _)| &self.values[index])
    }

    /// The cell's text, or the name of its class.
    pub(crate) fn name<'a>(&'a self, pick: Pick<'a>) -> Option<&'a str> {
        let value = self.get(pick);
        value.as_str().or_else(|| pick.column()?.classes().name(value.as_i64()? as usize))
    }

    /// For messages.
    pub(crate) fn place(&self) -> String {
        format!("row {}", self.position)
    }
}
