//! Where a commit's data came from.

use std::{collections::HashSet, fmt};

use serde::{Deserialize, Serialize};

use super::CommitId;
use crate::form::is_default;

/// A commit copies at most this much of its sources' lineage, so that its entry stays small.
const MAX_INHERITED: (usize, usize) = (256, 256 << 10);

/// A way in which data comes into a dataset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Operation {
    /// Files were read.
    Import,
    /// A function was run over rows.
    Transform,
    /// Rows were copied into a new dataset.
    Materialize,
    /// A statement of TQL read another dataset or a file.
    Statement,
    /// A way that only a newer build knows.
    #[serde(other)]
    Other,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Files, or a version of a dataset, that data was read from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// An absolute path, or a URL with no credentials.
    pub location: String,
    /// The commit that was read, if it is a dataset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<CommitId>,
    /// The format that files were imported as.
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: Option<String>,
}

impl Source {
    /// `location` must hold no secret.
    #[doc(hidden)]
    pub fn new(location: &str, commit: Option<CommitId>, format: Option<&str>) -> Self {
        Self { location: location.to_owned(), commit, format: format.map(str::to_owned) }
    }
}

/// One operation that went into a commit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Recipe {
    /// What was done.
    pub operation: Operation,
    /// What it read.
    pub sources: Vec<Source>,
    /// The TQL that chose the rows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub query: Option<String>,
    /// That query's seed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seed: u64,
}

/// A recipe of some commit of some dataset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traced {
    /// Where that dataset was.
    pub dataset: String,
    /// The commit.
    pub commit: CommitId,
    /// Its time.
    pub time: i64,
    /// What went into it.
    pub recipe: Recipe,
}

/// What a commit records of where its data came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// Its own operations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recipes: Vec<Recipe>,
    /// The lineage of the other datasets that they read, nearest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inherited: Vec<Traced>,
    /// How much of that lineage is left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub omitted: u64,
}

impl Provenance {
    /// Adds what `other` has and this lacks, within the limits.
    pub fn merge(&mut self, other: Self) {
        for recipe in other.recipes {
            if !self.recipes.contains(&recipe) {
                self.recipes.push(recipe);
            }
        }
        let (mut seen, mut bytes, mut left_out) = (HashSet::new(), 0, 0);
        self.inherited.extend(other.inherited);
        self.inherited.retain(|Traced { commit, recipe, .. }| {
            if !seen.insert((*commit, recipe.clone())) {
                return false;
            }
            bytes += recipe.query.as_ref().map_or(0, String::len)
                + recipe.sources.iter().map(|source| source.location.len()).sum::<usize>();
            let fits = seen.len() <= MAX_INHERITED.0 && bytes <= MAX_INHERITED.1;
            left_out += u64::from(!fits);
            fits
        });
        self.omitted = self.omitted.max(other.omitted).saturating_add(left_out);
    }
}
