"""Row transforms, views, dropped objects and mixing."""

import json
import pickle
import subprocess
import sys

import albumentations as A
import numpy as np
import pytest
import torch
import torchvision
import training
from albumentations.pytorch import ToTensorV2
from timm.data.mixup import mixup_target
from torchvision.ops import box_convert, masks_to_boxes
from torchvision.transforms import v2
from training import picture

import cenote
from cenote import transforms as T

#: Left, top, right and bottom, in an image of 48 × 64.
SIDES = np.array([[0, 0, 8, 8], [24, 16, 40, 32], [56, 36, 64, 48]])
FORMATS = {"ltwh": "xywh", "ltrb": "xyxy", "ccwh": "cxcywh"}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return training.photos(tmp_path_factory.mktemp("rows") / "photos")


def scenes(path, box_format="ltwh", unit="pixels"):
    """Object *n* has the class *n*, and fills channel *n*. The last row has none."""
    masks = np.zeros((3, 48, 64), bool)
    for mask, (left, top, right, bottom) in zip(masks, SIDES, strict=True):
        mask[top:bottom, left:right] = True
    boxes = box_convert(torch.tensor(SIDES * 1.0), "xyxy", FORMATS[box_format]).numpy()
    objects = {
        "boxes": (boxes / [64, 48, 64, 48] if unit == "fractions" else boxes).astype(np.float32),
        "labels": np.arange(3),
        "masks": masks,
        "keypoints": np.float32(
            [[[a + 2, b + 4, 2], [c - 2, b + 4, 1], [0, 0, 0]] for a, b, c, _ in SIDES]
        ),
        "polygons": [np.float32([[a, b], [c, b], [c, d]]) for a, b, c, d in SIDES],
        "annotation_ids": np.arange(3) + 10,
        "attributes": [{"n": n} for n in range(3)],
    }
    schema = {
        "image": cenote.Image(),
        "boxes": cenote.Boxes(box_format, unit),
        "labels": cenote.ClassLabel(["a", "b", "c"], multiple=True),
        "masks": cenote.InstanceMasks(),
        "keypoints": cenote.Keypoints(metadata={"flip": [1, 0, 2]}),
        "polygons": cenote.Polygons(),
        "annotation_ids": cenote.Tensor("int64", shape=(None,)),
        "attributes": cenote.Json(),
        "regions": cenote.Mask(),
        "tint": cenote.Tensor("float32", shape=(None,)),
    }
    others = {
        "image": np.moveaxis(masks, 0, -1).astype(np.uint8) * 255,
        "regions": (masks * [[[1]], [[2]], [[3]]]).sum(0).astype(np.uint8),
        "tint": [0.1, 0.2, 0.3],
    }
    empty = {name: value[:0] for name, value in objects.items()}
    return training.dataset(path, schema, [others | objects] * 5 + [others | empty])


PIPELINES = {
    "v2": v2.Compose(
        [
            v2.ToImage(),
            v2.RandomCrop((40, 44)),
            v2.RandomHorizontalFlip(1),
            v2.Resize((80, 88)),
            v2.SanitizeBoundingBoxes(4),
            v2.ToDtype(torch.float32, scale=True),
            v2.ToPureTensor(),
        ]
    ),
    "albumentations": A.Compose(
        [A.RandomCrop(40, 44), A.HorizontalFlip(p=1), A.Resize(80, 88), A.ToFloat(), ToTensorV2()],
        bbox_params=A.BboxParams("yolo", label_fields=["class_labels"], min_width=4, min_height=4),
    ),
}


