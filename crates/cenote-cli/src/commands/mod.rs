//! One module for each command, or family of commands.

#[cfg(feature = "cluster")]
pub(crate) mod cluster;
pub(crate) mod commit;
pub(crate) mod completions;
pub(crate) mod diff;
pub(crate) mod export;
pub(crate) mod import;
pub(crate) mod info;
pub(crate) mod lineage;
pub(crate) mod log;
pub(crate) mod maintain;
pub(crate) mod merge;
pub(crate) mod query;
pub(crate) mod refs;
pub(crate) mod schema;
pub(crate) mod stream;
pub(crate) mod ui;
pub(crate) mod view;
