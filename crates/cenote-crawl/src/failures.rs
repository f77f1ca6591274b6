//! The table of failures: a dataset of its own, in a folder of the one that is imported into.
//!
//! No commit spans two datasets, so a checkpoint stages its failures, commits their description
//! with its progress, and only then adds them to the table. The table counts each share's rows in
//! its metadata. Whoever finds that count behind the progress finishes the last step.

use base64::{Engine, prelude::BASE64_STANDARD};
use cenote_dataset::{Snapshot, engine::Scan};
use cenote_format::{Column, DType, Error, ErrorKind, Result, RowId};
use cenote_version::{Dataset, Staged, Transaction};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    crawl::Subject,
    failure::{Failure, Reason},
    job::{self, Job, Progress},
};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Count {
    listed: u64,
    /// As in [`Progress`].
    nonce: u32,
}

pub(crate) struct Failures {
    table: Dataset,
    /// Those since the last checkpoint.
    recent: Option<Transaction>,
}

impl Failures {
    /// The table of a dataset's branch. It comes to exist with its first row.
    pub(crate) async fn of(dataset: &Dataset) -> Result<Self> {
        let folder = match dataset.branch() {
            Some("main") | None => "failures".to_owned(),
            Some(branch) => format!("failures-{}", branch.replace('/', "+")),
        };
        let table = Dataset::open_or_new(dataset.store().folder(&folder)?).await?;
        Ok(Self { table, recent: None })
    }

    pub(crate) fn location(&self) -> &str {
        self.table.store().location()
    }

    pub(crate) async fn add(
        &mut self,
        job: &Job,
        subject: &Subject,
        failure: Failure,
    ) -> Result<()> {
        let recent = match &mut self.recent {
            Some(recent) => recent,
            none => none.insert(begin(&self.table).await?),
        };
        let status = if let Reason::Status(code) = failure.reason { Some(code) } else { None };
        let row = [
            ("url", subject.url.clone().into()),
            ("reason", failure.reason.name().into()),
            ("status", status.map(i32::from).into()),
            ("detail", failure.detail.into()),
            ("job", job.name.as_str().into()),
            ("row", (subject.number as i64).into()),
            ("place", subject.place.to_string().into()),
        ];
        recent.append(row).await.map(drop)
    }

    /// The places among its share's rows of those that are listed, in order.
    pub(crate) async fn places(&self, job: &Job) -> Result<Vec<u64>> {
        let table = self.table.snapshot();
        if table.is_empty() {
            return Ok(Vec::new());
        }
        let mut places: Vec<_> =
            listed(&table, job).await?.into_iter().map(|(_, place)| place).collect();
        places.sort_unstable();
        Ok(places)
    }

    /// Stores the recent failures, and describes them for [`Progress::failures`].
    pub(crate) async fn stage(&mut self) -> Result<Option<String>> {
        let Some(recent) = self.recent.take() else { return Ok(None) };
        Ok(Some(BASE64_STANDARD.encode(recent.stage().await?.to_bytes()?)))
    }

    /// Makes the table list the failures of `progress`, which `dataset` has committed. It says
    /// whether it could: the table may have been deleted.
    pub(crate) async fn settle(
        &self,
        dataset: &Dataset,
        job: &Job,
        progress: &Progress,
    ) -> Result<bool> {
        let count = || job::item::<Count>(self.table.snapshot().schema(), &job.share_key());
        loop {
            self.table.refresh().await?;
            let before = count()?;
            let listed = before.unwrap_or_default().listed;
            if listed == progress.failed {
                return Ok(true);
            }
            let mut transaction = begin(&self.table).await?;
            let is_whole = if listed < progress.failed {
                add_staged(&mut transaction, progress, listed).await?
            } else {
                // The table was read first, so it is ahead of this read only after a revert,
                // or once failures are to be tried again.
                dataset.refresh().await?;
                check_alone(dataset, job, progress)?;
                transaction.delete(undone(&self.table.snapshot(), job, progress).await?).await?;
                true
            };
            transaction.set_message(format!("List the failures of {}", job.share_key()));
            let after = Count { listed: progress.failed, nonce: rand::random() };
            transaction.metadata_mut(None)?.insert(job.share_key(), json!(after));
            match transaction.commit().await {
                Err(error) if error.kind() == ErrorKind::Conflict && count()? != before => {}
                result => return result.map(|done| is_whole && done.skipped.is_empty()),
            }
        }
    }
}

/// Refuses to go on if the dataset's progress is not what this process last read or wrote.
pub(crate) fn check_alone(dataset: &Dataset, job: &Job, progress: &Progress) -> Result<()> {
    let stored: Option<Progress> = job::item(dataset.snapshot().schema(), &job.share_key())?;
    if stored.unwrap_or_default() == *progress {
        return Ok(());
    }
    Err(Error::conflict(format!(
        "another process has committed share {}/{} of the job {:?}, so this one stopped; no row \
         was added twice",
        job.share.0, job.share.1, job.name
    )))
}

async fn begin(table: &Dataset) -> Result<Transaction> {
    let columns = [
        Column::text("url"),
        Column::text("reason"),
        Column::scalar("status", DType::I32),
        Column::text("detail"),
        Column::text("job"),
        Column::scalar("row", DType::I64),
        Column::text("place"),
    ];
    let mut transaction = table.transaction("").await?;
    for column in columns {
        if transaction.schema().get(column.name()).is_none() {
            transaction.add_column(column)?;
        }
    }
    Ok(transaction)
}

/// Adds the last checkpoint's failures, and says whether the table then has all.
async fn add_staged(
    transaction: &mut Transaction,
    progress: &Progress,
    listed: u64,
) -> Result<bool> {
    let Some(text) = &progress.failures else { return Ok(false) };
    let staged = Staged::from_bytes(&BASE64_STANDARD.decode(text).unwrap_or_default())?;
    let is_whole = listed + staged.len() == progress.failed;
    match transaction.add_staged(staged).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        result => result.map(|()| is_whole),
    }
}

/// The table's rows about rows of the share that are not done.
async fn undone(table: &Snapshot, job: &Job, progress: &Progress) -> Result<Vec<RowId>> {
    let undone =
        listed(table, job).await?.into_iter().filter(|(_, place)| !progress.is_done(*place));
    table.ids_at(&undone.map(|(position, _)| position).collect::<Vec<_>>()).await
}

/// The position of each of the share's failures in the table, with its place among the share's rows.
async fn listed(table: &Snapshot, job: &Job) -> Result<Vec<(u64, u64)>> {
    let mut scan = Scan::new(std::sync::Arc::new(table.clone()), ["job", "row"]);
    let mut found = Vec::new();
    let (index, count) = job.share;
    while let Some((positions, mut cells)) = scan.next().await? {
        let names = cells.remove(0).read().await?.into_values()?;
        let rows = cells.remove(0).read().await?.into_values()?;
        for ((position, name), row) in positions.zip(names).zip(rows) {
            let row = row.as_i64().map(|row| row as u64).filter(|row| row % count == index);
            let row = row.filter(|_| name.as_str() == Some(&job.name));
            found.extend(row.map(|row| (position, row / count)));
        }
    }
    Ok(found)
}
