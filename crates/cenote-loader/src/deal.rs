//! Which rows of a global batch a rank takes, when the last one does not fill every slot.

use std::str::FromStr;

use cenote_format::{Error, Result, suggest};
use cenote_order::{Order, engine::Share};

/// What becomes of an epoch's last global batch, if the rows do not fill it. It parses from
/// `spread`, `short`, `pad` and `drop`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LastBatch {
    /// It is short, and a rank that would get none of it holds back the last row of its batch
    /// before. With batches of one row, or an epoch of one step, there is no row to hold back.
    #[default]
    Spread,
    /// It is short, and may be empty on some ranks. Global batches are then the same on any number
    /// of ranks.
    Short,
    /// It is filled with rows that come twice, after the
    /// [valid ones](crate::Loader::valid_rows). Each rank takes a run of neighbouring slots at
    /// every step, so batches that are gathered by rank are in order, and end with the padding.
    Pad,
    /// It is left out.
    Drop,
}

impl FromStr for LastBatch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "spread" => Ok(Self::Spread),
            "short" => Ok(Self::Short),
            "pad" => Ok(Self::Pad),
            "drop" => Ok(Self::Drop),
            _ => {
                let hint = suggest(name, ["spread", "short", "pad", "drop"]);
                Err(Error::invalid(format!(
                    "the last batch is spread, short, pad or drop, and not {name:?}{hint}"
                )))
            }
        }
    }
}

/// One rank's part of an order.
#[derive(Clone, Copy)]
pub(crate) struct Deal {
    pub(crate) order: Order,
    pub(crate) share: Share,
    pub(crate) last_batch: LastBatch,
    /// The epoch of a state that was saved before its last step, and the rows that the ranks which
    /// saved it had held back. There may be other ranks now.
    pub(crate) resumed_hold: Option<(u64, u64)>,
}

impl Deal {
    pub(crate) fn batch_size(&self) -> u64 {
        self.order.slots() / self.share.world
    }

    /// The rows that all ranks hold back for the last step. They are those in the last slots of
    /// the step before.
    pub(crate) fn held_rows(&self, epoch: u64) -> u64 {
        let last = self.order.steps() - 1;
        match self.resumed_hold {
            Some((resumed, rows)) if resumed == epoch => rows,
            _ if matches!(self.last_batch, LastBatch::Short | LastBatch::Pad) => 0,
            _ if last == 0 || self.batch_size() == 1 => 0,
            _ => self.share.world.saturating_sub(self.order.rows_at(last)),
        }
    }

    /// The positions in this rank's batch.
    pub(crate) fn positions(&self, epoch: u64, step: u64) -> Vec<u64> {
        if self.last_batch == LastBatch::Pad {
            return self.padded(epoch, step);
        }
        let Self { order, share, .. } = *self;
        let mut positions = order.share(share, epoch, step);
        let held = self.held_rows(epoch);
        if held == 0 || step + 2 < order.steps() {
            return positions;
        }
        let held = order.slots().saturating_sub(held)..order.slots();
        let held = held.filter(|slot| slot % share.world == share.rank);
        if step + 2 == order.steps() {
            positions.truncate(positions.len() - held.count());
        } else {
            positions.extend(order.in_slots(held, epoch, step - 1));
        }
        positions
    }

    /// The rows of this rank's batch that are not padding, or `None` if none is ever padded.
    pub(crate) fn valid_rows(&self, step: u64) -> Option<u64> {
        let before = self.share.rank * self.batch_size();
        let valid = self.order.rows_at(step).saturating_sub(before).min(self.batch_size());
        (self.last_batch == LastBatch::Pad).then_some(valid)
    }

    /// An empty slot repeats its row of the step before, whose block has just been read.
    fn padded(&self, epoch: u64, step: u64) -> Vec<u64> {
        let first = self.share.rank * self.batch_size();
        let (end, rows) = (first + self.batch_size(), self.order.rows_at(step));
        if step == 0 {
            return self.order.in_slots((first..end).map(|slot| slot % rows), epoch, 0);
        }
        let filled = rows.clamp(first, end);
        let mut positions = self.order.in_slots(first..filled, epoch, step);
        positions.extend(self.order.in_slots(filled..end, epoch, step - 1));
        positions
    }
}
