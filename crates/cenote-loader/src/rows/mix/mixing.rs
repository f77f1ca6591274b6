//! One batch's decoded rows with their plans, from which any worker can make any mixed row.

use cenote_format::{DType, Error, Kind, Result, Shape, Tensor, Value};
use cenote_media::Renderer;
use cenote_order::engine::{Purpose, Random};

use super::{
    Method,
    mosaic::Tiling,
    pair::{blend, paste},
    plan::Plan,
};
use crate::{
    Collate,
    allocator::zeroed,
    layout::Layout,
    loader::Config,
    rows::{
        DecodedRow,
        objects::{Kept, join},
        output::Output,
    },
    step::Step,
    transform::Size,
};

pub(crate) struct Mixing {
    rows: Vec<DecodedRow>,
    plans: Vec<Plan>,
    /// Of each row's first image.
    sizes: Vec<Size>,
    /// For each column whose pixels or numbers are mixed, what all its mixed samples have.
    layouts: Vec<Option<Layout>>,
}

impl Mixing {
    /// Plans the step's next mix. There is at least one row, and all have the same columns.
    pub(crate) fn new(config: &Config, step: &Step, rows: Vec<DecodedRow>) -> Result<Self> {
        let (outputs, mix) = (&config.rows.outputs, &config.rows.mixes[step.mixes_done]);
        let layout = |output| mixed_layout(output, (&rows, step), mix.mosaic_size());
        let layouts = outputs.iter().map(layout).collect::<Result<Vec<_>>>()?;
        let size = |row| outputs.iter().filter(|it| it.has_pixels()).find_map(|it| it.size_in(row));
        let sizes: Vec<Size> = rows.iter().map(|row| size(row).unwrap_or_default()).collect();
        if mix.may_cut() {
            let planes = outputs.iter().filter(|it| it.has_pixels() || it.kind() == Kind::Mask);
            let mut present = planes.filter(|output| rows[0].get(output.name()).is_some());
            if let Some(other) = present.find(|it| it.size_in(&rows[0]) != Some(sizes[0])) {
                let fault = "cutmix cuts one rectangle, so all images and masks need one size";
                return Err(Error::invalid(fault).in_column(other.name()));
            }
        }

        let random = |position| {
            let [seed, epoch, position] = config.key(step.epoch, position);
            Random::new(Purpose::Mix, &[seed, epoch, position, step.mixes_done as u64])
        };
        // Nothing of a row that is only padding may reach a row that counts.
        let valid = step.valid_rows(config);
        let mut plans = Vec::with_capacity(rows.len());
        for group in [0..valid, valid..rows.len()].into_iter().filter(|group| !group.is_empty()) {
            match &mix.method {
                Method::Mosaic(mosaic) => plans.extend(group.clone().map(|row| {
                    let random = &mut random(step.positions[row]);
                    mosaic.plan(row, (&sizes, group.clone()), mix.probability, random)
                })),
                _ => {
                    let random = &mut random(step.positions[group.start]);
                    plans.extend(mix.pairs(group, sizes[0], random));
                }
            }
        }
        Ok(Self { rows, plans, sizes, layouts })
    }

    /// For each column, that of its slots if this mix can write straight into the batch.
    pub(crate) fn slot_layouts(&self, config: &Config, step: &Step) -> Vec<Option<Layout>> {
        let is_last = step.mixes_done + 1 == config.rows.mixes.len();
        let slots = |(output, layout): (&Output, &Option<Layout>)| {
            let is_final = is_last && output.tail.is_none();
            layout.clone().filter(|_| is_final && output.config.collation == Collate::Stack.into())
        };
        config.rows.outputs.iter().zip(&self.layouts).map(slots).collect()
    }

