//! TQL's functions for DataFusion's own SQL, on the Arrow types that [`register`](crate::register) gives.

use std::hash::{Hash, Hasher};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{DataType, Field, FieldRef, Schema},
};
use cenote_format::{Content, DType, Result};
use datafusion::{
    common::{
        Column, DFSchema, ScalarValue, internal_err,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{
        ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
        Signature, Volatility,
    },
    prelude::SessionContext,
};

use super::{Function, RANDOM};
use crate::{
    engine,
    error::{DfResult, Plainly, carried},
    types::{self, Typed, open},
};

/// These need a seed, class names or a JSON type, which DataFusion's tables lack.
const LEFT_OUT: [&str; 3] = [RANDOM, "class_name", "keys"];

/// Adds TQL's tensor functions to your own DataFusion context.
///
/// They take and give the types of [`register`](crate::register), and any list of numbers is a
/// vector. Where SQL has the name already, as it has `abs`, `mean`, `contains`, `any` and `all`,
/// that keeps its meaning, and the function is `tensor_abs` and so on.
///
/// ```
/// use cenote_tql::datafusion::prelude::SessionContext;
///
/// # cenote_store::block_on(async {
/// let context = SessionContext::new();
/// cenote_tql::register_functions(&context);
/// assert_eq!(context.sql("SELECT 1 WHERE l2_norm([3, 4]) = 5").await?.count().await?, 1);
/// # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(()) }).unwrap();
/// ```
pub fn register_functions(context: &SessionContext) {
    let sql = engine::plain();
    for function in super::all().filter(|function| function.is_named()) {
        let is_taken = sql.scalar_functions().contains_key(function.0)
            || sql.aggregate_functions().contains_key(function.0)
            || matches!(function.0, "any" | "all");
        let name = format!("{}{}", if is_taken { "tensor_" } else { "" }, function.0);
        if !LEFT_OUT.contains(&function.0) {
            let signature = Signature::user_defined(Volatility::Immutable);
            context.register_udf(ScalarUDF::new_from_impl(Foreign { name, function, signature }));
        }
    }
}

#[derive(Debug)]
struct Foreign {
    name: String,
    function: &'static Function,
    signature: Signature,
}

/// An argument as the column of this number, or as the text that is written for it.
///
/// Other constants count as unknown. DataFusion folds them between one question about the result's
/// type and the next, and the answer must not change.
fn argument(at: usize, field: &Field, constant: Option<&ScalarValue>) -> Typed {
    if let Some(text) = constant.and_then(|constant| constant.try_as_str()?) {
        return Typed::literal(text);
    }
    let (expr, column) =
        (Expr::Column(Column::from_name(at.to_string())), open::column_of(field.data_type()));
    match column.dtype() {
        _ if field.data_type().is_null() => Typed::literal(ScalarValue::Null),
        // It holds whichever dtype a row has.
        None if column.kind().content() == Content::Media => {
            Typed::new(expr, column.with_dtype(DType::F64))
        }
        _ => Typed::new(expr, column),
    }
}

impl Foreign {
    fn bind(&self, args: Vec<Typed>) -> Result<Typed> {
        super::check_arity(&self.name, &self.function.1, args.len())?;
        self.function.bind(args)
    }

    fn invoke(&self, call: &ScalarFunctionArgs) -> Result<ArrayRef> {
        let (mut args, mut constants) = (Vec::new(), Vec::new());
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (at, (given, field)) in call.args.iter().zip(&call.arg_fields).enumerate() {
            let constant =
                if let ColumnarValue::Scalar(value) = given { Some(value) } else { None };
            let arg = argument(at, field, constant);
            if arg.expr.as_literal().is_none() {
                let rows = if constant.is_some() { 1 } else { call.number_rows };
                let array = open::for_plan(&given.to_array(rows).plainly()?, &arg.column)?;
                if constant.is_some() {
                    let value = ScalarValue::try_from_array(&array, 0).plainly()?;
                    constants.push((arg.expr.clone(), Expr::Literal(value, None)));
                } else {
                    fields.push(Field::new(at.to_string(), arg.data_type.clone(), true));
                    arrays.push(array);
                }
            }
            args.push(arg);
        }
        let bound = self.bind(args)?;
        let expr = bound.expr.transform_up(|expr| {
            let constant = constants.iter().find(|(column, _)| *column == expr);
            Ok(constant.map_or(Transformed::no(expr), |(_, value)| Transformed::yes(value.clone())))
        });
        let options = RecordBatchOptions::new().with_row_count(Some(call.number_rows));
        let batch = RecordBatch::try_new_with_options(Schema::new(fields).into(), arrays, &options);
        let batch = batch.plainly()?;
        let evaluate = || {
            let schema = DFSchema::try_from(batch.schema())?;
            let expr = engine::plain().create_physical_expr(expr?.data, &schema)?;
            expr.evaluate(&batch)?.into_array(call.number_rows)
        };
        match evaluate().plainly()? {
            result if result.data_type() == call.return_type() => Ok(result),
            result => {
                let cells = types::to_cells(&result, &bound.column)?;
                cenote_arrow::to_array(&cells, &bound.column, call.return_type())
            }
        }
    }
}

impl PartialEq for Foreign {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Foreign {}

impl Hash for Foreign {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Foreign {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, types: &[DataType]) -> DfResult<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> DfResult<DataType> {
        internal_err!("the type of {} depends on its arguments' fields", self.name)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> DfResult<FieldRef> {
        let args = call.arg_fields.iter().zip(call.scalar_arguments).enumerate();
        let args = args.map(|(at, (field, constant))| argument(at, field, *constant)).collect();
        let column = types::shown(&self.bind(args).map_err(carried)?.column);
        Ok(Field::new(&self.name, open::data_type(&column), true).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DfResult<ColumnarValue> {
        self.invoke(&call).map(ColumnarValue::Array).map_err(carried)
    }
}
