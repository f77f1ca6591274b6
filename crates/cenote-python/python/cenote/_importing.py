"""Importing files, DataFrames and Arrow tables."""

import os
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple, Protocol, TypedDict, Unpack

from cenote import _cenote
from cenote._dataset import Dataset
from cenote._errors import InvalidInputError, warn_all
from cenote._opening import open_or_new
from cenote._place import Location, duration
from cenote._reports import ImportReport, amended, commit_of
from cenote._table import Progress, Table

# About how much of a Hugging Face dataset is gathered at a time.
BATCH_BYTES = 8 << 20

MakeStream = Callable[[object, Iterable[object]], object]


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class HuggingFaceDataset(Protocol):
    def with_format(self, type: str) -> Any: ...


class Streams(NamedTuple):
    """A table as Arrow's streams. A preview has the same rows, for a first pass."""

    name: str
    stream: object
    rows: int | None = None
    preview: object | None = None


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
    retry_failed: bool
    max_size: int
    max_pixels: int
    give_up_after: int
    allow_private: bool
    proxy: str
    user_agent: str


def import_(
    source: Location | ArrowStream | HuggingFaceDataset,
    dataset: Location | Dataset,
    *,
    format: str | None = None,
    on_error: Literal["fail", "skip"] = "fail",
    link: bool = False,
    stack_series: bool = False,
    dry_run: bool = False,
    annotations: Location | None = None,
    include: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    folders: str | None = None,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    on: str | None = None,
    overwrite: bool = False,
    allow: Location | Iterable[Location] = (),
    stage: bool = False,
    types: Mapping[str, str] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    quoting: Literal["standard", "none"] | None = None,
    encoding: str | None = None,
    max_columns: int | None = None,
    max_unpacked: int | None = None,
    message: str | None = None,
    branch: str | None = None,
    progress: Progress | None = None,
    urls: str | None = None,
    **download: Unpack[Download],
) -> ImportReport:
    """Creates a dataset from files or a table, or appends to one, as one commit.

    The options are those of `cenote import`, with `types={"label": "label"}` for `--type` and
    `columns={"mask": "*_m.png"}` for `--column`.

    With `on`, it adds no rows, and adds or updates columns of the rows that match on that column.
    With `overwrite`, the source replaces the dataset's rows and columns, and earlier commits keep
    theirs. With `stage`, it commits nothing, and the report has the rows for
    `Transaction.add_staged`.

    A table is a pandas or Polars DataFrame, an Arrow table, a DuckDB result, a Hugging Face
    `Dataset`, or anything else with `__arrow_c_stream__`. It is typed as a Parquet file is, except
    that categories of text become class labels.

    `urls` names a column of URLs to download, with the other options of `--urls`, as in
    `share=(3, 16)`. That commits as it goes, and a second call with the same table resumes.

    `progress` is called now and then with the rows done, the rows in all, and the bytes done.
    """
    target = (dataset if isinstance(dataset, Dataset) else open_or_new(dataset))._on(branch)
    options: dict[str, Any] = {
        "format": format,
        "on_error": on_error,
        "link": link,
        "stack_series": stack_series,
        "dry_run": dry_run,
        "stage": stage,
        "annotations": annotations,
        "include": _many(include),
        "exclude": _many(exclude),
        "folders": folders,
        "columns": list((columns or {}).items()),
        "limit": limit,
        "on": on,
        "overwrite": overwrite,
        "allow": _many(allow),
        "types": list((types or {}).items()),
        "delimiter": delimiter,
        "decimal": decimal,
        "header": header,
        "quoting": quoting,
        "encoding": encoding,
        "max_columns": max_columns,
        "max_unpacked": max_unpacked,
        "message": message,
        "urls": urls,
        "download": _download(download),
    }
    with ExitStack() as stack:
        given: str | Streams
        if isinstance(source, str | os.PathLike):
            given = os.fspath(source)
        elif isinstance(source, Table):
            # An export keeps the columns' kinds, which Arrow's types do not.
            given = os.path.join(stack.enter_context(TemporaryDirectory(prefix="cenote-")), "table")
            source.export(given, "parquet")
            options |= {"format": "parquet", "alias": f"memory://{_name(source)}"}
        else:
            given = _streams(source, stack.enter_context(_interruptible()))
        done, staged = _cenote.import_rows(given, target, options, progress)
    warn_all(done["warnings"])
    done |= {name: dict(done[name]) for name in ("classes", "splits", "sample")}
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


