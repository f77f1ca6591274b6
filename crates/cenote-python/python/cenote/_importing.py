"""Importing files, DataFrames and Arrow tables."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from datetime import timedelta
from tempfile import TemporaryDirectory
from typing import Any, Literal, Protocol, TypedDict, Unpack

from cenote import _cenote
from cenote._dataset import Dataset
from cenote._errors import InvalidInputError, warn_all
from cenote._opening import open_or_new
from cenote._place import Location, duration
from cenote._reports import ImportReport, amended, commit_of
from cenote._table import Progress, Table


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Download(TypedDict, total=False):
    """The options that go with `urls`."""

    into: str
    kind: Literal["image", "mask", "video", "audio", "volume", "point_cloud"]
    share: tuple[int, int]
    timeout: str | timedelta
    checkpoint: str | timedelta
    allow_address: str | Iterable[str]
    job: str
    resize: int
    connections: int
    host_connections: int
    retries: int
    max_size: int
    max_pixels: int
    give_up_after: int
    allow_private: bool
    proxy: str
    user_agent: str


def import_(
    source: Location | ArrowStream,
    dataset: Location | Dataset,
    *,
    format: str | None = None,
    on_error: Literal["fail", "skip"] = "fail",
    link: bool = False,
    dry_run: bool = False,
    annotations: Location | None = None,
    include: str | Iterable[str] = (),
    limit: int | None = None,
    on: str | None = None,
    allow: Location | Iterable[Location] = (),
    stage: bool = False,
    types: Mapping[str, str] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    max_columns: int | None = None,
    message: str | None = None,
    branch: str | None = None,
    progress: Progress | None = None,
    urls: str | None = None,
    **download: Unpack[Download],
) -> ImportReport:
    """Creates a dataset from files or a table, or appends to one, as one commit.

    The options are those of `cenote import`, with `types={"label": "label"}` for `--type`. With
    `on`, it adds no rows, and adds or updates columns of the rows that match on that column. With
    `stage`, it commits nothing, and the report has the rows for `Transaction.add_staged`.

    A table is a pandas or Polars DataFrame, an Arrow table, a DuckDB result, or anything else with
    `__arrow_c_stream__`. It passes through a temporary Parquet file, and is typed as that format
    is, except that categories of text become class labels.

    `urls` names a column of URLs to download, with the other options of `--urls`, as in
    `share=(3, 16)`. That commits as it goes, and a second call with the same table resumes.

    `progress` is called now and then with the rows done, the rows in all, and the bytes done.
    """
    target = (dataset if isinstance(dataset, Dataset) else open_or_new(dataset))._on(branch)
    options: dict[str, Any] = {
        "format": format,
        "on_error": on_error,
        "link": link,
        "dry_run": dry_run,
        "stage": stage,
        "annotations": annotations,
        "include": _many(include),
        "limit": limit,
        "on": on,
        "allow": _many(allow),
        "types": list((types or {}).items()),
        "delimiter": delimiter,
        "decimal": decimal,
        "header": header,
        "encoding": encoding,
        "max_columns": max_columns,
        "message": message,
        "urls": urls,
        "download": _download(download),
    }
    with ExitStack() as stack:
        if not isinstance(source, str | os.PathLike):
            path = os.path.join(stack.enter_context(TemporaryDirectory(prefix="cenote-")), "table")
            texts = [own.name for own in target.rows().columns() if own.type_name == "text"]
            _spool(source, path, as_text=[*texts, *(types or {}), on or "", urls or ""])
            name = f"{type(source).__module__.split('.')[0].lstrip('_')}.{type(source).__name__}"
            source, options["format"], options["alias"] = path, "parquet", f"memory://{name}"
        done, staged = _cenote.import_files(os.fspath(source), target, options, progress)
    warn_all(done["warnings"])
    done |= {"classes": dict(done["classes"]), "splits": dict(done["splits"])}
    return ImportReport(**amended(done, commit=commit_of(done["commit"]), staged=staged))


def _download(given: Download) -> dict[str, Any]:
    convert: dict[str, Callable[[Any], Any]] = {
        "kind": lambda name: {"name": name},
        "timeout": duration,
        "checkpoint": duration,
        "allow_address": _many,
    }
    return {key: convert[key](value) if key in convert else value for key, value in given.items()}


def _many(items: Location | Iterable[Location]) -> list[Location]:
    return [items] if isinstance(items, str | os.PathLike) else list(items)


def _stream(table: Any) -> object:
    # Arrow keeps an index of consecutive numbers only as metadata, even if it has a name.
    index = getattr(table, "index", None)
    if type(index).__name__ == "RangeIndex" and getattr(index, "name", None) is not None:
        table = table.reset_index(drop=table.index.name in getattr(table, "columns", []))
    try:
        return table.__arrow_c_stream__()
    except (TypeError, ValueError) as error:
        raise InvalidInputError(
            f"the table has no form in Arrow: {error}; Transaction.extend takes any arrays"
        ) from error


def _spool(table: ArrowStream, path: str, as_text: list[str]) -> None:
    if isinstance(table, Table):
        # An export keeps the columns' kinds, which Arrow's types do not.
        table.export(path, "parquet")
    elif hasattr(table, "__arrow_c_stream__"):
        _cenote.spool(_stream(table), path, as_text)
    else:
        raise InvalidInputError(
            f"a {type(table).__name__} cannot be imported: give a path, a URL or a table, or "
            "write rows with Transaction.extend"
        )
