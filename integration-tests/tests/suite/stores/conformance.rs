//! What every store that can be written must do.

use std::io::{self, ErrorKind::*};
use std::sync::{Arc, Barrier};

use bytes::Bytes;
use cenote_integration_tests::{Azurite, Minio};
use cenote_store::object_store::memory::InMemory;
use cenote_store::{Object, Store};
use futures::executor::block_on;

use super::{assert_has, pattern, refused};

#[test]
fn a_folder_conforms() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    conforms(|name| Store::open(&format!("{}/new é#%20/{name}", folder.path().display())))
}

#[test]
fn memory_conforms() -> io::Result<()> {
    conforms(|name| Store::open(&format!("memory://conformance/{name}")))
}

#[test]
fn a_store_of_ones_own_conforms() -> io::Result<()> {
    conforms(|name| Ok(Store::from_object_store(Arc::new(InMemory::new()), name)))
}

#[test]
#[ignore = "needs CENOTE_TEST_MINIO"]
fn minio_conforms() -> io::Result<()> {
    let minio = Minio::start();
    let root = minio.fresh_url();
    conforms(|name| Store::open_with(&format!("{root}/é #%20/{name}"), &minio.settings()))
}

#[test]
#[ignore = "needs CENOTE_TEST_AZURITE"]
fn azurite_conforms() -> io::Result<()> {
    let azurite = Azurite::start();
    let root = azurite.fresh_url();
    conforms(|name| Store::open_with(&format!("{root}/é #%20/{name}"), &azurite.settings()))
}

#[test]
#[ignore = "needs CENOTE_TEST_MINIO and 6 GiB of disk"]
fn huge_object_passes_the_limit_of_one_put() -> io::Result<()> {
    let minio = Minio::start();
    let (store, part) = (minio.fresh_store(), pattern((64 << 20) + 1));
    block_on(store.put("huge", vec![part.clone(); 81]))?;
    let size = block_on(store.size("huge"))?;
    assert_eq!(size, 81 * part.len() as u64);
    assert_eq!(block_on(store.get_range("huge", size - 100..size))?, part[part.len() - 100..]);
    Ok(())
}

/// The executor is not tokio's, so this also shows that a store needs none from its caller.
fn conforms(open: impl Fn(&str) -> io::Result<Store>) -> io::Result<()> {
    block_on(async {
        round_trips(open("objects")?).await?;
        // A name that begins another's must not see its objects.
        lists(open("object")?).await?;
        reads_ranges(open("ranges")?).await?;
        takes_names_literally(open("names")?).await?;
        takes_large_objects(open("large")?).await?;
        counts(open("counts")?).await
    })?;
    has_one_winner(open("races")?)?;
    outlives_its_callers_runtime(open("runtimes")?)
}

async fn round_trips(store: Store) -> io::Result<()> {
    store.put("a/b/c", vec!["one".into(), Bytes::new(), "two".into()]).await?;
    store.put("empty", Vec::new()).await?;
    store.sync().await?;
    assert_eq!((store.get("a/b/c").await?, store.size("a/b/c").await?), ("onetwo".into(), 6));
    assert_eq!((store.get("empty").await?, store.size("empty").await?), (Bytes::new(), 0));
    for absent in ["absent", "no/folder", "a/b", "a/b/c/d"] {
        assert_has(
            &refused(store.get(absent).await, NotFound),
            &[&format!("{}/{absent}", store.location())],
        );
        refused(store.get_range(absent, 0..1).await, NotFound);
        refused(store.size(absent).await, NotFound);
    }
    for text in ["first", "2nd"] {
        store.put_hint("hint", text.into()).await?;
        assert_eq!(store.get("hint").await?, text);
    }
    assert_eq!(store.get_range("a/b/c", 0..3).await?, "one");
    for _ in 0..2 {
        store.delete("a/b/c").await?;
        refused(store.get_range("a/b/c", 0..3).await, NotFound);
    }
    Ok(())
}

async fn sorted(store: &Store, prefix: &str) -> io::Result<Vec<(String, u64)>> {
    let mut objects = store.list(prefix).await?;
    objects.sort();
    Ok(objects.into_iter().map(|Object { path, size }| (path, size)).collect())
}

async fn lists(store: Store) -> io::Result<()> {
    assert!(store.is_empty().await? && store.list("").await?.is_empty());
    let all = [("a/b/c".to_owned(), 1), ("a/d".to_owned(), 0), ("ab".to_owned(), 3)];
    for (path, size) in &all {
        store.put(path, vec![pattern(*size as usize)]).await?;
    }
    assert!(!store.is_empty().await?);
    assert_eq!(sorted(&store, "").await?, all);
    for folder in ["a", "a/"] {
        assert_eq!(sorted(&store, folder).await?, all[..2]);
    }
    for no_folder in ["absent", "ab"] {
        assert_eq!(sorted(&store, no_folder).await?, []);
    }
    for (path, _) in &all {
        store.delete(path).await?;
    }
    assert!(store.is_empty().await?);
    Ok(())
}

async fn reads_ranges(store: Store) -> io::Result<()> {
    store.put("data", vec![pattern(RANGED_BYTES)]).await?;
    store.put("empty", Vec::new()).await?;
    check_ranges(&store).await
}

pub(super) const RANGED_BYTES: usize = 3_000_000;

