//! `cargo xtask release-check`: the checks that are too slow for every commit.

use std::fs;
use std::num::NonZeroU32;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::process::{Run, run_steps};
use crate::toolchain::{Profile, Toolchain};
use crate::workspace::Workspace;
use crate::{fashion, fuzz, install, packages, suite, wheel};

const CARGO_DENY: &str = "cargo-deny=0.19.0";

#[derive(Clone, ValueEnum)]
pub(crate) enum Step {
    /// Build the CLI and the training example with optimisations
    Build,
    /// Install the CLI from a git URL with no libtorch, and use it
    Install,
    /// Make the release archive, unpack it and use it
    Archive,
    /// Build and run separate projects that depend on cenote-format, and on cenote with tch
    Projects,
    /// Check the dependencies' licences against deny.toml
    Licences,
    /// Build and use the CLI, and test cenote-media, without libjpeg-turbo
    PureRust,
    /// Build the API documentation, with warnings as errors
    Docs,
    /// Run the tests that take minutes or gigabytes
    Huge,
    /// Train on class-sorted Fashion-MNIST from MinIO: to 85%, with blocks within a point of full
    FashionMnist,
    /// Fuzz the parsers of media, datasets and imported formats
    Fuzz,
    /// Build the Python wheel; install it, and the package's folder, in new environments
    Wheel,
}

pub(crate) fn run(workspace: &Workspace, steps: &[Step], fuzz_seconds: NonZeroU32) -> Result<()> {
    run_steps(steps, |step| match step {
        Step::Build => Toolchain::prepare(workspace)?.build(Profile::Release).map(drop),
        Step::Install => install::from_git(workspace),
        Step::Archive => install::from_archive(workspace),
        Step::Projects => install::as_dependency(workspace),
        Step::Licences => Command::new(
            packages::conda(&workspace.cache, "cargo-deny", CARGO_DENY)?.join("cargo-deny"),
        )
        .args(["--workspace", "--all-features", "check", "licenses"])
        .current_dir(&workspace.root)
        .run(),
        Step::Wheel => in_scratch(workspace, |scratch| wheel::run(workspace, scratch)),
        Step::PureRust => pure_rust(workspace),
        Step::Docs => Toolchain::prepare(workspace)?
            .cargo("doc", Profile::Dev)?
            .arg("--no-deps")
            .env("RUSTDOCFLAGS", "-D warnings")
            .run(),
        Step::Huge => suite::prepare_full(workspace)?
            .cargo("test", Profile::Release)?
            // Unit tests would build every crate a second time.
            .args(["--test", "*", "--no-fail-fast"])
            // One at a time, since each may fill much of the memory or the disk.
            .args(["--", "--ignored", "--test-threads", "1", suite::HUGE])
            .run(),
        Step::FashionMnist => in_scratch(workspace, |scratch| fashion::run(workspace, scratch)),
        Step::Fuzz => fuzz::run(workspace, fuzz_seconds),
    })
}

fn pure_rust(workspace: &Workspace) -> Result<()> {
    let cargo = |subcommand, package| {
        let mut command = workspace.cargo(subcommand);
        command.args(["--package", package, "--no-default-features"]);
        command
    };
    let tree = cargo("tree", "cenote-cli").args(["--edges", "no-dev"]).read()?;
    ensure!(!tree.contains("turbojpeg-sys"), "--no-default-features still builds libjpeg-turbo");
    cargo("test", "cenote-media").run()?;
    cargo("build", "cenote-cli").run()?;
    in_scratch(workspace, |scratch| {
        install::smoke_test(&workspace.target.join("debug/cenote"), scratch)
    })
}

/// Runs `check` in a new folder, which is kept only if the check fails.
fn in_scratch(workspace: &Workspace, check: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let scratch = workspace.fresh_folder("release-check")?;
    check(&scratch)?;
    Ok(fs::remove_dir_all(scratch)?)
}
