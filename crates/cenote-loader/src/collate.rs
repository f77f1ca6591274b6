//! How a column's samples are put together in a batch.

use std::str::FromStr;

use cenote_dataset::Cell;
use cenote_format::{Context, DType, Error, Kind, Result, RowId, Shape, Tensor, Value};

use crate::{
    Allocator, Array, Decode, Samples,
    allocator::allocate,
    batch::Padding,
    column::ColumnConfig,
    layout::{Layout, Row},
    transform::Closure,
};

/// How a column's samples are put together in a batch. It parses from `stack`, `list`, `pad` and
/// `pad:NUMBER`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Collate {
    /// One array. A NULL, or samples of different shapes, are an error.
    Stack,
    /// One value a row.
    List,
    /// One array, in which every axis is filled up with this number to the batch's longest. It
    /// comes with [`Array::lengths`]. Text, bytes and undecoded files are vectors of `uint8`.
    Pad(f64),
}

impl FromStr for Collate {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "stack" => Ok(Self::Stack),
            "list" => Ok(Self::List),
            "pad" => Ok(Self::Pad(0.0)),
            _ if let Some(Ok(fill)) = name.strip_prefix("pad:").map(str::parse) => {
                Ok(Self::Pad(fill))
            }
            _ => Err(Error::invalid(format!("{name:?} is not stack, list, pad or such as pad:-1"))),
        }
    }
}

type Join = dyn Fn(Vec<Value>) -> Result<Tensor> + Send + Sync;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Collation {
    As(Collate),
    /// Stacks a batch if it can.
    StackOrList,
    With(Closure<Join>),
}

impl From<Collate> for Collation {
    fn from(collate: Collate) -> Self {
        Self::As(collate)
    }
}

impl ColumnConfig {
    /// The layout of the slots that these cells are decoded into. With `None` they are decoded
    /// apart, and then [collated](ColumnConfig::collate).
    pub(crate) fn slot_layout(
        &self,
        cells: &[Cell],
        ids: &[RowId],
        rows: impl Fn(usize) -> Row,
    ) -> Result<Option<Layout>> {
        if self.has_closure()
            || !matches!(self.collation, Collation::As(Collate::Stack) | Collation::StackOrList)
        {
            return Ok(None);
        }
        let layout = |(row, cell): (usize, &Cell)| {
            cell.form().map(|form| self.layout(form, rows(row))).transpose()
        };
        self.shared_layout(cells.iter().enumerate().map(layout), ids)
    }

    /// Once audio is in one array, nothing tells that its rows had different rates.
    pub(crate) fn check_rates(&self, cells: &[Cell], ids: &[RowId]) -> Result<()> {
        if self.column.kind() != Kind::Audio
            || self.collation == Collate::List.into()
            || self.has_closure()
            || self.decode == Decode::Skip
            || self.timing.resamples()
        {
            return Ok(());
        }
        let mut rates =
            cells.iter().zip(ids).filter_map(|(cell, id)| Some((cell.form()?.rate?, id)));
        let Some((wanted, other)) = rates.next() else { return Ok(()) };
        let Some((found, &id)) = rates.find(|(rate, _)| *rate != wanted) else { return Ok(()) };
        let message = format!(
            "it has {found} samples a second, and row {other} has {wanted}; add a transform such as \
             resample:{wanted}"
        );
        Err(self.blame(id, Error::invalid(message)))
    }

    /// The one layout of all these samples, or `None` if they differ and may be a list.
    fn shared_layout(
        &self,
        layouts: impl Iterator<Item = Result<Option<Layout>>>,
        ids: &[RowId],
    ) -> Result<Option<Layout>> {
        let mut first: Option<(Layout, RowId)> = None;
        for (layout, &id) in layouts.zip(ids) {
            let fault = match (layout.map_err(|error| self.blame(id, error))?, &first) {
                (Some(layout), None) => {
                    first = Some((layout, id));
                    continue;
                }
                (Some(layout), Some((wanted, _))) if layout == *wanted => continue,
                _ if self.collation == Collation::StackOrList => return Ok(None),
                (None, _) => {
                    "NULL cannot be stacked; query the rows where it IS NOT NULL".to_owned()
                }
                (Some(found), Some((wanted, other))) => {
                    let way_out = self.way_to_agree(&found, wanted);
                    format!("{found} cannot be stacked with row {other}'s {wanted}; {way_out}")
                }
            };
            let message = format!("{fault}, or set its collate to list or pad");
            return Err(self.blame(id, Error::invalid(message)));
        }
        first.map_or_else(|| self.empty_layout(), |(layout, _)| Ok(layout)).map(Some)
    }

