//! Which columns have an item for each object, and how those items are picked and joined.

use cenote_format::{Column, Context, DType, Error, Kind, Result, Setting, Shape, Tensor, Value};

use super::output::Output;

/// The names that importers give to classes of objects, and others that are in wide use.
const LABELS: &[&str] =
    &["labels", "label", "classes", "categories", "category", "category_ids", "category_id"];
/// Likewise for what else is known of each object.
const PROPERTIES: &[&str] = &[
    "annotation_ids",
    "area",
    "areas",
    "difficult",
    "iscrowd",
    "iscrowds",
    "keypoint_scores",
    "occluded",
    "poses",
    "scores",
    "super_categories",
    "track_ids",
    "truncated",
];

/// A column's group, and its name within that.
fn split(column: &Column) -> (&str, &str) {
    column.name().rsplit_once('/').unwrap_or(("", column.name()))
}

fn is_boxes(column: &Column) -> bool {
    matches!(column.kind(), Kind::Boxes { .. }) && column.nesting() == 0
}

/// Whether its kind says that it has an item for each object.
fn has_shapes(column: &Column) -> bool {
    match column.kind() {
        Kind::InstanceMasks | Kind::Keypoints => column.nesting() == 0,
        Kind::Polygons => true,
        _ => is_boxes(column),
    }
}

fn has_items(column: &Column) -> bool {
    column.nesting() > 0 || column.shape().is_none_or(|shape| shape.first() == Some(&None))
}

fn has_known_name(column: &Column) -> bool {
    let name = split(column).1;
    match column.kind() {
        Kind::Json if column.nesting() == 0 => name == "attributes",
        _ => has_items(column) && (LABELS.contains(&name) || PROPERTIES.contains(&name)),
    }
}

/// Of these columns, the one that lists the objects for which `column` has an item each. Those are
/// the boxes of its group, or else its first shapes. `named` is what the caller has it follow.
pub(super) fn lister(
    columns: &[&Column],
    column: &Column,
    named: Option<Option<&str>>,
) -> Result<Option<usize>> {
    let find = |wanted: &dyn Fn(&Column) -> bool| columns.iter().position(|other| wanted(other));
    if let Some(boxes) = named_boxes(columns, named) {
        if !has_items(column) && column.kind() != Kind::Json {
            let type_name = column.type_name();
            return Err(Error::invalid(format!("it is {type_name}, with no item for each box")));
        }
        return Ok(Some(boxes));
    } else if is_boxes(column) {
        return Ok(find(&|other| other.name() == column.name()));
    }
    let in_group = |other: &Column| split(other).0 == split(column).0;
    let first_boxes = find(&|other| in_group(other) && is_boxes(other));
    let Some(first) = first_boxes.or_else(|| find(&|other| in_group(other) && has_shapes(other)))
    else {
        return Ok(None);
    };
    let unclear = |fault: String, boxes: &Column| {
        let setting = Setting::new("follow").set_to(format!("{}={}", column.name(), boxes.name()));
        Error::invalid(format!("{fault}; say so with ")).and_setting(setting)
    };
    if !has_shapes(column) && (named.is_some() || !has_known_name(column)) {
        let has_classes = |other: &Column| other.kind() == Kind::Label && has_items(other);
        let known = find(&|other| in_group(other) && has_classes(other) && has_known_name(other));
        // A query's `labels + 1` is plain numbers.
        let has_numbers = column.kind() == Kind::Tensor
            && column.dtype().is_some_and(DType::is_integer)
            && column.shape() == Some(&[None]);
        if named.is_none()
            && (has_classes(column) || has_numbers)
            && known.is_none()
            && first_boxes.is_some()
        {
            let fault = "it may have a class for each box".to_owned();
            return Err(unclear(fault, columns[first]).and_text(", or let it follow nothing"));
        }
        return Ok(None);
    }
    let usual = find(&|other| in_group(other) && is_boxes(other) && split(other).1 == "boxes");
    let mut rivals = columns[first + 1..].iter().filter(|other| in_group(other) && is_boxes(other));
    match rivals.next().filter(|_| usual.is_none()) {
        Some(rival) => {
            let fault =
                format!("it may be of {:?} or of {:?}", columns[first].name(), rival.name());
            Err(unclear(fault, columns[first]))
        }
        None => Ok(usual.or(Some(first))),
    }
}

/// The place of the column that the caller named, if that has boxes.
pub(crate) fn named_boxes(columns: &[&Column], named: Option<Option<&str>>) -> Option<usize> {
    let name = named.flatten()?;
    columns.iter().position(|other| other.name() == name && is_boxes(other))
}

