"""Python's functions, and the pipelines of other libraries, as the transforms of a column."""

import pickle
import random
import threading

import albumentations as A
import numpy as np
import pytest
import timm.data
import torch
import training
from albumentations.pytorch import ToTensorV2
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2
from training import picture

import cenote
from cenote import transforms as T


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return training.photos(tmp_path_factory.mktemp("functions") / "photos")


def images(source, *steps, **options):
    return source.loader(4, columns=["image"], transforms={"image": list(steps)}, **options)


NORMAL = {"mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.1)}


@pytest.mark.parametrize(
    "steps",
    [
        [v1.Compose([v1.CenterCrop(8), v1.ToTensor(), v1.Normalize(**NORMAL)])],
        [v1.CenterCrop(8), v1.ToTensor(), v1.Normalize(**NORMAL)],
        [v1.Compose([v1.ToPILImage(), v1.CenterCrop(8), v1.ToTensor(), v1.Normalize(**NORMAL)])],
        [v2.Compose([v2.CenterCrop(8), v2.ToDtype(torch.float32, True), v2.Normalize(**NORMAL)])],
        [v2.ToImage(), v2.CenterCrop(8), v2.ToDtype(torch.float32, True), v2.Normalize(**NORMAL)],
        [
            T.ToFloat(),
            T.ChannelsFirst(),
            torch.nn.Sequential(v1.CenterCrop(8), v1.Normalize(**NORMAL)),
        ],
        [T.CenterCrop(8), timm.data.create_transform(8, crop_pct=1, **NORMAL)],
        [A.Compose([A.CenterCrop(8, 8), A.Normalize(**NORMAL), ToTensorV2()])],
        [A.CenterCrop(8, 8), A.Normalize(**NORMAL)],
        [T.CenterCrop(8), lambda image: v1.Normalize(**NORMAL)(v1.ToTensor()(image))],
    ],
)
def test_a_pipeline_gets_its_type_and_its_result_has_the_usual_layout(photos, steps):
    wanted = (np.stack([picture(n)[2:10, 4:12] for n in range(4)]) / 255 - NORMAL["mean"]) / NORMAL[
        "std"
    ]
    batch = next(iter(images(photos, *steps).torch()))["image"]
    assert (batch.shape, batch.dtype) == ((4, 3, 8, 8), torch.float32)
    np.testing.assert_allclose(batch.permute(0, 2, 3, 1), wanted, atol=1e-5)


def test_bytes_stay_bytes_and_a_plain_function_gets_numpy(photos):
    def first(*steps):
        return next(iter(images(photos, *steps)))["image"][0]

    np.testing.assert_array_equal(first(v2.RandomInvert(1)), 255 - picture(0))
    grey = np.asarray(Image.fromarray(picture(0)).convert("L"))[..., None]
    np.testing.assert_array_equal(first(v1.Grayscale()), grey)
    np.testing.assert_array_equal(first(timm.data.transforms.ToNumpy()), picture(0))
    assert first(v1.FiveCrop(6)).shape == (5, 6, 6, 3)
    assert first(lambda image: np.uint8(type(image) is np.ndarray)) == 1


def test_a_list_of_images_stays_images(photos):
    loader = images(photos, lambda image: [image, image[::-1]])
    pair = next(iter(loader))["image"]
    assert (pair.shape, pair.dtype) == ((4, 2, 12, 16, 3), np.uint8)
    floats = next(iter(loader.torch()))["image"]
    np.testing.assert_allclose(floats[0, 1].permute(1, 2, 0), picture(0)[::-1] / 255, atol=1e-6)
    uneven = images(photos, lambda image: (image, image[:5]), collate={"image": "list"})
    assert [view.shape for view in next(iter(uneven.torch()))["image"][0]] == [
        (3, 12, 16),
        (3, 5, 16),
    ]


def by_torch_seed(image, info):
    torch.manual_seed(info.seed)
    return v1.ColorJitter(0.5, 0.5)(Image.fromarray(image))


def by_other_seeds(image, info):
    random.seed(info.seed)
    np.random.seed(info.seed % 2**32)
    return image // random.randint(1, 9) + np.random.randint(9, size=image.shape, dtype=np.uint8)


def by_global_draws(image):
    share = torch.distributions.Beta(1.0, 1.0).sample().item() * torch.empty(1).uniform_().item()
    return image * share * random.random() * np.random.rand()


@pytest.mark.parametrize(
    "step",
    [
        v2.Compose([v2.RandomResizedCrop(8), v2.TrivialAugmentWide(), v2.RandomErasing()]),
        timm.data.create_transform(
            8, is_training=True, auto_augment="rand-m9", re_prob=0.5, re_mode="pixel"
        ),
        A.Compose([A.RandomCrop(8, 8), A.HorizontalFlip(), A.GaussNoise()]),
        T.Map(by_torch_seed, with_info=True),
        T.Map(by_other_seeds, with_info=True),
        by_global_draws,
    ],
    ids=["v2", "timm", "albumentations", "torch seed", "other seeds", "global draws"],
)
def test_draws_repeat_on_any_threads_and_leave_the_loops_generators_alone(photos, step):
    def draws():
        return random.random(), np.random.rand(), torch.rand(1).item()

    def seed(number):
        random.seed(number), np.random.seed(number), torch.manual_seed(number)

    seed(1)
    alone = [draws() for _ in range(6)]
    seed(1)
    loader, whole, beside = images(photos, step, threads=4, shuffle=True), [], []
    for batch in loader:
        whole.append(batch["image"].copy())
        beside.append(draws())
        if len(whole) == 2:
            state = loader.state_dict()
    assert beside == alone

    seed(2)
    resumed = pickle.loads(pickle.dumps(images(photos, step, threads=1)))
    resumed.load_state_dict(state)
    for batch, wanted in zip(resumed, whole[2:], strict=True):
        np.testing.assert_array_equal(batch["image"], wanted)
    in_order = images(photos, step)
    assert not np.array_equal(*(list(in_order)[0]["image"] for _ in range(2)))


def test_other_threads_keep_the_very_same_functions(photos):
    usual, seen = (random.random, np.random.rand), []

    def look(image):
        other = threading.Thread(target=lambda: seen.append((random.random, np.random.rand)))
        other.start(), other.join()
        return image

    list(images(photos, look))
    assert seen == [usual] * training.ROWS
    assert pickle.loads(pickle.dumps(random)) is random


@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()],
        [A.Compose([A.HorizontalFlip(), A.VerticalFlip()])],
    ],
)
def test_each_step_has_its_own_luck(photos, steps):
    def flips(row, image):
        ways = [(x, y) for x in (1, -1) for y in (1, -1)]
        return next((x, y) for x, y in ways if np.array_equal(picture(row)[::y, ::x], image))

    rows = (
        row for it in images(photos, *steps) for row in zip(it["_id"], it["image"], strict=True)
    )
    assert len({flips(*row) for row in rows}) == 4


