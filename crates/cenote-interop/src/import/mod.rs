//! What every importer is built on, and the one driver that writes their rows. It knows no format.
//!
//! An importer is a plain blocking function on a thread of its own. It declares its columns to a
//! [`Sink`], then pushes jobs in an order that depends only on the files. A job makes a [`Batch`] of
//! columns, or one row:
//!
//! ```text
//! fn import(input: &Input, sink: &mut Sink) -> Result<()> {
//!     let body = sink.column(Column::text("body"))?;
//!     for file in input.files("text files", |path| path.ends_with(".txt"))? {
//!         let source = input.source.clone();
//!         sink.push_read(Place::new(&*file.path), file.size, move || {
//!             let mut row = Row::new();
//!             row.set(body, source.read_text(&file.path)?);
//!             Ok(row)
//!         })?;
//!     }
//!     Ok(())
//! }
//! ```
//!
//! Jobs run on all cores under a byte budget. The driver takes their rows in order, and sees to
//! matching columns and classes, bad rows, the limit, the key, the dry run, progress, the report,
//! and the commit or rollback. An error of a job concerns its row; an error of the importer ends
//! the import, and must name its file.

mod batch;
mod binding;
mod destination;
mod driver;
mod input;
mod keys;
mod layout_options;
mod options;
mod report;
mod rounding;
mod row;
mod sample;
mod sink;
mod table_options;
mod tally;
mod unnamed;
mod url_options;

pub use self::{
    batch::Batch,
    binding::{Binding, add_metadata},
    destination::{Destination, Updates},
    keys::ROW_ID,
    options::{ImportOptions, OnError},
    report::{ImportReport, Skipped, UrlReport},
    row::{Place, Row, Slot},
    sink::{Event, Notes},
    url_options::{JobOptions, UrlOptions},
};
pub(crate) use self::{
    driver::Driver,
    input::{Input, globs},
    sink::{Sink, start},
    table_options::Type,
};
pub(crate) use options::refuse_unused;
