//! A query from its syntax tree to a stream of batches.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::Int64Type,
};
use cenote_dataset::{Snapshot, engine::Located};
use cenote_format::{Column, Result, Value};
use cenote_version::Dataset;
use datafusion::{
    execution::{SendableRecordBatchStream, SessionState},
    logical_expr::Expr,
    physical_plan::execute_stream,
};
use sqlparser::ast::Query;

use crate::{
    engine::{self, Plan},
    error::Plainly,
    lower::{Findings, Lowering, Relation},
    pins::Pins,
    remote::{Dispatch, Runner},
    rules::Rules,
    sources::{Slot, Sources},
    syntax::shown_name,
    tables::Opened,
    types::{self, Typed, packed},
};

/// What one statement's queries run against.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) dataset: Dataset,
    /// The table `dataset`.
    pub(crate) snapshot: Snapshot,
    pub(crate) seed: u64,
    pub(crate) rules: Rules,
    pub(crate) state: Arc<SessionState>,
    pub(crate) pins: Pins,
    /// The values of `$1`, `$2` and so on.
    pub(crate) parameters: Vec<Value>,
    /// How many calls of `batches()` its query is inside.
    pub(crate) loaders: usize,
    /// If it may read only its own dataset, the bytes that each of its views may hold.
    pub(crate) confined_to: Option<u64>,
    /// The cluster that runs its queries, unless this process does.
    pub(crate) runner: Option<Arc<dyn Runner>>,
}

/// A query whose names and types are checked. What it gives, and when, is still open.
pub(crate) struct Planned {
    /// The result's columns as the user sees them.
    pub(crate) columns: Vec<Column>,
    pub(crate) relation: Relation,
    pub(crate) sources: Arc<Sources>,
    pub(crate) state: Arc<SessionState>,
    /// Where it runs, unless in this process.
    pub(crate) dispatch: Option<Dispatch>,
    lowering: Lowering,
}

impl Context {
    pub(crate) fn new(dataset: &Dataset, snapshot: Snapshot, seed: u64) -> Self {
        let (state, pins) = (Arc::new(engine::state()), Pins::default());
        Self {
            dataset: dataset.clone(),
            snapshot,
            seed,
            rules: Rules::CURRENT,
            state,
            pins,
            parameters: Vec::new(),
            loaders: 0,
            confined_to: None,
            runner: None,
        }
    }

    pub(crate) async fn plan(&self, query: Query) -> Result<Planned> {
        let mut opened = Opened::new(self.snapshot.clone());
        let resolved = opened.resolve(self, query, 0).await?;
        let sources = Arc::new(Sources::open(opened.snapshots, opened.uses_positions).await?);
        let (mut lowering, relation) = Lowering::run(&sources, &resolved).await?;
        lowering.findings.warnings.extend(opened.warnings);
        lowering.findings.warnings.extend(self.pins.warnings());
        let column = |(value, field): (&Typed, &arrow::datatypes::FieldRef)| {
            let stored = value.origin.as_ref().map(|origin| sources.column(origin.slot).clone());
            stored
                .unwrap_or_else(|| types::shown(&value.column))
                .with_name(shown_name(field.name()))
        };
        let columns =
            relation.columns.iter().zip(resolved.plan.schema().fields()).map(column).collect();
        let state = self.state.clone();
        Ok(Planned { columns, relation, sources, state, dispatch: None, lowering })
    }
}

impl Planned {
    pub(crate) fn findings(&self) -> &Findings {
        &self.lowering.findings
    }

    /// The plan that computes these expressions for each row of the result, in order.
    pub(crate) async fn physical(&mut self, exprs: Vec<Expr>) -> Result<Plan> {
        let is_spread = engine::is_spread(self.state.config());
        let plan = self.lowering.finish(self.relation.clone(), exprs, is_spread)?;
        self.state.create_physical_plan(&plan).await.plainly()
    }

    pub(crate) async fn execute(&self, plan: Plan) -> Result<SendableRecordBatchStream> {
        let context = self.state.task_ctx();
        match &self.dispatch {
            Some(Dispatch { runner, recipe }) => runner.execute(recipe, plan, context).await,
            None => execute_stream(plan, context).plainly(),
        }
    }
}

/// How an array of a plan's output becomes cells.
#[derive(Clone, Debug)]
pub(crate) enum Output {
    /// It holds the ids of stored cells.
    Ids(Slot),
    /// It holds values of this type, or references.
    Values(Column),
}

impl Output {
    /// The output for a value and the expression to compute, which is an id if `by_id` and it is stored.
    pub(crate) fn of(value: &Typed, by_id: bool) -> (Self, Expr) {
        match value.origin.as_ref().filter(|_| by_id) {
            Some(origin) => (Self::Ids(origin.slot), origin.id.clone()),
            None => (Self::Values(value.column.clone()), value.expr.clone()),
        }
    }

    /// It reads no payload.
    pub(crate) async fn locate(&self, array: &ArrayRef, sources: &Sources) -> Result<Located> {
        match self {
            Self::Ids(slot) => {
                let ids = array.as_primitive::<Int64Type>();
                let (snapshot, name) =
                    (&sources.snapshots()[slot.snapshot], sources.column(*slot).name());
                let Some(nulls) = ids.nulls().filter(|nulls| nulls.null_count() > 0) else {
                    let ids = ids.values().iter().map(|&id| id as u64).collect();
                    return snapshot.locate_ids(name, &ids).await;
                };
                let present = ids.iter().flatten().map(|id| id as u64).collect();
                snapshot.locate_ids(name, &present).await?.spread(nulls.iter())
            }
            Self::Values(_) if *array.data_type() == packed::data_type() => {
                Ok(sources.cells(packed::unpack(array)?).await?.into())
            }
            Self::Values(column) => Ok(types::to_cells(array, column)?.into()),
        }
    }
}
