//! The table of saved views. `cenote-tql` makes and opens them.

use cenote_dataset::RowSource;
use cenote_format::{
    Error, Result, RowId,
    layout::{CommitId, Entry, ViewRecord, Views},
    suggest,
};
use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::{
    Dataset, Transaction,
    commit::Version,
    log::Log,
    materialize::copy_rows,
    protocol::{Attempts, check_floor},
    refs::MAX_NAME,
};

/// A query that is saved in a dataset by name, and always gives the same rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SavedView {
    /// Its name, which matches in any case.
    pub name: String,
    /// Its text.
    pub query: String,
    /// What `dataset` means in it.
    pub commit: CommitId,
    /// The seed of its random numbers.
    pub seed: u64,
    /// How many rows it has.
    pub rows: u64,
    /// When it was saved.
    pub time: DateTime<Utc>,
    /// Whether the dataset holds a copy of its rows, which is read in place of running the query.
    pub materialized: bool,
    #[serde(skip)]
    record: Box<ViewRecord>,
}

impl SavedView {
    fn new(name: &str, record: &ViewRecord) -> Self {
        Self {
            name: name.to_owned(),
            query: record.query.clone(),
            commit: record.commit,
            seed: record.seed,
            rows: record.rows,
            time: DateTime::from_timestamp_micros(record.time).unwrap_or_default(),
            materialized: record.copy.is_some(),
            record: Box::new(record.clone()),
        }
    }

    /// As it is stored.
    #[doc(hidden)]
    pub fn record(&self) -> &ViewRecord {
        &self.record
    }
}

/// What saving a view does to another of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfTaken {
    /// It fails.
    Refuse,
    /// It takes its place.
    Replace,
}

impl Log {
    pub(crate) async fn views(&self, state: &Entry) -> Result<Views> {
        Ok(match state.views_slot {
            Some(slot) if slot != state.slot => self.entry(slot).await?.views.clone(),
            _ => state.views.clone(),
        })
    }
}

fn find(views: &Views, name: &str) -> Result<SavedView> {
    let folded = name.to_lowercase();
    let found = views.iter().find(|(own, _)| own.to_lowercase() == folded);
    found.map(|(name, record)| SavedView::new(name, record)).ok_or_else(|| {
        let nearest = suggest(name, views.keys().map(String::as_str));
        Error::not_found(format!("no view {name:?}{nearest}"))
    })
}

/// Frees a name for a new view, unless it is taken or could be read as another table.
fn make_room(views: &mut Views, name: &str, if_taken: IfTaken) -> Result<()> {
    let fault = if name.is_empty() || name.len() > MAX_NAME {
        format!("a name has 1 to {MAX_NAME} bytes")
    } else if name.contains(['/', '\\', '.']) {
        "it would be read as a path; to write a view to another place, materialize it".to_owned()
    } else if name.contains(char::is_control) || name.starts_with('-') {
        "a name has no control character, and does not start with '-'".to_owned()
    } else if name.eq_ignore_ascii_case("dataset") {
        "that is the dataset itself".to_owned()
    } else {
        match (find(views, name), if_taken) {
            (Ok(_), IfTaken::Refuse) => "there is already one; replace it, or delete it".to_owned(),
            (old, _) => {
                old.iter().for_each(|old| _ = views.remove(&old.name));
                return Ok(());
            }
        }
    };
    Err(Error::invalid(format!("cannot call a view {name:?}: {fault}")))
}

impl Dataset {
    /// The saved views as they are now, by name. They belong to the dataset, and not to a branch.
    pub async fn views(&self) -> Result<Vec<SavedView>> {
        let views = self.present_views().await?;
        Ok(views.iter().map(|(name, record)| SavedView::new(name, record)).collect())
    }

    /// What is saved under a name.
    pub async fn saved_view(&self, name: &str) -> Result<SavedView> {
        find(&self.present_views().await?, name)
    }

    /// What was saved under a name in this slot, whatever has become of the name since.
    #[doc(hidden)]
    pub async fn view_saved_in(&self, slot: u64, name: &str) -> Result<SavedView> {
        find(&self.log.entry(slot).await?.views, name)
    }

