"""One of two ranks under Lightning, Accelerate and the Trainer: DATASET FOLDER.

It writes what each case saw to FOLDER/RANK.json. A row is its `_id` and the sum of its pixels,
which are cropped at random.
"""

import json
import os
import sys
from itertools import islice
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import cenote
from cenote import transforms as T

#: Two ranks with batches of 4 have one row for their last step.
ROWS = 25
EPOCHS = 3


def training_loader(photos, batch_size=4, **options):
    crop = {"image": T.RandomResizedCrop(4)}
    return photos.loader(batch_size, shuffle=True, seed=3, transforms=crop, **options)


def rows(ids, images):
    pixels = (images * 255).round().flatten(1).sum(1)
    return [[int(row), int(total)] for row, total in zip(ids, pixels, strict=True)]


def seen(batches):
    return [rows(batch["_id"], batch["image"]) for batch in batches]


def refusal(call):
    try:
        call()
    except cenote.Error as error:
        return str(error)
    return "nothing was raised"


#: PyTorch waits 5 s for each persistent worker whose DataLoader is collected in a cycle.
KEPT = []


def with_workers(loader):
    KEPT.append(loader.dataloader(num_workers=2, persistent_workers=True))
    return KEPT[-1]


FEEDS = {
    "torch": lambda loader: loader.torch(),
    "dataloader": lambda loader: loader.dataloader(),
    "workers": with_workers,
    "plain workers": lambda loader: DataLoader(loader.torch(), batch_size=None, num_workers=2),
}


def under_lightning(photos, folder, feed):
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint
    from torchmetrics import MeanMetric

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.linear, self.seen = torch.nn.Linear(48, 1), []
            self.metric = MeanMetric()

        def training_step(self, batch):
            self.seen += seen([batch])
            return self.linear(batch["image"].view(len(batch["_id"]), -1)).mean()

        def validation_step(self, batch):
            ids = batch["_id"].float()
            self.log("mean", ids.mean(), batch_size=float(len(ids)), sync_dist=True)
            self.metric.update(ids)
            self.log("metric", self.metric)

        def predict_step(self, batch):
            return batch["_id"].tolist()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    def trainer(**options):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        options = {"enable_checkpointing": "callbacks" in options, "max_epochs": EPOCHS} | options
        return lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", **quiet, **options)

    def fit(checkpoint=None, **options):
        model, fitting = Model(), trainer(**options)
        fitting.fit(
            model, feed(training_loader(photos)), photos.loader(4).dataloader(), None, checkpoint
        )
        return model.seen, [float(mean) for mean in fitting.callback_metrics.values()]

    saving = [
        ModelCheckpoint(folder, "step{step}", every_n_train_steps=2, save_top_k=-1),
        ModelCheckpoint(folder, "end{epoch}", save_on_train_epoch_end=True, save_top_k=-1),
        ModelCheckpoint(
            folder, "valid{epoch}", save_on_train_epoch_end=False, every_n_epochs=2, save_top_k=-1
        ),
    ]
    result = dict(zip(("whole", "means"), fit(callbacks=saving), strict=True))
    saving = [ModelCheckpoint(folder, "limited{step}", every_n_train_steps=2, save_top_k=-1)]
    result["limited"] = fit(limit_train_batches=2, callbacks=saving)[0]
    result["limited again"] = fit(folder / "limitedstep=2.ckpt", limit_train_batches=2)[0]
    result["by steps"] = fit(folder / "endepoch=0.ckpt", max_steps=10, max_epochs=None)[0]
    for name in ("endepoch=0", "validepoch=1", "stepstep=6", "stepstep=8"):
        try:
            result[name] = fit(folder / f"{name}.ckpt")[0]
        except cenote.UnsupportedError as error:
            result[name] = str(error)
    result["predicted"] = trainer().predict(Model(), feed(photos.loader(4)))
    return result


