//! Many processes at once, on a disk and on MinIO.

use std::time::Duration;

use cenote::{Dataset, ErrorKind, GcOptions, Store, block_on};
use cenote_integration_tests::Minio;
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::{Running, child, committed, job, pair, say, schema};

type Start<'a> = &'a dyn Fn(i64) -> Running;

/// Runs a scenario in the parent, or one of its workers in a child.
fn play(test: &str, on_minio: bool, scenario: fn(&Store, Start<'_>), worker: fn(&str, i64)) {
    if let Some((place, number)) = job() {
        return worker(&place, number);
    }
    let (folder, minio) = (tempfile::tempdir().unwrap(), on_minio.then(Minio::start));
    let (place, settings, variables) = match &minio {
        Some(minio) => (minio.fresh_url(), minio.settings(), minio.env()),
        None => (folder.path().to_str().unwrap().to_owned(), Vec::new(), Vec::new()),
    };
    let store = Store::open_with(&place, &settings).unwrap();
    block_on(Dataset::create(&store, schema())).unwrap();
    let test = format!("crowd::{test}");
    scenario(&store, &|number| {
        Running::start(child(&[], &test, &place, number).envs(variables.clone()))
    });
}

const PROCESSES: i64 = 16;
const COMMITS: i64 = 3;

fn race(store: &Store, start: Start<'_>) {
    let mut children: Vec<_> = (0..PROCESSES).map(start).collect();
    children.iter_mut().for_each(|child| assert_eq!(child.said.next().unwrap(), "ready"));
    children.iter_mut().for_each(|child| drop(child.process.stdin.take()));
    children.into_iter().for_each(|child| drop(child.finish()));
    assert_eq!(block_on(committed(store)), Vec::from_iter(0..PROCESSES * COMMITS));
    let log = block_on(async { Dataset::open(store).await?.log(None).await }).unwrap();
    assert_eq!(log.len() as i64, 1 + PROCESSES * COMMITS);
}

fn racer(place: &str, number: i64) {
    let dataset = block_on(Dataset::open(place)).unwrap();
    let mut first = Some(block_on(pair(&dataset, number)).unwrap());
    say("ready");
    std::io::read_to_string(std::io::stdin()).unwrap();
    for key in (0..COMMITS).map(|nth| nth * PROCESSES + number) {
        let tx = first.take().unwrap_or_else(|| block_on(pair(&dataset, key)).unwrap());
        block_on(tx.commit()).unwrap();
    }
}

#[test]
fn sixteen_processes_all_land_on_a_disk() {
    play("sixteen_processes_all_land_on_a_disk", false, race, racer);
}

#[test]
#[ignore = "needs CENOTE_TEST_MINIO"]
fn sixteen_processes_all_land_on_minio() {
    play("sixteen_processes_all_land_on_minio", true, race, racer);
}

/// Each child's keys start at its number times this.
const KEYS: i64 = 1_000_000;

fn ruthless() -> GcOptions {
    GcOptions::default().grace(Duration::ZERO).expire_before(chrono::Utc::now())
}

fn kill_at_random(store: &Store, start: Start<'_>) {
    let mut rng = StdRng::seed_from_u64(9);
    let (mut acknowledged, mut in_doubt) = (Vec::new(), Vec::new());
    for round in 0..8 {
        let mut children: Vec<_> = (round * 3..round * 3 + 3).map(start).collect();
        let firsts: Vec<_> = children.iter_mut().map(|child| child.said.next().unwrap()).collect();
        for (mut child, first) in children.into_iter().zip(firsts) {
            std::thread::sleep(Duration::from_micros(rng.random_range(0..40_000)));
            assert!(child.process.try_wait().unwrap().is_none(), "a child ended by itself");
            child.process.kill().unwrap();
            let said = [first].into_iter().chain(&mut child.said);
            acknowledged.extend(said.map(|key| key.parse::<i64>().unwrap()));
            in_doubt.push(acknowledged.last().unwrap() + 1);
        }
    }
    acknowledged.push(KEYS * KEYS);
    block_on(async {
        let dataset = Dataset::open(store).await.unwrap();
        pair(&dataset, KEYS * KEYS).await.unwrap().commit().await.unwrap();
        dataset.gc(ruthless()).await.unwrap();
        let mut keys = committed(store).await;
        keys.retain(|key| !in_doubt.contains(key));
        assert_eq!(keys, acknowledged);
        let objects = store.list("").await.unwrap();
        assert!(objects.iter().all(|object| !object.path.ends_with(".tmp")), "{objects:?}");
    });
}

/// Commits until it is killed. Every third child also compacts and collects, with no grace.
fn victim(place: &str, number: i64) {
    block_on(async {
        let dataset = Dataset::open(place).await.unwrap();
        for key in number * KEYS..(number + 1) * KEYS {
            // A collection may delete a transaction's base or its chunks under it.
            while let Err(error) = async { pair(&dataset, key).await?.commit().await }.await {
                let swept = ["missing", "temporary file has gone"]
                    .map(|words| error.to_string().contains(words));
                assert!(error.kind() == ErrorKind::Conflict || swept.contains(&true), "{error:?}");
                dataset.refresh().await.unwrap();
            }
            say(key);
            if number % 3 == 2 && key % 2 == 0 {
                dataset.compact(None).await.unwrap();
                dataset.gc(ruthless()).await.unwrap();
            }
        }
    });
}

#[test]
fn killed_processes_lose_no_acknowledged_commit_on_a_disk() {
    play("killed_processes_lose_no_acknowledged_commit_on_a_disk", false, kill_at_random, victim);
}

#[test]
#[ignore = "needs CENOTE_TEST_MINIO"]
fn killed_processes_lose_no_acknowledged_commit_on_minio() {
    play("killed_processes_lose_no_acknowledged_commit_on_minio", true, kill_at_random, victim);
}
