//! Arrow and Feather files, and Hugging Face's `save_to_disk`.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, DictionaryArray, Int64Array, RecordBatch},
    datatypes::Int8Type,
    ipc::{
        CompressionType,
        writer::{FileWriter, IpcWriteOptions, StreamWriter},
    },
};
use cenote_interop::Format;
use serde_json::json;

use super::{assert_file_refused, import_file, table, types};
use crate::scratch::*;

fn batch() -> RecordBatch {
    let names: DictionaryArray<Int8Type> = ["cat", "dog"].into_iter().collect();
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![Some(4), None]));
    RecordBatch::try_from_iter([("n", numbers), ("name", Arc::new(names))]).unwrap()
}

pub(super) fn stream() -> Vec<u8> {
    let mut writer = StreamWriter::try_new(Vec::new(), &batch().schema()).unwrap();
    writer.write(&batch()).unwrap();
    writer.into_inner().unwrap()
}

pub(super) fn file() -> Vec<u8> {
    let packed = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD));
    let mut writer =
        FileWriter::try_new_with_options(Vec::new(), &batch().schema(), packed.unwrap()).unwrap();
    writer.write(&batch()).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn a_stream_and_a_file_give_the_same_and_damage_is_named() {
    for bytes in [stream(), file()] {
        let (dataset, report) = import_file("a.arrow", &bytes, options());
        assert_eq!(report.format, Format::Arrow);
        assert_eq!(table(&dataset), json!({"n": [4, null], "name": ["cat", "dog"]}));
        assert_file_refused("a.arrow", &bytes[..bytes.len() - 20], options(), &["cut short"]);
    }
    assert_file_refused("a.arrow", "", options(), &["empty"]);
    assert_file_refused("a.arrow", "no table at all", options(), &["no Arrow file"]);
    assert_file_refused("a.feather", "FEA1", options(), &["version 1"]);
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn feather_gives_what_pyarrow_and_polars_wrote() {
    let script = r#"
import json, sys, polars, pyarrow as pa, pyarrow.feather as feather
columns = {"n": [1, 2, None], "text": ["a", "é", None], "rings": [[[1]], [[1], [2, 3]], []]}
for packing in ["lz4", "zstd", "uncompressed"]:
    feather.write_feather(pa.table(columns), f"{sys.argv[1]}/{packing}.feather", packing, chunksize=2)
polars.DataFrame(columns).write_ipc(f"{sys.argv[1]}/polars.ipc", compression="lz4")
print(json.dumps(columns))
"#;
    let scratch = Scratch::new();
    let expected = python(script, &[&scratch.path("")]);
    assert_eq!(scratch.list("").len(), 4);
    for name in scratch.list("") {
        assert_eq!(table(&imported(&scratch.path(&name), options()).0), expected, "{name}");
    }
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn a_saved_dataset_keeps_its_splits_and_features() {
    let script = r#"
import os, shutil, sys, datasets as hf, PIL.Image
os.chdir(sys.argv[1])
features = hf.Features({"image": hf.Image(), "label": hf.ClassLabel(names=["cat", "dog"]),
    "grid": hf.Array2D((1, 2), "int32"), "tags": hf.List(hf.ClassLabel(names=["O", "B"]))})
rows = hf.Dataset.from_dict({"image": [PIL.Image.new("RGB", (3, 2))] * 2, "label": [1, -1],
    "grid": [[[1, 2]], [[3, 4]]], "tags": [[0], [1, -1, 0]]}, features=features)
hf.DatasetDict(train=rows, unsupervised=rows.select([0])).save_to_disk("all", num_shards={"train": 2, "unsupervised": 1})
hf.load_from_disk("all")["train"].map(lambda row: {"more": 1})
assert any(name.startswith("cache-") for name in os.listdir("all/train"))
rows.to_parquet("rows.parquet")
shutil.make_archive("all", "zip", "all")
print(0)
"#;
    let scratch = Scratch::new();
    python(script, &[&scratch.path("")]);
    let (dataset, _) = imported(&scratch.path("all"), options());
    let expected = json!({
        "image": ["png 2×3×3", "png 2×3×3", "png 2×3×3"], "path": [null, null, null],
        "label": ["dog", null, "dog"], "grid": [[[1, 2]], [[3, 4]], [[1, 2]]],
        "tags": [["O"], ["B", null, "O"], ["O"]], "split": ["train", "train", "unsupervised"],
    });
    assert_eq!(table(&dataset), expected);
    assert_same(&dataset, &imported(&scratch.path("all.zip"), options()).0);
    for source in ["all/train", "rows.parquet"] {
        let (one, _) = imported(&scratch.path(source), options());
        assert_eq!(json(&one, "tags"), json!([["O"], ["B", null, "O"]]));
        assert_eq!(types(&one).last().unwrap(), "tags: sequence of label");
    }
    std::fs::remove_file(scratch.path("all/train/data-00001-of-00002.arrow")).unwrap();
    assert_refused(
        &unborn(),
        &scratch.path("all"),
        options(),
        &["data-00001-of-00002.arrow is missing"],
    );
    assert_eq!(imported(&scratch.path("all"), options().include("unsupervised")).1.rows_added, 1);
}
