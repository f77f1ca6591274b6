//! Queries that DataFusion gets wrong. Each test also fails once plain DataFusion gets one right, and
//! its comment names what can go when that is so for all of them.

use arrow::util::display::{ArrayFormatter, FormatOptions};
use cenote_format::{Column, DType, Value};
use cenote_store::block_on;
use cenote_tql::datafusion::{error::Result, prelude::SessionContext};
use cenote_version::Dataset;

use crate::fixture::{check, create};

/// `r` is 0 and 1, `i` is 1 and 1, `k` is 300 and NULL, and `s` is 'a' and NULL.
pub(crate) fn two_rows() -> Dataset {
    let mut columns = Vec::from(["r", "i", "k"].map(|name| Column::scalar(name, DType::I64)));
    columns.push(Column::text("s"));
    let rows = [
        vec![0.into(), 1.into(), 300.into(), "a".into()],
        vec![1.into(), 1.into(), Value::Null, Value::Null],
    ];
    create(columns, rows)
}

async fn plain_answer(context: &SessionContext, sql: &str) -> Result<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in context.sql(sql).await?.collect().await? {
        let columns = batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            let cells: Vec<_> = columns.iter().map(|cells| cells.value(row).to_string()).collect();
            rows.push(cells.join("|"));
        }
    }
    Ok(rows.join("; "))
}

fn only_tql_gets_right(script: &str) {
    only_tql_gets_right_on(&two_rows(), script);
}

/// Takes the lines of [`check`].
fn only_tql_gets_right_on(dataset: &Dataset, script: &str) {
    check(dataset, script);
    let context = SessionContext::new();
    cenote_tql::register(&context, "dataset", dataset.snapshot()).unwrap();
    for (sql, right) in script.lines().filter_map(|line| line.rsplit_once("=>")) {
        match block_on(plain_answer(&context, sql)) {
            Ok(found) => assert_ne!(found, right.trim(), "DataFusion now gets this right: {sql}"),
            // Any other error would be a mistake in the query.
            Err(error) => assert!(
                ["Internal error", "not implemented", "non-nullable", "by zero", "must match"]
                    .iter()
                    .any(|words| error.to_string().contains(words)),
                "{sql}: {error}"
            ),
        }
    }
}

