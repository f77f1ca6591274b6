"""Work that would take hours is stopped, and input that would take gigabytes is not let to."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cenote

SETTING = "CENOTE_MAX_DECODED_BYTES"
MIB = 1 << 20

# A child, since other tests' threads would count in this process's time.
INTERRUPT = """
import os, signal, sys, threading, time
import cenote

def interrupt_when_busy(start):
    while time.process_time() < start + 1:
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGINT)

def is_idle():
    before = time.process_time()
    time.sleep(0.2)
    return time.process_time() - before < 0.005

def slow(x):
    return sum(range(1_000_000))

ds = cenote.open(sys.argv[1])
ds.register_function("slow", slow, cenote.Scalar("int64"))
for number, tql in enumerate(sys.argv[2:]):
    threading.Thread(target=interrupt_when_busy, args=[time.process_time()]).start()
    try:
        (ds.query, ds.execute)[number % 2](tql)
        sys.exit(f"it ended: {tql}")
    except KeyboardInterrupt:
        stopped = time.process_time()
    while not is_idle():
        assert time.process_time() < stopped + 3, f"it goes on: {tql}"
assert len(ds.query("SELECT *")) == 6
"""

PEAK = """
import json, re, sys
import cenote

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10

ds = cenote.open(sys.argv[1])
ds.execute("SELECT MEAN(image * 2)")
before = peak()
try:
    result = eval(sys.argv[2])
except cenote.InvalidInputError as error:
    result = str(error)