@pytest.mark.parametrize("library", PIPELINES)
@pytest.mark.parametrize(("box_format", "unit"), [("ltwh", "pixels"), ("ccwh", "fractions")])
def test_a_pipeline_moves_and_drops_all_of_an_objects_columns(tmp_path, library, box_format, unit):
    loader = scenes(tmp_path / "d", box_format, unit).loader(row_transform=PIPELINES[library])
    copy, counts = pickle.loads(pickle.dumps(loader)), set()
    for epoch in range(3):
        (batch,) = loader.torch()
        assert batch["image"].shape == (6, 3, 80, 88) and batch["image"].max() == 1
        assert batch["masks"][5].shape == (0, 80, 88) and batch["tint"].shape == (6, 3)
        for row, labels in enumerate(batch["labels"]):
            counts.add(len(labels))
            boxes = batch["boxes"][row] * torch.tensor([88, 80] * 2 if unit == "fractions" else 1)
            sides, masks = box_convert(boxes, FORMATS[box_format], "xyxy"), batch["masks"][row]
            assert masks.dtype == torch.bool and boxes.dtype == torch.float32
            np.testing.assert_allclose(
                masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1]), sides, atol=1e-3
            )
            assert batch["annotation_ids"][row].tolist() == (labels + 10).tolist()
            assert batch["attributes"][row] == [{"n": n} for n in labels.tolist()]
            assert len(batch["polygons"][row]) == len(batch["keypoints"][row]) == len(labels)
            for mask, label in zip(masks, labels, strict=True):
                assert batch["image"][row, label][mask].min() > 0.5
                assert (batch["regions"][row][mask] == label + 1).all()
            if len(labels):
                at = labels.tolist().index(1)
                left, top, right, _ = sides[at].tolist()
                wanted = [[left + 4, top + 8, 1], [right - 4, top + 8, 2], [0, 0, 0]]
                # Both libraries mirror a point as the number of a pixel, which is one less.
                np.testing.assert_allclose(
                    batch["keypoints"][row][at][:, :2], np.array(wanted)[:, :2], atol=2.01
                )
                assert batch["keypoints"][row][at][:, 2].tolist() == [1, 2, 0]
                np.testing.assert_allclose(batch["polygons"][row][at][0], [right, top], atol=2.01)
        if epoch == 0:
            assert torch.equal(next(iter(copy.torch()))["image"], batch["image"])
    assert counts == {0, 1, 2}


def test_a_pipeline_needs_no_settings_for_boxes_and_may_convert_them(tmp_path):
    source, columns = scenes(tmp_path / "d"), ["image", "boxes", "labels"]
    (batch,) = source.loader(columns=columns, row_transform=A.CenterCrop(24, 24))
    np.testing.assert_allclose(batch["boxes"][0], [[4, 4, 16, 16]], atol=1e-4)
    assert batch["labels"][0].tolist() == [1]
    converting = v2.ConvertBoundingBoxFormat("XYXY")
    (batch,) = source.loader(columns=columns, row_transform=converting)
    np.testing.assert_array_equal(batch["boxes"][0], SIDES)
    with pytest.raises(cenote.InvalidInputError, match="column 'boxes'.*ConvertBoundingBoxFormat"):
        source.loader(columns=columns, row_transform=converting, drop_objects=True)


def test_a_function_gets_the_row_after_its_transforms_and_returns_any_columns(photos):
    def count(row, info):
        assert row["_id"] == info.id and row["image"].shape == (4, 4, 3)
        extra = row["extra"] | {"seen": True}
        return {"extra": extra, "widths": row["boxes"][:, 2], "text": row["caption"].upper()}

    options = {"transforms": {"image": T.Resize((4, 4))}, "collate": {"widths": "pad"}}
    loader = photos.loader(3, row_transform=T.Map(count, with_info=True), **options)
    batch = next(iter(loader.torch()))
    assert list(batch) == ["_id", "extra", "widths", "widths.lengths", "widths.shapes", "text"]
    assert batch["widths"].tolist() == [[0, 0], [0.75, 0], [0.75, 1]]
    assert (batch["extra"][1], batch["text"][1]) == ({"n": 1, "seen": True}, "NÉ 1")
    with pytest.raises(KeyError, match="in the loader, at row 0"):
        list(photos.loader(row_transform=lambda row: row["nothing"]))
    with pytest.raises(cenote.InvalidInputError, match="returns the row"):
        list(photos.loader(row_transform=lambda row: None))


