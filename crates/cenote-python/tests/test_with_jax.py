"""Batches as JAX arrays."""

import os
import socket
import sys

import numpy as np
import pytest
import training

import cenote

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def jax():
    import jax

    return jax


def test_every_dtype_is_the_decoders_own_memory(jax, tmp_path, monkeypatch):
    loader = training.every_dtype(tmp_path / "d").loader()
    addresses = training.addresses(monkeypatch)
    with jax.enable_x64(True):
        (batch,) = loader.jax(jax.devices("cpu")[0])
        assert {name: own.unsafe_buffer_pointer() for name, own in batch.items()} == addresses[0]
    (narrow,) = loader.jax()
    for name in training.DTYPES.split():
        assert (batch[name].dtype.name, narrow[name].dtype.name) == (name, name.replace("64", "32"))
        assert batch[name].tolist() == narrow[name].tolist() == [[1, 0], [0, 1]]


def test_text_lists_padding_and_empty_batches(jax, tmp_path):
    photos = training.photos(tmp_path / "d")
    options = {"rank": 1, "world_size": 2, "last_batch": "short", "collate": {"caption": "pad"}}
    batch, empty = photos.loader(11, **options).jax()
    assert isinstance(batch["boxes"][2], jax.Array) and batch["extra"][0] == {"n": 1}
    np.testing.assert_array_equal(batch["boxes"][2], training.boxes(5))
    np.testing.assert_array_equal(batch["image"][2], training.picture(5))
    assert batch["caption.lengths"].tolist() == [5] * 5 + [6] * 6
    assert (empty["image"].shape[0], empty["_id"].shape, empty["boxes"]) == (0, (0,), [])


def test_a_kept_array_never_changes_and_a_sharding_is_taken(jax, tmp_path):
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), "rows")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    batches = training.large(tmp_path / "d").loader(2, memory=0).jax(sharding)
    kept = [batch["x"] for step, batch in enumerate(batches) if step % 10 == 0]
    assert [int(own[0].max()) for own in kept] == list(range(0, 120, 20))
    assert kept[0].sharding == sharding


HOST = """
import sys
import cenote, jax, pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec
location, address, host = sys.argv[1:]
jax.distributed.initialize(address, 2, int(host), coordinator_bind_address=address)
numbers, mesh = cenote.open(location), Mesh(jax.devices(), "data")
rows = NamedSharding(mesh, PartitionSpec("data"))
with pytest.raises(cenote.InvalidInputError, match='last_batch="pad"'):
    numbers.loader(4).jax(rows)
with pytest.raises(cenote.InvalidInputError, match="must split the first axis"):
    list(numbers.loader(4, drop_last=True).jax(NamedSharding(mesh, PartitionSpec())))
total = jax.jit(lambda batch: (batch["n"] * batch["_valid"]).sum())
batches = list(numbers.loader(4, last_batch="pad").jax(rows))
print(batches[-1]["n"].shape, [int(total(batch)) for batch in batches])
"""


def test_two_hosts_each_read_their_part_of_a_global_array(tmp_path):
    location = training.numbers(tmp_path / "d").location
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    env = os.environ | {"JAX_PLATFORMS": "cpu"}
    printed = training.together(
        ([sys.executable, "-c", HOST, location, address, host], env) for host in "01"
    )
    assert [lines.splitlines()[-1] for lines in printed] == [b"(8,) [28, 92, 133]"] * 2


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT n + 2147483640 AS _id", "row 2147483648: column '_id': 2147483648 does not fit"),
        ("SELECT [0, n * 1000000000] AS big", "row 3: column 'big': 3000000000 does not fit"),
        ("SELECT n * 1e38 AS big", "row 4: column 'big': 4e\\+38 does not fit JAX's float32"),
    ],
)
def test_a_number_that_32_bits_cannot_hold_is_an_error(jax, tmp_path, query, words):
    loader = training.numbers(tmp_path / "d").query(query).loader()
    with pytest.raises(cenote.InvalidInputError, match=words):
        list(loader.jax())
    with jax.enable_x64(True):
        assert training.ids(loader.jax()) == training.ids(loader)
