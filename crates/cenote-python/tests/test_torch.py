"""Batches as PyTorch tensors."""

import contextlib
import time
from pathlib import Path

import numpy as np
import pytest
import training
from training import ROWS, flat, ids, picture

import cenote
from cenote import transforms as T

pytestmark = pytest.mark.heavy

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return training.photos(tmp_path_factory.mktemp("torch") / "photos")


@pytest.mark.parametrize("steps", [[], [T.ChannelsFirst()]])
def test_images_take_each_style(torch, photos, steps):
    loader = photos.loader(ROWS, transforms={"image": steps})
    pixels = np.array([picture(n) for n in range(ROWS)])
    for style, dtype, expected in [
        ({}, torch.float32, pixels / 255),
        ({"pixels": "bytes"}, torch.uint8, pixels),
        ({"pixels": "imagenet"}, torch.float32, (pixels / 255 - MEAN) / STD),
        ({"pixels": ([0.5], [2]), "dtype": torch.float16}, torch.float16, pixels / 510 - 0.25),
    ]:
        (first,), (last,) = loader.torch(**style), loader.torch(channels_first=False, **style)
        assert first["image"].dtype == dtype
        assert first["image"].is_contiguous() and last["image"].is_contiguous()
        (strided,) = loader.torch(memory_format=torch.channels_last, **style)
        assert torch.equal(strided["image"], first["image"])
        np.testing.assert_allclose(last["image"].numpy(), expected, atol=2e-4)
        assert torch.equal(first["image"], last["image"].permute(0, 3, 1, 2))


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_floats_have_the_bits_of_torchvisions(torch, photos, name):
    from torchvision.transforms.functional import normalize, to_tensor

    dtype, mean, std = getattr(torch, name), MEAN.tolist(), STD.tolist()
    expected = torch.stack([normalize(to_tensor(picture(n)), mean, std) for n in range(ROWS)])
    (styled,) = photos.loader(ROWS).torch(pixels="imagenet", dtype=dtype)
    steps = [T.Normalize(mean, std), T.DType(name), T.ChannelsFirst()]
    (stepped,) = photos.loader(ROWS, transforms={"image": steps}).torch()
    for batch in (styled, stepped):
        assert batch["image"].dtype == dtype and torch.equal(batch["image"], expected.to(dtype))


def test_every_dtype_is_the_decoders_own_memory(torch, tmp_path, monkeypatch, photos):
    addresses = training.addresses(monkeypatch)
    (batch,) = training.every_dtype(tmp_path / "d").loader().torch()
    for name in training.DTYPES.split():
        assert (batch[name].dtype, batch[name].tolist()) == (getattr(torch, name), [[1, 0], [0, 1]])
    assert {name: tensor.data_ptr() for name, tensor in batch.items()} == addresses[0]
    (batch,) = photos.loader().torch(pixels="bytes", memory_format=torch.channels_last)
    assert batch["image"].data_ptr() == addresses[1]["image"]


def test_text_lists_padding_and_empty_batches(torch, photos):
    loader = photos.loader(11, rank=1, world_size=2, last_batch="short", collate={"image": "pad"})
    batch, empty = loader.torch(pixels="imagenet")
    assert (batch["caption"][0], batch["extra"][0]) == ("né 1", {"n": 1})
    assert torch.equal(batch["boxes"][2], torch.from_numpy(training.boxes(5)))
    assert batch["image.shapes"][0].tolist() == list(batch["image"].shape[1:]) == [3, 12, 16]
    assert (empty["image"].shape[:2], empty["_id"].shape, empty["boxes"]) == ((0, 3), (0,), [])
    listed = next(iter(photos.loader(collate={"image": "list"}).torch()))["image"]
    np.testing.assert_allclose(listed[4].permute(1, 2, 0), picture(4) / 255, atol=1e-6)


def test_a_kept_view_of_floats_or_bytes_never_changes(photos, tmp_path):
    rows = ({"image": np.full((160, 160, 3), n, np.uint8)} for n in range(40))
    source = training.dataset(tmp_path / "d", {"image": cenote.Image()}, rows)
    for pixels, scale in (("bytes", 1), ("float", 255)):
        kept, places = [], set()
        for step, batch in enumerate(source.loader(1, memory=0).torch(pixels=pixels)):
            places.add(batch["image"].data_ptr())
            kept += [batch["image"][0, 0, -1]] if step % 10 == 0 else []
        assert [round(float(row.max()) * scale) for row in kept] == [0, 10, 20, 30]
        assert len(places) <= len(kept) + 8


