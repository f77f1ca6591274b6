//! The column for some files, and the reading of each into a row.

use std::collections::HashSet;

use cenote_format::{Column, DType, Error, Form, Kind, Result, Setting, Value};

use super::{
    content::{self, Content},
    groups::Group,
    labelme::{self, Shapes},
};
use crate::{
    formats::{npy, objects::Size, tables::Columns},
    import::{Input, Row, Sink, Slot, Type},
    paths,
    source::{Entry, Source},
};

/// The files that show what a column's are like.
const SAMPLED_FILES: usize = 16;

pub(super) enum Reader {
    Media(Kind, Slot),
    /// The arrays of a NumPy file by their names, with the dtypes that they must have.
    Arrays(Vec<(String, Option<DType>, Slot)>),
    Text(Slot),
    Json(Slot),
    Bytes(Slot),
    LabelMe(Shapes),
}

impl Reader {
    /// Adds a file to a row, and gives the form of an image. `image` is that of the row's sample.
    pub(super) fn read(
        &self,
        input: &Input,
        source: &Source,
        path: &str,
        image: Option<&Form>,
        row: &mut Row,
    ) -> Result<Option<Form>> {
        match self {
            Self::Media(kind, slot) => {
                let media = source.read_media(*kind, path)?;
                let is_flat = matches!(kind, Kind::Image | Kind::Mask);
                let form = media.form().filter(|_| is_flat);
                let size = form.as_ref().map(Size::of);
                if *kind == Kind::Mask && image.is_some() && image.map(Size::of) != size {
                    row.warn("a mask has another size than its image");
                }
                row.set(*slot, media);
                return Ok(form);
            }
            Self::Arrays(columns) => {
                for (name, array) in npy::arrays_of(input, source, path)? {
                    let Some((_, dtype, slot)) = columns.iter().find(|(known, ..)| *known == name)
                    else {
                        return Err(Error::invalid(format!(
                            "the first file has no array {name:?}"
                        )));
                    };
                    let found = array.as_tensor().map(|tensor| tensor.dtype());
                    if let Some((dtype, found)) = dtype.zip(found).filter(|(a, b)| a != b) {
                        let cause =
                            format!("it is {found}, and the first file {dtype}; convert all with ");
                        return Err(Error::invalid(cause).and_setting(Setting::new("type")));
                    }
                    row.set(*slot, array);
                }
            }
            Self::Text(slot) => row.set(*slot, source.read_text(path)?.trim_end_matches('\n')),
            Self::Json(slot) => row.set(*slot, source.read_text(path)?),
            Self::Bytes(slot) => row.set(*slot, Value::Bytes(source.read(path)?)),
            Self::LabelMe(shapes) => {
                let image = image.ok_or_else(|| Error::invalid("its sample is no image"))?;
                shapes.fill(input, &source.read_text(path)?, image, row)?;
            }
        }
        Ok(None)
    }

    /// About the memory that a companion of this size takes, beside a sample of that size.
    pub(super) fn memory(&self, size: u64, sample_size: u64) -> u64 {
        match self {
            Self::LabelMe(shapes) => size.saturating_add(shapes.memory(sample_size)),
            _ => size,
        }
    }
}

/// Whether none of the files is an image that no mask can be, such as one in colour.
pub(super) fn are_masks(source: &Source, files: &[&Entry]) -> bool {
    let is_picture = |file: &&Entry| {
        let bytes = source.read(&file.path).unwrap_or_default();
        cenote_media::inspect(Kind::Mask, bytes.clone()).is_err()
            && cenote_media::inspect(Kind::Image, bytes).is_ok()
    };
    !files.iter().step_by(files.len().div_ceil(SAMPLED_FILES).max(1)).any(is_picture)
}

/// Declares a folder's columns, each under a name of its own.
pub(super) struct Declarer<'a> {
    input: &'a Input,
    pub(super) columns: Columns<'a>,
    names: HashSet<String>,
    /// The columns that have heeded any type that was given.
    typed: HashSet<String>,
}

impl<'a> Declarer<'a> {
    pub(super) fn new(input: &'a Input) -> Result<Self> {
        Ok(Self {
            input,
            columns: Columns::new(input)?,
            names: HashSet::new(),
            typed: HashSet::new(),
        })
    }

    pub(super) fn names(&self) -> HashSet<String> {
        self.names.clone()
    }

    /// The name, with a number after it if it is taken.
    pub(super) fn free_name(&self, name: &str) -> String {
        let numbered = (2..=self.names.len() + 2).map(|number| format!("{name}_{number}"));
        let mut names = std::iter::once(name.to_owned()).chain(numbered);
        names.find(|name| !self.names.contains(name)).unwrap_or_default()
    }

