//! TQL, the Tensor Query Language of Cenote: DataFusion's SQL with tensors, class labels and versions.
//!
//! [`Query::query`] gives a [`View`], which the loader and the exporters read. A [`Session`] runs any
//! statement, and streams a query's [`Rows`]. [`register`] puts a snapshot in a DataFusion context of
//! your own. `docs/tql.md` describes the language, and `docs/views.md` its statements and saved views.
//!
//! ```
//! use cenote_dataset::RowSource;
//! use cenote_format::{Column, DType, Schema, Value};
//! use cenote_tql::{Query, Session};
//! use cenote_version::Dataset;
//!
//! # cenote_store::block_on(async {
//! let columns = [Column::label("label", ["cat", "dog"]), Column::tensor("scores", DType::F32)];
//! let dataset = Dataset::create(cenote_store::Store::memory(), Schema::new(columns)?).await?;
//! let mut session = Session::new(&dataset);
//! session.execute("INSERT INTO dataset VALUES ('cat', [1, 2, 3]), ('dog', [4, 5])").await?;
//!
//! let view = dataset.query("SELECT scores[::-1] AS reversed WHERE label = 'dog'").await?;
//! let cells = view.locate("reversed", &[0]).await?;
//! assert_eq!(cells[0].read().await?, Value::from(vec![5.0f32, 4.0]));
//! # Ok::<(), cenote_format::Error>(()) }).unwrap();
//! ```
//!
//! A query passes through four stages. `syntax` turns TQL's own forms into function calls. `resolve`
//! has DataFusion's SQL planner match the names. `lower` rebuilds that plan with types, a total order
//! and reads put off as long as they can be. DataFusion then runs it, with our `scan` and `fetch` nodes.

mod catalog;
mod compose;
mod confine;
mod corrections;
mod engine;
mod error;
mod explain;
mod fetch;
mod functions;
mod lower;
mod pins;
mod plan;
#[doc(hidden)]
pub mod remote;
mod resolve;
mod rows;
mod rules;
mod saved;
mod scan;
mod session;
mod sources;
mod syntax;
mod tables;
mod types;
mod view;
mod view_column;
mod wide;
#[doc(hidden)]
pub mod words;
mod write;

pub use datafusion;
pub use functions::{TensorFunction, function_names, register_functions};
pub use rows::Rows;
pub use scan::register;
pub use session::{Outcome, Session};
pub use syntax::split_statements;
pub use view::{Query, View};
