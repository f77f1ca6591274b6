//! The formats, and the options that answer what a file leaves open.

use cenote_format::{Error, Result, Setting};

/// A format of tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Cells between commas, semicolons, tabs or bars.
    Csv,
    /// An object for each row.
    JsonLines,
    /// Apache Parquet.
    Parquet,
}

impl Format {
    /// The format that a file's extension names, in any case and before any `.gz` or `.zst`.
    pub fn of_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let packed = [".gz", ".zst", ".zstd"].into_iter().find_map(|end| name.strip_suffix(end));
        match packed.unwrap_or(&name).rsplit_once('.')?.1 {
            "csv" | "tsv" => Some(Self::Csv),
            "jsonl" | "ndjson" | "json" => Some(Self::JsonLines),
            "parquet" | "pq" | "parq" if packed.is_none() => Some(Self::Parquet),
            _ => None,
        }
    }
}

/// How text is read. What is `None` is found from the file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The character between a CSV file's cells.
    pub delimiter: Option<char>,
    /// A CSV file's decimal mark, `.` or `,`. The other one may then group thousands.
    pub decimal: Option<char>,
    /// The line of a CSV file that names the columns, from 1, or 0 if none does.
    pub header: Option<u64>,
    /// Whether a CSV file's quotes enclose cells, `standard`, or are part of their text, `none`.
    pub quoting: Option<String>,
    /// The encoding of text with no byte order mark, such as `windows-1252`. Without it, UTF-8.
    pub encoding: Option<String>,
    /// How many columns there may be, 4,096 at first.
    pub max_columns: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            delimiter: None,
            decimal: None,
            header: None,
            quoting: None,
            encoding: None,
            max_columns: 4096,
        }
    }
}

/// Refuses more columns than the limit.
pub fn check_columns(count: usize, limit: usize) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Err(Error::invalid(format!("it has more than {limit} columns; raise that limit with "))
        .and_setting(Setting::new("max_columns")))
}

/// The error for an option's value. `takes` says what would do.
pub(crate) fn wrong_value(option: &str, takes: &str) -> Error {
    Error::invalid("").and_setting(Setting::new(option)).and_text(format!(" takes {takes}"))
}
