//! JSON Lines.

use cenote_format::Value;
use cenote_interop::OnError;
use serde_json::json;

use super::{assert_file_refused, gzip, import_file, table, types};
use crate::scratch::{Scratch, add, assert_same, assert_warns, imported, json, options, values};

#[test]
fn each_type_is_the_narrowest_that_loses_nothing() {
    let text = r#"
        {"n": 1, "x": 1, "id": "007", "boxes": [], "tags": ["a"], "rings": [[1], [2, 3]], "any": 1}
        {"n": null, "x": NaN, "boxes": [[1, 2.5]], "doc": {"big": 123456789012345678901234567890}}
        {"x": "-Infinity", "id": "NaN", "any": "one", "huge": 123456789012345678901234567890, "ok": true}
    "#;
    let (dataset, report) = import_file("a.jsonl", text, options());
    let expected = [
        "n: tensor int64",
        "x: tensor float64",
        "id: text",
        "boxes: tensor float64 ?×2",
        "tags: sequence of text",
        "rings: sequence of tensor int64 ?",
        "any: json",
        "doc: json",
        "huge: json",
        "ok: tensor bool",
    ];
    assert_eq!(types(&dataset), expected);
    assert_eq!(values(&dataset, "boxes")[0].as_tensor().unwrap().shape(), [0, 2]);
    assert_eq!(values(&dataset, "x")[1..], [Value::from(f64::NAN), f64::NEG_INFINITY.into()]);
    assert_eq!(json(&dataset, "any"), json!(["1", null, "\"one\""]));
    assert_eq!(json(&dataset, "doc")[1], "{\"big\": 123456789012345678901234567890}");
    assert_warns(&report.warnings, "changes at a.jsonl, line 4");
    assert_warns(&report.warnings, "\"rings\" is a sequence");
}

#[test]
fn a_file_as_people_save_it_gives_what_a_clean_one_does() {
    let clean = "{\"a\":\"é}\\\"\",\"b\":[1,2]}\n{\"a\":\"\",\"b\":[3]}\n";
    let (expected, _) = import_file("a.jsonl", clean, options());
    assert_eq!(table(&expected), json!({"a": ["é}\"", ""], "b": [[1, 2], [3]]}));
    let texts = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n \r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', ",\n"),
        clean.replace('{', "{\n  "),
        format!("[{}]", clean.trim_end().replace('\n', ",\n")),
        format!("```json\n{clean}```"),
    ];
    let wide: Vec<u8> = clean.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_file_refused("a.jsonl", &wide, options(), &["--encoding utf-16le"]);
    assert_same(&expected, &import_file("a.jsonl", &wide, options().encoding("utf-16le")).0);
    let wide = [b"\xff\xfe", &wide[..]].concat();
    let packed = zstd::encode_all(clean.as_bytes(), 1).unwrap();
    for bytes in texts.map(String::into_bytes).into_iter().chain([wide, gzip(clean), packed]) {
        println!("{}", String::from_utf8_lossy(&bytes));
        assert_same(&expected, &import_file("a.jsonl", bytes, options()).0);
    }
}

#[test]
fn with_a_key_a_member_that_a_row_lacks_stays_as_it_was() {
    let (dataset, _) = import_file("a.jsonl", "{\"k\":1,\"v\":5}\n{\"k\":2,\"v\":6}", options());
    let scratch = Scratch::new();
    scratch.write("b.jsonl", "{\"k\":1}\n{\"k\":2,\"v\":null}");
    add(&dataset, &scratch.path("b.jsonl"), options().on("k"));
    assert_eq!(json(&dataset, "v"), json!([5, null]));
}

#[test]
fn a_broken_line_is_named_and_can_be_skipped() {
    let deep = format!("{{\"b\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    for (line, cause) in [
        ("{\"a\":", "not JSON"),
        ("[1]", "object"),
        ("{\"a\":1,\"a\":2}", "twice"),
        (&deep, "127 levels"),
    ] {
        let text = format!("{{\"a\":1}}\n\n{line}\n{{\"a\":2}}\n");
        assert_file_refused("a.jsonl", &text, options(), &["line 3", cause]);
        let (dataset, report) = import_file("a.jsonl", &text, options().on_error(OnError::Skip));
        assert_eq!((json(&dataset, "a"), report.rows_skipped), (json!([1, 2]), 1));
    }
    assert_file_refused("a.jsonl", "[{\"a\":1},", options(), &["cut short"]);
    assert_file_refused("a.jsonl", "\n", options(), &["no rows"]);
    assert_file_refused(
        "a.jsonl",
        "{\"a\":1}\n{\"b\":1}",
        options().max_columns(1),
        &["--max-columns"],
    );
}

#[test]
fn types_can_be_given_and_files_are_loaded() {
    let scratch = Scratch::new();
    scratch.images(&["1.png", "2.png"]).write(
        "a.jsonl",
        r#"{"frames": ["1.png", "2.png"], "class": 10, "tags": ["b", "a"], "v": [0.1], "at": "1970-01-02"}
           {"frames": [], "class": 9, "tags": [], "v": [2]}"#,
    );
    let given = [("class", "label"), ("tags", "label"), ("v", "embedding"), ("at", "timestamp")];
    let options = given.into_iter().fold(options(), |all, (name, own)| all.column_type(name, own));
    let (dataset, _) = imported(&scratch.path("a.jsonl"), options);
    let cells = json!({
        "frames": [["png 20×40×3", "png 20×40×3"], []], "path": [["1.png", "2.png"], []],
        "class": ["10", "9"], "tags": [["b", "a"], []], "v": [[0.1], [2]], "at": [86_400_000_000i64, null],
    });
    assert_eq!(table(&dataset), cells);
    assert_eq!(values(&dataset, "class"), [1i32.into(), 0i32.into()]);
}
