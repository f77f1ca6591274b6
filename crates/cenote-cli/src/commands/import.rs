//! `cenote import`.

mod urls;

use std::{fs, path::PathBuf, time::Instant};

use bytesize::ByteSize;
use cenote::{
    Error, Result,
    interop::{self, Format, ImportOptions, ImportReport, OnError},
};
use clap::Args;
use serde_json::json;

use crate::{
    place::Writing,
    terminal::{Bar, committed, count, first_few, print, say, size, tell, warn_all},
};

#[derive(Args)]
pub(crate) struct Import {
    /// A folder, an archive, a file or a pattern such as 'shard-{000..012}.tar', on a disk or in a bucket
    source: String,
    #[command(flatten)]
    target: Writing,
    /// folder, coco, yolo, voc, webdataset, tfrecord, parquet, csv, jsonl, npy, deeplake, arrow or
    /// idx [default: detected]
    #[arg(long, value_name = "F")]
    format: Option<Format>,
    /// At a bad file or row: fail, and commit nothing, or skip it, and list it
    #[arg(long, value_name = "fail|skip", default_value_t)]
    on_error: OnError,
    /// Store links to the media files, and not their bytes
    #[arg(long)]
    link: bool,
    /// Make one row of each DICOM series: a volume in real units, with its spacing
    #[arg(long)]
    stack_series: bool,
    /// Read and check everything, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// The annotations; SOURCE is then the folder of images
    #[arg(long, value_name = "FILE")]
    annotations: Option<String>,
    /// Take only files whose path in SOURCE matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Leave out files whose path in SOURCE matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Stop after this many rows
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Add no rows: add or update columns of the rows that match on this column
    #[arg(long, value_name = "KEY")]
    on: Option<String>,
    /// Replace the dataset's rows and columns; earlier commits keep theirs
    #[arg(long, conflicts_with_all = ["on", "stage", "urls"])]
    overwrite: bool,
    /// Let paths in the source's files lead into this folder or URL too; may be repeated
    #[arg(long, value_name = "PLACE")]
    allow: Vec<String>,
    /// Store the rows, commit nothing, and describe them in this file, for `cenote commit`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["on", "dry_run", "message"])]
    stage: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    layout: Layout,
    #[command(flatten)]
    table: Table,
    #[command(flatten)]
    urls: urls::Urls,
}

#[derive(Args)]
#[command(next_help_heading = "Folders")]
struct Layout {
    /// The column of each level of folders, or _ for none, as in split/_/label [default: detected]
    #[arg(long, value_name = "LEVELS")]
    folders: Option<String>,
    /// Make a column of the files that match, such as 'mask=*_m.png'; may be repeated
    #[arg(long = "column", value_name = "NAME=GLOB", value_parser = column_glob)]
    columns: Vec<(String, String)>,
}

fn column_glob(text: &str) -> Result<(String, String), &'static str> {
    let (name, glob) = text.split_once('=').ok_or("write NAME=GLOB, such as 'mask=*_m.png'")?;
    Ok((name.to_owned(), glob.to_owned()))
}

#[derive(Args)]
#[command(next_help_heading = "Tables and archives")]
struct Table {
    /// Read a column as a kind or a dtype, such as id=text, label=label or x=image; may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = column_type)]
    types: Vec<(String, String)>,
    /// What stands between the cells of a CSV file: one character, or tab [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<char>,
    /// The decimal mark of a CSV file [default: detected]
    #[arg(long, value_name = ".|,")]
    decimal: Option<char>,
    /// The line of a CSV file that names the columns, or 0 for none [default: detected]
    #[arg(long, value_name = "LINE")]
    header: Option<u64>,
    /// Whether a CSV file's quotes enclose cells, or are part of their text [default: detected]
    #[arg(long, value_name = "standard|none")]
    quoting: Option<String>,
    /// The encoding of text files with no byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Refuse a source with more columns than this [default: 4096]
    #[arg(long, value_name = "N")]
    max_columns: Option<usize>,
    /// Refuse archives that unpack to more [default: 100 times their size, and at least 256MiB]
    #[arg(long, value_name = "SIZE")]
    max_unpacked: Option<ByteSize>,
}

fn column_type(text: &str) -> Result<(String, String), &'static str> {
    let (column, name) = text.rsplit_once('=').ok_or("write COLUMN=TYPE, such as id=text")?;
    Ok((column.to_owned(), name.to_owned()))
}

fn delimiter(text: &str) -> Result<char, std::char::ParseCharError> {
    if matches!(text, "tab" | "\\t") { Ok('\t') } else { text.parse() }
}

impl Import {
    pub(crate) async fn run(self) -> Result<()> {
        let started = Instant::now();
        let dataset = match self.on {
            None => self.target.open_or_new().await?,
            Some(_) => self.target.open().await?,
        };
        let bar = Bar::new();
        let report =
            interop::import(&self.source, &dataset, self.options().progress(bar.callback())).await;
        bar.clear();
        let report = report?;
        if let Some((file, staged)) = self.stage.as_ref().zip(report.staged.as_ref()) {
            fs::write(file, staged.to_bytes()?)
                .map_err(|error| Error::from(error).within(file.display()))?;
        }
        for skipped in &report.skipped {
            tell("skipped", format_args!("{}: {}", skipped.place, skipped.cause));
        }
        warn_all(&report.warnings);
        if self.json { print_json(&report) } else { self.summarize(&report, started) }
    }

