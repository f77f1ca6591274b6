//! The result of a query, addressed by position.

use std::{collections::HashMap, fmt, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array},
    compute::{concat_batches, take},
    datatypes::{DataType, Int64Type},
};
use async_trait::async_trait;
use cenote_dataset::{
    Cell, Origin, RowSource,
    engine::{Derivation, Located, Runs},
};
use cenote_format::{
    Context as _, Error, Result, RowId, Schema, Value,
    layout::{CommitId, Operation, Provenance},
};
use cenote_store::{Stats, Store};
use cenote_version::{Commit, Dataset, IntoStore, Materialization};
use datafusion::logical_expr::Expr;
use futures::{TryStreamExt, stream::BoxStream};
use sqlparser::ast;

use crate::{
    Session,
    confine::bytes_of,
    corrections,
    engine::{self, Plan},
    error::Plainly,
    fetch::Cores,
    lower::Relation,
    plan::{Context, Planned},
    remote::{Dispatch, Product},
    rules::Rules,
    sources::Sources,
    syntax::{self, ID},
    view_column::ViewColumn,
};

/// Gives views of a dataset. A [`Session`] has a seed and other settings, and runs any statement.
pub trait Query {
    /// The rows of one `SELECT`, on the dataset as it is now.
    fn query(&self, tql: &str) -> impl Future<Output = Result<View>> + Send;

    /// Like [`query`](Self::query), with values for `?`, or for `$1`, `$2` and so on.
    fn query_with(
        &self,
        tql: &str,
        parameters: &[Value],
    ) -> impl Future<Output = Result<View>> + Send;

    /// The rows of a [saved](View::save) view.
    fn view(&self, name: &str) -> impl Future<Output = Result<View>> + Send;
}

impl Query for Dataset {
    async fn query(&self, tql: &str) -> Result<View> {
        self.query_with(tql, &[]).await
    }

    async fn query_with(&self, tql: &str, parameters: &[Value]) -> Result<View> {
        Session::new(self).query_with(tql, parameters).await
    }

    async fn view(&self, name: &str) -> Result<View> {
        Session::new(self).view(name).await
    }
}

/// The rows of a query, in an order that is the same on every run, for the loader and the exporters.
///
/// It keeps to the commit that it was made from. For stored columns it holds only row ids. A column
/// that is computed from tensors, as `image[0:64, 0:64]` is, is computed when its rows are asked for.
///
/// `_id` is never one of its columns: [`RowSource::ids`] gives it. Rows that come from no one stored
/// row, as groups do, have their positions as their ids.
#[derive(Clone)]
pub struct View {
    parts: Arc<Parts>,
    /// All that the columns are made from, a row for each row of the view.
    held: RecordBatch,
    ids: Option<ArrayRef>,
    /// Where its query selected `_id`.
    id_place: Option<usize>,
    warnings: Vec<String>,
}

struct Parts {
    schema: Schema,
    columns: Vec<ViewColumn>,
    /// The column of `held` that has the rows' ids.
    id: Option<usize>,
    /// The cluster that ran it, with the plan.
    sent: Option<(Dispatch, Plan)>,
    sources: Arc<Sources>,
    commit: Option<Commit>,
    context: Context,
    text: String,
    /// Whether the query reads `dataset` itself.
    reads_own: bool,
    /// Whether the first release may have given other values for the same ids.
    may_be_corrected: bool,
}

impl View {
    /// The context's dataset must be at its snapshot, and must not move.
    pub(crate) async fn new(context: Context, tql: &str) -> Result<Self> {
        let query = syntax::parse(tql, context.snapshot.schema())?.into_query()?;
        Self::of(context, query, tql).await
    }

    pub(crate) async fn of(context: Context, query: ast::Query, text: &str) -> Result<Self> {
        let mut planned = context.plan_to_run(query, text, Product::View).await?;
        let (empty, plan) = Self::empty(context, &mut planned, text).await?;
        let (mut stream, mut batches) = (planned.execute(plan.clone()).await?, Vec::new());
        let mut bytes = 0;
        while let Some(batch) = stream.try_next().await.plainly()? {
            bytes += bytes_of(&batch);
            empty.context().check_held(bytes)?;
            batches.push(batch);
        }
        let view = empty.holding(concat_batches(&plan.schema(), &batches).plainly()?);
        if view.id_place.is_some() && view.ids.is_none() {
            return Err(Error::invalid(
                "the selected _id is NULL in some rows, so it cannot be the view's; give it another name with AS",
            ));
        }
        Ok(view)
    }

