//! The folder outside the checkout that holds what the tasks install.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::process::setting;

pub(crate) struct Cache {
    root: PathBuf,
}

impl Cache {
    pub(crate) fn locate() -> Result<Self> {
        let root = setting("CENOTE_CACHE")
            .map(PathBuf::from)
            .or_else(|| setting("XDG_CACHE_HOME").map(|home| Path::new(&home).join("cenote")))
            .or_else(|| std::env::home_dir().map(|home| home.join(".cache/cenote")))
            .context("there is no home folder to keep downloads in; set CENOTE_CACHE")?;
        Ok(Self { root: path::absolute(root)? })
    }

    /// Returns the folder `name`, first having `install` create it unless an install with the same
    /// `pins` has finished there.
    ///
    /// Virtual environments cannot be moved, so a rename cannot make an install atomic. Instead
    /// the file `NAME.pins` is emptied before an install and filled after it. It is also the lock,
    /// and the proof that the folder is ours to delete.
    pub(crate) fn ensure(
        &self,
        name: &str,
        pins: &str,
        install: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let folder = self.root.join(name);
        let record_path = self.root.join(format!("{name}.pins"));
        ensure!(
            !folder.exists() || record_path.exists(),
            "{} was not installed by `cargo xtask`; remove it, or set CENOTE_CACHE to another folder",
            folder.display()
        );
        let mut record = self
            .lock(&record_path)
            .with_context(|| format!("cannot write {}; see CENOTE_CACHE", record_path.display()))?;
        let finished = format!("{}\n", pins.trim_end());
        if folder.is_dir() && io::read_to_string(&record)? == finished {
            return Ok(folder);
        }

        eprintln!("\nInstalling {name} in {}", folder.display());
        record.set_len(0)?;
        record.rewind()?;
        if folder.exists() {
            fs::remove_dir_all(&folder)
                .with_context(|| format!("cannot remove {}", folder.display()))?;
        }
        install(&folder).with_context(|| format!("cannot install {name}"))?;
        record.write_all(finished.as_bytes())?;
        Ok(folder)
    }

    fn lock(&self, path: &Path) -> io::Result<File> {
        fs::create_dir_all(&self.root)?;
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                eprintln!("Waiting for another task to release {}", path.display());
                file.lock()?;
            }
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(file)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    fn cache() -> (tempfile::TempDir, Cache) {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache { root: dir.path().join("cache") };
        (dir, cache)
    }

    /// Whether asking for these pins caused an install.
    fn installs(cache: &Cache, pins: &str) -> bool {
        let mut installed = false;
        let install = |folder: &Path| {
            installed = true;
            Ok(fs::create_dir(folder)?)
        };
        cache.ensure("tool", pins, install).unwrap();
        installed
    }

    #[test]
    fn an_install_is_kept_until_its_pins_change_or_it_is_removed() {
        let (_dir, cache) = cache();
        assert!(installs(&cache, "tool==1.10"));
        assert!(!installs(&cache, "tool==1.10"));
        assert!(installs(&cache, "tool==2"));
        assert!(!installs(&cache, "tool==2"));
        fs::remove_dir(cache.root.join("tool")).unwrap();
        assert!(installs(&cache, "tool==2"));
    }

    #[test]
    fn an_interrupted_install_is_redone_from_nothing() {
        let (_dir, cache) = cache();
        assert!(installs(&cache, "tool==1"));
        let interrupted = cache.ensure("tool", "tool==2", |folder| {
            fs::create_dir_all(folder.join("half"))?;
            bail!("interrupted")
        });
        assert!(interrupted.is_err());
        assert!(installs(&cache, "tool==1"));
        assert!(!cache.root.join("tool/half").exists());
    }

    #[test]
    fn a_folder_that_is_not_ours_is_never_deleted() {
        let (_dir, cache) = cache();
        fs::create_dir_all(cache.root.join("tool/mine")).unwrap();
        for _ in 0..2 {
            let error = cache.ensure("tool", "tool==1", |_| Ok(())).unwrap_err();
            assert!(error.to_string().contains("CENOTE_CACHE"), "{error}");
        }
        assert!(cache.root.join("tool/mine").exists());
    }
}
