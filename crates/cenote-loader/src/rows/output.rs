//! One column of a batch: where it comes from, and what it is to the others.

use std::sync::Arc;

use cenote_dataset::Cell;
use cenote_format::{Codec, Column, Form, Kind};

use super::{DecodedRow, mix::SoftLabels};
use crate::{
    Decode,
    column::ColumnConfig,
    layout::{self, plane},
    transform::{Size, sequence::Late},
};

pub(crate) struct Output {
    /// What it is in a batch.
    pub(crate) config: ColumnConfig,
    /// The place of the column that is read for it, and that column's name.
    pub(super) source: usize,
    pub(super) stored_name: Arc<str>,
    /// The number of its view, if that column has several.
    pub(super) view: Option<usize>,
    /// Takes its steps, but for those of `tail`.
    pub(super) maker: ColumnConfig,
    /// Takes the last steps, once objects have been dropped and rows mixed.
    pub(super) tail: Option<ColumnConfig>,
    pub(super) has_chosen_collation: bool,
    /// The output that it follows, and any others that it could follow as well.
    pub(super) image: Option<usize>,
    pub(super) other_images: Vec<usize>,
    /// The output that lists the objects, if this one has an item for each.
    pub(super) objects: Option<usize>,
    pub(super) soft: Option<SoftLabels>,
}

/// What a delivered column is to the others.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Role<'a> {
    pub column: &'a Column,
    /// The image that it follows.
    pub image: Option<&'a str>,
    /// The column that lists the objects, if it has an item for each.
    pub objects: Option<&'a str>,
}

impl Output {
    pub(super) fn new(config: ColumnConfig, source: usize, has_chosen_collation: bool) -> Self {
        Self {
            source,
            stored_name: Arc::clone(&config.name),
            view: None,
            maker: config.clone(),
            config,
            tail: None,
            has_chosen_collation,
            image: None,
            other_images: Vec::new(),
            objects: None,
            soft: None,
        }
    }

    pub(crate) fn role<'a>(&'a self, outputs: &'a [Self]) -> Role<'a> {
        let name = |place: usize| outputs[place].name();
        let (image, objects) = (self.image.map(name), self.objects.map(name));
        Role { column: &self.config.column, image, objects }
    }

    pub(super) fn name(&self) -> &str {
        &self.config.name
    }

    pub(super) fn kind(&self) -> Kind {
        self.config.column.kind()
    }

    pub(super) fn has_pixels(&self) -> bool {
        matches!(self.kind(), Kind::Image | Kind::Video) && self.config.decode != Decode::Skip
    }

    /// Whether it is what a model looks at or listens to.
    pub(super) fn is_signal(&self) -> bool {
        self.has_pixels() || (self.kind() == Kind::Audio && self.config.decode != Decode::Skip)
    }

    pub(super) fn is_mask(&self) -> bool {
        matches!(self.kind(), Kind::Mask | Kind::InstanceMasks)
    }

    /// Of a sample with so many axes, before the steps of its tail.
    pub(super) fn height_axis(&self, rank: usize) -> usize {
        let has_channels_last = self.has_pixels() && !self.maker.has_channels_first();
        rank.saturating_sub(2 + usize::from(has_channels_last))
    }

    pub(super) fn size_in(&self, row: &DecodedRow) -> Option<Size> {
        let shape = row.get(self.name())?.as_tensor()?.shape();
        plane(shape, self.height_axis(shape.len())).ok()
    }

    /// Leaves the longest run of its last steps that `may_wait` to its tail.
    pub(super) fn defer(&mut self, may_wait: impl Fn(&Late) -> bool) {
        let steps = &mut self.maker.finish;
        let first = steps.iter().rposition(|step| !may_wait(step)).map_or(0, |at| at + 1);
        let finish = steps.split_off(first);
        self.tail = (!finish.is_empty()).then(|| ColumnConfig { finish, ..self.maker.clone() });
    }

    /// About the bytes of a sample, before and after a mosaic. `read` is its source's settings.
    pub(super) fn bytes(
        &self,
        (read, cell): (&ColumnConfig, &Cell),
        row: layout::Row,
        mosaic: Option<Size>,
    ) -> [u64; 2] {
        if let Some(soft) = self.soft {
            return [4 * soft.classes as u64; 2];
        }
        let form = cell.form().filter(|_| self.is_signal() || self.is_mask());
        let layout = form.filter(|_| self.config.column.nesting() == 0).and_then(|form| {
            if self.view.is_none() {
                return self.config.layout(form, row).ok();
            }
            let shared = read.layout(form, row).ok()?;
            let mut decoded = Form::new(Codec::Raw, shared.dtype, shared.shape);
            decoded.rate = form.rate;
            self.config.layout(&decoded, layout::Row { canvas: None, ..row }).ok()
        });
        let Some(layout) = layout else { return [self.config.delivered_bytes(cell, row); 2] };
        let axis =
            usize::from(self.kind() == Kind::InstanceMasks || self.config.has_channels_first());
        let mut tiled = layout.clone();
        if let Some((size, sides)) = mosaic.zip(tiled.shape.get_mut(axis..axis + 2)) {
            sides.copy_from_slice(&size);
        }
        // A mosaic shows about half of the objects of its four images.
        let objects = if mosaic.is_some() && self.kind() == Kind::InstanceMasks { 2 } else { 1 };
        [layout.bytes() as u64, (tiled.bytes() as u64).saturating_mul(objects)]
    }
}
