"""Importing and exporting files."""

import json
import shutil
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cenote


@pytest.fixture
def photos(tmp_path):
    for number, name in enumerate(["cat/1.png", "cat/2.png", "dog/1.png"]):
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.new("L", (3, 2), number).save(path)
    return tmp_path / "photos"


def test_a_folder_goes_in_and_comes_out(photos, tmp_path):
    (photos / "dog/2.png").write_bytes(b"broken")
    with pytest.raises(cenote.InvalidInputError, match="dog/2.png"):
        cenote.import_(photos, tmp_path / "ds")
    assert cenote.import_(photos, tmp_path / "ds", include="cat", dry_run=True).added == 2
    report = cenote.import_(photos, tmp_path / "ds", on_error="skip", message="Photos")
    assert (report.classes, report.skipped[0]["place"]) == ({"cat": 2, "dog": 1}, "dog/2.png")
    assert report.rows_skipped == 1
    ds = cenote.open(tmp_path / "ds")
    assert ds.commit.message == "Photos" and ds["image"][:, 0, 0, 0].tolist() == [0, 1, 2]

    assert ds.export(tmp_path / "out", "folder").rows == 3
    assert (tmp_path / "out/dog/1.png").read_bytes() == (photos / "dog/1.png").read_bytes()
    ds.query("SELECT path WHERE label = 'dog'").export(tmp_path / "dogs.jsonl", "jsonl")
    assert json.loads((tmp_path / "dogs.jsonl").read_text()) == {"path": "dog/1.png"}


@pytest.mark.filterwarnings("ignore:numbers were read")
def test_options_of_tables_branches_and_staging(tmp_path):
    source = tmp_path / "a.csv"
    source.write_text("id|x\n007|1,5\n8|2,5\n")
    options = {"delimiter": "|", "decimal": ",", "types": {"id": "text"}}
    ds = cenote.open_or_new(tmp_path / "ds")
    cenote.import_(source, ds, limit=1, **options)
    assert ds.rows([0]) == [{"_id": 0, "id": "007", "x": 1.5}]
    ds.branch("more")
    cenote.import_(source, ds, branch="more", **options)
    with ds.transaction() as tx:
        tx.add_staged(cenote.import_(source, ds, stage=True, **options).staged)
    assert len(ds) == len(ds.at("more")) == 3
    for wrong in [{"format": "cvs"}, {"on_error": "ignore"}, {"limit": -1}, {"delimiter": "ab"}]:
        with pytest.raises(cenote.InvalidInputError):
            cenote.import_(source, ds, **wrong)


def test_a_table_of_urls_is_downloaded(photos, tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=photos)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        names = ["cat/2.png", "dog/1.png", "none.png"]
        table = pa.table({"url": [f"http://127.0.0.1:{server.server_port}/{n}" for n in names]})
        options = {"urls": "url", "into": "photo", "allow_address": "127.0.0.1", "timeout": "1m"}
        report = cenote.import_(table, tmp_path / "ds", **options)
        again = cenote.import_(table, tmp_path / "ds", **options)
        server.shutdown()
    assert (report.added, report.urls["reasons"], again.added) == (2, {"status": 1}, 0)
    assert sorted(cenote.open(tmp_path / "ds")["photo"][:, 0, 0, 0]) == [1, 2]
    with pytest.raises(cenote.InvalidInputError, match="timeuot"):
        cenote.import_(photos, tmp_path / "ds", timeuot="1s")


@pytest.mark.parametrize("options", [{"dry_run": True}, {"on": "n"}, {}])
def test_an_array_that_a_codec_refuses_is_a_fault_of_its_row(tmp_path, options):
    ds = cenote.create(
        tmp_path / "ds", {"n": cenote.Scalar("int64"), "image": cenote.Image(codec="jpeg")}
    )
    with ds.transaction() as tx:
        tx.extend({"n": [0, 1]})
    arrays = tmp_path / "arrays"
    arrays.mkdir()
    np.save(arrays / "n.npy", np.arange(2))
    np.save(arrays / "image.npy", np.zeros((2, 4, 4, 2), np.uint8))
    with pytest.raises(cenote.InvalidInputError, match="(?is)jpeg.*on_error=.skip."):
        cenote.import_(arrays, ds, **options)


def test_messages_name_options_as_python_spells_them(photos, tmp_path):
    pq.write_table(pa.table({"x": [(photos / "cat/1.png").read_bytes()]}), tmp_path / "a.parquet")
    with pytest.warns(cenote.DataWarning, match='types={"x": "bytes"} keeps'):
        cenote.import_(tmp_path / "a.parquet", tmp_path / "bytes")
    (tmp_path / "a.csv").write_text("file,text\ngone.png,=1+1\n")
    with pytest.warns(cenote.DataWarning, match="as annotations=$"):
        cenote.import_(tmp_path / "a.csv", tmp_path / "ds")
    with pytest.warns(cenote.DataWarning, match="; exact= writes"):
        cenote.open(tmp_path / "ds").export(tmp_path / "out.csv", "csv")
    with pytest.raises(cenote.InvalidInputError, match="types=: no type"):
        cenote.import_(tmp_path / "a.csv", tmp_path / "ds", types={"text": "txet"})
    archive = shutil.make_archive(str(tmp_path / "all"), "zip", photos)
    with pytest.raises(cenote.InvalidInputError, match="max_unpacked="):
        cenote.import_(archive, tmp_path / "zip", max_unpacked=10)
    assert cenote.import_(archive, tmp_path / "zip").classes == {"cat": 2, "dog": 1}


@pytest.mark.filterwarnings("ignore::cenote.DataWarning")
def test_from_reads_a_file_as_an_import_does(tmp_path):
    (tmp_path / "a.csv").write_text("name,score\na,9.5\nb,NA\nc,100\n")
    (tmp_path / "a.tsv").write_text('n\ttext\n1\t"a\n2\tb"\n')
    times = pa.table({"t": [datetime(9999, 12, 31)]})
    pq.write_table(
        times, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, compression="brotli"
    )
    for name, column, expected in [
        ("a.csv", "score", [9.5, None, 100]),
        ("a.tsv", "text", ['"a', 'b"']),
        ("a.parquet", "t", [datetime(9999, 12, 31, tzinfo=UTC)]),
    ]:
        cenote.import_(tmp_path / name, tmp_path / f"{name}-ds")
        ds = cenote.open(tmp_path / f"{name}-ds")
        for query in [f"SELECT {column}", f'SELECT {column} FROM "{tmp_path / name}"']:
            assert pa.table(ds.query(query))[column].to_pylist() == expected
    enclosed = ds.query(f"""SELECT text FROM "{tmp_path / "a.tsv"}" (quoting => 'standard')""")
    assert len(enclosed) == 1


def test_a_layout_can_be_given_and_is_reported(tmp_path):
    for path in ("a/cat/1", "a/dog/1", "b/cat/1", "b/dog/1", "b/dog/1_x", "old/1"):
        (tmp_path / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.new("L", (3, 2)).save(tmp_path / "in" / f"{path}.png")
    with pytest.raises(cenote.InvalidInputError, match='folders="_/label"'):
        cenote.import_(tmp_path / "in", tmp_path / "out", exclude="old")
    report = cenote.import_(
        tmp_path / "in",
        tmp_path / "out",
        exclude="old",
        folders="site/label",
        columns={"mask": "*_x.png"},
    )
    assert (report.added, report.columns) == (4, ["image", "mask", "path", "label", "site"])
    assert (report.sample["image"], report.sample["label"]) == ("png 2×3×1", "cat")
    assert "the folders at level 1 give site" in report.reading
