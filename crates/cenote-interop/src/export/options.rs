//! What a caller can ask of an export, and what it is told.

use cenote_format::Setting;

use crate::{Format, Progress, progress::Observer, warnings::Spelling};

/// The settings of an [`export`](crate::export).
#[derive(Clone, Debug)]
#[must_use]
pub struct ExportOptions {
    pub(crate) format: Format,
    pub(crate) overwrite: bool,
    pub(crate) exact: bool,
    pub(crate) spelling: Spelling,
    pub(crate) observer: Observer,
}

impl ExportOptions {
    /// Writes `format` to a target that does not exist, or is an empty folder.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            overwrite: false,
            exact: false,
            spelling: Spelling::default(),
            observer: Observer::default(),
        }
    }

    /// Lets the target exist. Files of the same names are replaced, and others stay.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Writes text to CSV as it is, even where a spreadsheet would run it as a formula.
    pub fn exact(self, exact: bool) -> Self {
        Self { exact, ..self }
    }

    /// Sets how the report names an option, for an interface other than the command.
    #[doc(hidden)]
    pub fn spelling(self, spell: fn(&Setting) -> String) -> Self {
        Self { spelling: Spelling(spell), ..self }
    }

    /// Calls `callback` after each batch of rows. It should return quickly.
    pub fn progress(self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { observer: Observer::new(callback), ..self }
    }
}

/// What an [`export`](crate::export) wrote.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct ExportReport {
    /// The format.
    pub format: Format,
    /// Rows written.
    pub rows: u64,
    /// Files written.
    pub files: u64,
    /// Bytes in those files.
    pub bytes: u64,
    /// What the format could not hold, or had to change, one line each.
    pub warnings: Vec<String>,
}
