//! `cargo xtask demo`: from a folder of images to a trained network.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::Run;
use crate::shapes;
use crate::toolchain::{Profile, Toolchain};
use crate::workspace::Workspace;

const QUERIES: [&str; 2] = [
    "SELECT CLASS_NAME(label) AS name, COUNT(*) AS images GROUP BY name ORDER BY name",
    "SELECT path, label, SHAPE(image), SHAPE(image[10:20, 5:15, :]) LIMIT 3",
];

pub(crate) fn run(
    workspace: &Workspace,
    folder: Option<&Path>,
    profile: Profile,
    train_args: &[OsString],
) -> Result<()> {
    if let Some(folder) = folder {
        fs::read_dir(folder).with_context(|| format!("cannot read the folder {folder:?}"))?;
    }
    let toolchain = Toolchain::prepare(workspace)?;
    let programs = toolchain.build(profile)?;

    let scratch = workspace.fresh_folder("demo")?;
    let images = match folder {
        Some(folder) => std::path::absolute(folder)?,
        None => shapes::draw(&scratch)?,
    };
    let dataset = scratch.join("dataset");
    import_and_query(|| toolchain.command(&programs.cenote), &images, &dataset)?;
    toolchain.command(&programs.train)?.arg(&dataset).args(train_args).run()?;

    eprintln!("\nThe dataset is {}", dataset.display());
    eprintln!("For more to do with it, run {} --help", programs.cenote.display());
    Ok(())
}

/// The part of the demo before training. `cenote` gives a command that starts the CLI.
pub(crate) fn import_and_query(
    cenote: impl Fn() -> Result<Command>,
    images: &Path,
    dataset: &Path,
) -> Result<()> {
    cenote()?.arg("import").arg(images).arg(dataset).run()?;
    cenote()?.arg("info").arg(dataset).run()?;
    QUERIES.iter().try_for_each(|tql| cenote()?.arg("query").arg(dataset).arg(tql).run())
}
