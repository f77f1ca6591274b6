//! One read, over as many requests as it takes.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::gate::{Gate, Turn};
use super::limit::Answer;
use super::pacing::Backoff;
use super::stragglers::Stragglers;
use crate::explain::Explainer;
use crate::ranges::{buffer, past_the_end};
use crate::stats::Counters;

/// How often a slow read asks again whether it may have a second request.
const RECONSIDER: Duration = Duration::from_millis(100);

/// What the reads of one store share within a process.
pub(crate) struct Traffic {
    gate: Gate,
    stragglers: Mutex<Stragglers>,
}

impl Traffic {
    pub(crate) fn new(max_requests: usize) -> Self {
        Self { gate: Gate::new(max_requests), stragglers: Mutex::default() }
    }
}

/// A failure that another request may not meet.
#[derive(Default)]
pub(crate) struct Fault {
    pub(crate) cause: String,
    pub(crate) throttled: bool,
    pub(crate) retry_after: Duration,
}

/// Travels with a request. The transport leaves a fault here, and keeps `object_store` from
/// retrying, for that would hide throttling and would trust a resumed body's range unchecked.
#[derive(Clone, Default)]
pub(crate) struct Witness(Arc<Mutex<Option<Fault>>>);

impl Witness {
    pub(crate) fn saw(&self, fault: Fault) {
        *self.0.lock() = Some(fault);
    }
}

enum Failure {
    Passing(Fault),
    /// The bytes so far may be of another version of the object.
    Changed,
    Final(io::Error),
}

pub(crate) struct Download<'a> {
    pub(crate) client: &'a dyn ObjectStore,
    pub(crate) explainer: &'a Explainer,
    pub(crate) key: &'a Path,
    /// `None` for the whole object.
    pub(crate) range: Option<Range<u64>>,
}

impl Download<'_> {
    /// One request, to a store that handles its own faults.
    pub(crate) async fn once(&self, traffic: &Traffic, priority: u64) -> io::Result<Bytes> {
        let (turn, received) = (traffic.gate.enter(priority).await, Mutex::default());
        match self.request(&received, Some(&turn)).await {
            Ok(()) => Ok(received.into_inner().into_bytes()),
            Err(failure) => Err(self.error(failure)),
        }
    }

    /// Requests until the read is done, or has gained no byte for `max_outage`.
    pub(crate) async fn persist(
        &self,
        traffic: &Traffic,
        priority: u64,
        counters: &Counters,
        max_outage: Duration,
    ) -> io::Result<Bytes> {
        let received = Mutex::<Received>::default();
        let (mut most, mut backoff, mut stuck_since) = (0, Backoff::default(), None);
        loop {
            let turn = traffic.gate.enter(priority).await;
            let (started, before) = (Instant::now(), received.lock().len());
            let outcome = tokio::select! {
                biased;
                outcome = self.request(&received, Some(&turn)) => outcome,
                () = self.hedge(&received, traffic, counters) => Ok(()),
            };
            let (failure, at_least) = match outcome {
                Ok(()) => {
                    let bytes = received.into_inner().into_bytes();
                    let gained = bytes.len() as u64 - before;
                    traffic.stragglers.lock().note_read(gained, started.elapsed());
                    return Ok(bytes);
                }
                Err(Failure::Final(error)) => return Err(error),
                Err(Failure::Changed) => {
                    *received.lock() = Received::default();
                    (Failure::Changed, Duration::ZERO)
                }
                Err(Failure::Passing(fault)) => {
                    if fault.throttled {
                        turn.note(Answer::Throttled);
                    }
                    let at_least = fault.retry_after.min(max_outage);
                    (Failure::Passing(fault), at_least)
                }
            };
            let held = received.lock().len();
            if held > most {
                (most, backoff, stuck_since) = (held, Backoff::default(), None);
            } else if stuck_since.get_or_insert_with(Instant::now).elapsed() >= max_outage {
                return Err(self.error(failure));
            } else {
                tracing::info!(cause = %self.error(failure), "a download is tried again");
                // The turn is kept meanwhile, or a failing store would get the whole queue at once.
                sleep(backoff.next_pause().max(at_least)).await;
            }
            counters.retries.add(1);
        }
    }

    /// Once the read straggles, asks again for what is missing. It ends only if that succeeds.
    async fn hedge(&self, received: &Mutex<Received>, traffic: &Traffic, counters: &Counters) {
        let Some(range) = &self.range else { return std::future::pending().await };
        let (started, length) = (Instant::now(), range.end - range.start);
        let mut wait = RECONSIDER / 2;
        loop {
            sleep(wait).await;
            let patience = traffic.stragglers.lock().patience(length);
            let missing = length - received.lock().len();
            wait = patience.map_or(RECONSIDER, |time| time.saturating_sub(started.elapsed()));
            if !wait.is_zero() {
                continue;
            }
            wait = RECONSIDER;
            if missing > 0
                && !traffic.gate.was_throttled()
                && traffic.stragglers.lock().spend(missing)
            {
                counters.hedges.add(1);
                let second = timeout(4 * started.elapsed(), self.request(received, None));
                if let Ok(Ok(())) = second.await {
                    return;
                }
            }
        }
    }

    /// Asks for the bytes that are still missing.
    async fn request(
        &self,
        received: &Mutex<Received>,
        turn: Option<&Turn<'_>>,
    ) -> Result<(), Failure> {
        let (mut offset, rest) = received.lock().rest(self.range.as_ref());
        if rest.as_ref().is_some_and(Range::is_empty) {
            return Ok(());
        }
        let (witness, sent) = (Witness::default(), Instant::now());
        let failure = |error: io::Error| match witness.0.lock().take() {
            Some(fault) => Failure::Passing(fault),
            None if self.range.is_none() && rest.is_some() && is_short(&error) => Failure::Changed,
            None => Failure::Final(error),
        };
        let explain = |error| failure(self.explainer.explain_read(&error, rest.as_ref()));
        let mut options = GetOptions::new().with_range(rest.clone());
        options.extensions.insert(witness.clone());

        let result = self.client.get_opts(self.key, options).await.map_err(explain)?;
        if let Some(turn) = turn {
            turn.note(Answer::After(sent.elapsed()));
        }
        if let Some(rest) = rest.as_ref().filter(|rest| **rest != result.range) {
            return Err(failure(past_the_end(rest, Some(result.meta.size))));
        }
        let announced = result.range.clone();
        let length = offset + (announced.end - announced.start);
        received.lock().begin(&result.meta, length, self.range.is_some())?;
        let mut pieces = result.into_stream();
        while let Some(piece) = pieces.try_next().await.map_err(explain)? {
            offset = received.lock().add(offset, piece).map_err(Failure::Final)?;
        }
        if offset < length { Err(failure(past_the_end(&announced, None))) } else { Ok(()) }
    }

    fn error(&self, failure: Failure) -> io::Error {
        match failure {
            Failure::Passing(fault) => self.explainer.scrub(&io::Error::other(fault.cause)),
            Failure::Changed => io::Error::other("its download keeps breaking, and cannot resume"),
            Failure::Final(error) => error,
        }
    }
}

