//! Reading the log: its newest entry, its commits, and which of them have expired.

use std::{
    io,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use cenote_dataset::engine::{Storage, concurrently};
use cenote_format::{
    Error, ErrorKind, Result,
    layout::{CommitId, Entry, Hint, Record, Refs},
};
use cenote_store::{PerProcess, Store};
use parking_lot::Mutex;
use quick_cache::sync::Cache;

use crate::{
    commit::Version,
    holes::{Access, Listing},
};

const CACHED_ENTRIES: usize = 4096;
pub(crate) const ENTRIES_AT_ONCE: u64 = 256;
/// How often work is started that collections keep cutting short.
pub(crate) const RACES_WITH_GC: usize = 8;

/// The numbered entries of one dataset. Slots are filled in order and never freed.
#[derive(Debug)]
pub(crate) struct Log {
    pub(crate) storage: Storage,
    entries: PerProcess<Cache<u64, Arc<Entry>>>,
    /// The entry in the highest slot that is known to exist.
    known: Mutex<Option<Arc<Entry>>>,
    /// The store no longer holds this log, so what is cached may belong to two.
    replaced: AtomicBool,
    pub(crate) listing: Listing,
}

impl Log {
    pub(crate) fn new(store: Store) -> Self {
        Self {
            storage: Storage::new(store),
            entries: PerProcess::new(),
            known: Mutex::new(None),
            replaced: AtomicBool::new(false),
            listing: Listing::default(),
        }
    }

    pub(crate) fn store(&self) -> &Store {
        self.storage.store()
    }

    fn cached(&self) -> &Cache<u64, Arc<Entry>> {
        self.entries.get_or_init(|| Cache::new(CACHED_ENTRIES))
    }

    pub(crate) fn remember(&self, entry: Entry) -> Arc<Entry> {
        let entry = Arc::new(entry);
        self.cached().insert(entry.slot, entry.clone());
        let mut known = self.known.lock();
        if known.as_ref().is_none_or(|known| known.slot < entry.slot) {
            *known = Some(entry.clone());
        }
        entry
    }

    /// The entry in a slot, if it is filled.
    pub(crate) async fn probe(&self, slot: u64) -> Result<Option<Arc<Entry>>> {
        if let Some(entry) = self.cached().get(&slot) {
            return Ok(Some(entry));
        }
        Ok(self.fetch(slot).await?.map(|entry| self.remember(entry)))
    }

    async fn fetch(&self, slot: u64) -> Result<Option<Entry>> {
        let path = Entry::path(slot);
        match self.store().get(&path).await {
            Ok(bytes) => match Entry::read(slot, &bytes) {
                Ok(entry) => Ok(Some(entry)),
                Err(error) => Err(self.storage.blame(path, error)),
            },
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The entry in a slot that must be filled.
    pub(crate) async fn entry(&self, slot: u64) -> Result<Arc<Entry>> {
        self.probe(slot).await?.ok_or_else(|| self.missing(slot))
    }

    pub(crate) fn missing(&self, slot: u64) -> Error {
        let cause = "it is missing, which leaves a hole in the log; finish the copy or restore the \
                     file, or if it is lost, `cenote verify` names a commit that \
                     `cenote materialize --at` can rescue";
        self.storage.blame(Entry::path(slot), Error::corrupt(cause))
    }

    pub(crate) async fn entries(&self, slots: Range<u64>) -> Result<Vec<Arc<Entry>>> {
        // In groups, since one stray entry can make the range billions long.
        let mut entries = Vec::new();
        for start in slots.clone().step_by(ENTRIES_AT_ONCE as usize) {
            let group = start..slots.end.min(start + ENTRIES_AT_ONCE);
            entries.extend(concurrently(group.map(|slot| self.entry(slot)).collect()).await?);
        }
        Ok(entries)
    }

    /// Fetches a slot and those just below it at once, for a walk back through history.
    pub(crate) async fn read_ahead(&self, slot: u64) {
        if !self.cached().contains_key(&slot) {
            // A failure matters only if the walk needs that entry, and then it will meet it.
            _ = self.entries(slot.saturating_sub(31)..slot + 1).await;
        }
    }

    /// The slot that the hint names, unless it is missing or damaged: it only saves time.
    pub(crate) async fn hint(&self) -> Result<Option<u64>> {
        match self.store().get(Hint::PATH).await {
            Ok(bytes) => {
                let slot = Hint::from_record(&bytes).ok().map(|hint| hint.slot);
                Ok(slot.filter(|slot| *slot < u32::MAX.into()))
            }
            Err(error) if is_absent(&error) => Ok(None),
            // On NFS, another machine has replaced it during the read.
            Err(error) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The entry that was the newest at some moment of this call, unless there is no dataset.
    pub(crate) async fn newest(&self) -> Result<Option<Arc<Entry>>> {
        self.newest_for(Access::Read).await
    }

    /// The entry in the highest slot that is known to be filled.
    pub(crate) fn known(&self) -> Option<Arc<Entry>> {
        self.known.lock().clone()
    }

    /// Like [`search`](Self::search), if the store still has the entry that was `known`.
    pub(crate) async fn follow(
        &self,
        known: Option<Arc<Entry>>,
        start: Option<u64>,
    ) -> Result<Option<Arc<Entry>>> {
        let Some(known) = known else { return self.search(start).await };
        let (stored, newest) = futures::join!(self.fetch(known.slot), self.search(start));
        // Going on from an entry that is gone would graft this history onto whatever is there now.
        if stored?.is_none_or(|stored| stored.transaction != known.transaction) {
            self.replaced.store(true, Relaxed);
        }
        if self.replaced.load(Relaxed) {
            return Err(Error::not_found(format!(
                "the dataset at {} was deleted or replaced after it was opened; open it again",
                self.store().location()
            )));
        }
        newest
    }

    /// An entry that an empty slot follows, from a slot that must be filled.
    pub(crate) async fn search(&self, start: Option<u64>) -> Result<Option<Arc<Entry>>> {
        let mut newest = match start {
            Some(slot) => self.entry(slot).await?,
            None if self.probe(0).await?.is_none() && self.probe(1).await?.is_none() => {
                return Ok(None);
            }
            None => self.entry(0).await?,
        };
        // Gallop to an empty slot, then bisect.
        let (mut step, mut empty) = (1, None);
        while empty != Some(newest.slot + 1) {
            let slot = empty.map_or(newest.slot + step, |empty| newest.slot.midpoint(empty));
            match self.probe(slot).await? {
                Some(entry) => {
                    (newest, step) = (entry, if Some(slot - 1) == start { 1 } else { step * 2 })
                }
                None => empty = Some(slot),
            }
        }
        Ok(Some(newest))
    }

    /// The newest entry of a dataset that must exist.
    pub(crate) async fn state(&self) -> Result<Arc<Entry>> {
        self.newest().await?.ok_or_else(|| crate::place::no_dataset(self.store()))
    }

    /// The floor and the horizon, as far as they are known.
    pub(crate) fn limits(&self) -> (u64, u64) {
        self.known.lock().as_ref().map_or((0, 0), |known| (known.floor, known.horizon))
    }

    /// Runs `work` again if it finds objects missing while a collection moves on, so
    /// that a race with one is not reported as damage. Such an error comes before any commit.
    pub(crate) async fn despite_gc<T, F>(&self, work: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        for _ in 0..RACES_WITH_GC {
            let before = self.limits();
            let damage = match Box::pin(work()).await {
                Err(error) if error.kind() == ErrorKind::Corrupt => error,
                done => return done,
            };
            match self.state().await {
                Ok(_) if self.limits() != before => {
                    tracing::info!(
                        "garbage collection removed what was being read, so the work starts again"
                    );
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                _ => return Err(damage),
            }
        }
        Err(outrun_by_gc())
    }

    /// The newest entry below `end` whose time is at most `time`.
    pub(crate) async fn entry_at(&self, time: i64, mut end: u64) -> Result<Option<Arc<Entry>>> {
        let (mut start, mut found) = (0, None);
        while start < end {
            let entry = self.entry(start.midpoint(end)).await?;
            match entry.time <= time {
                true => (start, found) = (entry.slot + 1, Some(entry)),
                false => end = entry.slot,
            }
        }
        Ok(found)
    }

    pub(crate) async fn tags(&self, state: &Entry) -> Result<Refs> {
        Ok(match state.tags_slot {
            Some(slot) if slot != state.slot => self.entry(slot).await?.tags.clone(),
            _ => state.tags.clone(),
        })
    }

    /// The commits below the horizon that have not expired.
    pub(crate) async fn kept(&self, state: &Entry) -> Result<Vec<CommitId>> {
        Ok(match state.kept_slot {
            Some(slot) if slot != state.slot => self.entry(slot).await?.kept.clone(),
            _ => state.kept.clone(),
        })
    }

    /// The entries that hold every commit that has not expired. `state` is the newest entry, or the
    /// draft of one with no commit.
    pub(crate) async fn live_entries(&self, state: &Entry) -> Result<Vec<Arc<Entry>>> {
        let mut entries =
            self.entries(state.horizon..state.slot + u64::from(state.commit.is_some())).await?;
        for id in self.kept(state).await? {
            entries.push(self.commit(id).await?);
        }
        Ok(entries)
    }

    pub(crate) async fn is_live(&self, state: &Entry, id: CommitId) -> Result<bool> {
        Ok(id.slot() >= state.horizon || self.kept(state).await?.contains(&id))
    }

    /// The entry that made a commit.
    pub(crate) async fn commit(&self, id: CommitId) -> Result<Arc<Entry>> {
        let entry = self.entry(id.slot()).await?;
        if entry.commit.as_ref().is_none_or(|commit| commit.id != id) {
            let cause = Error::corrupt(format!("it does not hold the commit {id}"));
            return Err(self.storage.blame(Entry::path(id.slot()), cause));
        }
        Ok(entry)
    }

    /// A commit's snapshot, whether or not it has expired.
    pub(crate) async fn version(&self, id: CommitId) -> Result<Version> {
        Version::load(&self.storage, self.commit(id).await?).await
    }

    /// A commit's snapshot, unless it has expired.
    pub(crate) async fn live_version(&self, state: &Entry, id: CommitId) -> Result<Version> {
        self.require_live(state, id).await?;
        self.version(id).await
    }

    /// Refuses a commit that has expired: its objects may be gone, or go at any moment.
    pub(crate) async fn require_live(&self, state: &Entry, id: CommitId) -> Result<()> {
        if !self.is_live(state, id).await? {
            return Err(Error::not_found(format!(
                "commit {} has expired: garbage collection was told to expire history that old",
                id.short()
            )));
        }
        Ok(())
    }

    /// The head of a branch. `main` is empty before the first commit.
    pub(crate) async fn head(&self, state: &Entry, branch: &str) -> Result<Version> {
        match self.head_id(state, branch).await? {
            Some(id) => self.version(id).await,
            None if state.branches.is_empty() => Ok(Version::empty(&self.storage)),
            None => Err(crate::refs::no_such("branch", branch, &self.branches(state).await?)),
        }
    }
}

pub(crate) fn outrun_by_gc() -> Error {
    Error::unavailable(format!(
        "garbage collection expired the history being read {RACES_WITH_GC} times in a row; try again when it is idle"
    ))
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
