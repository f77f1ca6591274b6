//! The handle on a dataset.

use std::{fmt, sync::Arc};

use cenote_dataset::Snapshot;
use cenote_format::{
    Error, ErrorKind, Result, Schema,
    layout::{CommitId, Entry},
};
use cenote_store::Store;
use parking_lot::Mutex;

use crate::{
    Commit, IntoStore, commit::Version, log::Log, place::check_vacant, protocol::Attempts,
};

/// The branch that a dataset starts with.
pub(crate) const MAIN: &str = "main";

/// A dataset, at the head of one branch or fixed at one commit.
///
/// The handle moves only when it commits, or on [`refresh`](Dataset::refresh): other writers never
/// change what it shows. Clones move together, and all handles that come from one share its caches.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) log: Arc<Log>,
    branch: Option<Arc<str>>,
    /// Its version, and the log slot in which that was the head.
    head: Arc<Mutex<(u64, Version)>>,
}

impl Dataset {
    /// Makes a dataset with no rows, in a new or empty place.
    pub async fn create(place: impl IntoStore, schema: Schema) -> Result<Self> {
        let dataset = Self::open_or_new(place).await?;
        let (head, mut attempts) = (dataset.version(), Attempts::new(&dataset.log));
        let snapshot = head.snapshot.with_schema(schema);
        let draft = attempts.draft().await?;
        if draft.slot == 0
            && let Some(first) = attempts
                .offer_commit(draft, MAIN, &head, None, &snapshot, "Create the dataset")
                .await?
        {
            dataset.landed(first)?;
            return Ok(dataset);
        }
        Err(Error::conflict(format!(
            "there is already a dataset at {}",
            dataset.store().location()
        )))
    }

    /// Opens a dataset at the head of `main`. Reading never writes.
    pub async fn open(place: impl IntoStore) -> Result<Self> {
        Self::open_at(place, MAIN).await
    }

    /// Opens a dataset as [`Dataset::at`] does. A commit that is named by 8 or more digits of its
    /// id opens even if later entries of the log are damaged.
    pub async fn open_at(place: impl IntoStore, reference: &str) -> Result<Self> {
        let empty = Self::empty(place)?;
        match empty.at(reference).await {
            Err(error) if error.kind() == ErrorKind::Corrupt && reference.len() >= 8 => {
                let mut peer = CommitId::try_from(reference.to_owned()).ok();
                for slot in 0..2 {
                    let entry = empty.log.entry(slot).await;
                    peer = peer.or(entry.ok().and_then(|entry| entry.branches.get(MAIN).copied()));
                }
                let Ok(Some(id)) =
                    empty.log.commit_by_prefix(reference, peer, u32::MAX.into()).await
                else {
                    return Err(error);
                };
                Ok(empty.handle(None, 0, empty.log.version(id).await?))
            }
            opened => opened,
        }
    }

    /// Opens a dataset, or if the place is new or empty, gives one with no columns that comes to
    /// exist with its first commit.
    pub async fn open_or_new(place: impl IntoStore) -> Result<Self> {
        let dataset = Self::empty(place)?;
        dataset.refresh().await?;
        if dataset.version().entry.is_none()
            && let Err(occupied) = check_vacant(dataset.store()).await
        {
            // Another writer may have created the dataset meanwhile, and put more beside it.
            dataset.refresh().await?;
            dataset.version().entry.ok_or(occupied)?;
        }
        Ok(dataset)
    }

    fn empty(place: impl IntoStore) -> Result<Self> {
        let log = Arc::new(Log::new(place.into_store()?));
        let head = Arc::new(Mutex::new((0, Version::empty(&log.storage))));
        Ok(Self { log, branch: Some(MAIN.into()), head })
    }

    pub(crate) fn handle(&self, branch: Option<&str>, slot: u64, version: Version) -> Self {
        Self {
            log: self.log.clone(),
            branch: branch.map(Into::into),
            head: Arc::new(Mutex::new((slot, version))),
        }
    }

    /// Another handle, at a branch, a tag, a commit id or its first 4 or more digits, a time on this
    /// branch, or `BRANCH@TIME`, each optionally followed by `~N` for its Nth ancestor.
    ///
    /// Only a handle on a branch can write.
    pub async fn at(&self, reference: &str) -> Result<Self> {
        let find = || async {
            let state = self.log.state().await?;
            let branch = self.log.head_id(&state, reference).await?.map(|_| reference);
            Ok(self.handle(branch, state.slot, self.resolve(&state, reference).await?))
        };
        self.log.despite_gc(find).await
    }

    /// Another handle at this one's branch and commit, which does not move with it.
    pub fn detached(&self) -> Self {
        let (slot, version) = self.head.lock().clone();
        self.handle(self.branch(), slot, version)
    }

    /// Another handle at this one's commit, as if it had been opened when that was the head of
    /// `branch`. It lets a handle be made again in another process.
    #[doc(hidden)]
    pub fn resumed_on(&self, branch: &str) -> Self {
        self.handle(Some(branch), 0, self.version())
    }

    /// Moves to the newest commit of its branch, if it is on one.
    pub async fn refresh(&self) -> Result<()> {
        let Some(branch) = self.branch() else { return Ok(()) };
        let follow = || async {
            match self.log.newest().await? {
                Some(state) => self.follow(&state, branch).await,
                None => Ok(()),
            }
        };
        self.log.despite_gc(follow).await
    }

    async fn follow(&self, state: &Entry, branch: &str) -> Result<()> {
        self.advance(state.slot, self.log.head(state, branch).await?);
        Ok(())
    }

    /// Moves to what was the head in a slot, unless a clone has already moved further.
    pub(crate) fn advance(&self, slot: u64, version: Version) {
        let mut head = self.head.lock();
        if slot >= head.0 {
            *head = (slot, version);
        }
    }

    /// Moves to a commit that it has just made.
    pub(crate) fn landed(&self, version: Version) -> Result<Commit> {
        let commit = version.existing()?;
        self.advance(commit.id.slot(), version);
        Ok(commit)
    }

    pub(crate) fn version(&self) -> Version {
        self.head.lock().1.clone()
    }

    /// Its rows and schema as they are now. The snapshot never changes.
    pub fn snapshot(&self) -> Snapshot {
        self.version().snapshot
    }

    /// Its commit, unless it is from [`Dataset::open_or_new`] and has none yet.
    pub fn commit(&self) -> Option<Commit> {
        self.version().commit()
    }

    pub(crate) fn commit_id(&self) -> Result<CommitId> {
        Ok(self.version().existing()?.id)
    }

    /// Its branch, unless it is fixed at a commit.
    pub fn branch(&self) -> Option<&str> {
        self.branch.as_deref()
    }

    /// The branch that it writes to.
    pub(crate) fn writable(&self) -> Result<&str> {
        self.branch().ok_or_else(|| {
            Error::invalid("only a branch can be changed, and this is a tag or a commit; make a branch from it first")
        })
    }

    /// Where it is stored.
    pub fn store(&self) -> &Store {
        self.log.store()
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Dataset({}, {:?}, {:?})",
            self.store().location(),
            self.branch(),
            self.version().id()
        )
    }
}
