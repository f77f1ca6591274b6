//! Sorts in memory, against those that DataFusion makes under a small limit.

use cenote_dataset::RowSource;
use cenote_format::{Column, DType, RowId, Value};
use cenote_store::block_on;
use cenote_tql::{Query, Session};

use crate::fixture::{check, create};

/// Enough rows that 16 MiB are too few for a sort in memory, with many ties and edges.
fn numbers() -> cenote_version::Dataset {
    let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.0, -1.5, 2.5];
    let row = |n: u64| {
        let mixed = n.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        vec![
            Value::from((!n.is_multiple_of(11)).then_some((mixed >> 57) as i8 - 64)),
            Value::from((!n.is_multiple_of(13)).then_some(floats[(mixed >> 20) as usize % 7])),
            mixed.into(),
            n.is_multiple_of(3).into(),
        ]
    };
    let types = [("g", DType::I8), ("f", DType::F64), ("u", DType::U64), ("b", DType::Bool)];
    create(types.map(|(name, dtype)| Column::scalar(name, dtype)).into(), (0..140_000).map(row))
}

fn run(session: &mut Session, tql: &str) -> (Vec<RowId>, String) {
    block_on(async {
        let view = session.query(tql).await.unwrap();
        let ids = view.ids(&(0..view.len()).collect::<Vec<_>>()).await.unwrap();
        let explained = session.execute(&format!("EXPLAIN {tql}")).await.unwrap();
        let cenote_tql::Outcome::Rows(mut lines) = explained else { panic!("no plan") };
        let lines = cenote_dataset::fetch(&lines.next().await.unwrap().unwrap()[0]).await.unwrap();
        (ids, lines.iter().filter_map(Value::as_str).collect())
    })
}

#[test]
fn both_sorts_give_one_order() {
    let dataset = numbers();
    let (mut roomy, mut small) = (Session::new(&dataset), Session::new(&dataset));
    block_on(small.execute("SET memory_limit = '16MiB'")).unwrap();
    for (tql, words) in [
        ("SELECT _id ORDER BY u DESC", "MemorySortExec"),
        ("SELECT _id ORDER BY b, g DESC NULLS LAST, f NULLS FIRST", "MemorySortExec"),
        ("SELECT _id QUALIFY ROW_NUMBER() OVER (PARTITION BY g ORDER BY u) <= 3", "top of each"),
        ("SELECT _id QUALIFY RANK() OVER (PARTITION BY g, b ORDER BY f DESC) < 60", "top of each"),
    ] {
        let ((ours, plan), (theirs, other_plan)) = (run(&mut roomy, tql), run(&mut small, tql));
        assert!(plan.contains(words) && !other_plan.contains(words), "{plan}\n{other_plan}");
        assert!(!ours.is_empty() && ours == theirs, "{tql}");
    }
}

#[test]
fn a_wide_dataset_gives_the_columns_that_its_query_does_not_name() {
    let columns = (0..400).map(|number| Column::scalar(format!("c{number}"), DType::I64)).collect();
    let dataset =
        create(columns, (0..3i64).map(|row| (0..400).map(|at| (row * at).into()).collect()));
    let view = block_on(dataset.query("SELECT c7 + 1 AS next, * WHERE C399 > 0 ORDER BY c5 DESC"))
        .unwrap();
    assert_eq!((view.len(), view.schema().columns().len()), (2, 401));
    for (column, expected) in [("next", 15), ("c0", 0), ("c123", 246), ("c399", 798)] {
        let cell = block_on(async { view.locate(column, &[0]).await?[0].read().await });
        assert_eq!(cell.unwrap().as_i64(), Some(expected), "{column}");
    }
    check(
        &dataset,
        "
        SELECT SUM(c200) => 600
        SELECT COUNT(*) FROM (SELECT DISTINCT * FROM dataset) => 3
    ",
    );
    assert_eq!(block_on(dataset.query("SELECT DISTINCT * WHERE c0 = 0")).unwrap().len(), 3);
}
