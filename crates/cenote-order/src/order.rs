//! Which row fills each slot of each step: arithmetic alone, with no state.

use std::{fmt, str::FromStr};

use cenote_dataset::{Cell, RowSource};
use cenote_format::{Context, Error, Result, suggest};
use futures::future::try_join_all;

use crate::random::{Permutation, Purpose, Random};

/// How many rows are measured to choose the size of a block.
const MEASURED_ROWS: u64 = 32;
/// They come in runs of neighbours, since each place in a large dataset costs an index a column.
const MEASURED_RUN: u64 = 4;

/// How the rows of an epoch are ordered. It parses from `none`, `full`, `blocks` and
/// `blocks:ROWSxWINDOW`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shuffle {
    /// The order of the dataset or view.
    #[default]
    None,
    /// A permutation of all rows, which reads each sample apart unless the rows are small.
    Full,
    /// [`Shuffle::BlocksOf`], with sizes that suit the size of a row.
    Blocks,
    /// Runs of neighbouring rows are permuted and dealt into one lane for each slot of the global
    /// batch. Each lane is then shuffled within windows. It needs far fewer requests than `Full`.
    BlocksOf {
        /// Rows in a block.
        rows: u32,
        /// Blocks in a window.
        window: u32,
    },
}

impl Shuffle {
    /// Blocks are kept small, since large ones cost accuracy on class-sorted data.
    pub(crate) fn blocks_for(row_bytes: u64) -> Self {
        let rows = 1 << ((1 << 20) / row_bytes.max(1)).clamp(1, 32).ilog2();
        let window = if u64::from(rows) * row_bytes > 256 << 10 { 4 } else { 16 };
        Self::BlocksOf { rows, window }
    }
}

impl FromStr for Shuffle {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if let Some(sizes) = name.strip_prefix("blocks:") {
            let sizes = sizes.split_once('x').and_then(|(rows, window)| {
                Some(Self::BlocksOf { rows: rows.parse().ok()?, window: window.parse().ok()? })
            });
            return sizes.ok_or_else(|| {
                Error::invalid(format!(
                    "{name:?} needs rows in a block and blocks in a window, as in blocks:32x16"
                ))
            });
        }
        let known = [Self::None, Self::Full, Self::Blocks];
        known.into_iter().find(|shuffle| shuffle.to_string() == name).ok_or_else(|| {
            let hint = suggest(name, ["none", "full", "blocks"]);
            Error::invalid(format!("no shuffle {name:?}{hint}"))
        })
    }
}

/// As it is parsed.
impl fmt::Display for Shuffle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Full => f.write_str("full"),
            Self::Blocks => f.write_str("blocks"),
            Self::BlocksOf { rows, window } => write!(f, "blocks:{rows}x{window}"),
        }
    }
}

/// Which position fills each slot of each global batch, in every epoch. It is what a loader
/// follows, and answers for any step without running one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    pub(crate) rows: u64,
    /// Slots in the global batch.
    pub(crate) slots: u64,
    /// Never [`Shuffle::Blocks`]: the sizes have been chosen.
    pub(crate) shuffle: Shuffle,
    pub(crate) seed: u64,
    pub(crate) drop_last: bool,
}

/// The slots of a global batch that one process takes.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// Its first slot.
    pub rank: u64,
    /// The number of processes.
    pub world: u64,
}

impl Order {
    /// The order of a source's rows. For [`Shuffle::Blocks`] it looks up the sizes of a few rows.
    pub async fn new(
        source: &dyn RowSource,
        global_batch_size: u64,
        shuffle: Shuffle,
        seed: u64,
    ) -> Result<Self> {
        let rows = source.len();
        let shuffle = match shuffle {
            _ if global_batch_size == 0 => return Err(Error::invalid("0 cannot be a batch size")),
            _ if rows == 0 => return Err(Error::invalid("there are no rows to load")),
            Shuffle::BlocksOf { rows, window } if rows.min(window) == 0 => {
                return Err(Error::invalid(
                    "a block needs at least one row, and a window one block",
                ));
            }
            Shuffle::Blocks => Shuffle::blocks_for(row_bytes(source).await?),
            chosen => chosen,
        };
        Ok(Self { rows, slots: global_batch_size, shuffle, seed, drop_last: false })
    }

