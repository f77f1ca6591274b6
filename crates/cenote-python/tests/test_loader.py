"""The loader's options, order and state, as NumPy arrays."""

import gc
import io
import json
import pickle
import subprocess
import sys
import wave
import weakref

import numpy as np
import pytest
import training
from PIL import Image
from training import ROWS, flat, ids, picture

import cenote
from cenote import transforms as T


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return training.photos(tmp_path_factory.mktemp("loader") / "photos")


def first(source, column, *steps, **options):
    loader = source.loader(4, columns=[column], transforms={column: list(steps)}, **options)
    return next(iter(loader))[column]


def test_a_batch_has_every_column_in_its_own_form(photos):
    batches = list(photos.loader(10).numpy())
    assert [len(batch["_id"]) for batch in batches] == [10, 10, 3]
    last = batches[-1]
    assert list(last) == ["_id", "image", "label", "boxes", "caption", "extra"]
    assert last["_id"].dtype == last["label"].dtype == np.int64
    np.testing.assert_array_equal(last["image"], [picture(n) for n in (20, 21, 22)])
    assert last["label"].tolist() == [0, 1, 0]
    assert [own.shape for own in last["boxes"]] == [(2, 4), (0, 4), (1, 4)]
    assert last["caption"] == ["né 20", "né 21", "né 22"]
    assert last["extra"] == [{"n": 20}, {"n": 21}, {"n": 22}]


def test_every_dtype_arrives_and_bfloat16_as_float32(tmp_path):
    (batch,) = training.every_dtype(tmp_path / "d").loader()
    for name in training.DTYPES.split():
        assert batch[name].dtype == name.replace("bfloat16", "float32")
        assert batch[name].tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("shuffle", ["full", "blocks:2x3"])
def test_the_order_is_that_of_the_command(photos, shuffle):
    flags = f"--shuffle {shuffle} --seed 5 --epoch 2 --rank 1 --world-size 2 --batch-size 3"
    command = [sys.executable, "-m", "cenote", "stream", photos.location, "--print-ids"]
    printed = subprocess.run(command + flags.split(), capture_output=True, check=True).stdout
    loader = photos.loader(3, shuffle=shuffle, seed=5, rank=1, world_size=2, columns=[])
    loader.set_epoch(2)
    steps = ids(loader)
    assert steps == [json.loads(line) for line in printed.splitlines()]
    assert steps == [loader.ids(2, step).tolist() for step in range(len(loader))]


def test_a_pass_moves_on_even_if_cut_short_and_a_look_at_one_batch_does_not(photos):
    loader = photos.loader(4, shuffle=True, columns=[])
    peeked = next(iter(loader))["_id"].tolist()
    zero, one = ids(loader), ids(loader.numpy())
    assert zero[0] == peeked and zero != one and loader.epoch == 2
    assert sorted(flat(zero)) == sorted(flat(one)) == list(range(ROWS))
    loader.set_epoch(0)
    assert ids(batch for batch, _ in zip(loader, range(3), strict=False)) == zero[:3]
    assert ids(loader) == one
    loader.set_epoch(1, step=4)
    assert ids(loader) == one[4:]


def test_a_state_resumes_on_another_world_size_and_survives_set_epoch(photos):
    whole = photos.loader(4, shuffle=True, seed=3, columns=[])
    batches = iter(whole)
    next(batches), next(batches)
    state = json.loads(json.dumps(whole.state_dict()))
    rest, following = ids(batches), ids(whole)
    assert (state["epoch"], state["step"], whole.state_dict()["epoch"]) == (0, 2, 2)

    ranks = [photos.loader(2, rank=rank, world_size=2, columns=[]) for rank in (0, 1)]
    for loader in ranks:
        loader.load_state_dict(state)
        loader.set_epoch(0)
    for expected in (rest, following):
        assert [ids(loader) for loader in ranks] == [[s[r::2] for s in expected] for r in (0, 1)]
    with pytest.raises(cenote.InvalidInputError, match="use a batch size of 4"):
        photos.loader(5).load_state_dict(state)
    with pytest.raises(cenote.InvalidInputError, match="no query"):
        photos.query("SELECT label").loader(4).load_state_dict(state)
    with pytest.raises(cenote.InvalidInputError, match="not a loader's saved state"):
        whole.load_state_dict({"epoch": 1})


