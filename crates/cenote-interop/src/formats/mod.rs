//! The formats, one module each, and the table of them.

mod archives;
mod arrow;
mod coco;
mod deeplake;
mod detect;
mod folder;
mod idx;
mod leftovers;
mod npy;
mod objects;
mod pairing;
mod parquet;
mod peek;
mod splits;
mod tables;
mod tfrecord;
mod voc;
mod webdataset;
mod yolo;

use cenote_format::{Error, Result};

pub use self::arrow::BatchSource;
pub(crate) use archives::unpack;
pub(crate) use detect::{choose, reading};

use crate::{
    Format,
    export::Exporter,
    import::{Input, Sink},
};

/// Reads a format; see [`crate::import`](mod@crate::import).
pub(crate) type Importer = fn(&Input, &mut Sink) -> Result<()>;

/// What can be done with one format.
pub(crate) struct Support {
    pub(crate) format: Format,
    sign: Sign,
    pub(crate) import: Importer,
    pub(crate) export: Option<Exporter>,
}

impl Support {
    /// Whether a path is that of one of its files, if it is recognised by those.
    pub(crate) fn owns(&self, path: &str) -> bool {
        matches!(self.sign, Sign::Files(is_own) if is_own(path))
    }
}

/// How a format is recognised. A layout outweighs any files.
enum Sign {
    /// By how the files of [`Input::documents`] are arranged, or what their first bytes say.
    Layout(fn(&Input) -> bool),
    /// By the paths of its files.
    Files(fn(&str) -> bool),
}

const FORMATS: &[Support] = &[
    Support {
        format: Format::Folder,
        sign: Sign::Files(folder::is_media),
        import: folder::import,
        export: Some(folder::export),
    },
    Support {
        format: Format::Coco,
        sign: Sign::Layout(coco::has_layout),
        import: coco::import,
        export: Some(coco::export),
    },
    Support {
        format: Format::Yolo,
        sign: Sign::Layout(yolo::has_layout),
        import: yolo::import,
        export: Some(yolo::export),
    },
    Support {
        format: Format::Voc,
        sign: Sign::Layout(voc::has_layout),
        import: voc::import,
        export: None,
    },
    Support {
        format: Format::WebDataset,
        sign: Sign::Files(webdataset::is_tar),
        import: webdataset::import,
        export: Some(webdataset::export),
    },
    Support {
        format: Format::TfRecord,
        sign: Sign::Files(tfrecord::is_tfrecord),
        import: tfrecord::import,
        export: None,
    },
    Support {
        format: Format::Parquet,
        sign: Sign::Files(parquet::is_parquet),
        import: parquet::import,
        export: Some(tables::export::parquet),
    },
    Support {
        format: Format::Csv,
        sign: Sign::Files(tables::text::is_csv),
        import: tables::text::import_csv,
        export: Some(tables::export::text),
    },
    Support {
        format: Format::Jsonl,
        sign: Sign::Files(tables::text::is_jsonl),
        import: tables::text::import_jsonl,
        export: Some(tables::export::text),
    },
    Support {
        format: Format::Npy,
        sign: Sign::Files(npy::is_npy),
        import: npy::import,
        export: Some(npy::export),
    },
    Support {
        format: Format::DeepLake,
        sign: Sign::Layout(deeplake::has_layout),
        import: deeplake::import,
        export: None,
    },
    Support {
        format: Format::Arrow,
        sign: Sign::Files(arrow::files::is_arrow),
        import: arrow::files::import,
        export: None,
    },
    Support {
        format: Format::Idx,
        sign: Sign::Files(idx::is_idx),
        import: idx::import,
        export: None,
    },
];

/// What reads a folder whose DICOM series are to be stacked.
const SERIES: &Support = &Support {
    format: Format::Folder,
    sign: Sign::Files(folder::is_media),
    import: folder::import_series,
    export: None,
};

pub(crate) fn support(format: Format) -> Result<&'static Support> {
    let found = FORMATS.iter().find(|support| support.format == format);
    found.ok_or_else(|| Error::unsupported(format!("this build has no support for {format}")))
}

/// The names of the formats that can be written.
pub(crate) fn exportable() -> impl Iterator<Item = &'static str> {
    FORMATS.iter().filter(|support| support.export.is_some()).map(|support| support.format.name())
}
