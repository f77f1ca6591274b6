//! The folder that one user's cache lives in.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use crate::location::invalid;

/// A folder of our own inside the one that the user named, which may be shared or hold other files.
pub(super) struct Folder(PathBuf);

impl Folder {
    pub(super) fn under(parent: &Path) -> Self {
        Self(parent.join(format!("cenote-cache-v1-{}", geteuid().as_raw())))
    }

    /// Makes the folder if need be, since it may be deleted at any time, and checks that it is
    /// private. It gives `None` for a disk that is full or failing, and an error for a wrong setting.
    pub(super) fn enter(&self) -> io::Result<Option<&Path>> {
        let made = fs::symlink_metadata(&self.0).or_else(|_| {
            fs::create_dir_all(self.0.parent().unwrap_or(&self.0))?;
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            fs::symlink_metadata(&self.0)
        });
        let cause = match made {
            Ok(it) if it.is_dir() && it.uid() == geteuid().as_raw() && it.mode() & 0o77 == 0 => {
                return Ok(Some(&self.0));
            }
            Ok(_) => "it must be a folder that is yours alone (mode 700)".to_owned(),
            Err(error) => match error.kind() {
                ErrorKind::PermissionDenied
                | ErrorKind::NotADirectory
                | ErrorKind::AlreadyExists => error.to_string(),
                _ => return Ok(None),
            },
        };
        Err(invalid(format!(
            "{} cannot hold the cache: {cause}; change CENOTE_CACHE_DIR, or the setting `cache_dir`",
            self.0.display()
        )))
    }
}

/// Opens a file of the cache for writing, and makes it if need be.
pub(super) fn open_to_write(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}