fn is_short(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::UnexpectedEof
}

/// The start of a read's bytes. Two requests may feed it at once: whichever is ahead counts.
#[derive(Default)]
struct Received {
    object: Option<ObjectMeta>,
    /// Of the whole read.
    length: u64,
    /// All of it, if it came in one piece, which then needs no copy.
    whole: Option<Bytes>,
    joined: Vec<u8>,
}

impl Received {
    fn len(&self) -> u64 {
        self.whole.as_ref().map_or(self.joined.len(), Bytes::len) as u64
    }

    /// How many bytes are here, and the range of the object that would complete them.
    fn rest(&self, range: Option<&Range<u64>>) -> (u64, Option<Range<u64>>) {
        let held = self.len();
        let rest = match range {
            Some(range) => Some(range.start + held..range.end),
            None => (held > 0).then_some(held..self.length),
        };
        (held, rest)
    }

    fn begin(&mut self, object: &ObjectMeta, length: u64, immutable: bool) -> Result<(), Failure> {
        let has_version = object.e_tag.is_some() || object.last_modified.timestamp() != 0;
        match &self.object {
            Some(first) if first == object && (immutable || has_version) => {}
            Some(_) => return Err(Failure::Changed),
            None => (self.object, self.length) = (Some(object.clone()), length),
        }
        Ok(())
    }

    /// Takes a piece that starts at `offset`, which is not past what is here, and gives its end.
    fn add(&mut self, offset: u64, piece: Bytes) -> io::Result<u64> {
        let (held, end) = (self.len(), offset + piece.len() as u64);
        if end > self.length {
            return Err(io::Error::other("the store sent more bytes than it announced"));
        }
        if held == 0 && end == self.length {
            self.whole = Some(piece);
        } else if end > held {
            if held == 0 {
                self.joined = buffer(self.length)?;
            }
            self.joined.extend_from_slice(&piece[(held - offset) as usize..]);
        }
        Ok(end)
    }

    fn into_bytes(self) -> Bytes {
        self.whole.unwrap_or_else(|| self.joined.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_requests_that_overtake_each_other_give_each_byte_once() {
        let mut received = Received { length: 9, ..Received::default() };
        for (offset, piece) in [(0, "ab"), (2, "cde"), (2, "c"), (3, "defg"), (5, "fghi")] {
            received.add(offset, piece.into()).unwrap();
        }
        assert!(received.add(7, "hij".into()).is_err());
        assert_eq!(received.into_bytes(), "abcdefghi");
    }
}
