"""The datasets that the tests of the loader and of parallel transforms read."""

import io
import subprocess
import sys
import textwrap

import numpy as np
from PIL import Image

import cenote

ROWS = 23
DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64"


def picture(n, side=12):
    return np.random.default_rng(n).integers(0, 256, (side, side + 4, 3), dtype=np.uint8)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def boxes(n):
    return np.array([[1, 2, 3 + at, 4] for at in range(n % 3)], np.float32).reshape(-1, 4)


def dataset(path, schema, rows):
    made = cenote.create(path, schema)
    with made.transaction("Rows") as tx:
        for row in rows:
            tx.append(row)
    return made


def photos(path):
    schema = {
        "image": cenote.Image(),
        "label": cenote.ClassLabel(["even", "odd"]),
        "boxes": cenote.Boxes(),
        "caption": cenote.Text(),
        "extra": cenote.Json(),
    }
    rows = (
        {
            "image": png(picture(n)),
            "label": n % 2,
            "boxes": boxes(n),
            "caption": f"né {n}",
            "extra": {"n": n},
        }
        for n in range(ROWS)
    )
    return dataset(path, schema, rows)


def numbers(path, count=ROWS):
    made = cenote.create(path, {"n": cenote.Scalar("int64")})
    with made.transaction("Numbers") as tx:
        tx.extend({"n": np.arange(count)})
    return made


def large(path):
    """Its batches are large enough to be recycled. Each element is its row's `_id`."""
    rows = ({"x": np.full(1 << 16, n, np.uint8)} for n in range(120))
    return dataset(path, {"x": cenote.Tensor("uint8", shape=(1 << 16,))}, rows)


def every_dtype(path):
    """Two rows, [1, 0] and [0, 1], in a column for each dtype."""
    schema = {name: cenote.Tensor(name, shape=(2,)) for name in DTYPES.split()}
    rows = [dict.fromkeys(schema, values) for values in ([True, False], [False, True])]
    return dataset(path, schema, rows)


def ids(batches):
    return [np.asarray(batch["_id"]).tolist() for batch in batches]


def flat(lists):
    return [item for items in lists for item in items]


def addresses(monkeypatch):
    """The address at which the decoder left each stacked column, by name, for each batch."""
    from cenote._loader.core import Loader

    seen, one_pass = [], Loader._pass

    def spying(loader, make):
        handover = make()
        send = handover.send

        def spy(batch):
            stacked = {name: own for name, own in batch.items() if not isinstance(own, list)}
            seen.append({name: own.numpy().ctypes.data for name, own in stacked.items()})
            return send(batch)

        handover.send = spy
        return one_pass(loader, lambda: handover)

    monkeypatch.setattr(Loader, "_pass", spying)
    return seen


def together(programs):
    """Runs commands at once, each in its environment. All must end cleanly. Gives their output."""
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    running = [
        subprocess.Popen(command, stdout=subprocess.PIPE, env=env | loopback)
        for command, env in programs
    ]
    try:
        printed = [process.communicate(timeout=300)[0] for process in running]
    finally:
        for process in running:
            process.kill()
    assert [process.returncode for process in running] == [0] * len(running)
    return printed


def script(source, *arguments):
    """Runs a program, which must end cleanly, and gives what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
