//! One column of a table in Arrow.

use arrow::{
    array::{Array, ArrayRef, AsArray, Int32Array, Int64Array},
    compute::{kernels::cmp::eq, nullif, take},
    datatypes::DataType,
};
use cenote_format::{Cells, Classes, Column, Context, Error, Kind, Number, Result, Tensor, Value};
use cenote_media::{file, npy};

use super::{
    leaf::{Leaf, Sort, cast},
    values::{ColumnCells, Values},
};
use crate::{misfit, to_cells};

/// How a column's values are made of its leaf's.
#[derive(Clone, Debug)]
pub(super) enum Finish {
    None,
    /// Class numbers, where -1 is none.
    Classes,
    /// Elements in a row, with the shape that they have.
    Reshape {
        shape: Vec<usize>,
        order: Option<Vec<usize>>,
    },
    /// Elements in a row, with their shape in another leaf.
    Shaped {
        shape: Leaf,
        order: Option<Vec<usize>>,
    },
    /// A file's bytes, with its path in another leaf.
    File {
        path: Leaf,
    },
}

/// A column that a [`Mapping`](super::Mapping) has found, and the way to its cells.
///
/// Each method that takes an array takes that of the top-level [`field`](Self::field).
#[derive(Clone, Debug)]
pub struct MappedColumn {
    /// Without the sequences of `leaf`, and for plain numbers without their axes, unless it is
    /// described.
    pub(super) column: Column,
    pub(super) is_described: bool,
    pub(super) field: usize,
    pub(super) leaf_index: usize,
    pub(super) leaf: Leaf,
    pub(super) finish: Finish,
}

impl MappedColumn {
    /// Its name, with `/` before that of each member of a struct.
    pub fn name(&self) -> &str {
        self.column.name()
    }

    /// The column that holds its cells.
    pub fn column(&self) -> Column {
        if self.is_described {
            return self.column.clone();
        }
        let mut column = self.column.clone();
        if self.may_be_tensors() {
            column = column.with_shape(self.leaf.lists().into_iter().skip(self.leaf.nesting));
        }
        (0..self.leaf.nesting).fold(column, |column, _| column.into_sequence())
    }

    /// The place of its top-level field in the schema.
    pub fn field(&self) -> usize {
        self.field
    }

    /// Its place among all leaves of the schema, as Parquet counts its columns.
    pub fn leaf_index(&self) -> usize {
        self.leaf_index
    }

    /// Whether Cenote wrote the table, and said what the column is.
    pub fn is_described(&self) -> bool {
        self.is_described
    }

    /// Whether it holds files that may have paths.
    pub fn has_paths(&self) -> bool {
        matches!(self.finish, Finish::File { .. })
    }

    /// How many of its lists are sequences. The others are a tensor's axes.
    pub fn nesting(&self) -> usize {
        self.leaf.nesting
    }

    /// Whether it has lists of numbers, which are a tensor's axes unless they are ragged or hold a
    /// null. Only the values can tell.
    pub fn may_be_tensors(&self) -> bool {
        matches!(self.finish, Finish::None | Finish::Classes)
            && matches!(self.leaf.sort, Sort::Numbers(_))
            && !self.is_described
            && self.leaf.lists().len() > self.leaf.nesting
    }

    /// Whether its type lets the lists in one cell differ in length.
    pub fn may_be_ragged(&self) -> bool {
        self.leaf.lists().iter().skip(1).any(Option::is_none)
    }

    /// Takes at least so many levels of its lists of numbers as sequences.
    pub fn nest(&mut self, levels: usize) {
        if self.may_be_tensors() {
            self.leaf.nesting = levels.clamp(self.leaf.nesting, self.leaf.lists().len());
        }
    }

    /// Takes as many levels of its lists as sequences as these values need.
    pub fn nest_to_fit(&mut self, array: &ArrayRef) -> Result<()> {
        if self.may_be_tensors() {
            self.nest(Values::new(&self.leaf, array).in_column(self.name())?.least_nesting());
        }
        Ok(())
    }

    /// Makes it a column of labels if it is a dictionary of text, with the classes in that one.
    pub fn take_classes_from(&mut self, array: &ArrayRef) -> Result<()> {
        if let Some(names) = dictionary(array)?.filter(|_| self.column.kind() == Kind::Text) {
            let mut classes = Classes::default();
            names.as_string::<i64>().iter().flatten().for_each(|name| _ = classes.add(name));
            self.column = Column::new(self.name(), Kind::Label).with_classes(classes);
        }
        Ok(())
    }

    /// Whether it holds bytes of which nothing says what they are.
    pub fn has_unknown_bytes(&self) -> bool {
        self.column.kind() == Kind::Bytes && !self.is_described
    }

    /// Says what such bytes are.
    pub fn set_kind(&mut self, kind: Kind) {
        self.column = Column::new(self.name(), kind);
    }

    /// About how many bytes the cells of an array take.
    pub fn size(&self, array: &ArrayRef) -> Result<u64> {
        self.leaf.size(array).in_column(self.name())
    }

    /// Whether an array has a file with a path and no bytes.
    pub fn names_files(&self, array: &ArrayRef) -> Result<bool> {
        let Finish::File { path } = &self.finish else { return Ok(false) };
        let (files, paths) = (Values::new(&self.leaf, array)?, Values::new(path, array)?);
        Ok(files.nulls().zip(paths.nulls()).any(|(no_file, no_path)| no_file && !no_path))
    }

