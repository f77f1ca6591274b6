//! Other datasets, files, saved views and `batches()` after `FROM`.

use std::{fs, sync::Arc};

use arrow::array::{
    ArrayRef, DictionaryArray, FixedSizeListArray, Int32Array, LargeBinaryArray, RecordBatch,
    StringViewArray, StructArray, TimestampMillisecondArray,
};
use arrow::datatypes::{Float32Type, Int8Type};
use cenote_dataset::{RowSource, fetch};
use cenote_format::{Column, DType, Schema, Value};
use cenote_loader::{Loader, Shuffle};
use cenote_store::{Store, block_on};
use cenote_tql::{Query, Session, datafusion::parquet::arrow::ArrowWriter};
use cenote_version::Dataset;

use crate::fixture::{append, check, clips, create, noise, numbers, show, text, values};

/// Runs a script in which `@` is a folder with these files.
fn check_with(files: &[(&str, &[u8])], script: &str) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    check(&clips(), &script.replace('@', folder.path().to_str().unwrap()));
}

fn parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn csv_keeps_text_as_text() {
    let fixes = "\u{feff}id,Label,label,code,score,ok,big\r\n5,x,dog,007,1,true,1\r\n1,\"a,\nb\",hat,12,,FALSE,99999999999999999999\r\n3,,dog,+4,2.5,,2\r\n";
    let long: String =
        (0..9000).map(|at| format!("{at}\t{}\n", if at == 8999 { "x" } else { "1" })).collect();
    let long = format!("n\tlate\n{long}");
    check_with(
        &[
            ("fixes.csv", fixes.as_bytes()),
            ("long.TSV", long.as_bytes()),
            ("bad.csv", b"a,b\n1,2\n3\n"),
            ("none.csv", b""),
            ("name.csv", &[b'a'; 70_000]),
            ("open.csv", b"a,b\n1,\"2\n3,4\n"),
            ("lone.csv", b"s\r\r\n\"\"\r\r\n\r\n\"a\"\"\"\r\n"),
            ("quoted.csv", b"\"s\",\"n\"\n\"\",\"1\"\n\n\"a\",\"\""),
        ],
        r#"
        SELECT ID + 1, LENGTH(Label), label, code, score, NOT ok, big FROM "@/fixes.csv" => 6|1|dog|007|1|false|1; 2|4|hat|12|NULL|true|99999999999999999999; 4|NULL|dog|+4|2.5|NULL|2
        SELECT id, v FROM '@/fixes.csv' JOIN dataset d USING (id) WHERE d.label <> fixes.label => 5|[0,1,2]; 1|[5,6,7]
        SELECT n, late, ROW_NUMBER() FROM "@/long.TSV" WHERE late = 'x' EXPAND BY 1 => 8998|1|8998; 8999|x|8999
        SELECT n FROM "@/long.TSV" ORDER BY late LIMIT 2 OFFSET 4095 => 4095; 4096
        SELECT COUNT(*) FROM "@/long.TSV" => 9000
        SELECT COUNT(*) FROM "@/long.TSV" GROUP BY LATE ORDER BY Late DESC => 1; 8999
        UPDATE dataset SET label = f.label FROM "@/fixes.csv" f WHERE f.id = dataset.id => 3
        SELECT id WHERE label = 'dog' => 3; 5
        SELECT cod FROM "@/fixes.csv" => error: column 8: no column "cod"; did you mean "code"
        SELECT * FROM "@/bad.csv" => error: line 3
        SELECT * FROM "@/name.csv" => error: longer than 65536 bytes
        SELECT * FROM "@/open.csv" => error: line 2: a quote is never closed
        SELECT LENGTH(s) FROM "@/lone.csv" => 0; NULL; 2
        SELECT s, n + 1 FROM "@/quoted.csv" => NULL|2; a|NULL
        SELECT * FROM "@/none.csv" => error: the file is empty
        SELECT * FROM "@/absent.csv" => error: column 15: @/absent.csv
        SELECT * FROM "@/fixes.csv" AT 'v1' => error: a file has no versions
        SELECT * FROM fixes.csv => error: put a path in double quotes
    "#,
    );
}

