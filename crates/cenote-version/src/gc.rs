//! Garbage collection, safe beside writers and other collectors.
//!
//! A collector first logs a *fence*, whose floor forbids later commits to add older objects. So an
//! object below the floor that no live commit refers to at the fence can never be referred to.

use std::{collections::BTreeSet, time::Duration};

use cenote_dataset::engine::concurrently;
use cenote_format::{
    Result,
    layout::{CommitId, DATA_FOLDER, Entry, Hint},
};
use cenote_store::Object;
use chrono::{DateTime, Utc};

use crate::{
    Dataset,
    log::Log,
    place::{data_object, unfinished},
    protocol::Attempts,
};

/// What [`Dataset::gc`] may delete.
#[derive(Clone, Debug)]
pub struct GcOptions {
    grace: Duration,
    expire_before: Option<DateTime<Utc>>,
    dry_run: bool,
}

/// A grace of 7 days, and all history kept.
impl Default for GcOptions {
    fn default() -> Self {
        Self { grace: Duration::from_secs(7 * 24 * 60 * 60), expire_before: None, dry_run: false }
    }
}

impl GcOptions {
    /// Spares what writers began less than this long ago. A write that has run for longer fails at
    /// its commit with a clear error; no grace, however short, damages the dataset.
    #[must_use]
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Expires the commits that no branch, tag or saved view has used since this time, except the
    /// merge bases of branches. Readers of an expired commit fail once its objects are deleted.
    #[must_use]
    pub fn expire_before(self, time: DateTime<Utc>) -> Self {
        Self { expire_before: Some(time), ..self }
    }

    /// Only reports, and changes nothing.
    #[must_use]
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

/// What a collection did, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collection {
    /// How many commits expired.
    pub expired_commits: u64,
    /// How many objects were deleted.
    pub objects: u64,
    /// Their size.
    pub bytes: u64,
    /// How many objects that no commit needs were spared, being within the grace period.
    pub spared_objects: u64,
    /// Their size.
    pub spared_bytes: u64,
}

impl Dataset {
    /// Deletes what no commit refers to: the remains of failed writes and of expired history.
    /// Any error while finding out what that is ends the run before it deletes anything.
    pub async fn gc(&self, options: GcOptions) -> Result<Collection> {
        let (log, store) = (&*self.log, self.store());
        let log_objects = store.list(Entry::FOLDER).await?;
        // A lost entry would make an earlier one look like the newest, and hide later commits.
        let newest = log.state().await?.slot;
        if log_objects
            .iter()
            .filter_map(|object| Entry::slot_of(&object.path))
            .any(|slot| slot > newest)
        {
            return Err(log.missing(newest + 1));
        }

        let mut attempts = Attempts::new(log);
        let (fence, expired_commits) = loop {
            let mut fence = attempts.draft().await?;
            let expired = log.raise(&mut fence, &options).await?;
            if options.dry_run || attempts.offer(fence.clone()).await?.is_some() {
                break (fence, expired);
            }
        };
        // Any later state serves as well, and is needed if another collector has expired more.
        let mark = || async {
            let state = log.state().await?;
            log.reach(if state.slot < fence.slot { &fence } else { &state }).await
        };
        let marked = log.despite_gc(mark).await?.objects();

        let mut report = Collection { expired_commits, ..Collection::default() };
        let mut garbage: Vec<Object> =
            log_objects.into_iter().filter(|object| is_stale(object, &fence)).collect();
        for object in store.list(DATA_FOLDER).await? {
            match data_object(&object.path) {
                Some(name) if marked.contains_key(&name) && unfinished(&object.path).is_none() => {}
                Some(name) if name.epoch() < fence.floor => garbage.push(object),
                Some(_) => {
                    report.spared_objects += 1;
                    report.spared_bytes += object.size;
                }
                None => {}
            }
        }
        (report.objects, report.bytes) =
            (garbage.len() as u64, garbage.iter().map(|object| object.size).sum());
        if !options.dry_run {
            let delete = |path: String| async move { Ok(store.delete(&path).await?) };
            let deletes: Vec<_> = garbage.into_iter().map(|object| delete(object.path)).collect();
            concurrently(deletes).await?;
        }
        Ok(report)
    }
}

/// Whether it is what a killed writer left of a hint, or of an entry for a slot that is taken.
fn is_stale(object: &Object, fence: &Entry) -> bool {
    unfinished(&object.path).is_some_and(|path| {
        path == Hint::PATH || Entry::slot_of(path).is_some_and(|slot| slot < fence.slot)
    })
}

impl Log {
    /// Raises a fence's floor and horizon as far as the options allow, and counts what expires.
    async fn raise(&self, fence: &mut Entry, options: &GcOptions) -> Result<u64> {
        // Clocks only choose the floor. A wrong one can fail a writer, but cannot lose a commit.
        let floor = match i64::try_from(options.grace.as_micros()).unwrap_or(i64::MAX) {
            0 => Some(fence.slot),
            grace => {
                let time = Utc::now().timestamp_micros().saturating_sub(grace);
                self.entry_at(time, fence.slot).await?.map(|entry| entry.slot)
            }
        };
        fence.floor = fence.floor.max(floor.unwrap_or(0));

        let Some(time) = options.expire_before else { return Ok(0) };
        let then = self.entry_at(time.timestamp_micros(), fence.slot).await?;
        let Some(then) = then.filter(|then| then.slot > fence.horizon) else { return Ok(0) };
        let mut old: BTreeSet<CommitId> = self.kept(fence).await?.into_iter().collect();
        old.extend(
            self.entries(fence.horizon..then.slot)
                .await?
                .iter()
                .filter_map(|entry| Some(entry.commit.as_ref()?.id)),
        );

        let mut needed: BTreeSet<CommitId> = self.tags(&then).await?.into_values().collect();
        needed.extend(self.views(&then).await?.values().flat_map(|view| &view.keeps));
        for entry in self.entries(then.slot..fence.slot).await? {
            needed.extend(entry.views.values().flat_map(|view| &view.keeps));
            needed.extend(entry.branches.values().chain(entry.tags.values()));
        }
        let heads: Vec<_> =
            fence.branches.values().copied().collect::<BTreeSet<_>>().into_iter().collect();
        for (at, a) in heads.iter().enumerate() {
            for b in &heads[..at] {
                needed.extend(self.merge_bases(*a, *b).await?);
            }
        }
        fence.kept = old.intersection(&needed).copied().collect();
        (fence.horizon, fence.kept_slot) = (then.slot, Some(fence.slot));
        Ok((old.len() - fence.kept.len()) as u64)
    }
}
