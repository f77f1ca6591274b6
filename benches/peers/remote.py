"""One shuffled epoch of an image set from MinIO on loopback, with a delay added to each request.

Other arguments go to loader.py, or to `$CENOTE_BENCH remote`. The server's page cache is warm.
The server and the proxy share the loader's cores, or with --apart have one core to themselves.
"""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
import psutil

from compare import setting
from delay import DelayProxy
from harness import DATA, IMAGE_SETS, emit, files_under, jpeg_files, parser, warm_page_cache

BUCKET = "bench"
BATCH_SIZE = 64
# The paced consumer asks for this share of the loader's top rate.
PACE = 0.7
OF_FILES = ("copy-first", "file-by-file")
KEPT = ("images", "images_per_s", "epoch_s", "first_batch_s", "peak_rss_mb", "shuffle", "hedges")


def use_only_loopback_keys() -> None:
    """Replace the user's AWS settings with throwaway keys, here and in our children."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="bench",
        AWS_SECRET_ACCESS_KEY=secrets.token_hex(12),
        AWS_REGION="us-east-1",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ALLOW_HTTP="true",
        AWS_EC2_METADATA_DISABLED="true",
        no_proxy="127.0.0.1",
    )


@contextlib.contextmanager
def minio() -> Iterator[tuple[int, psutil.Process]]:
    """Start a server, and yield its port and its process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = dict(
        os.environ,
        MINIO_ROOT_USER=os.environ["AWS_ACCESS_KEY_ID"],
        MINIO_ROOT_PASSWORD=os.environ["AWS_SECRET_ACCESS_KEY"],
        MINIO_UPDATE="off",
        MINIO_BROWSER="off",
        MINIO_CALLHOME_ENABLE="off",
        MINIO_SCANNER_SPEED="slowest",
        # By default it refuses requests beyond a number that it derives from free memory.
        MINIO_API_REQUESTS_MAX="1024",
    )
    # On a single drive a bucket is a folder.
    (DATA / "minio" / BUCKET).mkdir(parents=True, exist_ok=True)
    program = str(Path(setting("BENCH_ENVS"), "minio/bin/minio"))
    argv = [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", str(DATA / "minio")]
    with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL) as server:
        try:
            while not is_ready(port):
                if server.poll() is not None:
                    raise SystemExit("MinIO did not start")
                time.sleep(0.1)
            yield port, psutil.Process(server.pid)
        finally:
            server.terminate()


def is_ready(port: int) -> bool:
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/minio/health/cluster", timeout=5).close()
    except OSError:
        return False
    return True


def upload(port: int, folder: Path) -> None:
    """Make the bucket's copy of a converted set the same as the folder's."""
    s3 = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}")
    # WebDataset and the readers of single files use plain URLs.
    plain = [f"arn:aws:s3:::{BUCKET}/*/{name}/*" for name in ("webdataset", "files")]
    public = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": plain}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [public]})
    s3.put_bucket_policy(Bucket=BUCKET, Policy=policy)

    prefix = folder.relative_to(DATA)
    files = {str(path.relative_to(DATA)): path for path in files_under(folder)}
    if not files:
        raise SystemExit(f"{folder} is missing; run plans/convert.plan")
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{prefix}/")
    stored = {item["Key"]: item for page in pages for item in page.get("Contents", [])}
    for key in stored.keys() - files.keys():
        s3.delete_object(Bucket=BUCKET, Key=key)
    for key, path in files.items():
        if key not in stored or stored[key]["LastModified"].timestamp() < path.stat().st_mtime:
            s3.put_object(Bucket=BUCKET, Key=key, Body=path.read_bytes())
    os.sync()
    warm_page_cache(DATA / "minio" / BUCKET / prefix)


def epoch(argv: list[str], proxy: DelayProxy, cores: list[int]) -> dict[str, Any]:
    env = dict(os.environ, AWS_ENDPOINT_URL=f"http://127.0.0.1:{proxy.port}")
    argv = ["taskset", "--cpu-list", ",".join(map(str, cores)), *argv]
    output = subprocess.run(argv, env=env, check=True, text=True, stdout=subprocess.PIPE).stdout
    return dict(json.loads([line for line in output.splitlines() if '"workload"' in line][-1]))


def check_counts(run: dict[str, Any], requests: int, fetched: int, data: int) -> None:
    """Cenote's own counts must agree with the proxy's, which include headers."""
    listings = 1  # of the log, on opening
    most = run["reads"] + run["retries"] + run["hedges"] + listings
    assert run["reads"] <= requests <= most, f"the proxy saw {requests} requests: {run}"
    assert data <= run["bytes_read"] <= fetched, f"the proxy saw {fetched} bytes: {run}"
    assert fetched <= 1.05 * data, f"{fetched} bytes were fetched for {data}"


def main() -> None:
    options = parser(__doc__, ["cenote", "deeplake", "lance", "webdataset", *OF_FILES])
    options.allow_abbrev = False
    options.add_argument("--set", default="noise", choices=IMAGE_SETS)
    options.add_argument("--delay-ms", type=float, default=30)
    options.add_argument("--paced", action="store_true", help="add an epoch with a slow consumer")
    options.add_argument("--apart", action="store_true", help="keep one core for the server")
    options.add_argument(
        "--of-local", dest="with_local", action="store_true", help="add Cenote's epoch from a disk"
    )
    args, rest = options.parse_known_args()
    if args.peer == "cenote":
        argv = [setting("CENOTE_BENCH"), "remote"]
    else:
        script = str(Path(__file__).with_name("loader.py"))
        argv = [sys.executable, script, "--peer", args.peer]
    folder = Path(args.set, "files" if args.peer in OF_FILES else args.peer)
    argv += ["--set", args.set, "--url", f"s3://{BUCKET}/{folder}", *rest]
    data = sum(path.stat().st_size for path in jpeg_files(args.set))

    cores = sorted(os.sched_getaffinity(0))
    if args.apart:
        os.sched_setaffinity(0, [cores.pop()])
    use_only_loopback_keys()
    with minio() as (port, server):
        upload(port, DATA / folder)
        proxy = DelayProxy(port, args.delay_ms / 1000)
        server_before, proxy_before = sum(server.cpu_times()[:2]), time.process_time()
        run = epoch(argv, proxy, cores)
        requests, fetched = proxy.counts()
        if args.peer == "cenote":
            check_counts(run, requests, fetched, data)
        results = {key: run[key] for key in KEPT if key in run} | {
            "requests": requests,
            "fetched": fetched / data,
            "server_cpu_s": sum(server.cpu_times()[:2]) - server_before,
            "proxy_cpu_s": time.process_time() - proxy_before,
        }
        if args.paced:
            step_us = round(1e6 * BATCH_SIZE / (PACE * run["images_per_s"]))
            paced = epoch([*argv, "--step-us", str(step_us)], proxy, cores)
            results["waiting"] = paced["waiting"]
            results["waited_s"] = paced["waiting"] * (paced["epoch_s"] - paced["first_batch_s"])
        if args.with_local:
            local = epoch([argv[0], "loader", "--set", args.set], proxy, cores)
            results["of_local"] = run["images_per_s"] / local["images_per_s"]
    emit("remote", args, **results)


if __name__ == "__main__":
    main()