    /// The same order without its last global batch, if that is short.
    pub fn dropping_last(self) -> Result<Self> {
        let Self { rows, slots, .. } = self;
        if rows < slots {
            return Err(Error::invalid(format!(
                "an epoch would have no steps: {rows} rows do not fill a global batch of {slots}, \
                 and the last batch is dropped; use a smaller batch, or keep the last one"
            )));
        }
        Ok(Self { drop_last: true, ..self })
    }

    /// Steps in an epoch.
    pub fn steps(&self) -> u64 {
        if self.drop_last { self.rows / self.slots } else { self.rows.div_ceil(self.slots) }
    }

    /// The shuffle. For [`Shuffle::Blocks`] it has the sizes that were chosen.
    pub fn shuffle(&self) -> Shuffle {
        self.shuffle
    }

    /// The position in each slot of a step. There are none from [`Order::steps`] on.
    pub fn positions(&self, epoch: u64, step: u64) -> Vec<u64> {
        self.share(Share { rank: 0, world: 1 }, epoch, step)
    }
}

/// What the loader builds on.
#[doc(hidden)]
impl Order {
    /// The seed, which random transforms share.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Slots in the global batch.
    pub fn slots(&self) -> u64 {
        self.slots
    }

    /// Rows that each epoch leaves out.
    pub fn dropped_rows(&self) -> u64 {
        if self.drop_last { self.rows % self.slots } else { 0 }
    }

    /// The rows in a block, and the most steps over which a lane takes them.
    pub fn block_span(&self) -> Option<(u64, u64)> {
        let Shuffle::BlocksOf { rows, window } = self.shuffle else { return None };
        Some((rows.into(), u64::from(rows) * u64::from(window)))
    }

    /// The positions in one rank's slots.
    pub fn share(&self, Share { rank, world }: Share, epoch: u64, step: u64) -> Vec<u64> {
        if step >= self.steps() {
            return Vec::new();
        }
        self.in_slots((rank..self.rows_at(step)).step_by(world as usize), epoch, step)
    }

    /// How many slots of a step have a row.
    pub fn rows_at(&self, step: u64) -> u64 {
        self.rows.saturating_sub(step.saturating_mul(self.slots)).min(self.slots)
    }

    /// The positions in slots that have a row.
    pub fn in_slots(&self, slots: impl Iterator<Item = u64>, epoch: u64, step: u64) -> Vec<u64> {
        let first = step * self.slots;
        let random = |purpose| Random::new(purpose, &[self.seed, epoch]);
        match self.shuffle {
            Shuffle::None => slots.map(|slot| first + slot).collect(),
            Shuffle::Full | Shuffle::Blocks => {
                let mut positions: Vec<u64> = slots.map(|slot| first + slot).collect();
                Permutation::new(self.rows, &mut random(Purpose::Rows)).apply(&mut positions);
                positions
            }
            Shuffle::BlocksOf { rows, window } => {
                let blocks = Blocks::new(self.rows, rows.into(), &mut random(Purpose::Blocks));
                let place = |lane| self.place_in_lane(&blocks, window.into(), [epoch, lane, step]);
                slots.map(|lane| blocks.get(place(lane))).collect()
            }
        }
    }

    /// Where a lane's row for a step is in the sequence of permuted blocks.
    ///
    /// Windows end where blocks do, so a block is read once. Each lane's first window is cut short
    /// by a random number of blocks, so lanes turn to new blocks at different steps, and the
    /// store's load is even.
    fn place_in_lane(&self, blocks: &Blocks, window: u64, [epoch, lane, step]: [u64; 3]) -> u64 {
        let (shortest, longer_lanes) = (self.rows / self.slots, self.rows % self.slots);
        let lane_start = lane * shortest + lane.min(longer_lanes);
        let lane_end = lane_start + shortest + u64::from(lane < longer_lanes);
        let cut = Random::new(Purpose::Cut, &[self.seed, epoch, lane]).below(window);
        let (first_block, place) = (blocks.number_at(lane_start), lane_start + step);
        let number = (blocks.number_at(place) - first_block + cut) / window;
        let start_of = |number: u64| {
            let block = first_block + (number * window).saturating_sub(cut);
            blocks.start_of(block).clamp(lane_start, lane_end)
        };
        let (start, end) = (start_of(number), start_of(number + 1));
        let mut random = Random::new(Purpose::Window, &[self.seed, epoch, lane, number]);
        start + Permutation::new(end - start, &mut random).get(place - start)
    }
}

