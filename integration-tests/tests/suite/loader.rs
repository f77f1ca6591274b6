//! The loader on real datasets and on queries.

use std::{collections::BTreeSet, env, path::Path};

use cenote::interop::{ImportOptions, import};
use cenote::prelude::*;
use cenote::{Result, Tensor, View};

/// Rows whose `x` counts from `first`. One in five is of the class `rare`.
async fn create(folder: &Path, first: i64, rows: i64) -> Result<Dataset> {
    let schema = [Column::scalar("x", DType::I64), Column::label("label", ["common", "rare"])];
    let dataset = Dataset::create(folder, Schema::new(schema)?).await?;
    let mut transaction = dataset.transaction("Add rows").await?;
    for x in first..first + rows {
        transaction.append([("x", x.into()), ("label", i32::from(x % 5 == 0).into())]).await?;
    }
    transaction.commit().await?;
    Ok(dataset)
}

fn xs(epoch: impl Iterator<Item = Result<cenote::Batch>>) -> Result<Vec<Vec<i64>>> {
    epoch.map(|batch| batch?.array("x")?.to_vec()).collect()
}

/// Stops an epoch of the query after two steps, and ends it on three ranks that each open the
/// dataset and run the query anew. It gives the epoch's values of `x`, and the state.
fn resumes(folder: &Path, tql: &str) -> Result<(Vec<i64>, LoaderState)> {
    let view = |at| block_on(async { Dataset::open_at(folder, at).await?.query(tql).await });
    let loader = Loader::builder(view("main")?).batch_size(6).shuffle_with(Shuffle::Blocks, 3);
    let loader = loader.build()?;
    let (whole, mut epoch) = (xs(loader.epoch(1))?, loader.epoch(1));
    assert_eq!(xs(epoch.by_ref().take(2))?, whole[..2]);
    let state = LoaderState::from_json(&epoch.state()?.to_json())?;
    assert_eq!(state.query(), Some(tql));

    for rank in 0..3 {
        let view: View = view(state.commit().expect("a commit"))?;
        let loader = Loader::builder(view).batch_size(2).last_batch(cenote::LastBatch::Short);
        let loader = loader.rank(rank, 3).resume(&state).build()?;
        let own = |all: &Vec<i64>| Vec::from_iter(all.iter().copied().skip(rank).step_by(3));
        assert_eq!(xs(loader.epoch(1))?, Vec::from_iter(whole[2..].iter().map(own)), "{tql}");
    }
    Ok((whole.concat(), state))
}

#[test]
fn weighted_and_balanced_views_resume_on_another_world_size() -> Result<()> {
    let folder = tempfile::tempdir()?;
    block_on(create(folder.path(), 0, 53))?;
    let rare = |xs: &[i64]| xs.iter().filter(|&x| x % 5 == 0).count();

    let weighted = "SELECT x SAMPLE BY MAX_WEIGHT(label = 'rare': 16, TRUE: 1) LIMIT 101";
    let (drawn, _) = resumes(folder.path(), weighted)?;
    assert!(drawn.len() == 101 && rare(&drawn) > 65, "{drawn:?}");

    let balanced =
        "SELECT x QUALIFY ROW_NUMBER() OVER (PARTITION BY label ORDER BY RANDOM()) <= 10";
    let (drawn, _) = resumes(folder.path(), balanced)?;
    assert_eq!((drawn.len(), BTreeSet::from_iter(&drawn).len(), rare(&drawn)), (20, 20, 10));
    Ok(())
}

#[test]
fn a_view_of_two_datasets_resumes_until_the_other_one_moves() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [own, other] = ["own", "other"].map(|name| folder.path().join(name));
    let dataset = block_on(create(&own, 0, 17))?;
    let second = block_on(create(&other, 100, 12))?;
    let mixed = format!("SELECT x FROM dataset UNION ALL SELECT x FROM {other:?}");
    let (mut seen, state) = resumes(&own, &mixed)?;
    seen.sort_unstable();
    assert!(seen.into_iter().eq((0..17).chain(100..112)));

    // As many rows as before, and not the same ones.
    block_on(async {
        let mut transaction = second.transaction("Replace a row").await?;
        transaction.delete([RowId(0)]).await?;
        transaction.append([("x", 7i64.into()), ("label", 0.into())]).await?;
        transaction.commit().await
    })?;
    let loader = Loader::builder(block_on(dataset.query(&mixed))?).batch_size(6).resume(&state);
    let error = loader.build().expect_err("a refusal");
    assert!(error.to_string().contains("the query's other sources"), "{error}");
    Ok(())
}

#[test]
#[ignore = "needs CENOTE_TEST_DATA"]
fn cocos_annotations_move_together_through_a_query() -> Result<()> {
    let source = format!("{}/coco", env::var("CENOTE_TEST_DATA").expect("CENOTE_TEST_DATA"));
    let folder = tempfile::tempdir()?;
    let view = block_on(async {
        let dataset = Dataset::open_or_new(folder.path()).await?;
        import(&source, &dataset, ImportOptions::new()).await?;
        dataset.query("SELECT image, boxes, masks, polygons, keypoints").await
    })?;
    let flip = &view.schema().column("keypoints")?.metadata()["flip"];
    assert_eq!(flip.to_string(), "[0,2,1,4,3,6,5,8,7,10,9,12,11,14,13,16,15]");

    let chain = [Transform::resize_to(96, 128), Transform::flip()];
    let loader = Loader::builder(view).transform("image", chain).build()?;
    let batch = loader.epoch(0).next().expect("a batch")?;
    let arrays = |name| -> Result<Vec<&Tensor>> {
        Ok(batch.list(name)?.iter().filter_map(Value::as_tensor).collect())
    };
    let (mut pixels, mut faces) = (0, 0);
    for (boxes, masks) in arrays("boxes")?.into_iter().zip(arrays("masks")?) {
        let masks = masks.data().chunks(96 * 128);
        for (&[left, top, width, height], mask) in
            boxes.to_vec::<f32>()?.as_chunks().0.iter().zip(masks)
        {
            for at in (0..96 * 128).filter(|&at| mask[at] == 1) {
                let (x, y) = ((at % 128) as f32 + 0.5 - left, (at / 128) as f32 + 0.5 - top);
                assert!((-1.0..width + 1.0).contains(&x) && (-1.0..height + 1.0).contains(&y));
                pixels += 1;
            }
        }
    }
    // Who faces the camera has their left eye on the right, in a mirror too.
    for people in arrays("keypoints")? {
        for person in people.to_vec::<f32>()?.chunks(17 * 3) {
            if person[..15].chunks(3).all(|point| point[2] == 2.0) {
                assert!(person[3] > person[6], "{person:?}");
                faces += 1;
            }
        }
    }
    assert!(pixels > 10_000 && faces > 0, "{pixels} {faces}");
    Ok(())
}
