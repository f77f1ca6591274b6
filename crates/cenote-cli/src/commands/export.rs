//! `cenote export`.

use cenote::{
    Result,
    interop::{self, ExportOptions, Format},
};
use clap::Args;

use crate::{
    place::{Reading, Selection},
    terminal::{Bar, count, say, size, warn_all},
};

#[derive(Args)]
pub(crate) struct Export {
    #[command(flatten)]
    source: Reading,
    /// A new folder or file, on a disk or in a bucket
    target: String,
    /// folder, coco, yolo, webdataset, parquet, csv, jsonl or npy
    #[arg(long, value_name = "F")]
    format: Format,
    #[command(flatten)]
    selection: Selection,
    /// Let TARGET exist, and replace files of the same names
    #[arg(long)]
    overwrite: bool,
    /// In CSV, leave text that a spreadsheet would run as a formula as it is
    #[arg(long)]
    exact: bool,
}

impl Export {
    pub(crate) async fn run(self) -> Result<()> {
        let rows = self.selection.rows(&self.source.open().await?).await?;
        let bar = Bar::new();
        let options = ExportOptions::new(self.format).overwrite(self.overwrite).exact(self.exact);
        let report = interop::export(rows, &self.target, options.progress(bar.callback())).await;
        bar.clear();
        let report = report?;
        warn_all(&report.warnings);
        let (rows, files) = (count(report.rows, "row"), count(report.files, "file"));
        say(format_args!("Exported {rows} as {files} ({}, {})", size(report.bytes), report.format))
    }
}
