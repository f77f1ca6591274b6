//! Changes that become one commit.

use std::{
    mem,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread::{self, ThreadId},
};

use cenote::{Cells, Error, ErrorPlace, RowId, Schema, Staged};
use pyo3::prelude::*;

use crate::{
    array::to_tensor,
    batch::{Batch, Columns, next_rows},
    column::Column,
    error::{Failure, Result, guarded},
    json::{self, Json, report},
    positions::numbers,
    wait::{SIGNAL_CHECK, wait, wait_with},
};

#[pyclass(frozen, module = "cenote._cenote")]
pub(crate) struct Transaction {
    state: Mutex<State>,
    /// Not parking_lot's, whose global table of sleeping threads would dangle in a forked child.
    returned: Condvar,
    process: u32,
}

enum State {
    Open(Box<cenote::Transaction>),
    /// A call stopped with only some of its rows written.
    Spoiled(Box<cenote::Transaction>),
    Lent(ThreadId),
    Ended,
}

/// The transaction while one call has it. No lock is held meanwhile, for the call may want the GIL.
struct Loan<'a> {
    owner: &'a Transaction,
    tx: Option<Box<cenote::Transaction>>,
    is_spoiled: bool,
}

impl Loan<'_> {
    fn tx(&mut self) -> Result<&mut cenote::Transaction> {
        self.tx.as_deref_mut().ok_or_else(ended)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let keep = if self.is_spoiled { State::Spoiled } else { State::Open };
        *self.owner.lock() = self.tx.take().map_or(State::Ended, keep);
        self.owner.returned.notify_all();
    }
}

fn ended() -> Failure {
    Failure::invalid("the transaction has ended")
}

impl Transaction {
    pub(crate) fn new(tx: cenote::Transaction) -> Self {
        let state = Mutex::new(State::Open(Box::new(tx)));
        Self { state, returned: Condvar::new(), process: std::process::id() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state, once no other thread has the transaction.
    fn turn(&self, own: ThreadId) -> Result<MutexGuard<'_, State>> {
        let is_taken = |state: &mut State| matches!(state, State::Lent(to) if *to != own);
        loop {
            let mut state = self.lock();
            if !is_taken(&mut state) {
                return Ok(state);
            }
            drop(state);
            Python::attach(|py| {
                py.detach(|| {
                    drop(self.returned.wait_timeout_while(self.lock(), SIGNAL_CHECK, is_taken))
                });
                py.check_signals()
            })?;
        }
    }

    fn borrow(&self, even_spoiled: bool) -> Result<Loan<'_>> {
        if self.process != std::process::id() {
            return Err(Failure::invalid("a transaction belongs to the process that began it"));
        }
        let own = thread::current().id();
        let mut state = self.turn(own)?;
        let (kept, refusal) = match mem::replace(&mut *state, State::Lent(own)) {
            State::Open(tx) => return Ok(Loan { owner: self, tx: Some(tx), is_spoiled: false }),
            State::Spoiled(tx) if even_spoiled => {
                return Ok(Loan { owner: self, tx: Some(tx), is_spoiled: true });
            }
            spoiled @ State::Spoiled(_) => {
                let cause = "an earlier call stopped part of the way, so the transaction can only be rolled back";
                (spoiled, Failure::invalid(cause))
            }
            lent @ State::Lent(_) => (
                lent,
                Failure::invalid("the transaction cannot be used inside one of its own calls"),
            ),
            State::Ended => (State::Ended, ended()),
        };
        *state = kept;
        Err(refusal)
    }

