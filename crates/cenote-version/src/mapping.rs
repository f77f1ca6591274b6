//! A function of rows, run on every core, as one commit.

use std::{
    num::NonZero,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use cenote_dataset::{
    Cell, IntoRowSource, RowSource,
    engine::{Scan, admit_row},
    fetch,
};
use cenote_format::{
    Column, Context, Error, Result, RowId, Schema, Tensor, Value, layout::Operation,
};
use cenote_media::decode;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use crate::{Committed, Dataset, Transaction};

/// A task ends at so many rows, since a small row may give a large one, or at so many decoded bytes.
const TASK: (usize, u64) = (32, 8 << 20);

/// Runs a function over rows on every core, and commits what it gives, in the order of the source.
///
/// Memory is bounded. If the function fails or panics, the error names the row and nothing is
/// committed.
///
/// ```
/// # use cenote_format::{Column, DType, Schema};
/// # use cenote_version::{Dataset, Mapping};
/// # cenote_store::block_on(async {
/// # let dataset = Dataset::create("memory://mapping", Schema::new([Column::text("caption")])?).await?;
/// # let mut tx = dataset.transaction("").await?;
/// # tx.append([("caption", "a red hat".into())]).await?;
/// # tx.commit().await?;
/// let words = Dataset::open_or_new("memory://words").await?;
/// Mapping::new(&dataset, [Column::text("word")])
///     .append_to(&words, |row| {
///         let caption = row.get("caption")?.as_str().unwrap_or_default();
///         Ok(caption.split(' ').map(|word| vec![("word", word.into())]).collect())
///     })
///     .await?;
/// assert_eq!(words.snapshot().len(), 3);
///
/// Mapping::new(&dataset, [Column::scalar("length", DType::I64)])
///     .update_in(&dataset, |row| Ok(vec![("length", (row.get("caption")?.size() as i64).into())]))
///     .await?;
/// # Ok::<(), cenote_format::Error>(())
/// # })?;
/// # Ok::<(), cenote_format::Error>(())
/// ```
#[must_use]
pub struct Mapping {
    source: Arc<dyn RowSource>,
    inputs: Vec<String>,
    outputs: Vec<Column>,
    message: Option<String>,
    threads: usize,
}

/// One row of a [`Mapping`]'s source.
#[derive(Debug)]
pub struct Row {
    id: RowId,
    position: u64,
    schema: Arc<Schema>,
    values: Vec<Value>,
}

impl Row {
    /// Its id in the source.
    pub fn id(&self) -> RowId {
        self.id
    }

    /// Its position in the source.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// A column's value. Encoded media stay encoded, so passing them on keeps their bytes.
    pub fn get(&self, column: &str) -> Result<&Value> {
        Ok(&self.values[self.schema.index_of(column)?])
    }

    /// A column's array, or its media decoded.
    pub fn decode(&self, column: &str) -> Result<Tensor> {
        match self.get(column)? {
            Value::Tensor(tensor) => Ok(tensor.clone()),
            Value::Media(media) => decode(self.schema.column(column)?.kind(), media),
            _ => Err(Error::invalid(format!(
                "column {column:?} has neither an array nor media here"
            ))),
        }
    }
}

/// A row as it will be stored, in the order of the output columns.
type Admitted = Vec<Option<Value>>;
/// A user's function, followed by the checks and the encoding that are worth running in parallel.
type Function = dyn Fn(&Row, &Schema) -> Result<Vec<Admitted>> + Send + Sync;
/// Each row that a function gave, with the id of the row that it came from.
type Outputs = Vec<(RowId, Admitted)>;

impl Mapping {
    /// Reads a dataset, a snapshot or a view, and writes these columns. Those that the target lacks
    /// are added, as are the classes that it lacks.
    pub fn new(source: impl IntoRowSource, outputs: impl IntoIterator<Item = Column>) -> Self {
        let source = source.into_row_source();
        Self {
            inputs: source
                .schema()
                .columns()
                .iter()
                .map(|column| column.name().to_owned())
                .collect(),
            source,
            outputs: outputs.into_iter().collect(),
            message: None,
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
        }
    }

    /// Reads only these columns. The default is all.
    pub fn reading(self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { inputs: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets the commit's message.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }

    /// Sets how many calls of the function run at once. The default is one for each core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: threads.clamp(1, 4096), ..self }
    }

    /// Appends the rows that the function gives for each row: none, one or many.
    pub async fn append_to<Name: AsRef<str>>(
        self,
        target: &Dataset,
        function: impl Fn(&Row) -> Result<Vec<Vec<(Name, Value)>>> + Send + Sync + 'static,
    ) -> Result<Committed> {
        let admitted = move |row: &Row, schema: &Schema| {
            function(row)?.into_iter().map(|new| admit_row(schema, new)).collect()
        };
        self.run(target, false, Arc::new(admitted)).await
    }

    /// Writes the values that the function gives into each row. The source must be `target` or a
    /// view of it. It conflicts if another writer changes a column that it reads meanwhile.
    pub async fn update_in<Name: AsRef<str>>(
        self,
        target: &Dataset,
        function: impl Fn(&Row) -> Result<Vec<(Name, Value)>> + Send + Sync + 'static,
    ) -> Result<Committed> {
        let admitted =
            move |row: &Row, schema: &Schema| Ok(vec![admit_row(schema, function(row)?)?]);
        self.run(target, true, Arc::new(admitted)).await
    }

    async fn run(
        self,
        target: &Dataset,
        update: bool,
        function: Arc<Function>,
    ) -> Result<Committed> {
        let names: Vec<_> = self.outputs.iter().map(Column::name).collect();
        let message =
            self.message.clone().unwrap_or_else(|| format!("Compute {}", names.join(", ")));
        let mut tx = target.transaction(message).await?;
        match self.fill(&mut tx, update, function).await {
            Ok(()) => tx.commit().await,
            Err(error) => {
                tx.rollback().await;
                Err(error)
            }
        }
    }

    async fn fill(
        &self,
        tx: &mut Transaction,
        update: bool,
        function: Arc<Function>,
    ) -> Result<()> {
        for name in self.inputs.iter().filter(|_| update) {
            // A view may have computed columns, which the target lacks.
            _ = tx.depend_on_column(name);
        }
        let outputs =
            self.outputs.iter().map(|column| tx.bind(column)).collect::<Result<Vec<_>>>()?;
        let inputs = self.inputs.iter().map(|name| self.source.schema().column(name).cloned());
        let work = Arc::new(Work {
            inputs: Arc::new(Schema::new(inputs.collect::<Result<Vec<_>>>()?)?),
            outputs: Schema::new(outputs)?,
            function,
            cores: Semaphore::new(self.threads),
        });

        tx.record_rows(Operation::Transform, self.source.as_ref()).await?;

        // Stored cells hold nothing yet, so enough of them are taken to keep every core busy.
        let mut scan = Scan::new(self.source.clone(), &self.inputs).unread();
        while let Some((positions, columns)) = scan.next().await? {
            let columns = columns.into_iter().map(|column| column.into_cells());
            let tasks = self.tasks(positions, columns.collect::<Result<_>>()?).await?;
            let runs: Vec<_> = tasks.into_iter().map(|task| work.clone().run(task)).collect();
            let mut done = stream::iter(runs).buffered(self.threads * 2);
            while let Some(rows) = done.try_next().await? {
                for (id, values) in rows {
                    let names = work.outputs.columns().iter().map(Column::name);
                    let row: Vec<_> = names
                        .zip(values)
                        .filter_map(|(name, value)| Some((name, value?)))
                        .collect();
                    match update {
                        true => tx.update(id, row).await?,
                        false => _ = tx.append(row).await?,
                    }
                }
            }
        }
        Ok(())
    }

    async fn tasks(
        &self,
        positions: Range<u64>,
        columns: Vec<Vec<Cell>>,
    ) -> Result<Vec<Vec<Located>>> {
        let positions: Vec<u64> = positions.collect();
        let (mut tasks, mut size) = (Vec::<Vec<Located>>::new(), 0);
        for (at, id) in self.source.ids(&positions).await?.into_iter().enumerate() {
            let cells: Vec<_> = columns.iter().map(|cells| cells[at].clone()).collect();
            let weight = |cell: &Cell| {
                cell.size()
                    .max(cell.form().map_or(0, |form| form.decoded_size() as u64))
                    .min(TASK.1)
            };
            let (own, row) = (
                cells.iter().map(weight).sum::<u64>(),
                Located { id, position: positions[at], cells },
            );
            match tasks.last_mut() {
                Some(task) if task.len() < TASK.0 && size < TASK.1 => task.push(row),
                _ => {
                    tasks.push(vec![row]);
                    size = 0;
                }
            }
            size += own;
        }
        Ok(tasks)
    }
}

impl Transaction {
    /// The target's column for an output, added if it has none.
    #[doc(hidden)]
    pub fn bind(&mut self, output: &Column) -> Result<Column> {
        let name = output.name();
        if self.schema().get(name).is_none() {
            self.add_column(output.clone())?;
        }
        let own = self.schema().column(name)?;
        if !own.has_type_of(output) {
            return Err(Error::invalid(format!(
                "the target's column {name:?} is {}, not {}",
                own.type_name(),
                output.type_name()
            )));
        }
        if own.classes().names().zip(output.classes().names()).any(|(own, given)| own != given) {
            return Err(Error::invalid(format!(
                "the target numbers the classes of column {name:?} otherwise; list them in its order"
            )));
        }
        if !output.classes().is_empty() {
            self.add_classes(name, output.classes().names())?;
        }
        self.schema().column(name).cloned()
    }
}

struct Located {
    id: RowId,
    position: u64,
    cells: Vec<Cell>,
}

/// What all tasks share.
struct Work {
    inputs: Arc<Schema>,
    outputs: Schema,
    function: Arc<Function>,
    cores: Semaphore,
}

impl Work {
    /// Spawns the task when it is first polled, so that it goes on while others are written.
    async fn run(self: Arc<Self>, task: Vec<Located>) -> Result<Outputs> {
        let spawned = cenote_store::runtime().spawn(async move {
            let cells: Vec<_> = task.iter().flat_map(|row| row.cells.clone()).collect();
            let mut values = fetch(&cells).await?.into_iter();
            let rows = task.into_iter().map(|Located { id, position, cells }| Row {
                id,
                position,
                schema: self.inputs.clone(),
                values: values.by_ref().take(cells.len()).collect(),
            });
            let (rows, work) = (rows.collect::<Vec<_>>(), self.clone());
            let _core = self.cores.acquire().await;
            tokio::task::spawn_blocking(move || work.apply(&rows)).await.map_err(stopped)?
        });
        spawned.await.map_err(stopped)?
    }

    fn apply(&self, rows: &[Row]) -> Result<Outputs> {
        let mut outputs = Vec::new();
        for row in rows {
            let given = catch_unwind(AssertUnwindSafe(|| (self.function)(row, &self.outputs)));
            let given = given.unwrap_or_else(|_| Err(Error::invalid("the function panicked")));
            outputs.extend(
                given
                    .within(|| format!("the row with _id {}", row.id))?
                    .into_iter()
                    .map(|new| (row.id, new)),
            );
        }
        Ok(outputs)
    }
}

fn stopped(cause: tokio::task::JoinError) -> Error {
    Error::unavailable(format!("a task stopped: {cause}"))
}
