//! MNIST's IDX files.

use cenote_interop::Format;
use serde_json::json;

use super::{assert_file_refused, gzip, import_file, table};
use crate::scratch::*;

pub(super) fn idx(element: u8, shape: &[u32], data: &[u8]) -> Vec<u8> {
    let mut file = vec![0, 0, element, shape.len() as u8];
    file.extend(shape.iter().flat_map(|axis| axis.to_be_bytes()));
    [&file, data].concat()
}

#[test]
fn images_are_paired_with_their_labels_in_each_split() {
    let scratch = Scratch::new();
    let images = idx(8, &[2, 1, 2], &[1, 2, 3, 4]);
    scratch.write("raw/train-images-idx3-ubyte", &images);
    scratch.write("raw/train-images-idx3-ubyte.gz", gzip(&images));
    scratch.write("raw/train-labels-idx1-ubyte.gz", gzip(idx(8, &[2], &[2, 0])));
    scratch.write("raw/t10k-images.idx3-ubyte", idx(8, &[1, 1, 2], &[5, 6]));
    scratch.write("raw/t10k-labels-idx1-ubyte/t10k-labels-idx1-ubyte", idx(8, &[1], &[3]));
    let (dataset, report) = imported(&scratch.path(""), options());
    let expected = json!({
        "image": [[[[5], [6]]], [[[1], [2]]], [[[3], [4]]]], "label": ["3", "2", "0"],
        "split": ["test", "train", "train"],
    });
    assert_eq!((report.format, table(&dataset)), (Format::Idx, expected));
    assert_eq!(classes(&dataset, "label"), ["0", "1", "2", "3"]);

    scratch.write("raw/train-labels-idx1-ubyte.gz", idx(8, &[1], &[2]));
    assert_refused(&unborn(), &scratch.path(""), options(), &["2 images", "1 labels"]);
    scratch.write("raw/letters-train-images-idx3-ubyte", &images);
    assert_refused(&unborn(), &scratch.path(""), options(), &["different datasets", "--include"]);
}

#[test]
fn other_elements_are_big_endian_and_damage_is_named() {
    let (dataset, _) =
        import_file("a-idx2-short", idx(0x0B, &[1, 2], &[1, 2, 255, 254]), options());
    assert_eq!(json(&dataset, "image"), json!([[258, -2]]));
    for (file, cause) in [
        (idx(8, &[2, 2, 2], &[0; 7]), "cut short"),
        (idx(8, &[1, 2, 2], &[0; 5]), "goes on"),
        (idx(8, &[1, 1 << 30, 1 << 30], &[]), "CENOTE_MAX_DECODED_BYTES"),
        (idx(8, &[u32::MAX, 0], &[]), "nothing in them"),
        (b"<html>".to_vec(), "IDX file"),
    ] {
        assert_file_refused("a-idx3-ubyte", file, options(), &[cause]);
    }
}
