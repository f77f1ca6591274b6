"""The examples. They run in this process, so that each framework is imported once."""

import os
import re
import runpy
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import training
from PIL import Image

import cenote

pytestmark = pytest.mark.heavy

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.data
def test_clothing(run, tmp_path):
    """It downloads timm/resnet18.a1_in1k from the Hugging Face hub."""
    printed = run("clothing.py", Path(os.environ["CENOTE_TEST_DATA"], "clothing"), tmp_path / "d")
    assert float(re.search(r"accuracy: (.*)%", printed)[1]) > 60

    photos = cenote.open(tmp_path / "d")
    paths, labels, vectors = (photos[name][:] for name in ("path", "label", "embedding"))
    assert vectors.shape == (380, 512)
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = np.argsort(-unit @ unit[0])[1:4]
    centres = np.array([vectors[labels == label].mean(0) for label in range(10)])
    scores = unit @ (centres / np.linalg.norm(centres, axis=1, keepdims=True)).T
    suspects = np.argsort(scores[np.arange(380), labels] - scores.max(1))[:5]
    assert re.findall(r"\S+\.jpg", printed) == [paths[at] for at in (0, *nearest, *suspects)]


@pytest.mark.parametrize("name", ["train_jax.py", "train_tensorflow.py"])
def test_a_short_training_run_learns(run, tmp_path, name):
    schema = {"image": cenote.Image(), "label": cenote.ClassLabel(["dark", "light"])}
    rows = ({"image": training.picture(n) // 2 + n % 2 * 100, "label": n % 2} for n in range(70))
    printed = run(name, training.dataset(tmp_path / "d", schema, rows).location)
    losses = [float(loss) for loss in re.findall(r"loss (.*)", printed)]
    assert len(losses) == 5 and losses[-1] < losses[0] / 2


def figures(name, printed):
    return [float(figure) for figure in re.findall(rf"{name} ([\d.]+)", printed)]


def test_lightning_learns_and_resumes_in_mid_epoch_to_the_same_weights(run, tmp_path):
    import torch

    for n in range(160):
        split, shade = "train" if n < 128 else "validation", ["dark", "light"][n % 2]
        path = tmp_path / "photos" / split / shade / f"{n}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(training.picture(n) // 3 + n % 2 * 160).save(path)

    def train(folder, epochs):
        small = ["--model", "test_resnet", "--size", 32, "--save-every", 5, "--epochs", epochs]
        printed = run("classify_lightning.py", tmp_path / "photos", tmp_path / folder, *small)
        return printed, torch.load(tmp_path / folder / "last.ckpt", weights_only=False)

    printed, whole = train("whole", 10)
    losses = figures("loss", printed)
    assert len(losses) == 10 and losses[-1] < losses[0] and figures("accuracy", printed)[-1] > 90

    # An epoch has four steps.
    assert train("cut", 3)[1]["global_step"] == 10
    printed, resumed = train("cut", 10)
    assert figures("epoch", printed) == list(range(2, 10))
    torch.testing.assert_close(resumed["state_dict"], whole["state_dict"], rtol=0, atol=0)


@pytest.mark.data
def test_simclr_learns_on_two_processes_that_share_the_photos(tmp_path):
    cenote.import_(Path(os.environ["CENOTE_TEST_DATA"], "clothing"), tmp_path / "d")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    launched = os.environ | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    launched |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    command = [sys.executable, EXAMPLES / "simclr_accelerate.py", tmp_path / "d", "--cpu"]
    command += ["--model", "test_resnet", "--size", "32", "--epochs", "4"]
    printed, _ = training.together(
        (command, launched | {"RANK": rank, "LOCAL_RANK": rank}) for rank in "01"
    )
    losses = figures("loss", printed.decode())
    assert losses[-1] < losses[0] - 0.15
    # Five whole steps of 2 × 32, and no photo twice.
    assert figures("on", printed.decode()) == [320] * 4


@pytest.mark.data
def test_the_detector_learns_from_the_objects_that_crops_leave(run, tmp_path):
    coco = Path(os.environ["CENOTE_TEST_DATA"], "coco")
    printed = run("detect_torchvision.py", coco, tmp_path / "d", "--size", 96, "--epochs", 4)
    losses = figures("loss", printed)
    assert len(losses) == 4 and losses[-1] < losses[0] * 0.7
    stored = cenote.open(tmp_path / "d").query("SELECT boxes WHERE split = 'train'")
    objects = sum(len(row["boxes"]) for row in stored)
    assert all(objects / 2 < left < objects for left in figures("on", printed))


def test_mlflow_finds_a_runs_rows_after_they_are_deleted(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    numbers, query = training.numbers(tmp_path / "d"), "SELECT n ORDER BY RANDOM() LIMIT 7"
    expected = numbers.query(query)["n"][:].tolist()
    run_id = run("track_mlflow.py", "log", numbers.location, query).split()[-1]
    with numbers.transaction("Gone") as tx:
        tx.delete(expected)
    assert "7 rows" in run("track_mlflow.py", "reopen", run_id)
    example = runpy.run_path(str(EXAMPLES / "track_mlflow.py"))
    assert example["reopen"](run_id)["n"][:].tolist() == expected
