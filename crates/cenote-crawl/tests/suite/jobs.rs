//! Checkpoints, resumes and shares.

use std::{fs, sync::Barrier};

use cenote_format::{ErrorKind, layout::Entry};
use serde_json::json;

use super::{server::*, *};

const ROWS: i64 = 120;

/// A table of which each fifth row fails.
fn patchy(scratch: &Scratch, server: &Server, behaviour: impl Fn(i64) -> &'static str) -> String {
    let url = |n| server.url(format!("{}/{n}", if n % 5 == 0 { "html" } else { behaviour(n) }));
    table(scratch, (0..ROWS).map(url))
}

fn on_disk(scratch: &Scratch) -> Dataset {
    block_on(Dataset::open_or_new(scratch.path("dataset"))).unwrap()
}

/// Checks that each of the first rows is in the dataset or among its failures, once.
#[track_caller]
fn assert_exact(dataset: &Dataset, rows: i64) {
    block_on(dataset.refresh()).unwrap();
    let (bad, good): (Vec<_>, Vec<_>) = (0..rows).partition(|n| n % 5 == 0);
    assert_eq!(whole_rows(dataset), good);
    assert_eq!(sorted(numbers(&failures_of(dataset), "row")), bad);
}

#[test]
fn an_import_that_is_dropped_resumes_with_the_rows_that_were_open() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let source = patchy(&scratch, &server, |n| if n % 40 == 1 { "held" } else { "ok" });
    let eager = from_urls().checkpoint(Duration::from_millis(50)).timeout(Duration::from_secs(600));
    let (dataset, given) = (on_disk(&scratch), (source.clone(), eager.clone(), on_disk(&scratch)));
    let task =
        cenote_store::runtime().spawn(async move { import(&given.0, &given.2, given.1).await });
    wait_until(|| block_on(dataset.refresh()).is_ok() && dataset.snapshot().len() == 93);
    task.abort();
    block_on(task).unwrap_err();

    server.with(|state| state.is_open = true);
    assert_eq!(add(&dataset, &source, eager.clone()).rows_added, 3);
    assert_exact(&dataset, ROWS);
    assert_eq!((server.count("held/41"), server.count("ok/42")), (2, 1));

    let (requests, again) = (server.total(), add(&dataset, &source, eager));
    assert_eq!(
        (again.commit, again.urls.unwrap().rows_before, server.total()),
        (None, 120, requests)
    );
    assert_eq!(block_on(dataset.lineage()).unwrap().derivations.len(), 1);
}

#[test]
fn failures_that_a_crash_kept_from_their_table_reach_it_on_the_next_run() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let (source, dataset) = (patchy(&scratch, &server, |_| "ok"), on_disk(&scratch));
    for (slot, rows) in [(0, 30), (1, 60)] {
        add(&dataset, &source, from_urls().limit(rows));
        for path in [&Entry::path(slot), cenote_format::layout::Hint::PATH] {
            fs::remove_file(scratch.path(&format!("dataset/failures/{path}"))).unwrap();
        }
        let report = add(&dataset, &source, from_urls().limit(rows));
        assert_eq!((report.rows_added, report.warnings), (0, vec![]));
        assert_exact(&dataset, rows as i64);
    }

    fs::remove_dir_all(scratch.path("dataset/failures")).unwrap();
    assert_warns(&add(&dataset, &source, from_urls()).warnings, "lacks failures of earlier runs");
    let listed = sorted(numbers(&failures_of(&dataset), "row"));
    assert!(listed.ends_with(&Vec::from_iter((60..ROWS).step_by(5))), "{listed:?}");
}

#[test]
fn after_a_revert_the_rows_are_done_again_and_their_failures_listed_once() {
    let (scratch, server, dataset) = (Scratch::new(), Server::start(), unborn());
    let source = patchy(&scratch, &server, |_| "ok");
    add(&dataset, &source, from_urls().limit(50));
    add(&dataset, &source, from_urls());
    block_on(async { dataset.revert("main").await?.commit(None).await }).unwrap();
    add(&dataset, &source, from_urls().limit(70));
    assert_exact(&dataset, 70);
}

