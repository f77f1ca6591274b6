//! Statements in turn, and the transaction that they share.

use std::sync::Arc;

use arrow::array::RecordBatchReader;
use cenote_dataset::Snapshot;
use cenote_format::{Error, ErrorKind, Result, Value};
use cenote_version::{Commit, Dataset, SavedView, Transaction, without_values};

use crate::{
    Rows, TensorFunction, View, catalog,
    engine::{self, Engine},
    explain::explain,
    pins::Pins,
    plan::Context,
    remote::{Product, Runner, not_on_a_cluster},
    syntax::{self, Change, Statement, located},
    tables::{MemoryTables, memory_table},
    write::Edit,
};

/// How often a statement is run while other writers keep changing what it read.
const MAX_RUNS: usize = 100;
/// The length of a commit's message that is made from its statement.
const MESSAGE_LETTERS: usize = 200;

/// Runs statements on a dataset, one at a time.
///
/// A change outside a transaction starts from the branch's newest commit and is one commit. If
/// another writer meanwhile changes what it read or wrote, it is run again. Between `BEGIN` and
/// `COMMIT`, statements see one another's changes, and such a race makes `COMMIT` fail with
/// [`ErrorKind::Conflict`]. Dropping the session commits nothing.
#[derive(Debug)]
pub struct Session {
    dataset: Dataset,
    message: Option<String>,
    seed: u64,
    engine: Engine,
    state: State,
    runner: Option<Arc<dyn Runner>>,
    tables: MemoryTables,
}

#[derive(Debug)]
enum State {
    Idle,
    /// With the number of rows that it has changed.
    Open(Box<Transaction>, u64),
    /// A statement failed, or was cancelled, after it had begun to write.
    Aborted,
}

/// What a statement gave.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The result of a query, `DESCRIBE`, `EXPLAIN` or `SHOW`.
    Rows(Rows),
    /// What `INSERT`, `UPDATE`, `DELETE`, `MERGE`, `ALTER TABLE` or `COMMIT` did.
    Changed {
        /// The rows that it added, matched or deleted. `COMMIT` gives the sum for its transaction.
        rows: u64,
        /// Its commit, unless it is inside a transaction or changed nothing.
        commit: Option<Commit>,
    },
    /// The dataset that `CREATE TABLE` made.
    Created(Dataset),
    /// The view that `CREATE VIEW` or `ALTER VIEW` saved.
    Saved(SavedView),
    /// The view that `DROP VIEW` deleted.
    Dropped(SavedView),
    /// `BEGIN`, `ROLLBACK` or `SET` succeeded, or `IF EXISTS` or `IF NOT EXISTS` left nothing to do.
    Done,
}

impl Session {
    /// A session on a dataset's branch. Its commits move that handle, and all its clones.
    pub fn new(dataset: &Dataset) -> Self {
        Self {
            dataset: dataset.clone(),
            message: None,
            seed: 0,
            engine: Engine::default(),
            state: State::Idle,
            runner: None,
            tables: MemoryTables::new(),
        }
    }

    /// A session whose queries run on a cluster.
    #[doc(hidden)]
    pub fn with_runner(dataset: &Dataset, runner: Arc<dyn Runner>) -> Self {
        Self { runner: Some(runner), ..Self::new(dataset) }
    }

    /// The handle that it reads and commits through.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// Goes on with another branch, version or dataset, and the same settings.
    pub fn set_dataset(&mut self, dataset: &Dataset) -> Result<()> {
        self.check_idle("a transaction keeps to its branch")?;
        self.dataset = dataset.clone();
        Ok(())
    }

    /// The seed of `RANDOM()` and `SAMPLE BY`, which is 0 at first.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Does what `SET seed` does.
    pub fn set_seed(&mut self, seed: u64) {
        self.seed = seed;
    }

    /// Sets the memory past which sorts, joins and groups spill to disk, as `SET memory_limit` does.
    pub fn set_memory_limit(&mut self, bytes: u64) -> Result<()> {
        self.engine.set_memory_limit(bytes)
    }

    /// Lets its statements call a function of your own.
    pub fn register_function(&mut self, function: TensorFunction) -> Result<()> {
        self.engine.register(function)
    }

    /// Lets its statements read an Arrow table by name, as in `FROM dataset JOIN scores USING (_id)`.
    ///
    /// All batches are read now, and kept in memory. The name hides a saved view's, and replaces an
    /// earlier table's. A view that reads the table cannot be [saved](View::save).
    pub fn register_table(&mut self, name: &str, table: impl RecordBatchReader) -> Result<()> {
        self.tables.insert(name.to_lowercase(), Arc::new(memory_table(name, table)?));
        Ok(())
    }

