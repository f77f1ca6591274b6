"""Views of views, new columns, joined DataFrames and Hugging Face."""

import io
import pickle
import wave

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cenote

ROWS = 400


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.permutation(ROWS), "the group": rng.integers(0, 5, ROWS)})


@pytest.fixture
def numbers(tmp_path, frame):
    ds = cenote.create(tmp_path / "numbers", dict.fromkeys(frame, cenote.Scalar("int64")))
    with ds.transaction() as tx:
        tx.extend(frame)
    return ds


def ids(view):
    return view["_id"][:].tolist()


def test_steps_start_from_the_rows_of_their_view(numbers, frame):
    top = numbers.query("SELECT * WHERE x > $1 ORDER BY x DESC LIMIT $2; -- the top", [9, 50])
    expected = frame.sort_values("x", ascending=False).head(50)
    numbers.execute("DELETE FROM dataset")

    even = top.filter("x % ? = 0 -- even", [2])
    expected = expected[expected.x % 2 == 0]
    assert ids(even) == expected.index.tolist() and even.commit == top.commit
    assert ids(even.head(3)) == expected.index[:3].tolist() and len(even.head(0)) == 0
    picked = even.query("SELECT * WHERE x < $1", [380]).select("the group", ["x + 1 AS y"])
    below = expected[expected.x < 380]
    assert picked.to_pandas().to_dict("list") == {
        "the group": below["the group"].tolist(),
        "y": (below.x + 1).tolist(),
    }
    assert ids(pickle.loads(pickle.dumps(picked))) == below.index.tolist()
    assert even.query("SELECT SUM(x) AS total")[0]["total"] == expected.x.sum()
    assert len(even.query("SELECT a.x FROM dataset a, dataset b")) == len(expected) ** 2


def test_a_step_keeps_the_draws_of_its_view_and_makes_its_own(numbers):
    drawn = numbers.query("SELECT * ORDER BY RANDOM() LIMIT 200", seed=7)
    assert ids(drawn.head(20)) == ids(drawn)[:20] and drawn.head().seed == 7
    half = drawn.filter("RANDOM() < 0.5")
    assert 60 < len(half) < 140 and ids(half) == [id for id in ids(drawn) if id in ids(half)]
    assert len(half.filter("RANDOM() < 0.5")) < 0.8 * len(half)
    weighted = numbers.query("SELECT * SAMPLE BY x LIMIT 30", seed=3)
    assert ids(weighted.filter("TRUE")) == ids(weighted)


def test_steps_are_saved_streamed_and_reopened(numbers):
    view = numbers.query("SELECT _id, x ORDER BY RANDOM()", seed=5).filter("x < 100").head(10)
    assert view.to_arrow().column_names == ["_id", "x"]
    view.save("ten")
    loader = view.loader(4)
    assert np.concatenate([batch["x"] for batch in loader]).tolist() == view["x"][:].tolist()
    assert ids(cenote.reopen(loader.provenance())) == ids(view)
    numbers.execute(f"CREATE MATERIALIZED VIEW kept AS {view.tql}", seed=5)
    numbers.execute("DELETE FROM dataset")

    for name in ["ten", "kept"]:
        saved = numbers.view(name)
        first = saved.head(4)
        assert ids(first) == ids(view)[:4] and first.commit == saved.commit
        assert ids(pickle.loads(pickle.dumps(first))) == ids(first)
        first.save("four", replace=True)
        assert numbers.view("four").to_arrow() == view.to_arrow().slice(0, 4)


def test_a_step_reads_the_versions_that_its_view_read(numbers):
    view = numbers.query("SELECT x FROM dataset AT 'main'")
    numbers.execute("DELETE FROM dataset")
    assert len(view.filter("TRUE")) == ROWS


def test_steps_keep_kinds_and_give_groups_no_ids(pets):
    crops = pets.select("label", "image[:2, :3] AS crop").filter("label = 'dog'").head(2)
    assert crops["crop"][:, 0, 0, 0].tolist() == [1, 3] and crops.classes("label") == ["cat", "dog"]
    assert pets.head().head(9).schema == pets.schema
    for names in [["name", "_id"], ["name", "_id", "label"], ["_id"]]:
        assert pets.select(names).head(1).to_arrow().column_names == names
    with pytest.raises(cenote.InvalidInputError, match="only positions"):
        pets.query("SELECT label, COUNT(*) AS n GROUP BY label").head(1)["_id"]


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (lambda view: view.filter("name = 'a'"), '"name"'),
        (lambda view: view.filter(lambda row: True), "TQL"),
        (lambda view: view.filter("label = ?"), "has no value"),
        (lambda view: view.filter("TRUE", [1]), "takes 0"),
        (lambda view: view.head(-1), "from 0"),
        (lambda view: view.select(), "names or expressions"),
        (lambda view: view.query("DELETE FROM dataset"), "SELECT"),
    ],
)
def test_a_wrong_step_is_refused(pets, step, cause):
    with pytest.raises(cenote.Error, match=cause):
        step(pets.query("SELECT label WHERE _id < ?", [4]))


