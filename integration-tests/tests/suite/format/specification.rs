//! `docs/format.md` is enough to read a dataset.

use std::{env, fs, path::Path, process::Command};

use bytes::Bytes;
use cenote::{
    Codec, Column, DType, Dataset, Kind, RowId, Schema, Value, link_to, link_to_range, media,
};
use serde_json::json;

use super::noise;

/// A value as `reader.py` prints it.
fn digest(value: &Value) -> serde_json::Value {
    let bytes: &[u8] = match value {
        Value::Sequence(items) => return items.iter().map(digest).collect(),
        Value::Tensor(tensor) => tensor.data(),
        Value::Text(text) => text.as_bytes(),
        Value::Bytes(bytes) => bytes,
        Value::Media(media) => media.bytes(),
        _ => return json!(null),
    };
    let form = value.form().unwrap();
    json!([form.dtype, form.shape[..], form.codec, crc32fast::hash(bytes)])
}

async fn assert_python_agrees(folder: &Path, reference: &str) {
    let python = env::var_os("CENOTE_TEST_PYTHON").expect("CENOTE_TEST_PYTHON is not set");
    let mut reader = Command::new(python);
    let output = reader.args(["-c", include_str!("reader.py")]).arg(folder).arg(reference).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let table: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();

    let snapshot = Dataset::open_at(folder, reference).await.unwrap().snapshot();
    snapshot.allow_links(folder.parent().unwrap().to_str().unwrap()).unwrap();
    let ids: Vec<RowId> = snapshot.row_ids().await.unwrap().iter().collect();
    assert_eq!(table.as_object().unwrap().len(), snapshot.schema().columns().len());
    for name in snapshot.schema().columns().iter().map(Column::name) {
        let values = snapshot.take(name, &ids).await.unwrap();
        let cells = ids.iter().zip(&values).map(|(id, value)| (id.to_string(), digest(value)));
        assert_eq!(table[name], serde_json::Value::Object(cells.collect()), "{name}");
        assert!(values.iter().any(|value| !value.is_null()), "{name}");
    }
}

fn row(seed: u64) -> Vec<(&'static str, Value)> {
    let at = seed as usize;
    let image = media::encode(&noise(seed, &[8 + at % 5, 9, 3]), Codec::Png).unwrap();
    let words = [Value::Sequence(vec!["a".repeat(at % 3).into(), Value::Null]), Value::Null];
    vec![
        ("number", (seed as i64 * 3).into()),
        ("twin", (seed as i64 * 3).into()),
        ("label", ["cat", "dog"][at % 2].into()),
        ("caption", (!at.is_multiple_of(4)).then(|| "word ".repeat(at % 90)).into()),
        ("ragged", noise(seed, &[at % 7, 900]).into()),
        ("image", image.into()),
        ("words", Value::Sequence(words[..at % 3].to_vec())),
    ]
}

#[tokio::test]
#[ignore = "needs CENOTE_TEST_PYTHON and CENOTE_TEST_DATA"]
async fn a_reader_written_from_the_specification_reads_every_column() -> cenote::Result<()> {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("dataset");
    let schema = Schema::new([
        Column::scalar("number", DType::I64),
        Column::scalar("twin", DType::I64),
        Column::label("label", ["dog", "cat"]),
        Column::text("caption"),
        Column::tensor("ragged", DType::U8),
        Column::image("image"),
        Column::text("words").into_sequence().into_sequence(),
    ]);
    let main = Dataset::create(&folder, schema?).await?;
    // Enough small commits for a tree with inner nodes.
    for commit in 0..25 {
        let mut tx = main.transaction("Rows").await?;
        for seed in 0..if commit == 0 { 200 } else { 1 } {
            tx.append(row(commit * 201 + seed)).await?;
        }
        tx.commit().await?;
    }
    main.create_tag("appended").await?;

    let branch = main.create_branch("edits").await?;
    let mut tx = branch.transaction("Edits").await?;
    tx.add_classes("label", ["fox"])?;
    for id in [150, 7, 8, 210] {
        tx.update(RowId(id), row(1000 + id)).await?;
    }
    tx.update(RowId(9), [("label", "fox".into()), ("ragged", Value::Null)]).await?;
    tx.delete([0, 30, 31, 100, 223].map(RowId)).await?;
    tx.commit().await?;

    let mut tx = main.transaction("Large and linked samples").await?;
    let data = env::var_os("CENOTE_TEST_DATA").expect("CENOTE_TEST_DATA is not set");
    let video = Bytes::from(fs::read(Path::new(&data).join("video/bird.mkv"))?);
    let outside = root.path().join("bird.mkv").to_str().unwrap().to_owned();
    fs::write(&outside, &video)?;
    tx.add_column(Column::new("video", Kind::Video))?;
    tx.rename_column("caption", "text/caption")?;
    tx.rename_class("label", "cat", "lion")?;
    tx.update(RowId(1), [("video", video.into())]).await?;
    let part = link_to_range(&outside, 5..60_005).await?.into_array(DType::U8, [100, 600])?;
    tx.append([("video", link_to(&outside).await?.into()), ("ragged", part.into())]).await?;
    tx.write_zeros(RowId(2), "image", DType::U8, &[2500, 2400, 3]).await?;
    tx.write_region(RowId(2), "image", &[1900, 100], &noise(1, &[600, 2300, 3])).await?;
    tx.commit().await?;
    let mut tx = main.transaction("One region").await?;
    tx.write_region(RowId(2), "image", &[1700, 300], &noise(2, &[300, 300, 3])).await?;
    tx.commit().await?;
    main.merge("edits").await?.commit(None).await?;

    assert!(main.snapshot().tree().body.as_ref().unwrap().height > 0);
    for reference in ["appended", "edits", "main"] {
        assert_python_agrees(&folder, reference).await;
    }
    main.compact(None).await?;
    assert_python_agrees(&folder, "main").await;
    Ok(())
}
