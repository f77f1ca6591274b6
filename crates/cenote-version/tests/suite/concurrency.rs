//! What a commit does when another writer came first.

use cenote_format::{Column, DType, ErrorKind::*, RowId};

use crate::{
    faulty::{Client, Fault},
    pets::*,
};

#[tokio::test]
async fn appends_other_cells_and_other_branches_all_land() {
    let main = pets(3).await;
    let side = main.create_branch("side").await.unwrap();
    let txs = [
        appending(&main, 3..5).await,
        setting(&side, 0, "n", 99i64).await,
        appending(&side, 50..51).await,
        appending(&main, 5..6).await,
        setting(&main, 0, "n", 10i64).await,
        setting(&main, 0, "label", "dog").await,
        setting(&main, 1, "n", 11i64).await,
        deleting(&main, 2).await,
        deleting(&main, 2).await,
    ];
    let mut ids = Vec::new();
    for tx in txs {
        ids.extend(tx.commit().await.unwrap().rows);
    }
    assert_eq!(ids, [3, 4, 5, 6]);
    assert_eq!(show(&main, "n").await, "10 11 3 4 5");
    assert_eq!(show(&main, "label").await, "dog cat cat cat cat");
    assert_eq!(show(&side, "n").await, "99 1 2 50");
}

#[tokio::test]
async fn one_cell_conflicts_unless_the_values_are_equal() {
    let main = pets(1).await;
    let other = reopen(&main).await;
    let (same, differs, as_before) = (
        setting(&other, 0, "photo", photo(5)).await,
        setting(&other, 0, "photo", photo(6)).await,
        setting(&other, 0, "photo", photo(0)).await,
    );
    set(&main, 0, "photo", photo(5)).await;
    fails(differs.commit().await, Conflict, "_id 0, column \"photo\"");
    assert_eq!(head(&other), head(&main), "a conflict moves the handle");
    fails(as_before.commit().await, Conflict, "_id 0");
    same.commit().await.unwrap();
    assert_eq!(reopen(&main).await.snapshot().get("photo", RowId(0)).await.unwrap(), photo(5));
}

#[tokio::test]
async fn an_update_and_a_delete_of_one_row_conflict_in_either_order() {
    for delete_first in [false, true] {
        let main = pets(2).await;
        let (update, delete) = (setting(&main, 0, "n", 5i64).await, deleting(&main, 0).await);
        let (first, second) = if delete_first { (delete, update) } else { (update, delete) };
        first.commit().await.unwrap();
        fails(second.commit().await, Conflict, "_id 0: deleted");
        assert_eq!(show(&main, "n").await, if delete_first { "1" } else { "5 1" });
    }
}

#[tokio::test]
async fn a_change_to_what_was_read_conflicts() {
    let main = pets(2).await;
    let reading = async |column: Option<&str>| {
        let mut tx = setting(&main, 0, "photo", photo(9)).await;
        match column {
            Some(column) => tx.depend_on_column(column).unwrap(),
            None => tx.depend_on_rows(),
        }
        tx
    };
    let (n, label, rows) =
        (reading(Some("n")).await, reading(Some("label")).await, reading(None).await);
    set(&main, 1, "n", 5i64).await;
    main.compact(None).await.unwrap();
    fails(n.commit().await, Conflict, "column \"n\"");
    label.commit().await.unwrap();
    rows.commit().await.unwrap();

    let (n, label, rows) =
        (reading(Some("n")).await, reading(Some("label")).await, reading(None).await);
    append(&main, 2..3).await;
    alter(&main, |tx| tx.rename_class("label", "cat", "lion")).await;
    fails(rows.commit().await, Conflict, "added or deleted rows");
    fails(label.commit().await, Conflict, "column \"label\"");
    n.commit().await.unwrap();
}

