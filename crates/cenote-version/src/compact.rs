//! Rewriting a branch so that its objects are of a good size, and hold nothing that it has lost.

use std::collections::{BTreeMap, HashMap};

use cenote_dataset::{
    Snapshot,
    engine::{Located, Writer, concurrently},
};
use cenote_format::{
    Column, ColumnId, IdSet, Result, RowId, Schema,
    layout::{CHUNK_ROWS, CHUNK_TARGET, Fragment, ObjectName, Span, Spans, Stamp, Tree},
};

use crate::{
    Commit, Dataset,
    commit::Version,
    compare::ROWS_AT_ONCE,
    protocol::{Attempts, check_floor},
    reconcile::everything,
};

/// A chunk below both of these is joined with its neighbours.
const LOWER_BOUND: (u64, u32) = (CHUNK_TARGET / 4, CHUNK_ROWS / 4);
/// How many bytes of cells are read at once.
const BYTES_AT_ONCE: u64 = 32 << 20;

/// What a compaction did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Compaction {
    /// Its commit, or `None` if there was nothing to do.
    pub commit: Option<Commit>,
    /// How many chunks the branch had.
    pub chunks_before: u64,
    /// How many it has now.
    pub chunks_after: u64,
    /// How many cells were rewritten.
    pub cells: u64,
    /// How many more were given up, because another writer changed them meanwhile.
    pub cells_given_up: u64,
}

impl Dataset {
    /// Folds the branch's patches and deletions into chunks of the target size, as one commit that
    /// changes no value, id or diff. It never conflicts. Another writer conflicts with it only
    /// over a tiled sample whose replaced tiles it leaves behind.
    ///
    /// The commit refers to no object with a deleted or replaced value in it. Those go when
    /// [`Dataset::gc`] expires the commits that use them.
    pub async fn compact(&self, message: Option<&str>) -> Result<Compaction> {
        self.log.despite_gc(|| self.compact_head(message)).await
    }

    async fn compact_head(&self, message: Option<&str>) -> Result<Compaction> {
        let (branch, mut writer) = (self.writable()?, self.writer().await?);
        self.refresh().await?;
        let snapshot = self.snapshot();
        let (all, snapshot) = (
            snapshot.fragment(&everything()).await?,
            snapshot.with_schema(by_keys(snapshot.schema())?),
        );
        let mut repacked = BTreeMap::new();
        for column in snapshot.schema().columns() {
            let spans = all.column(column.id());
            for ids in untidy_runs(spans) {
                rewrite(&snapshot, column, spans, &ids, &mut writer).await?;
            }
            repacked
                .insert(column.id(), repack_tiles(&snapshot, column, spans, &mut writer).await?);
        }
        let rewritten = writer.flush().await?;
        let cells = |fragment: &Fragment| {
            fragment.cells.values().map(|spans| spans.ids().len()).sum::<u64>()
        };

        let mut attempts = Attempts::new(&self.log);
        loop {
            let draft = attempts.draft().await?;
            let head = self.log.head(&draft, branch).await?;
            let before = head.snapshot.fragment(&everything()).await?;
            let mut usable = rewritten.clone();
            for (column, spans) in &mut usable.cells {
                *spans = spans.without(&spans.differences(before.column(*column)));
            }
            let chunks_before = before.chunks().count() as u64;
            let mut report = Compaction {
                commit: None,
                chunks_before,
                chunks_after: chunks_before,
                cells: cells(&usable),
                cells_given_up: cells(&rewritten) - cells(&usable),
            };
            if report.cells == 0 && !uses_stale_manifests(&head).await? {
                return Ok(report);
            }
            restamp(&mut usable, &repacked, writer.stamp());
            check_floor(&draft, writer.epoch_of_objects())?;
            let after = before.patched(&usable.into());
            report.chunks_after = after.chunks().count() as u64;
            let snapshot = head.snapshot.with_tree(Tree::default()).patched(&after.into()).await?;
            let message = message.unwrap_or("Compact");
            // The schema is written again too, as its old manifest may hold deleted values.
            let parent = head.without_content();
            if let Some(version) =
                attempts.offer_commit(draft, branch, &parent, None, &snapshot, message).await?
            {
                return Ok(Compaction { commit: Some(self.landed(version)?), ..report });
            }
        }
    }
}