/// Evenly spaced runs of positions.
fn measured_positions(rows: u64) -> Vec<u64> {
    let count = rows.min(MEASURED_ROWS);
    let position = |row| (row - row % MEASURED_RUN) * (rows / count) + row % MEASURED_RUN;
    (0..count).map(position).collect()
}

/// The mean size of a few rows. All columns count, so that the choice of columns does not change
/// the order.
async fn row_bytes(source: &dyn RowSource) -> Result<u64> {
    let positions = measured_positions(source.len());
    let columns = source.schema().columns().iter();
    let located: Vec<_> = columns.map(|column| source.locate(column.name(), &positions)).collect();
    let cells = try_join_all(located).await;
    let cells = cells.within(|| "cannot choose the size of blocks; give it, as in blocks:32x4")?;
    Ok(cells.iter().flatten().map(Cell::size).sum::<u64>() / positions.len() as u64)
}

/// All rows, with their blocks permuted.
struct Blocks {
    block_rows: u64,
    whole: Permutation,
    /// The last block may be short. It moves too, or `drop_last` would favour its rows.
    tail_position: u64,
    tail_place: u64,
    tail_rows: u64,
}

impl Blocks {
    fn new(rows: u64, block_rows: u64, random: &mut Random) -> Self {
        let whole = rows / block_rows;
        Self {
            block_rows,
            whole: Permutation::new(whole, random),
            tail_position: whole * block_rows,
            tail_place: random.below(whole + 1) * block_rows,
            tail_rows: rows % block_rows,
        }
    }

    /// The rows that the short block lacks.
    fn shortfall(&self) -> u64 {
        (self.block_rows - self.tail_rows) % self.block_rows
    }

    /// How many blocks come before the one that holds a place.
    fn number_at(&self, place: u64) -> u64 {
        let is_after_tail = place >= self.tail_place + self.tail_rows;
        (place + if is_after_tail { self.shortfall() } else { 0 }) / self.block_rows
    }

    /// The first place of the block that so many come before.
    fn start_of(&self, number: u64) -> u64 {
        let place = number.saturating_mul(self.block_rows);
        if place > self.tail_place { place - self.shortfall() } else { place }
    }

