"""Runs a row's images and annotations through an albumentations or torchvision v2 pipeline."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cenote._arrays import as_array
from cenote._cenote import map_buffers
from cenote._errors import InvalidInputError
from cenote._functions import libraries
from cenote._functions.generators import Generators
from cenote._functions.sample import PICTURES

_POINTS = ("keypoints", "points", "polygons")
_TORCHVISION_FORMATS = {"ltrb": "XYXY", "ltwh": "XYWH", "ccwh": "CXCYWH"}
#: What a box's numbers are multiplied by to give its left, top, right and bottom.
_TO_SIDES: dict[str, NDArray[Any]] = {
    "ltrb": np.eye(4),
    "ltwh": np.kron([[1, 1], [0, 1]], np.eye(2)),
    "ccwh": np.kron([[1, 1], [-0.5, 0.5]], np.eye(2)),
}
#: Three points that go through the pipeline too. It has mirrored if they then turn the other way.
_PROBE = np.array([[0, 0], [1, 0], [0, 1]]) * 0.125 + 0.5


@dataclass(frozen=True)
class Role:
    """What a delivered column is to the others."""

    name: str
    kind: str
    #: The image that it follows.
    image: str | None
    #: The column that lists the objects, if it has an item for each.
    objects: str | None
    has_pixels: bool
    has_channels_first: bool
    box_format: str | None
    has_fractions: bool
    #: Each keypoint's mirror image.
    flip: tuple[int, ...] | None


@dataclass
class Scene:
    """What a pipeline moves, in pixels."""

    #: Images with their channels last, and masks, by column.
    planes: dict[str, Any]
    #: Left, top, right and bottom.
    boxes: NDArray[Any] | None
    #: For each box, the number that its object had at first.
    objects: NDArray[Any]
    #: Those of all columns, end to end.
    points: NDArray[Any] | None


def converted_format(pipeline: Any) -> str | None:
    """The format that a pipeline of torchvision converts boxes to, if it does."""
    steps = libraries.leaves(pipeline)
    found = [it.format for it in steps if type(it).__name__ == "ConvertBoundingBoxFormat"]
    if not found:
        return None
    name = str(getattr(found[-1], "name", found[-1])).upper()
    return next(ours for ours, theirs in _TORCHVISION_FORMATS.items() if theirs == name)


class RowPipeline:
    """Gives back each column in the form that it had."""

    def __init__(self, pipeline: Any, roles: Sequence[Role]) -> None:
        library = libraries.library_of(pipeline)
        if library == "v1":
            raise InvalidInputError(
                "row_transform takes a pipeline of albumentations or of torchvision's v2, since "
                "others move no annotations; give this one in transforms"
            )
        self._roles = roles
        self._images = [role for role in roles if role.has_pixels]
        followers = [role for role in roles if role.image]
        self._masks = [role for role in followers if role.kind in libraries.MASKS]
        self._points = [role for role in followers if role.kind in _POINTS]
        boxes = [role for role in followers if role.kind == "boxes"]
        if roles and not self._images:
            raise InvalidInputError("a pipeline as row_transform needs a decoded image or video")
        if len(boxes) > 1:
            raise InvalidInputError(
                f"column {boxes[1].name!r}: a pipeline takes one column of boxes, and "
                f"{boxes[0].name!r} is loaded too; leave one out, or write a function"
            )
        self._boxes = boxes[0] if boxes else None
        self._format = converted_format(pipeline)
        planes = self._images + self._masks
        if library == "albumentations":
            self._run: Any = _Albumentations(pipeline, planes, bool(boxes), bool(self._points))
        else:
            self._run = _Torchvision(pipeline, planes, roles, self._boxes)

    def __call__(self, generators: Generators, row: dict[str, Any]) -> dict[str, Any]:
        first = self._images[0]
        if row[first.name] is None:
            return row
        before = self._scene(row)
        after = self._run(generators, before, row)
        size = np.array(after.planes[first.name].shape[-3:-1][::-1])
        for role in self._images + self._masks:
            if row[role.name] is not None:
                row[role.name] = _plane(role, row[role.name], after.planes.get(role.name), size)
        if after.points is not None:
            self._put_points(row, after.points, size)
        if self._boxes and before.boxes is not None:
            for role in self._roles:
                # torchvision has dropped the objects from some columns already.
                value = row[role.name]
                is_whole = value is not None and len(value) == len(before.boxes)
                if role.objects == self._boxes.name and is_whole:
                    row[role.name] = _selected(value, after.objects)
            row[self._boxes.name] = self._formatted(self._boxes, after.boxes, size, row)
        return row

    def _scene(self, row: dict[str, Any]) -> Scene:
        planes = {}
        for role in self._images + self._masks:
            value = row[role.name]
            if isinstance(value, list):
                raise InvalidInputError(f"column {role.name!r}: a pipeline takes no sequence")
            if value is not None and value.size:
                planes[role.name] = np.moveaxis(value, -3, -1) if role.has_channels_first else value
        size = np.array(planes[self._images[0].name].shape[-3:-1][::-1])

        boxes = None
        if self._boxes and row[self._boxes.name] is not None:
            boxes = row[self._boxes.name].reshape(-1, 4) @ _TO_SIDES[str(self._boxes.box_format)]
            boxes = boxes * np.tile(size, 2) if self._boxes.has_fractions else boxes
            for role in self._roles:
                value = row[role.name]
                is_listed = role.objects == self._boxes.name and value is not None
                if is_listed and len(value) != len(boxes):
                    raise InvalidInputError(
                        f"column {role.name!r} has {len(value)} items for {len(boxes)} objects; "
                        f"if they are not the objects', give follow={{{role.name!r}: None}}"
                    )

        arrays: list[NDArray[Any]] = []
        for role in self._points:
            map_buffers(arrays.append, row[role.name], np.ndarray)
        flat = [_PROBE * size, *(array[..., :2].reshape(-1, 2) for array in arrays)]
        points = np.concatenate(flat) if self._points else None
        return Scene(planes, boxes, np.arange(0 if boxes is None else len(boxes)), points)

    def _put_points(self, row: dict[str, Any], points: NDArray[Any], size: NDArray[Any]) -> None:
        is_mirrored = np.linalg.det(points[1:3] - points[0]) < 0
        taken = len(_PROBE)

        def moved(array: NDArray[Any]) -> NDArray[Any]:
            nonlocal taken
            result: NDArray[Any] = array.astype(_float(array))
            count = result[..., 0].size
            result[..., :2] = points[taken : taken + count].reshape(result[..., :2].shape)
            taken += count
            return result

        for role in self._points:
            value = row[role.name] = map_buffers(moved, row[role.name], np.ndarray)
            if role.kind == "keypoints" and value is not None and value.size:
                is_inside = ((value[..., :2] >= 0) & (value[..., :2] <= size)).all(-1)
                value[~is_inside | (value[..., 2] == 0)] = 0
                if role.flip and is_mirrored:
                    row[role.name] = value[:, role.flip]

    def _formatted(
        self, role: Role, sides: NDArray[Any], size: NDArray[Any], row: dict[str, Any]
    ) -> NDArray[Any]:
        if role.has_fractions and not self._format:
            sides = sides / np.tile(size, 2)
        boxes = sides @ np.linalg.inv(_TO_SIDES[self._format or str(role.box_format)])
        return np.asarray(boxes, _float(row[role.name]))


def _float(coordinates: NDArray[Any]) -> type:
    return np.float64 if coordinates.dtype == np.float64 else np.float32


def _selected(items: Any, objects: NDArray[Any]) -> Any:
    return [items[at] for at in objects] if isinstance(items, list) else items[objects]


def _plane(role: Role, before: NDArray[Any], after: Any, size: NDArray[Any]) -> NDArray[Any]:
    if after is None:
        return np.zeros((0, *size[::-1]), before.dtype)
    if role.kind in PICTURES:
        return np.moveaxis(after, -1, -3) if role.has_channels_first else np.asarray(after)
    was_recast = after.dtype == libraries.for_opencv(before[:0]).dtype
    return np.asarray(after, before.dtype if was_recast else None)


def _pixels(result: Any, role: Role) -> NDArray[Any]:
    array = np.asarray(libraries.from_library(result, role.kind))
    return np.atleast_3d(array) if role.has_pixels else array


class _Torchvision:
    """Calls `pipeline(image, target)`, as torchvision's datasets do."""

    def __init__(
        self, pipeline: Any, planes: list[Role], roles: Sequence[Role], boxes: Role | None
    ) -> None:
        self._pipeline, self._planes = deepcopy(pipeline), planes
        self._converters = [libraries.for_torchvision(pipeline, role.kind) for role in planes]
        self._format = converted_format(pipeline)
        self._boxes = boxes
        listed = [role for role in roles if boxes and role.objects == boxes.name]
        self._labels = next((role.name for role in listed if role.kind == "label"), None)
        for step in libraries.leaves(self._pipeline):
            if type(step).__name__ == "SanitizeKeyPoints":
                raise InvalidInputError(
                    "SanitizeKeyPoints would drop every object with an unlabelled keypoint; leave "
                    "it out, since a keypoint that leaves the image becomes unlabelled"
                )
            if type(step).__name__ == "SanitizeBoundingBoxes":
                step._labels_getter = _sanitized

    def __call__(self, _: Generators, scene: Scene, row: dict[str, Any]) -> Scene:
        import torch
        from torchvision import tv_tensors

        target = {
            role.name: convert(scene.planes[role.name])
            for role, convert in zip(self._planes, self._converters, strict=True)
            if role.name in scene.planes
        }
        first = self._planes[0].name
        canvas = scene.planes[first].shape[-3:-1]
        box_format = str(self._boxes and self._boxes.box_format)
        if self._boxes:
            sides = np.zeros((0, 4)) if scene.boxes is None else scene.boxes
            target["boxes"] = tv_tensors.BoundingBoxes(
                sides @ np.linalg.inv(_TO_SIDES[box_format]),
                format=_TORCHVISION_FORMATS[box_format],
                canvas_size=canvas,
                dtype=torch.float32,
            )
            target["_objects"] = torch.from_numpy(scene.objects)
            if self._labels and scene.boxes is not None and row[self._labels] is not None:
                target["labels"] = torch.from_numpy(row[self._labels])
        if scene.points is not None:
            target["_points"] = tv_tensors.KeyPoints(
                scene.points, canvas_size=canvas, dtype=torch.float32
            )

        image, target = self._pipeline(target.pop(first), target)
        target[first] = image
        if self._labels and "labels" in target:
            row[self._labels] = as_array(target["labels"])
        planes = {it.name: _pixels(target[it.name], it) for it in self._planes if it.name in target}
        points = None if scene.points is None else as_array(target["_points"])
        if not self._boxes:
            return Scene(planes, None, scene.objects, points)
        boxes = as_array(target["boxes"]) @ _TO_SIDES[self._format or box_format]
        return Scene(planes, boxes, as_array(target["_objects"]), points)