@pytest.mark.parametrize(
    "convert",
    [
        lambda scores: scores,
        lambda scores: scores.set_index("_id"),
        lambda scores: scores.iloc[[2, 0, 1]],
        pl.from_pandas,
        pa.table,
        lambda scores: duckdb.from_df(scores),
    ],
)
def test_a_query_joins_a_table(pets, convert):
    scores = pd.DataFrame({"_id": [4, 1, 9], "score": [0.5, 0.75, 1], "guess": ["cat"] * 3})
    tql = "SELECT * FROM dataset JOIN Scores USING (_id) ORDER BY score DESC"
    view = pets.query(tql, tables={"scores": convert(scores)})
    scores.loc[:, "score"] = 0.0
    assert view.columns == [*pets.columns, "score", "guess"] and ids(view) == [1, 4]
    assert view["image"][:, 0, 0, 0].tolist() == [1, 4]
    right = pickle.loads(pickle.dumps(view.filter("label = guess")))
    assert (right["score"][:].tolist(), ids(right)) == ([0.5], [4])


def test_a_large_join_agrees_with_pandas(numbers, frame):
    other = pd.DataFrame({"x": np.arange(10_000) % 500, "w": np.arange(10_000)})
    view = numbers.head(50).query("SELECT x, w FROM dataset JOIN t USING (x)", tables={"t": other})
    pd.testing.assert_frame_equal(view.to_pandas(), frame.head(50).merge(other)[["x", "w"]])


def test_statements_read_tables(pets):
    tables = {"fixes": pl.DataFrame({"_id": [2, 0], "name": ["two", None]})}
    update = "UPDATE dataset SET name = fixes.name FROM fixes WHERE dataset._id = fixes._id"
    assert pets.execute(update, tables=tables).changed == 2
    pets.execute("INSERT INTO dataset (name) SELECT name FROM fixes", tables=tables)
    assert pets["name"][[0, 2, 6, 7]] == [None, "two", "two", None]


def test_what_cannot_be_done_with_a_table_is_refused(pets, tmp_path):
    tables = {"t": pa.table({"_id": [1]})}
    tql = "SELECT name FROM dataset JOIN t USING (_id)"
    view = pets.query(tql, tables=tables)
    for call, cause in [
        (lambda: view.save("v"), 'table "t".*memory.*MATERIALIZED'),
        (lambda: view.head().save("v"), 'table "t".*memory'),
        (lambda: pets.execute(f"CREATE VIEW v AS {tql}", tables=tables), 'table "t".*memory'),
        (view.ui, "memory"),
        (lambda: view.query("SELECT *", tables=tables), "another name"),
        (lambda: pets.query(tql, tables={"t": [1]}), "is a list"),
        (lambda: pets.query(tql, tables={"t": pd.DataFrame({"a": [1, "b"]})}), "no form in Arrow"),
        (lambda: pets.query(tql, tables={"dataset": tables["t"]}), "cannot be named"),
    ]:
        with pytest.raises(cenote.Error, match=cause):
            call()
    pets.execute(f"CREATE MATERIALIZED VIEW v AS {tql}", tables=tables)
    assert pets.view("v")["name"][:] == view.materialize(tmp_path / "v")["name"][:] == ["pet 1"]


def test_a_table_does_not_reach_into_a_saved_view(pets):
    pets.head(2).save("inner_rows")
    pets.query("SELECT * FROM inner_rows").save("outer_rows")
    tables = {"inner_rows": pa.table({"name": ["x"]})}
    assert len(pets.query("SELECT * FROM outer_rows", tables=tables)) == 2
    assert len(pets.query("SELECT * FROM inner_rows", tables=tables)) == 1


@pytest.mark.parametrize(
    ("values", "column", "last"),
    [
        (np.arange(5, dtype=np.float32), cenote.Scalar("float32"), 4),
        (np.ones((5, 2), np.int8), cenote.Tensor("int8", (2,)), [1, 1]),
        ([None, 1, 2, 3, 4.5], cenote.Scalar("float64"), 4.5),
        ((str(row) for row in range(5)), cenote.Text(), "4"),
        ([[1] * row for row in range(5)], cenote.Tensor("int64"), [1] * 4),
        ([{"a": 1}] * 5, cenote.Json(), {"a": 1}),
        (pd.Series(list("babab"), range(5, 0, -1), "category"), cenote.ClassLabel(["a", "b"]), 1),
        (pl.Series([1, None, 3, 4, 2**62 + 1]), cenote.Scalar("int64"), 2**62 + 1),
        (pa.array([True] * 5), cenote.Scalar(bool), True),
        (
            pd.Series(pd.date_range("2024-01-01", periods=5, tz="Etc/GMT-2")),
            cenote.Timestamp(),
            np.datetime64("2024-01-04T22:00"),
        ),
    ],
)
def test_a_column_from_values(pets, values, column, last):
    pets.execute("DELETE FROM dataset WHERE _id = 2")
    assert pets.add_column("new", values) == pets.commit
    assert pets.schema["new"] == column
    np.testing.assert_equal(pets["new"][-1], last)


