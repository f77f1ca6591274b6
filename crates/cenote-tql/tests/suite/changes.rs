//! INSERT, UPDATE, DELETE, ALTER TABLE and transactions.

use cenote_format::{Column, DType, ErrorKind, Value};
use cenote_store::block_on;
use cenote_tql::{Outcome, Session};
use cenote_version::Dataset;

use crate::fixture::{check, create, pets, photo, text, values};

fn commits(dataset: &Dataset) -> usize {
    block_on(dataset.log(None)).unwrap().len()
}

/// A session on a handle of its own, as another process has.
fn other(dataset: &Dataset) -> Session {
    Session::new(&block_on(Dataset::open(dataset.store().clone())).unwrap())
}

#[test]
fn a_filter_that_matches_nothing_or_has_a_subquery_does_not_touch_every_row() {
    let dataset = pets();
    let before = commits(&dataset);
    check(
        &dataset,
        "
        DELETE FROM dataset WHERE false => 0
        DELETE FROM dataset WHERE NULL => 0
        DELETE FROM dataset WHERE 1 = 2 AND n > 0 => 0
        UPDATE dataset SET n = 0 WHERE false => 0
        DELETE FROM dataset WHERE n IN (SELECT n FROM dataset WHERE false) => 0
        DELETE FROM dataset WHERE n NOT IN (SELECT n FROM dataset) => 0
    ",
    );
    assert_eq!(commits(&dataset), before);
    check(&dataset, "
        UPDATE dataset SET u = (SELECT MAX(n) FROM dataset) WHERE n = (SELECT MIN(n) FROM dataset) => 1
        DELETE FROM dataset a WHERE EXISTS (SELECT 1 FROM dataset b WHERE b.n = a.n AND b._id < a._id) => 1
        DELETE FROM dataset USING (VALUES (7), (7)) AS gone (k) WHERE n = k => 1
        SELECT _id, n, u => 1|-7|7; 2|3|255; 4|NULL|NULL
        DELETE FROM dataset => 3
        SELECT COUNT(*) => 0
    ");
    assert_eq!(commits(&dataset), before + 4);
}

#[test]
fn update_computes_from_the_old_row() {
    check(
        &pets(),
        r#"
        UPDATE dataset SET n = u, U = ABS(n), txt = NULL WHERE _id < 2 => 2
        SELECT n, u, txt LIMIT 2 => 200|7|NULL; 100|7|NULL
        UPDATE dataset SET label = 'dog', labels = ['hat', 'cat'], v = v[::-1] * 2, m = m DIV 2, boxes = [], j = '[1]' WHERE _id = 1 => 1
        SELECT label, labels, v, m[1], SHAPE(boxes), j WHERE _id = 1 => 1|[2,0]|[14,12,10]|[2,2,127]|[0,4]|[1]
        UPDATE dataset SET label = guess, txt = guess WHERE guess <> 'cow' => 3
        SELECT CLASS_NAME(label), txt LIMIT 3 => hat|hat; dog|NULL; cat|cat
        UPDATE dataset d SET f = s.x FROM (VALUES (0, 1 / 4), (4, 8)) s (i, x) WHERE d._id = s.i => 2
        SELECT f => 0.25; 0.1; 0.5; 4; 8
        UPDATE dataset SET n = (SELECT COUNT(*) FROM dataset b WHERE b.u = dataset.u) => 5
        SELECT n => 2; 2; 1; 1; 0
    "#,
    );
}

#[test]
fn a_value_that_does_not_fit_changes_nothing() {
    let dataset = pets();
    let before = commits(&dataset);
    check(
        &dataset,
        r#"
        UPDATE dataset SET u = u + 1 => error: the row with _id 2: column "u": 256 does not fit uint8
        UPDATE dataset SET n = n / 2 => error: 3.5 does not fit int32
        UPDATE dataset SET m = m + 1 => error: 256 does not fit uint8
        UPDATE dataset SET m = [1, 2] => error: it takes the shape 2×3
        UPDATE dataset SET label = 'hta' => error: did you mean "hat"
        UPDATE dataset SET label = 3 => error: no class number 3
        UPDATE dataset SET label = guess => error: no class "cow"
        UPDATE dataset SET n = 'seven' => error: not text
        UPDATE dataset SET j = '{' => error: not JSON
        UPDATE dataset SET _id = 9 => error: cannot be changed
        UPDATE dataset SET n = 1, N = 2 => error: given twice
        UPDATE dataset SET lable = 1 => error: column 20: no column "lable"
        UPDATE dataset SET n = MAX(n) => error: aggregate
        UPDATE dataset SET n = k FROM (VALUES (1), (2)) t (k) => error: more than one row
        UPDATE dataset AT 'main' SET n = 1 => error: without AT
        UPDATE other SET n = 1 => error: no table "other"
        INSERT INTO dataset (u) VALUES (1), (-1) => error: new row 2: column "u": -1 does not fit uint8
        INSERT INTO dataset (u, n) VALUES (1) => error: 1 values are given for 2 columns
        INSERT INTO dataset (u) VALUES (1), (1, 2) => error: this row has 2 values
        INSERT INTO dataset (u) VALUES (n) => error: no column "n"
        ALTER TABLE dataset ADD fine INT, DROP missing => error: no column "missing"
    "#,
    );
    assert_eq!(commits(&dataset), before);
}

#[test]
fn insert_takes_values_or_a_query() {
    check(&pets(), "
        INSERT INTO dataset (label, v, f) VALUES ('dog', [1, 2], 1), (2, [], 1 / 8), (NULL, NULL, (SELECT MAX(f) FROM dataset)) => 3
        SELECT _id, label, v, f, n WHERE _id > 4 => 5|1|[1,2]|1|NULL; 6|2|[]|0.125|NULL; 7|NULL|NULL|4|NULL
        INSERT INTO dataset (guess, v) SELECT label, v[:1] WHERE n > 0 ORDER BY u => 3
        SELECT CLASS_NAME(guess), v WHERE _id > 7 => cat|[0]; hat|[1]; hat|[]
        INSERT INTO dataset (n) SELECT 42 => 1
        INSERT INTO dataset SELECT * => 12
        SELECT COUNT(*) WHERE n = 42 => 2
    ");
    let dataset = create(
        vec![Column::scalar("big", DType::U64), Column::image("image")],
        [vec![Value::Null, photo(1, 8, 8)]],
    );
    let rows: Vec<String> = (0..300).map(|at| format!("({})", u64::MAX - at)).collect();
    check(
        &dataset,
        &format!(
            "
        INSERT INTO dataset (big) VALUES {} => 300
        UPDATE dataset SET big = big - 1 => 301
        SELECT big WHERE _id IN (1, 300) => 18446744073709551614; 18446744073709551315
        INSERT INTO dataset (image) SELECT 255 - image[:2, :3] WHERE _id = 0 => 1
        SELECT SHAPE(image), NBYTES(image) WHERE _id = 301 => [2,3,3]|18
    ",
            rows.join(", ")
        ),
    );
}

#[test]
fn alter_table_changes_columns() {
    check(
        &create(vec![Column::text("a")], [vec!["x".into()]]),
        r#"
        ALTER TABLE dataset ADD COLUMN score FLOAT, ADD "g/e" EMBEDDING(2), ADD y LABEL('no', 'yes'), ADD p int16[?, 2], ADD at TIMESTAMP => 0
        ALTER TABLE dataset RENAME COLUMN A TO path => 0
        DESCRIBE => path|text; score|tensor float32; g/e|embedding float32 2; y|label; p|tensor int16 ?×2; at|timestamp int64
        UPDATE dataset SET "g/e" = [1, 2], y = 'yes', at = '1970-01-01 00:00:01' => 1
        ALTER TABLE dataset DROP COLUMN p, DROP IF EXISTS p, ADD IF NOT EXISTS y TEXT => 0
        SELECT * => x|NULL|[1,2]|1|1000000
        ALTER TABLE dataset ADD y TEXT => error: already a column
        ALTER TABLE dataset ADD z flaot32 => error: column 27: syntax error: no type "flaot32"; did you mean "float32"
        ALTER TABLE dataset ADD z INT DEFAULT 1 => error: found DEFAULT
    "#,
    );
}

#[test]
fn a_transaction_reads_its_writes_and_is_one_commit() {
    let dataset = pets();
    let (before, session) = (commits(&dataset), &mut Session::new(&dataset));
    session.set_message("three steps");
    for (tql, wanted) in [
        ("BEGIN", ""),
        ("ALTER TABLE dataset ADD w INT", "0"),
        ("INSERT INTO dataset (n, v) VALUES (50, [5])", "1"),
        ("UPDATE dataset SET W = v[0] + n WHERE n > 5", "2"),
        ("DELETE FROM dataset WHERE w IS NULL", "4"),
        ("SELECT w", "8; 55"),
    ] {
        assert_eq!(text(session, tql), wanted, "{tql}");
    }
    assert_eq!(text(&mut other(&dataset), "SELECT COUNT(*)"), "5");
    let Outcome::Changed { rows: 7, commit: Some(commit) } =
        block_on(session.execute("COMMIT")).unwrap()
    else {
        panic!()
    };
    assert_eq!((commit.message.as_str(), commits(&dataset)), ("three steps", before + 1));
    check(
        &dataset,
        "
        BEGIN => 
        DELETE FROM dataset => 2
        BEGIN => error: already open
        ROLLBACK =>
        SELECT _id, w => 0|8; 5|55
        COMMIT => error: no transaction
    ",
    );
}

#[test]
fn a_failed_statement_leaves_no_part_of_itself_in_a_transaction() {
    let rows: Vec<&str> = std::iter::repeat_n("(1)", 200).chain(["(256)"]).collect();
    check(
        &pets(),
        &format!(
            "
        BEGIN =>
        UPDATE dataset SET n = 1 => 5
        UPDATE dataset SET u = u + 1 => error: 256
        SELECT nope => error: no column
        COMMIT => 5
        SELECT SUM(n), SUM(u) => 5|555
        BEGIN =>
        DELETE FROM dataset WHERE _id = 0 => 1
        INSERT INTO dataset (u) VALUES {} => error: the transaction is aborted: new row 201
        SELECT 1 => error: ROLLBACK
        COMMIT => error: nothing was committed
        SELECT COUNT(*) => 5
    ",
            rows.join(", ")
        ),
    );
}

#[test]
fn a_transaction_conflicts_with_a_change_of_what_it_read() {
    let upsert =
        "INSERT INTO dataset (n) SELECT 9 WHERE NOT EXISTS (SELECT 1 FROM dataset WHERE n = 9)";
    for (ours, theirs, conflicts) in [
        ("UPDATE dataset SET u = 1 WHERE n = 7", "UPDATE dataset SET n = 7 WHERE _id = 1", true),
        ("DELETE FROM dataset WHERE SIZE(v) = 0", "UPDATE dataset SET v = [] WHERE _id = 0", true),
        (upsert, upsert, true),
        ("UPDATE dataset SET u = 1 WHERE n = 7", "UPDATE dataset SET f = 0", false),
        ("UPDATE dataset SET u = 1 WHERE _id = 0", "INSERT INTO dataset (n) VALUES (7)", false),
    ] {
        let dataset = pets();
        let session = &mut Session::new(&dataset);
        values(session, "BEGIN").unwrap();
        values(session, ours).unwrap();
        values(&mut other(&dataset), theirs).unwrap();
        let outcome = values(session, "COMMIT").err().map(|error| error.kind());
        assert_eq!(outcome, conflicts.then_some(ErrorKind::Conflict), "{ours} against {theirs}");
        assert!(!session.in_transaction());
    }
}

#[test]
fn racing_statements_are_run_again_and_none_is_lost() {
    let dataset = create(vec![Column::scalar("count", DType::I32)], [vec![0.into()]]);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let session = &mut other(&dataset);
                (0..5).for_each(|_| {
                    assert_eq!(text(session, "UPDATE dataset SET count = count + 1"), "1")
                });
            });
        }
    });
    assert_eq!(text(&mut other(&dataset), "SELECT count"), "20");
}
