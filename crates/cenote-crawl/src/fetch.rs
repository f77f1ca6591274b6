//! One request.

use std::{
    error::Error as StdError,
    io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use cenote_format::{Error, Result, Setting};
use cenote_interop::engine::UrlOptions;
use reqwest::{Client, Proxy, Response, header, redirect::Policy};
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt},
};
use url::Url;

use crate::{
    address::Rule,
    failure::{Failure, Fault, Reason},
};

/// A longer body waits in a temporary file, so that memory does not grow with the size cap.
const MAX_IN_MEMORY: usize = 512 << 10;
const MAX_IDLE: Duration = Duration::from_secs(2);
/// `ENFILE` and `EMFILE`.
const OUT_OF_FILES: [i32; 2] = [23, 24];

pub(crate) enum Answer {
    Body(Body),
    Redirect(Url),
}

#[derive(Default)]
pub(crate) struct Body {
    length: u64,
    file: Option<File>,
    /// What follows the file's bytes.
    tail: Vec<u8>,
}

impl Body {
    pub(crate) fn len(&self) -> u64 {
        self.length
    }

    async fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len() as u64;
        if self.tail.len() + bytes.len() > MAX_IN_MEMORY {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile()?.into()),
            };
            file.write_all(&self.tail).await?;
            file.flush().await?;
            self.tail.clear();
        }
        self.tail.extend_from_slice(bytes);
        Ok(())
    }

    pub(crate) async fn into_bytes(self) -> Result<Bytes, Fault> {
        let Some(mut file) = self.file else { return Ok(self.tail.into_boxed_slice().into()) };
        let mut bytes = Vec::with_capacity(self.length as usize);
        file.rewind().await.map_err(spool_failed)?;
        file.read_to_end(&mut bytes).await.map_err(spool_failed)?;
        bytes.extend(self.tail);
        Ok(bytes.into())
    }
}

fn spool_failed(error: io::Error) -> Fault {
    Fault::Here(Error::from(error).within("cannot keep a download in TMPDIR"))
}

pub(crate) struct Fetcher {
    /// It closes each connection after one request. Most hosts of a web table never come again,
    /// and their idle connections would use up the process's files.
    once: Client,
    pooled: Client,
    pub(crate) rule: Rule,
    timeout: Duration,
    max_size: u64,
}

impl Fetcher {
    pub(crate) fn new(options: &UrlOptions) -> Result<Self> {
        let rule = Rule::new(options)?;
        let client = |idle: usize| {
            let mut builder = Client::builder()
                .no_proxy()
                .dns_resolver(Arc::new(rule.clone()))
                .redirect(Policy::none())
                .http1_only()
                .user_agent(&options.user_agent)
                .pool_max_idle_per_host(idle)
                .pool_idle_timeout(MAX_IDLE);
            if let Some(proxy) = options.proxy() {
                builder = builder.proxy(Proxy::all(proxy)?);
            }
            builder.build()
        };
        let client = |idle| {
            client(idle).map_err(|error| {
                Error::invalid("cannot set up downloads with this ")
                    .and_setting(Setting::new("proxy"))
                    .and_text(" and ")
                    .and_setting(Setting::new("user_agent"))
                    .and_text(format!(": {}", root_of(&error)))
            })
        };
        let (once, pooled) = (client(0)?, client(options.host_connections)?);
        Ok(Self { once, pooled, rule, timeout: options.timeout, max_size: options.max_size })
    }

    /// Asks for a URL that the rule has passed. With `keep_alive`, its connection serves others too.
    pub(crate) async fn get(&self, url: &Url, keep_alive: bool) -> Result<Answer, Fault> {
        let client = if keep_alive { &self.pooled } else { &self.once };
        let request = async {
            let response = client.get(url.clone()).send().await;
            self.read(url, response.map_err(|error| fault(&error, Reason::Connection))?).await
        };
        tokio::time::timeout(self.timeout, request).await.unwrap_or_else(|_| {
            let detail = format!("it took longer than the time-out of {:?}", self.timeout);
            Err(Failure::new(Reason::Timeout, detail).into())
        })
    }

    async fn read(&self, url: &Url, mut response: Response) -> Result<Answer, Fault> {
        let header =
            |name| response.headers().get(name).map(|own| String::from_utf8_lossy(own.as_ref()));
        match (response.status().as_u16(), header(header::LOCATION)) {
            (200 | 203, _) => {}
            (301..=303 | 307 | 308, Some(target)) => {
                let redirected =
                    |own: Failure| Failure::new(own.reason, format!("a redirect: {own}"));
                return Ok(Answer::Redirect(
                    self.rule.url(&target, Some(url)).map_err(redirected)?,
                ));
            }
            (code, _) => {
                let wait = header(header::RETRY_AFTER).filter(|_| matches!(code, 429 | 503));
                let retry_after = wait.and_then(|text| wait_of(&text, SystemTime::now()));
                let failure = Failure::new(Reason::Status(code), response.status());
                return Err(Failure { retry_after, ..failure }.into());
            }
        }
        self.check_size(response.content_length().unwrap_or(0))?;
        let mut body = Body::default();
        while let Some(part) =
            response.chunk().await.map_err(|error| fault(&error, Reason::Truncated))?
        {
            self.check_size(body.length + part.len() as u64)?;
            body.push(&part).await.map_err(spool_failed)?;
        }
        Ok(Answer::Body(body))
    }

    fn check_size(&self, bytes: u64) -> Result<(), Failure> {
        if bytes <= self.max_size {
            return Ok(());
        }
        let detail = format!("it is over the limit of {} bytes", self.max_size);
        Err(Failure::new(Reason::TooLarge, detail))
    }
}

/// What `Retry-After` says, in seconds or as a date.
fn wait_of(text: &str, now: SystemTime) -> Option<Duration> {
    let until = || httpdate::parse_http_date(text).ok();
    let seconds = text.trim().parse().ok().map(Duration::from_secs);
    seconds.or_else(|| Some(until()?.duration_since(now).unwrap_or_default()))
}

/// The causes of an error, from itself inward.
fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    // The `source` of an I/O error passes over the error that it wraps.
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

fn root_of(error: &reqwest::Error) -> &dyn StdError {
    causes(error).last().unwrap_or(error)
}

fn fault(error: &reqwest::Error, mut reason: Reason) -> Fault {
    for cause in causes(error) {
        if let Some(failure) = cause.downcast_ref::<Failure>() {
            return failure.clone().into();
        }
        let Some(cause) = cause.downcast_ref::<io::Error>() else { continue };
        if cause.raw_os_error().is_some_and(|code| OUT_OF_FILES.contains(&code)) {
            let error = Error::unavailable(format!("{cause}; raise `ulimit -n`, or lower "));
            return Fault::Here(error.and_setting(Setting::new("connections")));
        }
        if error.is_connect() && cause.kind() == io::ErrorKind::InvalidData {
            reason = Reason::Tls;
        }
    }
    Failure::new(if error.is_builder() { Reason::BadUrl } else { reason }, root_of(error)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        let seconds = |text| wait_of(text, now).map(|wait| wait.as_secs());
        assert_eq!(seconds("7"), Some(7));
        assert_eq!(seconds("Sun, 06 Nov 1994 08:50:07 GMT"), Some(30));
        assert_eq!(seconds("Sun, 06 Nov 1994 08:00:00 GMT"), Some(0));
        assert_eq!(seconds("soon"), None);
    }
}