    /// A mixed row. It has NULL for the columns that it writes into their `slots`.
    pub(crate) fn row<'a>(
        &self,
        (config, step): (&Config, &Step),
        at: usize,
        slots: impl Iterator<Item = Option<&'a mut [u8]>>,
        renderer: &mut Renderer,
    ) -> Result<DecodedRow> {
        let (outputs, id, plan) = (&config.rows.outputs, step.ids[at], &self.plans[at]);
        let tiling = match plan {
            Plan::Tiles { size, tiles, mask_fill, .. } => Some(Tiling {
                mask_fill: *mask_fill,
                size: *size,
                tiles,
                rows: &self.rows,
                sizes: &self.sizes,
                outputs,
                dropping: config.rows.dropping.unwrap_or_default(),
            }),
            _ => None,
        };
        let kept = tiling.as_ref().map(Tiling::kept).transpose();
        let kept = kept.map_err(|error| error.within(format!("row {id}")))?.unwrap_or_default();

        let mut row = self.rows[at].clone();
        for ((output, layout), slot) in outputs.iter().zip(&self.layouts).zip(slots) {
            let Some(cell) = row.get_mut(output.name()) else { continue };
            let is_annotation = output.image.is_some() || output.objects.is_some();
            let mixed = match (layout, plan, &tiling) {
                (Some(layout), Plan::Tiles { fill, .. }, Some(tiling)) => {
                    written(layout, slot, |out| tiling.image((output, *fill), renderer, out))
                }
                (Some(layout), ..) => written(layout, slot, |out| self.paired(output, at, out)),
                (None, _, Some(tiling)) if is_annotation => tiling.annotations(output, &kept),
                (None, Plan::Blend { other, .. }, _) if is_annotation => {
                    self.joined(outputs, output, [at, *other])
                }
                _ => continue,
            };
            *cell = mixed.map_err(|error| output.config.blame(id, error))?;
        }
        Ok(row)
    }

    fn paired(&self, output: &Output, at: usize, out: &mut [u8]) -> Result<()> {
        let array = |row: usize| {
            let array = self.rows[row].get(output.name()).and_then(Value::as_tensor);
            array.expect("a column that has a layout has an array in each row")
        };
        match self.plans[at] {
            Plan::Paste { other, part, .. } if output.soft.is_none() => {
                paste(output, [at, other].map(array), part, out);
            }
            Plan::Paste { other, weight, .. } | Plan::Blend { other, weight } => {
                blend([at, other].map(array), weight, out)?;
            }
            _ => out.copy_from_slice(array(at).data()),
        }
        Ok(())
    }

    /// A blend shows the objects of both rows.
    fn joined(&self, outputs: &[Output], output: &Output, rows: [usize; 2]) -> Result<Value> {
        let part = |row: usize| {
            let cell = self.rows[row].get(output.name()).unwrap_or(&Value::Null);
            let Some(lister) = output.objects else { return Ok((cell.clone(), 0)) };
            let all = Kept::all_of(self.rows[row].get(outputs[lister].name()));
            Ok((all.select(output, cell)?, all.all))
        };
        join(output, &rows.into_iter().map(part).collect::<Result<Vec<_>>>()?)
    }
}

/// What `write` makes, or NULL if that went into the slot.
fn written(
    layout: &Layout,
    slot: Option<&mut [u8]>,
    write: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Value> {
    if let Some(slot) = slot {
        return write(slot).map(|()| Value::Null);
    }
    let mut bytes = zeroed(layout.bytes())?;
    write(&mut bytes)?;
    Tensor::new(layout.dtype, &layout.shape, bytes).map(Value::Tensor)
}

fn mixed_layout(
    output: &Output,
    (rows, step): (&[DecodedRow], &Step),
    mosaic: Option<Size>,
) -> Result<Option<Layout>> {
    let is_paired = mosaic.is_none() && (output.soft.is_some() || output.kind() == Kind::Mask);
    if !(is_paired || output.is_signal()) || rows[0].get(output.name()).is_none() {
        return Ok(None);
    }
    let mut first = None;
    for (row, &id) in rows.iter().zip(&step.ids) {
        let found = row.get(output.name()).and_then(Value::as_tensor).map(Layout::of);
        let fault = match (found, mosaic) {
            (None, _) => "only arrays can be mixed; query the rows where it IS NOT NULL".to_owned(),
            (Some(found), Some(_)) => match (found.dtype, &found.shape[..]) {
                (DType::U8, [(1..), (1..), 3]) => continue,
                _ => format!("a mosaic is made of 8-bit RGB with its channels last, not {found}"),
            },
            (Some(found), None) => match first.get_or_insert_with(|| found.clone()) {
                wanted if *wanted == found => continue,
                wanted => format!(
                    "{found} cannot be mixed with row {}'s {wanted}; add a transform that gives \
                     one size, such as random-resized-crop:224",
                    step.ids[0]
                ),
            },
        };
        return Err(output.config.blame(id, Error::invalid(fault)));
    }
    let of_mosaic = |[height, width]: Size| Layout {
        dtype: DType::U8,
        shape: Shape::from_slice(&[height, width, 3]),
    };
    Ok(mosaic.map(of_mosaic).or(first))
}
