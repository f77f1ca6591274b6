//! What a caller can ask of an import.

use std::fmt;

pub use cenote_format::OnError;
use cenote_format::{Error, Result, Setting};
use cenote_store::secrets::bare_location;

use super::{layout_options::LayoutOptions, table_options::TableOptions, url_options::UrlOptions};
use crate::{Format, Progress, progress::Observer, warnings::Spelling};

/// The settings of an [`import`](crate::import).
///
/// ```
/// use cenote_interop::{Format, ImportOptions, OnError};
///
/// let options = ImportOptions::new().format(Format::Folder).on_error(OnError::Skip).limit(1000);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct ImportOptions {
    pub(crate) format: Option<Format>,
    pub(crate) on_error: OnError,
    pub(crate) dry_run: bool,
    pub(crate) annotations: Option<String>,
    pub(crate) include: Vec<String>,
    pub(crate) exclude: Vec<String>,
    pub(crate) limit: Option<u64>,
    pub(crate) key: Option<String>,
    pub(crate) overwrite: bool,
    pub(crate) link: bool,
    pub(crate) stack_series: bool,
    pub(crate) stage: bool,
    pub(crate) allowed: Vec<String>,
    pub(crate) message: Option<String>,
    pub(crate) alias: Option<String>,
    pub(crate) observer: Observer,
    pub(crate) spelling: Spelling,
    pub(crate) table: TableOptions,
    pub(crate) layout: LayoutOptions,
    pub(crate) urls: UrlOptions,
}

impl ImportOptions {
    /// Detects the format, adds every row, and fails at the first bad one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads this format, and detects nothing.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Sets what a bad file or row does.
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// Reads and checks everything, and writes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Takes the annotations from this file or folder. The source is then the folder of media.
    pub fn annotations(self, location: impl Into<String>) -> Self {
        Self { annotations: Some(location.into()), ..self }
    }

    /// Takes only files whose path in the source matches this glob, or another that is included.
    pub fn include(mut self, glob: impl Into<String>) -> Self {
        self.include.push(glob.into());
        self
    }

    /// Leaves out the files whose path in the source matches this glob, even if they are included.
    pub fn exclude(mut self, glob: impl Into<String>) -> Self {
        self.exclude.push(glob.into());
        self
    }

    /// Stops after this many rows, not counting skipped ones.
    pub fn limit(self, rows: u64) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Adds no rows: writes the other columns into the rows that have the same value in `key`.
    pub fn on(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Replaces the dataset's rows, columns and metadata with the source's. Earlier commits keep theirs.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Stores links to the media files, and not their bytes.
    pub fn link(self, link: bool) -> Self {
        Self { link, ..self }
    }

    /// Makes one row of each DICOM series: a volume in real units, with its spacing.
    pub fn stack_series(self, stack_series: bool) -> Self {
        Self { stack_series, ..self }
    }

    /// Stores the rows and commits nothing. The report has them, for one committer to add.
    pub fn stage(self, stage: bool) -> Self {
        Self { stage, ..self }
    }

    /// Lets paths inside the source's files lead into this folder or URL too.
    pub fn allow(mut self, place: impl Into<String>) -> Self {
        self.allowed.push(place.into());
        self
    }

    /// Calls the source, which is a temporary file, by this URL in messages and in the lineage.
    #[doc(hidden)]
    pub fn alias(self, url: impl Into<String>) -> Self {
        Self { alias: Some(url.into()), ..self }
    }

    /// Sets how the report names an option, for an interface other than the command.
    #[doc(hidden)]
    pub fn spelling(self, spell: fn(&Setting) -> String) -> Self {
        Self { spelling: Spelling(spell), ..self }
    }

    /// Sets the commit's message.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// Calls `callback` after each megabyte or so. It should return quickly.
    pub fn progress(self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { observer: Observer::new(callback), ..self }
    }

    /// Refuses options that an import of one commit cannot heed.
    pub(crate) fn check(&self) -> Result<()> {
        if self.urls != UrlOptions::default() {
            return Err(Error::unsupported(
                "downloads need the import of `cenote` or `cenote-crawl`",
            ));
        }
        if self.stack_series {
            let others = [
                ("link", self.link),
                ("annotations", self.annotations.is_some()),
                ("column", !self.layout.columns.is_empty()),
                ("format", self.format.is_some_and(|format| format != Format::Folder)),
            ];
            refuse_together("stack_series", &others)?;
        }
        if !self.overwrite {
            return Ok(());
        }
        refuse_together("overwrite", &[("on", self.key.is_some()), ("stage", self.stage)])
    }
}

/// Refuses the first of the other options that is given.
pub(super) fn refuse_together(option: &str, others: &[(&str, bool)]) -> Result<()> {
    let Some((other, _)) = others.iter().find(|(_, is_given)| *is_given) else { return Ok(()) };
    let error = Error::invalid("").and_setting(Setting::new(option));
    Err(error.and_text(" does not go with ").and_setting(Setting::new(*other)))
}

/// Refuses the first option that is given, to a source such as "a table in memory".
pub(crate) fn refuse_unused(source: &str, options: &[(&str, bool)]) -> Result<()> {
    let Some((name, _)) = options.iter().find(|(_, is_given)| *is_given) else { return Ok(()) };
    Err(Error::invalid(format!("{source} takes no ")).and_setting(Setting::new(*name)))
}

// Its locations may hold secrets.
impl fmt::Debug for ImportOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let allowed: Vec<_> = self.allowed.iter().map(|place| bare_location(place)).collect();
        f.debug_struct("ImportOptions")
            .field("format", &self.format)
            .field("on_error", &self.on_error)
            .field("annotations", &self.annotations.as_deref().map(bare_location))
            .field("allowed", &allowed)
            .field("table", &self.table)
            .field("layout", &self.layout)
            .field("urls", &self.urls)
            .finish_non_exhaustive()
    }
}
