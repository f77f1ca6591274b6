//! What an export writes beside its rows, so that an import gives the same columns back.

use cenote_format::{Column, Context, Error, Metadata, Result};
use serde::{Deserialize, Serialize};

use crate::{
    Format,
    export::Output,
    import::{Input, Sink},
    paths,
};

const FILE: &str = "cenote.json";
/// The stem of the table in an exported folder.
pub(crate) const TABLE: &str = "data";
const VERSION: u32 = 1;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Description {
    version: u32,
    format: String,
    pub(crate) columns: Vec<Column>,
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
    /// What each column's files or members are named for.
    pub(crate) stems: Vec<String>,
    /// Whether formulas in CSV were escaped.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) escaped: bool,
}

impl Description {
    pub(crate) fn new(output: &Output, stems: Vec<String>) -> Self {
        let (schema, options) = (output.schema(), &output.options);
        Self {
            version: VERSION,
            format: options.format.to_string(),
            columns: output.columns.clone(),
            metadata: schema.metadata().clone(),
            stems,
            escaped: options.format == Format::Csv && !options.exact,
        }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// Writes it into the target, which is a folder.
    pub(crate) fn save(&self, output: &Output) -> Result<()> {
        output.target.put(FILE, self.to_bytes())
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        match serde_json::from_slice::<Self>(bytes) {
            Ok(description) if description.version == VERSION => Ok(description),
            Ok(_) => Err(Error::unsupported("a newer Cenote wrote it; upgrade, or remove it")),
            Err(error) => Err(Error::invalid(format!("it describes no columns: {error}"))),
        }
    }

    /// The one in the source's folder, or beside the table of an exported folder.
    fn find(input: &Input) -> Result<Option<Self>> {
        let documents = input.documents();
        let is_there = match documents.is_folder() {
            true => documents.files().get(FILE).is_some(),
            false => {
                let is_table = |path: &str| paths::stem(path) == TABLE;
                documents.files().iter().all(|file| is_table(&file.path))
                    && documents.size(FILE).is_ok()
            }
        };
        let read = || Self::parse(&documents.read(FILE)?);
        is_there.then(read).transpose().within(|| FILE)
    }

    /// The source's description, if it has one for this format, or else an empty one.
    pub(crate) fn read(input: &Input, format: Format, sink: &mut Sink) -> Result<Self> {
        let found = Self::find(input)?.filter(|description| description.format == format.name());
        let description = found.unwrap_or_default();
        description.declare_metadata(sink)?;
        Ok(description)
    }

    pub(crate) fn declare_metadata(&self, sink: &mut Sink) -> Result<()> {
        self.metadata.iter().try_for_each(|(key, value)| sink.metadata(key, value.clone()))
    }

    pub(crate) fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name() == name)
    }

    /// The column whose files have this stem.
    pub(crate) fn column_of_stem(&self, stem: &str) -> Option<&Column> {
        self.columns.get(self.stems.iter().position(|own| own == stem)?)
    }
}

/// The format of an exported folder, whatever media lie in it.
pub(crate) fn format_of(input: &Input) -> Option<Format> {
    Description::find(input).ok()??.format.parse().ok()
}
