//! One step's way from undecoded values to a batch: cut into jobs, filled, and put together.

use std::{ops::Range, sync::Arc};

use cenote_dataset::Cell;
use cenote_format::{Context, Error, Result, RowId, Value};
use cenote_media::Renderer;

use crate::{
    Allocator, Array, Batch, Samples,
    column::{Layout, Tools},
    loader::Plan,
    random::{Purpose, Random},
    slots::Slots,
};

/// A job decodes about this much, so that small rows do not each pay for a turn at the queue.
const JOB_BYTES: u64 = 64 << 10;
/// What a cell and its value take in memory, beside the payload.
const CELL_BYTES: u64 = (size_of::<Cell>() + size_of::<Value>()) as u64;

/// What is known of a step before any payload is read.
pub(crate) struct Step {
    pub(crate) epoch: u64,
    pub(crate) number: u64,
    positions: Vec<u64>,
    pub(crate) ids: Vec<RowId>,
    /// For each column, how it is stacked, or `None` for a list.
    layouts: Vec<Option<Layout>>,
    pub(crate) undecoded_bytes: u64,
    pub(crate) decoded_bytes: u64,
    job_rows: usize,
}

impl Step {
    /// `cells` has a list for each column.
    pub(crate) fn new(
        plan: &Plan,
        (epoch, number): (u64, u64),
        positions: Vec<u64>,
        ids: Vec<RowId>,
        cells: &[Vec<Cell>],
    ) -> Result<Self> {
        let rows = positions.len();
        if ids.len() != rows || cells.iter().any(|cells| cells.len() != rows) {
            return Err(Error::corrupt(format!(
                "the source did not give the {rows} rows asked for"
            )));
        }
        let (mut undecoded_bytes, mut decoded_bytes, mut work) = (0u64, 0u64, 0u64);
        let mut layouts = Vec::with_capacity(cells.len());
        for (column, cells) in plan.columns.iter().zip(cells) {
            let layout = column.stacking(cells, &ids)?;
            let stacked_bytes = layout.as_ref().map(|layout| layout.bytes() as u64);
            for cell in cells {
                let delivered = stacked_bytes.unwrap_or_else(|| column.delivered_bytes(cell));
                let source = cell.form().map_or(0, |form| form.decoded_size() as u64);
                undecoded_bytes = undecoded_bytes.saturating_add(cell.size() + CELL_BYTES);
                decoded_bytes = decoded_bytes.saturating_add(delivered);
                work = work.saturating_add(delivered.max(source).max(CELL_BYTES));
            }
            layouts.push(layout);
        }
        let job_rows = (JOB_BYTES * rows as u64 / work.max(1)).max(1) as usize;
        Ok(Self {
            epoch,
            number,
            positions,
            ids,
            layouts,
            undecoded_bytes,
            decoded_bytes,
            job_rows,
        })
    }
}

/// Some rows of a step, with their parts of its buffers.
pub(crate) struct Job<B> {
    pub(crate) step: Arc<Step>,
    rows: Range<usize>,
    /// Row by row.
    values: Vec<Value>,
    slots: Vec<Option<Slots<B>>>,
}

/// A finished job: its first row, and the decoded values of its listed columns, row by row.
pub(crate) struct Filled(usize, Result<Vec<Value>>);

impl<B: AsMut<[u8]>> Job<B> {
    pub(crate) fn run(self, plan: &Plan, renderer: &mut Renderer) -> Filled {
        Filled(self.rows.start, self.fill(plan, renderer))
    }

    fn fill(mut self, plan: &Plan, renderer: &mut Renderer) -> Result<Vec<Value>> {
        let (step, mut values, mut listed) = (&self.step, self.values.into_iter(), Vec::new());
        for (place, row) in self.rows.clone().enumerate() {
            let key = [plan.order.seed, step.epoch, step.positions[row]];
            for ((column, slots), value) in
                plan.columns.iter().zip(&mut self.slots).zip(&mut values)
            {
                let tools = Tools { renderer, random: &mut Random::new(Purpose::Transform, &key) };
                crate::panic::contained(|| match slots {
                    Some(slots) => {
                        let all = slots.bytes();
                        let len = all.len() / self.rows.len();
                        column.write(&value, tools, &mut all[place * len..][..len])
                    }
                    None => column.decoded(value, tools).map(|value| listed.push(value)),
                })
                .within(|| column.place(step.ids[row]))?;
            }
        }
        Ok(listed)
    }
}