    /// The cells of an array. Numbers, tensors, text and bytes share its memory where they can.
    ///
    /// A label is the number of one of the column's classes, or a name.
    pub fn read(&self, array: &ArrayRef) -> Result<ColumnCells> {
        let mut read = self.read_unnamed(array).in_column(self.name())?;
        read.failures.sort_by_key(|(row, _)| *row);
        let named = |(row, error): (usize, Error)| (row, error.in_column(self.name()));
        Ok(ColumnCells { failures: read.failures.into_iter().map(named).collect(), ..read })
    }

    fn read_unnamed(&self, array: &ArrayRef) -> Result<ColumnCells> {
        if let Some(numbers) = self.class_numbers(array)? {
            return Ok(ColumnCells { cells: to_cells(&numbers)?, ..ColumnCells::default() });
        }
        let values = Values::new(&self.leaf, array)?;
        let second = |leaf| Values::new(leaf, array)?.cells(None).map(|read| read.cells);
        match &self.finish {
            Finish::None | Finish::Classes => values.cells(None),
            Finish::Reshape { shape, order: None } => values.cells(Some(shape)),
            Finish::Reshape { shape, order: Some(order) } => {
                values.cells(Some(shape))?.map_items(None, |stored, _| match stored {
                    Value::Tensor(stored) => npy::permute(&stored, order).map(Value::Tensor),
                    other => Ok(other),
                })
            }
            Finish::Shaped { shape, order } => {
                let shaped = |flat, shape| reshape(flat, &shape, order.as_deref());
                values.cells(None)?.map_items(Some(&second(shape)?), shaped)
            }
            Finish::File { path } => {
                let mut read = values.cells(None)?;
                if self.is_described {
                    read = read.map_items(None, |value, _| match value {
                        Value::Bytes(bytes) => file::decode(bytes),
                        other => Ok(other),
                    })?;
                }
                Ok(ColumnCells { paths: Some(second(path)?), ..read })
            }
        }
    }

    /// The numbers of a column of one label for each row, unless a dictionary has other names.
    fn class_numbers(&self, array: &ArrayRef) -> Result<Option<ArrayRef>> {
        if matches!(self.finish, Finish::Classes) && self.leaf.lists().is_empty() {
            let (_, numbers) = self.leaf.find(array)?;
            let is_none = eq(&numbers, &Int64Array::new_scalar(-1)).map_err(misfit)?;
            return nullif(&numbers, &is_none).map(Some).map_err(misfit);
        }
        // To look up each name of a large dictionary would cost more than to look up each row's.
        let is_small =
            |coded: &&dyn arrow::array::AnyDictionaryArray| coded.values().len() <= array.len();
        let Some(coded) = array.as_any_dictionary_opt().filter(is_small) else { return Ok(None) };
        let Some(names) = dictionary(array)?.filter(|_| self.column.kind() == Kind::Label) else {
            return Ok(None);
        };
        let number = |name: Option<&str>| Some(self.column.classes().find(name?)? as i32);
        let numbers: Int32Array = names.as_string::<i64>().iter().map(number).collect();
        if numbers.null_count() > names.null_count() {
            return Ok(None);
        }
        take(&numbers, coded.keys(), None).map(Some).map_err(misfit)
    }
}

impl ColumnCells {
    /// Changes each value that is no sequence, given the one in the same place of `others`. A row
    /// with an error becomes a failure.
    pub fn map_items(
        mut self,
        others: Option<&Cells>,
        change: impl Fn(Value, Value) -> Result<Value>,
    ) -> Result<Self> {
        let mut values = self.cells.into_values()?;
        for (row, value) in values.iter_mut().enumerate() {
            let other = others.map_or(Ok(Value::Null), |others| others.get(row))?;
            match map_item(std::mem::take(value), other, &change) {
                Ok(changed) => *value = changed,
                Err(error) => self.failures.push((row, error)),
            }
        }
        Ok(Self { cells: values.into(), ..self })
    }
}

fn map_item(
    value: Value,
    other: Value,
    change: &impl Fn(Value, Value) -> Result<Value>,
) -> Result<Value> {
    let Value::Sequence(items) = value else { return change(value, other) };
    let mut others =
        if let Value::Sequence(items) = other { items } else { Vec::new() }.into_iter();
    let item = |item| map_item(item, others.next().unwrap_or_default(), change);
    items.into_iter().map(item).collect::<Result<_>>().map(Value::Sequence)
}

/// The values of a dictionary of text.
fn dictionary(array: &ArrayRef) -> Result<Option<ArrayRef>> {
    let values = array.as_any_dictionary_opt().map(|coded| coded.values());
    let names = values.filter(|values| values.data_type().is_string());
    names.map(|names| cast(names, &DataType::LargeUtf8)).transpose()
}

fn reshape(flat: Value, shape: &Value, order: Option<&[usize]>) -> Result<Value> {
    let Value::Tensor(flat) = flat else { return Ok(flat) };
    let length = |number: Number| number.as_int().and_then(|int| int.try_into().ok());
    let shape: Option<Vec<usize>> =
        shape.as_tensor().and_then(|shape| shape.numbers().map(length).collect());
    let shape = shape.ok_or_else(|| Error::invalid("a tensor has no shape"))?;
    let stored = Tensor::new(flat.dtype(), shape, flat.data().clone())?;
    match order {
        Some(order) => npy::permute(&stored, order).map(Value::Tensor),
        None => Ok(stored.into()),
    }
}
