//! Branches, tags, references, the log and diffs.

use cenote_format::{Column, ErrorKind::*, IdSet, RowId, Value};
use cenote_version::{Dataset, parse_time};
use chrono::{FixedOffset, SecondsFormat, TimeDelta};

use crate::pets::*;

#[tokio::test]
async fn every_form_of_reference_names_its_commit() {
    let main = pets(1).await;
    let first = main.commit().unwrap();
    main.create_tag("v1").await.unwrap();
    let side = main.create_branch("fix/labels").await.unwrap();
    append(&side, 1..2).await;
    let on_side = side.commit().unwrap();
    append(&main, 2..3).await;
    let second = head(&main);
    merge(&main, "fix/labels").await;

    let (id, time) =
        (first.id.to_string(), on_side.time.to_rfc3339_opts(SecondsFormat::Micros, true));
    let east = on_side.time.with_timezone(&FixedOffset::east_opt(7200).unwrap()).to_rfc3339();
    let just_before = (on_side.time - TimeDelta::microseconds(1)).to_rfc3339();
    for (reference, expected) in [
        ("main", head(&main)),
        ("main~0", head(&main)),
        ("main~", second),
        ("main~1~1", first.id),
        ("main~2", first.id),
        ("fix/labels", on_side.id),
        ("v1", first.id),
        (&id, first.id),
        (&id[..4], first.id),
        (&first.id.short().to_uppercase(), first.id),
        (&format!("{second:?}~1"), first.id),
        (&time, first.id),
        (&on_side.time.to_string(), first.id),
        (&format!("fix/labels@{time}"), on_side.id),
        (&format!("fix/labels@{east}"), on_side.id),
        (&format!("fix/labels@{just_before}"), first.id),
        (&format!("fix/labels@{time}~1"), first.id),
        ("9999-01-01", head(&main)),
    ] {
        let at = Dataset::open_at(main.store(), reference).await.unwrap();
        assert_eq!(head(&at), expected, "{reference}");
        assert_eq!(at.branch().is_some(), ["main", "fix/labels"].contains(&reference));
    }
    assert_eq!(head(&side.at(&time).await.unwrap()), on_side.id);

    let wrong_tail = format!("{}{}", &id[..31], if id.ends_with('0') { 1 } else { 0 });
    for unknown in ["", "~1", "é", &id[..3], &wrong_tail, "00000000", "ffffffffffff"] {
        fails(main.at(unknown).await, NotFound, "no branch, tag, commit or time");
    }
    fails(main.at("mian").await, NotFound, "main");
    fails(main.at("main~99999999999").await, NotFound, "before the first commit");
    fails(main.at("main~x").await, InvalidInput, "number");
    fails(main.at("2001-01-01").await, NotFound, "there was no branch");
    fails(main.at("main@noon").await, InvalidInput, "not a time");
}

#[test]
fn times_are_read_as_people_write_them() {
    let expected = parse_time("2026-03-01T14:30:00Z").unwrap();
    for text in [
        "2026-03-01 14:30",
        "2026-03-01T14:30Z",
        " 2026-03-01 14:30:00 UTC",
        "2026-03-01T16:30:00+02:00",
    ] {
        assert_eq!(parse_time(text).unwrap(), expected, "{text}");
    }
    assert_eq!(parse_time("2026-03-01").unwrap(), expected - TimeDelta::minutes(870));
    fails(parse_time("2026-02-30"), InvalidInput, "not a time");
}

#[tokio::test]
async fn branches_and_tags_come_and_go() {
    let main = pets(1).await;
    let tagged = head(&main);
    main.create_tag("v1").await.unwrap();
    let side = main.create_branch("side").await.unwrap();
    append(&side, 1..2).await;
    append(&main, 2..3).await;
    assert_eq!(main.tags().await.unwrap(), [("v1".into(), tagged)].into());
    assert_eq!(main.branches().await.unwrap()["side"], head(&side));
    for name in
        ["", "a b", "a~1", "a@b", "-x", "2026-01-01", "0123456789ab", "side", "v1", "a\u{1b}"]
    {
        fails(main.create_branch(name).await, InvalidInput, "cannot use the name");
        fails(main.create_tag(name).await, InvalidInput, "cannot use the name");
    }

    let fixed = main.at("v1").await.unwrap();
    fails(fixed.transaction("x").await, InvalidInput, "only a branch");
    fails(fixed.merge("side").await, InvalidInput, "only a branch");
    fails(fixed.compact(None).await, InvalidInput, "only a branch");
    fixed.refresh().await.unwrap();
    assert_eq!(show(&fixed.create_branch("old").await.unwrap(), "n").await, "0");

    fails(main.delete_branch("main").await, InvalidInput, "cannot be deleted");
    fails(main.delete_branch("v1").await, NotFound, "no branch");
    assert_eq!(main.delete_tag("v1").await.unwrap(), tagged);
    assert!(reopen(&main).await.tags().await.unwrap().is_empty());
    let deleted = main.delete_branch("side").await.unwrap();
    assert_eq!(main.at(&deleted.short()).await.unwrap().snapshot().len(), 2);
}