/// Whether a commit's manifests hold records that it does not use. Such a record may have the
/// inline chunks and the statistics of cells that are gone.
async fn uses_stale_manifests(version: &Version) -> Result<bool> {
    let Some(commit) = version.record() else { return Ok(false) };
    let storage = version.snapshot.storage();
    let mut used = HashMap::<_, u64>::new();
    for extent in storage.node_extents(&commit.tree).await?.into_iter().chain([commit.schema]) {
        *used.entry(extent.object).or_default() += extent.length;
    }
    let is_stale = |(manifest, used): (ObjectName, u64)| async move {
        let size = storage.store().size(&manifest.to_string()).await;
        Ok(size.map_err(|error| storage.read_failed(manifest, error))? > used)
    };
    Ok(concurrently(used.into_iter().map(is_stale).collect()).await?.contains(&true))
}

/// Gives repacked samples a new stamp. A region write that began before must conflict, since it
/// keeps the sample's old tiles for as long as the stamp is the one that it saw.
fn restamp(cells: &mut Fragment, repacked: &BTreeMap<ColumnId, IdSet>, stamp: Stamp) {
    let restamped = cells.restamped(stamp);
    for (column, spans) in &mut cells.cells {
        if let Some(ids) = repacked.get(column) {
            *spans = spans.overlaid(&restamped.column(*column).only(ids));
        }
    }
}

/// The schema with each class named by its key, so that a label is rewritten under the very key
/// that it had, even where a merge has given one name two.
fn by_keys(schema: &Schema) -> Result<Schema> {
    let by_keys = |column: &Column| {
        column.clone().with_classes(column.classes().entries().map(|(key, _)| key).collect())
    };
    Schema::from_parts(schema.columns().iter().map(by_keys).collect(), Default::default())
}

/// The cells between chunks that are good as they are, where rewriting them would gain something.
fn untidy_runs(spans: &Spans) -> Vec<IdSet> {
    let whole = |uses: &[Span]| {
        uses.iter().try_fold(0, |row, span| (span.row == row).then(|| span.rows().end))
            == Some(uses[0].chunk.stats.rows)
    };
    let large = |span: &Span| {
        let stats = &span.chunk.stats;
        stats.bytes >= LOWER_BOUND.0 || stats.rows >= LOWER_BOUND.1 || span.chunk.is_tiled()
    };
    let chunks: Vec<&[Span]> =
        spans.as_slice().chunk_by(|a, b| a.chunk.home == b.chunk.home).collect();
    (chunks.split(|uses| whole(uses) && large(&uses[0])))
        .filter(|run| run.len() > 1 || run.first().is_some_and(|uses| !whole(uses)))
        .map(|run| IdSet::from_runs(run.iter().copied().flatten().map(|span| span.ids.clone())))
        .collect()
}

async fn rewrite(
    snapshot: &Snapshot,
    column: &Column,
    spans: &Spans,
    ids: &IdSet,
    writer: &mut Writer,
) -> Result<()> {
    for start in (0..ids.len()).step_by(ROWS_AT_ONCE as usize) {
        let ids = ids.slice(start..start + ROWS_AT_ONCE);
        let mut located = [snapshot.locate_ids(column.name(), &(&ids).into()).await?];
        let mut done = 0;
        while done < ids.len() {
            let count = Located::rows_within(&located, BYTES_AT_ONCE);
            let samples = located[0].split_to(count).read_as_stored().await?;
            let written = spans.only(&ids.slice(done..done + count as u64));
            let runs: Vec<_> =
                written.as_slice().iter().map(|span| (span.ids.clone(), span.stamp)).collect();
            writer.ready().await?;
            writer.put_samples(column, &runs, samples)?;
            done += count as u64;
        }
    }
    writer.close(column.id());
    Ok(())
}

/// Rewrites the tiled samples that share a chunk with replaced tiles, and gives their rows.
async fn repack_tiles(
    snapshot: &Snapshot,
    column: &Column,
    spans: &Spans,
    writer: &mut Writer,
) -> Result<IdSet> {
    let mut repacked = Vec::new();
    for span in spans.as_slice().iter().filter(|span| span.chunk.is_tiled()) {
        for id in span.ids.clone().map(RowId) {
            let cell = snapshot.cells(column.name(), &[id]).await?.remove(0);
            if let Some(sample) = writer.repack_tiles(column, &cell).await? {
                writer.ready().await?;
                writer.put_sample(column, id, span.stamp, sample)?;
                repacked.push(id);
            }
        }
    }
    Ok(repacked.into_iter().collect())
}
