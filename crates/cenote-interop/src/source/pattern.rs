//! File names that stand for several files: `shard-{000..012}.tar` and `*.parquet`.

use cenote_format::{Error, Result};
use globset::{GlobBuilder, GlobMatcher};

/// More shards than any dataset has, and few enough to spell out at once.
const MAX_NAMES: u64 = 1_000_000;

pub(super) enum Pattern {
    /// Every one of these must exist.
    Names(Vec<String>),
    Glob(GlobMatcher),
}

impl Pattern {
    /// The pattern in a file's name, if it has one.
    pub(super) fn parse(name: &str) -> Result<Option<Self>> {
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