#[tokio::test]
async fn compaction_gives_up_what_changed_and_makes_nobody_conflict() {
    let client = Client::new();
    let main = pets_in(client.store(), 2).await;
    append(&main, 2..4).await;
    let other = cenote_version::Dataset::open(client.direct()).await.unwrap();
    let slow = setting(&other, 3, "n", 30i64).await;
    client.once(Fault::Pause, |request| request.adds_entry());
    let meanwhile = async {
        set(&other, 0, "n", 10i64).await;
        delete(&other, 1).await;
    };
    let report = client.pause(main.compact(None), meanwhile).await.0.unwrap();
    assert_eq!((report.cells, report.cells_given_up), (8, 4));
    slow.commit().await.unwrap();
    assert_eq!(show(&main, "n").await, "10 2 30");
}

#[tokio::test]
async fn writers_that_each_add_a_class_do_not_mix_their_labels() {
    let main = pets(2).await;
    let mut txs = Vec::new();
    for (id, class) in [(0, "cow"), (1, "hen")] {
        let mut tx = begin(&main).await;
        tx.add_classes("label", [class]).unwrap();
        tx.update(RowId(id), [("label", 2.into())]).await.unwrap();
        txs.push(tx);
    }
    for tx in txs {
        tx.commit().await.unwrap();
    }
    assert_eq!(show(&main, "label").await, "cow hen");
    assert_eq!(classes(&main, "label"), ["cat", "dog", "cow", "hen"]);
}

#[tokio::test]
async fn writes_follow_a_renamed_column_and_conflict_with_a_dropped_one() {
    let main = pets(1).await;
    let (renamed, dropped) = (setting(&main, 0, "n", 5i64).await, appending(&main, 1..2).await);
    let mut same_name = begin(&main).await;
    same_name.add_column(Column::scalar("count", DType::F32)).unwrap();
    alter(&main, |tx| tx.rename_column("n", "count")).await;
    drop_column(&main, "photo").await;
    renamed.commit().await.unwrap();
    fails(dropped.commit().await, Conflict, "\"photo\" is dropped");
    fails(same_name.commit().await, Conflict, "\"count\" names one column");
    assert_eq!(show(&main, "count").await, "5");
}

#[tokio::test]
async fn a_drop_lands_after_an_append_and_not_after_an_update() {
    let main = pets(1).await;
    let (mut photo, mut n) = (begin(&main).await, begin(&main).await);
    photo.drop_column("photo").await.unwrap();
    n.drop_column("n").await.unwrap();
    append(&main, 1..2).await;
    set(&main, 0, "n", 5i64).await;
    photo.commit().await.unwrap();
    fails(n.commit().await, Conflict, "\"n\" is dropped");
    assert_eq!(names(&main), ["n", "label"]);
    assert_intact(main.store()).await;
}

#[tokio::test]
async fn a_commit_to_a_deleted_branch_is_refused() {
    let main = pets(1).await;
    let tx = appending(&main.create_branch("side").await.unwrap(), 1..2).await;
    main.delete_branch("side").await.unwrap();
    fails(tx.commit().await, NotFound, "no branch \"side\"");
    assert_eq!(main.branches().await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_increments_lose_none() {
    let main = pets(1).await;
    let increment = async |main: cenote_version::Dataset| {
        for _ in 0..10 {
            loop {
                let mut tx = begin(&main).await;
                tx.depend_on_column("n").unwrap();
                let n = tx.snapshot().await.unwrap().get("n", RowId(0)).await.unwrap();
                tx.update(RowId(0), [("n", (n.as_i64().unwrap() + 1).into())]).await.unwrap();
                match tx.commit().await {
                    Ok(_) => break,
                    Err(error) => assert_eq!(error.kind(), Conflict),
                }
            }
        }
    };
    let tasks = (0..6).map(|_| tokio::spawn(increment(main.clone())));
    futures::future::try_join_all(tasks).await.unwrap();
    assert_eq!(show(&main, "n").await, "60");
}
