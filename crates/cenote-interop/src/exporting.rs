//! One export, from the choice of its exporter on.

use std::sync::Arc;

use cenote_dataset::IntoRowSource;
use cenote_format::{Context, Error, Result, Setting};
use cenote_store::Store;

use crate::{
    ExportOptions, ExportReport, Format,
    export::{Exporter, run},
    formats, thread,
};

/// Writes a dataset, a snapshot or a query's result as files.
///
/// `target` is a folder or a file, on a disk or in a bucket. Media files keep their bytes. After an
/// error, or if the future is dropped, a target that was unused is left so. On a disk, it first
/// removes what an export that was killed has left there.
pub async fn export(
    rows: impl IntoRowSource,
    target: &str,
    options: ExportOptions,
) -> Result<ExportReport> {
    let (rows, target) = (rows.into_row_source(), target.to_owned());
    let name = Store::open(&target)?.location().to_owned();
    let interest = Arc::new(());
    let caller = Arc::downgrade(&interest);
    let exported =
        thread::run(move || run(exporter(options.format)?, rows, &target, options, caller)).await;
    exported.within(|| format!("cannot export to {name}"))
}

fn exporter(format: Format) -> Result<Exporter> {
    formats::support(format)?.export.ok_or_else(|| {
        let names = formats::exportable().collect::<Vec<_>>().join(", ");
        Error::unsupported(format!("{format} can only be imported; "))
            .and_setting(Setting::new("format"))
            .and_text(format!(" takes {names}"))
    })
}
