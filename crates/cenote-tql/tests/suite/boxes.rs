//! Boxes keep their format, wherever they have travelled.

use cenote_format::{BoxFormat, BoxUnit, Column, Tensor, Value};
use cenote_tql::Session;

use crate::fixture::{create, text, values};

/// One box of 10 × 20 at (100, 100) in an image of 200 × 200, written in three ways.
fn session() -> Session {
    let columns = vec![
        Column::boxes("coco", BoxFormat::Ltwh, BoxUnit::Pixels),
        Column::boxes("voc", BoxFormat::Ltrb, BoxUnit::Pixels),
        Column::boxes("yolo", BoxFormat::Ccwh, BoxUnit::Fractions),
    ];
    let boxes = [[100., 100., 10., 20.], [100., 100., 110., 120.], [0.525f32, 0.55, 0.05, 0.1]];
    let row = boxes.map(|one| Value::from(Tensor::from_vec([1, 4], one.to_vec()).unwrap()));
    Session::new(&create(columns, [row.to_vec()]))
}

fn is_true(session: &mut Session, tql: &str) {
    assert_eq!(text(session, tql), text(session, "SELECT true"), "{tql}");
}

#[test]
fn a_tensor_made_of_boxes_is_read_in_their_format() {
    let session = &mut session();
    for made in [
        "voc[0]",
        "voc[:, 0:4]",
        "voc * 1",
        "ASTYPE(voc, 'float64')",
        "[voc[0]]",
        "CASE WHEN _id = 0 THEN voc ELSE [[0, 0, 1, 1]] END",
        "TO_BOXES(voc[0], 'ccwh', 'pixels')",
        "TO_BOXES([100, 100, 110, 120], 'LTRB')",
        "TO_BOXES(yolo * 200, 'ltwh', 'pixels')",
    ] {
        is_true(session, &format!("SELECT IOU(coco, {made}) > 0.9999"));
    }
    is_true(session, "SELECT BOX_AREA(one) = 200 FROM (SELECT UNNEST(voc) AS one FROM dataset)");
}

#[test]
fn two_formats_never_share_a_column() {
    let session = &mut session();
    for (tql, words) in [
        ("UPDATE dataset SET coco = voc", "TO_BOXES(boxes, 'ltwh', 'pixels')"),
        ("UPDATE dataset SET coco = voc + 1", "ltrb pixels"),
        ("INSERT INTO dataset (coco) SELECT yolo FROM dataset", "ccwh fractions"),
        ("SELECT coco FROM dataset UNION ALL SELECT voc FROM dataset", "TO_BOXES"),
        ("SELECT COALESCE(coco[0], voc[0])", "TO_BOXES"),
        ("SELECT TO_BOXES(yolo, 'ltwh', 'pixels')", "first multiply"),
        ("SELECT TO_BOXES(yolo * 200, 'ltwh')", "give their unit"),
        ("SELECT TO_BOXES(voc / 200, 'ltwh')", "give their unit"),
        ("SELECT TO_BOXES(voc, 'xyxy')", "'ltrb'"),
    ] {
        let error = values(session, tql).unwrap_err().to_string();
        assert!(error.contains(words), "{tql}: {error}");
    }
    values(session, "UPDATE dataset SET coco = TO_BOXES(voc + 1, 'ltwh', 'pixels')").unwrap();
    is_true(session, "SELECT ALL(coco = [[101, 101, 10, 20]])");
}
