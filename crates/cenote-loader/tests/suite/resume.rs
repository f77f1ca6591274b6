//! Saved states: what they hold, where they resume, and what they refuse.

use cenote_dataset::Origin;
use cenote_format::{Column, DType, ErrorKind, RowId};
use cenote_loader::{Epoch, LastBatch, Loader, LoaderState, Order, Shuffle};
use cenote_store::block_on;

use crate::sources::{Picked, snapshot};

const SHUFFLES: [Shuffle; 4] =
    [Shuffle::None, Shuffle::Full, Shuffle::Blocks, Shuffle::BlocksOf { rows: 2, window: 2 }];

fn view(positions: impl IntoIterator<Item = u64>) -> Picked {
    Picked {
        snapshot: snapshot([Column::scalar("x", DType::I32)], (0..40).map(|row| [row.into()])),
        positions: positions.into_iter().collect(),
        origin: Origin::new(Some("c1".into()), Some("SELECT x".into())),
    }
}

fn ids(epoch: Epoch) -> Vec<Vec<RowId>> {
    epoch.map(|batch| batch.unwrap().ids().to_vec()).collect()
}

#[test]
fn every_state_resumes_on_every_world_size_with_the_rest_of_the_run() {
    let cases = [1, 2, 5, 13, 31].into_iter().flat_map(|rows| SHUFFLES.map(|own| (rows, own)));
    for (rows, shuffle) in cases {
        let (source, drop_last) = (view(0..rows), rows == 13);
        let builder = Loader::builder(source.clone()).threads(1).last_batch(LastBatch::Short);
        let first = builder.clone().batch_size(3).rank(1, 2).shuffle_with(shuffle, 9);
        let first = if drop_last { first.drop_last(true) } else { first }.build().unwrap();
        let order = block_on(Order::new(&source, 6, shuffle, 9)).unwrap();
        let order = if drop_last { order.dropping_last().unwrap() } else { order };
        let steps = |epoch| (0..order.steps()).map(move |step| order.positions(epoch, step));
        let run: Vec<Vec<u64>> = (4..6).flat_map(steps).collect();

        let mut running = first.epoch(4);
        for delivered in 0..=order.steps() as usize {
            let state = LoaderState::from_json(&running.state().unwrap().to_json()).unwrap();
            assert_eq!(block_on(state.order(&source)).unwrap(), order);
            for (rank, world) in [(0, 1), (0, 2), (2, 3), (0, 6), (5, 6)] {
                let loader = builder.clone().batch_size(6 / world).rank(rank, world);
                let loader = loader.resume(&state).build().unwrap();
                let got = (state.epoch()..6).flat_map(|epoch| ids(loader.epoch(epoch)));
                let own = |all: &Vec<u64>| -> Vec<RowId> {
                    all.iter().skip(rank).step_by(world).map(|&at| RowId(at)).collect()
                };
                assert!(got.eq(run[delivered..].iter().map(own)), "{rows} {shuffle} {delivered}");
            }
            running.next();
        }
        assert!(order.positions(0, order.steps()).is_empty());
    }
}

/// Checkpoints outlive releases.
#[test]
fn the_json_never_changes() {
    const SAVED: &str = r#"{"version":1,"commit":"c1","query":"SELECT x","query_seed":0,"other_commits":[],"rows":3,"row_hash":"cb91b7585dbbfff4","global_batch_size":2,"drop_last":false,"shuffle":"blocks:32x16","seed":18446744073709551615,"epoch":3,"step":1}"#;
    let builder = Loader::builder(view([7, 7, 2])).batch_size(2);
    let loader = builder.shuffle_with(Shuffle::Blocks, u64::MAX).build().unwrap();
    assert_eq!(loader.state(3, 1).unwrap().to_json(), SAVED);
    assert_eq!(loader.state(3, 2).unwrap(), loader.state(4, 0).unwrap());
    assert!(loader.state(3, 3).is_err());
}

#[test]
fn a_state_is_refused_with_the_reason_for_other_rows_or_another_batch_size() {
    let state = Loader::builder(view(0..9)).batch_size(4).build().unwrap().state(0, 1).unwrap();
    let from = |commit: Option<&str>, query: Option<&str>| Picked {
        origin: Origin::new(commit.map(Into::into), query.map(Into::into)),
        ..view(0..9)
    };
    let with = |source| Loader::builder(source).batch_size(4);
    let cases = [
        (with(from(Some("c2"), Some("SELECT x"))), "commit c1, and these rows are from commit c2"),
        (with(from(None, Some("SELECT x"))), "from no commit"),
        (with(from(Some("c1"), Some("SELECT *"))), "come from the query \"SELECT *\""),
        (with(from(Some("c1"), None)), "come from no query"),
        (
            with(Picked { origin: view([]).origin.with_seed(7), ..view(0..9) }),
            "seed at 0, and it is 7",
        ),
        (
            with(Picked { origin: view([]).origin.with_others(vec!["c3".into()]), ..view(0..9) }),
            "at commits [], and they are at [\"c3\"]",
        ),
        (with(view(0..8)), "on 9 rows, and there are 8"),
        (with(view(1..10)), "another list of 9 rows"),
        (with(view((0..9).rev())), "another list of 9 rows"),
        (with(view(0..9)).rank(0, 2), "is 8 (4 × a world size of 2); use a batch size of 2"),
        (with(view(0..9)).rank(0, 3), "use a world size that divides 4"),
    ];
    for (builder, expected) in cases {
        let message = builder.resume(&state).build().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(with(from(Some("c1"), Some("SELECT x\n"))).resume(&state).build().is_ok());
}

#[test]
fn a_damaged_or_newer_state_is_an_error() {
    let builder = Loader::builder(view(0..9)).batch_size(4);
    let json = builder.clone().build().unwrap().state(0, 1).unwrap().to_json();
    let cases = [
        ("\"step\":1", "\"step\":3", "at step 3, and an epoch has 3"),
        ("\"step\":1", "\"step\":-1", "not a loader's saved state"),
        (",\"seed\":0", "", "missing field `seed`"),
        ("\"none\"", "\"blocks:0x1\"", "at least one row"),
        ("\"global_batch_size\":4", "\"global_batch_size\":0", "global batch size of 0"),
        ("}", "", "not a loader's saved state"),
    ];
    for (old, new, expected) in cases {
        let state = LoaderState::from_json(&json.replace(old, new));
        let error = state.and_then(|state| builder.clone().resume(&state).build()).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    let newer = LoaderState::from_json(r#"{"version": 2}"#).unwrap_err();
    assert_eq!(newer.kind(), ErrorKind::Unsupported);
}
