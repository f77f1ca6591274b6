//! A query on a view's rows.

use cenote_format::{Error, Result, Value};

use crate::{View, engine, plan::Context, syntax, tables::MemoryTables};

impl View {
    /// The rows of one `SELECT` in which `dataset` means this view's rows, in their order.
    ///
    /// The result is the view of this one's query, then `|>`, then `tql`. That is run anew, with the
    /// same commits, seed and parameters.
    ///
    /// ```
    /// # use cenote_format::{Column, DType, Schema};
    /// # use cenote_tql::{Query, Session};
    /// # cenote_store::block_on(async {
    /// # let schema = Schema::new([Column::scalar("score", DType::I64)])?;
    /// # let dataset = cenote_version::Dataset::create("memory://composed", schema).await?;
    /// Session::new(&dataset).execute("INSERT INTO dataset VALUES (1), (2), (3), (4)").await?;
    /// let best = dataset.query("SELECT * ORDER BY score DESC LIMIT 2").await?;
    /// assert_eq!(best.query("SELECT * WHERE score % 2 = 1").await?.len(), 1);
    /// # Ok::<(), cenote_format::Error>(()) }).unwrap();
    /// ```
    pub async fn query(&self, tql: &str) -> Result<Self> {
        self.query_with(tql, &[]).await
    }

    /// Like [`query`](Self::query), with values for `?`, or for `$1`, `$2` and so on.
    pub async fn query_with(&self, tql: &str, parameters: &[Value]) -> Result<Self> {
        engine::plan(self.followed_by(tql, parameters, &MemoryTables::new())).await
    }

    /// Its query, with no secret of a URL.
    pub fn tql(&self) -> String {
        self.without_secrets(self.text())
    }

    pub(crate) async fn followed_by(
        &self,
        tql: &str,
        parameters: &[Value],
        tables: &MemoryTables,
    ) -> Result<Self> {
        let earlier = self.context();
        syntax::check_parameters(tql, parameters.len())?;
        syntax::parse(tql, earlier.snapshot.schema())?.into_query()?;
        let context = Context {
            pins: earlier.pins.continued(tables)?,
            parameters: [&earlier.parameters, parameters].concat(),
            ..earlier.clone()
        };
        Self::new(context, &format!("{}\n|> {}", statement(self.text())?, statement(tql)?)).await
    }
}

/// The one statement of a text, without its semicolon.
fn statement(text: &str) -> Result<&str> {
    let first = syntax::split_statements(text).into_iter().next();
    first.ok_or_else(|| Error::invalid("the statement is empty"))
}