    /// The view with no rows, and the plan that gives what it [holds](Self::holding) for them.
    pub(crate) async fn empty(
        context: Context,
        planned: &mut Planned,
        text: &str,
    ) -> Result<(Self, Plan)> {
        let mut exprs: Vec<Expr> = Vec::new();
        let mut hold = |expr: Expr| {
            exprs.iter().position(|held| *held == expr).unwrap_or_else(|| {
                exprs.push(expr);
                exprs.len() - 1
            })
        };
        let (mut schema, mut columns, mut selected_id) = (Schema::default(), Vec::new(), None);
        let mut copies = HashMap::new();
        for (column, value) in planned.columns.iter().zip(&planned.relation.columns) {
            if column.name() == ID && value.data_type == DataType::Int64 && selected_id.is_none() {
                selected_id = Some((columns.len(), value.expr.clone()));
                continue;
            }
            schema.add(column.clone()).map_err(|error| {
                Error::invalid(format!("{error}; give it another name with AS"))
            })?;
            let copies_before =
                *copies.entry(&value.expr).and_modify(|count| *count += 1).or_default();
            columns.push(ViewColumn::new(planned, value, copies_before, &mut hold)?);
        }
        *schema.metadata_mut(None)? = context.snapshot.schema().metadata().clone();
        let (id_place, selected_id) = selected_id.unzip();
        let id = selected_id.or_else(|| planned.relation.id.clone()).map(hold);
        let holds_values = exprs.len() > usize::from(id.is_some());
        let Relation { plan, columns: values, .. } = &planned.relation;
        let may_be_corrected = context.rules == Rules::FIRST
            && ((holds_values && corrections::may_change_rows(plan))
                || values.iter().any(|value| corrections::may_change_value(&value.expr)));
        let plan = planned.physical(exprs).await?;
        let warnings = planned.findings().warnings.clone();
        let reads_own = planned.findings().scans > 0 || !context.pins.has_sources();
        let parts = Arc::new(Parts {
            schema,
            columns,
            id,
            sent: planned.dispatch.clone().map(|dispatch| (dispatch, plan.clone())),
            sources: planned.sources.clone(),
            commit: context.dataset.commit(),
            context,
            text: text.to_owned(),
            reads_own,
            may_be_corrected,
        });
        let held = RecordBatch::new_empty(plan.schema());
        Ok((Self { parts, held, ids: None, id_place, warnings }, plan))
    }

    /// All that its columns are made from, a row for each of its rows.
    #[doc(hidden)]
    pub fn held(&self) -> &RecordBatch {
        &self.held
    }

    /// The same columns for other rows.
    #[doc(hidden)]
    #[must_use]
    pub fn holding(&self, held: RecordBatch) -> Self {
        let ids = self.parts.id.map(|at| held.column(at).clone());
        Self { held, ids: ids.filter(|ids| ids.null_count() == 0), ..self.clone() }
    }

    /// Its columns.
    pub fn schema(&self) -> &Schema {
        &self.parts.schema
    }

