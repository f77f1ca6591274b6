"""Writes small valid inputs into FOLDER/BINARY/TARGET, for the fuzzers to start from.

Usage: seeds.py FOLDER. It needs ffmpeg, and the packages in ../requirements.txt.
"""

import random
import sys
from collections.abc import Iterator
from pathlib import Path

import import_seeds
import media_seeds


def edits() -> Iterator[bytes]:
    draw = random.Random(0)
    for original in range(5):
        for action in range(10):
            yield bytes([original, action]) + draw.randbytes(6)


def main(folder: Path) -> None:
    targets = {"dataset/records": edits()}
    for name, (letter, files) in media_seeds.TARGETS.items():
        targets[f"media/{name}"] = map(letter.__add__, files())
    for name, folders in import_seeds.TARGETS.items():
        targets[f"import/{name}"] = import_seeds.inputs(name, folders())
    for name, inputs in targets.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(inputs):
            (folder / name / f"seed-{number}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
