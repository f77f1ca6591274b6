//! Where a dataset is, or may be made.

use std::path::{Path, PathBuf};

use cenote_format::{
    Error, Result,
    layout::{DATA_FOLDER, Entry, ObjectName},
};
use cenote_store::Store;

use crate::protocol::PROBE;

/// The place of a dataset: a path, a URL, or a [`Store`] with settings of your own.
pub trait IntoStore: Send {
    /// The store at that place. It does no I/O.
    fn into_store(self) -> Result<Store>;
}

macro_rules! places {
    ($($type:ty),* => |$place:ident| $open:expr) => {$(
        impl IntoStore for $type {
            fn into_store(self) -> Result<Store> {
                let $place = &self;
                $open
            }
        }
    )*};
}

places!(Store, &Store => |store| Ok(Store::clone(store)));
places!(&str, String, &String => |location| Ok(Store::open(location)?));
places!(&Path, PathBuf, &PathBuf => |path| match path.to_str() {
    Some(location) => location.into_store(),
    None => Err(Error::invalid(format!("the path {} is not UTF-8", path.display()))),
});

pub(crate) fn no_dataset(store: &Store) -> Error {
    let cause = match store.local_path() {
        Some(path) if !path.exists() => "the path does not exist",
        Some(path) if !path.is_dir() => "it is a file, and a dataset is a folder",
        _ => "it has no log (`cenote import` makes a dataset from files)",
    };
    Error::not_found(format!("no dataset at {}: {cause}", store.location()))
}

/// Refuses to start a dataset among other files. What an unfinished first write left is no obstacle.
pub(crate) async fn check_vacant(store: &Store) -> Result<()> {
    let ours = |path: &str| data_object(path).is_some();
    let vacant = match store.local_path() {
        Some(path) if !path.exists() => true,
        Some(path) if !path.is_dir() => false,
        Some(path) => {
            let mut names = std::fs::read_dir(path)?.flatten().map(|item| item.file_name());
            let known = [DATA_FOLDER, Entry::FOLDER, "lost+found"];
            names.all(|name| {
                known.iter().any(|known| name == *known)
                    || name.as_encoded_bytes().starts_with(b".")
            }) && store.list(DATA_FOLDER).await?.iter().all(|object| ours(&object.path))
        }
        None => {
            store.is_empty().await?
                || exists(store, PROBE).await?
                || store.list(DATA_FOLDER).await?.iter().any(|object| ours(&object.path))
        }
    };
    match vacant {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "{} is not a dataset and is not empty; choose a new or empty place",
            store.location()
        ))),
    }
}

pub(crate) async fn exists(store: &Store, path: &str) -> Result<bool> {
    match store.size(path).await {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// The object that a path holds, or that it is the unfinished write of.
pub(crate) fn data_object(path: &str) -> Option<ObjectName> {
    unfinished(path).unwrap_or(path).parse().ok()
}

/// The path that a disk's temporary file, `PATH.RANDOM.tmp`, was to get.
pub(crate) fn unfinished(path: &str) -> Option<&str> {
    Some(path.strip_suffix(".tmp")?.rsplit_once('.')?.0)
}