/// Runs these shares at once, each with its own handle on a dataset that does not exist yet.
fn race(scratch: &Scratch, source: &str, shares: &[(u64, u64)]) -> Vec<Option<ErrorKind>> {
    let start = Barrier::new(shares.len());
    let run = |&(index, count): &(u64, u64)| {
        let dataset = on_disk(scratch);
        let options = from_urls().share(index, count).checkpoint(Duration::from_millis(10));
        start.wait();
        let options = options.connections(2);
        block_on(import(source, &dataset, options)).err().map(|error| error.kind())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = shares.iter().map(|share| scope.spawn(|| run(share))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn shares_create_one_dataset_together() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let source = patchy(&scratch, &server, |_| "ok");
    assert_eq!(race(&scratch, &source, &[(0, 3), (1, 3), (2, 3)]), [None; 3]);
    assert_exact(&on_disk(&scratch), ROWS);
    assert_eq!(server.total(), ROWS as usize);
}

#[test]
fn of_two_runs_of_one_share_no_row_comes_twice() {
    for _ in 0..3 {
        let (scratch, server) = (Scratch::new(), Server::start());
        let source = patchy(&scratch, &server, |_| "ok");
        let ends = race(&scratch, &source, &[(0, 2), (0, 2), (1, 2), (1, 2)]);
        assert!(ends.iter().flatten().all(|kind| *kind == ErrorKind::Conflict), "{ends:?}");
        assert_exact(&on_disk(&scratch), ROWS);
    }
}

#[test]
fn two_runs_conflict_even_if_they_did_the_very_same() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let source = table(&scratch, [server.url("held/0")]);
    let ends = thread::scope(|scope| {
        let ends = scope.spawn(|| race(&scratch, &source, &[(0, 1), (0, 1)]));
        wait_until(|| server.with(|state| state.held == 2));
        server.with(|state| state.is_open = true);
        ends.join().unwrap()
    });
    assert!(ends.contains(&None) && ends.contains(&Some(ErrorKind::Conflict)), "{ends:?}");
    assert_eq!(whole_rows(&on_disk(&scratch)), [0]);
}

#[test]
fn shares_that_meet_classes_in_other_orders_keep_their_names() {
    let (scratch, server, dataset) = (Scratch::new(), Server::start(), unborn());
    let rows = (0..40).map(|n| format!("{n},{},class {}\n", server.url("ok/0"), n * 7 % 10));
    scratch.write("plain.csv", format!("n,url,label\n{}", rows.collect::<String>()));
    let source = scratch.path("parquet");
    exported(
        &imported(&scratch.path("plain.csv"), options()).0,
        &source,
        cenote_interop::Format::Parquet,
    );
    thread::scope(|scope| {
        for index in 0..2 {
            let options = from_urls().share(index, 2).checkpoint(Duration::ZERO);
            scope.spawn(|| add(&dataset, &source, options.column_type("label", "label")));
        }
    });
    let expected = numbers(&dataset, "n").into_iter().map(|n| format!("class {}", n * 7 % 10));
    assert_eq!(json(&dataset, "label"), json!(expected.collect::<Vec<_>>()));
    assert_eq!(dataset.snapshot().len(), 40);
}

#[test]
fn a_job_knows_its_table_by_content_and_keeps_its_settings() {
    let (scratch, server, dataset) = (Scratch::new(), Server::start(), unborn());
    let source = patchy(&scratch, &server, |_| "ok");
    add(&dataset, &source, from_urls().limit(10));
    assert_refused(&dataset, &source, from_urls().share(1, 4), &["urls.csv", "--share I/1"]);
    assert_refused(&dataset, &source, from_urls().resize(64), &["no --resize"]);

    let text = scratch.text("urls.csv");
    scratch.write("moved.csv", &text).write("urls.csv", text.replace("ok/119", "ok/911"));
    assert_refused(&dataset, &source, from_urls(), &["has changed", "--job"]);
    let report = add(&dataset, &scratch.path("moved.csv"), from_urls());
    assert_eq!(report.urls.unwrap().job, "urls.csv");
    assert_exact(&dataset, ROWS);
    assert_eq!(add(&dataset, &source, from_urls().job("second").limit(5)).rows_added, 4);
}

#[test]
fn a_file_that_cannot_be_read_ends_every_share() {
    let (scratch, server) = (Scratch::new(), Server::start());
    scratch
        .write("t/a.csv", format!("url\n{}\n", server.url("ok/0")))
        .write("t/b.csv", b"PK\x03\x04");
    for index in 0..2 {
        assert_refused(&unborn(), &scratch.path("t"), from_urls().share(index, 2), &["b.csv"]);
    }
}

#[test]
fn failures_are_tried_again_and_only_those_that_fail_again_stay_listed() {
    let (scratch, server, dataset) = (Scratch::new(), Server::start(), unborn());
    let source = patchy(&scratch, &server, |n| if n % 5 == 1 { "flaky" } else { "ok" });
    let once = from_urls().retries(0);
    let first = add(&dataset, &source, once.clone());
    assert_eq!(first.rows_added, 72);
    assert_warns(&first.warnings, "--retry-failed");

    let (retry, head) = (once.retry_failed(true), dataset.commit());
    server.with(|state| state.is_down = true);
    assert_eq!(add(&dataset, &source, retry.clone().dry_run(true)).urls.unwrap().failed, 48);
    assert_eq!(dataset.commit(), head);
    assert_eq!(add(&dataset, &source, retry.clone().give_up_after(5)).urls.unwrap().failed, 48);
    assert_eq!(failures_of(&dataset).snapshot().len(), 48);

    server.with(|state| state.is_down = false);
    assert_eq!(add(&dataset, &source, retry.clone().limit(50)).rows_added, 10);
    assert_eq!(add(&dataset, &source, retry.clone()).rows_added, 14);
    assert_eq!(add(&dataset, &source, retry).rows_added, 0);
    assert_exact(&dataset, ROWS);
    assert_eq!(server.count("ok/2"), 1);
}
