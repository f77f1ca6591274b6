//! The settings that say what a folder's files and levels mean.

use cenote_format::{Error, Result, Setting};

use super::refuse_unused;
use crate::{Format, ImportOptions};

#[derive(Clone, Debug, Default)]
pub(crate) struct LayoutOptions {
    pub(crate) folders: Option<String>,
    /// Each name with its glob.
    pub(crate) columns: Vec<(String, String)>,
}

impl LayoutOptions {
    /// The column of each level of folders, or `_`. It is empty if they were not given.
    pub(crate) fn levels(&self) -> Vec<&str> {
        self.folders.iter().flat_map(|levels| levels.trim_end_matches('/').split('/')).collect()
    }

    /// Refuses a setting that is malformed, or that this format would not heed.
    pub(crate) fn check_used_by(&self, format: Format) -> Result<()> {
        let given = [("folders", self.folders.is_some()), ("column", !self.columns.is_empty())];
        if format != Format::Folder {
            refuse_unused(&format!("the format {format}"), &given)?;
        }
        let levels =
            self.levels().into_iter().filter(|name| *name != "_").map(|name| ("folders", name));
        let mut names = vec!["", "path"];
        for (setting, name) in
            levels.chain(self.columns.iter().map(|(name, _)| ("column", &**name)))
        {
            if names.contains(&name) || name.contains('*') {
                let cause = format!(": {name:?} cannot name a column, or names two");
                return Err(Error::invalid("").and_setting(Setting::new(setting)).and_text(cause));
            }
            names.push(name);
        }
        Ok(())
    }
}

/// For folders.
impl ImportOptions {
    /// Names the column that each level of folders gives, from the outermost, and detects none.
    ///
    /// In `split/_/label`, the first level is the split, the second means nothing, and the third is
    /// the class. Any other name gives a column of text.
    pub fn folders(mut self, levels: impl Into<String>) -> Self {
        self.layout.folders = Some(levels.into());
        self
    }

    /// Makes a column of the files that match a glob, such as `*_m.png`. Each joins the row of the
    /// file whose name is what the `*` stands for.
    pub fn column(mut self, name: impl Into<String>, glob: impl Into<String>) -> Self {
        self.layout.columns.push((name.into(), glob.into()));
        self
    }
}
