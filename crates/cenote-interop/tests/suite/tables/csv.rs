//! CSV.

use cenote_interop::{ImportOptions, OnError};
use serde_json::json;

use super::{assert_file_refused, gzip, import_file, table, types};
use crate::scratch::{
    Scratch, add, assert_refused, assert_same, assert_warns, classes, imported, json, options, png,
    unborn, values,
};

const CLEAN: &str = "id,name,score,count\n007,Zoë,1.5,3\n12,\"Bo, b\nb\",1234.25,\n13,,-3,5\n";

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
}

#[test]
fn a_file_as_people_save_it_gives_what_a_clean_one_does() {
    let (clean, report) = import_file("a.csv", CLEAN, options());
    assert_eq!(
        types(&clean),
        ["id: text", "name: text", "score: tensor float64", "count: tensor int64"]
    );
    let cells = json!({
        "id": ["007", "12", "13"], "name": ["Zoë", "Bo, b\nb", null],
        "score": [1.5, 1234.25, -3], "count": [3, null, 5],
    });
    assert_eq!((table(&clean), &report.warnings[..]), (cells, &[][..]));
    let rows = |end: &str| CLEAN.replace("\nb\"", "\0").replace('\n', end).replace('\0', "\nb\"");
    let with =
        |delimiter: &str| CLEAN.replace(',', delimiter).replace(&format!("Bo{delimiter}"), "Bo,");
    let texts = [
        format!("\u{feff}{CLEAN}"),
        rows("\r\n"),
        rows("\r"),
        rows("\n\n"),
        rows(",\n"),
        rows("\n,,,\n  \n"),
        CLEAN.trim_end().to_owned(),
        with(";"),
        with("\t"),
        with("|"),
        with(", "),
        with(";").replace('.', ","),
        with(";").replace("1.5", "1,5").replace("1234.25", "1.234,25"),
        CLEAN.replace("1.5", "\"1,5\"").replace("1234.25", "\"1234,25\""),
        CLEAN.replace("1234.25", "\"1,234.25\"").replace("-3", "−3"),
        CLEAN.replace("25,\n", "25,N/A\n").replace(",3\n", ", 3 \n"),
        format!("sep=;\n{}", with(";")),
        format!("Scores, all\n\n{CLEAN}"),
        format!("Scores,,,\n{CLEAN}"),
        format!("# made by a tool\nExported:,today\nBy:,me,myself\n\n{CLEAN}"),
        format!("```csv\n{CLEAN}```\n"),
        CLEAN.replace("13,", "id,name,score,count\n13,"),
        "\"id\",\"name\",\"score\",\"count\"\n\"007\",\"Zoë\",\"1.5\",\"3\"\n\
         \"12\",\"Bo, b\nb\",\"1234.25\",\"\"\n\"13\",\"\",\"-3\",\"5\"\n"
            .to_owned(),
    ];
    let latin: Vec<u8> = CLEAN.chars().map(|c| c as u8).collect();
    assert_file_refused("a.csv", &latin, options(), &["line 2", "--encoding windows-1252"]);
    assert_same(&clean, &import_file("a.csv", latin, options().encoding("latin1")).0);
    let marked = format!("\u{feff}{CLEAN}");
    assert_same(&clean, &import_file("a.csv", marked, options().encoding("latin1")).0);
    let others =
        [utf16(CLEAN, u16::to_le_bytes), utf16(&with("\t"), u16::to_be_bytes), gzip(CLEAN)];
    for bytes in texts.map(String::into_bytes).into_iter().chain(others) {
        println!("{}", String::from_utf8_lossy(&bytes));
        assert_same(&clean, &import_file("a.csv", bytes, options()).0);
    }
}

#[test]
fn a_column_that_turns_to_text_late_is_text_from_the_start() {
    let numbers: String = (1..50_000).map(|number| format!("{number}\n")).collect();
    let (dataset, report) = import_file("a.csv", format!("code\n{numbers}A7\n"), options());
    let codes = values(&dataset, "code");
    assert_eq!((codes[0].as_str(), codes[49_999].as_str()), (Some("1"), Some("A7")));
    assert_warns(&report.warnings, "\"A7\" is no number (a.csv, line 50001)");
}

#[test]
fn blocks_whose_own_cells_mislead_are_read_again() {
    let rows = 60_000;
    let line = |n| match n {
        0..50_000 => format!("{n},{n},,\"a\n\"\"{n}\"\"\"\n"),
        _ => format!("{n},{n}.5,true,b\n"),
    };
    let text = "n,x,flag,s\n".to_owned() + &(0..rows).map(line).collect::<String>();
    let (dataset, _) = import_file("a.csv", &text, options());
    let cells = table(&dataset);
    assert_eq!(cells["n"], json!((0..rows).collect::<Vec<_>>()));
    assert_eq!(types(&dataset)[1..3], ["x: tensor float64", "flag: tensor bool"]);
    assert_eq!(values(&dataset, "x")[49_999..50_001], [49_999.0.into(), 50_000.5.into()]);
    assert_eq!((&cells["s"][7], &cells["flag"][7]), (&json!("a\n\"7\""), &json!(null)));
    assert_file_refused("a.csv", text + "1,2\n", options(), &["line 110002", "has 2"]);
}

