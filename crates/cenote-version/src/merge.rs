//! Merges, reverts and restores.

use cenote_dataset::{
    Snapshot,
    engine::{Admitted, Writer},
};
use cenote_format::{
    Error, Result, Value,
    layout::{CommitId, Entry, Patch},
};

use crate::{
    Commit, Conflict, Dataset, Resolution, Side,
    commit::Version,
    conflict::{Choices, Subject, refusal},
    protocol::Attempts,
    reconcile::{Purpose, Sides},
};

/// A merge or a revert that has been worked out and not committed: a dry run.
///
/// Settle its [`conflicts`](Merge::conflicts), if it has any, then [`commit`](Merge::commit) it.
#[derive(Debug)]
pub struct Merge {
    dataset: Dataset,
    source: CommitId,
    undo: bool,
    message: String,
    up_to_date: bool,
    fast_forward: bool,
    conflicts: Vec<Conflict>,
    choices: Choices,
    values: Vec<(Conflict, Value)>,
}

/// What a merge or a revert did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MergeOutcome {
    /// Nothing: the branch already had it all.
    UpToDate,
    /// The branch had no commits of its own, and moved on to this one.
    FastForward(Commit),
    /// It made this commit.
    Merged(Commit),
}

enum Route {
    UpToDate,
    FastForward(Version),
    ThreeWay(Sides),
}

impl Dataset {
    /// Works out the merge of a commit into the newest head of this handle's branch: three-way, by
    /// row id and cell.
    pub async fn merge(&self, reference: &str) -> Result<Merge> {
        let branch = self.writable()?;
        let message = |_: &Commit| format!("Merge {reference} into {branch}");
        self.log.despite_gc(|| self.plan(reference, false, message)).await
    }

    /// Works out a commit that undoes one earlier commit and keeps those after it, as git's revert
    /// does. A merge is undone towards its first parent.
    pub async fn revert(&self, reference: &str) -> Result<Merge> {
        let message = |commit: &Commit| {
            let summary = commit.message.lines().next().unwrap_or_default();
            format!("Revert {:?} ({summary})", commit.id)
        };
        self.log.despite_gc(|| self.plan(reference, true, message)).await
    }

    async fn plan(
        &self,
        reference: &str,
        undo: bool,
        message: impl FnOnce(&Commit) -> String,
    ) -> Result<Merge> {
        let (branch, state) = (self.writable()?, self.log.state().await?);
        let source = self.resolve(&state, reference).await?.existing()?;
        let mut merge = Merge {
            dataset: self.clone(),
            source: source.id,
            undo,
            message: message(&source),
            up_to_date: false,
            fast_forward: false,
            conflicts: Vec::new(),
            choices: Choices::default(),
            values: Vec::new(),
        };
        match merge.route(&state, &self.log.head(&state, branch).await?).await? {
            Route::UpToDate => merge.up_to_date = true,
            Route::FastForward(_) => merge.fast_forward = true,
            Route::ThreeWay(sides) => {
                merge.conflicts = sides.reconcile(Purpose::Merge, &merge.choices).await?.conflicts
            }
        }
        Ok(merge)
    }

    /// Makes a commit with exactly the rows and the schema of an earlier one. History keeps all
    /// that came between. It conflicts if the branch has moved since this handle last did.
    pub async fn restore(&self, reference: &str, message: Option<&str>) -> Result<Commit> {
        let seen = self.commit_id()?;
        self.log.despite_gc(|| self.restore_over(seen, reference, message)).await
    }

    async fn restore_over(
        &self,
        seen: CommitId,
        reference: &str,
        message: Option<&str>,
    ) -> Result<Commit> {
        let branch = self.writable()?;
        let target = self.resolve(&*self.log.state().await?, reference).await?.existing()?.id;
        let message = message.map_or_else(|| format!("Restore {target:?}"), str::to_owned);
        let mut attempts = Attempts::new(&self.log);
        loop {
            let draft = attempts.draft().await?;
            let head = self.log.head(&draft, branch).await?;
            if head.id() != Some(seen) {
                self.advance(draft.slot - 1, head);
                return Err(Error::conflict(format!(
                    "{branch} has new commits, which restoring would undo unseen"
                )));
            }
            let snapshot = self.log.live_version(&draft, target).await?.snapshot;
            if let Some(version) =
                attempts.offer_commit(draft, branch, &head, None, &snapshot, &message).await?
            {
                return self.landed(version);
            }
        }
    }
}

impl Merge {
    /// What both sides changed, each in its own way. Settling one does not take it off this list.
    pub fn conflicts(&self) -> &[Conflict] {
        &self.conflicts
    }

    /// Whether the branch already has the commit.
    pub fn is_up_to_date(&self) -> bool {
        self.up_to_date
    }

    /// Whether the branch has no commits of its own, and will just move on.
    pub fn is_fast_forward(&self) -> bool {
        self.fast_forward
    }

    /// Settles one conflict. The choice lapses if either side changes that thing again.
    pub fn resolve(&mut self, conflict: &Conflict, resolution: Resolution) -> Result<()> {
        let side = if resolution == Resolution::Theirs { Side::Theirs } else { Side::Ours };
        let value = match resolution {
            Resolution::Value(value) if matches!(conflict.subject, Subject::Cell { .. }) => {
                Some(value)
            }
            Resolution::Value(_) => {
                return Err(Error::invalid(format!(
                    "only ours or theirs can settle this: {conflict}"
                )));
            }
            _ => None,
        };
        if self.choices.each.insert(conflict.subject.clone(), side).is_some() {
            self.values.retain(|(settled, _)| settled.subject != conflict.subject);
        }
        self.values.extend(value.map(|value| (conflict.clone(), value)));
        Ok(())
    }