    fn options(&self) -> ImportOptions {
        let mut options =
            ImportOptions::new().on_error(self.on_error).link(self.link).dry_run(self.dry_run);
        options = options.stage(self.stage.is_some()).overwrite(self.overwrite);
        options = options.stack_series(self.stack_series);
        options = self.format.into_iter().fold(options, ImportOptions::format);
        options = self.annotations.iter().fold(options, ImportOptions::annotations);
        options = self.include.iter().fold(options, ImportOptions::include);
        options = self.exclude.iter().fold(options, ImportOptions::exclude);
        options = self.layout.folders.iter().fold(options, ImportOptions::folders);
        options =
            self.layout.columns.iter().fold(options, |all, (name, glob)| all.column(name, glob));
        options = self.limit.into_iter().fold(options, ImportOptions::limit);
        options = self.on.iter().fold(options, ImportOptions::on);
        options = self.allow.iter().fold(options, ImportOptions::allow);
        let Table {
            types,
            delimiter,
            decimal,
            header,
            quoting,
            encoding,
            max_columns,
            max_unpacked,
        } = &self.table;
        options = types.iter().fold(options, |all, (column, name)| all.column_type(column, name));
        options = delimiter.iter().copied().fold(options, ImportOptions::delimiter);
        options = decimal.iter().copied().fold(options, ImportOptions::decimal);
        options = header.iter().copied().fold(options, ImportOptions::header);
        options = quoting.iter().fold(options, ImportOptions::quoting);
        options =
            max_unpacked.iter().map(ByteSize::as_u64).fold(options, ImportOptions::max_unpacked);
        options = encoding.iter().fold(options, ImportOptions::encoding);
        options = max_columns.iter().copied().fold(options, ImportOptions::max_columns);
        self.target.message.iter().fold(self.urls.added_to(options), ImportOptions::message)
    }

    fn summarize(&self, report: &ImportReport, started: Instant) -> Result<()> {
        let (verb, rows) = match (self.dry_run, self.on.is_some()) {
            (false, false) => ("Imported", report.rows_added),
            (false, true) => ("Updated", report.rows_updated),
            (true, false) => ("Would import", report.rows_added),
            (true, true) => ("Would update", report.rows_updated),
        };
        let outcome = match self.stage.as_ref().filter(|_| report.staged.is_some()) {
            Some(file) => format!("staged as {}, and not committed yet", file.display()),
            None if self.dry_run => "nothing was written".to_owned(),
            None => committed(report.commit.as_ref()),
        };
        let (rows, bytes, seconds) =
            (count(rows, "row"), size(report.bytes), started.elapsed().as_secs_f64());
        say(format_args!(
            "{verb} {rows} ({bytes}, {}) in {seconds:.1} s: {outcome}",
            report.format
        ))?;
        for (at, line) in report.reading.iter().enumerate() {
            say(format_args!("  {:7}  {line}", if at == 0 { "reading" } else { "" }))?;
        }
        say(format_args!("  columns  {}", first_few(report.columns.iter())))?;
        if !report.sample.is_empty() {
            let cells = report.sample.iter().map(|(name, cell)| format!("{name}: {cell}"));
            say(format_args!("  sample   {}", first_few(cells)))?;
        }
        for (title, counts) in [("classes", &report.classes), ("splits ", &report.splits)] {
            if !counts.is_empty() {
                let counts = counts.iter().map(|(name, rows)| format!("{name} ({rows})"));
                say(format_args!("  {title}  {}", first_few(counts)))?;
            }
        }
        if report.ignored > 0 {
            let examples = first_few(report.ignored_examples.iter());
            say(format_args!(
                "  ignored  {} with no data, such as {examples}",
                count(report.ignored, "file")
            ))?;
        }
        if report.rows_skipped > 0 {
            say(format_args!(
                "  skipped  {} that could not be read",
                count(report.rows_skipped, "item")
            ))?;
        }
        report.urls.as_ref().map_or(Ok(()), urls::summarize)
    }
}

fn print_json(report: &ImportReport) -> Result<()> {
    let counts = |counts: &[(String, u64)]| {
        counts.iter().map(|(name, rows)| (name.clone(), json!(rows))).collect::<serde_json::Value>()
    };
    print(json!({
        "format": report.format,
        "added": report.rows_added,
        "updated": report.rows_updated,
        "bytes": report.bytes,
        "columns": report.columns,
        "reading": report.reading,
        "sample": report.sample.iter().cloned().collect::<serde_json::Value>(),
        "classes": counts(&report.classes),
        "splits": counts(&report.splits),
        "ignored": report.ignored,
        "rows_skipped": report.rows_skipped,
        "skipped": report.skipped,
        "warnings": report.warnings,
        "urls": report.urls,
        "commit": report.commit.as_ref().map(|commit| commit.id),
    }))
}
