"""Batches as a `tf.data.Dataset`."""

import json
import time

import numpy as np
import pytest
import training
from training import ids

import cenote
from cenote import transforms as T

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def tf():
    import tensorflow

    return tensorflow


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return training.photos(tmp_path_factory.mktemp("tensorflow") / "photos")


def test_every_dtype_is_the_decoders_own_memory(tf, tmp_path, monkeypatch):
    addresses = training.addresses(monkeypatch)
    (batch,) = training.every_dtype(tmp_path / "d").loader().tensorflow()
    # `_numpy` would copy bfloat16, and `bitcast` copies nothing.
    shown = batch | {"bfloat16": tf.bitcast(batch["bfloat16"], tf.uint16)}
    assert {name: own._numpy().ctypes.data for name, own in shown.items()} == addresses[0]
    for name in training.DTYPES.split():
        assert batch[name].dtype.name == name
        assert tf.cast(batch[name], tf.int32).numpy().tolist() == [[1, 0], [0, 1]]


def test_the_spec_has_the_lengths_that_never_vary(tf, photos):
    options = {"transforms": {"image": T.CenterCrop((12, 16))}, "rank": 1, "world_size": 2}
    batches = photos.loader(11, last_batch="short", **options).tensorflow()
    assert batches.element_spec == {
        "_id": tf.TensorSpec([None], tf.int64),
        "image": tf.TensorSpec([None, 12, 16, 3], tf.uint8),
        "label": tf.TensorSpec([None], tf.int64),
        "boxes": tf.RaggedTensorSpec([None, None, 4], tf.float32, 1),
        "caption": tf.TensorSpec([None], tf.string),
        "extra": tf.TensorSpec([None], tf.string),
    }
    assert len(batches) == 2
    batch, empty = batches
    assert batch["boxes"].to_list() == [training.boxes(n).tolist() for n in range(1, 22, 2)]
    np.testing.assert_array_equal(batch["image"][2], training.picture(5))
    assert batch["caption"][0].numpy().decode() == "né 1"
    assert json.loads(batch["extra"][0].numpy()) == {"n": 1}
    assert (empty["image"].shape, empty["boxes"].to_list()) == ((0, 12, 16, 3), [])

    padded = photos.loader(1, collate={"boxes": "pad"}).tensorflow()
    shapes = {name: spec.shape.as_list() for name, spec in padded.element_spec.items()}
    assert (shapes["image"], shapes["boxes"]) == ([None, None, None, 3], [None, None, 4])
    assert [int(batch["boxes.lengths"][0]) for batch in padded.take(3)] == [0, 1, 2]


def test_padding_is_marked(photos):
    batches = photos.loader(16, columns=["label"], last_batch="pad").tensorflow()
    assert [int(batch["_valid"].numpy().sum()) for batch in batches] == [16, 7]


def test_a_functions_results_are_ragged_or_have_the_given_spec(tf, photos):
    transforms = {
        "image": lambda image: image[: 1 + image[0, 0, 0] % 5, :2],
        "label": lambda label: np.eye(2, dtype=np.float32)[label],
        "caption": lambda text: list(text.encode()),
    }
    options = {"transforms": transforms, "collate": {"image": "list"}, "rank": 1, "world_size": 2}
    loader = photos.loader(11, last_batch="short", follow={"boxes": None}, **options)
    batch, empty = loader.tensorflow({"label": tf.TensorSpec([None, 2], tf.float32)})
    rows = range(1, 22, 2)
    assert batch["image"].to_list() == [
        transforms["image"](training.picture(n)).tolist() for n in rows
    ]
    assert batch["caption"].to_list() == [list(f"né {n}".encode()) for n in rows]
    assert (batch["label"][0].numpy().tolist(), empty["label"].shape) == ([0, 1], (0, 2))
    assert empty["image"].to_list() == empty["caption"].to_list() == []


def test_each_pass_is_an_epoch_and_the_state_counts_what_was_taken(tf, photos):
    loader = photos.loader(4, shuffle=True, columns=[])
    epochs = ids(loader) + ids(loader)
    loader.set_epoch(0)
    batches = iter(loader.tensorflow().map(lambda batch: batch))
    assert ids([next(batches), next(batches)]) == epochs[:2]
    time.sleep(0.2)
    resumed = photos.loader(4, columns=[])
    resumed.load_state_dict(loader.state_dict())
    assert ids(resumed.tensorflow().repeat(2)) == epochs[2:]


def test_a_kept_tensor_never_changes(tf, tmp_path):
    batches = training.large(tmp_path / "d").loader(2, memory=0).tensorflow()
    kept = [batch["x"] for step, batch in enumerate(batches) if step % 10 == 0]
    assert [int(tf.reduce_max(own[0])) for own in kept] == list(range(0, 120, 20))


def test_a_null_is_an_error_that_names_its_row(tf, tmp_path):
    source = training.dataset(tmp_path / "d", {"t": cenote.Text()}, [{"t": "a"}, {"t": None}])
    with pytest.raises(tf.errors.OpError, match="row 1: column 't': TensorFlow has no NULL"):
        list(source.loader().tensorflow())