def _sanitized(sample: tuple[Any, dict[str, Any]]) -> list[Any]:
    return [sample[1][name] for name in ("labels", "_objects") if name in sample[1]]


class _Albumentations:
    """Runs the pipeline's steps with its thresholds. Boxes and points carry their numbers along, so
    the formats and the label fields that it was given play no part."""

    def __init__(
        self, pipeline: Any, planes: list[Role], has_boxes: bool, has_points: bool
    ) -> None:
        import albumentations

        sorts = {"image": "image", "mask": "mask", "instance_masks": "masks"}
        self._targets: dict[str, Role] = {}
        for role in planes:
            if role.kind not in sorts:
                raise InvalidInputError(
                    f"column {role.name!r}: as row_transform, albumentations takes no video"
                )
            sort = sorts[role.kind]
            self._targets[f"{sort} {role.name}" if sort in self._targets else sort] = role
        if not isinstance(pipeline, albumentations.Compose):
            pipeline = albumentations.Compose([pipeline])
        given = pipeline.processors.get("bboxes")
        boxes = copy(given.params) if given else albumentations.BboxParams("pascal_voc")
        boxes.format, boxes.label_fields = "pascal_voc", None
        boxes.clip = boxes.filter_invalid_bboxes = True
        points = albumentations.KeypointParams("xy", remove_invisible=False)
        additional = {key: key.partition(" ")[0] for key in self._targets if " " in key}
        self._has_boxes = has_boxes
        self._copies = libraries.Albumentations(
            lambda: albumentations.Compose(
                deepcopy(pipeline.transforms),
                bbox_params=boxes if has_boxes else None,
                keypoint_params=points if has_points else None,
                additional_targets=additional,
                p=pipeline.p,
                is_check_shapes=pipeline.is_check_shapes,
                mask_interpolation=pipeline.mask_interpolation,
            )
        )

    def __call__(self, generators: Generators, scene: Scene, _: dict[str, Any]) -> Scene:
        targets = {}
        for key, role in self._targets.items():
            if (plane := scene.planes.get(role.name)) is not None:
                plane = np.ascontiguousarray(plane)
                targets[key] = plane if role.has_pixels else libraries.for_opencv(plane)
        if self._has_boxes:
            targets["bboxes"] = _numbered(np.zeros((0, 4)) if scene.boxes is None else scene.boxes)
        if scene.points is not None:
            targets["keypoints"] = _numbered(scene.points)

        result = self._copies(generators, targets)
        named = self._targets.items()
        planes = {role.name: _pixels(result[key], role) for key, role in named if key in result}
        boxes = np.reshape(result.get("bboxes", []), (-1, 5))
        points = None
        if scene.points is not None:
            # A border that reflects repeats points. The one nearest to the middle is the original.
            moved = np.reshape(result["keypoints"], (-1, 3))
            middle = np.array(planes[self._targets["image"].name].shape[1::-1]) / 2
            moved = moved[np.argsort(-np.abs(moved[:, :2] - middle).sum(1))]
            points = np.full_like(scene.points, np.nan)
            points[moved[:, 2].round().astype(int)] = moved[:, :2]
        return Scene(planes, boxes[:, :4], boxes[:, 4].round().astype(int), points)


def _numbered(items: NDArray[Any]) -> NDArray[np.float32]:
    return np.column_stack([items, np.arange(len(items))]).astype(np.float32)
