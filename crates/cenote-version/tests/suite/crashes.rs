//! A writer that dies at each write of each operation, just before it or just after.

use std::collections::BTreeMap;

use cenote_format::{Column, ErrorKind, Result, RowId};
use cenote_store::Store;
use cenote_version::{Dataset, Resolution};

use crate::{
    faulty::{Client, Fault},
    maintenance::lived_in,
    pets::*,
};

async fn perform(task: &str, store: &Store) -> Result<()> {
    if task == "create" {
        return Dataset::create(store, schema()).await.map(drop);
    }
    let main = Dataset::open(store).await?;
    match task {
        "transaction" => {
            let mut tx = main.transaction("Everything").await?;
            tx.add_column(Column::text("note"))?;
            tx.append(row(7)).await?;
            tx.snapshot().await?;
            tx.update(RowId(1), [("photo", photo(8)), ("note", "new".into())]).await?;
            tx.delete([RowId(3)]).await?;
            tx.commit().await.map(drop)
        }
        "staged" => {
            let mut worker = main.transaction("").await?;
            worker.append(row(7)).await?;
            let mut tx = main.transaction("Staged").await?;
            tx.add_staged(worker.stage().await?).await?;
            tx.commit().await.map(drop)
        }
        "merge" => {
            let mut merge = main.merge("side").await?;
            merge.resolve(&merge.conflicts()[0].clone(), Resolution::Value(photo(9)))?;
            merge.commit(None).await.map(drop)
        }
        "fast-forward" => {
            main.at("behind").await?.merge("main").await?.commit(None).await.map(drop)
        }
        "revert" => main.revert("main").await?.commit(None).await.map(drop),
        "restore" => main.restore("v1", None).await.map(drop),
        "branch" => main.create_branch("new").await.map(drop),
        "tag" => main.create_tag("new").await,
        "delete branch" => main.delete_branch("side").await.map(drop),
        "delete tag" => main.delete_tag("v1").await.map(drop),
        "compact" => main.compact(None).await.map(drop),
        _ => main.gc(ruthless()).await.map(drop),
    }
}

/// The content of every branch and tag, and how many commits `main` has.
async fn state(store: &Store) -> Option<(BTreeMap<String, String>, usize)> {
    let commits = match Dataset::open(store).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return None,
        opened => opened.unwrap().log(None).await.unwrap().len(),
    };
    Some((everything(store).await.unwrap(), commits))
}

/// From its `nth` write on, nothing that the client sends arrives. That write meets `fault`.
fn die_at(client: &Client, nth: u64, fault: Fault) {
    let mut writes = 0;
    client.follow(move |request| {
        let dead = writes > nth;
        writes += u64::from(request.writes());
        match () {
            () if dead => Fault::Fail,
            () if writes > nth => fault,
            () => Fault::None,
        }
    });
}

#[tokio::test]
async fn each_operation_happens_whole_or_not_at_all() {
    let (nothing, lived) = (Client::new(), Client::new());
    let main = lived_in(&lived.direct()).await;
    set(&main.at("side").await.unwrap(), 0, "photo", photo(20)).await;
    main.at("v1").await.unwrap().create_branch("behind").await.unwrap();

    let tasks = "create,transaction,staged,merge,fast-forward,revert,restore,branch,tag,delete branch,delete tag,compact,gc";
    for task in tasks.split(',') {
        let original = if task == "create" { &nothing } else { &lived };
        let (before, whole) = (state(&original.direct()).await, original.fork().store());
        perform(task, &whole).await.unwrap();
        let (after, writes) = (state(&whole).await, whole.stats().writes + whole.stats().deletes);
        assert!(before != after || task == "gc");

        for (nth, fault) in
            (0..writes).flat_map(|nth| [(nth, Fault::Fail), (nth, Fault::LoseReply)])
        {
            let client = original.fork();
            die_at(&client, nth, fault);
            let result = perform(task, &client.store()).await.map_err(|error| error.kind());
            let store = client.direct();
            let now = state(&store).await;
            let sound = match result {
                Ok(()) => now == after,
                Err(ErrorKind::OutcomeUnknown) => now == before || now == after,
                Err(kind) => kind == ErrorKind::Unavailable && now == before,
            };
            assert!(sound, "{task}, {fault:?} at write {nth}: {result:?} and {now:?}");
            if now == before {
                perform(task, &store).await.unwrap();
            }
            Dataset::open(&store).await.unwrap().gc(no_grace()).await.unwrap();
            assert_eq!(state(&store).await, after, "{task}, {fault:?} at write {nth}");
            let data = async |store: &Store| store.list("data").await.unwrap().len();
            assert_eq!(data(&store).await, data(&whole).await, "{task} left something behind");
        }
    }
}

#[tokio::test]
async fn an_interrupted_copy_resumes_and_is_never_half_a_dataset() {
    let (source, old) = (lived_in(&Store::memory()).await, Client::new());
    source.copy(old.direct()).await.unwrap();
    let mut versions = vec![state(source.store()).await];
    for n in 7..9 {
        append(&source, n..n + 1).await;
        versions.push(state(source.store()).await);
    }
    for (original, is_new) in [(Client::new(), true), (old, false)] {
        let whole = original.fork().store();
        let total = source.copy(&whole).await.unwrap().objects;
        for nth in 0..whole.stats().writes {
            let client = original.fork();
            die_at(&client, nth, Fault::LoseReply);
            source.copy(client.store()).await.unwrap_err();
            let target = client.direct();
            match Dataset::open(&target).await {
                Ok(_) => {
                    assert!(versions[2 * usize::from(is_new)..].contains(&state(&target).await))
                }
                Err(error) => assert!(is_new, "{error}"),
            }
            // The first two writes probe the store.
            assert!(
                source.copy(&target).await.unwrap().objects
                    <= total.saturating_sub(nth.saturating_sub(1))
            );
            assert_eq!(state(&target).await, versions[2]);
        }
    }
}
