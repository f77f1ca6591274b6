//! `cenote lineage`.

use cenote::{Result, Source};
use chrono::SecondsFormat;
use clap::Args;
use serde_json::json;

use crate::{
    place::Reading,
    terminal::{count, print, say},
};

#[derive(Args)]
pub(crate) struct Lineage {
    #[command(flatten)]
    source: Reading,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Lineage {
    pub(crate) async fn run(self) -> Result<()> {
        let lineage = self.source.open().await?.lineage().await?;
        if self.json {
            return print(json!(lineage));
        }
        if lineage.derivations.is_empty() {
            return say("No commit of this version records a source.");
        }
        for step in &lineage.derivations {
            let time = step.time.to_rfc3339_opts(SecondsFormat::Secs, true);
            say(format_args!("{} at {}, {time}", step.dataset, step.commit.short()))?;
            for source in &step.sources {
                say(format_args!("  {} from {}", step.operation, described(source)))?;
            }
            if let Some(query) = &step.query {
                query.lines().try_for_each(|line| say(format_args!("    {line}")))?;
            }
            if step.seed != 0 {
                say(format_args!("    with seed {}", step.seed))?;
            }
        }
        match lineage.omitted {
            0 => Ok(()),
            omitted => say(format_args!("(and {} before)", count(omitted, "step"))),
        }
    }
}

fn described(source: &Source) -> String {
    let commit = source.commit.map(|commit| format!(" at {}", commit.short()));
    let format = source.format.as_ref().map(|format| format!(" ({format})"));
    [Some(source.location.clone()), commit, format].into_iter().flatten().collect()
}
