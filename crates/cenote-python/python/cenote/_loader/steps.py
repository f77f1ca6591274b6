"""The columns' transforms and views, checked and in the form that the native loader takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from cenote._errors import InvalidInputError
from cenote._functions import libraries
from cenote._functions.sample import Site
from cenote._functions.scene import Role
from cenote.transforms import ChannelsFirst, Map, Transform, Views
from cenote.transforms._rows import Step

Steps = list[Transform | str]


def steps_of(column: str, steps: Step | Sequence[Step]) -> Steps:
    """One column's transforms, with each plain function as a `Map`."""

    def checked(step: Any) -> Transform | str:
        if isinstance(step, Views) and not step.recipes:
            raise InvalidInputError(f"column {column!r}: Views needs some, as in Views(a=…, b=…)")
        if isinstance(step, Transform | str):
            return step
        if not callable(step) or (isinstance(step, type) and issubclass(step, Transform)):
            raise InvalidInputError(
                f"column {column!r}: {step!r} is not a transform such as Flip(), nor a function"
            )
        return Map(step)

    return [checked(step) for step in (steps if isinstance(steps, list | tuple) else [steps])]


def _split(column: str, steps: Steps) -> tuple[Steps, dict[str, Steps]]:
    """The steps that a column takes once, and those of each of its views."""
    for place, step in enumerate(steps):
        if isinstance(step, Views):
            after, recipes = steps[place + 1 :], step.recipes.items()
            return steps[:place], {name: steps_of(column, it) + after for name, it in recipes}
    return steps, {}


def functions_by_output(transforms: Mapping[str, Steps]) -> Iterator[tuple[str, list[Any]]]:
    """The functions behind each column of a batch that has any."""
    for column, steps in transforms.items():
        shared, views = _split(column, steps)
        outputs = {f"{column}/{name}": shared + it for name, it in views.items()}
        for name, taken in (outputs or {column: shared}).items():
            if functions := [step.function for step in taken if isinstance(step, Map)]:
                yield name, functions


def native_steps(
    transforms: Mapping[str, Steps], kind_of: Callable[[str], str], held: Callable[[Any], Any]
) -> dict[str, Any]:
    """The transforms, the views, and the videos that are decoded for a library's pipeline."""

    def native(column: str, steps: Steps) -> list[Any]:
        found: list[Any] = []
        number, is_turned = 0, False
        for step in steps:
            is_turned |= step in (ChannelsFirst(), "channels-first")
            if isinstance(step, Map):
                found.append(held(step._step(Site(kind_of(column), number, is_turned))))
                number += 1
                continue
            try:
                found.append(step if isinstance(step, str) else held(step._step()))
            except InvalidInputError as error:
                raise InvalidInputError(f"column {column!r}: {error}") from None
        return found

    settings: dict[str, Any] = {"transforms": [], "views": [], "decode": {}}
    for column, steps in transforms.items():
        shared, views = _split(column, steps)
        settings["transforms"].append((column, native(column, shared)))
        settings["views"] += [(column, name, native(column, it)) for name, it in views.items()]
        first = shared[0] if shared else None
        if isinstance(first, Map) and libraries.library_of(first.function):
            settings["decode"] |= {column: "native"} if kind_of(column) == "video" else {}
    return settings


def refuse_left_annotations(transforms: Mapping[str, Steps], roles: Sequence[Role]) -> None:
    """A flip keeps an image's size, so only its name tells that annotations would be left behind.

    A mask that has a function too is taken to move by that.
    """
    functions = dict(functions_by_output(transforms))
    for role in roles:
        has_function = role.name in functions or role.name.rpartition("/")[0] in functions
        if role.kind in libraries.MASKS and has_function:
            continue
        if any(map(libraries.moves_pixels, functions.get(role.image or "", []))):
            raise InvalidInputError(
                f"column {role.name!r}: a pipeline moves the pixels of column {role.image!r} "
                "alone; give it as row_transform, which moves both, or let this column follow no "
                "image with follow="
            )
