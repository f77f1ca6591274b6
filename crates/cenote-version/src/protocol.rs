//! Adding an entry to the log, against other writers and a store that may fail.
//!
//! Nothing here ever deletes: a put that seemed to fail may have landed.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use cenote_dataset::{Snapshot, engine::os_random};
use cenote_format::{
    Error, ErrorKind, Result,
    layout::{
        CommitId, CommitRecord, Entry, Hint, ManifestBuilder, ObjectName, ObjectType, Record,
    },
};
use chrono::Utc;

use crate::{commit::Version, holes::Access, log::Log};

/// The object that shows whether a store honours create-only puts.
pub(crate) const PROBE: &str = "log/probe";
/// A writer that keeps losing races gives up after this long.
const DEADLINE: Duration = Duration::from_secs(300);
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// How often one entry is sent. The store has retries of its own under each.
const SENDS: u32 = 6;

/// The tries of one operation. Each takes a [`draft`](Attempts::draft), fills it in from the
/// state that it holds, and offers it; `None` means that another writer took the slot.
pub(crate) struct Attempts<'a> {
    log: &'a Log,
    transaction: (u64, u64),
    started: Instant,
    last: Option<Instant>,
    losses: u32,
}

impl<'a> Attempts<'a> {
    pub(crate) fn new(log: &'a Log) -> Self {
        Self { log, transaction: os_random(), started: Instant::now(), last: None, losses: 0 }
    }

    /// The next entry, with the newest state and no operation yet.
    pub(crate) async fn draft(&mut self) -> Result<Entry> {
        if let Some(last) = self.last {
            self.losses += 1;
            tracing::info!(
                losses = self.losses,
                "another writer committed first, so this one tries again"
            );
            if self.started.elapsed() > DEADLINE && self.losses > 8 {
                return Err(Error::unavailable(format!(
                    "other writers came first {} times in a row, so nothing was committed; try again",
                    self.losses
                )));
            }
            // An attempt's own length is the right unit on a fast disk and on a far bucket alike.
            let window = last.elapsed() * (1 << self.losses.min(5));
            pause(window.min(MAX_PAUSE).mul_f64(os_random())).await;
        }
        self.last = Some(Instant::now());
        let draft = self
            .log
            .newest_for(Access::Write)
            .await?
            .map(|newest| newest.successor())
            .transpose()?
            .unwrap_or_default();
        let time = Utc::now().timestamp_micros().max(draft.time.saturating_add(1));
        Ok(Entry { transaction: self.transaction, time, ..draft })
    }

    /// Offers an entry that makes `snapshot` the head of `branch`. `head` is its first parent.
    pub(crate) async fn offer_commit(
        &self,
        mut draft: Entry,
        branch: &str,
        head: &Version,
        merged: Option<CommitId>,
        snapshot: &Snapshot,
        message: &str,
    ) -> Result<Option<Version>> {
        let (id, snapshot) = self.add_commit(&mut draft, head, merged, snapshot, message).await?;
        self.log.set_head(&mut draft, branch, Some(id)).await?;
        Ok(self.offer(draft).await?.map(|entry| Version { entry: Some(entry), snapshot }))
    }

    /// Stores a snapshot's manifest, and puts its commit in a draft. Gives the snapshot as stored.
    pub(crate) async fn add_commit(
        &self,
        draft: &mut Entry,
        head: &Version,
        merged: Option<CommitId>,
        snapshot: &Snapshot,
        message: &str,
    ) -> Result<(CommitId, Snapshot)> {
        self.log.store().check_create_only(PROBE).await?;
        // A fence after this epoch would take our slot, so the manifest is never below the floor.
        let epoch = draft.slot.saturating_sub(1);
        let mut manifest =
            ManifestBuilder::new(ObjectName::new(ObjectType::Manifest, epoch, os_random()));
        let schema = match head.record() {
            Some(record) if head.snapshot.schema() == snapshot.schema() => record.schema,
            _ => snapshot.schema().check().and_then(|()| manifest.add(snapshot.schema()))?,
        };
        let tree = manifest.add_tree(snapshot.tree())?;
        draft.require_codecs(snapshot.schema(), &manifest);
        self.log.storage.put_manifest(manifest).await?;

        let id = CommitId::new(draft.slot as u32, head.id(), os_random());
        let snapshot = snapshot.with_tree(tree.clone());
        let parents = head.id().into_iter().chain(merged).collect();
        draft.commit = Some(CommitRecord {
            id,
            parents,
            message: message.to_owned(),
            author: author(),
            schema,
            tree,
        });
        Ok((id, snapshot))
    }

