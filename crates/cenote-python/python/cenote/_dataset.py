"""A dataset's transactions and queries."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from cenote import _cenote
from cenote._adding import checked, computed_batches, given_batches, type_of, write_column
from cenote._columns import Column, listed, native_column, schema_of
from cenote._errors import ConflictError, InvalidInputError, warn_all
from cenote._frames import frozen_tables
from cenote._reports import ColumnInfo, Commit, Info, Outcome, SavedView, commit_of
from cenote._table import Progress
from cenote._transaction import Transaction
from cenote._versioning import Versioned
from cenote._view import Recipe, View, session


class Dataset(Versioned):
    """A dataset, at the newest commit of one branch or fixed at one commit.

    `cenote.open` and `cenote.create` give one. It moves only when it commits, or on `refresh`:
    other writers never change what it shows.

    It is also a map-style dataset for torch's `DataLoader`. It works in a forked process, and
    pickles as its location, its commit and its settings. Their secrets go only to a worker
    process that is being started.
    """

    def _on_cluster(self, url: str) -> View:
        return self.query("SELECT *", cluster=url)

    def info(self) -> Info:
        """Its rows, columns, shapes and sizes, from metadata alone."""
        now = self._pinned()
        columns = [
            ColumnInfo(name, column, **now._native.summary(name))
            for name, column in schema_of(now._rows().columns()).items()
        ]
        size = sum(column.bytes for column in columns)
        return Info(len(now), now.commit, now.branch_name, size, columns, now.metadata)

    def transaction(self, message: str = "", *, branch: str | None = None) -> Transaction:
        """Starts changes that become one commit, when their `with` block ends without an exception.

        With `branch` they go to that branch's newest commit, and this handle stays where it is.
        A branch that does not exist is started here.
        """
        if branch is not None and branch != self.branch_name and branch not in self.branches():
            # Another process may be starting the same branch.
            with suppress(ConflictError):
                self._native.create_branch(branch)
        return Transaction(self._on(branch).transaction(message or "Change from Python"))

    def add_column(
        self,
        name: str,
        values: Iterable[Any] | Callable[[dict[str, Any]], Any],
        type: Column | None = None,
        *,
        reading: str | Iterable[str] | None = None,
        batch_size: int = 256,
        decode: bool = True,
        overwrite: bool = False,
        message: str | None = None,
        progress: Progress | None = None,
    ) -> Commit | None:
        """Adds a column with a value in every row, as one commit. After an error there is none.

        Args:
            name: The column's.
            values: An array, a list or a Series, in the order of the rows. Or a function, which
                gets each batch as `ds[a:b]` gives it, and returns its rows' values.
            type: The column's. By default it follows from the values, or from the first batch.
            reading: The columns that the function gets, beside `_id`. The default is all.
            batch_size: The rows that the function gets at once.
            decode: With False, the function gets media as their files' bytes.
            overwrite: Whether to replace a column of this name.
            message: The commit's.
            progress: Called with the rows done, the rows in all, and the bytes of arrays written.
        """
        if batch_size < 1:
            raise InvalidInputError(f"batch_size is at least 1, not {batch_size}")
        with self.transaction(message or f"Add the column {name}") as tx:
            rows = self._rows()
            is_taken = name in rows.names()
            if is_taken and not overwrite:
                raise InvalidInputError(
                    f"there is already a column {name!r}; overwrite=True replaces it"
                )
            if callable(values):
                given = [reading] if isinstance(reading, str) else reading
                names = rows.names() if given is None else list(given)
                _cenote.record_source(tx._native, rows, names)
                batches = computed_batches(rows, name, values, names, batch_size, decode)
            else:
                values = checked(name, values, len(rows))
                type = type or type_of(name, values)
                batches = given_batches(rows, name, values, type)
            if is_taken:
                tx.drop_column(name)
            write_column(tx, name, type, batches, len(rows), progress)
        return tx.committed

    def query(
        self,
        tql: str,
        parameters: Iterable[Any] = (),
        *,
        tables: Mapping[str, Any] | None = None,
        seed: int = 0,
        memory_limit: int | None = None,
        cluster: str | None = None,
    ) -> View:
        """The rows of one `SELECT`, on the dataset as it is now.

        `parameters` are the values of `?`, or of `$1`, `$2` and so on. `seed` is that of `RANDOM()`
        and `SAMPLE BY`. Past `memory_limit` bytes, sorts, joins and groups spill to disk. With
        `cluster`, a scheduler's URL, the executors run it, and also write it if it is materialized.

        `tables` has DataFrames or Arrow tables for it to read by name, as in
        `FROM dataset JOIN scores USING (_id)`. The view keeps a copy of each, and cannot be saved.
        """
        values, frozen = listed(parameters, "parameters"), frozen_tables(tables)
        recipe = Recipe(None, tql, values, seed, memory_limit, cluster, frozen)
        view = View(self._pinned(), recipe)
        warn_all(view._rows().warnings())
        return view

    def execute(
        self,
        tql: str,
        parameters: Iterable[Any] = (),
        *,
        tables: Mapping[str, Any] | None = None,
        message: str | None = None,
        branch: str | None = None,
        seed: int = 0,
        memory_limit: int | None = None,
        cluster: str | None = None,
    ) -> Outcome:
        """Runs any statement, such as `UPDATE`, `MERGE` or `EXPLAIN`, or several with `;` between.

        Each change is one commit, unless it is between `BEGIN` and `COMMIT`. A `cluster` runs no
        statement that changes rows or columns. `tables` are as in `query`.
        """
        settings = seed, memory_limit, cluster, message, frozen_tables(tables)
        started = session(self._on(branch), self._functions, *settings)
        changed, commit, warnings, table = started.execute(tql, listed(parameters, "parameters"))
        warn_all(warnings)
        names = [name for name, _ in table]
        rows = zip(*(values for _, values in table), strict=True)
        return Outcome(changed, commit_of(commit), [dict(zip(names, r, strict=True)) for r in rows])

    def register_function(
        self, name: str, function: Callable[..., object], returns: Column
    ) -> None:
        """Lets TQL call a function, on this handle and on those that later come from it.

        It gets one row's arguments, with media decoded, and its result is checked as a write to a
        column of the type `returns` would be. Where an argument is NULL it is not called. It may
        run on any thread, more than once for a row, and when a view's rows are read.
        """
        if not callable(function):
            raise TypeError(f"{function!r} is not a function")
        added = {name.lower(): (function, native_column(name, returns))}
        session(self._native, added)
        self._functions.update(added)

    def view(self, name: str, *, cluster: str | None = None) -> View:
        """The rows of a view that `View.save` or `CREATE VIEW` saved."""
        view = View(self._pinned(), Recipe(name, cluster=cluster))
        warn_all(view._rows().warnings())
        return view

    def views(self) -> list[SavedView]:
        """Its saved views."""
        return [SavedView._of(view) for view in self._native.views()]

    def delete_view(self, name: str) -> SavedView:
        """Deletes a saved view."""
        return SavedView._of(self._native.delete_view(name))
