//! File names that stand for several files: `shard-{000..012}.tar` and `*.parquet`.

use cenote_format::{Error, Result};
use cenote_store::Store;
use globset::{GlobBuilder, GlobMatcher};

/// More shards than any dataset has, and few enough to spell out at once.
const MAX_NAMES: u64 = 1_000_000;

/// The files that one name stands for.
pub enum Pattern {
    /// Every one of these must exist.
    Names(Vec<String>),
    /// Those of a folder that match.
    Glob(GlobMatcher),
}

impl Pattern {
    /// The names that it stands for in a folder, sorted. A glob passes over hidden files.
    pub async fn names_in(self, folder: &Store) -> Result<Vec<String>> {
        let glob = match self {
            Self::Names(names) => return Ok(names),
            Self::Glob(glob) => glob,
        };
        let mut names = Vec::new();
        if let Some(path) = folder.local_path() {
            for entry in path.read_dir()? {
                names.extend(entry?.file_name().into_string());
            }
        } else {
            names.extend(folder.list("").await?.into_iter().map(|object| object.path));
        }
        names.retain(|name| glob.is_match(name) && !name.starts_with('.') && !name.contains('/'));
        names.sort_unstable();
        Ok(names)
    }

    /// The pattern in a file's name, if it has one.
    pub fn parse(name: &str) -> Result<Option<Self>> {
        if let Some(names) = numbered(name)? {
            return Ok(Some(Self::Names(names)));
        }
        if !name.contains(['*', '{']) {
            return Ok(None);
        }
        let glob = GlobBuilder::new(name).literal_separator(true).build().ok();
        Ok(glob.map(|glob| Self::Glob(glob.compile_matcher())))
    }
}

fn numbered(name: &str) -> Result<Option<Vec<String>>> {
    let parts = || {
        let (before, rest) = name.split_once('{')?;
        let (range, after) = rest.split_once('}')?;
        let (first, last) = range.split_once("..")?;
        Some((before, first.len(), first.parse::<u64>().ok()?, last.parse::<u64>().ok()?, after))
    };
    let Some((before, width, first, last, after)) = parts() else { return Ok(None) };
    if last < first || last - first >= MAX_NAMES {
        return Err(Error::invalid(format!(
            "the range in {name:?} must rise, and name at most {MAX_NAMES} files"
        )));
    }
    Ok(Some((first..=last).map(|number| format!("{before}{number:0width$}{after}")).collect()))
}
