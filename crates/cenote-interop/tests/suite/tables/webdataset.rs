//! WebDataset.

use cenote_interop::{Format, OnError};
use serde_json::json;

use super::{assert_file_refused, gzip, import_file, npy::npy, table, types};
use crate::scratch::{
    Scratch, assert_comes_back, assert_same, assert_warns, imported, json, options, png, python,
    real, values,
};

/// An archive of these members. A name that ends with `/` is a folder's.
pub(super) fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(if name.ends_with('/') {
            tar::EntryType::Directory
        } else {
            tar::EntryType::Regular
        });
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        archive.append(&header, *bytes).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn the_key_ends_at_the_first_dot_of_the_base_name() {
    let (photo, mask, vector) = (png(2, 3), png(1, 1), npy("'|u1'", false, "2,", &[1, 2]));
    let archive = tar(&[
        ("a.b/", b""),
        ("./a.b/c.JPG", &photo),
        ("./a.b/._c.JPG", b"junk"),
        ("./a.b/c.seg.png", &mask),
        ("./a.b/c.cls", b"3\n"),
        ("README", b"hello"),
        ("../d.txt", b"a cat"),
        ("e.json", b"{\"a\": NaN}"),
        ("e.emb.npy", &vector),
        ("e.pyd", b"\x80\x04N."),
    ]);
    let (dataset, report) = import_file("a.tar", &archive, options());
    let expected = [
        "__key__: text",
        "jpg: image",
        "seg.png: image",
        "cls: tensor int64",
        "txt: text",
        "json: json",
        "emb.npy: tensor uint8 ?",
        "pyd: bytes",
    ];
    assert_eq!(types(&dataset), expected);
    assert_eq!(json(&dataset, "__key__"), json!(["a.b/c", "../d", "e"]));
    assert_eq!(json(&dataset, "cls"), json!([3, null, null]));
    assert_eq!(values(&dataset, "jpg")[0].as_media().unwrap().bytes(), &photo);
    assert_eq!(report.ignored, 2);
    assert_same(&dataset, &import_file("a.tgz", gzip(&archive), options()).0);
    assert_comes_back(&dataset, Format::WebDataset);
}

#[test]
fn a_pattern_names_shards_and_their_names_give_splits() {
    let scratch = Scratch::new();
    for number in 0..4 {
        let joined =
            [tar(&[(&format!("{number}a.txt"), b"")]), tar(&[(&format!("{number}b.txt"), b"")])];
        scratch.write(&format!("train-{number:03}.tar"), joined.concat());
    }
    let (dataset, _) = imported(&scratch.path("train-{001..002}.tar"), options());
    assert_eq!(table(&dataset)["__key__"], json!(["1a", "1b", "2a", "2b"]));
    assert_eq!(table(&dataset)["split"][3], "train");
}

#[test]
fn damage_is_named() {
    let whole = tar(&[("a.txt", b"one"), ("b.txt", &[b'x'; 600])]);
    let mut claim = tar::Header::new_gnu();
    claim.set_path("a.bin").unwrap();
    claim.set_size(1 << 40);
    claim.set_cksum();
    let (bytes, floats) = (npy("'|u1'", false, "", &[1]), npy("'<f2'", false, "", &[0, 0]));
    for (archive, words) in [
        (&whole[..1024], &["cut short"][..]),
        (&whole[..1700], &["b.txt", "cut short"]),
        (&gzip(&whole)[..60], &["cut short"]),
        (&[b'x'; 2000], &["not a tar file"]),
        (&[], &["empty"]),
        (claim.as_bytes(), &["a.bin", "CENOTE_MAX_DECODED_BYTES"]),
        (&tar(&[("a.txt", b"1"), ("a.TXT", b"2")]), &["key a", "two members"]),
        (&tar(&[("a.cls", b"cat")]), &["key a", "--type cls=label"]),
        (&tar(&[("a.png", b"text")]), &["key a", "image"]),
    ] {
        assert_file_refused("a.tar", archive, options(), words);
    }
    let arrays = tar(&[("a.npy", &bytes), ("b.npy", &floats)]);
    assert_file_refused("shard-0.tar", arrays, options(), &["key b", "float16"]);
    let mixed = tar(&[("a.png", b""), ("b.cls", b"cat"), ("c.txt", b""), ("b.txt", b"")]);
    let (dataset, report) =
        import_file("a.tar", mixed, options().on_error(OnError::Skip).column_type("cls", "label"));
    assert_eq!((json(&dataset, "cls"), report.rows_skipped), (json!(["cat", null, null]), 1));
    assert_warns(&report.warnings, "lie apart");
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA and CENOTE_TEST_PYTHON"]
fn real_shards_give_what_webdataset_reads() {
    let script = r#"
import glob, json, sys
import webdataset as wds
samples = wds.WebDataset(sorted(glob.glob(sys.argv[1] + "/*.tar")), shardshuffle=False)
print(json.dumps([[s["__key__"], int(s["cls"]), s["json"].decode(), sum(s["jpg"])] for s in samples]))
"#;
    let (dataset, _) = imported(&real("webdataset"), options());
    let cells = table(&dataset);
    let row = |(at, file): (usize, &cenote_format::Value)| {
        let sum: u64 = file.as_media().unwrap().bytes().iter().map(|&byte| u64::from(byte)).sum();
        json!([cells["__key__"][at], cells["cls"][at], cells["json"][at], sum])
    };
    let rows: serde_json::Value = values(&dataset, "jpg").iter().enumerate().map(row).collect();
    assert_eq!(rows, python(script, &[&real("webdataset")]));
    let scratch = assert_comes_back(&dataset, Format::WebDataset);
    assert_eq!(rows, python(script, &[&scratch.path("out")]));
}
