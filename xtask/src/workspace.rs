//! Where the checkout, its build outputs and the cache are.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::cache::Cache;
use crate::process::{Run, setting};

pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
    pub(crate) cache: Cache,
}

impl Workspace {
    pub(crate) fn locate() -> Result<Self> {
        let metadata = metadata()?;
        let path = |key: &str| {
            let path = metadata[key].as_str().map(PathBuf::from);
            path.with_context(|| format!("`cargo metadata` gave no {key}"))
        };
        Ok(Self {
            root: path("workspace_root")?,
            target: path("target_directory")?,
            cache: Cache::locate()?,
        })
    }

    /// `cargo SUBCOMMAND`, in the root of the checkout.
    pub(crate) fn cargo(&self, subcommand: &str) -> Command {
        let mut command = cargo();
        // The caller's CARGO_TARGET_DIR may be relative to another folder.
        command.arg(subcommand).current_dir(&self.root).env("CARGO_TARGET_DIR", &self.target);
        command
    }

    /// Removes the release build of our own crates. Cargo takes a build of the working tree and
    /// one of a clone for each other, so this goes between the two.
    pub(crate) fn clean_release(&self) -> Result<()> {
        self.cargo("clean").args(["--quiet", "--release", "--workspace"]).run()
    }

    /// Creates the first of `GROUP/1`, `GROUP/2`, … that the target folder does not have yet.
    pub(crate) fn fresh_folder(&self, group: &str) -> Result<PathBuf> {
        let parent = self.target.join(group);
        let create = || {
            fs::create_dir_all(&parent)?;
            let mut number = 1_u64;
            loop {
                let folder = parent.join(number.to_string());
                match fs::create_dir(&folder) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                    result => return result.map(|()| folder),
                }
            }
        };
        create().with_context(|| format!("cannot create a folder in {}", parent.display()))
    }
}

/// What `cargo metadata` says of the workspace's own packages.
pub(crate) fn metadata() -> Result<Value> {
    // Checkouts that share a target folder share this binary, so prefer the path of this run.
    let package = setting("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let json = cargo()
        .args(["metadata", "--no-deps", "--format-version", "1", "--manifest-path"])
        .arg(Path::new(&package).join("Cargo.toml"))
        .read()?;
    Ok(serde_json::from_str(&json)?)
}

fn cargo() -> Command {
    builder(setting("CARGO").unwrap_or("cargo".into()))
}

/// A command that is cargo or may run it, as maturin and pip do.
pub(crate) fn builder(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // `cargo run` describes xtask in these. Some build scripts watch them, so passing them on would
    // rebuild those crates whenever one switches between `cargo xtask` and plain `cargo`.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}
