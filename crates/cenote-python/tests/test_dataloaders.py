"""Epochs and states in DataLoaders: torch's, torchdata's and the loader's, in one rank."""

import pickle
from itertools import islice

import pytest
import training
from training import ROWS, flat, ids

import cenote

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'"),
]


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    return training.numbers(tmp_path_factory.mktemp("dataloaders") / "d")


@pytest.fixture(scope="module")
def run(numbers):
    """Three epochs of 6 steps."""
    loader = numbers.loader(4, shuffle=True)
    return flat(ids(loader) for _ in range(3))


def plain(dataset, **options):
    from torch.utils.data import DataLoader

    return DataLoader(dataset, batch_size=None, **options)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda loader: loader.dataloader(),
        lambda loader: loader.dataloader(num_workers=2),
        lambda loader: loader.dataloader(num_workers=4, persistent_workers=True),
        lambda loader: plain(loader.torch(), num_workers=2),
    ],
)
def test_a_look_a_break_and_a_state_mean_the_same_with_any_workers(numbers, run, wrap):
    loader = numbers.loader(4, shuffle=True)
    batches = wrap(loader)
    assert ids(islice(batches, 1)) == run[:1]
    assert ids(islice(batches, 3)) == run[:3]
    for step, batch in enumerate(batches, 7):
        state = loader.state_dict()
        assert (ids([batch]), state["epoch"] * 6 + state["step"]) == ([run[step - 1]], step)
    loader.load_state_dict(state | {"epoch": 1, "step": 1})
    assert ids(batches) + ids(batches) == run[7:]
    loader.load_state_dict(state | {"seed": 1, "epoch": 0})
    assert ids(batches) == ids(numbers.loader(4, shuffle=True, seed=1))


def test_spawned_workers_move_on_too(numbers, run):
    loader = numbers.loader(4, shuffle=True)
    spawned = plain(loader.torch(), num_workers=1, multiprocessing_context="spawn")
    assert ids(spawned) + ids(loader) == run[:12]


def test_a_state_that_cannot_be_known_is_refused(numbers):
    from torch.utils.data import IterableDataset

    class Wrapper(IterableDataset):
        def __init__(self, loader):
            self.loader = loader

        def __iter__(self):
            return iter(self.loader)

    for shuffle, wrap, options in [
        (True, Wrapper, {}),
        (True, cenote.Loader.torch, {"persistent_workers": True}),
        ("blocks:2x2", cenote.Loader.torch, {}),
    ]:
        loader = numbers.loader(4, shuffle=shuffle)
        batches = plain(wrap(loader), num_workers=2, **options)
        first, second = flat(ids(batches)), flat(ids(batches))
        assert first != second and sorted(first) == sorted(second) == list(range(ROWS))
        with pytest.raises(cenote.UnsupportedError, match=r"loader\.dataloader"):
            loader.state_dict()
        loader.set_epoch(2)
        assert loader.state_dict()["epoch"] == 2


@pytest.mark.parametrize(("workers", "is_persistent"), [(0, False), (2, False), (4, True)])
def test_a_stateful_dataloader_resumes_anywhere(numbers, run, workers, is_persistent):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def stateful():
        options = {"num_workers": workers, "persistent_workers": is_persistent}
        return StatefulDataLoader(numbers.loader(4, shuffle=True).torch(), None, **options)

    batches = stateful()
    states = [(0, batches.state_dict())]
    assert ids(batches) == run[:6]
    states.append((6, batches.state_dict()))
    states += [(step, batches.state_dict()) for step, _ in enumerate(batches, 7) if step != 8]
    for step, state in states:
        batches = stateful()
        batches.load_state_dict(state)
        resumed = []
        while len(resumed) < len(run) - step:
            resumed += ids(batches)
        assert resumed == run[step:]


def test_skip_first_batches_reads_none_of_them(numbers, run):
    from accelerate import skip_first_batches

    for wrap in (cenote.Loader.torch, cenote.Loader.dataloader):
        loader = numbers.loader(4, shuffle=True)
        assert ids(skip_first_batches(wrap(loader), 4)) == run[4:6]
        assert (loader.stats()["batches"], loader.epoch) == (2, 1)
    wrapped = plain(loader.torch(), num_workers=2)
    assert ids(skip_first_batches(wrapped, 3)) == run[9:12]


def test_fabric_goes_on_from_a_loaded_state(numbers, run):
    from lightning import Fabric

    loader = numbers.loader(4, shuffle=True)
    batches = Fabric(accelerator="cpu").setup_dataloaders(loader.dataloader())
    loader.load_state_dict(loader.state_dict() | {"epoch": 1, "step": 2})
    assert ids(batches) + ids(batches) == run[8:]


def test_lightning_and_pickle_copy_a_dataloader(numbers):
    import lightning

    class Model(lightning.LightningModule):
        def predict_dataloader(self):
            return numbers.loader(16).dataloader(collate_fn=lambda batch: batch["n"].tolist())

        def predict_step(self, batch):
            return batch

    trainer = lightning.Trainer(accelerator="cpu", barebones=True)
    assert flat(trainer.predict(Model())) == list(range(ROWS))
    batches = numbers.loader(4, shuffle=True).dataloader(num_workers=1)
    list(batches)
    assert ids(pickle.loads(pickle.dumps(batches))) == ids(batches)


def test_a_dataloader_collates_pads_and_places_what_workers_give(numbers):
    loader = numbers.loader(16, last_batch="pad")
    masks = loader.dataloader(num_workers=2, collate_fn=lambda batch: batch["_valid"])
    assert [int(mask.sum()) for mask in masks] == [16, 7]
    batch = next(iter(loader.dataloader("meta", num_workers=1)))
    assert {column.device.type for column in batch.values()} == {"meta"}


def test_what_cannot_be_right_is_refused(numbers):
    with pytest.raises(cenote.InvalidInputError, match="takes no shuffle"):
        numbers.loader().dataloader(shuffle=True)
    for rank in (0, 1):
        with pytest.raises(cenote.InvalidInputError, match='last_batch="pad"'):
            list(numbers.loader(1, rank=rank, world_size=2).torch())