def test_views_take_the_steps_around_them_and_any_function(photos):
    views = T.Views(a=T.RandomCrop(6), b=[T.RandomCrop(6), v2.RandomInvert(1)], whole=[])
    steps = {"image": [T.RandomCrop(10), views, T.ToFloat()]}
    batch = next(iter(photos.loader(transforms=steps, columns=["image", "boxes"]).torch()))
    assert list(batch)[1:] == [
        f"{it}/{view}" for it in ("image", "boxes") for view in ("a", "b", "whole")
    ]
    assert batch["image/a"].shape == batch["image/b"].shape == (23, 3, 6, 6)
    assert not torch.allclose(batch["image/a"], 1 - batch["image/b"], atol=1e-3)
    for part, whole in zip(1 - batch["image/b"], batch["image/whole"], strict=True):
        parts = [whole[:, y : y + 6, x : x + 6] for y in range(5) for x in range(5)]
        assert any(torch.allclose(part, it, atol=1e-6) for it in parts)


def test_faster_rcnn_takes_cropped_coco_once_objects_are_dropped(tmp_path):
    (tmp_path / "coco").mkdir()
    (tmp_path / "coco/1.png").write_bytes(training.png(picture(0, 60)))
    objects = [
        {"id": n, "image_id": 1, "category_id": 1, "bbox": [x, x, 8, 8], "area": n, "depth": n}
        | {"segmentation": [[x, x, x + 8, x, x + 8, x + 8]], "keypoints": [x + 1, x + 1, 2]}
        for n, x in enumerate([0, 26, 50])
    ]
    document = {
        "images": [{"id": 1, "file_name": "1.png", "width": 64, "height": 60}],
        "annotations": objects,
        "categories": [{"id": 1, "name": "thing", "keypoints": ["top"]}],
    }
    (tmp_path / "coco/instances.json").write_text(json.dumps(document))
    cenote.import_(tmp_path / "coco", tmp_path / "d")
    source, steps = cenote.open(tmp_path / "d"), {"image": T.CenterCrop(32)}
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=2, min_size=64, max_size=64, box_batch_size_per_image=8
    )

    def losses(batch):
        target = {
            "boxes": box_convert(batch["boxes"][0], "xywh", "xyxy"),
            "labels": batch["labels"][0],
        }
        return model(list(batch["image"]), [target])

    with pytest.raises(AssertionError, match="positive height and width"):
        losses(*source.loader(transforms=steps).torch())
    (batch,) = source.loader(transforms=steps, drop_objects=True).torch()
    assert "loss_box_reg" in losses(batch)
    listed = "boxes labels masks polygons keypoints iscrowd areas annotation_ids attributes"
    assert [len(batch[name][0]) for name in listed.split()] == [1] * 9
    assert (batch["annotation_ids"][0].item(), batch["attributes"][0]) == (1, [{"depth": 1}])
    (mosaic,) = source.loader(mix=T.Mosaic(64, scale=(0.5, 0.5), translate=0))
    assert len({len(mosaic[name][0]) for name in listed.split()}) == 1
    assert len(mosaic["polygons"][0]) > 3


