//! Rows come in one order, however many partitions read them.

use cenote_format::{Column, DType, Value};
use cenote_tql::Session;

use crate::fixture::{append, create, numbers, text, values};

const ROWS: i64 = 36_000;

#[test]
fn order_is_stored_order_and_so_are_ties() {
    let row = |at: i64| vec![Value::from(at), (at * 7 % 5).into(), vec![at as i32].into()];
    let columns = vec![
        Column::scalar("at", DType::I64),
        Column::scalar("k", DType::I64),
        Column::tensor("t", DType::I32).with_shape([None]),
    ];
    let dataset = create(columns, (0..ROWS / 2).map(row));
    append(&dataset, (ROWS / 2..ROWS).map(row));
    let session = &mut Session::new(&dataset);
    let all: Vec<i64> = (0..ROWS).collect();
    let some: Vec<i64> = (0..ROWS).step_by(97).collect();
    let mut by_key = some.clone();
    by_key.sort_by_key(|at| std::cmp::Reverse(at * 7 % 5));

    assert_eq!(numbers(session, "SELECT at"), all);
    assert_eq!(numbers(session, "SELECT at WHERE ASUM(t) % 97 = 0"), some);
    assert_eq!(numbers(session, "SELECT at LIMIT 5 OFFSET 20000"), all[20_000..20_005]);
    assert_eq!(
        numbers(session, "SELECT at FROM (SELECT at OFFSET 35990) WHERE at > 0"),
        all[35_990..]
    );
    assert_eq!(numbers(session, "SELECT at WHERE at % 97 = 0 ORDER BY k DESC"), by_key);
    assert_eq!(
        numbers(session, "SELECT at WHERE at % 97 = 0 ORDER BY k DESC LIMIT 100"),
        by_key[..100]
    );
    assert_eq!(
        numbers(session, "SELECT at FROM (SELECT at ORDER BY k DESC) WHERE at % 97 = 0"),
        by_key
    );
    assert_eq!(
        numbers(session, "SELECT a.at FROM dataset a JOIN dataset b ON a.at = b.at * 97"),
        some
    );
    assert_eq!(numbers(session, "SELECT at WHERE at IN (SELECT at * 97 FROM dataset)"), some);
    let halves = "SELECT at WHERE at % 97 = 0 AND at >= 9700 UNION ALL SELECT at WHERE at % 97 = 0 AND at < 9700";
    assert_eq!(numbers(session, halves), [&some[100..], &some[..100]].concat());
    assert_eq!(
        text(session, "SELECT k, FIRST_VALUE(at), ARRAY_AGG(at)[-1] WHERE k < 2 GROUP BY k"),
        "0|0|35995; 1|3|35998"
    );
    assert_eq!(
        numbers(session, "SELECT at QUALIFY ROW_NUMBER() OVER (PARTITION BY k) = 2000"),
        all[9995..10_000]
    );

    let pruned = text(session, "EXPLAIN SELECT at WHERE _id = 9000");
    assert!(pruned.contains("rows=8192 of 36000"), "{pruned}");
    let plan = text(session, "EXPLAIN SELECT at, t[:1] WHERE k = 1 AND SIZE(t) > 0");
    assert!(!plan.contains("SortExec"), "stored order must stream: {plan}");
}

#[test]
fn random_follows_the_seed_and_the_row() {
    let dataset =
        create(vec![Column::scalar("at", DType::I64)], (0..2000i64).map(|at| vec![at.into()]));
    let session = &mut Session::new(&dataset);
    let shuffled = numbers(session, "SELECT at ORDER BY RANDOM()");
    assert_eq!(numbers(&mut Session::new(&dataset), "SELECT at ORDER BY RANDOM()"), shuffled);
    let odd: Vec<i64> = shuffled.iter().copied().filter(|at| at % 2 == 1).collect();
    assert_eq!(numbers(session, "SELECT at WHERE at % 2 = 1 ORDER BY RANDOM()"), odd);
    let quarter = numbers(session, "SELECT COUNT(*) WHERE RANDOM() < 0.5 AND RANDOM() < 0.5")[0];
    assert!((430..570).contains(&quarter), "{quarter}");
    values(session, "SET seed = 7").unwrap();
    assert_ne!(numbers(session, "SELECT at ORDER BY RANDOM()"), shuffled);
}
