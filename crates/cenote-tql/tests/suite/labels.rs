//! Class labels mean their names, wherever they have travelled.

use crate::fixture::{check, pets};

#[test]
fn a_label_compares_with_a_number_a_name_or_another_label() {
    check(
        &pets(),
        r#"
        SELECT _id WHERE label = 'hat' => 0; 2
        SELECT _id WHERE 'hat' <> label AND label == 0 => 1; 3
        SELECT _id WHERE label IN ('dog', 0) => 1; 3; 4
        SELECT _id WHERE label NOT IN ('dog', 'cat') => 0; 2
        SELECT _id WHERE label = guess => 0; 3
        SELECT _id WHERE label IS DISTINCT FROM guess => 1; 2; 4
        SELECT _id WHERE label = LOWER(RIGHT(txt, 3)) => 0
        SELECT _id WHERE label LIKE '_at' AND label > 0 => 0; 2
        SELECT UPPER(label), label || '!', CAST(label AS TEXT), CAST(label AS INT), STRING_AGG(label, '+') OVER () WHERE _id < 2 LIMIT 1 => HAT|hat!|hat|2|hat+cat
        SELECT _id WHERE CONTAINS(labels, 'hat') => 0; 3
        SELECT _id WHERE CONTAINS(labels, 1) OR CONTAINS(labels, guess) => 0; 1
        SELECT _id WHERE label = ANY(labels) => 0
        SELECT _id WHERE labels[0] = 'dog' => 1
        SELECT labels IN ('cat', 'dog'), labels = ['cat', 'dog'] LIMIT 1 => [true,false]|[true,false]
        SELECT CLASS_NAME(label), CLASS_NAME(labels), CLASS_NAME(labels[-1]) WHERE _id % 4 = 0 => hat|[cat,hat]|hat; dog|NULL|NULL
        SELECT _id WHERE label = 'hta' => error: no class "hta"; did you mean "hat"
        SELECT _id WHERE label IN ('cat', 'cow') => error: no class "cow"
        SELECT _id WHERE CONTAINS(labels, 'dgo') => error: did you mean "dog"
        SELECT _id WHERE label < 'dog' => error: CLASS_NAME
        SELECT _id WHERE label < guess => error: CLASS_NAME
        SELECT _id WHERE labels = 'hat' => error: ANY or ALL
        SELECT CLASS_NAME(n) => error: expected a class label, found int32
    "#,
    );
}

#[test]
fn classes_survive_every_operator() {
    check(&pets(), "
        SELECT i FROM (SELECT _id AS i, label AS l) WHERE l = 'dog' => 4
        WITH t AS (SELECT label AS l ORDER BY n LIMIT 1) SELECT CLASS_NAME(l) FROM t => cat
        SELECT CLASS_NAME(label), COUNT(*) GROUP BY label HAVING label <> 'dog' => cat|2; hat|2
        SELECT CLASS_NAME(MAX(label)), CLASS_NAME(ARRAY_AGG(guess)) WHERE _id < 2 => hat|[hat,cow]
        SELECT CLASS_NAME(LAG(label, 1, 'dog') OVER ()) LIMIT 2 => dog; hat
        SELECT a._id, b._id FROM dataset a JOIN dataset b ON a.label = b.guess WHERE a._id < 2 => 0|0; 1|2; 1|3
        SELECT n FROM (SELECT label AS l, n) a JOIN (SELECT guess AS l WHERE _id = 0) b USING (l) => 7; 3
        SELECT _id WHERE guess IN (SELECT label FROM dataset) => 0; 2; 3
        SELECT _id WHERE label = (SELECT guess FROM dataset WHERE _id = 0) => 0; 2
        SELECT _id FROM dataset a WHERE NOT EXISTS (SELECT 1 FROM dataset b WHERE b.guess = a.label) => 4
        SELECT CLASS_NAME(CASE WHEN n > 0 THEN label ELSE guess END) => hat; cow; hat; cat; NULL
        SELECT CLASS_NAME(CASE WHEN n > 5 THEN 'dog' WHEN n < 0 THEN 2 ELSE label END) LIMIT 4 => dog; hat; hat; cat
        SELECT CASE WHEN n > 5 THEN 'other' ELSE label END LIMIT 2 => other; cat
        SELECT CASE label WHEN 'hat' THEN 1 WHEN 'cat' THEN 2 END => 1; 2; 1; 2; NULL
        SELECT CLASS_NAME(COALESCE(guess, label)), NULLIF(label, 'dog') WHERE _id = 4 => dog|NULL
        SELECT CLASS_NAME(label) FROM (SELECT label UNION SELECT guess) => cat; dog; hat; cow; NULL
        SELECT CLASS_NAME(label) FROM (SELECT label EXCEPT SELECT guess) => dog
        SELECT CLASS_NAME(l), COUNT(*) FROM (SELECT UNNEST(labels) AS l) GROUP BY l => cat|1; dog|1; hat|3
        DESCRIBE SELECT CASE WHEN n > 0 THEN label END AS a, labels[:1] AS b, label + 1 AS c => a|label; b|label ?; c|tensor int64
    ");
}
