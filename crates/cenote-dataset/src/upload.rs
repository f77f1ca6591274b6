//! Chunks into the store, under one writer's epoch.

use std::sync::Arc;

use cenote_format::{
    Error, Result,
    layout::{ChunkBuilder, ChunkRef, Extent, ObjectName, ObjectType, SealedChunk},
};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::{random::os_random, storage::Storage};

/// Stores chunks, and remembers which objects it made. Clones share that list.
#[derive(Clone, Debug)]
pub(crate) struct Uploader {
    pub(crate) storage: Storage,
    epoch: u64,
    /// Never the older objects that a new chunk refers to, which are not ours to discard.
    made: Arc<Mutex<Vec<ObjectName>>>,
}

impl Uploader {
    pub(crate) fn new(storage: Storage, epoch: u64) -> Self {
        Self { storage, epoch, made: Arc::default() }
    }

    pub(crate) fn epoch_of_objects(&self) -> Option<u64> {
        self.made.lock().first().map(ObjectName::epoch)
    }

    fn name(&self) -> ObjectName {
        ObjectName::new(ObjectType::Chunk, self.epoch, os_random())
    }

    async fn put(&self, name: ObjectName, sealed: SealedChunk) -> Result<ChunkRef> {
        if !sealed.parts.is_empty() {
            self.made.lock().push(name);
            self.storage.store().put(&name.to_string(), sealed.parts).await?;
        }
        Ok(sealed.chunk)
    }

    /// Stores a chunk, unless it is small enough for the manifest.
    pub(crate) async fn chunk(&self, builder: ChunkBuilder) -> Result<Arc<ChunkRef>> {
        let name = self.name();
        self.put(name, builder.seal(name)?).await.map(Arc::new)
    }

    /// Stores a chunk of tiles, and says where its index is.
    pub(crate) async fn tiles(&self, builder: ChunkBuilder) -> Result<Extent> {
        let name = self.name();
        let (index, sealed) = builder.seal_apart(name)?;
        self.put(name, sealed).await.map(|_| index)
    }

    /// Deletes the objects that it made, and stops at the first failure.
    pub(crate) async fn discard(&self) {
        let made = std::mem::take(&mut *self.made.lock());
        for object in made {
            if self.storage.store().delete(&object.to_string()).await.is_err() {
                return;
            }
        }
    }
}

/// The result of an upload that runs as a task. This may be cancelled and tried again.
pub(crate) async fn outcome<T>(task: &mut JoinHandle<Result<T>>) -> Result<T> {
    task.await.map_err(|stopped| Error::unavailable(format!("an upload stopped: {stopped}")))?
}
