//! Drops the segments whose bounds rule out a filter.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use arrow::{
    array::{ArrayRef, BooleanArray, UInt64Array},
    datatypes::DataType,
};
use cenote_dataset::{Bounds, Segment};
use cenote_format::{Content, Value};
use datafusion::{
    common::{Column, ScalarValue, pruning::PruningStatistics, tree_node::TreeNode},
    physical_expr::{
        PhysicalExpr,
        expressions::{CastExpr, TryCastExpr},
    },
    physical_optimizer::pruning::PruningPredicateBuilder,
};

use super::{Table, exec::Predicate};
use crate::{error::DfResult, functions, syntax::ID, types};

pub(super) fn keep(
    table: &Table,
    mut segments: Vec<Segment>,
    predicates: &[Predicate],
) -> DfResult<Vec<Segment>> {
    for predicate in predicates {
        if predicate.expr.exists(|part| Ok(escapes_bounds(part)))? {
            continue;
        }
        let builder = PruningPredicateBuilder::new().with_file_schema(predicate.schema.clone());
        // A segment with a NaN has no bounds, and the others' are made canonical.
        let filter = functions::for_canonical_input(predicate.expr.clone())?;
        if let Some(pruning) =
            builder.with_max_in_list_size(1000).build(filter).filter(|_| !segments.is_empty())
        {
            // A cast can fail on a bound, though an earlier filter keeps it from that row.
            let may_match = pruning.prune(&Statistics {
                table,
                segments: &segments,
                known: RefCell::default(),
            });
            let mut may_match = may_match.unwrap_or_default().into_iter();
            segments.retain(|_| may_match.next().unwrap_or(true));
        }
    }
    Ok(segments)
}

/// DataFusion takes the cast of a column's bounds for the bounds of its cast. But 0 lies between
/// two numbers that are true, and `TRY_CAST` makes NULLs where there were none.
fn escapes_bounds(expr: &Arc<dyn PhysicalExpr>) -> bool {
    expr.downcast_ref::<TryCastExpr>().is_some()
        || expr
            .downcast_ref::<CastExpr>()
            .is_some_and(|cast| *cast.cast_type() == DataType::Boolean)
}

struct Statistics<'a> {
    table: &'a Table,
    segments: &'a [Segment],
    known: RefCell<HashMap<String, Rc<[Bounds]>>>,
}

impl Statistics<'_> {
    /// A column's bounds in each segment. DataFusion asks for each of their parts in turn.
    fn bounds(&self, name: &str) -> Option<Rc<[Bounds]>> {
        let mut known = self.known.borrow_mut();
        if !known.contains_key(name) {
            let all = self.segments.iter().map(|segment| segment.bounds(name).ok());
            known.insert(name.to_owned(), all.collect::<Option<_>>()?);
        }
        known.get(name).cloned()
    }

    fn extremes(
        &self,
        name: &str,
        of_ids: fn(&Segment) -> u64,
        pick: fn(&Bounds) -> Option<Value>,
    ) -> Option<ArrayRef> {
        let is_ordered = |column: &cenote_format::Column| {
            types::is_light(column) && column.kind().content() != Content::Bytes
        };
        self.table.snapshot.schema().get(name).is_none_or(is_ordered).then_some(())?;
        let values: Vec<Value> = match name {
            ID => self.segments.iter().map(|segment| Value::from(of_ids(segment) as i64)).collect(),
            _ => self.bounds(name)?.iter().map(|bounds| pick(bounds).into()).collect(),
        };
        let data_type = self.table.schema.field_with_name(name).ok()?.data_type();
        functions::canonical_array(&types::to_array(&values, data_type).ok()?).ok()
    }
}

impl PruningStatistics for Statistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.extremes(
            &column.name,
            |segment| segment.id_bounds().start,
            |bounds| bounds.min.clone(),
        )
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.extremes(
            &column.name,
            |segment| segment.id_bounds().end.saturating_sub(1),
            |bounds| bounds.max.clone(),
        )
    }

    fn num_containers(&self) -> usize {
        self.segments.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let counts: UInt64Array = match &column.name[..] {
            ID => vec![0; self.segments.len()].into(),
            name => {
                self.bounds(name)?.iter().map(|bounds| (!bounds.may_be_null).then_some(0)).collect()
            }
        };
        Some(Arc::new(counts))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(self.segments.iter().map(Segment::len))))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
