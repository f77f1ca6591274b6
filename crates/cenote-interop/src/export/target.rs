//! Where an export's files go, on a disk or in a bucket, behind one blocking interface.

use std::{
    collections::{HashSet, VecDeque},
    fs::{self, File},
    io::{self, BufWriter, Seek, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use cenote_format::{Context, Error, Result, Setting};
use cenote_store::{Store, block_on, runtime};
use tempfile::{NamedTempFile, TempPath};
use tokio::task::JoinHandle;

use super::journal::{self, Journal};
use crate::{location, paths, thread::lock};

const MAX_UPLOADS: usize = 64;
const MAX_UPLOAD_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 256 << 10;

/// A folder, or one file. A path is text with `/`, and the empty path is the target itself.
///
/// Nothing is written outside it, and without `overwrite` nothing is replaced. Clones are cheap.
#[derive(Clone)]
pub(crate) struct Target {
    store: Store,
    /// As given, so it may hold a signature.
    location: Arc<str>,
    overwrite: bool,
    /// Whether it held anything at the start.
    pub(super) was_used: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The paths of the files so far, each followed by a NUL.
    written: String,
    files: u64,
    bytes: u64,
    known_folders: HashSet<PathBuf>,
    made_folders: Vec<PathBuf>,
    /// Kept from the first file on, if the target is a folder on a disk.
    journal: Option<Journal>,
    uploads: VecDeque<(usize, JoinHandle<io::Result<()>>)>,
}

/// A file being written. It appears under its name at [`finish`](Self::finish), or never.
pub(crate) struct FileWriter {
    target: Target,
    path: String,
    file: BufWriter<File>,
    temporary: TempPath,
}

impl Target {
    pub(super) fn open(location: &str, overwrite: bool) -> Result<Self> {
        let store = Store::open(location)?;
        let was_used = match store.local_path() {
            Some(path) if path.is_dir() => {
                journal::clear_leftovers(path)?;
                fs::read_dir(path)?.next().is_some()
            }
            Some(path) => path.symlink_metadata().is_ok(),
            None => !block_on(store.is_empty())? || block_on(store.size("")).is_ok(),
        };
        if was_used && !overwrite {
            return Err(Error::invalid(
                "it exists and is not empty; choose another target, or give ",
            )
            .and_setting(Setting::new("overwrite")));
        }
        Ok(Self { store, location: location.into(), overwrite, was_used, state: Arc::default() })
    }

    /// The last name of the location. A format that is one file can look at its extension.
    pub(crate) fn name(&self) -> &str {
        paths::file_name(self.store.location())
    }

    /// Writes a whole file. In a bucket it is sent in the background.
    pub(crate) fn put(&self, path: &str, bytes: impl Into<Bytes>) -> Result<()> {
        let bytes = bytes.into();
        match self.prepare(path)? {
            Some(_) if self.was_used => {
                let mut file = self.create(path)?;
                file.write_all(&bytes)?;
                file.finish()
            }
            Some(real) => {
                let write = || {
                    let mut file = File::create_new(&real)?;
                    self.record(path, bytes.len() as u64);
                    file.write_all(&bytes)
                };
                self.journaled(&real, write).within(|| path)
            }
            None => {
                self.record(path, bytes.len() as u64);
                let (size, (store, path)) = (bytes.len(), self.object(path)?);
                let upload = runtime().spawn(async move { store.put(&path, vec![bytes]).await });
                lock(&self.state).uploads.push_back((size, upload));
                self.wait_for_uploads(MAX_UPLOADS)
            }
        }
    }

    /// Starts a file of any length. For a bucket it waits in the temporary folder until finished.
    pub(crate) fn create(&self, path: &str) -> Result<FileWriter> {
        let file = match self.prepare(path)?.as_deref().and_then(Path::parent) {
            Some(folder) => {
                // Made by hand, since a temporary file would be private to its owner.
                let create = |path: &Path| self.journaled(path, || File::create_new(path));
                tempfile::Builder::new().prefix(journal::TEMPORARY).make_in(folder, create)
            }
            None => NamedTempFile::new(),
        };
        let (file, temporary) = file.within(|| self.shown(path))?.into_parts();
        let file = BufWriter::with_capacity(BUFFER_BYTES, file);
        Ok(FileWriter { target: self.clone(), path: path.to_owned(), file, temporary })
    }

    /// Waits until all is written, and gives the number of files and of bytes.
    pub(super) fn finish(&self) -> Result<(u64, u64)> {
        self.wait_for_uploads(0)?;
        let mut state = lock(&self.state);
        state.journal.take().map(Journal::remove).transpose()?;
        Ok((state.files, state.bytes))
    }

    /// Removes what this export wrote, so that no part passes for the whole.
    pub(super) fn abandon(&self) {
        while self.wait_for_uploads(0).is_err() {}
        let mut state = lock(&self.state);
        let journal = state.journal.take();
        // Where files were replaced, removing ours would leave less than there was.
        if self.was_used {
            return drop(journal.map(Journal::remove));
        }
        for path in state.written.split_terminator('\0') {
            let _ = match self.store.local_path() {
                Some(root) => fs::remove_file(joined(root, path)).ok(),
                None => self
                    .object(path)
                    .ok()
                    .and_then(|(store, path)| block_on(store.delete(&path)).ok()),
            };
        }
        // The lock is kept while there is anything to remove but the target and what holds it.
        let root = self.store.local_path().unwrap_or(Path::new(""));
        let (above, inside): (Vec<_>, Vec<_>) =
            state.made_folders.iter().rev().partition(|folder| root.starts_with(folder));
        inside.into_iter().for_each(|folder| drop(fs::remove_dir(folder)));
        drop(journal.map(Journal::remove));
        above.into_iter().for_each(|folder| drop(fs::remove_dir(folder)));
    }

    /// Checks a path. On a disk it makes the folders above it, and gives the real path.
    fn prepare(&self, path: &str) -> Result<Option<PathBuf>> {
        if !path.is_empty() && (!paths::stays_inside(path) || path.contains('\0')) {
            return Err(Error::invalid(format!("the path {path:?} leads outside the target")));
        }
        let Some(root) = self.store.local_path() else { return Ok(None) };
        let real = joined(root, path);
        if path == journal::NAME {
            return Err(Error::invalid(format!("the name {path:?} is the export's own")));
        }
        let state = &mut lock(&self.state);
        if !path.is_empty() && state.journal.is_none() {
            make_folder(root, root, state).within(|| root.display())?;
            state.journal = Some(Journal::start(root)?);
        }
        if let Some(folder) = real.parent() {
            make_folder(folder, root, state).within(|| folder.display())?;
        }
        Ok(Some(real))
    }

    /// Makes a file, which the next export removes if this one is killed.
    fn journaled<T>(&self, real: &Path, make: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        lock(&self.state).journal.iter_mut().try_for_each(|journal| journal.begin_file(real))?;
        let made = make()?;
        lock(&self.state).journal.iter_mut().try_for_each(Journal::end_file)?;
        Ok(made)
    }

    /// The store and the path of an object. A store cannot write to its own root.
    fn object(&self, path: &str) -> Result<(Store, String)> {
        match path {
            "" => location::split(&self.store, &self.location),
            path => Ok((self.store.clone(), path.to_owned())),
        }
    }

    fn record(&self, path: &str, bytes: u64) {
        let mut state = lock(&self.state);
        state.written.extend([path, "\0"]);
        state.files += 1;
        state.bytes += bytes;
    }

    fn wait_for_uploads(&self, at_most: usize) -> Result<()> {
        let uploads = &mut lock(&self.state).uploads;
        while uploads.len() > at_most
            || uploads.iter().map(|(size, _)| size).sum::<usize>() > MAX_UPLOAD_BYTES
        {
            let Some((_, upload)) = uploads.pop_front() else { break };
            block_on(upload).map_err(io::Error::other)??;
        }
        Ok(())
    }

    fn shown(&self, path: &str) -> String {
        paths::join(self.store.location(), path)
    }
}

fn joined(root: &Path, path: &str) -> PathBuf {
    if path.is_empty() { root.to_owned() } else { root.join(path) }
}

fn make_folder(folder: &Path, root: &Path, state: &mut State) -> io::Result<()> {
    if state.known_folders.contains(folder) {
        return Ok(());
    }
    let is_inside = folder != root && folder.starts_with(root);
    if let Some(parent) = folder.parent().filter(|_| is_inside || !folder.exists()) {
        make_folder(parent, root, state)?;
    }
    if is_inside && folder.is_symlink() {
        let cause = "it is a link, which could lead outside the target";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    if !folder.is_dir() {
        state.journal.iter_mut().try_for_each(|journal| journal.add_folder(folder))?;
        fs::create_dir(folder).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => io::ErrorKind::NotADirectory.into(),
            _ => error,
        })?;
        state.made_folders.push(folder.to_owned());
    }
    state.known_folders.insert(folder.to_owned());
    Ok(())
}

impl FileWriter {
    /// Gives the file its name. Without this call it is dropped.
    pub(crate) fn finish(self) -> Result<()> {
        let Self { target, path, file, temporary } = self;
        let finish = || {
            let mut file = file.into_inner().map_err(io::IntoInnerError::into_error)?;
            let size = file.stream_position()?;
            match target.store.local_path().map(|root| joined(root, &path)) {
                // It may replace a file, so like `abandon` the next export must leave it.
                Some(real) if target.was_used => {
                    temporary.persist(real).map_err(io::Error::from)?
                }
                Some(real) => target.journaled(&real, || match target.overwrite {
                    true => Ok(temporary.persist(&real)?),
                    false => Ok(temporary.persist_noclobber(&real)?),
                })?,
                None => {
                    let (store, path) = target.object(&path)?;
                    block_on(store.put_file(&path, &temporary))?;
                }
            }
            Result::<_>::Ok(size)
        };
        let size = finish().within(|| target.shown(&path))?;
        target.record(&path, size);
        Ok(())
    }
}

impl Write for FileWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
