"""Many rows in and out, over more than one batch."""

import json

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import cenote

ROWS = 30_000


@pytest.fixture(scope="module")
def frame():
    rows = np.arange(ROWS)
    return pd.DataFrame(
        {
            "score": np.random.default_rng(0).random(ROWS),
            "count": pd.Series(rows + 2**60, dtype="Int64").mask((rows > 5000) & (rows % 3 == 0)),
            "text": [None if row % 7 == 0 else f'é "{row}", {"x" * 500}' for row in rows],
            "label": pd.Categorical.from_codes(rows % 2, ["cat", "dog"]),
            "time": pd.Series(rows * 1_000_001, dtype="datetime64[us]")
            .mask(rows == 9000)
            .dt.tz_localize("UTC"),
        }
    )


@pytest.fixture(scope="module")
def table(frame):
    schema = {
        "score": cenote.Scalar("float64"),
        "count": cenote.Scalar("int64"),
        "text": cenote.Text(),
        "label": cenote.ClassLabel(["cat", "dog"]),
        "time": cenote.Timestamp(),
    }
    ds = cenote.create("memory://", schema)
    with ds.transaction() as tx:
        tx.extend(frame)
    return ds


def nones(series):
    return series.astype(object).where(series.notna(), None).tolist()


def test_a_frame_comes_back(table, frame):
    pd.testing.assert_frame_equal(table.to_pandas(), frame)
    assert [row["text"] for row in table] == nones(frame.text)
    assert [row["count"] for row in table.execute("SELECT count").rows] == nones(frame["count"])


@pytest.mark.parametrize(
    "key",
    [
        slice(None),
        slice(4000, 9000),
        slice(None, None, -3),
        np.random.default_rng(1).integers(-ROWS, ROWS, 9000),
        np.arange(ROWS) % 5 < 2,
    ],
)
def test_any_rows_are_those_that_pandas_picks(table, frame, key):
    found, expected = table[key], frame.iloc[key]
    np.testing.assert_array_equal(found["_id"], expected.index)
    np.testing.assert_array_equal(found["score"], expected.score.to_numpy(), strict=True)
    np.testing.assert_array_equal(found["label"], expected.label.cat.codes)
    assert list(found["count"]) == nones(expected["count"])
    assert found["text"] == nones(expected.text)
    assert found["score"].flags.writeable and found["score"].flags.aligned


def test_a_late_sample_of_another_shape_makes_a_list():
    ds = cenote.create("memory://", {"x": cenote.Tensor("int16")})
    pairs = np.arange(10_000, dtype=np.int16).reshape(-1, 2)
    with ds.transaction() as tx:
        tx.extend({"x": pairs})
        tx.extend([{}, {"x": [7]}, {"x": 8}])
    found = ds["x"][:]
    np.testing.assert_array_equal(found[:5000], pairs)
    assert (found[5000], found[5001].tolist(), found[5002]) == (None, [7], 8)


def test_rows_may_differ_in_their_columns_and_types():
    types = {"x": cenote.Scalar("float32"), "y": cenote.ClassLabel(["a", "b"]), "z": cenote.Text()}
    ds = cenote.create("memory://", types)
    rows = [{"y": "b", "x": 1}, {"x": np.float16(2), "z": ""}, {"y": 0, "x": np.array(3.5)}, {}]
    with ds.transaction() as tx:
        tx.extend(rows)
    found = ds[:]
    assert (found["x"], found["y"]) == ([1, 2, 3.5, None], [1, None, 0, None])
    assert found["z"] == [None, "", None, None]


@pytest.mark.parametrize(
    ("columns", "place"),
    [
        ({"x": np.r_[np.zeros(9000), 256]}, 'row 9000: column "x"'),
        ({"x": [0, 0, 0, object()], "y": ["a", "c", "a", "a"]}, 'row 1: column "y"'),
        ({"x": np.array([0, 0, -1]), "y": ["a", object(), "a"]}, 'row 1: column "y"'),
        ({"y": ["a", "a", object()], "x": np.array([0, -1, 0])}, 'row 1: column "x"'),
    ],
)
def test_a_refused_batch_names_its_first_bad_row_and_changes_nothing(columns, place):
    ds = cenote.create("memory://", {"x": cenote.Scalar("uint8"), "y": cenote.ClassLabel(["a"])})
    with ds.transaction() as tx, pytest.raises(cenote.InvalidInputError, match=f"^{place}"):
        tx.extend(columns)
    assert tx.committed is None