def test_mixup_has_torchvisions_pixels_and_timms_smoothing(tmp_path):
    schema = {"image": cenote.Image(), "label": cenote.ClassLabel(list("abcde"))}
    rows = ({"image": picture(n), "label": n} for n in range(2))
    source = training.dataset(tmp_path / "d", schema, rows)
    (plain,) = source.loader().torch()
    (soft,) = source.loader(mix=T.MixUp(2.0)).torch()
    weight = soft["label"][0, 0].item()
    theirs = v2.MixUp(num_classes=5)
    theirs.make_params = lambda _: {"lam": weight}
    pixels, labels = theirs(plain["image"], plain["label"])
    torch.testing.assert_close(soft["image"], pixels, atol=0.501 / 255, rtol=0)
    torch.testing.assert_close(soft["label"], labels)

    floats = {"image": [T.Normalize(0, 1), T.RandomErasing(0), T.DType("float16")]}
    (smooth,) = source.loader(mix=T.MixUp(2.0), label_smoothing=0.1, transforms=floats).torch()
    torch.testing.assert_close(smooth["label"], mixup_target(plain["label"], 5, weight, 0.1))
    torch.testing.assert_close(smooth["image"], pixels.half())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(T.MixUp(0.2), v2.MixUp), (T.MixUp(32.0), v2.MixUp), (T.CutMix(1.0), v2.CutMix)],
)
def test_weights_are_distributed_as_torchvisions(tmp_path, ours, theirs):
    from scipy.stats import ks_2samp

    schema = {"image": cenote.Image(), "label": cenote.ClassLabel(["a", "b"])}
    source = cenote.create(tmp_path / "d", schema)
    with source.transaction() as tx:
        tx.extend({"image": [picture(0)] * 2000, "label": [0, 1] * 1000})
    found = [batch["label"][0, 0] for batch in source.loader(2, mix=ours)]
    torch.manual_seed(0)
    mix, batch = (
        theirs(alpha=ours.alpha, num_classes=2),
        (torch.zeros(2, 3, 12, 16), torch.arange(2)),
    )
    wanted = [mix(*batch)[1][0, 0].item() for _ in range(2000)]
    assert ks_2samp(np.round(found, 5), np.round(wanted, 5)).pvalue > 0.01


def test_mixes_combine_as_transforms_do(photos, tmp_path):
    either = T.RandomApply(T.OneOf(T.MixUp(0.2), T.CutMix(1.0), weights=[1, 2]), p=0.5)
    loader = photos.loader(2, columns=["image", "label"], mix=either, drop_last=True)
    is_mixed = [0 < batch["label"][0, 0] < 1 for _ in range(4) for batch in loader]
    assert 10 < sum(is_mixed) < 32
    mosaic = T.RandomApply([T.Mosaic((32, 40))], 0.5)
    options = {"mix": mosaic, "drop_objects": T.DropObjects(min_size=2, min_visible=0.1)}
    (batch,) = scenes(tmp_path / "d").loader(**options).torch()
    assert batch["image"].shape == (6, 3, 32, 40)
    for row, labels in enumerate(batch["labels"]):
        assert batch["attributes"][row] == [{"n": n} for n in labels.tolist()]
        assert batch["masks"][row].shape == (len(labels), 32, 40)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"transforms": {"image": T.MixUp()}}, "column 'image'.*as mix="),
        ({"transforms": {"image": T.Views()}}, "column 'image': Views needs some"),
        ({"transforms": {"image": T.Views(a=T.Views(b=[]))}}, "column 'image': Views comes once"),
        ({"transforms": {"image": T.Views(a=T.Resize(0))}}, 'column "image"'),
        ({"mix": T.Flip()}, "mix takes MixUp"),
        ({"mix": v2.MixUp(num_classes=2)}, "of cenote.transforms"),
        ({"mix": T.MixUp(), "num_classes": 2}, '"label": 2'),
        ({"mix": T.MixUp(-1)}, 'column "image": the alpha'),
        ({"mix": T.CutMix()}, 'column "boxes": cutmix'),
        ({"mix": T.MixUp(), "num_classes": {"label": 0}}, r'num_classes=\{"label": 10\}'),
        ({"drop_objects": 3}, "True or a DropObjects"),
        ({"drop_objects": T.DropObjects(-1)}, 'column "boxes": the least size'),
        ({"row_transform": "flip"}, "a function of a row"),
        ({"row_transform": torchvision.transforms.RandomCrop(4)}, "give this one in transforms"),
        ({"row_transform": A.HorizontalFlip(), "columns": ["boxes"]}, "needs a decoded image"),
    ],
)
def test_a_wrong_option_is_refused_at_once(photos, options, words):
    with pytest.raises(cenote.InvalidInputError, match=words):
        photos.loader(**options)


