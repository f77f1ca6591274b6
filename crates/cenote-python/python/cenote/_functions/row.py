"""A function or a pipeline as the transform of whole rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cenote._buffers import to_numpy
from cenote._cenote import map_buffers
from cenote._errors import InvalidInputError
from cenote._functions import libraries
from cenote._functions.generators import seeded
from cenote._functions.sample import Call, SampleInfo, Site, returned
from cenote._functions.scene import Role, RowPipeline

#: Tells its draws from those of the columns' functions.
_NUMBER = -1


def row_call(function: Callable[..., Any], with_info: bool, roles: Sequence[Role]) -> Call:
    """It as the native loader calls it."""
    pipeline = RowPipeline(function, roles) if libraries.library_of(function) else None
    sites = {role.name: Site(role.kind, _NUMBER, role.has_channels_first) for role in roles}

    def call(cells: dict[str, Any], row_id: int, seed: int) -> dict[str, Any]:
        row = {name: map_buffers(to_numpy, cell) for name, cell in cells.items()}
        with seeded(seed, _NUMBER) as generators:
            if pipeline:
                return pipeline(generators, row)
            info = [SampleInfo(row_id, seed)] if with_info else []
            result = function({"_id": row_id, **row}, *info)
        if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
            raise InvalidInputError(
                f"row_transform returns the row, a dict by column, and not {type(result).__name__}"
            )
        return {
            name: returned(value, sites.get(name, Site()))
            for name, value in result.items()
            if name != "_id"
        }

    return call
