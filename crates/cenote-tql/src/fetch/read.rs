//! One read of a column of cells: located first, so that its size is known, and then fetched.

use std::ops::Range;

use arrow::array::ArrayRef;
use cenote_dataset::{Cell, engine::Located, fetch};
use cenote_format::{Codec, Error, Kind, Result, Tensor, Value};
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    functions::{Call, Read, Selection, items},
    sources::Sources,
    types::{self, packed, packed::Entry},
};

/// Cells that are being read and decoded at once.
const IN_FLIGHT: usize = 32;
/// Stretches of one cell that are being read at once. Each of a video's runs a decoder.
const STRETCHES_IN_FLIGHT: usize = 4;
/// An array up to this size is read whole, with its neighbours, whatever part is wanted.
const SMALL_BYTES: u64 = 64 << 10;
/// A guess at a region of a sample that is not read whole.
const REGION_BYTES: u64 = 1 << 20;

/// Where cells are decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cores {
    /// In tasks of the I/O runtime.
    All,
    /// On the thread that polls the read.
    One,
}

pub(super) struct Request<'a> {
    call: &'a Call,
    args: Vec<ArrayRef>,
    target: Target,
}

enum Target {
    /// Arrays of one column, which are read without a [`Cell`] for each.
    Run(Located),
    Cells(Vec<Cell>),
}

impl<'a> Request<'a> {
    pub(super) async fn new(
        call: &'a Call,
        args: Vec<ArrayRef>,
        sources: &'a Sources,
    ) -> Result<Self> {
        let entries = if *args[0].data_type() == packed::data_type() {
            packed::unpack(&args[0])?
        } else {
            types::to_values(&args[0], &call.args[0])?.into_iter().map(Entry::Value).collect()
        };
        Ok(Self { call, args, target: Target::Cells(sources.cells(entries).await?) })
    }

    pub(super) fn of_run(call: &'a Call, cells: Located) -> Self {
        Self { call, args: Vec::new(), target: Target::Run(cells) }
    }

    /// About how many bytes it will hold.
    pub(super) fn bytes(&self) -> u64 {
        let size = |cell| self.bytes_of(cell);
        match &self.target {
            Target::Run(cells) => cells.size(),
            Target::Cells(cells) => cells.iter().map(size).fold(0, u64::saturating_add),
        }
    }

    /// The same for each cell, but a region of a large sample is taken to be a small part of it.
    pub(super) fn likely_bytes(&self) -> impl Iterator<Item = u64> {
        let cells = if let Target::Cells(cells) = &self.target { &cells[..] } else { &[] };
        let is_image = matches!(self.call.args[0].kind(), Kind::Image | Kind::Mask);
        cells.iter().map(move |cell| {
            if self.call.reads != Some(Read::Region) {
                return self.bytes_of(cell);
            }
            let is_file = cell.form().is_some_and(|form| form.codec != Codec::Raw);
            let read_whole = if is_image && is_file { cell.size() } else { 0 };
            self.bytes_of(cell).min(REGION_BYTES).saturating_add(read_whole)
        })
    }

    fn bytes_of(&self, cell: &Cell) -> u64 {
        match self.call.reads {
            Some(Read::Payload) => cell.size(),
            Some(Read::Decoded | Read::Region) => {
                cell.size().max(cell.form().map_or(0, |form| form.decoded_size() as u64))
            }
            _ => 0,
        }
    }

    pub(super) async fn read(self, cores: Cores) -> Result<ArrayRef> {
        let cells = match self.target {
            Target::Cells(ref cells) => cells,
            Target::Run(cells) => {
                let cells = cells.read().await?;
                return match cells.as_buffer() {
                    Some(arrays) => packed::of_arrays(arrays),
                    None => packed::pack(&cells.into_values()?),
                };
            }
        };
        let shape = |cell: &Cell| {
            cell.form()
                .map(|form| form.shape.iter().map(|&axis| axis as i64).collect::<Vec<_>>())
                .into()
        };
        let values = match self.call.reads {
            Some(Read::Presence) | None => {
                let is_null = cells.iter().map(|cell| Some(cell.form().is_none())).collect();
                return crate::error::Plainly::plainly(arrow::compute::nullif(
                    &self.args[0],
                    &is_null,
                ));
            }
            Some(Read::Shape) => cells.iter().map(shape).collect(),
            Some(Read::Size) => {
                cells.iter().map(|cell| cell.form().map(|_| cell.size() as i64).into()).collect()
            }
            Some(Read::Payload) => fetch(cells).await?,
            Some(Read::Decoded) => {
                decoded(fetch(cells).await?, self.call.args[0].kind(), cores).await?
            }
            Some(Read::Region) => self.regions(cells, cores).await?,
        };
        types::to_array(&values, &self.call.data_type)
    }

