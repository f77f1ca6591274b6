"""Writes files and Pillow's answers into the current folder, and prints one line for each case."""

import io
import itertools
import os
import random
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

JOB, DECODER = sys.argv[1].split()
# The pure-Rust decoder rounds its DCT and its chroma differently.
JPEG_TOLERANCE = 0 if DECODER == "exact" else 6
RANDOM = random.Random(1)
NUMBERS = itertools.count()


def case(path, action, array=None, tolerance=0):
    array = np.zeros(0) if array is None else array
    answer = f"{next(NUMBERS)}.raw"
    array.astype(array.dtype.newbyteorder("<")).tofile(answer)
    shape = " ".join(map(str, array.shape))
    print(path, action, answer, array.dtype.name, shape, tolerance, sep="\t")


def pixels(image):
    modes = {"1": "L", "P": "RGB", "CMYK": "RGB", "YCbCr": "RGB"}
    return np.atleast_3d(image.convert(modes[image.mode]) if image.mode in modes else image)


def compare(path, tolerance=0):
    opened = Image.open(path)
    tolerance = max(tolerance, JPEG_TOLERANCE if opened.format == "JPEG" else 0)
    image = ImageOps.exif_transpose(opened)
    array = pixels(image)
    case(path, "decode", array, tolerance)
    if image.mode in ("P", "1"):
        case(path, "mask", np.asarray(image).astype(np.uint8))
    if array.dtype != np.uint8:
        return
    height, width = (RANDOM.randint(side // 4 + 1, side) for side in array.shape[:2])
    top, left = RANDOM.randint(0, image.height - height), RANDOM.randint(0, image.width - width)
    region = f"{top} {left} {height} {width}"
    case(path, region, array[top : top + height, left : left + width], tolerance)
    to_height, to_width = RANDOM.choice([(224, 224), (57, 64), (9, 16)])
    crop = image.convert("RGB").crop((left, top, left + width, top + height))
    for number, (name, rounding) in enumerate([("NEAREST", 0), ("BILINEAR", 1), ("BICUBIC", 2)]):
        # Bicubic clips after each pass, and Pillow would choose their order by the sizes.
        across = crop.resize((to_width, height), Image.Resampling[name])
        resized = np.asarray(across.resize((to_width, to_height), Image.Resampling[name]))
        flips = RANDOM.randint(0, 3)
        resized = resized[:: -1 if flips & 2 else 1, :: -1 if flips & 1 else 1]
        action = f"{region} {to_height} {to_width} {number} {flips}"
        case(path, action, resized, tolerance + rounding)


def compare_truncated(path):
    file = Path(path).read_bytes()
    Path(f"cut-{path}").write_bytes(file[: RANDOM.randrange(len(file) - 16)])
    case(f"cut-{path}", "refuse")


def compare_with_ffmpeg(path):
    """Pillow narrows 16-bit colour."""
    layout, channels = {0: ("gray16", 1), 4: ("ya16", 2), 2: ("rgb48", 3), 6: ("rgba64", 4)}[
        path.read_bytes()[25]
    ]
    # FFmpeg would add an alpha channel for a transparent colour, and convert it away inexactly.
    transparent = b"tRNS" in path.read_bytes()
    layout = {"gray16": "ya16", "rgb48": "rgba64"}[layout] if transparent else layout
    command = [
        "ffmpeg",
        "-v",
        "error",
        "-i",
        path,
        "-f",
        "rawvideo",
        "-pix_fmt",
        layout + "be",
        "-",
    ]
    data = subprocess.run(command, check=True, capture_output=True).stdout
    width, height = Image.open(path).size
    case(path, "decode", np.frombuffer(data, ">u2").reshape(height, width, -1)[..., :channels])


def real():
    data = Path(os.environ["CENOTE_TEST_DATA"])
    for path in sorted((data / "images").glob("*/*")):
        if path.name == "testorig12.jpg" or (path.name == "testimgari.jpg" and DECODER != "exact"):
            case(path, "unsupported")
        elif path.suffix == ".png" and path.read_bytes()[24] == 16:
            compare_with_ffmpeg(path)
        elif path.suffix != ".txt":
            compare(path)
    for name in ("clothing", "coco", "yolo"):
        for path in RANDOM.sample(sorted((data / name).rglob("*.jpg")), 15):
            compare(path)


def picture():
    coarse = np.random.default_rng(1).integers(0, 256, (5, 6, 4), dtype=np.uint8)
    bands = [Image.fromarray(coarse[..., band]).resize((61, 43)) for band in range(4)]
    return Image.merge("RGBA", bands)


def variants():
    rgba = picture()
    rgb, grey = rgba.convert("RGB"), np.asarray(rgba.convert("L"))
    images = {mode: rgb.convert(mode) for mode in ("1", "L", "RGB", "CMYK")} | {
        "RGBA": rgba,
        "LA": rgba.convert("LA"),
        "P": rgb.quantize(200),
        "P4": rgb.quantize(4),
        "I;16": Image.fromarray(grey.astype(np.uint16) * 251),
        "I;16B": Image.fromarray((grey.astype(np.uint16) * 251).astype(">u2")),
        "I": Image.fromarray(grey.astype(np.int32) * -70_000),
        "F": Image.fromarray(grey.astype(np.float32) / 7),
    }

    def save(modes, extension, tolerance=0, **options):
        for mode in modes.split():
            path = f"{next(NUMBERS)}-{mode}.{extension}"
            images[mode].save(path, **options)
            compare(path, tolerance)
            if "append_images" not in options:
                compare_truncated(path)

    for progressive, subsampling in itertools.product([False, True], [0, 1, 2]):
        save("L RGB CMYK", "jpg", progressive=progressive, subsampling=subsampling)
    save("RGB", "jpg", keep_rgb=True)
    save("RGB", "jpg", restart_marker_blocks=2)
    save(
        "RGB",
        "jpg",
        format="MPO",
        save_all=True,
        append_images=[rgb.rotate(90)],
        tolerance=JPEG_TOLERANCE,
    )
    save("1 L LA P P4 RGB RGBA I;16", "png")
    save("RGB P", "png", save_all=True, append_images=[rgb.rotate(90).quantize(200)])
    save("RGB RGBA", "webp", lossless=True)
    for quality in range(10, 100, 15):
        save("RGB RGBA", "webp", quality=quality, method=quality % 7)
    save("RGB RGBA", "webp", save_all=True, append_images=[rgb.rotate(90)])
    save("RGB RGBA", "webp", lossless=True, save_all=True, append_images=[rgb.rotate(90)])
    save("1 L P P4 RGB RGBA", "bmp")
    save("1 L P P4", "gif")
    save("P", "gif", interlace=False, transparency=3)
    save("P", "gif", save_all=True, append_images=[rgb.rotate(90)])
    for compression in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"):
        save("1 L LA P RGB RGBA CMYK I;16 I;16B I F", "tif", compression=compression)
    save("1", "tif", compression="group4")
    save("1", "tif", compression="group4", tiffinfo={262: 0})
    save("1 L", "tif", tiffinfo={262: 0})
    save("L RGB", "tif", compression="jpeg", tolerance=6)
    save("RGB I;16", "tif", compression="tiff_lzw", tiffinfo={317: 2})
    save("RGB P", "tif", big_tiff=True)
    save("RGB", "tif", save_all=True, append_images=[rgb.rotate(90)])
    images["YCbCr"] = rgb.convert("YCbCr")
    save("YCbCr", "tif", compression="jpeg", tolerance=6)
    for orientation, extension in itertools.product(range(1, 9), ["jpg", "png", "webp", "tif"]):
        exif = Image.Exif()
        exif[274] = orientation
        save("RGB P" if extension == "png" else "RGB", extension, exif=exif)
    images["1"].save("fax.tif", compression="group3")
    case("fax.tif", "unsupported")
    save("1 L RGB", "ppm")
    scientific_tiffs()
    premultiplied_tiffs()
    rare_bitmaps()
    rare_netpbm()
    orientations_outside_exif()


def scientific_tiffs():
    """Layouts that Pillow does not write, checked against the arrays that they were made from."""
    layouts = [{}, {"tile": (16, 32)}, {"compression": "zlib", "rowsperstrip": 7}]
    dtypes = ["u1", "u2", "i2", "f2", "f4", "f8"]
    for dtype, bands, layout, planar, order in itertools.product(
        dtypes, [3, 4, 7], layouts, [False, True], "<>"
    ):
        array = np.random.default_rng(2).uniform(0, 250, (37, 45, bands)).astype(dtype)
        path = f"{next(NUMBERS)}-{dtype}-{bands}-{planar}-{'-'.join(layout)}.tif"
        tifffile.imwrite(
            path,
            array.transpose(2, 0, 1) if planar else array,
            photometric="rgb",
            planarconfig="separate" if planar else "contig",
            extrasamples=["unspecified"] * (bands - 3),
            predictor="compression" in layout and dtype[0] != "f",
            byteorder=order,
            **layout,
        )
        case(path, "decode", array)
        compare_truncated(path)


def premultiplied_tiffs():
    premultiplied = np.asarray(picture().convert("RGBa"))
    tifffile.imwrite("alpha.tif", premultiplied, photometric="rgb", extrasamples=["assocalpha"])
    compare("alpha.tif")

    extra = np.dstack([premultiplied, premultiplied[..., 0]])
    tifffile.imwrite("extra.tif", extra, photometric="rgb", extrasamples=[1, 0])
    case("extra.tif", "decode", np.dstack([pixels(Image.open("extra.tif")), extra[..., 4]]))
    for order, planar in itertools.product("<>", ["contig", "separate"]):
        path, deep = f"{next(NUMBERS)}-alpha.tif", premultiplied.astype("u2") * 257
        deep = deep if planar == "contig" else deep.transpose(2, 0, 1)
        tifffile.imwrite(
            path, deep, photometric="rgb", extrasamples=[1], byteorder=order, planarconfig=planar
        )
        # Pillow keeps 8 bits of the 16.
        case(path, "decode", pixels(Image.open("alpha.tif")).astype("u2") * 257, 256)


def rare_netpbm():
    """Text, comments, and greatest values that do not fill their bytes."""
    random = np.random.default_rng(3)
    for magic, white in itertools.product("2356", [1, 10, 100, 255, 256, 1023, 65535]):
        channels, is_deep = (3 if magic in "36" else 1), white > 255
        values = random.integers(0, white + 1, (7, 11, channels)).astype(">u2" if is_deep else "u1")
        text = " \r\n".join(map(str, values.flat)).encode() + b"\n"
        path = Path(f"{next(NUMBERS)}-{magic}-{white}.pnm")
        header = f"P{magic}\n# 12 by 5\n11\t7 # wide\r\n{white}\n".encode()
        path.write_bytes(header + (text if magic in "23" else values.tobytes()))
        if channels == 1:
            case(path, "mask", values[..., 0])
        if not is_deep:
            compare(path)
        elif channels == 1:
            case(path, "decode", pixels(Image.open(path)).astype("u2"))
        else:
            case(path, "decode", pixels(Image.open(path)).astype("u2") * 257, 129)
        Path(f"cut-{path}").write_bytes(path.read_bytes()[:-12])
        case(f"cut-{path}", "refuse")
    Path("digits.pbm").write_bytes(b"P1 3 2\n01 1 # a comment\n100")
    compare("digits.pbm")


def orientations_outside_exif():
    image, upright, other = picture().convert("RGB"), Image.Exif(), Image.Exif()
    upright[274], other[271] = 1, "a maker"

    def save(extension, **options):
        path = f"{next(NUMBERS)}-turned.{extension}"
        image.save(path, **options)
        compare(path)

    def chunk(method, *arguments, **options):
        chunks = PngImagePlugin.PngInfo()
        getattr(chunks, method)(*arguments, **options)
        return chunks

    key = "XML:com.adobe.xmp"
    for xmp in ('<a tiff:Orientation="6"/>', "<tiff:Orientation>3</tiff:Orientation>"):
        for exif in (b"", upright, other):
            save("jpg", xmp=xmp.encode(), exif=exif)
            save("webp", xmp=xmp.encode(), exif=exif, lossless=True)
            save("png", pnginfo=chunk("add_itxt", key, xmp, "en", "xmp"), exif=exif)
        for method in ("add_text", "add_itxt"):
            save("png", pnginfo=chunk(method, key, xmp, zip=True))
        save("tif", tiffinfo={700: xmp.encode()}, compression="tiff_lzw")
    other[274] = 8
    digits = other.tobytes().hex()
    profile = f"\nexif\n{len(digits) // 2:8}\n{digits[:40]}\n{digits[40:]}\n"
    for is_compressed in (False, True):
        save("png", pnginfo=chunk("add_text", "Raw profile type exif", profile, is_compressed))
    save("png", pnginfo=chunk("add", b"tEXt", b"exif\0" + other.tobytes()))


def rare_bitmaps():
    """A 4-bit and two run-length encoded BMPs, and a GIF whose frame is smaller than its canvas."""
    palette = bytes(RANDOM.randrange(256) for _ in range(64))
    for bits, compression, rows in [
        (4, 0, "01234500 fedcba00"),
        (8, 1, "0307 0003 010203 00 0000 0609 0000 0001"),
        (4, 2, "0612 0000 0004 3456 02ff 0000 0001"),
    ]:
        data = bytes.fromhex(rows)
        info = struct.pack("<IiiHHIIiiII", 40, 6, 2, 1, bits, compression, len(data), 0, 0, 16, 0)
        path = Path(f"{next(NUMBERS)}.bmp")
        path.write_bytes(
            b"BM" + struct.pack("<III", 118 + len(data), 0, 118) + info + palette + data
        )
        compare(path)
    whole = io.BytesIO()
    picture().convert("RGB").quantize(16).save(whole, "GIF")
    file = bytearray(whole.getvalue())
    at = file.index(b"," + struct.pack("<4H", 0, 0, 61, 43))
    file[6:10], file[at + 1 : at + 5] = struct.pack("<HH", 80, 45), struct.pack("<HH", 7, 5)
    Path("inset.gif").write_bytes(file)
    compare("inset.gif")


def damage():
    for options in ({}, {"progressive": True}, {"restart_marker_blocks": 2}):
        whole = io.BytesIO()
        picture().convert("RGB").save(whole, "JPEG", quality=95, **options)
        for _ in range(200):
            file = bytearray(whole.getvalue())
            at = RANDOM.randrange(file.index(b"\xff\xda") + 14, len(file) - 4)
            file[at : at + 2] = [RANDOM.choice([255, RANDOM.randrange(256)]), RANDOM.randrange(256)]
            path = Path(f"{next(NUMBERS)}.jpg")
            path.write_bytes(file)
            try:
                array = pixels(Image.open(path))
            except OSError:
                case(path, "error")
            else:
                # Pillow shows grey after a stray segment; we may refuse the file instead.
                stray_segment = any(file[i] == 255 and file[i + 1] >= 0xC0 for i in (at, at + 1))
                case(path, "decode or refuse" if stray_segment else "decode", array)


{"real": real, "variants": variants, "damage": damage}[JOB]()
