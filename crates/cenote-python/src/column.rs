//! A column's type and settings.

use cenote::{Classes, Codec, Compression, Kind, Metadata, Schema};
use pyo3::{prelude::*, types::PyType};
use serde::Deserialize;

use crate::{
    error::{Failure, Result},
    json::{self, Json, report},
};

#[pyclass(frozen, module = "cenote._cenote")]
pub(crate) struct Column(pub(crate) cenote::Column);

/// What a constructor in Python asks for. What it leaves out is the kind's default.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    kind: Kind,
    dtype: Option<String>,
    shape: Option<Vec<Option<usize>>>,
    classes: Option<Vec<String>>,
    codec: Option<Codec>,
    compression: Option<Compression>,
    exif: Option<bool>,
    metadata: Option<Metadata>,
}

#[pymethods]
impl Column {
    /// From a pickle.
    #[new]
    fn new(stored: &Bound<'_, PyAny>) -> Result<Self> {
        json::parse(stored).map(Self)
    }

    #[staticmethod]
    fn build(settings: &Bound<'_, PyAny>) -> Result<Self> {
        let settings: Settings = json::parse(settings)?;
        let mut column = cenote::Column::new(settings.kind.name(), settings.kind);
        if let Some(dtype) = settings.dtype {
            column = column.with_dtype(dtype.parse()?);
        }
        column = settings.shape.into_iter().fold(column, cenote::Column::with_shape);
        column = settings.codec.into_iter().fold(column, cenote::Column::with_codec);
        column = settings.compression.into_iter().fold(column, cenote::Column::with_compression);
        if settings.exif == Some(false) {
            column = column.ignoring_exif();
        }
        for (number, name) in settings.classes.iter().flatten().enumerate() {
            if column.classes_mut().add(name) != number {
                return Err(Failure::invalid(format!("the class {name:?} is given twice")));
            }
        }
        *column.metadata_mut() = settings.metadata.unwrap_or_default();
        Self::checked(column)
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn type_name(&self) -> String {
        self.0.type_name()
    }

    fn classes(&self) -> Vec<&str> {
        self.0.classes().names().collect()
    }

    /// Its settings, without its classes, which may be many.
    fn stored(&self) -> Json {
        report!(self.0.clone().with_classes(Classes::default()))
    }

    fn named(&self, name: &str) -> Self {
        Self(self.0.clone().with_name(name))
    }

    fn sequence(&self) -> Result<Self> {
        Self::checked(self.0.clone().into_sequence())
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> (Bound<'py, PyType>, (Json,)) {
        (this.get_type(), (report!(this.get().0),))
    }
}

impl Column {
    fn checked(column: cenote::Column) -> Result<Self> {
        Schema::new([column.clone()])?;
        Ok(Self(column))
    }

    pub(crate) fn all_of(schema: &Schema) -> Vec<Self> {
        schema.columns().iter().cloned().map(Self).collect()
    }
}
