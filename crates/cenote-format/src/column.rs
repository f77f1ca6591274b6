//! One column's name, type and settings.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{
    BoxFormat, BoxUnit, Classes, Codec, Content, DType, Error, Kind, Result, form::is_default,
    tensor::MAX_RANK,
};

/// Free-form JSON values by name, on a dataset or a column.
pub type Metadata = BTreeMap<String, serde_json::Value>;

/// How deep an item of metadata may nest.
pub(crate) const MAX_METADATA_DEPTH: usize = 64;

/// Refuses metadata that is too deep to read back.
pub(crate) fn check_metadata(metadata: &Metadata) -> Result<()> {
    fn fits(value: &serde_json::Value, depth: usize) -> bool {
        match value {
            serde_json::Value::Array(items) => {
                depth > 0 && items.iter().all(|item| fits(item, depth - 1))
            }
            serde_json::Value::Object(items) => {
                depth > 0 && items.values().all(|item| fits(item, depth - 1))
            }
            _ => true,
        }
    }
    match metadata.iter().find(|(_, value)| !fits(value, MAX_METADATA_DEPTH)) {
        Some((key, _)) => Err(Error::invalid(format!(
            "metadata {key:?} nests more than {MAX_METADATA_DEPTH} deep"
        ))),
        None => Ok(()),
    }
}

/// How deep sequences may nest.
const MAX_NESTING: u8 = 4;

/// What stored data calls a column. It outlives a rename.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ColumnId(pub(crate) u64);

/// How arrays, text and bytes are stored. Encoded media are never compressed again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Compression {
    /// zstd, in each block where that saves an eighth or more.
    #[default]
    Zstd,
    /// Plain.
    None,
}

/// A column's name, type and settings. `a/b` names column `b` in group `a`.
///
/// ```
/// use cenote_format::{Column, DType, Kind};
///
/// let points = Column::tensor("points", DType::F32).with_shape([None, Some(3)]);
/// let frames = Column::new("frames", Kind::Image).into_sequence();
/// assert_eq!(points.type_name(), "tensor float32 ?×3");
/// assert_eq!(frames.type_name(), "sequence of image");
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub(crate) id: ColumnId,
    pub(crate) name: String,
    kind: Kind,
    dtype: Option<DType>,
    shape: Option<Vec<Option<usize>>>,
    #[serde(default, skip_serializing_if = "is_default")]
    nesting: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    codec: Option<Codec>,
    #[serde(default, skip_serializing_if = "is_default")]
    ignore_exif: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    compression: Compression,
    #[serde(default, skip_serializing_if = "is_default")]
    classes: Classes,
    #[serde(default, skip_serializing_if = "is_default")]
    metadata: Metadata,
}

