//! Statements in turn, and the transaction that they share.

use cenote_format::{Error, ErrorKind, Result};
use cenote_version::{Commit, Dataset, Transaction};

use crate::{
    Rows, View, engine,
    plan::Context,
    syntax::{self, Change, Statement},
    view::pinned,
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
    state: State,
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
pub enum Outcome {
    /// The result of a query, `DESCRIBE` or `EXPLAIN`.
    Rows(Rows),
    /// What `INSERT`, `UPDATE`, `DELETE`, `ALTER TABLE` or `COMMIT` did.
    Changed {
        /// The rows that it added, matched or deleted. `COMMIT` gives the sum for its transaction.
        rows: u64,
        /// Its commit, unless it is inside a transaction or changed nothing.
        commit: Option<Commit>,
    },
    /// `BEGIN`, `ROLLBACK` or `SET` succeeded.
    Done,
}

impl Session {
    /// A session on a dataset's branch. Its commits move that handle, and all its clones.
    pub fn new(dataset: &Dataset) -> Self {
        Self { dataset: dataset.clone(), message: None, seed: 0, state: State::Idle }
    }

    /// Sets the message of its commits, from the next statement or `BEGIN` on. Without one, a commit's
    /// message is its statement.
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
    pub async fn execute(&mut self, tql: &str) -> Result<Outcome> {
        engine::plan(self.run(tql)).await
    }

    /// The rows of a query as a view, with this session's seed. It is refused inside a transaction,
    /// whose rows have no commit and no final ids yet.
    pub async fn view(&self, tql: &str) -> Result<View> {
        if self.in_transaction() {
            return Err(Error::invalid("a view needs a commit; COMMIT or ROLLBACK first"));
        }
        let (snapshot, commit) = pinned(&self.dataset);
        engine::plan(View::new(Context::new(&self.dataset, snapshot, self.seed), commit, tql)).await
    }

    async fn run(&mut self, tql: &str) -> Result<Outcome> {
        let statement = match &self.state {
            State::Open(transaction, _) => syntax::parse(tql, transaction.schema())?,
            _ => syntax::parse(tql, self.dataset.snapshot().schema())?,
        };
        match statement {
            Statement::Query(query) => {
                Rows::run(&mut self.context().await?.plan(*query).await?).await.map(Outcome::Rows)
            }
            Statement::Explain { query, analyze } => {
                Rows::explain(self.context().await?.plan(*query).await?, analyze)
                    .await
                    .map(Outcome::Rows)
            }
            Statement::Describe(query) => Ok(Outcome::Rows(Rows::describe(
                &self.context().await?.plan(*query).await?.columns,
            ))),
            Statement::Change(change) if self.in_transaction() => self.change_inside(change).await,
            Statement::Change(change) => self.change_alone(change, tql).await,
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

    async fn context(&mut self) -> Result<Context> {
        let snapshot = match &mut self.state {
            State::Idle => self.dataset.snapshot(),
            State::Open(transaction, _) => transaction.snapshot().await?,
            State::Aborted => {
                return Err(Error::invalid(
                    "the transaction was aborted by a failed statement; end it with ROLLBACK",
                ));
            }
        };
        Ok(Context::new(&self.dataset, snapshot, self.seed))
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

    async fn change_inside(&mut self, change: Change) -> Result<Outcome> {
        let context = self.context().await?;
        // It stays aborted unless the statement ends well, or before its first write.
        let State::Open(mut transaction, earlier) =
            std::mem::replace(&mut self.state, State::Aborted)
        else {
            return Err(no_transaction());
        };
        let mut edit = Edit::new(&context, &mut transaction);
        match (edit.apply(change).await, edit.has_written()) {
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

    async fn change_alone(&mut self, change: Change, tql: &str) -> Result<Outcome> {
        let statement = || {
            tql.split_whitespace()
                .flat_map(|word| word.chars().chain([' ']))
                .take(MESSAGE_LETTERS)
                .collect::<String>()
        };
        let message = self.message.clone().unwrap_or_else(|| statement().trim_end().to_owned());
        self.dataset.refresh().await?;
        let mut runs = 0;
        loop {
            let mut transaction = self.dataset.transaction(&message).await?;
            let context = Context::new(&self.dataset, transaction.snapshot().await?, self.seed);
            let rows = match Edit::new(&context, &mut transaction).apply(change.clone()).await {
                Ok(rows) => rows,
                Err(error) => {
                    transaction.rollback().await;
                    return Err(error);
                }
            };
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
