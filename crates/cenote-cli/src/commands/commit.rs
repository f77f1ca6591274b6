//! `cenote commit`.

use std::{fs, path::PathBuf};

use cenote::{Result, Staged};
use clap::Args;

use crate::{
    place::Writing,
    terminal::{committed, count, say},
};

#[derive(Args)]
pub(crate) struct Commit {
    #[command(flatten)]
    target: Writing,
    /// What `import --stage` wrote, in the order that the rows are to have
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Commit {
    pub(crate) async fn run(self) -> Result<()> {
        let message =
            self.target.message.clone().unwrap_or_else(|| {
                format!("Add {}", count(self.files.len() as u64, "staged part"))
            });
        let mut tx = self.target.open_or_new().await?.transaction(message).await?;
        for file in &self.files {
            let added = async { tx.add_staged(Staged::from_bytes(&fs::read(file)?)?).await };
            added.await.map_err(|error| error.within(file.display()))?;
        }
        let done = tx.commit().await?;
        say(format_args!(
            "Added {}: {}",
            count(done.rows.end - done.rows.start, "row"),
            committed(done.commit.as_ref())
        ))
    }
}
