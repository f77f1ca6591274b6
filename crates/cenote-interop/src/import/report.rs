//! What an import did.

use std::collections::BTreeMap;

use cenote_version::{Commit, Staged};

use crate::Format;

/// What an [`import`](crate::import) did, or in a dry run would do.
///
/// Names, paths and causes come from the source's files, and may hold control characters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImportReport {
    /// The format, as given or detected.
    pub format: Format,
    /// New rows.
    pub rows_added: u64,
    /// Existing rows that matched on the key.
    pub rows_updated: u64,
    /// Bytes in those rows, undecoded.
    pub bytes: u64,
    /// The columns that the source has.
    pub columns: Vec<String>,
    /// How the source's files were read, one line for each sort of them.
    pub reading: Vec<String>,
    /// The first row: each of its columns, with the cell in a few words.
    pub sample: Vec<(String, String)>,
    /// The source's classes in the order of their numbers, each with how often it occurs.
    pub classes: Vec<(String, u64)>,
    /// The values of the column `split`, sorted, each with its rows.
    pub splits: Vec<(String, u64)>,
    /// Files that are no data, such as `.DS_Store` or a README. A hidden folder counts as one.
    pub ignored: u64,
    /// A few of those, sorted.
    pub ignored_examples: Vec<String>,
    /// Files and rows that [`OnError::Skip`](crate::OnError::Skip) left out.
    pub rows_skipped: u64,
    /// Those, up to the first 100,000.
    pub skipped: Vec<Skipped>,
    /// What was imported but looks wrong, one line each.
    pub warnings: Vec<String>,
    /// The commit. There is none after a dry run, or if nothing changed.
    pub commit: Option<Commit>,
    /// The rows, if [`ImportOptions::stage`](crate::ImportOptions::stage) asked for them.
    pub staged: Option<Staged>,
    /// The downloads, if [`ImportOptions::urls`](crate::ImportOptions::urls) asked for any.
    pub urls: Option<UrlReport>,
}

impl ImportReport {
    /// The report of an import that has done nothing.
    #[doc(hidden)]
    pub fn new(format: Format) -> Self {
        Self {
            format,
            rows_added: 0,
            rows_updated: 0,
            bytes: 0,
            columns: Vec::new(),
            reading: Vec::new(),
            sample: Vec::new(),
            classes: Vec::new(),
            splits: Vec::new(),
            ignored: 0,
            ignored_examples: Vec::new(),
            rows_skipped: 0,
            skipped: Vec::new(),
            warnings: Vec::new(),
            commit: None,
            staged: None,
            urls: None,
        }
    }
}

/// What one run of an import of URLs did beside adding rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct UrlReport {
    /// The name under which the dataset keeps the job's progress.
    pub job: String,
    /// Rows of this share that earlier runs added, or listed as failures.
    pub rows_before: u64,
    /// Rows that failed in this run.
    pub failed: u64,
    /// How many of them failed for each reason.
    pub reasons: BTreeMap<String, u64>,
    /// The dataset that lists the failures of all runs, if this share has had any.
    pub failures: Option<String>,
}

/// A file or a row that was left out.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The file's path in the source, with the line or row where there is one.
    pub place: String,
    /// Why.
    pub cause: String,
}
