//! `cargo xtask release-check`: the checks that are too slow for every commit.

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::process::{Run, run_steps};
use crate::toolchain::{LIBRARY_PATH, Profile, Toolchain};
use crate::workspace::Workspace;
use crate::{demo, fuzz, packages, shapes, suite};

const FASHION_MNIST_PACKAGE: &str = "dataset-fashion-mnist";
const FASHION_MNIST_FILES: &str = "/usr/share/datasets/fashion-mnist";

#[derive(Clone, ValueEnum)]
pub(crate) enum Step {
    /// Build the CLI and the training example with optimisations
    Build,
    /// Install the CLI with no libtorch, and use it
    Install,
    /// Build and use the CLI, and test cenote-media, without libjpeg-turbo
    PureRust,
    /// Build the API documentation, with warnings as errors
    Docs,
    /// Run the tests that take minutes or gigabytes
    Huge,
    /// Train to 85% held-out accuracy on Fashion-MNIST
    FashionMnist,
    /// Fuzz the parsers of media, datasets and imported formats
    Fuzz,
}

pub(crate) fn run(workspace: &Workspace, steps: &[Step], fuzz_seconds: NonZeroU32) -> Result<()> {
    run_steps(steps, |step| match step {
        Step::Build => Toolchain::prepare(workspace)?.build(Profile::Release).map(drop),
        Step::Install => install(workspace),
        Step::PureRust => pure_rust(workspace),
        Step::Docs => Toolchain::prepare(workspace)?
            .cargo("doc", Profile::Dev)?
            .arg("--no-deps")
            .env("RUSTDOCFLAGS", "-D warnings")
            .run(),
        Step::Huge => suite::prepare_full(workspace)?
            .cargo("test", Profile::Release)?
            // One at a time, since each may fill much of the memory or the disk.
            .args(["--tests", "--no-fail-fast", "--", "--ignored", "--test-threads", "1", "huge"])
            .run(),
        Step::FashionMnist => fashion_mnist(workspace),
        Step::Fuzz => fuzz::run(workspace, fuzz_seconds),
    })
}

fn install(workspace: &Workspace) -> Result<()> {
    let toolchain = Toolchain::prepare(workspace)?;
    ensure!(toolchain.has_turbojpeg(), "the default features need cmake, make and nasm");
    in_scratch(workspace, |scratch| {
        toolchain
            .equip(workspace.cargo("install"))?
            .args(["--path", "crates/cenote-cli", "--locked", "--root"])
            .arg(scratch)
            .env_remove("LIBTORCH")
            .env_remove("LIBTORCH_USE_PYTORCH")
            .env_remove(LIBRARY_PATH)
            .run()?;
        smoke_test(&scratch.join("bin/cenote"), scratch)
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
    in_scratch(workspace, |scratch| smoke_test(&workspace.target.join("debug/cenote"), scratch))
}

fn smoke_test(cenote: &Path, scratch: &Path) -> Result<()> {
    let dataset = scratch.join("dataset");
    demo::import_and_query(|| Ok(Command::new(cenote)), &shapes::draw(scratch)?, &dataset)?;
    let transform = ["--transform", "image=random-resized-crop:32,flip"];
    Command::new(cenote).arg("stream").arg(&dataset).args(transform).run()
}

fn fashion_mnist(workspace: &Workspace) -> Result<()> {
    let images = fashion_mnist_images(workspace)?;
    let toolchain = Toolchain::prepare(workspace)?;
    let programs = toolchain.build(Profile::Release)?;
    in_scratch(workspace, |scratch| {
        let dataset = scratch.join("dataset");
        demo::import_and_query(|| toolchain.command(&programs.cenote), &images, &dataset)?;
        let mut train = toolchain.command(&programs.train)?;
        train.arg(&dataset).args(["--min-accuracy", "0.85"]).run()
    })
}

fn fashion_mnist_images(workspace: &Workspace) -> Result<PathBuf> {
    let script = workspace.root.join("xtask/fashion_mnist.py");
    workspace.cache.ensure("fashion-mnist", &fs::read_to_string(&script)?, |folder| {
        if !Path::new(FASHION_MNIST_FILES).is_dir() {
            packages::system(FASHION_MNIST_PACKAGE)
                .with_context(|| format!("install Debian's {FASHION_MNIST_PACKAGE}"))?;
        }
        Command::new(suite::python(workspace)?)
            .arg(&script)
            .arg(FASHION_MNIST_FILES)
            .arg(folder)
            .run()
    })
}

/// Runs `check` in a new folder, which is kept only if the check fails.
fn in_scratch(workspace: &Workspace, check: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let scratch = workspace.fresh_folder("release-check")?;
    check(&scratch)?;
    Ok(fs::remove_dir_all(scratch)?)
}
