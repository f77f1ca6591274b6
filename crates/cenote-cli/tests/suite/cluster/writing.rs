//! Executors write a new dataset's rows, and the client commits them.

use cenote::{Dataset, Materialization, Query, Session, block_on};
use cenote_integration_tests::{Minio, Request};
use serde_json::Value as Json;

use super::{
    fixture::values,
    rig::{Env, Gate, Rig, copied, heavy_rows, wait_until},
};
use crate::harness::Shell;

/// Checks that two datasets have the same columns, rows and ids, and that the second is whole.
pub(super) fn assert_equal(wanted: &Dataset, found: &Dataset) {
    let rows = |dataset| values(&mut Session::new(dataset), "SELECT _id, *").unwrap();
    assert_eq!(found.snapshot().schema(), wanted.snapshot().schema());
    assert!(rows(found) == rows(wanted));
    assert_eq!(block_on(found.log(None)).unwrap().len(), 1);
}

#[test]
fn the_commands_write_what_they_write_alone() {
    let (shell, rig) = (Shell::with_photos(), Rig::start());
    let executors = [(); 2].map(|()| rig.executor(&Env::new()));
    let tql = "SELECT image, RESIZE(image, 4, 4) AS small, label, _id AS old ORDER BY RANDOM()";
    shell.ok(&["view", "photos", "mixed", "--query", tql, "--seed", "5"]);
    let create = format!("SET seed = 2; CREATE TABLE \"TARGET\" AS {tql}");
    let commands = [
        &["materialize", "photos", "TARGET"][..],
        &["materialize", "photos", "TARGET", "--query", tql, "-m", "Small ones"],
        &["materialize", "photos", "TARGET", "--view", "mixed"],
        &["materialize", "photos", "TARGET", "--query", "SELECT path WHERE _id > 99"],
        &["query", "photos", &create],
    ];
    for (number, command) in commands.iter().enumerate() {
        let run = |target: &str, more: &[&str]| {
            let target = format!("{target}-{number}");
            let args: Vec<_> = command.iter().map(|arg| arg.replace("TARGET", &target)).collect();
            shell.ok(&args.iter().map(String::as_str).chain(more.to_vec()).collect::<Vec<_>>());
            shell.ok(&["verify", &target]);
            let mut lineage = shell.json(&["lineage", &target]);
            for own in ["dataset", "commit", "time"] {
                lineage["derivations"][0][own] = Json::Null;
            }
            let dataset = block_on(Dataset::open(shell.path(&target))).unwrap();
            ((lineage, dataset.commit().unwrap().message), dataset)
        };
        let (wanted, found) = (run("alone", &[]), run("cluster", &["--cluster", &rig.url]));
        assert_eq!(found.0, wanted.0);
        assert_equal(&wanted.1, &found.1);
    }
    let written = || executors.iter().map(|executor| executor.rows("write")).sum::<u64>();
    wait_until("executors wrote all rows", || written() == 4 * 12);
    shell.exits(3, &["materialize", "photos", "cluster-0", "--cluster", &rig.url]);
    let cleared = || executors.iter().all(|executor| executor.jobs_on_disk() == Some(0));
    wait_until("the files between stages are deleted", cleared);
}

fn puts_a_chunk(request: &Request) -> bool {
    request.method == "PUT"
        && request.header("content-length").parse().is_ok_and(|bytes: u64| bytes > 100_000)
}

#[test]
#[ignore = "needs CENOTE_TEST_MINIO"]
fn rows_that_a_killed_executor_was_writing_are_written_once() {
    let (minio, rig) = (Minio::start(), Rig::start());
    let dataset = copied(&heavy_rows(300), minio.fresh_store());
    let tql = "SELECT * WHERE n % 10 > 0 ORDER BY RANDOM()";
    let wanted =
        block_on(async { dataset.query(tql).await?.materialize(minio.fresh_store()).await });
    let gates = [(); 2].map(|()| Gate::before(&minio, puts_a_chunk));
    let [mut doomed, survivor] = gates.each_ref().map(|gate| rig.executor(&gate.env));
    let (view, target) = (block_on(rig.session(&dataset).query(tql)).unwrap(), minio.fresh_store());
    let found = std::thread::scope(|scope| {
        let written = scope.spawn(|| block_on(Materialization::new(view).write_to(&target)));
        gates.iter().for_each(Gate::wait_for_a_request);
        // One finishes all the tasks that the other is not at, and is lost with their results.
        gates[0].open();
        wait_until("three tasks are done", || doomed.lines("write").len() == 3);
        assert!(block_on(Dataset::open(&target)).is_err());
        std::thread::sleep(std::time::Duration::from_millis(200));
        doomed.child.kill().unwrap();
        doomed.status();
        gates[1].open();
        written.join().unwrap().unwrap()
    });
    assert!(target.stats().bytes_written < 100_000, "the client wrote rows");
    assert_equal(&wanted.unwrap(), &found);
    wait_until("the survivor has written all", || survivor.rows("write") == 270);
}

#[test]
#[ignore = "needs CENOTE_TEST_MINIO"]
fn with_its_last_executor_killed_a_materialization_commits_nothing() {
    let (minio, rig) = (Minio::start(), Rig::start());
    let (dataset, target) = (copied(&heavy_rows(120), minio.fresh_store()), minio.fresh_store());
    let gate = Gate::before(&minio, puts_a_chunk);
    let mut executor = rig.executor(&gate.env);
    let view = block_on(rig.session(&dataset).query("SELECT *")).unwrap();
    let error = std::thread::scope(|scope| {
        let written = scope.spawn(|| block_on(view.materialize(&target)));
        gate.wait_for_a_request();
        executor.child.kill().unwrap();
        written.join().unwrap().unwrap_err()
    });
    gate.open();
    assert!(error.to_string().contains("has no executors"), "{error}");
    assert_eq!(block_on(Dataset::open(&target)).unwrap_err().kind(), cenote::ErrorKind::NotFound);

    let _executor = rig.executor(&minio.env());
    let wanted = block_on(Materialization::new(&dataset).write_to("memory://whole")).unwrap();
    assert_equal(&wanted, &block_on(view.materialize(&target)).unwrap());
}
