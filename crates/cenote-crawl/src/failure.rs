//! Why a row has no media.

use std::{fmt, time::Duration};

use cenote_store::secrets::mask_credentials;

/// A server's own words may be in a detail, so its length is bounded.
const MAX_DETAIL: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    BadRow,
    BadUrl,
    Address,
    Dns,
    Tls,
    Connection,
    Timeout,
    Truncated,
    HostDown,
    Status(u16),
    Redirects,
    TooLarge,
    Html,
    Undecodable,
}

impl Reason {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::BadRow => "bad_row",
            Self::BadUrl => "bad_url",
            Self::Address => "address",
            Self::Dns => "dns",
            Self::Tls => "tls",
            Self::Connection => "connection",
            Self::Timeout => "timeout",
            Self::Truncated => "truncated",
            Self::HostDown => "host_down",
            Self::Status(_) => "status",
            Self::Redirects => "redirects",
            Self::TooLarge => "too_large",
            Self::Html => "html",
            Self::Undecodable => "undecodable",
        }
    }

    /// Whether another try may go better.
    pub(crate) fn may_pass(self) -> bool {
        use Reason::*;
        matches!(self, Dns | Connection | Timeout | Truncated | Status(408 | 425 | 429 | 500..=599))
    }

    /// Whether it is a server's last word. Any other may come of an outage or a wrong setting here.
    pub(crate) fn is_answer(self) -> bool {
        use Reason::*;
        matches!(self, Status(_) | Redirects | TooLarge | Html | Undecodable) && !self.may_pass()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) reason: Reason,
    pub(crate) detail: String,
    /// How long the server asks to be left alone.
    pub(crate) retry_after: Option<Duration>,
}

impl Failure {
    pub(crate) fn new(reason: Reason, detail: impl fmt::Display) -> Self {
        let mut detail = mask_credentials(&detail.to_string()).into_owned();
        detail.truncate(detail.floor_char_boundary(MAX_DETAIL));
        Self { reason, detail, retry_after: None }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Failure {}

/// What ends a download: a fault of its row, or one of this machine, which ends the import.
#[derive(Debug)]
pub(crate) enum Fault {
    Row(Failure),
    Here(cenote_format::Error),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Row(failure)
    }
}