    /// Lets one side win each conflict that [`Merge::resolve`] has not settled, also those that
    /// arise before the commit. Everything else still merges.
    pub fn resolve_all(&mut self, side: Side) {
        self.choices.rest = Some(side);
    }

    /// Commits it. If the branch has moved, the merge is worked out again; a conflict that is not
    /// settled fails it with `ErrorKind::Conflict`.
    pub async fn commit(&self, message: Option<&str>) -> Result<MergeOutcome> {
        self.dataset.log.despite_gc(|| self.land(message.unwrap_or(&self.message))).await
    }

    async fn land(&self, message: &str) -> Result<MergeOutcome> {
        let dataset = &self.dataset;
        let (branch, mut attempts) = (dataset.writable()?, Attempts::new(&dataset.log));
        loop {
            let mut draft = attempts.draft().await?;
            let head = dataset.log.head(&draft, branch).await?;
            let sides = match self.route(&draft, &head).await? {
                Route::ThreeWay(sides) => sides,
                Route::UpToDate => {
                    dataset.advance(draft.slot - 1, head);
                    return Ok(MergeOutcome::UpToDate);
                }
                Route::FastForward(source) => {
                    dataset.log.set_head(&mut draft, branch, Some(self.source)).await?;
                    let Some(entry) = attempts.offer(draft).await? else { continue };
                    dataset.advance(entry.slot, source.clone());
                    return source.existing().map(MergeOutcome::FastForward);
                }
            };
            let snapshot = self.result(&draft, &sides).await?;
            if self.undo && head.is(&snapshot) {
                dataset.advance(draft.slot - 1, head);
                return Ok(MergeOutcome::UpToDate);
            }
            let merged = (!self.undo).then_some(self.source);
            if let Some(version) =
                attempts.offer_commit(draft, branch, &head, merged, &snapshot, message).await?
            {
                return dataset.landed(version).map(MergeOutcome::Merged);
            }
        }
    }

    /// How the source relates to the head. Every commit that it reads must be live in `state`.
    async fn route(&self, state: &Entry, head: &Version) -> Result<Route> {
        let (log, ours) = (&self.dataset.log, head.existing()?.id);
        let base_ids = log.merge_bases(ours, self.source).await?;
        if self.undo && base_ids != [self.source] {
            return Err(Error::invalid(format!(
                "commit {:?} is not in the history of this branch",
                self.source
            )));
        } else if !self.undo && base_ids == [self.source] {
            return Ok(Route::UpToDate);
        }
        let source = log.live_version(state, self.source).await?;
        let (mut bases, mut theirs) = (Vec::new(), source.snapshot.clone());
        if self.undo {
            let parent = match log.parents(self.source).await?.first() {
                Some(parent) => log.live_version(state, *parent).await?,
                None => Version::empty(&log.storage),
            };
            bases.push(std::mem::replace(&mut theirs, parent.snapshot));
        } else if base_ids == [ours] {
            return Ok(Route::FastForward(source));
        } else {
            for id in base_ids {
                bases.push(
                    log.live_version(state, id)
                        .await
                        .map_err(|error| error.within("the merge base"))?
                        .snapshot,
                );
            }
        }
        if bases.is_empty() {
            bases.push(Version::empty(&log.storage).snapshot);
        }
        Ok(Route::ThreeWay(Sides { bases, ours: head.snapshot.clone(), theirs }))
    }

    async fn result(&self, draft: &Entry, sides: &Sides) -> Result<Snapshot> {
        let plan = sides.reconcile(Purpose::Merge, &self.choices).await?;
        if !plan.conflicts.is_empty() {
            return Err(refusal("there are conflicts, so nothing was committed", &plan.conflicts));
        }
        let merged = plan.apply_to(&sides.ours).await?;
        let mut writer = Writer::new(self.dataset.log.storage.clone(), draft.slot - 1);
        for (conflict, value) in &self.values {
            let Subject::Cell { row, column, stamps } = conflict.subject else { continue };
            // Ours stands in the cell now. If it is not what the user saw, the choice has lapsed.
            let now = merged.fragment(&(row.0..row.0 + 1).into()).await?;
            if let Some(named) = conflict.column()
                && now.ids.contains(row)
                && merged.schema().by_id(column).is_some()
                && now.column(column).find(row).map(|span| span.stamp) == stamps[0]
            {
                writer.ready().await?;
                let schema = conflict.sides.ours.schema();
                let cell = Admitted::row(schema, [(named.name(), value.clone())])?;
                writer.update(schema, &(row.0..row.0 + 1).into(), cell)?;
            }
        }
        // A fence after the writer's epoch would take the draft's slot, so the floor is no concern.
        let written = Patch::from(writer.flush().await?);
        let schema = match self.values.first() {
            Some((conflict, _)) => {
                crate::reconcile::with_classes_of(merged.schema(), conflict.sides.ours.schema())?
            }
            None => merged.schema().clone(),
        };
        Ok(merged.patched(&written).await?.with_schema(schema))
    }
}
