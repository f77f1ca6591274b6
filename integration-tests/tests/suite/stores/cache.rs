//! The disk cache, under datasets and among processes.

use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bytes::Bytes;
use cenote::{Dataset, Result, Shuffle, Stats, Store, block_on};
use cenote_integration_tests::{Fault, HttpServer, Proxy, Ranges};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::epochs::{BLOCKS, create, epoch};
use super::{child_argument, pattern, rerun, settings};

fn cached(url: &str, cache: &Path) -> io::Result<Store> {
    Store::open_with(url, &settings(&[("cache_dir", &cache.to_string_lossy())]))
}

/// Bytes on disk, with those of folders.
fn disk_usage(path: &Path) -> u64 {
    let inside = std::fs::read_dir(path).into_iter().flatten().flatten();
    path.metadata().map_or(0, |it| it.blocks() * 512)
        + inside.map(|entry| disk_usage(&entry.path())).sum::<u64>()
}

/// The cost of an epoch, which must equal a local one.
fn checked_epoch(store: &Store, folder: &Path, shuffle: Shuffle) -> Result<Stats> {
    let (before, local) = (store.stats(), Store::open(&folder.to_string_lossy())?);
    let got = epoch(store, shuffle)?.collect::<Result<Vec<_>>>()?;
    assert!(got == epoch(&local, shuffle)?.collect::<Result<Vec<_>>>()?);
    block_on(store.flush_cache());
    Ok(store.stats() - before)
}

#[test]
fn a_second_epoch_in_another_order_fetches_only_the_log_and_verify_fetches_all() -> Result<()> {
    let (folder, cache) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let bytes = block_on(create(folder.path()))?;
    let server = HttpServer::files(folder.path(), Ranges::Honoured);
    let first = checked_epoch(&cached(&server.url(), cache.path())?, folder.path(), BLOCKS)?;
    assert!(first.bytes_read > bytes * 9 / 10, "{first:?}");

    let store = cached(&server.url(), cache.path())?;
    for shuffle in [Shuffle::Full, Shuffle::None] {
        let cost = checked_epoch(&store, folder.path(), shuffle)?;
        assert!((1..6).contains(&cost.reads) && cost.bytes_read < 2000, "{cost:?}");
        assert!(cost.cache_hits > 0 && cost.bytes_from_cache >= bytes, "{cost:?}");
    }

    let objects = block_on(Store::open(&folder.path().to_string_lossy())?.list("data"))?;
    let chunk = &objects.iter().max_by_key(|object| object.size).expect("a chunk").path;
    let mut damaged = std::fs::read(folder.path().join(chunk))?;
    damaged[100_000] ^= 1;
    std::fs::write(folder.path().join(chunk), damaged)?;
    let report = block_on(Dataset::verify(&store))?;
    assert_eq!(report.damage.iter().map(|it| &it.object).collect::<Vec<_>>(), [chunk]);
    Ok(())
}

#[test]
fn bytes_that_came_damaged_do_not_poison_the_cache() -> io::Result<()> {
    let (folder, cache, object) = (tempfile::tempdir()?, tempfile::tempdir()?, pattern(3000));
    std::fs::write(folder.path().join("a"), &object)?;
    let (server, damaging) =
        (HttpServer::files(folder.path(), Ranges::Honoured), Arc::new(AtomicBool::new(true)));
    let is_damaging = damaging.clone();
    let proxy = Proxy::start(&server.url(), move |_| match is_damaging.load(SeqCst) {
        true => Fault::Damage(0.5),
        false => Fault::None,
    });
    let store = cached(&proxy.url(), cache.path())?;
    // Whether these thousands of the object were intact, and the requests that it took.
    let read = |thousands: &[u64]| {
        let ranges: Vec<_> = thousands.iter().map(|nth| nth * 1000..nth * 1000 + 1000).collect();
        let expected: Vec<Bytes> =
            ranges.iter().map(|it| object.slice(it.start as usize..it.end as usize)).collect();
        let before = proxy.passed().requests;
        let check = |bytes| if bytes == expected { Ok(()) } else { Err(()) };
        let checked = block_on(store.get_immutable("a", &ranges, check))?;
        block_on(store.flush_cache());
        io::Result::Ok((checked.is_ok(), proxy.passed().requests - before))
    };
    assert_eq!([read(&[1])?, read(&[1])?], [(false, 1); 2]);
    // The damage falls between the two ranges, where no check sees it.
    assert_eq!(read(&[0, 2])?, (true, 1));
    damaging.store(false, SeqCst);
    assert_eq!([read(&[1])?, read(&[1])?, read(&[1])?], [(true, 1), (true, 1), (true, 0)]);

    let plain = block_on(store.get_range("a", 1000..2000))?;
    assert_eq!((plain, proxy.passed().requests), (object.slice(1000..2000), 6));
    Ok(())
}

