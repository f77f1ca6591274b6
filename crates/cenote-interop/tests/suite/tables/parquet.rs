//! Parquet, as pyarrow writes it.

use cenote_interop::Format;
use serde_json::json;

use super::{assert_file_refused, table, types};
use crate::scratch::{
    Scratch, assert_comes_back, assert_refused, assert_warns, classes, imported, json, options,
    python, real, unborn, values,
};

const PRELUDE: &str = r#"
import datetime as dt, decimal, json, os, sys, uuid
import numpy as np, pyarrow as pa, pyarrow.parquet as pq
os.chdir(sys.argv[1])
"#;

fn run(scratch: &Scratch, script: &str) {
    python(&format!("{PRELUDE}{script}\nprint(0)"), &[&scratch.path("")]);
}

#[test]
fn a_file_that_is_no_parquet_is_named() {
    assert_file_refused("a.parquet", "", options(), &["empty"]);
    assert_file_refused("a.parquet", "PAR1 and so on", options(), &["cut short"]);
    assert_file_refused("a.parquet", b"PAR1xx\x02\0\0\0PAR1", options(), &["damaged"]);
    assert_file_refused(
        "a.parquet",
        b"PAR1\xff\xff\xff\xffPAR1",
        options(),
        &["CENOTE_MAX_DECODED_BYTES"],
    );
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn ordinary_arrow_types_keep_their_values() {
    let scratch = Scratch::new();
    let script = r#"
D, grid = decimal.Decimal, np.arange(12, dtype="i2").reshape(2, 2, 3)
def one(value, kind): return pa.array([value, None], kind)
def tensors(**settings):
    flat = pa.FixedSizeListArray.from_arrays(pa.array(grid.ravel()), 6)
    return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int16(), [2, 3], **settings), flat)