/// A batch whose jobs are waiting or running.
pub(crate) struct Assembly<B> {
    step: Arc<Step>,
    /// The last row first.
    waiting: Vec<Job<B>>,
    unfinished: usize,
    filled: Vec<Filled>,
    /// What is left of each buffer once the jobs have their parts.
    buffers: Vec<Option<Slots<B>>>,
}

impl<B: AsMut<[u8]>> Assembly<B> {
    /// Allocates the buffers. `values` has a list for each column.
    pub(crate) fn new(
        step: Arc<Step>,
        values: Vec<Vec<Value>>,
        allocator: &impl Allocator<Buffer = B>,
    ) -> Result<Self> {
        let len = step.ids.len();
        let allocate = |layout: &Layout| {
            let bytes = layout.bytes().saturating_mul(len);
            let mut slots = Slots::new(allocator.allocate(bytes)?);
            match slots.bytes().len() {
                given if given == bytes => Ok(slots),
                given => {
                    Err(Error::invalid(format!("the allocator gave {given} bytes for {bytes}")))
                }
            }
        };
        let buffers = step.layouts.iter().map(|layout| layout.as_ref().map(allocate).transpose());
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;

        let mut columns: Vec<_> = values.into_iter().map(Vec::into_iter).collect();
        let job = |first: usize| {
            let rows = first..len.min(first + step.job_rows);
            let mut values = Vec::with_capacity(rows.len() * columns.len());
            for _ in rows.clone() {
                values.extend(columns.iter_mut().filter_map(Iterator::next));
            }
            let part = |(buffer, layout): (&mut Option<Slots<B>>, &Option<Layout>)| {
                Some(buffer.as_mut()?.split_off(layout.as_ref()?.bytes() * rows.len()))
            };
            let slots = buffers.iter_mut().zip(&step.layouts).map(part).collect();
            Job { step: Arc::clone(&step), rows, values, slots }
        };
        let mut waiting: Vec<_> = (0..len).step_by(step.job_rows).map(job).collect();
        waiting.reverse();
        let unfinished = waiting.len();
        Ok(Self { step, waiting, unfinished, filled: Vec::with_capacity(unfinished), buffers })
    }

    pub(crate) fn take_job(&mut self) -> Option<Job<B>> {
        self.waiting.pop()
    }

    pub(crate) fn add(&mut self, filled: Filled) {
        self.filled.push(filled);
        self.unfinished -= 1;
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.unfinished == 0
    }

    /// The batch, or the error of its first bad row, whichever thread met one first.
    pub(crate) fn finish(mut self, plan: &Plan) -> Result<Batch<B>> {
        let step = &self.step;
        let listed = step.layouts.iter().filter(|layout| layout.is_none()).count();
        let mut lists: Vec<Vec<Value>> = vec![Vec::new(); listed];
        self.filled.sort_unstable_by_key(|Filled(first, _)| *first);
        for Filled(_, values) in self.filled {
            for (place, value) in values?.into_iter().enumerate() {
                lists[place % listed].push(value);
            }
        }
        let mut lists = lists.into_iter();
        let mut columns = Vec::with_capacity(plan.columns.len());
        for ((column, layout), slots) in plan.columns.iter().zip(&step.layouts).zip(self.buffers) {
            let samples = match layout {
                Some(Layout { dtype, shape }) => {
                    let buffer = slots.and_then(Slots::into_buffer);
                    let buffer = buffer.expect("a finished job has dropped its slots");
                    let shape = [step.ids.len()].into_iter().chain(shape.iter().copied()).collect();
                    Samples::Stacked(Array { dtype: *dtype, shape, buffer })
                }
                None => Samples::List(lists.next().unwrap_or_default()),
            };
            columns.push((Arc::clone(&column.name), samples));
        }
        Ok(Batch { step: step.number, ids: step.ids.clone(), columns })
    }
}
