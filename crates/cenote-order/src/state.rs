//! A loader's saved place, and the checks that it belongs to the rows that it is resumed on.

use std::num::NonZero;

use cenote_dataset::{Origin, RowSource};
use cenote_format::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::{
    Order, Shuffle,
    random::{Purpose, absorb},
};

const VERSION: u64 = 1;
/// Ids that are asked for at once, which bounds the memory that hashing them takes.
const HASHED_ROWS: u64 = 1 << 16;

/// The next batch that a loader delivers, with all that decides its rows. It is the same on every
/// rank, and holds no column, transform or world size.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoaderState {
    version: u64,
    commit: Option<String>,
    query: Option<String>,
    query_seed: u64,
    other_commits: Vec<String>,
    rows: u64,
    /// `None` for all the rows of a commit, which its id already fixes.
    row_hash: Option<String>,
    global_batch_size: u64,
    drop_last: bool,
    #[serde(with = "as_text")]
    shuffle: Shuffle,
    seed: u64,
    epoch: u64,
    step: u64,
    /// Before an epoch's last step, the rows of the step before that have not been delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    held_rows: Option<NonZero<u64>>,
}

impl LoaderState {
    /// The state before the first step of the first epoch.
    #[doc(hidden)]
    pub async fn new(source: &dyn RowSource, order: Order) -> Result<Self> {
        let Origin { commit, query, seed: query_seed, others: other_commits, .. } = source.origin();
        let is_whole_commit = commit.is_some() && query.is_none();
        let row_hash = if is_whole_commit { None } else { Some(row_hash(source).await?) };
        let Order { rows, slots: global_batch_size, shuffle, seed, drop_last } = order;
        Ok(Self {
            version: VERSION,
            commit,
            query,
            query_seed,
            other_commits,
            rows,
            row_hash,
            global_batch_size,
            drop_last,
            shuffle,
            seed,
            epoch: 0,
            step: 0,
            held_rows: None,
        })
    }

    /// The same before another step.
    #[doc(hidden)]
    #[must_use]
    pub fn at(&self, epoch: u64, step: u64, held_rows: u64) -> Self {
        Self { epoch, step, held_rows: NonZero::new(held_rows), ..self.clone() }
    }

    /// The rows that ranks have held back for its step.
    #[doc(hidden)]
    pub fn held_rows(&self) -> u64 {
        self.held_rows.map_or(0, NonZero::get)
    }

    /// Reads what [`LoaderState::to_json`] wrote.
    pub fn from_json(json: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let foreign = |error| {
            Error::invalid(format!("it is not a loader's saved state, as JSON text: {error}"))
        };
        match serde_json::from_str::<Versioned>(json).map_err(foreign)?.version {
            VERSION => {
                let mut state: Self = serde_json::from_str(json).map_err(foreign)?;
                // As in the text that it will be compared with.
                state.query = state
                    .query
                    .map(|text| cenote_store::secrets::mask_credentials(&text).into_owned());
                Ok(state)
            }
            version => Err(Error::unsupported(format!(
                "the loader's saved state has version {version}; upgrade Cenote to read it"
            ))),
        }
    }

    /// One line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// The full id of the commit that was read, unless the rows were a bare snapshot's.
    pub fn commit(&self) -> Option<&str> {
        self.commit.as_deref()
    }

    /// The query's text, unless all the rows were read.
    pub fn query(&self) -> Option<&str> {
        self.query.as_deref()
    }

    /// The seed of the query's own random numbers.
    pub fn query_seed(&self) -> u64 {
        self.query_seed
    }

    /// The batch size times the world size.
    pub fn global_batch_size(&self) -> u64 {
        self.global_batch_size
    }

    /// The epoch of the next batch.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The step of the next batch.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// The order that it was saved in, if `source` has the same commit, query and rows.
    pub async fn order(&self, source: &dyn RowSource) -> Result<Order> {
        if let Some(difference) = self.difference(source).await? {
            return Err(Error::invalid(format!("the state was saved {difference}")));
        }
        let order = Order::new(source, self.global_batch_size, self.shuffle, self.seed).await?;
        let order = if self.drop_last { order.dropping_last()? } else { order };
        if self.step >= order.steps() {
            return Err(Error::invalid(format!(
                "the state is at step {}, and an epoch has {}, counted from 0",
                self.step,
                order.steps()
            )));
        }
        if self.held_rows.is_some() && (self.step == 0 || self.step + 1 < order.steps()) {
            return Err(Error::invalid("the state holds rows back, and is not at a last step"));
        }
        Ok(order)
    }

    /// Refuses another global batch size, and says which batch or world size would do.
    #[doc(hidden)]
    pub fn check_batch_size(&self, slots: u64, world: u64) -> Result<()> {
        let saved = self.global_batch_size;
        let way_out = match saved % world {
            _ if slots == saved => return Ok(()),
            0 => format!("use a batch size of {}", saved / world),
            _ => format!("use a world size that divides {saved}"),
        };
        Err(Error::invalid(format!(
            "the state was saved with a global batch size of {saved}, and this one is {slots} \
             ({} × a world size of {world}); {way_out}",
            slots / world
        )))
    }

    /// How the source differs from the one that it was saved on, and the way out.
    async fn difference(&self, source: &dyn RowSource) -> Result<Option<String>> {
        let Origin { commit, query, seed, others, .. } = source.origin();
        let queried = |query: Option<&str>| {
            query.map_or("no query".to_owned(), |query| format!("the query {:?}", query.trim()))
        };
        let (saved_query, query) = (queried(self.query()), queried(query.as_deref()));
        const CHANGED: &str = "what the query reads has changed, or its order has";
        Ok(Some(match (&self.commit, &commit, &self.row_hash) {
            (Some(saved), Some(current), _) if saved != current => format!(
                "on commit {saved}, and these rows are from commit {current}; open the dataset at the \
                 state's commit"
            ),
            (Some(saved), None, _) => {
                format!("on commit {saved}, and these rows are from no commit; open that commit")
            }
            (None, Some(current), _) => {
                format!("on no commit, and these rows are from commit {current}")
            }
            _ if saved_query != query => {
                format!("with {saved_query}, and these rows come from {query}; use the state's")
            }
            _ if self.query_seed != seed => {
                format!("with the query's seed at {}, and it is {seed} now", self.query_seed)
            }
            _ if self.other_commits != others => format!(
                "with the query's other sources at commits {:?}, and they are at {others:?} now; a \
                 query that is to be resumed reads them AT a tag or a commit",
                self.other_commits
            ),
            _ if self.rows != source.len() => {
                format!("on {} rows, and there are {}: {CHANGED}", self.rows, source.len())
            }
            (_, _, Some(saved)) if *saved != row_hash(source).await? => {
                format!(
                    "on another list of {} rows: {CHANGED}. If an earlier Cenote saved it, write \
                     out what the query meant there, both in the query and in the state",
                    self.rows
                )
            }
            _ => return Ok(None),
        }))
    }
}

async fn row_hash(source: &dyn RowSource) -> Result<String> {
    let mut hash = Purpose::RowHash as u64;
    for first in (0..source.len()).step_by(HASHED_ROWS as usize) {
        let positions: Vec<u64> = (first..source.len().min(first + HASHED_ROWS)).collect();
        hash = source.ids(&positions).await?.into_iter().map(|id| id.0).fold(hash, absorb);
    }
    Ok(format!("{hash:016x}"))
}

mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use crate::Shuffle;

    pub(super) fn serialize<S: Serializer>(shuffle: &Shuffle, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(shuffle)
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Shuffle, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}
