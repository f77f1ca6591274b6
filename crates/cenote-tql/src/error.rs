//! DataFusion's errors in Cenote's words, and Cenote's errors through DataFusion.

use std::fmt::Display;

use arrow::error::ArrowError;
use cenote_format::{Error, Result, suggest};
use datafusion::{
    common::{Column, SchemaError},
    error::DataFusionError,
};

use crate::syntax::{lower_first, shown_name};

/// The result of code that DataFusion calls, or that mostly calls DataFusion.
pub(crate) type DfResult<T> = Result<T, DataFusionError>;

pub(crate) fn not_yet(what: impl Display) -> Error {
    Error::unsupported(format!("{what} is not supported yet"))
}

/// Refuses the first of these forms that is present.
pub(crate) fn refuse_any<const N: usize>(forms: [(bool, &str); N]) -> Result<()> {
    forms.iter().find(|(is_present, _)| *is_present).map_or(Ok(()), |(_, what)| Err(not_yet(what)))
}

/// Carries an error through DataFusion, to be taken out again by [`translate`].
pub fn carried(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Turns DataFusion's and Arrow's errors into ours.
pub(crate) trait Plainly<T> {
    fn plainly(self) -> Result<T>;
}

impl<T, E: Into<DataFusionError>> Plainly<T> for Result<T, E> {
    fn plainly(self) -> Result<T> {
        self.map_err(|error| translate(&error.into()))
    }
}

/// The error that [`carried`] was given, or else DataFusion's in our words.
pub fn translate(error: &DataFusionError) -> Error {
    let mut causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    match error.find_root() {
        DataFusionError::SchemaError(error, _) => schema_error(error),
        DataFusionError::ArrowError(error, _) => arrow_error(error),
        DataFusionError::NotImplemented(message) => Error::unsupported(unsupported(message)),
        DataFusionError::ResourcesExhausted(_) => Error::unavailable(
            "a step of the query that cannot spill needs more memory than the limit; raise it, as in SET memory_limit = '8GB'",
        ).with_source(std::io::Error::from(std::io::ErrorKind::OutOfMemory)),
        DataFusionError::IoError(error) => Error::unavailable(error.to_string()),
        DataFusionError::Plan(message)
        | DataFusionError::Execution(message)
        | DataFusionError::Internal(message) => Error::invalid(tidy(message)),
        other => Error::invalid(tidy(&other.message())),
    }
}

fn arrow_error(error: &ArrowError) -> Error {
    Error::invalid(match error {
        ArrowError::DivideByZero => "division by zero".to_owned(),
        ArrowError::ArithmeticOverflow(message) => {
            format!("integer overflow in {}", message.trim_start_matches("Overflow happened on: "))
        }
        other => {
            let message = other.to_string();
            tidy(message.split_once(": ").map_or(&message, |(_, detail)| detail))
        }
    })
}

fn schema_error(error: &SchemaError) -> Error {
    match error {
        SchemaError::FieldNotFound { field, valid_fields } => no_column(field, valid_fields),
        SchemaError::AmbiguousReference { field } => Error::invalid(format!(
            "more than one column is called {:?}; put its table before it, or use another alias",
            field.name
        )),
        SchemaError::DuplicateQualifiedField { qualifier, name } => Error::invalid(format!(
            "{qualifier}.{name} is there twice; give each table and column its own alias"
        )),
        SchemaError::DuplicateUnqualifiedField { name } => Error::invalid(format!(
            "column {:?} is there twice; give one an alias",
            shown_name(name)
        )),
    }
}

fn no_column(wanted: &Column, known: &[Column]) -> Error {
    let mut tables: Vec<&str> =
        known.iter().filter_map(|column| Some(column.relation.as_ref()?.table())).collect();
    tables.dedup();
    if let Some(table) =
        wanted.relation.as_ref().map(|table| table.table()).filter(|table| !tables.contains(table))
    {
        return Error::not_found(format!("no table {table:?}{}", suggest(table, tables)));
    }
    let mut seen = std::collections::HashSet::new();
    let names =
        known.iter().map(|column| shown_name(&column.name)).filter(|name| seen.insert(*name));
    Error::not_found(format!("no column {:?}{}", wanted.name, suggest(&wanted.name, names)))
}

fn unsupported(message: &str) -> String {
    if message.contains("Physical plan does not support") || message.contains("Subquery") {
        "a subquery in this place is not supported yet; write it as a join".to_owned()
    } else if message.contains("retract_batch") {
        "this aggregate in a sliding window is not supported yet".to_owned()
    } else if message.contains(" {") || message.contains("Span(") {
        "this form of SQL is not supported yet".to_owned()
    } else if message.to_lowercase().contains("support") {
        tidy(message)
    } else {
        format!("{} is not supported yet", tidy(message))
    }
}

/// The first sentences of a message, without DataFusion's prefixes, type names and advice.
fn tidy(message: &str) -> String {
    let between = |start: &str, end: &str| Some(message.split_once(start)?.1.split_once(end)?.0);
    let message = if let Some(column) = between("column \"", "\" must appear in the GROUP BY") {
        format!("column {column:?} must be in GROUP BY or inside an aggregate function")
    } else if let Some(call) = between("argument types '", "'") {
        format!("there is no function {call} for these types")
    } else if let Some(operation) = between("Cannot coerce arithmetic expression ", " to valid") {
        format!("there is no operation {operation}")
    } else if message.contains("non-boolean predicate") {
        let found = message.rsplit(" returning ").next().filter(|found| !found.contains("Struct"));
        format!("WHERE, HAVING and QUALIFY need a condition, not {}", found.unwrap_or("a tuple"))
    } else if message.starts_with("Projections require unique") {
        "the same column is selected twice; give one an alias".to_owned()
    } else {
        message.lines().next().unwrap_or_default().to_owned()
    };
    let words = [
        ("Error during planning: ", ""),
        ("Execution error: ", ""),
        ("Internal error: ", ""),
        ("LargeUtf8", "text"),
        ("Utf8View", "text"),
        ("Utf8", "text"),
        ("LargeBinary", "bytes"),
        ("UInt", "uint"),
        ("Int8", "int8"),
        ("Int16", "int16"),
        ("Int32", "int32"),
        ("Int64", "int64"),
        ("Float32", "float32"),
        ("Float64", "float64"),
        ("Boolean", "bool"),
        ("\0", "#"),
    ];
    let message = words.iter().fold(message, |message, (from, to)| message.replace(from, to));
    let mut short: String = lower_first(message.trim_end_matches('.')).chars().take(300).collect();
    if message.chars().count() > 300 {
        short.push('…');
    }
    short
}