    async fn regions(&self, cells: &[Cell], cores: Cores) -> Result<Vec<Value>> {
        let mut rows = vec![vec![Value::Null]; cells.len()];
        for (array, column) in self.args.iter().zip(&self.call.args).skip(1) {
            rows.iter_mut()
                .zip(types::to_values(array, column)?)
                .for_each(|(row, value)| row.push(value));
        }
        let (mut whole, mut parts) = (Vec::new(), Vec::new());
        for (at, (cell, row)) in cells.iter().zip(&rows).enumerate() {
            let Some(form) = cell.form().filter(|_| !row[1..].iter().any(Value::is_null)) else {
                continue;
            };
            if self.call.args[0].nesting() > 0
                || (form.codec == Codec::Raw && cell.size() <= SMALL_BYTES)
            {
                whole.push(at);
            } else if let Some(selection) = Selection::new(&items(&row[1..])?, &form.shape)? {
                parts.push((at, cell.clone(), selection, form.dtype));
            }
        }
        let mut results = vec![Value::Null; cells.len()];
        let wanted: Vec<Cell> = whole.iter().map(|&at| cells[at].clone()).collect();
        for (at, value) in whole.into_iter().zip(fetch(&wanted).await?) {
            rows[at][0] = value;
            results[at] = self.call.apply(&rows[at])?;
        }
        let reads = parts.into_iter().map(|(at, cell, selection, dtype)| async move {
            let tensor = match selection.region() {
                Some(region) => part(&cell, selection, region).await?,
                None => Tensor::new(dtype, selection.shape(), Vec::new())?,
            };
            Ok((at, tensor))
        });
        for (at, tensor) in run_all(reads.collect(), cores).await? {
            results[at] = self.call.conformed(tensor.into())?;
        }
        Ok(results)
    }
}

/// Reads a selection's region, less the gaps along the axis where they save most.
async fn part(
    cell: &Cell,
    mut selection: Selection,
    mut region: Vec<Range<usize>>,
) -> Result<Tensor> {
    let mut best = None;
    for (axis, picks) in selection.sparse_axes() {
        let stretches = cell.stretches(axis, &picks).await?;
        let share =
            stretches.iter().map(Range::len).sum::<usize>() as f64 / region[axis].len() as f64;
        if share < best.as_ref().map_or(1.0, |(least, _, _)| *least) {
            best = Some((share, axis, stretches));
        }
    }
    let Some((_, axis, stretches)) = best else {
        return selection.gather(&cell.read_region(&region).await?, &region);
    };
    let read = |stretch: &Range<usize>| {
        let mut region = region.clone();
        region[axis] = stretch.clone();
        async move { cell.read_region(&region).await }
    };
    let reads: Vec<_> = stretches.iter().map(read).collect();
    let parts: Vec<Tensor> =
        stream::iter(reads).buffered(STRETCHES_IN_FLIGHT).try_collect().await?;
    selection.close_gaps(axis, &stretches);
    region[axis] = 0..stretches.iter().map(Range::len).sum();

    let (dtype, mut shape) = (parts[0].dtype(), parts[0].shape().to_vec());
    shape[axis] = region[axis].len();
    let lines: usize = shape[..axis].iter().product();
    let mut data = Vec::with_capacity(parts.iter().map(|part| part.data().len()).sum());
    for line in 0..lines {
        for part in parts.iter().map(Tensor::data) {
            let size = part.len() / lines;
            data.extend_from_slice(&part[line * size..][..size]);
        }
    }
    selection.gather(&Tensor::new(dtype, shape, data)?, &region)
}

async fn decoded(mut values: Vec<Value>, kind: Kind, cores: Cores) -> Result<Vec<Value>> {
    let files =
        values.iter().enumerate().filter_map(|(at, value)| Some((at, value.as_media()?.clone())));
    let decodes =
        files.map(|(at, media)| async move { Ok((at, cenote_media::decode(kind, &media)?)) });
    for (at, tensor) in run_all(decodes.collect(), cores).await? {
        values[at] = tensor.into();
    }
    Ok(values)
}

/// The results of some jobs, in any order.
async fn run_all<T: Send + 'static>(
    jobs: Vec<impl Future<Output = Result<T>> + Send + 'static>,
    cores: Cores,
) -> Result<Vec<T>> {
    if cores == Cores::One {
        return stream::iter(jobs).buffer_unordered(IN_FLIGHT).try_collect().await;
    }
    let spawn = |job| async {
        SpawnedTask::spawn(job).await.map_err(|error| Error::unavailable(error.to_string()))?
    };
    let jobs: Vec<_> = jobs.into_iter().map(spawn).collect();
    stream::iter(jobs).buffer_unordered(IN_FLIGHT).try_collect().await
}
