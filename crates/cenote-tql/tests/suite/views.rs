//! A query's result as a source of rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
use cenote_dataset::{RowSource, fetch};
use cenote_format::ErrorKind;
use cenote_store::block_on;
use cenote_tql::{Query, Session, View};

use crate::fixture::{pets, show, values};

/// Each column at these positions, then the ids.
pub(crate) fn read(view: &View, positions: &[u64]) -> String {
    block_on(async {
        let mut parts = Vec::new();
        for column in view.schema().columns() {
            let values =
                fetch(&view.locate(column.name(), positions).await.unwrap()).await.unwrap();
            parts.push(format!(
                "{}: {}",
                column.name(),
                values.iter().map(show).collect::<Vec<_>>().join(" ")
            ));
        }
        let ids: Vec<u64> = view.ids(positions).await.unwrap().iter().map(|id| id.0).collect();
        format!("{}; {ids:?}", parts.join("; "))
    })
}

#[test]
fn a_view_gives_any_rows_in_any_order() {
    let dataset = pets();
    for (tql, positions, wanted) in [
        (
            "SELECT txt, v, n * 2 AS twice, v[:n] AS head ORDER BY u LIMIT 3",
            &[2, 0, 2][..],
            "txt: A red Hat  A red Hat; v: [1,2,3,4] [0,9] [1,2,3,4]; twice: 14 6 14; head: [1,2,3,4] [0,9] [1,2,3,4]; [0, 3, 0]",
        ),
        ("SELECT _id, label, 1 AS one WHERE label = 'cat'", &[1], "label: 0; one: 1; [3]"),
        (
            "SELECT label, COUNT(*) AS count GROUP BY label",
            &[2, 1],
            "label: 2 1; count: 2 1; [2, 1]",
        ),
        (
            "SELECT v WHERE _id = 3 UNION ALL SELECT v WHERE _id = 1",
            &[0, 1],
            "v: [0,9] [5,6,7]; [3, 1]",
        ),
        (
            "SELECT b.v, COALESCE(SIZE(b.v), 0) AS size FROM dataset a LEFT JOIN dataset b ON a.n = -b.n",
            &[0, 2],
            "v: [5,6,7] NULL; size: 3 0; [0, 2]",
        ),
        ("SELECT v[0] AS first WHERE false", &[], "first: ; []"),
    ] {
        assert_eq!(read(&block_on(dataset.query(tql)).unwrap(), positions), wanted, "{tql}");
    }
}

#[test]
fn a_view_keeps_its_commit_and_its_columns_settings() {
    let dataset = pets();
    // Neither tokio nor a large stack is needed to drive a query.
    let view =
        futures::executor::block_on(dataset.query("SELECT label AS y, v[:1] AS x ORDER BY n"))
            .unwrap();
    let commit = dataset.commit().unwrap().id;
    values(&mut Session::new(&dataset), "DELETE FROM dataset").unwrap();
    assert_eq!((view.len(), view.commit().unwrap().id), (5, commit));
    assert_eq!(read(&view, &[0]), "y: 0; x: [5]; [1]");
    assert_eq!(view.schema().column("y").unwrap().classes().name(2), Some("hat"));
    assert_eq!(block_on(view.locate("x", &[5])).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_view_is_refused_for_a_change_or_a_repeated_name() {
    let dataset = pets();
    assert!(block_on(dataset.query("SELECT n, n")).unwrap_err().to_string().contains("AS"));
    let unmatched = "SELECT b._id FROM dataset a LEFT JOIN dataset b ON a.n = -b.n";
    assert!(block_on(dataset.query(unmatched)).unwrap_err().to_string().contains("is NULL"));
    assert!(block_on(dataset.query("DELETE FROM dataset")).is_err());
    assert_eq!(dataset.snapshot().len(), 5);
}

#[test]
fn a_sessions_view_follows_its_seed() {
    let session = &mut Session::new(&pets());
    values(session, "SET seed = 3").unwrap();
    let tql = "SELECT RANDOM() AS r LIMIT 1";
    let wanted = format!("r: {}; [0]", show(&values(session, tql).unwrap()[0][0]));
    assert_eq!(read(&block_on(session.query(tql)).unwrap(), &[0]), wanted);
}

#[test]
fn a_query_on_a_view_joins_an_arrow_table() {
    let (ids, weights) = (Int64Array::from(vec![0, 1, 3]), Int64Array::from(vec![10, 11, 13]));
    let columns: [(_, ArrayRef); 2] = [("_id", Arc::new(ids)), ("weight", Arc::new(weights))];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut session = Session::new(&pets());
    let table = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
    session.register_table("weights", table).unwrap();

    let tql = "SELECT v WHERE _id BETWEEN ? AND 3 ORDER BY _id DESC";
    let view = block_on(session.query_with(tql, &[1.into()])).unwrap();
    let tql = "SELECT v, weight + $1 AS sum FROM dataset JOIN weights USING (_id)";
    let joined = block_on(session.query_on(&view, tql, &[100.into()])).unwrap();
    assert_eq!(read(&joined, &[0, 1]), "v: [0,9] [5,6,7]; sum: 113 111; [3, 1]");
    let first = block_on(joined.query("SELECT sum LIMIT 1")).unwrap();
    assert_eq!((first.len(), read(&first, &[0]).as_str()), (1, "sum: 113; [3]"));
    assert!(block_on(first.save("first")).unwrap_err().to_string().contains("\"weights\""));
}
