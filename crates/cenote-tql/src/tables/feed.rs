//! Rows that no snapshot holds, as a table of DataFusion that numbers them.

use std::{fmt, sync::Arc};

use arrow::{
    array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions},
    compute::SortOptions,
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use async_trait::async_trait;
use cenote_format::{Column, Result};
use datafusion::{
    catalog::{Session, TableProvider},
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{Expr, TableType},
    physical_expr::{LexOrdering, PhysicalSortExpr, expressions},
    physical_plan::{
        ExecutionPlan,
        stream::RecordBatchStreamAdapter,
        streaming::{PartitionStream, StreamingTableExec},
    },
};
use futures::{StreamExt, stream::BoxStream};

use crate::{
    error::{DfResult, carried},
    types,
};

/// Batches, each as its number of rows and an array for every column that was asked for.
pub(super) type Batches = BoxStream<'static, Result<(usize, Vec<ArrayRef>)>>;

/// Starts to read the columns with these ascending indexes.
type Read = Arc<dyn Fn(Vec<usize>) -> Batches + Send + Sync>;

/// After its own columns, its table has one with each row's position.
pub(crate) struct Feed {
    columns: Vec<(Column, DataType)>,
    read: Read,
}

impl Feed {
    pub(super) fn new(
        columns: Vec<(Column, DataType)>,
        read: impl Fn(Vec<usize>) -> Batches + Send + Sync + 'static,
    ) -> Self {
        Self { columns, read: Arc::new(read) }
    }

    /// A feed whose columns have the Arrow types that a plan gives them.
    pub(super) fn of_columns(
        columns: impl IntoIterator<Item = Column>,
        read: impl Fn(Vec<usize>) -> Batches + Send + Sync + 'static,
    ) -> Self {
        let typed = |column| {
            let data_type = types::data_type(&column);
            (column, data_type)
        };
        Self::new(columns.into_iter().map(typed).collect(), read)
    }

    pub(crate) fn columns(&self) -> &[(Column, DataType)] {
        &self.columns
    }
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a feed of {} columns", self.columns.len())
    }
}

#[async_trait]
impl TableProvider for Feed {
    fn schema(&self) -> SchemaRef {
        let own =
            self.columns.iter().map(|(column, own)| Field::new(column.name(), own.clone(), true));
        let position = Field::new("row#", DataType::Int64, false);
        Arc::new(Schema::new(own.chain([position]).collect::<Vec<_>>()))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let width = self.columns.len();
        let projection = projection.cloned().unwrap_or_else(|| (0..=width).collect());
        let schema = Arc::new(self.schema().project(&projection)?);
        let order = projection.iter().position(|&at| at == width).and_then(|at| {
            let position = Arc::new(expressions::Column::new(schema.field(at).name(), at));
            let options = SortOptions { descending: false, nulls_first: false };
            LexOrdering::new([PhysicalSortExpr::new(position, options)])
        });
        let scan = Scan { read: self.read.clone(), width, projection, schema: schema.clone() };
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![Arc::new(scan)],
            None,
            order,
            false,
            limit,
        )?))
    }
}

struct Scan {
    read: Read,
    width: usize,
    projection: Vec<usize>,
    schema: SchemaRef,
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "columns {:?} of a feed", self.projection)
    }
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let wanted: Vec<usize> =
            (0..self.width).filter(|at| self.projection.contains(at)).collect();
        let places: Vec<_> =
            self.projection.iter().map(|at| wanted.binary_search(at).ok()).collect();
        let (schema, mut end) = (self.schema.clone(), 0);
        let batches = (self.read)(wanted).map(move |batch| {
            let (rows, arrays) = batch.map_err(carried)?;
            end += rows as i64;
            let array = |place: &Option<usize>| match place {
                Some(at) => arrays[*at].clone(),
                None => Arc::new(Int64Array::from_iter_values(end - rows as i64..end)),
            };
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            let arrays = places.iter().map(array).collect();
            Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}
