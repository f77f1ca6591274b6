//! One step's way from undecoded values to a batch: cut into jobs, filled, and put together.
//!
//! Each mix of its rows is one more round of jobs.

use std::{mem, ops::Range, sync::Arc};

use cenote_format::{Result, Value};
use cenote_media::Renderer;

use crate::{
    Allocator, Array, Batch, Samples,
    allocator::allocate,
    layout::Layout,
    loader::Config,
    panic::contained,
    rows::{DecodedRow, Mixing, align},
    sample::{Payload, Tools},
    skip::{Skipped, SkippedRows},
    slots::Slots,
    step::Step,
};

/// Some rows of a step, with their parts of its buffers.
pub(crate) struct Job<B> {
    pub(crate) step: Arc<Step>,
    rows: Range<usize>,
    work: Work,
    slots: Vec<Option<Slots<B>>>,
}

enum Work {
    /// Row by row.
    Decode(Vec<Payload>),
    Mix(Arc<Mixing>),
}

/// What a job gives, beside what it writes into its slots.
#[derive(Default)]
struct Made {
    /// If columns are decoded one by one, the values of those that have no slots, row by row.
    values: Vec<Value>,
    /// Otherwise the whole rows that are not skipped.
    rows: Vec<DecodedRow>,
    left_out: SkippedRows,
}

/// What follows once all the jobs of an assembly have ended.
pub(crate) enum Finished<B> {
    Batch(Batch<B>),
    Mixing(Assembly<B>),
}

/// A finished job, with its first row.
pub(crate) struct Filled(usize, Result<Made>);

impl<B: AsMut<[u8]>> Job<B> {
    pub(crate) fn run(mut self, config: &Config, renderer: &mut Renderer) -> Filled {
        let made = match mem::replace(&mut self.work, Work::Decode(Vec::new())) {
            Work::Decode(payloads) if config.rows.is_by_column => {
                self.fill(config, payloads, renderer)
            }
            Work::Decode(payloads) => self.make_rows(config, payloads, renderer),
            Work::Mix(mixing) => contained(|| self.mix(config, &mixing, renderer)),
        };
        Filled(self.rows.start, made)
    }

    fn make_rows(
        &self,
        config: &Config,
        payloads: Vec<Payload>,
        renderer: &mut Renderer,
    ) -> Result<Made> {
        let mut payloads = payloads.into_iter();
        let mut made = Made::default();
        for at in self.rows.clone() {
            let cells = payloads.by_ref().take(config.columns.len()).collect();
            match config.rows.make((config, &self.step), at, cells, renderer) {
                Ok(row) => made.rows.push(row),
                Err(error) => {
                    made.left_out
                        .add(at, Skipped::allowed_by(config.on_error, self.step.ids[at], error)?);
                }
            }
        }
        Ok(made)
    }

    fn mix(&mut self, config: &Config, mixing: &Mixing, renderer: &mut Renderer) -> Result<Made> {
        let mut made = Made::default();
        let rows = self.rows.len();
        for (place, at) in self.rows.clone().enumerate() {
            let slots = self.slots.iter_mut().map(|slots| {
                let all = slots.as_mut()?.bytes();
                let len = all.len() / rows;
                Some(&mut all[place * len..][..len])
            });
            let row = made.rows.push_mut(mixing.row((config, &self.step), at, slots, renderer)?);
            config.rows.finish_mixed((config, &self.step), at, row, renderer)?;
        }
        Ok(made)
    }

    fn fill(
        &mut self,
        config: &Config,
        payloads: Vec<Payload>,
        renderer: &mut Renderer,
    ) -> Result<Made> {
        let (step, mut payloads) = (&self.step, payloads.into_iter());
        let (mut apart, mut left_out) = (Vec::new(), SkippedRows::default());
        for (place, row) in self.rows.clone().enumerate() {
            let (id, key) = (step.ids[row], config.key(step.epoch, step.positions[row]));
            let columns = config.columns.iter().zip(&mut self.slots).enumerate();
            for ((number, (column, slots)), payload) in columns.zip(&mut payloads) {
                let tools = Tools { renderer, id, key, canvas: step.canvas(number, row) };
                let done = match slots {
                    Some(slots) => {
                        let all = slots.bytes();
                        let len = all.len() / self.rows.len();
                        contained(|| column.write(payload, tools, &mut all[place * len..][..len]))
                    }
                    None => {
                        let value = apart.push_mut(Value::Null);
                        contained(|| column.produce(payload, tools)).map(|made| *value = made)
                    }
                };
                if let Err(error) = done {
                    left_out.add(
                        row,
                        Skipped::allowed_by(config.on_error, id, column.blame(id, error))?,
                    );
                }
            }
        }
        Ok(Made { values: apart, rows: Vec::new(), left_out })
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
    is_mixing: bool,
}

impl<B: AsMut<[u8]>> Assembly<B> {
    /// Allocates the buffers. `payloads` has a list for each column.
    pub(crate) fn new(
        step: Arc<Step>,
        payloads: Vec<Vec<Payload>>,
        allocator: &impl Allocator<Buffer = B>,
    ) -> Result<Self> {
        let mut columns: Vec<_> = payloads.into_iter().map(Vec::into_iter).collect();
        Self::of_work(step, allocator, |rows| {
            let mut payloads = Vec::with_capacity(rows * columns.len());
            for _ in 0..rows {
                payloads.extend(columns.iter_mut().filter_map(Iterator::next));
            }
            Work::Decode(payloads)
        })
    }