    fn way_to_agree(&self, found: &Layout, wanted: &Layout) -> &'static str {
        match self.column.kind() {
            _ if self.has_closure() => "give them one dtype and shape in the closure",
            Kind::Audio if !self.timing.fixes_length() => {
                "add transforms such as mono and window:16000"
            }
            _ if found.dtype != wanted.dtype => "add a transform such as dtype:float32",
            Kind::Audio => "add the transform mono",
            Kind::Video if found.shape.first() != wanted.shape.first() => {
                "add a transform such as clip:16 or random-clip:16"
            }
            Kind::Image | Kind::Video | Kind::Mask => {
                "add a transform that gives one size, such as resize:224x224, center-crop:224 or \
                 random-resized-crop:224"
            }
            _ => "leave out the column, or slice it to one shape in a query",
        }
    }

    /// Puts together samples that were decoded apart.
    pub(crate) fn collate<A: Allocator>(
        &self,
        values: Vec<Value>,
        ids: &[RowId],
        allocator: &A,
    ) -> Result<Samples<A::Buffer>> {
        let array = match &self.collation {
            Collation::As(Collate::List) => return Ok(Samples::List(values)),
            Collation::As(Collate::Pad(fill)) => self.pad(values, ids, *fill, allocator)?,
            Collation::With(join) => {
                let joined = crate::panic::contained(|| (join.0)(values)).in_column(&self.name)?;
                let Layout { dtype, shape } = Layout::of(&joined);
                let mut buffer = allocate(allocator, joined.data().len())?;
                buffer.as_mut().copy_from_slice(joined.data());
                Array { dtype, shape, buffer, padding: None }
            }
            Collation::As(Collate::Stack) | Collation::StackOrList => {
                let layout = |value: &Value| match value {
                    Value::Tensor(array) => Ok(Some(Layout::of(array))),
                    _ if value.is_null() || self.collation == Collation::StackOrList => Ok(None),
                    _ => Err(Error::invalid("only arrays can be stacked; set its collate to list")),
                };
                let Some(layout) = self.shared_layout(values.iter().map(layout), ids)? else {
                    return Ok(Samples::List(values));
                };
                let mut buffer = allocate(allocator, layout.bytes() * values.len())?;
                let slots = buffer.as_mut().chunks_exact_mut(layout.bytes().max(1));
                for (slot, array) in slots.zip(values.iter().filter_map(Value::as_tensor)) {
                    slot.copy_from_slice(array.data());
                }
                Array::stacked(values.len(), &layout, buffer)
            }
        };
        Ok(Samples::Stacked(array))
    }

    fn pad<A: Allocator>(
        &self,
        values: Vec<Value>,
        ids: &[RowId],
        fill: f64,
        allocator: &A,
    ) -> Result<Array<A::Buffer>> {
        let arrays = values
            .into_iter()
            .zip(ids)
            .map(|(value, &id)| as_array(value).map_err(|error| self.blame(id, error)));
        let arrays: Vec<Option<Tensor>> = arrays.collect::<Result<_>>()?;
        let mut present =
            arrays.iter().zip(ids).filter_map(|(array, id)| Some((array.as_ref()?, id)));
        let first = present.next();
        let mut layout =
            first.map_or_else(|| self.empty_layout(), |(array, _)| Ok(Layout::of(array)))?;
        for ((array, &id), (wanted, other)) in present.zip(first.iter().cycle()) {
            if (array.dtype(), array.shape().len()) != (layout.dtype, layout.shape.len()) {
                let (found, wanted) = (Layout::of(array), Layout::of(wanted));
                let message = format!(
                    "{found} cannot be padded with row {other}'s {wanted}, since padding keeps the \
                     dtype and the number of axes; add a transform such as to-float or \
                     dtype:float32, or set its collate to list"
                );
                return Err(self.blame(id, Error::invalid(message)));
            }
            layout
                .shape
                .iter_mut()
                .zip(array.shape())
                .for_each(|(most, &axis)| *most = axis.max(*most));
        }

        let fill = Tensor::scalar(fill).cast(layout.dtype);
        let fill = fill.within(|| format!("column {:?} cannot be padded", self.name))?;
        let mut buffer = allocate(allocator, layout.bytes().saturating_mul(arrays.len()))?;
        match &fill.data()[..] {
            [byte, rest @ ..] if rest.iter().all(|other| other == byte) => {
                buffer.as_mut().fill(*byte)
            }
            fill => {
                buffer.as_mut().chunks_exact_mut(fill.len()).for_each(|to| to.copy_from_slice(fill))
            }
        }
        for (slot, array) in buffer.as_mut().chunks_exact_mut(layout.bytes().max(1)).zip(&arrays) {
            if let Some(array) = array.as_ref().filter(|array| !array.data().is_empty()) {
                place((array.data(), array.shape()), (slot, &layout.shape));
            }
        }
        let shape =
            |array: &Option<Tensor>| array.as_ref().map(|array| Shape::from_slice(array.shape()));
        let axis = usize::from(self.column.kind() == Kind::Audio && self.has_channels_first());
        let padding = Some(Box::new(Padding { shapes: arrays.iter().map(shape).collect(), axis }));
        Ok(Array { padding, ..Array::stacked(arrays.len(), &layout, buffer) })
    }
}

fn as_array(value: Value) -> Result<Option<Tensor>> {
    let bytes = match value {
        Value::Null => return Ok(None),
        Value::Tensor(array) => return Ok(Some(array)),
        Value::Text(text) => text.into(),
        Value::Bytes(bytes) => bytes,
        Value::Media(file) => file.bytes().clone(),
        _ => return Err(Error::invalid("a sequence cannot be padded; set its collate to list")),
    };
    Tensor::new(DType::U8, [bytes.len()], bytes).map(Some)
}

/// Copies an array, which is not empty, into the first corner of a larger one.
fn place((from, shape): (&[u8], &[usize]), (to, larger): (&mut [u8], &[usize])) {
    if shape.len() <= 1 || shape[1..] == larger[1..] {
        return to[..from.len()].copy_from_slice(from);
    }
    let (from_bytes, to_bytes) = (from.len() / shape[0], to.len() / larger[0]);
    for (from, to) in from.chunks_exact(from_bytes).zip(to.chunks_exact_mut(to_bytes)) {
        place((from, &shape[1..]), (to, &larger[1..]));
    }
}
