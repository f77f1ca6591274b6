//! The examples of `docs/tql.md` run.

use cenote_format::{BoxFormat, BoxUnit, Column, DType, Tensor};
use cenote_store::block_on;
use cenote_tql::{Session, split_statements};

use crate::fixture::{create, photo, values};

#[test]
fn every_example_runs() {
    let columns = vec![
        Column::image("image"),
        Column::text("path"),
        Column::text("split"),
        Column::label("label", ["hat", "shoes"]),
        Column::boxes("boxes", BoxFormat::Ltwh, BoxUnit::Pixels),
        Column::labels("labels", ["person", "hat"]),
        Column::embedding("embedding", 2),
        Column::boxes("training/boxes", BoxFormat::Ltwh, BoxUnit::Pixels),
        Column::scalar("clip", DType::U64),
    ];
    let row = |at: u64| {
        let boxes = Tensor::from_vec([1, 4], vec![1f32, 2.0, 3.0, 4.0]).unwrap();
        let scalars = [format!("{at}.jpg").into(), "train".into(), (at % 2).into()];
        [photo(at, 80, 70)]
            .into_iter()
            .chain(scalars)
            .chain([boxes.clone().into(), vec![0].into(), vec![1.0, at as f32].into()])
            .chain([boxes.into(), (at / 2).into()])
            .collect()
    };
    let dataset = create(columns, (0..4).map(row));
    block_on(dataset.create_tag("v1")).unwrap();
    let session = &mut Session::new(&dataset);
    let folder = tempfile::tempdir().unwrap();
    let fixes = folder.path().join("fixes.csv");
    std::fs::write(&fixes, "path,label\n0.jpg,shoes\n").unwrap();
    let blocks = include_str!("../../../../docs/tql.md").split("```sql").skip(1);
    let statements: Vec<&str> =
        blocks.flat_map(|block| split_statements(block.split("```").next().unwrap())).collect();
    assert!(statements.len() > 10);
    for tql in statements {
        let tql = tql.replace("fixes.csv", fixes.to_str().unwrap());
        values(session, &tql).unwrap_or_else(|error| panic!("{tql}: {error}"));
    }
}
