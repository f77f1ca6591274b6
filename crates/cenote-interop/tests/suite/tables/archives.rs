//! ZIP and tar archives as sources.

use std::io::{Cursor, Write};

use cenote_interop::{Format, OnError};
use cenote_store::{Store, block_on};
use serde_json::json;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use super::{assert_file_refused, gzip, import_file, npy::npy, table, webdataset::tar};
use crate::scratch::*;

type Members<'a> = [(&'a str, &'a [u8])];

fn zip_with(method: CompressionMethod, members: &Members) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub(super) fn zip(members: &Members) -> Vec<u8> {
    zip_with(CompressionMethod::DEFLATE, members)
}

/// Checks that each sort of archive, on a disk and in a bucket, gives what its folder does.
#[track_caller]
fn assert_as_folder(members: &Members, format: Format) {
    let scratch = Scratch::new();
    for (name, bytes) in members {
        match name.strip_suffix('/') {
            Some(folder) => std::fs::create_dir_all(scratch.path(folder)).unwrap(),
            None => _ = scratch.write(name, bytes),
        }
    }
    let (expected, of_folder) = imported(&scratch.path(""), options());
    assert_eq!(of_folder.format, format);
    let bucket = format!("memory://archives{}", scratch.path(""));
    for (name, bytes) in [
        ("in.zip", zip(members)),
        ("stored.ZIP", zip_with(CompressionMethod::STORE, members)),
        ("in.tar", tar(members)),
        ("in.tgz", gzip(tar(members))),
        ("in.tar.zst", zstd::encode_all(&tar(members)[..], 1).unwrap()),
    ] {
        block_on(Store::open(&bucket).unwrap().put(name, vec![bytes.clone().into()])).unwrap();
        for (dataset, report) in
            [import_file(name, bytes, options()), imported(&format!("{bucket}/{name}"), options())]
        {
            assert_eq!((report.format, report.ignored), (format, of_folder.ignored), "{name}");
            assert_same(&expected, &dataset);
        }
    }
}

#[test]
fn an_archive_gives_what_its_folder_does() {
    let [a, b, c] = [png(2, 3), png(4, 3), png(5, 5)];
    assert_as_folder(
        &[
            ("val/bee/é c.png", &c),
            ("train/ant/a.png", &a),
            ("train/wasp/", b""),
            ("train/bee/b.PNG", &b),
            ("__MACOSX/train/._a.png", b"junk"),
            ("__MACOSX/train/._b.png", b"junk"),
        ],
        Format::Folder,
    );
    assert_as_folder(&[("cat.1.png", &a), ("cat.2.png", &b), ("dog.3.png", &c)], Format::Folder);
    assert_as_folder(
        &[("x/img.1.png", &a), ("x/img.2.png", &b), ("y/img.1.png", &c)],
        Format::Folder,
    );
    let label = b"0 0.5 0.5 0.2 0.2\n";
    assert_as_folder(
        &[("a.png", &a), ("a.txt", label), ("b.png", &b), ("b.txt", label)],
        Format::Yolo,
    );
    let coco = json!({
        "images": [{"id": 1, "file_name": "a.png", "height": 2, "width": 3}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 3, "bbox": [0, 0, 1, 1]}],
        "categories": [{"id": 3, "name": "cat"}],
    });
    let coco = coco.to_string();
    assert_as_folder(
        &[("images/a.png", &a), ("annotations/all.json", coco.as_bytes())],
        Format::Coco,
    );
    let long = "n\n".to_owned() + &"1234567\n".repeat(40_000);
    assert_as_folder(&[("train.csv", long.as_bytes()), ("test.csv", b"n\n5\n")], Format::Csv);
    let array = npy("'|u1'", false, "2,", &[1, 2]);
    assert_as_folder(&[("d/x.npy", &array), ("d/y.npy", &array)], Format::Npy);
    let shard = tar(&[("a.png", &a), ("a.cls", b"1")]);
    assert_as_folder(&[("s-000.tar", &shard), ("s-001.tar", &shard)], Format::WebDataset);
}

#[test]
fn an_exported_folder_comes_back_from_an_archive_that_wraps_it() {
    let (scratch, out) = (Scratch::new(), Scratch::new());
    let (dataset, _) = imported(&scratch.images(&["cat/1.png", "dog/2.png"]).path(""), options());
    for format in [Format::Csv, Format::Parquet] {
        let folder = format.name();
        exported(&dataset, &out.path(folder), format);
        let read = |path: String| {
            let path = format!("{folder}/{path}");
            let bytes = std::fs::read(out.path(&path)).unwrap();
            (path, bytes)
        };
        let files: Vec<_> = out.list(folder).into_iter().map(read).collect();
        let members: Vec<_> = files.iter().map(|(path, bytes)| (&**path, &**bytes)).collect();
        assert_same(&dataset, &import_file("any.zip", zip(&members), options()).0);
    }
}

