//! Garbage collection, safe beside writers and other collectors.
//!
//! A collector first logs a *fence*, whose floor forbids later commits to add older objects. So an
//! object below the floor that no live commit refers to at the fence can never be referred to.

use std::{
    collections::{BTreeMap, BTreeSet},
    error::Error as _,
    io,
    time::Duration,
};

use cenote_format::{
    Error, Result,
    layout::{CommitId, Entry, Views},
};
use cenote_store::Object;
use chrono::{DateTime, Utc};

use crate::{Dataset, log::Log, protocol::Attempts, sweep::total_size};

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
    /// merge bases of branches. Their objects are deleted whatever the grace, and their readers
    /// then fail.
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
    /// What keeps older commits from expiring, and with them their values: `tag v1`, `view hats`,
    /// `branch side` or `the common ancestor of main and side`.
    pub kept_for: Vec<String>,
}

impl Collection {
    fn count_deleted(&mut self, objects: &[Object]) {
        self.objects += objects.len() as u64;
        self.bytes += total_size(objects);
    }
}

impl Dataset {
    /// Deletes what no commit refers to: the remains of failed writes and of expired history.
    /// Any error while finding out what that is ends the run before it deletes anything.
    pub async fn gc(&self, options: GcOptions) -> Result<Collection> {
        let log = &*self.log;
        let log_objects = self.store().list(Entry::FOLDER).await?;
        // A lost entry would make an earlier one look like the newest, and hide later commits.
        let newest = log.state().await?.slot;
        if log_objects
            .iter()
            .filter_map(|object| Entry::slot_of(&object.path))
            .any(|slot| slot > newest)
        {
            return Err(log.missing(newest + 1));
        }

        let (fence, mut report) = match log.add_fence(&options).await {
            Err(error) if is_full(&error) => log.add_fence_on_full_disk(&options).await?,
            added => added?,
        };
        if let Some(branch) = self.branch() {
            // That its own head stays is no news.
            report.kept_for.retain(|user| *user != format!("branch {branch}"));
        }
        let unused = log.unused(&fence).await?;
        report.count_deleted(&unused.garbage);
        report.spared_objects = unused.spared.len() as u64;
        report.spared_bytes = total_size(&unused.spared);
        if !options.dry_run {
            log.delete(&unused.garbage).await?;
        }
        Ok(report)
    }
}

fn is_full(error: &Error) -> bool {
    let cause = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| {
        matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    })
}

impl Log {
    /// Logs a fence, or in a dry run drafts one, and reports what it expires.
    async fn add_fence(&self, options: &GcOptions) -> Result<(Entry, Collection)> {
        let mut attempts = Attempts::new(self);
        loop {
            let mut fence = attempts.draft().await?;
            self.raise_floor(&mut fence, options.grace).await?;
            let report = match options.expire_before {
                Some(time) => self.raise_horizon(&mut fence, time).await?,
                None => Collection::default(),
            };
            if options.dry_run || attempts.offer(fence.clone()).await?.is_some() {
                return Ok((fence, report));
            }
        }
    }

    /// Makes room for a fence, by deleting what the last one allows.
    async fn add_fence_on_full_disk(&self, options: &GcOptions) -> Result<(Entry, Collection)> {
        let garbage = self.unused(&*self.state().await?).await?.garbage;
        self.delete(&garbage).await?;
        let (fence, mut report) = match self.add_fence(options).await {
            Err(error) if is_full(&error) => {
                let message = format!(
                    "{} is full, and gc must write a log entry before it can safely delete more \
                     than the {} bytes that it has freed; make room for one small file there, \
                     without touching the dataset's own, and run gc again",
                    self.store().location(),
                    total_size(&garbage)
                );
                return Err(Error::unavailable(message).with_source(error));
            }
            added => added?,
        };
        report.count_deleted(&garbage);
        Ok((fence, report))
    }

    async fn raise_floor(&self, fence: &mut Entry, grace: Duration) -> Result<()> {
        // Clocks only choose the floor. A wrong one can fail a writer, but cannot lose a commit.
        let floor = match i64::try_from(grace.as_micros()).unwrap_or(i64::MAX) {
            0 => Some(fence.slot),
            grace => {
                let time = Utc::now().timestamp_micros().saturating_sub(grace);
                self.entry_at(time, fence.slot).await?.map(|entry| entry.slot)
            }
        };
        fence.floor = fence.floor.max(floor.unwrap_or(0));
        Ok(())
    }

    async fn raise_horizon(&self, fence: &mut Entry, time: DateTime<Utc>) -> Result<Collection> {
        let mut report = Collection::default();
        let then = self.entry_at(time.timestamp_micros(), fence.slot).await?;
        let Some(then) = then.filter(|then| then.slot > fence.horizon) else { return Ok(report) };
        let mut old: BTreeSet<CommitId> = self.kept(fence).await?.into_iter().collect();
        let entries = self.entries(fence.horizon..then.slot).await?;
        old.extend(entries.iter().filter_map(|entry| Some(entry.commit.as_ref()?.id)));

        let mut needed = self.needed_since(&then, fence).await?.0;
        needed.retain(|commit, _| old.contains(commit));
        fence.kept = needed.keys().copied().collect();
        (fence.horizon, fence.kept_slot) = (then.slot, Some(fence.slot));
        report.expired_commits = (old.len() - needed.len()) as u64;
        let users: BTreeSet<String> = needed.into_values().flatten().collect();
        report.kept_for = users.into_iter().collect();
        Ok(report)
    }

    /// The commits that anything has used from the entry `then` on.
    async fn needed_since(&self, then: &Entry, fence: &Entry) -> Result<Needed> {
        let mut needed = Needed::default();
        needed.add_refs("branch", &self.branches(then).await?);
        needed.add_refs("tag", &self.tags(then).await?);
        needed.add_views(&self.views(then).await?);
        for entry in self.entries(then.slot..fence.slot).await? {
            needed.add_refs("branch", entry.heads());
            needed.add_refs("tag", &entry.tags);
            needed.add_views(&entry.views);
        }
        let branches = self.branches(fence).await?;
        let heads: BTreeMap<_, _> = branches.iter().map(|(name, id)| (*id, name)).collect();
        for (a, a_name) in &heads {
            for (b, b_name) in heads.range(..a) {
                let (first, second) = (a_name.min(b_name), a_name.max(b_name));
                for base in self.merge_bases(*a, *b).await? {
                    // One ancestor can be that of thousands of pairs.
                    if !needed.0.contains_key(&base) {
                        needed.add(base, format!("the common ancestor of {first} and {second}"));
                    }
                }
            }
        }
        Ok(needed)
    }
}

/// Commits that must not expire, each with what uses it.
#[derive(Default)]
struct Needed(BTreeMap<CommitId, BTreeSet<String>>);

impl Needed {
    fn add(&mut self, commit: CommitId, user: String) {
        self.0.entry(commit).or_default().insert(user);
    }

    fn add_refs<'a>(
        &mut self,
        sort: &str,
        refs: impl IntoIterator<Item = (&'a String, &'a CommitId)>,
    ) {
        for (name, commit) in refs {
            self.add(*commit, format!("{sort} {name}"));
        }
    }

    fn add_views(&mut self, views: &Views) {
        for (name, view) in views {
            for commit in &view.keeps {
                self.add(*commit, format!("view {name}"));
            }
        }
    }
}
