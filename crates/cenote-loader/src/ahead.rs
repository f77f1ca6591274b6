//! The steps that are located and not yet requested, and which of their rows share a read.

use std::collections::{HashMap, VecDeque};

use cenote_dataset::Cell;

use crate::{
    loader::Config,
    step::{CELL_BYTES, Step},
};

pub(crate) struct LocatedStep {
    pub(crate) step: Step,
    /// A list for each column.
    pub(crate) cells: Vec<Vec<Cell>>,
    /// What reading each row takes of the budget.
    row_bytes: Vec<u64>,
    /// The bytes of its computed cells, which are in the budget already.
    computed: u64,
    /// The bytes of the reads whose last row is in this step. They are free once it is decoded.
    pub(crate) frees: u64,
}

impl LocatedStep {
    pub(crate) fn new(config: &Config, step: Step, cells: Vec<Vec<Cell>>) -> Self {
        let mut row_bytes = vec![0u64; step.ids.len()];
        let mut computed = 0;
        for (column, cells) in config.columns.iter().zip(&cells) {
            if column.is_computed {
                computed = total(cells.iter().map(Cell::size)).saturating_add(computed);
            }
            for (bytes, cell) in row_bytes.iter_mut().zip(cells) {
                let read = if column.is_computed { 0 } else { column.timing.read_bytes(cell) };
                *bytes = bytes.saturating_add(read).saturating_add(CELL_BYTES);
            }
        }
        Self { step, cells, row_bytes, computed, frees: 0 }
    }

    pub(crate) fn bytes(&self) -> u64 {
        total(self.row_bytes.iter().copied()).saturating_add(self.computed)
    }
}

fn total(bytes: impl Iterator<Item = u64>) -> u64 {
    bytes.fold(0, u64::saturating_add)
}

/// The fewest bytes that are worth a task of their own.
const PART_BYTES: u64 = 4 << 20;

/// A row of a step.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) step: u64,
    pub(crate) row: usize,
}

/// Rows that one task reads when a step's turn comes.
pub(crate) struct Request {
    pub(crate) slots: Vec<Slot>,
    pub(crate) positions: Vec<u64>,
    /// A list for each column.
    pub(crate) cells: Vec<Vec<Cell>>,
}

/// A step asks for its rows that no earlier step has, and with each for the rest of its block.
pub(crate) struct Ahead {
    steps: VecDeque<LocatedStep>,
    /// Of all their rows, requested or not.
    bytes: u64,
    /// Rows in a block, and the steps that it may span. Other shuffles have no blocks.
    span: Option<(u64, u64)>,
    /// The rows of each block that have not been requested, in the order of their steps.
    blocks: HashMap<u64, Vec<Slot>>,
}

impl Ahead {
    pub(crate) fn new(config: &Config) -> Self {
        let span = config.deal.order.block_span();
        Self { steps: VecDeque::new(), bytes: 0, span, blocks: HashMap::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Whether to locate another step before the first is requested. A quarter of the room for
    /// reads is left for those that run ahead of the consumer.
    pub(crate) fn wants_more(&self, share: u64) -> bool {
        let last = self.steps.back().map_or(0, LocatedStep::bytes);
        self.span.is_some_and(|(_, steps)| (self.steps.len() as u64) < steps)
            && self.bytes.saturating_add(last) <= share / 4 * 3
    }

    pub(crate) fn push(&mut self, located: LocatedStep) {
        if let Some((block_rows, _)) = self.span {
            for (row, position) in located.step.positions.iter().enumerate() {
                let slot = Slot { step: located.step.number, row };
                self.blocks.entry(position / block_rows).or_default().push(slot);
            }
        }
        self.bytes = self.bytes.saturating_add(located.bytes());
        self.steps.push_back(located);
    }

    /// The first step's reads, each as the rows that share it. They go on to [`Ahead::pop`].
    pub(crate) fn take_runs(&mut self) -> Vec<Vec<Slot>> {
        let Some(LocatedStep { step, .. }) = self.steps.front() else { return Vec::new() };
        let Some((block_rows, _)) = self.span else {
            return vec![(0..step.ids.len()).map(|row| Slot { step: step.number, row }).collect()];
        };
        let take = |position: &u64| {
            let block = position / block_rows;
            self.blocks.get(&block)?.first().filter(|first| first.step == step.number)?;
            self.blocks.remove(&block)
        };
        step.positions.iter().filter_map(take).collect()
    }

    /// The bytes of those rows of `runs` that are in steps up to `last`.
    pub(crate) fn bytes(&self, runs: &[Vec<Slot>], last: u64) -> u64 {
        let slots = runs.iter().flatten().filter(|slot| slot.step <= last);
        total(slots.map(|&slot| self.steps[self.place(slot)].row_bytes[slot.row]))
    }

    /// Leaves the rows of later steps than the first for those steps to request.
    pub(crate) fn shorten(&mut self, runs: &mut [Vec<Slot>]) {
        let Some((block_rows, _)) = self.span else { return };
        for run in runs {
            let later = run.split_off(run.partition_point(|&slot| self.place(slot) == 0));
            if let Some(&slot) = later.first() {
                let position = self.steps[self.place(slot)].step.positions[slot.row];
                self.blocks.insert(position / block_rows, later);
            }
        }
    }

    /// The first step, and its `runs` as at most so many requests of about equal size.
    ///
    /// A read from the page cache, its checksum and its decompression all take the core of the
    /// task that asks. A block stays in one request, so that it is still one read.
    pub(crate) fn pop(
        &mut self,
        runs: Vec<Vec<Slot>>,
        parts: u64,
    ) -> Option<(LocatedStep, Vec<Request>)> {
        let columns = self.steps.front()?.cells.len();
        let all = self.bytes(&runs, u64::MAX);
        let part_bytes = all.div_ceil((all / PART_BYTES).clamp(1, parts)).max(1);
        let (mut requests, mut requested) = (Vec::<Request>::new(), 0u64);
        for run in runs {
            let (mut bytes, mut last) = (0u64, 0);
            for (index, slot) in run.into_iter().enumerate() {
                let may_split = index == 0 || self.span.is_none();
                if may_split && requested >= part_bytes.saturating_mul(requests.len() as u64) {
                    let cells = vec![Vec::new(); columns];
                    requests.push(Request { slots: Vec::new(), positions: Vec::new(), cells });
                }
                last = self.place(slot);
                let (located, request) = (&self.steps[last], requests.last_mut()?);
                bytes = bytes.saturating_add(located.row_bytes[slot.row]);
                requested = requested.saturating_add(located.row_bytes[slot.row]);
                request.slots.push(slot);
                request.positions.push(located.step.positions[slot.row]);
                for (all, cells) in request.cells.iter_mut().zip(&located.cells) {
                    all.push(cells[slot.row].clone());
                }
            }
            self.steps[last].frees = self.steps[last].frees.saturating_add(bytes);
        }
        let located = self.steps.pop_front()?;
        self.bytes = self.bytes.saturating_sub(located.bytes());
        Some((located, requests))
    }

    fn place(&self, slot: Slot) -> usize {
        (slot.step - self.steps[0].step.number) as usize
    }
}