#[test]
fn several_archives_are_folders_of_their_names() {
    let (scratch, photo) = (Scratch::new(), png(2, 2));
    let splits = [
        ("train.zip", zip(&[("train/ant/a.png", &photo)])),
        ("val.tar", tar(&[("bee/b.png", &photo)])),
    ];
    splits.iter().for_each(|(name, bytes)| _ = scratch.write(&format!("in/{name}"), bytes));
    let paths = |source: &str, options| json(&imported(&scratch.path(source), options).0, "path");
    assert_eq!(paths("in", options()), json!(["train/ant/a.png", "val/bee/b.png"]));
    assert_eq!(paths("in", options().include("val.tar")), json!(["bee/b.png"]));
    assert_eq!(paths("in", options().include("*/a.png")), json!(["train/ant/a.png"]));
    scratch.write("all.zip", zip(&splits.each_ref().map(|(name, bytes)| (*name, &bytes[..]))));
    assert_eq!(paths("all.zip", options()), paths("in", options()));
    scratch.write("pets.zip", zip(&[("pets/cat/1.png", &photo)]));
    assert_eq!(paths("pets.zip", options()), json!(["cat/1.png"]));

    scratch.write("in/train_2.zip", &splits[0].1);
    assert_refused(&unborn(), &scratch.path("in"), options(), &["train/ant/a.png", "--include"]);
    scratch.write("names.zip", zip(&[("names.csv", b"file,n\ncat/1.png,7\n")]));
    let apart = options().annotations(scratch.path("names.zip"));
    assert_eq!(json(&imported(&scratch.path("pets.zip"), apart).0, "n"), json!([7]));
    assert_refused(&unborn(), &scratch.path("pets.zip"), options().link(true), &["--link"]);
}

