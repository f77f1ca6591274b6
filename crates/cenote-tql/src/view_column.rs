//! How one column of a view is made from what the view holds.

use cenote_dataset::engine::Derivation;
use cenote_format::Result;
use datafusion::{common::DFSchema, logical_expr::Expr};

use crate::{
    error::Plainly,
    fetch::Program,
    functions::framing,
    lower::reads,
    plan::{Output, Planned},
    types::Typed,
};

pub(crate) struct ViewColumn {
    /// Columns that the view holds: the one that has the output, or those that the program takes.
    pub(crate) inputs: Vec<usize>,
    pub(crate) program: Option<Program>,
    pub(crate) output: Output,
    pub(crate) derivation: Derivation,
}

impl ViewColumn {
    /// Of a column that reads cells, the view holds what its expression takes.
    pub(crate) fn new(
        planned: &Planned,
        value: &Typed,
        copies_before: u64,
        hold: &mut impl FnMut(Expr) -> usize,
    ) -> Result<Self> {
        let derivation = Derivation { copies_before, framing: framing(&value.expr) };
        let (output, expr) = Output::of(value, true);
        if !reads(&expr) {
            return Ok(Self { inputs: vec![hold(expr)], program: None, output, derivation });
        }
        let all = planned.relation.plan.schema();
        let mut used: Vec<usize> = expr
            .column_refs()
            .into_iter()
            .map(|column| all.index_of_column(column))
            .collect::<Result<_, _>>()
            .plainly()?;
        used.sort_unstable();
        let fields = used
            .iter()
            .map(|&at| all.qualified_field(at))
            .map(|(table, field)| (table.cloned(), field.clone()));
        let schema = DFSchema::new_with_metadata(fields.collect(), Default::default()).plainly()?;
        let inputs = schema.columns().into_iter().map(Expr::Column).map(hold).collect();
        let program =
            Program::compile(&[expr], &schema, planned.sources.clone(), planned.state.as_ref())
                .plainly()?;
        Ok(Self { inputs, program: Some(program), output, derivation })
    }
}