def test_a_rank_with_no_rows_gets_an_empty_batch_and_drop_last_counts(photos):
    options = {"transforms": {"image": T.Resize((5, 6))}, "collate": {"boxes": "pad"}}
    *_, last = photos.loader(11, rank=1, world_size=2, last_batch="short", **options)
    assert (last["image"].shape, last["boxes"].shape) == ((0, 5, 6, 3), (0, 0, 4))
    assert (last["_id"].shape, last["caption"], last["boxes.shapes"].shape) == ((0,), [], (0, 2))
    dropping = photos.loader(10, drop_last=True)
    assert (len(dropping), dropping.dropped_rows, len(list(dropping))) == (2, 3, 2)


def test_no_rank_is_left_without_a_row_and_a_resume_before_the_last_step_loses_none(photos):
    ranks = [photos.loader(11, shuffle=True, rank=rank, world_size=2) for rank in (0, 1)]
    passes = [iter(loader) for loader in ranks]
    before = flat(ids(next(batches) for batches in passes))
    state, last = ranks[0].state_dict(), [flat(ids(batches)) for batches in passes]
    assert [len(batch) for batch in last] == [1, 1]
    assert sorted(before + flat(last)) == list(range(ROWS))
    alone = photos.loader(22)
    alone.load_state_dict(state)
    assert (alone.state_dict(), ids(alone)) == (state, [flat(last)])

    # Cenote 0.1 held no rows back.
    del state["held_rows"]
    for loader, expected in zip(ranks, [last[0], []], strict=True):
        loader.load_state_dict(state)
        assert ids(loader) == [expected]


@pytest.mark.parametrize("shuffle", [False, True, "blocks:2x2"])
@pytest.mark.parametrize("columns", [None, ["label"]])
@pytest.mark.parametrize("size", [5, 30])
def test_padded_batches_are_full_and_mark_each_row_valid_once(photos, shuffle, columns, size):
    options = {"shuffle": shuffle, "columns": columns, "last_batch": "pad", "world_size": 2}
    batches = flat(photos.loader(size, rank=rank, **options) for rank in (0, 1))
    assert {(len(batch["_id"]), len(batch["_valid"])) for batch in batches} == {(size, size)}
    assert all((batch["label"] == batch["_id"] % 2).all() for batch in batches)
    assert sorted(flat(batch["_id"][batch["_valid"]] for batch in batches)) == list(range(ROWS))


def test_padding_collating_and_decoding(photos):
    collate = {"boxes": "pad:-1", "label": lambda labels: np.eye(2)[np.array(labels)]}
    batch = next(iter(photos.loader(3, collate=collate, decode={"image": "skip"})))
    assert batch["boxes"][:, :, 2].tolist() == [[-1, -1], [3, -1], [3, 4]]
    assert batch["boxes.lengths"].tolist() == [0, 1, 2]
    assert batch["boxes.shapes"].tolist() == [[0, 4], [1, 4], [2, 4]]
    assert batch["label"].tolist() == [[1, 0], [0, 1], [1, 0]]
    assert batch["image"] == [training.png(picture(n)) for n in range(3)]


def test_a_null_makes_a_list_unless_the_loader_is_strict(tmp_path):
    rows = [{"x": [1, 2]}, {"x": None}]
    source = training.dataset(tmp_path / "d", {"x": cenote.Tensor("int8", shape=(2,))}, rows)
    for _ in range(2):
        (batch,) = source.loader()
        assert (batch["x"][0].tolist(), batch["x"][1]) == ([1, 2], None)
        batch["x"][0][:] = 9
    with pytest.raises(cenote.InvalidInputError, match='row 1: column "x": NULL'):
        list(source.loader(strict=True))


def test_image_transforms_agree_with_pillow_and_numpy(photos):
    pixels = np.array([picture(n) for n in range(4)])
    resized = [Image.fromarray(own).resize((8, 6), Image.Resampling.BILINEAR) for own in pixels]
    for size in (6, (6, 8)):
        np.testing.assert_allclose(first(photos, "image", T.Resize(size)), resized, atol=1.01)
    np.testing.assert_array_equal(
        first(photos, "image", T.CenterCrop((4, 6))), pixels[:, 4:8, 5:11]
    )
    whole = T.RandomResizedCrop((12, 16), scale=(1, 1), ratio=(4 / 3, 4 / 3))
    np.testing.assert_array_equal(first(photos, "image", whole, fast_dct=True), pixels)
    assert first(photos, "image", T.RandomResizedCrop(5)).shape == (4, 5, 5, 3)
    np.testing.assert_allclose(first(photos, "image", T.ToFloat()), pixels / 255, atol=1e-6)
    steps = T.Normalize([0.1, 0.2, 0.3], [1, 2, 4]), T.DType(np.float16), T.ChannelsFirst()
    expected = ((pixels / 255 - [0.1, 0.2, 0.3]) / [1, 2, 4]).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(first(photos, "image", *steps), expected, atol=1e-3)


