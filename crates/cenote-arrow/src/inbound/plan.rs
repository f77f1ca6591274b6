//! Makes columns of Arrow's fields: one for each leaf, or for each struct that is one sample.

use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use cenote_format::{Classes, Column, DType, Error, Kind, Metadata, Result};
use cenote_media::file::holds_files;
use serde_json::Value as Json;

use super::{
    column::{Finish, MappedColumn},
    leaf::{Leaf, Sort, Step},
    names::{column_name, distinct},
};
use crate::{dtype_of, file_type, number_type};

/// A `float64` gives back any decimal number of this many digits.
const FLOAT_DIGITS: u8 = 15;
/// Where Cenote describes a column in its field's metadata, and a dataset in the schema's.
const DESCRIPTION: &str = "cenote";

/// The columns of a table in Arrow.
///
/// A struct gives a column for each member, unless it is a file or a tensor. Arrow's tensor types
/// and Hugging Face's `Image`, `Audio`, `Video` and `ClassLabel` keep their meaning.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Mapping {
    /// In the order of the schema.
    pub columns: Vec<MappedColumn>,
    /// The names of those that can only hold nulls, and so have no type.
    pub null_columns: Vec<String>,
    /// What was renamed, or taken in a way that may surprise.
    pub warnings: Vec<Warning>,
    /// The dataset's, if Cenote wrote the table.
    pub metadata: Metadata,
}

/// Something that a [`Mapping`] did which the table's owner should know.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Warning {
    /// What it did.
    pub text: String,
    /// To what, where the same text may come for several.
    pub place: Option<String>,
}

/// Where the walk is.
#[derive(Clone)]
struct Node<'a> {
    name: String,
    steps: Vec<Step>,
    /// The type in the batches, and the field as Arrow wrote it.
    plain: &'a DataType,
    field: &'a Field,
    /// What Hugging Face calls it.
    feature: &'a Json,
}

impl<'a> Node<'a> {
    fn lists(&self) -> usize {
        self.steps.iter().filter(|step| matches!(step, Step::Items(_))).count()
    }

    fn items(&self, plain: &'a Field) -> Self {
        let field = item_of(value_type(self.field)).unwrap_or(plain);
        let length = match value_type(self.field) {
            DataType::FixedSizeList(_, length) => usize::try_from(*length).ok(),
            _ => None,
        };
        let steps = [&self.steps[..], &[Step::Items(length)]].concat();
        Self { steps, plain: value_type(plain), field, ..self.clone() }
    }

    fn member(&self, members: &'a Fields, at: usize) -> Self {
        let plain = &members[at];
        let field = match value_type(self.field) {
            DataType::Struct(annotated) => annotated.get(at).unwrap_or(plain),
            _ => plain,
        };
        Self {
            name: format!("{}/{}", self.name, column_name(plain.name(), at)),
            steps: [&self.steps[..], &[Step::Member(at)]].concat(),
            plain: value_type(plain),
            field,
            feature: bare(&self.feature[plain.name()]),
        }
    }

    fn leaf(&self, sort: Sort, casts: &[DataType]) -> Leaf {
        Leaf { steps: self.steps.clone(), sort, casts: casts.to_vec(), nesting: self.lists() }
    }

    /// The leaf of a list of numbers, read as a vector.
    fn vector(&self) -> Option<(Leaf, DType)> {
        let item = item_of(self.plain)?;
        let dtype = dtype(value_type(item))?;
        let leaf = self.items(item).leaf(Sort::Numbers(dtype), &[]);
        Some((Leaf { nesting: self.lists(), ..leaf }, dtype))
    }

    /// The settings of an extension type, if it has that one.
    fn extension(&self, name: &str) -> Option<Json> {
        let settings = self.field.extension_type_metadata().unwrap_or_default();
        (self.field.extension_type_name() == Some(name))
            .then(|| serde_json::from_str(settings).unwrap_or_default())
    }
}

