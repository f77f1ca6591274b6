//! Rewriting a branch so that its objects are of a good size, and hold nothing that it has lost.

use std::collections::{BTreeMap, HashMap, HashSet};

use cenote_dataset::{
    Snapshot,
    engine::{Located, Writer, concurrently},
};
use cenote_format::{
    Column, ColumnId, IdSet, Result, RowId, Schema,
    layout::{Fragment, ObjectName, Span, Spans, Stamp, Tree},
};

use crate::{
    Commit, Dataset,
    commit::Version,
    compare::ROWS_AT_ONCE,
    protocol::{Attempts, check_floor},
    untidy::Untidy,
};

/// Past so many runs of changed cells, a change is applied and packed before it goes on.
pub(crate) const MOST_RUNS: usize = 1 << 19;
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
        let rewritten =
            Rewritten::of(&snapshot.with_schema(by_keys(snapshot.schema())?), &mut writer).await?;

        let mut attempts = Attempts::new(&self.log);
        loop {
            let draft = attempts.draft().await?;
            let head = self.log.head(&draft, branch).await?;
            let (snapshot, report) = rewritten.onto(&head.snapshot, writer.stamp()).await?;
            if report.cells == 0 && !uses_stale_manifests(&head).await? {
                return Ok(report);
            }
            check_floor(&draft, writer.epoch_of_objects())?;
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

/// A snapshot with its untidy cells in new chunks.
struct Rewritten {
    snapshot: Snapshot,
    /// Ranges around those cells.
    untidy: BTreeMap<ColumnId, IdSet>,
    /// The tiled samples that were rewritten.
    repacked: BTreeMap<ColumnId, IdSet>,
}

impl Rewritten {
    async fn of(old: &Snapshot, writer: &mut Writer) -> Result<Self> {
        let (windows, mut surveys) = (old.windows().await?, BTreeMap::<_, Untidy>::new());
        for window in &windows {
            for (column, spans) in old.fragment(&window.clone().into()).await?.cells {
                let survey = surveys.entry(column).or_default();
                spans.as_slice().iter().for_each(|span| survey.push(span));
            }
        }
        let (mut snapshot, mut untidy, mut repacked) =
            (old.clone(), BTreeMap::new(), BTreeMap::new());
        for column in old.schema().columns() {
            let Some(survey) = surveys.get_mut(&column.id()) else { continue };
            let stretches = survey.finish();
            for stretch in &stretches {
                for window in
                    &windows[windows.partition_point(|window| window.end <= stretch.start)..]
                {
                    let ids = window.start.max(stretch.start)..window.end.min(stretch.end);
                    if ids.is_empty() {
                        break;
                    }
                    rewrite(old, column, &old.spans(column.id(), &ids.into()).await?, writer)
                        .await?;
                    if writer.stored_spans() > MOST_RUNS {
                        snapshot =
                            snapshot.patched(&writer.take_stored().into()).await?.packed()?;
                    }
                }
                writer.close(column.id());
            }
            untidy.insert(column.id(), IdSet::from_runs(stretches));
            repacked.insert(column.id(), repack_tiles(old, column, &survey.tiled, writer).await?);
        }
        let snapshot = snapshot.patched(&writer.flush().await?.into()).await?;
        Ok(Self { snapshot, untidy, repacked })
    }

    /// The head, in all new nodes, with each rewritten cell that it has not changed meanwhile.
    async fn onto(&self, head: &Snapshot, stamp: Stamp) -> Result<(Snapshot, Compaction)> {
        let (mut result, mut report) = (head.with_tree(Tree::default()), Compaction::default());
        let (mut chunks_before, mut chunks_after) = (HashSet::new(), HashSet::new());
        for window in head.windows().await? {
            let window = window.into();
            let (before, mut usable) = (head.fragment(&window).await?, Fragment::default());
            for (column, spans) in self.snapshot.fragment(&window).await?.cells {
                let lists = self.untidy.get(&column).zip(self.repacked.get(&column));
                let Some((untidy, repacked)) = lists else { continue };
                let spans = spans.only(&untidy.union(repacked));
                let mut kept = spans.without(&spans.differences(before.column(column)));
                let count = kept.ids().len();
                report.cells += count;
                report.cells_given_up += spans.ids().len() - count;
                if !repacked.is_empty() {
                    kept = restamped(&kept, repacked, stamp);
                }
                usable.cells.insert(column, kept);
            }
            let after = before.patched(&usable.into());
            chunks_before.extend(before.chunks().map(|chunk| chunk.home.clone()));
            chunks_after.extend(after.chunks().map(|chunk| chunk.home.clone()));
            result = result.patched(&after.into()).await?.packed()?;
        }
        report.chunks_before = chunks_before.len() as u64;
        report.chunks_after = chunks_after.len() as u64;
        Ok((result, report))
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
fn restamped(spans: &Spans, repacked: &IdSet, stamp: Stamp) -> Spans {
    let restamp = |span: &Span| Span { stamp, ..span.clone() };
    spans.overlaid(&spans.only(repacked).as_slice().iter().map(restamp).collect())
}

/// The schema with each class named by its key, so that a label is rewritten under the very key
/// that it had, even where a merge has given one name two.
fn by_keys(schema: &Schema) -> Result<Schema> {
    let by_keys = |column: &Column| {
        column.clone().with_classes(column.classes().entries().map(|(key, _)| key).collect())
    };
    Schema::from_parts(schema.columns().iter().map(by_keys).collect(), Default::default())
}

async fn rewrite(
    snapshot: &Snapshot,
    column: &Column,
    spans: &Spans,
    writer: &mut Writer,
) -> Result<()> {
    let ids = spans.ids();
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
    Ok(())
}

/// Rewrites the tiled samples that share a chunk with replaced tiles, and gives their rows.
async fn repack_tiles(
    snapshot: &Snapshot,
    column: &Column,
    tiled: &[Span],
    writer: &mut Writer,
) -> Result<IdSet> {
    let mut repacked = Vec::new();
    for span in tiled {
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
