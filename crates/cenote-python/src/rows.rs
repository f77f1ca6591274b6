//! The rows of one commit, or of a query.

use std::sync::Arc;

use cenote::{
    Content, DType, Error, IntoRowSource, RowSource, Value, View, engine::locate_column, fetch,
};
use futures::future::try_join_all;
use pyo3::prelude::*;

use crate::{
    arrow_stream::Batches,
    cell::Cell,
    column::Column,
    dataset::Dataset,
    error::{Result, guarded},
    json::{Json, report},
    preview,
    reading::{decode_all, to_batch, to_list},
    wait::wait,
};

pub(crate) const ID: &str = "_id";
/// About the most bytes that one read decodes, unless a single row is larger.
const READ_BYTES: u64 = 64 << 20;

#[pyclass(frozen, module = "cenote._cenote")]
pub(crate) struct Rows {
    source: Arc<dyn RowSource>,
    dataset: cenote::Dataset,
    view: Option<View>,
}

impl Rows {
    pub(crate) fn of_dataset(dataset: &cenote::Dataset) -> Self {
        let dataset = dataset.detached();
        Self { source: (&dataset).into_row_source(), dataset, view: None }
    }

    pub(crate) async fn of_view(dataset: &cenote::Dataset, view: View) -> cenote::Result<Self> {
        let dataset = dataset.detached();
        let dataset = match view.commit().map(|commit| commit.id) {
            Some(id) if Some(id) != dataset.commit().map(|commit| commit.id) => {
                dataset.at(&id.to_string()).await?
            }
            _ => dataset,
        };
        Ok(Self { source: view.clone().into_row_source(), dataset, view: Some(view) })
    }

    pub(crate) fn source(&self) -> Arc<dyn RowSource> {
        self.source.clone()
    }

    /// A handle at its commit, which nothing else moves.
    pub(crate) fn dataset(&self) -> &cenote::Dataset {
        &self.dataset
    }

    pub(crate) fn view(&self) -> Option<&View> {
        self.view.as_ref()
    }

    fn query(&self) -> cenote::Result<&View> {
        self.view().ok_or_else(|| Error::invalid("these are not the rows of a query"))
    }

    fn column_or_id(&self, name: &str) -> cenote::Result<cenote::Column> {
        match name {
            ID => Ok(cenote::Column::scalar(ID, DType::I64)),
            _ => self.source.schema().column(name).cloned(),
        }
    }

    async fn locate(&self, name: &str, positions: &[u64]) -> cenote::Result<Vec<cenote::Cell>> {
        locate_column(&*self.source, name, &positions.into(), READ_BYTES).await?.into_cells()
    }

    /// The values of as many of the first positions as fit [`READ_BYTES`].
    async fn values(
        &self,
        positions: &[u64],
        columns: &[cenote::Column],
        decode: bool,
    ) -> cenote::Result<Vec<Vec<Value>>> {
        let locating = columns.iter().map(|column| self.locate(column.name(), positions));
        let cells = try_join_all(locating.collect::<Vec<_>>()).await?;
        let size = |cell: &cenote::Cell| {
            let decoded = cell.form().filter(|_| decode).map_or(0, |form| form.decoded_size());
            cell.size().max(decoded as u64)
        };
        let (located, mut rows, mut bytes) = (cells.iter().map(Vec::len).min(), 0, 0u64);
        while rows < located.unwrap_or(0) && bytes < READ_BYTES {
            bytes = cells.iter().map(|cells| size(&cells[rows])).fold(bytes, u64::saturating_add);
            rows += 1;
        }
        let mut reads = Vec::new();
        for (column, cells) in columns.iter().zip(&cells) {
            reads.push(async move {
                let values = fetch(&cells[..rows]).await?;
                let place =
                    |at: usize| format!("row {}: column {:?}", positions[at], column.name());
                match decode && column.kind().content() == Content::Media {
                    true => decode_all(column.kind(), values, place).await,
                    false => Ok(values),
                }
            });
        }
        try_join_all(reads).await
    }
}

#[pymethods]
impl Rows {
    fn __len__(&self) -> usize {
        self.source.len() as usize
    }

    fn columns(&self) -> Vec<Column> {
        Column::all_of(self.source.schema())
    }

    fn names(&self) -> Vec<&str> {
        self.source.schema().columns().iter().map(cenote::Column::name).collect()
    }

    fn column(&self, name: &str) -> Result<Column> {
        Ok(Column(self.column_or_id(name)?))
    }

    fn selected_id(&self) -> Option<usize> {
        self.source.selected_id()
    }

    fn metadata(&self) -> Json {
        report!(self.source.schema().metadata())
    }

    fn handle(&self) -> Dataset {
        Dataset(self.dataset().detached())
    }

    fn origin(&self) -> (Option<String>, u64) {
        let origin = self.source.origin();
        (origin.query, origin.seed)
    }

    fn without_secrets(&self, text: &str) -> Result<String> {
        Ok(self.query()?.without_secrets(text))
    }

    /// A list, or with `stack` if possible an array, for each column. It may hold only the first of
    /// the rows, but at least one.
    fn read<'py>(
        &self,
        py: Python<'py>,
        positions: Vec<u64>,
        names: Vec<String>,
        decode: bool,
        stack: bool,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        let columns = names.iter().map(|name| self.column_or_id(name));
        let columns = columns.collect::<cenote::Result<Vec<_>>>()?;
        let values = match positions.is_empty() {
            true => vec![Vec::new(); columns.len()],
            false => wait(py, self.values(&positions, &columns, decode))?,
        };
        let convert = |(values, column)| match stack {
            true => to_batch(py, values, column),
            false => to_list(py, values, Some(column)),
        };
        guarded(|| values.into_iter().zip(&columns).map(convert).collect())
    }

    /// The cells of the first of these rows, but at least one.
    fn cells(&self, py: Python<'_>, name: &str, positions: Vec<u64>) -> Result<Vec<Cell>> {
        Ok(wait(py, self.locate(name, &positions))?.into_iter().map(Cell).collect())
    }

    /// With `at_once`, all rows are read now, so that an error is raised as ours.
    fn batches(&self, py: Python<'_>, at_once: bool) -> Result<Batches> {
        wait(py, Batches::new(self.source(), at_once))
    }

    fn preview(&self, py: Python<'_>, rows: u64, pictures: bool) -> Result<preview::Table> {
        wait(py, preview::first_rows(&*self.source, rows, pictures))
    }

    fn warnings(&self) -> Vec<String> {
        self.view().map(|view| view.warnings().to_vec()).unwrap_or_default()
    }

    pub(crate) fn has_own_ids(&self) -> bool {
        self.view().is_none_or(|view| view.has_own_ids())
    }

    fn fingerprint(&self, py: Python<'_>) -> Result<u64> {
        wait(py, async { self.query()?.fingerprint() })
    }

    fn save(&self, py: Python<'_>, name: &str, replace: bool) -> Result<Json> {
        let view = self.query()?;
        let saved = match replace {
            true => wait(py, view.save_over(name))?,
            false => wait(py, view.save(name))?,
        };
        Ok(report!(saved))
    }
}
