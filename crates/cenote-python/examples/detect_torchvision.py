"""Trains torchvision's Faster R-CNN on COCO, with large-scale jitter.

    python detect_torchvision.py COCO DATASET

COCO has folders such as `train2017`, and `annotations`. It needs torch and torchvision.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import Conv2dNormActivation, MultiScaleRoIAlign, box_convert

import cenote
from cenote import transforms as T

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def new_model(classes: int, size: int) -> FasterRCNN:
    """A small one, whose class 0 is the background. It normalises the pixels itself."""
    widths = [3, 16, 32, 32, 32]
    layers = [Conv2dNormActivation(a, b, stride=2) for a, b in itertools.pairwise(widths)]
    backbone = nn.Sequential(*layers)
    backbone.out_channels = widths[-1]
    return FasterRCNN(
        backbone,
        num_classes=classes + 1,
        min_size=size,
        max_size=size,
        rpn_anchor_generator=AnchorGenerator([(size // 8, size // 4, size // 2)]),
        box_roi_pool=MultiScaleRoIAlign(["0"], output_size=3, sampling_ratio=2),
        box_batch_size_per_image=32,
    )


def targets(batch: dict[str, Any]) -> list[dict[str, Tensor]]:
    """The loader keeps COCO's form of box, and the detector takes corners and no crowds."""
    return [
        {"boxes": box_convert(boxes[~crowd], "xywh", "xyxy"), "labels": labels[~crowd] + 1}
        for boxes, labels, crowd in zip(
            batch["boxes"], batch["labels"], batch["iscrowd"], strict=True
        )
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("coco", type=Path, help="the folder to import")
    parser.add_argument("dataset", help="where to make the dataset")
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument("--epochs", type=int, default=30)
    args = parser.parse_args()

    cenote.import_(args.coco, args.dataset, overwrite=True)
    coco = cenote.open(args.dataset)
    recipe = [
        T.ScaleJitter((args.size, args.size), scale_range=(0.5, 2)),
        T.RandomCrop(args.size, pad_if_needed=True, fill=114),
        T.Flip(),
    ]
    # The detector refuses a box that a crop has left with no area.
    loader = coco.query("SELECT image, boxes, labels, iscrowd WHERE split = 'train'").loader(
        4, shuffle=True, transforms={"image": recipe}, drop_objects=T.DropObjects(min_size=1)
    )

    torch.manual_seed(0)
    model = new_model(len(coco.classes("labels")), args.size).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for epoch in range(args.epochs):
        losses, objects = [], 0
        for batch in loader.torch(DEVICE):
            parts = model(batch["image"], targets(batch))
            loss = torch.stack([*parts.values()]).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            objects += sum(map(len, batch["boxes"]))
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}, on {objects} objects")


if __name__ == "__main__":
    main()