def test_wrong_styles_and_a_missing_gpu_are_refused(torch, photos):
    loader = photos.loader(transforms={"image": T.ToFloat()})
    for style in ({"pixels": "floats"}, {"pixels": ([0], [0])}, {"dtype": torch.int8}):
        with pytest.raises(cenote.InvalidInputError):
            loader.torch(**style)
    with pytest.raises(cenote.InvalidInputError, match="normalises 8-bit images"):
        list(loader.torch(pixels="imagenet"))
    with pytest.raises(cenote.UnsupportedError, match="no device cuda:99"):
        loader.torch("cuda:99")


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("workers", "method"), [(0, None), (3, "fork"), (1, "spawn")])
def test_a_dataloaders_workers_share_the_batches(torch, photos, workers, method):
    loader = photos.loader(4, shuffle=True)
    epochs = [ids(loader), ids(loader)]
    loader.set_epoch(0)
    options = {"num_workers": workers, "multiprocessing_context": method, "batch_size": None}
    wrapped = torch.utils.data.DataLoader(loader.torch(), persistent_workers=workers > 0, **options)
    assert len(wrapped) == 6
    for expected in epochs:
        assert sorted(ids(wrapped)) == sorted(expected)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_a_dataloader_takes_a_bare_loader_with_more_workers_than_steps(torch, photos):
    loader = photos.loader(8, transforms={"label": lambda label: label + 5})
    loader.set_epoch(0, step=1)
    batches = list(torch.utils.data.DataLoader(loader, batch_size=None, num_workers=3))
    assert sorted(flat(ids(batches))) == list(range(8, ROWS))
    assert all(torch.equal(batch["label"], batch["_id"] % 2 + 5) for batch in batches)


class Sluggish:
    """In place of CUDA: a device whose copies end as late as they may, with rubbish until then."""

    def __init__(self, torch, patch):
        self.pending, self.pinned, self.recorded, self.is_current = [], set(), set(), False
        from cenote._loader.torch import _copy_stream

        _copy_stream.cache_clear()
        empty, to, self.streams = torch.empty, torch.Tensor.to, []

        def pinning(*size, pin_memory=False, **options):
            tensor = empty(*size, **options)
            self.pinned |= {tensor.data_ptr()} if pin_memory else set()
            return tensor

        def copying(tensor, *target, non_blocking=False):
            if not isinstance(target[0], torch.device):
                return to(tensor, *target)
            if not non_blocking:
                return tensor.clone()
            assert self.is_current and (tensor.data_ptr() in self.pinned or not tensor.numel())
            self.pending.append((tensor, torch.full_like(tensor, 99)))
            return self.pending[-1][1]

        def pin(tensor):
            return pinning(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)

        patch.setattr(torch, "empty", pinning)
        patch.setattr(torch.Tensor, "to", copying)
        patch.setattr(torch.Tensor, "pin_memory", pin)
        patch.setattr(torch.Tensor, "record_stream", lambda own, _: self.recorded.add(id(own)))
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "current_device", lambda: 0)
        patch.setattr(torch.cuda, "device", contextlib.nullcontext)
        patch.setattr(torch.cuda, "Stream", lambda device: self.streams.append(device) or self)
        patch.setattr(torch.cuda, "current_stream", lambda device: self)
        patch.setattr(torch.cuda, "stream", self.stream)

    @contextlib.contextmanager
    def stream(self, _):
        self.is_current = True
        yield
        self.is_current = False

    def wait_stream(self, _):
        self.waited = [(host.dtype, id(target.copy_(host))) for host, target in self.pending]
        self.pending.clear()
        self.recorded.clear()


def test_for_cuda_pinned_bytes_are_sent_a_step_early(torch, photos, monkeypatch):
    loader = photos.loader(2, shuffle=True, rank=1, world_size=2, collate={"caption": "pad"})
    expected = list(loader.torch(pixels="imagenet"))
    loader.set_epoch(0)
    addresses, device, early = training.addresses(monkeypatch), Sluggish(torch, monkeypatch), 0
    for step, batch in enumerate(loader.torch("cuda", pixels="imagenet")):
        assert addresses[step]["image"] in device.pinned
        # One step's `_id`, image, label, boxes and caption, and none of the next step's.
        assert len(device.waited) == 4 + len(batch["boxes"]) and device.waited[1][0] == torch.uint8
        assert {target for _, target in device.waited} == device.recorded
        for name in ("_id", "image", "label", "boxes", "caption", "caption.lengths"):
            torch.testing.assert_close(batch[name], expected[step][name])
        assert loader.state_dict()["step"] == (step + 1) % len(loader)
        assert loader.stats()["batches"] == step + 1
        early += bool(device.pending)
        time.sleep(0.05)
    assert early > 0


def test_for_cuda_no_decoding_thread_calls_python_for_memory(torch, photos, monkeypatch):
    Sluggish(torch, monkeypatch)
    pinning, callers = torch.empty, []

    def watched(*size, **options):
        callers.append(Path("/proc/thread-self/comm").read_text().strip())
        return pinning(*size, **options)

    monkeypatch.setattr(torch, "empty", watched)
    batches = list(photos.loader(2, columns=["image"]).torch("cuda"))
    assert "cenote-decode" not in callers
    assert len(batches) <= callers.count("cenote-io") <= len(batches) + 4


def test_for_cuda_all_passes_share_a_stream(torch, photos, monkeypatch):
    device, loader = Sluggish(torch, monkeypatch), photos.loader(8)
    for _ in range(3):
        assert len(list(loader.torch("cuda"))) == len(loader)
    assert device.streams == [torch.device("cuda", 0)]


def test_for_cuda_an_error_waits_for_its_step(torch, photos, monkeypatch):
    Sluggish(torch, monkeypatch)
    failing = T.Map(lambda label, info: 1 // (info.id - 9), with_info=True)
    batches = iter(photos.loader(3, transforms={"label": failing}).torch("cuda"))
    for _ in range(3):
        time.sleep(0.05)
        next(batches)
    with pytest.raises(ZeroDivisionError, match="row 9"):
        next(batches)
