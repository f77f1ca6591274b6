"""What tells a user why: events in the log, and the places of errors."""

import logging
import subprocess
import sys

import numpy as np
import pytest

import cenote

SPILLS = "SELECT _id ORDER BY x DESC, _id % 7"


@pytest.fixture
def numbers(tmp_path):
    dataset = cenote.create(tmp_path / "numbers", {"x": cenote.Scalar("int32")})
    with dataset.transaction() as tx:
        tx.extend({"x": np.arange(400_000, dtype=np.int32)})
    return dataset


def test_a_spill_reaches_logging_and_the_verbose_command(numbers, caplog):
    with caplog.at_level(logging.INFO, "cenote"):
        assert numbers.query(SPILLS, memory_limit=16 << 20)["_id"][0] == 399_999
    spills = [record for record in caplog.records if "spills to disk" in record.getMessage()]
    assert {(record.name, record.levelname) for record in spills} == {("cenote.tql", "INFO")}

    script = f"SET memory_limit = '16MiB'; SELECT SUM(_id) FROM ({SPILLS} OFFSET 1)"
    command = [sys.executable, "-m", "cenote", "query", numbers.location, script]
    quiet, verbose = (
        subprocess.run(command + flag, capture_output=True, text=True, check=True)
        for flag in ([], ["-v"])
    )
    assert quiet.stdout == verbose.stdout and "spills" not in quiet.stderr
    assert "tql: a query is at its memory limit, and spills to disk" in verbose.stderr


def test_an_exception_has_its_places_as_attributes(numbers):
    with pytest.raises(cenote.InvalidInputError) as caught:
        numbers.execute("UPDATE dataset SET x = CAST(x AS BIGINT) * 1000000 WHERE _id > 2000")
    assert (caught.value.row_id, caught.value.column, caught.value.row) == (2148, "x", None)
    with pytest.raises(cenote.NotFoundError) as caught:
        numbers.query("SELECT x,\n  y")
    assert caught.value.position == (2, 3)


def test_a_message_names_the_argument_and_not_the_flag(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,2\nx,3\n")
    with pytest.raises(cenote.InvalidInputError, match='on_error="skip"') as caught:
        cenote.import_(tmp_path / "rows.csv", tmp_path / "rows", types={"a": "int32"})
    assert "--" not in str(caught.value).replace(str(tmp_path), "")