    /// Sets the message of its commits, from the next statement or `BEGIN` on. Without one, a commit's
    /// message is its statement, with `?` for each value.
    pub fn set_message(&mut self, message: &str) {
        self.message = Some(message.to_owned());
    }

    /// Whether `BEGIN` has come, and neither `COMMIT` nor `ROLLBACK` since.
    pub fn in_transaction(&self) -> bool {
        !matches!(self.state, State::Idle)
    }

    /// Runs one statement. [`split_statements`](crate::split_statements) cuts a script into such.
    ///
    /// A statement that fails changes nothing. If it fails inside a transaction after it has begun to
    /// write, the transaction is aborted, and only `ROLLBACK` is taken.
    ///
    /// Dropping the future cancels the statement.
    pub async fn execute(&mut self, tql: &str) -> Result<Outcome> {
        self.execute_with(tql, &[]).await
    }

    /// Like [`execute`](Self::execute), with values for `?`, or for `$1`, `$2` and so on.
    pub async fn execute_with(&mut self, tql: &str, parameters: &[Value]) -> Result<Outcome> {
        engine::plan(self.run(tql, parameters)).await
    }

    /// The rows of a query as a view, with this session's settings. It is refused inside a
    /// transaction, whose rows have no commit and no final ids yet.
    pub async fn query(&self, tql: &str) -> Result<View> {
        self.query_with(tql, &[]).await
    }

    /// Like [`query`](Self::query), with values for `?`, or for `$1`, `$2` and so on.
    pub async fn query_with(&self, tql: &str, parameters: &[Value]) -> Result<View> {
        self.check_idle("a view needs a commit")?;
        syntax::check_parameters(tql, parameters.len())?;
        engine::plan(View::new(self.context_on(None, parameters), tql)).await
    }

    /// Like [`View::query_with`], for a query that may also read this session's tables. All other
    /// settings are the view's.
    pub async fn query_on(&self, view: &View, tql: &str, parameters: &[Value]) -> Result<View> {
        engine::plan(view.followed_by(tql, parameters, &self.tables)).await
    }

    /// The rows of a [saved](View::save) view, with this session's settings and that view's seed.
    pub async fn view(&self, name: &str) -> Result<View> {
        engine::plan(View::open(&self.context_on(None, &[]), name)).await
    }

    fn check_idle(&self, reason: &str) -> Result<()> {
        match self.in_transaction() {
            true => Err(Error::invalid(format!("{reason}; COMMIT or ROLLBACK first"))),
            false => Ok(()),
        }
    }

    async fn run(&mut self, tql: &str, parameters: &[Value]) -> Result<Outcome> {
        syntax::check_parameters(tql, parameters.len())?;
        let statement = match &self.state {
            State::Open(transaction, _) => syntax::parse(tql, transaction.schema())?,
            _ => syntax::parse(tql, self.dataset.snapshot().schema())?,
        };
        match statement {
            Statement::Query(query) => {
                let context = self.context(parameters).await?;
                let mut planned = context.plan_to_run(*query, tql, Product::Rows).await?;
                Rows::run(&mut planned).await.map(Outcome::Rows)
            }
            Statement::Explain { statement, analyze } => {
                explain(&self.context(parameters).await?, *statement, analyze)
                    .await
                    .map(Outcome::Rows)
            }
            Statement::Describe(query) => {
                let planned = self.context(parameters).await?.plan(*query).await?;
                Ok(Outcome::Rows(Rows::describe(&planned.columns)))
            }
            Statement::ShowViews => catalog::show_views(&self.dataset).await.map(Outcome::Rows),
            Statement::ShowTables => {
                catalog::show_tables(&self.context_on(None, &[]), &self.tables)
                    .await
                    .map(Outcome::Rows)
            }
            Statement::Create(create) => {
                self.check_idle("CREATE is no part of a transaction")?;
                let context = self.context_on(None, parameters);
                catalog::create(context, create, tql, self.message.as_deref()).await
            }
            Statement::DropView { name, if_present } => {
                self.check_idle("DROP is no part of a transaction")?;
                let dropped = catalog::drop_view(&self.dataset, &name.value, if_present).await;
                dropped.map_err(|error| located(error, name.span.start))
            }
            Statement::SaveViewAgain(name) => {
                self.check_idle("ALTER VIEW is no part of a transaction")?;
                View::save_again(&self.context_on(None, &[]), &name.value).await.map(Outcome::Saved)
            }
            Statement::Change(_) if self.runner.is_some() => {
                Err(not_on_a_cluster("INSERT, UPDATE, DELETE, MERGE or ALTER TABLE"))
            }
            Statement::Begin if self.runner.is_some() => Err(not_on_a_cluster("a transaction")),
            Statement::Change(change) if self.in_transaction() => {
                self.change_inside(change, tql, parameters).await
            }
            Statement::Change(change) => self.change_alone(change, tql, parameters).await,
            Statement::SetMemoryLimit(bytes) => {
                self.set_memory_limit(bytes).map(|()| Outcome::Done)
            }
            Statement::Begin => self.begin().await,
            Statement::Commit => match std::mem::replace(&mut self.state, State::Idle) {
                State::Open(transaction, rows) => {
                    Ok(Outcome::Changed { rows, commit: transaction.commit().await?.commit })
                }
                State::Aborted => Err(Error::invalid(
                    "the transaction was aborted by a failed statement; nothing was committed",
                )),
                State::Idle => Err(no_transaction()),
            },
            Statement::Rollback => match std::mem::replace(&mut self.state, State::Idle) {
                State::Open(transaction, _) => {
                    transaction.rollback().await;
                    Ok(Outcome::Done)
                }
                State::Aborted => Ok(Outcome::Done),
                State::Idle => Err(no_transaction()),
            },
            Statement::SetSeed(seed) => {
                self.seed = seed;
                Ok(Outcome::Done)
            }
        }
    }