    /// Lends the transaction to some work, which is waited for.
    pub(crate) fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl AsyncFnOnce(&mut cenote::Transaction) -> cenote::Result<T> + Send,
    ) -> Result<T> {
        let mut loan = self.borrow(false)?;
        let tx = loan.tx()?;
        let result = wait_with(py, move || work(tx), |_| Ok(()));
        // An interrupt or a panic may have cut it short.
        loan.is_spoiled = matches!(result, Err(Failure::Python(_) | Failure::Panic(_)));
        result
    }

    fn edit<T>(&self, work: impl FnOnce(&mut cenote::Transaction) -> Result<T>) -> Result<T> {
        let mut loan = self.borrow(false)?;
        guarded(|| work(loan.tx()?))
    }

    /// Writes batches to the rows with these ids, or with none appends them. Errors count rows from
    /// `first`. It gives the ids of the new rows, which follow one another.
    fn write(
        &self,
        py: Python<'_>,
        ids: Option<&Bound<'_, PyAny>>,
        first: u64,
        mut next_batch: impl FnMut(&Schema) -> Result<Batch>,
    ) -> Result<(u64, u64)> {
        let ids = ids.map(row_ids).transpose()?;
        let mut loan = self.borrow(false)?;
        let mut written = Written::default();
        let result = guarded(|| {
            loop {
                let batch = next_batch(loan.tx()?.schema())?;
                if batch.is_end() {
                    return Ok((written.end.saturating_sub(written.rows as u64), written.end));
                }
                let ids = ids.as_ref().map(|ids| &ids[written.rows..]);
                wait(py, write_batch(loan.tx()?, batch, ids, first, &mut written))?;
            }
        });
        loan.is_spoiled = result.is_err() && written.rows > 0;
        result
    }

    fn end(&self, even_spoiled: bool) -> Result<cenote::Transaction> {
        self.borrow(even_spoiled)?.tx.take().map(|tx| *tx).ok_or_else(ended)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // Its uploads belong to the parent's runtime.
        if self.process != std::process::id() {
            mem::forget(mem::replace(
                self.state.get_mut().unwrap_or_else(PoisonError::into_inner),
                State::Ended,
            ));
        }
    }
}

fn row_ids(array: &Bound<'_, PyAny>) -> Result<Vec<RowId>> {
    Ok(numbers(array)?.into_iter().map(RowId).collect())
}

/// What one call has written so far.
#[derive(Default)]
struct Written {
    rows: usize,
    /// The id after that of its last new row.
    end: u64,
}

/// Checks all the rows, and only then writes them. `ids` starts with those of the rows to update.
async fn write_batch(
    tx: &mut cenote::Transaction,
    batch: Batch,
    mut ids: Option<&[RowId]>,
    first: u64,
    written: &mut Written,
) -> cenote::Result<()> {
    let place = |row: u64| match ids {
        Some(ids) => Some(ErrorPlace::RowId(ids[row as usize])),
        None => Some(ErrorPlace::Row(first + written.rows as u64 + row)),
    };
    let rows = batch.rows;
    let parts = batch.admit(tx.schema()).map_err(|error| error.map_row(place))?;
    if let Some(ids) = ids.filter(|_| parts.len() > 1) {
        // No part is written unless every row exists.
        tx.update_columns(&ids[..rows], Vec::<(String, Cells)>::new()).await?;
    }
    for part in parts {
        let rows = part.rows();
        match ids.as_mut().and_then(|ids| ids.split_off(..rows)) {
            Some(ids) => tx.update_admitted(ids, part).await?,
            None => written.end = tx.append_admitted(part).await?.end,
        }
        written.rows += rows;
    }
    Ok(())
}

#[pymethods]
impl Transaction {
    fn write_rows(
        &self,
        rows: &Bound<'_, PyAny>,
        ids: Option<&Bound<'_, PyAny>>,
        first: u64,
    ) -> Result<(u64, u64)> {
        let mut mappings = rows.try_iter()?;
        self.write(rows.py(), ids, first, |schema| next_rows(&mut mappings, schema))
    }

