//! Whole epochs from a remote store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use cenote::prelude::*;
use cenote::{IntoStore, Result, Store, Tensor};
use cenote_integration_tests::{Fault, Minio, Proxy};
use rand::rngs::StdRng;
use rand::{RngCore, SeedableRng};

use super::faults::eventually;
use super::settings;

pub(super) const ROWS: usize = 1200;
pub(super) const BLOCKS: Shuffle = Shuffle::BlocksOf { rows: 8, window: 2 };

/// Makes a dataset of rows of about 12 kB that do not compress, and gives their bytes in all.
pub(super) async fn create(place: impl IntoStore) -> Result<u64> {
    let schema =
        Schema::new([Column::tensor("sample", DType::U8), Column::scalar("label", DType::I32)])?;
    let dataset = Dataset::create(place, schema).await?;
    let mut transaction = dataset.transaction("Add rows").await?;
    let mut noise = vec![0; 40_000];
    StdRng::seed_from_u64(1).fill_bytes(&mut noise);
    let (source, mut total) = (cenote::Bytes::from(noise), 0);
    for row in 0..ROWS {
        let sample = source.slice(row * 7..row * 7 + 9000 + row * 37 % 6000);
        total += sample.len() as u64;
        let sample = Value::from(Tensor::new(DType::U8, [sample.len()], sample)?);
        transaction.append([("sample", sample), ("label", (row as i32).into())]).await?;
    }
    transaction.commit().await?;
    Ok(total)
}

pub(super) type Contents = (Vec<RowId>, Vec<Value>, Vec<i32>);

/// The batches of a newly opened dataset. The loader's memory is small, so it reads as it goes.
pub(super) fn epoch(
    store: &Store,
    shuffle: Shuffle,
) -> Result<impl Iterator<Item = Result<Contents>> + use<>> {
    let loader = Loader::builder(block_on(Dataset::open(store))?).batch_size(16);
    Ok(loader.shuffle_with(shuffle, 7).memory(8 << 20).build()?.epoch(0).map(|batch| {
        let batch = batch?;
        Ok((batch.ids().to_vec(), batch.list("sample")?.to_vec(), batch.array("label")?.to_vec()?))
    }))
}

#[test]
#[ignore = "needs CENOTE_TEST_MINIO"]
fn an_epoch_through_a_hostile_network_and_a_restart_equals_a_local_one() -> Result<()> {
    let (folder, mut minio) = (tempfile::tempdir()?, Minio::start());
    let bytes = block_on(create(folder.path()))?;
    let (local, url) = (Store::open(&folder.path().to_string_lossy())?, minio.fresh_url());
    let direct = Store::open_with(&url, &minio.settings())?;
    for object in block_on(local.list(""))? {
        block_on(direct.put_file(&object.path, &folder.path().join(&object.path)))?;
    }
    let proxy = Proxy::hostile(&minio.endpoint(), 6);
    let through_proxy = settings(&[("aws_endpoint_url", &proxy.url())]);
    let remote = Store::open_with(&url, &[minio.settings(), through_proxy].concat())?;

    let expected = epoch(&local, BLOCKS)?.collect::<Result<Vec<_>>>()?;
    let mut batches = epoch(&remote, BLOCKS)?;
    let mut got = batches.by_ref().take(expected.len() / 4).collect::<Result<Vec<_>>>()?;
    minio.kill();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually(|| proxy.passed().unserved >= 20);
            minio.restart();
        });
        batches.try_for_each(|batch| batch.map(|batch| got.push(batch)))
    })?;

    assert!(got == expected && got.len() == ROWS / 16);
    let (stats, passed) = (remote.stats(), proxy.passed());
    assert!(stats.retries > passed.unserved, "{stats:?} {passed:?}");
    assert!((bytes..bytes * 105 / 100).contains(&passed.bytes), "{passed:?} for {bytes}");
    Ok(())
}

#[test]
#[ignore = "needs CENOTE_TEST_MINIO"]
fn dropping_an_epoch_hangs_up_its_requests_and_sends_no_more() -> Result<()> {
    let (minio, stalls) = (Minio::start(), Arc::new(AtomicBool::new(false)));
    let (url, is_stalling) = (minio.fresh_url(), stalls.clone());
    block_on(create(&Store::open_with(&url, &minio.settings())?))?;
    let choose =
        move |_: &_| if is_stalling.load(SeqCst) { Fault::Stall(0.5) } else { Fault::None };
    let proxy = Proxy::start(&minio.endpoint(), choose);
    let through_proxy = settings(&[("aws_endpoint_url", &proxy.url())]);
    let remote = Store::open_with(&url, &[minio.settings(), through_proxy].concat())?;

    let loader = Loader::builder(block_on(Dataset::open(&remote))?).batch_size(16).shuffle(7);
    let loader = loader.columns(["sample"]).build()?;
    // The metadata is read, so that only the epoch's own requests stall.
    block_on(loader.source().locate("sample", &Vec::from_iter(0..ROWS as u64)))?;
    stalls.store(true, SeqCst);
    let epoch = loader.epoch(0);
    eventually(|| proxy.passed().stalled >= 16);
    drop(epoch);
    // Left alone, they would end after 20 s and be sent again.
    let quiet = || {
        let before = proxy.passed().requests;
        std::thread::sleep(Duration::from_millis(300));
        (proxy.passed().stalled, proxy.passed().requests) == (0, before)
    };
    eventually(quiet);
    Ok(())
}