def test_a_column_from_a_function(pets):
    batches, heard = [], []

    def light(batch):
        batches.append({name: len(values) for name, values in batch.items()})
        return batch["image"].mean(axis=(1, 2), dtype=np.float32)

    settings = {"reading": "image", "batch_size": 4, "progress": lambda *news: heard.append(news)}
    pets.add_column("light", light, **settings)
    assert batches == [{"_id": 4, "image": 4}, {"_id": 2, "image": 2}]
    assert heard == [(4, 6, 48), (6, 6, 72)] and len(pets.log()) == 3
    np.testing.assert_array_equal(pets["light"], np.arange(6.0).repeat(3).reshape(6, 3))

    pets.add_column("light", lambda batch: batch["light"][:, 0] * 2, overwrite=True)
    pets.add_column("copy", pets["label"])
    late = lambda batch: [None if id < 4 else "x" for id in batch["_id"]]  # noqa: E731
    pets.add_column("late", late, batch_size=2)
    assert pets["light"][:].tolist() == [0, 2, 4, 6, 8, 10]
    assert pets["late"][3:5] == [None, "x"] and pets.schema["copy"] == pets.schema["label"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("name", range(6)), "overwrite=True"),
        (("new", range(5)), "5 values for 6 rows"),
        (("new", "abcdef"), "a list or an array"),
        (("new", lambda batch: [1]), "1 values for 6 rows"),
        (("new", lambda batch: None), "not NoneType"),
        (("new", [None] * 6), "give one"),
        (("new", [object()] * 6), "give one"),
        (("new", [0, 1, 2, 300, 4, 5], cenote.Scalar("uint8")), '_id 3: column "new": 300'),
    ],
)
def test_a_refused_column_is_not_added(pets, arguments, cause):
    before = pets.commit
    with pytest.raises(cenote.InvalidInputError, match=cause):
        pets.add_column(*arguments)
    assert cenote.open(pets.location).commit == before


@pytest.mark.heavy
def test_hugging_face_gets_features(pets, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    sound = io.BytesIO()
    with wave.open(sound, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(160))
    pets.add_column("sound", [sound.getvalue()] * 5 + [None], cenote.Audio())
    pets.add_column("tags", [["b", "a"]] * 6, cenote.ClassLabel(["a", "b"], multiple=True))
    pets.add_column("pixels", [None, *np.ones((5, 2, 3, 3), np.uint8)], cenote.Image())
    pets.query("SELECT _id, * ORDER BY _id DESC").to_huggingface().save_to_disk(tmp_path / "hub")
    hub = datasets.load_from_disk(tmp_path / "hub")
    assert hub.features == {
        "_id": datasets.Value("int64"),
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["cat", "dog"]),
        "embedding": datasets.List(datasets.Value("float32")),
        "name": datasets.Value("string"),
        "sound": datasets.Audio(),
        "tags": datasets.List(datasets.ClassLabel(names=["a", "b"])),
        "pixels": datasets.Image(),
    }
    rows = hub.cast_column("sound", datasets.Audio(decode=False)).to_iterable_dataset()
    first, second, *_, last = rows
    np.testing.assert_array_equal(first["image"], pets[5]["image"])
    assert (first["label"], first["embedding"], first["tags"]) == (1, [15, 16, 17], [1, 0])
    assert (first["sound"], second["sound"]["bytes"]) == (None, sound.getvalue())
    assert (first["pixels"].size, last["pixels"]) == ((3, 2), None)
    pets.export(tmp_path / "a.parquet", "parquet")
    exported = datasets.Dataset.from_parquet(str(tmp_path / "a.parquet"), cache_dir=str(tmp_path))
    assert exported.features == hub.remove_columns("_id").features
    assert len(pets.head(0).to_huggingface()) == 0

    with pytest.warns(cenote.DataWarning, match="NPY"):
        pets.add_column("depth", np.ones((6, 2, 2, 1), np.float32), cenote.Image())
        depth = pets.select("depth").to_huggingface()[0]["depth"]
    assert np.load(io.BytesIO(depth["bytes"])).shape == (2, 2, 1)
