//! Resolves a query's names with DataFusion's SQL planner.
//!
//! The planner sees tensors, labels, JSON and the results of TQL's functions as untyped NULLs, which
//! pass all its checks. [`lower`](crate::lower) gives them their types.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use cenote_format::{Error, ErrorKind, Result};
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
    functions, lower,
    syntax::{
        answer_probe, is_probe, is_quoted, last_use, located, match_name, respell, scopes,
        table_number,
    },
    tables::Table,
};

/// Each name that only its scope can match to another case costs a new attempt, and so does each `*`
/// under `GROUP BY`.
const MAX_ATTEMPTS: usize = 64;

pub(crate) fn resolve(
    mut query: Query,
    tables: &[Table],
    state: &SessionState,
) -> Result<LogicalPlan> {
    let mut planners = state.expr_planners().to_vec();
    planners.insert(0, Arc::new(scopes::NearestScope));
    planners.push(Arc::new(functions::UntypedOperands));
    let catalog = Catalog { tables, state, planners };
    let mut attempts = 0;
    loop {
        let mut marked = Box::new(query.clone());
        scopes::mark_bare_names(&mut marked);
        let statement = Statement::Query(marked);
        let errors = match SqlToRel::new(&catalog).sql_statement_to_plan(statement) {
            Ok(plan) => return Ok(plan),
            Err(errors) => errors,
        };
        let error = errors.iter().next().unwrap_or(&errors);
        let missing = match error.find_root() {
            DataFusionError::SchemaError(cause, _) => match cause.as_ref() {
                SchemaError::FieldNotFound { field, valid_fields } => Some((field, valid_fields)),
                _ => None,
            },
            _ => None,
        };
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        let at = match (span.or_else(|| missing?.0.spans().first()), missing) {
            (Some(span), _) => Location::new(span.start.line, span.start.column),
            (None, Some((field, _))) => last_use(&query, &field.name),
            (None, None) => Location::empty(),
        };
        attempts += 1;
        if let Some((field, valid_fields)) = missing {
            let known = valid_fields.iter().map(|column| column.name());
            let is_mended = if is_probe(&field.name) {
                answer_probe(&mut query, &field.name, valid_fields);
                true
            } else {
                match_name(&field.name, known).is_some_and(|name| respell(&mut query, at, name))
            };
            match is_mended {
                true if attempts <= MAX_ATTEMPTS => continue,
                true => return Err(located(too_many_attempts(), at)),
                false => {}
            }
        }
        let error = located(translate(error), at);
        return Err(match error.kind() == ErrorKind::NotFound && is_quoted(&query, at) {
            true => error.and_text(" (text goes in single quotes)"),
            false => error,
        });
    }
}

fn too_many_attempts() -> Error {
    Error::invalid(format!(
        "more than {MAX_ATTEMPTS} names are in another case than their columns, or are a * under \
         GROUP BY, which is the limit; write the columns' own names"
    ))
}

struct Catalog<'a> {
    tables: &'a [Table],
    state: &'a SessionState,
    planners: Vec<Arc<dyn ExprPlanner>>,
}

impl ContextProvider for Catalog<'_> {
    fn get_table_source(&self, name: TableReference) -> DfResult<Arc<dyn TableSource>> {
        match table_number(name.table()).and_then(|number| self.tables.get(number)) {
            Some(table) => Ok(Arc::new(LogicalTableSource::new(table.names()))),
            None => plan_err!("table {name} is used before WITH defines it"),
        }
    }

    fn create_cte_work_table(&self, _: &str, schema: SchemaRef) -> DfResult<Arc<dyn TableSource>> {
        Ok(Arc::new(LogicalTableSource::new(schema)))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        lower::stand_in(name)
            .or_else(|| functions::unbound(name))
            .or_else(|| self.state.scalar_functions().get(name).cloned())
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        let ours = lower::aggregate_stand_in(name);
        ours.as_ref()
            .or_else(|| self.state.aggregate_functions().get(name))
            .map(functions::unbound_aggregate)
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
