"""Rows as a Hugging Face `Dataset`."""

import uuid
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cenote import _cenote
from cenote._columns import Column
from cenote._errors import warn_all
from cenote._positions import names_with_selected_id

if TYPE_CHECKING:
    import datasets

_MEDIA = {"image": "Image", "mask": "Image", "audio": "Audio", "video": "Video"}
_NPY = b"\x93NUMPY"


@dataclass(frozen=True)
class _Stream:
    capsule: object

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.capsule


def to_huggingface(rows: _cenote.Rows) -> "datasets.Dataset":
    import datasets
    import pyarrow

    table = pyarrow.table(_Stream(rows.read_as_in_files(names_with_selected_id(rows))))
    features = datasets.Features.from_arrow_schema(table.schema)
    for name in table.column_names:
        if feature := _feature(name, Column._of(rows.column(name)), table[name]):
            features[name] = feature
    # Without a fingerprint, it would hash every byte.
    return datasets.Dataset(
        table, datasets.DatasetInfo(features=features), fingerprint=uuid.uuid4().hex
    )


def _feature(name: str, column: Column, values: Any) -> Any:
    """The feature of a column whose Arrow type does not say it all."""
    import datasets
    import pyarrow
    import pyarrow.compute

    depth = 0
    while pyarrow.types.is_list(values.type):
        values, depth = pyarrow.compute.list_flatten(values), depth + 1
    if column.kind == "label":
        feature = datasets.ClassLabel(names=column.classes)
    elif column.kind in _MEDIA:
        files = pyarrow.compute.struct_field(values, "bytes")
        if pyarrow.compute.any(pyarrow.compute.starts_with(files, _NPY)).as_py():
            cause = f"has arrays that no {_MEDIA[column.kind]} feature holds"
            warn_all([f"column {name!r} {cause}, so it is given as bytes, with those as NPY files"])
            return None
        feature = getattr(datasets, _MEDIA[column.kind])()
    else:
        return None
    for _ in range(depth):
        feature = datasets.List(feature)
    return feature
