//! `cenote import --urls`.

use std::time::Duration;

use bytesize::ByteSize;
use cenote::{
    Kind, Result,
    interop::{ImportOptions, UrlReport},
};
use clap::Args;

use crate::terminal::{count, first_few, say};

const KINDS: [Kind; 6] =
    [Kind::Image, Kind::Mask, Kind::Video, Kind::Audio, Kind::Volume, Kind::PointCloud];

#[derive(Args)]
#[command(next_help_heading = "Tables of URLs")]
#[group(requires = "urls", id = "downloads")]
pub(super) struct Urls {
    /// Download the media that this column names. It commits at checkpoints and lists failures;
    /// run it again to resume
    #[arg(long, value_name = "COLUMN", conflicts_with_all = ["link", "on", "stage", "annotations"])]
    urls: Option<String>,
    /// The column for the downloads [default: their kind]
    #[arg(long, value_name = "COLUMN")]
    into: Option<String>,
    /// image, mask, video, audio, volume or point_cloud [default: image]
    #[arg(long, value_parser = kind)]
    kind: Option<Kind>,
    /// Shrink images to this shorter side, and store those as JPEG
    #[arg(long, value_name = "PIXELS")]
    resize: Option<u32>,
    /// Take every Nth row from row I, counted from 0, and leave the rest to other machines
    #[arg(long, value_name = "I/N", value_parser = share)]
    share: Option<(u64, u64)>,
    /// The name under which progress is kept [default: the table's]
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// The time between commits [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    checkpoint: Option<Duration>,
    /// Downloads at once [default: 256]
    #[arg(long, value_name = "N")]
    connections: Option<usize>,
    /// Downloads at once from one host [default: 8]
    #[arg(long, value_name = "N")]
    host_connections: Option<usize>,
    /// How long a request may take to its last byte [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// More tries after a time-out, a broken connection, a 429 or a 5xx [default: 2]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Try the rows again that earlier runs listed as failures
    #[arg(long)]
    retry_failed: bool,
    /// The largest download [default: 32MiB]
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
    /// The largest image [default: 100000000]
    #[arg(long, value_name = "N")]
    max_pixels: Option<u64>,
    /// Stop when this many rows in a row get no final answer; 0 lists them as failures
    /// [default: 1000]
    #[arg(long, value_name = "N")]
    give_up_after: Option<u64>,
    /// Let URLs lead to every private and loopback address
    #[arg(long)]
    allow_private: bool,
    /// Let URLs lead to this address or network too, such as 10.1.0.0/16; may be repeated
    #[arg(long, value_name = "NETWORK")]
    allow_address: Vec<String>,
    /// Download through this proxy; needs --allow-private. HTTP_PROXY is never used
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    /// What servers are told [default: cenote/VERSION]
    #[arg(long, value_name = "TEXT")]
    user_agent: Option<String>,
}

fn kind(name: &str) -> Result<Kind, String> {
    let found = KINDS.into_iter().find(|kind| kind.name() == name);
    found.ok_or_else(|| format!("choose among {}", KINDS.map(Kind::name).join(", ")))
}

fn share(text: &str) -> Result<(u64, u64), &'static str> {
    let parsed = text.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
    parsed
        .filter(|(index, count)| index < count)
        .ok_or("write I/N with I from 0 to N - 1, as in 0/4")
}

impl Urls {
    pub(super) fn added_to(&self, mut options: ImportOptions) -> ImportOptions {
        options = self.urls.iter().fold(options, ImportOptions::urls);
        options = self.into.iter().fold(options, ImportOptions::into_column);
        options = self.kind.into_iter().fold(options, ImportOptions::kind);
        options = self.resize.into_iter().fold(options, ImportOptions::resize);
        options = self.share.into_iter().fold(options, |all, (index, of)| all.share(index, of));
        options = self.job.iter().fold(options, ImportOptions::job);
        options = self.checkpoint.into_iter().fold(options, ImportOptions::checkpoint);
        options = self.connections.into_iter().fold(options, ImportOptions::connections);
        options = self.host_connections.into_iter().fold(options, ImportOptions::host_connections);
        options = self.timeout.into_iter().fold(options, ImportOptions::timeout);
        options = self.retries.into_iter().fold(options, ImportOptions::retries);
        options = self.max_size.iter().map(ByteSize::as_u64).fold(options, ImportOptions::max_size);
        options = self.max_pixels.into_iter().fold(options, ImportOptions::max_pixels);
        options = self.give_up_after.into_iter().fold(options, ImportOptions::give_up_after);
        options = self.allow_address.iter().fold(options, ImportOptions::allow_address);
        options = self.proxy.iter().fold(options, ImportOptions::proxy);
        options = self.user_agent.iter().fold(options, ImportOptions::user_agent);
        options.allow_private(self.allow_private).retry_failed(self.retry_failed)
    }
}

pub(super) fn summarize(report: &UrlReport) -> Result<()> {
    if report.rows_before > 0 {
        let rows = count(report.rows_before, "row");
        say(format_args!("  resumed  the job {:?} after {rows}", report.job))?;
    }
    if report.failed > 0 {
        let reasons = report.reasons.iter().map(|(reason, rows)| format!("{reason} ({rows})"));
        say(format_args!("  failed   {}: {}", count(report.failed, "row"), first_few(reasons)))?;
    }
    report.failures.as_ref().map_or(Ok(()), |place| say(format_args!("  failures are in {place}")))
}
