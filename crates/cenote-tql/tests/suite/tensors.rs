//! Subscripts, literals and functions, on values small enough to check by eye.

use cenote_format::{BoxFormat, BoxUnit, Column, DType, Kind, Tensor, Value};

use crate::fixture::{check, create, pets, photo};

#[test]
fn subscripts_are_numpys() {
    check(&pets(), "
        SELECT v[1:3] => [2,3]; [6,7]; []; [9]; NULL
        SELECT v[-1], v[2] => 4|3; 7|7; NULL|NULL; 9|NULL; NULL|NULL
        SELECT v[::-1], v[-2:], v[:100:2], v[3:0:-2], v[:] LIMIT 1 => [4,3,2,1]|[3,4]|[1,3]|[4,2]|[1,2,3,4]
        SELECT v[_id:_id + 2], v[SIZE(v) - 1], v[n::INT DIV 7], v[::_id + 1], v[:NULL] LIMIT 2 => [1,2]|4|2|[1,2,3,4]|NULL; [6,7]|7|7|[5,7]|NULL
        SELECT m[:, 0], m[..., -1], m[1][1:], m[0:1, 1:3], m[1, 2], dataset.m[0,] LIMIT 1 => [200,4]|[3,255]|[5,255]|[[100,3]]|255|[200,100,3]
        SELECT m[[1, 0], [0, 2]], m[:, [2, 2]], m[m > 100], m[None, 0], v[[]] LIMIT 1 => [4,3]|[[3,3],[255,255]]|[200,255]|[[200,100,3]]|[]
        SELECT boxes[labels = 'hat'], boxes[NONZERO(labels = 'hat'), :2] LIMIT 2 => [[20,20,10,10]]|[[20,20]]; []|[]
        SELECT v[ARGMAX(v)], v[v[0]], v[(SELECT MIN(u) FROM dataset)] LIMIT 1 => 4|2|1
        SELECT _id WHERE v[0] > 0 ORDER BY v[-1] DESC => 1; 0
        SELECT SUM(v[0]), MAX(m[0, 0]) => 6|255
        SELECT ARRAY_AGG(n)[-2:], ARRAY_AGG(v)[1][0], STRING_TO_ARRAY('a,b', ',')[0], ['x', 'y'][::-1] WHERE _id < 3 => [-7,3]|5|a|[y,x]
        SELECT j['k'][0], j['k'][-1] + 1, j['none'], KEYS(j) WHERE j['s'] = 'cat' AND j['k'][0] > 0 => 3|11|NULL|[k,s]
        SELECT v[0, 0] => error: too many indexes
        SELECT v[::0] => error: cannot be 0
        SELECT v[n / 2] => error: DIV
        SELECT v[[true]] => error: a mask of shape [1] does not fit
        SELECT txt[0] => error: SUBSTR
        SELECT m[..., ...] => error: at most one
    ");
}

#[test]
fn sequences_and_tensors_of_any_rank_take_subscripts() {
    let points = |count: usize| {
        Value::from(
            Tensor::from_vec([count, 2], (0..count * 2).map(|at| at as f32).collect()).unwrap(),
        )
    };
    let columns = vec![
        Column::new("polygons", Kind::Polygons),
        Column::image("frames").into_sequence(),
        Column::tensor("t", DType::I64),
    ];
    let rows = [
        vec![
            vec![points(1), points(2)].into(),
            vec![photo(1, 8, 9), photo(2, 4, 5)].into(),
            vec![3i64, 4].into(),
        ],
        vec![
            Value::Sequence(Vec::new()),
            Value::Null,
            Tensor::from_vec([1, 2], vec![5i64, 6]).unwrap().into(),
        ],
    ];
    check(&create(columns, rows), "
        SELECT polygons[-1], polygons[:, 0], polygons[..., 1], SHAPE(polygons) => [[0,1],[2,3]]|[[0,1],[0,1]]|[[1],[1,3]]|[2]; NULL|[]|[]|[0]
        SELECT SHAPE(frames[1]), SHAPE(frames[0, :2]), SHAPE(frames[::-1][0][:, 0]), SIZE(frames[0] + 1) LIMIT 1 => [4,5,3]|[2,9,3]|[4,3]|216
        SELECT t[0], NDIM(t) => 3|1; [5,6]|2
        SELECT SUM(t[0]) WHERE NDIM(t) = 1 AND t[1] = 4 => 3
        SELECT CASE WHEN NDIM(t) = 2 THEN ASUM(t, 1) END => NULL; [11]
        SELECT CASE WHEN NDIM(t) = 2 THEN t[0, 1] WHEN t[1] = 4 THEN t[4 DIV (1 - _id) - 4] END => 3; 6
        SELECT CASE WHEN _id = 1 THEN CASE WHEN ASUM(t[0, :]) > 99 THEN 0 ELSE t[0, 0] END END => NULL; 5
        SELECT _id WHERE t[0] > 0 => error: shape [2]
    ");
}

#[test]
fn shapes_and_literals() {
    check(&pets(), "
        SELECT SHAPE(boxes), NDIM(m), SIZE(v), NBYTES(v), SHAPE(n), NBYTES(txt) WHERE _id % 4 = 0 => [2,4]|2|4|16|[]|9; NULL|NULL|NULL|NULL|NULL|NULL
        SELECT SHAPE(boxes) AS s, COUNT(*) GROUP BY s => [0,4]|1; [1,4]|1; [2,4]|2; NULL|1
        SELECT _id ORDER BY v DESC NULLS LAST => 1; 0; 3; 2; 4
        SELECT _id WHERE v IS NULL OR SHAPE(boxes)[0] = 0 => 2; 4
        SELECT COALESCE(v, [-1]), CASE WHEN n > 0 THEN v ELSE [0.5] END WHERE _id > 2 => [0,9]|[0,9]; [-1]|[0.5]
        SELECT [1, 2.5], ARRAY[[1, 2], [3, 4]], [[1], [2, 3]], [true], [] => [1,2.5]|[[1,2],[3,4]]|[[1],[2,3]]|[true]|[]
        SELECT [n, u], [v, v] WHERE _id > 2 => [3,0]|[[0,9],[0,9]]; NULL|NULL
        SELECT RESHAPE(m, 3, -1), RESHAPE(v, [2, 2]), TRANSPOSE(m), FLATTEN(m), ASTYPE(m / 2, 'int8')[1] LIMIT 1 => [[200,100],[3,4],[5,255]]|[[1,2],[3,4]]|[[200,4],[100,5],[3,255]]|[200,100,3,4,5,255]|[2,2,127]
        SELECT ARRAY_LENGTH(v), ARRAY_TO_STRING(v, '-') LIMIT 1 => 4|1-2-3-4
        SELECT ASTYPE(m, 'int8') => error: 200 does not fit int8
        SELECT RESHAPE(v, 3) => error: shape [4] cannot take the shape [3]
        SELECT [1, NULL] => error: cannot hold NULL
        SELECT [1, 'a'] => error: no type in common
    ");
}

#[test]
fn arithmetic_and_reductions() {
    check(&pets(), "
        SELECT m + m, m[0] - 201, v / 2, v DIV 2, -v, m[1] * [1, 0, 0.5] LIMIT 1 => [[400,200,6],[8,10,510]]|[-1,-101,-198]|[0.5,1,1.5,2]|[0,1,1,2]|[-1,-2,-3,-4]|[4,0,127.5]
        SELECT v > 1 AND NOT v = 4, v BETWEEN 2 AND 3, CLIP(v, 2, n - 4) LIMIT 1 => [false,true,true,false]|[false,true,true,false]|[2,2,3,3]
        SELECT ALL(v > 0), ALL_STRICT(v > 0), ANY(v > 6) => true|true|false; true|true|true; true|false|false; false|false|true; NULL|NULL|NULL
        SELECT _id WHERE ALL(v > 0) AND 7 = ANY(v) AND 9 > ALL(v) => 1
        SELECT ASUM(v), MEAN(v), AMAX(v), PROD(v), ARGMIN(v) WHERE _id IN (0, 2) => 10|2.5|4|24|0; 0|NULL|NULL|1|NULL
        SELECT ASUM(m, 0), AMIN(m, -1), AVG(MEAN(m)) OVER () LIMIT 1 => [204,105,258]|[3,4]|84.2917
        SELECT DOT([1, 2], [3, 4]), COSINE_SIMILARITY([1, 0], [1, 1]), COSINE_SIMILARITY([0], [1]), HAMMING_DISTANCE([1, 2], [1, 3]), MAXSIM([[1, 0], [0, 2]], [[1, 1], [1, 0]]) => 11|0.7071|NULL|1|3
        SELECT _id ORDER BY L2_NORM(m - (SELECT m FROM dataset WHERE _id = 1)) LIMIT 1 => 1
        SELECT _id WHERE CONTAINS(txt, 'hat') OR HAS_WORDS(txt, 'hat RED') OR GLOB(txt, '*d?s*s') => 0; 1; 2
        SELECT GLOB('aab', '*ab'), GLOB('ab', '*a'), GLOB('', '*'), GLOB('a', 'a?') => true|false|true|false
        SELECT v + [1, 2] => error: the shapes [4] and [2] do not broadcast
        SELECT v * 9223372036854775807 => error: integer overflow
        SELECT _id WHERE v > 1 => error: ANY or ALL
        SELECT SUM(v) => error: ASUM reduces it inside each row, and SUM_ROWS
        SELECT MEAN(n) => error: AVG
        SELECT ALL(n) => error: reduces a tensor
        SELECT MEAN(v, 1) => error: no axis 1
    ");
}

#[test]
fn boxes_are_read_in_their_own_format() {
    let columns = vec![
        Column::boxes("a", BoxFormat::Ltrb, BoxUnit::Pixels),
        Column::boxes("b", BoxFormat::Ccwh, BoxUnit::Pixels),
        Column::boxes("c", BoxFormat::Ltwh, BoxUnit::Fractions),
    ];
    check(&create(columns, []), "
        INSERT INTO dataset (a, b) VALUES ([[0, 0, 10, 10], [20, 20, 30, 30]], [[25, 25, 10, 10], [10, 5, 10, 10], [99, 99, 2, 2]]), ([], []) => 2
        SELECT IOU(a, b), IOU(a[1:], [20, 20, 10, 10]) => 0.4444|1; 1|0
        SELECT IOU_MATRIX(a, b), BOX_AREA(b), NORMALIZE(a, [5, 5, 20, 20]) LIMIT 1 => [[0,0.3333,0],[1,0,0]]|[100,100,4]|[[0,0,0.25,0.25],[0.75,0.75,1,1]]
        SELECT IOU(a, c) => error: fractions
    ");
}
