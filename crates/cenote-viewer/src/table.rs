//! Rows by position under a key: a version, a query's result, or one side of a diff.
//!
//! The key of a version or a diff names its commits, so it can be opened again at any time. A query
//! may give other rows when it runs again, so each run gets a new key.

use std::sync::Arc;

use cenote_dataset::{Cell, RowSource, Snapshot};
use cenote_format::{Column, Result, RowId, Schema};
use cenote_tql::{View, split_statements};
use cenote_version::{CommitId, Dataset};
use serde_json::{Value as Json, json};

use crate::{
    app::{App, commit_of, random_key},
    columns::{self, Role},
    diff::{self, Side},
    failure::{Answer, Failure},
};

/// What a table is taken to hold beside its rows: its schema, its plan and its engine.
const BASE_BYTES: u64 = 256 << 10;
/// Locating computed cells stops once they hold this much.
const STEP_BYTES: u64 = 32 << 20;

pub(crate) struct Table {
    pub(crate) key: String,
    pub(crate) rows: Rows,
    /// One for each column.
    pub(crate) roles: Vec<Role>,
}

pub(crate) enum Rows {
    Version(Snapshot),
    Query { view: View, text: String, dataset: Snapshot },
    Diff(Side),
}

impl Rows {
    fn schema(&self) -> &Schema {
        match self {
            Self::Version(snapshot) => snapshot.schema(),
            Self::Query { view, .. } => view.schema(),
            Self::Diff(side) => side.snapshot().schema(),
        }
    }
}

impl Table {
    pub(crate) fn new(key: String, rows: Rows) -> Arc<Self> {
        Arc::new(Self { key, roles: columns::roles(rows.schema()), rows })
    }

    pub(crate) fn of_version(dataset: &Dataset) -> Result<Arc<Self>> {
        Ok(Self::new(commit_of(dataset)?.id.to_string(), Rows::Version(dataset.snapshot())))
    }

    pub(crate) fn of_query(view: View, text: &str, dataset: &Dataset) -> Arc<Self> {
        let text = split_statements(text).first().copied().unwrap_or(text).to_owned();
        Self::new(
            format!("q{}", random_key()),
            Rows::Query { view, text, dataset: dataset.snapshot() },
        )
    }

    pub(crate) async fn find(app: &App, key: &str) -> Answer<Arc<Self>> {
        if let Some(table) = diff::side_of_key(app, key).await? {
            return Ok(table);
        }
        let open = async {
            CommitId::try_from(key.to_owned()).map_err(|_| Failure::expired())?;
            Ok(Self::of_version(&app.at(Some(key)).await?)?)
        };
        app.tables.get_or(key, Box::pin(open)).await
    }

    /// Keeps it for later requests, and describes it.
    pub(crate) fn publish(self: Arc<Self>, app: &App) -> Json {
        app.tables.insert(self.key.clone(), self.clone());
        self.describe()
    }

    pub(crate) fn describe(&self) -> Json {
        let takes_queries = self.from().is_some();
        let columns = self.columns().iter().zip(&self.roles);
        let columns =
            columns.map(|(column, role)| role.describe(column, self.schema(), takes_queries));
        json!({
            "key": self.key,
            "rows": self.len(),
            "columns": columns.collect::<Vec<_>>(),
            "picture": columns::main_picture(self.schema()).map(Column::name),
            "stored": self.is_stored(),
        })
    }

    pub(crate) fn schema(&self) -> &Schema {
        self.rows.schema()
    }

    pub(crate) fn columns(&self) -> &[Column] {
        self.schema().columns()
    }

    pub(crate) fn len(&self) -> u64 {
        match &self.rows {
            Rows::Version(snapshot) => snapshot.len(),
            Rows::Query { view, .. } => view.len(),
            Rows::Diff(side) => side.len(),
        }
    }

    pub(crate) fn is_stored(&self) -> bool {
        !matches!(&self.rows, Rows::Query { view, .. } if !view.has_ids())
    }

    pub(crate) fn is_computed(&self, column: &str) -> bool {
        matches!(&self.rows, Rows::Query { view, .. } if view.is_computed(column))
    }

    pub(crate) fn bytes(&self) -> u64 {
        match &self.rows {
            Rows::Query { view, text, .. } => BASE_BYTES + view.held_bytes() + text.len() as u64,
            _ => BASE_BYTES,
        }
    }

    /// The `FROM` of a query on these rows, with a space before it, unless no query gives them.
    pub(crate) fn from(&self) -> Option<String> {
        match &self.rows {
            Rows::Version(_) => Some(String::new()),
            // A comment at its end would take in the bracket.
            Rows::Query { text, .. } if text.contains("--") => Some(format!(" FROM ({text}\n)")),
            Rows::Query { text, .. } => Some(format!(" FROM ({text})")),
            Rows::Diff(_) => None,
        }
    }

    pub(crate) async fn ids(&self, positions: &[u64]) -> Result<Vec<RowId>> {
        match &self.rows {
            Rows::Version(snapshot) => snapshot.ids_at(positions).await,
            Rows::Query { view, .. } => view.ids(positions).await,
            Rows::Diff(side) => positions.iter().map(|&at| Ok(side.row(at)?.0)).collect(),
        }
    }

    /// A column's cells at the first of these positions, and at all of them unless it is computed.
    pub(crate) async fn locate_some(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>> {
        match &self.rows {
            Rows::Version(snapshot) => snapshot.locate(column, positions).await,
            Rows::Query { view, .. } => {
                view.locate_runs(column, &positions.into(), STEP_BYTES).await?.into_cells()
            }
            Rows::Diff(side) => side.locate(column, positions).await,
        }
    }

    pub(crate) async fn cell(&self, column: &str, position: u64) -> Result<Cell> {
        Ok(self.locate_some(column, &[position]).await?.pop().unwrap_or_default())
    }
}