    fn get(&self, place: u64) -> u64 {
        let place = match place.checked_sub(self.tail_place) {
            None => place,
            Some(offset) if offset < self.tail_rows => return self.tail_position + offset,
            Some(_) => place - self.tail_rows,
        };
        self.whole.get(place / self.block_rows) * self.block_rows + place % self.block_rows
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;

    const SHUFFLES: [Shuffle; 4] = [
        Shuffle::None,
        Shuffle::Full,
        Shuffle::BlocksOf { rows: 4, window: 2 },
        Shuffle::BlocksOf { rows: 32, window: 16 },
    ];

    fn order(rows: u64, slots: u64, shuffle: Shuffle) -> Order {
        Order { rows, slots, shuffle, seed: 7, drop_last: false }
    }

    fn epoch(order: Order, epoch: u64) -> Vec<u64> {
        (0..order.steps()).flat_map(|step| order.positions(epoch, step)).collect()
    }

    /// Users replay old runs by these. `docs/loader.md` has the algorithm that gives them.
    #[test]
    fn the_order_never_changes() {
        assert_eq!(
            epoch(order(13, 4, Shuffle::Full), 0),
            [1, 10, 12, 2, 9, 5, 8, 4, 11, 6, 7, 0, 3]
        );
        assert_eq!(
            epoch(order(13, 4, Shuffle::Full), 1),
            [9, 11, 2, 7, 1, 10, 12, 0, 3, 4, 5, 8, 6]
        );
        assert_eq!(
            order(10_000_000_019, 3, Shuffle::Full).positions(2, 48_213),
            [5_619_417_928, 1_992_389_764, 9_296_445_688]
        );
        assert_eq!(
            epoch(order(23, 2, SHUFFLES[2]), 0),
            [10, 12, 8, 15, 9, 14, 11, 13, 2, 20, 7, 21, 4, 17, 1, 18, 3, 19, 0, 16, 6, 22, 5]
        );
        assert_eq!(order(200_003, 3, SHUFFLES[3]).positions(2, 48_213), [75_090, 198_429, 138_910]);
        assert_eq!(
            order(10_000_000_019, 3, SHUFFLES[3]).positions(2, 48_213),
            [5_808_488_306, 183_917_373, 9_787_102_003]
        );
    }

    #[test]
    fn every_row_comes_once() {
        for shuffle in SHUFFLES {
            for rows in [1, 2, 3, 31, 32, 33, 255, 256, 257, 1031] {
                for slots in [1, 2, 7, 64] {
                    let mut seen = epoch(order(rows, slots, shuffle), 3);
                    seen.sort_unstable();
                    assert!(seen.into_iter().eq(0..rows), "{shuffle}, {rows} rows, {slots} slots");
                }
            }
        }
    }

    #[test]
    fn ranks_take_alternate_slots_of_the_same_global_batch() {
        for shuffle in SHUFFLES {
            for (rows, world) in [(2, 4), (61, 2), (61, 3), (97, 12)] {
                let global = order(rows, 12, shuffle);
                for (step, rank) in
                    (0..global.steps()).flat_map(|s| (0..world).map(move |r| (s, r)))
                {
                    let all = global.positions(0, step).into_iter();
                    let expected: Vec<u64> =
                        all.skip(rank as usize).step_by(world as usize).collect();
                    assert_eq!(global.share(Share { rank, world }, 0, step), expected);
                }
            }
        }
    }

    #[test]
    fn drop_last_drops_other_rows_each_epoch() {
        for &shuffle in &SHUFFLES[1..] {
            let order = Order { drop_last: true, ..order(103, 10, shuffle) };
            assert_eq!(epoch(order, 0).len(), 100);
            let seen: HashSet<u64> = (0..4).flat_map(|number| epoch(order, number)).collect();
            assert_eq!(seen.len(), 103, "{shuffle}");
        }
    }

    #[test]
    fn neighbours_in_the_order_are_as_far_apart_as_in_a_uniform_shuffle() {
        for shuffle in [Shuffle::Full, SHUFFLES[2]] {
            let seen = epoch(order(20_011, 64, shuffle), 0);
            let distance: u64 = seen.windows(2).map(|pair| pair[0].abs_diff(pair[1])).sum();
            let ratio = distance as f64 / 20_010.0 / (20_011.0 / 3.0);
            assert!((ratio - 1.0).abs() < 0.04, "{shuffle}: {ratio}");
        }
    }

    #[test]
    fn a_lane_takes_a_block_within_one_window_and_lanes_turn_at_different_steps() {
        let order = order(100_003, 64, Shuffle::BlocksOf { rows: 16, window: 4 });
        let mut spans = HashMap::<(usize, u64), (u64, u64)>::new();
        for step in 0..order.steps() {
            for (lane, position) in order.positions(0, step).into_iter().enumerate() {
                spans.entry((lane, position / 16)).or_insert((step, step)).1 = step;
            }
        }
        assert!(spans.len() <= 100_003 / 16 + 64, "{}", spans.len());
        assert!(spans.values().all(|(first, last)| last - first < 64));
        // Were the lanes in step, 256 blocks would begin within a few steps.
        for from in 16..order.steps() {
            let begun = spans.values().filter(|(first, _)| (from..from + 8).contains(first));
            assert!(begun.count() <= 80, "step {from}");
        }
    }

    #[test]
    fn names_round_trip() {
        for shuffle in SHUFFLES.into_iter().chain([Shuffle::Blocks]) {
            assert_eq!(shuffle.to_string().parse::<Shuffle>().unwrap(), shuffle);
        }
        assert!("blocks:32".parse::<Shuffle>().unwrap_err().to_string().contains("blocks:32x16"));
    }

    #[test]
    fn rows_are_measured_in_eight_places() {
        assert_eq!(measured_positions(6), [0, 1, 2, 3, 4, 5]);
        let runs = (0..8).flat_map(|place| place * 400..place * 400 + 4);
        assert_eq!(measured_positions(3203), runs.collect::<Vec<_>>());
    }

    #[test]
    fn blocks_shrink_as_rows_grow() {
        let sizes =
            [(0, 32, 16), (8 << 10, 32, 16), (9000, 32, 4), (37_000, 16, 4), (5 << 20, 1, 4)];
        for (row_bytes, rows, window) in sizes {
            assert_eq!(Shuffle::blocks_for(row_bytes), Shuffle::BlocksOf { rows, window });
        }
    }
}
