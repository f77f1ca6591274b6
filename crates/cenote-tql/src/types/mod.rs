//! How Cenote's types travel through a plan.
//!
//! A number, label, timestamp, text or byte string is *light*, and has its usual Arrow type. Every
//! other value has the one Arrow type of [`packed`]. What Arrow cannot say (a kind, a shape, classes)
//! is in the [`Column`] of a [`Typed`] expression, so no operator of DataFusion can lose it.

mod convert;
pub(crate) mod notes;
pub(crate) mod open;
pub(crate) mod packed;
pub(crate) mod size;
pub(crate) mod style;
mod typed;

use arrow::datatypes::{DataType, TimeUnit};
use cenote_format::{Column, Content, DType, Kind};

pub(crate) use convert::{check_text_size, rows_of, stacked, to_array, to_cells, to_values};
pub(crate) use typed::{Origin, Typed};

/// The length of each axis where it is fixed; `None` where even the rank varies.
pub(crate) type Axes = Option<Vec<Option<usize>>>;

pub(crate) fn is_light(column: &Column) -> bool {
    column.is_scalar()
        || (column.nesting() == 0
            && matches!(column.kind().content(), Content::Text | Content::Bytes))
}

/// The Arrow type of a column's values in a plan.
pub(crate) fn data_type(column: &Column) -> DataType {
    match (column.kind().content(), column.dtype()) {
        _ if !is_light(column) => packed::data_type(),
        (Content::Bytes, _) => DataType::LargeBinary,
        _ if column.kind() == Kind::Timestamp => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
        }
        (Content::Array, Some(dtype)) => number_type(dtype),
        _ => DataType::Utf8,
    }
}

/// DataFusion does not compute on 16-bit floats, and `float32` holds both sorts exactly.
pub(crate) fn number_type(dtype: DType) -> DataType {
    match dtype {
        DType::F16 => DataType::Float32,
        _ => cenote_arrow::number_type(dtype),
    }
}

/// The nearest of Cenote's types to one that SQL computed. Dates, intervals and structs are text.
pub(crate) fn column_of(data_type: &DataType) -> Column {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            column_of(item.data_type()).into_sequence()
        }
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Column::new("", Kind::Bytes),
        Timestamp(..) => Column::new("", Kind::Timestamp),
        Decimal32(_, 0) | Decimal64(_, 0) | Decimal128(_, 0) | Decimal256(_, 0) => {
            scalar(DType::I64)
        }
        Dictionary(_, values) => column_of(values),
        _ => match DType::ALL.iter().rev().find(|dtype| number_type(**dtype) == *data_type) {
            Some(dtype) => scalar(*dtype),
            None if data_type.is_numeric() => scalar(DType::F64),
            None => Column::text(""),
        },
    }
}

pub(crate) fn scalar(dtype: DType) -> Column {
    Column::scalar("", dtype)
}

pub(crate) fn tensor(dtype: DType, axes: Axes) -> Column {
    let column = Column::tensor("", dtype);
    axes.map_or_else(|| column.clone(), |axes| column.clone().with_shape(axes))
}

/// A column of `like`'s kind and classes with these axes, or of plain tensors if the kind forbids them.
pub(crate) fn reshaped(like: &Column, axes: Axes) -> Column {
    let dtype = like.dtype().unwrap_or(DType::F64);
    let same_kind = axes.clone().filter(|_| like.kind() != Kind::Polygons).map(|axes| {
        Column::new("_", like.kind())
            .with_dtype(dtype)
            .with_shape(axes)
            .with_classes(like.classes().clone())
    });
    let is_valid = |column: &Column| cenote_format::Schema::new([column.clone()]).is_ok();
    style::noted(same_kind.filter(is_valid).unwrap_or_else(|| tensor(dtype, axes)), style::of(like))
}

/// The type of one item of a sequence.
pub(crate) fn item_of(sequence: &Column) -> Column {
    let own_nesting = usize::from(sequence.kind() == Kind::Polygons);
    if sequence.nesting() <= own_nesting {
        return reshaped(sequence, axes(sequence));
    }
    let item = retyped(sequence, sequence.dtype(), sequence.nesting() - 1);
    match notes::fields(sequence) {
        Some(fields) => notes::with_fields(item, &fields),
        None => item,
    }
}

/// The type that a user sees. Inside a plan media have one dtype, though their rows may not.
pub(crate) fn shown(column: &Column) -> Column {
    match column.kind().content() {
        Content::Media => retyped(column, None, column.nesting()),
        _ => retyped(column, column.dtype(), column.nesting()),
    }
}

fn retyped(like: &Column, dtype: Option<DType>, nesting: usize) -> Column {
    let mut column = Column::new("", like.kind()).with_classes(like.classes().clone());
    if let Some(dtype) = dtype {
        column = column.with_dtype(dtype);
    }
    if let Some(axes) = axes(like) {
        column = column.with_shape(axes);
    }
    let column = style::noted(column, style::of(like));
    (column.nesting()..nesting).fold(column, |column, _| column.into_sequence())
}

pub(crate) fn axes(column: &Column) -> Axes {
    column.shape().map(<[_]>::to_vec)
}

/// The axes of a value as one array: a sequence counts as its items stacked.
pub(crate) fn stacked_axes(column: &Column) -> Axes {
    Some(std::iter::repeat_n(None, column.nesting()).chain(axes(column)?).collect())
}

/// A dtype that holds the values of both.
pub(crate) fn promoted(a: DType, b: DType) -> DType {
    let is_narrow = |dtype: DType| dtype.size() <= 2 || dtype == DType::F32;
    match (a, b) {
        _ if a == b => a,
        (DType::Bool, other) | (other, DType::Bool) => other,
        _ if a.is_integer() && b.is_integer() => DType::I64,
        _ if is_narrow(a) && is_narrow(b) => DType::F32,
        _ => DType::F64,
    }
}
