//! Matches a source's columns and classes to the dataset's, by name.

use std::collections::HashMap;

use cenote_format::{
    Cells, Classes, Codec, Column, Content, Context, DType, Error, Form, Kind, Number, Result,
    Setting, Tensor, Value,
    layout::{CellBuffer, RowTable},
};

use super::{batch::inspect, destination::Destination, rounding::Precision};
use crate::Format;

/// How the cells of one declared column become cells of the dataset's.
pub struct Binding {
    /// The column as the source has it.
    pub declared: Column,
    conversion: Conversion,
}

enum Conversion {
    None,
    /// To the dataset's dtype, where each number fits.
    Cast(Cast),
    /// To the dataset's class numbers.
    Classes(ClassNumbers),
    /// From bytes to the media file that they are.
    Inspect(Kind),
    /// From a class to its name.
    Name,
}

#[derive(Clone, Copy)]
struct Cast {
    dtype: DType,
    /// Without it numbers may be rounded, since the source was declared to have this dtype.
    precision: Option<Precision>,
}

struct ClassNumbers {
    of_declared: Vec<i32>,
    by_name: HashMap<String, i32>,
}

impl Binding {
    /// A column that is read and not written.
    pub fn unwritten(declared: Column) -> Self {
        let is_label = declared.kind() == Kind::Label;
        Self { declared, conversion: if is_label { Conversion::Name } else { Conversion::None } }
    }

    /// Finds the dataset's column of this name, or adds one.
    pub fn new(declared: Column, format: Format, destination: &mut Destination) -> Result<Self> {
        let name = declared.name();
        let Some(existing) = destination.schema().get(name).cloned() else {
            destination.add_column(declared.clone())?;
            return Self::new(declared, format, destination);
        };
        if !fits(&declared, &existing) {
            return Err(Error::invalid(format!(
                "column {name:?} is {} in the source but {} in the dataset; rename one of the two, \
                 or import into a new dataset",
                declared.type_name(),
                existing.type_name()
            )));
        }
        if existing.kind() == Kind::Mask {
            check_mask_classes(&declared, &existing)?;
        }
        if matches!(existing.kind(), Kind::Label | Kind::Mask) {
            destination.add_classes(name, &declared.classes().names().collect::<Vec<_>>())?;
        }
        for (key, value) in declared.metadata() {
            add_metadata(destination, Some(name), key, value)?;
        }
        let conversion = match (declared.kind(), existing.kind(), existing.dtype()) {
            (_, Kind::Label, _) => {
                let classes = destination.schema().column(name)?.classes();
                Conversion::Classes(ClassNumbers::new(declared.classes(), classes))
            }
            (Kind::Label, ..) => Conversion::Name,
            (Kind::Bytes, kind, _) if kind.content() == Content::Media => Conversion::Inspect(kind),
            (_, kind, Some(dtype)) if kind.content() == Content::Array => {
                let precision = (declared.dtype() != Some(dtype)).then(|| Precision::of(format));
                Conversion::Cast(Cast { dtype, precision })
            }
            _ => Conversion::None,
        };
        Ok(Self { declared, conversion })
    }

    /// The dataset's numbers of the declared classes.
    pub(super) fn class_numbers(&self) -> Option<&[i32]> {
        match &self.conversion {
            Conversion::Classes(numbers) => Some(&numbers.of_declared),
            _ => None,
        }
    }

    /// Converts cells, and adds the classes that they name.
    pub fn convert(&mut self, cells: Cells, destination: &mut Destination) -> Result<Cells> {
        let converted = match (&mut self.conversion, cells.as_buffer()) {
            (Conversion::None, _) => return Ok(cells),
            (_, Some(buffer)) if buffer.is_all_null() => return Ok(cells),
            (Conversion::Cast(cast), Some(buffer)) => cast.convert_buffer(buffer).ok(),
            (Conversion::Classes(numbers), Some(buffer)) => {
                numbers.convert_buffer(buffer, &self.declared, destination)
            }
            _ => None,
        };
        if let Some(buffer) = converted {
            return Ok(buffer.into());
        }
        cells
            .into_values()?
            .into_iter()
            .map(|value| self.convert_value(value, destination))
            .collect()
    }