#[test]
fn dialects_patterns_and_options_are_those_of_an_import() {
    // As Python's `gzip.compress(b"n\n7\n", 0, mtime=0)` gives it.
    let packed = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x04\x03\x01\x04\x00\xfb\xff\x6e\x0a\x37\x0a\xd0\x93\xf8\x87\x04\x00\x00\x00";
    check_with(
        &[
            ("part-1.csv", b"Scores\n\nn;x;at\r\n1;1.234,5;1970-01-01 00:00:01Z\r\n2;N/A;\r\n"),
            ("part-2.csv", b"x,n,late\n3,4,z\n"),
            (".part-3.csv", b"junk"),
            ("n.csv.gz", packed),
            ("bare.csv", b"x,5\ncaf\xe9,6\n"),
            ("a.json", b"[{\"v\": [1, NaN]},\n {\"v\": []}]"),
        ],
        r#"
        SELECT n, x, "at", late FROM "@/*part-*.csv" => 1|1234.5|1000000|NULL; 2|NULL|NULL|NULL; 4|3|NULL|z
        SELECT SUM(n) FROM "@/part-{1..2}.csv" => 7
        SELECT n FROM "@/n.csv.gz" => 7
        SELECT v[0] FROM "@/a.json" LIMIT 1 => 1
        SELECT * FROM "@/none-*.csv" => error: no file matches
        SELECT * FROM "@/bare.csv" => error: looks like data
    "#,
    );
    let store = Store::open("memory://file-options").unwrap();
    block_on(store.put("a.csv", vec![b"x,5\ncaf\xe9,6\n".to_vec().into()])).unwrap();
    let session = &mut Session::new(&clips());
    let from = r#"SELECT * FROM "memory://file-options/*.csv""#;
    assert!(text(session, from).contains("(header => 0)"));
    assert_eq!(
        text(session, &format!("{from} (header => 0, encoding => 'latin1')")),
        "x|5; café|6"
    );
}

#[test]
fn json_lines_give_lists_and_json() {
    let lines = br#"{"id": 1, "e": [0, 1.5], "meta": {"by": "a"}}

{"id": 4, "e": null, "meta": {"by": "b", "n": 2}, "late": true}"#;
    let ragged = br#"{"n": 0, "e": [9.5]}
{"n": 1, "e": []}
{"n": 2}
{"n": 3, "e": [3, -4.5]}"#;
    let deep = format!("{{\"a\": {}1{}}}", "[".repeat(10_000), "]".repeat(10_000));
    check_with(
        &[
            ("p.jsonl", lines),
            ("bad.jsonl", b"{\"a\": 1}\n{\"a\""),
            ("ragged.jsonl", ragged),
            ("list.json", b"[1]"),
            ("deep.jsonl", deep.as_bytes()),
        ],
        r#"
        SELECT id, e[-1], meta['by'] = 'b', late FROM "@/p.jsonl" => 1|1.5|false|NULL; 4|NULL|true|true
        SELECT DOT(emb, e) FROM dataset JOIN "@/p.jsonl" USING (id) => 1.5; NULL
        SELECT L1_NORM(e) FROM "@/ragged.jsonl" WHERE n > 0 => 0; NULL; 7.5
        SELECT COUNT(*) FROM "@/p.jsonl" => 2
        SELECT * FROM "@/bad.jsonl" => error: bad.jsonl
        SELECT * FROM "@/list.json" => error: object
        SELECT * FROM "@/deep.jsonl" => error: 127 levels
    "#,
    );
}

