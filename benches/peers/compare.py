#!/usr/bin/env python3
"""Run a plan's lines in turn, several times over, and print a Markdown table of medians."""

import argparse
import json
import os
import shlex
import signal
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
LOADER_COLUMNS = ["images_per_s", "first_batch_s", "peak_rss_mb", "shuffle"]
# The first column is the headline, and gets its range shown too.
COLUMNS = {
    "convert": ["disk_mb", "files"],
    "noise": LOADER_COLUMNS,
    "photos": LOADER_COLUMNS,
    "remote": [*LOADER_COLUMNS, "fetched", "requests", "waiting", "server_cpu_s", "proxy_cpu_s"],
    "folder": ["synced_mb_per_s", "peak_rss_mb", "files"],
    "ingest": ["synced_mb_per_s", "mb_per_s", "disk_mb"],
    "queries": ["top_ms", "count_ms", "group_ms", "top_first_ms", "count_first_ms"],
    "versions": ["reads_total_ms", "open_ms", "open_and_read_ms", "last_20_commit_ms"],
}

Result = dict[str, Any]


def setting(name: str) -> str:
    return os.environ.get(name) or sys.exit(f"set {name}; see {HERE / 'README.md'}")


def command(line: str) -> list[str]:
    program, *args = shlex.split(line)
    if program == "cenote":
        start = [setting("CENOTE_BENCH")]
    else:
        start = [str(Path(setting("BENCH_ENVS"), "main/bin/python")), str(HERE / program)]
    return [str(HERE / "offline.sh"), *start, *args]


def other_cpu_seconds() -> float:
    """CPU time that the machine has spent, or had stolen, outside our children."""
    ticks = [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]
    idle, waiting = ticks[3:5]
    busy, ours = (sum(ticks) - idle - waiting) / os.sysconf("SC_CLK_TCK"), os.times()
    return busy - ours.children_user - ours.children_system


def run(argv: list[str], timeout: float) -> Result:
    before = other_cpu_seconds()
    with subprocess.Popen(
        argv,
        text=True,
        errors="replace",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,  # so that its workers can be ended with it
    ) as child:
        try:
            output, errors = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            return {"error": f"not done after {timeout} s; see --timeout"}
        finally:
            if child.returncode is None:
                os.killpg(child.pid, signal.SIGKILL)
    lines = [line for line in output.splitlines() if line.startswith("{") and '"workload"' in line]
    if child.returncode != 0 or not lines:
        return {"error": f"exit status {child.returncode}: {errors[-2000:]}"}
    return {**json.loads(lines[-1]), "other_cpu_s": max(0.0, other_cpu_seconds() - before)}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(workload: str, results: dict[str, list[Result]]) -> None:
    columns = [*COLUMNS[workload], "other_cpu_s"]
    print("\n| " + " | ".join([workload, "runs", *columns, f"range of {columns[0]}"]) + " |")
    print("|---" * (len(columns) + 3) + "|")
    for line, runs in results.items():
        if not runs or runs[0]["workload"] != workload:
            continue
        values = [[run[column] for run in runs if column in run] for column in columns]
        medians = [number(statistics.median(column)) if column else "" for column in values]
        spread = f"{number(min(values[0]))} to {number(max(values[0]))}" if values[0] else ""
        print("| " + " | ".join([line, str(len(runs)), *medians, spread]) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--only", action="append", metavar="WORD", help="may be repeated")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one run")
    parser.add_argument("--log", type=Path, help="append each run's JSON line to this file")
    args = parser.parse_args()

    setting("BENCH_DATA")
    commands = {
        line: command(line)
        for line in map(str.strip, args.plan.read_text().splitlines())
        if line and not line.startswith("#") and any(word in line for word in args.only or [""])
    }
    if not commands:
        parser.error("no line of the plan is selected")

    results: dict[str, list[Result]] = {line: [] for line in commands}
    failures = 0
    for line in list(commands) * args.repeat:
        print(line, file=sys.stderr)
        result = run(commands[line], args.timeout)
        if args.log:
            with args.log.open("a") as log:
                print(json.dumps({"run": line, **result}), file=log)
        if "error" in result:
            print(f"  failed: {result['error']}", file=sys.stderr)
            failures += 1
        else:
            results[line].append(result)
    for workload in sorted({runs[0]["workload"] for runs in results.values() if runs}):
        print_table(workload, results)
    if failures:
        sys.exit(f"{failures} of the runs failed")


if __name__ == "__main__":
    main()
