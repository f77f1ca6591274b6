//! Takes apart a location as the user gave it, secrets and all.

use cenote_format::{Error, Result};
use cenote_store::Store;

pub(crate) fn is_web(location: &str) -> bool {
    location.get(..4).is_some_and(|scheme| scheme.eq_ignore_ascii_case("http"))
}

/// The folder that holds what `store` names, and the name in it.
pub(crate) fn split(store: &Store, location: &str) -> Result<(Store, String)> {
    if let Some(path) = store.local_path() {
        let folder = path.parent().unwrap_or(path).to_string_lossy();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        return Ok((Store::open(&folder)?, name.into()));
    }
    let (url, query) = location.split_at(location.find('?').unwrap_or(location.len()));
    // Azure's signature covers the container; a web address's query belongs to its one file.
    let query = if is_web(location) { "" } else { query };
    match url.trim_end_matches('/').rsplit_once('/') {
        Some((folder, name)) if !folder.ends_with('/') => {
            Ok((Store::open(&format!("{folder}{query}"))?, name.to_owned()))
        }
        _ => {
            Err(Error::not_found(format!("{} is a bucket, with no file's name", store.location())))
        }
    }
}
