//! `cargo xtask test`.

use std::ffi::OsString;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::process::{Run, setting};
use crate::toolchain::{Profile, Toolchain};
use crate::workspace::Workspace;
use crate::{packages, python, web};

/// Selects the tests that only the release check runs: those whose names begin so.
pub(crate) const HUGE: &str = "::huge_";
const MINIO: &str = "minio-server=2025.01.20.14.49.07";
const AZURITE: &str = "azurite@3.35.0";

pub(crate) fn run(workspace: &Workspace, full: bool, test_args: &[OsString]) -> Result<()> {
    let mut toolchain =
        if full { prepare_full(workspace)? } else { Toolchain::prepare(workspace)? };
    let test = |targets: &str, selection: &[&str]| {
        let mut command = toolchain.cargo("test", Profile::Dev)?;
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.args([targets, "--no-fail-fast", "--"]).args(selection).args(test_args).run()
    };
    let tests = test("--tests", if full { &["--include-ignored", "--skip", HUGE] } else { &[] });
    // Apart, because `--include-ignored` would also compile the examples marked `ignore`.
    let examples = test("--doc", &[]);
    // The arguments are for Rust's test binaries, and mean nothing to pytest or Node.
    let is_all = full && test_args.is_empty();
    let pytest = if is_all { python::test(workspace, &toolchain, &[]) } else { Ok(()) };
    let browser = if is_all { web::test(workspace, &mut toolchain) } else { Ok(()) };
    tests.and(examples).and(pytest).and(browser)
}

/// The toolchain, with everything that the ignored tests need.
pub(crate) fn prepare_full(workspace: &Workspace) -> Result<Toolchain<'_>> {
    let data = setting("CENOTE_TEST_DATA").map(PathBuf::from).context(
        "these tests read real files: set CENOTE_TEST_DATA to their folder (see docs/development.md)",
    )?;
    ensure!(data.is_dir(), "CENOTE_TEST_DATA is {data:?}, which is not a folder");

    let mut toolchain = Toolchain::prepare(workspace)?;
    toolchain.set("CENOTE_TEST_DATA", path::absolute(data)?);
    toolchain.set("AWS_EC2_METADATA_DISABLED", "true");
    toolchain.require("ffmpeg")?;
    toolchain.require("tmux")?;
    let cache = &workspace.cache;
    provide(&mut toolchain, "CENOTE_TEST_PYTHON", || python(workspace))?;
    provide(&mut toolchain, "CENOTE_TEST_MINIO", || minio(workspace))?;
    provide(&mut toolchain, "CENOTE_TEST_AZURITE", || {
        Ok(packages::npm(cache, "azurite", AZURITE)?.join("azurite-blob"))
    })?;
    Ok(toolchain)
}

/// MinIO's server.
pub(crate) fn minio(workspace: &Workspace) -> Result<PathBuf> {
    Ok(packages::conda(&workspace.cache, "minio", MINIO)?.join("minio"))
}

/// A Python with the packages that tests compare Cenote with.
pub(crate) fn python(workspace: &Workspace) -> Result<PathBuf> {
    let requirements = workspace.root.join("integration-tests/requirements.txt");
    Ok(packages::venv(&workspace.cache, "python", &requirements)?.join("python"))
}

/// Points `variable` at a program, installing one unless the user has named their own.
fn provide(
    toolchain: &mut Toolchain,
    variable: &'static str,
    install: impl FnOnce() -> Result<PathBuf>,
) -> Result<()> {
    let program = match setting(variable) {
        // Tests run in their own crate's folder. A bare name is left for PATH to resolve.
        Some(given) if Path::new(&given).components().count() > 1 => path::absolute(given)?,
        Some(given) => given.into(),
        None => install().with_context(|| format!("{variable} is not set"))?,
    };
    toolchain.set(variable, program);
    Ok(())
}
