"""Writes NAME.raw and prints `path, dtype, shape` for each file that the test should decode."""

import sys
import warnings
from pathlib import Path

import nibabel
import numpy as np
import pydicom

warnings.simplefilter("ignore")
out, given = Path(sys.argv[1]), [Path(path) for path in sys.argv[2:]]
random = np.random.default_rng(0)


def niftis():
    for number, (kind, order, dtype, shape, scaling) in enumerate(
        [
            (nibabel.Nifti1Image, "<", "u1", (70,), None),
            (nibabel.Nifti1Image, ">", "f8", (40, 1, 35), None),
            (nibabel.Nifti1Image, "<", "u2", (3, 4, 5, 2, 3), (0.3, -7.0)),
            (nibabel.Nifti1Image, "<", "f4", (3, 4, 5), (2.5, 1.0)),
            (nibabel.Nifti2Image, ">", "i8", (2, 3, 1, 4), None),
            (nibabel.Nifti2Image, "<", "i1", (5, 6), (1.0, 0.5)),
        ]
    ):
        data = (random.random(shape) * 100).astype(dtype)
        image = kind(data, np.eye(4), kind.header_class(endianness=order), dtype=dtype)
        if scaling:
            image.header.set_slope_inter(*scaling)
        yield image, f"{number}.nii" + ".gz" * (number % 2)
    colours = random.integers(0, 256, (4, 5, 6, 3), "u1")
    colours = colours.view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]
    yield nibabel.Nifti1Image(colours, np.eye(4)), "rgb.nii"


def noisy_high_bits(signed):
    dataset = pydicom.dcmread(samples / "CT_small.dcm")
    dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 12, 11, signed
    dataset.PixelData = random.bytes(len(dataset.PixelData))
    return dataset


samples = Path(pydicom.__file__).parent / "data" / "test_files"
for image, name in niftis():
    nibabel.save(image, out / name)
    given.append(out / name)
for signed in (0, 1):
    noisy_high_bits(signed).save_as(out / f"{signed}.dcm")
    given.append(out / f"{signed}.dcm")
for pattern in (
    "ExplVR_BigEnd.dcm",
    "MR_small_padded.dcm",
    "SC_rgb_rle*.dcm",
    "SC_rgb_small_odd.dcm",
    "SC_rgb_small_odd_big_endian.dcm",
    "SC_ybr_full_422_uncompressed.dcm",
    "examples_overlay.dcm",
    "examples_palette.dcm",
    "examples_rgb_color.dcm",
    "image_dfl.dcm",
    "liver*.dcm",
    "rtdose*.dcm",
):
    given += sorted(samples.glob(pattern))

for number, path in enumerate(given):
    if path.suffix == ".dcm":
        array = pydicom.dcmread(path).pixel_array
    else:
        array = np.asanyarray(nibabel.load(path).dataobj)
    if array.dtype.names:
        array = np.stack([array[name] for name in array.dtype.names], -1)
    (out / f"{number}.raw").write_bytes(array.astype(array.dtype.newbyteorder("<")).tobytes())
    print(path, array.dtype.name, *array.shape, sep="\t")