def test_a_large_jpeg_is_reduced_unless_that_is_turned_off(tmp_path):
    file = io.BytesIO()
    Image.fromarray(picture(0)).resize((1280, 960), Image.Resampling.BICUBIC).save(file, "JPEG")
    dataset = cenote.create(tmp_path / "large", {"image": cenote.Image()})
    with dataset.transaction("Add") as tx:
        tx.append({"image": file.getvalue()})
    expected = np.asarray(Image.open(file).resize((96, 72), Image.Resampling.BILINEAR), float)
    exact = first(dataset, "image", T.Resize(72), reduce_jpeg=False)[0]
    reduced = first(dataset, "image", T.Resize(72))[0]
    np.testing.assert_allclose(exact, expected, atol=1)
    assert (reduced != exact).any() and np.abs(reduced - expected).mean() < 1


def test_a_deep_image_needs_a_pixel_range(tmp_path):
    dataset = cenote.create(tmp_path / "deep", {"image": cenote.Image(dtype="float32")})
    with dataset.transaction("Add") as tx:
        tx.append({"image": np.array([[[-2, 0, 8]]], np.float32)})
    with pytest.raises(cenote.InvalidInputError, match=r'row 0: column "image".* pixel_range'):
        first(dataset, "image")
    assert first(dataset, "image", pixel_range={"image": (-2, 8)}).tolist() == [[[[0, 51, 255]]]]
    with pytest.raises(cenote.InvalidInputError, match="two numbers"):
        dataset.loader(pixel_range={"image": 4095})


def test_boxes_flip_with_their_image_unless_they_follow_none(photos):
    for follow, left in (({}, 12), ({"boxes": None}, 1)):
        (batch,) = photos.loader(transforms={"image": "flip"}, follow=follow)
        rows = [n for n in range(ROWS) if n % 3]
        flipped = [not np.array_equal(batch["image"][n], picture(n)) for n in rows]
        assert any(flipped) and not all(flipped)
        assert [batch["boxes"][n][0, 0] for n in rows] == [left if own else 1 for own in flipped]