    fn convert_value(&mut self, value: Value, destination: &mut Destination) -> Result<Value> {
        let column = &self.declared;
        match (&mut self.conversion, value) {
            (Conversion::None, value) | (_, value @ Value::Null) => Ok(value),
            (Conversion::Inspect(kind), mut value) => inspect(*kind, &mut value).map(|()| value),
            (Conversion::Cast(cast), value) => cast.convert(value, column.name()),
            (Conversion::Classes(numbers), value) => numbers.convert(value, column, destination),
            (Conversion::Name, Value::Text(name)) => Ok(Value::Text(name)),
            (Conversion::Name, value) => {
                let number = value.as_i64().and_then(|number| usize::try_from(number).ok());
                let name = number.and_then(|number| column.classes().name(number));
                name.map(Value::from).ok_or_else(|| Error::invalid("it takes one known class"))
            }
        }
        .in_column(column.name())
    }
}

/// Adds an item of metadata, or to an object the members that it lacks. Nothing is replaced.
pub fn add_metadata(
    destination: &mut Destination,
    column: Option<&str>,
    key: &str,
    value: &serde_json::Value,
) -> Result<()> {
    let item = destination.metadata_mut(column)?.entry(key.to_owned());
    if let (Some(old), Some(new)) =
        (item.or_insert_with(|| value.clone()).as_object_mut(), value.as_object())
    {
        for (name, member) in new {
            old.entry(name).or_insert_with(|| member.clone());
        }
    }
    Ok(())
}

/// Whether the declared column's values can mean what the existing one's do.
/// Each value is still checked at its write.
fn fits(declared: &Column, existing: &Column) -> bool {
    let shapes_meet = match (declared.shape(), existing.shape()) {
        (Some(a), Some(b)) => {
            let meet = |(a, b): (&Option<_>, &Option<_>)| a.is_none() || b.is_none() || a == b;
            a.len() == b.len() && a.iter().zip(b).all(meet)
        }
        _ => true,
    };
    let same_layout = shapes_meet && declared.nesting() == existing.nesting();
    let is_bool = |column: &Column| column.dtype() == Some(DType::Bool);
    match (declared.kind(), existing.kind()) {
        (Kind::Text, Kind::Label) => {
            let rank = existing.shape().map_or(0, <[_]>::len);
            declared.nesting() == existing.nesting() + rank
        }
        (Kind::Label, Kind::Text) => same_layout && declared.is_scalar(),
        (Kind::Text, Kind::Json) => same_layout,
        (Kind::Bytes, kind) if kind.content() == Content::Media => {
            declared.nesting() == existing.nesting()
        }
        (Kind::Tensor, Kind::Label) => {
            same_layout && declared.dtype().is_some_and(DType::is_integer)
        }
        (Kind::Tensor, Kind::Timestamp) => false,
        (Kind::Tensor, kind) if kind.content() == Content::Media => {
            declared.nesting() == existing.nesting() && !declared.is_scalar()
        }
        (Kind::Tensor | Kind::Embedding, Kind::Tensor | Kind::Embedding) => {
            same_layout && is_bool(declared) == is_bool(existing)
        }
        (Kind::Tensor, kind) => same_layout && kind.content() == Content::Array,
        (own, kind) => same_layout && own == kind,
    }
}

/// A mask's pixels are class numbers, and stay as they are, so the numbers must agree.
fn check_mask_classes(declared: &Column, existing: &Column) -> Result<()> {
    let mut pairs = declared.classes().names().zip(existing.classes().names()).enumerate();
    match pairs.find(|(_, (own, theirs))| own != theirs) {
        None => Ok(()),
        Some((number, (own, theirs))) => Err(Error::invalid(format!(
            "column {:?}: the pixel value {number} means {own:?} in the source but {theirs:?} in \
             the dataset; import into a new dataset",
            declared.name()
        ))),
    }
}

impl Cast {
    fn convert_buffer(self, cells: &CellBuffer) -> Result<CellBuffer> {
        let cast = cells.cast(self.dtype)?;
        if let Some((precision, dtype)) = self.precision.zip(cells.dtype()) {
            let count = [cells.data().len() / dtype.size()];
            let given = Tensor::new(dtype, count, cells.data().clone())?;
            precision.check(&given, &Tensor::new(self.dtype, count, cast.data().clone())?, "")?;
        }
        Ok(cast)
    }