    fn write_columns<'py>(
        &self,
        py: Python<'py>,
        columns: Vec<(String, Bound<'py, PyAny>)>,
        rows: usize,
        ids: Option<&Bound<'py, PyAny>>,
    ) -> Result<(u64, u64)> {
        let mut columns = self.edit(|tx| Columns::new(columns, rows, tx.schema()))?;
        self.write(py, ids, 0, |schema| columns.next_batch(py, schema))
    }

    fn delete(&self, py: Python<'_>, ids: &Bound<'_, PyAny>) -> Result<()> {
        let ids = row_ids(ids)?;
        self.with(py, async |tx| tx.delete(ids).await)
    }

    fn write_zeros(
        &self,
        py: Python<'_>,
        id: u64,
        column: String,
        dtype: &str,
        shape: Vec<usize>,
    ) -> Result<()> {
        let dtype = dtype.parse()?;
        self.with(py, async |tx| tx.write_zeros(RowId(id), &column, dtype, &shape).await)
    }

    fn write_region(
        &self,
        id: u64,
        column: String,
        offset: Vec<usize>,
        array: &Bound<'_, PyAny>,
    ) -> Result<()> {
        let (py, array) = (array.py(), to_tensor(array)?);
        self.with(py, async |tx| tx.write_region(RowId(id), &column, &offset, &array).await)
    }

    fn columns(&self) -> Result<Vec<Column>> {
        self.edit(|tx| Ok(Column::all_of(tx.schema())))
    }

    fn column(&self, name: &str) -> Result<Option<Column>> {
        self.edit(|tx| Ok(tx.schema().get(name).cloned().map(Column)))
    }

    fn add_column(&self, column: &Column) -> Result<()> {
        self.edit(|tx| Ok(tx.add_column(column.0.clone())?))
    }

    fn drop_column(&self, py: Python<'_>, name: String) -> Result<()> {
        self.with(py, async |tx| tx.drop_column(&name).await)
    }

    fn rename_column(&self, old: &str, new: &str) -> Result<()> {
        self.edit(|tx| Ok(tx.rename_column(old, new)?))
    }

    fn add_classes(&self, column: &str, names: Vec<String>) -> Result<()> {
        self.edit(|tx| Ok(tx.add_classes(column, names)?))
    }

    fn rename_class(&self, column: &str, old: &str, new: &str) -> Result<()> {
        self.edit(|tx| Ok(tx.rename_class(column, old, new)?))
    }

    fn set_metadata(
        &self,
        column: Option<&str>,
        key: String,
        value: &Bound<'_, PyAny>,
    ) -> Result<()> {
        let value = json::parse(value)?;
        self.edit(|tx| Ok(_ = tx.metadata_mut(column)?.insert(key, value)))
    }

    fn delete_metadata(&self, column: Option<&str>, key: &str) -> Result<()> {
        let missing = || Error::not_found(format!("there is no metadata {key:?}")).into();
        self.edit(|tx| tx.metadata_mut(column)?.remove(key).map(drop).ok_or_else(missing))
    }

    fn add_staged(&self, py: Python<'_>, staged: &[u8]) -> Result<()> {
        let staged = guarded(|| Ok(Staged::from_bytes(staged)?))?;
        self.with(py, async |tx| tx.add_staged(staged).await)
    }

    fn stage(&self, py: Python<'_>) -> Result<Vec<u8>> {
        let tx = self.end(false)?;
        wait(py, async { tx.stage().await?.to_bytes() })
    }

    /// Its commit, and the ids of its new rows.
    fn commit(&self, py: Python<'_>) -> Result<(Json, u64, u64)> {
        let done = wait(py, self.end(false)?.commit())?;
        Ok((report!(done.commit), done.rows.start, done.rows.end))
    }

    fn rollback(&self, py: Python<'_>) -> Result<()> {
        let tx = self.end(true)?;
        wait(py, async {
            tx.rollback().await;
            Ok(())
        })
    }

    #[getter]
    fn has_ended(&self) -> bool {
        self.process != std::process::id() || matches!(*self.lock(), State::Ended)
    }
}