def test_audio_and_video_transforms(tmp_path):
    sound = io.BytesIO()
    with wave.open(sound, "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.tile(np.array([4096, 12288], "<i2"), 800).tobytes())
    frames = np.arange(9, dtype=np.uint8)[:, None, None, None] * np.ones((2, 2, 3), np.uint8)
    schema = {"audio": cenote.Audio(), "video": cenote.Video()}
    source = training.dataset(
        tmp_path / "d", schema, [{"audio": sound.getvalue(), "video": frames}]
    )
    for window in (T.Window(10), T.RandomWindow(10)):
        assert first(source, "audio", T.Mono(), window).tolist() == [[[0.25]] * 10]
    assert first(source, "audio", T.Resample(4000))[0].shape == (400, 2)
    assert first(source, "video", T.Clip(3, stride=2))[0, :, 0, 0, 0].tolist() == [2, 4, 6]
    assert np.diff(first(source, "video", T.RandomClip(3))[0, :, 0, 0, 0]).tolist() == [1, 1]


def test_a_function_gets_arrays_text_and_json_and_a_seed_that_repeats(photos):
    def noisy(label, info):
        return [info.id, label, np.random.default_rng(info.seed).integers(1 << 30)]

    transforms = {
        "image": [T.CenterCrop(4), lambda image: image[..., 0].T],
        "caption": lambda text: list(text.encode()),
        "extra": lambda extra: f"#{extra['n']}",
        "label": T.Map(noisy, with_info=True),
    }
    loader = photos.loader(ROWS, transforms=transforms, collate={"caption": "pad"})
    (batch,), (later,) = loader, loader
    np.testing.assert_array_equal(batch["image"][7], picture(7)[4:8, 6:10, 0].T)
    assert batch["caption"][7].tolist() == [*"né 7".encode(), 0]
    assert (batch["extra"][7], batch["label"][7, :2].tolist()) == ("#7", [7, 1])
    loader.set_epoch(0)
    assert (
        next(iter(loader))["label"].tolist() == batch["label"].tolist() != later["label"].tolist()
    )


class Mistake(Exception):
    pass


def failing(error):
    def check(caption):
        if caption == "né 9":
            raise error
        return caption

    return {"caption": check}


def test_a_functions_exception_comes_as_itself_at_its_step_and_names_the_row(photos):
    mistake = Mistake("no nines")
    loader, seen = photos.loader(4, transforms=failing(mistake), on_error="skip"), []
    with pytest.raises(Mistake, match='row 9: column "caption"') as caught:
        seen.extend(loader)
    assert caught.value is mistake and caught.traceback[-1].name == "check"
    assert (len(seen), loader.state_dict()["step"]) == (2, 2)
    with pytest.raises(RuntimeError):
        list(photos.loader(4, transforms=failing(StopIteration())))
    with pytest.raises(cenote.InvalidInputError, match='row 0: column "caption"'):
        first(photos, "caption", lambda text: object())


def test_a_corrupt_row_is_skipped_on_request(photos):
    loader = photos.loader(4, transforms=failing(cenote.CorruptError("torn")), on_error="skip")
    with pytest.warns(UserWarning, match="skipped row 9.*torn"):
        assert ids(loader)[2] == [8, 10, 11]
    assert [row for row, _ in loader.skipped] == [9]
    assert [loader.stats()[name] for name in ("batches", "samples", "skipped")] == [6, 22, 1]


@pytest.mark.filterwarnings("ignore:skipped row 9")
def test_padding_stays_invalid_when_a_row_before_it_is_skipped(photos):
    torn = failing(cenote.CorruptError("torn"))
    (batch,) = photos.loader(40, transforms=torn, on_error="skip", last_batch="pad")
    assert batch["_id"][batch["_valid"]].tolist() == [n for n in range(ROWS) if n != 9]


def test_a_kept_batch_never_changes_and_a_freed_ones_memory_is_used_again(tmp_path):
    loader = training.large(tmp_path / "d").loader(2, shuffle=True, threads=1, memory=0)
    kept, places = [], set()
    for step, batch in enumerate(loader):
        places.add(batch["x"].ctypes.data)
        kept += [(batch["_id"], batch["x"][:, ::4096])] if step % 10 == 0 else []
    list(loader)
    del loader
    assert all((part == rows[:, None]).all() for rows, part in kept)
    assert len(places) <= len(kept) + 8 and {place % 64 for place in places} == {0}


def test_a_loader_keeps_to_its_commit_and_pickles_with_its_place(tmp_path):
    source = training.numbers(tmp_path / "d")
    loader = source.loader(5, shuffle=True, transforms={"n": np.negative}, memory="1MB")
    loader.set_epoch(3, step=1)
    with source.transaction("Fewer") as tx:
        tx.delete([0, 1])
    copy = pickle.loads(pickle.dumps(loader))
    assert repr(copy) == "Loader(23 rows, 5 steps of 5, shuffle='full', seed=0, at epoch 3, step 1)"
    assert [(-batch["n"]).tolist() for batch in copy] == ids(loader)


def test_a_loader_in_a_cycle_through_its_function_is_collected(photos):
    class Module:
        def __init__(self):
            self.loader = photos.loader(transforms={"label": lambda label: self and label})

    module = Module()
    module.loader.state_dict()
    alive = weakref.ref(module)
    del module
    gc.collect()
    assert alive() is None


def test_a_pass_in_a_cycle_through_its_functions_is_collected(photos):
    class Module:
        def __init__(self):
            functions = {"transforms": {"label": self.same}, "collate": {"label": self.same}}
            self.batches = iter(photos.loader(ROWS - 1, columns=["label"], **functions))

        def same(self, labels):
            return np.asarray(labels)

    module = Module()
    next(module.batches)
    gc.collect()
    assert next(module.batches)["label"].tolist() == [0]
    alive = weakref.ref(module)
    del module
    gc.collect()
    assert alive() is None


def test_provenance_reopens_exactly_the_same_rows(tmp_path):
    source = training.numbers(tmp_path / "d")
    view = source.query("SELECT n WHERE n > ? ORDER BY RANDOM() LIMIT 6", [3], seed=11)
    record = json.dumps(view.loader(4, shuffle=True, seed=2).provenance())
    whole = source.loader().provenance()
    assert (whole["dataset"], whole["commit"]) == (source.location, source.commit.id)
    with source.transaction("Fewer") as tx:
        tx.delete(range(20))
    assert ids(cenote.reopen(record, parameters=[3]).loader()) == ids(view.loader())
    moved = (tmp_path / "d").rename(tmp_path / "moved")
    assert len(cenote.reopen(whole, dataset=moved)) == ROWS
    with pytest.raises(cenote.InvalidInputError, match="was saved with the query"):
        cenote.reopen(record, dataset=moved, parameters=[4])
    with pytest.raises(cenote.InvalidInputError, match="not a loader's provenance"):
        cenote.reopen({"seed": 1})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": -1}, "batch_size is a whole number"),
        ({"batch_size": 0}, "0 cannot be a batch size"),
        ({"rank": 1}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "not below the world size"),
        ({"shuffle": "yes"}, "yes"),
        ({"last_batch": "pda"}, "spread, short, pad or drop"),
        ({"last_batch": "pad", "drop_last": True}, "not both"),
        ({"memory": "lots"}, "not a size"),
        ({"columns": ["imgae"]}, "did you mean"),
        ({"transforms": [T.Flip()]}, "dict by column"),
        ({"transforms": {"image": [T.Flip]}}, "not a transform"),
        ({"transforms": {"image": T.Resize(0)}}, 'column "image": resize:0'),
        ({"transforms": {"image": T.RandomResizedCrop(-1)}}, "size above 0"),
        ({"transforms": {"caption": T.Flip()}}, "applies to images"),
        ({"collate": {"boxes": "padded"}}, "not stack, list, pad"),
    ],
)
def test_a_wrong_option_is_refused_at_once(photos, options, words):
    with pytest.raises(cenote.Error, match=words):
        photos.loader(**options)