print(json.dumps([result, peak() - before]))
"""
needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")


def child(script, *args):
    command = [sys.executable, "-c", script, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def measured(ds, expression):
    """The value of an expression, or its error, and by how much it raised the peak of memory."""
    return json.loads(child(PEAK, ds.location, expression))


def one(ds, tql):
    return next(iter(ds.execute(tql).rows[0].values()))


def test_ctrl_c_frees_every_core(pets, tmp_path):
    file = tmp_path / "x.parquet"
    pq.write_table(pa.table({"x": np.arange(60_000)}), file)
    # A file's rows are not known, so its joins merge; those of a list hash.
    rows = "(SELECT UNNEST(RANGE(200000)) AS x)"
    table = f'"{file}"'
    never = "a.x % 2 = b.x % 2 AND a.x + b.x < 0"
    queries = [
        f"SELECT COUNT(*) AS n FROM {rows} a JOIN {rows} b ON {never}",
        f"SELECT COUNT(*) AS n FROM {rows} a FULL JOIN {rows} b ON {never}",
        f"SELECT COUNT(*) AS n FROM {table} a JOIN {table} b ON {never}",
        f"SELECT COUNT(*) AS n FROM {table} a WHERE EXISTS (SELECT 1 FROM {table} b WHERE {never})",
        f"SELECT COUNT(*) AS n FROM {rows} a JOIN {rows} b ON a.x + b.x < 0",
        f"SELECT COUNT(*) AS n FROM {rows} a WHERE x % 2 IN (SELECT x % 2 FROM {rows})",
        f"SELECT MAX(m) AS n FROM (SELECT MEDIAN(x) OVER (ORDER BY x) AS m FROM {rows})",
        f"SELECT MAX(LEVENSHTEIN(a.x::TEXT, b.x::TEXT)) AS n FROM {rows} a, {rows} b",
        "WITH RECURSIVE t AS (SELECT 0 AS x UNION ALL SELECT x + 1 FROM t) SELECT * FROM t",
        f"SELECT MAX(SLOW(x)) AS n FROM {rows}",
    ]
    child(INTERRUPT, pets.location, *queries)


@needs_proc
def test_a_large_image_is_reduced_without_a_wide_copy(pets, tmp_path):
    big = cenote.create(tmp_path / "big", {"image": cenote.Image(codec="png")})
    with big.transaction() as tx:
        tx.append({"image": np.full((3000, 3000, 1), 7, np.uint8)})
    query = f'SELECT MEAN(image) AS a, ANY(image > 7) AS b FROM "{big.location}"'
    result, growth = measured(pets, f"[float(x) for x in ds.execute({query!r}).rows[0].values()]")
    # As int64 it would be 72 MB.
    assert result == [7, 0] and growth < 64 * MIB


def test_what_is_computed_keeps_to_the_limit_on_a_sample(tmp_path, monkeypatch):
    ds = cenote.create(tmp_path / "ds", {"image": cenote.Image(codec="png")})
    with ds.transaction() as tx:
        tx.extend({"image": [np.full((600, 600, 1), 7, np.uint8)] * 8})
    monkeypatch.setenv(SETTING, "1MiB")
    for expression in [
        "MEAN(image * 2)",
        "MEAN(SQRT(image))",
        "MEAN(ASTYPE(image, 'float32'))",
        "MEAN(MEAN(image, 2))",
        "MEAN(NONZERO(image))",
        "MEAN(image[image > 0])",
        "MEAN(RESIZE(image, 2000, 2000))",
        "MEAN_ROWS(image)",
        "UNNEST(FLATTEN(image))",
    ]:
        with pytest.raises(cenote.InvalidInputError, match=f"limit of 1.0 MiB.*{SETTING}"):
            ds.execute(f"SELECT {expression}")
    # Each row's result fits, though those of a batch do not.
    assert one(ds, "SELECT SUM(ASUM(image[:200] * 2))") == 8 * 200 * 600 * 14


@pytest.mark.parametrize(
    ("name", "text", "imported", "queried"),
    [
        ("a.jsonl", '{"a": 1}\n{"a": "' + "x" * MIB + '"}', "line 2.*longer", "line 2.*longer"),
        ("a.csv", "a\nb\n" + "x" * (MIB + 1), "line 3.*longer", "line 3.*longer"),
        ("a.csv", "x" * (MIB + 1), "line 1.*longer", "line 1.*longer"),
        ("a.csv", "a," * 70_000, "line 1.*16384 items", "line 1.*16384 items"),
        ("a.jsonl", json.dumps({"a": [""] * 20_000}), "line 1.*16384 items", "line 1.*16384 items"),
    ],
    ids=range(5),
)
def test_a_giant_record_is_refused(pets, tmp_path, monkeypatch, name, text, imported, queried):
    (tmp_path / name).write_text(text)
    monkeypatch.setenv(SETTING, "16MiB")
    with pytest.raises(cenote.InvalidInputError, match=f"{name}.*{imported}"):
        cenote.import_(tmp_path / name, tmp_path / "new")
    with pytest.raises(cenote.InvalidInputError, match=f"{name}.*{queried}"):
        pets.execute(f'SELECT * FROM "{tmp_path / name}"')


@needs_proc
def test_a_long_list_takes_a_small_multiple_of_its_text(pets, tmp_path):
    file, size = tmp_path / "a.jsonl.gz", 4 * MIB
    file.write_bytes(gzip.compress(b'{"a": [' + b"0," * (size // 2) + b"1]}\n"))
    rows, growth = measured(pets, f"cenote.import_({str(file)!r}, 'memory://a').added")
    # Its tensor of int64 alone is four times the text.
    assert rows == 1 and growth < 20 * size


@needs_proc
def test_a_long_string_that_a_dictionary_repeats_is_copied_a_few_at_a_time(pets, tmp_path):
    file = tmp_path / "a.parquet"
    # Many short ones hide it in the average.
    picks = pa.array([0] * 300 + [1] * 200_000, pa.int32())
    strings = pa.DictionaryArray.from_arrays(picks, ["x" * MIB, ""])
    pq.write_table(pa.table({"s": strings}), file, store_schema=False)
    query = f'SELECT SUM(OCTET_LENGTH(s)) AS n FROM "{file}"'
    total, growth = measured(pets, f"int(ds.execute({query!r}).rows[0]['n'])")
    assert total == 300 * MIB and growth < 150 * MIB
    rows, growth = measured(pets, f"cenote.import_({str(file)!r}, 'memory://a', limit=3).added")
    assert rows == 3 and growth < 150 * MIB


def test_a_giant_page_of_parquet_is_refused(pets, tmp_path, monkeypatch):
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table({"s": [f"{n:04}" * 1000 for n in range(1000)]}), file)
    monkeypatch.setenv(SETTING, "1MiB")
    with pytest.raises(cenote.InvalidInputError, match=f"a.parquet: a page would take.*{SETTING}"):
        cenote.import_(file, tmp_path / "new")
    with pytest.raises(cenote.InvalidInputError, match=f"a.parquet: a page would take.*{SETTING}"):
        pets.execute(f'SELECT * FROM "{file}"')


@pytest.mark.parametrize("dictionary", [False, True])
def test_a_page_with_a_wrong_checksum_is_named(pets, tmp_path, dictionary):
    file, table = tmp_path / "a.parquet", pa.table({"s": ["apple", "pear", "plum"]})
    settings = {"compression": "none", "write_statistics": False, "use_dictionary": dictionary}
    pq.write_table(table, file, write_page_checksum=True, **settings)
    assert cenote.import_(file, tmp_path / "intact").added == 3
    assert one(pets, f'SELECT MAX(s) FROM "{file}"') == "plum"

    file.write_bytes(file.read_bytes().replace(b"pear", b"bear"))
    assert pq.read_table(file)["s"][1].as_py() == "bear"
    with pytest.raises(cenote.InvalidInputError, match=r"a\.parquet.*damaged.*checksum"):
        cenote.import_(file, tmp_path / "damaged")
    with pytest.raises(cenote.InvalidInputError, match=r"a\.parquet.*damaged.*checksum"):
        pets.execute(f'SELECT s FROM "{file}"')
