"""Small media files, from other programs' encoders."""

import gzip
import io
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import pydicom
import tifffile
from PIL import Image, PngImagePlugin
from pydicom import uid

PIXELS = np.arange(6 * 9 * 3, dtype="u1").reshape(6, 9, 3)


def image(mode: str, name: str, **options: object) -> bytes:
    file, picture = io.BytesIO(), Image.fromarray(PIXELS)
    picture = picture.quantize(4) if mode == "P" else picture.convert(mode)
    picture.save(file, name, **options)
    return file.getvalue()


def images() -> Iterator[bytes]:
    turned = Image.Exif()
    turned[0x0112] = 6
    for name, modes in {
        "JPEG": "L RGB CMYK",
        "PNG": "1 LA P RGBA I;16",
        "WEBP": "RGB RGBA",
        "BMP": "1 P RGB RGBA",
        "GIF": "L P",
        "PPM": "1 L RGB I;16",
        "TIFF": "1 P RGB CMYK F",
    }.items():
        yield from (image(mode, name) for mode in modes.split())
        yield image("RGB", name, exif=turned, progressive=True, lossless=True)
    yield from (b"P1 2 1 01", b"P2 # a\n2 1 300 7 300", b"P3 1 1 9 1 2 3")
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", 'tiff:Orientation="6"', zip=True)
    chunks.add_text("Raw profile type exif", f"\nexif\n1\n{turned.tobytes().hex()}")
    yield image("L", "PNG", pnginfo=chunks)
    for compression in ("tiff_lzw", "packbits", "jpeg"):
        yield image("RGB", "TIFF", compression=compression)
    for options in (
        {"tile": (16, 16), "compression": "zlib", "predictor": True},
        {"planarconfig": "separate", "byteorder": ">", "rowsperstrip": 2},
        {"bigtiff": True},
    ):
        file = io.BytesIO()
        pixels = PIXELS.transpose(2, 0, 1) if "planarconfig" in options else PIXELS
        tifffile.imwrite(file, pixels.astype("u2"), photometric="rgb", metadata=None, **options)
        yield file.getvalue()


def ffmpeg(source: str, *recipes: str) -> Iterator[bytes]:
    """Each recipe is some options, then a file's name."""
    with tempfile.TemporaryDirectory() as folder:
        for recipe in recipes:
            command = f"ffmpeg -v error -y -f lavfi -i {source} -bitexact {recipe}".split()
            subprocess.run(command, cwd=folder, check=True, stdin=subprocess.DEVNULL)
            yield Path(folder, command[-1]).read_bytes()


def videos() -> Iterator[bytes]:
    # Without the encoder's notes on its settings, which would be most of the file.
    h264 = "-c:v libx264 -pix_fmt yuv420p -g 4 -bf 2 -bsf:v filter_units=remove_types=6"
    return ffmpeg(
        "testsrc=s=16x16:r=10:d=0.7",
        f"{h264} a.mp4",
        f"{h264} -movflags frag_keyframe+empty_moov a.mp4",
        f"{h264} -movflags frag_keyframe+default_base_moof+negative_cts_offsets a.mp4",
        f"{h264} -output_ts_offset 1 a.mov",
        f"{h264} a.mkv",
        f"{h264} -live 1 a.mkv",
        "-c:v libx265 -pix_fmt yuv420p -x265-params info=0:log-level=none:keyint=4 a.mp4",
        "-c:v libvpx -auto-alt-ref 0 a.webm",
        "-c:v libvpx-vp9 -pix_fmt yuv420p a.webm",
        "-c:v libaom-av1 -pix_fmt yuv420p -cpu-used 8 a.mkv",
        "-c:v mpeg4 -bf 1 a.mp4",
        "-c:v mjpeg -frames 2 a.mov",
    )


def sounds() -> Iterator[bytes]:
    codings = ("pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_f32le", "pcm_mulaw", "adpcm_ima_wav")
    return ffmpeg(
        "sine=r=8000:d=0.005",
        *(f"-c:a {coding} -ac 2 a.wav" for coding in codings),
        "-rf64 always a.wav",
        "-metadata_header_padding 0 a.flac",
        "-c:a flac a.ogg",
        "-b:a 8k a.mp3",
        "-c:a libvorbis a.ogg",
    )


def dicom(pixels: np.ndarray, colours: str, syntax: uid.UID, frame: bytes = b"") -> bytes:
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2"
    dataset.ReferencedImageSequence = [pydicom.Dataset()]
    dataset.ReferencedImageSequence[0].ReferencedSOPInstanceUID = "1.3"
    dataset["ReferencedImageSequence"].is_undefined_length = colours == "RGB"
    dataset.SeriesInstanceUID, dataset.SliceThickness, dataset.PixelSpacing = "1.4", 2, [1, 1]
    dataset.ImagePositionPatient, dataset.ImageOrientationPatient = [0, 0, 0], [1, 0, 0, 0, 1, 0]
    bits = 12 if pixels.itemsize == 2 else 8
    dataset.set_pixel_data(pixels, colours, bits, generate_instance_uid=False)
    if syntax == uid.RLELossless:
        dataset.compress(syntax, generate_instance_uid=False)
    if frame:
        dataset.PixelData = pydicom.encaps.encapsulate([frame])
        dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = syntax
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def volumes() -> Iterator[bytes]:
    small = PIXELS[:2, :3]
    yield dicom(small.astype("i2"), "MONOCHROME2", uid.ExplicitVRLittleEndian)
    yield dicom(small, "RGB", uid.ImplicitVRLittleEndian)
    yield dicom(small, "YBR_FULL", uid.DeflatedExplicitVRLittleEndian)
    yield dicom(small, "RGB", uid.RLELossless)
    yield dicom(small.astype("u2"), "MONOCHROME1", uid.RLELossless)
    yield dicom(PIXELS[..., 0], "MONOCHROME2", uid.JPEGBaseline8Bit, image("L", "JPEG"))
    yield dicom(PIXELS, "RGB", uid.JPEG2000, image("RGB", "JPEG2000", no_jp2=True))
    deep = PIXELS[..., 0].astype("u2")
    lossless = imagecodecs.jpeg8_encode(deep, lossless=True, bitspersample=12)
    yield dicom(deep, "MONOCHROME2", uid.JPEGLossless, bytes(lossless))
    for kind, order in ((nibabel.Nifti1Image, "<"), (nibabel.Nifti2Image, ">")):
        volume = kind(
            small.astype("i2"), np.eye(4), kind.header_class(endianness=order), dtype="i2"
        )
        yield volume.to_bytes()
        volume.header.set_slope_inter(0.5, 1)
        yield gzip.compress(volume.to_bytes(), 0, mtime=0)


def point_clouds() -> Iterator[bytes]:
    header = (
        "ply\nformat {} 1.0\ncomment a\nelement vertex 2\nproperty float x\nproperty double y\n"
        "property short z\nproperty uchar red\nelement face 1\n"
        "property list uchar int v\nend_header\n"
    )
    yield header.format("ascii").encode() + b"1.5 2 3 4\n5 6 -7 8\n2 0 1\n"
    for name, order in (("binary_little_endian", "<"), ("binary_big_endian", ">")):
        body = struct.pack(f"{order}fdhBfdhBBii", 1, 2, 3, 4, 5, 6, 7, 8, 2, 0, 1)
        yield header.format(name).encode() + body


TARGETS = {
    "image": (b"i", images),
    "video": (b"v", videos),
    "audio": (b"a", sounds),
    "volume": (b"m", volumes),
    "ply": (b"p", point_clouds),
}
