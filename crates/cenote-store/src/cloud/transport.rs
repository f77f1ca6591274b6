//! HTTP with timeouts that bound a stall, not the length of a transfer.

use std::io::ErrorKind;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{BoxStream, Stream, StreamExt};
use http::StatusCode;
use http::header::{CONTENT_LENGTH, RANGE, RETRY_AFTER};
use http_body::Frame;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService, ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::answers::{is_batch, quota_wait, true_status};
use crate::explain::{Refusal, Worded, root_cause};
use crate::remote::{Fault, NoRetryOn429, Witness};

/// The slowest upload, in bytes a second on one connection, that is not taken for a stall.
const MIN_UPLOAD_RATE: u64 = 8 << 10;
const CONNECT_LIMIT: Duration = Duration::from_secs(8);
/// How long to retry a server that has only ever been busy or failing.
const BUSY_FROM_THE_START: Duration = Duration::from_secs(30);
/// Retries are closer together than this, so failures further apart are separate outages.
const SEPARATE_OUTAGES: Duration = Duration::from_secs(10);
/// How often one request waits for a quota, which other programs may spend first.
const QUOTA_WAITS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Transport {
    /// The wait for a response to begin, and for each piece of it.
    silence: Duration,
    /// How long to retry an endpoint that has never answered, which is most likely mistyped.
    first_contact: Duration,
    /// How long to retry an endpoint that has stopped answering.
    pub(super) max_outage: Duration,
}

impl Transport {
    pub(crate) fn new(max_outage: Duration) -> Self {
        Self { silence: Duration::from_secs(20), first_contact: Duration::from_secs(2), max_outage }
    }

    pub(super) fn over(self, client: HttpClient) -> HttpClient {
        HttpClient::new(Watched { client, limits: self, health: Mutex::default() })
    }

    pub(super) fn options() -> ClientOptions {
        ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled()
            .with_connect_timeout(CONNECT_LIMIT)
    }

    /// For requests with no [`Witness`]. There are enough retries to outlast an outage.
    pub(super) fn retries(self) -> RetryConfig {
        let backoff = BackoffConfig {
            init_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(3),
            base: 4.0,
        };
        let max_retries = 15 + (self.max_outage.as_secs() / 2) as usize;
        // The time limit counts from a request's start, which for an upload may be long ago.
        RetryConfig { backoff, max_retries, retry_timeout: Duration::MAX }
    }
}

impl HttpConnector for Transport {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.over(ReqwestConnector::default().connect(options)?))
    }
}

pub(super) fn is_busy(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500..)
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
    /// Records that a request sent at `sent` failed. If it is time to stop retrying, gives the
    /// advice for that. `at_first` is the patience with a store that has never worked.
    fn gives_up(&self, sent: Instant, at_first: Duration) -> Option<String> {
        let (mut health, now, outage) =
            (self.health.lock(), Instant::now(), self.limits.max_outage);
        let (patience, start) = if health.has_answered { (outage, now) } else { (at_first, sent) };
        let ongoing = health
            .failing
            .filter(|(_, latest)| sent.saturating_duration_since(*latest) < SEPARATE_OUTAGES);
        let first = ongoing.map_or(start, |(first, _)| first);
        health.failing = Some((first, now));
        tracing::warn!(failing_for = ?(now - first), ?patience, "a request to the store failed");
        (now - first >= patience).then(|| match health.has_answered {
            true => format!(
                "gave up after {outage:?}; to wait longer, raise CENOTE_MAX_OUTAGE or the setting `max_outage`"
            ),
            false => "check the endpoint and the network".into(),
        })
    }

    /// One request and its answer, within the limit on silence.
    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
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
        // A web server may answer a request for one byte with all of a file.
        let is_download = request.extensions().get::<Witness>().is_some()
            || request.headers().contains_key(RANGE);
        let is_batch = is_batch(&request);

        let head = timeout(wait, self.client.execute(request)).await;
        let response = head.map_err(|_| stalled(wait))??.map(|body| watch(body, silence));
        let is_doubtful = is_batch || response.status() == StatusCode::BAD_REQUEST;
        if is_download && !is_doubtful {
            return Ok(response);
        }
        // The body is read here, since `object_store` does not retry one that breaks.
        let (mut head, body) = response.into_parts();
        let body = body.bytes().await.map_err(repeatable)?;
        if is_doubtful {
            head.status = true_status(head.status, &body);
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }

    /// Handles an answer that asks for a retry.
    async fn busy(
        &self,
        response: HttpResponse,
        sent: Instant,
        witness: Option<Witness>,
    ) -> Result<HttpResponse, HttpError> {
        let advice = self.gives_up(sent, BUSY_FROM_THE_START.min(self.limits.max_outage));
        if advice.is_none() && witness.is_none() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await.unwrap_or_default();
        let answer = Refusal::new(head.status.as_u16(), &String::from_utf8_lossy(&body)).summary();
        let seconds = head.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let fault = Fault {
            cause: format!("the store answered {answer}"),
            throttled: matches!(head.status.as_u16(), 429 | 503),
            retry_after: Duration::from_secs(seconds.unwrap_or(0)),
        };
        Err(report(fault, advice, witness))
    }
}

