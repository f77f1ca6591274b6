//! The `cenote` command, as a function that the binary and the Python package both call.

mod brief;
mod commands;
#[doc(hidden)]
pub mod events;
mod interrupt;
mod place;
mod repl;
mod results;
mod table;
mod terminal;

use std::{borrow::Cow, ffi::OsString};

use cenote::{ErrorKind, Result, block_on};
use cenote_store::secrets::mask_queries;
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    commit, completions, diff, export, import, info, lineage, log, maintain, merge, query, refs,
    schema, stream, ui, view,
};

#[doc(hidden)]
pub use crate::{commands::maintain::parse_moment, results::in_brief};

/// An open lakehouse for deep learning: versioned tensor datasets, queried in SQL and streamed
/// into training.
#[derive(Parser)]
#[command(name = "cenote", version, after_help = NOTES)]
struct CommandLine {
    /// Report retries, lost races, spills and other events on standard error
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create a dataset from files, or append to one, as one commit
    Import(Box<import::Import>),
    /// Commit what several `import --stage` wrote, all or nothing
    Commit(commit::Commit),
    /// Write a dataset or a query's result as files
    Export(export::Export),
    /// Show a dataset's rows and columns
    Info(info::Info),
    /// Run TQL: one statement, a script, or what you type at a prompt
    Query(query::Query),
    /// See a dataset, a query or a diff in the browser
    Ui(ui::Ui),
    /// Run the loader with no model
    Stream(Box<stream::Stream>),
    /// List, save, show or delete views
    View(view::View),
    /// Write a query's result as a new dataset
    Materialize(view::Materialize),
    /// Show where a dataset's rows came from
    Lineage(lineage::Lineage),
    /// List commits, newest first
    Log(log::Log),
    /// List, create or delete branches
    Branch(refs::Refs),
    /// List, create or delete tags
    Tag(refs::Refs),
    /// Show what differs between two versions
    Diff(diff::Diff),
    /// Merge a version into a branch, cell by cell
    Merge(merge::Merge),
    /// Undo one commit, or go back to one, with a new commit
    Revert(merge::Revert),
    /// List, add or rename the classes of a column
    Classes(schema::Classes),
    /// Show or change the metadata of a dataset or a column
    Metadata(schema::Metadata),
    /// Check every checksum and reference
    Verify(maintain::Verify),
    /// Fold patches and deletions into whole chunks
    Compact(maintain::Compact),
    /// Delete objects that no commit needs
    Gc(maintain::Gc),
    /// Copy a dataset with its history; run again to resume or update
    Copy(maintain::Copy),
    /// Print a shell's script for completing commands and options
    Completions { shell: clap_complete::Shell },
    /// Run a scheduler or an executor, for `--cluster`
    #[cfg(feature = "cluster")]
    Cluster(commands::cluster::Cluster),
}

const NOTES: &str = "\
DATASET is a path, or an s3://, gs://, az:// or (read-only) hf:// or https:// URL.
REF is a branch, a tag, a commit id or its start, a time, or any of those with ~N.
Exit status: 0 success, 1 failure, 2 usage, 3 conflict.";

fn run(command: Command) -> Result<()> {
    match command {
        Command::Import(import) => block_on(import.run()),
        Command::Commit(commit) => block_on(commit.run()),
        Command::Export(export) => block_on(export.run()),
        Command::Info(info) => block_on(info.run()),
        Command::Query(query) => query.run(),
        Command::Ui(ui) => block_on(ui.run()),
        Command::Stream(stream) => stream.run(),
        Command::View(view) => block_on(view.run()),
        Command::Materialize(materialize) => block_on(materialize.run()),
        Command::Lineage(lineage) => block_on(lineage.run()),
        Command::Log(log) => block_on(log.run()),
        Command::Branch(refs) => block_on(refs.run(refs::Sort::Branch)),
        Command::Tag(refs) => block_on(refs.run(refs::Sort::Tag)),
        Command::Diff(diff) => block_on(diff.run()),
        Command::Merge(merge) => block_on(merge.run()),
        Command::Revert(revert) => block_on(revert.run()),
        Command::Classes(classes) => block_on(classes.run()),
        Command::Metadata(metadata) => block_on(metadata.run()),
        Command::Verify(verify) => block_on(verify.run()),
        Command::Compact(compact) => block_on(compact.run()),
        Command::Gc(gc) => block_on(gc.run()),
        Command::Copy(copy) => block_on(copy.run()),
        Command::Completions { shell } => completions::run(shell, CommandLine::command()),
        #[cfg(feature = "cluster")]
        Command::Cluster(cluster) => block_on(cluster.run()),
    }
}

/// Exits after wrong usage. That message quotes an argument, which may be a URL with a secret.
fn parse(args: impl IntoIterator<Item = OsString>) -> CommandLine {
    CommandLine::try_parse_from(args).unwrap_or_else(|error| {
        match mask_queries(&error.to_string()) {
            Cow::Owned(masked) if error.use_stderr() => {
                clap::Error::raw(error.kind(), masked.trim_start_matches("error: ")).exit()
            }
            _ => error.exit(),
        }
    })
}

/// Runs a command line, which starts with the program's name, and returns its exit status.
#[doc(hidden)]
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let CommandLine { verbose, command } = parse(args);
    if verbose {
        events::listen(|library, _, text| terminal::tell(library, text));
    }
    let Err(error) = run(command) else { return 0 };
    terminal::tell("error", &error);
    if error.kind() == ErrorKind::Conflict { 3 } else { 1 }
}
