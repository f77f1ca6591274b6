//! Installing from the system's packages, conda-forge, PyPI and npm.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::cache::Cache;
use crate::process::{Run, on_path};

/// Installs one of the system's packages, unless that would ask for a password.
pub(crate) fn system(package: &str) -> Result<()> {
    if on_path("apt-get") {
        let apt = |args: &[&str]| {
            as_root("env")?
                .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-q"])
                .args(args)
                .run()
        };
        apt(&["update"])?;
        apt(&["install", "-y", "--no-install-recommends", package])
    } else if on_path("dnf") {
        as_root("dnf")?.args(["install", "-y", package]).run()
    } else if on_path("brew") {
        Command::new("brew").args(["install", package]).run()
    } else {
        bail!("there is no apt-get, dnf or brew")
    }
}

fn as_root(program: &str) -> Result<Command> {
    if Command::new("id").arg("-u").read()?.trim() == "0" {
        return Ok(Command::new(program));
    }
    ensure!(
        Command::new("sudo").args(["-n", "true"]).succeeds(),
        "the system's packages need a password"
    );
    let mut command = Command::new("sudo");
    command.args(["-n", program]);
    Ok(command)
}

/// Installs a conda-forge package as `name`, and returns the folder of its programs.
pub(crate) fn conda(cache: &Cache, name: &str, spec: &str) -> Result<PathBuf> {
    let prefix = cache.ensure(name, spec, |folder| {
        ensure!(on_path("micromamba"), "there is no micromamba");
        Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"])
            .arg("--prefix")
            .arg(folder)
            .arg(spec)
            .run()
    })?;
    Ok(prefix.join("bin"))
}

/// Unpacks wheels as `name`, without their dependencies, for the native files in them.
pub(crate) fn wheels(cache: &Cache, name: &str, pins: &[&str]) -> Result<PathBuf> {
    cache.ensure(name, &pins.join("\n"), |folder| {
        python_module("pip", "python3-pip")?
            .args(["-m", "pip", "install", "--no-deps", "--no-compile", "--only-binary", ":all:"])
            // Python never imports these, so the version of the user's Python must not matter.
            .args(["--python-version", "3.11", "--target"])
            .arg(folder)
            .args(pins)
            .run()
    })
}

/// Makes a virtual environment from a requirements file, and returns the folder of its programs.
pub(crate) fn venv(cache: &Cache, name: &str, requirements: &Path) -> Result<PathBuf> {
    let pins = fs::read_to_string(requirements)
        .with_context(|| format!("cannot read {}", requirements.display()))?;
    let prefix = cache.ensure(name, &pins, |folder| {
        python_module("ensurepip", "python3-venv")?.args(["-m", "venv"]).arg(folder).run()?;
        Command::new(folder.join("bin/python"))
            .args(["-m", "pip", "install", "--quiet", "--no-compile", "--requirement"])
            .arg(requirements)
            .run()
    })?;
    Ok(prefix.join("bin"))
}

/// `python3`, once it has a module that distributions ship as a separate package.
fn python_module(module: &str, package: &str) -> Result<Command> {
    ensure!(on_path("python3"), "there is no python3 on PATH");
    if !Command::new("python3").args(["-c", &format!("import {module}")]).succeeds() {
        system(package).with_context(|| format!("python3 has no {module}; install {package}"))?;
    }
    Ok(Command::new("python3"))
}

/// Installs an npm package as `name`, and returns the folder of its programs.
pub(crate) fn npm(cache: &Cache, name: &str, spec: &str) -> Result<PathBuf> {
    let prefix = cache.ensure(name, spec, |folder| {
        ensure!(on_path("npm"), "there is no npm; install Node.js");
        fs::create_dir(folder)?;
        Command::new("npm")
            .args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel", "error"])
            .arg("--prefix")
            .arg(folder)
            .arg(spec)
            .run()
    })?;
    Ok(prefix.join("node_modules/.bin"))
}
