//! SQL on scalars keeps its meaning.

use cenote_format::{Column, DType, Kind, Number, Tensor, Value};
use cenote_store::block_on;
use cenote_tql::{Outcome, Session, datafusion::prelude::SessionContext, split_statements};

use crate::fixture::{check, create, pets, photo, values};

#[test]
fn arithmetic_is_exact_or_an_error() {
    check(&pets(), "
        SELECT n / 2, n DIV 2, n % 2 LIMIT 2 => 3.5|3|1; -3.5|-3|-1
        SELECT u + u, u * u, 0 - u, -u LIMIT 1 => 400|40000|-200|-200
        SELECT 1 + 1, 7 / 2, 7 div 2 * 2, 1 / 0 => 2|3.5|6|inf
        SELECT _id WHERE n == 3 => 2; 3
        SELECT _id WHERE f = 0.1 => 1
        SELECT _id WHERE f IN (0.1, 4) => 1; 3
        SELECT _id WHERE u > 300 OR n > 6.5 => 0
        SELECT 9223372036854775807 + n => error: integer overflow
        SELECT SUM(9223372036854775807 + 0 * n) => error: int64
        SELECT 18446744073709551615 - 1, 18446744073709551615 DIV 2 => 18446744073709551614|9223372036854775807
        SELECT n DIV 0 => error: division by zero
        SELECT _id WHERE u <> 0 AND 200 DIV u = 1 => 0
        SELECT ABS(n), SQRT(f), ROUND(f), n + NULL WHERE _id = 3 => 3|2|4|NULL
        SELECT CAST(n AS TEXT) || '!', UPPER(txt), '12'::INT + 1 LIMIT 1 => 7!|A RED HAT|13
        SELECT DATE '2024-02-28' + INTERVAL '1 day', CAST(1.25 AS DECIMAL(5, 2)) => 2024-02-29|1.25
    ");
}

#[test]
fn clauses_work() {
    check(&pets(), "
        SELECT COUNT(*), COUNT(n), COUNT(v), COUNT(DISTINCT n), SUM(n), AVG(u), MIN(txt), MAX(f) => 5|4|4|3|6|138.75||4
        SELECT n, COUNT(*) AS c GROUP BY n HAVING c > 1 => 3|2
        SELECT n % 2 AS odd, SUM(u) GROUP BY odd ORDER BY 2 DESC NULLS LAST => 1|455; -1|100; NULL|NULL
        SELECT n, COUNT(*), GROUPING(n) WHERE n > 0 GROUP BY ROLLUP (n) => 3|2|0; 7|1|0; NULL|3|1
        SELECT COUNT(*) FILTER (WHERE n > 0), MEDIAN(f), PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY u + 0) => 3|1|150
        SELECT ARRAY_AGG(n), STRING_AGG(txt, '/') WHERE _id < 3 => [7,-7,3]|A red Hat/red shoes/the hatter
        SELECT DISTINCT n => -7; 3; 7; NULL
        SELECT DISTINCT ON (n) n, u ORDER BY n, u DESC => -7|100; 3|255; 7|200; NULL|NULL
        SELECT _id, ROW_NUMBER() OVER (ORDER BY n), RANK() OVER (ORDER BY n), SUM(n) OVER (ORDER BY n) WHERE n > 0 => 0|3|3|13; 2|1|1|6; 3|2|1|6
        SELECT LAG(n, 1, 0) OVER (), COUNT(*) OVER (PARTITION BY label) => 0|2; 7|2; -7|2; 3|2; 3|1
        SELECT _id QUALIFY ROW_NUMBER() OVER (PARTITION BY label ORDER BY u DESC) = 1 => 1; 2; 4
        SELECT SUM(n) OVER w WINDOW w AS (PARTITION BY label) => 10; -4; 10; -4; NULL
        SELECT _id LIMIT 2 OFFSET 2 => 2; 3
        SELECT _id ORDER BY u DESC NULLS LAST OFFSET 1 ROWS FETCH FIRST 2 ROWS ONLY => 0; 1
        SELECT _id WHERE txt LIKE '%red%' AND txt NOT ILIKE '%HAT' AND n BETWEEN -9 AND 0 => 1
        SELECT CASE n WHEN 3 THEN 'three' WHEN 7 THEN 'seven' END, COALESCE(n, 0.5), NULLIF(n, 3) WHERE _id > 2 => three|3|NULL; NULL|0.5|NULL
        SELECT _id WHERE false =>
        SELECT _id WHERE u < 150 AND n IS NOT DISTINCT FROM 3 OR NOT n IS DISTINCT FROM NULL AND true => 3; 4
        SELECT MAX(NOW()) - INTERVAL '1 day' < NOW(), COUNT(NOW()) + 1 FROM dataset => true|6
        SELECT _id WHERE n IS NULL OR (n > 5) IS TRUE => 0; 4
        VALUES (1, 'a'), (1 / 2, NULL) => 1|a; 0.5|NULL
        SELECT * FROM (VALUES (2), (1)) AS t (x) => 2; 1
        SELECT UNNEST(v) WHERE _id IN (1, 3) => 5; 6; 7; 0; 9
        SELECT * FROM UNNEST([3, 1, 2]) => 3; 1; 2
        WITH RECURSIVE up (k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM up WHERE k < 4) SELECT * FROM up => 1; 2; 3; 4
    ");
}

#[test]
fn subqueries_joins_and_sets_work() {
    check(&pets(), "
        SELECT _id WHERE n = (SELECT MAX(n)) => 0
        SELECT (SELECT MAX(n) FROM dataset) => 7
        SELECT _id WHERE n IN (SELECT -n FROM dataset) => 0; 1
        SELECT _id WHERE n NOT IN (SELECT -n FROM dataset) =>
        SELECT _id WHERE n NOT IN (SELECT -n FROM dataset) OR u = 0 => 3
        SELECT _id WHERE NOT (n IN (SELECT 3)) => 0; 1
        SELECT _id WHERE n IN (SELECT -n FROM dataset) OR SIZE(v) = 0 => 0; 1; 2
        SELECT n IN (SELECT 3), n IN (SELECT -n FROM dataset), n IN (SELECT n WHERE false) WHERE _id % 2 = 0 => false|true|false; true|NULL|false; NULL|NULL|false
        SELECT _id FROM dataset a WHERE guess NOT IN (SELECT guess FROM dataset b WHERE b._id = a._id + 1) => 0; 1; 4
        SELECT EXISTS (SELECT 1 FROM dataset b WHERE b.n = -a.n) FROM dataset a => true; true; false; false; false
        SELECT _id FROM dataset a WHERE SIZE(v) > (SELECT AVG(SIZE(v)) FROM dataset b WHERE b.label = a.label) => 0; 1
        SELECT _id FROM dataset a WHERE EXISTS (SELECT 1 FROM dataset b WHERE b._id = a._id + 1 AND ANY(b.v > 6)) => 0; 2
        SELECT _id WHERE n > ALL (SELECT n FROM dataset WHERE n < 5) => 0
        SELECT _id FROM dataset a WHERE EXISTS (SELECT 1 FROM dataset b WHERE b.n = a.n AND b._id <> a._id) => 2; 3
        SELECT (SELECT COUNT(*) FROM dataset b WHERE b.n = a.n) FROM dataset a => 1; 1; 2; 2; 0
        SELECT _id FROM dataset a WHERE u = (SELECT MAX(u) FROM dataset b WHERE b.label = a.label) => 1; 2
        SELECT a._id, b._id FROM dataset a JOIN dataset b ON a.n = -b.n => 0|1; 1|0
        SELECT a._id, b._id FROM dataset a, dataset b WHERE a.n = b.n AND a._id < b._id => 2|3
        SELECT a._id, b.one, b.v, b.size FROM dataset a LEFT JOIN (SELECT _id, 1 AS one, v, COALESCE(SIZE(v), 0) AS size) b ON b._id = a._id + 3 LIMIT 3 => 0|1|[0,9]|2; 1|1|NULL|0; 2|NULL|NULL|NULL
        SELECT a._id, b.k FROM dataset a FULL JOIN (VALUES (7), (8)) b (k) ON a.n = b.k WHERE b.k > 0 => 0|7; NULL|8
        SELECT * FROM (SELECT n, u) a LEFT JOIN (SELECT n, f WHERE _id = 0) A0 USING (n) LIMIT 2 => 7|200|1.5; -7|100|NULL
        SELECT a._id, b._id FROM dataset a JOIN dataset b ON SIZE(a.v) = b.n => 1|2; 1|3
        SELECT a._id, b._id FROM dataset a LEFT JOIN dataset b ON a.v[0] = b.v[0] - 4 LIMIT 2 => 0|1; 1|NULL
        WITH big AS (SELECT n WHERE n > 0) SELECT COUNT(*) FROM big, big AS again => 9
        SELECT n WHERE _id > 1 UNION ALL SELECT f WHERE _id = 0 UNION ALL SELECT 9 => 3; 3; NULL; 1.5; 9
        SELECT n WHERE n > 0 UNION SELECT 5 => 3; 5; 7
        SELECT n INTERSECT SELECT 3 => 3
        SELECT n EXCEPT SELECT 3 => -7; 7; NULL
        SELECT n UNION ALL SELECT u ORDER BY n DESC NULLS LAST LIMIT 2 => 255; 200
    ");
}

fn names(session: &mut Session, tql: &str) -> String {
    let Outcome::Rows(rows) = block_on(session.execute(tql)).unwrap() else {
        panic!("{tql} gave no rows")
    };
    rows.schema().iter().map(Column::name).collect::<Vec<_>>().join("|")
}

#[test]
fn columns_are_named_as_written_and_star_leaves_the_id_out() {
    let columns = ["a", "Mixed Case", "g/b"].map(|name| Column::scalar(name, DType::I32));
    let session = &mut Session::new(&create(columns.into(), []));
    for (tql, wanted) in [
        ("SELECT *", "a|Mixed Case|g/b"),
        ("SELECT _id, *, a", "_id|a|Mixed Case|g/b|a"),
        ("SELECT * EXCLUDE (a) WHERE _id > 0", "Mixed Case|g/b"),
        ("SELECT * FROM (SELECT _id, a)", "_id|a"),
        ("SELECT * FROM dataset x JOIN dataset y USING (_id)", "a|Mixed Case|g/b|a|Mixed Case|g/b"),
        ("SELECT y.*, x._id FROM dataset x, dataset y", "a|Mixed Case|g/b|_id"),
        (
            r#"SELECT A, a, "mixed case", COUNT(*), a DIV 2 GROUP BY 1, 3"#,
            "a|a|Mixed Case|COUNT(*)|a DIV 2",
        ),
        ("SELECT [[1]][0 : a, ..., ::2]", "[[1]][0:a, ..., ::2]"),
    ] {
        assert_eq!(names(session, tql), wanted, "{tql}");
    }
}

#[test]
fn a_name_matches_exactly_or_else_in_any_case_if_only_one_does() {
    let columns = ["score", "Score", "Total"].map(|name| Column::scalar(name, DType::I32));
    check(
        &create(columns.into(), [vec![1.into(), 2.into(), 3.into()]]),
        "
        SELECT score, Score, total, D.TOTAL, _ID FROM DATASET d => 1|2|3|3|0
        SELECT SUM(total) AS total => 3
        SELECT total + 1 AS total WHERE total = 3 ORDER BY total => 4
        SELECT X FROM (SELECT score AS x) => 1
        SELECT SCORE => error: no column \"SCORE\"
    ",
    );
}

#[test]
fn at_reads_another_version() {
    let dataset = pets();
    block_on(dataset.create_tag("v1")).unwrap();
    check(&dataset, "
        UPDATE dataset SET n = 8, v = [8] WHERE _id = 0 => 1
        ALTER TABLE dataset RENAME u TO w => 0
        SELECT n, v, U FROM dataset AT 'v1' LIMIT 1 => 7|[1,2,3,4]|200
        SELECT dataset.n FROM dataset AT 'main~1' LIMIT 1 => 8
        SELECT _id, old.v, new.v FROM dataset AT 'v1' old JOIN dataset new USING (_id) WHERE old.n <> new.n => 0|[1,2,3,4]|[8]
        SELECT v FROM dataset AT 'v1' WHERE _id = 0 UNION ALL SELECT v WHERE _id = 0 => [1,2,3,4]; [8]
        SELECT n FROM dataset AT 'v2' => error: v2
    ");
}

#[test]
fn every_dtype_and_kind_passes_through() {
    let mut table: Vec<(Column, Value)> = Vec::new();
    for &dtype in DType::ALL {
        let vector = Tensor::vector(vec![1u8, 0]).cast(dtype).unwrap();
        table.push((
            Column::scalar(format!("one_{dtype}"), dtype),
            Tensor::scalar(1u8).cast(dtype).unwrap().into(),
        ));
        table.push((Column::tensor(format!("many_{dtype}"), dtype), vector.into()));
    }
    let polygon = Value::from(Tensor::from_vec([1, 2], vec![1f32, 2.0]).unwrap());
    table.extend([
        (Column::scalar("large", DType::U64), u64::MAX.into()),
        (Column::new("time", Kind::Timestamp), 1_700_000_000_000_000i64.into()),
        (Column::new("blob", Kind::Bytes), bytes::Bytes::from_static(b"\0\xff").into()),
        (Column::new("doc", Kind::Json), "{\"a\": 1}".into()),
        (Column::image("image"), photo(1, 8, 8)),
        (Column::image("frames").into_sequence(), vec![photo(2, 8, 8), Value::Null].into()),
        (Column::text("words").into_sequence(), vec![Value::from("a"), "".into()].into()),
        (Column::new("polygons", Kind::Polygons), vec![polygon].into()),
    ]);
    let (columns, row): (Vec<_>, Vec<_>) = table.into_iter().unzip();
    let rows = vec![row.clone(), vec![Value::Null; row.len()]];
    let dataset = create(columns.clone(), rows.clone());
    let session = &mut Session::new(&dataset);
    let cases: Vec<String> = columns
        .iter()
        .map(|column| format!("CASE WHEN _id >= 0 THEN {} END", column.name()))
        .collect();
    for tql in [
        "SELECT *",
        "SELECT DISTINCT *",
        "SELECT * UNION ALL SELECT * WHERE false",
        &format!("SELECT {}", cases.join(", ")),
    ] {
        assert_eq!(values(session, tql).unwrap(), rows, "{tql}");
    }
    values(session, "INSERT INTO dataset SELECT *").unwrap();
    assert_eq!(values(session, "SELECT * OFFSET 2").unwrap(), rows);
    let sum = values(session, "SELECT SUM(one_bfloat16 + one_float16) WHERE time > '2023-01-01'")
        .unwrap();
    assert_eq!(sum[0][0].as_number(), Some(Number::Float(4.0)));

    let context = SessionContext::new();
    cenote_tql::register(&context, "t", dataset.snapshot()).unwrap();
    let batches =
        block_on(async { context.sql("SELECT * FROM t").await?.collect().await }).unwrap();
    assert_eq!((batches[0].num_rows(), batches[0].num_columns()), (4, columns.len() + 1));
    let tql = "SELECT 1 FROM t WHERE image['codec'] = 'jpeg' AND image['shape'] = [8, 8, 3] AND words[1] = 'a' AND _id > 0";
    assert_eq!(block_on(async { context.sql(tql).await?.count().await }).unwrap(), 1);
}

#[test]
fn describe_and_explain_give_rows() {
    let dataset = create(
        vec![Column::text("path"), Column::image("image")],
        [vec!["a".into(), photo(1, 8, 8)]],
    );
    check(&dataset, "
        DESCRIBE dataset => path|text; image|image
        DESCRIBE SELECT image[:4] AS top, image[0, 0] AS pixel, _id => top|image; pixel|tensor uint8 ?; _id|tensor int64
    ");
    let plan = crate::fixture::text(
        &mut Session::new(&dataset),
        "EXPLAIN ANALYZE SELECT image[:4] WHERE path = 'a'",
    );
    assert!(
        plan.contains("reads=[region of image]")
            && plan.contains("filter=path@0 = a")
            && plan.contains("output_rows=1"),
        "{plan}"
    );
}

#[test]
fn a_script_is_cut_at_semicolons_outside_quotes_and_comments() {
    let script = "\u{feff}SELECT 'é;' ;;\r\n/* ; */ SELECT \"a;\"; -- only; a comment\n";
    assert_eq!(split_statements(script), ["SELECT 'é;'", "/* ; */ SELECT \"a;\""]);
    assert_eq!(
        split_statements("SELECT 1; SELECT 'open; SELECT 2"),
        ["SELECT 1", "SELECT 'open; SELECT 2"]
    );
}
