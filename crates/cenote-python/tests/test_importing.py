"""Imports of other libraries' tables, and imports that overwrite."""

import io
import sqlite3
import subprocess
import sys
import wave
from datetime import UTC, datetime
from decimal import Decimal

import datasets
import duckdb
import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cenote


def imported(source, **options):
    ds = cenote.create("memory://", {})
    cenote.import_(source, ds, **options)
    return ds


def png(shade):
    file = io.BytesIO()
    PIL.Image.new("RGB", (3, 2), (shade, 0, 0)).save(file, "png")
    return file.getvalue()


def wav(frames):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(2 * frames))
    return file.getvalue()


@pytest.mark.filterwarnings("ignore::cenote.DataWarning")
@pytest.mark.parametrize("make", [pa.table, pl.DataFrame, duckdb.from_arrow])
def test_a_table_gives_what_its_parquet_file_does(tmp_path, make):
    table = pa.table(
        {
            "flag": [None, True, False],
            "text": ["cut", "longer than a view holds", None],
            "blob": [b"", None, b"ab"],
            "time": [None, datetime(2024, 1, 1, tzinfo=UTC), None],
            "day": pa.array([0, 1, None], pa.date32()),
            "price": [None, Decimal("1.25"), Decimal("2.50")],
            "vector": pa.array([[0, 0], [1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
            "rings": [[], [[1], [2, 3]], None],
            "words": [["x"], ["a", None], []],
            "objects": [[], [{"name": "a", "box": [1, 2]}], None],
        }
    ).slice(1)
    pq.write_table(table, tmp_path / "a.parquet")
    direct, stored = imported(make(table)), imported(tmp_path / "a.parquet")
    assert direct.schema == stored.schema
    assert direct.to_arrow().equals(stored.to_arrow())
    plain = ["flag", "text", "blob", "time", "vector", "rings", "words"]
    assert direct.to_arrow().select(plain).to_pydict() == table.select(plain).to_pydict()


def test_a_long_table_keeps_its_order_and_tells_its_progress():
    numbers = np.arange(150_000)
    frame = pd.DataFrame({"n": numbers, "kind": pd.Categorical.from_codes(numbers % 2, ["z", "a"])})
    seen = []
    ds = imported(frame, progress=lambda *news: seen.append(news))
    np.testing.assert_array_equal(ds["n"][:], numbers)
    np.testing.assert_array_equal(ds["kind"][:], numbers % 2)
    assert seen[-1][:2] == (150_000, 150_000)


def test_a_stream_is_read_on_the_callers_thread():
    connection = sqlite3.connect(":memory:")

    def batches():
        for (number,) in connection.execute("VALUES (1), (2)"):
            yield pa.record_batch({"v": [[number]]})

    schema = pa.schema({"v": pa.list_(pa.int64())})
    ds = imported(pa.RecordBatchReader.from_batches(schema, batches()))
    connection.close()
    assert ds.to_arrow()["v"].to_pylist() == [[1], [2]]


def test_ctrl_c_in_a_streams_own_code_is_no_error_of_the_table():
    def batches():
        yield pa.record_batch({"n": [1]})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        imported(pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches()))


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame])
def test_a_column_of_no_type_is_left_out(make):
    with pytest.warns(cenote.DataWarning, match='"nothing" was left out'):
        assert imported(make({"nothing": [None], "n": [1]})).columns == ["n"]


def test_a_hugging_face_dataset_keeps_its_features_and_its_order():
    features = datasets.Features(
        image=datasets.Image(),
        audio=datasets.Audio(),
        label=datasets.ClassLabel(names=["dog", "cat"]),
        grid=datasets.Array2D((1, 2), "int32"),
        n=datasets.Value("int64"),
    )
    columns = {
        "image": [{"bytes": png(n), "path": None} for n in range(6)],
        "audio": [{"bytes": wav(n + 1), "path": None} for n in range(6)],
        "label": [0, 1, -1, 1, 0, 1],
        "grid": [[[n, -n]] for n in range(6)],
        "n": range(6),
    }
    table = pa.table(columns).cast(features.arrow_schema)
    source = datasets.Dataset(table).shuffle(seed=1).select(range(5)).with_format("numpy")
    order = source.with_format("arrow")[:]["n"].to_pylist()
    assert order != sorted(order)

    ds = imported(source)
    assert ds["n"][:].tolist() == order and ds.classes("label") == ["dog", "cat"]
    names = ["dog", "cat", None, "cat", "dog", "cat"]
    assert ds.to_arrow()["label"].to_pylist() == [names[n] for n in order]
    for row, n in enumerate(order):
        assert ds["image"].raw[row] == png(n) and ds["image"][row].shape == (2, 3, 3)
        assert ds["audio"][row].shape == (n + 1, 1) and ds["grid"][row].tolist() == [[n, -n]]
    with pytest.raises(cenote.InvalidInputError, match="splits train; import one"):
        imported(datasets.DatasetDict(train=source))


def test_files_that_a_table_only_names_must_be_allowed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.png").write_bytes(png(9))
    paths = datasets.Dataset.from_dict({"image": [str(tmp_path / "a.png"), "a.png"]})
    source = paths.cast_column("image", datasets.Image())
    with pytest.raises(cenote.InvalidInputError, match="allow"):
        imported(source)
    ds = imported(source, allow=tmp_path)
    assert [ds["image"].raw[row] for row in range(2)] == [png(9)] * 2


def test_an_overwrite_does_not_double_the_rows(pets):
    frame = pd.DataFrame({"name": [1, 2], "kind": pd.Categorical(["b", "a"])})
    before = cenote.open(pets.location)
    for _ in range(2):
        cenote.import_(frame, pets, overwrite=True)
    assert pets.to_arrow().to_pydict() == {"name": [1, 2], "kind": ["b", "a"]}
    assert len(before) == 6 and before["name"][0] == "pet 0"


def test_the_command_overwrites(pets, tmp_path):
    (tmp_path / "a.csv").write_text("n,m\n1,2\n")
    command = [sys.executable, "-m", "cenote", "import", tmp_path / "a.csv", pets.location]
    subprocess.run([*command, "--overwrite"], check=True, capture_output=True)
    assert cenote.open(pets.location).to_arrow().to_pydict() == {"n": [1], "m": [2]}


def test_a_job_of_urls_knows_its_table_however_that_is_cut(tmp_path):
    def download(table):
        return cenote.import_(table, tmp_path / "ds", urls="url", give_up_after=0).urls

    # Neither is a URL, so nothing is asked for.
    table = pa.table({"url": ["one", "two"], "n": [1, 2]})
    assert download(table)["failed"] == 2
    again = download(pa.RecordBatchReader.from_batches(table.schema, table.to_batches(1)))
    assert (again["rows_before"], again["failed"]) == (2, 0)
    with pytest.raises(cenote.InvalidInputError, match="has changed"):
        download(table.set_column(1, "n", [[1, 3]]))
