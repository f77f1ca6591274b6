//! Saved views hold their rows.

use std::time::Duration;

use cenote_dataset::RowSource;
use cenote_format::{Column, DType, ErrorKind, RowId};
use cenote_store::{Store, block_on};
use cenote_tql::{Query, Session, TensorFunction};
use cenote_version::{Dataset, GcOptions, Operation};

use crate::{
    fixture::{append, check, create, pets, photo, text, values},
    views::read,
};

/// All of a saved view, through a handle with empty caches.
fn saved(store: &Store, name: &str) -> String {
    let view = block_on(async { Dataset::open(store).await?.view(name).await }).unwrap();
    read(&view, &(0..view.len()).collect::<Vec<_>>())
}

/// Deletes all that a collection ever may, and gives the number of commits that expired.
fn expire(dataset: &Dataset) -> u64 {
    let options = GcOptions::default().grace(Duration::ZERO);
    block_on(dataset.gc(options.expire_before(chrono::DateTime::<chrono::Utc>::MAX_UTC)))
        .unwrap()
        .expired_commits
}

#[test]
fn a_view_outlives_changes_its_branches_and_expiry_and_is_copied() {
    let main = pets();
    let side = block_on(main.create_branch("side")).unwrap();
    check(&side, "UPDATE dataset SET v = [42] => 5");
    let query = "SELECT a.txt, b.v, a.v[:1] AS head FROM dataset a JOIN dataset AT 'side' b USING (_id) ORDER BY RANDOM() LIMIT 4";
    let session = &mut Session::new(&main);
    session.set_seed(11);
    let view = block_on(session.query(query)).unwrap();
    let wanted = read(&view, &[0, 1, 2, 3]);
    values(session, &format!("CREATE VIEW Mixed AS\n  {query} -- four\n;")).unwrap();

    check(&side, "UPDATE dataset SET v = [0] => 5");
    block_on(main.delete_branch("side")).unwrap();
    check(&main, "ALTER TABLE dataset DROP v => 0\nDELETE FROM dataset => 5");
    assert!(expire(&main) > 0);
    let copy = Store::memory();
    block_on(main.copy(&copy)).unwrap();
    for store in [main.store(), &copy] {
        assert_eq!(saved(store, "mixed"), wanted);
        assert!(block_on(Dataset::verify(store)).unwrap().damage.is_empty());
    }
    assert_eq!(block_on(main.view("mixed")).unwrap().origin(), view.origin());
    let listed = &block_on(main.views()).unwrap()[0];
    assert_eq!((&*listed.name, &*listed.query, listed.seed, listed.rows), ("Mixed", query, 11, 4));

    check(&main, "DROP VIEW MIXED =>");
    assert_eq!(expire(&main), 2);
}

#[test]
fn names_are_taken_replaced_and_freed() {
    let dataset = pets();
    check(
        &dataset,
        "
        CREATE VIEW few AS SELECT n LIMIT 1 =>
        CREATE VIEW FEW AS SELECT n => error: there is already one
        CREATE VIEW IF NOT EXISTS few AS SELECT n =>
        CREATE VIEW dataset AS SELECT n => error: the dataset itself
        CREATE VIEW \"a/b\" AS SELECT n => error: read as a path
        CREATE VIEW two AS SELECT n, n => error: AS
        CREATE VIEW v (a) AS SELECT n => error: expected AS and a query
        CREATE VIEW now AS SELECT n, NOW() => error: NOW() gives another value
        CREATE VIEW now AS SELECT n WHERE CURRENT_DATE > DATE '2000-01-01' => error: MATERIALIZED
        DROP VIEW fwe => error: \"few\"
        DROP VIEW IF EXISTS fwe =>
        DROP TABLE dataset => error: only a view
        SHOW TABLES => dataset; few
    ",
    );
    assert_eq!(saved(dataset.store(), "few"), "n: 7; [0]");
    check(
        &dataset,
        "CREATE OR REPLACE VIEW Few AS SELECT n LIMIT 2 =>\nSHOW TABLES => dataset; Few",
    );
    assert_eq!(saved(dataset.store(), "few"), "n: 7 -7; [0, 1]");
    assert_eq!(block_on(dataset.log(None)).unwrap().len(), 2);
}

