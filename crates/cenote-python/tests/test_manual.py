"""Runs the manual's commands and Python examples, and follows its links.

The tests of `cenote-tql` run its SQL, those of `cenote-cli` the commands of versioning.md, and
`integration-tests/tests/manual.rs` its Rust.
"""

import contextlib
import gzip
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import threading
import types
import urllib.request
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import ROOT
from PIL import Image
from pydicom import examples

import cenote

PAGES = {path.stem: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


def commands(block):
    """The lines that run `cenote`, each with those that continue it."""
    return re.findall(r"^(?:CENOTE_\w+=\S+ )?cenote .*(?:\n +.*)*", block, re.MULTILINE)


def jpeg():
    file = io.BytesIO()
    Image.new("RGB", (320, 240), "gray").save(file, "JPEG")
    return file.getvalue()


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def pictures(folder):
    for name in ("hat/1", "hat/polo", "shirt/2"):
        write(f"{folder}/{name}.jpg", jpeg())
    return folder


def coco():
    write("coco/val2017/1.jpg", jpeg())
    annotations = {
        "images": [{"id": 1, "file_name": "1.jpg", "width": 320, "height": 240}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40]}],
        "categories": [{"id": 1, "name": "person"}],
    }
    write("coco/annotations/instances_val2017.json", json.dumps(annotations))
    return "coco"


def shards():
    Path("shards").mkdir()
    for n in range(13):
        write(f"photo{n}.jpg", jpeg())
        with tarfile.open(f"shards/train-{n:03}.tar", "w") as shard:
            shard.add(f"photo{n}.jpg")
    write("labels.csv", "__key__,label\nphoto0,hat\n")


@contextlib.contextmanager
def files_for(page, bucket):
    """Makes what a page's commands assume."""
    with contextlib.ExitStack() as stack:
        match page:
            case "README":
                pictures("pictures")
            case "cluster":
                cenote.import_(pictures("pictures"), "photos")
            case "export":
                cenote.import_(coco(), "my-dataset")
            case "formats-tables":
                shards()
                shutil.make_archive("photos", "zip", pictures("pictures"))
            case "import":
                pictures("photos")
                cenote.import_(coco(), "staged")
                cenote.open("staged").export(f"{bucket}/coco", "coco")
                write("scans/p1/IM0001", Path(examples.get_path("ct")).read_bytes())
                write("predictions.csv", "path,score\nhat/1.jpg,0.5\n")
            case "large-samples":
                pictures("data/pictures")
            case "loader" | "augmentation":
                cenote.import_(coco(), "staged")
                Path("coco").rename("files")
                Path("staged").rename("coco")
            case "viewer":
                cenote.import_(pictures("pictures"), f"{bucket}/photos")
                cenote.open(f"{bucket}/photos").tag("v1")
            case "urls" | "scaling":
                handler = partial(SimpleHTTPRequestHandler, directory=pictures("web"))
                server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
                threading.Thread(target=server.serve_forever).start()
                stack.callback(server.shutdown)
                names = ["hat/1.jpg"] * 19 + ["gone.jpg"]
                urls = [f"http://127.0.0.1:{server.server_port}/{name}" for name in names]
                Path("tables").mkdir()
                for path in ("tables/0.parquet", "pairs.parquet"):
                    pq.write_table(pa.table({"url": urls, "caption": names}), path)
        yield


def on_loopback(line, bucket, port):
    """The command with this test's places and ports."""
    line = re.sub(r"\s+#.*| &$|--host \S+|--port \d+", "", line)
    line = line.replace("s3://bucket", bucket).replace("/data/", f"{Path.cwd()}/data/")
    line = re.sub(r"http://[\d.]+:50050", f"http://127.0.0.1:{port}", line)
    line = line.replace("cluster scheduler", f"cluster scheduler --port {port}")
    line = re.sub("cluster executor|cenote ui", r"\g<0> --port 0", line)
    return line.replace("--urls", "--allow-address 127.0.0.1 --urls")