/// A feature without the lists around it, which Arrow's types have too.
fn bare(feature: &Json) -> &Json {
    match feature {
        Json::Array(items) => items.first().map_or(feature, bare),
        _ if feature["_type"].is_string() && feature.get("feature").is_some() => {
            bare(&feature["feature"])
        }
        _ => feature,
    }
}

/// The type of a field's values, however they are encoded.
fn value_type(field: &Field) -> &DataType {
    match field.data_type() {
        DataType::Dictionary(_, values) => values,
        DataType::RunEndEncoded(_, values) => value_type(values),
        other => other,
    }
}

/// The items of any sort of list.
fn item_of(data_type: &DataType) -> Option<&Field> {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item)
        | DataType::Map(item, _) => Some(item),
        _ => None,
    }
}

fn is_binary(data_type: &DataType) -> bool {
    use DataType as T;
    matches!(data_type, T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary(_))
}

fn dtype(data_type: &DataType) -> Option<DType> {
    dtype_of(data_type).filter(|_| !data_type.is_temporal())
}

#[derive(Default)]
struct Planner {
    mapping: Mapping,
    field: usize,
    leaves: usize,
    /// The column that Cenote put in the top-level field.
    described: Option<Column>,
}

impl Mapping {
    /// The columns of record batches with this schema.
    pub fn new(schema: &Schema) -> Result<Self> {
        Self::of_stored(schema, schema)
    }

    /// The columns of a table that had the schema `written`, and whose batches come back from a
    /// file with the plainer types of `read`.
    pub fn of_stored(read: &Schema, written: &Schema) -> Result<Self> {
        let features: Json = parsed(written.metadata().get("huggingface")).unwrap_or_default();
        let mut planner = Planner::default();
        for (at, (plain, field)) in read.fields().iter().zip(written.fields()).enumerate() {
            let name = column_name(field.name(), at);
            // Another tool may have kept the metadata and changed the values.
            let described = parsed::<Column>(field.metadata().get(DESCRIPTION))
                .filter(|column| file_type(column).equals_datatype(field.data_type()));
            planner.described = described.map(|column| column.with_name(&name));
            planner.field = at;
            let feature = bare(&features["info"]["features"][field.name()]);
            planner.walk(Node {
                name,
                steps: Vec::new(),
                plain: value_type(plain),
                field,
                feature,
            })?;
        }
        let mut mapping = planner.mapping;
        let names = distinct(mapping.columns.iter().map(MappedColumn::name));
        for (mapped, name) in mapping.columns.iter_mut().zip(names) {
            if mapped.name() != name {
                let text = format!("a second column {:?} is named {name:?}", mapped.name());
                mapping.warnings.push(Warning { text, place: None });
                mapped.column = mapped.column.clone().with_name(name);
            }
        }
        mapping.metadata = parsed(written.metadata().get(DESCRIPTION)).unwrap_or_default();
        Ok(mapping)
    }
}

fn parsed<T: serde::de::DeserializeOwned>(text: Option<&String>) -> Option<T> {
    serde_json::from_str(text?).ok()
}

impl Planner {
    fn warn(&mut self, text: impl Into<String>, place: Option<String>) {
        self.mapping.warnings.push(Warning { text: text.into(), place });
    }

    fn walk(&mut self, node: Node) -> Result<()> {
        match (node.plain, item_of(node.plain)) {
            (_, Some(item)) => match node.extension("arrow.fixed_shape_tensor") {
                Some(settings) => self.fixed_tensor(&node, &settings),
                None => self.walk(node.items(item)),
            },
            (DataType::Struct(members), _) if self.sample(&node, members)? => Ok(()),
            (DataType::Struct(members), _) => {
                (0..members.len()).try_for_each(|at| self.walk(node.member(members, at)))
            }
            (DataType::Null, _) => {
                self.leaves += 1;
                self.mapping.null_columns.push(node.name);
                Ok(())
            }
            _ => self.element(&node),
        }
    }

