//! HTTP with timeouts that bound a stall, not the length of a transfer.

use std::io::ErrorKind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{BoxStream, Stream, StreamExt};
use http::StatusCode;
use http_body::Frame;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::explain::{Worded, root_cause};

/// The slowest upload, in bytes a second on one connection, that is not taken for a stall.
const MIN_UPLOAD_RATE: u64 = 8 << 10;
const CONNECT_LIMIT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug)]
pub(super) struct Transport {
    /// The wait for a response to begin, and for each piece of it.
    silence: Duration,
    /// How long to retry an endpoint that has never answered, which is most likely mistyped.
    first_contact: Duration,
    /// How long to retry an endpoint that has stopped answering.
    outage: Duration,
}

impl Transport {
    pub(super) const STANDARD: Self = Self {
        silence: Duration::from_secs(20),
        first_contact: Duration::from_secs(2),
        outage: Duration::from_secs(15),
    };

    pub(super) fn over(self, client: HttpClient) -> HttpClient {
        HttpClient::new(Watched { client, limits: self, health: Mutex::default() })
    }

    pub(super) fn options() -> ClientOptions {
        ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_connect_timeout(CONNECT_LIMIT)
    }

    /// A server that answers "slow down" or fails is retried for about half a minute.
    pub(super) fn retries() -> RetryConfig {
        let backoff = BackoffConfig {
            init_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(3),
            base: 4.0,
        };
        // The time limit counts from a request's start, and would stop a long download from resuming.
        RetryConfig { backoff, max_retries: 15, retry_timeout: Duration::from_secs(3600) }
    }
}

impl HttpConnector for Transport {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.over(ReqwestConnector::default().connect(options)?))
    }
}

#[derive(Debug)]
struct Watched {
    client: HttpClient,
    limits: Transport,
    health: Mutex<Health>,
}

#[derive(Debug, Default)]
struct Health {
    has_answered: bool,
    /// The first and the latest of the failures since the last answer.
    failing: Option<(Instant, Instant)>,
}

impl Watched {
    /// Records that a request sent at `sent` got no answer, and says whether to stop retrying.
    fn gives_up(&self, sent: Instant) -> bool {
        let (mut health, now) = (self.health.lock(), Instant::now());
        let (patience, start) = if health.has_answered {
            (self.limits.outage, now)
        } else {
            (self.limits.first_contact, sent)
        };
        let ongoing = health
            .failing
            .filter(|(_, latest)| sent.saturating_duration_since(*latest) < self.limits.outage);
        let first = ongoing.map_or(start, |(first, _)| first);
        health.failing = Some((first, now));
        now - first >= patience
    }
}

#[async_trait]
impl HttpService for Watched {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let authority = request.uri().authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit('@').next().unwrap_or_default().to_owned();
        let silence = match *request.method() {
            // A server may take minutes to join the parts of an upload.
            http::Method::POST
                if request.uri().query().is_some_and(|query| query.contains("uploadId")) =>
            {
                15 * self.limits.silence
            }
            _ => self.limits.silence,
        };
        let wait =
            silence + Duration::from_secs(request.body().content_length() as u64 / MIN_UPLOAD_RATE);
        let sent = Instant::now();
        match timeout(wait, self.client.execute(request))
            .await
            .unwrap_or_else(|_| Err(stalled(wait)))
        {
            Ok(response) => {
                *self.health.lock() = Health { has_answered: true, failing: None };
                match response.status() {
                    // `object_store` would retry these as it does every 5xx, to no end.
                    StatusCode::NOT_IMPLEMENTED => Err(fatal(
                        ErrorKind::Unsupported,
                        "the store does not implement the request (HTTP 501)",
                    )),
                    StatusCode::INSUFFICIENT_STORAGE => Err(fatal(
                        ErrorKind::StorageFull,
                        "the store is full (HTTP 507); free some space and try again",
                    )),
                    _ => Ok(response.map(|body| watch(body, silence))),
                }
            }
            Err(error)
                if matches!(error.kind(), HttpErrorKind::Connect | HttpErrorKind::Timeout)
                    && self.gives_up(sent) =>
            {
                let cause = format!(
                    "{host} cannot be reached ({}); check the endpoint and the network",
                    root_cause(&error)
                );
                Err(fatal(ErrorKind::Other, &cause))
            }
            Err(error) => Err(error),
        }
    }
}

