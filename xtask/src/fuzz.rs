//! `cargo xtask release-check fuzz`.

use std::fs;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::Run;
use crate::suite;
use crate::toolchain::Toolchain;
use crate::workspace::Workspace;

/// The package of fuzz targets, which is no member of the workspace.
pub(crate) const PACKAGE: &str = "integration-tests/fuzz";
const CARGO_FUZZ: &str = "cargo-fuzz@0.13.2";

pub(crate) fn run(workspace: &Workspace, seconds: NonZeroU32) -> Result<()> {
    let mut toolchain = Toolchain::prepare(workspace)?;
    ensure!(toolchain.has_turbojpeg(), "the fuzz targets need cmake, make and nasm");
    toolchain.require("ffmpeg")?;
    let cargo_fuzz = install(workspace)?;
    let (package, outputs) = (workspace.root.join(PACKAGE), workspace.target.join("fuzz"));
    let corpus = outputs.join("corpus");
    let mut python = toolchain.command(&suite::python(workspace)?)?;
    python.arg("-B").arg(package.join("seeds.py")).arg(&corpus).run()?;

    // So that the versions that are fuzzed are those that are shipped.
    fs::copy(workspace.root.join("Cargo.lock"), package.join("Cargo.lock"))?;
    let fuzz = |subcommand: &str| -> Result<Command> {
        let mut command = toolchain.command(&cargo_fuzz)?;
        command.current_dir(&workspace.root).env("CARGO_TARGET_DIR", &outputs);
        // Sanitizers need a nightly compiler.
        command.args([subcommand, "--fuzz-dir", PACKAGE, "--dev", "--sanitizer", "none"]);
        Ok(command)
    };
    fuzz("build")?.run()?;

    let mut failed = Vec::new();
    for (binary, targets) in folders(&corpus)? {
        for (target, inputs) in folders(&targets)? {
            let mut command = fuzz("run")?;
            command.arg(&binary).arg(inputs).arg("--");
            command.arg(format!("-max_total_time={seconds}"));
            command.arg(format!("-dict={PACKAGE}/words.dict"));
            if binary != "media" {
                // Threads and random names make counts of visits differ from run to run. Taking
                // those for discoveries makes these targets four to eight times as slow.
                command.args(["-use_counters=0", "-entropic=0", "-reduce_inputs=0"]);
            }
            command.args(["-timeout=10", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]);
            if command.run().is_err() {
                failed.push(format!("{binary}/{target}"));
            }
        }
    }
    ensure!(failed.is_empty(), "faults in {}: see {PACKAGE}/artifacts", failed.join(", "));
    Ok(())
}

fn install(workspace: &Workspace) -> Result<PathBuf> {
    let folder = workspace.cache.ensure("cargo-fuzz", CARGO_FUZZ, |folder| {
        workspace
            .cargo("install")
            .args([CARGO_FUZZ, "--locked", "--debug", "--root"])
            .arg(folder)
            .env_remove("CARGO_TARGET_DIR")
            .run()
    })?;
    Ok(folder.join("bin/cargo-fuzz"))
}

/// The name and path of each folder in `parent`, in order.
fn folders(parent: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(parent)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            found.push((entry.file_name().to_string_lossy().into_owned(), entry.path()));
        }
    }
    found.sort();
    Ok(found)
}
