"""Trains a timm classifier under Lightning, with the recipe of an ImageNet run.

    python classify_lightning.py PHOTOS RUN

PHOTOS has the folders `train` and `validation`, each with a folder for each class. The folder RUN
gets the dataset and the checkpoints. Run it again, and it goes on from the last of those.
"""

import argparse
from pathlib import Path

import lightning
import timm
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor
from torch.nn import functional as F
from torchmetrics import MeanMetric
from torchmetrics.classification import MulticlassAccuracy

import cenote
from cenote import transforms as T

IMAGENET_MEAN = (124, 116, 104)


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, model: str, classes: int) -> None:
        super().__init__()
        self.network = timm.create_model(model, num_classes=classes)
        self.loss = MeanMetric()
        self.accuracy = MulticlassAccuracy(classes, average="micro")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=3e-3, weight_decay=0.05)

    def training_step(self, batch: dict[str, Tensor]) -> Tensor:
        # Mixed labels are rows × classes, and are smoothed already.
        loss = F.cross_entropy(self.network(batch["image"]), batch["label"])
        self.loss.update(loss)
        return loss

    def validation_step(self, batch: dict[str, Tensor]) -> None:
        self.accuracy.update(self.network(batch["image"]), batch["label"])

    def on_train_epoch_end(self) -> None:
        loss, accuracy = self.loss.compute(), self.accuracy.compute()
        self.print(f"epoch {self.current_epoch}: loss {loss:.3f}, accuracy {accuracy:.1%}")
        self.loss.reset()
        self.accuracy.reset()


def training_loader(rows: cenote.View, size: int) -> cenote.Loader:
    recipe = [
        T.RandomResizedCrop(size, interpolation="bicubic"),
        T.Flip(),
        T.TrivialAugment(interpolation="bilinear"),
        T.RandomErasing(0.1, value=IMAGENET_MEAN),
    ]
    return rows.loader(
        32,
        shuffle=True,
        transforms={"image": recipe},
        mix=T.OneOf(T.MixUp(0.2), T.CutMix(1.0)),
        label_smoothing=0.1,
    )


def validation_loader(rows: cenote.View, size: int) -> cenote.Loader:
    centre = [T.Resize(size * 8 // 7, interpolation="bicubic"), T.CenterCrop(size)]
    return rows.loader(32, transforms={"image": centre})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="the folder to import")
    parser.add_argument("run", type=Path, help="the folder for the dataset and the checkpoints")
    parser.add_argument("--model", default="resnet18", help="one of timm's")
    parser.add_argument("--size", type=int, default=176)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--save-every", type=int, default=25, help="in steps")
    args = parser.parse_args()

    if not (args.run / "dataset").exists():
        cenote.import_(args.photos, args.run / "dataset")
    photos = cenote.open(args.run / "dataset")
    split = "SELECT image, label WHERE split = ?"
    train = training_loader(photos.query(split, ["train"]), args.size)
    validation = validation_loader(photos.query(split, ["validation"]), args.size)

    torch.manual_seed(0)
    # A checkpoint holds the loader's place, so one from the middle of an epoch resumes exactly.
    saving = ModelCheckpoint(
        args.run, "last", every_n_train_steps=args.save_every, enable_version_counter=False
    )
    last = args.run / "last.ckpt"
    trainer = lightning.Trainer(
        max_epochs=args.epochs,
        callbacks=saving,
        enable_model_summary=False,
        logger=False,
        enable_progress_bar=False,
        num_sanity_val_steps=0,
    )
    trainer.fit(
        Classifier(args.model, len(photos.classes("label"))),
        train.torch(pixels="imagenet"),
        validation.torch(pixels="imagenet"),
        ckpt_path=last if last.exists() else None,
    )


if __name__ == "__main__":
    main()
