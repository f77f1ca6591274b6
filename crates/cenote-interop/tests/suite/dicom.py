"""Writes the DICOM files of a test into a folder, and prints what pydicom makes of them."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_modality_lut

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
JOB, ROOT = sys.argv[1], Path(sys.argv[2])
random = np.random.default_rng(0)


def write(path, position, series="1.2.3", shape=(3, 4), syntax=None, **attributes):
    dataset = pydicom.dcmread(SAMPLES / "CT_small.dcm")
    dataset.set_pixel_data(random.integers(-99, 999, shape, "i2"), "MONOCHROME2", 16)
    dataset.SeriesInstanceUID, dataset.ImagePositionPatient = series, position
    dataset.PixelSpacing = [0.5, 0.75]
    dataset.update(attributes)
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(ROOT / path)
    dataset = pydicom.dcmread(ROOT / path)
    return apply_modality_lut(dataset.pixel_array, dataset).tolist()


def unnamed():
    for path in ("chest/IM0001", "chest/1.2.840.113619.2.55", "head/a.img", "head/b.dcm"):
        write(path, [0, 0, 0])
    shutil.copy(SAMPLES / "ExplVR_LitEndNoMeta.dcm", ROOT / "no-pixels")
    (ROOT / "head/bare").write_bytes((ROOT / "head/b.dcm").read_bytes()[132:])
    shutil.copy(SAMPLES / "dicomdirtests/DICOMDIR", ROOT)
    (ROOT / "README").write_text("Scans of two parts of the body. " * 30)


def series():
    """Neither the names nor the instance numbers are in the order of the positions."""
    syntaxes = [None, uid.RLELossless, uid.DeflatedExplicitVRLittleEndian, None]
    axial = [
        write(
            f"train/ill/p1/{name}",
            [-10, 20, 2.5 * at - 5],
            syntax=syntaxes[at],
            RescaleSlope=0.5 + at,
            InstanceNumber=9 - at,
            # This puts the series beyond the first bytes that are read.
            StrainAdditionalInformation="c" * 20_000 * at,
        )
        for at, name in enumerate(["IM10", "IM9", "IM2", "IM3"])
    ]
    # The normal of these rows and columns points to the patient's right, against x.
    plane = {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}
    sagittal = [write(f"val/well/b{at}.dcm", [6 - 3 * at, 0, 0], "1.4", **plane) for at in range(3)]
    tilted = [write(f"val/well/c{at}.dcm", [0, at, 2 * at], "1.5") for at in range(2)]
    alone = [write("val/well/d.dcm", [0, 0, 0], "1.6", SliceThickness=7)]
    return [axial, sagittal, tilted, alone]


def faults():
    for name, position, attributes in [
        ("gap", [0, 0, 4], {}),
        ("stray", [0, 5, 2], {}),
        ("twice", [0, 0, 1], {}),
        ("size", [0, 0, 2], {"shape": (4, 3)}),
        ("frames", [0, 0, 2], {"shape": (2, 3, 4)}),
        ("turned", [0, 0, 2], {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}),
        ("spacing", [0, 0, 2], {"PixelSpacing": [1, 1]}),
        ("nowhere", None, {}),
        ("sound", [0, 0, 2.01], {}),
    ]:
        number = uid.generate_uid()
        write(f"{name}/a.dcm", [0, 0, 0], number)
        write(f"{name}/b.dcm", [0, 0, 1], number)
        write(f"{name}/c.dcm", position, number, **attributes)


print(json.dumps({"unnamed": unnamed, "series": series, "faults": faults}[JOB]()))
