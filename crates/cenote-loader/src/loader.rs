//! A built loader: what it knows of its epochs, and how one starts.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use cenote_dataset::{IntoRowSource, RowSource};
use cenote_format::{Column, Error, Kind, Result, RowId};

use crate::{
    Allocator, Decode, Epoch, Heap, LoaderBuilder, LoaderState, OnError, RowCache, Shuffle,
    budget::Memory,
    collate::Collation,
    column::ColumnConfig,
    deal::Deal,
    rows::{Role, Rows},
};

/// The checked settings that every epoch shares.
pub(crate) struct Config {
    pub(crate) source: Arc<dyn RowSource>,
    pub(crate) columns: Vec<ColumnConfig>,
    /// What a batch has of those.
    pub(crate) rows: Rows,
    pub(crate) deal: Deal,
    /// The first step that it takes of each epoch, and the distance to the next.
    pub(crate) stride: (u64, u64),
    /// The epoch and the step of the state that it was built from.
    pub(crate) resumed: Option<(u64, u64)>,
    /// Kept for its hash of the rows, which costs a pass over their ids.
    pub(crate) first_state: OnceLock<LoaderState>,
    pub(crate) on_error: OnError,
    pub(crate) threads: usize,
    pub(crate) memory: Memory,
    pub(crate) cache: RowCache,
}

impl Config {
    pub(crate) fn batch_size(&self) -> u64 {
        self.deal.batch_size()
    }

    pub(crate) fn has_computed_columns(&self) -> bool {
        self.columns.iter().any(|column| column.is_computed)
    }

    /// `false` if its columns' cells cannot be read as one buffer each, whatever their sizes.
    pub(crate) fn may_have_small_rows(&self) -> bool {
        self.columns.iter().all(|column| {
            column.column.nesting() == 0 && !column.is_computed && !column.timing.clips()
        })
    }

    /// The positions in this rank's batch.
    pub(crate) fn positions(&self, epoch: u64, step: u64) -> Vec<u64> {
        let (first, distance) = self.stride;
        self.deal.positions(epoch, first + step * distance)
    }

    /// The rows at the start of this rank's batch that are not padding, if any may be.
    pub(crate) fn valid_rows(&self, step: u64) -> Option<u64> {
        let (first, distance) = self.stride;
        self.deal.valid_rows(first + step * distance)
    }

    /// What a row's random draws follow from.
    pub(crate) fn key(&self, epoch: u64, position: u64) -> [u64; 3] {
        [self.deal.order.seed(), epoch, position]
    }

    pub(crate) fn state(&self, epoch: u64, step: u64) -> Result<LoaderState> {
        if step > self.deal.order.steps() {
            return Err(self.no_such(step));
        }
        let state = match self.first_state.get() {
            Some(state) => state,
            None => {
                let state =
                    cenote_store::block_on(LoaderState::new(&*self.source, self.deal.order))?;
                self.first_state.get_or_init(|| state)
            }
        };
        Ok(match self.deal.order.steps() - step {
            0 => state.at(epoch.wrapping_add(1), 0, 0),
            1 => state.at(epoch, step, self.deal.held_rows(epoch)),
            _ => state.at(epoch, step, 0),
        })
    }

    pub(crate) fn no_such(&self, step: u64) -> Error {
        let steps = self.deal.order.steps();
        Error::invalid(format!("there is no step {step}: an epoch has {steps}, counted from 0"))
    }
}

/// Delivers a dataset or a view as decoded batches, one [`Epoch`] at a time.
///
/// It never changes: an epoch's batches follow from the settings and the epoch's number.
pub struct Loader<A = Heap> {
    pub(crate) config: Arc<Config>,
    pub(crate) allocator: Arc<A>,
}

impl Loader {
    /// Starts the settings of a loader for a dataset, a snapshot or a view.
    pub fn builder(source: impl IntoRowSource) -> LoaderBuilder {
        LoaderBuilder::new(source.into_row_source())
    }
}

