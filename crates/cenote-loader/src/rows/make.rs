//! Decodes and transforms one whole row.

use cenote_format::{Context, Error, Kind, Result, RowId, Setting, Value};
use cenote_media::Renderer;
use cenote_order::engine::Purpose;

use super::{DecodedRow, Rows, dropping::sides, output::Output};
use crate::{
    SampleInfo,
    column::{ColumnConfig, Motion},
    layout::plane,
    loader::Config,
    panic::contained,
    sample::{Payload, Tools, decode_for},
    step::Step,
    transform::{
        Size,
        coordinates::visible_share,
        draws::{Key, random},
    },
};

/// What every step of one row needs.
struct Maker<'a> {
    renderer: &'a mut Renderer,
    id: RowId,
    key: Key,
}

/// What a column's outputs start from.
struct Input {
    payload: Payload,
    /// Of an image that has views.
    size: Option<Size>,
    /// Of each box, after the steps that the views share.
    visible: Vec<f64>,
}

impl Rows {
    /// `payloads` has an item for each column that is read. The row is ready to be mixed.
    pub(crate) fn make(
        &self,
        (config, step): (&Config, &Step),
        at: usize,
        payloads: Vec<Payload>,
        renderer: &mut Renderer,
    ) -> Result<DecodedRow> {
        let maker = &mut Maker::new((config, step), at, renderer);
        let id = maker.id;
        let mut inputs = Vec::with_capacity(payloads.len());
        for (source, (read, payload)) in config.columns.iter().zip(payloads).enumerate() {
            let input =
                contained(|| self.input((source, read), payload, step.canvas(source, at), maker));
            inputs.push(input.map_err(|error| read.blame(id, error))?);
        }

        let (mut row, mut visible, mut resized) = (DecodedRow::default(), Vec::new(), Vec::new());
        for output in &self.outputs {
            let Input { payload, visible: shared, .. } = &inputs[output.source];
            let canvas = match output.view {
                Some(_) => output.image.and_then(|image| inputs[self.outputs[image].source].size),
                None => step.canvas(output.source, at),
            };
            let made = contained(|| {
                let mut shares = self.visible(&output.maker, payload, canvas, maker.key)?;
                shares.iter_mut().zip(shared).for_each(|(share, before)| *share *= before);
                visible.push(shares);
                maker.cell(output, payload.clone(), canvas)
            });
            let (value, is_resized) = made.map_err(|error| output.config.blame(id, error))?;
            row.cells.push((output.config.name.clone(), value));
            resized.push(is_resized);
        }
        drop(inputs);
        contained(|| {
            self.check_followers(&row, &resized)?;
            self.transformed(row, &visible, maker)
        })
        .within(|| format!("row {id}"))
    }

    /// Takes the steps that have waited for the last mix.
    pub(crate) fn finish_mixed(
        &self,
        (config, step): (&Config, &Step),
        at: usize,
        row: &mut DecodedRow,
        renderer: &mut Renderer,
    ) -> Result<()> {
        if self.transform.is_some() || step.mixes_done + 1 < self.mixes.len() {
            return Ok(());
        }
        let maker = &mut Maker::new((config, step), at, renderer);
        self.finish(row, maker).within(|| format!("row {}", step.ids[at]))
    }

    fn input(
        &self,
        (source, read): (usize, &ColumnConfig),
        payload: Payload,
        canvas: Option<Size>,
        maker: &mut Maker<'_>,
    ) -> Result<Input> {
        let views = self.outputs.iter().filter(|it| it.source == source && it.view.is_some());
        let views: Vec<&ColumnConfig> = views.map(|output| &output.maker).collect();
        if views.is_empty() {
            return Ok(Input { payload, size: None, visible: Vec::new() });
        }
        let visible = self.visible(read, &payload, canvas, maker.key)?;
        let tools = maker.tools(canvas);
        let payload = if read.has_transforms() {
            Payload::Whole(read.produce(payload, tools)?)
        } else {
            payload
        };
        let size = match (&payload, Motion::of(&read.column)) {
            (Payload::Whole(value), Motion::Pixels(axis, _)) => {
                value.form().and_then(|form| plane(&form.shape, axis).ok())
            }
            _ => None,
        };
        Ok(Input { payload: decode_for(&views, payload, &mut maker.tools(None))?, size, visible })
    }

