//! The tables after `FROM` as relations.

use std::sync::Arc;

use arrow::datatypes::DataType;
use cenote_format::{Error, Result};
use datafusion::{
    catalog::TableProvider,
    common::{Column, TableReference},
    datasource::provider_as_source,
    logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan, cast, lit},
};

use super::{Lowering, Relation, relation::Key, special::mapping};
use crate::{
    error::Plainly,
    functions, scan,
    sources::Slot,
    syntax::{DATASET, ID, shown_name, table_number},
    tables::{Feed, Resolved, Table},
    types::{self, Origin, Typed},
};

fn plan_of(table: TableReference, provider: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    LogicalPlanBuilder::scan(table, provider_as_source(provider), None)
        .and_then(LogicalPlanBuilder::build)
        .plainly()
}

impl Lowering {
    pub(super) fn scan(&mut self, scan: &TableScan) -> Result<Relation> {
        let (name, query) = (scan.table_name.table(), self.query.clone());
        match table_number(name).and_then(|number| query.tables.get(number)) {
            Some(Table::Snapshot(number, _)) => self.snapshot(*number),
            Some(Table::Feed(feed)) => self.feed(feed),
            Some(Table::View(name, view)) => {
                let (rows, id) =
                    self.view(view).map_err(|error| error.within(format!("view {name:?}")))?;
                Ok(Relation { id: Some(id), ..rows })
            }
            Some(Table::Earlier(query)) => Ok(self.view(query)?.0),
            None => {
                let rows = self.recursions.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(name));
                rows.map(|(_, rows)| rows.clone())
                    .ok_or_else(|| Error::not_found(format!("no table {name:?}")))
            }
        }
    }

    fn snapshot(&mut self, number: usize) -> Result<Relation> {
        self.findings.scans += usize::from(number == 0);
        let table = TableReference::bare(self.fresh(DATASET));
        let field = |name: &str| Expr::Column(Column::new(Some(table.clone()), name));
        let snapshot = self.sources.snapshots()[number].clone();
        let stored = |at: usize| {
            let origin = Origin { slot: Slot { snapshot: number, column: at }, id: field(ID) };
            match self.sources.planned_column(origin.slot) {
                column if types::is_light(&column) => {
                    Typed { origin: Some(origin), ..Typed::new(field(column.name()), column) }
                }
                column => functions::stored(origin, column),
            }
        };
        let id = Typed::plain(field(ID), DataType::Int64);
        let columns =
            (0..snapshot.schema().columns().len()).map(stored).chain([id.clone()]).collect();
        let position =
            self.sources.positions(number).cloned().map(|positions| match positions.are_ids() {
                true => field(ID),
                false => {
                    mapping("position", number, field(ID), move |id| positions.position_of(id))
                }
            });
        let plan = plan_of(table.clone(), Arc::new(scan::Table::light(snapshot)))?;
        Ok(Relation {
            id: Some(field(ID)),
            position,
            order: vec![Key::ascending(id)],
            ..Relation::new(plan, columns)
        })
    }

    fn feed(&mut self, feed: &Arc<Feed>) -> Result<Relation> {
        let plan = plan_of(TableReference::bare(self.fresh("table")), feed.clone())?;
        let mut fields = plan.schema().columns().into_iter().map(Expr::Column);
        let typed = |((column, data_type), expr): (&(cenote_format::Column, DataType), Expr)| {
            Typed { expr, data_type: data_type.clone(), column: column.clone(), origin: None }
        };
        let columns = feed.columns().iter().zip(&mut fields).map(typed).collect();
        let position = fields.next();
        let order = position
            .iter()
            .map(|place| Key::ascending(Typed::plain(place.clone(), DataType::Int64)))
            .collect();
        Ok(Relation { position, order, ..Relation::new(plan, columns) })
    }

    /// A saved view has the rows that its query has alone, and `_id` as the view gives it. That is
    /// also returned, since the relation has no ids where they are only positions.
    fn view(&mut self, view: &Arc<Resolved>) -> Result<(Relation, Expr)> {
        let around =
            (std::mem::replace(&mut self.query, view.clone()), std::mem::take(&mut self.sites));
        let rows = self.relation(&view.plan);
        (self.query, self.sites) = around;
        let mut rows = rows?;
        let selected =
            view.plan.schema().fields().iter().position(|field| shown_name(field.name()) == ID);
        if let Some(at) = selected {
            rows.id = Some(rows.columns.remove(at).expr);
        }
        let id = match rows.id.clone() {
            Some(id) => id,
            None => cast(self.number_rows(&mut rows, Vec::new())?, DataType::Int64) - lit(1i64),
        };
        rows.columns.push(Typed::plain(id.clone(), DataType::Int64));
        Ok((rows, id))
    }
}
