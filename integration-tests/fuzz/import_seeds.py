"""Small folders in each format that Cenote imports."""

import gzip
import io
import json
import struct
import tarfile
import zipfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from media_seeds import image

Folder = dict[str, str | bytes]

# The fuzz target puts an 8 × 6 picture in its place.
PNG = "PNG"


def inputs(name: str, folders: Iterator[Folder]) -> Iterator[bytes]:
    """Each folder twice: with its format detected, and with it named and bad rows skipped."""
    for folder in folders:
        files = b"".join(
            f"\n==> {path}\n".encode() + (body.encode() if isinstance(body, str) else body)
            for path, body in folder.items()
        )
        yield from (files, f"{name} skip".encode() + files)


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def folder() -> Iterator[Folder]:
    yield {
        "train/cat/a b.png": PNG,
        "train/dog/é.JPG": PNG,
        "val/cat/._1.png": "",
        "val/3.png": PNG,
    }
    yield {"a.png": PNG, "metadata.csv": "file_name,label\na.png,cat\n"}
    yield {"train/images/a.png": PNG, "train/masks/a_mask.png": PNG, "train.txt": "a 1 2\n"}
    yield {"ant/1.npy": array_file(np.eye(2)), "bee/2.npy": array_file(np.eye(3))}
    shapes = [
        {"label": "a", "shape_type": sort, "points": [[1, 1], [4, 2], [2, 5]][:count]}
        for sort, count in (("rectangle", 2), ("circle", 2), ("polygon", 3), ("point", 1))
    ]
    yield {"a.png": PNG, "a.txt": "A cat", "a.json": compact({"shapes": shapes})}


def coco() -> Iterator[Folder]:
    category = {"id": 3, "name": "cat", "keypoints": ["nose", "eye"], "skeleton": [[1, 2]]}
    box = {"category_id": 3, "bbox": [1, 2, 4, 3], "area": 12, "iscrowd": 0}
    for annotation in (
        box | {"segmentation": [[1, 2, 5, 2, 5.5, 5, 1, 5]]},
        box | {"segmentation": [[1, 2], [5, 2], [5, 5]], "keypoints": [1, 2, 0.5]},
        box | {"segmentation": {"size": [6, 8], "counts": [1, 2, 45]}},
        {"category_id": 3, "segmentation": {"size": [6, 8], "counts": "12]1"}},
        box | {"keypoints": [1, 2, 2, 0, 0, 0], "num_keypoints": 1, "score": 0.5},
        {"caption": "A cat"},
    ):
        document = {
            "images": [{"id": 1, "file_name": "a.png", "height": 6, "width": 8}],
            "annotations": [{"id": 7, "image_id": 1} | annotation],
            "categories": [category],
        }
        yield {"a.png": PNG, "a.json": compact(document)}


def yolo() -> Iterator[Folder]:
    for config, labels in (
        ("names: [a, b]\nnc: 2", "1 0.5 0.5 0.2 0.2\r\n\n0 .1 .1 .1 .1 0.9"),
        ("names:\n  0: &a a\n  2: b", "2 0.1 0.1 0.9 0.1 0.5 0.9"),
        ("names: [a]\nkpt_shape: [2, 3]", "0 0.5 0.5 0.2 0.2 0.1 0.1 2 0 0 0"),
        ("names: [a]\nkpt_shape: [1, 3]", "0 0.5 0.5 0.2 0.2 0.1 0.1 0.4 0.9 7"),
        ("val: images\nextra_columns: [score, track_id]", "0 0.1 0.1 0.9 0.1 0.5 0.9 0.8 1"),
    ):
        config = f"path: .\ntrain: images\n{config}"
        yield {"images/a.png": PNG, "labels/a.txt": labels, "data.yaml": config}
    yield {"a.png": PNG, "a.txt": "1 0.5 0.5 1 1", "classes.txt": "a\nb", "train.txt": "./a.png"}
    yield {"a.png": PNG, "a.txt": "1 0.5 0.5 1 1", "a.data": "valid = b.txt", "b.txt": "x/a.png"}


def voc() -> Iterator[Folder]:
    yield {
        "JPEGImages/a.png": PNG,
        "SegmentationClass/a.png": PNG,
        "ImageSets/Main/train.txt": "a\n",
        "Annotations/a.xml": "<annotation><size><width>8</width><height>6</height></size><object>"
        "<name>a &amp; b</name><difficult>1</difficult><bndbox><xmin>1</xmin><ymin>2</ymin>"
        "<xmax>5.5</xmax><ymax>4</ymax></bndbox></object></annotation>",
    }
    yield {
        "JPEGImages/a.png": PNG,
        "SegmentationClass/a.png": image("RGB", "PNG"),
        "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\na:128,0,0::\nb:::",
    }