    fn fixed_tensor(&mut self, node: &Node, settings: &Json) -> Result<()> {
        let (Some((leaf, dtype)), Some(shape)) = (node.vector(), lengths(&settings["shape"]))
        else {
            return Err(unreadable(node));
        };
        let order = permutation(node, settings, shape.len())?;
        let axis = |at: usize| Some(shape[order.as_ref().map_or(at, |order| order[at])]);
        let column = Column::tensor(&node.name, dtype).with_shape((0..shape.len()).map(axis));
        self.add(column, leaf, Finish::Reshape { shape, order }, 1);
        Ok(())
    }

    /// Plans a struct that is a file or a tensor, and says whether it is one.
    fn sample(&mut self, node: &Node, members: &Fields) -> Result<bool> {
        let member =
            |name| Some(node.member(members, members.find(name).filter(|_| members.len() == 2)?.0));
        if let (Some(bytes), Some(path)) = (member("bytes"), member("path"))
            && (is_binary(bytes.plain) || bytes.plain.is_null())
            && (path.plain.is_string() || path.plain.is_null())
        {
            let kind = match node.feature["_type"].as_str() {
                Some("Image") => Kind::Image,
                Some("Audio") => Kind::Audio,
                Some("Video") => Kind::Video,
                _ => Kind::Bytes,
            };
            let finish = Finish::File { path: path.leaf(Sort::Text, &[]) };
            let leaf = bytes.leaf(Sort::Bytes, &[]);
            self.add(Column::new(&node.name, kind), leaf, finish, 2);
            return Ok(true);
        }
        let described = self.described.as_ref().filter(|column| !holds_files(column));
        let Some(settings) =
            node.extension("arrow.variable_shape_tensor").or(described.map(|_| Json::Null))
        else {
            return Ok(false);
        };
        let vector = |name| member(name)?.vector();
        let (Some((leaf, dtype)), Some((shape, _))) = (vector("data"), vector("shape")) else {
            return Err(unreadable(node));
        };
        let (mut column, mut order) = (Column::tensor(&node.name, dtype), None);
        if let Some(&Some(rank)) = shape.lists().last() {
            column = column.with_shape(vec![None; rank.min(64)]);
            order = permutation(node, &settings, rank)?;
        }
        self.add(column, leaf, Finish::Shaped { shape, order }, 2);
        Ok(true)
    }

    fn element(&mut self, node: &Node) -> Result<()> {
        use DataType as T;
        let (name, annotated) = (&node.name, value_type(node.field));
        // Parquet has no type for some of Arrow's times, and stores them as plain integers.
        let is_restored = node.plain.is_integer() && annotated.is_temporal();
        let is_duration = matches!(annotated, T::Duration(_));
        let data_type = if is_restored && !is_duration { annotated } else { node.plain };
        let numbers =
            |dtype| (Column::scalar(name, dtype), Sort::Numbers(dtype), vec![number_type(dtype)]);
        let text = |kind| (Column::new(name, kind), Sort::Text, vec![data_type.clone()]);
        let time = |unit, casts| (Column::new(name, Kind::Timestamp), Sort::Time(unit), casts);
        let classes = node.feature["names"].as_array().filter(|_| data_type.is_integer());
        let (mut column, sort, casts) = match *data_type {
            _ if classes.is_some() => numbers(DType::I64),
            T::Duration(_) => numbers(DType::I64),
            T::Int8 if node.extension("arrow.bool8").is_some() => numbers(DType::Bool),
            T::Utf8 | T::LargeUtf8 | T::Utf8View if node.extension("arrow.json").is_some() => {
                text(Kind::Json)
            }
            T::Utf8 | T::LargeUtf8 | T::Utf8View => text(Kind::Text),
            T::Time32(_) | T::Time64(_) | T::Interval(_) => text(Kind::Text),
            T::FixedSizeBinary(16) if node.extension("arrow.uuid").is_some() => {
                (Column::text(name), Sort::Uuid, Vec::new())
            }
            _ if is_binary(data_type) => (Column::new(name, Kind::Bytes), Sort::Bytes, Vec::new()),
            T::Timestamp(unit, ref zone) => {
                if zone.is_none() {
                    self.warn(
                        "a time with no zone was taken as UTC",
                        Some(format!("column {name:?}")),
                    );
                }
                time(unit, vec![T::Int64])
            }
            T::Date32 | T::Date64 => {
                time(TimeUnit::Millisecond, vec![data_type.clone(), T::Date64, T::Int64])
            }
            T::Decimal32(_, 0) | T::Decimal64(_, 0) | T::Decimal128(..=18, 0) => {
                numbers(DType::I64)
            }
            T::Decimal32(..)
            | T::Decimal64(..=FLOAT_DIGITS, _)
            | T::Decimal128(..=FLOAT_DIGITS, _) => numbers(DType::F64),
            T::Decimal64(..) | T::Decimal128(..) | T::Decimal256(..) => {
                self.warn(
                    format!("column {name:?} is text, since no dtype holds all its digits"),
                    None,
                );
                text(Kind::Text)
            }
            _ => numbers(dtype(data_type).ok_or_else(|| unreadable(node))?),
        };
        if let T::Duration(unit) = annotated {
            column = column.with_metadata("unit", unit.to_string().replace('µ', "u"));
        }
        let (mut leaf, mut finish) = (node.leaf(sort, &casts), Finish::None);
        if let Some(names) = classes {
            column = Column::new(name, Kind::Label).with_classes(self.classes(name, names));
            leaf.nesting = node.lists().saturating_sub(1);
            finish = Finish::Classes;
        } else if let Sort::Numbers(_) = sort {
            leaf.nesting = 0;
        }
        self.add(column, leaf, finish, 1);
        Ok(())
    }

