//! Damage to any object gives the right answer or an error that names it.

use cenote_format::{
    ErrorKind, Result,
    layout::{Entry, Hint, Record},
};
use cenote_store::Store;
use cenote_version::{CommitId, Dataset};

use crate::{
    faulty::{Client, Fault, Verb},
    maintenance::lived_in,
    pets::*,
};

async fn read(store: &Store, reference: &str) -> Result<String> {
    let dataset = Dataset::open_at(store, reference).await?;
    Ok(format!("{}\n{}", head(&dataset), content(&dataset.snapshot()).await?))
}

/// Damages every object in turn, flipping a bit in so many places of each, or in every byte.
async fn damage_everything(places: usize) {
    let original = Client::new();
    let main = lived_in(&original.direct()).await;
    main.compact(None).await.unwrap();
    main.gc(no_grace()).await.unwrap();
    let commits = main.log(None).await.unwrap();
    let ids: Vec<CommitId> = commits.iter().map(|commit| commit.id).collect();
    let mut answers = std::collections::BTreeMap::new();
    for reference in ["main", "side", "v1", "main~3"]
        .map(String::from)
        .into_iter()
        .chain(ids.iter().map(|id| id.short()))
    {
        let answer = read(main.store(), &reference).await.unwrap();
        answers.insert(reference, answer);
    }

    for (at, object) in main.store().list("").await.unwrap().into_iter().enumerate() {
        let (path, whole) = (&object.path, main.store().get(&object.path).await.unwrap());
        let step = whole.len().div_ceil(places);
        let flips = (at % step..whole.len()).step_by(step).map(|byte| {
            let mut bytes = whole.to_vec();
            bytes[byte] ^= 1 << (byte % 8);
            Some(bytes.into())
        });
        let cuts = [0, whole.len() - 1].map(|length| Some(whole.slice(..length)));
        for damaged in flips.chain(cuts).chain([None]) {
            let store = original.fork().direct();
            match damaged {
                Some(bytes) => store.put(path, vec![bytes]).await.unwrap(),
                None => store.delete(path).await.unwrap(),
            }
            let report = Dataset::verify(&store).await.unwrap();
            let named: Vec<_> = report.damage.iter().map(|damage| &damage.object).collect();
            let harmless = ["log/hint", "log/probe"].contains(&&**path);
            assert_eq!(named, if harmless { vec![] } else { vec![path] });

            let intact = report.newest_intact.map(|commit| commit.id.short());
            for reference in ["main", "side", "v1", "main~3"].into_iter().chain(intact.as_deref()) {
                match read(&store, reference).await {
                    Ok(answer) => assert!(
                        answers.get(reference).is_none_or(|right| *right == answer),
                        "{path}"
                    ),
                    Err(error) => {
                        assert!(!harmless && Some(reference) != intact.as_deref(), "{error}");
                        assert!(
                            error.kind() == ErrorKind::Corrupt && error.to_string().contains(path),
                            "{error:?}"
                        );
                    }
                }
            }
        }
    }
}

#[tokio::test]
async fn a_flipped_bit_a_cut_or_a_loss_is_never_a_wrong_answer() {
    damage_everything(3).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn huge_a_bit_is_flipped_in_every_byte() {
    damage_everything(usize::MAX).await;
}

#[tokio::test]
async fn verify_names_the_newest_intact_commit_and_restore_brings_it_back() {
    let main = pets(2).await;
    let (sound, store) = (head(&main), main.store());
    let before = store.list("data").await.unwrap();
    set(&main, 0, "photo", photo(9)).await;
    append(&main, 2..3).await;
    let report = Dataset::verify(store).await.unwrap();
    assert_eq!((report.commits, report.objects, report.newest_intact), (4, 11, main.commit()));

    let after = store.list("data").await.unwrap();
    let lost =
        after.iter().find(|object| object.path.ends_with(".chunk") && !before.contains(object));
    store.delete(&lost.unwrap().path).await.unwrap();
    assert_eq!(Dataset::verify(store).await.unwrap().newest_intact.unwrap().id, sound);
    main.restore(&sound.short(), None).await.unwrap();
    main.gc(ruthless()).await.unwrap();
    assert_intact(store).await;
}

#[tokio::test]
async fn a_dataset_from_a_newer_build_is_refused_by_name() {
    let main = pets(1).await;
    let (store, path) = (main.store(), Entry::path(1));
    let mut entry = Entry::read(1, &store.get(&path).await.unwrap()).unwrap();
    entry.writer_features.push("shards".into());
    store.put(&path, vec![entry.to_record().unwrap().into()]).await.unwrap();
    let main = Dataset::open(store).await.unwrap();
    fails(main.transaction("x").await, ErrorKind::Unsupported, "\"shards\"");
    fails(main.gc(ruthless()).await, ErrorKind::Unsupported, "\"shards\"");

    entry.reader_features.push("ciphers".into());
    store.put(&path, vec![entry.to_record().unwrap().into()]).await.unwrap();
    fails(Dataset::open(store).await, ErrorKind::Unsupported, "\"ciphers\"");
}

#[tokio::test]
async fn a_stray_entry_far_beyond_the_log_is_one_gap() {
    let main = pets(1).await;
    main.store().put(&Entry::path(4_000_000_000), vec!["stray".into()]).await.unwrap();
    let report = Dataset::verify(main.store()).await.unwrap();
    let named: Vec<_> = report.damage.into_iter().map(|damage| damage.object).collect();
    assert_eq!(named, [Entry::path(2), Entry::path(4_000_000_000)]);
    assert_eq!(report.newest_intact, main.commit());
}

#[tokio::test]
async fn a_slot_far_beyond_the_log_costs_no_memory() {
    let client = Client::new();
    let store = &client.direct();
    pets(1).await.copy(store).await.unwrap();
    let hint = |slot| store.put_hint(Hint::PATH, Hint { slot }.to_record().unwrap().into());
    hint(u64::MAX).await.unwrap();
    assert!(Dataset::verify(store).await.unwrap().damage.is_empty());

    let slot = 4_000_000_000;
    let newest = Entry::read(1, &store.get(&Entry::path(1)).await.unwrap()).unwrap();
    let stray = Entry { slot, ..newest.successor().unwrap() }.to_record().unwrap();
    store.put(&Entry::path(slot), vec![stray.into()]).await.unwrap();
    hint(slot).await.unwrap();
    let main = Dataset::open(store).await.unwrap();
    fails(main.copy(Store::memory()).await, ErrorKind::Corrupt, &Entry::path(2));

    client.once(Fault::Unlistable, |request| request.verb == Verb::List);
    let report = Dataset::verify(client.store()).await.unwrap();
    assert_eq!(report.damage[0].object, Entry::path(2));
}