def array_file(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def webdataset() -> Iterator[Folder]:
    for dialect, members in (
        (tarfile.USTAR_FORMAT, {"a.png": image("L", "PNG"), "a.cls": b"1"}),
        (tarfile.GNU_FORMAT, {"a.b/c.seg.npy": array_file(np.eye(2)), "d" * 101 + ".txt": b"a"}),
        (tarfile.PAX_FORMAT, {"é.json": b'{"a":[1,2]}'}),
    ):
        file = io.BytesIO()
        with tarfile.open(fileobj=file, mode="w", format=dialect) as archive:
            for name, body in members.items():
                header = tarfile.TarInfo(name)
                header.size = len(body)
                archive.addfile(header, io.BytesIO(body))
            length = file.tell() + 1024
        yield {"a.tar": file.getvalue()[:length]}
    yield {"a.tar.gz": gzip.compress(file.getvalue(), mtime=0)}


def tfrecord() -> Iterator[Folder]:
    def field(number: int, body: bytes) -> bytes:
        size = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
        return bytes([number << 3 | 2, *size]) + body

    def example(features: dict[bytes, tuple[int, bytes]]) -> bytes:
        entries = (
            field(1, field(1, name) + field(2, field(sort, field(1, values))))
            for name, (sort, values) in features.items()
        )
        record = field(1, b"".join(entries))
        # The fuzz target fills in the checksums.
        return struct.pack("<QI", len(record), 0) + record + bytes(4)

    first = {b"text": (1, b"a"), b"x": (2, struct.pack("<2f", 1, 2)), b"label": (3, b"\x01")}
    yield {"a.tfrecord": example(first) + example({b"label": (3, b"\x02\x03")})}
    yield {"a.tfrecord": example({b"image/encoded": (1, image("L", "PNG"))})}


def parquet() -> Iterator[Folder]:
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["a", "b"]}}
    hugging_face = {"huggingface": compact({"info": {"features": features}})}
    picture = {"bytes": image("L", "PNG"), "path": "a.png"}
    for table in (
        pa.table({"n": [1, None], "text": ["a", "b"], "at": pa.array([1, 2], pa.timestamp("ms"))}),
        pa.table({"lists": [[[1.5], [2.0]], None], "pair": [{"a": True}, None]}),
        pa.table({"image": [picture], "label": [1]}, metadata=hugging_face),
        pa.table({"file_name": ["a.png"], "x": [[1, None]]}),
    ):
        file = io.BytesIO()
        with pq.ParquetWriter(
            file, table.schema, compression="none", write_statistics=False, store_schema=False
        ) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata(table.schema.metadata or {})
        yield {"a.parquet": file.getvalue()}
    yield {"a.png": PNG, "metadata.parquet": file.getvalue()}


def archive() -> Iterator[Folder]:
    members = {"cat/a.png": image("L", "PNG"), "dog/é.png": image("L", "PNG")}
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as packed:
            for name, body in members.items():
                packed.writestr(zipfile.ZipInfo(name), body, method)
        yield {"a.zip": file.getvalue()}
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        header, link = tarfile.TarInfo("cat/a.png"), tarfile.TarInfo("dog")
        header.size = len(members["cat/a.png"])
        tar.addfile(header, io.BytesIO(members["cat/a.png"]))
        link.type, link.linkname = tarfile.SYMTYPE, "cat"
        tar.addfile(link)
        length = file.tell() + 1024
    yield {"a.tar": file.getvalue()[:length]}


def arrow() -> Iterator[Folder]:
    table = pa.table({"x": [[1.5], None], "name": pa.array(["a", "b"]).dictionary_encode()})
    for start, compression in ((pa.ipc.new_stream, None), (pa.ipc.new_file, "lz4")):
        file = io.BytesIO()
        options = pa.ipc.IpcWriteOptions(compression=compression)
        with start(file, table.schema, options=options) as writer:
            writer.write_table(table)
        yield {"a.arrow": file.getvalue()}
    yield {
        "dataset_dict.json": compact({"splits": ["train"]}),
        "train/a.arrow": file.getvalue(),
        "train/dataset_info.json": compact({"features": {"x": {"_type": "Value"}}}),
        "train/state.json": compact({"_data_files": [{"filename": "a.arrow"}]}),
    }


