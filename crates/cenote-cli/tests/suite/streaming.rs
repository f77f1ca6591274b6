//! `stream`.

use serde_json::json;

use crate::harness::Shell;

fn batches(shell: &Shell, options: &[&str]) -> Vec<Vec<u64>> {
    let args =
        ["stream", "photos", "--transform", "image=random-resized-crop:8,flip", "--print-ids"];
    shell
        .ok(&[&args, options].concat())
        .lines()
        .map(|line| serde_json::from_str(line).expect("a list of ids"))
        .collect()
}

#[test]
fn ranks_split_each_global_batch_and_resume_at_any_step() {
    let shell = Shell::with_photos();
    let whole = batches(&shell, &["--batch-size", "4", "--seed", "7"]);
    let mut ids = whole.concat();
    assert!(!ids.is_sorted());
    ids.sort();
    assert_eq!(ids, (0..12).collect::<Vec<_>>());

    let options = [
        "--batch-size",
        "2",
        "--seed",
        "7",
        "--rank",
        "1",
        "--world-size",
        "2",
        "--start-step",
        "1",
    ];
    let odd_slots: Vec<_> = whole[1..].iter().map(|batch| vec![batch[1], batch[3]]).collect();
    assert_eq!(batches(&shell, &options), odd_slots);
}

#[test]
fn a_query_streams_and_the_totals_count_its_rows() {
    let shell = Shell::with_photos();
    let query = "SELECT image, label WHERE label = 'shoes' ORDER BY path DESC";
    assert_eq!(batches(&shell, &["--query", query, "--shuffle", "none"]), [[11, 10, 9, 8]]);
    let totals = shell.json(&["stream", "photos", "--columns", "label,path", "--epochs", "3"]);
    assert!(totals["samples"] == 36 && totals["requests"].as_u64() > Some(0), "{totals}");
    shell.fails(&["stream", "photos", "--columns", "lable"], &["lable", "label"]);
    shell.exits(2, &["stream", "photos", "--transform", "image=blur"]);
}

#[test]
fn a_saved_state_resumes_on_another_world_size_and_is_refused_after_a_commit() {
    let shell = Shell::with_photos();
    let run = ["--batch-size", "4", "--seed", "7", "--shuffle", "blocks:2x2", "--epochs", "2"];
    let whole = batches(&shell, &run);
    assert_eq!(
        batches(&shell, &[&run[..], &["--steps", "4", "--save-state", "at"]].concat()),
        whole[..4]
    );
    let resume = ["--resume", "at", "--batch-size", "2", "--rank", "1", "--world-size", "2"];
    let odd_slots: Vec<_> = whole[4..].iter().map(|batch| vec![batch[1], batch[3]]).collect();
    assert_eq!(batches(&shell, &resume), odd_slots);

    let resume = ["stream", "photos", "--columns", "label", "--resume", "at"];
    let with = |more: &[&'static str]| [&resume[..], &["--batch-size", "4"], more].concat();
    shell.fails(&resume, &["global batch size of 4", "use a batch size of 4"]);
    shell.fails(&with(&["--query", "SELECT label"]), &["saved with no query"]);
    shell.fails(&with(&["--save-state", "absent/at"]), &["cannot save the state in absent/at"]);
    shell.ok(&["query", "photos", "UPDATE dataset SET path = 'x' WHERE _id = 0"]);
    shell.fails(&with(&[]), &["saved on commit", "open the dataset at the state's commit"]);
    assert_eq!(shell.json(&with(&["--at", "main~1"]))["samples"], 8);
    shell.write("at", "[]");
    shell.fails(&resume, &["at: it is not a loader's saved state"]);
}

#[test]
fn the_columns_take_the_forms_asked_for() {
    let shell = Shell::with_photos();
    let image = |options: &[&str]| {
        let column = &shell.json(&[&["stream", "photos"], options].concat())["columns"][0];
        json!([column["dtype"], column["shape"]])
    };
    shell.fails(&["stream", "photos"], &["cannot be stacked", "resize:224x224", "list or pad"]);
    assert_eq!(image(&["--collate", "image=pad"]), json!(["uint8", [12, 31, 30, 3]]));
    assert_eq!(image(&["--collate", "image=list"]), json!([null, null]));
    assert_eq!(image(&["--decode", "image=skip"]), json!([null, null]));
    let steps = "image=resize:8x9, normalize:imagenet, dtype:float16, channels-first";
    assert_eq!(image(&["--transform", steps]), json!(["float16", [12, 3, 8, 9]]));

    let slice = ["--query", "SELECT image[2:12, 5:25, 0:2] AS part"];
    assert_eq!(image(&slice), json!(["uint8", [12, 10, 20, 2]]));
    let resized = [&slice[..], &["--transform", "part=resize:5"]].concat();
    assert_eq!(image(&resized), json!(["uint8", [12, 5, 10, 2]]));
    shell.exits(2, &["stream", "photos", "--collate", "image=padd"]);

    let ranged = ["--collate", "image=pad", "--no-reduce-jpeg", "--pixel-range", "image=-1:0.5"];
    assert_eq!(image(&ranged), json!(["uint8", [12, 31, 30, 3]]));
    shell.fails(&["stream", "photos", "--pixel-range", "image=1:1"], &["two finite values"]);
    shell.exits(2, &["stream", "photos", "--pixel-range", "image=4095"]);
}

#[test]
fn a_corrupt_row_stops_the_run_or_is_skipped_and_counted() {
    let shell = Shell::with_pictures();
    shell.ok(&["import", "pictures", "photos", "--link"]);
    shell.write("pictures/shoes/09.jpg", "no longer a picture");
    for rows in [["--columns", "image"], ["--query", "SELECT image[0:9, 0:9] AS image"]] {
        let stream = |on_error| {
            let mut command = shell.command(&["stream", "photos", "--on-error", on_error]);
            command.args(rows).args(["--transform", "image=resize:4x4"]);
            let run = command.env("CENOTE_ALLOW_LINKS", shell.path("pictures")).output().unwrap();
            let [out, errors] = [run.stdout, run.stderr].map(|own| String::from_utf8(own).unwrap());
            (run.status.code(), out, errors)
        };
        let (status, _, error) = stream("fail");
        assert!(status == Some(1) && error.contains("row 9: column \"image\""), "{error}");
        let (status, out, warnings) = stream("skip");
        assert!(status == Some(0) && warnings.contains("skipped row 9: column"), "{warnings}");
        assert!(out.starts_with("11 samples") && out.contains("1 corrupt row skipped"), "{out}");
    }
}

#[test]
fn a_simulated_step_counts_as_the_consumers_time() {
    let shell = Shell::with_photos();
    let args =
        ["stream", "photos", "--columns", "label", "--batch-size", "4", "--step-time", "40ms"];
    let totals = shell.json(&args);
    assert!(
        totals["batches"] == 3 && totals["consumer_seconds"].as_f64() >= Some(0.12),
        "{totals}"
    );
    assert!(totals["waiting"].as_f64().is_some_and(|share| (0.0..1.0).contains(&share)));
    let summary = shell.ok(&args);
    assert!(
        summary.contains("label int64 4\n") && summary.contains("% in the consumer"),
        "{summary}"
    );
}
