//! Finds out what a location names, and lists it.

use std::{io, path::Path, sync::Arc};

use cenote_format::{Error, Result};
use cenote_store::{Object, Store, block_on};

use super::{
    Bounds, Inner, Source,
    listing::{Listing, is_junk},
    pattern::Pattern,
    walk::{OddNames, walk},
};
use crate::{
    location::{is_web, split},
    paths,
};

impl Source {
    /// Opens and lists a folder, a file, or the files that a pattern in the last name stands for.
    pub(crate) fn open(location: &str, bounds: &Bounds) -> Result<Self> {
        let store = Store::open(location)?;
        let found = match store.local_path() {
            Some(path) => Self::on_disk(&store, path, bounds)?,
            None => Self::in_bucket(&store, location, bounds)?,
        };
        if let Some(source) = found {
            return Ok(source);
        }
        let missing = || Error::not_found(format!("{} does not exist", store.location()));
        let (root, name) = split(&store, location).map_err(|_| missing())?;
        let mut files = match Pattern::parse(&name)?.ok_or_else(missing)? {
            Pattern::Names(names) => {
                let sized = |path: String| Ok(Object { size: block_on(root.size(&path))?, path });
                names.into_iter().map(sized).collect::<Result<Vec<_>>>()?
            }
            Pattern::Glob(glob) => {
                let folder = Self::of_folder(root.clone(), bounds)?;
                let matches = folder.files().iter().filter(|file| glob.is_match(&file.path));
                matches.map(|file| Object { path: file.path, size: file.size }).collect()
            }
        };
        if files.is_empty() {
            return Err(Error::not_found(format!("no file matches {}", store.location())));
        }
        files.sort();
        Ok(Self::of_files(root, None, &files, bounds))
    }

    /// The whole folder that holds the files, if the source was given as files; else itself.
    pub(crate) fn whole_folder(&self) -> Result<Self> {
        if self.is_folder() {
            return Ok(self.clone());
        }
        Self::of_folder(self.0.root.clone(), &self.0.bounds)
    }

    /// The whole folder above the root.
    pub(crate) fn folder_above(&self) -> Result<Self> {
        Self::of_folder(split(&self.0.root, self.location())?.0, &self.0.bounds)
    }

    fn on_disk(store: &Store, path: &Path, bounds: &Bounds) -> Result<Option<Self>> {
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => Self::of_folder(store.clone(), bounds).map(Some),
            Ok(metadata) if metadata.is_file() => {
                let (root, path) = split(store, store.location())?;
                let file = Object { path, size: metadata.len() };
                Ok(Some(Self::of_files(root, None, &[file], bounds)))
            }
            Ok(_) => Err(Error::invalid(format!(
                "{} is a pipe or a device, which cannot be read twice; save it as a file first",
                store.location()
            ))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::from(error).within(store.location())),
        }
    }

    fn in_bucket(store: &Store, location: &str, bounds: &Bounds) -> Result<Option<Self>> {
        let size = match block_on(store.size("")) {
            Ok(size) => Some(size),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error.into()),
        };
        // Some stores keep an empty object for each folder.
        if size.unwrap_or(0) == 0 && !is_web(location) {
            let folder = Self::of_folder(store.clone(), bounds)?;
            if folder.files().iter().next().is_some() || folder.files().junk.count > 0 {
                return Ok(Some(folder));
            }
        }
        let Some(size) = size else { return Ok(None) };
        let (root, path) = split(store, location)?;
        Ok(Some(Self::of_files(root, Some(store.clone()), &[Object { path, size }], bounds)))
    }

    fn of_folder(root: Store, bounds: &Bounds) -> Result<Self> {
        let dataset = bounds.dataset.as_ref();
        if dataset.is_some_and(|dataset| is_same_place(dataset, &root)) {
            return Err(Error::invalid("the source is the dataset itself; give it its own folder"));
        }
        let (listing, odd_names) = match root.local_path() {
            Some(path) => walk(path, dataset.and_then(Store::local_path))
                .map_err(|error| Error::from(error).within(root.location()))?,
            None => (list_bucket(&root, dataset)?, OddNames::new()),
        };
        let bounds = bounds.clone();
        Ok(Self(Arc::new(Inner { root, file: None, is_folder: true, listing, odd_names, bounds })))
    }

    fn of_files(root: Store, file: Option<Store>, files: &[Object], bounds: &Bounds) -> Self {
        let mut listing = Listing::default();
        files.iter().for_each(|file| listing.push(&file.path, file.size));
        let (odd_names, bounds) = (OddNames::new(), bounds.clone());
        Self(Arc::new(Inner { root, file, is_folder: false, listing, odd_names, bounds }))
    }
}

fn is_same_place(a: &Store, b: &Store) -> bool {
    match (a.local_path(), b.local_path()) {
        (Some(a), Some(b)) => {
            a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
        }
        _ => a.location() == b.location(),
    }
}

fn list_bucket(root: &Store, dataset: Option<&Store>) -> Result<Listing> {
    let mut objects = block_on(root.list(""))?;
    objects.sort_unstable();
    let dataset = dataset.and_then(|dataset| paths::below(root.location(), dataset.location()));
    let mut listing = Listing::default();
    for Object { path, size } in objects {
        if path.split('/').any(is_junk) {
            listing.junk.add(&path);
        } else if dataset.is_none_or(|dataset| paths::below(dataset, &path).is_none()) {
            listing.push(&path, size);
        }
    }
    Ok(listing)
}
