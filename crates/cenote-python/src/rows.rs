//! The rows of one commit, or of a query.

use std::sync::Arc;

use cenote::{
    Cells, Content, DType, Error, IntoRowSource, RowSource, View,
    engine::{Located, Scan, locate_column, read_columns},
};
use futures::{TryStreamExt, future::try_join_all};
use pyo3::{
    prelude::*,
    types::{PyCapsule, PyList},
};

use crate::{
    arrow_stream::{Batches, CAPSULE},
    cell::Cell,
    column::Column,
    dataset::Dataset,
    error::{Result, guarded},
    json::{Json, report},
    positions::{Picked, Positions},
    preview,
    reading::{decode_all, to_list},
    stack::{Stack, Stacked},
    tables::read_as_in_files,
    wait::wait,
};

pub(crate) const ID: &str = "_id";
/// About the most bytes that one read decodes, unless a single row is larger.
const READ_BYTES: u64 = 64 << 20;
/// A smaller read is not worth a change of thread.
const PARALLEL_BYTES: u64 = 256 << 10;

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

    pub(crate) fn query(&self) -> cenote::Result<&View> {
        self.view().ok_or_else(|| Error::invalid("these are not the rows of a query"))
    }

    fn column_or_id(&self, name: &str) -> cenote::Result<cenote::Column> {
        match name {
            ID => Ok(cenote::Column::scalar(ID, DType::I64)),
            _ => self.source.schema().column(name).cloned(),
        }
    }

    fn columns_named(&self, names: &[String]) -> cenote::Result<Vec<cenote::Column>> {
        names.iter().map(|name| self.column_or_id(name)).collect()
    }

    /// The cells of as many of the first positions as fit [`READ_BYTES`].
    async fn read_first(
        &self,
        positions: &Positions,
        columns: &[cenote::Column],
        decode: bool,
    ) -> cenote::Result<Vec<Cells>> {
        let runs = positions.runs();
        let locating = columns
            .iter()
            .map(|column| locate_column(&*self.source, column.name(), &runs, READ_BYTES));
        let mut located = try_join_all(locating.collect::<Vec<_>>()).await?;
        let mut rows = Located::rows_within(&located, READ_BYTES);
        if decode && rows > 1 {
            rows = rows_within_decoded(columns, &located, rows)?;
        }
        let located: Vec<_> = located.iter_mut().map(|column| column.split_to(rows)).collect();
        let read = if rows > 1 && located.iter().map(Located::size).sum::<u64>() > PARALLEL_BYTES {
            read_columns(located, |_, cells| Ok(cells)).await?
        } else {
            try_join_all(located.into_iter().map(Located::read).collect::<Vec<_>>()).await?
        };
        if !decode {
            return Ok(read);
        }
        let mut decoding = Vec::new();
        for (column, cells) in columns.iter().zip(read) {
            decoding.push(decode_all(column, cells, |at| positions.get(at)));
        }
        try_join_all(decoding).await
    }

    async fn read_all(
        &self,
        positions: Positions,
        columns: Vec<cenote::Column>,
        decode: bool,
    ) -> cenote::Result<Vec<Stack>> {
        let picked = Arc::new(Picked { source: self.source(), positions });
        let scan = Scan::new(picked.clone(), columns.iter().map(cenote::Column::name));
        let mut batches = scan.read(|_, cells| Ok(cells));
        let mut stacks: Vec<_> =
            columns.into_iter().map(|column| Stack::new(column, picked.len() as usize)).collect();
        while let Some((indexes, batch)) = batches.try_next().await? {
            for (stack, mut cells) in stacks.iter_mut().zip(batch) {
                if decode {
                    let row_of = |at| picked.positions.get(indexes.start + at);
                    cells = decode_all(stack.column(), cells, row_of).await?;
                }
                stack.push(cells)?;
            }
        }
        Ok(stacks)
    }
}

/// How many of the first `rows` fit [`READ_BYTES`] once their media are decoded. It is at least 1.
fn rows_within_decoded(
    columns: &[cenote::Column],
    located: &[Located],
    rows: usize,
) -> cenote::Result<usize> {
    let mut sizes = vec![0u64; rows];
    for (column, located) in columns.iter().zip(located) {
        if column.kind().content() == Content::Media {
            for (size, cell) in sizes.iter_mut().zip(located.clone().into_cells()?) {
                *size =
                    size.saturating_add(cell.form().map_or(0, |form| form.decoded_size() as u64));
            }
        }
    }
    let mut bytes = 0u64;
    let fills = |size: &u64| {
        bytes = bytes.saturating_add(*size);
        bytes >= READ_BYTES
    };
    Ok(sizes.iter().position(fills).map_or(rows, |last| last + 1))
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

    fn tql(&self) -> Result<String> {
        Ok(self.query()?.tql())
    }

    fn without_secrets(&self, text: &str) -> Result<String> {
        Ok(self.query()?.without_secrets(text))
    }

    /// A list for each column. It may hold only the first of the rows, but at least one.
    fn read_lists<'py>(
        &self,
        positions: &Bound<'py, PyAny>,
        names: Vec<String>,
        decode: bool,
    ) -> Result<Vec<Bound<'py, PyList>>> {
        let (py, columns) = (positions.py(), self.columns_named(&names)?);
        let read = wait(py, self.read_first(&Positions::new(positions)?, &columns, decode))?;
        let convert = |(cells, column)| to_list(py, [cells], Some(column));
        guarded(|| read.into_iter().zip(&columns).map(convert).collect())
    }

    /// All these rows of each column.
    fn read_stacked<'py>(
        &self,
        positions: &Bound<'py, PyAny>,
        names: Vec<String>,
        decode: bool,
    ) -> Result<Vec<Stacked<'py>>> {
        let (py, columns) = (positions.py(), self.columns_named(&names)?);
        let stacks = wait(py, self.read_all(Positions::new(positions)?, columns, decode))?;
        guarded(|| stacks.into_iter().map(|stack| stack.finish(py)).collect())
    }

    /// An Arrow stream of all rows, in the types of a Parquet file. They are read now.
    fn read_as_in_files<'py>(
        &self,
        py: Python<'py>,
        names: Vec<String>,
    ) -> Result<Bound<'py, PyCapsule>> {
        let stream = wait(py, read_as_in_files(self.source(), self.columns_named(&names)?))?;
        Ok(PyCapsule::new_with_value(py, stream, CAPSULE)?)
    }

    /// The cells of the first of these rows, but at least one.
    fn cells(&self, name: &str, positions: &Bound<'_, PyAny>) -> Result<Vec<Cell>> {
        let runs = Positions::new(positions)?.runs();
        let located = wait(positions.py(), locate_column(&*self.source, name, &runs, READ_BYTES))?;
        Ok(located.into_cells()?.into_iter().map(Cell).collect())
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