#[test]
fn a_view_of_expired_history_cannot_be_saved() {
    let dataset = pets();
    let view = block_on(dataset.query("SELECT n")).unwrap();
    check(&dataset, "DELETE FROM dataset => 5\nINSERT INTO dataset (n) VALUES (1) => 1");
    expire(&dataset);
    assert!(block_on(view.save("late")).unwrap_err().to_string().contains("has expired"));
    assert_eq!(block_on(dataset.view("late")).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_materialized_view_has_its_own_chunks_and_the_ids_of_its_source() {
    let dataset = create(vec![Column::image("image")], []);
    (0..12).for_each(|at| append(&dataset, [vec![photo(at, 64, 64)]]));
    let query = "SELECT image, image[0, :2] AS corner, NOW() IS NULL AS never WHERE _id % 2 = 1 ORDER BY _id DESC";
    let wanted = read(&block_on(dataset.query(query)).unwrap(), &[0, 1, 2, 3, 4, 5]);
    check(
        &dataset,
        &format!("CREATE MATERIALIZED VIEW odd AS {query} =>\nDELETE FROM dataset => 12"),
    );
    // All but the head and the copy.
    assert_eq!(expire(&dataset), 13);
    assert_eq!(saved(dataset.store(), "odd"), wanted);
    let objects = block_on(dataset.store().list("data")).unwrap();
    assert_eq!(objects.iter().filter(|object| object.path.ends_with(".chunk")).count(), 1);

    append(&dataset, [vec![photo(0, 8, 8)]]);
    assert_eq!(block_on(dataset.snapshot().ids_at(&[0])).unwrap(), [RowId(18)]);
    check(&dataset, "DROP MATERIALIZED VIEW odd =>");
    expire(&dataset);
    let objects = block_on(dataset.store().list("data")).unwrap();
    assert!(objects.iter().map(|object| object.size).sum::<u64>() < 3000, "{objects:?}");
}

#[test]
fn a_view_of_views_keeps_its_rows_when_they_go() {
    let dataset = pets();
    check(
        &dataset,
        "
        SET seed = 4 =>
        CREATE VIEW a AS SELECT n, v ORDER BY RANDOM() LIMIT 3 =>
        UPDATE dataset SET n = 100 => 5
        CREATE MATERIALIZED VIEW m AS SELECT n WHERE _id > 0 ORDER BY _id DESC =>
        SET seed = 5 =>
        UPDATE dataset SET n = 200 => 5
        CREATE VIEW b AS SELECT a._id, a.n, v, m.n AS later, RANDOM() AS r FROM a LEFT JOIN m USING (_id) =>
        DESCRIBE VIEW m => n|tensor int32
        SELECT _id, * FROM m LIMIT 2 => 4|100; 3|100
        CREATE VIEW same AS SELECT * FROM a =>
    ",
    );
    let wanted = saved(dataset.store(), "b");
    assert_eq!(saved(dataset.store(), "same"), saved(dataset.store(), "a"));
    check(
        &dataset,
        "
        CREATE OR REPLACE VIEW a AS SELECT * FROM a LIMIT 1 =>
        SELECT COUNT(*) FROM A => 1
        DROP VIEW a =>
        DROP VIEW m =>
        DROP VIEW same =>
        DELETE FROM dataset => 5
    ",
    );
    expire(&dataset);
    assert_eq!(saved(dataset.store(), "b"), wanted);
}

#[test]
fn views_nest_to_a_stated_depth() {
    let session = &mut Session::new(&create(vec![Column::text("t")], []));
    values(session, "CREATE VIEW v AS SELECT t").unwrap();
    let again = "CREATE OR REPLACE VIEW v AS SELECT t FROM v";
    (0..16).for_each(|_| drop(values(session, again).unwrap()));
    assert!(text(session, again).contains("16 inside one another"));
}

#[test]
fn a_view_of_a_file_is_opened_only_where_allowed_and_never_changes_in_silence() {
    let (dataset, folder) = (pets(), tempfile::tempdir().unwrap());
    let file = folder.path().join("cuts.csv");
    std::fs::write(&file, "id,cut\n0,2\n1,1\n").unwrap();
    let query = format!("SELECT v[:cut] AS head FROM dataset JOIN {file:?} f ON _id = f.id");
    let create =
        format!("CREATE VIEW cuts AS {query} =>\nCREATE MATERIALIZED VIEW kept AS {query} =>");
    check(&dataset, &create);
    let open = |name| block_on(dataset.view(name)).map(|view| read(&view, &[0, 1]));
    assert!(open("cuts").unwrap_err().to_string().contains("CENOTE_ALLOW_LINKS"));
    check(&dataset, "SELECT * FROM cuts => error: CENOTE_ALLOW_LINKS");
    dataset.allow_links(folder.path().to_str().unwrap()).unwrap();
    check(&dataset, "CREATE VIEW outer_cuts AS SELECT * FROM cuts =>");
    for name in ["cuts", "outer_cuts"] {
        assert_eq!(open(name).unwrap(), "head: [1,2] [5]; [0, 1]");
    }

    // The same rows, with another input to a column that is computed later.
    std::fs::write(&file, "id,cut\n0,3\n1,1\n").unwrap();
    for name in ["cuts", "outer_cuts"] {
        assert!(open(name).unwrap_err().to_string().contains("cuts.csv has changed"));
    }
    assert_eq!(open("kept").unwrap(), "head: [1,2] [5]; [0, 1]");
}

#[test]
fn a_view_of_a_pattern_is_opened_only_where_allowed_and_notices_a_new_file() {
    let (dataset, folder) = (pets(), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("a.csv"), "n\n1\n").unwrap();
    let pattern = folder.path().join("*.csv");
    check(&dataset, &format!("CREATE VIEW parts AS SELECT n FROM {pattern:?} =>"));
    let open = || block_on(dataset.view("parts")).map(drop).map_err(|error| error.to_string());
    assert!(open().unwrap_err().contains("places that you allow"));
    dataset.allow_links(folder.path().to_str().unwrap()).unwrap();
    open().unwrap();
    std::fs::write(folder.path().join("b.csv"), "n\n2\n").unwrap();
    assert!(open().unwrap_err().contains("*.csv has changed"));
}

#[test]
fn another_dataset_is_pinned_and_is_in_the_lineage() {
    let dataset = pets();
    dataset.allow_links("memory://pinned").unwrap();
    check(&dataset, "CREATE TABLE \"memory://pinned/a\" AS SELECT v LIMIT 2 =>");
    let other = block_on(Dataset::open("memory://pinned/a")).unwrap();
    let pinned = other.commit().unwrap().id;
    check(&dataset, "CREATE VIEW far AS SELECT v FROM \"memory://pinned/a\" =>");
    check(&other, "UPDATE dataset SET v = [0] => 2");
    check(
        &dataset,
        "INSERT INTO dataset (v) SELECT v FROM far => 2\nSELECT v OFFSET 5 => [1,2,3,4]; [5,6,7]",
    );

    let chain = block_on(dataset.lineage()).unwrap().derivations;
    let operations: Vec<_> = chain.iter().map(|derivation| derivation.operation).collect();
    assert_eq!(operations, [Operation::Statement, Operation::Materialize]);
    let source = chain[0].sources.last().unwrap();
    assert_eq!((source.location.as_str(), source.commit), ("memory://pinned/a", Some(pinned)));
    let origin = block_on(dataset.view("far")).unwrap().origin();
    assert_eq!(origin.others, [pinned.to_string()]);
}

#[test]
fn what_only_this_session_knows_is_not_saved() {
    let dataset = pets();
    let session = &mut Session::new(&dataset);
    let one = TensorFunction::new("one", Column::scalar("", DType::I64), |_| Ok(1i64.into()));
    session.register_function(one).unwrap();
    assert!(text(session, "CREATE VIEW v AS SELECT ONE(v) AS x").contains("TQL's own functions"));
    values(session, "CREATE MATERIALIZED VIEW v AS SELECT ONE(v) AS x LIMIT 1").unwrap();
    assert_eq!(saved(dataset.store(), "v"), "x: 1; [0]");
    values(session, "CREATE MATERIALIZED VIEW w AS SELECT n, _id").unwrap();
    let places = ["v", "w"].map(|name| block_on(dataset.view(name)).unwrap().selected_id());
    assert_eq!(places, [None, Some(1)]);

    let view = block_on(dataset.query_with("SELECT n WHERE n = ?", &[7.into()])).unwrap();
    assert!(block_on(view.save("p")).unwrap_err().to_string().contains("parameters"));
    assert_eq!(view.origin().query.unwrap(), "SELECT n WHERE n = ?\n-- $1 = 7");
}
