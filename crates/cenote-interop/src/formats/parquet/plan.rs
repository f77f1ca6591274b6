//! Makes columns of Arrow's fields: one for each leaf, or for each struct that is one sample.

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use cenote_format::{Column, DType, Error, Kind, Result};
use serde_json::Value as Json;

use super::{
    file::File,
    leaf::{Leaf, Sort, Step},
};
use crate::{
    formats::tables::{NO_ZONE, classes, column_name, nested},
    import::Sink,
    table::{self, METADATA_KEY, file::holds_files},
};

/// A `float64` gives back any decimal number of this many digits.
const FLOAT_DIGITS: u8 = 15;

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

#[derive(Clone, Debug)]
pub(super) struct Planned {
    /// Without the sequences of `leaf`, and for plain numbers without their axes, unless `is_own`.
    pub(super) column: Column,
    /// Whether an export of ours described the column.
    pub(super) is_own: bool,
    /// The top-level field that it is in.
    pub(super) root: usize,
    /// Its place among the file's leaves.
    pub(super) index: usize,
    pub(super) leaf: Leaf,
    pub(super) finish: Finish,
}

impl Planned {
    /// Whether only its values can tell which of its lists are a tensor's axes.
    pub(super) fn is_lists_of_numbers(&self) -> bool {
        matches!(self.finish, Finish::None | Finish::Classes)
            && matches!(self.leaf.sort, Sort::Numbers(_))
            && !self.is_own
            && self.leaf.lists().len() > self.leaf.nesting
    }

    /// The column in full.
    pub(super) fn declared(&self) -> Column {
        if self.is_own {
            return self.column.clone();
        }
        let mut column = self.column.clone();
        if self.is_lists_of_numbers() {
            column = column.with_shape(self.leaf.lists().into_iter().skip(self.leaf.nesting));
        }
        nested(column, self.leaf.nesting)
    }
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
        let (field, length) = match self.field.data_type() {
            DataType::FixedSizeList(item, length) => (&**item, usize::try_from(*length).ok()),
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::Map(item, _) => (&**item, None),
            _ => (plain, None),
        };
        let steps = [&self.steps[..], &[Step::Items(length)]].concat();
        Self { steps, plain: plain.data_type(), field, ..self.clone() }
    }

    fn member(&self, members: &'a Fields, at: usize) -> Self {
        let plain = &members[at];
        let field = match self.field.data_type() {
            DataType::Struct(annotated) => annotated.get(at).unwrap_or(plain),
            _ => plain,
        };
        Self {
            name: format!("{}/{}", self.name, column_name(plain.name(), at)),
            steps: [&self.steps[..], &[Step::Member(at)]].concat(),
            plain: plain.data_type(),
            field,
            feature: bare(&self.feature[plain.name()]),
        }
    }

    fn leaf(&self, sort: Sort, casts: &[DataType]) -> Leaf {
        Leaf { steps: self.steps.clone(), sort, casts: casts.to_vec(), nesting: self.lists() }
    }

    /// The leaf of a list of numbers, read as a vector.
    fn vector(&self) -> Option<(Leaf, DType)> {
        let DataType::List(item) = self.plain else { return None };
        let dtype = dtype(item.data_type())?;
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

fn dtype(data_type: &DataType) -> Option<DType> {
    cenote_arrow::dtype_of(data_type).filter(|_| !data_type.is_temporal())
}

struct Planner<'s> {
    sink: &'s mut Sink,
    planned: Vec<Planned>,
    root: usize,
    leaves: usize,
    /// The column that an export of ours put in the top-level field.
    own: Option<Column>,
}

pub(super) fn plan(file: &File, sink: &mut Sink) -> Result<Vec<Planned>> {
    let features = file.annotated.metadata().get("huggingface");
    let features: Json =
        features.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let mut planner = Planner { sink, planned: Vec::new(), root: 0, leaves: 0, own: None };
    for (root, (plain, field)) in
        file.schema().fields().iter().zip(file.annotated.fields()).enumerate()
    {
        let name = column_name(field.name(), root);
        let own =
            field.metadata().get(METADATA_KEY).and_then(|text| serde_json::from_str(text).ok());
        // Another tool may have kept the metadata and changed the values.
        let fits = |own: &Column| cenote_arrow::file_type(own).equals_datatype(field.data_type());
        (planner.root, planner.own) = (root, own.filter(fits).map(|own| own.with_name(&name)));
        let feature = bare(&features["info"]["features"][field.name()]);
        planner.walk(Node { name, steps: Vec::new(), plain: plain.data_type(), field, feature })?;
    }
    let mut planned = planner.planned;
    let names = table::distinct(planned.iter().map(|own| own.column.name()));
    for (own, name) in planned.iter_mut().zip(names).filter(|(own, name)| own.column.name() != name)
    {
        sink.warn(&format!("a second column {:?} is named {name:?}", own.column.name()));
        own.column = own.column.clone().with_name(name);
    }
    Ok(planned)
}