@pytest.mark.heavy
@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != "versioning" and any(map(commands, blocks(p, "sh")))]
)
def test_the_commands_run(page, bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("bin/cenote", f'#!/bin/sh\nexec "{sys.executable}" -m cenote "$@"\n')
    Path("bin/cenote").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with files_for(page, bucket):
        for block in blocks(page, "sh"):
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            with contextlib.ExitStack() as servers:
                for line in (on_loopback(line, bucket, port) for line in commands(block)):
                    if not re.match("cenote (cluster|ui) ", line):
                        done = subprocess.run(["bash", "-c", line], **pipes, text=True, timeout=300)
                        assert done.returncode == 0, f"{line}\n{done.stdout}"
                        continue
                    server = subprocess.Popen(["bash", "-c", f"exec {line}"], **pipes, text=True)
                    servers.enter_context(server)
                    servers.callback(server.terminate)
                    first = server.stdout.readline()
                    assert "http://127.0.0.1" in first and "error" not in first, f"{line}\n{first}"
                    if line.startswith("cenote ui"):
                        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                        assert b"<html" in direct.open(first.strip(), timeout=60).read()


def layouts():
    """Each row of the table that opens import.md: its files, its options and its columns."""
    table = PAGES["import"].read_text().split("\n\n")[2].splitlines()[2:]
    return [[re.findall("`(.*?)`", cell) for cell in row.split("|")[1:4]] for row in table]


def content_of(path):
    file = io.BytesIO()
    if path.endswith(".png"):
        Image.new("L", (320, 240)).save(file, "PNG")
    elif path.endswith(".npy"):
        np.save(file, np.eye(2))
    elif path.endswith(".nii.gz"):
        import nibabel

        return gzip.compress(nibabel.Nifti1Image(np.ones((2, 2, 2)), np.eye(4)).to_bytes())
    shape = {"label": "cat", "shape_type": "rectangle", "points": [[1, 2], [30, 40]]}
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"
    endings = {
        ".jpg": jpeg(),
        "labels/train/1.txt": "0 0.5 0.5 0.2 0.2",
        ".txt": "A cat",
        "instances_val.json": Path(coco(), "annotations/instances_val2017.json").read_text(),
        ".json": json.dumps({"shapes": [shape]}),
        ".jsonl": json.dumps({"file_name": "1.jpg", "text": "A cat"}),
        ".csv": "id,breed\n1,pug\n",
        ".xml": f"<annotation><object><name>cat</name>{box}</object></annotation>",
    }
    return file.getvalue() or next(body for end, body in endings.items() if path.endswith(end))


@pytest.mark.parametrize(
    ("files", "options", "columns"), layouts(), ids=lambda cell: " ".join(cell)
)
def test_each_layout_gives_its_columns(files, options, columns, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in files:
        write(f"in/{path}", content_of(path))
    command = [sys.executable, "-m", "cenote", "import", "in", "out", "--dry-run", "--json"]
    report = json.loads(subprocess.check_output(command + " ".join(options).split()))
    found = [name for name in report["columns"] if report["format"] != "coco" or name in columns]
    assert sorted(found) == sorted(columns)
    assert report["reading"] and report["sample"].keys() & set(columns)


def run(page, **names):
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        # Here there is no GPU, no bucket, and no Ray that is kept to loopback.
        for old, new in [
            ('"cuda"', '"cpu"'),
            ('"s3://', '"'),
            ('"/data', '"data'),
            ("ray=True", "ray=False"),
        ]:
            block = block.replace(old, new)
        exec(block, names)
    return names


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schema = {"image": cenote.Image(), "label": cenote.ClassLabel(["hat", "shirt"])}
    schema |= {"boxes": cenote.Boxes(), "split": cenote.Text(), "caption": cenote.Text()}
    row = {"image": jpeg(), "label": 0, "boxes": [[1, 2, 30, 40]] * 2, "split": "train"}
    with cenote.create("photos", schema).transaction() as tx:
        tx.extend([row | {"caption": "grey"}] * 3)


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("cat.jpg", jpeg())
    write("pictures/cat/1.jpg", jpeg())
    run("python")


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore:.*worker processes")
@pytest.mark.parametrize("page", ["README", "python-training"])
def test_the_training_examples_run(page, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    import mlflow
    import torch
    from torch import nn

    with mlflow.start_run() as started:
        names = run(
            page,
            np=np,
            torch=torch,
            mlflow=mlflow,
            DataLoader=torch.utils.data.DataLoader,
            cross_entropy=nn.functional.cross_entropy,
            model=nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2)),
            tokenizer=types.SimpleNamespace(encode=lambda text: np.array(list(text.encode()))),
            epochs=2,
            run_id=started.info.run_id,
        )
    assert names["batch"]["image"].shape == (3, 3, 224, 224) and names["loss"] > 0


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_transforms_page_runs(photos):
    write("data/books/1.txt", "Once")
    run("transforms", Path=Path)
    assert cenote.open("photos", at="stats")["brightness"][:].tolist() == [128] * 3
    assert cenote.open("crops")["image"][:].shape == (6, 40, 30, 3)
    assert cenote.open("bucket/books")["text"][:] == ["Once"]


def test_the_augmentation_page_runs(photos):
    names = run("augmentation")
    assert next(iter(names["classification"]))["image"].shape == (3, 224, 224, 3)
    assert next(iter(names["detection"]))["boxes"][0].shape == (2, 4)
    for name in ("cropped", "stricter", "mixed", "mosaics", "jittered", "cornered", "zoomed"):
        assert len(next(iter(names[name]))["image"]) == 3


def anchors(path):
    titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize(
    "page", [*PAGES.values(), ROOT / "benches/peers/README.md"], ids=lambda path: path.stem
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https://)([^)]+)\)", prose):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists() and (not anchor or anchor in anchors(path)), target
