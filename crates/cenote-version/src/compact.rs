//! Rewriting small, patched and partly deleted chunks as whole ones.

use cenote_dataset::{
    Snapshot,
    engine::{Sample, Writer},
};
use cenote_format::{
    Column, IdSet, Result, RowId, Schema,
    layout::{CHUNK_ROWS, CHUNK_TARGET, Fragment, Span, Spans, Tree},
};

use crate::{
    Commit, Dataset,
    compare::{ROWS_AT_ONCE, runs_to_read},
    protocol::{Attempts, check_floor},
    reconcile::everything,
};

/// A chunk below both of these is joined with its neighbours.
const LOWER_BOUND: (u64, u32) = (CHUNK_TARGET / 4, CHUNK_ROWS / 4);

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
    /// changes no value, id or diff. It never conflicts, and makes no other writer conflict.
    ///
    /// The space comes back when [`Dataset::gc`] expires the commits that use the old chunks.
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
        for column in snapshot.schema().columns() {
            for ids in untidy_runs(all.column(column.id())) {
                rewrite(&snapshot, column, all.column(column.id()), &ids, &mut writer).await?;
            }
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
            if report.cells == 0 {
                return Ok(report);
            }
            check_floor(&draft, writer.epoch_of_objects())?;
            let after = before.patched(&usable.into());
            report.chunks_after = after.chunks().count() as u64;
            let snapshot = head.snapshot.with_tree(Tree::default()).patched(&after.into()).await?;
            let message = message.unwrap_or("Compact");
            if let Some(version) =
                attempts.offer_commit(draft, branch, &head, None, &snapshot, message).await?
            {
                return Ok(Compaction { commit: Some(self.landed(version)?), ..report });
            }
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
        let ids: Vec<RowId> = ids.slice(start..start + ROWS_AT_ONCE).iter().collect();
        let cells = snapshot.cells(column.name(), &ids).await?;
        for run in runs_to_read(&cells) {
            for (&id, sample) in ids[run.clone()].iter().zip(Sample::of_cells(&cells[run]).await?) {
                if let Some(span) = spans.find(id) {
                    writer.ready().await?;
                    writer.put_sample(column, id, span.stamp, sample)?;
                }
            }
        }
    }
    writer.close(column.id());
    Ok(())
}
