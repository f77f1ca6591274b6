//! The settings of an import of URLs, which `cenote-crawl` carries out.

use std::time::Duration;

use cenote_format::{Content, Error, Kind, Result, Schema, Setting};

use super::options::{ImportOptions, refuse_together};
use crate::{Progress, progress::Observer, warnings::Spelling};

const MAX_CONNECTIONS: usize = 16_384;
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// The settings of the downloads. Each is described at its method of [`ImportOptions`].
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct UrlOptions {
    pub column: Option<String>,
    into: Option<String>,
    kind: Option<Kind>,
    pub share: (u64, u64),
    pub job: Option<String>,
    pub resize: Option<u32>,
    pub connections: usize,
    pub host_connections: usize,
    pub timeout: Duration,
    pub retries: u32,
    pub retry_failed: bool,
    pub max_size: u64,
    pub max_pixels: u64,
    pub checkpoint: Duration,
    pub give_up_after: u64,
    pub allow_private: bool,
    pub allowed: Vec<String>,
    proxy: Option<Secret>,
    pub user_agent: String,
}

/// All the options that a job of downloads heeds itself, and not by reading its table.
#[allow(missing_docs)]
pub struct JobOptions {
    pub urls: UrlOptions,
    pub limit: Option<u64>,
    pub dry_run: bool,
    pub message: Option<String>,
    pub header: Option<u64>,
    pub delimiter: Option<char>,
    pub quoting: Option<String>,
    pub spelling: Spelling,
    observer: Observer,
}

impl JobOptions {
    /// Whether any setting of downloads is given. Without a column, [`split`](Self::split) refuses that.
    pub fn is_asked_for(options: &ImportOptions) -> bool {
        options.urls != UrlOptions::default()
    }

    /// Checks options for a dataset with this schema. It gives the job's, and those for its table.
    pub fn split(mut all: ImportOptions, schema: &Schema) -> Result<(Self, ImportOptions)> {
        let job = Self {
            urls: all.urls.checked(&all, schema)?,
            // The columns' types must not depend on a limit, for the job may go on without it.
            limit: all.limit.take(),
            dry_run: all.dry_run,
            message: all.message.take(),
            header: all.table.header,
            delimiter: all.table.delimiter,
            quoting: all.table.quoting.clone(),
            spelling: all.spelling,
            observer: all.observer.clone(),
        };
        Ok((job, all))
    }

    /// Tells the caller how far the job has come.
    pub fn tell(&self, rows: u64, bytes: u64, total_rows: Option<u64>) {
        self.observer.tell(Progress { rows, bytes, total_rows });
    }
}

