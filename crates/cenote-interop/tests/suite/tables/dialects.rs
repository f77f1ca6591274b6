//! Stray quotes, missing headers and spellings of dates in CSV.

use serde_json::json;

use super::{assert_file_refused, import_file, table, types};
use crate::scratch::*;

#[test]
fn a_stray_quote_swallows_no_rows() {
    let plain: String = (0..60_000).map(|n| format!("{n}\tA line of some length.\t1\n")).collect();
    for sentences in [
        &["\"It opens, she began", "A middle line.", "and it ends\"", "\"Whole.\""][..],
        &["\"Never closed", "A line."],
        &["A line.", "\"Never closed"],
        &["\"One", "\"Two", "She said \"three\" twice"],
    ] {
        for delimiter in ["\t", "|"] {
            let rows: String = sentences.iter().map(|text| format!("7\t{text}\t2\r\n")).collect();
            let text = format!("id\tsentence\tvotes\n{rows}").replace('\t', delimiter);
            assert_eq!(
                json(&import_file("a.csv", text, options()).0, "sentence"),
                json!(sentences)
            );
        }
    }
    let late = format!("id\tsentence\tvotes\n{plain}1\t\"a\t1\n2\tb\"\t1\n");
    assert_eq!(import_file("a.tsv", late, options()).1.rows_added, 60_002);
}

#[test]
fn quotes_that_enclose_cells_still_do() {
    let text = "n\ts\n1\t\"a\nb\"\n2\t\"a\tb\"\n3\t\"say \"\"a\"\"\"\n4\t\"c\"\n";
    let cells = json!(["a\nb", "a\tb", "say \"a\"", "c"]);
    assert_eq!(json(&import_file("a.tsv", text, options()).0, "s"), cells);
}

#[test]
fn quotes_that_could_be_either_are_refused_until_an_option_settles_it() {
    for (text, as_text, enclosing) in
        [("s\tt\na\t\"b\nc\td\"\n", 2, 1), ("n\ts\n1\t\"a\n2\tb\"\n3\t\"c \"\"d\"\"\"\n", 3, 2)]
    {
        assert_file_refused(
            "a.tsv",
            text,
            options(),
            &["line 2", "--quoting none", "--quoting standard"],
        );
        assert_eq!(import_file("a.tsv", text, options().quoting("none")).1.rows_added, as_text);
        assert_eq!(
            import_file("a.tsv", text, options().quoting("standard")).1.rows_added,
            enclosing
        );
    }
    assert_file_refused("a.csv", "a,b\n1,\"c\n", options(), &["never closed", "--quoting none"]);
    assert_file_refused("a.csv", "a\n1\n", options().quoting("all"), &["standard or none"]);
}

#[test]
fn a_first_row_of_words_is_not_taken_for_a_header() {
    for text in [
        "S01-0001|one two|uno\nS01-0002|three|dos\nS02-0001|four|tres\n",
        "ant\tIt rained all day.\nbee\tThen it stopped.\nfly\tIt was dry!\n",
        "ham\tsee you at the station\nspam\twin now\nham\tok\n",
        "https://a.invalid/x,cat\nhttps://b.invalid/y,dog\nhttps://c.invalid/z,hen\n",
        "9f86d081884c,cat\nab03c7e1f00d,dog\n60303ae22b99,hen\n",
        "2024-01-30,rain\n2024-01-31,sun\n2024-02-01,fog\n",
    ] {
        assert_file_refused("a.csv", text, options(), &["line 1", "--header 0"]);
        assert_eq!(import_file("a.csv", text, options().header(0)).1.rows_added, 3);
    }
    for text in [
        "id|sentence1\nS01-0001|It rained.\nS01-0002|It stopped.\n",
        "term,How do you feel about this word in a sentence?\ndog,I like it.\ncat,Not much.\n",
    ] {
        assert_eq!(import_file("a.csv", text, options()).1.rows_added, 2);
    }
}

#[test]
fn dates_give_the_same_however_they_are_spelt() {
    let file = |[a, b]: [&str; 2], clock| format!("day;when\n{a};{a} {clock}\n{b};{b} 08:00\n");
    let (clean, _) =
        import_file("a.csv", file(["2024-01-31", "2024-02-05"], "13:30:05"), options());
    assert_eq!(types(&clean), ["day: text", "when: timestamp int64"]);
    for dates in [
        ["31/01/2024", "05/02/2024"],
        ["1/31/2024", "2/5/2024"],
        ["31.01.2024", "05.02.2024"],
        ["31-01-2024", "2024-02-05"],
        ["2024/01/31", "2024/02/05"],
        ["31 Jan 2024", "5 February 2024"],
        ["Jan 31, 2024", "05-Feb-2024"],
    ] {
        for clock in ["13:30:05", "1:30:05 PM"] {
            assert_same(&clean, &import_file("a.csv", file(dates, clock), options()).0);
        }
    }
    let (kept, _) = import_file("a.csv", "day\n31/01/2024\n", options().column_type("day", "text"));
    assert_eq!(table(&kept), json!({"day": ["31/01/2024"]}));
    for (dates, cause) in [
        (
            ["01/02/2024", "03/04/2024"],
            "\"01/02/2024\" (a.csv, line 2) could have the day or the month",
        ),
        (["31/01/2024", "01/31/2024"], "some dates have the day first"),
    ] {
        let (dataset, report) = import_file("a.csv", file(dates, "08:00"), options());
        assert_eq!(json(&dataset, "day"), json!(dates));
        assert_warns(&report.warnings, cause);
    }
}