/// `engine/join_keys.rs`
#[test]
fn each_key_of_a_join_has_its_own_rule_for_null() {
    only_tql_gets_right("
        SELECT a.r FROM dataset a JOIN dataset d ON a.i IS NOT DISTINCT FROM d.i WHERE a.s = d.s ORDER BY 1 => 0
        SELECT a.r FROM dataset a JOIN dataset d ON a.s IS NOT DISTINCT FROM d.s JOIN dataset e ON e.r = d.r ORDER BY 1 => 0; 1
    ");
    check(&two_rows(), "
        DELETE FROM dataset WHERE r IN (SELECT a.r FROM dataset a JOIN dataset d ON a.i IS NOT DISTINCT FROM d.i WHERE a.s = d.s) => 1
        SELECT r => 1
    ");
}

#[test]
fn a_join_on_keys_that_may_be_null_is_still_hashed() {
    let tql = "EXPLAIN SELECT a.r FROM dataset a JOIN dataset d ON a.s IS NOT DISTINCT FROM d.s";
    let plan = crate::fixture::text(&mut cenote_tql::Session::new(&two_rows()), tql);
    assert!(plan.contains("HashJoinExec"), "{plan}");
}

/// A cluster's processes each plan a query for themselves.
#[test]
fn a_join_on_computed_keys_has_one_plan() {
    let tql = "EXPLAIN SELECT a.r FROM dataset a JOIN dataset d ON a.r + 1 = d.i AND a.k + 1 = d.r AND a.i + 1 = d.k";
    let session = &mut cenote_tql::Session::new(&two_rows());
    let plans: Vec<String> = (0..8).map(|_| crate::fixture::text(session, tql)).collect();
    assert!(plans[0].contains("HashJoinExec") && plans.iter().all(|plan| *plan == plans[0]));
}

/// `keep_above_totals` in `engine/guards.rs`
#[test]
fn a_condition_with_no_column_drops_a_total() {
    only_tql_gets_right(
        "
        SELECT COUNT(*) FROM dataset HAVING (SELECT MAX(i) FROM dataset) > 100 =>
        SELECT s, COUNT(*) FROM dataset GROUP BY ROLLUP (s) HAVING (SELECT MAX(i) FROM dataset) > 100 =>
        SELECT * FROM (SELECT COUNT(*) FROM dataset) WHERE (SELECT MAX(i) FROM dataset) > 100 =>
    ",
    );
}

/// `skip_physical_aggregate_schema_check` in `engine/mod.rs`
#[test]
fn a_test_for_truth_can_be_aggregated() {
    only_tql_gets_right("
        SELECT COUNT(*) FILTER (WHERE t) FROM (SELECT (s = 'a') IS NOT TRUE AS t FROM dataset) => 1
        SELECT t, COUNT(*) FROM (SELECT (s = 'a') IS TRUE AS t FROM dataset) GROUP BY t ORDER BY t => false|1; true|1
    ");
    check(
        &two_rows(),
        "
        SELECT COUNT(*) FILTER (WHERE (s = 'a') IS NOT TRUE) => 1
        SELECT (s = 'a') IS NOT FALSE, COUNT(*) GROUP BY 1 => true|2
    ",
    );
}

/// `engine/shield.rs`
#[test]
fn lists_and_casts_keep_their_nulls() {
    only_tql_gets_right(
        "
        SELECT r FROM dataset WHERE k NOT IN (1, 2) OR k NOT IN (3, 4) ORDER BY r => 0
        SELECT (k = 1 OR k = 2) AND (k = 3 OR k = 4) FROM dataset => false; NULL
        SELECT r FROM dataset WHERE i IN (r, 5) AND i IN (1, 2) => 1
        SELECT r FROM dataset WHERE TRY_CAST(k AS TINYINT) > 1 =>
    ",
    );
}

/// `engine/shield.rs`
#[test]
fn a_branch_is_computed_only_for_its_rows() {
    only_tql_gets_right("SELECT CASE WHEN r <> 0 THEN 10 % r = 0 END FROM dataset => NULL; true");
}

/// `engine/cases.rs`
#[test]
fn a_branch_in_a_join_is_computed_only_for_its_pairs() {
    only_tql_gets_right("
        SELECT a.r, b.r FROM dataset a JOIN dataset b ON CASE WHEN a.r > 0 THEN 12 % a.r ELSE b.r END < 1 ORDER BY 1, 2 => 0|0; 1|0; 1|1
    ");
}

/// `varies` in `lower/expr.rs`
#[test]
fn a_list_may_hold_a_case() {
    only_tql_gets_right(
        "SELECT 1 IN (CASE WHEN r = 5 THEN NULL ELSE r END, 7, 8, 9) FROM dataset => false; true",
    );
}

/// `engine/constants.rs`
#[test]
fn a_constant_that_is_filled_with_null_is_sorted() {
    only_tql_gets_right("
        SELECT c, r FROM (SELECT 1 AS c, r FROM dataset) GROUP BY CUBE (c, r) ORDER BY c, r => 1|0; 1|1; 1|NULL; NULL|0; NULL|1; NULL|NULL
    ");
    check(&two_rows(), "
        SELECT a.r, c FROM dataset a LEFT JOIN (SELECT r, 1 AS c FROM dataset) b ON a.r = b.r - 1 ORDER BY c DESC, a.r => 1|NULL; 0|1
    ");
}

#[test]
fn a_constant_key_of_groups_or_a_window_is_sorted() {
    check(&two_rows(), "
        WITH x AS (SELECT RIGHT(b.s, 2) AS c FROM dataset a RIGHT JOIN dataset b ON TRUE QUALIFY SUM(b.k) OVER (ORDER BY b.r) > 0) SELECT COUNT(*) OVER (ORDER BY x.c DESC NULLS LAST) FROM x LEFT JOIN dataset y ON TRUE LEFT JOIN dataset z ON 'a' = x.c WHERE z.s >= 'a' => 4; 4; 4; 4
        WITH x AS (SELECT MAX(a.r) AS m, 1.0 AS f FROM dataset a JOIN dataset b ON TRUE GROUP BY ROLLUP (b.s)) SELECT * FROM (SELECT MAX(TRUE) OVER (PARTITION BY m ORDER BY COUNT(1.0) RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING) AS c, 'ba' AS d FROM x GROUP BY ROLLUP (f, m) HAVING COUNT(*) >= 2 AND f = 1.0) ORDER BY d DESC NULLS LAST, c => true|ba; true|ba
        SELECT 'A' FROM (SELECT b.r DIV 2 AS c FROM (SELECT COUNT(*) FROM dataset GROUP BY CUBE (k)) a CROSS JOIN dataset b) GROUP BY CUBE (c) HAVING COUNT(*) >= 1 AND GROUPING(c) = 0 => A
    ");
}

/// `engine/uniqueness.rs`
#[test]
fn a_count_is_not_taken_for_the_key_of_its_group() {
    check(&two_rows(), "
        SELECT DISTINCT MAX(CAST(1 AS BIGINT UNSIGNED)) OVER (PARTITION BY COUNT(*), COUNT(b.k) ORDER BY TRUE NULLS FIRST GROUPS BETWEEN 2 PRECEDING AND 1 PRECEDING), MIN(CAST(7 AS BIGINT UNSIGNED)) OVER (PARTITION BY COUNT(*), a.r) FROM dataset a LEFT JOIN dataset b ON TRUE GROUP BY CUBE (a.r) HAVING COUNT(*) >= 2 => NULL|7
    ");
}

/// `syntax/treatment.rs`
#[test]
fn nulls_are_ignored_after_an_argument_that_ends_in_a_call() {
    only_tql_gets_right(
        "
        SELECT LAST_VALUE(UPPER(s) IGNORE NULLS) OVER (ORDER BY r) FROM dataset => A; A
        SELECT LAST_VALUE(1 + ABS(k) IGNORE NULLS) OVER (ORDER BY r) FROM dataset => 301; 301
        SELECT LAST_VALUE(UPPER(s) IGNORE NULLS ORDER BY r) FROM dataset => A
    ",
    );
}

/// Which rows were lost depended on which branch ran first.
#[test]
fn the_first_rows_of_a_union_are_found_by_all_their_keys() {
    let tql = "SELECT r, 1 AS c FROM dataset UNION ALL SELECT r + 5, 0 FROM dataset ORDER BY c, r LIMIT 2";
    check(&two_rows(), &format!("{tql} => 5|0; 6|0\n").repeat(20));
}

/// `engine/windows.rs`
#[test]
fn the_frame_of_a_null_key_has_the_nulls_of_later_batches() {
    let rows = (0..9000).map(|_| vec![Value::Null]);
    only_tql_gets_right_on(&create(vec![Column::scalar("k", DType::I64)], rows), "
        SELECT MIN(n) FROM (SELECT COUNT(*) OVER (ORDER BY k RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING) AS n FROM dataset) => 9000
    ");
}

/// `opaque` in `lower/subquery.rs`
#[test]
fn a_subquery_with_no_row_is_null() {
    only_tql_gets_right("SELECT (SELECT _id FROM dataset WHERE r > 5) IS NULL => true");
    check(
        &two_rows(),
        "SELECT (SELECT 2 FROM dataset WHERE r > 5 LIMIT 1) FROM dataset => NULL; NULL",
    );
}

/// `forward` for these two in `lower/aggregate.rs`, and `lower/recompute.rs`
#[test]
fn every_aggregate_takes_distinct_an_order_and_a_frame() {
    only_tql_gets_right(
        "
        SELECT BIT_XOR(DISTINCT i), COUNT(DISTINCT r) FROM dataset GROUP BY i => 1|2
        SELECT STRING_AGG(s, '' ORDER BY r), STRING_AGG(s, '' ORDER BY k) FROM dataset => a|a
        SELECT BIT_OR(r + 1) OVER (ORDER BY r ROWS 1 PRECEDING) FROM dataset ORDER BY r => 1; 3
        SELECT BIT_XOR(k) OVER (ORDER BY r ROWS 0 PRECEDING) FROM dataset ORDER BY r => 300; NULL
    ",
    );
}

/// `hide_unique_keys` in `lower/relation.rs`
#[test]
fn a_group_key_is_not_unique_beside_another() {
    only_tql_gets_right("
        SELECT COUNT(*) FROM (SELECT i, r FROM (SELECT g.i, d.r FROM (SELECT i FROM dataset GROUP BY i) g, dataset d GROUP BY g.i, d.r) GROUP BY i, r) => 2
    ");
}

/// `lower/decorrelate.rs`, if DataFusion by then also takes the queries of `subqueries.rs`
#[test]
fn a_correlated_subquery_is_computed_for_each_row() {
    only_tql_gets_right("
        SELECT r FROM dataset a WHERE EXISTS (SELECT COUNT(*) FROM dataset b WHERE b.s = a.s) ORDER BY r => 0; 1
        SELECT r FROM dataset a WHERE EXISTS (SELECT 1 FROM dataset b WHERE b.r = a.r OFFSET 1) =>
        SELECT r FROM dataset a WHERE 0 IN (SELECT COUNT(*) FROM dataset b WHERE b.s = a.s) => 1
        SELECT r FROM dataset WHERE 5 NOT IN (SELECT k FROM dataset) =>
    ");
}

/// `syntax/scopes.rs`
#[test]
fn a_name_that_two_tables_of_a_subquery_share_is_not_the_outer_one() {
    only_tql_gets_right("
        SELECT r FROM dataset x WHERE r IN (SELECT r FROM dataset a JOIN dataset b USING (r) WHERE a.k = 300) => 0
    ");
    check(&two_rows(), "
        SELECT (SELECT b.r FROM dataset a JOIN dataset b ON TRUE ORDER BY r DESC LIMIT 1) FROM dataset x => 1; 1
        SELECT (SELECT COUNT(*) FROM dataset a JOIN dataset b USING (r) WHERE r > 0) FROM dataset x => 1; 1
        SELECT r, b.k FROM dataset a LEFT JOIN (SELECT r, k FROM dataset WHERE r = 0) b USING (r) WHERE r > 0 => 1|NULL
        SELECT (SELECT COUNT(*) FROM dataset a JOIN dataset b ON TRUE WHERE a.r = x.r) FROM dataset x => 2; 2
    ");
    for tql in [
        "SELECT (SELECT COUNT(*) FROM dataset a JOIN dataset b ON TRUE WHERE r > 0) FROM dataset x",
        "SELECT (SELECT COUNT(*) FROM dataset a, dataset b WHERE EXISTS (SELECT 1 FROM (VALUES (1)) v(n) WHERE n = r)) FROM dataset x",
    ] {
        let error = block_on(cenote_tql::Query::query(&two_rows(), tql)).unwrap_err();
        assert_eq!(error.kind(), cenote_format::ErrorKind::InvalidInput, "{error}");
        assert!(error.to_string().contains("\"r\""), "{error}");
    }
}

/// The physical `FilterPushdown`, which `engine/joins.rs` leaves out.
#[test]
fn a_filter_above_an_outer_join_reads_each_column_from_its_own_side() {
    check(&two_rows(), "
        SELECT COUNT(*) FROM dataset a FULL JOIN dataset b ON a.r = b.r AND REGEXP_LIKE(NULLIF(b.s, b.s), 'a|b') WHERE (NOT EXISTS (SELECT 1 FROM dataset)) BETWEEN (b.k < 0) AND ENDS_WITH(a.s, '1') => 0
    ");
}