/// Text that may hold a password.
#[derive(Clone, PartialEq)]
struct Secret(String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl Default for UrlOptions {
    fn default() -> Self {
        Self {
            column: None,
            into: None,
            kind: None,
            share: (0, 1),
            job: None,
            resize: None,
            connections: 256,
            host_connections: 8,
            timeout: Duration::from_secs(30),
            retries: 2,
            retry_failed: false,
            max_size: 32 << 20,
            max_pixels: 100_000_000,
            checkpoint: Duration::from_secs(60),
            give_up_after: 1000,
            allow_private: false,
            allowed: Vec::new(),
            proxy: None,
            user_agent: concat!("cenote/", env!("CARGO_PKG_VERSION")).to_owned(),
        }
    }
}

impl UrlOptions {
    /// The same, with the kind of the column that the dataset may already have.
    fn checked(&self, all: &ImportOptions, schema: &Schema) -> Result<Self> {
        let existing = schema.get(&self.media_name()).map(|column| column.kind());
        let existing = existing.filter(|kind| kind.content() == Content::Media);
        let checked = Self { kind: self.kind.or(existing), ..self.clone() };
        let (kind, connections) = (checked.kind(), 1..=MAX_CONNECTIONS);
        if self.column.is_none() {
            let error =
                Error::invalid("the settings of downloads need ").and_setting(Setting::new("urls"));
            return Err(error.and_text(", which names their column"));
        }
        let others = [
            ("link", all.link),
            ("stack_series", all.stack_series),
            ("stage", all.stage),
            ("on", all.key.is_some()),
            ("annotations", all.annotations.is_some()),
            ("overwrite", all.overwrite),
        ];
        refuse_together("urls", &others)?;
        if self.proxy.is_some() && !self.allow_private {
            let cause = "a proxy looks up names itself, so private addresses cannot be refused; if \
                         it refuses them, or the table is trusted, also give ";
            return Err(Error::invalid(cause).and_setting(Setting::new("allow_private")));
        }
        let is_bad_name = |name: &String| name.is_empty() || name.contains('/');
        let refusals = [
            (
                self.share.0 >= self.share.1,
                "share",
                "needs an index below its count; shares count from 0",
            ),
            (kind.content() != Content::Media, "kind", "takes a kind of media, such as image"),
            (self.resize.is_some() && kind != Kind::Image, "resize", "is for images alone"),
            (self.resize == Some(0), "resize", "takes a number of pixels above 0"),
            (!connections.contains(&self.connections), "connections", "takes 1 to 16384"),
            (!connections.contains(&self.host_connections), "host_connections", "takes 1 to 16384"),
            (self.timeout.is_zero(), "timeout", "takes a time above 0"),
            (self.timeout > MAX_TIMEOUT, "timeout", "takes at most a day"),
            (self.job.as_ref().is_some_and(is_bad_name), "job", "takes a name with no slash"),
        ];
        match refusals.iter().find(|(applies, ..)| *applies) {
            Some((_, name, cause)) => Err(Error::invalid("")
                .and_setting(Setting::new(*name))
                .and_text(format!(" {cause}"))),
            None => Ok(checked),
        }
    }

    /// The kind of the downloads.
    pub fn kind(&self) -> Kind {
        self.kind.unwrap_or(Kind::Image)
    }

    /// The name of their column.
    pub fn media_name(&self) -> String {
        self.into.clone().unwrap_or_else(|| self.kind().name().to_owned())
    }

    /// The proxy's URL, which may hold a password.
    pub fn proxy(&self) -> Option<&str> {
        self.proxy.as_ref().map(|Secret(url)| &**url)
    }
}

/// For a table of URLs, and the `import` of `cenote` or `cenote-crawl`. `docs/urls.md` says how
/// that works.
impl ImportOptions {
    /// Downloads the media that this column of a table names, and keeps the table's columns too.
    ///
    /// The import commits at checkpoints, and the same call resumes it. A row that fails is listed
    /// in a dataset of failures, whatever [`on_error`](Self::on_error) says.
    pub fn urls(mut self, column: impl Into<String>) -> Self {
        self.urls.column = Some(column.into());
        self
    }

    /// Names the column of the downloaded media, which otherwise has their kind's name.
    pub fn into_column(mut self, name: impl Into<String>) -> Self {
        self.urls.into = Some(name.into());
        self
    }

    /// Sets the kind of the downloaded media. The default is that of their column, or images.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.urls.kind = Some(kind);
        self
    }

    /// Takes every `count`th row from the row `index`, and leaves the rest to other processes.
    pub fn share(mut self, index: u64, count: u64) -> Self {
        self.urls.share = (index, count);
        self
    }

    /// Names the job, whose progress the dataset keeps. The default is the table's name.
    pub fn job(mut self, name: impl Into<String>) -> Self {
        self.urls.job = Some(name.into());
        self
    }

    /// Shrinks an image whose shorter side is longer than this, and stores it as an RGB JPEG.
    pub fn resize(mut self, pixels: u32) -> Self {
        self.urls.resize = Some(pixels);
        self
    }

    /// Sets how many downloads run at once, 256 at first.
    pub fn connections(mut self, connections: usize) -> Self {
        self.urls.connections = connections;
        self
    }

    /// Sets how many of them may be from one host, 8 at first.
    pub fn host_connections(mut self, connections: usize) -> Self {
        self.urls.host_connections = connections;
        self
    }

    /// Sets how long a request may take to its last byte, 30 seconds at first.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.urls.timeout = timeout;
        self
    }

    /// Sets how often a row is tried again after a failure that may pass, twice at first.
    pub fn retries(mut self, retries: u32) -> Self {
        self.urls.retries = retries;
        self
    }

    /// Tries the rows again that earlier runs of the job listed as failures.
    pub fn retry_failed(mut self, retry: bool) -> Self {
        self.urls.retry_failed = retry;
        self
    }

    /// Sets the most bytes in a download, 32 MiB at first.
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.urls.max_size = bytes;
        self
    }

    /// Sets the most pixels in a downloaded image, 100 million at first.
    pub fn max_pixels(mut self, pixels: u64) -> Self {
        self.urls.max_pixels = pixels;
        self
    }

    /// Sets the time between commits, a minute at first.
    pub fn checkpoint(mut self, interval: Duration) -> Self {
        self.urls.checkpoint = interval;
        self
    }

    /// Stops when this many rows in a row get no final answer from a server, 1,000 at first, and
    /// leaves them for the next run. With 0 it lists every such row as a failure.
    pub fn give_up_after(mut self, rows: u64) -> Self {
        self.urls.give_up_after = rows;
        self
    }

    /// Lets URLs lead to every address: private, loopback and a cloud's metadata service too.
    pub fn allow_private(mut self, allow: bool) -> Self {
        self.urls.allow_private = allow;
        self
    }

    /// Lets URLs lead to this address or network too, as in `10.1.0.0/16`.
    pub fn allow_address(mut self, network: impl Into<String>) -> Self {
        self.urls.allowed.push(network.into());
        self
    }

    /// Downloads through this HTTP proxy, which needs [`allow_private`](Self::allow_private).
    /// A proxy that the environment names is never used.
    pub fn proxy(mut self, url: impl Into<String>) -> Self {
        self.urls.proxy = Some(Secret(url.into()));
        self
    }

    /// Sets the `User-Agent` of the requests.
    pub fn user_agent(mut self, text: impl Into<String>) -> Self {
        self.urls.user_agent = text.into();
        self
    }
}