assert tensors(permutation=[1, 0]).to_numpy_ndarray()[0].tolist() == [[0, 3], [1, 4], [2, 5]]
table = pa.table({
    "u8": one(255, pa.uint8()), "half": pa.array(np.array([1.5, 2], "f2")), "flag": one(True, pa.bool_()),
    "large": one("é", pa.large_string()), "view": one("v", pa.string_view()),
    "category": one("a", pa.string()).dictionary_encode(), "blob": one(b"ab", pa.binary(2)),
    "seconds": one(2, pa.timestamp("s", "Asia/Tokyo")), "nanos": one(1500, pa.timestamp("ns")),
    "date": one(1, pa.date32()), "clock": one(dt.time(1, 2, 3), pa.time64("us")), "span": one(5, pa.duration("ms")),
    "price": one(D("12.34"), pa.decimal128(6, 2)), "exact": one(D("0.1234567890123456789"), pa.decimal128(30, 19)),
    "uuid": one(uuid.UUID(int=255).bytes, pa.uuid()), "doc": one("[1]", pa.json_()), "nothing": pa.nulls(2),
    "vector": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
    "boxes": pa.array([[[1, 2], [3, 4]], []], pa.large_list(pa.list_(pa.int32(), 2))),
    "grid": pa.array([[[1], [2]], [[3, 4]]]), "rings": pa.array([[[1]], [[1], [2, 3]]]), "holes": pa.array([[1.5], [None]]),
    "words": pa.array([["a", None], None]), "tensor": tensors(), "turned": tensors(permutation=[1, 0]),
    "point": pa.array([{"x": 1, "inner": {"y": "a"}}, None]),
    "objects": pa.array([[{"name": "a", "box": [1, 2]}, {"name": "b", "box": [3, 4]}], []]),
    "map": one([("k", 1)], pa.map_(pa.string(), pa.int8())),
})
pq.write_table(table, "a.parquet", row_group_size=1)
pq.write_table(table, "gzip.parquet", compression="gzip", data_page_version="2.0")
pq.write_table(pa.table({"t": [dt.datetime(9999, 12, 31)]}), "spark.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
pq.write_table(table, "brotli.parquet", compression="brotli")
"#;
    run(&scratch, script);
    let expected = [
        ("u8: tensor uint8", json!([255, null])),
        ("half: tensor float16", json!([1.5, 2])),
        ("flag: tensor bool", json!([1, null])),
        ("large: text", json!(["é", null])),
        ("view: text", json!(["v", null])),
        ("category: text", json!(["a", null])),
        ("blob: bytes", json!([null, null])),
        ("seconds: timestamp int64", json!([2_000_000, null])),
        ("nanos: timestamp int64", json!([1, null])),
        ("date: timestamp int64", json!([86_400_000_000i64, null])),
        ("clock: text", json!(["01:02:03", null])),
        ("span: tensor int64", json!([5, null])),
        ("price: tensor float64", json!([12.34, null])),
        ("exact: text", json!(["0.1234567890123456789", null])),
        ("uuid: text", json!(["00000000-0000-0000-0000-0000000000ff", null])),
        ("doc: json", json!(["[1]", null])),
        ("vector: tensor float32 2", json!([[1, 2], [3, 4]])),
        ("boxes: tensor int32 ?×2", json!([[[1, 2], [3, 4]], []])),
        ("grid: tensor int64 ?×?", json!([[[1], [2]], [[3, 4]]])),
        ("rings: sequence of tensor int64 ?", json!([[[1]], [[1], [2, 3]]])),
        ("holes: sequence of tensor float64", json!([[1.5], [null]])),
        ("words: sequence of text", json!([["a", null], null])),
        ("tensor: tensor int16 2×3", json!([[[0, 1, 2], [3, 4, 5]], [[6, 7, 8], [9, 10, 11]]])),
        ("turned: tensor int16 3×2", json!([[[0, 3], [1, 4], [2, 5]], [[6, 9], [7, 10], [8, 11]]])),
        ("point/x: tensor int64", json!([1, null])),
        ("point/inner/y: text", json!(["a", null])),
        ("objects/name: sequence of text", json!([["a", "b"], []])),
        ("objects/box: tensor int64 ?×?", json!([[[1, 2], [3, 4]], []])),
        ("map/key: sequence of text", json!([["k"], null])),
        ("map/value: tensor int8 ?", json!([[1], null])),
    ];
    for name in ["a.parquet", "gzip.parquet", "brotli.parquet"] {
        let (dataset, report) = imported(&scratch.path(name), options());
        let cells = table(&dataset);
        let found: Vec<_> =
            types(&dataset).into_iter().zip(cells.as_object().unwrap().values()).collect();
        for (own, (name, cells)) in found.iter().zip(&expected) {
            assert_eq!((&*own.0, own.1), (*name, cells));
        }
        assert_eq!(found.len(), expected.len());
        assert_eq!(values(&dataset, "blob")[0], bytes::Bytes::from_static(b"ab").into());
        for words in ["microsecond", "as UTC", "\"nothing\" was left out", "\"exact\" is text"] {
            assert_warns(&report.warnings, words);
        }
        assert_comes_back(&dataset, Format::Parquet);
    }
    let (spark, _) = imported(&scratch.path("spark.parquet"), options());
    assert_eq!(json(&spark, "t"), json!([253_402_214_400_000_000i64]));
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn hugging_faces_features_give_kinds_and_shards_give_splits() {
    let scratch = Scratch::new();
    scratch.images(&["data/a.png"]);
    let script = r#"
import io, wave
sound = io.BytesIO()
with wave.open(sound, "wb") as out:
    out.setparams((1, 2, 8000, 0, "NONE", "")); out.writeframes(bytes(8))
photo, file = open("data/a.png", "rb").read(), pa.struct([("bytes", pa.binary()), ("path", pa.string())])
label = {"_type": "ClassLabel", "names": ["crane", "cat", "crane"]}
features = {"image": {"_type": "Image"}, "audio": {"_type": "Audio"}, "label": label,
            "objects": {"_type": "Sequence", "feature": {"category": label}}}
for name, image, number in [("train", {"bytes": photo, "path": "x.png"}, 2), ("test", {"path": "a.png"}, -1)]:
    table = pa.table({"image": pa.array([image], file), "audio": pa.array([{"bytes": sound.getvalue()}], file),
                      "label": [number], "objects": [{"category": [1, 0]}], "thumb": [photo]})
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, f"data/{name}-00000-of-00001.parquet")
"#;
    run(&scratch, script);
    let (dataset, report) = imported(&scratch.path("data"), options().format(Format::Parquet));
    let expected = json!({
        "image": ["png 20×40×3", "png 20×40×3"], "path": ["a.png", "x.png"],
        "audio": ["wav 4×1", "wav 4×1"], "audio_path": [null, null], "label": [null, "crane_2"],
        "objects/category": [["cat", "crane"], ["cat", "crane"]], "thumb": ["png 20×40×3", "png 20×40×3"],
        "split": ["test", "train"],
    });
    assert_eq!(table(&dataset), expected);
    assert_warns(&report.warnings, "share a name");
    assert_warns(&report.warnings, "--type thumb=bytes");
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn partitions_are_columns() {
    let scratch = Scratch::new();
    run(
        &scratch,
        r#"pq.write_to_dataset(pa.table({"n": [1, 2], "k": ["a/b", None]}), "t", ["k"])"#,
    );
    let (dataset, _) = imported(&scratch.path("t"), options());
    assert_eq!(table(&dataset), json!({"n": [2, 1], "k": [null, "a/b"]}));
    scratch.write("t/_delta_log/0.json", "{}");
    assert_refused(&unborn(), &scratch.path("t"), options(), &["Delta"]);
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA and CENOTE_TEST_PYTHON"]
fn a_real_file_gives_what_pyarrow_reads() {
    let script = r#"
import json, sys, pyarrow.parquet as pq
print(json.dumps([[sum(row["image"]["bytes"]), row["label"]] for row in pq.read_table(sys.argv[1]).to_pylist()]))
"#;
    let (dataset, _) = imported(&real("parquet"), options());
    let row = |(file, label): (&cenote_format::Value, cenote_format::Value)| {
        let sum: u64 = file.as_media().unwrap().bytes().iter().map(|&byte| u64::from(byte)).sum();
        json!([sum, label.as_i64()])
    };
    let rows: serde_json::Value =
        values(&dataset, "image").iter().zip(values(&dataset, "label")).map(row).collect();
    assert_eq!(rows, python(script, &[&real("parquet")]));
    assert_eq!(
        (&*classes(&dataset, "label")[9], &json(&dataset, "split")[0]),
        ("t-shirt", &json!("train"))
    );
    let scratch = assert_comes_back(&dataset, Format::Parquet);
    assert_eq!(rows, python(script, &[&scratch.path("out")]));
}
