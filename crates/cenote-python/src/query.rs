//! TQL, with functions written in Python.

use arrow::ipc::reader::StreamReader;
use cenote::{
    Cells, Error, TensorFunction, Value,
    arrow::misfit,
    engine::read_columns,
    tql::{Outcome, split_statements},
};
use pyo3::{
    prelude::*,
    types::{PyList, PyTuple},
};

use crate::{
    callback::with_python,
    column::Column,
    dataset::Dataset,
    error::{Failure, Result, guarded},
    json::{Json, report},
    reading::{decode_all, to_list},
    rows::Rows,
    tables::freeze_table,
    value::{to_loose_value, to_python, to_value},
    wait::{apart, wait},
};

/// It is good for one query or script.
#[pyclass(module = "cenote._cenote")]
struct Session(Option<cenote::Session>);

impl Session {
    fn take(&mut self) -> Result<cenote::Session> {
        self.0.take().ok_or_else(|| Failure::invalid("the session has been used"))
    }
}

/// A result's columns, each with its name and its values.
type Table<'py> = Vec<(String, Bound<'py, PyList>)>;

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python<'_>,
        dataset: &Dataset,
        seed: u64,
        memory_limit: Option<u64>,
        message: Option<&str>,
        cluster: Option<&str>,
    ) -> Result<Self> {
        wait(py, async {
            let mut session = match cluster {
                #[cfg(feature = "cluster")]
                Some(url) => cenote::cluster::Cluster::connect(url).await?.session(&dataset.0),
                #[cfg(not(feature = "cluster"))]
                Some(_) => return Err(Error::unsupported("this build cannot use a cluster")),
                None => cenote::Session::new(&dataset.0),
            };
            session.set_seed(seed);
            memory_limit.into_iter().try_for_each(|bytes| session.set_memory_limit(bytes))?;
            message.into_iter().for_each(|message| session.set_message(message));
            Ok(Self(Some(session)))
        })
    }

    fn register(&mut self, name: &str, function: Py<PyAny>, returns: &Column) -> Result<()> {
        let column = returns.0.clone().with_name("result");
        let body = move |args: &[Value]| {
            let result = with_python(|py| {
                let args = args.iter().map(|arg| to_python(py, arg.clone(), None));
                let args = PyTuple::new(py, args.collect::<Result<Vec<_>>>()?)?;
                to_value(&function.bind(py).call1(args)?, &column)
            });
            result.map_err(Error::from)
        };
        let (session, function) =
            (self.take()?, TensorFunction::new(name, returns.0.clone(), body));
        guarded(|| Ok(self.0.insert(session).register_function(function)?))
    }

    /// `table` is what `freeze_table` gave.
    fn register_table(&mut self, name: &str, table: &[u8]) -> Result<()> {
        let session = self.take()?;
        guarded(|| {
            let batches = StreamReader::try_new(table, None).map_err(misfit)?;
            Ok(self.0.insert(session).register_table(name, batches)?)
        })
    }

    /// The rows of a query on the dataset, or on an earlier view.
    fn view(
        &mut self,
        py: Python<'_>,
        tql: String,
        parameters: Vec<Bound<'_, PyAny>>,
        earlier: Option<PyRef<'_, Rows>>,
    ) -> Result<Rows> {
        let (session, parameters) = (self.take()?, values(&parameters)?);
        let earlier = earlier.map(|rows| rows.query().cloned()).transpose()?;
        wait(
            py,
            apart(async move {
                let view = match earlier {
                    Some(earlier) => session.query_on(&earlier, &tql, &parameters).await?,
                    None => session.query_with(&tql, &parameters).await?,
                };
                Rows::of_view(session.dataset(), view).await
            }),
        )
    }

    fn saved_view(&mut self, py: Python<'_>, name: String) -> Result<Rows> {
        let session = self.take()?;
        wait(
            py,
            apart(
                async move { Rows::of_view(session.dataset(), session.view(&name).await?).await },
            ),
        )
    }

    /// Runs a script. It gives the rows that it changed, its last commit, its warnings, and the
    /// result of its last statement.
    fn execute<'py>(
        &mut self,
        py: Python<'py>,
        script: &str,
        parameters: Vec<Bound<'_, PyAny>>,
    ) -> Result<(u64, Json, Vec<String>, Table<'py>)> {
        let (statements, parameters) = (split_statements(script), values(&parameters)?);
        let mut session = self.take()?;
        if statements.len() > 1 && !parameters.is_empty() {
            return Err(Failure::invalid("parameters go with one statement, not with a script"));
        }
        let (mut changed, mut last, mut warnings, mut table) = (0, None, Vec::new(), Vec::new());
        for (number, statement) in (1..).zip(&statements) {
            let outcome = wait(py, session.execute_with(statement, &parameters));
            let outcome = match statements.len() {
                1 => outcome?,
                _ => outcome.map_err(|error| error.within(format_args!("statement {number}")))?,
            };
            table.clear();
            match outcome {
                Outcome::Rows(rows) => {
                    warnings.extend_from_slice(rows.warnings());
                    table = wait(py, collect(rows))?;
                }
                // COMMIT counts the rows of its whole transaction.
                Outcome::Changed { rows, commit } if !session.in_transaction() => {
                    (changed, last) = (changed + rows, commit.or(last));
                }
                _ => {}
            }
        }
        if session.in_transaction() {
            wait(py, session.execute("ROLLBACK"))?;
            return Err(Failure::invalid(
                "the script has no COMMIT, so its transaction was rolled back",
            ));
        }
        let convert = |(column, values): (cenote::Column, Vec<Cells>)| {
            Ok((column.name().to_owned(), to_list(py, values, Some(&column))?))
        };
        let table = guarded(|| table.into_iter().map(convert).collect())?;
        Ok((changed, report!(last), warnings, table))
    }
}

fn values(parameters: &[Bound<'_, PyAny>]) -> Result<Vec<Value>> {
    let value = |(number, object)| {
        to_loose_value(object).map_err(|error| error.within(format_args!("parameter {number}")))
    };
    guarded(|| (1..).zip(parameters).map(value).collect())
}

/// Each column with its batches, decoded.
async fn collect(mut rows: cenote::tql::Rows) -> cenote::Result<Vec<(cenote::Column, Vec<Cells>)>> {
    let mut table: Vec<_> =
        rows.schema().iter().map(|column| (column.clone(), Vec::new())).collect();
    let mut first = 0;
    while let Some(located) = rows.next_located().await? {
        let batch = read_columns(located, |_, cells| Ok(cells)).await?;
        let count = batch.first().map_or(0, Cells::len) as u64;
        for ((column, batches), cells) in table.iter_mut().zip(batch) {
            batches.push(decode_all(column, cells, |at| first + at).await?);
        }
        first += count;
    }
    Ok(table)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(freeze_table, module)?)?;
    module.add_class::<Session>()
}
