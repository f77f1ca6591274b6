//! The editions of TQL. A saved view is read under the one that it was saved under.

use serde::{Deserialize, Serialize};

/// What a query means where a release has changed that on purpose. `docs/format.md` lists the numbers.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct Rules(pub(crate) u64);

impl Rules {
    pub(crate) const FIRST: Self = Self(0);
    pub(crate) const CURRENT: Self = Self(1);

    pub(crate) fn puts_null_similarities_last(self) -> bool {
        self > Self::FIRST
    }

    pub(crate) fn refuses_ambiguous_class_numbers(self) -> bool {
        self > Self::FIRST
    }
}

/// How many releases have corrected wrong answers. A correction holds under all rules.
pub(crate) const CORRECTIONS: u64 = 2;
/// How many had corrected those of a query that reads no file.
pub(crate) const CORRECTIONS_WITHOUT_FILES: u64 = 1;