def test_large_images_are_encoded_in_order_or_not_at_all():
    ds = cenote.create("memory://", {"x": cenote.Image(codec="png")})
    images = np.arange(5, dtype=np.uint8).repeat(300 * 300 * 3).reshape(5, 300, 300, 3)
    with ds.transaction() as tx:
        assert len(tx.extend({"x": images})) == 5
        with pytest.raises(cenote.InvalidInputError, match=r"^row 5"):
            tx.extend({"x": [*images, b"no image"]})
    with ds.transaction() as tx:
        with pytest.raises(cenote.NotFoundError, match="_id 9"):
            tx.update([0, 1, 2, 3, 9], {"x": images * 0})
        tx.update([4, 3, 2, 1, 0], {"x": images})
    assert ds["x"].form(0).codec == "png"
    np.testing.assert_array_equal(ds["x"], images[::-1])


def test_exports_are_read_by_others(table, frame, tmp_path):
    for format in ["parquet", "csv", "jsonl"]:
        table.select("score", "count", "text", "time").export(tmp_path / f"a.{format}", format)
    file = pq.ParquetFile(tmp_path / "a.parquet")
    assert file.num_row_groups > 1
    expected = {name: nones(frame[name]) for name in ["score", "count", "text", "time"]}
    assert file.read().to_pydict() == expected

    lines = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    cells = duckdb.read_csv(str(tmp_path / "a.csv"), dtype={"time": "VARCHAR"}).fetchall()
    for rows in [[line.values() for line in lines], cells]:
        found = dict(zip(expected, map(list, zip(*rows, strict=True)), strict=True))
        found["time"] = [time and pd.Timestamp(time) for time in found["time"]]
        assert found == expected

    table.select("score", "time", "COALESCE(text, '') AS text").export(tmp_path / "a.npz", "npy")
    arrays = np.load(tmp_path / "a.npz")
    np.testing.assert_array_equal(arrays["score"], frame.score)
    np.testing.assert_array_equal(arrays["time"], frame.time.dt.tz_convert(None))
    assert arrays["text"].tolist() == frame.text.fillna("").tolist()


def test_a_million_scattered_changes_and_their_compaction_match_numpy(tmp_path):
    n = np.arange(1_200_000, dtype=np.int32)
    ds = cenote.create(tmp_path / "ds", {name: cenote.Scalar("int32") for name in "nx"})
    with ds.transaction("Fill") as tx:
        tx.extend({"n": n, "x": n})
    with ds.transaction("Scatter") as tx:
        for part in np.split(n, 8):
            tx.update(part[::2], {"x": -part[::2]})
            tx.delete(part[::5])
        # These rows are in fragments that have been packed.
        tx.update([1, 2], {"x": 7})
        with pytest.raises(cenote.NotFoundError):
            tx.update([5], {"x": 7})
    x, kept = np.where(n % 2, n, -n), n % 5 > 0
    x[1:3] = 7
    for cells in (2 * kept.sum(), 0):
        np.testing.assert_array_equal(cenote.open(tmp_path / "ds")["x"][:], x[kept])
        assert ds.compact().cells == cells
    np.testing.assert_array_equal(ds["n"][:], n[kept])


def test_a_view_extends_a_dataset_and_pandas_gaps_are_null(frame, tmp_path):
    cenote.import_(frame, tmp_path / "ds")
    ds = cenote.open(tmp_path / "ds")
    view = ds.query("SELECT * WHERE score < 0.5 ORDER BY score")
    with ds.transaction("Again") as tx:
        tx.extend(view)
        tx.extend({"text": view["text"], "score": [float(n) for n in range(len(view))]})
    expected = frame[frame.score < 0.5].sort_values("score")
    again, texts = np.split(np.arange(ROWS, len(ds)), 2)
    found = ds.to_pandas()
    for name in ("score", "text", "label"):
        assert found[name].iloc[again].fillna(expected[name].dropna().iloc[0]).tolist() == (
            expected[name].fillna(expected[name].dropna().iloc[0]).tolist()
        )
    assert found.text.iloc[texts].isna().tolist() == expected.text.isna().tolist()
    assert found.score.iloc[texts].tolist() == list(range(len(view)))

    ds.add_column("gaps", found.score.astype("float32").where(found.index % 2 == 0))
    assert ds["gaps"].type == cenote.Scalar("float32")
    assert len(ds.filter("gaps IS NULL")) == len(ds) // 2


def test_a_frame_of_mixed_values_names_the_first_that_differs(tmp_path):
    with pytest.raises(cenote.InvalidInputError, match="this str") as refusal:
        cenote.import_(pd.DataFrame({"a": 1, "n": [1] * 7777 + ["x", 2]}), tmp_path / "ds")
    assert (refusal.value.column, refusal.value.row) == ("n", 7777)