/// Some of a row's objects.
pub(super) struct Kept {
    /// How many there were.
    pub(super) all: usize,
    pub(super) numbers: Vec<usize>,
}

impl Kept {
    /// All those that a cell has.
    pub(super) fn all_of(value: Option<&Value>) -> Self {
        let all = match value {
            Some(Value::Tensor(array)) => array.shape().first().copied().unwrap_or(0),
            Some(Value::Sequence(items)) => items.len(),
            _ => 0,
        };
        Self { all, numbers: (0..all).collect() }
    }

    pub(super) fn check(&self, output: &Output, items: usize) -> Result<()> {
        if items == self.all {
            return Ok(());
        }
        let fault = format!("it has {items} items for {} objects", self.all);
        if has_shapes(&output.config.column) {
            return Err(Error::invalid(format!("{fault}; leave it out, or mend the row")));
        }
        let setting = Setting::new("follow").set_to(format!("{}=", output.stored_name));
        Err(Error::invalid(format!("{fault}; if they are not theirs, give ")).and_setting(setting))
    }

    /// Their items of a cell.
    pub(super) fn select(&self, output: &Output, value: &Value) -> Result<Value> {
        if let Some(items) = json_items(output, value) {
            self.check(output, items.len())?;
            return Ok(json_text(self.numbers.iter().map(|&at| items[at].clone())));
        }
        if !matches!(value, Value::Tensor(_) | Value::Sequence(_)) {
            return Ok(value.clone());
        }
        self.check(output, Self::all_of(Some(value)).all)?;
        Ok(match value {
            _ if self.numbers.len() == self.all => value.clone(),
            Value::Tensor(array) => {
                let bytes = array.data().len() / self.all;
                let items = self.numbers.iter().map(|at| &array.data()[at * bytes..][..bytes]);
                with_length(array, self.numbers.len(), Vec::from_iter(items).concat())?
            }
            Value::Sequence(items) => {
                Value::Sequence(self.numbers.iter().map(|&at| items[at].clone()).collect())
            }
            _ => value.clone(),
        })
    }
}

/// The items of several rows' cells, each with its number of objects. It is NULL if some objects
/// have no item.
pub(super) fn join(output: &Output, parts: &[(Value, usize)]) -> Result<Value> {
    if parts.iter().any(|(value, objects)| value.is_null() && *objects > 0) {
        return Ok(Value::Null);
    }
    let values = || parts.iter().map(|(value, _)| value).filter(|value| !value.is_null());
    let Some(first) = values().next() else { return Ok(Value::Null) };
    match first {
        Value::Sequence(_) => {
            let items = values().flat_map(|value| match value {
                Value::Sequence(items) => items.clone(),
                _ => Vec::new(),
            });
            Ok(Value::Sequence(items.collect()))
        }
        Value::Tensor(first) => {
            let arrays = values().filter_map(Value::as_tensor);
            let has_items = |array: &&Tensor| array.shape().first().is_some_and(|&len| len > 0);
            let arrays: Vec<&Tensor> = arrays.filter(has_items).collect();
            let Some(&like) = arrays.first() else { return Ok(first.clone().into()) };
            let differs = |array: &&&Tensor| array.shape()[1..] != like.shape()[1..];
            if let Some(other) = arrays.iter().find(differs) {
                let [found, wanted] = [other, like].map(Tensor::shape);
                return Err(Error::invalid(format!("{found:?} cannot be joined to {wanted:?}")));
            }
            let mut data = Vec::with_capacity(arrays.iter().map(|it| it.data().len()).sum());
            for array in &arrays {
                let array = array.cast(like.dtype()).within(|| "joining objects")?;
                data.extend_from_slice(array.data());
            }
            with_length(like, arrays.iter().map(|array| array.shape()[0]).sum(), data)
        }
        _ if json_items(output, first).is_some() => {
            Ok(json_text(values().filter_map(|value| json_items(output, value)).flatten()))
        }
        _ => Ok(first.clone()),
    }
}

fn with_length(like: &Tensor, length: usize, data: Vec<u8>) -> Result<Value> {
    let mut shape = Shape::from_slice(like.shape());
    shape[0] = length;
    Tensor::new(like.dtype(), shape, data).map(Value::Tensor)
}

fn json_items(output: &Output, value: &Value) -> Option<Vec<serde_json::Value>> {
    serde_json::from_str(value.as_str().filter(|_| output.kind() == Kind::Json)?).ok()
}

fn json_text(items: impl Iterator<Item = serde_json::Value>) -> Value {
    Value::Text(items.collect::<serde_json::Value>().to_string())
}
