//! The check of values against their column, at the write.

use crate::{
    Codec, Column, Content, Context, DType, Error, Form, Kind, Result, Tensor, Value,
    column::Axes,
    layout::{CellBuffer, RowTable},
};

impl Column {
    /// Checks a value and gives it as it will be read back.
    ///
    /// A class name becomes its number, and a single number takes the column's dtype if it fits.
    /// Nothing else is converted: an array of another dtype is refused.
    #[doc(hidden)]
    pub fn admit(&self, value: Value) -> Result<Value> {
        self.admit_nested(value, self.nesting()).in_column(self.name())
    }

    /// Gives many cells as [`admit`](Self::admit) would, from their forms and a pass over their bytes.
    ///
    /// With `None` they must be admitted one by one, which converts them or finds the bad one.
    #[doc(hidden)]
    pub fn admit_buffer(&self, cells: &CellBuffer) -> Option<CellBuffer> {
        if !cells.has_sound_sizes() || (self.nesting() > 0 && !cells.is_all_null()) {
            return None;
        }
        let are_scalars = || cells.table().forms().iter().all(|form| form.shape.is_empty());
        let cells = match (cells.content(), self.kind().content()) {
            _ if cells.is_all_null() => return Some(cells.clone()),
            _ if self.kind() == Kind::Label => self.class_buffer(cells)?,
            (Content::Array, Content::Array) if are_scalars() => cells.cast(self.dtype()?).ok()?,
            (Content::Array, Content::Media) => cells.clone(),
            (given, taken) if given == taken => cells.clone(),
            _ => return None,
        };
        cells.table().forms().iter().try_for_each(|form| self.check_form(form)).ok()?;
        match cells.content() {
            Content::Text if self.kind() == Kind::Json => {
                let check = |row| self.check_elements(&cells.value(row)?);
                (0..cells.len()).try_for_each(check).ok()?;
            }
            Content::Text => _ = cells.as_text().ok()?,
            Content::Bytes => {}
            _ => {
                let dtype = cells.dtype()?;
                let all =
                    Tensor::new(dtype, [cells.data().len() / dtype.size()], cells.data().clone());
                self.check_elements(&all.ok()?.into()).ok()?;
            }
        }
        Some(cells)
    }

    /// Names or whole numbers as class numbers, if the column has all those classes.
    fn class_buffer(&self, cells: &CellBuffer) -> Option<CellBuffer> {
        if cells.content() != Content::Text {
            let numbers = cells
                .dtype()
                .filter(|dtype| dtype.is_integer())
                .and(cells.cast(DType::I32).ok())?;
            let labels = numbers.data().as_chunks().0.iter();
            let greatest = labels.map(|label| u32::from_le_bytes(*label) as usize).max();
            return greatest.is_none_or(|number| number < self.classes().len()).then_some(numbers);
        }
        let form = Form::new(Codec::Raw, DType::I32, []);
        let (mut table, mut numbers) = (RowTable::default(), Vec::new());
        for cell in cells.iter() {
            let Some((_, name)) = cell else {
                table.push(None, 0, 1);
                continue;
            };
            let number = self.classes().find(str::from_utf8(name).ok()?)?;
            numbers.extend((number as i32).to_le_bytes());
            table.push(Some(&form), 4, 1);
        }
        CellBuffer::new(Content::Array, table, numbers.into()).ok()
    }

    fn admit_nested(&self, value: Value, nesting: usize) -> Result<Value> {
        let value = match (value, self.kind().content()) {
            (Value::Null, _) => return Ok(Value::Null),
            (Value::Link(link), _) => {
                return link.admitted(self, |sample| self.admit_nested(sample, 0)).map(Value::from);
            }
            (Value::Sequence(items), _) if nesting > 0 => {
                let admit = |(at, item)| {
                    self.admit_nested(item, nesting - 1).within(|| format!("item {at}"))
                };
                return items
                    .into_iter()
                    .enumerate()
                    .map(admit)
                    .collect::<Result<_>>()
                    .map(Value::Sequence);
            }
            (value, _) if nesting > 0 => return Err(self.refuse(&value)),
            (value, _) if self.kind() == Kind::Label => Value::Tensor(self.class_numbers(value)?),
            (Value::Tensor(tensor), Content::Array) if tensor.shape().is_empty() => {
                Value::Tensor(tensor.cast(self.dtype().unwrap_or(tensor.dtype()))?)
            }
            (Value::Tensor(grey), _) if self.kind() == Kind::Image && grey.shape().len() == 2 => {
                let shape = [grey.shape()[0], grey.shape()[1], 1];
                Value::Tensor(Tensor::new(grey.dtype(), shape, grey.data().clone())?)
            }
            (Value::Tensor(mono), _) if self.kind() == Kind::Audio && mono.shape().len() == 1 => {
                Value::Tensor(Tensor::new(mono.dtype(), [mono.shape()[0], 1], mono.data().clone())?)
            }
            (Value::Media(media), Content::Media) if media.form().codec == Codec::Raw => {
                return Err(Error::invalid("an encoded file cannot have the codec raw"));
            }
            (Value::Media(media), Content::Media) if !self.applies_exif() => {
                Value::Media(media.ignoring_orientation())
            }
            (value @ Value::Tensor(_), Content::Array | Content::Media)
            | (value @ Value::Media(_), Content::Media)
            | (value @ Value::Text(_), Content::Text)
            | (value @ Value::Bytes(_), Content::Bytes) => value,
            (value, _) => return Err(self.refuse(&value)),
        };
        if let Some(form) = value.form() {
            self.check_form(&form)?;
        }
        self.check_elements(&value)?;
        Ok(value)
    }