/// An error that `object_store` does not retry.
fn fatal(kind: ErrorKind, cause: &str) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, Worded(kind, cause.into()))
}

fn stalled(wait: Duration) -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, std::io::Error::other(format!("no answer for {wait:?}")))
}

fn watch(body: HttpResponseBody, silence: Duration) -> HttpResponseBody {
    body_from(futures::stream::try_unfold(body.bytes_stream(), move |mut pieces| async move {
        let piece = timeout(silence, pieces.next()).await.map_err(|_| stalled(silence))?;
        Ok(piece.transpose()?.map(|piece| (piece, pieces)))
    }))
}

pub(super) fn body_from(
    pieces: impl Stream<Item = Result<Bytes, HttpError>> + Send + 'static,
) -> HttpResponseBody {
    /// The lock is never taken; it makes the stream `Sync`.
    struct Pieces(Mutex<BoxStream<'static, Result<Bytes, HttpError>>>);

    impl http_body::Body for Pieces {
        type Data = Bytes;
        type Error = HttpError;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            context: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
            Poll::Ready(
                ready!(self.0.get_mut().poll_next_unpin(context))
                    .map(|piece| piece.map(Frame::data)),
            )
        }
    }
    HttpResponseBody::new(Pieces(Mutex::new(pieces.boxed())))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use object_store::ObjectStoreExt;
    use object_store::http::HttpBuilder;

    use super::*;
    use crate::explain::Explainer;

    const QUICK: Transport = Transport {
        silence: Duration::from_millis(1500),
        first_contact: Duration::ZERO,
        outage: Duration::from_secs(5),
    };

    /// Reads an object from a server that answers its connections in turn with `replies`.
    fn get(replies: Vec<fn(&mut TcpStream)>) -> std::io::Result<Bytes> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let builder =
            HttpBuilder::new().with_url(format!("http://{}", listener.local_addr().unwrap()));
        let server = std::thread::spawn(move || {
            let answer = |reply: fn(&mut TcpStream)| {
                let (mut connection, _) = listener.accept().unwrap();
                assert!(connection.read(&mut [0; 4096]).unwrap() > 0);
                reply(&mut connection);
                connection
            };
            replies.into_iter().map(answer).collect::<Vec<_>>()
        });
        let builder =
            builder.with_client_options(Transport::options()).with_retry(Transport::retries());
        let store = builder.with_http_connector(QUICK).build().unwrap();
        let result = crate::block_on(async { store.get(&"a".into()).await?.bytes().await });
        server.join().unwrap();
        result.map_err(|error| Explainer::default().explain(&error))
    }

    #[test]
    fn a_slow_download_outlasts_the_limit_on_silence() {
        let trickle = |connection: &mut TcpStream| {
            connection.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 20\r\n\r\n").unwrap();
            for _ in 0..20 {
                std::thread::sleep(Duration::from_millis(100));
                connection.write_all(b"x").unwrap();
            }
        };
        assert_eq!(get(vec![trickle]).unwrap().len(), 20);
    }

    #[test]
    fn a_busy_server_is_retried_and_a_stalled_download_resumes() {
        let replies: Vec<fn(&mut TcpStream)> = vec![
            |c| {
                c.write_all(b"HTTP/1.1 503 Busy\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
                    .unwrap()
            },
            |c| {
                c.write_all(b"HTTP/1.1 200 OK\r\nETag: \"1\"\r\nContent-Length: 4\r\n\r\nab")
                    .unwrap()
            },
            |c| {
                c.write_all(b"HTTP/1.1 206 Part\r\nETag: \"1\"\r\nContent-Range: bytes 2-3/4\r\nContent-Length: 2\r\n\r\ncd").unwrap()
            },
        ];
        assert_eq!(get(replies).unwrap(), "abcd");
    }

    #[test]
    fn a_server_that_never_answers_is_named() {
        let message = get(vec![|_| {}]).unwrap_err().to_string();
        assert!(message.starts_with("127.0.0.1:") && message.contains("no answer"), "{message}");
    }
}
