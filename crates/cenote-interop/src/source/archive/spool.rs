//! One temporary file for all that has to be unpacked before it can be read.

use std::{
    fs,
    io::{self, BufWriter, Seek, SeekFrom, Write},
    sync::{Arc, Mutex},
};

use cenote_format::Result;
use cenote_tables::File;

use crate::thread::lock;

const BUFFER_BYTES: usize = 256 << 10;

/// A temporary file with no path, which is made when it is first needed.
#[derive(Default)]
pub(super) struct Spool(Mutex<Option<Arc<Mutex<fs::File>>>>);

impl Spool {
    /// Adds what `write` writes, and gives it back as a file of this name.
    pub(super) fn add(
        &self,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<File> {
        let shared = match &mut *lock(&self.0) {
            Some(shared) => shared.clone(),
            none => none.insert(Arc::new(tempfile::tempfile().map_err(no_room)?.into())).clone(),
        };
        let mut file = lock(&shared);
        let start = file.seek(SeekFrom::End(0))?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, Named(&file));
        write(&mut out)?;
        out.flush()?;
        drop(out);
        let end = file.stream_position()?;
        File::in_open_file(name, shared.clone(), end).part(name, start..end)
    }
}

/// A file whose errors say that it is the temporary one.
struct Named<'a>(&'a fs::File);

impl Write for Named<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(no_room)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn no_room(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    io::Error::other(format!("it cannot be unpacked in {folder}: {error}; set TMPDIR to another"))
}
