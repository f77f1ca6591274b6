"""The result of a query."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cenote import _cenote
from cenote._arrays import as_array, is_array
from cenote._columns import listed
from cenote._display import tame
from cenote._errors import ConflictError, UnavailableError, UnsupportedError, warn_all
from cenote._frames import frozen_tables
from cenote._handle import Functions, Handle
from cenote._reports import SavedView
from cenote._secrets import Secret, explained, guarded, is_lacking, remember, revealed
from cenote._table import Table, quoted

_LACK = (
    "The pickle holds no password, signature or token of the URLs in the view's query; run the "
    "same query in this process before loading the pickle, or pickle a materialized copy"
)


def session(
    dataset: _cenote.Dataset,
    functions: Functions,
    seed: int = 0,
    memory_limit: int | None = None,
    cluster: str | None = None,
    message: str | None = None,
    tables: Mapping[str, bytes] | None = None,
) -> _cenote.Session:
    own = _cenote.Session(dataset, seed, memory_limit, message, cluster)
    # A cluster refuses them even where a query calls none.
    for name, (function, returns) in functions.items() if cluster is None else ():
        own.register(name, function, returns)
    for name, table in (tables or {}).items():
        own.register_table(name, table)
    return own


@dataclass(frozen=True, repr=False)
class Recipe:
    """A saved view's name, or else a query."""

    name: str | None
    tql: str = ""
    parameters: list[Any] = field(default_factory=list)
    seed: int = 0
    memory_limit: int | None = None
    cluster: str | None = None
    tables: Mapping[str, bytes] | None = None
    #: That of the view whose rows the query reads.
    earlier: "Recipe | None" = None

    def run(self, dataset: Handle, earlier: _cenote.Rows | None = None) -> _cenote.Rows:
        """`earlier` has the rows of the earlier recipe, if they are at hand."""
        if self.earlier is not None and earlier is None:
            earlier = self.earlier.run(dataset)
        settings = self.seed, self.memory_limit, self.cluster
        started = session(dataset._native, dataset._functions, *settings, tables=self.tables)
        if self.name is not None:
            return started.saved_view(self.name)
        return started.view(self.tql, self.parameters, earlier)

    def steps(self) -> list["Recipe"]:
        """The earlier recipes, from the first, and itself."""
        return [*(self.earlier.steps() if self.earlier else []), self]

    def on_cluster(self, url: str) -> Self:
        if self.earlier is None:
            return replace(self, cluster=url)
        return replace(self, earlier=self.earlier.on_cluster(url))

    def with_texts(self, change: Callable[[Any], Any]) -> Self:
        """The same, with its queries and each text among their parameters changed."""
        return replace(
            self,
            tql=change(self.tql),
            parameters=_with_texts(self.parameters, change),
            earlier=self.earlier and self.earlier.with_texts(change),
        )


