"""One rank of a training run that stops in mid-epoch and resumes: RANK DATASET FOLDER."""

import json
import sys
from itertools import islice
from pathlib import Path

import torch
import torch.distributed as dist

import cenote


def new_model():
    torch.manual_seed(0)
    return torch.nn.Linear(1, 1, dtype=torch.float64)


def train(model, batches, world_size):
    """The loss is a sum, so an empty batch adds nothing and still joins in the reduction."""
    seen = []
    for batch in batches:
        x = batch["n"].double()[:, None] / 10
        model.zero_grad()
        (((model(x) - 3 * x) ** 2).sum() * world_size).backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.01 * parameter.grad
        seen.append(batch["_id"].tolist())
    return seen


def main():
    rank, numbers, folder = int(sys.argv[1]), cenote.open(sys.argv[2]), Path(sys.argv[3])
    loader = numbers.loader(2, shuffle=True, seed=4, last_batch="short")
    dist.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(new_model())
    seen = train(model, islice(loader.torch(), 2), 2)
    if rank == 0:
        torch.save({"model": model.module.state_dict(), "data": loader.state_dict()}, folder / "c")
    dist.barrier()

    saved, model, loader = (
        torch.load(folder / "c"),
        new_model(),
        numbers.loader(2, last_batch="short"),
    )
    model.load_state_dict(saved["model"])
    model = torch.nn.parallel.DistributedDataParallel(model)
    loader.load_state_dict(saved["data"])
    for epoch in range(loader.epoch, 2):
        loader.set_epoch(epoch)
        seen += train(model, loader.torch(), 2)

    wrapped = torch.utils.data.DataLoader(loader.torch(), batch_size=None, num_workers=2)
    shared = sorted(row for batch in wrapped for row in batch["_id"].tolist())
    weights = [float(parameter.detach()) for parameter in model.parameters()]
    print(json.dumps({"seen": seen, "weights": weights, "shared": shared}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