    /// Classes that keep their numbers, even where two have one name.
    fn classes(&mut self, column: &str, names: &[Json]) -> Classes {
        let text = |name: &Json| name.as_str().map_or(name.to_string(), str::to_owned);
        let names: Vec<_> = names.iter().map(text).collect();
        let unique = distinct(names.iter().map(String::as_str));
        for (_, renamed) in names.iter().zip(&unique).filter(|(name, unique)| name != unique) {
            let text =
                format!("classes of column {column:?} share a name, so a number was put after it");
            self.warn(text, Some(renamed.clone()));
        }
        unique.iter().collect()
    }

    fn add(&mut self, column: Column, mut leaf: Leaf, finish: Finish, leaves: usize) {
        let described = self.described.take();
        if let Some(column) = &described {
            leaf.nesting = column.nesting();
            // An empty tensor takes the lengths of its later axes from these.
            let lists = leaf.steps.iter_mut().filter(|step| matches!(step, Step::Items(_)));
            let axes = column.shape().filter(|_| !matches!(finish, Finish::Shaped { .. }));
            for (step, axis) in lists.skip(column.nesting()).zip(axes.unwrap_or_default()) {
                *step = Step::Items(*axis);
            }
        }
        self.mapping.columns.push(MappedColumn {
            is_described: described.is_some(),
            column: described.unwrap_or(column),
            field: self.field,
            leaf_index: self.leaves,
            leaf,
            finish,
        });
        self.leaves += leaves;
    }
}

fn lengths(json: &Json) -> Option<Vec<usize>> {
    serde_json::from_value(json.clone()).ok()
}

/// The order of a tensor's stored axes that gives its logical ones.
fn permutation(node: &Node, settings: &Json, rank: usize) -> Result<Option<Vec<usize>>> {
    match lengths(&settings["permutation"]) {
        Some(order) if order.len() != rank || (0..rank).any(|axis| !order.contains(&axis)) => {
            Err(unreadable(node))
        }
        order => Ok(order),
    }
}

fn unreadable(node: &Node) -> Error {
    let name = &node.name;
    Error::unsupported(match node.field.data_type() {
        DataType::Union(..) => format!("column {name:?} is a union, which cannot be imported"),
        other => format!("column {name:?} has the type {other}, which cannot be imported"),
    })
}
