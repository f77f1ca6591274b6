"""Time the first batch of `cenote stream` ($CENOTE), and watch its memory through many epochs."""

import json
import subprocess
import time
from pathlib import Path
from statistics import median

from compare import setting
from harness import DATA, emit, jpeg_files, parser, warm_page_cache

STARTS = 21


def peak_mb(pid: int) -> float | None:
    """The most that a process has had resident so far, unless it has ended."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 / 1e6 for line in lines if "VmHWM" in line), None)


def first_batch_s(argv: list[str], seed: int) -> float:
    totals = json.loads(subprocess.check_output([*argv, "--steps=1", f"--seed={seed}"]))
    return float(totals["first_batch_seconds"])


def main() -> None:
    options = parser(__doc__, ["cenote"])
    options.add_argument("--epochs", type=int, default=50)
    args = options.parse_args()
    dataset = DATA / "photos" / "cenote"
    warm_page_cache(dataset)
    argv = [setting("CENOTE"), "stream", str(dataset), "--json", f"--epochs={args.epochs}"]
    argv.append("--transform=image=random-resized-crop:224,flip")
    peaks = []
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as child:
        while peak := peak_mb(child.pid):
            peaks.append(peak)
            time.sleep(0.1)
        totals = json.loads(child.communicate()[0])
    assert totals["samples"] == args.epochs * len(jpeg_files("photos"))
    emit(
        "stream",
        args,
        images_per_s=totals["samples"] / totals["seconds"],
        first_batch_s=median(first_batch_s(argv, seed) for seed in range(STARTS)),
        early_rss_mb=peaks[len(peaks) // 10],
        peak_rss_mb=peaks[-1],
    )


if __name__ == "__main__":
    main()
