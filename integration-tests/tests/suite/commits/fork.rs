//! Workers that are forked from a process that has written, as Python's are.
#![allow(unsafe_code)]

use cenote::{Dataset, Store, block_on};

use super::{Running, child, committed, job, row, schema};

/// Runs `work` in a forked process, and waits for it to succeed.
fn in_fork(work: impl FnOnce() -> bool) {
    // SAFETY: this process runs one test, and its other threads are idle. The fork ends in `_exit`.
    let id = unsafe { libc::fork() };
    if id == 0 {
        let status = i32::from(!work());
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(status) }
    }
    let mut status = -1;
    // SAFETY: `status` outlives the call.
    assert_eq!((unsafe { libc::waitpid(id, &raw mut status, 0) }, status), (id, 0));
}

#[test]
fn forked_workers_do_not_repeat_each_others_names() {
    let Some((place, _)) = job() else {
        let folder = tempfile::tempdir().unwrap();
        let place = folder.path().to_str().unwrap();
        let test = "fork::forked_workers_do_not_repeat_each_others_names";
        Running::start(&mut child(&[], test, place, 0)).finish();
        return assert_eq!(block_on(committed(&Store::open(place).unwrap())), [1, 2]);
    };
    let dataset = block_on(Dataset::create(&place, schema())).unwrap();
    // Both start from one commit and one state of memory.
    for key in [1, 2] {
        let stage = async {
            let mut worker = dataset.transaction("").await?;
            worker.append(row(key)).await?;
            worker.append(row(key)).await?;
            Ok::<_, cenote::Error>(std::fs::write(
                format!("{place}/{key}"),
                worker.stage().await?.to_bytes()?,
            )?)
        };
        in_fork(|| block_on(stage).is_ok());
    }
    block_on(async {
        let mut tx = dataset.transaction("Gather").await?;
        for key in [1, 2] {
            tx.add_staged(cenote::Staged::from_bytes(&std::fs::read(format!("{place}/{key}"))?)?)
                .await?;
        }
        tx.commit().await
    })
    .unwrap();
}
