//! Tables beside media, and beside each other.

use cenote_interop::{Format, OnError};
use serde_json::json;

use super::{cells, folder, read, refuse};
use crate::scratch::*;

#[test]
fn a_table_gives_its_columns_to_the_files_that_it_names() {
    let scratch = folder("test/0d4.jpg train/007.jpg train/0a1.jpg");
    scratch.write("labels.csv", "id,breed\n0a1,pug\n007,collie\n");
    scratch.write("sample_submission.csv", "id,breed\n0d4,pug\n");
    let paths = json!(["test/0d4.jpg", "train/007.jpg", "train/0a1.jpg"]);
    let expected = json!({
        "image": paths, "path": paths, "split": ["test", "train", "train"],
        "id": [null, "007", "0a1"], "breed": [null, "collie", "pug"],
    });
    for options in [options(), options().annotations(scratch.path("labels.csv"))] {
        let (dataset, report) = imported(&scratch.path(""), options.column_type("breed", "label"));
        assert_eq!(cells(&scratch, &dataset), expected);
        assert_eq!(classes(&dataset, "breed"), ["collie", "pug"]);
        assert_warns(&report.warnings, "no table names");
        assert_eq!(report.ignored_examples, ["sample_submission.csv"]);
    }
    assert_eq!(read(&scratch, options().exclude("train/007.jpg"))["breed"], json!([null, "pug"]));

    refuse(
        scratch.write("labels.csv", "id,breed\n0a1,pug\n0b2,pug\n"),
        &["labels.csv, line 3", "\"0b2\""],
    );
    assert_eq!(imported(&scratch.path(""), options().on_error(OnError::Skip)).1.rows_skipped, 1);
    let apart = options().annotations(scratch.write("labels.csv", "a,b\nx,y\n").path("labels.csv"));
    assert_refused(&unborn(), &scratch.path(""), apart, &["labels.csv", "no column"]);
}