#[test]
fn a_doubtful_line_is_a_row_where_an_export_would_write_it() {
    let (dataset, report) = import_file("a.csv", "s,t\na,b\n,\nc,d\n", options());
    assert_eq!(json(&dataset, "s"), json!(["a", null, "c"]));
    assert_warns(&report.warnings, "row of NULLs (a.csv, line 3)");
    for text in ["s,f\na,a.png\ns,f\n", "s,t\r\na,b\r\n,\r\n", "s,n\na,1\n,\n"] {
        assert_eq!(json(&import_file("a.csv", text, options()).0, "s"), json!(["a"]));
    }
}

#[test]
fn each_type_is_the_narrowest_that_loses_nothing() {
    let text = "flag,big,huge,phone,when,day,vector,doc,ip,,a,a\n\
        TRUE,18446744073709551615,9007199254740993,+15551234567,2024-01-31 12:00:00+01:00,2024-01-31,\"[1, 2.5]\",{},192.168.100.200,x,1,NA\n\
        false,1,0.5,+15551234568,2024-01-31T11:00:00.25Z,2024-02-01,[],\"{\"\"a\"\":1}\",192.168.100.201,y,nan,\"\"\n";
    let (dataset, report) = import_file("a.csv", text, options());
    let expected = [
        "flag: tensor bool",
        "big: tensor uint64",
        "huge: text",
        "phone: text",
        "when: timestamp int64",
        "day: text",
        "vector: tensor float64 ?",
        "doc: json",
        "ip: text",
        "column_10: text",
        "a: tensor float64",
        "a_2: text",
    ];
    assert_eq!(types(&dataset), expected);
    assert_eq!(json(&dataset, "when"), json!([1_706_698_800_000_000i64, 1_706_698_800_250_000i64]));
    assert_eq!(json(&dataset, "a_2"), json!(["NA", ""]));
    assert_warns(&report.warnings, "\"huge\" is text");
    assert_warns(&report.warnings, "is named \"a_2\"");
}

#[test]
fn what_is_ambiguous_is_refused_until_an_option_settles_it() {
    let cases: [(&str, &[&str], ImportOptions, serde_json::Value); 7] = [
        (
            "a;b\nx;1,234\n",
            &["line 2", "1,234", "--decimal"],
            options().decimal(','),
            json!([1.234]),
        ),
        ("a;b\nx;1.234\n", &["line 2", "--decimal"], options().decimal(','), json!([1234])),
        (
            "a,b\nx,\"1,234\"\n",
            &["--type b=text"],
            options().column_type("b", "text"),
            json!(["1,234"]),
        ),
        ("x,5\ny,6\n", &["line 1", "--header 0"], options().header(0), json!([5, 6])),
        ("a,,b,\nc,d,e,f\n1,2,3,4\n", &["lines 1 and 2"], options().header(2), json!([4])),
        (
            "a\nb, c\nd, e\n",
            &["line 1", "title"],
            options().delimiter('\t'),
            json!(["b, c", "d, e"]),
        ),
        ("x,5\ny,6\n", &["--header 1"], options().header(1), json!([6])),
    ];
    for (text, words, settled, last) in cases {
        assert_file_refused("a.csv", text, options(), words);
        let cells = table(&import_file("a.csv", text, settled).0);
        assert_eq!(cells.as_object().unwrap().values().next_back(), Some(&last), "{text}");
    }
    let years = import_file("a.csv", "land,2019,2020\nx,1,2\n", options()).0;
    assert_eq!(json(&years, "2020"), json!([2]));
}

