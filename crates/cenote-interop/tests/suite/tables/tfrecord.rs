//! TFRecord.

use cenote_interop::OnError;
use serde_json::json;

use super::{assert_file_refused, gzip, import_file, table, types};
use crate::scratch::{assert_same, assert_warns, imported, json, options, png, real, values};

/// A field of a protocol buffer that holds bytes or a message.
fn field(tag: u8, bytes: &[u8]) -> Vec<u8> {
    let mut out = vec![tag << 3 | 2];
    prost::encoding::encode_varint(bytes.len() as u64, &mut out);
    [&out[..], bytes].concat()
}

fn strings(items: &[&[u8]]) -> Vec<u8> {
    field(1, &items.iter().flat_map(|item| field(1, item)).collect::<Vec<_>>())
}

fn floats(items: &[f32]) -> Vec<u8> {
    field(2, &field(1, &items.iter().flat_map(|item| item.to_le_bytes()).collect::<Vec<_>>()))
}

fn small_integers(items: &[u8]) -> Vec<u8> {
    field(3, &field(1, items))
}

fn frame(data: &[u8]) -> Vec<u8> {
    let sum = |bytes: &[u8]| {
        crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xA282_EAD8).to_le_bytes()
    };
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &sum(&length), data, &sum(data)].concat()
}

fn record(features: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let entry = |(name, list): &(&str, Vec<u8>)| {
        field(1, &[field(1, name.as_bytes()), field(2, list)].concat())
    };
    frame(&field(1, &features.iter().flat_map(entry).collect::<Vec<_>>()))
}

pub(super) fn sample() -> Vec<u8> {
    let first = [
        ("image/encoded", strings(&[&png(2, 2)])),
        ("label", small_integers(&[3])),
        ("boxes", floats(&[0.5])),
        ("names", strings(&[b"cat"])),
        ("raw", strings(&[b"ok"])),
    ];
    let second = [
        ("image/encoded", strings(&[b""])),
        ("boxes", floats(&[1.0, 2.0])),
        ("names", strings(&[])),
        ("raw", strings(&[b"\xff"])),
    ];
    [record(&first), record(&second)].concat()
}

#[test]
fn a_feature_is_one_value_only_if_it_is_so_in_every_record() {
    let file = sample();
    let (dataset, report) = import_file("a.tfrecord", &file, options());
    let expected = [
        "boxes: tensor float32 ?",
        "image/encoded: image",
        "label: tensor int64",
        "names: sequence of text",
        "raw: bytes",
    ];
    assert_eq!(types(&dataset), expected);
    assert_eq!(json(&dataset, "boxes"), json!([[0.5], [1, 2]]));
    assert_eq!(json(&dataset, "image/encoded"), json!(["png 2×2×3", null]));
    assert_eq!(json(&dataset, "label"), json!([3, null]));
    assert_warns(&report.warnings, "--type image/encoded=bytes");
    assert_same(&dataset, &import_file("a.tfrecords.gz", gzip(&file), options()).0);
    let given = options().column_type("image/encoded", "bytes").column_type("names", "label");
    let (shard, _) = import_file("x-train.tfrecord-00000-of-00002", &file, given);
    assert_eq!(types(&shard)[1], "image/encoded: bytes");
    assert_eq!(table(&shard)["names"], json!([["cat"], []]));
    assert_eq!(table(&shard)["split"], json!(["train", "train"]));
}

#[test]
fn checksums_are_checked() {
    let one = record(&[("n", small_integers(&[1]))]);
    let flipped = |at: usize| {
        let mut file = one.repeat(3);
        file[one.len() + at] ^= 1;
        file
    };
    let length = (1u64 << 50).to_le_bytes();
    let claim = [&length[..], &frame(&length)[20..]].concat();
    for (file, words) in [
        (flipped(14), &["record 2", "checksum"][..]),
        (flipped(0), &["record 2", "length fails"]),
        (one.repeat(2)[..one.len() + 15].to_vec(), &["record 2", "cut short"]),
        (claim, &["record 1", "CENOTE_MAX_DECODED_BYTES"]),
        (frame(b"plain text"), &["record 1", "not a tf.train.Example"]),
        (frame(&field(2, b"lists")), &["SequenceExample"]),
        ([one.clone(), record(&[("n", floats(&[1.0]))])].concat(), &["record 2", "type differs"]),
    ] {
        assert_file_refused("a.tfrecord", file, options(), words);
    }
    let (_, report) = import_file("a.tfrecord", flipped(14), options().on_error(OnError::Skip));
    assert_eq!((report.rows_added, report.rows_skipped), (2, 1));
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA"]
fn real_records_hold_the_photos_that_they_were_made_of() {
    let (dataset, _) = imported(&real("tfrecord"), options());
    let (folder, _) = imported(&real("clothing"), options());
    let (photos, classes) = (values(&folder, "image"), json(&folder, "label"));
    let (names, numbers) =
        (json(&dataset, "image/class/text"), json(&dataset, "image/class/label"));
    assert_eq!(dataset.snapshot().len(), 60);
    for (row, photo) in values(&dataset, "image/encoded").iter().enumerate() {
        let at = photos.iter().position(|own| own == photo).unwrap();
        assert_eq!(names[row], classes[at]);
        assert_eq!(numbers[row], values(&folder, "label")[at].as_i64().unwrap());
    }
}