    /// `work` gives that of the next so many rows.
    fn of_work(
        step: Arc<Step>,
        allocator: &impl Allocator<Buffer = B>,
        mut work: impl FnMut(usize) -> Work,
    ) -> Result<Self> {
        let len = step.ids.len();
        let slots = |layout: &Layout| {
            allocate(allocator, layout.bytes().saturating_mul(len)).map(Slots::new)
        };
        let buffers = step.layouts.iter().map(|layout| layout.as_ref().map(slots).transpose());
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;

        let job = |first: usize| {
            let rows = first..len.min(first + step.job_rows);
            let part = |(buffer, layout): (&mut Option<Slots<B>>, &Option<Layout>)| {
                Some(buffer.as_mut()?.split_off(layout.as_ref()?.bytes() * rows.len()))
            };
            let slots = buffers.iter_mut().zip(&step.layouts).map(part).collect();
            Job { step: Arc::clone(&step), work: work(rows.len()), rows, slots }
        };
        let mut waiting: Vec<_> = (0..len).step_by(step.job_rows).map(job).collect();
        waiting.reverse();
        let unfinished = waiting.len();
        Ok(Self {
            step,
            waiting,
            unfinished,
            filled: Vec::with_capacity(unfinished),
            buffers,
            is_mixing: false,
        })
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
    pub(crate) fn finish(
        mut self,
        config: &Config,
        allocator: &impl Allocator<Buffer = B>,
    ) -> Result<Finished<B>> {
        let mut all = Made::default();
        self.filled.sort_unstable_by_key(|Filled(first, _)| *first);
        for Filled(_, made) in mem::take(&mut self.filled) {
            let Made { values, rows, left_out } = made?;
            all.values.extend(values);
            all.rows.extend(rows);
            all.left_out.append(left_out);
        }
        if config.rows.is_by_column {
            return self.join_columns(all, config, allocator).map(Finished::Batch);
        }
        self.join_rows(all, config, allocator)
    }

    fn join_rows(
        self,
        Made { mut rows, left_out, .. }: Made,
        config: &Config,
        allocator: &impl Allocator<Buffer = B>,
    ) -> Result<Finished<B>> {
        let mut step = Arc::unwrap_or_clone(self.step);
        step.leave_out::<()>(left_out, &mut []);
        step.mixes_done += usize::from(self.is_mixing);
        align(&mut rows, &step.ids)?;
        if step.mixes_done < config.rows.mixes.len() && !rows.is_empty() {
            let mixing = Arc::new(Mixing::new(config, &step, rows)?);
            step.layouts = mixing.slot_layouts(config, &step);
            let round =
                Self::of_work(Arc::new(step), allocator, |_| Work::Mix(Arc::clone(&mixing)))?;
            return Ok(Finished::Mixing(Self { is_mixing: true, ..round }));
        }
        let array = |(slots, layout): (Option<Slots<B>>, &Option<Layout>)| {
            let buffer = slots?.into_buffer().expect("a finished job has dropped its slots");
            Some(Array::stacked(step.ids.len(), layout.as_ref()?, buffer))
        };
        let stacked = self.buffers.into_iter().zip(&step.layouts).map(array).collect();
        let columns = config.rows.collate((rows, &step.ids), stacked, allocator)?;
        let Step { number, ids, skipped, .. } = step;
        Ok(Finished::Batch(Batch { step: number, ids, columns, skipped }))
    }

    fn join_columns(
        self,
        Made { values, left_out, .. }: Made,
        config: &Config,
        allocator: &impl Allocator<Buffer = B>,
    ) -> Result<Batch<B>> {
        let step = &self.step;
        let apart = step.layouts.iter().filter(|layout| layout.is_none()).count();
        let mut lists = vec![Vec::new(); apart];
        for (place, value) in values.into_iter().enumerate() {
            lists[place % apart].push(value);
        }
        let mut ids = step.ids.clone();
        left_out.remove_from(&mut ids);
        lists.iter_mut().for_each(|values| left_out.remove_from(values));

        let mut lists = lists.into_iter();
        let mut columns = Vec::with_capacity(config.columns.len());
        for ((column, layout), slots) in config.columns.iter().zip(&step.layouts).zip(self.buffers)
        {
            let samples = match layout {
                Some(layout) => {
                    let buffer = slots.and_then(Slots::into_buffer);
                    let mut buffer = buffer.expect("a finished job has dropped its slots");
                    if !left_out.is_empty() {
                        let bytes = layout.bytes();
                        let mut all_rows =
                            mem::replace(&mut buffer, allocate(allocator, bytes * ids.len())?);
                        let kept = (0..).filter(|&row| !left_out.has(row));
                        for (slot, row) in buffer.as_mut().chunks_exact_mut(bytes.max(1)).zip(kept)
                        {
                            slot.copy_from_slice(&all_rows.as_mut()[row * bytes..][..bytes]);
                        }
                    }
                    Samples::Stacked(Array::stacked(ids.len(), layout, buffer))
                }
                None => column.collate(lists.next().unwrap_or_default(), &ids, allocator)?,
            };
            columns.push((Arc::clone(&column.name), samples));
        }
        let skipped = step.skipped.iter().cloned().chain(left_out.into_skipped()).collect();
        Ok(Batch { step: step.number, ids, columns, skipped })
    }
}
