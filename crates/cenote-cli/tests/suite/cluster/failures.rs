//! What a cluster cannot do, and what happens when a process is lost.

use std::{net::TcpListener, thread, time::Duration};

use cenote::{Column, DType, Dataset, Session, TensorFunction, block_on};
use cenote_integration_tests::Minio;

use super::{
    fixture::{pets, text},
    rig::{Env, Gate, Process, Rig, copied, heavy_rows, wait_until},
};
use crate::harness::Shell;

#[test]
fn a_cluster_that_cannot_run_a_query_is_an_error() {
    let (shell, mut rig) = (Shell::with_photos(), Rig::start());
    let fails = |url: &str, parts: &[&str]| {
        shell.fails(&["query", "photos", "SELECT 1", "--cluster", url], parts);
        shell.fails(&["materialize", "photos", "copy", "--cluster", url], parts);
        assert!(!shell.path("copy").exists());
    };
    fails(rig.url.trim_start_matches("http://"), &["http://HOST:PORT"]);
    fails(&rig.url, &[&rig.url, "has no executors"]);

    let mut executor = rig.executor(&Env::new());
    let address = executor.wait_for("joined").split(' ').nth(1).unwrap().to_owned();
    fails(&format!("http://{address}"), &["no Cenote scheduler"]);
    let port = address.rsplit(':').next().unwrap();
    let again = ["cluster", "executor", "--scheduler", &rig.url, "--port", port];
    shell.fails(&again, &["cannot listen on", &address]);

    let mut leaving = rig.executor(&Env::new());
    leaving.signal("TERM");
    assert_eq!((leaving.status(), leaving.jobs_on_disk()), (Some(0), None));

    rig.scheduler.signal("INT");
    assert_eq!(rig.scheduler.status(), Some(0));
    assert_eq!((executor.status(), executor.jobs_on_disk()), (Some(1), None));
    executor.wait_for("is lost");
    fails(&rig.url, &["cannot reach the cluster at", &rig.url]);
}

#[test]
fn a_port_that_never_answers_is_given_up() {
    let (shell, silent) = (Shell::with_photos(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", silent.local_addr().unwrap());
    shell.fails(&["query", "photos", "SELECT 1", "--cluster", &url], &["it does not answer"]);
}

#[test]
fn what_cannot_run_there_is_refused_by_name() {
    let (shell, rig) = (Shell::with_photos(), Rig::start());
    let _executor = rig.executor(&Env::new());
    let dataset = block_on(Dataset::open(shell.path("photos"))).unwrap();
    let mut session = rig.session(&dataset);
    let one = TensorFunction::new("one", Column::scalar("", DType::I64), |_| Ok(1i64.into()));
    session.register_function(one).unwrap();
    for (tql, wanted) in [
        ("SELECT one(image)", "your own function ONE cannot run on a cluster"),
        ("DELETE FROM dataset", "DELETE, MERGE or ALTER TABLE cannot run on a cluster"),
        ("BEGIN", "a transaction cannot run on a cluster"),
        ("EXPLAIN ANALYZE SELECT path", "EXPLAIN ANALYZE cannot run on a cluster"),
        (r#"CREATE TABLE "memory://t" AS SELECT path"#, "memory://t is in this process's memory"),
        ("SELECT (SELECT path FROM dataset)", "error: scalar subquery returned more than one row"),
        ("SELECT 1 DIV (_id - 7)", "error: division by zero"),
    ] {
        let found = text(&mut session, tql);
        assert!(found.starts_with("error: ") && found.contains(wanted), "{tql}: {found}");
    }
    assert_eq!(text(&mut session, "SELECT COUNT(*)"), "12");
    let found = text(&mut rig.session(&pets()), "SELECT n");
    assert!(found.contains("in this process's memory"), "{found}");
}

/// `/proc/self/cwd` is another folder to each process, as a path can be to each machine.
#[test]
#[cfg(target_os = "linux")]
fn a_path_that_means_something_else_to_an_executor_is_refused() {
    let (shell, rig) = (Shell::with_photos(), Rig::start());
    let executor = rig.executor(&Env::new());
    let fails = |args: &[&str], parts: &[&str]| {
        shell
            .fails(&[args, &["--cluster", &rig.url]].concat(), &[parts, &["executor at"]].concat());
    };
    fails(&["query", "/proc/self/cwd/photos", "SELECT path"], &["no dataset at /proc/self/cwd"]);
    fails(&["materialize", "photos", "/proc/self/cwd/copy"], &["copy is not the same place"]);
    let read = ["query", "photos", r#"SELECT a FROM "/proc/self/cwd/a.csv""#];
    shell.write("a.csv", "a\n1\n");
    fails(&read, &["a.csv"]);
    std::fs::write(format!("/proc/{}/cwd/a.csv", executor.child.id()), "a\n2\n").unwrap();
    fails(&read, &["a.csv\" differs from the client's"]);
}

#[test]
#[ignore = "needs CENOTE_TEST_MINIO"]
fn a_query_outlives_an_executor_and_the_rows_that_it_held() {
    let (minio, rig) = (Minio::start(), Rig::start());
    let dataset = copied(&heavy_rows(120), minio.fresh_store());
    for tql in ["SELECT n, t[7]", "SELECT label, COUNT(*), SUM(t[7]) GROUP BY label"] {
        let gates = [(); 2].map(|()| Gate::before(&minio, |_| true));
        let [mut doomed, mut survivor] = gates.each_ref().map(|gate| rig.executor(&gate.env));
        let mut session = rig.session(&dataset);
        let found = thread::scope(|scope| {
            let answer = scope.spawn(|| text(&mut session, tql));
            gates.iter().for_each(Gate::wait_for_a_request);
            gates[0].open();
            wait_until("three tasks are done", || doomed.lines("stage 1,").len() == 3);
            thread::sleep(Duration::from_millis(200));
            doomed.child.kill().unwrap();
            doomed.status();
            gates[1].open();
            answer.join().unwrap()
        });
        assert_eq!(found, text(&mut Session::new(&dataset), tql));
        wait_until("the survivor has run all four", || survivor.lines("stage 1,").len() == 4);
        survivor.signal("TERM");
        survivor.status();
    }
}

#[test]
fn a_job_ends_with_its_client_and_a_client_with_its_scheduler() {
    let (shell, mut rig) = (Shell::with_photos(), Rig::start());
    let executor = rig.executor(&Env::new());
    let endless =
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT MAX(n) FROM r";
    let photos = shell.path("photos");
    let args = ["query", photos.to_str().unwrap(), endless, "--cluster", &rig.url];
    let mut client = Process::start(&args, &Env::new());
    wait_until("the task has started", || executor.jobs_on_disk() == Some(1));
    client.signal("INT");
    assert_eq!(client.status(), None);
    executor.wait_for("the job was cancelled");
    wait_until("its files are deleted", || executor.jobs_on_disk() == Some(0));
    let count = ["query", "photos", "SELECT COUNT(path)", "--output", "csv", "--cluster", &rig.url];
    assert!(shell.ok(&count).ends_with("\n12\n"));

    wait_until("its files are deleted", || executor.jobs_on_disk() == Some(0));
    let mut client = Process::start(&args, &Env::new());
    wait_until("the task has started", || executor.jobs_on_disk() == Some(1));
    rig.scheduler.child.kill().unwrap();
    assert_eq!(client.status(), Some(1));
    client.wait_for("cannot reach the cluster");
}