@pytest.mark.parametrize("pipeline", [v2.RandomCrop(6), A.RandomCrop(6, 6)])
def test_one_pipeline_keeps_an_image_a_mask_and_a_video_aligned(tmp_path, pipeline):
    schema = {"image": cenote.Image(), "mask": cenote.Mask(), "video": cenote.Video()}
    rows = (
        {"image": it, "mask": it[..., 0], "video": np.stack([it] * 2)}
        for it in map(picture, range(4))
    )
    source = training.dataset(tmp_path / "d", schema, rows)
    options = {"follow": {"mask": "image"}, "collate": {"video": "stack"}}
    (batch,) = source.loader(transforms=dict.fromkeys(schema, pipeline), **options)
    assert batch["mask"].shape == (4, 6, 6)
    np.testing.assert_array_equal(batch["mask"], batch["image"][..., 0])
    np.testing.assert_array_equal(batch["video"][:, 1], batch["image"])


def test_annotations_are_not_left_behind_by_a_function(photos):
    def first(step, **options):
        return next(iter(photos.loader(transforms={"image": step}, **options)))

    with pytest.raises(cenote.InvalidInputError, match=r'row_transform.*follow=\{"boxes": None\}'):
        first(lambda image: image[:6])
    for flip in (v1.RandomHorizontalFlip(), v2.Compose([v2.RandAugment()]), A.HorizontalFlip()):
        with pytest.raises(cenote.InvalidInputError, match="column 'boxes'.*row_transform"):
            photos.loader(transforms={"image": flip})
        first(flip, follow={"boxes": None})
    assert first([T.CenterCrop(8), v2.ColorJitter(0.5), A.Blur()])["boxes"][1].tolist() == [
        [0, 0, 0, 4]
    ]


@pytest.mark.parametrize(
    ("selected", "is_refused"),
    [
        ("RESIZE(image, 6, 8) AS image, boxes", True),
        ("image[2:8, 2:8] AS image, boxes", True),
        ("image[..., ::-1, :] AS image, boxes[0:1] AS boxes", True),
        ("RESIZE(image, 6, 8)[:, :, 0:1] AS image, boxes", True),
        ("image[:, :, ::-1] AS image, boxes", False),
        ("image[..., 0:1] AS image, boxes", False),
        ("image[2:8, 2:8] AS image, NORMALIZE(boxes, [2, 2, 6, 6]) AS boxes", False),
        ("image, RESIZE(image, 6, 8) AS small, boxes", False),
    ],
)
def test_annotations_are_not_left_behind_by_a_query(photos, selected, is_refused):
    view = photos.query(f"SELECT {selected}")
    if is_refused:
        with pytest.raises(cenote.InvalidInputError, match='column "boxes": the query resizes'):
            view.loader()
    assert len(next(iter(view.loader(follow={"boxes": None} if is_refused else {})))["boxes"]) == 23


def test_fractions_follow_a_querys_resize(tmp_path):
    schema = {"image": cenote.Image(), "boxes": cenote.Boxes("ccwh", "fractions")}
    source = training.dataset(tmp_path / "d", schema, [{"image": picture(0), "boxes": [[0.5] * 4]}])
    (batch,) = source.query("SELECT RESIZE(image, 4, 4) AS image, boxes").loader()
    assert batch["boxes"][0].tolist() == [[0.5] * 4]
    with pytest.raises(cenote.InvalidInputError, match="the query resizes or slices"):
        source.query("SELECT image[:4] AS image, boxes").loader()


@pytest.mark.parametrize("step", [T.RandomResizedCrop(6), v2.RandomResizedCrop(6)])
def test_copies_of_a_column_draw_apart_and_other_columns_stay_aligned(tmp_path, step):
    rows = ({"left": picture(n), "right": picture(n)} for n in range(4))
    source = training.dataset(
        tmp_path / "d", dict.fromkeys(["left", "right"], cenote.Image()), rows
    )
    view = source.query("SELECT `left` AS a, `left` AS b, `right` AS c, `right` AS d")
    (batch,) = view.loader(transforms=dict.fromkeys("abcd", step))
    assert not np.array_equal(batch["a"], batch["b"])
    np.testing.assert_array_equal(batch["a"], batch["c"])
    np.testing.assert_array_equal(batch["b"], batch["d"])
