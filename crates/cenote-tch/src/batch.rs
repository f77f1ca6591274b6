//! A batch as tensors.

use std::{ops::Index, sync::Arc};

use cenote_format::{Error, Result, RowId, Value, suggest};
use cenote_loader::Skipped;
use tch::Tensor;

/// This rank's rows of one step, as tensors on the loader's device.
///
/// `batch["name"]` is a stacked column, and `batch["_id"]` the row ids. A tensor, or any view of
/// it, may be kept for as long as you like.
#[derive(Debug)]
pub struct DeviceBatch {
    pub(crate) step: u64,
    pub(crate) ids: Vec<RowId>,
    pub(crate) columns: Vec<DeviceColumn>,
    pub(crate) skipped: Vec<Skipped>,
}

#[derive(Debug)]
pub(crate) struct DeviceColumn {
    pub(crate) name: Arc<str>,
    /// If it is padded, its lengths and its shapes, on the host.
    pub(crate) padding: Option<[Tensor; 2]>,
    pub(crate) samples: DeviceSamples,
}

#[derive(Debug)]
pub(crate) enum DeviceSamples {
    Stacked(Tensor),
    /// The values, and the same as tensors if each is an array or NULL.
    List(Vec<Value>, Option<Vec<Option<Tensor>>>),
}

impl DeviceColumn {
    pub(crate) fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        let (stacked, listed) = match &mut self.samples {
            DeviceSamples::Stacked(tensor) => (Some(tensor), None),
            DeviceSamples::List(_, tensors) => (None, tensors.as_mut()),
        };
        stacked.into_iter().chain(listed.into_iter().flatten().flatten())
    }
}

impl DeviceBatch {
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

    /// The `_id` of each row, without waiting for the device.
    pub fn ids(&self) -> &[RowId] {
        &self.ids
    }

    /// The rows that [`OnError::Skip`](cenote_loader::OnError::Skip) left out of it.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// A stacked or padded column. Images are rows × channels × height × width, and labels are `int64`.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        match self.samples(name)? {
            DeviceSamples::Stacked(tensor) => Ok(tensor),
            other => Err(misread(name, other)),
        }
    }

    /// A padded column's [lengths](cenote_loader::Array::lengths), as `int64` on the CPU, where
    /// packed sequences want them.
    pub fn lengths(&self, name: &str) -> Result<&Tensor> {
        self.padding(name).map(|[lengths, _]| lengths)
    }

    /// The shapes of a padded column's samples, as rows × axes of `int64` on the CPU. The axes are
    /// in the tensor's order, and NULL has zeros.
    pub fn shapes(&self, name: &str) -> Result<&Tensor> {
        self.padding(name).map(|[_, shapes]| shapes)
    }

    /// A listed column of arrays, such as boxes: one tensor a row, or `None` for NULL.
    pub fn tensors(&self, name: &str) -> Result<&[Option<Tensor>]> {
        match self.samples(name)? {
            DeviceSamples::List(_, Some(tensors)) => Ok(tensors),
            other => Err(misread(name, other)),
        }
    }

    /// Any listed column, such as text, as values in host memory.
    pub fn list(&self, name: &str) -> Result<&[Value]> {
        match self.samples(name)? {
            DeviceSamples::List(values, _) => Ok(values),
            other => Err(misread(name, other)),
        }
    }

    fn padding(&self, name: &str) -> Result<&[Tensor; 2]> {
        self.column(name)?.padding.as_ref().ok_or_else(|| {
            Error::invalid(format!("column {name:?} is not padded; ask for `Collate::Pad`"))
        })
    }

    fn samples(&self, name: &str) -> Result<&DeviceSamples> {
        self.column(name).map(|column| &column.samples)
    }

    fn column(&self, name: &str) -> Result<&DeviceColumn> {
        self.columns.iter().find(|column| *column.name == *name).ok_or_else(|| {
            let hint = suggest(name, self.columns.iter().map(|column| &*column.name));
            Error::not_found(format!("the batch has no column {name:?}{hint}"))
        })
    }
}

fn misread(name: &str, samples: &DeviceSamples) -> Error {
    let (what, method) = match samples {
        DeviceSamples::Stacked(_) => ("one tensor", "tensor"),
        DeviceSamples::List(_, Some(_)) => ("a list of tensors", "tensors"),
        DeviceSamples::List(_, None) => ("a list of values that are not tensors", "list"),
    };
    Error::invalid(format!("column {name:?} is {what}; read it with `{method}`"))
}

impl Index<&str> for DeviceBatch {
    type Output = Tensor;

    /// # Panics
    /// Where [`DeviceBatch::tensor`] gives an error. That depends on the loader's columns and
    /// settings, never on its rows.
    #[track_caller]
    fn index(&self, name: &str) -> &Tensor {
        match self.tensor(name) {
            Ok(tensor) => tensor,
            Err(error) => panic!("{error}"),
        }
    }
}
