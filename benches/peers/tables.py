"""What each plan's table shows."""

from dataclasses import dataclass
from statistics import median
from typing import Any

Result = dict[str, Any]
Runs = dict[str, list[Result]]  # by contender


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    scale: float = 1

    def values(self, runs: list[Result]) -> list[float]:
        return [run[self.key] * self.scale for run in runs if self.key in run]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(cells) + " |" for cells in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


@dataclass(frozen=True)
class Table:
    columns: list[Column]  # the first is the headline, whose range is shown and which is charted
    chart: str | None = None  # its title
    repeat: int = 3

    def render(self, runs: Runs, with_disturbance: bool = False) -> str:
        columns = self.columns + [Column("other_cpu_s", "Other CPU, s")] * with_disturbance
        rows = []
        for name, own in runs.items():
            values = [column.values(own) for column in columns]
            cells = [number(median(column)) if column else "" for column in values]
            if len(values[0]) > 1:
                cells[0] += f" ({number(min(values[0]))} to {number(max(values[0]))})"
            rows.append([f"**{name}**" if name.startswith("Cenote") else name, *cells])
        return markdown(["", *(column.title for column in columns)], rows)


class BesidePeers(Table):
    """A row for each job of the one contender, whose run has timed the job's peer too."""

    def render(self, runs: Runs, with_disturbance: bool = False) -> str:
        rows = []
        for name, (peer, *_) in runs["Cenote"][0]["jobs"].items():
            ours, theirs = (
                median(run["jobs"][name][at] for run in runs["Cenote"]) for at in (1, 2)
            )
            rows.append([name, number(ours), f"{peer}: {number(theirs)}", f"{theirs / ours:.2f}"])
        return markdown(["", "Cenote, ms", "Peer, ms", "Peer ÷ Cenote"], rows)


class AtTwoSizes(Table):
    """A row for each job, and for each shape its larger time with its ratio to the smaller."""

    def render(self, runs: Runs, with_disturbance: bool = False) -> str:
        jobs = runs["Cenote"][0]["jobs"]
        rows = [
            [name, *(f"{number(large)} (×{large / small:.1f})" for small, large in shapes.values())]
            for name, shapes in jobs.items()
        ]
        return markdown(["", *(shape.capitalize() for shape in next(iter(jobs.values())))], rows)


RATE = Column("images_per_s", "Images/s")
FIRST = Column("first_batch_s", "First batch, ms", 1000)
MEMORY = Column("peak_rss_mb", "Peak memory, MB")
FETCHED = [Column("fetched", "Fetched ÷ data"), Column("requests", "Requests")]
LOADER = [RATE, FIRST, MEMORY, Column("shuffle", "Shuffle")]
WAITING = Column("waiting", "Waiting, %", 100)
REMOTE = [*LOADER, *FETCHED, Column("of_local", "Of local"), WAITING]
SYNCED = Column("synced_mb_per_s", "MB/s, once synced")

TABLES = {
    "convert": Table([Column("disk_mb", "MB"), Column("files", "Files")], repeat=1),
    "photos": Table(LOADER, "Training loader: crop, resize and flip"),
    "trivial": Table([RATE, FIRST]),
    "views": Table([RATE, FIRST]),
    "detection": Table([RATE, FIRST]),
    "formats": BesidePeers([], repeat=1),
    "noise": Table(LOADER),
    "paper": Table(LOADER, "The paper's loader: 50,000 JPEGs"),
    "cold": Table(LOADER),
    "stream": Table(
        [MEMORY, Column("early_rss_mb", "After a tenth of the run"), FIRST, RATE], repeat=1
    ),
    "remote": Table(REMOTE, "From S3, at 30 ms a request"),
    "apart": Table(REMOTE),
    "paced": Table([WAITING, Column("waited_s", "In all, ms", 1000), RATE]),
    "imagenet": Table(
        [Column("epoch_s", "Seconds"), FIRST, *FETCHED], "Time to finish an epoch (less is better)"
    ),
    "ingest": Table([SYNCED, Column("mb_per_s", "Before the sync")], "Ingest of raw arrays"),
    "folder": Table([SYNCED, MEMORY]),
    "everyday": BesidePeers([]),
    "shapes": AtTwoSizes([], repeat=1),
    "queries": Table(
        [
            Column("top_ms", "Cosine top 10, ms"),
            Column("count_ms", "Filtered count, ms"),
            Column("group_ms", "`GROUP BY`, ms"),
        ]
    ),
    "versions": Table(
        [
            Column("reads_total_ms", "1,000 random reads, ms"),
            Column("open_ms", "Open, ms"),
            Column("last_20_commit_ms", "Commit one row, ms"),
        ]
    ),
    "growth": Table(
        [
            Column("commit_ms_large", "Commit 10,000, ms"),
            Column("open_ms_large", "Open after it, ms"),
            Column("merge_ms_large", "Merge in a million rows, ms"),
            Column("merge_bytes_large", "Bytes that it reads and writes"),
        ],
        repeat=1,
    ),
}
