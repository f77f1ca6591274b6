import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from differential.history import Report, play

import cenote


@pytest.fixture
def cluster():
    with ExitStack() as stack:

        def start(*args):
            command = [sys.executable, "-m", "cenote", "cluster", *args, "--port", "0"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            child = stack.enter_context(subprocess.Popen(command, **pipes, text=True))
            stack.callback(child.kill)
            return child.stdout.readline()

        url = start("scheduler").split()[-1]
        # Its first line comes once it has joined.
        start("executor", "--scheduler", url)
        yield url


@pytest.mark.heavy
def test_a_cluster_gives_what_this_process_does(pets, cluster, tmp_path):
    pets.register_function("local", len, cenote.Scalar("int64"))
    tql = "SELECT name, image[0:2] AS top WHERE label = ?"
    view = pets.query(tql, ["dog"])
    np.testing.assert_equal(pets.query(tql, ["dog"], cluster=cluster)[:], view[:])
    assert pets.execute("SELECT COUNT(*) AS n", cluster=cluster).rows == [{"n": 6}]
    pets.query("SELECT name LIMIT 2").save("two")
    assert pets.view("two", cluster=cluster)["name"][:] == ["pet 0", "pet 1"]
    for name, rows in [("some", view), ("all", pets), ("step", view.filter("name > ?", ["pet 1"]))]:
        copy = rows.materialize(tmp_path / name, cluster=cluster)
        for column in rows.columns:
            np.testing.assert_array_equal(copy[column][:], rows[column][:])
    with pytest.raises(cenote.UnsupportedError, match="cluster"):
        pets.execute("DELETE FROM dataset", cluster=cluster)
    with pytest.raises(cenote.UnsupportedError, match="in memory cannot run on a cluster"):
        pets.query("SELECT * FROM t", tables={"t": pets.select("name")}, cluster=cluster)


@pytest.mark.heavy
def test_a_cluster_gives_duckdbs_answers(cluster):
    report = Report()
    play(1, report, cluster, rounds=2)
    if report.failures:
        pytest.fail("\n\n".join(report.failures), pytrace=False)