#[test]
fn hugging_faces_metadata_is_read_in_each_split() {
    for (name, text) in [
        ("metadata.csv", "file_name,text,label\ncat/1.jpg,SPLIT,7\n"),
        ("metadata.jsonl", r#"{"file_name": "cat/1.jpg", "text": "SPLIT", "label": 7}"#),
    ] {
        let scratch = folder("test/cat/1.jpg train/cat/1.jpg");
        for split in ["test", "train"] {
            scratch.write(&format!("{split}/{name}"), text.replace("SPLIT", split));
        }
        let expected = json!({
            "image": ["test/cat/1.jpg", "train/cat/1.jpg"], "split": ["test", "train"],
            "file_name": ["cat/1.jpg", "cat/1.jpg"], "text": ["test", "train"], "label": [7, 7],
        });
        assert_eq!(read(&scratch, options()), expected);
    }
}

const WRITE_PARQUET: &str = "
import json, sys, pyarrow, pyarrow.parquet
pyarrow.parquet.write_table(pyarrow.table(json.loads(sys.argv[2])), sys.argv[1], row_group_size=1)
print(0)";

#[test]
#[ignore = "needs CENOTE_TEST_PYTHON"]
fn a_parquet_table_is_joined_as_one_of_text_is() {
    let write = |scratch: &Scratch, path: &str, columns: serde_json::Value| {
        python(WRITE_PARQUET, &[&scratch.path(path), &columns.to_string()]);
    };
    let scratch = folder("test/1.jpg train/1.jpg train/2.jpg");
    let train = json!({"file_name": ["2.jpg", "1.jpg"], "n": [2, 1], "x": [[[1], [2, 3]], []]});
    write(&scratch, "train/metadata.parquet", train);
    write(&scratch, "test/metadata.parquet", json!({"file_name": ["1.jpg"], "n": [0]}));
    let expected = json!({
        "image": ["test/1.jpg", "train/1.jpg", "train/2.jpg"], "split": ["test", "train", "train"],
        "file_name": ["1.jpg", "1.jpg", "2.jpg"], "n": [0, 1, 2], "x": [null, [], [[1], [2, 3]]],
    });
    assert_eq!(read(&scratch, options()), expected);

    let scratch = folder("in/7.jpg in/8.jpg");
    let import = || {
        let options = options().annotations(scratch.path("x.parquet"));
        options.column_type("id", "image").column_type("breed", "label")
    };
    write(&scratch, "x.parquet", json!({"id": [8, 7], "breed": ["pug", "collie"]}));
    let (dataset, _) = imported(&scratch.path("in"), import());
    assert_eq!(cells(&scratch, &dataset)["image"], json!(["in/7.jpg", "in/8.jpg"]));
    assert_eq!(json(&dataset, "breed"), json!(["collie", "pug"]));
    assert_eq!(classes(&dataset, "breed").len(), 2);
    write(&scratch, "x.parquet", json!({"id": [8, 9], "breed": ["pug", "pug"]}));
    assert_refused(&unborn(), &scratch.path("in"), import(), &["x.parquet, row 1", "\"9\""]);
}

#[test]
fn tables_that_are_named_for_splits_tell_namesakes_apart() {
    let scratch =
        folder("test_images/1.jpg train_images/0.jpg train_images/1.jpg train_masks/1.png");
    scratch.write("train.csv", "target,image\n0,1\n1,0\n").write("test.csv", "image\n1\n");
    scratch.write("train_sizes.csv", "name,size\n0.jpg,10\n1.jpg,11\n");
    let cells = read(&scratch, options());
    assert_eq!((&cells["target"], &cells["size"]), (&json!([null, 1, 0]), &json!([null, 10, 11])));
    assert_eq!(cells["mask"], json!([null, null, "train_masks/1.png"]));
    refuse(
        scratch.write("train_old.csv", "target,image\n5,1\n"),
        &["train.csv and train_old.csv", "--include"],
    );

    let scratch = folder("test/1.jpg train/1.jpg");
    refuse(scratch.write("labels.csv", "id,n\n1,5\n"), &["test/1.jpg or train/1.jpg", "--include"]);
    assert_eq!(read(&scratch, options().exclude("test"))["n"], json!([5]));

    let scratch = folder("images/a.jpg images/b.jpg");
    scratch.write("train.csv", "id,n\nb,1\n").write("valid.csv", "id,n\na,2\n");
    assert_eq!(read(&scratch, options())["split"], json!(["valid", "train"]));
}

#[test]
fn a_table_with_two_files_in_each_row_pairs_them_itself() {
    let scratch = folder("a.jpg b.jpg");
    scratch.write("pairs.csv", "left,right\na.jpg,b.jpg\n");
    let cells = read(&scratch, options());
    assert_eq!((&cells["left"], &cells["right"]), (&json!(["a.jpg"]), &json!(["b.jpg"])));
    refuse(scratch.images(&["c.jpg"]), &["c.jpg", "--exclude"]);
}

#[test]
fn only_parts_of_one_table_are_stacked() {
    let scratch = Scratch::new();
    scratch
        .write("train.csv", "id,age,lived\n1,22,0\n2,38,1\n")
        .write("test.csv", "id,age\n3,30\n");
    scratch.write("sample_submission.csv", "id,lived\n3,0\n").write("README.md", "?");
    let (dataset, report) = imported(&scratch.path(""), options());
    assert_eq!(json(&dataset, "id"), json!([3, 1, 2]));
    assert_eq!(report.ignored_examples, ["README.md", "sample_submission.csv"]);
    assert_eq!(report.reading, ["the rows are those of test.csv, train.csv, read as csv"]);
    assert_eq!(imported(&scratch.path("*.csv"), options()).1.rows_added, 3);
    assert_eq!(imported(&scratch.path("sample_submission.csv"), options()).1.rows_added, 1);

    for (path, text) in [
        ("stores.csv", "id,city\n1,Ulm\n"),
        ("train_labels.csv", "id,lived\n1,0\n"),
        ("stores.jsonl", r#"{"id": 1}"#),
        ("stores.xlsx", "?"),
    ] {
        refuse(scratch.write(path, text), &[path, "--include"]);
        assert_eq!(
            imported(&scratch.path(""), options().include("t???.csv").include("train.csv"))
                .1
                .rows_added,
            3
        );
        std::fs::remove_file(scratch.path(path)).unwrap();
    }
    scratch.write("stores.csv", "id,city\n1,Ulm\n");
    assert_eq!(imported(&scratch.path(""), options().format(Format::Csv)).1.rows_added, 4);

    let scratch = Scratch::new();
    scratch.write("north.csv", "a,b\n1,2\n").write("south.csv", "b,a\n3,4\n");
    assert_eq!(read(&scratch, options())["a"], json!([1, 4]));

    let scratch = Scratch::new();
    scratch.write("part1.csv", "a,b\n1,2\n").write("part2.csv", "a,b,c\n3,4,5\n");
    assert_eq!(read(&scratch, options())["c"], json!([null, 5]));
    refuse(scratch.write("part2.csv", "a,c\n3,5\n"), &["part1.csv (a, b) and part2.csv (a, c)"]);
}

#[test]
fn a_table_of_classes_or_epochs_is_not_joined_by_its_numbers() {
    let scratch = folder("cat/0.jpg cat/1.jpg cat/2.jpg dog/3.jpg dog/4.jpg");
    for classes in ["id,label\n0,cat\n1,dog\n", "id,name\n7,cat\n8,dog\n"] {
        let (dataset, report) = imported(&scratch.write("labels.csv", classes).path(""), options());
        assert_eq!(json(&dataset, "label"), json!(["cat", "cat", "cat", "dog", "dog"]));
        assert_eq!(report.ignored_examples, ["labels.csv"]);
    }
    for stray in [
        "epoch,loss\n0,0.9\n1,0.5\n2,0.4\n3,0.3\n",
        "id,colour\n0,red\n1,blue\n",
        "camera,image_width\na,4\nb,4\n",
    ] {
        refuse(scratch.write("other.csv", stray), &["--exclude other.csv", "COLUMN=image"]);
    }
    scratch.write("other.csv", "id,colour\n0,red\n1,blue\n");
    let colours = &read(&scratch, options().column_type("id", "image"))["colour"];
    assert_eq!(*colours, json!(["red", "blue", null, null, null]));
}

#[test]
fn a_tables_labels_and_the_folders_become_one_column_only_if_they_agree() {
    let scratch = folder("test/d.jpg train/cat/a.jpg train/cat/b.jpg train/dog/c.jpg");
    scratch.write("some.csv", "id,label,split\na,Cat,val\nd,eel,test\n");
    let (dataset, _) = imported(&scratch.path(""), options());
    assert_eq!(json(&dataset, "label"), json!(["eel", "cat", "cat", "dog"]));
    assert_eq!(classes(&dataset, "label"), ["cat", "dog", "eel"]);
    assert_eq!(json(&dataset, "split"), json!(["test", "val", "train", "train"]));

    for rows in ["a,dog\nb,cat\nc,dog\n", "a,0\n", "d,1\n"] {
        scratch.write("some.csv", format!("id,label\n{rows}"));
        refuse(&scratch, &["some.csv gives", "--folders split/folder", "--exclude some.csv"]);
    }
    let both = read(&scratch, options().folders("split/folder"));
    assert_eq!(both["label"], json!([1, null, null, null]));
    assert_eq!(both["folder"], json!([null, "cat", "cat", "dog"]));
}
