//! What a commit asks of a real disk, and what it does when the disk refuses.

use std::{collections::BTreeSet, fs, path::Path};

use cenote::{Dataset, ErrorKind, Result, Store, block_on};

use super::{Running, child, committed, job, pair, row, say, schema};

async fn write_in_every_way(place: &str) -> Result<()> {
    let main = Dataset::create(format!("{place}/new/source"), schema()).await?;
    say("done");
    pair(&main, 1).await?.commit().await?;
    say("done");
    let side = main.create_branch("side").await?;
    say("done");
    // A worker has a store of its own, which the committer's sync would not cover.
    let mut worker = Dataset::open(main.store().location()).await?.transaction("").await?;
    worker.append(row(2)).await?;
    let staged = worker.stage().await?;
    say("done");
    let mut tx = side.transaction("Staged").await?;
    tx.add_staged(staged).await?;
    tx.commit().await?;
    say("done");
    pair(&main, 3).await?.commit().await?;
    main.merge("side").await?.commit(None).await?;
    main.compact(None).await?;
    main.copy(format!("{place}/copy")).await?;
    say("done");
    Ok(())
}

fn parent(path: &str) -> &str {
    Path::new(path).parent().unwrap().to_str().unwrap()
}

#[test]
#[ignore = "needs strace"]
fn hazard_6_a_commit_is_acknowledged_only_once_it_is_synced() {
    if let Some((place, _)) = job() {
        return block_on(write_in_every_way(&place)).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().canonicalize().unwrap().to_str().unwrap().to_owned();
    let trace = format!("{place}/trace");
    let calls = "trace=/^(p?write|f(data)?sync|rename|mkdir|link)";
    let strace = ["strace", "-f", "-y", "-z", "-s", "20", "-e", calls, "-o", &trace];
    let test = "durability::hazard_6_a_commit_is_acknowledged_only_once_it_is_synced";
    Running::start(&mut child(&strace, test, &place, 0)).finish();

    // The files and folders that a power cut could lose changes of.
    let mut dirty = BTreeSet::new();
    let (trace, mut entries, mut acknowledged) = (fs::read_to_string(trace).unwrap(), 0, 0);
    for line in trace.lines().filter(|line| !line.contains("/log/hint")) {
        let Some((call, arguments)) = line.split_once('(') else { continue };
        let mut paths = arguments.split(['"', '<', '>']).filter(|word| word.starts_with(&place));
        match (paths.next(), paths.next()) {
            _ if arguments.contains("child says") => {
                assert!(dirty.is_empty(), "acknowledged before {dirty:?} was synced");
                acknowledged += 1;
            }
            (Some(path), _) if call.contains("write") => _ = dirty.insert(path),
            (Some(path), _) if call.contains("sync") => _ = dirty.remove(path),
            (Some(path), _) if call.contains("mkdir") => _ = dirty.insert(parent(path)),
            (Some(from), Some(to)) => {
                assert!(!dirty.contains(from), "{to} got its name before it was synced");
                if to.ends_with(".entry") {
                    let data = dirty.iter().find(|path| path.contains("/data"));
                    assert_eq!(data, None, "{to} came before its data was synced");
                    entries += 1;
                }
                dirty.insert(parent(to));
            }
            _ => {}
        }
    }
    assert_eq!((entries, acknowledged), (14, 6));
}

#[test]
#[ignore = "needs strace"]
fn hazard_6_a_failed_sync_is_never_acknowledged() {
    if let Some((place, key)) = job() {
        let commit = async { pair(&Dataset::open(place).await?, key).await?.commit().await };
        return say(format_args!("{:?}", block_on(commit).unwrap_err().kind()));
    }
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().to_str().unwrap();
    let dataset = block_on(Dataset::create(place, schema())).unwrap();
    for (failing, kind, keys) in [("data", "Unavailable", &[][..]), ("log", "OutcomeUnknown", &[1])]
    {
        let (failing, trace) = (format!("{place}/{failing}"), format!("{place}/trace"));
        let strace = ["strace", "-f", "-P", &failing, "-e", "inject=fsync:error=EIO", "-o", &trace];
        let test = "durability::hazard_6_a_failed_sync_is_never_acknowledged";
        assert_eq!(Running::start(&mut child(&strace, test, place, 1)).finish(), [kind]);
        assert_eq!(block_on(committed(dataset.store())), keys);
    }
}

/// Commits with no room, then with a page more each time until one lands.
async fn commit_on_a_full_disk(place: &str) {
    let store = Store::open(&format!("{place}/dataset")).unwrap();
    let dataset = Dataset::create(&store, schema()).await.unwrap();
    pair(&dataset, 0).await.unwrap().commit().await.unwrap();
    let ballast = format!("{place}/ballast");
    for pages in 0.. {
        fs::write(&ballast, vec![1; 1 << 20]).unwrap_err();
        let file = fs::File::options().write(true).open(&ballast).unwrap();
        file.set_len(file.metadata().unwrap().len() - pages * 4096).unwrap();
        let Err(error) = async { pair(&dataset, 1).await?.commit().await }.await else { break };
        assert!(
            error.kind() == ErrorKind::Unavailable
                && error.to_string().contains("the disk is full"),
            "{error:?}"
        );
        assert_eq!(committed(&store).await, [0]);
        say("refused");
    }
    assert_eq!(committed(&store).await, [0, 1]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_full_disk_gives_a_clear_error_and_loses_nothing() {
    if let Some((place, _)) = job() {
        return block_on(commit_on_a_full_disk(&place));
    }
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().to_str().unwrap();
    let mount = r#"mount -t tmpfs -o size=512k tmpfs "$0" && exec "$@""#;
    let wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, place];
    let test = "durability::a_full_disk_gives_a_clear_error_and_loses_nothing";
    // It runs out at each chunk, at the manifest and at the entry.
    assert_eq!(Running::start(&mut child(&wrapper, test, place, 0)).finish().len(), 4);
}