def _name(table: object) -> str:
    return f"{type(table).__module__.split('.')[0].lstrip('_')}.{type(table).__name__}"


def _is(value: object, module: str, name: str) -> bool:
    """Whether a value is of a library's class. It does not import that library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


@contextmanager
def _interruptible() -> Iterator[MakeStream]:
    """Makes streams that run Python code. Arrow would turn a Ctrl-C in that into an error."""
    stops: list[BaseException] = []

    def watched(batches: Iterable[object]) -> Iterator[object]:
        try:
            yield from batches
        except (KeyboardInterrupt, SystemExit) as stop:
            stops.append(stop)
            raise

    def make(schema: object, batches: Iterable[object]) -> object:
        import pyarrow

        return pyarrow.RecordBatchReader.from_batches(schema, watched(batches)).__arrow_c_stream__()

    try:
        yield make
    finally:
        if stops:
            raise stops[0] from None


def _streams(table: Any, make: MakeStream) -> Streams:
    name = _name(table)
    if _is(table, "datasets", "Dataset"):
        schema = table.features.arrow_schema
        stream, preview = (make(schema, _hugging_face(table, schema)) for _ in range(2))
        return Streams(name, stream, len(table), preview)
    if _is(table, "pyarrow", "RecordBatchReader"):
        return Streams(name, make(table.schema, table))
    if _is(table, "datasets", "DatasetDict"):
        raise InvalidInputError(
            f"a DatasetDict has the splits {', '.join(map(str, table))}; import one at a time"
        )
    if not hasattr(table, "__arrow_c_stream__"):
        raise InvalidInputError(
            f"a {type(table).__name__} cannot be imported: give a path, a URL or a table, or "
            "write rows with Transaction.extend"
        )
    try:
        if _is(table, "pandas", "DataFrame"):
            table = _from_pandas(table)
        elif _is(table, "polars", "DataFrame"):
            table = _without_nulls(table)
        stream = table.__arrow_c_stream__()
        if _is(table, "pyarrow", "Table") or _is(table, "polars", "DataFrame"):
            return Streams(name, stream, len(table), table.__arrow_c_stream__())
        return Streams(name, stream)
    except InvalidInputError:
        raise
    except (TypeError, ValueError) as error:
        raise InvalidInputError(
            f"the table has no form in Arrow: {error}; Transaction.extend takes any arrays"
        ) from error


def _from_pandas(frame: Any) -> object:
    import pyarrow

    # Arrow keeps an index of consecutive numbers only as metadata, even if it has a name.
    if _is(frame.index, "pandas", "RangeIndex") and frame.index.name is not None:
        frame = frame.reset_index(drop=frame.index.name in frame.columns)
    try:
        return pyarrow.Table.from_pandas(frame)
    except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError):
        for name, series in frame.items():
            _check_series(str(name), series)
        raise


def _check_series(name: str, series: Any) -> None:
    """Names the first row that Arrow cannot put in one array with those before it."""
    import pyarrow

    def fails(row: int) -> bool:
        try:
            pyarrow.array(series.iloc[: row + 1])
        except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError):
            return True
        return False

    if fails(len(series)):
        row = bisect_left(range(len(series)), True, key=fails)
        value = series.iloc[row]
        hint = "; Transaction.extend takes any arrays" if getattr(value, "ndim", 0) > 1 else ""
        error = InvalidInputError(
            f'row {row}: column "{name}": Arrow has no type for this {type(value).__name__} '
            f"and the values before it{hint}"
        )
        error.column, error.row = name, row
        raise error from None


def _without_nulls(frame: Any) -> object:
    # Polars gives its type Null a buffer, which Arrow's interface does not allow.
    names = [name for name, dtype in frame.schema.items() if str(dtype) == "Null"]
    warn_all([f'column "{name}" was left out: it has only nulls' for name in names])
    return frame.drop(names)


def _hugging_face(dataset: Any, schema: Any) -> Iterator[object]:
    """Its rows as `select` and `shuffle` have left them, with nothing decoded."""
    rows = max(1, BATCH_BYTES * dataset.data.num_rows // max(1, dataset.data.nbytes))
    for table in dataset.with_format("arrow").iter(rows):
        yield from table.select(schema.names).cast(schema).combine_chunks().to_batches()
