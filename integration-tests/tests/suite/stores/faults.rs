//! Reads through a network that fails.

use std::io::{self, ErrorKind::Other};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use cenote_integration_tests::{Fault, HttpServer, Proxy, Ranges, Request};
use cenote_store::{Store, block_on, runtime, with_priority};
use futures::future::try_join_all;
use tempfile::TempDir;

use super::{assert_has, pattern, refused, settings};

const LENGTH: u64 = 400_000;

/// A web store whose object `a` comes through a proxy.
struct Site {
    store: Store,
    proxy: Proxy,
    object: Bytes,
    _server: (HttpServer, TempDir),
}

impl Site {
    fn new(outage: &str, faults: impl Fn(&Request) -> Fault + Send + Sync + 'static) -> Self {
        let (folder, object) = (tempfile::tempdir().expect("a folder"), pattern(LENGTH as usize));
        std::fs::write(folder.path().join("a"), &object).expect("a file");
        let server = HttpServer::files(folder.path(), Ranges::Honoured);
        let proxy = Proxy::start(&server.url(), faults);
        let store = Store::open_with(&proxy.url(), &settings(&[("max_outage", outage)]));
        Self { store: store.expect("valid settings"), proxy, object, _server: (server, folder) }
    }

    /// With these faults in turn, and then none.
    fn scripted(faults: impl IntoIterator<Item = Fault, IntoIter: Send + 'static>) -> Self {
        let faults = Mutex::new(faults.into_iter());
        Self::new("2m", move |_| faults.lock().expect("a lock").next().unwrap_or(Fault::None))
    }

    async fn check(&self, range: Range<u64>) -> io::Result<()> {
        let bytes = self.store.get_range("a", range.clone()).await?;
        assert!(bytes == self.object[range.start as usize..range.end as usize], "{range:?}");
        Ok(())
    }
}

#[track_caller]
pub(super) fn eventually(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(15), "it never came true");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_broken_body_resumes_where_it_stopped() -> io::Result<()> {
    use Fault::*;
    let site = Site::scripted([Truncate(0.3), Reset, Truncate(0.0), SlowDown, Truncate(0.9)]);
    block_on(site.check(1000..LENGTH))?;
    let (stats, passed) = (site.store.stats(), site.proxy.passed());
    assert_eq!((stats.reads, stats.retries, stats.bytes_read), (1, 5, LENGTH - 1000));
    assert_eq!((passed.requests, passed.bytes), (6, LENGTH - 1000));
    Ok(())
}

#[test]
fn a_whole_object_with_no_version_starts_again() -> io::Result<()> {
    let site = Site::scripted([Fault::Truncate(0.5)]);
    assert!(block_on(site.store.get("a"))? == site.object);
    assert!(site.proxy.passed().bytes >= LENGTH * 3 / 2);
    Ok(())
}

#[test]
fn a_straggler_gets_a_second_request_for_what_is_missing() -> io::Result<()> {
    let site = Site::new("2m", |request| match request.header("range") {
        "bytes=5-10004" => Fault::Stall(0.5),
        _ => Fault::None,
    });
    // Enough to pay for several, since a busy machine may make stragglers of these too.
    block_on(try_join_all((0..200).map(|_| site.check(0..10_000))))?;
    let (before, passed) = (site.store.stats(), site.proxy.passed());
    block_on(site.check(5..10_005))?;
    let cost = site.store.stats() - before;
    assert!(cost.hedges >= 1 && cost.retries == 0, "{cost:?}");
    assert!(passed.requests <= 206 && site.store.stats().hedges <= 6, "{passed:?}");
    eventually(|| site.proxy.passed().stalled == 0);
    Ok(())
}

#[test]
fn dropping_a_read_hangs_up() {
    let site = Site::scripted([Fault::Stall(0.5)]);
    let store = site.store.clone();
    let read = runtime().spawn(async move { store.get_range("a", 0..LENGTH).await });
    eventually(|| site.proxy.passed().stalled == 1);
    read.abort();
    eventually(|| site.proxy.passed().stalled == 0);
    assert_eq!(site.proxy.passed().requests, 1);
}

#[test]
fn queued_reads_go_in_order_of_urgency() -> io::Result<()> {
    let ((arrived, arrivals), (release, held)) = (mpsc::channel(), mpsc::channel::<()>());
    let held = Mutex::new(held);
    let site = Site::new("2m", move |request| match request.header("range") {
        // Held before their answers begin, which would let the limit grow.
        "bytes=0-99" => {
            let _ = held.lock().expect("a lock").recv();
            Fault::None
        }
        range => arrived.send(range.to_owned()).map_or(Fault::Reset, |()| Fault::None),
    });
    let read = |priority, range| {
        let store = site.store.clone();
        runtime().spawn(with_priority(priority, async move { store.get_range("a", range).await }))
    };
    let blockers: Vec<_> = (0..64).map(|_| read(0, 0..100)).collect();
    eventually(|| site.proxy.passed().requests == 64);
    let queued = [4, 9, 1, 7, 3].map(|priority| read(priority, priority..priority + 1));
    std::thread::sleep(Duration::from_secs(1));
    release.send(()).expect("a held request");
    block_on(try_join_all(queued))?;
    drop(release);
    block_on(try_join_all(blockers))?;
    let expected = [1, 3, 4, 7, 9].map(|byte| format!("bytes={byte}-{byte}"));
    assert_eq!(arrivals.try_iter().collect::<Vec<_>>(), expected);
    Ok(())
}

#[test]
fn a_store_that_says_slow_down_gets_fewer_requests() -> io::Result<()> {
    let serving = AtomicU64::new(0);
    let site = Site::new("2m", move |_| {
        if serving.fetch_update(SeqCst, SeqCst, |n| (n < 8).then_some(n + 1)).is_err() {
            return Fault::SlowDown;
        }
        std::thread::sleep(Duration::from_millis(30));
        serving.fetch_sub(1, SeqCst);
        Fault::None
    });
    block_on(try_join_all((0..500).map(|start| site.check(start..start + 10))))?;
    // It takes a few hundred refusals to come down from 64 at once.
    let stats = site.store.stats();
    assert!((1..400).contains(&stats.retries), "{stats:?}");
    Ok(())
}

#[test]
fn a_store_that_has_answered_may_be_away_for_as_long_as_is_set() -> io::Result<()> {
    for (outage, fault) in [("2m", Fault::Reset), ("1s", Fault::Reset), ("1s", Fault::SlowDown)] {
        let away = Arc::new(AtomicBool::new(false));
        let is_away = away.clone();
        let site =
            Site::new(outage, move |_| if is_away.load(SeqCst) { fault } else { Fault::None });
        block_on(site.check(0..10))?;
        away.store(true, SeqCst);
        if outage == "1s" {
            assert_has(&refused(block_on(site.check(0..10)), Other), &["1s", "CENOTE_MAX_OUTAGE"]);
            away.store(false, SeqCst);
        } else {
            // Longer than the patience with an endpoint that has never answered.
            std::thread::spawn(move || {
                std::thread::sleep(Duration::from_millis(3200));
                away.store(false, SeqCst);
            });
        }
        block_on(site.check(0..10))?;
    }
    Ok(())
}

#[test]
fn an_endpoint_that_has_never_answered_gets_no_such_patience() {
    let site = Site::new("1h", |_| Fault::Reset);
    assert_has(&refused(block_on(site.check(0..10)), Other), &["check the endpoint"]);
    assert!(site.proxy.passed().requests <= 9);
}