    /// The share of each box that a column's chain leaves, if that matters.
    fn visible(
        &self,
        column: &ColumnConfig,
        payload: &Payload,
        canvas: Option<Size>,
        key: Key,
    ) -> Result<Vec<f64>> {
        let matters = self.dropping.is_some_and(|dropping| dropping.min_visible > 0.0);
        match (column.column.kind(), payload, canvas) {
            (kind @ Kind::Boxes { .. }, Payload::Whole(Value::Tensor(boxes)), Some(size))
                if matters =>
            {
                let plan = column.chain.draw(size, &mut column.draws(key))?;
                Ok(sides(boxes, kind, size)?
                    .into_iter()
                    .map(|it| visible_share(it, &plan))
                    .collect())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// A mask that has a closure too may have been resized with its image.
    fn check_followers(&self, row: &DecodedRow, resized: &[bool]) -> Result<()> {
        for (output, (_, value)) in self.outputs.iter().zip(row.iter()) {
            let Some(image) = output.image else { continue };
            let is_left = resized[image] && output.other_images.iter().all(|&at| resized[at]);
            if is_left && !value.is_null() && !(output.is_mask() && output.maker.has_closure()) {
                let error = Error::invalid(format!(
                    "a function changed the size of column {:?}, which this one cannot follow; \
                     change both in a row_transform, or let it follow no image with ",
                    self.outputs[image].name()
                ));
                let setting = Setting::new("follow").set_to(format!("{}=", output.stored_name));
                return Err(error.and_setting(setting).in_column(output.name()));
            }
        }
        Ok(())
    }

    fn transformed(
        &self,
        mut row: DecodedRow,
        visible: &[Vec<f64>],
        maker: &mut Maker<'_>,
    ) -> Result<DecodedRow> {
        if let Some(dropping) = &self.dropping {
            dropping.apply(&self.outputs, &mut row, visible)?;
        }
        if self.transform.is_some() || self.mixes.is_empty() {
            self.finish(&mut row, maker)?;
        }
        if let Some(transform) = &self.transform {
            let seed = random(Purpose::Closure, maker.key, 0).bits();
            row = (transform.0)(row, SampleInfo { id: maker.id, seed })?;
            self.check_mixable(&row)?;
            if let Some(dropping) = &self.dropping {
                dropping.apply(&self.outputs, &mut row, &[])?;
            }
        }
        for output in &self.outputs {
            if let Some((soft, value)) =
                output.soft.and_then(|soft| Some((soft, row.get_mut(output.name())?)))
            {
                *value = soft.of(value).in_column(output.name())?;
            }
        }
        Ok(row)
    }

    /// Refuses a row whose mixed columns a row transform may have put under other names.
    fn check_mixable(&self, row: &DecodedRow) -> Result<()> {
        if self.mixes.is_empty() {
            return Ok(());
        }
        let is_mixed = |it: &&Output| {
            it.is_signal() || it.soft.is_some() || it.image.is_some() || it.objects.is_some()
        };
        let has_lost = self.outputs.iter().filter(is_mixed).any(|it| row.get(it.name()).is_none());
        let has_mosaic = self.mixes.iter().any(|mix| mix.mosaic_size().is_some());
        let is_suspect = |(name, value): &(&str, &Value)| {
            let has_axes = value.as_tensor().is_some_and(|array| array.shape().len() > 1);
            self.outputs.iter().all(|it| it.name() != *name)
                && (has_lost || (has_mosaic && has_axes))
        };
        let Some((name, _)) = row.iter().find(is_suspect) else { return Ok(()) };
        let fault = "a row transform adds it, so it would not be mixed with the other columns; \
                     rename columns in the query, and derive them from the batch";
        Err(Error::invalid(fault).in_column(name))
    }

    fn finish(&self, row: &mut DecodedRow, maker: &mut Maker<'_>) -> Result<()> {
        for tail in self.outputs.iter().filter_map(|output| output.tail.as_ref()) {
            if let Some(value) = row.get_mut(&tail.name) {
                let draws = &mut tail.draws(maker.key);
                let finished = tail.finished(std::mem::take(value), &mut maker.tools(None), draws);
                *value = finished.in_column(&tail.name)?;
            }
        }
        Ok(())
    }
}

impl<'a> Maker<'a> {
    fn new((config, step): (&Config, &Step), at: usize, renderer: &'a mut Renderer) -> Self {
        Self { renderer, id: step.ids[at], key: config.key(step.epoch, step.positions[at]) }
    }

    fn tools(&mut self, canvas: Option<Size>) -> Tools<'_> {
        Tools { renderer: self.renderer, id: self.id, key: self.key, canvas }
    }

    /// A cell, and whether a closure has given its pixels another height and width.
    fn cell(
        &mut self,
        output: &Output,
        payload: Payload,
        canvas: Option<Size>,
    ) -> Result<(Value, bool)> {
        let draws = &mut output.maker.draws(self.key);
        let tools = &mut self.tools(canvas);
        let value = output.maker.unfinished(payload, tools, draws)?;
        let axis = usize::from(output.kind() == Kind::Video);
        let pixels = value.as_tensor().filter(|_| output.has_pixels());
        let before = pixels.and_then(|array| plane(array.shape(), axis).ok());
        let value = output.maker.finished(value, tools, draws)?;
        Ok(match before {
            Some(size) if !has_size(&value, size) => (value, true),
            _ => (value, false),
        })
    }
}

/// Wherever a closure has put the axes. What is no picture any more has no size to differ in.
fn has_size(value: &Value, size: Size) -> bool {
    match value {
        Value::Tensor(array) if array.shape().len() >= 2 => {
            array.shape().windows(2).any(|sides| sides == size)
        }
        Value::Sequence(items) => items.iter().all(|item| has_size(item, size)),
        _ => true,
    }
}