#[test]
fn a_broken_row_is_named_and_can_be_skipped() {
    for (text, words) in [
        ("a,b\n1,2\n3,4,5\n6,7\n", &["line 3", "has 3"][..]),
        ("a,b\n1,2\n6,7\n3", &["line 4", "has 1"]),
        ("a,b\n1,2\n6,7\n3,\"open\n8,9\n", &["line 4", "never closed"]),
        ("a,b\n1,2\n3,\"x,\"y\n6,7\n", &["line 3", "closing quote"]),
    ] {
        assert_file_refused("a.csv", text, options(), words);
        let (dataset, report) = import_file("a.csv", text, options().on_error(OnError::Skip));
        assert_eq!((table(&dataset), report.rows_skipped), (json!({"a": [1, 6], "b": [2, 7]}), 1));
    }
    assert_file_refused("a.csv", "", options(), &["empty"]);
    assert_file_refused("a.csv", "a".repeat(70_000), options(), &["longer than 65536 bytes"]);
    assert_file_refused("a.csv", b"PK\x03\x04rest", options(), &["workbook"]);
    assert_file_refused("a.csv", b"a\n\xcf\xf0\xe8\xe2\xe5\xf2\n", options(), &["line 2", "UTF-8"]);
    assert_file_refused("a.csv", &gzip(CLEAN)[..40], options(), &[]);
    assert_file_refused("a.csv", CLEAN, options().max_columns(3), &["3 columns", "--max-columns"]);
    assert_file_refused("a.csv", CLEAN, options().column_type("nme", "text"), &["name"]);
    assert_file_refused("a.csv", CLEAN, options().column_type("score", "int8"), &["line 2", "1.5"]);
    let quoted = import_file("a.tsv", "a\tb\n\"Hi\" she said\t5\" tall\n", options()).0;
    assert_eq!(table(&quoted), json!({"a": ["\"Hi\" she said"], "b": ["5\" tall"]}));
}

#[test]
fn a_cell_that_names_a_file_is_loaded() {
    let (scratch, first) = (Scratch::new(), png(2, 3));
    scratch.write("set/img/a b.png", &first).images(&["set/img/b.PNG", "outside.png"]);
    scratch.write("set/a.csv", "photo,label\nimg/a b.png,dog\nimg\\b.PNG,cat\n,cat\n");
    let (dataset, _) =
        imported(&scratch.path("set/a.csv"), options().column_type("label", "label"));
    let cells = json!({
        "photo": ["png 2×3×3", "png 20×40×3", null], "path": ["img/a b.png", "img/b.PNG", null],
        "label": ["dog", "cat", "cat"],
    });
    assert_eq!(
        (table(&dataset), classes(&dataset, "label")),
        (cells, vec!["cat".into(), "dog".into()])
    );
    assert_eq!(values(&dataset, "photo")[0].as_media().unwrap().bytes(), &first);

    scratch.write("names.csv", "path,n\nb.PNG,1\n");
    let apart = options().annotations(scratch.path("names.csv"));
    let (dataset, _) = imported(&scratch.path("set/img"), apart);
    assert_eq!(table(&dataset), json!({"image": ["png 20×40×3"], "path": ["b.PNG"], "n": [1]}));
    let (dataset, report) = imported(&scratch.path("names.csv"), options());
    assert_eq!(types(&dataset)[0], "path: text");
    assert_warns(&report.warnings, "were not found");

    for (name, words) in
        [("img/gone.png", ["line 3", "img/gone.png"]), ("../outside.png", ["line 3", "--allow"])]
    {
        scratch.write("set/a.csv", format!("photo\nimg/b.PNG\n{name}\n"));
        assert_refused(&unborn(), &scratch.path("set/a.csv"), options(), &words);
    }
    let (dataset, _) = imported(&scratch.path("set/a.csv"), options().allow(scratch.path("")));
    assert_eq!(dataset.snapshot().len(), 2);
}

#[test]
fn the_dataset_decides_the_types_of_an_append_and_of_a_join() {
    let scratch = Scratch::new();
    scratch.images(&["set/cat/1.png", "set/dog/2.png"]);
    let (dataset, _) = imported(&scratch.path("set"), options());
    scratch.write("set/p.csv", "path,score,code\ndog/2.png,0.5,007\ncat/1.png,1,008\n");
    add(&dataset, &scratch.path("set/p.csv"), options().on("path"));
    assert_eq!(json(&dataset, "score"), json!([1, 0.5]));
    scratch.write("more.csv", "label,score,code\nbird,2,12\n");
    add(&dataset, &scratch.path("more.csv"), options());
    assert_eq!(json(&dataset, "code"), json!(["008", "007", "12"]));
    assert_eq!(json(&dataset, "label"), json!(["cat", "dog", "bird"]));
    scratch.write("more.csv", "Label\ncat\n");
    let report = add(&dataset, &scratch.path("more.csv"), options().dry_run(true));
    assert_warns(&report.warnings, "beside the dataset's \"label\"");
    scratch.write("more.csv", "label\n1\n");
    assert_refused(&dataset, &scratch.path("more.csv"), options(), &["line 2", "by name"]);
}

#[test]
fn several_files_share_their_columns_and_name_their_splits() {
    let scratch = Scratch::new();
    scratch.write("test.csv", "b;a\nx;1\n").write("train.csv.gz", gzip("a,c\n2.5,y\n"));
    let cells =
        json!({"b": ["x", null], "a": [1, 2.5], "c": [null, "y"], "split": ["test", "train"]});
    assert_eq!(table(&imported(&scratch.path(""), options()).0), cells);
}
