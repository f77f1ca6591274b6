//! Resolves a query's names with DataFusion's SQL planner.
//!
//! The planner sees tensors, labels, JSON and the results of TQL's functions as untyped NULLs, which
//! pass all its checks. [`lower`](crate::lower) gives them their types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use cenote_format::{Error, ErrorKind, Kind, Result};
use datafusion::{
    common::{SchemaError, TableReference, config::ConfigOptions, plan_err},
    error::DataFusionError,
    execution::SessionState,
    logical_expr::{
        AggregateUDF, HigherOrderUDF, LogicalPlan, LogicalTableSource, ScalarUDF, TableSource,
        WindowUDF,
        planner::{ContextProvider, ExprPlanner},
    },
    sql::planner::SqlToRel,
};
use sqlparser::{
    ast::{Query, Statement},
    tokenizer::Location,
};

use crate::{
    error::{DfResult, translate},
    functions,
    sources::Sources,
    syntax::{ID, Prepared, is_quoted, located, match_name, respell},
    types,
};

/// Each name that only its scope can match to another case costs a new attempt.
const MAX_ATTEMPTS: usize = 64;

pub(crate) fn resolve(
    mut query: Query,
    sources: &Sources,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let catalog = Catalog { sources, state };
    let mut attempts = 0;
    loop {
        let statement = Statement::Query(Box::new(query.clone()));
        let errors = match SqlToRel::new(&catalog).sql_statement_to_plan(statement) {
            Ok(plan) => return Ok(plan),
            Err(errors) => errors,
        };
        let error = errors.iter().next().unwrap_or(&errors);
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        let at = span
            .map_or(Location::empty(), |span| Location::new(span.start.line, span.start.column));
        attempts += 1;
        if let DataFusionError::SchemaError(cause, _) = error.find_root()
            && let SchemaError::FieldNotFound { field, valid_fields } = cause.as_ref()
            && let Some(name) =
                match_name(&field.name, valid_fields.iter().map(|column| column.name()))
            && attempts < MAX_ATTEMPTS
            && respell(&mut query, at, name)
        {
            continue;
        }
        let error = located(translate(error), at);
        return Err(match error.kind() == ErrorKind::NotFound && is_quoted(&query, at) {
            true => Error::not_found(format!("{error} (text goes in single quotes)")),
            false => error,
        });
    }
}

struct Catalog<'a> {
    sources: &'a Sources,
    state: &'a SessionState,
}

impl ContextProvider for Catalog<'_> {
    fn get_table_source(&self, name: TableReference) -> DfResult<Arc<dyn TableSource>> {
        let number = Prepared::snapshot_number(name.table());
        let Some(snapshot) = number.and_then(|number| self.sources.snapshots().get(number)) else {
            return plan_err!("table {name} is used before WITH defines it");
        };
        let fields = snapshot.schema().columns().iter().map(|column| {
            let is_plain =
                types::is_light(column) && !matches!(column.kind(), Kind::Label | Kind::Json);
            Field::new(
                column.name(),
                if is_plain { types::data_type(column) } else { DataType::Null },
                true,
            )
        });
        let fields: Vec<_> = fields.chain([Field::new(ID, DataType::Int64, false)]).collect();
        Ok(Arc::new(LogicalTableSource::new(Arc::new(Schema::new(fields)))))
    }

    fn create_cte_work_table(&self, _: &str, schema: SchemaRef) -> DfResult<Arc<dyn TableSource>> {
        Ok(Arc::new(LogicalTableSource::new(schema)))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.state.expr_planners()
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        functions::unbound(name).or_else(|| self.state.scalar_functions().get(name).cloned())
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).map(functions::unbound_aggregate)
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}
