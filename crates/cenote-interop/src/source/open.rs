//! Finds out what a location names, and lists it.

use std::{io, path::Path, sync::Arc};

use cenote_format::{Error, Result};
use cenote_store::{Object, Store, block_on};
use cenote_tables::engine::Pattern;

use super::{
    Bounds, Inner, Source,
    listing::{Listing, is_junk},
    walk::{OddNames, walk},
};
use crate::{
    location::{is_web, split},
    paths,
};

/// What is at a location, if its last name is no pattern.
enum Found {
    Source(Source),
    Nothing,
    /// The store would not tell.
    Refused(Error),
}

impl Source {
    /// Opens and lists a folder, a file, or the files that a pattern in the last name stands for.
    pub(crate) fn open(location: &str, bounds: &Bounds) -> Result<Self> {
        let store = Store::open(location)?;
        let found = match store.local_path() {
            Some(path) => Self::on_disk(&store, path, bounds)?,
            None => Self::in_bucket(&store, location, bounds)?,
        };
        let cause = match found {
            Found::Source(source) => return Ok(source),
            Found::Nothing => Error::not_found(format!("{} does not exist", store.location())),
            Found::Refused(error) => error,
        };
        let missing = || cause.clone();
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

    fn on_disk(store: &Store, path: &Path, bounds: &Bounds) -> Result<Found> {
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => {
                Self::of_folder(store.clone(), bounds).map(Found::Source)
            }
            Ok(metadata) if metadata.is_file() => {
                let (root, path) = split(store, store.location())?;
                let file = Object { path, size: metadata.len() };
                Ok(Found::Source(Self::of_files(root, None, &[file], bounds)))
            }
            Ok(_) => Err(Error::invalid(format!(
                "{} is a pipe or a device, which cannot be read twice; save it as a file first",
                store.location()
            ))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Found::Nothing),
            Err(error) => Err(Error::from(error).within(store.location())),
        }
    }

    fn in_bucket(store: &Store, location: &str, bounds: &Bounds) -> Result<Found> {
        let size = match block_on(store.size("")) {
            Ok(size) => Ok(size),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Found::Nothing),
            // A policy on `folder/*` does not cover the folder's own name.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Err(Found::Refused(error.into()))
            }
            Err(error) => return Err(error.into()),
        };
        // Some stores keep an empty object for each folder.
        if !matches!(size, Ok(1..)) && !is_web(location) {
            match Self::of_folder(store.clone(), bounds) {
                Ok(folder) if !folder.files().is_empty() => return Ok(Found::Source(folder)),
                Ok(_) => {}
                // Numbered names can be read with no right to list.
                Err(error) if size.is_err() => {
                    return Ok(Found::Refused(error));
                }
                Err(error) => return Err(error),
            }
        }
        let size = match size {
            Ok(size) => size,
            Err(absent) => return Ok(absent),
        };
        let (root, path) = split(store, location)?;
        Ok(Found::Source(Self::of_files(
            root,
            Some(store.clone()),
            &[Object { path, size }],
            bounds,
        )))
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
        Ok(Self(Arc::new(Inner {
            root,
            file: None,
            is_folder: true,
            listing,
            odd_names,
            bounds,
            unpacked: None,
        })))
    }

    fn of_files(root: Store, file: Option<Store>, files: &[Object], bounds: &Bounds) -> Self {
        let mut listing = Listing::default();
        files.iter().for_each(|file| listing.push(&file.path, file.size));
        let (odd_names, bounds) = (OddNames::new(), bounds.clone());
        Self(Arc::new(Inner {
            root,
            file,
            is_folder: false,
            listing,
            odd_names,
            bounds,
            unpacked: None,
        }))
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
        let is_odd = |part: &str| matches!(part, "" | "." | "..");
        if path.split('/').any(|part| is_junk(part) && !is_odd(part)) {
            listing.junk.add(&path);
        } else if dataset.is_some_and(|dataset| paths::below(dataset, &path).is_some()) {
            continue;
        } else if path.split('/').any(is_odd) || path.contains(|c: char| c.is_ascii_control()) {
            let cause = "a key with `//`, `.` or `..` as a part, or a control character, cannot be \
                         read; rename it in the bucket";
            listing.faults.push((path, Error::invalid(cause)));
        } else {
            listing.push(&path, size);
        }
    }
    Ok(listing)
}
