//! The tree of fragments, against a map.

use std::collections::BTreeMap;

use cenote_dataset::Snapshot;
use cenote_format::{
    Column, DType, ErrorKind, IdSet, RowId, Value,
    layout::{ManifestBuilder, ObjectName, ObjectType, Patch},
};
use rand::{Rng, rngs::StdRng};

use crate::fixtures::*;

type Model = BTreeMap<u64, Option<i64>>;

/// The snapshot with its nodes in a manifest, and empty caches.
async fn stored(snapshot: &Snapshot) -> Snapshot {
    let mut manifest =
        ManifestBuilder::new(ObjectName::new(ObjectType::Manifest, 0, rand::random()));
    let tree = manifest.add_tree(snapshot.tree()).unwrap();
    snapshot.storage().put_manifest(manifest).await.unwrap();
    snapshot.with_tree(tree)
}

fn height(snapshot: &Snapshot) -> u8 {
    snapshot.tree().roots().map(|root| root.height).max().unwrap_or(0)
}

/// Writes cells, each in a chunk of its own so that fragments fill quickly.
async fn write(
    snapshot: &Snapshot,
    model: &mut Model,
    ids: Vec<u64>,
    random: &mut StdRng,
) -> Patch {
    let (mut writer, schema) = (writer(snapshot, 0), snapshot.schema());
    for id in ids {
        let value = random.random_bool(0.9).then(|| random.random::<i64>());
        let row = [("c", Value::from(value))];
        match model.insert(id, value) {
            Some(_) => writer.update_row(schema, RowId(id), row).unwrap(),
            None => writer.append_row(schema, RowId(id), row).unwrap(),
        }
        writer.close(schema.columns()[0].id());
    }
    writer.flush().await.unwrap().into()
}

async fn assert_matches(snapshot: &Snapshot, model: &Model, random: &mut StdRng) {
    let all: Vec<u64> = model.keys().copied().collect();
    assert_eq!(snapshot.len(), all.len() as u64);
    assert_eq!(snapshot.row_ids().await.unwrap(), ids(all.clone()).into_iter().collect());
    let positions: Vec<u64> =
        (0..all.len().min(60)).map(|_| random.random_range(0..snapshot.len())).collect();
    let found = snapshot.ids_at(&positions).await.unwrap();
    assert_eq!(found, ids(positions.iter().map(|at| all[*at as usize])));
    let expected: Vec<Value> = found.iter().map(|id| model[&id.0].into()).collect();
    assert_eq!(snapshot.take("c", &found).await.unwrap(), expected);
}

#[tokio::test]
async fn patches_agree_with_a_map_and_unshared_covers_every_change() {
    let mut random = random(7);
    let mut snapshot = column_of(Column::scalar("c", DType::I64), []).await;
    let column = snapshot.schema().columns()[0].id();
    let (mut model, mut end, mut tallest) = (Model::new(), 0, 0);
    for step in 0..70 {
        let (before, old) = (snapshot.clone(), model.clone());
        let start = random.random_range(0..=end);
        let near =
            |length: u64| model.range(start..start + length).map(|(id, _)| *id).collect::<Vec<_>>();
        let patch = match if step < 6 { 0 } else { random.random_range(0..6) } {
            _ if step == 65 => {
                let delete = ids(std::mem::take(&mut model).into_keys()).into_iter().collect();
                Patch { delete, ..Patch::default() }
            }
            0 => {
                let count = if step < 6 { 400 } else { 40 };
                end += count + 10;
                write(&snapshot, &mut model, (end - count..end).collect(), &mut random).await
            }
            1 => {
                // As in a merge, rows may also come back between others.
                let scattered = (0..8).map(|_| random.random_range(0..end)).collect();
                write(&snapshot, &mut model, scattered, &mut random).await
            }
            2 => {
                write(&snapshot, &mut model, (start..end.min(start + 50)).collect(), &mut random)
                    .await
            }
            3 => {
                let cleared = near(70);
                model.extend(cleared.iter().map(|id| (*id, None)));
                let clear = [(column, ids(cleared).into_iter().collect())].into();
                Patch { clear, ..Patch::default() }
            }
            _ => {
                let gone = near(if step % 3 == 0 { 200 } else { 5 });
                model.retain(|id, _| !gone.contains(id));
                Patch { delete: ids(gone).into_iter().collect(), ..Patch::default() }
            }
        };
        snapshot = snapshot.patched(&patch).await.unwrap();
        if step % 4 != 0 {
            snapshot = stored(&snapshot).await;
        }
        tallest = tallest.max(height(&snapshot));
        let reader = if step % 8 == 1 { cold(&snapshot) } else { snapshot.clone() };
        assert_matches(&reader, &model, &mut random).await;

        let unshared = before.unshared(&snapshot).await.unwrap();
        assert_eq!(unshared, snapshot.unshared(&before).await.unwrap());
        let changed = old.keys().chain(model.keys()).filter(|id| old.get(id) != model.get(id));
        assert!(changed.into_iter().all(|id| unshared.contains(RowId(*id))), "step {step}");
        assert!(snapshot.unshared(&snapshot).await.unwrap().is_empty());
        if step % 16 == 0 {
            assert_matches(&before, &old, &mut random).await;
        }
    }
    assert_eq!(tallest, 2);
}

#[tokio::test]
async fn a_small_change_to_a_tall_tree_touches_one_path() {
    let (mut random, mut model) = (random(8), Model::new());
    let empty = column_of(Column::scalar("c", DType::I64), []).await;
    let rows = write(&empty, &mut model, (0..2500).collect(), &mut random).await;
    let tall = cold(&stored(&empty.patched(&rows).await.unwrap()).await);
    assert_eq!(height(&tall), 2);

    let (_, cost) = costed(&tall, tall.get("c", RowId(700))).await;
    assert_eq!(cost.reads, 3);
    let update = write(&tall, &mut model, vec![700], &mut random).await;
    let (updated, cost) = costed(&tall, tall.patched(&update)).await;
    let (unshared, more) = costed(&tall, tall.unshared(&updated)).await;
    assert!(unshared.contains(RowId(700)) && unshared.len() < 40 && cost.reads + more.reads == 0);

    let append = write(&tall, &mut model, vec![2500], &mut random).await;
    let (appended, cost) = costed(&tall, tall.patched(&append)).await;
    assert!(cost.reads == 1 && appended.tree().body == tall.tree().body);

    let missing = IdSet::from(2499..2501);
    assert_fails(tall.require(&missing).await, ErrorKind::NotFound, "no row has the _id 2500");
    assert_fails(tall.get("c", RowId(u64::MAX)).await, ErrorKind::NotFound, "no row has the _id");
    assert_fails(tall.ids_at(&[0, 2500]).await, ErrorKind::NotFound, "there are 2500 rows");
}