    pub(super) fn declare(&mut self, column: Column, sink: &mut Sink) -> Result<Slot> {
        self.names.insert(column.name().to_owned());
        self.columns.declare_as_it_is(column, sink)
    }

    /// Notes that a column has any type that was given for it.
    pub(super) fn heed_type(&mut self, name: &str) {
        self.typed.insert(name.to_owned());
    }

    fn given(&mut self, name: &str) -> Option<Type> {
        self.heed_type(name);
        self.columns.given(name)
    }

    pub(super) fn samples(
        &mut self,
        name: &str,
        content: Content,
        first: &Entry,
        sink: &mut Sink,
    ) -> Result<Reader> {
        let name = self.free_name(name);
        match (content.kind(), self.given(&name)) {
            (Some(_), Some(Type::Kind(kind))) | (Some(kind), _) => self.media(&name, kind, sink),
            (None, _) => self.arrays(&name, &self.input.source, first, sink),
        }
    }

    /// `files` are those that have a sample, and there is at least one.
    pub(super) fn companions(
        &mut self,
        group: &Group,
        files: &[&Entry],
        sink: &mut Sink,
    ) -> Result<Reader> {
        let (name, source, first) = (self.free_name(&group.name), &group.source, files[0]);
        let given = self.given(&name);
        let is_json = paths::has_extension(&first.path, &["json"]);
        let is_labelme = is_json && given.is_none() && labelme::is_labelme(source, files);
        let target = if is_labelme { "boxes and labels" } else { &name };
        let count = files.len();
        sink.explain(format!(
            "files like {} join the row of their name, in {target} ({count})",
            first.path
        ));
        if is_labelme {
            return Shapes::declare(source, files, self, sink).map(Reader::LabelMe);
        }
        let known = self.input.schema.get(&name).map(Column::kind);
        let kind = match (Content::of(self.input, &first.path), given) {
            (Content::Arrays, _) => return self.arrays(&name, source, first, sink),
            (Content::Undecodable, _) => {
                return Err(content::undecodable(&first.path).within(&first.path));
            }
            (_, Some(Type::Kind(kind))) => kind,
            (Content::Other, _) if is_json => Kind::Json,
            (Content::Other, _) if source.read_text(&first.path).is_ok() || !group.is_given => {
                Kind::Text
            }
            (content, _) => match content.kind() {
                Some(Kind::Image) if !group.is_mask || known == Some(Kind::Image) => Kind::Image,
                Some(Kind::Image) if are_masks(source, files) => Kind::Mask,
                Some(Kind::Image) => {
                    sink.warn(&format!(
                        "column {name:?} has images, since its files are in colour or JPEG"
                    ));
                    Kind::Image
                }
                kind => kind.unwrap_or(Kind::Bytes),
            },
        };
        let reader = match kind {
            Kind::Text | Kind::Label => Reader::Text,
            Kind::Json => Reader::Json,
            Kind::Bytes => Reader::Bytes,
            _ => return self.media(&name, kind, sink),
        };
        self.declare(Column::new(name, kind), sink).map(reader)
    }

    fn media(&mut self, name: &str, kind: Kind, sink: &mut Sink) -> Result<Reader> {
        Ok(Reader::Media(kind, self.declare(Column::new(name, kind), sink)?))
    }

    fn arrays(
        &mut self,
        name: &str,
        source: &Source,
        first: &Entry,
        sink: &mut Sink,
    ) -> Result<Reader> {
        let arrays = npy::arrays_of(self.input, source, &first.path);
        let mut columns = Vec::new();
        for (member, array) in arrays.map_err(|error| error.within(&first.path))? {
            let name = self.free_name(if member.is_empty() { name } else { &member });
            let Some(tensor) = array.as_tensor() else { continue };
            let any_shape = Column::tensor(&name, tensor.dtype());
            let column = any_shape.with_shape(tensor.shape().iter().map(|_| None));
            let (column, dtype) = match self.given(&name) {
                Some(Type::Numbers(dtype)) => (column.with_dtype(dtype), None),
                Some(Type::Kind(kind)) => (Column::new(name, kind), None),
                None => (column, Some(tensor.dtype())),
            };
            columns.push((member, dtype, self.declare(column, sink)?));
        }
        Ok(Reader::Arrays(columns))
    }

    /// Refuses a type that no column has heeded.
    pub(super) fn finish(self) -> Result<()> {
        let mut given = self.input.options.table.types.iter().map(|(name, _)| name);
        match given.find(|name| self.names.contains(*name) && !self.typed.contains(*name)) {
            Some(name) => Err(Error::invalid(format!("a folder's column {name:?} takes no "))
                .and_setting(Setting::new("type"))),
            None => self.columns.finish(),
        }
    }
}
