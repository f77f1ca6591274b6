//! The settings that answer what a table leaves open.

use cenote_format::{DType, Error, Kind, Result, Setting, suggest};
use cenote_tables::Options;

use super::refuse_unused;
use crate::{Format, ImportOptions};

const KINDS: [Kind; 12] = [
    Kind::Text,
    Kind::Json,
    Kind::Bytes,
    Kind::Timestamp,
    Kind::Label,
    Kind::Embedding,
    Kind::Image,
    Kind::Mask,
    Kind::Video,
    Kind::Audio,
    Kind::Volume,
    Kind::PointCloud,
];

#[derive(Clone, Debug)]
pub(crate) struct TableOptions {
    pub(crate) types: Vec<(String, String)>,
    pub(crate) delimiter: Option<char>,
    pub(crate) decimal: Option<char>,
    pub(crate) header: Option<u64>,
    pub(crate) quoting: Option<String>,
    pub(crate) encoding: Option<String>,
    pub(crate) max_columns: usize,
    pub(crate) max_unpacked: Option<u64>,
}

impl Default for TableOptions {
    fn default() -> Self {
        let Options { delimiter, decimal, header, quoting, encoding, max_columns, .. } =
            Options::default();
        Self {
            types: Vec::new(),
            delimiter,
            decimal,
            header,
            quoting,
            encoding,
            max_columns,
            max_unpacked: None,
        }
    }
}

impl TableOptions {
    /// Those that the reader of CSV and JSON Lines takes.
    pub(crate) fn of_text(&self) -> Options {
        let mut options = Options::default();
        options.delimiter = self.delimiter;
        options.decimal = self.decimal;
        options.header = self.header;
        options.quoting.clone_from(&self.quoting);
        options.encoding.clone_from(&self.encoding);
        options.max_columns = self.max_columns;
        options
    }

    /// Refuses a setting that this format would not heed.
    pub(crate) fn check_used_by(&self, format: Format) -> Result<()> {
        // A folder may have tables.
        let is_csv = matches!(format, Format::Csv | Format::Folder);
        let is_table = !matches!(format, Format::Coco | Format::Yolo | Format::Voc);
        let unused = [
            ("type", !self.types.is_empty() && !is_table),
            ("delimiter", self.delimiter.is_some() && !is_csv),
            ("decimal", self.decimal.is_some() && !is_csv),
            ("header", self.header.is_some() && !is_csv),
            ("quoting", self.quoting.is_some() && !is_csv),
        ];
        refuse_unused(&format!("the format {format}"), &unused)
    }
}

/// What `--type` can make of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Kind(Kind),
    Numbers(DType),
}

impl Type {
    pub(crate) fn parse(name: &str) -> Result<Self> {
        let kinds = KINDS.iter().map(|&kind| (kind.name(), Self::Kind(kind)));
        let all = kinds.chain(DType::ALL.iter().map(|&dtype| (dtype.name(), Self::Numbers(dtype))));
        let found = all.clone().find(|(known, _)| *known == name);
        found.map(|(_, found)| found).ok_or_else(|| {
            let nearest = suggest(name, all.map(|(known, _)| known));
            Self::error(&format!("no type {name:?}{nearest}"))
        })
    }

    /// An error about the option that gives types.
    pub(crate) fn error(cause: &str) -> Error {
        Error::invalid("").and_setting(Setting::new("type")).and_text(format!(": {cause}"))
    }
}

/// For tables and archives.
impl ImportOptions {
    /// Reads a column as a kind, such as `text`, `label` or `image`, or a dtype, such as `float32`.
    pub fn column_type(mut self, column: impl Into<String>, type_name: impl Into<String>) -> Self {
        self.table.types.push((column.into(), type_name.into()));
        self
    }

    /// Sets the character between a CSV file's cells, and detects none.
    pub fn delimiter(mut self, delimiter: char) -> Self {
        self.table.delimiter = Some(delimiter);
        self
    }

    /// Sets a CSV file's decimal mark, `.` or `,`. The other one may then group thousands.
    pub fn decimal(mut self, mark: char) -> Self {
        self.table.decimal = Some(mark);
        self
    }

    /// Sets the line of a CSV file that names the columns, from 1, or with 0 says that none does.
    pub fn header(mut self, line: u64) -> Self {
        self.table.header = Some(line);
        self
    }

    /// Says whether a CSV file's quotes enclose cells, `standard`, or are part of their text, `none`.
    pub fn quoting(mut self, quoting: impl Into<String>) -> Self {
        self.table.quoting = Some(quoting.into());
        self
    }

    /// Sets how many bytes archives may unpack to. At first that is 100 times their size, or 256 MiB
    /// if that is more.
    pub fn max_unpacked(mut self, bytes: u64) -> Self {
        self.table.max_unpacked = Some(bytes);
        self
    }

    /// Sets the encoding of text files that have no byte order mark, such as `windows-1252`.
    pub fn encoding(mut self, name: impl Into<String>) -> Self {
        self.table.encoding = Some(name.into());
        self
    }

    /// Sets how many columns a table or an archive may give, 4,096 at first.
    pub fn max_columns(mut self, columns: usize) -> Self {
        self.table.max_columns = columns;
        self
    }
}
