//! The names of the formats.

use std::{fmt, str::FromStr};

use cenote_format::{Error, Result, suggest};

macro_rules! formats {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// A way to lay data out in files. It parses from, and prints as, its name in lower case.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $($(#[$doc])* $variant,)*
        }

        impl Format {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in lower case.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

formats! {
    /// Media files, in folders that name their splits and classes.
    Folder "folder",
    /// COCO instances, keypoints and captions.
    Coco "coco",
    /// YOLO boxes, polygons and keypoints.
    Yolo "yolo",
    /// Pascal VOC.
    Voc "voc",
    /// WebDataset's tar shards.
    WebDataset "webdataset",
    /// TFRecord files of `tf.train.Example`.
    TfRecord "tfrecord",
    /// Parquet.
    Parquet "parquet",
    /// CSV, with any common delimiter.
    Csv "csv",
    /// JSON Lines.
    Jsonl "jsonl",
    /// NumPy's NPY and NPZ.
    Npy "npy",
    /// A Deep Lake 3 dataset.
    DeepLake "deeplake",
    /// Arrow and Feather files, Hugging Face's `save_to_disk`, and the record batches of
    /// [`import_batches`](crate::import_batches).
    Arrow "arrow",
    /// The IDX files of MNIST and its like.
    Idx "idx",
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().find(|format| format.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| {
            let names = Self::ALL.iter().map(|format| format.name());
            Error::invalid(format!("no format {name:?}{}", suggest(name, names)))
        })
    }
}

impl serde::Serialize for Format {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
