//! NPY and NPZ.

use cenote_format::{Kind, Value};
use serde_json::json;

use super::{assert_file_refused, import_file, table, types};
use crate::scratch::{
    Scratch, assert_refused, assert_warns, imported, options, python, unborn, values,
};

/// A file with this header and these bytes after it.
pub(super) fn npy(descr: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

#[test]
fn the_first_axis_is_the_rows_in_any_order_of_bytes() {
    for (file, expected) in [
        (npy("'>i2'", false, "2,", &[1, 0, 255, 254]), json!([256, -2])),
        (npy("'|u1'", true, "2, 3", &[1, 4, 2, 5, 3, 6]), json!([[1, 2, 3], [4, 5, 6]])),
        (npy("'<f2'", false, "", &[0, 0x3E]), json!([1.5])),
        (npy("'|b1'", false, "1L, 2L", &[0, 2]), json!([[0, 1]])),
        (npy("'<U2'", false, "1,", &[0xE9, 0, 0, 0, 0, 0, 0, 0]), json!(["é"])),
    ] {
        assert_eq!(table(&import_file("x.npy", file, options()).0), json!({"x": expected}));
    }
    let pixels = npy("'|u1'", false, "1, 2, 2", &[1, 2, 3, 4]);
    let (dataset, _) = import_file("x.npy", pixels, options().column_type("x", "image"));
    assert_eq!(dataset.snapshot().schema().columns()[0].kind(), Kind::Image);
    assert_eq!(values(&dataset, "x")[0].as_tensor().unwrap().shape(), [2, 2, 1]);
}

#[test]
fn pickles_and_false_claims_are_refused() {
    for (file, words) in [
        (npy("'|O'", false, "1,", b"\x80\x04N."), &["pickled"][..]),
        (b"\x80\x04N.".to_vec(), &["pickle"]),
        (npy("'<c8'", false, "1,", &[0; 8]), &["<c8", "astype"]),
        (npy("'<f4'", false, "99999999999, 99999999999", &[]), &["cut short"]),
        (npy("'<f4'", false, "2,", &[0; 7]), &["cut short"]),
        (npy("'<f4'", false, "1,", &[0; 9]), &["5 bytes follow"]),
        (npy("'<f4'", false, "99999999999, 0", &[]), &["nothing in them"]),
        (npy("'<U0'", false, "1, 99999999999", &[]), &["CENOTE_MAX_DECODED_BYTES"]),
        (npy(&"[".repeat(5000), false, "", &[]), &["header is damaged"]),
        (Vec::new(), &["empty"]),
    ] {
        assert_file_refused("x.npy", file, options(), words);
    }
}

#[test]
fn the_files_of_a_folder_are_columns() {
    let scratch = Scratch::new();
    let bytes = |data: &[u8]| npy("'|u1'", false, &format!("{},", data.len()), data);
    scratch.write("a/x.npy", bytes(&[1, 2])).write("a/scale.npy", npy("'|u1'", false, "", &[9]));
    let (dataset, report) = imported(&scratch.path("a"), options());
    assert_eq!(table(&dataset), json!({"scale": [9, 9], "x": [1, 2]}));
    assert_warns(&report.warnings, "rank 0");
    scratch.write("a/y.npy", bytes(&[3]));
    assert_refused(&unborn(), &scratch.path("a"), options(), &["x.npy has 2 rows", "y.npy has 1"]);

    scratch.write("b/x_train.npy", bytes(&[1, 2])).write("b/x_test.npy", bytes(&[3]));
    let expected = json!({"x": [3, 1, 2], "split": ["test", "train", "train"]});
    assert_eq!(table(&imported(&scratch.path("b"), options()).0), expected);
}

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn the_values_are_numpys() {
    let script = r#"
import json, os, sys
import numpy as np
os.chdir(sys.argv[1])
base = np.arange(24).reshape(2, 3, 4)
arrays = {f"{order}{code}".replace("<", "l").replace(">", "b"): (base % 2 if code == "?" else base).astype(code, order=order)
          for order in "CF" for code in ["?", "i1", ">u2", "<i4", ">i8", "u8", ">f2", "f2", "f4", ">f8"]}
arrays["text"] = np.array([["é", "😀b"], ["", "c"]], ">U3", order="F")
records = np.zeros(2, np.dtype([("a", "u1"), ("b", ">f4", (2,)), ("c", [("d", "U2")])], align=True))
records["b"], records["c"]["d"] = [[1, 2], [3, 4]], ["x", "yz"]
times = np.array(["2024-02", "NaT"], "M8[M]")
np.savez("plain.npz", **arrays, records=records, times=times)
np.savez_compressed("packed.npz", **arrays, records=records, times=times)
np.savez("objects.npz", fine=base, objects=np.array([{}, None]))
np.save("tall.npy", np.asfortranarray(np.arange(600_000).astype("u1").reshape(6, 100, 1000)))
expected = {name: (array if name == "text" else array.astype(int)).tolist() for name, array in arrays.items()}
print(json.dumps(expected | {"records/a": [0, 0], "records/b": [[1, 2], [3, 4]], "records/c/d": ["x", "yz"],
                             "times": [int(times.astype("M8[us]").view("i8")[0]), None]}))
"#;
    let scratch = Scratch::new();
    let expected = python(script, &[&scratch.path("")]);
    for name in ["plain.npz", "packed.npz"] {
        let (dataset, _) = imported(&scratch.path(name), options());
        assert_eq!(table(&dataset), expected);
        assert!(types(&dataset).contains(&"Fbf2: tensor float16 3×4".to_owned()));
    }
    let rows = values(&imported(&scratch.path("tall.npy"), options()).0, "tall");
    let bytes = rows.iter().filter_map(Value::as_tensor).flat_map(|row| row.data().iter().copied());
    assert!(bytes.eq((0..600_000).map(|number| number as u8)));
    assert_refused(&unborn(), &scratch.path("objects.npz"), options(), &["objects.npy", "pickled"]);

    let mut bytes = std::fs::read(scratch.path("plain.npz")).unwrap();
    let at = bytes.windows(4).position(|run| run == [20, 21, 22, 23]).unwrap();
    bytes[at] ^= 1;
    assert_file_refused("plain.npz", bytes, options(), &["Ci1.npy", "checksum"]);
}