impl Planner<'_> {
    fn walk(&mut self, node: Node) -> Result<()> {
        match node.plain {
            DataType::List(item) | DataType::Map(item, _) => {
                let Some(settings) = node.extension("arrow.fixed_shape_tensor") else {
                    return self.walk(node.items(item));
                };
                let (Some((leaf, dtype)), Some(shape)) =
                    (node.vector(), lengths(&settings["shape"]))
                else {
                    return Err(unreadable(&node));
                };
                let order = permutation(&node, &settings, shape.len())?;
                let axes = (0..shape.len())
                    .map(|at| Some(shape[order.as_ref().map_or(at, |own| own[at])]));
                let column = Column::tensor(&node.name, dtype).with_shape(axes);
                self.add(column, leaf, Finish::Reshape { shape, order }, 1);
                Ok(())
            }
            DataType::Struct(members) if self.sample(&node, members)? => Ok(()),
            DataType::Struct(members) => {
                (0..members.len()).try_for_each(|at| self.walk(node.member(members, at)))
            }
            DataType::Null => {
                self.leaves += 1;
                self.sink.warn(&format!("column {:?} was left out: it has only nulls", node.name));
                Ok(())
            }
            _ => self.element(&node),
        }
    }

    /// Plans a struct that is a file or a tensor, and says whether it is one.
    fn sample(&mut self, node: &Node, members: &Fields) -> Result<bool> {
        let member =
            |name| Some(node.member(members, members.find(name).filter(|_| members.len() == 2)?.0));
        if let (Some(bytes), Some(path)) = (member("bytes"), member("path"))
            && matches!(bytes.plain, DataType::Binary | DataType::Null)
            && matches!(path.plain, DataType::Utf8 | DataType::Null)
        {
            let kind = match node.feature["_type"].as_str() {
                Some("Image") => Kind::Image,
                Some("Audio") => Kind::Audio,
                Some("Video") => Kind::Video,
                _ => Kind::Bytes,
            };
            let finish = Finish::File { path: path.leaf(Sort::Text, &[DataType::Utf8]) };
            let leaf = bytes.leaf(Sort::Bytes, &[DataType::Binary]);
            self.add(Column::new(&node.name, kind), leaf, finish, 2);
            return Ok(true);
        }
        let own = self.own.as_ref().filter(|own| !holds_files(own)).map(|_| Json::Null);
        let Some(settings) = node.extension("arrow.variable_shape_tensor").or(own) else {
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
        let (name, annotated) = (&node.name, node.field.data_type());
        // Parquet has no type for some of Arrow's times, and stores them as plain integers.
        let is_restored = node.plain.is_integer() && annotated.is_temporal();
        let is_duration = matches!(annotated, T::Duration(_));
        let data_type = if is_restored && !is_duration { annotated } else { node.plain };
        let numbers = |dtype| {
            (
                Column::scalar(name, dtype),
                Sort::Numbers(dtype),
                vec![cenote_arrow::number_type(dtype)],
            )
        };
        let text = |kind| (Column::new(name, kind), Sort::Text, vec![data_type.clone(), T::Utf8]);
        let time = |unit, casts| (Column::new(name, Kind::Timestamp), Sort::Time(unit), casts);
        let (mut column, sort, casts) = match *data_type {
            T::Int8 if node.extension("arrow.bool8").is_some() => numbers(DType::Bool),
            T::Utf8 if node.extension("arrow.json").is_some() => text(Kind::Json),
            T::Utf8 | T::Time32(_) | T::Time64(_) | T::Interval(_) => text(Kind::Text),
            T::FixedSizeBinary(16) if node.extension("arrow.uuid").is_some() => {
                (Column::text(name), Sort::Uuid, vec![T::Binary])
            }
            T::Binary | T::FixedSizeBinary(_) => {
                (Column::new(name, Kind::Bytes), Sort::Bytes, vec![T::Binary])
            }
            T::Timestamp(unit, ref zone) => {
                zone.is_none().then(|| self.sink.warn_at(NO_ZONE, format_args!("column {name:?}")));
                time(unit, vec![T::Int64])
            }
            T::Date32 | T::Date64 => {
                time(TimeUnit::Millisecond, vec![data_type.clone(), T::Date64, T::Int64])
            }
            T::Decimal128(..=18, 0) => numbers(DType::I64),
            T::Decimal128(..=FLOAT_DIGITS, _) => numbers(DType::F64),
            T::Decimal128(..) | T::Decimal256(..) => {
                self.sink
                    .warn(&format!("column {name:?} is text, since no dtype holds all its digits"));
                text(Kind::Text)
            }
            _ => numbers(dtype(data_type).ok_or_else(|| unreadable(node))?),
        };
        if let T::Duration(unit) = annotated {
            column = column.with_metadata("unit", unit.to_string().replace('µ', "u"));
        }
        let (mut leaf, mut finish) = (node.leaf(sort, &casts), Finish::None);
        if let Sort::Numbers(dtype) = sort {
            leaf.nesting = 0;
            if let Some(names) = node.feature["names"].as_array().filter(|_| dtype.is_integer()) {
                column =
                    Column::new(name, Kind::Label).with_classes(classes(name, names, self.sink));
                (leaf.nesting, finish) = (node.lists().saturating_sub(1), Finish::Classes);
            }
        }
        self.add(column, leaf, finish, 1);
        Ok(())
    }

    fn add(&mut self, column: Column, mut leaf: Leaf, finish: Finish, leaves: usize) {
        let own = self.own.take();
        if let Some(own) = &own {
            leaf.nesting = own.nesting();
            // An empty tensor takes the lengths of its later axes from these.
            let lists = leaf.steps.iter_mut().filter(|step| matches!(step, Step::Items(_)));
            let axes = own.shape().filter(|_| !matches!(finish, Finish::Shaped { .. }));
            for (step, axis) in lists.skip(own.nesting()).zip(axes.unwrap_or_default()) {
                *step = Step::Items(*axis);
            }
        }
        let (is_own, root, index) = (own.is_some(), self.root, self.leaves);
        self.planned.push(Planned {
            column: own.unwrap_or(column),
            is_own,
            root,
            index,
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
    let (name, data_type) = (&node.name, node.field.data_type());
    Error::unsupported(format!(
        "column {name:?} has the type {data_type}, which cannot be imported"
    ))
}
