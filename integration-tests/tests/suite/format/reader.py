"""A reader of Cenote datasets, written from docs/format.md.

`reader.py DATASET REF` prints each column as JSON, by row id. A sample is its dtype, shape and
codec with the CRC-32 of its bytes; labels are class numbers and sequences are lists.
"""

import functools
import itertools
import json
import pathlib
import sys
import zlib

import msgpack
import numpy as np
import zstandard

ROOT = pathlib.Path(sys.argv[1])


def record(data, sort):
    assert zlib.crc32(data[:-4]) == int.from_bytes(data[-4:], "little")
    assert data[:5] == b"CNT" + sort + b"\1" and data[5] in (0, 1)
    return msgpack.unpackb(zstandard.decompress(data[6:-4]) if data[5] else data[6:-4])


@functools.cache
def whole(path):
    return (ROOT / path).read_bytes()


def follow(extent, sort):
    data = whole(extent["object"])[extent["offset"] :][: extent["length"]]
    assert int.from_bytes(data[-4:], "little") == extent["crc"]
    return record(data, sort)


def entry(slot):
    found = record(whole(f"log/{slot:010}.entry"), b"E")
    features = {"branch_table", "codec_pnm", "codec_tiff_straight"}
    assert found["slot"] == slot and set(found.get("reader_features", [])) <= features
    return found


def table_of_branches(slot, digits=""):
    if slot is None:
        return {}
    node = entry(slot)["branch_nodes"][digits]
    below = (table_of_branches(s, f"{digits}{d:x}") for d, s in enumerate(node.get("children", [])))
    return functools.reduce(dict.__or__, below, node.get("heads", {}))


def commit(name):
    slot = record(whole("log/hint"), b"H")["slot"]
    while (ROOT / f"log/{slot + 1:010}.entry").exists():
        slot += 1
    newest = entry(slot)
    tags = entry(newest["tags_slot"]).get("tags", {}) if "tags_slot" in newest else {}
    commit_id = (newest["branches"] | table_of_branches(newest.get("branches_slot")) | tags)[name]
    found = entry((int(commit_id[:8], 16) ^ int(commit_id[24:], 16)) * 0x0E8B2F51 % 2**32)["commit"]
    assert found["id"] == commit_id
    return found


def fragments(children):
    for child in filter(None, children):
        node = follow(child["node"], b"N")
        yield from [node["fragment"]] if child["height"] == 0 else fragments(node["children"])


def groups(numbers, size):
    return zip(*[iter(numbers)] * size, strict=True)


def open_chunk(home):
    """A chunk's index, and each row's form, placement and payload."""
    if "object" in home:
        data, index = whole(home["object"]["object"]), follow(home["object"], b"I")
    else:
        data = home["inline"]["bytes"]
        index = record(data[home["inline"]["index"] :], b"I")
    assert data[:6] == b"CNTC\1\0"
    blocks, at, rows = [], 6, index["rows"]
    for plain, stored, crc in index["blocks"]:
        block, at = data[at : at + stored], at + stored
        assert zlib.crc32(block) == crc
        blocks.append(block if plain == stored else zstandard.decompress(block))
    payload = b"".join(blocks)
    ends = itertools.accumulate(index.get("sizes", [len(payload) // rows] * rows), initial=0)
    codes = index.get("row_forms", [1 if index["forms"] else 0] * rows)
    forms = [index["forms"][code - 1] if code else None for code in codes]
    payloads = [payload[start:end] for start, end in itertools.pairwise(ends)]
    return index, list(zip(forms, index.get("placements", ["whole"] * rows), payloads, strict=True))


def untile(form, tiles):
    dtype, tile = form["dtype"].replace("bfloat", "uint"), tiles["shape"]
    array = np.zeros(form["shape"], dtype)
    grid = [-(-length // side) for length, side in zip(form["shape"], tile, strict=True)]
    chunks = [open_chunk({"object": extent})[1] for extent in tiles["chunks"]]
    for first, count, chunk, row in tiles["runs"]:
        for number, (own, _, payload) in enumerate(chunks[chunk][row : row + count], first):
            place = zip(np.unravel_index(number, grid), tile, strict=True)
            region = tuple(slice(at * side, (at + 1) * side) for at, side in place)
            array[region] = np.frombuffer(payload, dtype).reshape(own["shape"])
    return array.tobytes()


def linked(payload, size):
    target = msgpack.unpackb(payload)
    data = pathlib.Path(target["location"]).read_bytes()
    data = data[target["offset"] :][:size] if "offset" in target else data
    blocks = [data[at : at + target["block"]] for at in range(0, len(data), target["block"])]
    assert len(data) == size and list(map(zlib.crc32, blocks)) == target["checksums"]
    return data


def leaf(column, index, form, payload):
    if column["kind"]["name"] == "label":
        name_of = dict(column["classes"])
        names = list(dict.fromkeys(name_of.values()))
        keys = [index["classes"][code] for code in np.frombuffer(payload, "<u4")]
        payload = np.array([names.index(name_of[key]) for key in keys], "<i4").tobytes()
    return [form["dtype"], form["shape"], form.get("codec", "raw"), zlib.crc32(payload)]


def value(column, index, form, placement, payload):
    if form is None:
        return None
    if "tiles" in index:
        payload = untile(form, index["tiles"])
    elif "indexed" in placement:
        payload = payload[: placement["indexed"]]
    elif "linked" in placement:
        payload = linked(payload, placement["linked"])
    if not column.get("nesting"):
        return leaf(column, index, form, payload)
    at = 8 + int.from_bytes(payload[:8], "little")
    outline = iter(msgpack.unpackb(payload[8:at]))

    def item(described, nesting):
        nonlocal at
        if described is None:
            return None
        form, size = described
        if nesting:
            return [item(next(outline), nesting - 1) for _ in range(form["shape"][0])]
        at += size
        return leaf(column, index, form, payload[at - size : at])

    return item([form, 0], column["nesting"])


def read(name):
    found = commit(name)
    columns = {column["id"]: column for column in follow(found["schema"], b"S")["columns"]}
    table = {column["name"]: {} for column in columns.values()}
    for fragment in fragments([found["tree"]["body"], found["tree"]["tail"]]):
        end = 0
        for gap, length in groups(fragment["ids"], 2):
            end += gap + length
            for cells in table.values():
                cells.update(dict.fromkeys(range(end - length, end)))
        chunks = [open_chunk(chunk["home"]) for chunk in fragment["chunks"]]
        row_ends = [0] * len(chunks)
        for column_id, numbers in fragment["columns"]:
            column, end = columns[column_id], 0
            cells = table[column["name"]]
            for gap, length, chunk, step, _stamp in groups(numbers, 5):
                end += gap + length
                row_ends[chunk] += step + length
                index, rows = chunks[chunk]
                rows = rows[row_ends[chunk] - length : row_ends[chunk]]
                for row_id, row in enumerate(rows, end - length):
                    if row_id in cells:
                        cells[row_id] = value(column, index, *row)
    return table


json.dump(read(sys.argv[2]), sys.stdout)
