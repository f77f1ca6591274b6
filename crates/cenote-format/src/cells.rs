//! Many cells of one column.

use std::{borrow::Cow, ops::Range};

use crate::{Result, Tensor, Value, layout::CellBuffer};

/// Many cells of one column, in memory.
///
/// Numbers, arrays and text share one buffer, so a million of them cost a few allocations. Files,
/// links and sequences are a [`Value`] each.
///
/// ```
/// use cenote_format::{Cells, Tensor, Value};
///
/// let points = Cells::stacked(&Tensor::from_vec([3, 2], vec![1u8, 2, 3, 4, 5, 6])?)?;
/// assert_eq!(points.get(2)?, Value::from(vec![5u8, 6]));
///
/// let names: Cells = [Some("ant"), None].into_iter().collect();
/// assert_eq!(names.into_values()?, [Value::from("ant"), Value::Null]);
/// # Ok::<(), cenote_format::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cells(Held);

#[derive(Clone, Debug)]
enum Held {
    Buffer(CellBuffer),
    Values(Vec<Value>),
}

impl Cells {
    /// A cell for each index of an array's first axis. Nothing is copied.
    pub fn stacked(array: &Tensor) -> Result<Self> {
        CellBuffer::stacked(array).map(Self::from)
    }

    /// So many nulls.
    pub fn nulls(count: usize) -> Self {
        CellBuffer::nulls(count).into()
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        match &self.0 {
            Held::Buffer(buffer) => buffer.len(),
            Held::Values(values) => values.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Bytes that they hold, without decoding.
    pub fn size(&self) -> u64 {
        self.size_of(0..self.len())
    }

    /// Bytes that some of them hold, without decoding.
    pub fn size_of(&self, rows: Range<usize>) -> u64 {
        match &self.0 {
            Held::Buffer(buffer) => {
                buffer.table().start(rows.end) - buffer.table().start(rows.start)
            }
            Held::Values(values) => values[rows].iter().map(|value| value.size() as u64).sum(),
        }
    }

    /// The value of one cell, which must exist.
    pub fn get(&self, row: usize) -> Result<Value> {
        assert!(row < self.len(), "there is no cell {row} among {}", self.len());
        match &self.0 {
            Held::Buffer(buffer) => buffer.value(row),
            Held::Values(values) => Ok(values[row].clone()),
        }
    }

    /// The value of each cell.
    pub fn into_values(self) -> Result<Vec<Value>> {
        match self.0 {
            Held::Buffer(buffer) => (0..buffer.len()).map(|row| buffer.value(row)).collect(),
            Held::Values(values) => Ok(values),
        }
    }

    /// All of them as one array with a new first axis, if all are arrays of one dtype and shape.
    pub fn to_stacked(&self) -> Option<Tensor> {
        self.to_buffer()?.to_stacked()
    }

    /// Some consecutive cells, which must exist.
    #[must_use]
    pub fn slice(&self, rows: Range<usize>) -> Self {
        match &self.0 {
            Held::Buffer(buffer) => buffer.slice(rows).into(),
            Held::Values(values) => values[rows].to_vec().into(),
        }
    }

    /// These cells, which must exist, in this order.
    #[must_use]
    pub fn take(&self, rows: &[usize]) -> Self {
        match &self.0 {
            Held::Buffer(buffer) => buffer.take(rows).into(),
            Held::Values(values) => rows.iter().map(|&row| values[row].clone()).collect(),
        }
    }

    /// Their buffer, if they share one.
    #[doc(hidden)]
    pub fn as_buffer(&self) -> Option<&CellBuffer> {
        if let Held::Buffer(buffer) = &self.0 { Some(buffer) } else { None }
    }

    /// Their buffer or a copy of them in one, unless there is a file, a link or a sequence.
    #[doc(hidden)]
    pub fn to_buffer(&self) -> Option<Cow<'_, CellBuffer>> {
        match &self.0 {
            Held::Buffer(buffer) => Some(Cow::Borrowed(buffer)),
            Held::Values(values) => CellBuffer::pack(values).map(Cow::Owned),
        }
    }
}

impl Default for Cells {
    fn default() -> Self {
        Vec::new().into()
    }
}

#[doc(hidden)]
impl From<CellBuffer> for Cells {
    fn from(buffer: CellBuffer) -> Self {
        Self(Held::Buffer(buffer))
    }
}

impl From<Vec<Value>> for Cells {
    fn from(values: Vec<Value>) -> Self {
        Self(Held::Values(values))
    }
}

impl<T: Into<Value>> FromIterator<T> for Cells {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(Held::Values(values.into_iter().map(Into::into).collect()))
    }
}
