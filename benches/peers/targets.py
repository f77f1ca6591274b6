"""The targets, each a figure computed from the medians of one plan."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from tables import Runs

LIMIT = "From memory, with no storage"


@dataclass(frozen=True)
class Target:
    name: str
    measured: float
    least: float | None = None
    most: float | None = None

    def cells(self) -> list[str]:
        goal = f"≥ {self.least:g}" if self.most is None else f"≤ {self.most:g}"
        is_met = (self.least or 0) <= self.measured <= (self.most or self.measured)
        digits = 2 if self.measured < 10 else 1
        return [self.name, goal, f"{self.measured:.{digits}f}", "yes" if is_met else "**no**"]


def targets(plan: str, runs: Runs) -> Iterator[Target]:
    def of(name: str, key: str = "images_per_s") -> float:
        return float(median(run[key] for run in runs[name]))

    def ours(key: str = "images_per_s") -> float:
        return of("Cenote", key)

    peers = [name for name in runs if not name.startswith("Cenote") and name != LIMIT]
    match plan:
        case "photos":
            yield Target("Training loader ÷ the best peer", ours() / max(map(of, peers)), 1.7)
            yield Target("Training loader ÷ decoding from memory", ours() / of(LIMIT), 1.25)
        case "trivial":
            torch = max(of(name) for name in peers if name.startswith("PyTorch"))
            yield Target("TrivialAugment and erasing ÷ PyTorch", ours() / torch, 3)
            ratio = ours() / of("albumentations")
            yield Target("TrivialAugment and erasing ÷ albumentations", ratio, 2)
        case "views":
            yield Target("Two DINO views ÷ PyTorch", ours() / max(map(of, peers)), 3)
        case "detection":
            yield Target("Detection ÷ torchvision", ours() / max(map(of, peers)), 2)
        case "formats":
            for name, least in [("JPEGs of 12 megapixels", 1.5), ("WebPs", 1), ("PNGs", 2)]:
                jobs = [run["jobs"][name] for run in runs["Cenote"]]
                ratio = median(theirs / cenote for _, cenote, theirs in jobs)
                yield Target(f"{name}: speed ÷ Pillow's", ratio, least)
        case "noise":
            exact = max(of(name) for name in peers if "FFCV" not in name)
            fast = of("Cenote, fast DCT") / of("FFCV, once compiled")
            yield Target("Plain loader ÷ decoding from memory", ours() / of(LIMIT), 0.95)
            yield Target("Plain loader ÷ the best peer with the exact DCT", ours() / exact, 1)
            yield Target("Plain loader with the fast DCT ÷ compiled FFCV", fast, 1)
        case "stream":
            growth = ours("peak_rss_mb") / ours("early_rss_mb")
            yield Target("First batch, ms", ours("first_batch_s") * 1000, most=50)
            yield Target("Peak memory of `cenote stream`, MB", ours("peak_rss_mb"), most=200)
            yield Target("That after 50 epochs ÷ after 5", growth, most=1.1)
        case "remote" | "apart":
            where = "From S3" if plan == "remote" else "From S3 on a core of its own"
            yield Target(f"{where} ÷ from a disk", ours("of_local"), 0.8)
            yield Target(f"{where} ÷ the best peer", ours() / max(map(of, peers)), 1.5)
            yield Target(f"{where}: fetched ÷ data", ours("fetched"), most=1.05)
            yield Target(f"{where}: waiting at 70% of its rate, %", ours("waiting") * 100, most=2)
        case "ingest":
            key = "synced_mb_per_s"
            yield Target("Ingest ÷ one plain file", ours(key) / of("One plain file", key), 0.9)
        case "queries":
            for name, key in [("Filtered count", "count_ms"), ("`GROUP BY`", "group_ms")]:
                yield Target(f"{name}: time ÷ DuckDB's", ours(key) / of("DuckDB", key), most=1.5)
            top = of("DuckDB", "top_ms") / ours("top_ms")
            yield Target("Cosine top 10: speed ÷ DuckDB's", top, 3)
        case "versions":
            opening = ours("open_ms") / of("Lance", "open_ms")
            reads = min(of(name, "reads_total_ms") for name in peers) / ours("reads_total_ms")
            yield Target("Open after 200 commits: time ÷ Lance's", opening, most=1)
            yield Target("Random reads: speed ÷ the best peer's", reads, 5)
        case "growth":
            for name, key in [("Commit", "commit"), ("Open after commit", "open")]:
                for unit, word in [("ms", "time"), ("bytes", "bytes")]:
                    ratio = ours(f"{key}_{unit}_ratio")
                    yield Target(f"{name} 10,000 ÷ commit 10: {word}", ratio, most=1.5)
            merge = ours("merge_ms_ratio")
            yield Target("Merge in 1,000,000 rows ÷ in 100,000: time", merge, most=2)