#[test]
fn parquet_columns_take_the_nearest_types() {
    let ids: ArrayRef = Arc::new(Int32Array::from(vec![4, 0]));
    let vectors = [[1.0, 2.0], [3.0, 4.0]].map(|vector| Some(vector.map(Some)));
    let file = parquet(vec![
        ("_id", ids.clone()),
        ("name", Arc::new(StringViewArray::from(vec![Some("a"), None]))),
        ("class", Arc::new(DictionaryArray::<Int8Type>::from_iter(["cat", "dog"]))),
        ("e", Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 2))),
        ("time", Arc::new(TimestampMillisecondArray::from(vec![1, 2]))),
        ("meta", Arc::new(StructArray::try_from(vec![("n", ids)]).unwrap())),
    ]);
    check_with(
        &[
            ("t.parquet", &file),
            ("cut.parquet", &file[..file.len() - 9]),
            ("tail.parquet", &file[200..]),
        ],
        r#"
        SELECT * FROM "@/t.parquet" => 4|a|cat|[1,2]|1000|{"n":4}; 0|NULL|dog|[3,4]|2000|{"n":0}
        SELECT e + emb, class = label FROM "@/t.parquet" JOIN dataset AT 'main' USING (_id) => [4,3]|true; [4,4]|false
        SELECT COUNT(*), MEAN_ROWS(e) FROM "@/t.parquet" => 2|[2,3]
        SELECT COUNT(*) FROM "@/t.parquet" => 2
        SELECT * FROM "@/cut.parquet" => error: cut.parquet
        SELECT * FROM "@/tail.parquet" => error: tail.parquet
    "#,
    );
}