def test_the_command_has_views_mixes_and_dropping(photos):
    def shapes(*flags):
        command = [sys.executable, "-m", "cenote", "stream", photos.location, "--json", *flags]
        return json.dumps(json.loads(subprocess.check_output(command))["columns"])

    views = ["--views", "image/a=random-crop:8", "--views", "image/b=resize:5x5,flip:p=1"]
    found = shapes(
        *views, "--drop-objects", "--mix", "one-of(mixup:0.2|mixup:1)", "--num-classes", "label=7"
    )
    assert all(part in found for part in ("image/a", "boxes/b", "5, 5, 3", "23, 7")), found
    mosaic = shapes("--columns", "image,boxes", "--mix", "mosaic:20", "--drop-objects=min-size=2")
    assert "20, 20, 3" in mosaic, mosaic


def renamed(row):
    return {"image": row["image"], "labels": row["label"]}


def test_a_mix_refuses_a_column_that_a_row_transform_renames(photos):
    loader = photos.loader(
        4,
        columns=["image", "label"],
        transforms={"image": "resize:8x8,flip"},
        mix=T.MixUp(8),
        row_transform=renamed,
    )
    with pytest.raises(cenote.InvalidInputError, match=r'"labels".*would not be mixed'):
        next(iter(loader))


def test_means_in_levels_are_refused_unless_the_pixels_keep_their_levels(photos):
    def first(*steps):
        steps = [T.CenterCrop(8), *steps]
        return next(iter(photos.loader(2, columns=["image"], transforms={"image": steps})))["image"]

    with pytest.raises(cenote.InvalidInputError, match="mean above 1"):
        first(T.Normalize(127.5, 127.5))
    kept = first(T.DType("float32"), T.Normalize(127.5, 127.5))
    np.testing.assert_allclose(kept, first() / 127.5 - 1, atol=1e-6)


def test_a_mask_keeps_to_its_image(tmp_path):
    columns = {"image": cenote.Image(), "mask": cenote.Mask(), "boxes": cenote.Boxes()}
    dataset = cenote.create(
        tmp_path / "masked", columns | {"labels": cenote.ClassLabel(["a", "b"], multiple=True)}
    )
    with dataset.transaction() as rows:
        for _ in range(4):
            image, mask = np.full((16, 16, 3), 9, np.uint8), np.ones((16, 16), np.uint8)
            boxes = np.float32([[0, 0, 16, 16]])
            rows.append({"image": image, "mask": mask, "boxes": boxes, "labels": [1]})
    crop = {"image": [T.RandomResizedCrop(8), T.Flip()]}
    with pytest.raises(cenote.InvalidInputError, match=r'"mask".*not be aligned'):
        dataset.loader(4, transforms=crop | {"mask": T.Resize((8, 8))})
    smaller = dataset.loader(4, transforms=crop | {"mask": [T.RandomResizedCrop(4), T.Flip()]})
    assert next(iter(smaller))["mask"].shape == (4, 4, 4)

    batch = next(iter(dataset.loader(4, mix=T.Mosaic(32, scale=(0.2, 0.3), mask_fill=255))))
    assert set(np.unique(batch["mask"])) == {1, 255}
    np.testing.assert_array_equal(batch["mask"] == 255, batch["image"][..., 0] == 114)
    with pytest.raises(cenote.InvalidInputError, match="a class for each box"):
        dataset.query("SELECT image, boxes, labels + 1 AS y").loader(4, mix=T.Mosaic(32))
