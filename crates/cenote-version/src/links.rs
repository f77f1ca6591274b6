//! Allowing links to be followed.

use cenote_format::Result;

use crate::Dataset;

impl Dataset {
    /// Lets links be followed into a folder or a URL prefix, and all below it.
    ///
    /// No link is followed otherwise, unless the variable `CENOTE_ALLOW_LINKS` names its place. The
    /// permission holds for all handles and snapshots that come from this one, and is not stored.
    pub fn allow_links(&self, place: &str) -> Result<()> {
        self.snapshot().allow_links(place)
    }

    /// Like [`allow_links`](Self::allow_links), with settings for that place's bucket, as
    /// [`Store::open_with`](cenote_store::Store::open_with) takes them.
    pub fn allow_links_with(&self, place: &str, settings: &[(String, String)]) -> Result<()> {
        self.snapshot().allow_links_with(place, settings)
    }
}
