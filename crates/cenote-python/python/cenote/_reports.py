"""What calls report."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from cenote._columns import Column
from cenote._display import Shown, count, grid, html_grid, size


def amended(json: dict[str, Any], **fields: Any) -> dict[str, Any]:
    """A report from the native module, with the fields that JSON has no type for."""
    return json | fields


@dataclass(frozen=True, repr=False)
class Commit:
    """One version of a dataset. It can be given wherever a reference is taken."""

    id: str
    parents: tuple[str, ...]
    message: str
    author: str
    time: datetime
    rows: int

    @classmethod
    def _of(cls, json: dict[str, Any]) -> Self:
        time = datetime.fromisoformat(json["time"])
        return cls(**amended(json, parents=tuple(json["parents"]), time=time))

    def __str__(self) -> str:
        return self.id

    def __repr__(self) -> str:
        return (
            f"<cenote.Commit {self.id[:12]} {self.time:%Y-%m-%d %H:%M:%S}Z {self.message!r}, "
            f"{count(self.rows, 'row')}>"
        )


def commit_of(json: dict[str, Any] | None) -> Commit | None:
    return Commit._of(json) if json else None


@dataclass(frozen=True)
class ColumnInfo:
    """What metadata tells of a column. The shapes are the least and greatest of each axis."""

    name: str
    type: Column
    bytes: int
    dtypes: list[str]
    codecs: list[str]
    min_shape: list[int] | None
    max_shape: list[int] | None


@dataclass(frozen=True, repr=False)
class Info(Shown):
    """A dataset's rows, columns and sizes."""

    rows: int
    commit: Commit | None
    branch: str | None
    bytes: int
    columns: list[ColumnInfo]
    metadata: dict[str, Any]

    def _shown(self, html: bool) -> str:
        lines = [["column", "type", "shapes", "size"]]
        for column in self.columns:
            axes = zip(column.min_shape or [], column.max_shape or [], strict=True)
            shapes = " × ".join(f"{low}" if low == high else f"{low}–{high}" for low, high in axes)
            lines.append([column.name, str(column.type), shapes, size(column.bytes)])
        title = f"{count(self.rows, 'row')}, {size(self.bytes)}"
        return html_grid(title, lines) if html else f"{title}\n{grid(lines)}"


@dataclass(frozen=True)
class Outcome:
    """What a script did: the rows that it changed, its last commit, and its last result."""

    changed: int
    commit: Commit | None
    rows: list[dict[str, Any]]


@dataclass(frozen=True)
class SavedView:
    """A query that is kept in a dataset, with the id of the commit that it reads."""

    name: str
    query: str
    commit: str
    seed: int
    rows: int
    time: datetime
    materialized: bool

    @classmethod
    def _of(cls, json: dict[str, Any]) -> Self:
        return cls(**amended(json, time=datetime.fromisoformat(json["time"])))


@dataclass(frozen=True)
class ImportReport:
    """What an import did. `skipped` has a "place" and a "cause" for the first 100,000 left out.

    `reading` says in words how the files were read, and `sample` what the first row holds.

    After downloads, `urls` has the "job", its "rows_before", how many "failed", their "reasons",
    and the location of the dataset of "failures".
    """

    format: str
    added: int
    updated: int
    bytes: int
    columns: list[str]
    reading: list[str]
    sample: dict[str, str]
    classes: dict[str, int]
    splits: dict[str, int]
    ignored: int
    rows_skipped: int
    skipped: list[dict[str, str]]
    warnings: list[str]
    urls: dict[str, Any] | None
    commit: Commit | None
    staged: "Staged | None" = field(repr=False)


Staged = bytes


@dataclass(frozen=True)
class ExportReport:
    """What an export wrote."""

    format: str
    rows: int
    files: int
    bytes: int
    warnings: list[str]


@dataclass(frozen=True)
class Verification:
    """What was checked. `damage` says what is wrong with each damaged object or linked file.

    `unchecked` counts the links that were not followed, by their place, and `refusal` says why.
    """

    commits: int
    objects: int
    bytes: int
    damage: dict[str, str]
    newest_intact: Commit | None
    links: int
    unchecked: dict[str, int]
    refusal: str | None

    def __bool__(self) -> bool:
        """Whether all was checked, and is intact."""
        return not self.damage and not self.unchecked


@dataclass(frozen=True)
class Compaction:
    """What a compaction rewrote. It gives up cells that another writer changes meanwhile."""

    commit: Commit | None
    chunks_before: int
    chunks_after: int
    cells: int
    cells_given_up: int


@dataclass(frozen=True)
class Collection:
    """What a garbage collection deleted, and what its grace period spared."""

    expired_commits: int
    objects: int
    bytes: int
    spared_objects: int
    spared_bytes: int
    kept_for: list[str]
    """The branches, tags and views that keep older commits, and their values, from expiring."""


@dataclass(frozen=True)
class Copied:
    """The objects and log entries that a copy wrote, and the objects that were there already.

    `left_behind` counts the linked files, which were not copied, by their place.
    """

    objects: int
    bytes: int
    skipped: int
    entries: int
    deleted: int
    """The objects of expired history that it deleted from the target."""
    left_behind: dict[str, int]
