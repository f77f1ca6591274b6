//! Views and a loader's state as the first release saved them, in `tests/data/released-views`.

use std::path::Path;

use cenote_store::{Store, block_on};
use cenote_tql::{Outcome, Query, Session};
use cenote_version::{Dataset, IfTaken};

use crate::fixture::{check, text};

/// A copy, in which both branches have lost their rows since the views were saved.
fn released() -> Dataset {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/released-views/dataset");
    let store = Store::memory();
    block_on(async { Dataset::open(folder.to_str().unwrap()).await?.copy(&store).await }).unwrap();
    let [main, side] =
        ["main", "side"].map(|name| block_on(Dataset::open_at(&store, name)).unwrap());
    check(&main, "DELETE FROM dataset => 4");
    check(&side, "DELETE FROM dataset => 4");
    main
}

/// Those of opening a view, which reading it after `FROM` must give too.
fn warnings(dataset: &Dataset, name: &str) -> Vec<String> {
    let opened = block_on(dataset.view(name)).unwrap().warnings().to_vec();
    let read = block_on(Session::new(dataset).execute(&format!("SELECT * FROM {name}"))).unwrap();
    assert!(matches!(read, Outcome::Rows(rows) if rows.warnings() == opened), "{name}");
    opened
}

/// Runs the statement at the end of a message.
fn follow(dataset: &Dataset, message: &str) {
    let statement = &message[message.find("ALTER VIEW").unwrap()..];
    assert_eq!(text(&mut Session::new(dataset), statement), "");
}

#[test]
fn a_view_keeps_the_meaning_that_it_was_saved_with() {
    let dataset = released();
    for _ in 0..2 {
        check(
            &dataset,
            "
            SELECT _id FROM nearest => 1; 0
            SELECT _id FROM ones => 1; 3
            SELECT * FROM counts => 0|3; 1|1
            SELECT _id FROM large => 2; 3
        ",
        );
        for name in ["nearest", "counts", "large"] {
            assert_eq!(warnings(&dataset, name), [""; 0]);
        }
        assert!(warnings(&dataset, "ones")[0].contains("by class number"));
        check(&dataset, "ALTER VIEW nearest SAVE AGAIN =>\nALTER VIEW ones SAVE AGAIN =>");
    }
}

#[test]
fn a_view_whose_rows_were_corrected_says_so_and_is_saved_again_on_its_own_commits() {
    let dataset = released();
    let old = block_on(dataset.saved_view("negative")).unwrap();
    let query = old.query.replace("'side'", &format!("'{}'", old.commit));
    let session = &mut Session::new(&dataset);
    session.set_seed(7);
    let right = text(session, &query);
    assert_eq!((old.rows, right.split("; ").count()), (3, 2));
    // The outer view keeps the inner one as it was, so each is saved again by itself.
    for name in ["negative", "nested"] {
        let error = block_on(dataset.view(name)).unwrap_err().to_string();
        assert!(
            error.contains("an earlier Cenote saved it, whose answer has been corrected"),
            "{error}"
        );
        check(&dataset, &format!("SELECT COUNT(*) FROM {name} => error: has been corrected"));
        follow(&dataset, &error);
        check(&dataset, &format!("SELECT a FROM {name} => {right}"));
        assert_eq!(warnings(&dataset, name), [""; 0]);
    }
    let new = block_on(dataset.saved_view("negative")).unwrap();
    assert_eq!((new.commit, new.seed, new.query), (old.commit, 7, old.query));
}

#[test]
fn a_view_of_aggregates_that_may_have_been_corrected_says_so() {
    let dataset = released();
    let [warning] = warnings(&dataset, "least").try_into().unwrap();
    assert!(warning.contains("corrected"), "{warning}");
    follow(&dataset, &warning);
    assert_eq!(warnings(&dataset, "least"), [""; 0]);
    // The first release gave 5 for the first group.
    check(&dataset, "SELECT * FROM least => 0|-1; 1|2");
}

#[test]
fn a_state_lists_the_batches_that_its_loader_delivered() {
    let state = include_str!("../data/released-views/state.json");
    check(&released(), &format!("SELECT _id FROM batches('{}') => 1; 0", state.trim()));
}

#[test]
fn what_cannot_be_saved_again_or_opened_is_refused() {
    let dataset = released();
    let mut newer = block_on(dataset.saved_view("counts")).unwrap().record().clone();
    newer.rules = 99;
    block_on(dataset.save_view("newer", newer, IfTaken::Refuse)).unwrap();
    check(
        &dataset,
        "
        SELECT * FROM newer => error: a newer Cenote saved it; upgrade
        ALTER VIEW countz SAVE AGAIN => error: did you mean \"counts\"
        ALTER VIEW counts RENAME TO other => error: expected SAVE AGAIN
        CREATE MATERIALIZED VIEW kept AS SELECT * FROM counts =>
        ALTER VIEW kept SAVE AGAIN => error: CREATE OR REPLACE MATERIALIZED VIEW
    ",
    );
}

#[test]
fn an_earlier_view_of_a_file_opens_or_tells_of_a_correction() {
    let (dataset, folder) = (released(), tempfile::tempdir().unwrap());
    dataset.allow_links(folder.path().to_str().unwrap()).unwrap();
    let file = folder.path().join("a.csv");
    std::fs::write(&file, "n\n1\n").unwrap();
    check(&dataset, &format!("CREATE VIEW current AS SELECT n FROM {file:?} =>"));
    for corrections in [0, 1] {
        let mut record = block_on(dataset.saved_view("current")).unwrap().record().clone();
        record.corrections = corrections;
        block_on(dataset.save_view("same", record.clone(), IfTaken::Replace)).unwrap();
        record.digest += 1;
        block_on(dataset.save_view("other", record, IfTaken::Replace)).unwrap();
        check(
            &dataset,
            "SELECT n FROM same => 1\nSELECT n FROM other => error: has been corrected",
        );
    }
}
