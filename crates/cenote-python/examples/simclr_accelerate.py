"""Trains SimCLR under Accelerate, on two views of each photo and no labels.

    cenote import PHOTOS DATASET
    python simclr_accelerate.py DATASET
    torchrun --nproc-per-node 2 simclr_accelerate.py DATASET    # or accelerate launch

Each process reads its share of the rows. With no GPU, several processes need `--cpu`.
"""

import argparse

import timm
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn import functional as F

import cenote
from cenote import transforms as T

TEMPERATURE = 0.2


def two_views(size: int) -> T.Views:
    """Each photo is decoded once, and each view draws for itself."""
    recipe = [
        T.RandomResizedCrop(size, scale=(0.2, 1), interpolation="bicubic"),
        T.Flip(),
        T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
        T.RandomGrayscale(0.2),
        T.RandomApply([T.GaussianBlur(size // 20 * 2 + 1)], p=0.5),
    ]
    return T.Views(a=recipe, b=recipe)


def new_model(name: str) -> nn.Module:
    encoder = timm.create_model(name, num_classes=256)
    return nn.Sequential(encoder, nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 64))


def contrastive_loss(embeddings: Tensor) -> Tensor:
    """Each view has to find its partner, which lies half a batch away, among this process's."""
    unit = F.normalize(embeddings)
    similarity = (unit @ unit.T / TEMPERATURE).fill_diagonal_(-torch.inf)
    partners = torch.arange(len(unit), device=unit.device).roll(len(unit) // 2)
    return F.cross_entropy(similarity, partners)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help="one with the column `image`")
    parser.add_argument("--model", default="resnet18", help="one of timm's")
    parser.add_argument("--size", type=int, default=96)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--cpu", action="store_true")
    args = parser.parse_args()

    accelerator = Accelerator(cpu=args.cpu)
    loader = cenote.open(args.dataset).loader(
        32,
        shuffle=True,
        drop_last=True,
        columns=["image"],
        transforms={"image": two_views(args.size)},
    )
    torch.manual_seed(0)
    model = new_model(args.model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    batches = loader.dataloader(pixels="imagenet")
    model, optimizer, batches = accelerator.prepare(model, optimizer, batches)

    for epoch in range(args.epochs):
        losses, ids = [], []
        for batch in batches:
            loss = contrastive_loss(model(torch.cat([batch["image/a"], batch["image/b"]])))
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
            losses.append(loss.detach())
            ids.append(batch["_id"])
        loss = accelerator.gather(torch.stack(losses)).mean()
        photos = accelerator.gather(torch.cat(ids)).unique()
        accelerator.print(f"epoch {epoch}: loss {loss:.3f}, on {len(photos)} photos")
    # PyTorch can hang if it is the model's wrapper that frees the group of CPU processes.
    del model, optimizer, loss
    accelerator.free_memory()
    accelerator.end_training()


if __name__ == "__main__":
    main()