def idx() -> Iterator[Folder]:
    yield {
        "train-images-idx3-ubyte": struct.pack(">4I", 0x803, 2, 1, 2) + b"abcd",
        "train-labels-idx1-ubyte": struct.pack(">2I", 0x801, 2) + bytes([0, 3]),
    }
    yield {"a-idx2-float": struct.pack(">3I2f", 0xD02, 1, 2, 0.5, 1)}


def csv() -> Iterator[Folder]:
    yield {"a.png": PNG, "a.csv": 'id,image,label,x\n007,a.png,cat,1\n8,.\\a.png,"a\n""b",2.5\n'}
    yield {"a.csv": "\ufeffA title\r\n\r\nx;y;at\r\n1,5;true;2020-01-02T03:04:05Z\r\n2;;\r\n"}
    yield {"a.tsv": "x\ty\n[1, 2]\té\n".encode("utf-16")}
    yield {"a.tsv": 'n\ts\tday\n1\t"a\t31/01/2024\n2\tb"\t5 Feb 2024 1:30 PM\n'}


def jsonl() -> Iterator[Folder]:
    rows = [{"n": 1, "x": [[1, 2.5]], "at": "2020-01-02"}, {"n": None, "x": [], "o": {"a": ["b"]}}]
    yield {"a.jsonl": "\n".join(map(compact, rows))}
    yield {"a.png": PNG, "a.jsonl": compact({"file_name": "a.png", "label": "cat", "ok": True})}


def npy() -> Iterator[Folder]:
    grid = np.arange(6).reshape(2, 3)
    for array in (
        np.asfortranarray(grid.astype(">i2")),
        grid.astype("f2"),
        np.array(True),
        np.array(["a", "bc"]),
        np.array([1], "M8[s]"),
        np.zeros(2, [("a", "u1"), ("b", "f4", 2)]),
    ):
        yield {"a.npy": array_file(array)}
    for save in (np.savez, np.savez_compressed):
        file = io.BytesIO()
        save(file, x=grid, y=grid[:, 0])
        yield {"a.npz": file.getvalue()}


def deeplake() -> Iterator[Folder]:
    def packed(layout: str, *numbers: int) -> bytes:
        return b"\x053.9.0" + struct.pack(f"<{layout}", *numbers)

    def chunk(shape: list[int], sample: bytes, count: int = 1) -> bytes:
        last = count - 1
        numbers = [1, len(shape) + 1, *shape, last, 1, len(sample), 0, last]
        return packed(f"{len(numbers)}I", *numbers) + sample * count

    def tensor(htype: str, shape: list[int], sample: bytes, **more: object) -> Folder:
        meta = {"htype": htype, "dtype": "uint8", "min_shape": shape, "max_shape": shape}
        return {
            "dataset_meta.json": compact({"tensors": ["x"]}),
            "x/tensor_meta.json": compact(meta | {"length": 2} | more),
            "x/chunks_index/unsharded": packed("B2Q", 8, 10, 1),
            "x/chunks/a": chunk(shape, sample, 2),
        }

    yield tensor("generic", [2], b"\x02\0\0\0\x20ab", sample_compression="lz4")
    yield tensor("class_label", [1], b"\0") | {"x/tensor_info.json": '{"class_names":["a"]}'}
    yield tensor("tag", [1], b'["a"]')
    yield tensor("binary_mask", [1, 2, 2], b"\0\1\0\1", dtype="bool")
    yield tensor("polygon", [1, 3, 2], b"\1\0\3\0abcdef", dtype="uint8")
    yield tensor("image", [6, 9, 1], image("L", "PNG"), sample_compression="png")
    yield tensor("generic", [2], b"ab", is_sequence=True) | {
        "x/sequence_index/unsharded": packed("3I", 2, 0, 0)
    }
    yield tensor("generic", [2, 3], b"", length=1) | {
        "x/chunks_index/unsharded": packed("B4I", 4, 10, 0, 11, 0),
        "x/tiles_index/unsharded": packed("7Q", 1, 2, 0, 2, 3, 2, 2),
        "x/chunks/a": chunk([2, 2], b"abcd"),
        "x/chunks/b": chunk([2, 1], b"ef"),
    }
    history = {"commits": {"b": {"parent": None}}, "branches": {"main": "b"}}
    files = tensor("text", [1], b"a") | {"x/chunk_set": "a"}
    yield {f"versions/b/{path}": body for path, body in files.items()} | {
        "dataset_meta.json": "{}",
        "version_control_info.json": compact(history),
    }


TARGETS = {
    make.__name__: make
    for make in (folder, coco, yolo, voc, webdataset, tfrecord, parquet, csv, jsonl, npy, deeplake)
} | {make.__name__: make for make in (archive, arrow, idx)}
