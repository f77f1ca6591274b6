//! What is particular to folders and to memory.

use std::fs;
use std::io::{self, ErrorKind::*};
use std::os::unix::fs::symlink;
use std::path::Path;

use cenote_store::Store;
use futures::executor::block_on;

use super::{assert_has, child_argument, pattern, refused, rerun, settings};

fn open(path: &Path) -> io::Result<Store> {
    Store::open(&path.to_string_lossy())
}

#[test]
fn opening_and_reading_create_nothing() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let root = folder.path().join("a b");
    let store = Store::open(&format!("file://{}/a%20b", folder.path().display()))?;
    assert_eq!(store.local_path(), Some(&*root));
    refused(block_on(store.get("x")), NotFound);
    block_on(store.check_create_only("probe"))?;
    block_on(store.sync())?;
    assert!(block_on(store.is_empty())? && !root.exists());
    assert_eq!(store.stats().writes, 0);
    Ok(())
}

#[test]
fn memory_is_shared_by_name_alone() -> io::Result<()> {
    block_on(Store::open("memory://shared")?.put("x", vec!["1".into()]))?;
    assert_eq!(block_on(Store::open("memory://shared/")?.get("x"))?, "1");
    assert!(block_on(Store::open("memory://other")?.is_empty())?);
    block_on(Store::memory().put("x", Vec::new()))?;
    assert!(block_on(Store::memory().is_empty())?);
    assert_has(
        &refused(Store::open_with("memory://", &settings(&[("regoin", "x")])), InvalidInput),
        &["regoin"],
    );
    Ok(())
}

#[test]
fn damage_under_an_open_store_is_seen() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let (store, file) = (open(folder.path())?, folder.path().join("x"));
    fs::write(&file, "0123456789")?;
    assert_eq!(block_on(store.get_range("x", 5..10))?, "56789");
    fs::write(&file, "0123456")?;
    refused(block_on(store.get_range("x", 5..10)), UnexpectedEof);

    fs::remove_file(&file)?;
    refused(block_on(store.get("x")), NotFound);
    refused(block_on(store.size("x")), NotFound);
    refused(block_on(open(folder.path())?.get_range("x", 0..1)), NotFound);
    fs::write(&file, "0123456789")?;
    assert_eq!(block_on(store.get_range("x", 5..10))?, "56789");
    Ok(())
}

#[test]
fn a_listing_follows_links_ends_loops_and_shows_leftovers() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let root = folder.path().join("root");
    fs::create_dir_all(root.join("empty"))?;
    fs::create_dir(folder.path().join("outside"))?;
    fs::write(folder.path().join("outside/x"), "abc")?;
    fs::write(root.join("y.0123.tmp"), "a")?;
    for (target, name) in [("../outside", "linked"), (".", "loop"), ("gone", "broken")] {
        symlink(target, root.join(name))?;
    }
    let mut listed: Vec<_> =
        block_on(open(&root)?.list(""))?.iter().map(|o| format!("{} {}", o.path, o.size)).collect();
    listed.sort();
    assert_eq!(listed, ["broken 0", "linked/x 3", "y.0123.tmp 1"]);
    Ok(())
}

#[test]
fn a_root_that_is_a_file_can_only_be_read() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("x"), "abc")?;
    let store = open(&folder.path().join("x"))?;
    assert_eq!(block_on(store.get_range("", 1..3))?, "bc");
    refused(block_on(store.is_empty()), InvalidInput);
    refused(block_on(store.create("log/1", "a".into())), InvalidInput);
    Ok(())
}

#[test]
fn a_reader_never_sees_part_of_an_object() -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let (store, data) = (open(folder.path())?, pattern(200_000));
    block_on(store.put_hint("hint", data.clone()))?;
    std::thread::scope(|scope| {
        let writer = scope
            .spawn(|| (0..50).try_for_each(|_| block_on(store.put_hint("hint", data.clone()))));
        while !writer.is_finished() {
            assert!(block_on(store.get("hint"))? == data);
        }
        writer.join().expect("a writer")
    })
}

#[test]
fn a_write_that_runs_out_of_room_leaves_nothing() -> io::Result<()> {
    let Some(root) = child_argument() else {
        let folder = tempfile::tempdir()?;
        rerun(folder.path(), &[], "trap '' XFSZ; ulimit -f 64", "~/store");
        assert_eq!(fs::read_dir(folder.path().join("store"))?.count(), 1);
        return Ok(());
    };
    let store = Store::open(&root)?;
    block_on(store.put_hint("hint", "old".into()))?;
    assert_has(
        &refused(block_on(store.put("x", vec![pattern(1 << 20)])), FileTooLarge),
        &["~/store/x"],
    );
    refused(block_on(store.create("y", pattern(1 << 20))), FileTooLarge);
    refused(block_on(store.put_hint("hint", pattern(1 << 20))), FileTooLarge);
    assert_eq!(block_on(store.get("hint"))?, "old");
    Ok(())
}

#[test]
fn many_stores_and_files_stay_within_the_limit_on_descriptors() -> io::Result<()> {
    let Some(root) = child_argument() else {
        let folder = tempfile::tempdir()?;
        (0..300)
            .try_for_each(|i| fs::write(folder.path().join(i.to_string()), format!("{i:03}")))?;
        rerun(folder.path(), &[], "ulimit -n 64", &folder.path().to_string_lossy());
        return Ok(());
    };
    let stores = (0..8).map(|_| Store::open(&root)).collect::<io::Result<Vec<_>>>()?;
    let reads = stores.iter().flat_map(|store| {
        (0..300).map(move |i| async move {
            // This one cannot be served inline, so it queues as a read from a cold disk does.
            refused(store.get_range(&i.to_string(), 0..4).await, UnexpectedEof);
            assert_eq!(store.get_range(&i.to_string(), 0..3).await?, format!("{i:03}"));
            io::Result::Ok(())
        })
    });
    block_on(futures::future::try_join_all(reads)).map(drop)
}
