//! Checking every checksum and reference.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    sync::Arc,
};

use cenote_dataset::engine::{Storage, concurrently};
use cenote_format::{
    Column, Result,
    layout::{ChunkRef, Entry, Home},
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    Commit, Damage, Dataset, IntoStore,
    log::{ENTRIES_AT_ONCE, Log, RACES_WITH_GC, outrun_by_gc},
    place::no_dataset,
    reach::{Reach, note_damage},
};

/// How many chunks are in memory at once.
pub(crate) const CHUNKS_AT_ONCE: usize = 8;

/// What [`Dataset::verify`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Verification {
    /// How many commits were checked: all that have not expired, on every branch.
    pub commits: u64,
    /// How many log entries, manifests and chunks were checked.
    pub objects: u64,
    /// How many bytes were read.
    pub bytes: u64,
    /// Each damaged object, once. Empty if all is well.
    pub damage: Vec<Damage>,
    /// The newest commit that reads whole.
    pub newest_intact: Option<Commit>,
}

impl Dataset {
    /// Reads all of a dataset, past any cache, and checks it. It works on one too damaged to open,
    /// and never writes. Damage is in the report; an error means that the check could not be made.
    pub async fn verify(place: impl IntoStore) -> Result<Verification> {
        let store = place.into_store()?.without_cache();
        for _ in 0..RACES_WITH_GC {
            let log = Log::new(store.clone());
            let mut damage = Vec::new();
            let before = store.stats();
            let (slots, roots) = log.check_entries(&mut damage).await?;
            let (_, horizon) = log.limits();
            let mut report = log.check_commits(&roots, damage).await?;
            // What a collection deleted under the check is no damage.
            if report.damage.is_empty() || log.state().await.is_err() || log.limits().1 == horizon {
                report.objects += slots;
                report.bytes = (store.stats() - before).bytes_read;
                return Ok(report);
            }
        }
        Err(outrun_by_gc())
    }
}

impl Log {
    async fn check_commits(
        &self,
        roots: &[Arc<Entry>],
        mut damage: Vec<Damage>,
    ) -> Result<Verification> {
        let mut reach = Reach::of(&self.storage, roots).await?;
        let broken_manifests: HashSet<_> =
            reach.damage.iter().map(|damage| damage.object.clone()).collect();
        damage.append(&mut reach.damage);
        let checks: Vec<_> = reach
            .chunks
            .values()
            .map(|(chunk, column)| check_chunk(&self.storage, chunk, column))
            .collect();
        let checked: Vec<_> =
            stream::iter(checks).buffer_unordered(CHUNKS_AT_ONCE).try_collect().await?;
        let mut broken_chunks = HashSet::new();
        for (chunk, result) in checked {
            // A tiled sample has many objects, and the error names the damaged one.
            let named = |name: &String| {
                result.as_ref().is_err_and(|error| error.to_string().contains(name))
            };
            let object = chunk.objects().map(|(name, _)| name.to_string()).find(named);
            let object = object.unwrap_or_else(|| "a chunk inside a manifest".to_owned());
            if note_damage(&mut damage, object, result)?.is_none() {
                broken_chunks.insert(&chunk.home);
            }
        }

        let mut newest_intact = None;
        for root in roots.iter().rev() {
            if (broken_manifests.is_empty() && broken_chunks.is_empty())
                || is_intact(&self.storage, root, &broken_chunks).await?
            {
                newest_intact = Commit::of(root);
                break;
            }
        }
        damage.sort_by(|a, b| a.object.cmp(&b.object));
        damage.dedup_by(|a, b| a.object == b.object);
        let (commits, objects) = (roots.len() as u64, reach.objects().len() as u64);
        Ok(Verification { commits, objects, bytes: 0, damage, newest_intact })
    }
}

async fn check_chunk<'a>(
    storage: &Storage,
    chunk: &'a ChunkRef,
    column: &Column,
) -> Result<(&'a ChunkRef, Result<()>)> {
    Ok((chunk, storage.verify_chunk(chunk, column).await))
}

async fn is_intact(storage: &Storage, root: &Arc<Entry>, broken: &HashSet<&Home>) -> Result<bool> {
    let reach = Reach::of(storage, std::slice::from_ref(root)).await?;
    Ok(reach.damage.is_empty() && broken.iter().all(|home| !reach.chunks.contains_key(*home)))
}

impl Log {
    /// Reads every entry. Gives their count, and those with a live commit, oldest first.
    async fn check_entries(&self, damage: &mut Vec<Damage>) -> Result<(u64, Vec<Arc<Entry>>)> {
        let mut slots: BTreeSet<u64> = self.hint().await?.into_iter().collect();
        match self.store().list(Entry::FOLDER).await {
            Ok(objects) => {
                slots.extend(objects.iter().filter_map(|object| Entry::slot_of(&object.path)))
            }
            // A web server cannot be listed.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                let state = note_damage(damage, Entry::FOLDER, self.state().await)?;
                slots.extend(state.map(|state| state.slot).into_iter().chain([0]));
                let last = slots.last().copied().unwrap_or(0);
                for start in (0..last).step_by(ENTRIES_AT_ONCE as usize) {
                    // The hint may name a slot far beyond the log.
                    if start > 0 && matches!(self.probe(start).await, Ok(None)) {
                        break;
                    }
                    slots.extend(start..last.min(start + ENTRIES_AT_ONCE));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {}
            Err(error) => return Err(error.into()),
        }
        if slots.is_empty() {
            return Err(no_dataset(self.store()));
        }
        let reads: Vec<_> =
            slots.iter().map(|&slot| async move { Ok(self.entry(slot).await) }).collect();
        let mut listed = slots.iter().copied().zip(concurrently(reads).await?).peekable();
        let (mut entries, mut slot) = (Vec::new(), 0);
        while listed.peek().is_some() {
            // A listing may miss an entry that is being added. Of a real gap, the start is reported.
            let (read, next) = match listed.next_if(|(listed, _)| *listed == slot) {
                Some((_, read)) => (read, slot + 1),
                None => match self.probe(slot).await.transpose() {
                    Some(read) => (read, slot + 1),
                    None => {
                        (Err(self.missing(slot)), listed.peek().map_or(slot + 1, |next| next.0))
                    }
                },
            };
            entries.extend(note_damage(damage, Entry::path(slot), read)?);
            slot = next;
        }
        let count = entries.len() as u64;
        let Some(state) = entries.last().cloned() else { return Ok((count, Vec::new())) };
        // If the entry that lists them is damaged, that is reported above.
        let kept = self.kept(&state).await.unwrap_or_default();
        entries.retain(|entry| {
            entry
                .commit
                .as_ref()
                .is_some_and(|commit| entry.slot >= state.horizon || kept.contains(&commit.id))
        });
        Ok((count, entries))
    }
}