    /// How many rows it has.
    pub fn len(&self) -> u64 {
        self.held.num_rows() as u64
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The commit that `dataset` meant in its query, unless the dataset had none yet.
    pub fn commit(&self) -> Option<&Commit> {
        self.parts.commit.as_ref()
    }

    /// Whether its ids are those of its dataset's rows, or the `_id` that its query selected.
    #[doc(hidden)]
    pub fn has_own_ids(&self) -> bool {
        self.id_place.is_some() || (self.ids.is_some() && self.parts.reads_own)
    }

    /// What is legal in the query but probably not what was meant.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Whether its rows have ids of their own, and not just their positions.
    #[doc(hidden)]
    pub fn has_ids(&self) -> bool {
        self.ids.is_some()
    }

    /// Its query's text or one of its parameters, as others may see it.
    #[doc(hidden)]
    pub fn without_secrets(&self, text: &str) -> String {
        self.context().pins.without_secrets(text)
    }

    /// About how many bytes it holds.
    #[doc(hidden)]
    pub fn held_bytes(&self) -> u64 {
        bytes_of(&self.held)
    }

    /// Writes it as a new dataset. A [`Materialization`] can also set the message and report progress.
    pub async fn materialize(&self, target: impl IntoStore) -> Result<Dataset> {
        Materialization::new(self.clone()).write_to(target).await
    }

    /// The same, as if its query had selected `_id` at this place, or not at all.
    pub(crate) fn with_selected_id(self, place: Option<usize>) -> Self {
        Self { id_place: place, ..self }
    }

    pub(crate) fn with_warning(mut self, warning: Option<String>) -> Self {
        self.warnings.extend(warning);
        self
    }

    pub(crate) fn may_be_corrected(&self) -> bool {
        self.parts.may_be_corrected
    }

    pub(crate) fn context(&self) -> &Context {
        &self.parts.context
    }

    pub(crate) fn text(&self) -> &str {
        &self.parts.text
    }

    pub(crate) fn id_at(&self, position: u64) -> RowId {
        let ids = self.ids.as_ref().map(|ids| ids.as_primitive::<Int64Type>());
        RowId(ids.map_or(position, |ids| ids.value(position as usize) as u64))
    }

    /// What each column is made from, in their order.
    pub(crate) fn held_arrays(&self) -> impl Iterator<Item = &ArrayRef> {
        self.parts.columns.iter().flat_map(|column| &column.inputs).map(|&at| self.held.column(at))
    }

    /// What a column takes of these rows.
    fn inputs(&self, column: &ViewColumn, positions: &Runs) -> Result<RecordBatch> {
        self.require(positions)?;
        let held = self.held.project(&column.inputs).plainly()?;
        if let [run] = positions.as_slice() {
            return Ok(held.slice(run.start as usize, positions.len()));
        }
        let indexes = UInt64Array::from_iter_values(positions.iter());
        let arrays = held.columns().iter().map(|array| take(array, &indexes, None));
        let options = RecordBatchOptions::new().with_row_count(Some(positions.len()));
        let arrays = arrays.collect::<Result<_, _>>().plainly()?;
        RecordBatch::try_new_with_options(held.schema(), arrays, &options).plainly()
    }

    async fn locate_on(
        &self,
        name: &str,
        positions: &Runs,
        budget: u64,
        cores: Cores,
    ) -> Result<Located> {
        let column = &self.parts.columns[self.schema().index_of(name)?];
        let inputs = self.inputs(column, positions)?;
        let Some(program) = &column.program else {
            return column.output.locate(inputs.column(0), &self.parts.sources).await;
        };
        let cells = engine::run(program.compute(&column.output, inputs, budget, cores)).await;
        cells.map(Located::from).in_column(name)
    }

    fn require(&self, positions: &Runs) -> Result<()> {
        match positions.hull().end {
            end if end > self.len() => Err(Error::not_found(format!(
                "there is no position {} in a view of {} rows",
                end - 1,
                self.len()
            ))),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl RowSource for View {
    fn schema(&self) -> &Schema {
        self.schema()
    }

    fn len(&self) -> u64 {
        self.len()
    }

    async fn ids(&self, positions: &[u64]) -> Result<Vec<RowId>> {
        self.require(&positions.into())?;
        Ok(positions.iter().map(|&at| self.id_at(at)).collect())
    }

    async fn locate(&self, column: &str, positions: &[u64]) -> Result<Vec<Cell>> {
        self.locate_runs(column, &positions.into(), u64::MAX).await?.into_cells()
    }

    fn selected_id(&self) -> Option<usize> {
        self.id_place
    }

    fn is_computed(&self, column: &str) -> bool {
        self.schema().index_of(column).is_ok_and(|at| self.parts.columns[at].program.is_some())
    }

    fn derivation(&self, column: &str) -> Derivation {
        self.schema()
            .index_of(column)
            .map(|at| self.parts.columns[at].derivation)
            .unwrap_or_default()
    }

    async fn locate_runs(&self, name: &str, positions: &Runs, budget: u64) -> Result<Located> {
        self.locate_on(name, positions, budget, Cores::All).await
    }

    async fn computing_bytes(&self, name: &str, positions: &Runs) -> Result<Vec<u64>> {
        let column = &self.parts.columns[self.schema().index_of(name)?];
        let Some(program) = &column.program else { return Ok(vec![0; positions.len()]) };
        engine::run(program.row_bytes(&self.inputs(column, positions)?)).await.in_column(name)
    }

    async fn compute_here(&self, name: &str, positions: &Runs, budget: u64) -> Result<Located> {
        self.locate_on(name, positions, budget, Cores::One).await
    }

    fn stats(&self) -> Stats {
        self.context().snapshot.store().stats()
    }

    fn origin(&self) -> Origin {
        let commit = self.commit().map(|commit| commit.id.to_string());
        Origin::new(commit, Some(self.context().shown(self.text())))
            .with_seed(self.context().seed)
            .with_others(self.context().pins.commits())
    }

    async fn provenance(
        &self,
        operation: Operation,
        parent: Option<CommitId>,
    ) -> Result<Provenance> {
        let own = self.parts.reads_own.then_some(&self.context().dataset);
        self.context().provenance((operation, self.text()), own, parent).await
    }

    fn staged_in(&self, target: &Store) -> Option<BoxStream<'static, Result<Vec<u8>>>> {
        let (Dispatch { runner, recipe }, plan) = self.parts.sent.as_ref()?;
        Some(runner.write(recipe, plan.clone(), self, target))
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.schema().columns().iter().map(|column| column.name()).collect();
        write!(f, "View({} rows of {names:?})", self.len())
    }
}
