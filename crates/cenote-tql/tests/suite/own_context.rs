//! A dataset and TQL's functions in someone else's DataFusion context.

use arrow::util::display::array_value_to_string;
use cenote_format::{BoxFormat, BoxUnit, Column, DType, Tensor, Value};
use cenote_store::block_on;
use cenote_tql::{Session, datafusion::prelude::SessionContext};
use cenote_version::Dataset;

use crate::fixture::{create, pets, photo, text};

fn answer(dataset: &Dataset, sql: &str) -> String {
    let context = SessionContext::new();
    cenote_tql::register(&context, "data", dataset.snapshot()).unwrap();
    cenote_tql::register_functions(&context);
    let batches = match block_on(async { context.sql(sql).await?.collect().await }) {
        Ok(batches) => batches,
        Err(error) => return error.to_string(),
    };
    let mut rows = Vec::new();
    for batch in batches {
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().map(|cells| array_value_to_string(cells, row));
            rows.push(cells.map(Result::unwrap).collect::<Vec<_>>().join("|"));
        }
    }
    rows.join("; ")
}

#[test]
fn functions_take_lists_and_structs() {
    let pets = pets();
    for (sql, wanted) in [
        (
            "SELECT v, asum(v) FROM data ORDER BY _id",
            "[1, 2, 3, 4]|10; [5, 6, 7]|18; []|0; [0, 9]|9; |",
        ),
        (
            "SELECT shape(m), amin(m, 0), asum(transpose(m), -1) FROM data WHERE _id = 1",
            "[2, 3]|[4, 5, 3]|[104, 105, 258]",
        ),
        (
            "SELECT dot(v, [1, 0.5]), l2_norm([3, 4]), maxsim([[1, 0]], [[2, 2]]) FROM data WHERE size(v) = 2",
            "4.5|5.0|2.0",
        ),
        (
            "SELECT astype(v, 'float32'), tensor_flatten(asum(reshape(v, [2, 2]), 0)), clip(v, 2, 3) FROM data WHERE _id = 0",
            "[1.0, 2.0, 3.0, 4.0]|[4, 6]|[2, 2, 3, 3]",
        ),
        (
            "SELECT tensor_mean(v), tensor_contains(v, 6), tensor_all(v), abs(n) FROM data WHERE _id = 1",
            "6.0|true|true|7",
        ),
        ("SELECT mean(u) FROM data WHERE has_words(txt, 'RED')", "150.0"),
    ] {
        assert_eq!(answer(&pets, sql), wanted, "{sql}");
    }
    for (sql, words) in [
        ("SELECT dot(v) FROM data", "DOT takes 2 arguments, not 1"),
        ("SELECT dot(v, [1, 2]) FROM data", "the shapes [4] and [2]"),
        ("SELECT asum(txt) FROM data", "expected numbers"),
        ("SELECT asum([1, NULL])", "cannot hold NULL"),
    ] {
        let found = answer(&pets, sql);
        assert!(found.contains(words), "{sql}: {found}");
    }
}

#[test]
fn files_are_decoded_and_boxes_keep_their_format() {
    let columns = vec![
        Column::image("image"),
        Column::boxes("boxes", BoxFormat::Ltrb, BoxUnit::Pixels),
        Column::embedding("half", 2).with_dtype(DType::F16),
    ];
    let boxes = Tensor::from_vec([1, 4], vec![10f32, 10.0, 20.0, 20.0]).unwrap();
    let half = Tensor::vector(vec![3f32, 4.0]).cast(DType::F16).unwrap();
    let dataset = create(columns, [vec![photo(1, 8, 9), boxes.into(), Value::from(half)]]);
    let sql = "SELECT shape(resize(image, 4, 5)), l2_norm(half), \
               iou(CASE WHEN _id = 0 THEN boxes END, [10, 10, 10, 10]) FROM data";
    assert_eq!(answer(&dataset, sql), "[4, 5, 3]|5.0|1.0");
    assert_eq!(
        answer(&dataset, "SELECT content_hash(image), CAST(asum(image) AS BIGINT) FROM data"),
        text(&mut Session::new(&dataset), "SELECT CONTENT_HASH(image), ASUM(image)")
    );
}