impl Column {
    /// A column of any kind, with that kind's usual dtype and shape.
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self {
            id: ColumnId::default(),
            name: name.into(),
            kind,
            dtype: kind.default_dtype(),
            shape: kind.shapes().first().map(|shape| shape.to_vec()),
            nesting: u8::from(kind == Kind::Polygons),
            codec: None,
            ignore_exif: false,
            compression: Compression::default(),
            classes: Classes::default(),
            metadata: Metadata::new(),
        }
    }

    /// Arrays of any shape.
    pub fn tensor(name: impl Into<String>, dtype: DType) -> Self {
        Self::new(name, Kind::Tensor).with_dtype(dtype)
    }

    /// One number or boolean a row.
    pub fn scalar(name: impl Into<String>, dtype: DType) -> Self {
        Self::tensor(name, dtype).with_shape([])
    }

    /// Vectors of `length` `float32`s.
    pub fn embedding(name: impl Into<String>, length: usize) -> Self {
        Self::new(name, Kind::Embedding).with_shape([Some(length)])
    }

    /// Text.
    pub fn text(name: impl Into<String>) -> Self {
        Self::new(name, Kind::Text)
    }

    /// Images, kept as they are given: files byte for byte, arrays as arrays.
    pub fn image(name: impl Into<String>) -> Self {
        Self::new(name, Kind::Image)
    }

    /// One class a row.
    pub fn label(name: impl Into<String>, classes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self::new(name, Kind::Label).with_classes(classes.into_iter().collect())
    }

    /// Any number of classes a row.
    pub fn labels(name: impl Into<String>, classes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self::label(name, classes).with_shape([None])
    }

    /// Any number of `float32` boxes a row.
    pub fn boxes(name: impl Into<String>, format: BoxFormat, unit: BoxUnit) -> Self {
        Self::new(name, Kind::Boxes { format, unit })
    }

    /// The same column under another name.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Fixes the dtype.
    #[must_use]
    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Fixes the rank, and the length of each axis that is not `None`.
    #[must_use]
    pub fn with_shape(self, shape: impl IntoIterator<Item = Option<usize>>) -> Self {
        Self { shape: Some(shape.into_iter().collect()), ..self }
    }

    /// Takes only files of this encoding. An image or mask column encodes arrays to it.
    #[must_use]
    pub fn with_codec(self, codec: Codec) -> Self {
        Self { codec: Some(codec), ..self }
    }

    /// Sets how arrays, text and bytes are stored.
    #[must_use]
    pub fn with_compression(self, compression: Compression) -> Self {
        Self { compression, ..self }
    }

    /// Sets the classes of a label or mask column.
    #[must_use]
    pub fn with_classes(self, classes: Classes) -> Self {
        Self { classes, ..self }
    }

    /// Sets one item of metadata.
    #[must_use]
    pub fn with_metadata(
        mut self,
        key: impl Into<String>,
        value: impl Into<serde_json::Value>,
    ) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Decodes images as they are stored, whatever their EXIF orientation.
    #[must_use]
    pub fn ignoring_exif(self) -> Self {
        Self { ignore_exif: true, ..self }
    }

    /// A column whose cells are sequences of this one's.
    #[must_use]
    pub fn into_sequence(self) -> Self {
        Self { nesting: self.nesting.saturating_add(1), ..self }
    }

    /// What stored data calls it, once it is in a [`Schema`](crate::Schema).
    pub fn id(&self) -> ColumnId {
        self.id
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its samples mean.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its dtype. Text and bytes have none, nor have media whose dtype may differ by row.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The axes of its samples, with `None` for a length that varies; `None` for any rank.
    pub fn shape(&self) -> Option<&[Option<usize>]> {
        self.shape.as_deref()
    }

    /// How many levels of sequence wrap its samples.
    pub fn nesting(&self) -> usize {
        self.nesting.into()
    }

    /// The only encoding that it takes, if there is one.
    pub fn codec(&self) -> Option<Codec> {
        self.codec
    }

    /// Whether decoding applies EXIF orientations.
    pub fn applies_exif(&self) -> bool {
        !self.ignore_exif
    }

    /// How arrays, text and bytes are stored.
    pub fn compression(&self) -> Compression {
        self.compression
    }

    /// Its classes, if it has any.
    pub fn classes(&self) -> &Classes {
        &self.classes
    }

    /// Its classes, to add or rename one.
    pub fn classes_mut(&mut self) -> &mut Classes {
        &mut self.classes
    }

    /// Its metadata.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Its metadata, to change.
    pub fn metadata_mut(&mut self) -> &mut Metadata {
        &mut self.metadata
    }

    /// Whether each cell is one number, boolean, timestamp or class.
    pub fn is_scalar(&self) -> bool {
        self.nesting == 0 && self.kind.content() == Content::Array && self.shape() == Some(&[])
    }

    /// Whether two columns take the same values, classes apart.
    #[doc(hidden)]
    pub fn has_type_of(&self, other: &Self) -> bool {
        self.type_name() == other.type_name()
    }

    /// Its type in words, as in `boxes ltwh pixels float32 ?×4`. Equal words mean equal types.
    pub fn type_name(&self) -> String {
        let own_nesting = self.nesting().saturating_sub(usize::from(self.kind == Kind::Polygons));
        let mut words = vec![format!("{}{}", "sequence of ".repeat(own_nesting), self.kind)];
        if let Kind::Boxes { format, unit } = self.kind {
            words.push(format!("{format:?} {unit:?}").to_lowercase());
        }
        words.extend(self.codec.map(|codec| codec.to_string()));
        words.extend(self.ignore_exif.then(|| "ignoring EXIF".to_owned()));
        if self.kind != Kind::Label {
            words.extend(self.dtype.map(|dtype| dtype.to_string()));
        }
        let usual = self.kind.content() != Content::Array
            && self.shape() == self.kind.shapes().first().copied();
        match self.shape() {
            None if usual => {}
            None => words.push("of any shape".to_owned()),
            Some(shape) if shape.is_empty() || usual => {}
            Some(shape) => words.push(Axes(shape).to_string()),
        }
        words.join(" ")
    }

    /// Refuses a name or a type that cannot be stored.
    pub(crate) fn check(&self) -> Result<()> {
        let (name, kind) = (&self.name, self.kind);
        let narrows = |allowed: &&[Option<usize>]| {
            self.shape().is_some_and(|shape| {
                shape.len() == allowed.len()
                    && shape
                        .iter()
                        .zip(*allowed)
                        .all(|(own, fixed)| fixed.is_none() || own == fixed)
            })
        };
        let fault = if name.split('/').any(str::is_empty) {
            "a name, and each part of it between slashes, cannot be empty".to_owned()
        } else if name == "_id" {
            "that name is reserved for row ids".to_owned()
        } else if !kind.takes_dtype(self.dtype) {
            format!("{kind} cannot have the dtype {}", self.dtype.map_or("none", DType::name))
        } else if !kind.shapes().is_empty() && !kind.shapes().iter().any(narrows) {
            format!("{kind} cannot have the shape {}", Axes(self.shape().unwrap_or_default()))
        } else if self.shape().is_some_and(|shape| shape.len() > MAX_RANK) {
            format!("a shape has at most {MAX_RANK} axes")
        } else if self.nesting > MAX_NESTING {
            format!("sequences nest at most {MAX_NESTING} deep")
        } else if let Some(codec) = self.codec.filter(|codec| !kind.codecs().contains(codec)) {
            format!("{kind} cannot be encoded as {codec}")
        } else {
            return check_metadata(&self.metadata);
        };
        Err(Error::invalid(format!("column {name:?}: {fault}")))
    }
}

/// A declared shape, as in `?×4`.
pub(crate) struct Axes<'a>(pub(crate) &'a [Option<usize>]);

impl fmt::Display for Axes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes =
            self.0.iter().map(|axis| axis.map_or("?".to_owned(), |length| length.to_string()));
        let axes: Vec<String> = axes.collect();
        f.write_str(&if axes.is_empty() { "()".to_owned() } else { axes.join("×") })
    }
}