#[test]
fn only_the_wanted_columns_of_parquet_are_read() {
    let blobs = LargeBinaryArray::from_iter_values((0..4).map(|seed| noise(seed, 100_000)));
    let file = parquet(vec![
        ("n", Arc::new(Int32Array::from(vec![1, 2, 3, 4]))),
        ("blob", Arc::new(blobs)),
    ]);
    // Damage in the other column goes unnoticed.
    let mut damaged = file.clone();
    damaged[300..300_000].fill(0xff);
    let store = Store::open("memory://wanted-columns").unwrap();
    block_on(store.put("t.parquet", vec![damaged.into()])).unwrap();
    let session = &mut Session::new(&clips());
    assert_eq!(text(session, r#"SELECT SUM(n) FROM "memory://wanted-columns/t.parquet""#), "10");
    assert!(values(session, r#"SELECT blob FROM "memory://wanted-columns/t.parquet""#).is_err());
}

#[test]
fn another_dataset_joins_by_class_names_and_has_versions() {
    let folder = tempfile::tempdir().unwrap();
    let columns = [Column::label("guess", ["hat", "cow"]), Column::tensor("t", DType::I32)];
    let other =
        block_on(Dataset::create(folder.path().join("other"), Schema::new(columns).unwrap()))
            .unwrap();
    append(&other, [vec!["hat".into(), vec![1, 2].into()], vec!["cow".into(), vec![3].into()]]);
    block_on(other.create_tag("v1")).unwrap();
    values(&mut Session::new(&other), "DELETE FROM dataset WHERE _id = 0").unwrap();
    let (dataset, place) = (clips(), folder.path().to_str().unwrap());
    let script = r#"
        SELECT *, _id, ROW_NUMBER() FROM "@/other" => 1|[3]|1|0
        SELECT id, other.T FROM dataset JOIN "@/other" AT 'v1' ON label = guess => 0|[1,2]; 2|[1,2]; 5|[1,2]
        SELECT CLASS_NAME(guess) FROM '@/other' AT 'v1' EXCEPT SELECT CLASS_NAME(label) => cow
        SELECT * FROM "@/other" AT 'v2' => error: column 15:
        SELECT * FROM "@/nothing" => error: column 15:
    "#;
    check(&dataset, &script.replace('@', place));
    let view = block_on(
        dataset.query(&format!(r#"SELECT t FROM "{place}/other" AT 'v1' UNION ALL SELECT v"#)),
    )
    .unwrap();
    let cells = block_on(view.locate("t", &[2, 1])).unwrap();
    assert_eq!(
        block_on(fetch(&cells)).unwrap().iter().map(show).collect::<Vec<_>>(),
        ["[1,2,3,4]", "[3]"]
    );
}

#[test]
fn a_saved_view_in_from_has_the_rows_that_it_was_saved_with() {
    let session = &mut Session::new(&clips());
    let tql = "SELECT id, RANDOM() AS r, v[:1] AS head SAMPLE BY f LIMIT 9";
    values(session, "SET seed = 3").unwrap();
    let wanted = text(session, tql);
    for statement in [
        &format!("CREATE VIEW drawn AS {tql}"),
        "CREATE VIEW clips AS SELECT clip, v GROUP BY clip",
        "SET seed = 0",
        "DELETE FROM dataset WHERE id > 0",
    ] {
        values(session, statement).unwrap();
    }
    assert_eq!(text(session, "SELECT * FROM drawn"), wanted);
    assert_eq!(text(session, "SELECT b.* FROM (SELECT id WHERE RANDOM() < 2) a, Drawn b"), wanted);
    assert_eq!(numbers(session, "SELECT _id FROM drawn"), numbers(session, "SELECT id FROM drawn"));
    assert_eq!(
        text(session, "SELECT _id, v FROM clips WHERE clip = 2 UNGROUP BY SPLIT"),
        "1|[]; 1|[0,0]"
    );
    assert!(
        text(session, "SELECT * FROM drawm")
            .contains("column 15: no table \"drawm\"; did you mean \"drawn\"")
    );
    assert!(text(session, "SELECT * FROM drawn AT 'main'").contains("takes no AT"));
}

#[test]
fn batches_gives_what_the_loader_delivers() {
    let dataset =
        create(vec![Column::scalar("n", DType::I64)], (0..150i64).map(|n| vec![n.into()]));
    let session = &mut Session::new(&dataset);
    values(session, "DELETE FROM dataset WHERE n % 10 = 0").unwrap();
    let query = "SELECT n WHERE n > 20 SAMPLE BY n";
    let delivered = |loader: &Loader, epoch| {
        let mut rows = Vec::new();
        for (step, batch) in loader.epoch(epoch).enumerate() {
            rows.extend(
                batch
                    .unwrap()
                    .ids()
                    .iter()
                    .enumerate()
                    .map(|(slot, id)| format!("{step}|{slot}|{id}")),
            );
        }
        rows.join("; ")
    };
    let whole = Loader::builder(&dataset).batch_size(16).shuffle(7).build().unwrap();
    let wanted = delivered(&whole, 2);
    assert_eq!(text(session, "SELECT * FROM batches(7, 2, 16)"), wanted);

    let view = block_on(dataset.query(query)).unwrap();
    let part = Loader::builder(view)
        .batch_size(8)
        .shuffle_with("blocks".parse::<Shuffle>().unwrap(), 1)
        .build()
        .unwrap();
    let wanted = delivered(&part, 3);
    let state = Value::from(part.state(0, 0).unwrap().to_json());
    values(session, "DELETE FROM dataset WHERE n < 100").unwrap();
    let named = format!(
        "SELECT * FROM batches(1, 3, 8, shuffle => 'blocks', query => '{query}', at => 'main~1')"
    );
    assert_eq!(text(session, &named), wanted);
    let saved = format!(
        "SELECT * FROM batches('{}', epoch => 3)",
        state.as_str().unwrap().replace('\'', "''")
    );
    assert_eq!(text(session, &saved), wanted);
    let joined =
        format!("SELECT b.* FROM dataset AT 'main' AS d RIGHT JOIN ({saved}) AS b ON false");
    assert_eq!(text(session, &format!("{joined} ORDER BY step, slot")), wanted);

    let nested = (0..9).fold("SELECT 1".to_owned(), |inner, at| {
        format!("SELECT step FROM batches(0, 0, 1, query => $q{at}${inner}$q{at}$)")
    });
    for (tql, words) in [
        ("SELECT * FROM batches(1)", "write batches(seed, epoch"),
        ("SELECT * FROM batches(1, 0, 8, shufle => 'full')", "did you mean \"shuffle\""),
        ("SELECT * FROM batches(1, 0, 0)", "column 15:"),
        ("SELECT * FROM batches('{}')", "column 15:"),
        (&nested, "which is the limit"),
    ] {
        assert!(text(session, tql).contains(words), "{tql}: {}", text(session, tql));
    }
}