const OBJECTS: u64 = 6;
const OBJECT_BYTES: usize = 1 << 20;

fn serve_objects() -> io::Result<(HttpServer, tempfile::TempDir)> {
    let folder = tempfile::tempdir()?;
    for name in 0..OBJECTS {
        std::fs::write(folder.path().join(name.to_string()), pattern(OBJECT_BYTES))?;
    }
    Ok((HttpServer::files(folder.path(), Ranges::Honoured), folder))
}

/// Reads and checks random ranges of the objects of [`serve_objects`].
fn read_at_random(store: &Store, seed: u64, reads: usize) -> io::Result<()> {
    let (mut random, object) = (StdRng::seed_from_u64(seed), pattern(OBJECT_BYTES));
    for _ in 0..reads {
        let start = random.random_range(0..OBJECT_BYTES - 50_000);
        let range = start..start + random.random_range(1..50_000);
        let (path, wanted) =
            (random.random_range(0..OBJECTS).to_string(), range.start as u64..range.end as u64);
        let bytes = block_on(store.get_immutable(&path, &[wanted], io::Result::Ok))??;
        assert!(bytes == [object.slice(range)]);
    }
    Ok(())
}

#[test]
fn processes_that_are_killed_share_one_bounded_cache() -> io::Result<()> {
    if let Some(url) = child_argument() {
        let store = Store::open(&url)?;
        for round in 0..200 {
            read_at_random(&store, u64::from(std::process::id()) * 1000 + round, 10)?;
            println!("\nstill reading");
        }
        return Ok(());
    }
    let ((server, _folder), cache) = (serve_objects()?, tempfile::tempdir()?);
    let test = std::thread::current().name().expect("a test's thread").to_owned();
    let start = || {
        Command::new(std::env::current_exe()?)
            .args([&test, "--exact", "--nocapture"])
            .envs([("CENOTE_TEST_CHILD", &*server.url()), ("CENOTE_CACHE_SIZE", "3MB")])
            .env("CENOTE_CACHE_DIR", cache.path())
            .stdout(Stdio::piped())
            .spawn()
    };
    for rounds in [1, 2, 3, 6] {
        for mut child in [start()?, start()?, start()?] {
            let lines = BufReader::new(child.stdout.as_mut().expect("a pipe")).lines();
            let progress = lines.map_while(io::Result::ok).filter(|line| line == "still reading");
            let done = progress.take(rounds).count();
            child.kill()?;
            child.wait()?;
            assert_eq!(done, rounds);
        }
    }
    assert!((2_000_000..=3_000_000 + 4096).contains(&disk_usage(cache.path())));
    let store = cached(&server.url(), cache.path())?;
    read_at_random(&store, 0, 100)?;
    block_on(store.flush_cache());
    assert!(store.stats().cache_hits > 10, "{:?}", store.stats());
    Ok(())
}

#[test]
fn reads_go_straight_through_when_the_disk_takes_no_more() -> io::Result<()> {
    if let Some(url) = child_argument() {
        let store = Store::open(&url)?;
        for _ in 0..2 {
            read_at_random(&store, 0, 60)?;
            block_on(store.flush_cache());
        }
        let stats = store.stats();
        assert!(stats.cache_hits > 0 && stats.reads > 90, "{stats:?}");
        return Ok(());
    }
    let ((server, _folder), home) = (serve_objects()?, tempfile::tempdir()?);
    let variables = settings(&[("CENOTE_CACHE_DIR", "~/cache")]);
    // A limit on a file's size makes writes fail part-way, as a full disk does.
    rerun(home.path(), &variables, "trap '' XFSZ; ulimit -f 64", &server.url());
    Ok(())
}
