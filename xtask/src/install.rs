//! Installs Cenote outside the checkout in each way that users do, and uses it there.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::Run;
use crate::toolchain::{LIBRARY_PATH, Toolchain};
use crate::workspace::Workspace;
use crate::{demo, dist, shapes};

/// `cargo install` of `HEAD`, with no libtorch.
pub(crate) fn from_git(workspace: &Workspace) -> Result<()> {
    let toolchain = Toolchain::prepare(workspace)?;
    ensure!(toolchain.has_turbojpeg(), "the default features need cmake, make and nasm");
    let outside = tempfile::tempdir()?;
    workspace.clean_release()?;
    let installed = toolchain
        .equip(workspace.cargo("install"))?
        .args(["--locked", "--git", &git_url(workspace), "cenote-cli", "--root"])
        .arg(outside.path())
        .current_dir(outside.path())
        .env_remove("LIBTORCH")
        .env_remove("LIBTORCH_USE_PYTORCH")
        .env_remove(LIBRARY_PATH)
        .run();
    installed.and(workspace.clean_release())?;
    smoke_test(&outside.path().join("bin/cenote"), outside.path())
}

pub(crate) fn from_archive(workspace: &Workspace) -> Result<()> {
    let (archive, outside) = (dist::build(workspace)?, tempfile::tempdir()?);
    let prefix = outside.path();
    Command::new("tar")
        .args(["--strip-components=1", "-xzf"])
        .arg(archive)
        .current_dir(prefix)
        .run()?;
    let complete = "source share/bash-completion/completions/cenote
        COMP_WORDS=(cenote mat) COMP_CWORD=1; _cenote cenote mat cenote; echo ${COMPREPLY[@]}";
    let offered = Command::new("bash").args(["-c", complete]).current_dir(prefix).read()?;
    ensure!(offered.trim() == "materialize", "bash completed `cenote mat` to {offered:?}");
    smoke_test(&prefix.join("bin/cenote"), prefix)
}

/// Builds and runs two of the examples as projects of their own, against `HEAD`.
pub(crate) fn as_dependency(workspace: &Workspace) -> Result<()> {
    let toolchain = Toolchain::prepare(workspace)?;
    for (dependency, example, features) in
        [("cenote-format", "schema", ""), ("cenote", "tensors", "tch")]
    {
        let outside = tempfile::tempdir()?;
        let cargo = |subcommand| {
            let mut command = toolchain.equip(workspace.cargo(subcommand))?;
            command.current_dir(outside.path()).env("CARGO_PROFILE_DEV_DEBUG", "false");
            anyhow::Ok(command)
        };
        cargo("init")?.args(["--quiet", "--vcs", "none", "--name", "outside"]).run()?;
        let source = workspace.root.join(format!("crates/{dependency}/examples/{example}.rs"));
        fs::copy(source, outside.path().join("src/main.rs"))?;
        let git = ["--quiet", "--git", &git_url(workspace), dependency, "--features", features];
        cargo("add")?.args(git).run()?;
        cargo("run")?.run()?;
    }
    Ok(())
}

/// Imports, queries and streams with this `cenote`, in `scratch`.
pub(crate) fn smoke_test(cenote: &Path, scratch: &Path) -> Result<()> {
    let dataset = scratch.join("dataset");
    demo::import_and_query(|| Ok(Command::new(cenote)), &shapes::draw(scratch)?, &dataset)?;
    let transform = ["--transform", "image=random-resized-crop:32,flip"];
    Command::new(cenote).arg("stream").arg(&dataset).args(transform).run()
}

pub(crate) fn git_url(workspace: &Workspace) -> String {
    format!("file://{}", workspace.root.display())
}
