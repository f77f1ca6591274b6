//! What a loader delivers.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use cenote_format::{DType, Element, Error, Result, RowId, Shape, Tensor, Value, suggest};

use crate::{HeapBuffer, Skipped, layout::Layout};

/// This rank's rows of one step.
#[derive(Debug)]
pub struct Batch<B = HeapBuffer> {
    pub(crate) step: u64,
    pub(crate) ids: Vec<RowId>,
    pub(crate) columns: Vec<(Arc<str>, Samples<B>)>,
    pub(crate) skipped: Vec<Skipped>,
}

/// One column of a [`Batch`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Samples<B = HeapBuffer> {
    /// Samples of one dtype and shape, or padded to one, with the row as the first axis.
    Stacked(Array<B>),
    /// One decoded value a row: a tensor, text, bytes, a sequence or NULL.
    List(Vec<Value>),
}

impl<B> Batch<B> {
    /// Its step in the epoch, from 0.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// Its number of rows. The last batch of an epoch may be short, or empty on some ranks.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// The `_id` of each row.
    pub fn ids(&self) -> &[RowId] {
        &self.ids
    }

    /// The rows that [`OnError::Skip`](crate::OnError::Skip) left out of it.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// The columns with their names, in the order asked for.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, &Samples<B>)> {
        self.columns.iter().map(|(name, samples)| (&**name, samples))
    }

    /// Like [`Batch::columns`], but hands the buffers over.
    pub fn into_columns(self) -> impl ExactSizeIterator<Item = (Arc<str>, Samples<B>)> {
        self.columns.into_iter()
    }

    /// A column, stacked or not.
    pub fn column(&self, name: &str) -> Result<&Samples<B>> {
        self.columns().find(|(column, _)| *column == name).map(|(_, samples)| samples).ok_or_else(
            || {
                let hint = suggest(name, self.columns().map(|(name, _)| name));
                Error::not_found(format!("the batch has no column {name:?}{hint}"))
            },
        )
    }

    /// A stacked column.
    pub fn array(&self, name: &str) -> Result<&Array<B>> {
        match self.column(name)? {
            Samples::Stacked(array) => Ok(array),
            Samples::List(_) => Err(Error::invalid(format!(
                "column {name:?} is a list at step {}, as text, ragged samples and NULLs are; \
                 read it with `list`",
                self.step
            ))),
        }
    }

    /// A padded column's [`Array::lengths`].
    pub fn lengths(&self, name: &str) -> Result<Vec<usize>> {
        self.array(name)?.lengths().ok_or_else(|| {
            Error::invalid(format!("column {name:?} is not padded; ask for `Collate::Pad`"))
        })
    }

    /// A column that is a list.
    pub fn list(&self, name: &str) -> Result<&[Value]> {
        match self.column(name)? {
            Samples::List(values) => Ok(values),
            Samples::Stacked(_) => Err(Error::invalid(format!(
                "column {name:?} is stacked; read it with `array`, or ask for `Collate::List`"
            ))),
        }
    }
}

/// An array in row-major order, in a buffer from the loader's [`Allocator`](crate::Allocator).
pub struct Array<B = HeapBuffer> {
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    pub(crate) buffer: B,
    pub(crate) padding: Option<Box<Padding>>,
}

pub(crate) struct Padding {
    pub(crate) shapes: Vec<Option<Shape>>,
    /// The axis of a sample that is its length.
    pub(crate) axis: usize,
}

impl<B> Array<B> {
    pub(crate) fn stacked(rows: usize, Layout { dtype, shape }: &Layout, buffer: B) -> Self {
        let shape = [rows].into_iter().chain(shape.iter().copied()).collect();
        Self { dtype: *dtype, shape, buffer, padding: None }
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis. Images are rows × height × width × channels.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// If it is padded, each sample's own shape, or `None` for NULL.
    pub fn shapes(&self) -> Option<&[Option<Shape>]> {
        self.padding.as_ref().map(|padding| &padding.shapes[..])
    }

    /// If it is padded, each sample's own length: that of its first axis, or audio's in samples. A
    /// number has 1, and NULL has 0.
    pub fn lengths(&self) -> Option<Vec<usize>> {
        let Padding { shapes, axis } = &**self.padding.as_ref()?;
        let length = |shape: &Shape| shape.get(*axis).copied().unwrap_or(1);
        Some(shapes.iter().map(|shape| shape.as_ref().map_or(0, length)).collect())
    }

    /// The buffer that holds it.
    pub fn into_buffer(self) -> B {
        self.buffer
    }
}

impl<B: AsRef<[u8]>> Array<B> {
    /// Its little-endian bytes.
    pub fn data(&self) -> &[u8] {
        self.buffer.as_ref()
    }

    /// Copies the elements out. `T` must be its dtype.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if T::DTYPE != self.dtype {
            return Err(Error::invalid(format!("the array is {}, not {}", self.dtype, T::DTYPE)));
        }
        Ok(self.data().chunks_exact(size_of::<T>()).map(T::read).collect())
    }

    /// The same array as a tensor, which keeps the buffer and copies nothing.
    pub fn into_tensor(self) -> Result<Tensor>
    where
        B: Send + 'static,
    {
        Tensor::new(self.dtype, self.shape, Bytes::from_owner(self.buffer))
    }
}

impl<B> fmt::Debug for Array<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}
