//! `cenote merge` and `cenote revert`.

use cenote::{Conflict, Error, MergeOutcome, Result, Side};
use clap::{Args, ValueEnum};

use crate::{
    brief,
    place::Writing,
    table::Table,
    terminal::{Out, committed, count, say},
};

#[derive(Args)]
pub(crate) struct Merge {
    #[command(flatten)]
    target: Writing,
    /// The version to merge in
    #[arg(value_name = "REF")]
    source: String,
    #[command(flatten)]
    policy: Policy,
}

#[derive(Args)]
pub(crate) struct Revert {
    #[command(flatten)]
    target: Writing,
    /// The commit to undo; those after it stay
    #[arg(value_name = "REF", required_unless_present = "to")]
    commit: Option<String>,
    /// Go back to exactly this version, undoing all commits after it
    #[arg(long, value_name = "REF", conflicts_with_all = ["commit", "on_conflict", "dry_run"])]
    to: Option<String>,
    #[command(flatten)]
    policy: Policy,
}

#[derive(Args)]
struct Policy {
    /// Where both sides changed one thing: fail, or let the branch (ours) or REF (theirs) win
    #[arg(long, value_enum, default_value_t)]
    on_conflict: OnConflict,
    /// List the conflicts, and commit nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum OnConflict {
    #[default]
    Fail,
    Ours,
    Theirs,
}

impl Merge {
    pub(crate) async fn run(self) -> Result<()> {
        let merge = self.target.open().await?.merge(&self.source).await?;
        self.policy.carry_out(merge, &self.target, &format!("Merged {}", self.source)).await
    }
}

impl Revert {
    pub(crate) async fn run(self) -> Result<()> {
        let dataset = self.target.open().await?;
        if let Some(version) = &self.to {
            let commit = dataset.restore(version, self.target.message.as_deref()).await?;
            return say(format_args!("Restored {version}: {}", committed(Some(&commit))));
        }
        let commit = self.commit.unwrap_or_default();
        self.policy
            .carry_out(dataset.revert(&commit).await?, &self.target, &format!("Reverted {commit}"))
            .await
    }
}

impl Policy {
    async fn carry_out(
        &self,
        mut merge: cenote::Merge,
        target: &Writing,
        done: &str,
    ) -> Result<()> {
        list(merge.conflicts()).await?;
        let conflicts = count(merge.conflicts().len() as u64, "conflict");
        match self.on_conflict {
            OnConflict::Ours => merge.resolve_all(Side::Ours),
            OnConflict::Theirs => merge.resolve_all(Side::Theirs),
            OnConflict::Fail if merge.conflicts().is_empty() => {}
            OnConflict::Fail => {
                return Err(Error::conflict(format!(
                    "{conflicts}, so nothing was committed; make the sides agree, or choose one with \
                     --on-conflict ours or --on-conflict theirs"
                )));
            }
        }
        let branch = &target.branch;
        let up_to_date = format!("Nothing to do: {branch} is up to date");
        if self.dry_run {
            return say(match (merge.is_up_to_date(), merge.is_fast_forward()) {
                (true, _) => up_to_date,
                (_, true) => format!("Would fast-forward {branch}"),
                _ => format!("Would commit to {branch}, with {conflicts}"),
            });
        }
        say(match merge.commit(target.message.as_deref()).await? {
            MergeOutcome::Merged(commit) => {
                format!("{done} on {branch}, with {conflicts}: {}", committed(Some(&commit)))
            }
            MergeOutcome::FastForward(commit) => {
                format!("Fast-forwarded {branch} to {}", commit.id.short())
            }
            _ => up_to_date,
        })
    }
}

async fn list(conflicts: &[Conflict]) -> Result<()> {
    let (in_rows, in_schema): (Vec<_>, Vec<_>) =
        conflicts.iter().partition(|conflict| conflict.row().is_some());
    in_schema.iter().try_for_each(|conflict| say(format_args!("conflict: {conflict}")))?;
    if in_rows.is_empty() {
        return Ok(());
    }
    let mut table = Table::new(["_id", "column", "base", "ours", "theirs"]);
    table.align_right(0);
    for conflict in in_rows {
        if Out::is_closed() {
            break;
        }
        let mut row = vec![conflict.row().map(|id| id.to_string()).unwrap_or_default()];
        if let Some((column, cells)) = conflict.column().zip(conflict.cells().await?) {
            row.push(column.name().to_owned());
            row.extend(brief::cells(column, &cells).await?.iter().map(brief::text));
        } else {
            let state =
                |side| if conflict.deleted_by() == Some(side) { "(deleted)" } else { "(changed)" };
            row.extend(["(row)", "", state(Side::Ours), state(Side::Theirs)].map(str::to_owned));
        }
        table.add(row)?;
    }
    table.finish()
}
