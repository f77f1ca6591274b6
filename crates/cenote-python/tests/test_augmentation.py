"""The native transforms against torchvision, Pillow and timm, within the documented tolerances."""

import colorsys
import itertools
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import cenote
from cenote import transforms as T

DRAWS = 1500
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def smooth(height, width):
    """Dull enough for autocontrast and equalising to change it."""
    coarse = np.random.default_rng(0).integers(40, 220, (5, 6, 3), np.uint8)
    pixels = np.array(Image.fromarray(coarse).resize((width, height), Image.BICUBIC), int)
    return (pixels + np.random.default_rng(1).integers(-9, 9, pixels.shape)).astype(np.uint8)


PHOTO = smooth(37, 50)
MASK = (PHOTO[..., 0] // 32).astype(np.uint8)
BOXES = np.array([[5, 4, 30, 20], [28, 15, 48, 35]], np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("augmentation") / "rows"


@pytest.fixture(scope="module")
def rows(folder):
    schema = {"image": cenote.Image(codec="png"), "mask": cenote.Mask()}
    schema["boxes"] = cenote.Boxes(format="ltrb")
    ds = cenote.create(folder, schema)
    with ds.transaction() as tx:
        tx.extend([{"image": PHOTO, "mask": MASK, "boxes": BOXES}] * DRAWS)
    return ds


@pytest.fixture(scope="module")
def v2():
    from torchvision.transforms import v2

    return v2


def draws(rows, steps, count=DRAWS):
    options = {"transforms": {"image": steps}, "collate": {"image": "list"}}
    return next(iter(rows.query(f"SELECT image LIMIT {count}").loader(count, **options)))["image"]


def twin(v2, step):
    """torchvision's transform of the same name and arguments."""
    options = {name: value for name, value in vars(step).items() if value is not None}
    if "interpolation" in options:
        options["interpolation"] = v2.InterpolationMode(options["interpolation"])
    if isinstance(step, T.Resize):
        options.setdefault("size", None)
    if isinstance(step, T.CenterCrop):
        del options["fill"]
    return getattr(v2, type(step).__name__)(**options)


def on_pillow(transform):
    return np.array(transform(Image.fromarray(PHOTO)))


def on_tensor(transform):
    import torch

    return transform(torch.tensor(PHOTO).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def errors(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(float) - theirs)


def affine(**options):
    return T.RandomAffine((20, 20), scale=(1.2, 1.2), shear=(9, 9, -5, -5), fill=7, **options)


GEOMETRY = [
    (T.Resize(20), 1),
    (T.Resize(30, max_size=33), 1),
    (T.Resize(max_size=70), 1),
    (T.Resize((21, 64), "bicubic"), 2),
    (T.Resize((21, 64), "nearest"), 0),
    (T.RandomShortestSize(48, 60), 1),
    (T.ScaleJitter((40, 60), (0.75, 0.75)), 1),
    (T.CenterCrop((20, 55)), 0),
    (T.RandomCrop((41, 52), padding=(1, 2), fill=(1, 2, 3)), 0),
    (T.Pad((1, 2, 3, 4), fill=9), 0),
    *[(T.Pad((9, 2), padding_mode=mode), 0) for mode in ("edge", "reflect", "symmetric")],
    (T.RandomHorizontalFlip(1), 0),
    (T.RandomVerticalFlip(1), 0),
    (T.RandomRotation((33, 33)), 0),
    (T.RandomRotation((-90, -90), expand=True), 0),
    (T.RandomRotation((130, 130), "bilinear", expand=True, fill=200), 1),
    *[(affine(interpolation=name), 1) for name in ("nearest", "bilinear", "bicubic")],
]


@pytest.mark.heavy
@pytest.mark.parametrize(("step", "tolerance"), GEOMETRY, ids=repr)
def test_geometry_is_torchvisions_for_images_masks_and_boxes(rows, v2, step, tolerance):
    from torchvision import tv_tensors

    batch = next(iter(rows.loader(1, transforms={"image": step})))
    boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=MASK.shape)
    image = on_pillow(twin(v2, step))
    # torchvision moves boxes only with constant padding.
    boxes = twin(v2, T.Pad(step.padding) if isinstance(step, T.Pad) else step)(boxes)
    # In a warp, a point on the edge between two pixels may fall to either side.
    strays = 0.005 if hasattr(step, "degrees") else 0
    assert (errors(batch["image"][0], image) > tolerance).mean() <= strays
    # torchvision centres expanded boxes up to a pixel apart from Pillow's image.
    assert errors(batch["boxes"][0], boxes.numpy()).max() < (
        1 if vars(step).get("expand") else 1e-3
    )

    for_masks = {"interpolation": "nearest", "fill": 0}
    options = {name: for_masks.get(name, value) for name, value in vars(step).items()}
    mask = twin(v2, type(step)(**options))(Image.fromarray(MASK))
    assert (errors(batch["mask"][0], np.array(mask)) > 0).mean() <= strays


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("step", "tolerance"),
    [
        (T.ColorJitter(brightness=(1.3, 1.3)), 0),
        (T.ColorJitter(contrast=(0.6, 0.6)), 1),
        (T.ColorJitter(saturation=(1.7, 1.7)), 1),
        (T.ColorJitter(hue=(-0.2, -0.2)), 1),
        (T.GaussianBlur(9, (1.5, 1.5)), 1),
        (T.RandomGrayscale(1), 1),
        (T.RandomInvert(1), 0),
        (T.RandomSolarize(128, 1), 0),
        (T.RandomPosterize(3, 1), 0),
        (T.RandomEqualize(1), 0),
        (T.RandomAutocontrast(1), 1),
        (T.RandomAdjustSharpness(2, 1), 1),
    ],
    ids=repr,
)
def test_colours_are_torchvisions(rows, v2, step, tolerance):
    (ours,) = draws(rows, step, 1)
    assert errors(ours, on_tensor(twin(v2, step))).max() <= tolerance
    assert errors(ours, PHOTO).max() > 5


@pytest.mark.heavy
def test_a_chain_in_any_order_is_its_steps_one_by_one(rows, v2):
    steps = [T.Pad(3, fill=50), T.Resize(30), T.RandomInvert(1), T.CenterCrop(28)]
    steps += [T.RandomVerticalFlip(1), T.Resize((40, 33))]
    for chain in random.Random(0).sample(list(itertools.permutations(steps)), 40):
        (ours,) = draws(rows, chain, 1)
        assert errors(ours, on_pillow(v2.Compose([twin(v2, it) for it in chain]))).max() <= 2, chain


def test_a_letterbox_is_yolos(rows):
    batch = next(iter(rows.loader(1, transforms={"image": T.Letterbox(64, mask_fill=255)})))
    expected = np.full((64, 64, 3), 114)
    expected[8:55] = Image.fromarray(PHOTO).resize((64, 47), Image.BILINEAR)
    assert errors(batch["image"][0], expected).max() <= 1
    assert np.allclose(batch["boxes"][0], BOXES * ([64 / 50, 47 / 37] * 2) + [0, 8] * 2)
    assert (batch["mask"][0] == 255).sum() == 64 * 17
    (padded,) = draws(rows, T.Letterbox((40, 64), scale_up=False), 1)
    assert np.array_equal(padded[1:38, 7:57], PHOTO)


def test_hsv_jitter_turns_the_hue_and_scales_the_rest(rows):
    # No gain takes this pixel's saturation or value to its limit.
    distances = np.abs(np.sort(PHOTO) - np.array([70, 120, 170])).sum(2)
    y, x = np.unravel_index(distances.argmin(), distances.shape)
    jittered = draws(rows, T.HSVJitter(0.1, 0.2, 0.3))
    found = np.array([colorsys.rgb_to_hsv(*image[y, x] / 255) for image in jittered])
    hue, *others = colorsys.rgb_to_hsv(*PHOTO[y, x] / 255)
    gains = np.c_[(found[:, 0] - hue + 0.5) % 1 - 0.5, found[:, 1:] / others - 1]
    quartiles = np.quantile(gains / [0.1, 0.2, 0.3], [0, 0.25, 0.5, 0.75, 1], axis=0)
    assert np.allclose(quartiles.T, [-1, -0.5, 0, 0.5, 1], atol=0.1)


def features(image):
    """Its size, how far it is from the original, and the mean colours of its nine parts."""
    parts = Image.fromarray(image).resize((3, 3), Image.BOX)
    change = errors(image, PHOTO).mean() if image.shape == PHOTO.shape else 0
    return [*np.multiply(image.shape[:2], 10), change, *np.ravel(parts)]


def assert_same_distribution(ours, theirs):
    """Kolmogorov and Smirnov's test at about 1 in 100,000, with a level of slack for rounding."""
    tables = [np.sort([features(image) for image in it], axis=0).T for it in (ours, theirs)]
    for first, second in itertools.chain(
        zip(*tables, strict=True), zip(*tables[::-1], strict=True)
    ):
        below = np.searchsorted(first, first, "right") - np.searchsorted(second, first + 1, "right")
        assert below.max() / DRAWS < 0.09


@pytest.mark.heavy
@pytest.mark.parametrize(
    "step",
    [
        T.RandomResizedCrop(16, (0.4, 1), interpolation="bicubic"),
        T.RandomCrop((44, 30), padding=2, pad_if_needed=True),
        T.ScaleJitter((40, 30)),
        T.RandomShortestSize((20, 30, 40), 50),
        T.RandomVerticalFlip(0.2),
        T.RandomRotation((-20, 70)),
        T.RandomAffine(15, (0.3, 0.1), (0.5, 1.2), 25),
        T.ColorJitter(0.8, 0.6, 0.4, 0.2),
        T.RandomErasing(0.7, ratio=(1, 3), value=255),
        T.TrivialAugmentWide(),
        T.RandAugment(),
    ],
    ids=repr,
)
def test_draws_are_distributed_as_torchvisions(rows, v2, step):
    import torch

    torch.manual_seed(0)
    run = on_tensor if isinstance(step, T.RandomErasing) else on_pillow
    theirs = twin(v2, step)
    assert_same_distribution(draws(rows, step), [run(theirs) for _ in range(DRAWS)])


def timms(config):
    from timm.data.auto_augment import rand_augment_transform

    options = {"img_mean": (124, 116, 104), "interpolation": Image.BICUBIC}
    return rand_augment_transform(config, options)


@pytest.mark.heavy
def test_draws_are_distributed_as_timms(rows):
    random.seed(0)
    np.random.seed(0)
    theirs = timms("rand-m9-mstd0.5-inc1")
    ours = draws(rows, T.TimmRandAugment())
    assert_same_distribution(ours, [on_pillow(theirs) for _ in range(DRAWS)])


@pytest.mark.heavy
@pytest.mark.parametrize(
    "step",
    [T.TrivialAugmentWide(4, "bilinear", 9), T.RandAugment(1, 17, 31, "bilinear"), "timm"],
    ids=repr,
)
def test_a_policy_gives_the_very_images_of_its_library(rows, v2, step):
    import torch

    torch.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    policy = timms("rand-m7-n1-inc1") if step == "timm" else twin(v2, step)
    ours = draws(rows, T.TimmRandAugment(1, 7, 0) if step == "timm" else step)
    theirs = [on_pillow(policy) for _ in range(DRAWS)]
    ours, theirs = (list({it.tobytes(): it for it in images}.values()) for images in (ours, theirs))
    matches = np.array([[(errors(a, b) > 1).mean() < 0.01 for a in ours] for b in theirs])
    assert matches.any(0).all() and matches.any(1).all() and len(ours) > 20


def test_erasing_after_normalising_writes_normalised_values(rows):
    plain = (PHOTO / 255 - MEAN) / STD
    for value in (0, (1, 2, 3), "random"):
        steps = [T.Normalize(MEAN, STD), T.RandomErasing(0.25, value=value), T.ChannelsFirst()]
        batch = next(iter(rows.loader(400, columns=["image"], transforms={"image": steps})))
        images = batch["image"].transpose(0, 2, 3, 1)
        assert np.array_equal(batch["image"], draws(rows, steps, 400))
        erased = (np.abs(images - plain) > 1e-5).any(3)
        assert 70 < erased.any((1, 2)).sum() < 130
        if value == "random":
            assert abs(images[erased].mean()) < 0.02 and abs(images[erased].std() - 1) < 0.02
        else:
            assert (images[erased] == value).all()


def test_choices_nest_and_follow_their_weights(rows):
    seldom = T.RandomApply([T.Pad(1), T.Pad(1)], p=0.25)
    choice = T.OneOf(T.Resize((5, 5)), ["resize:7x7", seldom], [], weights=[1, 4, 0])
    sides = [len(image) for image in draws(rows, pickle.loads(pickle.dumps(choice)))]
    assert np.allclose(
        [sides.count(side) / DRAWS for side in (5, 7, 11)], [0.2, 0.6, 0.2], atol=0.04
    )
    assert set(sides) == {5, 7, 11}


def test_native_steps_may_follow_a_function(rows):
    steps = [T.RandomCrop(30), T.ColorJitter(0.4), T.RandomRotation(30), T.Flip()]
    split = [*steps[:2], lambda image: image, *steps[2:]]
    assert np.array_equal(draws(rows, split, 20), draws(rows, steps, 20))


@pytest.mark.parametrize(
    ("column", "step", "words"),
    [
        ("image", T.Flip(2), "a probability is from 0 to 1"),
        ("image", T.Resize(), "as in resize:224"),
        ("image", T.Resize(8, "lanczos"), "nearest, bilinear or bicubic"),
        ("image", T.ColorJitter(hue=0.7), "within -0.5 to 0.5"),
        ("image", T.Pad((1, 2, 3)), "one, two or four"),
        ("image", T.OneOf(T.Flip(), lambda image: image), "is a function"),
        ("image", T.OneOf(T.Flip(), T.ToFloat()), "only steps on pixels"),
        ("mask", T.RandomApply([T.ColorJitter(0.4)]), "applies to images and video"),
        ("boxes", T.Letterbox(8), "move with their image"),
    ],
)
def test_a_wrong_transform_is_refused_with_its_column(rows, column, step, words):
    with pytest.raises(cenote.InvalidInputError, match=f'column "{column}".*{words}'):
        rows.loader(transforms={column: step})


def test_arguments_in_another_librarys_form_are_not_misread():
    with pytest.raises(cenote.InvalidInputError, match=r"OneOf\(\*choices\)"):
        T.OneOf([T.Flip(), T.RandomInvert()])
    with pytest.raises(TypeError, match="positional"):
        T.CenterCrop(24, 32)


@pytest.mark.heavy
def test_a_mean_in_levels_of_255_is_refused(rows):
    with pytest.raises(cenote.InvalidInputError, match="divide levels by 255"):
        rows.loader().torch(pixels=((123.7, 116.3, 103.5), (58.4, 57.1, 57.4)))


def test_the_command_takes_options_and_nesting(rows, folder):
    steps = "image=one-of(resize:9:interpolation=bicubic,flip|invert),letterbox:16:fill=0"
    command = [sys.executable, "-m", "cenote", "stream", folder, "--steps=1", "--transform"]
    assert "64×16×16×3" in subprocess.check_output([*command, steps], text=True)
