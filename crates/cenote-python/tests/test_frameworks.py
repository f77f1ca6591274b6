"""Lightning, Accelerate and Hugging Face's Trainer on two processes, which run every case once."""

import json
import os
import sys

import pytest
import training
from training import flat

import cenote

pytestmark = pytest.mark.heavy

STEPS = 4


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    from framework_ranks import ROWS

    schema = {"image": cenote.Image(), "labels": cenote.Scalar("int64")}
    rows = ({"image": training.picture(n), "labels": n % 2} for n in range(ROWS))
    return training.dataset(tmp_path_factory.mktemp("frameworks") / "photos", schema, rows)


@pytest.fixture(scope="module")
def ranks(photos, tmp_path_factory):
    import framework_ranks

    folder = tmp_path_factory.mktemp("ranks")
    launched = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    launched |= {"MASTER_ADDR": "127.0.0.1", "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, framework_ranks.__file__, photos.location, folder]
    training.together(
        (command, os.environ | launched | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"
    )
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


@pytest.fixture(scope="module")
def expected(photos):
    """Each rank's batches in all epochs, with no framework."""
    from framework_ranks import EPOCHS, seen, training_loader

    loaders = [training_loader(photos, rank=rank, world_size=2) for rank in (0, 1)]
    return [flat(seen(loader.torch()) for _ in range(EPOCHS)) for loader in loaders]


def epochs(*runs):
    """The sorted rows of each epoch, over all ranks."""
    starts = range(0, len(runs[0]), STEPS)
    return [sorted(flat(flat(run[at : at + STEPS] for run in runs))) for at in starts]


def limited(run):
    return [batch for step, batch in enumerate(run) if step % STEPS < 2]


def test_what_is_expected_has_every_row_once_and_epochs_that_differ(photos, expected):
    first, second, _ = epochs(*expected)
    assert [row for row, _ in first] == [row for row, _ in second] == list(range(len(photos)))
    assert first != second and all(flat(expected))


@pytest.mark.parametrize("feed", ["torch", "dataloader", "workers", "plain workers"])
def test_lightning_trains_resumes_validates_and_predicts(ranks, expected, photos, feed):
    results = [rank[f"lightning {feed}"] for rank in ranks]
    for result, run in zip(results, expected, strict=True):
        assert result["whole"] == run
        assert result["limited"] == limited(run)
        assert result["endepoch=0"] == run[4:]
        assert result["limited again"] == limited(run)[2:]
        assert result["by steps"] == run[4:10]
        assert result["validepoch=1"] == result["stepstep=8"] == run[8:]
        if feed == "plain workers":
            assert "loader.dataloader()" in result["stepstep=6"]
        else:
            assert result["stepstep=6"] == run[6:]
        assert result["means"] == pytest.approx([(len(photos) - 1) / 2] * 2)
    assert sorted(flat(flat(result["predicted"] for result in results))) == list(range(len(photos)))


@pytest.mark.parametrize("feed", ["dataloader", "workers"])
def test_accelerate_trains_resumes_and_gathers(ranks, expected, photos, feed):
    for rank, run in zip(ranks, expected, strict=True):
        result = rank[f"accelerate {feed}"]
        assert result["whole"] == run
        assert result["limited"] == limited(run)
        assert result["synced"] == [False, False, True, True] * 3
        assert result["loaded"] == result["loaded and skipped"] == result["skipped"] == run[7:]
        assert result["gathered"] == result["unprepared"] == training.ids(photos.loader(8))
        assert result["padded"] == training.ids(photos.loader(8, shuffle=True))


def test_accelerate_refuses_a_plain_dataloader_on_every_rank(ranks):
    assert all("loader.dataloader()" in rank["accelerate plain"] for rank in ranks)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_trainer_takes_a_dataloader(ranks, expected, photos, workers):
    for rank, run in zip(ranks, expected, strict=True):
        result = rank[f"trainer dataloader {workers}"]
        assert [result[f"from {step}"] for step in (0, 6, 8)] == [run, run[6:], run[8:]]
        assert result["predicted"] == list(range(len(photos)))


@pytest.mark.parametrize("workers", [0, 2])
def test_the_trainer_takes_a_dataset(ranks, expected, photos, workers):
    results = [rank[f"trainer dataset {workers}"] for rank in ranks]
    runs = [result["from 0"] for result in results]
    for result, run in zip(results, runs, strict=True):
        assert [result["from 6"], result["from 8"]] == [run[6:], run[8:]]
        assert result["predicted"] == list(range(len(photos)))
    # Accelerate fills the second rank's last batch with the epoch's first row.
    for start in range(0, len(runs[0]), STEPS):
        assert runs[1][start + STEPS - 1].pop() == runs[0][start][0]
    assert epochs(*runs) == epochs(*expected)
