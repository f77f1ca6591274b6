//! Scripts from a file or a pipe, and the commands in them.

use crate::harness::Shell;

const SCRIPT: &str = "\
-- Hats; then a branch.
.output csv
SELECT COUNT(*) AS hats
WHERE label = 'hat';
.use relabel
UPDATE dataset SET label = 'hat' WHERE path LIKE '%;
.quit%' OR _id = 11;
SELECT COUNT(*) AS hats WHERE label = 'hat'";

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap().replace("\r\n", "\n")
}

#[test]
fn a_script_runs_the_same_from_a_pipe_and_from_a_file_however_it_is_saved() {
    let wide = format!("\u{feff}{SCRIPT}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}\r\n", SCRIPT.replace('\n', "\r\n")).into_bytes();
    let runs = [
        (SCRIPT.into(), "cenote query photos < script.sql"),
        (windows, "cenote query photos --file script.sql"),
        (wide, "cenote query photos '.read script.sql'"),
    ];
    for (bytes, line) in runs {
        let shell = Shell::with_photos();
        shell.ok(&["branch", "photos", "relabel"]);
        shell.write("script.sql", bytes);
        let output = shell.script(line);
        assert_eq!(text(output.stdout), "hats\n4\nhats\n5\n", "{}", text(output.stderr));
        assert_eq!(shell.column("main", "SELECT COUNT(*) WHERE label = 'hat'")[0], 4);
    }
}

#[test]
fn a_script_stops_at_its_first_mistake_and_names_the_line() {
    let shell = Shell::with_photos();
    shell.write("bad.sql", "SET seed = 1;\n\nSELECT lable;\nDELETE FROM dataset;");
    shell.fails(&["query", "photos", "-f", "bad.sql"], &["bad.sql", "line 3", "label"]);
    assert_eq!(shell.rows("photos"), 12);

    shell.write("loop.sql", ".read loop.sql");
    shell.fails(&["query", "photos", "-f", "loop.sql"], &["16 deep"]);
    shell.fails(&["query", "photos", "-f", "absent.sql"], &["absent.sql"]);
    shell.fails(&["query", "photos", ".tables"], &[".tables", ".help"]);
    shell.fails(&["query", "photos", ".output xml"], &["usage", "records"]);
    shell.fails(&["query", "photos", "BEGIN;\n.use main"], &["transaction"]);
    shell.fails(&["query", "photos", ".show DELETE FROM dataset"], &["takes a query"]);
    shell.fails(&["query", "photos", ".show SELECT path"], &["no image"]);
}

#[test]
fn show_draws_an_image_in_its_own_colours() {
    let shell = Shell::with_photos();
    let drawn = shell.ok(&["query", "photos", ".show SELECT path, image WHERE _id = 5"]);
    let (picture, caption) = drawn.trim_end().rsplit_once('\n').unwrap();
    assert_eq!(caption, "shirt/05.jpg  <jpeg 25×30×3>");
    let block = "\x1b[38;2;100;100;100;48;2;100;100;100m▀";
    assert!(picture.lines().all(|line| line == block.repeat(48) + "\x1b[0m"), "{picture:?}");
    assert_eq!(picture.lines().count(), 20);
}

#[test]
fn records_give_a_line_to_each_cell() {
    let shell = Shell::with_photos();
    let out = shell.ok(&["query", "photos", "SELECT path, label LIMIT 1", "--output", "records"]);
    assert_eq!(out, "path   hat/00.jpg\nlabel  hat\n\n(1 row)\n");
}
