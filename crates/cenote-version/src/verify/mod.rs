//! Checking every checksum and reference.

mod entries;

use std::{collections::HashSet, sync::Arc};

use cenote_dataset::engine::Storage;
use cenote_format::{
    Column, Error, Result,
    layout::{ChunkRef, Entry, Home},
};
use cenote_store::Store;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    Commit, Damage, Dataset, IntoStore, LinkedPlace,
    dataset::MAIN,
    log::{Log, RACES_WITH_GC, outrun_by_gc},
    reach::{Reach, note_damage},
    targets::{self, Chunks, Rows},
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
    /// How many different links were followed, and their targets checked.
    pub links: u64,
    /// How many bytes were read.
    pub bytes: u64,
    /// Each damaged object, and each missing or changed target of a link, once.
    pub damage: Vec<Damage>,
    /// The links that were not checked, since their place is not allowed or refused access.
    pub unchecked: Vec<LinkedPlace>,
    /// Why one of those was not.
    pub refusal: Option<Error>,
    /// The newest commit in which no damage was found: of `main`, unless that has none.
    pub newest_intact: Option<Commit>,
}

impl Verification {
    /// Whether everything was checked, and nothing is damaged.
    pub fn is_intact(&self) -> bool {
        self.damage.is_empty() && self.unchecked.is_empty()
    }
}

impl Dataset {
    /// Reads all of a dataset, past any cache, and checks it. It works on one too damaged to open,
    /// and never writes. Damage is in the report; an error means that the check could not be made.
    ///
    /// It follows links into the places in `CENOTE_ALLOW_LINKS`, and reports the others as unchecked.
    pub async fn verify(place: impl IntoStore) -> Result<Verification> {
        let store = place.into_store()?;
        verify(&store, &Storage::new(store.clone())).await
    }

    /// Like [`verify`](Self::verify), and also follows links into the places that this handle
    /// [allows](Self::allow_links).
    pub async fn verify_with_links(&self) -> Result<Verification> {
        verify(self.store(), &self.log.storage).await
    }
}

async fn verify(store: &Store, allowing: &Storage) -> Result<Verification> {
    let store = store.without_cache();
    for _ in 0..RACES_WITH_GC {
        let log = Log::new(store.clone());
        let mut damage = Vec::new();
        let before = store.stats();
        let (slots, roots) = log.check_entries(&mut damage).await?;
        let (_, horizon) = log.limits();
        let mut report = log.check_commits(&roots, damage, allowing).await?;
        // What a collection deleted under the check is no damage.
        if report.damage.is_empty() || log.state().await.is_err() || log.limits().1 == horizon {
            report.objects += slots;
            report.bytes += (store.stats() - before).bytes_read;
            return Ok(report);
        }
    }
    Err(outrun_by_gc())
}

impl Log {
    async fn check_commits(
        &self,
        roots: &[Arc<Entry>],
        mut damage: Vec<Damage>,
        allowing: &Storage,
    ) -> Result<Verification> {
        let mut reach = Reach::of(&self.storage, roots).await?;
        let has_broken_manifests = !reach.damage.is_empty();
        damage.append(&mut reach.damage);
        let checks: Vec<_> = reach
            .chunks
            .values()
            .map(|(chunk, column)| check_chunk(&self.storage, chunk, column))
            .collect();
        let checked: Vec<_> =
            stream::iter(checks).buffer_unordered(CHUNKS_AT_ONCE).try_collect().await?;
        let (mut broken_chunks, mut linking) = (HashSet::new(), Chunks::new());
        for (chunk, column, result) in checked {
            // A tiled sample has many objects, and the error names the damaged one.
            let named = |name: &String| {
                result
                    .as_ref()
                    .is_err_and(|error| error.object().is_some_and(|object| object.ends_with(name)))
            };
            let object = chunk.objects().map(|(name, _)| name.to_string()).find(named);
            let object = object.unwrap_or_else(|| "a chunk inside a manifest".to_owned());
            match note_damage(&mut damage, object, result)? {
                None => _ = broken_chunks.insert(&chunk.home),
                Some(true) => _ = linking.insert(&chunk.home, (chunk, column)),
                Some(false) => {}
            }
        }
        let links = targets::check(&self.storage, allowing, roots, &linking).await;
        let mut links = note_damage(&mut damage, "a chunk of links", links)?.unwrap_or_default();
        damage.append(&mut links.damage);

        linking.retain(|home, _| links.broken.contains_key(*home));
        let is_sound = !has_broken_manifests && broken_chunks.is_empty();
        let mut newest_intact = None;
        for root in rescue_order(roots) {
            if (is_sound || is_intact(&self.storage, root, &broken_chunks).await?)
                && !has_any_of(&self.storage, root, &linking, &links.broken).await?
            {
                newest_intact = Commit::of(root);
                break;
            }
        }
        damage.sort_by(|a, b| a.object.cmp(&b.object));
        damage.dedup_by(|a, b| a.object == b.object);
        Ok(Verification {
            commits: roots.len() as u64,
            objects: reach.objects().len() as u64,
            links: links.links,
            bytes: links.bytes,
            damage,
            unchecked: links.unchecked.into_vec(),
            refusal: links.refusal,
            newest_intact,
        })
    }
}

/// The commits that have been the head of `main`, newest first, and then the others. Going back to
/// another branch's commit would bring in work that was never merged.
fn rescue_order(roots: &[Arc<Entry>]) -> Vec<&Arc<Entry>> {
    let heads: HashSet<_> = roots.iter().filter_map(|root| root.branches.get(MAIN)).collect();
    let mut order: Vec<_> = roots.iter().rev().collect();
    order
        .sort_by_key(|root| !root.commit.as_ref().is_some_and(|commit| heads.contains(&commit.id)));
    order
}

/// Checks a chunk, and says whether it has links. A failure does not stop the others in its group.
async fn check_chunk<'a>(
    storage: &Storage,
    chunk: &'a ChunkRef,
    column: &'a Column,
) -> Result<(&'a ChunkRef, &'a Column, Result<bool>)> {
    let check = async {
        storage.verify_chunk(chunk, column).await?;
        storage.has_links(chunk, column).await
    };
    Ok((chunk, column, check.await))
}

async fn is_intact(storage: &Storage, root: &Arc<Entry>, broken: &HashSet<&Home>) -> Result<bool> {
    let reach = Reach::of(storage, std::slice::from_ref(root)).await?;
    Ok(reach.damage.is_empty() && broken.iter().all(|home| !reach.chunks.contains_key(*home)))
}

/// Whether a commit has any of these `rows` of `chunks`.
async fn has_any_of(
    storage: &Storage,
    root: &Arc<Entry>,
    chunks: &Chunks<'_>,
    rows: &Rows,
) -> Result<bool> {
    let used = targets::rows_in_use(storage, std::slice::from_ref(root), chunks).await?;
    Ok(used.iter().any(|(home, used)| !used.intersection(&rows[home]).is_empty()))
}
