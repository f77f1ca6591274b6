//! The model's operations, on a real dataset.

use cenote_format::{IdSet, Result, RowId, Value, layout::ViewRecord};
use cenote_version::{CommitId, Dataset, GcOptions, IfTaken, Resolution, Side, Transaction};

use super::{
    table::{Choice, Row, Table, side_for},
    world::{Operation, World},
};
use crate::pets::no_grace;

pub(crate) async fn check_diff(dataset: &Dataset, world: &World, from: CommitId, to: CommitId) {
    let diff = dataset.diff(&from.short(), &to.short()).await.unwrap();
    let (from, to) = (world.table(from), world.table(to));
    let only = |a: &Table, b: &Table| -> IdSet {
        a.rows.keys().filter(|id| !b.rows.contains_key(id)).map(|id| RowId(*id)).collect()
    };
    let updated = to.rows.iter().filter(|(id, new)| {
        let differs = |old: &Row| to.columns().any(|(at, _)| old[at].value != new[at].value);
        from.rows.get(id).is_some_and(differs)
    });
    let expected = (only(to, from), only(from, to), updated.map(|(id, _)| RowId(*id)).collect());
    assert_eq!((diff.added(), diff.deleted(), diff.updated()), expected);
}

fn view_of(commits: &[CommitId]) -> ViewRecord {
    ViewRecord {
        query: "SELECT *".into(),
        commit: commits[0],
        seed: 0,
        rules: 0,
        corrections: 0,
        slot: 0,
        time: 0,
        rows: 0,
        digest: 0,
        pins: Default::default(),
        copy: None,
        keeps: commits.iter().copied().collect(),
    }
}

pub(crate) async fn perform(
    dataset: &Dataset,
    operation: &Operation,
    tx: Option<Transaction>,
) -> Result<()> {
    match operation {
        Operation::Commit { .. } => tx.unwrap().commit().await.map(drop),
        Operation::Merge { branch, source, undo, choice } => {
            let (dataset, source) = (dataset.at(branch).await?, source.short());
            let mut merge =
                if *undo { dataset.revert(&source).await? } else { dataset.merge(&source).await? };
            match choice {
                Choice::None => {}
                Choice::All(side) => merge.resolve_all(*side),
                Choice::Each => {
                    for conflict in merge.conflicts().to_vec() {
                        let row = conflict.row().map(|row| row.0);
                        let nulled =
                            conflict.column().is_some() && row.is_some_and(|row| row % 3 == 0);
                        let resolution = match side_for(row) {
                            _ if nulled => Resolution::Value(Value::Null),
                            Side::Ours => Resolution::Ours,
                            Side::Theirs => Resolution::Theirs,
                        };
                        merge.resolve(&conflict, resolution)?;
                    }
                }
            }
            merge.commit(None).await.map(drop)
        }
        Operation::Restore { branch, target } => {
            dataset.at(branch).await?.restore(&target.short(), None).await.map(drop)
        }
        Operation::Compact { branch } => dataset.at(branch).await?.compact(None).await.map(drop),
        Operation::Name { name, commit, tag } => match dataset.at(&commit.short()).await? {
            at if *tag => at.create_tag(name).await,
            at => at.create_branch(name).await.map(drop),
        },
        Operation::Unname { name, tag: true } => dataset.delete_tag(name).await.map(drop),
        Operation::Unname { name, .. } => dataset.delete_branch(name).await.map(drop),
        Operation::SaveView { name, commits, replace } => {
            let if_taken = if *replace { IfTaken::Replace } else { IfTaken::Refuse };
            dataset.save_view(name, view_of(commits), if_taken).await.map(drop)
        }
        Operation::CopyView { name, commit } => {
            let (rows, view) = (dataset.at(&commit.short()).await?.snapshot(), view_of(&[*commit]));
            dataset
                .save_copied_view(name, view, IfTaken::Replace, std::sync::Arc::new(rows))
                .await
                .map(drop)
        }
        Operation::DropView { name } => dataset.delete_view(name).await.map(drop),
        Operation::Collect { grace, expire } => {
            let options = if *grace { GcOptions::default() } else { no_grace() };
            dataset
                .gc(if *expire { options.expire_before(chrono::Utc::now()) } else { options })
                .await
                .map(drop)
        }
    }
}
