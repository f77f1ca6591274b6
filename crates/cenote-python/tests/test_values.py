"""What can be written, what comes back, and what is refused."""

import io
import pickle
from datetime import datetime, timedelta, timezone

import numpy as np
import PIL.Image
import pytest

import cenote

DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64".split()


def stored(column, value):
    ds = cenote.create("memory://", {"x": column})
    with ds.transaction() as tx:
        tx.append({"x": value})
    # A row that was read can be written.
    with ds.transaction() as tx:
        tx.append(ds[0])
    np.testing.assert_equal(ds[1]["x"], ds[0]["x"])
    return ds[0]["x"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_arrays_come_back_whatever_their_layout(dtype):
    array = np.random.default_rng(0).integers(0, 100, (3, 4, 5)).astype(dtype)
    swapped = array.astype(array.dtype.newbyteorder())
    for given in [array, array.T, array[::-1, ::2], swapped, array[:0], array[0, 0, 0]]:
        found = stored(cenote.Tensor(dtype), given)
        assert found.dtype == dtype and found.shape == given.shape
        np.testing.assert_array_equal(found, given)


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        (cenote.Tensor("uint64"), [1, 2**64 - 1], np.array([1, 2**64 - 1], np.uint64)),
        (cenote.Tensor("float32"), [[1, 2.5]], np.array([[1, 2.5]], np.float32)),
        (cenote.Tensor("bfloat16"), np.float32([1.5, 257]), np.float32([1.5, 256])),
        (cenote.Scalar(np.int8), 3.0, np.int8(3)),
        (cenote.Scalar(bool), True, np.True_),
        (cenote.Boxes("ltrb"), [], np.zeros((0, 4), np.float32)),
        (cenote.ClassLabel(["a", "b"]), "b", np.int64(1)),
        (cenote.ClassLabel(["a", "b"], multiple=True), np.array(["b", "a"]), np.int64([1, 0])),
        (cenote.ClassLabel(["a", "b"], multiple=True), [], np.int64([])),
        (cenote.Image(), np.ones((2, 2), np.uint16), np.ones((2, 2, 1), np.uint16)),
        (
            cenote.Timestamp(),
            datetime(2024, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))),
            np.datetime64("2024-01-01", "us"),
        ),
    ],
)
def test_plain_values_take_the_type_of_their_column(column, value, expected):
    found = stored(column, value)
    np.testing.assert_array_equal(found, expected, strict=True)


def test_text_json_bytes_and_sequences():
    assert stored(cenote.Text(), "naïve\0") == "naïve\0"
    assert stored(cenote.Json(), {"a": np.arange(2), "b": "c"}) == {"a": [0, 1], "b": "c"}
    assert stored(cenote.Json(), "[1]") == "[1]"
    assert stored(cenote.Bytes(), bytearray(b"\xff")) == b"\xff"
    assert stored(cenote.Sequence(cenote.Text()), ["a", None]) == ["a", None]
    assert stored(cenote.Timestamp(), np.datetime64("NaT")) is None
    polygons = stored(cenote.Polygons(), [[[0, 0], [1, 1]], np.ones((3, 2), np.float32)])
    assert [polygon.shape for polygon in polygons] == [(2, 2), (3, 2)]


