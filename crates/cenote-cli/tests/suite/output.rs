//! What `query` prints.

use serde_json::json;

use crate::harness::Shell;

#[test]
fn a_table_shows_names_and_forms_and_jsonl_every_value() {
    let shell = Shell::with_photos();
    let table =
        shell.ok(&["query", "photos", "SELECT image, label, SHAPE(image) AS shape WHERE _id = 4"]);
    assert!(
        table.contains("<jpeg 24×30×3> shirt [24, 30, 3]") && table.contains("(1 row)"),
        "{table}"
    );
    assert_eq!(shell.column("main", "SELECT label WHERE _id = 4"), json!([1]));
    assert_eq!(
        shell.column("main", "SELECT image[0:1, 0:2, :] WHERE _id = 4"),
        json!([[[[80, 80, 80], [80, 80, 80]]]])
    );
}

#[test]
fn users_text_stays_text() {
    let shell = Shell::with_photos();
    shell.ok(&[
        "query",
        "photos",
        "UPDATE dataset SET path = '=1+1 \u{1b}[2J' WHERE _id = 0",
        "-m",
        "\u{1b}]0;title\u{7}",
    ]);
    let tql = "SELECT path LIMIT 1";
    for args in [
        &["query", "photos", tql][..],
        &["log", "photos"],
        &["info", "photos"],
        &["diff", "photos", "main~1", "main", "--rows"],
    ] {
        let shown = shell.ok(args);
        assert!(shown.contains("\\u{1b}") && !shown.contains('\u{1b}'), "{shown}");
    }
    let (csv, warning) = shell.exits(0, &["query", "photos", tql, "--output", "csv"]);
    assert!(csv.contains("'=1+1") && warning.contains("--exact"), "{csv}{warning}");
    assert!(!shell.ok(&["query", "photos", tql, "--output", "csv", "--exact"]).contains('\''));
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let shell = Shell::with_photos();
    let many = "cenote query photos 'SELECT a.image FROM dataset a, dataset b' --output jsonl";
    let closed = shell.script(&format!("{many} | head -c 10"));
    assert!(closed.status.success() && closed.stderr.is_empty(), "{closed:?}");
    let full = shell.script(&format!("{many} > /dev/full"));
    assert!(
        full.status.code() == Some(1) && String::from_utf8_lossy(&full.stderr).contains("space"),
        "{full:?}"
    );
}

#[test]
fn a_script_commits_once_and_an_open_transaction_not_at_all() {
    let shell = Shell::with_photos();
    let deletes = "BEGIN; DELETE FROM dataset WHERE _id = 0; DELETE FROM dataset WHERE path = ';'; DELETE FROM dataset WHERE _id = 1";
    assert!(shell.exits(1, &["query", "photos", deletes]).1.contains("COMMIT"));
    assert_eq!(shell.rows("photos"), 12);
    shell.write("script.sql", format!("\u{feff}{deletes};\r\nCOMMIT;\r\n"));
    assert!(shell.script("cenote query photos < script.sql").status.success());
    assert_eq!(
        (shell.rows("photos"), shell.json(&["log", "photos"]).as_array().unwrap().len()),
        (10, 2)
    );
}

#[test]
fn wrong_usage_does_not_repeat_a_password() {
    let (_, error) = Shell::with_pictures().exits(2, &["info", "photos", "https://me:hush@host/a"]);
    assert!(error.starts_with("error: unexpected argument 'https://***@host/a'"), "{error}");
    assert!(!error.contains("hush") && error.contains("Usage:"), "{error}");
}

#[test]
fn null_and_empty_text_come_back_from_csv() {
    let shell = Shell::with_photos();
    let jsonl = |dataset, tql: &str| shell.ok(&["query", dataset, tql, "--output", "jsonl"]);
    for (number, table) in [
        "(VALUES (NULL), ('a'), (''), (NULL), (' '), (''), (NULL)) t (s)",
        "(VALUES ('a|b'), (''), ('c|d'), ('e|f'), (NULL), (NULL)) t (\"s, t\")",
        "(VALUES (NULL), (1), (NULL)) t (n)",
        "(VALUES ('a', 1), ('', NULL), (NULL, NULL)) t (s, n)",
        "(VALUES ('a', 'b'), ('', NULL), (NULL, ''), ('s', 't'), (NULL, NULL)) t (s, t)",
    ]
    .into_iter()
    .enumerate()
    {
        let tql = format!("SELECT * FROM {table}");
        let (folder, file) = (format!("folder-{number}"), format!("file-{number}.csv"));
        let wanted = jsonl("photos", &tql);
        shell.ok(&["export", "photos", &folder, "--format", "csv", "--query", &tql]);
        let export = ["export", "photos", &file, "--format", "csv", "--query", &tql];
        shell.ok(&export);
        let printed = shell.ok(&["query", "photos", &tql, "--output", "csv"]);
        assert_eq!(printed, std::fs::read_to_string(shell.path(&file)).unwrap());
        assert_eq!(jsonl("photos", &format!("SELECT * FROM '{file}'")), wanted);

        for source in [&folder, &file] {
            let again = format!("again/{}", source.replace('.', "-"));
            shell.ok(&["import", source, &again]);
            assert_eq!(jsonl("photos", &format!("SELECT * FROM \"{again}\"")), wanted, "{source}");
        }
    }
}