    async fn present_views(&self) -> Result<Views> {
        match self.log.newest().await? {
            Some(state) => self.log.views(&state).await,
            None => Ok(Views::new()),
        }
    }

    /// Deletes a saved view and gives it. Other views that read it keep their rows.
    pub async fn delete_view(&self, name: &str) -> Result<SavedView> {
        let mut attempts = Attempts::new(&self.log);
        loop {
            let mut draft = attempts.draft().await?;
            let mut views = self.log.views(&draft).await?;
            let view = find(&views, name)?;
            views.remove(&view.name);
            (draft.views, draft.views_slot) = (views, Some(draft.slot));
            if attempts.offer(draft).await?.is_some() {
                return Ok(view);
            }
        }
    }

    /// Refuses what saving a view would refuse for its name.
    #[doc(hidden)]
    pub async fn check_view_name(&self, name: &str, if_taken: IfTaken) -> Result<()> {
        make_room(&mut self.present_views().await?, name, if_taken)
    }

    /// Saves a view. The record's slot and time are set here.
    #[doc(hidden)]
    pub async fn save_view(
        &self,
        name: &str,
        record: ViewRecord,
        if_taken: IfTaken,
    ) -> Result<SavedView> {
        let mut attempts = Attempts::new(&self.log);
        loop {
            let mut draft = attempts.draft().await?;
            for id in &record.keeps {
                self.log.require_live(&draft, *id).await?;
            }
            let view = self.log.add_view(&mut draft, name, record.clone(), if_taken).await?;
            if attempts.offer(draft).await?.is_some() {
                return Ok(view);
            }
        }
    }

    /// Saves a view with a copy of its rows, in a commit that is on no branch.
    #[doc(hidden)]
    pub async fn save_copied_view(
        &self,
        name: &str,
        record: ViewRecord,
        if_taken: IfTaken,
        rows: std::sync::Arc<dyn RowSource>,
    ) -> Result<SavedView> {
        // Only the parent's id is used, so it may expire.
        let parent = self.log.commit(record.commit).await?;
        let nothing = Version::empty(&self.log.storage);
        let parent = Version { entry: Some(parent), ..nothing.clone() };
        let mut tx =
            Transaction::new(self, format!("Materialize the view {name}"), nothing).await?;
        let copy = async {
            copy_rows(&rows, &mut tx, &mut |_, _| ()).await?;
            tx.snapshot().await
        };
        let copy = match copy.await {
            Ok(copy) => copy,
            Err(error) => {
                tx.rollback().await;
                return Err(error);
            }
        };
        let cells = copy.fragment(&(RowId::PROVISIONAL.0..RowId::END.0).into()).await?;
        let blank = parent.snapshot.with_schema(copy.schema().clone());

        let mut attempts = Attempts::new(&self.log);
        loop {
            let mut draft = attempts.draft().await?;
            check_floor(&draft, tx.writer.epoch_of_objects())?;
            let numbered = cells.renumbered(RowId::PROVISIONAL.0, draft.next_id).into();
            let snapshot = blank.patched(&numbered).await?;
            draft.next_id += snapshot.len();
            draft.provenance = tx.provenance.clone();
            let (id, _) =
                attempts.add_commit(&mut draft, &parent, None, &snapshot, &tx.message).await?;
            let record = ViewRecord { copy: Some(id), keeps: [id].into(), ..record.clone() };
            let view = self.log.add_view(&mut draft, name, record, if_taken).await?;
            if attempts.offer(draft).await?.is_some() {
                return Ok(view);
            }
        }
    }
}

impl Log {
    async fn add_view(
        &self,
        draft: &mut Entry,
        name: &str,
        record: ViewRecord,
        if_taken: IfTaken,
    ) -> Result<SavedView> {
        let mut views = self.views(draft).await?;
        make_room(&mut views, name, if_taken)?;
        let record = ViewRecord { slot: draft.slot, time: draft.time, ..record };
        let view = SavedView::new(name, &record);
        views.insert(name.to_owned(), record);
        (draft.views, draft.views_slot) = (views, Some(draft.slot));
        Ok(view)
    }
}