    /// Offers an entry. When this gives it back, it is durable, with all that it refers to.
    pub(crate) async fn offer(&self, entry: Entry) -> Result<Option<Arc<Entry>>> {
        let store = self.log.store();
        entry
            .check()
            .map_err(|_| Error::unsupported("the dataset has used up its log slots or row ids"))?;
        store.check_create_only(PROBE).await?;
        store.sync().await?;
        if !self.send(entry.slot, entry.to_record()?.into()).await? {
            return Ok(None);
        }
        if let Ok(hint) = (Hint { slot: entry.slot }).to_record() {
            // Readers find the entry without the hint, only more slowly.
            store.leave_hint(Hint::PATH, hint.into(), &Entry::path(entry.slot)).await;
        }
        Ok(Some(self.log.remember(entry)))
    }

    /// Whether the slot became ours. A reply cannot tell: a put that landed and was retried comes
    /// back as "already exists", and so may one that wrote nothing. The slot's content can.
    async fn send(&self, slot: u64, bytes: Bytes) -> Result<bool> {
        let (store, path) = (self.log.store(), Entry::path(slot));
        let local = store.local_path().is_some();
        let mut sends = 0;
        loop {
            sends += 1;
            let Err(failure) = store.create(&path, bytes.clone()).await else { return Ok(true) };
            let taken = failure.kind() == io::ErrorKind::AlreadyExists;
            let hopeless = match self.log.probe(slot).await {
                Ok(Some(found)) if found.transaction != self.transaction => return Ok(false),
                // On a disk, any other failure with the entry in place is a failure to sync it.
                Ok(Some(_)) if local && !taken => true,
                Ok(Some(_)) => return Ok(true),
                Ok(None) if local || (sends == 1 && is_refusal(&failure)) => {
                    return Err(Error::unavailable(format!("nothing was committed: {failure}"))
                        .with_source(failure));
                }
                Ok(None) => false,
                Err(error) => error.kind() != ErrorKind::Unavailable,
            };
            if hopeless || sends == SENDS {
                let message = format!(
                    "the commit was sent but not confirmed, so it may or may not have landed; \
                     read the log before trying again: {failure}"
                );
                return Err(Error::new(ErrorKind::OutcomeUnknown, message).with_source(failure));
            }
            tracing::warn!(%failure, "a commit got no answer, so it is sent again");
            pause(Duration::from_millis(2 << sends).mul_f64(os_random())).await;
        }
    }
}

/// Whether the store answered, and said no.
fn is_refusal(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), PermissionDenied | StorageFull | Unsupported | InvalidInput | NotFound)
}

/// Refuses to commit objects that a collector may have swept.
pub(crate) fn check_floor(draft: &Entry, oldest_epoch: Option<u64>) -> Result<()> {
    match oldest_epoch {
        Some(epoch) if epoch < draft.floor => Err(Error::conflict(
            "garbage collection ran with a grace period shorter than this write took, and may have \
             deleted its data, so nothing was committed; write it again, and give gc a longer grace",
        )),
        _ => Ok(()),
    }
}

/// Sleeps on Cenote's runtime, since the caller's executor may have no timer.
async fn pause(length: Duration) {
    _ = cenote_store::runtime().spawn(async move { tokio::time::sleep(length).await }).await;
}

fn author() -> String {
    let names = ["CENOTE_AUTHOR", "USER", "LOGNAME", "USERNAME"];
    let author =
        names.iter().find_map(|name| std::env::var(name).ok().filter(|name| !name.is_empty()));
    author.unwrap_or_else(|| "unknown".to_owned())
}
