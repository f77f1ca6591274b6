//! The one reader of CSV, JSON Lines and Parquet, for an import and for TQL's `FROM`.
//!
//! A [`Table`] gives one or several files as Arrow's record batches. Text may be packed with gzip or
//! zstd, and is parsed on all cores. A column's type is the narrowest that holds all of its cells.
//!
//! ```
//! use cenote_store::{Store, block_on};
//! use cenote_tables::arrow::{array::AsArray, datatypes::Float64Type};
//! use cenote_tables::{File, Format, Options, Table};
//!
//! let text = "name;weight\nant;0,5\nbee;1,25\n";
//! block_on(Store::open("memory://example")?.put("insects.csv", vec![text.into()]))?;
//!
//! let file = File::open("memory://example/insects.csv")?;
//! let table = Table::open(vec![file], Format::Csv, &Options::default())?;
//! table.read(&[1], |batch| {
//!     assert_eq!(batch["weight"].as_primitive::<Float64Type>().values(), &[0.5, 1.25]);
//!     Ok(())
//! })?;
//! # Ok::<(), cenote_format::Error>(())
//! ```

mod file;
mod names;
mod options;
mod parallel;
mod parquet;
mod pattern;
mod reader;
mod stream;
mod table;
mod text;

pub use arrow;
pub use file::File;
pub use options::{Format, Options};
pub use table::Table;

/// What Cenote's importers and TQL share with this crate. It may change in any release.
///
/// An import makes the steps of a [`Table`] itself, since it chooses the columns' types between
/// them: a [`Survey`](engine::Survey) of all files, then a [`Part`](engine::Part) for each worker.
pub mod engine {
    pub use crate::{
        names::shown,
        options::check_columns,
        parquet::Parquet,
        pattern::Pattern,
        reader::Reader,
        stream::{BUFFER_BYTES, Encoding, Stream, unpacked},
        text::{
            evidence::may_have_type,
            guess::{Finding, Strings, nested},
            json::quote_floats,
            parse::{FINE_TIME, NO_ZONE, Parser, Warn, base64, checked, data_url},
            parts::{Part, ReadColumn, Rows, Surveyed},
            survey::{Hints, Survey},
        },
    };
}
