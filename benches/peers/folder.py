"""Import the folder of photos with the `cenote` command, or copy it with `cp -r`; then sync."""

import json
import os
import shutil
import subprocess
import time

import numpy as np

from harness import DATA, disk_usage, emit, fresh, parser, warm_page_cache


def peak_memory(argv: list[str]) -> float:
    """Run a command, and give its peak resident memory in MB."""
    report = DATA / "folder-memory"
    subprocess.run(["time", "-o", report, "-f", "%M", *argv], check=True, stdout=subprocess.DEVNULL)
    return int(report.read_text()) * 1024 / 1e6


def main() -> None:
    options = parser(__doc__, ["cenote", "cp"])
    options.add_argument("--times", type=int, default=1, help="take each photo this many times")
    args = options.parse_args()
    cenote = os.environ.get("CENOTE", "cenote")
    source, out = fresh(DATA / "folder-source"), fresh(DATA / "folder")
    for copy in range(args.times):
        for label in (DATA / "photos" / "files").iterdir():
            shutil.copytree(label, source / f"{label.name}-{copy}", copy_function=os.link)
    usage = disk_usage(source)
    warm_page_cache(DATA / "photos" / "files")
    os.sync()
    np.ones(1 << 30, np.uint8)  # touch and free: in a VM a page's first use is slow

    start = time.perf_counter()
    program = [cenote, "import"] if args.peer == "cenote" else ["cp", "-r"]
    peak = peak_memory([*program, str(source), str(out)])
    os.sync()
    seconds = time.perf_counter() - start

    if args.peer == "cenote":
        rows = json.loads(subprocess.check_output([cenote, "info", out, "--json"]))["rows"]
    else:
        rows = disk_usage(out)["files"]
    assert rows == usage["files"]
    emit("folder", args, synced_mb_per_s=usage["disk_mb"] / seconds, peak_rss_mb=peak, **usage)
    fresh(out)
    fresh(source)


if __name__ == "__main__":
    main()