impl<A: Allocator> Loader<A> {
    pub(crate) fn new(config: Config, allocator: A) -> Self {
        Self { config: Arc::new(config), allocator: Arc::new(allocator) }
    }

    /// Starts an epoch. Its number selects its order and its random transforms.
    ///
    /// The epoch of a [resumed](LoaderBuilder::resume) state starts at that state's step.
    pub fn epoch(&self, epoch: u64) -> Epoch<A> {
        let resumed = self.config.resumed.filter(|(saved, _)| *saved == epoch);
        self.epoch_from(epoch, resumed.map_or(0, |(_, step)| step))
    }

    /// Starts an epoch at a step, and reads nothing of the steps before it.
    ///
    /// From [`Loader::steps`] there are no batches, and from a later step there is an error.
    pub fn epoch_from(&self, epoch: u64, step: u64) -> Epoch<A> {
        Epoch::new(self, epoch, step)
    }

    /// The state just before a step. [`Loader::steps`] stands for step 0 of the next epoch.
    pub fn state(&self, epoch: u64, step: u64) -> Result<LoaderState> {
        self.config.state(epoch, step)
    }

    /// Steps in an epoch, which is the same on every rank.
    pub fn steps(&self) -> u64 {
        let (first, distance) = self.config.stride;
        self.config.deal.order.steps().saturating_sub(first).div_ceil(distance)
    }

    /// With [`LastBatch::Pad`](crate::LastBatch::Pad), how many rows at the start of this rank's
    /// batch are not padding. Rows that are skipped as corrupt count.
    pub fn valid_rows(&self, step: u64) -> Option<u64> {
        self.config.deal.valid_rows(step)
    }

    /// Rows that `drop_last` leaves out of each epoch, over all ranks.
    pub fn dropped_rows(&self) -> u64 {
        self.config.deal.order.dropped_rows()
    }

    /// The shuffle in use. For [`Shuffle::Blocks`] it has the sizes that were chosen.
    pub fn shuffle(&self) -> Shuffle {
        self.config.deal.order.shuffle()
    }

    /// The rows of this rank's batch at any step, found without reading a sample.
    pub fn ids(&self, epoch: u64, step: u64) -> Result<Vec<RowId>> {
        if step >= self.steps() {
            return Err(self.config.no_such(step));
        }
        cenote_store::block_on(self.config.source.ids(&self.config.positions(epoch, step)))
    }

    /// The columns that it delivers, unless a row transform adds or removes some.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = &Column> {
        self.config.rows.outputs.iter().map(|output| &output.config.column)
    }

    /// What each of those columns is to the others.
    #[doc(hidden)]
    pub fn roles(&self) -> impl Iterator<Item = Role<'_>> {
        let outputs = &self.config.rows.outputs;
        outputs.iter().map(|output| output.role(outputs))
    }

    /// Where the channels are in a column of decoded images or video, counted from the last axis:
    /// -1, or -3 after [`Transform::channels_first`](crate::Transform::channels_first). Other
    /// columns have none, nor has one that a closure collates.
    #[doc(hidden)]
    pub fn channel_axis(&self, column: &str) -> Option<isize> {
        let mut configs = self.config.rows.outputs.iter().map(|output| &output.config);
        let config = configs.find(|config| *config.name == *column)?;
        let has_pixels = matches!(config.column.kind(), Kind::Image | Kind::Video)
            && config.decode != Decode::Skip
            && !matches!(config.collation, Collation::With(_));
        has_pixels.then_some(if config.has_channels_first() { -3 } else { -1 })
    }

    /// What it reads from.
    pub fn source(&self) -> &Arc<dyn RowSource> {
        &self.config.source
    }
}

impl<A> Clone for Loader<A> {
    fn clone(&self) -> Self {
        Self { config: Arc::clone(&self.config), allocator: Arc::clone(&self.allocator) }
    }
}

impl<A> fmt::Debug for Loader<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("order", &self.config.deal.order).finish_non_exhaustive()
    }
}
