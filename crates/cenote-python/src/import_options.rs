//! The keywords of `cenote.import_`.

use cenote::{Kind, interop::ImportOptions};
use serde::Deserialize;

use crate::{
    error::{Result, argument},
    maintenance::duration,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Import {
    format: Option<String>,
    on_error: String,
    link: bool,
    stack_series: bool,
    dry_run: bool,
    stage: bool,
    overwrite: bool,
    annotations: Option<String>,
    include: Vec<String>,
    exclude: Vec<String>,
    folders: Option<String>,
    columns: Vec<(String, String)>,
    limit: Option<u64>,
    on: Option<String>,
    allow: Vec<String>,
    types: Vec<(String, String)>,
    delimiter: Option<char>,
    decimal: Option<char>,
    header: Option<u64>,
    quoting: Option<String>,
    encoding: Option<String>,
    max_columns: Option<usize>,
    max_unpacked: Option<u64>,
    message: Option<String>,
    alias: Option<String>,
    urls: Option<String>,
    download: Download,
}

impl Import {
    pub(crate) fn options(self) -> Result<ImportOptions> {
        let mut all = ImportOptions::new().spelling(argument).on_error(self.on_error.parse()?);
        all = all.link(self.link).dry_run(self.dry_run).stage(self.stage).overwrite(self.overwrite);
        all = all.stack_series(self.stack_series);
        if let Some(format) = self.format {
            all = all.format(format.parse()?);
        }
        all = self.annotations.into_iter().fold(all, ImportOptions::annotations);
        all = self.include.into_iter().fold(all, ImportOptions::include);
        all = self.exclude.into_iter().fold(all, ImportOptions::exclude);
        all = self.folders.into_iter().fold(all, ImportOptions::folders);
        all = self.columns.into_iter().fold(all, |all, (name, glob)| all.column(name, glob));
        all = self.limit.into_iter().fold(all, ImportOptions::limit);
        all = self.on.into_iter().fold(all, ImportOptions::on);
        all = self.allow.into_iter().fold(all, ImportOptions::allow);
        all = self.types.into_iter().fold(all, |all, (column, name)| all.column_type(column, name));
        all = self.delimiter.into_iter().fold(all, ImportOptions::delimiter);
        all = self.decimal.into_iter().fold(all, ImportOptions::decimal);
        all = self.header.into_iter().fold(all, ImportOptions::header);
        all = self.quoting.into_iter().fold(all, ImportOptions::quoting);
        all = self.max_unpacked.into_iter().fold(all, ImportOptions::max_unpacked);
        all = self.encoding.into_iter().fold(all, ImportOptions::encoding);
        all = self.max_columns.into_iter().fold(all, ImportOptions::max_columns);
        all = self.alias.into_iter().fold(all, ImportOptions::alias);
        all = self.message.into_iter().fold(all, ImportOptions::message);
        self.download.add_to(self.urls.into_iter().fold(all, ImportOptions::urls))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Download {
    into: Option<String>,
    kind: Option<Kind>,
    share: Option<(u64, u64)>,
    timeout: Option<String>,
    checkpoint: Option<String>,
    allow_address: Vec<String>,
    job: Option<String>,
    resize: Option<u32>,
    connections: Option<usize>,
    host_connections: Option<usize>,
    retries: Option<u32>,
    retry_failed: Option<bool>,
    max_size: Option<u64>,
    max_pixels: Option<u64>,
    give_up_after: Option<u64>,
    allow_private: Option<bool>,
    proxy: Option<String>,
    user_agent: Option<String>,
}

impl Download {
    fn add_to(self, mut all: ImportOptions) -> Result<ImportOptions> {
        let parsed = |text: Option<String>| text.as_deref().map(duration).transpose();
        all = parsed(self.timeout)?.into_iter().fold(all, ImportOptions::timeout);
        all = parsed(self.checkpoint)?.into_iter().fold(all, ImportOptions::checkpoint);
        all = self.into.into_iter().fold(all, ImportOptions::into_column);
        all = self.kind.into_iter().fold(all, ImportOptions::kind);
        all = self.share.into_iter().fold(all, |all, (index, count)| all.share(index, count));
        all = self.job.into_iter().fold(all, ImportOptions::job);
        all = self.resize.into_iter().fold(all, ImportOptions::resize);
        all = self.connections.into_iter().fold(all, ImportOptions::connections);
        all = self.host_connections.into_iter().fold(all, ImportOptions::host_connections);
        all = self.retries.into_iter().fold(all, ImportOptions::retries);
        all = self.retry_failed.into_iter().fold(all, ImportOptions::retry_failed);
        all = self.max_size.into_iter().fold(all, ImportOptions::max_size);
        all = self.max_pixels.into_iter().fold(all, ImportOptions::max_pixels);
        all = self.give_up_after.into_iter().fold(all, ImportOptions::give_up_after);
        all = self.allow_private.into_iter().fold(all, ImportOptions::allow_private);
        all = self.proxy.into_iter().fold(all, ImportOptions::proxy);
        all = self.user_agent.into_iter().fold(all, ImportOptions::user_agent);
        Ok(self.allow_address.into_iter().fold(all, ImportOptions::allow_address))
    }
}
