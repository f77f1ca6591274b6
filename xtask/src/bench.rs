//! `cargo xtask bench`: the criterion benchmarks, or every workload beside its peers.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::packages;
use crate::process::{Run, on_path};
use crate::toolchain::Toolchain;
use crate::workspace::Workspace;

const SCRIPTS: &str = "benches/peers";
/// What the peers and the scripts need: to build FFCV, to load SPDL, and to run offline.
const DEBIAN_PACKAGES: [&str; 6] =
    ["libopencv-dev", "libturbojpeg0-dev", "pkg-config", "libavdevice59", "iproute2", "time"];

pub(crate) fn criterion(workspace: &Workspace, args: &[OsString]) -> Result<()> {
    Toolchain::prepare(workspace)?
        .equip(workspace.cargo("bench"))?
        .args(["--package", "cenote-benches", "--bench", "*", "--"])
        .args(args)
        .run()
}

/// Runs the plans, or all of them if none is named, and rewrites their parts of the manual.
pub(crate) fn beside_peers(workspace: &Workspace, plans: &[String]) -> Result<()> {
    let scripts = workspace.root.join(SCRIPTS);
    let known = plans_in(&scripts)?;
    if let Some(unknown) = plans.iter().find(|plan| !known.contains(plan)) {
        anyhow::bail!("there is no plan {unknown:?}; the plans are {}", known.join(", "));
    }
    let toolchain = Toolchain::prepare(workspace)?;
    let peers = workspace.cache.ensure("peers", &read(&scripts, &["setup.sh"])?, |folder| {
        ensure!(on_path("micromamba"), "there is no micromamba");
        for package in DEBIAN_PACKAGES {
            if !Command::new("dpkg").args(["--status", package]).succeeds() {
                packages::system(package).with_context(|| format!("install Debian's {package}"))?;
            }
        }
        Command::new(scripts.join("setup.sh")).arg(folder).run()
    })?;
    toolchain
        .equip(workspace.cargo("build"))?
        .args(["--release", "-p", "cenote-cli", "-p", "cenote-python", "-p", "cenote-benches"])
        .args(["--features", "cenote-benches/tql,cenote-benches/viewer"])
        .run()?;

    let built = workspace.target.join("release");
    let modules = python_package(workspace, &built)?;
    let script = |name: &str, data: &Path| {
        let mut command = Command::new(peers.join("main/bin/python"));
        command.arg(scripts.join(name)).env("BENCH_ENVS", &peers).env("BENCH_DATA", data);
        command.env("CENOTE", built.join("cenote")).env("PYTHONPATH", &modules);
        command.env("CENOTE_BENCH", built.join("cenote-bench"));
        command
    };
    let makers = read(&scripts, &["generate.py", "table.py", "convert.py"])?;
    let data = workspace.cache.ensure("bench-data", &makers, |folder| {
        script("generate.py", folder).run()?;
        script("table.py", folder).run()?;
        script("compare.py", folder).arg("convert").run()
    })?;
    let chosen = if plans.is_empty() { &known } else { plans };
    let fails = |plan: &&String| {
        let outcome = script("compare.py", &data).args([plan, "--publish"]).run();
        outcome.inspect_err(|error| eprintln!("error: {error:#}")).is_err()
    };
    let failed: Vec<_> = chosen.iter().filter(fails).cloned().collect();
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}

/// Puts the Python package together with its built library, and gives the folder that holds it.
fn python_package(workspace: &Workspace, built: &Path) -> Result<PathBuf> {
    let source = workspace.root.join(crate::python::PACKAGE).join("python");
    Command::new("cp").arg("-r").arg(source).arg(built).run()?;
    let folder = built.join("python");
    fs::copy(built.join("lib_cenote.so"), folder.join("cenote/_cenote.abi3.so"))?;
    Ok(folder)
}

/// The plans that time something.
fn plans_in(scripts: &Path) -> Result<Vec<String>> {
    let mut plans = Vec::new();
    for entry in fs::read_dir(scripts.join("plans"))? {
        let name = entry?.file_name();
        plans.extend(name.to_str().and_then(|name| name.strip_suffix(".plan")).map(str::to_owned));
    }
    plans.retain(|plan| plan != "convert");
    plans.sort();
    Ok(plans)
}

fn read(folder: &Path, names: &[&str]) -> Result<String> {
    names.iter().map(|name| Ok(fs::read_to_string(folder.join(name))?)).collect()
}
