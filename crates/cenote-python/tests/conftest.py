"""Makes `import cenote` find the library that cargo built, here and in child processes."""

import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

import numpy as np
import pytest

CRATE = Path(__file__).resolve().parents[1]
ROOT = CRATE.parents[1]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


def link_library():
    name = "lib_cenote.dylib" if sys.platform == "darwin" else "lib_cenote.so"
    built = TARGET / "debug" / name
    if not built.exists():
        raise pytest.UsageError(f"there is no {built}; `cargo xtask pytest` builds it")
    link = CRATE / "python/cenote/_cenote.abi3.so"
    if link.resolve() != built.resolve():
        link.unlink(missing_ok=True)
        link.symlink_to(built)


link_library()
# A background job ignores SIGINT, and the children that test Ctrl-C would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The frameworks are installed with no bytecode, and every child would compile them again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix = str(TARGET / "pycache")
os.environ["PYTHONPATH"] = os.pathsep.join([str(CRATE / "python"), str(CRATE / "tests")])
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    CENOTE_CLUSTER_SECRET=uuid.uuid4().hex,
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    NO_ALBUMENTATIONS_UPDATE="1",
    RAY_USAGE_STATS_ENABLED="0",
)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """The variables that lead to a MinIO with the bucket `cenote`."""
    folder = tmp_path_factory.mktemp("minio")
    (folder / "data/cenote").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    server = subprocess.Popen(
        [os.environ["CENOTE_TEST_MINIO"], "server", "data", "--quiet", "--address", address],
        cwd=folder,
        env={
            "HOME": str(folder),
            "MINIO_ROOT_USER": "dummy-key",
            "MINIO_ROOT_PASSWORD": "dummy-secret",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_CI_CD": "on",
        },
    )
    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + 120
        while True:
            try:
                direct.open(f"http://{address}/minio/health/cluster", timeout=10).close()
                break
            except OSError:
                assert server.poll() is None and time.monotonic() < deadline, "no MinIO"
                time.sleep(0.05)
        yield {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ENDPOINT_URL_S3": f"http://{address}",
            "AWS_ACCESS_KEY_ID": "dummy-key",
            "AWS_SECRET_ACCESS_KEY": "dummy-secret",
            "AWS_SESSION_TOKEN": "",
            "AWS_REGION": "us-east-1",
        }
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def bucket(minio, monkeypatch):
    """A new s3:// URL, with the environment set for it."""
    for name, value in minio.items():
        monkeypatch.setenv(name, value)
    return f"s3://cenote/{uuid.uuid4().hex}"


@pytest.fixture
def pets(tmp_path):
    """Six rows, in which everything follows from the position."""
    import cenote

    schema = {
        "image": cenote.Image(codec="png"),
        "label": cenote.ClassLabel(["cat", "dog"]),
        "embedding": cenote.Embedding(3),
        "name": cenote.Text(),
    }
    ds = cenote.create(tmp_path / "pets", schema)
    with ds.transaction("First rows") as tx:
        tx.extend(
            {
                "image": [np.full((4, 5, 3), row, np.uint8) for row in range(6)],
                "label": ["cat", "dog"] * 3,
                "embedding": np.arange(18, dtype=np.float32).reshape(6, 3),
                "name": [f"pet {row}" for row in range(6)],
            }
        )
    return ds
