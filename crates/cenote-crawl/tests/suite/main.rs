//! Imports of URLs. Every URL that is asked for leads to a server of the test, on loopback.

#![cfg(test)]

mod downloads;
mod jobs;
#[path = "../../../cenote-interop/tests/suite/scratch.rs"]
#[allow(dead_code)]
mod scratch;
mod server;

use std::{
    thread,
    time::{Duration, Instant},
};

use cenote_crawl::import;
use cenote_interop::ImportOptions;
use cenote_store::block_on;
use cenote_version::Dataset;

use crate::scratch::*;

fn from_urls() -> ImportOptions {
    options().urls("url").allow_address("127.0.0.1")
}

/// Writes `urls.csv`, whose column `n` counts its rows, and gives its path.
fn table(scratch: &Scratch, urls: impl IntoIterator<Item = String>) -> String {
    let rows = urls.into_iter().enumerate().map(|(n, url)| format!("{n},{url},caption {n}\n"));
    scratch.write("urls.csv", format!("n,url,caption\n{}", rows.collect::<String>()));
    scratch.path("urls.csv")
}

fn numbers(dataset: &Dataset, column: &str) -> Vec<i64> {
    values(dataset, column).iter().map(|value| value.as_i64().unwrap()).collect()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

fn failures_of(dataset: &Dataset) -> Dataset {
    block_on(Dataset::open(dataset.store().folder("failures").unwrap())).unwrap()
}

/// Checks that each row has the caption and the picture of its number, and gives those, sorted.
#[track_caller]
fn whole_rows(dataset: &Dataset) -> Vec<i64> {
    let (rows, cells) =
        (numbers(dataset, "n"), ["image", "caption"].map(|own| values(dataset, own)));
    for (at, n) in rows.iter().enumerate() {
        assert_eq!(cells[0][at].as_media().unwrap().bytes()[..], server::small(*n as u64));
        assert_eq!(cells[1][at].as_str().unwrap(), format!("caption {n}"));
    }
    sorted(rows)
}

#[track_caller]
fn wait_until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never came to that");
        thread::sleep(Duration::from_millis(20));
    }
}