/// For a store that holds `empty`, and `data` with [`RANGED_BYTES`] of the pattern.
pub(super) async fn check_ranges(store: &Store) -> io::Result<()> {
    let (data, end) = (pattern(RANGED_BYTES), RANGED_BYTES as u64);
    let ranges = [
        end - 1..end,
        7..7,
        0..1,
        500_000..2_500_000,
        10..50_000,
        20..30,
        10..50_000,
        50_100..50_200,
    ];
    let expected = ranges.clone().map(|range| data.slice(range.start as usize..range.end as usize));
    for (range, expected) in ranges.iter().zip(&expected) {
        assert!(store.get_range("data", range.clone()).await? == expected, "{range:?}");
    }
    let before = store.stats();
    assert!(store.get_ranges("data", &ranges).await? == expected);
    let cost = store.stats() - before;
    assert_eq!((cost.reads, cost.bytes_read), (3, 50_200 + 2_000_000 + 1));
    assert!(store.get_ranges("data", &[]).await?.is_empty());

    for past in [
        end - 1..end + 1,
        end..end + 1,
        end + 9..end + 10,
        5..1 << 50,
        0..u64::MAX,
        u64::MAX - 1..u64::MAX,
    ] {
        assert_has(
            &refused(store.get_range("data", past.clone()).await, UnexpectedEof),
            &[store.location()],
        );
        refused(store.get_ranges("data", &[0..1, past]).await, UnexpectedEof);
    }
    refused(store.get_range("empty", 0..1).await, UnexpectedEof);
    refused(store.get_range("data", end..1).await, InvalidInput);
    Ok(())
}

pub(super) const ODD_NAMES: [&str; 9] = [
    "a b/c d.jpg",
    "50%.png",
    "%20",
    "%2E%2E/x",
    "#1?x=y&z",
    "é/猫 🐈",
    "a+b=c;d,e",
    "[x]{y}~'^(1)",
    "..dots../.hidden",
];

async fn takes_names_literally(store: Store) -> io::Result<()> {
    let long = "n".repeat(255);
    let mut names = [&ODD_NAMES[..], &[&long]].concat();
    names.sort_unstable();
    for name in &names {
        store.put(name, vec![name.to_string().into()]).await?;
        assert_eq!(store.get(name).await?, name);
    }
    assert_eq!(sorted(&store, "").await?.iter().map(|(path, _)| path).collect::<Vec<_>>(), names);
    assert_eq!(sorted(&store, "a b").await?.len(), 1);
    for name in names {
        store.delete(name).await?;
    }
    assert_eq!(sorted(&store, "").await?, []);
    for path in ["..", "../x", "a/../../x", "/x", "a//b", "./a"] {
        refused(store.get(path).await, InvalidInput);
        refused(store.put(path, Vec::new()).await, InvalidInput);
        refused(store.list(path).await, InvalidInput);
        refused(store.delete(path).await, InvalidInput);
    }
    refused(store.create("", Bytes::new()).await, InvalidInput);
    Ok(())
}

/// Large enough for a multipart upload, in more pieces than one vectored write takes.
async fn takes_large_objects(store: Store) -> io::Result<()> {
    let data = pattern((33 << 20) + 5);
    store.put("large", data.chunks(20_011).map(|piece| data.slice_ref(piece)).collect()).await?;
    assert!(store.get("large").await? == data);
    Ok(())
}

async fn counts(store: Store) -> io::Result<()> {
    let clone = store.clone();
    clone.put("a", vec![pattern(10)]).await?;
    clone.get_range("a", 2..5).await?;
    refused(clone.get("b").await, NotFound);
    refused(clone.create("a", pattern(7)).await, AlreadyExists);
    clone.list("").await?;
    clone.delete("a").await?;
    let stats = store.stats();
    assert_eq!((stats.reads, stats.bytes_read, stats.writes, stats.bytes_written), (2, 3, 2, 10));
    assert_eq!((stats.lists, stats.deletes, stats.requests()), (1, 1, 6));

    store.check_create_only("probe").await?;
    let checked = store.stats();
    assert!((checked - stats).requests() <= 2);
    clone.check_create_only("probe").await?;
    assert_eq!(store.stats(), checked);
    Ok(())
}

fn has_one_winner(store: Store) -> io::Result<()> {
    const WRITERS: u8 = 16;
    const RACES: usize = 10;
    for race in 0..RACES {
        let (path, start) = (format!("log/{race}/slot"), Barrier::new(WRITERS.into()));
        let compete = |writer: u8| {
            start.wait();
            match block_on(store.create(&path, vec![writer; 20_000].into())) {
                Ok(()) => Some(writer),
                lost => {
                    refused(lost, AlreadyExists);
                    None
                }
            }
        };
        let winners: Vec<u8> = std::thread::scope(|scope| {
            let writers: Vec<_> =
                (0..WRITERS).map(|writer| scope.spawn(move || compete(writer))).collect();
            writers.into_iter().filter_map(|writer| writer.join().expect("a writer")).collect()
        });
        assert_eq!(winners.len(), 1, "{winners:?}");
        assert!(block_on(store.get(&path))? == vec![winners[0]; 20_000]);
    }
    assert_eq!(block_on(store.list(""))?.len(), RACES, "losers leave nothing behind");
    Ok(())
}

fn outlives_its_callers_runtime(store: Store) -> io::Result<()> {
    for name in ["first", "second"] {
        let (theirs, store) =
            (tokio::runtime::Builder::new_current_thread().build()?, store.clone());
        let task = theirs.spawn(async move {
            store.create(name, name.into()).await?;
            store.get_ranges(name, &[0..1, 1..2]).await?;
            store.list("").await?;
            store.get("first").await
        });
        assert_eq!(theirs.block_on(task)??, "first");
    }
    Ok(())
}
