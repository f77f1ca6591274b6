//! What spans the columns of a row, or the rows of a batch: views, objects, row transforms and mixing.
//!
//! A loader that has any of these decodes whole [`DecodedRow`]s, and then puts them together.

mod arrange;
mod batch;
mod dropping;
mod make;
mod mix;
mod objects;
mod output;
mod row;
mod settings;

use cenote_dataset::Cell;
use cenote_format::{Error, Result, suggest};

pub(crate) use self::{
    arrange::Wishes, batch::align, mix::Mixing, objects::named_boxes, settings::RowRequest,
};
pub use self::{dropping::DropObjects, mix::Mix, output::Role, row::DecodedRow};
use self::{output::Output, settings::RowMap};
use crate::{
    collate::Collation,
    column::ColumnConfig,
    layout,
    transform::{Closure, coordinates::Coordinates},
};

pub(crate) struct Rows {
    /// In the order of the columns that are read.
    pub(crate) outputs: Vec<Output>,
    transform: Option<Closure<RowMap>>,
    dropping: Option<DropObjects>,
    pub(crate) mixes: Vec<Mix>,
    /// Of columns that the transform may add.
    collations: Vec<(String, Collation)>,
    strict: bool,
    /// Whether each column can be decoded with no regard for the others.
    pub(crate) is_by_column: bool,
}

impl Rows {
    pub(crate) fn new(wishes: &Wishes<'_>, columns: &mut [ColumnConfig]) -> Result<Self> {
        let RowRequest { transform, dropping, mixes, views, .. } = wishes.rows.clone();
        let mut outputs = wishes.outputs(columns)?;
        dropping.iter().try_for_each(|dropping| dropping.check(&outputs))?;
        mix::prepare(&mut outputs, wishes.rows)?;
        for output in outputs.iter_mut().filter(|_| wishes.rows.is_of_rows()) {
            if Coordinates::of(&output.config.column).is_some() {
                // A closure may give boxes another format than the column's.
                output.defer(|_| true);
            } else if output.has_pixels() && !mixes.is_empty() && transform.is_none() {
                output.defer(|step| step.as_finish().is_some() && !step.is_closure());
            }
        }

        let mut collations = Vec::new();
        for (name, request) in wishes.requests {
            let is_named = |output: &Output| output.name() == name || *output.stored_name == **name;
            if outputs.iter().any(is_named) {
                continue;
            } else if transform.is_none() {
                let hint = suggest(name, outputs.iter().map(Output::name));
                return Err(Error::not_found(format!("a batch has no column {name:?}{hint}")));
            }
            collations.extend(request.collation.clone().map(|chosen| (name.clone(), chosen)));
        }
        let may_be_left = |it: &Output| it.image.is_some_and(|at| outputs[at].maker.has_closure());
        let is_by_column =
            !wishes.rows.is_of_rows() && views.is_empty() && !outputs.iter().any(may_be_left);
        Ok(Self {
            outputs,
            transform,
            dropping,
            mixes,
            collations,
            strict: wishes.strict,
            is_by_column,
        })
    }

    pub(crate) fn has_closure(&self) -> bool {
        self.transform.is_some() || self.outputs.iter().any(|output| output.maker.has_closure())
    }

    /// The bytes that a cell of a column that is read takes in its row, and then in the batch.
    pub(crate) fn bytes(
        &self,
        source: usize,
        read: &ColumnConfig,
        cell: &Cell,
        row: layout::Row,
    ) -> u64 {
        let mosaic = self.mixes.iter().find_map(Mix::mosaic_size);
        let outputs = self.outputs.iter().filter(|output| output.source == source);
        outputs
            .flat_map(|output| output.bytes((read, cell), row, mosaic))
            .fold(0, u64::saturating_add)
    }
}