def test_provenance_outlives_the_working_folder_and_notices_a_changed_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = tmp_path / "weights.csv"
    weights.write_text("n,weight\n0,1\n1,1\n")
    view = training.numbers("d").query(f'SELECT weight FROM dataset JOIN "{weights}" USING (n)')
    record = view.loader().provenance()
    monkeypatch.chdir(tmp_path.parent)
    assert cenote.reopen(record)["weight"][:].tolist() == [1, 1]
    weights.write_text("n,weight\n0,7\n1,7\n")
    with pytest.raises(cenote.ConflictError, match="no longer gives the same rows"):
        cenote.reopen(record)


def test_small_rows_are_read_once_for_all_passes_and_match_numpy(tmp_path):
    rows = 3000
    tokens = np.random.default_rng(0).integers(0, 50_000, (rows, 256), dtype=np.int32)
    labels = np.arange(rows)[::-1] % 2000
    schema = {
        "tokens": cenote.Tensor("int32", (256,)),
        "label": cenote.ClassLabel(f"class {n}" for n in range(2000)),
    }
    data = cenote.create(tmp_path / "tokens", schema)
    with data.transaction("Rows") as tx:
        tx.extend({"tokens": tokens, "label": labels})
    data.execute("UPDATE dataset SET label = 7 WHERE _id % 5 = 0")
    labels[::5] = 7
    view = data.query("SELECT * WHERE _id % 7 > 0 ORDER BY _id DESC")

    for source in (data, view):
        loader = source.loader(32, shuffle=True)
        requests = []
        for _ in range(2):
            seen = []
            for batch in loader:
                np.testing.assert_array_equal(batch["tokens"], tokens[batch["_id"]])
                np.testing.assert_array_equal(batch["label"], labels[batch["_id"]])
                seen += batch["_id"].tolist()
                # A batch does not share the memory that later ones are made from.
                batch["tokens"][:] = 0
            assert len(set(seen)) == len(source)
            requests.append(loader.stats()["requests"])
        assert requests[0] < 100
        assert requests[1] == 0
    assert len(list(pickle.loads(pickle.dumps(loader)))) == len(loader)


def test_a_new_loader_starts_from_kept_rows_only_if_they_are_its_own(tmp_path):
    x = np.random.default_rng(0).random((4000, 256), np.float32)
    ds = cenote.create(tmp_path / "ds", {name: cenote.Tensor("float32", (256,)) for name in "xy"})
    with ds.transaction("Fill") as tx:
        tx.extend({"x": x, "y": -x})

    def bytes_read(column, expected, seed=0):
        loader = ds.loader(500, shuffle=True, seed=seed, columns=[column])
        for batch in loader:
            np.testing.assert_array_equal(batch[column], expected[batch["_id"]])
        return loader.stats()["bytes_read"]

    assert bytes_read("x", x) > x.nbytes / 2
    assert bytes_read("x", x, seed=1) == 0
    assert bytes_read("y", -x) > x.nbytes / 2
    ds.execute("UPDATE dataset SET y = x")
    assert bytes_read("y", x) > x.nbytes / 2