    async fn context(&mut self, parameters: &[Value]) -> Result<Context> {
        let snapshot = match &mut self.state {
            State::Idle => None,
            State::Open(transaction, _) => Some(transaction.snapshot().await?),
            State::Aborted => {
                return Err(Error::invalid(
                    "the transaction was aborted by a failed statement; end it with ROLLBACK",
                ));
            }
        };
        Ok(self.context_on(snapshot, parameters))
    }

    /// On a transaction's snapshot, or else on the present commit, which a clone may be moving.
    fn context_on(&self, snapshot: Option<Snapshot>, parameters: &[Value]) -> Context {
        let dataset = self.dataset.detached();
        Context {
            state: Arc::new(self.engine.state()),
            parameters: parameters.to_vec(),
            runner: self.runner.clone(),
            pins: Pins::with_tables(&self.tables),
            ..Context::new(&dataset, snapshot.unwrap_or_else(|| dataset.snapshot()), self.seed)
        }
    }

    async fn begin(&mut self) -> Result<Outcome> {
        if self.in_transaction() {
            return Err(Error::invalid(
                "a transaction is already open; COMMIT or ROLLBACK it first",
            ));
        }
        self.dataset.refresh().await?;
        let transaction =
            self.dataset.transaction(self.message.as_deref().unwrap_or("TQL transaction")).await?;
        self.state = State::Open(Box::new(transaction), 0);
        Ok(Outcome::Done)
    }

    async fn change_inside(
        &mut self,
        change: Change,
        tql: &str,
        parameters: &[Value],
    ) -> Result<Outcome> {
        let context = self.context(parameters).await?;
        // It stays aborted unless the statement ends well, or before its first write.
        let State::Open(mut transaction, earlier) =
            std::mem::replace(&mut self.state, State::Aborted)
        else {
            return Err(no_transaction());
        };
        let mut edit = Edit::new(&context, &mut transaction);
        match (edit.apply(change, tql).await, edit.has_written()) {
            (Err(error), true) => {
                transaction.rollback().await;
                Err(error.within("the transaction is aborted"))
            }
            (rows, _) => {
                self.state = State::Open(transaction, earlier + rows.as_ref().unwrap_or(&0));
                Ok(Outcome::Changed { rows: rows?, commit: None })
            }
        }
    }

    async fn change_alone(
        &mut self,
        change: Change,
        tql: &str,
        parameters: &[Value],
    ) -> Result<Outcome> {
        self.dataset.refresh().await?;
        let mut runs = 0;
        loop {
            let mut transaction = self.dataset.transaction("").await?;
            let context = self.context_on(Some(transaction.snapshot().await?), parameters);
            let rows = match Edit::new(&context, &mut transaction).apply(change.clone(), tql).await
            {
                Ok(rows) => rows,
                Err(error) => {
                    transaction.rollback().await;
                    return Err(error);
                }
            };
            let statement = || default_message(&context.pins.without_secrets(tql));
            transaction.set_message(self.message.clone().unwrap_or_else(statement));
            runs += 1;
            match transaction.commit().await {
                Err(error) if error.kind() == ErrorKind::Conflict && runs < MAX_RUNS => {}
                committed => return Ok(Outcome::Changed { rows, commit: committed?.commit }),
            }
        }
    }
}

fn no_transaction() -> Error {
    Error::invalid("no transaction is open; BEGIN starts one")
}

fn default_message(statement: &str) -> String {
    let message: String = without_values(statement).chars().take(MESSAGE_LETTERS).collect();
    message.trim_end().to_owned()
}