class View(Table):
    """The rows of a query at one commit, in an order that is the same on every run.

    `query`, `filter`, `select` and `head` give one. It holds row ids, and reads samples when they
    are asked for. It is indexed, converted and streamed as a dataset is. It pickles as its query,
    which is then run again and must give the same rows. The secrets of URLs in it go only to a
    worker process that is being started.
    """

    def __init__(
        self, dataset: Handle, recipe: Recipe, earlier: _cenote.Rows | None = None
    ) -> None:
        self._dataset = dataset
        self._native = recipe.run(dataset, earlier)
        # The caller may go on to change an array that was a parameter.
        self._recipe = replace(recipe, parameters=[_frozen(own) for own in recipe.parameters])
        remember(recipe.tql, self._public(recipe.tql))

    def query(
        self, tql: str, parameters: Iterable[Any] = (), *, tables: Mapping[str, Any] | None = None
    ) -> "View":
        """The rows of one `SELECT`, in which `dataset` means this view's rows, in their order.

        This view's query is run again as the first part of the new one, with the same commits, seed
        and parameters. The arguments are those of `Dataset.query`.
        """
        values, frozen = listed(parameters, "parameters"), frozen_tables(tables)
        recipe = Recipe(None, tql, values, tables=frozen, earlier=self._recipe)
        view = View(self._dataset, recipe, self._native)
        known = self._native.warnings()
        warn_all([warning for warning in view._native.warnings() if warning not in known])
        return view

    def _rows(self) -> _cenote.Rows:
        return self._native

    def _pinned(self) -> Self:
        return self

    def _title(self) -> str:
        query = " ".join(_cenote.mask_queries(self.tql).split())
        return f"cenote.View {tame(query, 200)} of {self.location!r}"

    def _on_cluster(self, url: str) -> "View":
        if url == self._recipe.steps()[0].cluster:
            return self
        view = View(self._dataset, self._recipe.on_cluster(url))
        view._expect(self._fingerprint)
        return view

    def _for_viewer(self) -> tuple[_cenote.Dataset, str]:
        steps = self._recipe.steps()
        if self._recipe.name is not None:
            return self._dataset._native, f"SELECT * FROM {quoted(self._recipe.name)}"
        if any(step.tables for step in steps):
            raise UnsupportedError("the viewer cannot read a table in memory; materialize the view")
        if self.seed or any(step.parameters for step in steps):
            raise UnsupportedError(
                "the viewer runs a query's text, with no parameters and no seed; write the values "
                "in the query, or save or materialize the view"
            )
        if any(self._public(step.tql) != step.tql for step in steps):
            raise UnsupportedError(
                "the viewer's address holds its query, and a URL in this one may hold a "
                "credential; materialize the view"
            )
        return self._dataset.at(self.commit or "main")._native, self.tql

    def _provenance(self) -> dict[str, Any]:
        return self._dataset._provenance() | {"digest": f"{self._fingerprint:016x}"}

    @property
    def tql(self) -> str:
        """Its query, with no secret of a URL."""
        return self._native.tql()

    @property
    def seed(self) -> int:
        """The seed of its query's random numbers."""
        return self._native.origin()[1]

    def save(self, name: str, *, replace: bool = False) -> SavedView:
        """Keeps its query in the dataset, so that `Dataset.view` gives these rows from now on."""
        return SavedView._of(self._native.save(name, replace))

    @cached_property
    def _fingerprint(self) -> int:
        return self._native.fingerprint()

    def _public(self, text: str) -> str:
        return self._native.without_secrets(text) if "://" in text else text

    def __getstate__(self) -> tuple[Handle, Recipe, int]:
        recipe = self._recipe.with_texts(lambda text: guarded(text, self._public(text)))
        return self._dataset, recipe, self._fingerprint

    def __setstate__(self, state: tuple[Handle, Recipe, int]) -> None:
        self._dataset, recipe, fingerprint = state
        lacking: list[str] = []

        def reveal(kept: str | Secret[str]) -> str:
            if is_lacking(kept):
                lacking.append(revealed(kept))
            return revealed(kept)

        self._recipe = recipe.with_texts(reveal)
        with explained(_LACK if lacking else None):
            # A table's URL may work with this process's credentials. A masked value is another.
            if any("***" in text for text in lacking):
                raise UnavailableError("the view's query cannot be run again")
            self._native = self._recipe.run(self._dataset)
            self._expect(fingerprint)

    def _expect(self, fingerprint: int) -> None:
        if self._fingerprint != fingerprint:
            raise ConflictError(
                "the view's query was run again and no longer gives the same rows, since it reads "
                "a branch, a file or a time that has changed; materialize it first"
            )


def _with_texts(parameter: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(parameter, np.ndarray) and parameter.dtype.kind in "OUT":
        parameter = parameter.tolist()
    if isinstance(parameter, list | tuple):
        return [_with_texts(item, change) for item in parameter]
    return change(parameter) if isinstance(parameter, str | Secret) else parameter


def _frozen(parameter: Any) -> Any:
    return as_array(parameter).copy() if is_array(parameter) else deepcopy(parameter)