    /// Refuses a sample of a dtype, shape or codec that the column does not take.
    #[doc(hidden)]
    pub fn check_form(&self, form: &Form) -> Result<()> {
        let fits = |axes: &[Option<usize>]| {
            axes.len() == form.shape.len()
                && axes
                    .iter()
                    .zip(&form.shape)
                    .all(|(axis, length)| axis.is_none_or(|axis| axis == *length))
        };
        let wanted = if let Some(dtype) = self.dtype().filter(|dtype| *dtype != form.dtype) {
            format!("the dtype {dtype}, not {}", form.dtype)
        } else if let Some(axes) = self.shape().filter(|axes| !fits(axes)) {
            let given: Vec<_> = form.shape.iter().copied().map(Some).collect();
            format!("the shape {}, not {}", Axes(axes), Axes(&given))
        } else if let Some(codec) = self.codec().filter(|codec| !codec.takes(form.codec)) {
            format!("only {codec}, not {}", form.codec)
        } else if !self.kind().codecs().contains(&form.codec) {
            format!("{}, not a {} file", self.kind(), form.codec)
        } else if self.kind() == Kind::Mask && form.dtype.is_float() {
            format!("whole numbers, not {}", form.dtype)
        } else if self.kind() == Kind::PointCloud && matches!(form.shape[..], [_, 0..3]) {
            format!("points with x, y and z, not with {} numbers", form.shape[1])
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("it takes {wanted}")))
    }

    /// Whether any elements make a valid sample, so that a part can be written without the rest.
    #[doc(hidden)]
    pub fn takes_any_elements(&self) -> bool {
        let checked = matches!(
            self.kind(),
            Kind::Label | Kind::Boxes { .. } | Kind::Boxes3d | Kind::Keypoints
        );
        let arrays = matches!(self.kind().content(), Content::Array | Content::Media);
        arrays && !checked && self.nesting() == 0
    }

    fn check_elements(&self, value: &Value) -> Result<()> {
        let fault = match (self.kind(), value) {
            (Kind::Json, Value::Text(text)) => serde_json::from_str::<serde_json::Value>(text)
                .err()
                .map(|error| format!("the text is not JSON of at most 127 levels: {error}")),
            (Kind::Boxes { .. } | Kind::Boxes3d | Kind::Polygons, Value::Tensor(tensor)) => tensor
                .numbers()
                .find(|number| !number.as_f64().is_finite())
                .map(|number| format!("a coordinate is {number}")),
            (Kind::Keypoints, Value::Tensor(tensor)) => (tensor.numbers().skip(2).step_by(3))
                .find(|visibility| !matches!(visibility.as_int(), Some(0..=2)))
                .map(|visibility| {
                    format!("a keypoint's visibility is {visibility}, not 0, 1 or 2")
                }),
            _ => None,
        };
        fault.map_or(Ok(()), |fault| Err(Error::invalid(fault)))
    }

    fn class_numbers(&self, value: Value) -> Result<Tensor> {
        let tensor = match value {
            Value::Text(name) => return Ok(Tensor::scalar(self.classes().number(&name)? as i32)),
            Value::Tensor(tensor) if tensor.dtype().is_integer() => tensor,
            Value::Sequence(items) => {
                let number = |item: Value| match item {
                    Value::Text(_) | Value::Tensor(_) => {
                        match self.class_numbers(item)?.to_vec()?[..] {
                            [number] => Ok::<i32, _>(number),
                            _ => Err(Error::invalid("each item of a list of classes is one class")),
                        }
                    }
                    other => Err(self.refuse(&other)),
                };
                return items.into_iter().map(number).collect::<Result<_>>().map(Tensor::vector);
            }
            other => return Err(self.refuse(&other)),
        };
        let count = self.classes().len();
        let known = |int: i128| (0..count as i128).contains(&int);
        if let Some(number) = tensor.numbers().find(|number| !number.as_int().is_some_and(known)) {
            return Err(Error::invalid(format!(
                "there is no class number {number}: the column has {count} classes, numbered from 0"
            )));
        }
        tensor.cast(DType::I32)
    }

    fn refuse(&self, value: &Value) -> Error {
        let given = match value {
            Value::Null => "null".to_owned(),
            Value::Tensor(tensor) => format!("a {} tensor", tensor.dtype()),
            Value::Text(_) => "text".to_owned(),
            Value::Bytes(_) => "bytes".to_owned(),
            Value::Media(media) => format!("a {} file", media.form().codec),
            Value::Sequence(_) => "a sequence".to_owned(),
            Value::Link(_) => "a link".to_owned(),
        };
        Error::invalid(format!("it takes {}, not {given}", self.type_name()))
    }
}
