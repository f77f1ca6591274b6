//! Builds the wheel, and installs it as users do.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::python::PACKAGE;
use crate::toolchain::{LIBRARY_PATH, Toolchain};
use crate::workspace::{Workspace, builder};
use crate::{install, suite};

/// The wheel is of the working tree, and stays in the target folder. The git URL gives `HEAD`.
pub(crate) fn run(workspace: &Workspace, scratch: &Path) -> Result<()> {
    let (toolchain, python) = (Toolchain::prepare(workspace)?, suite::python(workspace)?);
    let command = |program: &Path| {
        let mut command = toolchain.equip(builder(program))?;
        command.env("CARGO_TARGET_DIR", &workspace.target);
        for name in ["LIBTORCH", "LIBTORCH_USE_PYTORCH", LIBRARY_PATH, "PYTHONPATH"] {
            command.env_remove(name);
        }
        anyhow::Ok(command)
    };
    command(&python)?
        .args(["-m", "maturin", "build", "--release", "--out"])
        .arg(scratch)
        .current_dir(workspace.root.join(PACKAGE))
        .run()?;
    let built = fs::read_dir(scratch)?.next().context("maturin wrote no wheel")??;
    let wheel = workspace.target.join(built.file_name());
    fs::rename(built.path(), &wheel)?;

    let url = format!("git+{}#subdirectory={PACKAGE}", install::git_url(workspace));
    for requirement in [wheel.as_os_str(), OsStr::new(&url)] {
        let outside = tempfile::tempdir()?;
        Command::new(&python).args(["-m", "venv"]).arg(outside.path()).run()?;
        let in_venv = || command(&outside.path().join("bin/python"));
        in_venv()?.args(["-m", "pip", "install", "--quiet"]).arg(requirement).run()?;
        let check = workspace.root.join(PACKAGE).join("tests/check_install.py");
        in_venv()?.arg("-I").arg(check).current_dir(outside.path()).run()?;
        install::smoke_test(&outside.path().join("bin/cenote"), outside.path())?;
    }
    workspace.clean_release()?;
    eprintln!("The wheel is {}", wheel.display());
    Ok(())
}
