//! The settings that span a loader's columns or rows.

use std::sync::Arc;

use cenote_format::Result;

use super::{DecodedRow, DropObjects, Mix};
use crate::{LoaderBuilder, SampleInfo, Transform, transform::Closure};

pub(super) type RowMap = dyn Fn(DecodedRow, SampleInfo) -> Result<DecodedRow> + Send + Sync;

#[derive(Clone)]
pub(super) struct View {
    pub(super) column: String,
    pub(super) name: String,
    pub(super) steps: Vec<Transform>,
}

/// What the caller asked for.
#[derive(Clone, Default)]
pub(crate) struct RowRequest {
    pub(super) views: Vec<View>,
    pub(super) transform: Option<Closure<RowMap>>,
    pub(super) dropping: Option<DropObjects>,
    pub(super) mixes: Vec<Mix>,
    pub(super) label_smoothing: f64,
    pub(super) classes: Vec<(String, usize)>,
}

impl RowRequest {
    /// Whether something needs all the cells of a row at once.
    pub(super) fn is_of_rows(&self) -> bool {
        self.transform.is_some() || self.dropping.is_some() || !self.mixes.is_empty()
    }

    /// Whether a batch may have columns that its source has not.
    pub(crate) fn may_add_columns(&self) -> bool {
        self.transform.is_some() || !self.views.is_empty()
    }
}

impl LoaderBuilder {
    /// Adds a view of a column, which a batch has as `COLUMN/NAME` in place of the column.
    ///
    /// A sample is read and decoded once, and takes the column's own transforms once. Each view
    /// then takes its steps, with its own draws. Annotations that follow it come for each view.
    pub fn view(
        mut self,
        column: &str,
        name: &str,
        steps: impl IntoIterator<Item = Transform>,
    ) -> Self {
        let steps = steps.into_iter().collect();
        self.rows.views.push(View { column: column.into(), name: name.into(), steps });
        self
    }

    /// Runs a closure on each whole row, after the columns' transforms and on the loader's threads.
    ///
    /// It may add and remove columns, the same ones for every row. Its errors are handled as those
    /// of [`Transform::map`] are.
    pub fn row_transform(
        mut self,
        transform: impl Fn(DecodedRow, SampleInfo) -> Result<DecodedRow> + Send + Sync + 'static,
    ) -> Self {
        self.rows.transform = Some(Closure(Arc::new(transform)));
        self
    }

    /// Leaves objects out of their boxes, labels, masks and other columns, if too little of their
    /// box is left after the transforms. [`follow`](Self::follow) adds a column to a column of boxes.
    pub fn drop_objects(mut self, dropping: DropObjects) -> Self {
        self.rows.dropping = Some(dropping);
        self
    }

    /// Mixes the rows of each batch, after any earlier mix. With MixUp or CutMix, a column of labels
    /// becomes rows × classes of `float32`.
    pub fn mix(mut self, mix: Mix) -> Self {
        self.rows.mixes.push(mix);
        self
    }

    /// Takes this share of a soft label from its class, and spreads it over all. The default is 0.
    pub fn label_smoothing(mut self, smoothing: f64) -> Self {
        self.rows.label_smoothing = smoothing;
        self
    }

    /// Sets how many classes a column's soft labels have. A column of plain numbers needs this.
    pub fn num_classes(mut self, column: &str, classes: usize) -> Self {
        self.rows.classes.push((column.into(), classes));
        self
    }
}