#[tokio::test]
async fn a_handle_moves_only_with_its_clones_or_on_refresh() {
    let main = pets(1).await;
    let (clone, other) = (main.clone(), main.at("main").await.unwrap());
    append(&main, 1..2).await;
    assert_eq!((clone.snapshot().len(), other.snapshot().len()), (2, 1));
    other.refresh().await.unwrap();
    assert_eq!(other.snapshot().len(), 2);
}

#[tokio::test]
async fn the_log_has_each_ancestor_once_newest_first() {
    let main = pets(1).await;
    let side = main.create_branch("side").await.unwrap();
    for n in 0..20 {
        append(if n % 2 == 0 { &main } else { &side }, n..n + 1).await;
    }
    let parents = [head(&main), head(&side)];
    append(&main.create_branch("unrelated").await.unwrap(), 0..1).await;
    merge(&main, "side").await;
    let log = reopen(&main).await.log(None).await.unwrap();
    assert_eq!((log.len(), log[0].rows, &log[0].parents[..]), (23, 21, &parents[..]));
    assert_eq!(
        (&*log[0].message, &*log[22].message),
        ("Merge side into main", "Create the dataset")
    );
    assert!(log.is_sorted_by(|a, b| a.time > b.time));
    assert_eq!(main.log(Some(3)).await.unwrap(), log[..3]);
}

fn ids<const N: usize>(ids: [u64; N]) -> IdSet {
    ids.into_iter().map(RowId).collect()
}

#[tokio::test]
async fn a_diff_has_the_cells_whose_values_differ_and_the_schema() {
    let main = pets(5).await;
    main.create_tag("v1").await.unwrap();
    let mut tx = appending(&main, 5..6).await;
    tx.add_column(Column::text("note")).unwrap();
    tx.rename_column("n", "count").unwrap();
    tx.drop_column("photo").await.unwrap();
    tx.rename_class("label", "cat", "lion").unwrap();
    tx.add_classes("label", ["cow"]).unwrap();
    tx.metadata_mut(Some("label")).unwrap().insert("by".into(), "model".into());
    tx.delete([RowId(0)]).await.unwrap();
    tx.update(RowId(1), [("count", 1i64.into()), ("note", Value::Null)]).await.unwrap();
    tx.update(RowId(2), [("count", Value::Null), ("label", "cow".into())]).await.unwrap();
    tx.update(RowId(3), [("note", "".into())]).await.unwrap();
    tx.commit().await.unwrap();
    main.compact(None).await.unwrap();

    let diff = main.diff("v1", "main").await.unwrap();
    assert_eq!((diff.added(), diff.deleted(), diff.updated()), (ids([5]), ids([0]), ids([2, 3])));
    let columns: Vec<_> = diff.columns().collect();
    assert_eq!(columns, [("count", &ids([2])), ("label", &ids([2])), ("note", &ids([3]))]);
    assert_eq!((diff.from().len(), diff.column_before("count").unwrap().name()), (5, "n"));
    let changes: Vec<_> = diff.schema().iter().map(ToString::to_string).collect();
    let expected = [
        r#"dropped column "photo""#,
        r#"renamed column "n" to "count""#,
        r#"renamed class "cat" of "label" to "lion""#,
        r#"added class "cow" to "label""#,
        r#"set metadata "by" of "label" to "model""#,
        r#"added column "note" (text)"#,
    ];
    assert_eq!(changes, expected);

    let back = main.diff("main", "v1").await.unwrap();
    assert_eq!((back.added(), back.updated()), (ids([0]), ids([1, 2, 3, 4])));
    let compaction = main.diff("main~1", "main").await.unwrap();
    assert!(compaction.updated().is_empty() && compaction.schema().is_empty());
}