#[test]
fn a_shard_stays_one_and_a_tar_that_could_be_either_is_refused() {
    let photo = &png(2, 2)[..];
    let format =
        |name, members: &Members, options| import_file(name, tar(members), options).1.format;
    let flat = [("1.png", photo), ("2.png", photo)];
    let classes = [("x/1.png", photo), ("x/1.txt", b"a"), ("y/1.png", photo), ("y/1.txt", b"b")];
    for members in [
        &[("1.png", photo), ("1.txt", b"a cat"), ("2.png", photo), ("2.txt", b"a dog")][..],
        &[("x/1.png", photo), ("x/1.cls", b"0"), ("y/1.png", photo), ("y/1.cls", b"1")],
        &[("1.v1.png", photo), ("1.v2.png", photo), ("2.v1.png", photo), ("2.v2.png", photo)],
    ] {
        assert_eq!(format("a.tar", members, options()), Format::WebDataset);
    }
    let drawn = [("1.png", photo), ("1.json", br#"{"shapes": [], "imagePath": "1.png"}"#)];
    let scratch = Scratch::new();
    let (dataset, _) = imported(&scratch.write("a.tar", tar(&drawn)).path("a.tar"), options());
    assert_eq!(json(&dataset, "path"), json!(["1.png"]));
    for members in [&flat[..], &classes] {
        assert_eq!(format("train-000.tar", members, options()), Format::WebDataset);
        assert_file_refused(
            "a.tar",
            tar(members),
            options(),
            &["--format webdataset or --format folder"],
        );
        for given in [Format::WebDataset, Format::Folder] {
            assert_eq!(import_file("a.tar", tar(members), options().format(given)).1.rows_added, 2);
        }
    }
}

#[test]
fn links_are_followed_within_the_archive() {
    let mut archive = tar::Builder::new(Vec::new());
    let photo = png(2, 2);
    let mut header = tar::Header::new_gnu();
    header.set_size(photo.len() as u64);
    archive.append_data(&mut header, "ant/a.png", &photo[..]).unwrap();
    for (kind, path, target) in [
        (tar::EntryType::Link, "bee/b.png", "ant/a.png"),
        (tar::EntryType::Symlink, "bee/c.png", "../ant/a.png"),
        (tar::EntryType::Symlink, "bee/up", ".."),
        (tar::EntryType::Symlink, "alias", "bee"),
        (tar::EntryType::Symlink, "ant/out.png", "../../secret.png"),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(0);
        archive.append_link(&mut header, path, target).unwrap();
    }
    let scratch = Scratch::new();
    scratch.images(&["secret.png"]).write("a.tar", archive.into_inner().unwrap());
    assert_refused(&unborn(), &scratch.path("a.tar"), options(), &["ant/out.png", "lacks"]);
    let (dataset, report) = imported(&scratch.path("a.tar"), options().on_error(OnError::Skip));
    let paths = json!(["alias/b.png", "alias/c.png", "ant/a.png", "bee/b.png", "bee/c.png"]);
    assert_eq!(table(&dataset)["path"], paths);
    assert!(
        values(&dataset, "image").iter().all(|cell| cell.as_media().unwrap().bytes() == &photo)
    );
    assert_warns(&report.warnings, "bee/up");
}

#[test]
fn a_path_that_leaves_the_archive_is_refused() {
    let photo = png(2, 2);
    for path in ["../b.png", "ant/../../b.png", "/b.png", "..\\b.png", "C:\\b.png"] {
        let members = [("ant/a.png", &photo[..]), (path, &photo)];
        for (name, bytes) in [("a.zip", zip(&members)), ("a.tar", tar(&members))] {
            assert_file_refused(
                name,
                bytes,
                options().on_error(OnError::Skip),
                &["b.png", "outside"],
            );
        }
    }
    let scratch = Scratch::new();
    scratch.images(&["b.png"]).write("a.zip", zip(&[("a.csv", b"file\n../b.png\n")]));
    assert_refused(
        &unborn(),
        &scratch.path("a.zip"),
        options(),
        &["outside the archive", "--allow"],
    );
    assert_eq!(imported(&scratch.path("a.zip"), options().allow(scratch.path(""))).1.rows_added, 1);
}

#[test]
fn an_archive_that_unpacks_past_the_limit_is_refused_by_its_headers() {
    let text = "n\n".to_owned() + &"1\n".repeat(5000);
    let members = [("a.csv", text.as_bytes())];
    let shard = [("a.txt", text.as_bytes())];
    for (name, bytes) in
        [("a.zip", zip(&members)), ("a.tgz", gzip(tar(&members))), ("s.tgz", gzip(tar(&shard)))]
    {
        assert_file_refused(
            name,
            &bytes,
            options().max_unpacked(5000),
            &["limit", "--max-unpacked"],
        );
        assert!(import_file(name, &bytes, options().max_unpacked(20_000)).1.rows_added > 0);
    }
    // Neither has the bytes that it claims, so only a refusal that comes first names the limit.
    let mut claim = tar::Header::new_gnu();
    claim.set_path("ant/a.png").unwrap();
    claim.set_size(300 << 20);
    claim.set_cksum();
    assert_file_refused("a.tgz", gzip(claim.as_bytes()), options(), &["256", "--max-unpacked"]);
    let with_size = |size: u32| {
        let mut bytes = zip(&members);
        let directory = bytes.windows(4).rposition(|mark| mark == b"PK\x01\x02").unwrap();
        bytes[directory + 24..][..4].copy_from_slice(&size.to_le_bytes());
        bytes
    };
    assert_file_refused("a.zip", with_size(300 << 20), options(), &["256", "--max-unpacked"]);
    assert_file_refused("a.zip", with_size(10), options(), &["a.csv", "checksum"]);
}

#[test]
fn damage_and_other_containers_are_named() {
    let photo = png(30, 30);
    let members = [("ant/a.png", &photo[..]), ("bee/b.png", &photo)];
    let mut flipped = zip_with(CompressionMethod::STORE, &members);
    flipped[100] ^= 1;
    assert_file_refused("a.zip", &flipped, options(), &["ant/a.png", "checksum"]);
    assert_eq!(import_file("a.zip", flipped, options().on_error(OnError::Skip)).1.rows_added, 1);
    assert_file_refused("a.zip", &zip(&members)[..100], options(), &["cut-short"]);
    assert_file_refused("a.tar", &tar(&members)[..600], options(), &["cut short"]);
    assert_file_refused("a.7z", "7z", options(), &["unpack it first"]);
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA and CENOTE_TEST_PYTHON"]
fn real_folders_come_from_pythons_archives() {
    let script = "import shutil, sys
for name in ['zip', 'gztar']: shutil.make_archive(sys.argv[2], name, sys.argv[1])
print(0)";
    for folder in ["yolo", "parquet", "tfrecord"] {
        let scratch = Scratch::new();
        python(script, &[&real(folder), &scratch.path("in")]);
        let (expected, _) = imported(&real(folder), options());
        for name in ["in.zip", "in.tar.gz"] {
            assert_same(&expected, &imported(&scratch.path(name), options()).0);
        }
    }
}