def under_accelerate(photos, folder, feed):
    from accelerate import Accelerator

    def prepared():
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
        return accelerator, accelerator.prepare(feed(training_loader(photos)))

    accelerator, batches = prepared()
    result = {"whole": [], "synced": []}
    for _ in range(EPOCHS):
        for batch in batches:
            with accelerator.accumulate():
                result["whole"] += seen([batch])
                result["synced"].append(accelerator.sync_gradients)
            if len(result["whole"]) == 7:
                accelerator.save_state(folder)
    accelerator.wait_for_everyone()
    for name in ("loaded", "loaded and skipped", "skipped"):
        accelerator, batches = prepared()
        if "loaded" in name:
            accelerator.load_state(folder)
        else:
            batches.set_epoch(1)
        rest = accelerator.skip_first_batches(batches, 3) if "skipped" in name else batches
        result[name] = seen(rest) + seen(batches)
    accelerator, batches = prepared()
    result["limited"] = [step for _ in range(EPOCHS) for step in seen(islice(batches, 2))]
    for name, options in {"gathered": {}, "padded": {"shuffle": True, "last_batch": "pad"}}.items():
        batches = accelerator.prepare(feed(photos.loader(4, **options)))
        result[name] = [accelerator.gather_for_metrics(batch["_id"]).tolist() for batch in batches]
    batches = photos.loader(4, last_batch="pad").torch()
    result["unprepared"] = [accelerator.gather_for_metrics(b["_id"]).tolist() for b in batches]
    return result


def refused_by_accelerate(photos, _):
    from accelerate import Accelerator

    wrapped = DataLoader(photos.loader(4).torch(), batch_size=None)
    return refusal(lambda: list(Accelerator(cpu=True).prepare(wrapped)))


def under_trainer(photos, folder, workers, is_subclassed):
    import transformers

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.seen = torch.nn.Linear(1, 1), []

        def forward(self, _id, image, labels, _valid=None):
            if self.training:
                self.seen.append(rows(_id, image))
            return {"loss": self.linear(labels.float()[:, None]).mean(), "logits": _id}

    class Subclass(transformers.Trainer):
        def get_train_dataloader(self):
            return self.train_dataset.loader.dataloader(num_workers=workers)

        def get_eval_dataloader(self, _=None):
            return self.eval_dataset.loader.dataloader(num_workers=workers)

    def trainer():
        arguments = transformers.TrainingArguments(
            folder,
            use_cpu=True,
            ddp_backend="gloo",
            per_device_train_batch_size=4,
            per_device_eval_batch_size=4,
            num_train_epochs=EPOCHS,
            save_steps=2,
            dataloader_num_workers=workers,
            disable_tqdm=True,
        )
        return (Subclass if is_subclassed else transformers.Trainer)(
            Model(),
            arguments,
            train_dataset=training_loader(photos).torch(),
            eval_dataset=photos.loader(4).torch(),
            compute_metrics=lambda predicted: {"ids": str(predicted.predictions.tolist())},
        )

    result = {}
    for step in (0, 6, 8):
        training = trainer()
        training.train(str(folder / f"checkpoint-{step}") if step else None)
        result[f"from {step}"] = training.model.seen
        torch.distributed.barrier()
    return result | {"predicted": json.loads(training.evaluate()["eval_ids"])}


def main():
    photos, folder, rank = cenote.open(sys.argv[1]), Path(sys.argv[2]), int(os.environ["RANK"])
    torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    cases = {f"lightning {name}": (under_lightning, feed) for name, feed in FEEDS.items()}
    cases |= {f"accelerate {n}": (under_accelerate, FEEDS[n]) for n in ("dataloader", "workers")}
    cases["accelerate plain"] = (refused_by_accelerate,)
    for workers in (0, 2):
        cases[f"trainer dataset {workers}"] = under_trainer, workers, False
        cases[f"trainer dataloader {workers}"] = under_trainer, workers, True
    results = {}
    for name, (case, *arguments) in cases.items():
        results[name] = case(photos, folder / name, *arguments)
    (folder / f"{rank}.json").write_text(json.dumps(results))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
