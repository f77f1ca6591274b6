//! What `cenote-cluster` builds on. Applications do not need it, and it may change in any release.
//!
//! A query travels as a [`Recipe`], from which [`plan`] makes the same physical plan in any process.

use std::{fmt::Debug, sync::Arc};

use arrow::array::ArrayRef;
use async_trait::async_trait;
use cenote_format::{
    Error, Result,
    layout::{self, CommitId},
};
use cenote_store::Store;
use cenote_version::Dataset;
use chrono::{DateTime, Utc};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use sqlparser::ast::Query;

use crate::{
    View,
    engine::{self, Engine},
    pins::Pins,
    plan::{Context, Planned},
    rows,
    rules::Rules,
    syntax,
    types::packed::{self, Entry},
};
pub use crate::{
    engine::Plan,
    error::{carried, translate},
};

/// A cluster, as a session uses it.
#[async_trait]
pub trait Runner: Debug + Send + Sync {
    /// How many partitions to plan for.
    async fn partitions(&self) -> Result<usize>;

    /// The rows of the plan that a recipe gives.
    async fn execute(
        &self,
        recipe: &Recipe,
        plan: Plan,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream>;

    /// How it would run a plan.
    fn explain(&self, plan: Plan) -> Result<String>;

    /// Stages the rows of the view that a recipe gave, and gives the bytes of each part in order.
    fn write(
        &self,
        recipe: &Recipe,
        plan: Plan,
        view: &View,
        target: &Store,
    ) -> BoxStream<'static, Result<Vec<u8>>>;
}

/// A query with all that gives it its meaning, and no credential.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// Its text, commits and settings.
    pub json: String,
    /// The values of its parameters.
    pub parameters: ArrayRef,
    /// The locations of the files that it reads, which no commit pins.
    pub files: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Pinned {
    dataset: String,
    commit: CommitId,
    text: String,
    pins: layout::Pins,
    is_saved: bool,
    seed: u64,
    rules: Rules,
    now: Option<DateTime<Utc>>,
    partitions: usize,
    product: Product,
}

/// What a query is run for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Product {
    Rows,
    View,
}

/// A query that is ready to be sent.
#[derive(Clone)]
pub(crate) struct Dispatch {
    pub(crate) runner: Arc<dyn Runner>,
    pub(crate) recipe: Recipe,
}

pub(crate) fn not_on_a_cluster(what: &str) -> Error {
    Error::unsupported(format!("{what} cannot run on a cluster; run it without one"))
}

/// The name by which another process opens a store.
pub fn location_of(store: &Store) -> Result<String> {
    let location = store.local_path().and_then(|path| path.to_str()).unwrap_or(store.location());
    match location.to_lowercase().starts_with("memory:") {
        true => Err(Error::unsupported(format!(
            "{location} is in this process's memory, where a cluster cannot reach it"
        ))),
        false => Ok(location.to_owned()),
    }
}

impl Context {
    /// Plans the query of this text for the cluster, if there is one.
    pub(crate) async fn plan_to_run(
        &self,
        query: Query,
        text: &str,
        product: Product,
    ) -> Result<Planned> {
        if self.runner.is_none()
            && let Some(planned) = self.plan_without_unnamed(&query).await
        {
            return Ok(planned);
        }
        let mut planned = self.plan(query).await?;
        let Some(runner) = self.runner.clone() else { return Ok(planned) };
        if let Some(name) = &planned.findings().user_function {
            return Err(not_on_a_cluster(&format!("your own function {name}")));
        }
        let unborn = || not_on_a_cluster("a query on a dataset with no commit");
        let (pins, is_saved) = self.pins.to_send()?;
        let pinned = Pinned {
            dataset: location_of(self.dataset.store())?,
            commit: self.dataset.commit().ok_or_else(unborn)?.id,
            text: text.to_owned(),
            pins,
            is_saved,
            seed: self.seed,
            rules: self.rules,
            now: self.state.execution_props().query_execution_start_time,
            partitions: runner.partitions().await?,
            product,
        };
        let recipe = Recipe {
            json: serde_json::to_string(&pinned).map_err(malformed)?,
            parameters: packed::pack(&self.parameters)?,
            files: self.pins.files(),
        };
        planned.state = Arc::new(engine::spread(pinned.partitions, pinned.now)?);
        planned.dispatch = Some(Dispatch { runner, recipe });
        Ok(planned)
    }
}

/// The plan of a [`Recipe`], and if that is a view's, the view with no rows.
pub async fn plan(json: &str, parameters: &ArrayRef) -> Result<(Plan, Option<View>)> {
    let pinned: Pinned = serde_json::from_str(json).map_err(malformed)?;
    let value = |entry| if let Entry::Value(value) = entry { Some(value) } else { None };
    let parameters = packed::unpack(parameters)?.into_iter().filter_map(value).collect();
    engine::plan(async {
        let dataset = Dataset::open_at(&pinned.dataset, &pinned.commit.to_string()).await?;
        let context = Context {
            state: Arc::new(engine::spread(pinned.partitions, pinned.now)?),
            pins: Pins::received(&pinned.pins, pinned.is_saved),
            parameters,
            rules: pinned.rules,
            ..Context::new(&dataset, dataset.snapshot(), pinned.seed)
        };
        let query = syntax::parse(&pinned.text, context.snapshot.schema())?.into_query()?;
        let mut planned = context.plan(query).await?;
        Ok(match pinned.product {
            Product::Rows => (rows::physical(&mut planned).await?.1, None),
            Product::View => {
                let (view, plan) = View::empty(context, &mut planned, &pinned.text).await?;
                (plan, Some(view))
            }
        })
    })
    .await
}

/// What plans run under. They share this much memory, or the default limit.
pub fn task_context(memory: Option<u64>) -> Result<Arc<TaskContext>> {
    let mut engine = Engine::default();
    memory.map_or(Ok(()), |bytes| engine.set_memory_limit(bytes))?;
    Ok(engine.state().task_ctx())
}

/// Runs work on a stack that is deep enough for any plan. A panic is an error.
pub async fn guarded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    engine::plan(work).await
}

fn malformed(error: serde_json::Error) -> Error {
    Error::invalid(format!("a query for a cluster is malformed: {error}"))
}