    fn convert(self, value: Value, column: &str) -> Result<Value> {
        match value {
            Value::Tensor(given) => {
                let cast = given.cast(self.dtype)?;
                self.precision
                    .map_or(Ok(()), |precision| precision.check(&given, &cast, column))?;
                Ok(cast.into())
            }
            Value::Sequence(items) => {
                let item = |item| self.convert(item, column);
                items.into_iter().map(item).collect::<Result<_>>().map(Value::Sequence)
            }
            value => Ok(value),
        }
    }
}

impl ClassNumbers {
    fn new(declared: &Classes, existing: &Classes) -> Self {
        let by_name: HashMap<_, _> = existing.names().map(str::to_owned).zip(0..).collect();
        let of_declared = declared.names().filter_map(|name| by_name.get(name).copied()).collect();
        Self { of_declared, by_name }
    }

    /// With `None` the cells must be converted one by one, which finds the bad one.
    fn convert_buffer(
        &mut self,
        cells: &CellBuffer,
        column: &Column,
        destination: &mut Destination,
    ) -> Option<CellBuffer> {
        let mut numbers = Vec::with_capacity(4 * cells.len());
        let table = if cells.content() == Content::Text {
            for (_, name) in cells.iter().flatten() {
                let number = self.of_name(str::from_utf8(name).ok()?, column, destination).ok()?;
                numbers.extend(number.to_le_bytes());
            }
            let sizes = cells.iter().map(|cell| cell.map(|_| 4));
            RowTable::of_one_form(&Form::new(Codec::Raw, DType::I32, []), sizes)
        } else {
            let given = cells.dtype().filter(|dtype| dtype.is_integer());
            let given = given.and(cells.cast(DType::I32).ok())?;
            for number in given.data().as_chunks().0 {
                let number = Number::Int(i32::from_le_bytes(*number).into());
                numbers.extend(self.of_number(number, column).ok()?.to_le_bytes());
            }
            given.table().clone()
        };
        CellBuffer::new(Content::Array, table, numbers.into()).ok()
    }

    fn convert(
        &mut self,
        value: Value,
        column: &Column,
        destination: &mut Destination,
    ) -> Result<Value> {
        match value {
            Value::Text(name) => self.of_name(&name, column, destination).map(Value::from),
            Value::Tensor(tensor) => {
                let number = |number: Number| self.of_number(number, column);
                let numbers = tensor.numbers().map(number).collect::<Result<_>>()?;
                Tensor::from_vec(tensor.shape(), numbers).map(Value::Tensor)
            }
            Value::Sequence(items) => {
                let item = |item| self.convert(item, column, destination);
                items.into_iter().map(item).collect::<Result<_>>().map(Value::Sequence)
            }
            value => Ok(value),
        }
    }

    fn of_name(
        &mut self,
        name: &str,
        column: &Column,
        destination: &mut Destination,
    ) -> Result<i32> {
        if let Some(&number) = self.by_name.get(name) {
            return Ok(number);
        }
        destination.add_classes(column.name(), &[name])?;
        let number = destination.schema().column(column.name())?.classes().number(name)? as i32;
        self.by_name.insert(name.to_owned(), number);
        Ok(number)
    }

    fn of_number(&self, number: Number, column: &Column) -> Result<i32> {
        if column.kind() != Kind::Label {
            // Nothing says that the source numbers its classes as the dataset does.
            let is_a_number = |int| (0..self.by_name.len() as i128).contains(&int);
            return match (self.by_name.get(&number.to_string()), number.as_int()) {
                (Some(&named), Some(int)) if int != named.into() && is_a_number(int) => {
                    Err(Error::invalid(format!(
                        "{int} may mean the class named \"{int}\" or class number {int}, which is \
                         another; if the source has names, give "
                    ))
                    .and_setting(Setting::new("type").set_to(format!("{}=label", column.name())))
                    .and_text("; if it has numbers, write their CLASS_NAME instead"))
                }
                (Some(&named), _) => Ok(named),
                (None, _) => Err(Error::invalid(format!(
                    "no class is named \"{number}\"; classes are matched by name, so give their names"
                ))),
            };
        }
        let at = number.as_int().and_then(|number| usize::try_from(number).ok());
        at.and_then(|at| self.of_declared.get(at).copied()).ok_or_else(|| {
            let count = self.of_declared.len();
            Error::invalid(format!(
                "there is no class number {number}: the source has {count} classes, numbered from 0"
            ))
        })
    }
}
