//! `stream`.

use crate::harness::Shell;

fn batches(shell: &Shell, options: &[&str]) -> Vec<Vec<u64>> {
    let args =
        ["stream", "photos", "--transform", "image=random-resized-crop:8,flip", "--print-ids"];
    shell
        .ok(&[&args, options].concat())
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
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
