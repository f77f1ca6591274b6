"""Writes NAME.raw, and prints `path, tolerance, dtype, shape` for each compressed DICOM file.

A file that must be refused has the words of its error in place of all but its path.
"""

import io
import itertools
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

warnings.simplefilter("ignore")
SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
NUMBERS = itertools.count()
random = np.random.default_rng(0)


def case(path, array, tolerance=0):
    array.tofile(f"{path.name}.raw")
    print(path, tolerance, array.dtype.name, *array.shape, sep="\t")


def write(array, colours, bits, syntax, frames, **options):
    dataset = pydicom.dcmread(SAMPLES / "CT_small.dcm")
    dataset.set_pixel_data(array, colours, bits)
    dataset.PixelData = encapsulate(frames, **options)
    dataset["PixelData"].is_undefined_length, dataset["PixelData"].VR = True, "OB"
    dataset.file_meta.TransferSyntaxUID = syntax
    path = Path(f"{next(NUMBERS)}-{syntax.keyword}-{array.dtype}-{bits}.dcm")
    dataset.save_as(path)
    return path


for path in sorted(SAMPLES.glob("*.dcm")):
    dataset = pydicom.dcmread(path, force=True)
    syntax = dataset.file_meta.get("TransferSyntaxUID", "")
    if not syntax.startswith("1.2.840.10008.1.2.4.") or "PixelData" not in dataset:
        continue
    frame = get_frame(dataset.PixelData, 0, number_of_frames=dataset.get("NumberOfFrames", 1))
    if syntax in uid.JPEGLSTransferSyntaxes:
        print(path, "JPEG-LS pixels", sep="\t")
    elif path.name == "JPEG2000-embedded-sequence-delimiter.dcm":
        # Its frame's header was overwritten on purpose.
        print(path, "damaged", sep="\t")
    elif path.name == "GDCMJ2K_TextGBR.dcm":
        # Pillow refuses the JP2 boxes around its codestream.
        case(path, imagecodecs.jpeg2k_decode(frame[frame.index(b"\xff\x4f\xff\x51") :]))
    elif syntax == uid.JPEGLosslessSV1:
        case(path, pydicom.dcmread(SAMPLES / "SC_rgb_rle.dcm").pixel_array)
    elif syntax == uid.JPEGExtended12Bit:
        # Pillow has no 12 bits. The two files have one image, and one's scan header is wrong.
        sound = get_frame(pydicom.dcmread(SAMPLES / "JPGExtended.dcm").PixelData, 0)
        case(path, imagecodecs.jpeg8_decode(sound))
    else:
        array = pydicom.pixels.pixel_array(dataset, decoding_plugin="pillow")
        case(path, array, int(syntax == uid.JPEG2000))

for bits, signed in itertools.product([6, 8, 10, 12, 14, 16], [False, True]):
    size, low = (1 if bits <= 8 else 2), -(2 ** (bits - 1)) * signed
    array = random.integers(low, low + 2**bits, (3, 37, 45)).astype(f"{'ui'[signed]}{size}")
    unsigned = array.view(f"u{size}") & (2**bits - 1)
    frames = [
        imagecodecs.jpeg8_encode(frame, lossless=True, predictor=predictor, bitspersample=bits)
        for frame, predictor in zip(unsigned, [1, 4, 7], strict=True)
    ]
    options = {"fragments_per_frame": 1 + 2 * signed, "has_bot": bits > 10}
    case(write(array, "MONOCHROME2", bits, uid.JPEGLossless, frames, **options), array)
    frames = [
        imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True, bitspersample=bits)
        for frame in array
    ]
    case(write(array, "MONOCHROME2", bits, uid.JPEG2000Lossless, frames, **options), array)

for colours, options in [("MONOCHROME2", {}), ("YBR_FULL_422", {"subsampling": 1}), ("RGB", {})]:
    grey, file = colours == "MONOCHROME2", io.BytesIO()
    array = random.integers(0, 256, (21, 30) if grey else (21, 30, 3), "u1")
    Image.fromarray(array).save(file, "JPEG", **options)
    path = write(array, colours, 8, uid.JPEGBaseline8Bit, [file.getvalue()])
    case(path, pydicom.pixels.pixel_array(path, decoding_plugin="pillow"))
print(write(array[1:], "RGB", 8, uid.JPEGBaseline8Bit, [file.getvalue()]), "shape", sep="\t")
print(write(array, "RGB", 8, uid.JPEGBaseline8Bit, [file.getvalue()[:-9]]), "truncated", sep="\t")
