//! A mistake gets a short message that names it.

use cenote_format::ErrorKind;
use cenote_store::block_on;
use cenote_tql::{Outcome, Session};

use crate::fixture::{Random, check, is_plain, pets, text, values};

#[test]
fn a_mistake_is_named_and_placed() {
    check(
        &pets(),
        r#"
        SELECT v[0:2], lable => error: line 1, column 16: no column "lable"; did you mean "label"
        SELECT n WHERE x.n > 0 => error: no table "x"
        SELECT n GROUP BY nn => error: no column "nn"
        SELECT n WHERE txt = "red" => error: text goes in single quotes
        SELECT n ORDER BY txtt => error: did you mean "txt"
        SELECT SHAEP(v) => error: line 1, column 8: no function "SHAEP"; did you mean "SHAPE"
        SELECT SHAPE(v, 1) => error: SHAPE takes 1 argument, not 2
        SELECT * FROM datset => error: column 15: no table "datset"; did you mean "dataset"
        SELEC n => error: did you mean "SELECT"
        SELECT n WHERE => error: column 15: syntax error: expected an expression, found the end
        SELECT v[0:1 2] => error: column 14: syntax error
        SELECT v[0 => error: column 9: syntax error: this [ is never closed
        SELECT v[1:2:3:4] => error: at most two colons
        SELECT 'open => error: column 8: unterminated string
        SELECT 1; SELECT 2 => error: one statement at a time
        SELECT n, COUNT(*) => error: column "dataset.n" must be in GROUP BY
        SELECT n FROM dataset a, dataset b => error: more than one column is called "n"
        SELECT txt + 1 => error: there is no operation text + int64
        SELECT v || 'a' => error: || does not take
        SELECT UPPER(v) => error: UPPER needs one value a row
        SELECT SUM(txt) => error: text
        SELECT _id WHERE txt => error: text
        SELECT _id WHERE label => error: WHERE needs a condition, not label
        SELECT _id WHERE COUNT(*) > 1 => error: WHERE
        SELECT CAST(txt AS INT) => error: 'A red Hat'
        SELECT MEAN(v) OVER () => error: inside one row
        SELECT _id ORDER BY j['k'][0] => error: CAST
        -- nothing => error: empty
    "#,
    );
}

#[test]
fn what_is_not_built_is_refused() {
    let mut session = Session::new(&pets());
    for tql in [
        "SELECT * FROM dataset TABLESAMPLE (50 PERCENT)",
        "SELECT * FROM dataset a NATURAL JOIN dataset b",
        "SELECT n FROM dataset a FULL JOIN dataset b USING (n)",
        "SELECT n EXCEPT ALL SELECT 3",
        "SELECT n GROUP BY n WITH ROLLUP",
        "SELECT n INTO other",
        "COPY dataset TO 'out.csv'",
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'in.csv'",
        "DROP TABLE dataset",
        "DELETE FROM dataset LIMIT 1",
        "UPDATE dataset SET n = 1 RETURNING n",
    ] {
        let error = values(&mut session, tql).expect_err(tql);
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{tql}: {error}");
    }
    assert_eq!(text(&mut session, "SELECT COUNT(*)"), "5");
}

#[test]
fn depth_is_answered_up_to_a_stated_limit() {
    let mut session = Session::new(&pets());
    let nested = |open: &str, core: &str, close: &str, depth| {
        format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
    };
    type Statement<'a> = &'a dyn Fn(usize) -> String;
    let shapes: [(&str, Statement, usize); 13] = [
        ("7", &|depth| format!("SELECT {} LIMIT 1", nested("(", "n", ")", depth)), 49),
        (
            "7",
            &|depth| format!("{} LIMIT 1", nested("SELECT n FROM (", "SELECT n", ")", depth)),
            49,
        ),
        (
            "7",
            &|depth| {
                format!("SELECT {} LIMIT 1", nested("CASE WHEN u > 0 THEN ", "n", " END", depth))
            },
            49,
        ),
        (
            "7",
            &|depth| nested("SELECT n FROM (", "SELECT n", ") SAMPLE BY n = 7 LIMIT 1", depth),
            20,
        ),
        (
            "7",
            &|depth| {
                nested(
                    "SELECT n FROM (",
                    "SELECT n",
                    ") WHERE n = 7 EXPAND BY 0 ARRANGE BY n",
                    depth,
                )
            },
            20,
        ),
        (
            "5",
            &|depth| {
                format!(
                    "SELECT COUNT(*) FROM ({})",
                    nested(
                        "SELECT * FROM (",
                        "SELECT n, v",
                        ") GROUP BY n UNGROUP BY SPLIT",
                        depth
                    )
                )
            },
            10,
        ),
        ("7", &|depth| format!("SELECT n{} LIMIT 1", " + 0".repeat(depth)), 40),
        (
            "1.5",
            &|depth| format!("SELECT {} LIMIT 1", nested("SUM_WEIGHT(n > 0: ", "f", ")", depth)),
            40,
        ),
        (
            "[1,2,3,4]",
            &|depth| {
                format!(
                    "{} LIMIT 1",
                    nested(
                        "SELECT v[::-1] AS v FROM (",
                        "SELECT v",
                        ") UNION ALL SELECT v[:1]",
                        depth
                    )
                )
            },
            20,
        ),
        ("0", &|depth| format!("SELECT _id WHERE n = 7{}", " OR f = n".repeat(depth)), 295),
        ("4", &|depth| format!("SELECT v{}[-1] LIMIT 1", "[:]".repeat(depth)), 40),
        ("0", &|depth| format!("SELECT _id WHERE {}n = 7", "NOT NOT ".repeat(depth)), 145),
        ("1", &|depth| format!("SELECT 1{} LIMIT 1", " UNION ALL SELECT 2".repeat(depth)), 100),
    ];
    for (wanted, statement, depth) in shapes {
        assert_eq!(text(&mut session, &statement(depth)), wanted, "{}", statement(2));
        let refusal = text(&mut session, &statement(10_000));
        assert!(refusal.contains("which is the limit"), "{}: {refusal}", statement(2));
    }
    let list: Vec<String> = (7..3000).map(|number| number.to_string()).collect();
    assert_eq!(text(&mut session, &format!("SELECT _id WHERE n IN ({})", list.join(", "))), "0");
    let weights: Vec<String> =
        list[..500].iter().map(|number| format!("n = {number}: 1")).collect();
    let tql = format!("SELECT n SAMPLE BY SUM_WEIGHT({}) LIMIT 1", weights.join(", "));
    assert_eq!(text(&mut session, &tql), "7");
}

#[test]
fn a_query_that_would_make_a_huge_plan_is_refused() {
    let session = &mut Session::new(&pets());
    let chain = |count: usize, body: &str| {
        let named = (1..count)
            .map(|at| format!(", t{at} AS ({})", body.replace('@', &format!("t{}", at - 1))));
        format!("WITH t0 AS (SELECT n){} SELECT n FROM t{}", named.collect::<String>(), count - 1)
    };
    for tql in [
        chain(60, "SELECT a.n FROM @ a, @ b"),
        chain(60, "SELECT n FROM @ SAMPLE BY 1 ARRANGE BY n"),
        chain(70, "SELECT * FROM @ GROUP BY n"),
        format!("SELECT {}f{}", "ABS(CASE WHEN n > 0 THEN ".repeat(24), " END)".repeat(24)),
        format!("SELECT {}f{}", "COALESCE(".repeat(40), ", f)".repeat(40)),
        format!("SELECT {}n{}", "(".repeat(40), " BETWEEN 0 AND 1)::INT".repeat(40)),
        format!("SELECT {}v{}", "(".repeat(9), format!(" IN (0{}))", ", 1".repeat(200)).repeat(9)),
        format!("SELECT n SAMPLE BY MAX_WEIGHT(TRUE: 1{})", ", TRUE: 1".repeat(20_000)),
        format!("SELECT n{}", " SAMPLE BY 1".repeat(10_000)),
        format!("SELECT n{}", " EXPAND BY 1".repeat(10_000)),
        format!("SELECT n{}", ", n".repeat(30_000)),
        format!("SELECT * GROUP BY n{}", ", n".repeat(30_000)),
        format!("SELECT n ARRANGE BY n{}", ", n".repeat(30_000)),
    ] {
        let refusal = text(session, &tql);
        assert!(
            refusal.contains("which is the limit") || refusal.contains("out of place"),
            "{}: {refusal}",
            &tql[..80]
        );
    }
}

#[test]
fn a_star_in_like_draws_a_warning() {
    let Outcome::Rows(rows) =
        block_on(Session::new(&pets()).execute("SELECT n WHERE txt LIKE '*red*'")).unwrap()
    else {
        panic!()
    };
    assert!(rows.warnings()[0].contains("GLOB"));
}

#[test]
fn random_expressions_give_an_answer_or_a_plain_message() {
    const ATOMS: &[&str] = &[
        "n", "f", "u", "txt", "label", "guess", "labels", "v", "m", "boxes", "j", "_id", "NULL",
        "0", "-1", "2.5", "'hat'", "true", "[]", "[0, 1]", "['cat']",
    ];
    const FORMS: &[&str] = &[
        "(@ + @)",
        "(@ / @)",
        "(@ DIV @)",
        "(@ = @)",
        "(@ < @)",
        "(@ AND @)",
        "(@ || @)",
        "(NOT @)",
        "(-(@))",
        "(@ IS NULL)",
        "(@ IN (@, @))",
        "(@ LIKE @)",
        "(@)[@]",
        "(@)[@:@]",
        "(@)[..., @]",
        "[@, @]",
        "CASE WHEN @ THEN @ ELSE @ END",
        "COALESCE(@, @)",
        "NULLIF(@, @)",
        "CAST(@ AS INT)",
        "SHAPE(@)",
        "NBYTES(@)",
        "ANY(@)",
        "MEAN(@, @)",
        "AMAX(@)",
        "ABS(@)",
        "CLIP(@, @, @)",
        "CONTAINS(@, @)",
        "CLASS_NAME(@)",
        "RESHAPE(@, @)",
        "TRANSPOSE(@, @)",
        "NONZERO(@)",
        "IOU(@, @)",
        "DOT(@, @)",
        "UPPER(@)",
        "ARRAY_LENGTH(@)",
        "LAG(@) OVER ()",
        "(SELECT @ FROM dataset LIMIT 1)",
    ];
    const QUERIES: &[&str] = &[
        "SELECT @",
        "SELECT @ FROM dataset",
        "SELECT n WHERE @",
        "SELECT n ORDER BY @",
        "SELECT DISTINCT @",
        "SELECT MAX(@)",
        "SELECT ARRAY_AGG(@)[0]",
        "SELECT UNNEST(@)",
        "SELECT @ UNION SELECT @",
        "SELECT @ INTERSECT SELECT @",
    ];
    fn fill(form: &str, depth: usize, random: &mut Random) -> String {
        let mut part = |letter: char| match letter {
            '@' if depth == 0 || random.below(3) == 0 => {
                ATOMS[random.below(ATOMS.len())].to_owned()
            }
            '@' => fill(FORMS[random.below(FORMS.len())], depth - 1, random),
            _ => letter.to_string(),
        };
        form.chars().map(&mut part).collect()
    }
    let (mut session, mut random, mut answered, mut faults) =
        (Session::new(&pets()), Random(2), 0, Vec::new());
    for _ in 0..400 {
        let tql = fill(QUERIES[random.below(QUERIES.len())], 1 + random.below(2), &mut random);
        match values(&mut session, &tql) {
            Ok(_) => answered += 1,
            Err(error) if is_plain(&error) => {}
            Err(error) => faults.push(format!("{tql}\n  {error}")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(answered > 70, "only {answered} were answered");
}
