"""The options that span a loader's columns or rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cenote import _cenote
from cenote._columns import Boxes, Column
from cenote._errors import InvalidInputError
from cenote._functions.row import row_call
from cenote._functions.scene import Role, converted_format
from cenote.transforms import (
    CutMix,
    DropObjects,
    Map,
    MixUp,
    Mosaic,
    OneOf,
    RandomApply,
    Transform,
)
from cenote.transforms._base import as_text

RowTransform = Callable[[dict[str, Any]], Any] | Map
Mixes = Transform | str | Sequence[Transform | str]


@dataclass(frozen=True)
class RowOptions:
    """Mixes and limits are kept as the text that the native loader parses."""

    transform: Map | None = None
    drop_objects: str | None = None
    mixes: tuple[str, ...] = ()
    label_smoothing: float = 0.0
    num_classes: tuple[tuple[str, int], ...] = ()
    roles: tuple[Role, ...] = ()

    @classmethod
    def of(
        cls,
        transform: RowTransform | None,
        drop_objects: bool | DropObjects,
        mix: Mixes | None,
        label_smoothing: float,
        num_classes: dict[str, int],
    ) -> RowOptions:
        """From the arguments of `Loader`."""
        if not isinstance(transform, Map | None) and not callable(transform):
            raise InvalidInputError(f"row_transform is a function of a row, not {transform!r}")
        if not isinstance(drop_objects, bool | DropObjects):
            raise InvalidInputError(f"drop_objects is True or a DropObjects, not {drop_objects!r}")
        limits = DropObjects() if drop_objects is True else drop_objects
        mixes = mix if isinstance(mix, list | tuple) else [] if mix is None else [mix]
        return cls(
            transform if isinstance(transform, Map | None) else Map(transform),
            limits._text() if limits else None,
            tuple(map(_mix_text, mixes)),
            float(label_smoothing),
            tuple(num_classes.items()),
        )

    def for_columns_of(self, loader: _cenote.Loader) -> RowOptions:
        """The same with the columns' roles, which a pipeline must suit."""
        roles = _roles(loader)
        if not self.transform:
            return replace(self, roles=roles)
        row_call(self.transform.function, self.transform.with_info, roles)
        converted = converted_format(self.transform.function)
        for role in roles:
            is_changed = converted and (converted != role.box_format or role.has_fractions)
            if role.box_format and is_changed and (self.mixes or self.drop_objects):
                raise InvalidInputError(
                    f"column {role.name!r}: its boxes are mixed and dropped in the column's "
                    "format, which ConvertBoundingBoxFormat changes; convert them in the loop"
                )
        return replace(self, roles=roles)

    def native(self, held: Callable[[Any], Any]) -> dict[str, Any]:
        """Their part of `Settings` in `src/loader/settings.rs`."""
        given = self.transform
        return {
            "row_transform": given and held(row_call(given.function, given.with_info, self.roles)),
            "drop_objects": self.drop_objects,
            "mix": self.mixes,
            "label_smoothing": self.label_smoothing,
            "num_classes": self.num_classes,
        }


def _mix_text(mix: Any) -> str:
    match mix:
        case str():
            return mix
        case [only]:
            return _mix_text(only)
        case MixUp() | CutMix():
            return f"{'mixup' if isinstance(mix, MixUp) else 'cutmix'}:{mix.alpha}:p={mix.p}"
        case Mosaic():
            return mix._text()
        case (
            RandomApply(transforms=Mosaic() as mosaic)
            | RandomApply(transforms=[Mosaic() as mosaic])
        ):
            return replace(mosaic, p=mosaic.p * mix.p)._text()
        case RandomApply():
            return f"one-of:p={mix.p}({_mix_text(mix.transforms)})"
        case OneOf():
            weights = "" if mix.weights is None else f":weights={as_text(mix.weights)}"
            return f"one-of{weights}({'|'.join(map(_mix_text, mix.transforms))})"
    raise InvalidInputError(
        "mix takes MixUp, CutMix or Mosaic of cenote.transforms, alone or in OneOf or RandomApply, "
        f"and not {mix!r}"
    )


def _roles(loader: _cenote.Loader) -> tuple[Role, ...]:
    """Those of the columns that have pixels or go with one that has."""
    axes = dict(loader.channel_axes())

    def role(native: _cenote.Column, image: str | None, objects: str | None) -> Role:
        column = Column._of(native)
        flip = column.metadata.get("flip") if column.kind == "keypoints" else None
        return Role(
            name=native.name,
            kind=column.kind,
            image=image,
            objects=objects,
            has_pixels=native.name in axes,
            has_channels_first=axes.get(native.name) == -3,
            box_format=column.format if isinstance(column, Boxes) else None,
            has_fractions=isinstance(column, Boxes) and column.unit == "fractions",
            flip=tuple(flip) if isinstance(flip, list) else None,
        )

    return tuple(role(*it) for it in loader.roles() if it[0].name in axes or it[1] or it[2])
