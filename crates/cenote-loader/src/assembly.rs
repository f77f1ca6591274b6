//! One step's way from undecoded values to a batch: cut into jobs, filled, and put together.

use std::{mem, ops::Range, sync::Arc};

use cenote_format::{Result, Value};
use cenote_media::Renderer;

use crate::{
    Allocator, Array, Batch, Samples,
    allocator::allocate,
    layout::Layout,
    loader::Config,
    panic::contained,
    sample::{Payload, Tools},
    skip::{Skipped, SkippedRows},
    slots::Slots,
    step::Step,
};

/// Some rows of a step, with their parts of its buffers.
pub(crate) struct Job<B> {
    pub(crate) step: Arc<Step>,
    rows: Range<usize>,
    /// Row by row.
    payloads: Vec<Payload>,
    slots: Vec<Option<Slots<B>>>,
}

/// A finished job: its first row, the values of the columns that have no slots, row by row, and
/// the rows that it skipped.
pub(crate) struct Filled(usize, Result<(Vec<Value>, SkippedRows)>);

impl<B: AsMut<[u8]>> Job<B> {
    pub(crate) fn run(self, config: &Config, renderer: &mut Renderer) -> Filled {
        Filled(self.rows.start, self.fill(config, renderer))
    }

    fn fill(
        mut self,
        config: &Config,
        renderer: &mut Renderer,
    ) -> Result<(Vec<Value>, SkippedRows)> {
        let (step, mut payloads) = (&self.step, self.payloads.into_iter());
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
        Ok((apart, left_out))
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
    /// Allocates the buffers. `payloads` has a list for each column.
    pub(crate) fn new(
        step: Arc<Step>,
        payloads: Vec<Vec<Payload>>,
        allocator: &impl Allocator<Buffer = B>,
    ) -> Result<Self> {
        let len = step.ids.len();
        let slots = |layout: &Layout| {
            allocate(allocator, layout.bytes().saturating_mul(len)).map(Slots::new)
        };
        let buffers = step.layouts.iter().map(|layout| layout.as_ref().map(slots).transpose());
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;

        let mut columns: Vec<_> = payloads.into_iter().map(Vec::into_iter).collect();
        let job = |first: usize| {
            let rows = first..len.min(first + step.job_rows);
            let mut payloads = Vec::with_capacity(rows.len() * columns.len());
            for _ in rows.clone() {
                payloads.extend(columns.iter_mut().filter_map(Iterator::next));
            }
            let part = |(buffer, layout): (&mut Option<Slots<B>>, &Option<Layout>)| {
                Some(buffer.as_mut()?.split_off(layout.as_ref()?.bytes() * rows.len()))
            };
            let slots = buffers.iter_mut().zip(&step.layouts).map(part).collect();
            Job { step: Arc::clone(&step), rows, payloads, slots }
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
    pub(crate) fn finish(
        mut self,
        config: &Config,
        allocator: &impl Allocator<Buffer = B>,
    ) -> Result<Batch<B>> {
        let step = &self.step;
        let apart = step.layouts.iter().filter(|layout| layout.is_none()).count();
        let (mut lists, mut left_out) = (vec![Vec::new(); apart], SkippedRows::default());
        self.filled.sort_unstable_by_key(|Filled(first, _)| *first);
        for Filled(_, filled) in self.filled {
            let (values, skipped) = filled?;
            left_out.append(skipped);
            for (place, value) in values.into_iter().enumerate() {
                lists[place % apart].push(value);
            }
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
