//! What an importer is given.

use std::{
    collections::{BTreeSet, HashSet},
    sync::{Arc, OnceLock},
};

use cenote_format::{Error, Result, Schema, Setting};
use cenote_store::Store;
use cenote_tables::engine::Encoding;
use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::{
    ImportOptions,
    source::{Bounds, Entry, Source},
};

/// The files of one import, and the options that choose among them. Jobs may keep a clone.
#[derive(Clone)]
pub(crate) struct Input {
    /// What was named as the source. With `annotations`, it is the folder of media.
    pub(crate) source: Source,
    pub(crate) annotations: Option<Source>,
    /// The dataset's columns so far: a hint for a format that has to guess its types.
    pub(crate) schema: Schema,
    pub(crate) options: ImportOptions,
    include: Option<GlobSet>,
    exclude: GlobSet,
    /// Files that detection found to be no data.
    passed_over: Arc<BTreeSet<String>>,
    size_limit: u64,
    /// The paths of the DICOM files that are known only by their bytes.
    pub(super) unnamed_dicom: Arc<OnceLock<HashSet<String>>>,
}

impl Input {
    pub(crate) fn open(
        source: &str,
        dataset: Store,
        schema: Schema,
        options: ImportOptions,
    ) -> Result<Self> {
        let include = (!options.include.is_empty())
            .then(|| globs("include", &options.include))
            .transpose()?;
        let exclude = globs("exclude", &options.exclude)?;
        let allowed = options.allowed.iter().map(|place| Store::open(place));
        let bounds = Bounds {
            allowed: allowed.collect::<Result<_, _>>()?,
            dataset: Some(dataset),
            link: options.link,
            encoding: Encoding::named(options.table.encoding.as_deref())?,
        };
        let annotations = options.annotations.as_ref().map(|place| Source::open(place, &bounds));
        let annotations = annotations.transpose()?;
        let (source, size_limit) = (Source::open(source, &bounds)?, cenote_media::size_limit()?);
        Ok(Self {
            source,
            annotations,
            schema,
            options,
            include,
            exclude,
            passed_over: Arc::default(),
            size_limit,
            unnamed_dicom: Arc::default(),
        })
    }

    /// Where the files that describe the rows are: `annotations` if given, or else the source.
    pub(crate) fn documents(&self) -> &Source {
        self.annotations.as_ref().unwrap_or(&self.source)
    }

    /// Whether a read may be a request over a network.
    pub(crate) fn is_remote(&self) -> bool {
        self.source.is_remote() || self.documents().is_remote()
    }

    /// Whether `--include` and `--exclude` let this path of the source in.
    pub(crate) fn includes(&self, path: &str) -> bool {
        self.include.as_ref().is_none_or(|globs| globs.is_match(path))
            && !self.exclude.is_match(path)
            && !self.passed_over.contains(path)
    }

    /// Puts other files in the source's place, such as those in its archives.
    pub(crate) fn set_source(&mut self, source: Source) {
        self.source = source;
        self.unnamed_dicom = Arc::default();
    }

    /// Leaves out a file that is no data. The report counts it.
    pub(crate) fn pass_over(&mut self, path: String) {
        Arc::make_mut(&mut self.passed_over).insert(path);
    }

    pub(crate) fn passed_over(&self) -> impl Iterator<Item = &str> {
        self.passed_over.iter().map(String::as_str)
    }

    /// Lets every path in, once `--include` has chosen the archives that those are in.
    pub(crate) fn include_all(&mut self) {
        self.include = None;
    }

    /// An option as a warning should name it.
    pub(crate) fn spell(&self, setting: &Setting) -> String {
        (self.options.spelling.0)(setting)
    }

    /// The included files of [`documents`](Self::documents) that `is_own` accepts, sorted.
    ///
    /// Files that the user named need not be accepted. It is an error if there are none;
    /// `what` is for that message, as in "CSV files".
    pub(crate) fn files(&self, what: &str, is_own: impl Fn(&str) -> bool) -> Result<Vec<Entry>> {
        let documents = self.documents();
        let wanted = |path: &str| self.includes(path) && (!documents.is_folder() || is_own(path));
        let files: Vec<_> = documents.files().iter().filter(|file| wanted(&file.path)).collect();
        if files.is_empty() { Err(self.none_found(what)) } else { Ok(files) }
    }

    /// The error for a source with nothing to import.
    pub(crate) fn none_found(&self, what: &str) -> Error {
        let error = Error::invalid(format!("it has no {what}"));
        if self.include.is_none() {
            return error;
        }
        error.and_text(" that match ").and_setting(Setting::new("include"))
    }

    /// How many bytes one row may unpack to.
    pub(crate) fn size_limit(&self) -> u64 {
        self.size_limit
    }

    /// Refuses to unpack `bytes` for one row, if that is past the limit. Call it before allocating.
    pub(crate) fn check_row_size(&self, what: &str, bytes: u64) -> Result<()> {
        let limit = self.size_limit;
        if bytes <= limit {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{what} would take {bytes} bytes, over the limit of {limit}; raise it with \
             CENOTE_MAX_DECODED_BYTES"
        )))
    }
}

/// The patterns of an option, which errors name.
pub(crate) fn globs(option: &str, patterns: &[String]) -> Result<GlobSet> {
    let refuse = |error: globset::Error| {
        Error::invalid("").and_setting(Setting::new(option)).and_text(format!(": {error}"))
    };
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
        // The name of a folder stands for all that it holds.
        set.add(Glob::new(pattern).map_err(refuse)?);
        set.add(Glob::new(&format!("{pattern}/**")).map_err(refuse)?);
    }
    set.build().map_err(refuse)
}