def test_images_are_files_arrays_pillow_images_or_links(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 9, 3), np.uint8)
    path = tmp_path / "a.png"
    PIL.Image.fromarray(pixels).save(path)
    palette = PIL.Image.fromarray(pixels).convert("P")
    ds = cenote.create(tmp_path / "ds", {"x": cenote.Image()})
    with ds.transaction() as tx:
        tx.extend({"x": [path, path.read_bytes(), pixels, palette, cenote.Link(path)]})
    with pytest.raises(cenote.Error, match="CENOTE_ALLOW_LINKS"):
        ds[4]
    ds.allow_links(tmp_path)
    expected = [pixels, pixels, pixels, np.asarray(palette.convert("RGB")), pixels]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ds))["x"], expected)
    assert ds["x"].raw[0] == path.read_bytes()
    assert PIL.Image.open(io.BytesIO(ds.rows([1], decode=False)[0]["x"])).size == (9, 8)
    assert ds["x"].form(0) == cenote.Form((8, 9, 3), "uint8", "png", None, path.stat().st_size)


ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        (cenote.Embedding(2), np.zeros(2), "dtype float32, not float64"),
        (cenote.Embedding(2), np.zeros(3, np.float32), "shape 2, not 3"),
        (cenote.Embedding(2), "text", "not text"),
        (cenote.ClassLabel(["cat"]), "cta", 'no class "cta"'),
        (cenote.ClassLabel(["cat"]), 1, "no class number 1"),
        (cenote.ClassLabel(["cat"], multiple=True), ENDLESS, "another list"),
        (cenote.Scalar("uint8"), 256, "256 does not fit uint8"),
        (cenote.Scalar("int64"), 0.5, "0.5 does not fit"),
        (cenote.Scalar("int64"), 10**50, "too big|too large"),
        (cenote.Tensor("int8"), [[1], [1, 2]], "differ in length"),
        (cenote.Tensor("int8"), [1, None], "None"),
        (cenote.Tensor("int8"), ENDLESS, "at most 32"),
        (cenote.Tensor("int8"), np.ma.masked_equal(np.int8([1, 2]), 1), "masked"),
        (cenote.Tensor("float32"), np.zeros(2, complex), "complex128"),
        (cenote.Tensor("float32"), object(), "not an array"),
        (cenote.Text(), "\ud800", "surrogate"),
        (cenote.Json(), float("nan"), "JSON"),
        (cenote.Image(), "cat.jpg", "Path"),
        (cenote.Image(), b"no image", "image"),
    ],
)
def test_a_wrong_value_is_refused_by_its_column_and_row(column, value, cause):
    ds = cenote.create("memory://", {"x": column})
    with ds.transaction() as tx:
        with pytest.raises(cenote.InvalidInputError, match=f'^row 2: column "x": .*({cause})'):
            tx.extend([{}, {}, {"x": value}])
        tx.append({})
    assert len(ds) == 1
    with pytest.raises(cenote.InvalidInputError, match='^the row with _id 0: column "x"'):
        ds.transaction().update(0, {"x": value})


def test_every_type_survives_the_store_and_a_pickle():
    types = [
        cenote.Audio(),
        cenote.Boxes("ccwh", "fractions"),
        cenote.Boxes3d(),
        cenote.Bytes(compression="none"),
        cenote.ClassLabel(["b", "a"], metadata={"by": "me"}),
        cenote.Embedding(),
        cenote.Image(codec="png", exif=False),
        cenote.InstanceMasks(),
        cenote.Json(),
        cenote.Keypoints(),
        cenote.Mask(["sky"]),
        cenote.PointCloud(),
        cenote.Points(shape=(None, 3)),
        cenote.Polygons(),
        cenote.Scalar("int8"),
        cenote.Sequence(cenote.Image()),
        cenote.Tensor("float16", shape=(None, 2)),
        cenote.Text(),
        cenote.Timestamp(),
        cenote.Video(),
        cenote.Volume("int16"),
    ]
    ds = cenote.create("memory://", {f"c{at}": column for at, column in enumerate(types)})
    found = list(pickle.loads(pickle.dumps(ds.schema)).values())
    assert found == types and list(map(type, found)) == list(map(type, types))
    assert (found[4].classes, found[4].metadata) == (["b", "a"], {"by": "me"})
    assert (found[16].kind, found[16].dtype, found[16].shape) == ("tensor", "float16", (None, 2))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cenote.Tensor("flaot32"), "float32"),
        (lambda: cenote.Tensor("int8", shape=(-1,)), "-1"),
        (lambda: cenote.ClassLabel("cat"), "takes a list"),
        (lambda: cenote.ClassLabel(["a", "a"]), "twice"),
        (lambda: cenote.Boxes("xyxy"), "ltrb"),
        (lambda: cenote.Image(codec="mp3"), "mp3"),
        (lambda: cenote.create("memory://", {"x": cenote.Image}), "a type is such as"),
    ],
)
def test_a_wrong_type_is_refused(make, cause):
    with pytest.raises(cenote.InvalidInputError, match=cause):
        make()


@pytest.mark.heavy
def test_torch_tensors_are_arrays(pets):
    import torch

    scores = torch.tensor([0.5, 1.5], requires_grad=True)
    with pets.transaction() as tx:
        tx.add_column("score", cenote.Scalar(torch.bfloat16))
        tx.update(torch.tensor([4, 1]), {"score": scores.bfloat16(), "embedding": torch.ones(2, 3)})
    assert pets["score"][:] == [None, 1.5, None, None, 0.5, None]