/// Ends a request: for good if there is `advice`, and otherwise for the witness to retry.
fn report(fault: Fault, advice: Option<String>, witness: Option<Witness>) -> HttpError {
    if let Some(advice) = advice {
        return fatal(ErrorKind::Other, &format!("{}; {advice}", fault.cause));
    }
    let error = fatal(ErrorKind::Other, &fault.cause);
    if let Some(witness) = witness {
        witness.saw(fault);
    }
    error
}

#[async_trait]
impl HttpService for Watched {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let witness = request.extensions().get::<Witness>().cloned();
        let mut waits = 0;
        let (sent, answer) = loop {
            let sent = Instant::now();
            let answer = self.exchange(request.clone()).await;
            let throttled = answer.as_ref().ok().filter(|response| response.status() == 429);
            match throttled.and_then(|response| quota_wait(response.headers())) {
                // The store has said when it will answer, so this is no outage.
                Some(wait) if waits < QUOTA_WAITS => sleep(wait).await,
                _ => break (sent, answer),
            }
            waits += 1;
        };
        let response = match answer {
            Ok(response) => response,
            Err(error)
                if matches!(error.kind(), HttpErrorKind::Unknown | HttpErrorKind::Decode) =>
            {
                return Err(error);
            }
            Err(error) => {
                let advice = self.gives_up(sent, self.limits.first_contact);
                if advice.is_none() && witness.is_none() {
                    return Err(repeatable(error));
                }
                let authority = request.uri().authority().map_or("", |it| it.as_str());
                let host = authority.rsplit('@').next().unwrap_or_default();
                let cause = format!("{host} cannot be reached ({})", root_cause(&error));
                return Err(report(Fault { cause, ..Fault::default() }, advice, witness));
            }
        };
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
            StatusCode::TOO_MANY_REQUESTS
                if request.extensions().get::<NoRetryOn429>().is_some() =>
            {
                Err(fatal(ErrorKind::ResourceBusy, "the store answered HTTP 429, too many writes"))
            }
            status if is_busy(status) => self.busy(response, sent, witness).await,
            status => {
                *self.health.lock() = Health { has_answered: true, failing: None };
                // An object of unknown length could not be seen to have ended early.
                let resumable =
                    !status.is_success() || response.headers().contains_key(CONTENT_LENGTH);
                Ok(match witness.filter(|_| resumable) {
                    Some(witness) => response.map(|body| end_at_fault(body, witness)),
                    None => response,
                })
            }
        }
    }
}

/// An error that `object_store` does not retry.
pub(super) fn fatal(kind: ErrorKind, cause: &str) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, Worded(kind, cause.into()))
}

/// An error that `object_store` retries for every request. It would not repeat a delete or a
/// create that may have arrived, but ours are safe to repeat: see `Store::create`.
fn repeatable(error: HttpError) -> HttpError {
    HttpError::new(HttpErrorKind::Request, error)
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

/// Ends a body where it breaks, and tells the witness why.
fn end_at_fault(body: HttpResponseBody, witness: Witness) -> HttpResponseBody {
    body_from(body.bytes_stream().take_while(move |piece| {
        if let Err(error) = piece {
            let cause = format!("the connection failed: {}", root_cause(error));
            witness.saw(Fault { cause, ..Fault::default() });
        }
        std::future::ready(piece.is_ok())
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

    use super::*;
    use crate::cloud::{Redirects, http};

    const QUICK: Transport = Transport {
        silence: Duration::from_millis(1500),
        first_contact: Duration::ZERO,
        max_outage: Duration::from_secs(5),
    };

    /// Reads an object from a server that answers its connections in turn with `replies`.
    fn get(replies: Vec<fn(&mut TcpStream)>) -> std::io::Result<Bytes> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let server = std::thread::spawn(move || {
            let answer = |reply: fn(&mut TcpStream)| {
                let (mut connection, _) = listener.accept().unwrap();
                assert!(connection.read(&mut [0; 4096]).unwrap() > 0);
                reply(&mut connection);
                connection
            };
            replies.into_iter().map(answer).collect::<Vec<_>>()
        });
        let store = http(url, &[], Redirects::Followed, QUICK).unwrap();
        let result = crate::block_on(store.read("a", None, &Default::default()));
        server.join().unwrap();
        result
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
    fn an_object_that_changes_during_its_download_is_read_again() {
        let replies: Vec<fn(&mut TcpStream)> = vec![
            |c| {
                c.write_all(b"HTTP/1.1 200 OK\r\nETag: \"1\"\r\nContent-Length: 4\r\n\r\nab")
                    .unwrap()
            },
            |c| {
                c.write_all(b"HTTP/1.1 206 Part\r\nConnection: close\r\nETag: \"2\"\r\nContent-Range: bytes 2-3/4\r\nContent-Length: 2\r\n\r\nYZ").unwrap()
            },
            |c| {
                c.write_all(b"HTTP/1.1 200 OK\r\nETag: \"2\"\r\nContent-Length: 4\r\n\r\nWXYZ")
                    .unwrap()
            },
        ];
        assert_eq!(get(replies).unwrap(), "WXYZ");
    }

    #[test]
    fn a_server_that_never_answers_is_named() {
        let message = get(vec![|_| {}]).unwrap_err().to_string();
        assert!(message.starts_with("127.0.0.1:") && message.contains("no answer"), "{message}");
    }
}
