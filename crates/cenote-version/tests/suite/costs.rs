//! Counts of requests and bytes.

use std::sync::Arc;

use cenote_format::{
    RowId,
    layout::{Hint, Record},
};
use cenote_store::{Stats, Store};
use cenote_version::{Dataset, GcOptions};
use parking_lot::Mutex;

use crate::{
    faulty::{Client, Fault},
    maintenance::lived_in,
    pets::*,
};

async fn cost(store: &Store, work: impl Future) -> Stats {
    let before = store.stats();
    work.await;
    store.stats() - before
}

#[tokio::test]
async fn opening_and_committing_cost_the_same_at_any_length_of_history() {
    let main = pets(0).await;
    let (store, mut windows) = (main.store(), Vec::new());
    for window in 0..6 {
        let commits = async {
            for n in window * 100..(window + 1) * 100 {
                append(&main, n..n + 1).await;
            }
        };
        let commits = cost(store, commits).await;
        let open = cost(store, async { Dataset::open(store).await.unwrap() }).await;
        // The listing, which looks for a hole in the log, runs beside the reads.
        assert!((open.reads, open.lists) == (4, 1) && open.bytes_read < 1500, "{open:?}");
        assert!(
            (commits.writes, commits.lists) == (400, 100) && commits.reads <= 405,
            "{commits:?}"
        );
        windows.push(commits.bytes_written);
    }
    assert!(windows[5] * 2 < windows[0] * 3, "{windows:?}");

    // With no hint, or an old one, the search is logarithmic.
    let old = Hint { slot: 300 }.to_record().unwrap();
    for hint in [old.into(), bytes::Bytes::new()] {
        store.put_hint(Hint::PATH, hint).await.unwrap();
        let open = cost(store, async { assert_eq!(head(&reopen(&main).await), head(&main)) }).await;
        assert!(open.requests() < 26, "{open:?}");
    }
}

/// A million rows, in many fragments.
async fn large(store: &Store) -> Dataset {
    let main = pets_in(store, 0).await;
    let mut tx = begin(&main).await;
    for n in 0..250 {
        // Rows of nulls make up the number.
        tx.write_at(4001 * n as u64 + 3999, row(n + 250)).await.unwrap();
        tx.snapshot().await.unwrap();
        tx.append(row(n)).await.unwrap();
        tx.update(RowId(RowId::PROVISIONAL.0 + 4001 * n as u64), [("n", (-n).into())])
            .await
            .unwrap();
        tx.snapshot().await.unwrap();
    }
    tx.commit().await.unwrap();
    main
}

#[tokio::test]
async fn in_a_million_rows_an_edit_a_diff_and_a_merge_cost_kilobytes() {
    let client = Client::new();
    let main = large(&client.store()).await;
    let (store, side) = (main.store(), main.create_branch("side").await.unwrap());
    assert!(
        main.snapshot().len() > 1_000_000
            && main.snapshot().segments(&[]).await.unwrap().len() > 16
    );
    let chunks = Arc::new(Mutex::new(Vec::new()));
    let seen = chunks.clone();
    client.follow(move |request| {
        seen.lock().extend(request.path.ends_with(".chunk").then_some(request.verb));
        Fault::None
    });

    let edit =
        cost(store, async { set(&reopen(&side).await, 500_000, "label", "dog").await }).await;
    assert!(
        edit.writes == 3 && edit.reads <= 12 && edit.bytes_written + edit.bytes_read < 10_000,
        "{edit:?}"
    );
    assert!(chunks.lock().is_empty());

    side.refresh().await.unwrap();
    set(&side, 4000, "photo", noise(0, 100_000)).await;
    set(&main, 500_001, "label", "dog").await;
    chunks.lock().clear();
    let merged = cost(store, async { merge(&reopen(&main).await, "side").await }).await;
    assert!(
        merged.writes == 3
            && merged.reads <= 24
            && merged.bytes_written + merged.bytes_read < 20_000,
        "{merged:?}"
    );
    assert!(chunks.lock().is_empty(), "a merge reads and copies no payload");

    let main = reopen(&main).await;
    let diff = cost(store, async {
        let updated = main.diff("main~1", "main").await.unwrap().updated();
        assert_eq!(updated, [RowId(4000), RowId(500_000)].into_iter().collect());
    });
    assert!(diff.await.bytes_read < 20_000);
}

#[tokio::test]
async fn readers_never_write() {
    let client = Client::new();
    lived_in(&client.direct()).await;
    client.direct().delete(Hint::PATH).await.unwrap();
    let store = client.store();
    let main = Dataset::open_or_new(&store).await.unwrap();
    everything(&store).await.unwrap();
    main.refresh().await.unwrap();
    main.log(None).await.unwrap();
    main.diff("v1", "9999-01-01").await.unwrap();
    main.merge("side").await.unwrap();
    main.revert("main").await.unwrap();
    main.gc(GcOptions::default().dry_run(true)).await.unwrap();
    main.copy(Store::memory()).await.unwrap();
    assert_intact(&store).await;
    assert_eq!(store.stats().writes + store.stats().deletes, 0);
}

#[tokio::test]
async fn an_entry_does_not_grow_with_the_branches_that_it_leaves() {
    let main = pets(1).await;
    let (store, mut expected) = (main.store(), main.branches().await.unwrap());
    let mut sizes = Vec::new();
    for number in 0..600 {
        let name = format!("branch-{number}");
        let branch = main.create_branch(&name).await.unwrap();
        if number % 50 == 0 {
            append(&branch, 1..2).await;
            append(&main, 1..2).await;
            sizes.push(
                store
                    .list("log")
                    .await
                    .unwrap()
                    .iter()
                    .map(|object| object.size)
                    .collect::<Vec<_>>(),
            );
        }
        expected.insert(name, head(&branch));
    }
    for number in (0..600).step_by(7) {
        let name = format!("branch-{number}");
        assert_eq!(Some(main.delete_branch(&name).await.unwrap()), expected.remove(&name));
    }
    expected.insert("main".into(), head(&main));
    let largest = sizes.iter().flatten().max().unwrap();
    assert!(*largest < 1500, "{largest}");

    let open = cost(store, async { Dataset::open(store).await.unwrap() }).await;
    // The fifth is the entry of the head of `main`, and none is of the table.
    assert_eq!(open.reads, 5);
    let reopened = reopen(&main).await;
    assert_eq!(reopened.branches().await.unwrap(), expected);
    assert_eq!(head(&reopened.at("branch-50").await.unwrap()), expected["branch-50"]);
    assert!(reopened.at("branch-7").await.is_err());
    assert!(Dataset::verify(store).await.unwrap().damage.is_empty());
}
