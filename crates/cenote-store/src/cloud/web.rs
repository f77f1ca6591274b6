//! A plain web server as a read-only store.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use futures::StreamExt;
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_RANGE, LOCATION, RANGE};
use http::{HeaderMap, HeaderValue, StatusCode};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use object_store::http::HttpBuilder;
use object_store::{ClientConfigKey, ClientOptions, ObjectStore};
use percent_encoding::percent_decode_str;
use url::Url;

use super::transport::{Transport, body_from};
use super::{Settings, bad_settings};
use crate::explain::{Explainer, Worded};
use crate::location::invalid;
use crate::objects::{Connect, Objects, Service};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Redirects {
    Followed,
    Refused,
}

pub(crate) fn open(
    mut url: Url,
    given: &[(String, String)],
    redirects: Redirects,
    transport: Transport,
) -> io::Result<Arc<Objects>> {
    if redirects == Redirects::Refused && !given.is_empty() {
        return Err(invalid("a web address that refuses redirects takes no settings"));
    }
    let mut headers = HeaderMap::new();
    let settings = Settings::<ClientConfigKey>::read(None, given)?;
    let mut options = settings
        .all()
        .fold(Transport::options(), |options, (key, value)| options.with_config(key, value));
    if !url.username().is_empty() || url.password().is_some() {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let encoded = base64::engine::general_purpose::STANDARD
            .encode(percent_decode_str(&pair).collect::<Vec<_>>());
        let mut value =
            HeaderValue::try_from(format!("Basic {encoded}")).map_err(io::Error::other)?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
        options = options.with_default_headers(headers.clone());
        // These fail only for a URL with no host, which an HTTP URL never is.
        let _ = (url.set_username(""), url.set_password(None));
    }
    url.set_fragment(None);
    let path = url.path().trim_end_matches('/').to_owned();
    url.set_path(&path);
    url.as_str()
        .parse::<http::Uri>()
        .map_err(|error| invalid(format!("the URL is malformed: {error}")))?;

    let builder = HttpBuilder::new()
        .with_url(url)
        .with_client_options(options)
        .with_retry(transport.retries());
    let credentials = "check the URL's signature or password, and note that some hosts answer so for a missing file";
    let explainer = Explainer { credentials, secrets: Vec::new() };
    Ok(Objects::new(
        Service::Web,
        String::new(),
        Box::new(builder.with_http_connector(Lenient { redirects, headers, transport })),
        explainer,
        Some(transport.max_outage),
    ))
}

#[async_trait]
impl Connect for HttpBuilder {
    async fn connect(&self) -> io::Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(self.clone().build().map_err(bad_settings)?))
    }
}

#[derive(Debug)]
struct Lenient {
    redirects: Redirects,
    headers: HeaderMap,
    transport: Transport,
}

impl HttpConnector for Lenient {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        if self.redirects == Redirects::Followed {
            return Ok(HttpClient::new(Mended(self.transport.connect(options)?)));
        }
        // `object_store` has no setting for this, so the client is our own.
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .default_headers(self.headers.clone())
            .user_agent("cenote")
            .no_gzip()
            .no_brotli()
            .no_zstd()
            .no_deflate()
            .build()
            .map_err(|error| object_store::Error::Generic {
                store: "HTTP",
                source: error.into(),
            })?;
        Ok(HttpClient::new(Mended(self.transport.over(HttpClient::new(client)))))
    }
}

/// Makes a server that ignores `Range`, or sends no length, look like one that does neither.
#[derive(Debug)]
struct Mended(HttpClient);

#[async_trait]
impl HttpService for Mended {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let wanted = request.headers().get(RANGE).and_then(parse_range);
        let (mut head, mut body) = self.0.execute(request).await?.into_parts();
        // A client that follows redirects never gives one that names a place.
        if head.status.is_redirection() && head.headers.contains_key(LOCATION) {
            let cause = "the server redirects it, which is not followed; use the final URL";
            let cause = Worded(io::ErrorKind::InvalidInput, cause.into());
            return Err(HttpError::new(HttpErrorKind::Unknown, cause));
        }
        if !head.status.is_success() {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let size = match head
            .headers
            .get(CONTENT_LENGTH)
            .and_then(|value| value.to_str().ok()?.parse().ok())
        {
            Some(size) => size,
            None => {
                let bytes = body.bytes().await?;
                let size = bytes.len() as u64;
                head.headers.insert(CONTENT_LENGTH, size.into());
                body = bytes.into();
                size
            }
        };
        let ignored = wanted.filter(|_| head.status == StatusCode::OK);
        match ignored.map(|wanted| wanted.start..wanted.end.min(size)) {
            None => {}
            Some(range) if range.is_empty() => {
                head.status = StatusCode::RANGE_NOT_SATISFIABLE;
                body = Vec::new().into();
            }
            Some(range) => {
                let value = HeaderValue::try_from(format!(
                    "bytes {}-{}/{size}",
                    range.start,
                    range.end - 1
                ));
                head.status = StatusCode::PARTIAL_CONTENT;
                head.headers.insert(
                    CONTENT_RANGE,
                    value.map_err(|error| HttpError::new(HttpErrorKind::Decode, error))?,
                );
                head.headers.insert(CONTENT_LENGTH, (range.end - range.start).into());
                body = cut(body, range);
            }
        }
        Ok(HttpResponse::from_parts(head, body))
    }
}

fn parse_range(header: &HeaderValue) -> Option<Range<u64>> {
    let (first, last) = header.to_str().ok()?.strip_prefix("bytes=")?.split_once('-')?;
    Some(first.parse().ok()?..last.parse::<u64>().ok()?.saturating_add(1))
}

/// Skips to `range`, and hangs up at its end.
fn cut(body: HttpResponseBody, range: Range<u64>) -> HttpResponseBody {
    let Range { start, end } = range;
    body_from(futures::stream::try_unfold(
        (body.bytes_stream(), 0),
        move |(mut pieces, mut offset)| async move {
            while offset < end {
                let Some(piece) = pieces.next().await.transpose()? else { break };
                let within = |position: u64| {
                    position.saturating_sub(offset).min(piece.len() as u64) as usize
                };
                let kept = piece.slice(within(start)..within(end));
                offset += piece.len() as u64;
                if !kept.is_empty() {
                    return Ok(Some((kept, (pieces, offset))));
                }
            }
            Ok(None)
        },
    ))
}
